import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import locallik_pm as ll
from tests.oracles import CASES


def test_global_diagnostics_equal_a_glms(counts):
    x, y = counts
    glm = sm.GLM(y, np.vander(x, 3), sm.families.Poisson()).fit(tol=1e-13)
    model = ll.LocalLikelihood(x, y, "poisson", bandwidth=np.inf)
    checks = model.diagnostics()
    np.testing.assert_allclose(checks.leverage, glm.get_influence().hat_matrix_diag, rtol=1e-4)
    np.testing.assert_allclose(
        [checks.df, checks.deviance, checks.aicc], [3, glm.deviance, glm.aic + 24 / 196], rtol=1e-5
    )
    np.testing.assert_allclose(model.fit().effective_size, 200)


@pytest.mark.parametrize(
    ("family", "options"),
    [("bernoulli", {}), ("poisson", {"truncated": (3, 9)}), ("gamma", {"censored": (1, 4)})],
)
def test_pit_values_are_uniform_under_the_right_family(rng, family, options):
    x = rng.random(1500)
    y = CASES[family].draw(rng, np.sin(4 * x) / 2).clip(*options.get("censored", (0, None)))
    low, high = options.get("truncated", (0, np.inf))
    checks = ll.LocalLikelihood(
        x[(y >= low) & (y <= high)], y[(y >= low) & (y <= high)], family, span=0.6, **options
    ).diagnostics()
    assert stats.kstest(checks.pit, "uniform").pvalue > 0.01
    np.testing.assert_allclose(checks.residual, stats.norm.ppf(checks.pit), atol=1e-6)


def test_the_global_test_holds_its_size_and_has_power(rng, counts):
    x, rejected = rng.random(60), 0
    with warnings.catch_warnings(action="ignore", category=ll.FitWarning):
        for seed in range(150):
            rejected += (
                ll.LocalLikelihood(x, rng.poisson(np.exp(1 + x)), "poisson")
                .test_global(9, seed)
                .pvalue
                <= 0.1
            )
    assert stats.binomtest(int(rejected), 150, 0.1).pvalue > 0.01
    assert ll.LocalLikelihood(*counts, "poisson", degree=1).test_global(99, 0).pvalue == 0.01
