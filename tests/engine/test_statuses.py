import warnings

import numpy as np
import pymc as pm
import pytest
from scipy import optimize

import locallik_pm as ll
from examples.simulations.small_problems import tally
from tests.oracles import tricube

X = np.linspace(0, 1, 30)
FAILURES = {
    "only successes": ("unbounded", X, np.ones(30), "bernoulli", {}),
    "only zeros": ("unbounded", X, np.zeros(30), "poisson", {}),
    "separation": (
        "unbounded",
        [-2, -1, 1, 2],
        [0, 0, 1, 1],
        "bernoulli",
        {"degree": 1, "bandwidth": 5},
    ),
    "near separation": (
        "unbounded",
        [-2, -1, 0, 0, 1, 2],
        [0, 0, 0, 1, 1, 1],
        "bernoulli",
        {"degree": 1, "bandwidth": 5},
    ),
    "constant y": ("unbounded", X, np.full(30, 0.1), "normal", {}),
    "constant gamma": ("unbounded", X, np.full(30, 0.1), "gamma", {}),
    "natural constant": ("unbounded", X, np.full(30, 0.1), "normal", {"link": "natural"}),
    "ties": ("unbounded", X, np.where(np.arange(30) % 5, 2.0, X), "cauchy", {}),
    "no rows": ("empty", X + 5, X, "normal", {}),
    "two distinct x": ("rank_deficient", X.round(), X, "normal", {}),
    "collinear": (
        "rank_deficient",
        np.outer(X, [1, 2, 3]),
        X**3,
        "normal",
        {"degree": 1, "bandwidth": 9},
    ),
    "constant dummy": (
        "rank_deficient",
        X,
        X**3,
        "normal",
        {"regressors": X > 0.9, "bandwidth": 0.3},
    ),
}


def build(case, **more):
    _, x, y, family, options = FAILURES[case]
    return ll.LocalLikelihood(x, y, family, **{"bandwidth": 0.8} | options | more), np.full(
        (1, np.size(x[0])), 0.5
    )


@pytest.mark.parametrize("case", FAILURES)
def test_a_failure_is_nan_with_one_warning_through_every_entry_point(case):
    (model, at), status = build(case), FAILURES[case][0]
    with pytest.warns(ll.FitWarning, match=f"1 of 1 targets failed: 1 {status} ") as caught:
        fit = model.fit(at)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    first = next(iter(fit.eta))
    assert fit.status.item() == status
    assert np.isnan(fit.params[first]).all()
    fit = fit.given(regressors=[1.0]) if case == "constant dummy" else fit
    assert all(
        np.isnan(result).all()
        for result in (
            fit.pdf([1, -5]),
            fit.cdf([-5, 1]),
            fit.ppf([0, 0.5]),
            fit.mean(),
            fit.modes(),
            fit.hdr().lower,
        )
    )
    for call in (
        lambda: fit.band(first, simultaneous=True).upper,
        lambda: fit.sample(5).posterior[first],
        lambda: model.to_pymc(at)[f"local_{first}"].eval(mode="FAST_COMPILE"),
    ):
        with pytest.warns(ll.FitWarning, match=status):
            assert np.isnan(call()).all()


@pytest.mark.parametrize("case", ["only successes", "only zeros", "separation"])
def test_a_proper_prior_makes_it_ok(case):
    model, at = build(case, prior=pm.Normal.dist(0, 2.5))
    fit = model.fit(at)
    band = fit.band("mean")
    assert 0 < band.lower < band.estimate < band.upper < 1


def test_one_bad_target_leaves_the_others_alone(counts):
    model = ll.LocalLikelihood(*counts, "poisson", bandwidth=0.2)
    with pytest.warns(ll.FitWarning, match="1 of 3"):
        fit = model.fit([0.3, 7, 0.6])
    np.testing.assert_allclose(fit.params["mu"][[0, 2]], model.fit([0.3, 0.6]).params["mu"])
    with pytest.warns(ll.FitWarning):
        drawn = fit.sample(10)
    assert drawn.posterior.attrs["failed_targets"] == 1
    assert np.isfinite(drawn.posterior["mu"]).all(["chain", "draw"]).values.tolist() == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize("columns", [1, 2])
