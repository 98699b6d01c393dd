import numpy as np
import pymc as pm
import pytest
import statsmodels.api as sm
from scipy import special, stats

import locallik_pm as ll
from tests.oracles import CASES, GLM, tricube


def test_a_shared_alpha_has_no_plug_in_bias(rng):
    found = []
    for _ in range(25):
        x = rng.random(400)
        y = rng.negative_binomial(3, 3 / (3 + np.exp(2 + np.sin(6 * x))))
        found.append(
            ll.LocalLikelihood(x, y, "negative_binomial", span=0.3, shared=["alpha"])
            .fit([0.5])
            .params["alpha"]
            .item()
        )
    assert 2.75 < np.mean(found) < 3.15


def test_a_shared_sigma_comes_from_residuals_corrected_for_leverage_whatever_the_grid(noisy):
    x, y = noisy
    z = x - x[:, None]
    z /= np.sort(abs(z))[:, [99]]
    design = z[..., None] ** np.arange(3)
    weighted = design.swapaxes(1, 2) * tricube(z)[:, None]
    hat = np.linalg.solve(weighted @ design, weighted)[:, 0]
    residuals = (y - hat @ y) / np.sqrt(1 - hat.diagonal())
    model = ll.LocalLikelihood(x, y, span=0.5, shared=["sigma"])
    few, many = (model.fit(np.linspace(0, 1, count)) for count in (20, 80))
    np.testing.assert_allclose(
        many.params["sigma"], np.sqrt(np.mean(np.square(residuals))), rtol=1e-6
    )
    assert (
        few.standard_errors()["sigma"][0]
        == many.standard_errors()["sigma"][0]
        == pytest.approx(1 / np.sqrt(400), rel=0.2)
    )
    assert not np.ptp(many.sample(20).posterior["sigma"].values, axis=2).any()


def test_a_shared_alpha_without_overdispersion_gives_the_poisson_fit():
    x, y = np.arange(60), np.arange(60) % 2 + 3
    fit = ll.LocalLikelihood(x, y, "negative_binomial", span=0.5, shared=["alpha"]).fit()
    poisson = ll.LocalLikelihood(x, y, "poisson", span=0.5).fit()
    np.testing.assert_allclose(fit.pdf([0, 3, 9]), poisson.pdf([0, 3, 9]), rtol=1e-5)


@pytest.mark.parametrize("far", [1.2, 3, 10])
def test_an_isolated_row_does_not_inflate_a_shared_scale(rng, far):
    x = rng.random(500)
    y = rng.normal(np.sin(12 * x), 0.3)
    fit = ll.LocalLikelihood(np.r_[x, far], np.r_[y, 0], span=0.2, shared=["sigma"]).fit([0.5])
    assert fit.params["sigma"].item() == pytest.approx((y - np.sin(12 * x)).std(), rel=0.05)


@pytest.mark.parametrize("family", ["normal", "poisson", "bernoulli"])
def test_a_shared_regressor_in_a_global_fit_is_the_glms(family, rng):
    x, t, w = rng.random((3, 300))
    eta = x + 0.5 * (t + x) - w * x
    y = {"normal": rng.normal(eta), "poisson": rng.poisson(np.exp(eta))}.get(
        family, rng.random(300) < special.expit(eta)
    )
    regressors = {"t": t + x, "w": w}
    options = {"bandwidth": np.inf, "degree": {next(iter(CASES[family].free)): 1}}
    model = ll.LocalLikelihood(x, y, family, regressors=regressors, shared="t", **options)
    glm = sm.GLM(1.0 * y, np.c_[x**0, t + x, w, x, w * x], GLM[family]).fit(cov_type="HC0")
    fit = model.fit([0.0])
    np.testing.assert_allclose(fit.effects.to_dataarray()[0, 0], glm.params[:3], atol=2e-4)
    errors = fit.standard_errors("hc3").to_dataarray()[0, 0]
    np.testing.assert_allclose(errors, glm.bse[:3], rtol=0.08)
    prediction = fit.mean(regressors={"t": 2, "w": 3}).item()
    assert prediction == pytest.approx(glm.predict([1, 2, 3, 0, 0])[0], rel=2e-3)


