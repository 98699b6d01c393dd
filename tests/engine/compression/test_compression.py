import tracemalloc
import warnings
from unittest import mock

import numpy as np
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import locallik_pm as ll
from locallik_pm.engine import driver
from tests.large_data import DESIGNS, SIZE, direct
from tests.oracles import CASES, local_glm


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
    with mock.patch.object(driver, "make_workspace", wraps=driver.make_workspace) as make_workspace:
        fit = ll.LocalLikelihood(x, y, mine if own else "poisson", bandwidth=0.15).fit(
            np.linspace(0, 1, 101)
        )
        fit.band(next(iter(fit.eta)))
    assert max(call.args[2] for call in make_workspace.call_args_list) < 15_000
    assert fit.natural[40].item() == pytest.approx(
        local_glm(x, y, "poisson", 0.4, 0.15).params[0], abs=1e-8
    )


def test_a_family_that_is_not_linear_in_statistics_is_summed_directly(rng):
    x = rng.random(SIZE)
    y = x + rng.standard_cauchy(SIZE)
    found = ll.LocalLikelihood(x, y, "cauchy", span=0.5).fit(x[:40]).params
    with direct():
        assert found.identical(ll.LocalLikelihood(x, y, "cauchy", span=0.5).fit(x[:40]).params)


def test_memory_is_not_rows_times_targets(rng):
    x = rng.random(200_000)
    model = ll.LocalLikelihood(x, rng.random(x.size) < x, "bernoulli", span=0.1)
    model.fit([0.5]).band("p", simultaneous=True)
    tracemalloc.start()
    model.fit().band("p", simultaneous=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6


def test_a_row_left_out_of_a_compressed_window_is_a_row_deleted(rng):
    x = rng.random(SIZE)
    y, wild = rng.normal(np.sin(3 * x)), np.arange(0, SIZE, 1000)
    y[wild] += 25
    scores = ll.LocalLikelihood(x, y, bandwidth=0.2).loo().elpd_i.values
    for row in wild[:4]:
        without = ll.LocalLikelihood(np.delete(x, row), np.delete(y, row), bandwidth=0.2)
        assert scores[row] == pytest.approx(without.fit(x[[row]]).logpdf(y[row]).item(), rel=1e-7)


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
