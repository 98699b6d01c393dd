import subprocess
import sys

import arviz as az
import cloudpickle
import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.pytensorf import rewrite_pregrad
from pymc.sampling.jax import get_jaxified_logp
from pytensor.graph.traversal import ancestors
from scipy import special

import locallik_pm as ll
from tests.bayes.test_potential import QUICK
from tests.oracles import find_map, interpreted, tricube


@pytest.fixture
def local(counts):
    return ll.LocalLikelihood(*counts, "poisson", span=0.7)


@pytest.mark.parametrize("others", [0, 60])
def test_a_contrast_has_the_spread_of_its_equivalent_kernel(others, rng, monkeypatch):
    monkeypatch.setattr("locallik_pm.inference.allowance.LEVEL_BIAS", 0.0)
    monkeypatch.setattr("locallik_pm.inference.allowance.INFLATION", 1.0)
    x, at = rng.random(1000), np.r_[0.3, 0.32, 0.8, np.linspace(0, 1, others)]
    local = ll.LocalLikelihood(x, rng.poisson(5, 1000), "poisson", degree=0, bandwidth=0.2)
    drawn = np.log(pm.sample(model=local.to_pymc(at), **QUICK).posterior["local_mu"].values)
    kernels = tricube((x - at[:3, None]) / 0.2)
    kernels /= kernels.sum(axis=1, keepdims=True)
    for contrast in ([1, 0, 0], [1, -1, 0], [1, 0, -1], [1, 1, 1]):
        expected = np.linalg.norm(contrast @ kernels) / np.sqrt(5)
        assert (drawn[..., :3] @ contrast).std() == pytest.approx(expected, rel=0.15)


def test_targets_with_one_window_count_its_skewness_once(monkeypatch):
    monkeypatch.setattr("locallik_pm.inference.allowance.LEVEL_BIAS", 0.0)
    local = ll.LocalLikelihood(range(40), [1, 1] + [0] * 38, "poisson", degree=0, bandwidth=np.inf)
    drawn = pm.sample(model=local.to_pymc(np.arange(25)), **QUICK).posterior["local_mu"]
    # Two events give a gamma posterior of shape 2, stretched by the calibration.
    stretch = local.fit([0]).standard_errors()["mu"].item() * np.sqrt(2)
    expected = stretch * (special.digamma(2) - np.log(2))
    assert np.log(drawn / 0.05).mean() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("prior", [None, pm.Uniform.dist(-5, 5)])
@interpreted()
def test_a_model_is_copied_and_sampled_forward(local, prior):
    model, fit = local.to_pymc([0.2, 0.5], prior=prior).copy(), local.fit([0.2, 0.5])
    np.testing.assert_allclose(find_map(model)["local_mu"], fit.mean(), rtol=1e-3)
    drawn = np.log(pm.sample_prior_predictive(model=model, random_seed=1).prior["local_mu"])
    np.testing.assert_allclose(drawn.std(["chain", "draw"]), fit.standard_errors()["mu"], rtol=0.15)


@interpreted()
def test_the_units_of_y_leave_the_correlation_of_its_scale_alone(noisy):
    def correlation(unit):
        model = ll.LocalLikelihood(noisy[0], unit * noisy[1], span=0.5).to_pymc([0.3, 0.4, 0.8])
        return np.corrcoef(np.log(pm.draw(model["local_sigma"], 2000, random_seed=1)).T)

    np.testing.assert_allclose(correlation(1e18), correlation(1), atol=0.1)


def test_nested_models_may_use_one_name(local):
    with pm.Model() as model:
        for name, at in {"a": [0.2], "b": [0.2, 0.4]}.items():
            with pm.Model(name):
                local.potential("f", at)
    assert [len(model.coords[f"{name}::f_target"]) for name in "ab"] == [1, 2]


def test_a_new_process_compiles_a_pickled_graph_without_object_mode(counts):
    local = ll.LocalLikelihood(*counts, "negative_binomial", span=0.7)
    term = local.to_pymc([0.5], coef={"mu": [1.0, 0, 0], "alpha": [1.0]})["local"]
    script = (
        "import pickle, sys, warnings, pytensor; warnings.filterwarnings('error', '.*object mode');"
        "mode = pytensor.compile.Mode('numba', None);"
        "print(pytensor.function([], pickle.load(sys.stdin.buffer), mode=mode)())"
    )
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, input=cloudpickle.dumps(term), capture_output=True, check=True)
    assert float(done.stdout) == pytest.approx(term.eval())


@pytest.mark.parametrize("argument", ["x", "y", "offset", "weights"])
def test_a_tensor_in_place_of_data_is_sent_to_potential(argument):
    given = {"x": np.arange(9), "y": np.arange(9), argument: pt.ones(9)}
    with pytest.raises(TypeError, match=f"{argument} must hold values.*potential"):
        ll.LocalLikelihood(**given)


