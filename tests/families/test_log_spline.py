import numpy as np
import pytest
from scipy import integrate, stats

import locallik_pm as ll
from tests.oracles import find_map

AT = [0.25, 0.75]


def mixture(x):
    return lambda y: (
        (0.2 + 0.6 * x) * stats.norm(2, 0.5).pdf(y) + (0.8 - 0.6 * x) * stats.norm(-1, 0.7).pdf(y)
    )


def draw(size):
    rng = np.random.default_rng(3)
    x = rng.random(size)
    return x, np.where(
        rng.random(size) < 0.2 + 0.6 * x, rng.normal(2, 0.5, size), rng.normal(-1, 0.7, size)
    )


@pytest.fixture(scope="module")
def fit():
    return ll.LocalLikelihood(*draw(4000), "log_spline", degree=1, span=0.8, penalty=1e-3).fit(AT)


def test_recovers_two_modes(fit):
    y = np.linspace(-5, 5, 501)
    error = abs(fit.pdf(y).values - [mixture(x)(y) for x in AT])
    assert integrate.trapezoid(error, y).max() < 0.15
    np.testing.assert_allclose(fit.modes()[:, :2], [[-1, 2], [2, -1]], atol=0.25)


def test_mass_tails_and_moments_agree_with_another_quadrature(fit):
    y = np.sinh(np.linspace(-7, 7, 40_001))
    density = fit.pdf(y).values
    below = integrate.cumulative_simpson(density, x=y, initial=0)
    np.testing.assert_allclose(below[:, -1], 1, atol=1e-6)
    np.testing.assert_allclose(fit.cdf(y[::1000]), below[:, ::1000], atol=1e-6)
    np.testing.assert_allclose(fit.mean(), integrate.simpson(y * density, x=y), atol=1e-6)
    np.testing.assert_allclose(fit.cdf(fit.ppf(0.3)[:, 0]).values.diagonal(), 0.3)


def test_highest_density_region_has_its_mass_and_level_ends(fit):
    region = fit.hdr(0.8)
    assert region.sizes["interval"] == 2
    for t in range(2):
        lower, upper = region.lower[t].values, region.upper[t].values
        assert (fit.cdf(upper)[t].values - fit.cdf(lower)[t].values).sum() == pytest.approx(
            0.8, abs=1e-5
        )
        assert np.ptp(fit.logpdf([*lower, *upper])[t].values) < 0.01


def test_a_y_far_beyond_the_data_has_finite_log_density(fit):
    assert np.isfinite(fit.logpdf([-1e6, 50, 1e9])).all()


def test_bands_hold_the_true_density_and_draws_weigh_both_modes(fit):
    y = np.array([-1.0, 0.7, 2.0])
    band, truth = (
        fit.band("pdf", 0.99, y=y, simultaneous=True),
        np.array([mixture(x)(y) for x in AT]),
    )
    assert ((band.lower > 0) & (band.lower < truth) & (truth < band.upper)).all()
    drawn = fit.sample(300, random_seed=1).posterior_predictive["y"]
    np.testing.assert_allclose((drawn > 0.7).mean(["chain", "draw"]), [0.35, 0.65], atol=0.07)


def test_find_map_equals_fit_and_units_do_not_matter():
    x, y = draw(120)
    model = ll.LocalLikelihood(x, y, "log_spline", degree=1, span=1, penalty=0.1)
    np.testing.assert_allclose(
        find_map(model.to_pymc([0.5]), compiled=True)["local_theta"],
        model.fit([0.5]).params["theta"],
        atol=1e-4,
    )
    scaled = ll.LocalLikelihood(x, 1e9 * y + 5e9, "log_spline", degree=1, span=1, penalty=0.1)
    np.testing.assert_allclose(1e9 * scaled.fit([0.5]).pdf(6e9), model.fit([0.5]).pdf(1), rtol=1e-6)


def test_the_chosen_penalty_is_heavier_for_normal_data(rng):
    x, y = draw(200)
    penalties = [
        ll.LocalLikelihood(x, v, "log_spline", degree=0, span=1).penalty
        for v in (y, rng.normal(size=200))
    ]
    assert penalties[1] > 10 * penalties[0]


def test_draws_follow_the_fitted_distribution(rng):
    y = rng.normal(rng.choice([-3, 2], 4000), 0.6)
    fit = ll.LocalLikelihood(rng.random(4000), y, "log_spline", span=1, penalty=0.01).fit([0.5])
    drawn = fit.sample(4000, random_seed=1).posterior_predictive["y"].values.ravel()
    assert stats.kstest(drawn, lambda at: fit.cdf(at).values[0]).pvalue > 0.01
