"""The built-in families of real numbers."""

import math

import numpy as np
import pytensor.tensor as pt

from locallik_pm.compiled.special import HALF_LOG_2PI
from locallik_pm.families.discrete import Y, beta_tails
from locallik_pm.families.family import SHAPE, Family, NaturalForm, Parameter
from locallik_pm.families.links import IDENTITY, LOG, LOGIT, Link
from locallik_pm.families.support import POSITIVE, UNIT, Interval
from locallik_pm.graphs import ops
from locallik_pm.graphs.ops import Tensor, log_incomplete_gamma, log_ndtr, stirling

MU_SIGMA = (Parameter("mu", IDENTITY), Parameter("sigma", LOG, SHAPE))
NORMAL_NU = 1e4  # A Student-t's quantiles are then the normal's to four digits.
ROUNDING = 0.25  # Of the quantile family's corner, in units of its sigma.


def _normal_logp(y: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return -0.5 * ((y - mu) * pt.exp(-pt.log(sigma))) ** 2 - pt.log(sigma) - HALF_LOG_2PI


def _normal_tails(y: Tensor, mu: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
    return log_ndtr((y - mu) / sigma), log_ndtr((mu - y) / sigma)


def _normal_ppf(q: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return mu - sigma * math.sqrt(2) * pt.erfcinv(2.0 * q)


def _normal_forms(label: str, value: Tensor) -> tuple[NaturalForm, NaturalForm]:
    both = NaturalForm(
        {label: value, f"{label}^2": lambda y: value(y) ** 2},
        lambda mu, sigma: [mu / sigma**2, -0.5 / sigma**2],
        lambda first, second: [-0.5 * first / second, pt.sqrt(-0.5 / second)],
    )
    mean_only = NaturalForm(
        {label: value},
        lambda mu, sigma: [mu / sigma**2],
        lambda eta, sigma: [eta * sigma**2, sigma],
        ("sigma",),
    )
    return both, mean_only


normal = Family(
    "normal",
    MU_SIGMA,
    logp=_normal_logp,
    tails=_normal_tails,
    ppf=_normal_ppf,
    moments=lambda mu, sigma: (mu, sigma**2),
    pymc=lambda pm, mu, sigma: pm.Normal.dist(mu, sigma),
    natural=_normal_forms("y", Y["y"]),
)

lognormal = Family(
    "lognormal",
    MU_SIGMA,
    logp=lambda y, mu, sigma: _normal_logp(pt.log(y), mu, sigma) - pt.log(y),
    support=POSITIVE,
    tails=lambda y, mu, sigma: _normal_tails(pt.log(y), mu, sigma),
    ppf=lambda q, mu, sigma: pt.exp(_normal_ppf(q, mu, sigma)),
    moments=lambda mu, sigma: (
        pt.exp(mu + sigma**2 / 2.0),
        pt.expm1(sigma**2) * pt.exp(2.0 * mu + sigma**2),
    ),
    pymc=lambda pm, mu, sigma: pm.LogNormal.dist(mu, sigma),
    natural=_normal_forms("log(y)", pt.log),
)


def _gamma_logp(y: Tensor, mu: Tensor, alpha: Tensor) -> Tensor:
    # Through Stirling's remainder, so that a large alpha loses no digits.
    log_ratio = pt.log(y) - pt.log(mu)
    kernel = alpha * (log_ratio - pt.expm1(log_ratio))
    return kernel + 0.5 * pt.log(alpha) - stirling(alpha) - pt.log(y) - HALF_LOG_2PI


gamma = Family(
    "gamma",
    (Parameter("mu", LOG), Parameter("alpha", LOG, SHAPE)),
    logp=_gamma_logp,
    support=POSITIVE,
    tails=lambda y, mu, alpha: [
        log_incomplete_gamma(alpha, alpha * y / mu, up) for up in (0.0, 1.0)
    ],
    ppf=lambda q, mu, alpha: pt.gammaincinv(alpha, q) * mu / alpha,
    moments=lambda mu, alpha: (mu, mu**2 / alpha),
    pymc=lambda pm, mu, alpha: pm.Gamma.dist(alpha, alpha / mu),
    natural=(
        NaturalForm(
            Y | {"log(y)": pt.log},
            lambda mu, alpha: [-alpha / mu, alpha - 1.0],
            lambda first, second: [-(second + 1.0) / first, second + 1.0],
        ),
        NaturalForm(
            Y, lambda mu, alpha: [-alpha / mu], lambda eta, alpha: [-alpha / eta, alpha], ("alpha",)
        ),
    ),
)

exponential = Family(
    "exponential",
    (Parameter("lam", LOG),),
    logp=lambda y, lam: pt.log(lam) - lam * y,
    support=Interval(0, np.inf),
    tails=lambda y, lam: (pt.log1mexp(-lam * y), -lam * y),
    ppf=lambda q, lam: -pt.log1p(-q) / lam,
    moments=lambda lam: (1.0 / lam, 1.0 / lam**2),
    pymc=lambda pm, lam: pm.Exponential.dist(lam),
    natural=(NaturalForm(Y, lambda lam: [-lam], lambda eta: [-eta]),),
)


def _wald_tails(y: Tensor, mu: Tensor, lam: Tensor) -> tuple[Tensor, Tensor]:
    near, far = pt.sqrt(lam / y) * (y / mu - 1.0), pt.sqrt(lam / y) * (y / mu + 1.0)
    reflected = 2.0 * lam / mu + log_ndtr(-far)
    below, above = log_ndtr(near), log_ndtr(-near)
    return below + pt.softplus(reflected - below), above + pt.log1mexp(reflected - above)


wald = Family(
    "wald",
    (Parameter("mu", LOG), Parameter("lam", LOG, SHAPE)),
    logp=lambda y, mu, lam: (
        0.5 * pt.log(lam) - 0.5 * lam * (y / mu - 1.0) ** 2 / y - 1.5 * pt.log(y) - HALF_LOG_2PI
    ),
    support=POSITIVE,
    tails=_wald_tails,
    moments=lambda mu, lam: (mu, mu**3 / lam),
    pymc=lambda pm, mu, lam: pm.Wald.dist(mu, lam),
    natural=(
        NaturalForm(
            Y | {"1/y": pt.reciprocal},
            lambda mu, lam: [-0.5 * lam / mu**2, -0.5 * lam],
            lambda first, second: [pt.sqrt(second / first), -2.0 * second],
        ),
    ),
)


def _beta_logp(y: Tensor, mu: Tensor, nu: Tensor) -> Tensor:
    log_mu, log_rest = pt.log(mu), pt.log1p(-mu)
    kernel = nu * (mu * (pt.log(y) - log_mu) + (1.0 - mu) * (pt.log1p(-y) - log_rest))
    remainders = stirling(nu) - stirling(mu * nu) - stirling((1.0 - mu) * nu)
    spread = 0.5 * (pt.log(nu) + log_mu + log_rest)
    return kernel + remainders + spread - pt.log(y) - pt.log1p(-y) - HALF_LOG_2PI


beta = Family(
    "beta",
    (Parameter("mu", LOGIT), Parameter("nu", LOG, SHAPE)),
    logp=_beta_logp,
    support=UNIT,
    tails=lambda y, mu, nu: beta_tails(mu * nu, (1.0 - mu) * nu, y / (1.0 - y)),
    ppf=lambda q, mu, nu: pt.betaincinv(mu * nu, (1.0 - mu) * nu, q),
    moments=lambda mu, nu: (mu, mu * (1.0 - mu) / (1.0 + nu)),
    pymc=lambda pm, mu, nu: pm.Beta.dist(mu * nu, (1.0 - mu) * nu),
    natural=(
        NaturalForm(
            {"log(y)": pt.log, "log(1-y)": lambda y: pt.log1p(-y)},
            lambda mu, nu: [mu * nu - 1.0, (1.0 - mu) * nu - 1.0],
            lambda first, second: [(first + 1.0) / (first + second + 2.0), first + second + 2.0],
            alike=True,
        ),
    ),
)

von_mises = Family(
    "von_mises",
    (
        Parameter("mu", Link("identity", IDENTITY.inverse, unit_free=True), period=2 * np.pi),
        Parameter("kappa", LOG, SHAPE),
    ),
    logp=lambda y, mu, kappa: (
        -2.0 * kappa * pt.sin(0.5 * (y - mu)) ** 2 - ops.log_i0e(kappa) - 2 * HALF_LOG_2PI
    ),
    support=Interval(-np.pi, np.pi),
    moments=lambda mu, kappa: (mu, -ops.log_i0e_slope(kappa)),  # The circular ones.
    pymc=lambda pm, mu, kappa: pm.VonMises.dist(mu, kappa),
    natural=(
        NaturalForm(
            {"cos(y)": pt.cos, "sin(y)": pt.sin},
            lambda mu, kappa: [kappa * pt.cos(mu), kappa * pt.sin(mu)],
            lambda first, second: [pt.arctan2(second, first), pt.sqrt(first**2 + second**2)],
            alike=True,
        ),
    ),
    unimodal=False,
)


def _student_logp(y: Tensor, mu: Tensor, sigma: Tensor, nu: Tensor) -> Tensor:
    gammas = 0.5 * nu * pt.log1p(1.0 / nu) + stirling(0.5 * nu + 0.5) - stirling(0.5 * nu)
    kernel = -0.5 * (nu + 1.0) * pt.log1p(((y - mu) / sigma) ** 2 / nu)
    return kernel + gammas - pt.log(sigma) - 0.5 - HALF_LOG_2PI


def _student_tails(y: Tensor, mu: Tensor, sigma: Tensor, nu: Tensor) -> tuple[Tensor, Tensor]:
    # (1 + t / sqrt(nu + t²)) / 2 has a symmetric beta distribution.
    odds = pt.exp(2.0 * pt.arcsinh((y - mu) / sigma / pt.sqrt(nu)))
    return beta_tails(0.5 * nu, 0.5 * nu, odds)


def _student_ppf(q: Tensor, mu: Tensor, sigma: Tensor, nu: Tensor) -> Tensor:
    # t² / nu is the odds of a beta variable. Each side of them is found from its own tail.
    inner = pt.betaincinv(0.5, 0.5 * nu, pt.abs(2.0 * q - 1.0))
    outer = pt.betaincinv(0.5 * nu, 0.5, 2.0 * pt.minimum(q, 1.0 - q))
    return mu + sigma * pt.sign(q - 0.5) * pt.sqrt(nu * inner / outer)


student_t = Family(
    "student_t",
    (*MU_SIGMA, Parameter("nu", LOG, SHAPE, limit=NORMAL_NU)),
    logp=_student_logp,
    tails=_student_tails,
    ppf=_student_ppf,
    moments=lambda mu, sigma, nu: (
        pt.switch(nu > 1.0, mu, np.nan),
        pt.switch(nu > 2.0, sigma**2 * nu / (nu - 2.0), pt.switch(nu > 1.0, np.inf, np.nan)),
    ),
    pymc=lambda pm, mu, sigma, nu: pm.StudentT.dist(nu, mu=mu, sigma=sigma),
    unimodal=False,
)


def _log_hazard_sum(y: Tensor, beta: Tensor, alpha: Tensor) -> Tensor:
    return alpha * (pt.log(y) - pt.log(beta))


def _weibull_tails(y: Tensor, beta: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
    above = -pt.exp(_log_hazard_sum(y, beta, alpha))
    return pt.log(-pt.expm1(above)), above


weibull = Family(
    "weibull",
    (Parameter("beta", LOG), Parameter("alpha", LOG, SHAPE)),
    logp=lambda y, beta, alpha: (
        pt.log(alpha)
        + _log_hazard_sum(y, beta, alpha)
        - pt.exp(_log_hazard_sum(y, beta, alpha))
        - pt.log(y)
    ),
    support=POSITIVE,
    tails=_weibull_tails,
    ppf=lambda q, beta, alpha: beta * (-pt.log1p(-q)) ** (1.0 / alpha),
    moments=lambda beta, alpha: (
        beta * pt.gamma(1.0 + 1.0 / alpha),
        beta**2 * (pt.gamma(1.0 + 2.0 / alpha) - pt.gamma(1.0 + 1.0 / alpha) ** 2),
    ),
    pymc=lambda pm, beta, alpha: pm.Weibull.dist(alpha, beta),
)

cauchy = Family(
    "cauchy",
    (Parameter("alpha", IDENTITY), Parameter("beta", LOG, SHAPE)),
    logp=lambda y, alpha, beta: (
        -pt.log1p(((y - alpha) / beta) ** 2) - pt.log(beta) - math.log(math.pi)
    ),
    tails=lambda y, alpha, beta: [
        pt.log(pt.arctan2(beta, gap) / np.pi) for gap in (alpha - y, y - alpha)
    ],
    ppf=lambda q, alpha, beta: alpha + beta * pt.tan(np.pi * (q - 0.5)),
    moments=lambda alpha, beta: (np.nan, np.nan),
    pymc=lambda pm, alpha, beta: pm.Cauchy.dist(alpha, beta),
    unimodal=False,
)


def _quantile_logp(y: Tensor, mu: Tensor, sigma: Tensor, q: Tensor) -> Tensor:
    """Return the extended log-F density: an asymmetric Laplace with its corner rounded."""
    u, a, b = (y - mu) / (ROUNDING * sigma), ROUNDING * (1.0 - q), ROUNDING * q
    log_beta = pt.gammaln(a) + pt.gammaln(b) - math.lgamma(ROUNDING)
    return a * u - ROUNDING * pt.softplus(u) - pt.log(sigma) - log_beta - math.log(ROUNDING)


quantile = Family(
    "quantile",
    (*MU_SIGMA, Parameter("q", None, domain=UNIT, default=0.5)),
    logp=_quantile_logp,
    cornered=True,
)
