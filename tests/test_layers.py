import ast
import subprocess
import sys
from pathlib import Path

import pytest

import locallik_pm

ROOT = Path(locallik_pm.__file__).parent
# A module may import from its own group, and from the groups before it.
ORDER = [
    "base", "graphs", "families", "smoothing", "prior", "problem", "term", "engine", "estimate",
    "predict", "shape", "leave_out", "shared", "search", "adaptive", "diagnostics", "inference",
    "inputs", "reporting", "storage", "plots", "fit", "model", "selection", "density", "sklearn",
]  # fmt: skip
UNKNOWN_TO = {
    "families": {"numba", "pandas", "xarray"},
    "smoothing": {"graphs", "families", "pytensor", "pandas", "xarray"},
    "problem": {"pandas", "xarray"},
    "engine": {"pandas", "xarray", "pymc", "term"},
    "sklearn": set(ORDER[1:-1]),
}
MODULES = [path for path in sorted(ROOT.rglob("*.py")) if path != ROOT / "__init__.py"]


def imports(node):
    if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(ROOT)))
def test_imports_run_downward(path):
    own, names = (
        path.relative_to(ROOT).parts[0].removesuffix(".py"),
        set(imports(ast.parse(path.read_text()))),
    )
    inside = {name.split(".")[1] for name in names if name.startswith("locallik_pm.")}
    assert inside <= set(ORDER[: ORDER.index(own) + 1])
    assert not (inside | {name.split(".")[0] for name in names}) & UNKNOWN_TO.get(own, set())


@pytest.mark.parametrize(
    ("private", "homes"),
    [
        ("pytensor.link", {"backend.py"}),
        ("numba.core", {"jit.py", "records.py"}),
        ("arviz_stats.utils", {"rows.py"}),
    ],
)
def test_private_apis_stay_in_their_modules(private, homes):
    users = {
        p.name
        for p in MODULES
        if any(n.startswith(private) for n in imports(ast.parse(p.read_text())))
    }
    assert users == homes


def test_a_fit_imports_neither_pymc_nor_arviz():
    script = """
import sys, locallik_pm as ll
assert "numba" not in sys.modules
ll.LocalLikelihood([1, 2, 3], [1, 2, 4], "poisson", degree=1, bandwidth=5).fit([2]).params
assert not {"pymc", "arviz", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_name_loads_and_is_documented():
    assert all(getattr(locallik_pm, name).__doc__ for name in locallik_pm.__all__)
