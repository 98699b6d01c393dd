import subprocess
import sys

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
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
