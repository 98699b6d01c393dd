import numpy as np

import locallik_pm as ll
from locallik_pm.graphs import backend, lowering
from locallik_pm.graphs.algebra import scalars
from locallik_pm.graphs.lowering import RowFunction


def test_a_family_compiles_without_writing_to_a_read_only_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(backend.disk, "NUMBA_CACHE_PATH", tmp_path)
    monkeypatch.setattr(backend.os, "access", lambda *_: False)
    [x] = scalars(1)
    np.testing.assert_allclose(RowFunction([x], [x * 1.2345])(2.0), 2.469)
    assert not list(tmp_path.iterdir())


def test_a_hundred_data_sets_cause_one_compilation(rng, monkeypatch):
    family = ll.ExponentialFamily("once", lambda y: [y], None, lambda eta: 0.37 * eta[0] ** 2)
    calls, compile_source = [], lowering.backend.compile_source
    monkeypatch.setattr(
        lowering.backend, "compile_source", lambda *a: calls.append(a) or compile_source(*a)
    )
    for size in range(20, 120):
        ll.LocalLikelihood(
            rng.random(size), rng.normal(size=size), family, span=0.8, offset=rng.random(size)
        ).fit()
    assert len(calls) == 1
