import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest

import locallik_pm as ll

AT = np.linspace(0.1, 0.9, 9)


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(2)
    x = rng.random(500)
    return ll.LocalLikelihood(
        x, rng.negative_binomial(2, 2 / (2 + np.exp(1 + np.sin(4 * x)))), "poisson", span=0.6
    ).fit(AT)


@pytest.fixture(scope="module")
def nuts(fit):
    return fit.sample(1000, "nuts", random_seed=1, tune=500, progressbar=False, cores=1)


def log_draws(tree):
    return np.log(tree.posterior["mu"].values).reshape(-1, AT.size)


def test_nuts_agrees_with_laplace_without_divergences(fit, nuts):
    laplace = log_draws(fit.sample(5000, random_seed=1))
    np.testing.assert_allclose(laplace.std(axis=0), fit.standard_errors()["mu"], rtol=0.03)
    np.testing.assert_allclose(log_draws(nuts).std(axis=0), laplace.std(axis=0), rtol=0.1)
    np.testing.assert_allclose(np.corrcoef(log_draws(nuts).T), np.corrcoef(laplace.T), atol=0.1)
    assert not nuts.sample_stats["diverging"].any()


def test_arviz_reads_laplace_and_nuts_draws(fit, nuts):
    for tree in (fit.sample(random_seed=1), nuts):
        assert (
            tree.posterior["mu"].dims
            == tree.posterior_predictive["y"].dims
            == ("chain", "draw", "target")
        )
        assert tree.observed_data["y"].size == 500
        assert len(az.summary(tree)) == 4 * AT.size
        assert az.rhat(tree)["mu"].max() < 1.05
        assert az.ess(tree)["mu"].min() > 200
        np.testing.assert_allclose(
            az.hdi(tree, prob=0.95)["mu"][:, 1], fit.band("mu").upper, rtol=0.08
        )
        az.plot_forest(tree, var_names=["mu"])
        az.plot_trace(tree, var_names=["mu"])
        plt.close("all")


def test_a_seed_reproduces_everything(fit, nuts):
    assert fit.sample(50, random_seed=3).identical(fit.sample(50, random_seed=3))
    assert not fit.sample(50, random_seed=3).equals(fit.sample(50, random_seed=4))
    again = fit.sample(1000, "nuts", random_seed=1, tune=500, progressbar=False, cores=1)
    assert again.posterior_predictive.equals(nuts.posterior_predictive)


@pytest.mark.parametrize(
    "prior", [pm.Normal.dist(0, 1), pm.HalfNormal.dist(2)], ids=["free", "bounded"]
)
def test_nuts_has_the_standard_errors_under_a_prior_and_a_shared_value(rng, prior):
    x = rng.random(500)
    fit = ll.LocalLikelihood(
        x, rng.normal(1 + x, 0.5), degree=1, span=0.5, shared=["sigma"], prior={"mu": prior}
    ).fit([0.3, 0.7])
    drawn = fit.sample(1000, "nuts", random_seed=1, tune=500, progressbar=False, cores=1).posterior
    np.testing.assert_allclose(
        drawn["mu"].std(["chain", "draw"]), fit.standard_errors()["mu"], rtol=0.12
    )
    np.testing.assert_allclose(
        np.log(drawn["sigma"]).std(), fit.standard_errors()["sigma"][0], rtol=0.12
    )


def test_divergences_are_reported(fit):
    with pytest.warns(UserWarning, match="NUTS draws diverged"):
        fit.sample(20, "nuts", random_seed=1, tune=0, nuts={"step_scale": 1e3}, cores=1, quiet=True)
