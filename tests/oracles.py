"""Slow and plain computations that share no code with the package."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import statsmodels.api as sm
from pytensor.compile.mode import Mode
from scipy import integrate, optimize, special, stats

GLM = {
    "poisson": sm.families.Poisson(),
    "bernoulli": sm.families.Binomial(),
    "normal": sm.families.Gaussian(),
}


def tricube(u):
    return np.clip(1 - abs(u) ** 3, 0, None) ** 3


def local_glm(x, y, family, at, bandwidth, degree=2, weights=1.0, offset=None, kernel=tricube):
    z = (x - at) / bandwidth
    w = kernel(z) * weights
    keep = w > 0
    offset = None if offset is None else offset[keep]
    design = np.vander(z[keep], degree + 1, increasing=True)
    return sm.GLM(y[keep], design, GLM[family], offset=offset, var_weights=w[keep]).fit(tol=1e-13)


def maximise(objective, start):
    with np.errstate(all="ignore"):
        rough = optimize.minimize(lambda t: -objective(t), start, method="BFGS", jac="3-point").x
        tight = {"xatol": 1e-9, "fatol": 1e-13, "maxfev": 1500}
        return optimize.minimize(
            lambda t: -objective(t), rough, method="Nelder-Mead", options=tight
        ).x


def interpreted():
    """Evaluate PyMC's graphs in Python, after the usual rewrites. Numba takes 2 s on each."""
    mode = Mode("py", "fast_run").excluding("fusion", "inplace", "cxx_only")
    return pytensor.config.change_flags(mode=mode)


def link_with_numba(model):
    """Fail if PyMC's backend would need object mode. It compiles nothing until it is called."""
    model.compile_fn([model.logp(), model.dlogp()], inputs=model.value_vars, mode="NUMBA")


def find_map(model, compiled=False):
    """Run PyMC's optimiser from a jittered start, through Numba if `compiled`."""
    link_with_numba(model)
    options = {"method": "BFGS", "options": {"gtol": 1e-8}, "jitter": True, "random_seed": 1}
    with nullcontext() if compiled else interpreted():
        return pm.find_MAP(model=model, progressbar=False, return_inferencedata=False, **options)


class Quantile:
    """The extended log-F distribution: a scaled logit of a beta variable."""

    def __init__(self, mu, sigma, q):
        self.mu, self.scale, self.a, self.b = mu, sigma / 4, (1 - q) / 4, q / 4

    def logpdf(self, y):
        u = (y - self.mu) / self.scale
        kernel = self.a * special.log_expit(u) + self.b * special.log_expit(-u)
        return kernel - special.betaln(self.a, self.b) - np.log(self.scale)

    def cdf(self, y):
        u = (y - self.mu) / self.scale
        below = special.betainc(self.a, self.b, special.expit(u))
        return np.where(u < 0, below, 1 - special.betainc(self.b, self.a, special.expit(-u)))

    def sf(self, y):
        return 1 - self.cdf(y)

    def mean(self):
        return self.mu + self.scale * (special.psi(self.a) - special.psi(self.b))

    def var(self):
        return self.scale**2 * (special.polygamma(1, self.a) + special.polygamma(1, self.b))

    def rvs(self, size, random_state):
        logs = [stats.loggamma(c).rvs(size, random_state) for c in (self.a, self.b)]
        return self.mu + self.scale * (logs[0] - logs[1])


class VonMises:
    """SciPy's distribution, on the circle from -pi to pi."""

    def __init__(self, mu, kappa):
        self.inner, self.mu, self.kappa = stats.vonmises(kappa, mu), mu, kappa
        self.logpdf, self.rvs = self.inner.logpdf, self.inner.rvs

    def cdf(self, y):
        return self.inner.cdf(y) - self.inner.cdf(-np.pi)

    def sf(self, y):
        return 1 - self.cdf(y)

    def mean(self):
        return self.mu

    def var(self):
        return 1 - special.i1(self.kappa) / special.i0(self.kappa)


class WithZeros:
    """0 with chance 1 - psi, and otherwise a draw from one of SciPy's distributions."""

    def __init__(self, base, psi):
        self.base, self.psi = base, psi

    def logpdf(self, y):
        counts = hasattr(self.base.dist, "pmf")
        rest = self.psi * np.exp(log_density(self.base, y if counts else np.where(y > 0, y, -1)))
        with np.errstate(divide="ignore"):
            return np.log(rest + (1 - self.psi) * (y == 0))

    def cdf(self, y):
        return (1 - self.psi) * (y >= 0) + self.psi * self.base.cdf(y)

    def sf(self, y):
        return 1 - self.cdf(y)

    def ppf(self, q):
        return np.where(q > 1 - self.psi, self.base.ppf(1 - (1 - q) / self.psi), 0)

    def mean(self):
        return self.psi * self.base.mean()

    def var(self):
        return self.psi * (self.base.var() + self.base.mean() ** 2) - self.mean() ** 2

    def rvs(self, size, random_state):
        return self.base.rvs(size, random_state) * (random_state.random(size) < self.psi)


