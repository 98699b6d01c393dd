import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import locallik_pm as ll


@pytest.fixture
def data(rng):
    data = pd.DataFrame(rng.random((600, 2)), columns=["a", "b"])
    data["t"] = 1.0 * (rng.random(600) < data["a"])
    eta = np.sin(5 * data["a"]) + data["b"] ** 2 + 0.5 * data["t"]
    return data.assign(y=rng.normal(eta, 0.4), k=rng.poisson(np.exp(eta)))


def test_the_maximum_is_the_fit(data):
    local = ll.LocalLikelihood.from_formula("y ~ lp(a) + lp(b) + t", data)
    found = pm.find_MAP(model=local.to_pymc(data[:4]), progressbar=False, return_inferencedata=True)
    assert_allclose(found.posterior["local_mu"].squeeze(), local.fit(data[:4]).mean(), atol=1e-4)


@pytest.mark.parametrize(("y", "family"), [("y", "normal"), ("k", "poisson")])
def test_an_offset_has_the_posterior_of_the_same_linear_term(data, y, family):
    terms, at = f"{y} ~ lp(a, span=0.5) + lp(b, span=0.9)", data[:6].assign(t=0.0)
    whole = ll.LocalLikelihood.from_formula(f"{terms} + t", data, family)
    local, expected = ll.LocalLikelihood.from_formula(terms, data, family), whole.fit(at)
    with pm.Model():
        local.potential("f", at[:3], offset=pm.Normal("beta", 0, 10) * data["t"].values)
        trace = pm.sample(1000, tune=400, chains=1, random_seed=1, progressbar=False)
        pm.compute_log_likelihood(trace, progressbar=False)
        local.conditional("g", at[3:], given="f")
        later = pm.sample_posterior_predictive(trace, var_names=["g_mu"], progressbar=False)
    effect, beta = expected.coefficients().loc["mu", "t"], trace.posterior["beta"]
    assert beta.mean() == pytest.approx(effect["estimate"], abs=0.2 * effect["se"])
    assert beta.std() == pytest.approx(effect["se"], rel=0.15)
    drawn, band = (
        np.c_[trace.posterior["f_mu"][0], later.posterior_predictive["g_mu"][0]],
        expected.band("mu"),
    )
    errors = (band.upper - band.lower).values / 3.92
    assert (abs(np.median(drawn, axis=0) - band.estimate) < 0.25 * errors).all()
    assert_allclose(drawn.std(axis=0), errors, 0.15)
    assert az.loo(trace).elpd == pytest.approx(whole.loo().elpd, abs=3)
