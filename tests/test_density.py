import numpy as np
import pytest
from scipy import integrate, stats

import locallik_pm as ll


def test_a_gaussian_kernel_at_degree_0_is_the_kernel_density(rng):
    x, at = rng.normal(size=300), np.linspace(-2, 2, 9)
    fit = ll.LocalDensity(x, degree=0, kernel="gaussian", bandwidth=0.3).fit(at)
    np.testing.assert_allclose(
        fit.density, stats.norm(x, 0.3).pdf(at[:, None]).mean(axis=1), rtol=1e-4
    )
    np.testing.assert_allclose(fit.intensity, 300 * fit.density)


def test_a_global_quadratic_is_the_normal_fit(rng):
    x = rng.multivariate_normal([0, 1e4], [[1, 50], [50, 1e4]], 400)
    expected = stats.multivariate_normal(x.mean(axis=0), np.cov(x.T, ddof=0)).pdf(x[:9])
    np.testing.assert_allclose(
        ll.LocalDensity(x, bandwidth=np.inf).fit(x[:9]).density, expected, rtol=0.02
    )


def test_a_bounded_support_has_no_boundary_bias(rng):
    at = np.array([0, 0.5, 2])
    band = (
        ll.LocalDensity(rng.exponential(size=3000), support=(0, None), degree=1, span=0.5)
        .fit(at)
        .band()
    )
    assert (
        (band.lower < np.exp(-at)) & (np.exp(-at) < band.upper) & (band.upper < 1.4 * band.lower)
    ).all()


def test_the_automatic_span_resolves_two_modes(rng):
    at = np.linspace(-4, 4, 161)
    fit = ll.LocalDensity(rng.normal(rng.choice([-2, 2], 1000), 0.7)).fit(at)
    assert (
        integrate.trapezoid(
            abs(fit.density - stats.norm([[-2], [2]], 0.7).pdf(at).mean(axis=0)), at
        )
        < 0.12
    )


def test_points_outside_the_support_are_refused():
    with pytest.raises(ValueError, match=r"x has 1 point outside the support \(row 0\)"):
        ll.LocalDensity([-1, 1, 2], support=(0, None))


@pytest.mark.parametrize("seed", [1, 5])
def test_the_default_finds_the_peak_of_a_heavy_tailed_density(seed):
    x = np.random.default_rng(seed).standard_cauchy(500)
    assert ll.LocalDensity(x).fit([0]).density.item() == pytest.approx(1 / np.pi, rel=0.25)


def test_one_far_point_does_not_flatten_the_default(rng):
    fit = ll.LocalDensity(np.r_[rng.normal(size=500), 1e4]).fit([0])
    assert fit.density.item() == pytest.approx(stats.norm.pdf(0), rel=0.15)


@pytest.mark.parametrize("centre", [12, 0])
def test_a_period_far_longer_than_the_spread_changes_nothing(rng, centre):
    x, at = rng.normal(centre, 0.001, 500), centre + np.array([0, 0.001])
    round_, plain = (ll.LocalDensity(x, span=0.5, period=p).fit(at).density for p in (24, None))
    np.testing.assert_allclose(round_, plain, rtol=1e-3)


def test_a_support_holds_within_a_period(rng):
    x, options = 12 * rng.random(500), {"support": np.array([0, 12]), "span": 0.3}
    round_, plain = (ll.LocalDensity(x, period=p, **options).fit([0.01]) for p in (24, None))
    np.testing.assert_allclose(round_.density, plain.density, rtol=1e-3)


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [("uniform", stats.uniform(-1, 2)), (lambda u: np.exp(-0.5 * u[:, 0] ** 2), stats.norm)],
)
def test_degree_0_is_the_kernel_density_beyond_the_points_and_at_a_far_one(rng, kernel, shape):
    x, at = np.r_[rng.random(500), 5000], np.array([0.5, 1.0, 1.15, 5000.1])
    fit = ll.LocalDensity(x, bandwidth=0.2, degree=0, kernel=kernel).fit(at)
    expected = shape.pdf((at[:, None] - x) / 0.2).mean(axis=1) / 0.2
    np.testing.assert_allclose(fit.density, expected, rtol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"support": (np.nan, 5)}, "lower end below its upper"),
        ({"support": 0}, r"support must be \(lower, upper\)"),
        ({"bandwidth": np.inf, "degree": 0}, "no finite mass"),
    ],
)
def test_a_density_that_cannot_be_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ll.LocalDensity([0, 1, 2, 4], **options)


def test_many_points_give_the_true_density(rng):
    at = np.linspace(-2, 2, 9)
    band, truth = (
        ll.LocalDensity(rng.gumbel(size=200_000)).fit(at).band(0.995),
        stats.gumbel_r.pdf(at),
    )
    assert ((band.lower < truth) & (truth < band.upper) & (band.upper - band.lower < 0.025)).all()


def test_the_default_is_smooth_on_a_correlated_normal(rng):
    truth = stats.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]])
    x = truth.rvs(1000, rng)
    errors = ll.LocalDensity(x).fit(x[:100]).density / truth.pdf(x[:100]) - 1
    assert np.median(abs(errors)) < 0.08
