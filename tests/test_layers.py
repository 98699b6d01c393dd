import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import locallik_pm

ROOT = Path(locallik_pm.__file__).parent
# A module may import from its own folder and those before it. Loose modules come last.
FOLDERS = [
    "base", "compiled", "graphs", "families", "smoothing", "problems", "engine", "fitting",
    "tuning", "inference", "additive", "inputs", "results", "bayes", "storage", "plots",
]  # fmt: skip
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): ast.parse(path.read_text())
    for path in sorted(ROOT.rglob("*.py"))
    if path.name != "__init__.py"
}


def imports(module):
    """Yield everything that a module imports, inside functions and for annotations too."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def layer(module):
    folder = module.split(".")[1]
    return FOLDERS.index(folder) if folder in FOLDERS else len(FOLDERS)


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(FOLDERS)


def test_imports_run_downward():
    upward = [
        (module, other)
        for module in MODULES
        for other in imports(module)
        if other in MODULES and layer(other) > layer(module)
    ]
    assert not upward


def test_there_is_no_import_cycle():
    graph = {module: MODULES.keys() & imports(module) for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_layers_below_the_inputs_know_arrays_alone():
    lower = [module for module in MODULES if layer(module) < FOLDERS.index("inputs")]
    assert not [module for module in lower if {"pandas", "xarray"} & set(imports(module))]


def test_no_module_reads_the_private_attributes_of_another():
    for module, tree in MODULES.items():
        own = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
        own |= {node.attr for node in attributes if getattr(node.value, "id", "") == "self"}
        own |= {"_replace", "_make", "_asdict", "_fields"}  # Public in a named tuple.
        private = {node.attr for node in attributes if node.attr[0] == "_" != node.attr[1:2]}
        assert private <= own, module


@pytest.mark.parametrize(
    ("private", "homes"),
    [
        ("pytensor.link", {"backend"}),
        ("numba.core", {"jit", "pipelines", "records"}),
        ("arviz_stats.utils", {"rows"}),
    ],
)
def test_private_apis_stay_in_their_modules(private, homes):
    users = {m for m in MODULES if any(name.startswith(private) for name in imports(m))}
    assert {module.rpartition(".")[2] for module in users} == homes


def test_a_fit_imports_neither_pymc_nor_arviz():
    script = """
import sys, locallik_pm as ll
assert "numba" not in sys.modules
ll.LocalLikelihood([1, 2, 3], [1, 2, 4], "poisson", degree=1, bandwidth=5).fit([2]).params
slow = {"pymc", "arviz", "matplotlib", "sklearn", "formulaic", "scipy.stats", "scipy.ndimage"}
assert not slow & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_name_loads_and_is_documented():
    assert all(getattr(locallik_pm, name).__doc__ for name in locallik_pm.__all__)