class Tweedie:
    """A Poisson number of gamma amounts, summed term by term."""

    def __init__(self, mu, phi, power):
        self.mu, self.phi, self.power = mu, phi, power
        self.rate, self.shape = mu ** (2 - power) / phi / (2 - power), (2 - power) / (power - 1)
        self.scale = mu / self.rate / self.shape

    def _sum(self, function, y):
        j = np.arange(1, 60).reshape(-1, *[1] * np.broadcast(y, self.rate).ndim)
        return (
            stats.poisson.pmf(j, self.rate) * function(y, j * self.shape, scale=self.scale)
        ).sum(0)

    def logpdf(self, y):
        return np.where(
            y > 0, np.log(self._sum(stats.gamma.pdf, np.where(y > 0, y, 1))), -self.rate
        )

    def sf(self, y):
        return np.where(y < 0, 1, self._sum(stats.gamma.sf, y))

    def cdf(self, y):
        return 1 - self.sf(y)

    def mean(self):
        return self.mu

    def var(self):
        return self.phi * self.mu**self.power

    def rvs(self, size, random_state):
        return random_state.gamma(random_state.poisson(self.rate, size) * self.shape, self.scale)


class Transformed:
    """y whose rising transform has a base distribution, cut to the values that y can give."""

    def __init__(self, base, forward, slope, back, ends=(-np.inf, np.inf)):
        self.base, self.forward, self.slope, self.back = base, forward, slope, back
        self.below, self.kept = base.cdf(ends[0]), base.cdf(ends[1]) - base.cdf(ends[0])

    def logpdf(self, y):
        return self.base.logpdf(self.forward(y)) + np.log(self.slope(y) / self.kept)

    def cdf(self, y):
        return (self.base.cdf(self.forward(y)) - self.below) / self.kept

    def sf(self, y):
        return 1 - self.cdf(y)

    def ppf(self, q):
        return self.back(self.base.ppf(self.below + q * self.kept))

    def _expected(self, function):
        return integrate.quad_vec(
            lambda z: function(self.ppf(special.ndtr(z))) * stats.norm.pdf(z), -7.5, 7.5
        )[0]

    def mean(self):
        return self._expected(lambda y: y)

    def var(self):
        return self._expected(np.square) - self.mean() ** 2

    def rvs(self, size, random_state):
        return self.ppf(random_state.random(size))


def box_cox(mu, sigma, nu, tau=None):
    cut = -1 / (sigma * nu)
    return Transformed(
        stats.norm() if tau is None else stats.t(tau),
        lambda y: special.boxcox(y / mu, nu) / sigma,
        lambda y: y ** (nu - 1) / mu**nu / sigma,
        lambda z: mu * special.inv_boxcox(sigma * z, nu),
        (np.where(nu > 0, cut, -np.inf), np.where(nu < 0, cut, np.inf)),
    )


def sinh_arcsinh(mu, sigma, epsilon, delta):
    def inner(y):
        return delta * np.arcsinh((y - mu) / sigma) - epsilon

    return Transformed(
        stats.norm(),
        lambda y: np.sinh(inner(y)),
        lambda y: delta * np.cosh(inner(y)) / np.hypot(sigma, y - mu),
        lambda z: mu + sigma * np.sinh((np.arcsinh(z) + epsilon) / delta),
    )


def centred_skew_normal(mu, sigma, alpha):
    mean, variance = stats.skewnorm.stats(alpha)
    return {"mu": mu - sigma * mean / variance**0.5, "sigma": sigma / variance**0.5, "alpha": alpha}


def centred_sinh_arcsinh(mu, sigma, epsilon, delta):
    standard = sinh_arcsinh(0, 1, epsilon, delta)
    sigma = sigma * standard.slope(standard.ppf(0.5))
    return {
        "mu": mu - sigma * standard.ppf(0.5),
        "sigma": sigma,
        "epsilon": epsilon,
        "delta": delta,
    }


class Case(NamedTuple):
    """A family in SciPy, with each estimated parameter's inverse link and typical predictor."""

    scipy: object
    free: dict
    known: dict = {}  # noqa: RUF012
    centred: object = dict

    def at(self, eta):
        pairs = zip(self.free.items(), eta, strict=True)
        linked = {name: link(value) for (name, (link, _)), value in pairs}
        return self.scipy(**self.centred(**linked), **self.known)

    @property
    def typical(self):
        return np.array([value for _, value in self.free.values()])

    def draw(self, rng, signal):
        return self.at([self.typical[0] + signal, *self.typical[1:]]).rvs(
            len(signal), random_state=rng
        )


def log_density(distribution, y):
    return getattr(
        distribution,
        "logpmf"
        if hasattr(distribution, "pmf") and hasattr(distribution.dist, "pmf")
        else "logpdf",
    )(y)


