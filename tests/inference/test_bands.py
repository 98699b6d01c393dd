import numpy as np
import pymc as pm
import pytest
import xarray as xr
from band_coverage import simulate
from scipy import stats

import locallik_pm as ll
from locallik_pm.inference import bands
from locallik_pm.results import view
from tests.oracles import local_glm, tricube


def test_the_covariance_is_the_jackknife_sandwich_plus_half_the_squared_bias(noisy):
    x, y = noisy
    z = (x - 0.4) / 0.3
    w, design = tricube(z), np.vander(z, 3, increasing=True)
    influence = np.linalg.solve(design.T * w @ design, design.T * w)
    left_out = (y - design @ influence @ y) / (1 - (design * influence.T).sum(axis=1))
    variance = ((influence[0] * left_out) ** 2).sum()
    bias = influence[0] @ y - local_glm(x, y, "normal", 0.4, 0.3, degree=4).params[0]
    fit = ll.LocalLikelihood(x, y, bandwidth=0.3, known={"sigma": 7}).fit([0.4])
    assert fit.standard_errors("hc3")["mu"].item() ** 2 == pytest.approx(variance)
    assert fit.standard_errors("model")["mu"].item() ** 2 == pytest.approx(
        49 * (influence[0] ** 2).sum()
    )
    assert (fit.band("mu").upper - fit.params["mu"]).item() == pytest.approx(
        1.959964 * np.sqrt(1.1 * variance + bias**2 / 2)
    )


def test_two_parameter_sandwich_is_the_one_step_jackknife(noisy):
    x, y = noisy
    fit = ll.LocalLikelihood(x, y, bandwidth=0.5, degree={"sigma": 1}).fit([0.3])
    z = (x - 0.3) / 0.5
    design = np.zeros((200, 2, 5))
    design[:, 0, :3], design[:, 1, 3:] = np.vander(z, 3, True), np.vander(z, 2, True)
    mu, log_sigma = (design @ np.r_[fit.coef["mu"][0], fit.coef["sigma"][0]]).T
    precision, r = np.exp(-2 * log_sigma), y - mu
    scores = np.einsum("i,ji,ijc->ic", tricube(z), [r * precision, r**2 * precision - 1], design)
    curvature = precision * np.array([[r**0, 2 * r], [2 * r, 2 * r**2]])
    hessians = np.einsum("i,jki,ijc,ikd->icd", tricube(z), curvature, design, design)
    moves = np.linalg.solve(hessians.sum(axis=0) - hessians, scores[..., None])[:, [0, 3], 0]
    np.testing.assert_allclose(
        fit.standard_errors("hc3").to_dataarray()[:, 0], np.linalg.norm(moves, axis=0)
    )


def test_widths_on_the_link_scale_are_in_the_ratio_of_normal_quantiles(counts):
    fit = ll.LocalLikelihood(*counts, "poisson", span=0.5).fit()
    wide, narrow = (
        np.log(band.upper / band.lower) for band in (fit.band("mu", 0.99), fit.band("mu"))
    )
    np.testing.assert_allclose(wide / narrow, 1.31422, atol=1e-5)


def test_a_density_band_is_its_range_over_the_parameters_band(counts):
    fit, y = ll.LocalLikelihood(*counts, "poisson", span=0.5).fit(), np.arange(9)
    ends, band = fit.band("mu"), fit.band("pdf", y=y)
    reached = stats.poisson(np.linspace(ends.lower.values, ends.upper.values, 501)[..., None]).pmf(
        y
    )
    np.testing.assert_allclose(band.lower, reached.min(axis=0), rtol=1e-6)
    np.testing.assert_allclose(band.upper, reached.max(axis=0), rtol=2e-4)
    quantile = fit.band("ppf", q=0.5)
    np.testing.assert_array_equal(quantile.upper[:, 0], stats.poisson(ends.upper).median())


def around_ellipse(fit):
    """Return two orthogonal predictors around the edge of their 95% ellipse, as columns."""
    angles, errors = np.linspace(0, 2 * np.pi, 2001), fit.standard_errors("model").to_dataarray()
    circle = 1.959964 * np.array([np.cos(angles), np.sin(angles)])
    return (fit.eta.to_dataarray().values + errors.values * circle)[..., None]


@pytest.mark.parametrize("rows", [5, 12, 100])
def test_a_density_band_holds_the_ellipse_and_has_no_corner_or_shelf(rows):
    scores, y = stats.norm.ppf((np.arange(rows) + 0.5) / rows), np.linspace(-3, 3, 601)
    fit = ll.LocalLikelihood(np.zeros(rows), scores, degree=0, bandwidth=1e6).fit([0])
    band, (mu, log_sigma) = fit.band("pdf", y=y, covariance="model"), around_ellipse(fit)
    reached = stats.norm(mu, np.exp(log_sigma)).pdf(y)
    lower, upper = band.lower[0].values, band.upper[0].values
    pixel = reached.max() / 250  # Of a figure that is just high enough for the band.
    np.testing.assert_allclose(upper, reached.max(axis=0), rtol=0, atol=pixel)
    assert (lower < reached.min(axis=0) + pixel).all()
    # At most three falls compete: to the left, to the right, and with more spread.
    falls = np.log(band.estimate[0].values / [lower, reached.min(axis=0)])
    assert (falls[0] < np.sqrt(3) * falls[1]).all()
    # On few rows, the ellipse's own least value has corners.
    assert abs(np.diff(lower, 2)).max() < 0.15 * abs(np.diff(lower)).max()


