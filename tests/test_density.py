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