same, exp, expit = np.positive, np.exp, special.expit
CASES = {
    "bernoulli": Case(lambda p: stats.bernoulli(p), {"p": (expit, 0.2)}),
    "binomial": Case(lambda p, n: stats.binom(n, p), {"p": (expit, 0.2)}, {"n": 12}),
    "poisson": Case(lambda mu: stats.poisson(mu), {"mu": (exp, 1.5)}),
    "negative_binomial": Case(
        lambda mu, alpha: stats.nbinom(alpha, alpha / (alpha + mu)),
        {"mu": (exp, 2.0), "alpha": (exp, 0.7)},
    ),
    "geometric": Case(lambda p: stats.geom(p), {"p": (expit, -1.0)}),
    "normal": Case(
        lambda mu, sigma: stats.norm(mu, sigma), {"mu": (same, 1.0), "sigma": (exp, -0.7)}
    ),
    "lognormal": Case(
        lambda mu, sigma: stats.lognorm(sigma, scale=exp(mu)),
        {"mu": (same, 1.0), "sigma": (exp, -0.7)},
    ),
    "gamma": Case(
        lambda mu, alpha: stats.gamma(alpha, scale=mu / alpha),
        {"mu": (exp, 1.0), "alpha": (exp, 1.2)},
    ),
    "exponential": Case(lambda lam: stats.expon(scale=1 / lam), {"lam": (exp, 0.3)}),
    "wald": Case(
        lambda mu, lam: stats.invgauss(mu / lam, scale=lam), {"mu": (exp, 0.3), "lam": (exp, 1.8)}
    ),
    "beta": Case(
        lambda mu, nu: stats.beta(mu * nu, (1 - mu) * nu), {"mu": (expit, -0.3), "nu": (exp, 2.2)}
    ),
    "von_mises": Case(VonMises, {"mu": (same, 0.5), "kappa": (exp, 1.0)}),
    "student_t": Case(
        lambda mu, sigma, nu: stats.t(nu, mu, sigma),
        {"mu": (same, 1.0), "sigma": (exp, -0.7), "nu": (exp, 1.0)},
    ),
    "weibull": Case(
        lambda beta, alpha: stats.weibull_min(alpha, scale=beta),
        {"beta": (exp, 1.0), "alpha": (exp, 0.7)},
    ),
    "cauchy": Case(
        lambda alpha, beta: stats.cauchy(alpha, beta), {"alpha": (same, 1.0), "beta": (exp, -0.7)}
    ),
    "quantile": Case(Quantile, {"mu": (same, 1.0), "sigma": (exp, -1.5)}, {"q": 0.7}),
}
PSI = {"psi": (expit, 0.8)}
for name in ("poisson", "negative_binomial", "gamma", "lognormal"):
    CASES[("hurdle_" if name in ("gamma", "lognormal") else "zero_inflated_") + name] = Case(
        lambda psi, base=CASES[name], **own: WithZeros(base.scipy(**own), psi),
        CASES[name].free | PSI,
    )
MU_SIGMA, BOX_COX = (
    CASES["normal"].free,
    {"mu": (exp, 1.0), "sigma": (exp, -2.0), "nu": (same, 0.5)},
)
CASES |= {
    "tweedie": Case(
        Tweedie, {"mu": (exp, 0.5), "phi": (exp, 0.3), "power": (lambda t: 1 + expit(t), -0.2)}
    ),
    "beta_binomial": Case(
        lambda p, kappa, n: stats.betabinom(n, p * kappa, (1 - p) * kappa),
        {"p": (expit, 0.2), "kappa": (exp, 1.5)},
        {"n": 12},
    ),
    "skew_normal": Case(
        lambda mu, sigma, alpha: stats.skewnorm(alpha, mu, sigma),
        MU_SIGMA | {"alpha": (np.sinh, 1.7)},
        centred=centred_skew_normal,
    ),
    "box_cox_normal": Case(box_cox, BOX_COX),
    "box_cox_t": Case(
        box_cox, BOX_COX | {"sigma": (exp, -1.5), "tau": (lambda t: np.minimum(exp(t), 1e4), 1.7)}
    ),
    "sinh_arcsinh": Case(
        sinh_arcsinh,
        MU_SIGMA | {"epsilon": (same, 0.4), "delta": (exp, -0.3)},
        centred=centred_sinh_arcsinh,
    ),
    "gev": Case(
        lambda mu, sigma, xi: stats.genextreme(-xi, mu, sigma), MU_SIGMA | {"xi": (same, 0.15)}
    ),
    "generalized_pareto": Case(
        lambda mu, sigma, xi: stats.genpareto(xi, mu, sigma),
        {"sigma": (exp, 0.3), "xi": (same, 0.15)},
        {"mu": 2.0},
    ),
}
NATURAL = [
    "bernoulli",
    "binomial",
    "poisson",
    "geometric",
    "normal",
    "lognormal",
    "gamma",
    "exponential",
    "wald",
    "beta",
    "von_mises",
]
