from contextlib import nullcontext
from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import locallik_pm as ll
from locallik_pm.families.catalogue import NAMES
from tests.oracles import CASES, NATURAL, find_map, log_density, maximise, tricube

AT = np.array([0.2, 0.5, 0.8])
every_family = pytest.mark.parametrize("name", CASES)
every_link = pytest.mark.parametrize(
    ("name", "link"), [(n, None) for n in CASES] + [(n, "natural") for n in NATURAL]
)


def truth(x):
    return 0.5 * np.sin(4 * x)


@cache
def data(name, size=600):
    rng = np.random.default_rng(1)
    x = rng.random(size)
    return x, CASES[name].draw(rng, truth(x))


@cache
def model(name, link=None):
    return ll.LocalLikelihood(*data(name), name, bandwidth=0.5, known=CASES[name].known, link=link)


def in_scipy(name, fit):
    return CASES[name].scipy(**{key: value.values[:, None] for key, value in fit.params.items()})


def test_the_cases_cover_the_catalogue():
    assert set(NAMES) - set(CASES) == {
        "categorical",
        "multivariate_normal",
        "log_spline",
        "ordinal",
        "normal_mixture",
    }


@pytest.mark.parametrize("name", NAMES)
def test_passes_check_family(name):
    assert ll.check_family(name) is None


@every_link
def test_density_and_tails_equal_scipy(name, link):
    fit, y = model(name, link).fit(AT), np.unique(data(name)[1])[::7]
    expected = in_scipy(name, fit)
    error = 2e-7 if name == "box_cox_t" else 1e-12  # That of its normaliser, as documented.
    np.testing.assert_allclose(fit.logpdf(y), log_density(expected, y), rtol=1e-9, atol=error)
    np.testing.assert_allclose(fit.cdf(y), expected.cdf(y), atol=1e-8)
    np.testing.assert_allclose(fit.survival(y), expected.sf(y), atol=1e-8)
    np.testing.assert_allclose(
        fit.log_likelihood(np.resize(y, 3)), log_density(expected, np.resize(y, 3)).diagonal()
    )


@pytest.mark.parametrize(
    "name", [name for name in CASES if name != "box_cox_t"]
)  # It may have none.
def test_moments_equal_scipy(name):
    fit = model(name).fit(AT)
    with pytest.warns(ll.FitWarning, match="no finite") if name == "cauchy" else nullcontext():
        np.testing.assert_allclose(fit.mean(), in_scipy(name, fit).mean()[:, 0], rtol=1e-6)
        np.testing.assert_allclose(fit.var(), in_scipy(name, fit).var()[:, 0], rtol=1e-6)


@every_family
def test_ppf_inverts_scipys_cdf(name):
    fit, q = model(name).fit(AT), np.array([1e-6, 0.05, 0.5, 0.9, 1 - 1e-6])
    if fit.model.family.support.discrete:
        np.testing.assert_array_equal(fit.ppf(q), in_scipy(name, fit).ppf(q))
    else:
        reached = np.maximum(q, in_scipy(name, fit).cdf(0) if fit.model.family.atoms else [[0]] * 3)
        np.testing.assert_allclose(in_scipy(name, fit).cdf(fit.ppf(q).values), reached, rtol=1e-6)


@every_link
def test_density_has_mass_one(name, link):
    fit, support = model(name, link).fit(AT), model(name, link).family.support
    if support.discrete:
        mass = fit.pdf(np.arange(-2, 3000)).sum("y")
    else:
        mass = integrate.quad_vec(
            lambda y: fit.pdf(y).values[:, 0], support.lower, support.upper, epsrel=1e-7
        )[0]
    if fit.model.family.atoms:
        mass += fit.pdf(0).values[:, 0]
    np.testing.assert_allclose(mass, 1, atol=1e-6)


@every_family
def test_local_fit_equals_an_independent_optimiser(name):
    (x, y), case = data(name), CASES[name]
    z = (x - 0.4) / 0.5

    def objective(t):
        return tricube(z) @ log_density(case.at([t[0] + t[1] * z + t[2] * z**2, *t[3:]]), y) / 100

    expected = maximise(objective, np.insert(case.typical, 1, [0, 0]))
    found = np.concatenate([value.values[0] for value in model(name).fit([0.4]).coef.values()])
    np.testing.assert_allclose(found, expected, atol=2e-5)


@every_link
def test_global_constant_is_the_maximum_likelihood_fit(name, link):
    (x, y), case = data(name), CASES[name]
    best = case.at(maximise(lambda t: log_density(case.at(t), y).mean(), case.typical))
    fit = ll.LocalLikelihood(
        x, y, name, degree=0, bandwidth=np.inf, known=case.known, link=link
    ).fit([0.5])
    np.testing.assert_allclose(fit.logpdf(y[:20])[0], log_density(best, y[:20]), atol=1e-5)