@pytest.mark.parametrize("own_family", [False, True])
def test_a_confounded_coefficient_is_the_partial_regressions(own_family, rng):
    x = rng.random(500)
    t = 3 * x + rng.normal(0, 0.3, 500)
    y = np.sin(4 * x) + t + rng.normal(0, 0.5, 500)
    if own_family:
        family = ll.Family.from_pymc(
            lambda f, b, sigma, t: pm.Normal.dist(f + b * t, sigma),
            {"f": "identity", "b": "identity", "sigma": "log", "t": None},
        )
        model = ll.LocalLikelihood(x, y, family, known={"t": t}, shared=["b"])
    else:
        model = ll.LocalLikelihood(x, y, regressors={"b": t}, shared=["b"])
    band = model.fit([0.5]).band("b")
    ols = sm.OLS(y, np.c_[t, np.vander(x, 7)]).fit()
    assert band.estimate.item() == pytest.approx(ols.params[0], abs=0.3 * ols.bse[0])
    assert (band.upper - band.lower).item() == pytest.approx(3.92 * ols.bse[0], rel=0.12)
    # The smooth at t = 0 is as uncertain as the coefficient times the usual t there.
    errors = model.fit([0.5]).standard_errors().to_dataarray().values.ravel()
    assert errors[0] == pytest.approx(1.5 * ols.bse[0], rel=0.25)


def test_a_shared_shape_under_heavy_censoring_is_as_uncertain_as_in_a_regression(rng):
    x = rng.random(2000)
    time = np.exp(1 + x) * rng.weibull(1.5, 2000)
    y, seen = np.minimum(time, 0.8), time < 0.8
    fit = ll.LocalLikelihood(x, y, "weibull", censored=(None, 0.8), shared=["alpha"]).fit([0.5])
    # With so few events, the information about log alpha is their number.
    assert fit.standard_errors()["alpha"].item() == pytest.approx(seen.sum() ** -0.5, rel=0.15)


def test_a_scale_from_twenty_rows_has_about_the_chi_square_limits(rng):
    ratios = []
    for x in rng.random((40, 20)):
        fit = ll.LocalLikelihood(x, rng.normal(5 * x, 2)).fit([0.5])
        band = fit.band("sigma")
        ratios.append([(band[end] / band.estimate).item() for end in ("lower", "upper")])
        assert abs(fit.sample(200, random_seed=0).posterior_predictive["y"]).max() < 100
    exact = np.sqrt(18 / stats.chi2(18).ppf([0.975, 0.025]))
    np.testing.assert_allclose(np.median(ratios, axis=0), exact, rtol=0.06)


@pytest.mark.parametrize("spread", [0, 2])
def test_the_origin_of_a_shared_regressor_changes_only_the_intercept(spread, rng):
    x, t = rng.random((2, 300))
    y = rng.normal(np.sin(5 * x) + t, 0.1 * np.exp(spread * x))
    near, far = (
        ll.LocalLikelihood(x, y, regressors={"t": t + c}, shared="t").fit([0.3], regressors=c)
        for c in (0, 2000)
    )
    for what in ("t", "mean"):
        np.testing.assert_allclose(*(f.band(what).to_dataarray() for f in (near, far)), rtol=1e-5)
    intercept, slope = near.effects["mu"].values[0]
    assert far.effects["mu"].values[0, 0] == pytest.approx(intercept - 2000 * slope)
    assert far.sample(500, random_seed=0).posterior["t"].mean() == pytest.approx(slope, abs=0.02)


def test_a_shared_dummy_of_one_row_is_as_uncertain_as_that_row(noisy):
    one = np.arange(200) < 1
    fit = ll.LocalLikelihood(*noisy, regressors={"t": one}, shared="t").fit([0.5])
    assert fit.standard_errors()["mu"].sel(regressor="t").item() == pytest.approx(0.3, rel=0.15)


@pytest.mark.parametrize(
    ("kind", "status"),
    [("x", "rank_deficient"), ("one", "rank_deficient"), ("no events", "unbounded")],
)
def test_a_shared_coefficient_that_the_rows_cannot_tell_fails(kind, status, rng):
    x, treated = rng.random(300), np.arange(300) < 10
    y, t = (rng.random(300) < x) & ~treated, {"x": x, "one": x**0, "no events": treated}[kind]
    with pytest.warns(ll.FitWarning, match=status):
        ll.LocalLikelihood(x, y, "bernoulli", span=0.8, regressors={"t": t}, shared="t").fit([0.5])
