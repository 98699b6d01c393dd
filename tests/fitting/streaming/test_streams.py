"""Dask collections that stay on the workers give the results of the same rows in memory."""

import pickle
import tracemalloc
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import locallik_pm as ll
from locallik_pm.fitting.streaming import windows as streamed
from locallik_pm.inputs import streams
from tests.large_data import DESIGNS, SIZE
from tests.oracles import CASES, local_glm


@pytest.fixture(autouse=True, scope="module")
def small_collections_stay_on_the_workers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "MOST_COMPUTED", 1000)
        patch.setattr(streams, "SAMPLE", 2000)
        yield


def lazy(value):
    if isinstance(value, dict):
        return {name: lazy(entry) for name, entry in value.items()}
    return da.from_array(value, 2900) if isinstance(value, np.ndarray) else value


def both(x, y, family, **options):
    models = [
        ll.LocalLikelihood(hold(x), hold(y), family, **hold(options))
        for hold in (lazy, lambda v: v)
    ]
    assert models[0]._state.specification.statement.stream
    return models


def assert_same(models, at):
    with warnings.catch_warnings(action="ignore", category=ll.FitWarning):
        found, expected = (model.fit(at) for model in models)
        xr.testing.assert_equal(found.status, expected.status)
        xr.testing.assert_equal(found.extrapolated, expected.extrapolated)
        xr.testing.assert_allclose(found.radius, expected.radius, rtol=1e-12)
        xr.testing.assert_allclose(found.coef, expected.coef, rtol=1e-6, atol=1e-7)
        xr.testing.assert_allclose(found.standard_errors(), expected.standard_errors(), rtol=0.02)


@pytest.fixture
def rows(rng):
    x = rng.random(SIZE)
    return x, rng.poisson(np.exp(np.sin(6 * x)))


@settings(max_examples=30)
@given(
    st.sampled_from(list(DESIGNS)),
    st.sampled_from(["poisson", "bernoulli", "binomial", "normal", "gamma"]),
    st.sampled_from(
        [
            {"span": 0.3},
            {"neighbors": 400},
            {"span": 0.4, "kernel": "uniform"},
            {"bandwidth": 0.2, "kernel": "triangular"},
            {"span": 0.2, "kernel": "gaussian"},
            {"bandwidth": np.inf},
        ]
    ),
    st.booleans(),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_partitions_equal_rows_in_memory(design, family, smoothing, weighted, in_order, seed):
    rng, case = np.random.default_rng(seed), CASES[family]
    x = np.sort(DESIGNS[design](rng)) if in_order else DESIGNS[design](rng)
    options = {"known": {"n": 12 + rng.integers(0, 9, SIZE)} if case.known else None}
    if weighted:
        options["weights"] = rng.gamma(2, size=SIZE) * (np.arange(SIZE) > 3000)
        options["offset"] = (
            None if family in ("bernoulli", "binomial") else rng.normal(0, 0.2, SIZE)
        )
    models = both(x, case.draw(rng, 2 * np.tanh(6 * (x - 0.5))), family, **smoothing, **options)
    assert_same(models, np.r_[np.quantile(x, np.linspace(0, 1, 20)), 1.1])


def test_a_real_cluster_gives_the_weighted_glm(client, rows):
    with ll.options(client=client), distributed.get_task_stream(client) as ran:
        fit = ll.LocalLikelihood(*map(lazy, rows), "poisson", bandwidth=0.15).fit([0.4])
    assert len({task["worker"] for task in ran.data}) == 2
    assert fit.eta["mu"].item() == pytest.approx(
        local_glm(*rows, "poisson", 0.4, 0.15).params[0], abs=1e-8
    )


def test_a_real_cluster_chooses_the_local_span(client, rows):
    with ll.options(client=client):
        models = both(*rows, "poisson")
        assert models[0].span == pytest.approx(models[1].span, rel=0.05)
        models[1] = ll.LocalLikelihood(*rows, "poisson", span=models[0].span)
        assert_same(models, np.linspace(0, 1, 30))


def test_memory_does_not_grow_with_the_rows():
    def peak(size):
        x = da.random.default_rng(0).random(size, chunks=50_000)
        y = da.random.default_rng(1).random(size, chunks=50_000) < x
        tracemalloc.start()
        with dask.config.set(scheduler="synchronous"):
            fit = ll.LocalLikelihood(x, y, "bernoulli", span=0.1).fit([0.5])
            band = fit.band("p", 0.999, simultaneous=True)
        assert band.lower < 0.5 < band.upper
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(50_000)
    assert peak(5_000_000) < peak(1_000_000) + 16e6  # The rows that were added hold 64 MB.


def test_a_frame_with_dates_labels_and_gaps_equals_it_in_memory(rng):
    when = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(rng.random(SIZE) * 99, "D")
    label = np.where(
        np.arange(SIZE) < 9000, rng.choice(["b", "c"], SIZE), rng.choice([*"abc"], SIZE)
    )
    frame = pd.DataFrame({"when": when.where(np.arange(SIZE) > 4000), "label": label})
    parts, options = dd.from_pandas(frame, npartitions=9), {"span": 0.5, "dropna": True}
    models = [
        ll.LocalLikelihood(f["when"], f["label"], "categorical", **options) for f in (parts, frame)
    ]
    assert "25,999 rows" in repr(models[0])
    assert models[0]._state.specification.statement.stream
    assert_same(models, when[:9])
    assert models[0].loo().elpd == pytest.approx(models[1].loo().elpd)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("poisson", {"prior": pm.Normal.dist(0, 0.01)}),
        ("normal", {"link": "natural"}),
        ("multivariate_normal", {}),
    ],
)
def test_priors_links_and_vectors_equal_those_in_memory(rows, rng, family, options):
    y = rng.normal(size=(SIZE, 2)) if family == "multivariate_normal" else rows[1]
    assert_same(both(rows[0], y, family, span=0.4, **options), np.linspace(0, 1, 9))