@every_link
def test_find_map_on_the_potential_equals_fit(name, link):
    compiled = name in ("negative_binomial", "von_mises") and not link  # They use our operations.
    found = find_map(model(name, link).to_pymc(AT), compiled=compiled)
    fit = model(name, link).fit(AT)
    for parameter, value in fit.params.items():
        np.testing.assert_allclose(found[f"local_{parameter}"], value, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", NATURAL)
def test_natural_fit_has_zero_score(name):
    """The weighted residuals of each statistic are orthogonal to its polynomial's terms."""
    x, y = data(name)
    fit, z = model(name, "natural").fit([0.4]), (x - 0.4) / 0.5
    z, y = z[abs(z) < 1], y[abs(z) < 1]
    coef = [value.values[0] for value in fit.coef.values()]

    def objective(coef):
        eta = [np.polynomial.polynomial.polyval(z, c) for c in coef]
        return tricube(z) @ log_density(FROM_NATURAL[name](*eta), y)

    for j, own in enumerate(coef):
        for step in 1e-6 * np.eye(own.size):
            ahead, behind = (
                [c + side * step if k == j else c for k, c in enumerate(coef)] for side in (1, -1)
            )
            assert abs(objective(ahead) - objective(behind)) / 2e-6 < 1e-4


FROM_NATURAL = {
    "bernoulli": lambda a: stats.bernoulli(1 / (1 + np.exp(-a))),
    "binomial": lambda a: stats.binom(12, 1 / (1 + np.exp(-a))),
    "poisson": lambda a: stats.poisson(np.exp(a)),
    "geometric": lambda a: stats.geom(1 - np.exp(a)),
    "normal": lambda a, b: stats.norm(-a / (2 * b), (-2 * b) ** -0.5),
    "lognormal": lambda a, b: stats.lognorm((-2 * b) ** -0.5, scale=np.exp(-a / (2 * b))),
    "gamma": lambda a, b: stats.gamma(b + 1, scale=-1 / a),
    "exponential": lambda a: stats.expon(scale=-1 / a),
    "wald": lambda a, b: stats.invgauss(np.sqrt(b / a) / (-2 * b), scale=-2 * b),
    "beta": lambda a, b: stats.beta(a + 1, b + 1),
    "von_mises": lambda a, b: stats.vonmises(np.hypot(a, b), np.arctan2(b, a)),
}


@every_family
def test_recovers_a_smooth_truth(name):
    case, at = CASES[name], np.linspace(0.1, 0.9, 9)
    fit = ll.LocalLikelihood(*data(name, 20_000), name, span=0.4, known=case.known).fit(at)
    for position, value in enumerate(fit.eta.values()):
        np.testing.assert_allclose(
            value, case.typical[position] + truth(at) * (position == 0), atol=0.15
        )


@every_link
def test_draws_agree_with_bands(name, link):
    fit, first = model(name, link).fit(AT), next(iter(CASES[name].free))
    drawn, band = fit.sample(2000, random_seed=1), fit.band(first, 0.8)
    inside = (drawn.posterior[first] > band.lower) & (drawn.posterior[first] < band.upper)
    np.testing.assert_allclose(inside.mean(["chain", "draw"]), 0.8, atol=0.04)
    median = fit.ppf(0.5).values[:, 0]
    below = (drawn.posterior_predictive["y"] <= median).mean(["chain", "draw"])
    np.testing.assert_allclose(below, fit.cdf(median).values.diagonal(), atol=0.04)
    for what, options, top in (("pdf", {"y": median}, np.inf), ("cdf", {"y": median}, 1)):
        band = fit.band(what, simultaneous=True, **options)
        assert (
            (band.lower >= 0)
            & (band.lower <= band.estimate)
            & (band.estimate <= band.upper)
            & (band.upper <= top)
        ).all()


@every_family
def test_dist_is_the_fitted_pymc_distribution(name):
    fit, y = model(name).fit(AT), data(name)[1][:3]
    logp = pm.logp(fit.dist(), y).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(logp, log_density(in_scipy(name, fit), y).diagonal(), rtol=1e-6)


SLOWEST = ["beta", "student_t"]  # Their tails' derivatives take half a minute each to compile.
# A Bernoulli has no room; the middle of a Box-Cox does not tell its shape; the rest are slow.
LEFT_OUT = ["bernoulli", "box_cox_normal", "box_cox_t", "hurdle_gamma", "tweedie"]
LEFT_OUT += ["zero_inflated_negative_binomial"]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.early) for name in SLOWEST]
    + [name for name in CASES if name not in (*LEFT_OUT, *SLOWEST)],
)
def test_censored_and_truncated_fit_equals_an_independent_one(name):
    (x, y), case = data(name), CASES[name]
    step = 1 if model(name).family.support.discrete else 1e-12
    start, lower, upper, end = np.quantile(y, [0.03, 0.25, 0.85, 0.99], method="lower")
    kept = (y >= start) & (y <= end)
    x, y = x[kept], y[kept].clip(lower, upper)

    def objective(t):
        d = case.at(t)
        left, right = d.cdf(lower) - d.cdf(start - step), d.cdf(end) - d.cdf(upper - step)
        each = np.select([y == lower, y == upper], np.log([left, right]), log_density(d, y))
        return each.mean() - np.log(d.cdf(end) - d.cdf(start - step))

    fit = ll.LocalLikelihood(
        x,
        y,
        name,
        degree=0,
        bandwidth=np.inf,
        known=case.known,
        censored=(lower, upper),
        truncated=(start, end),
    ).fit([0.5])
    np.testing.assert_allclose(
        fit.eta.to_dataarray()[:, 0], maximise(objective, case.typical), atol=1e-4
    )