def test_a_radius_of_zero_uses_the_ties(columns):
    x = np.tile(np.repeat([0.0, 1, 2], 4), (columns, 1)).T
    fit = ll.LocalLikelihood(x, np.arange(12), "poisson", degree=0, neighbors=3).fit(x[[5]])
    assert fit.params["mu"].item() == pytest.approx(5.5)
    assert not fit.radius.any()


def test_a_line_is_reproduced_outside_the_data():
    fit = ll.LocalLikelihood(X, 2 + 3 * X, known={"sigma": 1}, degree=1, span=0.5).fit(
        [-4, 0.5, 1, 100]
    )
    np.testing.assert_allclose(fit.params["mu"], [-10, 3.5, 5, 302])
    assert fit.extrapolated.values.tolist() == [True, False, False, True]


def test_a_corner_of_the_box_outside_the_hull_is_extrapolated(rng):
    x = rng.dirichlet([1, 1, 1], 200)[:, :2]
    fit = ll.LocalLikelihood(x, rng.normal(size=200), span=0.8).fit([[0.3, 0.3], [0.7, 0.7]])
    assert fit.extrapolated.values.tolist() == [False, True]


def test_zeros_then_millions_give_right_values_or_a_status():
    x, y = np.arange(60.0), np.repeat([0, 1e6], 30)
    with pytest.warns(ll.FitWarning, match="unbounded"):
        fit = ll.LocalLikelihood(x, y, "poisson", degree=0, bandwidth=6).fit(x)
    weights = tricube((x - x[:, None]) / 6)
    expected = weights @ y / weights.sum(axis=1)
    np.testing.assert_allclose(
        fit.params["mu"], np.where(expected > 0, expected, np.nan), rtol=1e-8
    )
    with warnings.catch_warnings(action="ignore", category=ll.FitWarning):
        curved = ll.LocalLikelihood(x, y, "poisson", bandwidth=6).fit(x)
    np.testing.assert_allclose(curved.params["mu"][36:], 1e6)
    assert (np.isfinite(curved.params["mu"]) == (curved.status == "ok")).all()


def test_natural_parameters_stay_valid_at_rows_of_negligible_weight(rng):
    """The unconstrained best line turns positive at rows of weight near 1e-45."""
    x = np.linspace(0, 1.45, 300)
    y = rng.exponential(1 / np.maximum(3 - 6 * x, 0.5))
    fit = ll.LocalLikelihood(
        x, y, "exponential", link="natural", degree=1, kernel="gaussian", bandwidth=0.1
    ).fit([0])
    z, w = x / 0.1, np.exp(-50 * x**2)

    def loss(t):  # In terms of the rate at each end, both positive.
        rate = t[0] + (t[1] - t[0]) * z / z[-1]
        return -w @ (np.log(rate) - rate * y)

    best = optimize.minimize(loss, [1, 1], bounds=[(1e-12, None)] * 2, tol=1e-14).x
    assert fit.params["lam"].item() == pytest.approx(best[0], rel=1e-5)
    assert np.polynomial.polynomial.polyval(z, fit.coef["lam"][0].values).max() < 0


def test_natural_parameters_must_be_valid_at_the_target(rng):
    model = ll.LocalLikelihood(
        X, rng.gamma(50, 1 / (3 - 2.5 * X)), "exponential", link="natural", degree=1, span=1
    )
    with pytest.warns(ll.FitWarning, match="invalid"):
        assert model.fit([0.5, 3]).status.values.tolist() == ["ok", "invalid"]


def test_random_small_problems_agree_with_a_linear_programme_and_an_optimiser():
    counts = tally(250)
    assert counts["ok"] > 50
    assert counts["unbounded"] > 10
    assert not [verdict for verdict in counts if verdict.startswith("WRONG")]


def test_an_offset_that_leaves_the_valid_parameters_gives_nan(rng):
    fit = ll.LocalLikelihood(
        X, rng.exponential(size=30), "exponential", link="natural", degree=0, span=1
    ).fit([0.2, 0.8])
    with pytest.warns(ll.FitWarning, match="1 targets have no valid parameters"):
        assert np.isnan(fit.mean(offset=[0, 50])).values.tolist() == [False, True]
