import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from scipy import stats

import locallik_pm as ll
from tests.oracles import find_map, maximise, tricube

AT = [0.2, 0.7]


def rayleigh(log_partition=lambda eta: -pt.log(-2 * eta[0]), support=None, **more):
    return ll.ExponentialFamily(
        "rayleigh",
        statistics=lambda y: [y**2],
        log_base=pt.log,
        log_partition=log_partition,
        valid=lambda eta: eta[0] < 0,
        support=support or ll.Interval(0, np.inf),
        **more,
    )


def global_fit(y, family, **options):
    return ll.LocalLikelihood(
        np.arange(len(y)), y, family, degree=0, bandwidth=np.inf, **options
    ).fit([0])


@pytest.mark.parametrize("log_partition", [lambda eta: pt.exp(eta[0]), None])
def test_a_hand_defined_poisson_equals_the_built_in_one(counts, log_partition):
    own = ll.ExponentialFamily(
        "own",
        lambda y: [y],
        lambda y: -pt.gammaln(y + 1),
        log_partition,
        support=ll.Integers(0, np.inf),
    )
    mine, theirs = (
        ll.LocalLikelihood(*counts, family, span=0.5).fit(AT) for family in (own, "poisson")
    )
    for result in (
        lambda f: f.natural,
        lambda f: f.cdf([0, 3]),
        lambda f: f.ppf([0.1, 0.9]),
        lambda f: f.var(),
        lambda f: f.band("mean").upper,
    ):
        np.testing.assert_allclose(result(mine), result(theirs), rtol=1e-7)


@pytest.mark.parametrize("link", [None, "natural"])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_rayleigh_is_the_same_with_and_without_its_log_partition(rng, link, unit):
    x = rng.random(200)
    y = rng.rayleigh(unit * (1 + x))
    closed, numeric = (
        ll.LocalLikelihood(x, y, f, span=0.7, link=link).fit(AT)
        for f in (rayleigh(), rayleigh(None))
    )
    np.testing.assert_allclose(numeric.natural, closed.natural, rtol=1e-7)
    expected = stats.rayleigh(scale=np.sqrt(-0.5 / closed.natural.values))
    np.testing.assert_allclose(numeric.logpdf(y[:5]), expected.logpdf(y[:5]), rtol=1e-7)
    np.testing.assert_allclose(numeric.ppf([0.01, 0.7]), expected.ppf([0.01, 0.7]), rtol=1e-6)
    np.testing.assert_allclose(numeric.mean(), expected.mean()[:, 0], rtol=1e-6)


def test_a_numerical_normaliser_works_in_pymc_and_pickles(rng):
    x = rng.random(100)
    model = ll.LocalLikelihood(x, rng.rayleigh(1 + x), rayleigh(None), span=0.8)
    expected = pickle.loads(pickle.dumps(model)).fit(AT).params["eta"]
    np.testing.assert_allclose(
        find_map(model.to_pymc(AT), compiled=True)["local_eta"], expected, rtol=1e-5
    )


def test_two_statistics_on_the_line_give_the_normal(rng):
    y = rng.normal(50, 4, 200)
    own = ll.ExponentialFamily("own", lambda y: [y, y**2], valid=lambda eta: eta[1] < 0)
    fit = global_fit(y, own)
    np.testing.assert_allclose(
        [fit.mean().item(), fit.var().item()], [y.mean(), y.var()], rtol=1e-6
    )


@pytest.mark.parametrize("support", [ll.Integers(0, 10), ll.Interval(0, 10)])
def test_a_bounded_family_matches_the_sample_moments(rng, support):
    y = rng.binomial(10, 0.7, 200)
    fit = global_fit(y, ll.ExponentialFamily("own", lambda y: [y, y**2], support=support))
    np.testing.assert_allclose(
        [fit.mean().item(), fit.var().item()], [y.mean(), y.var()], rtol=1e-6
    )