@pytest.mark.parametrize(("degree", "targets"), [(0, 40), (2, 5), (2, 80)])
@interpreted()
def test_one_coefficient_for_all_targets_is_as_sure_as_the_mean(degree, targets, rng):
    y = rng.normal(size=300)
    local = ll.LocalLikelihood(rng.random(300), y, span=0.6, degree=degree, known={"sigma": 1})
    with pm.Model() as model:
        local.potential("f", np.linspace(0, 1, targets), coef=pm.Flat("b") * np.eye(degree + 1)[0])
    logp = model.compile_logp()
    below, here, above = (logp({"b": np.array(y.mean() + step)}) for step in (-0.1, 0, 0.1))
    assert 0.1 / np.sqrt(2 * here - below - above) == pytest.approx(y.std() / 300**0.5, rel=0.15)


def test_the_users_coefficients_allow_for_overdispersion(rng):
    y = rng.negative_binomial(1, 0.1, 400)
    local = ll.LocalLikelihood(rng.random(400), y, "poisson", degree=0, bandwidth=np.inf)
    with pm.Model():
        local.potential("f", [0.5], coef=pm.Flat("b"))
        spread = pm.sample(**QUICK).posterior["b"].std()
    assert spread == pytest.approx(y.std() / y.mean() / 20, rel=0.2)


def test_natural_parameters_at_the_edge_of_their_range_do_not_diverge(mcycle):
    fit = ll.LocalLikelihood(mcycle["times"], mcycle["accel"], link="natural").fit([5, 10, 20, 40])
    trace = fit.sample(400, "nuts", random_seed=1, tune=300, cores=1, quiet=True)
    assert not trace.sample_stats["diverging"].any()
    assert (trace.posterior["mu"].std(["chain", "draw"]) > 0.1).all()


@interpreted()
def test_a_plain_term_has_the_models_own_loo_and_a_conditional_with_its_errors(local):
    with local.to_pymc([0.2]) as model:
        trace = pm.sample(**QUICK)
        pm.compute_log_likelihood(trace, progressbar=False)
        local.conditional("g", [0.6, 1.1], given="local")
        new = pm.sample_posterior_predictive(trace, var_names=["g_mu"], random_seed=1)
    assert az.loo(trace).elpd == pytest.approx(local.loo().elpd, abs=0.5)
    spread = np.log(new.posterior_predictive["g_mu"]).std(["chain", "draw"])
    np.testing.assert_allclose(spread, local.fit([0.6, 1.1]).standard_errors()["mu"], rtol=0.1)
    with model, pytest.raises(ValueError, match=r"one of \['local'\]"):
        local.conditional("h", [0.5], given="f")


def test_a_sampler_does_not_pay_for_the_observed_variable(local):
    with_y = local.to_pymc([0.5])
    rows = (
        v
        for v in ancestors([rewrite_pregrad(with_y.logp())])
        if 200 in getattr(v.type, "shape", ())
    )
    assert "local_y" in with_y
    assert not list(rows)


def test_results_are_labelled_by_x_and_by_regressor(noisy, rng):
    regressors = pd.DataFrame(rng.normal(size=(200, 2)), columns=["dose", "age"])
    local = ll.LocalLikelihood(*noisy, span=0.8, regressors=regressors, shared=["age"])
    model, effects = local.to_pymc([0.25, 0.5], name="f"), local.fit([0.25, 0.5]).effects["mu"]
    found = find_map(model)
    assert model.coords["f_target"] == (0.25, 0.5)
    np.testing.assert_allclose(found["f_dose"], effects.sel(regressor="dose"), atol=1e-5)
    np.testing.assert_allclose(found["f_age"], effects.sel(regressor="age"), atol=1e-5)
    assert "f_dose" in model.str_repr()
    with interpreted():
        find = pm.find_MAP(model=model, initvals=found, jitter=False, return_inferencedata=False)
    np.testing.assert_allclose(find["f_mu"], found["f_mu"], atol=1e-5)


@pytest.mark.parametrize("censored", [None, (None, 3)])
def test_jax_has_the_same_density_and_gradient(rng, censored):
    y = np.minimum(rng.gamma(4, 0.5, 100), 3)
    model = ll.LocalLikelihood(rng.random(100), y, "gamma", span=0.8, censored=censored).to_pymc(
        [0.5]
    )
    point = {name: value + 0.5 for name, value in model.initial_point().items()}
    logp = get_jaxified_logp(model)
    value, slopes = jax.value_and_grad(logp)([point[v.name] for v in model.value_vars])
    with interpreted():
        assert value == pytest.approx(model.compile_logp()(point))
        np.testing.assert_allclose(
            np.concatenate(slopes, None), model.compile_dlogp()(point), atol=1e-6
        )


def test_arviz_checks_the_draws_of_a_fit_at_its_rows(local, counts):
    drawn = local.fit(counts[0]).sample(50, random_seed=1)
    assert drawn.posterior_predictive["y"].dtype == drawn.observed_data["y"].dtype == int
    for plot in (az.plot_ppc_pit, az.plot_ppc_rootogram):
        plot(drawn)
    plt.close("all")
