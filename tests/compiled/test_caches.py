import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import locallik_pm as ll
from locallik_pm.compiled import jit
from locallik_pm.smoothing.tree import node_ranges

SCRIPT = """
import locallik_pm as ll
fit = ll.LocalLikelihood([1, 2, 3], [1, 2, 6], "poisson", degree=0, bandwidth=float("inf")).fit([2])
assert abs(fit.params["mu"].item() - 3) < 1e-9
"""


def test_two_processes_can_fill_one_empty_cache(tmp_path):
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    for count in (2, 1):
        runs = [
            subprocess.Popen([sys.executable, "-c", SCRIPT], env=environment) for _ in range(count)
        ]
        assert [run.wait() for run in runs] == [0] * count
        assert list(tmp_path.rglob("*.nbi"))


def test_the_engine_compiles_where_numba_has_nowhere_to_cache():
    names = {}
    exec("def double(x): return 2 * x", names)
    assert jit.compiled(names["double"])(4) == 8


def test_a_change_to_any_compiled_module_starts_a_new_cache(tmp_path):
    package = Path(jit.__file__).parents[1]
    copy = shutil.copytree(package, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    assert jit.edition_of(copy) == jit.EDITION
    with (copy / "engine" / "compression" / "nodes.py").open("a") as file:
        file.write("CHUNK = 128")
    assert jit.edition_of(copy) != jit.EDITION
    node_ranges(4, 2)
    assert list(Path(node_ranges.stats.cache_path).glob(f"*node_ranges_{jit.EDITION}*.nbi"))


def test_compiling_the_solver_is_announced_unless_progress_is_off(capsys):
    for progress in (True, False):
        names = {}
        exec("def half(x): return x / 2\ndef quarter(x): return half(half(x))", names)
        names["half"] = jit.inner(names["half"])
        with ll.options(progress=progress):
            assert jit.solver(names["quarter"])(10.0) == 2.5
        assert ("is compiling" in capsys.readouterr().err) is progress
        assert gc.isenabled()
