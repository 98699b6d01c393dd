import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

import locallik_pm as ll
from tests.oracles import find_map, interpreted, tricube

QUICK = {"draws": 800, "tune": 400, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}


def effective(weights):
    return weights * weights.sum() / (weights**2).sum()


@pytest.mark.parametrize("factor", [1, 1000])
@interpreted()
def test_the_potential_is_the_weighted_log_likelihood(counts, rng, factor):
    (x, y), weights, coef = counts, rng.random(200), np.array([[1.0, 0.3, -0.2], [0.5, 0, 0.1]])
    z = (x - np.array([[0.1], [0.5]])) / 0.3
    expected = sum(
        effective(tricube(u) * weights) @ stats.poisson(np.exp(np.polyval(c[::-1], u))).logpmf(y)
        for u, c in zip(z, coef, strict=True)
    )
    with pm.Model() as model:
        ll.LocalLikelihood(x, y, "poisson", bandwidth=0.3, weights=factor * weights).potential(
            "f", [0.1, 0.5], coef=coef, calibrate=False
        )
    assert model["f"].eval() == pytest.approx(expected)


def test_two_terms_live_beside_the_users_variables(counts, noisy):
    first, second = (
        ll.LocalLikelihood(*counts, "poisson", span=0.5),
        ll.LocalLikelihood(*noisy, span=0.5),
    )
    with pm.Model() as model:
        pm.Normal("own", 3, 1)
        made = first.potential("a", at=0.5)
        second.potential("b", at=[0.2, 0.8])
        pm.Deterministic("twice", 2 * made["mu"])
        with pytest.raises(ValueError, match="'a' is already in the model"):
            first.potential("a", at=0.1)
    found = find_map(model)
    assert found["own"] == pytest.approx(3)
    np.testing.assert_allclose(found["twice"], 2 * first.fit(0.5).params["mu"], rtol=1e-6)
    np.testing.assert_allclose(found["b_sigma"], second.fit([0.2, 0.8]).params["sigma"], rtol=1e-6)


def test_the_users_coefficients_with_a_prior_equal_fit_with_that_prior(noisy):
    with pm.Model() as model:
        ll.LocalLikelihood(*noisy, span=0.5).potential(
            "f", [0.3, 0.6], coef={"mu": pm.Normal("b", 0, 0.1, shape=(2, 3))}, calibrate=False
        )
    expected = ll.LocalLikelihood(*noisy, span=0.5, prior={"mu": pm.Normal.dist(0, 0.1)}).fit(
        [0.3, 0.6]
    )
    np.testing.assert_allclose(find_map(model)["b"], expected.coef["mu"], atol=1e-5)


def test_known_data_can_be_swapped(noisy, rng):
    x, y = noisy
    sigma = rng.uniform(0.2, 2, (2, 200))
    with pm.Model() as model:
        ll.LocalLikelihood(x, y, span=0.5).potential(
            "f", [0.4], known={"sigma": pm.Data("s", sigma[0])}, calibrate=False
        )
        pm.set_data({"s": sigma[1]})
    expected = ll.LocalLikelihood(x, y, span=0.5, known={"sigma": sigma[1]}).fit([0.4])
    np.testing.assert_allclose(find_map(model)["f_mu"], expected.params["mu"], atol=1e-6)


@pytest.mark.parametrize("targets", [5, 40])
@interpreted()
def test_a_users_variable_counts_each_row_once(noisy, targets):
    model = ll.LocalLikelihood(*noisy, span=0.5)
    with pm.Model() as joint:
        model.potential("f", np.linspace(0, 1, targets), known={"sigma": pm.HalfFlat("sigma")})
    logp, point = joint.compile_logp(jacobian=False), joint.initial_point()

    def profile(log_sigma):
        return logp(point | {"sigma_log__": np.array(log_sigma)})

    peak = optimize.minimize_scalar(lambda t: -profile(t), (-2, 0)).x
    curvature = (2 * profile(peak) - profile(peak + 1e-3) - profile(peak - 1e-3)) / 1e-6
    assert np.exp(peak) == pytest.approx(0.3, rel=0.15)
    assert curvature == pytest.approx(2 * 200, rel=0.01)


def test_plain_sampling_is_calibrated_under_overdispersion(rng):
    x = rng.random(500)
    model = ll.LocalLikelihood(
        x,
        rng.negative_binomial(1, 0.1, 500),
        "poisson",
        span=0.5,
        weights=rng.uniform(900, 1100, 500),
    )
    with pm.Model():
        model.potential("on", [0.5])
        model.potential("off", [0.5], calibrate=False)
        spread = np.log(pm.sample(**QUICK).posterior.to_dataset()[["on_mu", "off_mu"]]).std()
    assert spread["on_mu"] == pytest.approx(
        model.fit([0.5]).standard_errors()["mu"].item(), rel=0.1
    )
    assert spread["off_mu"] < 0.5 * spread["on_mu"]


def test_a_prior_that_no_coefficient_would_get_is_refused(counts):
    model = ll.LocalLikelihood(*counts, "poisson", span=0.5)
    with pm.Model(), pytest.raises(ValueError, match="prior cannot apply to mu"):
        model.potential("a", [0.3], coef=pm.Flat("b", shape=(1, 3)), prior=pm.Normal.dist(0, 1))


@interpreted()
def test_a_sample_of_a_large_window_keeps_its_maximum_and_its_skewness(rng):
    y = rng.poisson(0.002, 5000)
    local = ll.LocalLikelihood(rng.random(5000), y, "poisson", degree=0, bandwidth=np.inf)
    model = local.to_pymc([0.5], observed=False)
    logp, [name] = model.compile_logp(), model.initial_point()
    found = np.array([logp({name: np.full((1, 1), unit)}) for unit in (-2.0, 0.0, 2.0)])
    moves = np.array([-2, 0, 2]) / np.sqrt(y.sum())
    expected = y.sum() * (moves - np.expm1(moves))
    np.testing.assert_allclose(np.sort(found - found[1]), np.sort(expected), atol=1e-6)