@pytest.mark.parametrize("fetched", [10**6, 0])
def test_failed_windows_keep_their_statuses(rng, monkeypatch, fetched):
    monkeypatch.setattr(streamed, "MOST_FETCHED", fetched)
    x = np.r_[rng.random(20_000), np.repeat([2.0, 2.1], 5000)]
    model, _ = both(x, rng.poisson(3.0 * (x > 0.5)), "poisson", bandwidth=0.2)
    with pytest.warns(ll.FitWarning):
        fit = model.fit([0.2, 0.8, 1.5, 2.0])
    assert fit.status.values.tolist() == ["unbounded", "ok", "empty", "rank_deficient"]
    assert np.isnan(fit.mean()[[0, 2, 3]]).all()


def test_many_targets_and_joint_bands_equal_those_in_memory(rows):
    fits = [m.fit(np.linspace(0, 1, 6000)) for m in both(*rows, "poisson", span=0.3)]
    xr.testing.assert_allclose(fits[0].params, fits[1].params, rtol=1e-7)
    xr.testing.assert_allclose(*(fit.band("mu", simultaneous=True) for fit in fits), rtol=0.01)


def test_results_that_need_each_row_compute_them(rows, tmp_path):
    model, local = both(*rows, "poisson", span=0.3)
    fit = pickle.loads(pickle.dumps(model.fit()))
    assert fit.model._state.specification.statement.stream
    fit.save(tmp_path / "fit.nc")
    assert ll.load(tmp_path / "fit.nc").model.loo().elpd == model.loo().elpd == local.loo().elpd
    assert ll.select(*map(lazy, rows), "poisson", span=0.3).table["elpd"][0] == local.loo().elpd
    assert model.diagnostics().identical(local.diagnostics())
    assert model.to_pymc([0.5]).point_logps() == local.to_pymc([0.5]).point_logps()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"family": "cauchy"}, "not linear in statistics"),
        ({"period": 1}, "period="),
        ({"shared": "sigma"}, "shared="),
    ],
)
def test_rows_that_cannot_be_pooled_are_computed_up_to_the_limit(rng, monkeypatch, options, reason):
    x, y = rng.random((2, 4000))
    fits = [
        ll.LocalLikelihood(hold(x), hold(y), span=0.5, **options).fit([0.5])
        for hold in (lazy, list)
    ]
    assert fits[0].params.identical(fits[1].params)
    monkeypatch.setattr(streams, "MAX_RESULT_SIZE", 7000)
    with pytest.raises(ValueError, match=f"{reason}.* needs the rows in memory, but 4,000 rows"):
        ll.LocalLikelihood(lazy(x), lazy(y), **options)


def test_arguments_may_be_cut_differently(rows):
    x, y = rows
    series = dd.from_pandas(pd.Series(y), npartitions=11)
    for other in (da.from_array(y, 7000), series, y):
        models = [
            ll.LocalLikelihood(*pair, "poisson", span=0.3) for pair in ((lazy(x), other), rows)
        ]
        assert_same(models, [0.5])


def test_a_bad_row_is_named_with_its_partition(rows):
    y = np.where(np.arange(SIZE) == 2 * 2900 + 14, 2.5, rows[1])
    with pytest.raises(ValueError, match=r"In partition 2, y has 1 fractional value \(row 14\)"):
        ll.LocalLikelihood(lazy(rows[0]), lazy(y), "poisson")


def test_one_far_row_does_not_choose_the_span(rows):
    found, expected = both(np.r_[9999, rows[0][1:]], rows[1], "poisson")
    assert found.span == pytest.approx(expected.span, rel=0.25)
    assert expected.span < 0.7


def test_an_outlier_widens_the_band_as_it_does_in_memory(rows, rng):
    y = np.r_[999, rng.normal(size=SIZE - 1)]
    assert_same(both(rows[0], y, "normal", span=0.3), np.linspace(0, 1, 20))
