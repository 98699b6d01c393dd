"""Data with no fit never get a plausible number, and odd units change none, by any way in."""

import numpy as np
import pandas as pd
import pytest

import locallik_pm as ll
from locallik_pm.sklearn import LocalLikelihoodClassifier, LocalLikelihoodRegressor
from tests.oracles import interpreted

X = np.linspace(-2, 2, 20)
HOPELESS = {
    "only zeros": (X, 0 * X, "poisson", "unbounded"),
    "separation": (X, X > 0, "bernoulli", "unbounded"),
    "constant y": (X, 0 * X + 3, "normal", "unbounded"),
    "one distinct x": (0 * X, np.arange(20) % 3, "poisson", "rank_deficient"),
    "collinear": (np.c_[X, 2 * X, 3 * X], np.arange(20) % 3, "poisson", "rank_deficient"),
}


@pytest.mark.parametrize(("x", "y", "family", "status"), HOPELESS.values(), ids=HOPELESS)
@interpreted()
def test_a_failure_shows_everywhere(x, y, family, status):
    options, at = {"degree": 1, "bandwidth": 50}, x[9:10]
    model = ll.LocalLikelihood(x, y, family, **options)
    name = next(iter(model.degree))

    def warned(call, message=status):
        with pytest.warns(ll.FitWarning, match=message):
            return call()

    fit = warned(lambda: model.fit(at))
    assert fit.status.item() == status
    for joint in (False, True):
        band = warned(lambda j=joint: fit.band(name, simultaneous=j))
        assert band[["lower", "upper"]].to_dataarray().isnull().all()
        assert band.estimate.item() == pytest.approx(
            3 if family == "normal" else np.nan, nan_ok=True
        )
    drawn = warned(lambda: fit.sample(3))
    assert drawn.posterior[name].isnull().all()
    assert drawn.posterior_predictive["y"].isnull().all()
    assert np.isnan(warned(lambda: model.to_pymc(at))[f"local_{name}"].eval()).all()
    assert warned(model.loo).elpd == -np.inf
    assert warned(model.diagnostics)["pit"].isnull().all()
    table = warned(lambda: ll.select(x, y, family, **options), "Every candidate fails").table
    assert table[["elpd", "failed"]].values.tolist() == [[-np.inf, 20]]


def test_an_estimator_refuses_what_no_simpler_model_can_fit():
    with pytest.raises(ValueError, match=r"no fit \(unbounded\), even a global constant one"):
        LocalLikelihoodRegressor("poisson").fit(X[:, None], 0 * X).predict([[0]])
    with pytest.raises(ValueError, match="only one class"):
        LocalLikelihoodClassifier().fit(X[:, None], 0 * X)


DAY = pd.Timedelta(days=1)
UNITS = {
    "near 1e9": (lambda x: 1e9 + x, 30),
    "wide": (lambda x: 1e6 * x, 30e6),
    "dates": (lambda x: pd.Timestamp("2020-01-01") + pd.to_timedelta(x, "D"), 30 * DAY),
    "durations": (lambda x: pd.to_timedelta(x, "D"), 30 * DAY),
}


@pytest.mark.parametrize(("convert", "bandwidth"), UNITS.values(), ids=UNITS)
@interpreted()
def test_the_units_of_x_change_no_result(rng, convert, bandwidth):
    days, y = np.arange(80), rng.integers(0, 2, 80)

    def results(x, bandwidth):
        x, options = pd.DataFrame({"x": x}), {"bandwidth": bandwidth, "degree": 1}
        model = ll.LocalLikelihood(x, y, "bernoulli", **options)
        fit, term = model.fit(x[::20]), model.to_pymc(x[::20])
        return [
            fit.band("p", simultaneous=True).upper,
            fit.sample(3, random_seed=1).posterior["p"],
            model.loo().elpd_i,
            term.point_logps(round_vals=9)["local"],
            ll.select(x, y, "bernoulli", **options).table["elpd"],
            LocalLikelihoodRegressor("bernoulli", **options).fit(x, y).predict(x[::20]),
            LocalLikelihoodClassifier(**options).fit(x, y).predict_proba(x[::20]),
        ]

    for found, expected in zip(results(convert(days), bandwidth), results(days, 30), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("option", "remedy"),
    [
        ({"prior": object()}, "give x and y"),
        ({"shared": ["sigma"]}, "no formula is constant"),
        ({"regressors": [1, 2, 3]}, r"lp\(x, by=z\)"),
        ({"adaptive": True}, "transform the column"),
        ({"span": 0.5}, r"lp\(x, span="),
    ],
)
def test_a_formula_says_what_to_write_in_place_of_an_option(option, remedy):
    with pytest.raises(ValueError, match=f"{next(iter(option))} cannot be combined .*{remedy}"):
        ll.LocalLikelihood.from_formula("y ~ lp(x)", {"x": [1, 2, 3], "y": [1, 3, 2]}, **option)


def test_a_formula_offers_the_nearest_argument():
    with pytest.raises(TypeError, match="Did you mean 'weights'"):
        ll.LocalLikelihood.from_formula("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 2]}, weight=1)
