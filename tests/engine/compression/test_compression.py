import tracemalloc
import warnings
from unittest import mock

import numpy as np
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import locallik_pm as ll
from locallik_pm.engine import driver, run
from tests.oracles import CASES, local_glm, maximise, tricube

SIZE = 30_000
DESIGNS = {
    "even": lambda rng: rng.random(SIZE),
    "clustered": lambda rng: rng.normal(rng.random(6)[rng.integers(0, 6, SIZE)], 0.02),
    "tied": lambda rng: rng.integers(0, 40, SIZE) / 40,
    "heavy-tailed": lambda rng: 0.5 + 0.05 * rng.standard_cauchy(SIZE),
}


def direct():
    return mock.patch.object(run, "FEWEST_COMPRESSED", np.inf)


@settings(max_examples=40)
@given(
    st.sampled_from(list(DESIGNS)),
    st.sampled_from(["poisson", "bernoulli", "binomial", "normal", "gamma"]),
    st.sampled_from(
        [
            {"span": 0.3},
            {"bandwidth": 0.2},
            {"bandwidth": 0.2, "kernel": "triangular"},
            {"span": 0.2, "kernel": "gaussian"},
            {"span": 0.4, "period": 1},
            {"bandwidth": 0.6, "period": 1, "kernel": "uniform"},
        ]
    ),
    st.sampled_from([0.5, 5.0]),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_compressed_equals_direct(design, family, smoothing, steepness, extras, seed):
    rng, case = np.random.default_rng(seed), CASES[family]
    x = DESIGNS[design](rng)
    y = case.draw(rng, steepness * np.tanh(6 * (x - 0.5)))
    options = {"known": {"n": 12 + rng.integers(0, 9, SIZE)} if case.known else None}
    options |= (
        {"weights": rng.gamma(2, size=SIZE), "offset": rng.normal(0, 0.2, SIZE)} if extras else {}
    )
    at = np.quantile(x, np.linspace(0.01, 0.99, 40))

    def results():
        with warnings.catch_warnings(action="ignore", category=ll.FitWarning):
            fit = ll.LocalLikelihood(x, y, family, **smoothing, **options).fit(at)
            return fit.eta.to_dataarray(), fit.standard_errors().to_dataarray()

    found = results()
    with direct():
        expected = results()
    np.testing.assert_allclose(found[0], expected[0], rtol=0, atol=1e-7)
    np.testing.assert_allclose(found[1], expected[1], rtol=0.02)


@pytest.mark.parametrize("own", [False, True])
def test_compression_serves_without_falling_back(rng, own):
    """Direct sums would need a larger window than the first that is allocated."""
    x = rng.random(100_000)
    y = rng.poisson(np.exp(np.sin(6 * x)))
    mine = ll.ExponentialFamily(
        "own", lambda y: [y], None, lambda eta: pt.exp(eta[0]), support=ll.Integers()
    )
    with mock.patch.object(driver, "make_work", wraps=driver.make_work) as make_work:
        fit = ll.LocalLikelihood(x, y, mine if own else "poisson", bandwidth=0.15).fit(
            np.linspace(0, 1, 101)
        )
        fit.band(next(iter(fit.eta)))
    assert max(call.args[2] for call in make_work.call_args_list) < 15_000
    assert fit.natural[40].item() == pytest.approx(
        local_glm(x, y, "poisson", 0.4, 0.15).params[0], abs=1e-8
    )


def test_a_family_that_is_not_linear_in_statistics_is_summed_directly(rng):
    x = rng.random(SIZE)
    y = x + rng.standard_cauchy(SIZE)
    found = ll.LocalLikelihood(x, y, "cauchy", span=0.5).fit(x[:40]).params
    with direct():
        assert found.identical(ll.LocalLikelihood(x, y, "cauchy", span=0.5).fit(x[:40]).params)


@pytest.mark.parametrize("columns", [1, 2])
def test_interpolation_errs_far_below_the_standard_error(rng, columns):
    x = rng.random((SIZE, columns))
    model = ll.LocalLikelihood(
        x, rng.poisson(np.exp(np.sin(5 * x).sum(axis=1))), "poisson", span=0.3
    )
    many, few = model.fit(x), model.fit(x[:300])
    assert many.interpolated.mean() > 0.5
    assert not few.interpolated.any()
    errors = few.standard_errors("model")["mu"].values
    assert (abs(many.eta["mu"].values[:300] - few.eta["mu"].values) < 0.05 * errors).all()
    np.testing.assert_allclose(many.standard_errors("model")["mu"][:300], errors, rtol=0.02)


def test_statuses_stay_truthful_among_many_targets(rng):
    x = np.r_[rng.uniform(0, 0.4, 10_000), rng.uniform(0.7, 1, 10_000)]
    y, at = rng.poisson(np.where(x > 0.85, 0, 3)), np.linspace(0, 1, 6000)
    with pytest.warns(ll.FitWarning):
        quick, exact = (
            ll.LocalLikelihood(x, y, "poisson", degree=1, bandwidth=0.1, exact=e).fit(at)
            for e in (False, True)
        )
    assert quick.interpolated.any()
    assert not exact.interpolated.any()
    assert {"empty", "unbounded"} < set(exact.status.values)
    np.testing.assert_array_equal(quick.status, exact.status)


def test_memory_is_not_rows_times_targets(rng):
    x = rng.random(200_000)
    model = ll.LocalLikelihood(x, rng.random(x.size) < x, "bernoulli", span=0.1)
    model.fit([0.5]).band("p", simultaneous=True)
    tracemalloc.start()
    model.fit().band("p", simultaneous=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6


def test_interpolation_reaches_a_dense_centre_between_far_tails(rng):
    x = np.r_[rng.random(SIZE), -1e9, 1e9]
    model = ll.LocalLikelihood(x, rng.poisson(3, x.size), "poisson", span=0.2, degree=0)
    many, few = model.fit(x), model.fit(x[:300])
    assert many.interpolated.mean() > 0.99
    assert (abs(many.eta["mu"][:300] - few.eta["mu"]) < 0.05 * few.standard_errors()["mu"]).all()


def test_a_row_left_out_of_a_compressed_window_is_a_row_deleted(rng):
    x = rng.random(SIZE)
    y, wild = rng.normal(np.sin(3 * x)), np.arange(0, SIZE, 1000)
    y[wild] += 25
    scores = ll.LocalLikelihood(x, y, bandwidth=0.2).loo().elpd_i.values
    for row in wild[:4]:
        without = ll.LocalLikelihood(np.delete(x, row), np.delete(y, row), bandwidth=0.2)
        assert scores[row] == pytest.approx(without.fit(x[[row]]).logpdf(y[row]).item(), rel=1e-7)


def test_pooled_draws_have_the_correlation_of_the_equivalent_kernels(rng):
    x, at = rng.random(200_000), np.linspace(0.3, 0.7, 9)
    fit = ll.LocalLikelihood(x, rng.poisson(0.01, x.size), "poisson", degree=0, bandwidth=0.2).fit(
        at
    )
    drawn = fit.sample(4000, random_seed=1).posterior["mu"].values.reshape(-1, 9)
    kernels = tricube((x - at[:, None]) / 0.2)
    kernels /= np.linalg.norm(kernels, axis=1, keepdims=True)
    np.testing.assert_allclose(np.corrcoef(drawn.T), kernels @ kernels.T, atol=0.12)


def test_a_long_stretch_of_failures_is_not_fitted_row_by_row(rng):
    x = rng.random(SIZE)
    model = ll.LocalLikelihood(x, rng.poisson(3.0 * (x > 0.7)), "poisson", degree=0, span=0.2)
    with pytest.warns(ll.FitWarning):
        many, few = model.fit(x), model.fit(x[:200])
    assert many.interpolated[many.status == "unbounded"].mean() > 0.9
    np.testing.assert_array_equal(many.status[:200], few.status)
    np.testing.assert_array_equal(np.isnan(many.mean()), many.status != "ok")


def test_a_compressed_log_spline_has_the_direct_density(rng):
    x = rng.random(SIZE)
    y, at = rng.gamma(3, np.exp(3 * x)), np.linspace(0, 1, 12)

    def density():
        return (
            ll.LocalLikelihood(x, y, "log_spline", span=0.5, penalty=0.01).fit(at).pdf([2, 9, 30])
        )

    found = density()
    with direct():
        np.testing.assert_allclose(found, density(), atol=1e-7)


def test_a_climb_that_starts_on_a_sample_ends_at_the_maximum(rng):
    x = rng.random(SIZE)
    y, z = x + rng.standard_t(4, SIZE), (x - 0.4) / 0.5
    fit = ll.LocalLikelihood(x, y, "student_t", degree={"mu": 1}, bandwidth=0.5).fit([0.4])
    expected = maximise(
        lambda t: (
            tricube(z) @ stats.t.logpdf(y, np.exp(t[3]), t[0] + t[1] * z, np.exp(t[2])) / SIZE
        ),
        np.array([0.4, 0.5, 0, 1.4]),
    )
    np.testing.assert_allclose(fit.eta.to_dataarray()[:, 0], expected[[0, 2, 3]], atol=1e-4)


def test_leverage_is_interpolated_accurately_beside_a_far_row(rng):
    x = np.r_[9999, rng.random(3000)]
    y = rng.normal(size=x.size)
    models = [ll.LocalLikelihood(x, y, span=1, known={"sigma": 1}, exact=e) for e in (False, True)]
    with pytest.warns(ll.FitWarning, match="1 of 3001 leave-one-out fits"):
        quick, exact = (model.diagnostics()["leverage"] for model in models)
    np.testing.assert_allclose(quick, exact, rtol=0.01)
