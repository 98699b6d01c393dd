import numpy as np
import pytest

import locallik_pm as ll
from tests.oracles import tricube


@pytest.fixture
def without_bias(monkeypatch):
    monkeypatch.setattr("locallik_pm.inference.allowance.LEVEL_BIAS", 0.0)


def test_a_bias_moves_windows_together_that_share_no_row(rng):
    x = rng.uniform(-1, 1, 3000)
    model = ll.LocalLikelihood(x, rng.poisson(np.exp(3 + 3 * x**2)), "poisson", degree=1, span=0.3)
    assert np.corrcoef(log_draws(model.fit([-0.5, 0.5]).sample(random_seed=1)).T)[0, 1] > 0.5


@pytest.mark.usefixtures("without_bias")
def test_pooled_draws_have_the_correlation_of_the_equivalent_kernels(rng):
    x, at = rng.random(200_000), np.linspace(0.3, 0.7, 9)
    fit = ll.LocalLikelihood(x, rng.poisson(0.01, x.size), "poisson", degree=0, bandwidth=0.2).fit(
        at
    )
    drawn = fit.sample(4000, random_seed=1).posterior["mu"].values.reshape(-1, 9)
    kernels = tricube((x - at[:, None]) / 0.2)
    kernels /= np.linalg.norm(kernels, axis=1, keepdims=True)
    np.testing.assert_allclose(np.corrcoef(drawn.T), kernels @ kernels.T, atol=0.12)


AT = np.linspace(0.1, 0.9, 9)


def log_draws(tree):
    return np.log(tree.posterior["mu"].values).reshape(-1, tree.posterior.sizes["target"])


@pytest.mark.usefixtures("without_bias")
def test_draws_correlate_as_the_smoothers_rows_do(rng):
    x = rng.random(3000)
    weights = tricube((x - AT[:, None]) / 0.3)
    drawn = (
        ll.LocalLikelihood(x, rng.poisson(5, 3000), "poisson", degree=0, bandwidth=0.3)
        .fit(AT)
        .sample(5000, random_seed=1)
    )
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    np.testing.assert_allclose(np.corrcoef(log_draws(drawn).T), weights @ weights.T, atol=0.12)


def test_draws_on_natural_parameters_are_all_valid(mcycle):
    fit = ll.LocalLikelihood(mcycle["times"], mcycle["accel"], link="natural", span=0.3).fit()
    assert (fit.sample(200, random_seed=0).posterior["sigma"] > 0).all()
    assert np.isfinite(fit.band("pdf", y=[0.0]).to_dataarray()).all()
