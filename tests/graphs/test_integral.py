import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import stats

from locallik_pm.graphs.algebra import derivatives, scalars
from locallik_pm.graphs.evaluate import ArrayFunction
from locallik_pm.graphs.integral import log_integral


def cumulants(integrand, ends, whole, *values):
    inputs = scalars(len(values))
    value = log_integral(integrand, len(values), 0, ends, whole)(*ends, *inputs)[0]
    return ArrayFunction(inputs, derivatives(value, inputs))(*values)


@pytest.mark.parametrize(("mu", "sigma"), [(0, 1), (1000, 1), (0, 1e-9), (-3e9, 1e9)])
def test_normal_cumulants_are_exact_at_any_scale(mu, sigma):
    found = cumulants(
        lambda y, a, b: a * y + b * y**2, (-np.inf, np.inf), False, mu / sigma**2, -0.5 / sigma**2
    )
    assert found[0] == pytest.approx(
        0.5 * (mu / sigma) ** 2 + np.log(sigma * np.sqrt(2 * np.pi)), rel=1e-10
    )
    assert found[1] == pytest.approx(mu, abs=1e-8 * sigma)
    assert found[3] == pytest.approx(sigma**2, rel=1e-7)


def test_poisson_cumulants_equal_the_mean_from_tiny_to_huge_means():
    mean = np.array([1e-6, 0.5, 30, 1e4, 1e7])
    found = cumulants(lambda y, eta: eta * y - pt.gammaln(y + 1), (0, np.inf), True, np.log(mean))
    np.testing.assert_allclose(found, [mean] * 3, rtol=1e-6)


def test_a_kink_and_a_singular_end_are_integrated():
    laplace = cumulants(lambda y, eta: eta * abs(y - 0.3), (-np.inf, np.inf), False, -2.0)
    assert laplace[0] == pytest.approx(0, abs=1e-6)
    power = cumulants(lambda y, eta: eta * pt.log(y), (0, 1), False, -0.8)
    assert power[0] == pytest.approx(-stats.beta(0.2, 1).logpdf(1), abs=1e-8)


def test_a_divergent_integral_is_nan():
    assert np.isnan(
        cumulants(lambda y, eta: eta * y, (0, np.inf), False, np.array([0.0, 1.0]))
    ).all()