def test_init_is_used_and_checked(rng):
    y = rng.rayleigh(2, 100)
    assert global_fit(y, rayleigh(init=[-3.0])).params["eta"].item() == pytest.approx(
        -1 / np.mean(y**2)
    )
    with pytest.raises(ValueError, match="init sets eta"):
        global_fit(y, rayleigh(init=[3.0]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"log_partition": lambda eta: -pt.log(-eta[0])},
            "not normalised: its mass over the support is 0.5",
        ),
        ({"log_partition": lambda eta: -2 * pt.log(-2 * eta[0])}, r"E\[T\] differs"),
        ({"support": ll.Interval(-np.inf, np.inf)}, "not finite at y = -.*inside the support"),
        ({"support": ll.Interval(0, 1)}, "not normalised"),
    ],
)
def test_check_family_names_the_fault(changes, message):
    ll.check_family(rayleigh())
    with pytest.raises(ValueError, match=message):
        ll.check_family(rayleigh(**changes))


def test_gumbel_from_pymc_equals_scipy(rng):
    gumbel = ll.Family.from_pymc(pm.Gumbel, links={"mu": "identity", "beta": "log"})
    ll.check_family(gumbel)
    y = rng.gumbel(300, 20, 200)
    fit, expected = global_fit(y, gumbel), stats.gumbel_r(*stats.gumbel_r.fit(y))
    np.testing.assert_allclose(fit.logpdf(y)[0], expected.logpdf(y), rtol=1e-6)
    np.testing.assert_allclose(fit.ppf([0.01, 0.5])[0], expected.ppf([0.01, 0.5]), rtol=1e-6)
    np.testing.assert_allclose([fit.mean().item(), fit.var().item()], expected.stats(), rtol=1e-6)


def test_a_custom_dist_equals_an_independent_optimiser(rng):
    def logp(y, mu, s):
        return -(y - mu) / s - pt.log(s) - 2 * pt.softplus(-(y - mu) / s)

    family = ll.Family.from_pymc(
        lambda mu, s: pm.CustomDist.dist(mu, s, logp=logp), {"mu": "identity", "s": pt.softplus}
    )
    x = rng.random(200)
    y, z = rng.logistic(2 * x, 0.5), (x - 0.5) / 0.4
    expected = maximise(
        lambda t: tricube(z) @ stats.logistic(t[0] + t[1] * z, t[2]).logpdf(y), [1, 1, 0.5]
    )
    fit = ll.LocalLikelihood(x, y, family, degree={"mu": 1}, bandwidth=0.4).fit([0.5])
    np.testing.assert_allclose(fit.params.to_dataarray()[:, 0], expected[[0, 2]], atol=1e-5)
    assert fit.sample(500, random_seed=0).posterior_predictive["y"].std() == pytest.approx(
        1.81 * expected[2], rel=0.1
    )


def test_a_zero_inflated_mixture_equals_an_independent_optimiser(rng):
    family = ll.Family.from_pymc(pm.ZeroInflatedPoisson, {"mu": "log", "psi": "logit"})
    y = rng.poisson(4, 300) * (rng.random(300) < 0.7)
    expected = maximise(
        lambda t: np.log(t[1] * stats.poisson(t[0]).pmf(y) + (1 - t[1]) * (y == 0)).mean(), [4, 0.7]
    )
    np.testing.assert_allclose(
        global_fit(y, family).params.to_dataarray()[:, 0], expected, atol=1e-5
    )
    with pytest.raises(ValueError, match="fractional value"):
        global_fit([0, 1.5, 3], family)


@pytest.mark.parametrize(
    ("link", "theirs"),
    [
        ("probit", sm.families.links.Probit()),
        ("cloglog", sm.families.links.CLogLog()),
        (lambda eta: 0.5 + pt.arctan(eta) / np.pi, sm.families.links.Cauchy()),
    ],
)
def test_other_links_equal_statsmodels(rng, link, theirs):
    x = rng.random(300)
    y = rng.random(300) < 0.2 + 0.6 * x
    expected = (
        sm.GLM(y, sm.add_constant(x), sm.families.Binomial(theirs))
        .fit(tol=1e-13)
        .predict([[1, 0.3]])
    )
    fit = ll.LocalLikelihood(x, y, "bernoulli", degree=1, bandwidth=np.inf, link={"p": link}).fit(
        [0.3]
    )
    np.testing.assert_allclose(fit.params["p"], expected, atol=1e-7)
