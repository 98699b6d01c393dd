import numpy as np
import pandas as pd
import statsmodels.api as sm

import locallik_pm as ll


def test_derivatives_are_exact_for_a_polynomial(rng):
    frame = pd.DataFrame(rng.random((100, 2)) * [5, 300], columns=["a", "b"])
    a, b = frame["a"], frame["b"]
    fit = ll.LocalLikelihood(
        frame, a**3 - 0.02 * a * b, known={"sigma": 1}, degree=3, span=0.7
    ).fit()
    np.testing.assert_allclose(fit.derivative("mu", "a"), 3 * a**2 - 0.02 * b, atol=1e-7)
    np.testing.assert_allclose(fit.derivative("mu", "b"), -0.02 * a, atol=1e-9)
    np.testing.assert_allclose(fit.derivative("mu", "a", order=2), 6 * a, atol=1e-7)
    through_link = ll.LocalLikelihood(
        a, np.exp(a - a**2 / 4), "gamma", known={"alpha": 3}, span=0.5
    ).fit(a)
    np.testing.assert_allclose(
        through_link.derivative("mu"), (1 - a / 2) * np.exp(a - a**2 / 4), atol=1e-7
    )


def test_a_derivatives_band_is_the_slopes_sandwich(noisy):
    x, y = noisy
    band = (
        ll.LocalLikelihood(x, y, known={"sigma": 1}, degree=1, bandwidth=np.inf)
        .fit([0.3])
        .band("mu", derivative=1, covariance="hc3")
    )
    expected = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC3").conf_int()[1]
    np.testing.assert_allclose([band.lower.item(), band.upper.item()], expected)