def test_a_searched_quantile_has_its_range_over_the_ellipse(rng):
    y, q = rng.wald(20, 30, 60), [0.1, 0.5, 0.95]
    fit = ll.LocalLikelihood(np.zeros(60), y, "wald", degree=0, bandwidth=1e6).fit([0])
    mu, shape = np.exp(around_ellipse(fit))
    reached, band = (
        stats.invgauss(mu / shape, scale=shape).ppf(q),
        fit.band("ppf", q=q, covariance="model"),
    )
    np.testing.assert_allclose(band.lower[0], reached.min(axis=0), rtol=2e-3)
    np.testing.assert_allclose(band.upper[0], reached.max(axis=0), rtol=2e-3)


def test_the_band_of_a_counts_quantile_is_where_that_of_its_cdf_reaches_q(rng):
    x, y, q = rng.random(200), rng.negative_binomial(2, 0.1, 200), np.array([0.1, 0.5, 0.95])
    fit = ll.LocalLikelihood(x, y, "negative_binomial", span=0.7).fit(np.linspace(0, 1, 20))
    band, cdf = fit.band("ppf", q=q), fit.band("cdf", y=np.arange(400))
    np.testing.assert_array_equal(band.lower, (cdf.upper.values[..., None] < q).sum(axis=1))
    np.testing.assert_array_equal(band.upper, (cdf.lower.values[..., None] < q).sum(axis=1))


def test_the_scale_of_the_weights_changes_nothing(counts, rng):
    weights = rng.random(200)
    bands = [
        ll.LocalLikelihood(*counts, "poisson", weights=w).fit().band("mu", simultaneous=True)
        for w in (weights, 1000 * weights)
    ]
    np.testing.assert_allclose(*(band.to_dataarray() for band in bands))


def test_a_simultaneous_band_on_a_line_is_working_hotelling(rng):
    x = rng.normal(size=400)
    fit = ll.LocalLikelihood(x, rng.normal(size=400), degree={"mu": 1}, bandwidth=np.inf).fit(
        np.sinh(np.linspace(-4, 4, 50))
    )
    band = fit.band("mu", simultaneous=True, covariance="hc3")
    np.testing.assert_allclose(
        (band.upper - band.estimate) / fit.standard_errors("hc3")["mu"],
        np.sqrt(stats.chi2(2).ppf(0.95)),
        rtol=0.04,
    )


@pytest.mark.parametrize(
    "setting",
    [
        ("poisson", 500, "wave", "even"),
        ("overdispersed, as poisson", 500, "ramp", "even"),
        ("normal, changing sigma", 500, "bump", "even"),
    ],
)
def test_bands_cover(setting):
    pointwise, together = simulate(*setting, ["mean", "mean, simultaneous"], repeats=50)
    assert 92 < pointwise["coverage"] < 98.5
    assert together["coverage"] >= 84


def test_a_band_on_mcycle_never_leaves_the_range_of_the_data_far_behind(mcycle):
    """A joint Newton step in the location and the scale can be all but singular."""
    band = ll.LocalLikelihood(mcycle["times"], mcycle["accel"], span=0.235).fit().band("mu")
    assert (band.upper - band.lower).max() < 70


@pytest.mark.parametrize(("x", "y", "degree"), [([0], [3], 0), ([0, 1, 2], [3, 5, 4], 2)])
def test_a_fit_through_every_row_has_the_familys_own_variance(x, y, degree):
    fit = ll.LocalLikelihood(x, y, "poisson", degree=degree, bandwidth=9).fit(x)
    np.testing.assert_allclose(fit.standard_errors("hc3")["mu"], np.power(y, -0.5), rtol=1e-6)
    np.testing.assert_allclose(fit.standard_errors()["mu"], np.power(y, -0.5), rtol=0.05)


def test_without_events_a_band_under_a_prior_holds_the_exact_upper_quantile():
    logit = np.linspace(-15, 5, 4001)
    mass = np.cumsum(stats.norm(0, 2.5).pdf(logit) * (1 + np.exp(logit)) ** -20)
    upper = 1 / (1 + np.exp(-np.interp(0.975, mass / mass[-1], logit)))
    options = {"degree": 0, "bandwidth": np.inf, "prior": pm.Normal.dist(0, 2.5)}
    band = ll.LocalLikelihood(range(20), [0] * 20, "bernoulli", **options).fit([9]).band("p")
    assert upper < band.upper.item() < 2 * upper


@pytest.mark.parametrize("simultaneous", [False, True])
def test_working_in_pieces_changes_nothing(noisy, monkeypatch, simultaneous):
    fit = ll.LocalLikelihood(*noisy, span=0.4).fit(noisy[0][:30], offset=noisy[1][:30])

    def results():
        return fit.band("cdf", simultaneous=simultaneous, y=[0, 1]), fit.hdr(), fit.modes()

    whole = results()
    for module in (view, bands):
        monkeypatch.setattr(module, "LARGE_PIECE", 30)
    for found, expected in zip(results(), whole, strict=True):
        xr.testing.assert_allclose(found, expected, atol=1e-4)
