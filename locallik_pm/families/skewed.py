"""The built-in families with a parameter for skewness, as growth charts use."""

import math
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt

from locallik_pm.families.continuous import MU_SIGMA, NORMAL_NU, normal, student_t
from locallik_pm.families.family import SHAPE, Family, HeavyTail, Parameter
from locallik_pm.families.links import LOG, PURE, Link
from locallik_pm.families.power_moments import box_cox_moments, has_moment
from locallik_pm.families.ratios import expm1_ratio, log1p_ratio
from locallik_pm.families.support import POSITIVE, REALS
from locallik_pm.graphs.ops import Tensor, log_ndtr

ZERO, ONE = (pt.constant(value, dtype="float64") for value in (0.0, 1.0))
LEAST_POWER = 1e-8  # A Box-Cox power of 0 cuts nothing off, and nor does this.


def _skew_shift(alpha: Tensor) -> Tensor:
    """Return the mean of a standard skew-normal."""
    return math.sqrt(2 / math.pi) * alpha / pt.sqrt(1.0 + alpha**2)


def _from_mean_and_deviation(mean: Tensor, deviation: Tensor, alpha: Tensor) -> list[Tensor]:
    """Undo Azzalini's (1985) centring. Without it, mu and alpha cannot be told apart at no skew."""
    sigma = pt.exp(pt.log(deviation) - 0.5 * pt.log1p(-(_skew_shift(alpha) ** 2)))
    return [mean - sigma * _skew_shift(alpha), sigma, alpha]


skew_normal = Family(
    "skew_normal",
    # At its limits it is all but a half-normal.
    (
        *MU_SIGMA,
        Parameter(
            "alpha", Link("asinh", pt.sinh, REALS, True, np.arcsinh), SHAPE, floor=-30, limit=30
        ),
    ),
    logp=lambda y, mu, sigma, alpha: (
        normal.logp(y, mu, sigma) + log_ndtr(alpha * (y - mu) / sigma) + math.log(2)
    ),
    moments=lambda mu, sigma, alpha: (
        mu + sigma * _skew_shift(alpha),
        sigma**2 * (1.0 - _skew_shift(alpha) ** 2),
    ),
    pymc=lambda pm, mu, sigma, alpha: pm.SkewNormal.dist(alpha, mu, sigma),
    rugged=True,
    centred=_from_mean_and_deviation,
)


def _sinh_arcsinh_logp(
    y: Tensor, mu: Tensor, sigma: Tensor, epsilon: Tensor, delta: Tensor
) -> Tensor:
    z = (y - mu) / sigma
    score = pt.sinh(delta * pt.arcsinh(z) - epsilon)
    stretch = pt.log(delta) - pt.log(sigma) + 0.5 * (pt.log1p(score**2) - pt.log1p(z**2))
    return normal.logp(score, ZERO, ONE) + stretch


def _from_median_and_slope(
    median: Tensor, slope: Tensor, epsilon: Tensor, delta: Tensor
) -> list[Tensor]:
    """Return the parameters from the median, and y's slope there in its normal score."""
    sigma = pt.exp(pt.log(slope) + pt.log(delta) - pt.log(pt.cosh(epsilon / delta)))
    return [median - sigma * pt.sinh(epsilon / delta), sigma, epsilon, delta]


def _sinh_arcsinh_tails(
    y: Tensor, mu: Tensor, sigma: Tensor, epsilon: Tensor, delta: Tensor
) -> list[Tensor]:
    score = pt.sinh(delta * pt.arcsinh((y - mu) / sigma) - epsilon)
    return [log_ndtr(score), log_ndtr(-score)]


sinh_arcsinh = Family(
    "sinh_arcsinh",
    # Beyond these limits the shape all but stops changing, or is a spike on tied rows.
    (
        *MU_SIGMA,
        Parameter("epsilon", PURE, SHAPE, floor=-5, limit=5),
        Parameter("delta", LOG, SHAPE, floor=0.15, limit=30),
    ),
    logp=_sinh_arcsinh_logp,
    tails=_sinh_arcsinh_tails,
    ppf=lambda q, mu, sigma, epsilon, delta: (
        mu + sigma * pt.sinh((pt.arcsinh(-math.sqrt(2) * pt.erfcinv(2.0 * q)) + epsilon) / delta)
    ),
    unimodal=False,
    centred=_from_median_and_slope,
)


def _student_score(t: Tensor, tau: Tensor) -> Tensor:
    """Return the normal score of a positive Student's t, by Hill's (1970) expansion.

    Its probability errs by 2e-4 at a tau of 2, and 2e-7 at 5. The exact one needs a continued
    fraction for each row and each derivative.
    """
    w, b = (tau - 0.5) * pt.log1p(t**2 / tau), 48.0 * (tau - 0.5) ** 2
    further = (((0.4 * w + 3.3) * w + 24.0) * w + 85.5) / (0.8 * w**2 + 100.0 + b)
    return pt.sqrt(w) * (1.0 + (w + 3.0 - further) / b)


def _box_cox(name: str, base: Family, *shapes: Parameter) -> Family:
    """Return the family in which ((y / mu)^nu - 1) / (nu sigma) has the base's standard form.

    That is cut off where y would not be positive, as in Rigby and Stasinopoulos (2006).
    """
    assert base.tails is not None
    assert base.ppf is not None
    base_tails, base_ppf = base.tails, base.ppf

    def score(y: Tensor, mu: Tensor, sigma: Tensor, nu: Tensor) -> Tensor:
        log_ratio = pt.log(y) - pt.log(mu)
        return log_ratio * expm1_ratio(nu * log_ratio) / sigma

    def cut(sigma: Tensor, nu: Tensor) -> Tensor:
        return 1.0 / (sigma * pt.sqrt(nu**2 + LEAST_POWER**2))

    def logp(y: Tensor, mu: Tensor, sigma: Tensor, nu: Tensor, *tau: Tensor) -> Tensor:
        kept = log_ndtr(_student_score(cut(sigma, nu), *tau) if tau else cut(sigma, nu))
        stretch = nu * (pt.log(y) - pt.log(mu)) - pt.log(sigma) - pt.log(y)
        return base.logp(score(y, mu, sigma, nu), ZERO, ONE, *tau) + stretch - kept

    def tails(y: Tensor, mu: Tensor, sigma: Tensor, nu: Tensor, *tau: Tensor) -> list[Tensor]:
        kept, lost = base_tails(cut(sigma, nu), ZERO, ONE, *tau)
        sides = zip(
            base_tails(score(y, mu, sigma, nu), ZERO, ONE, *tau), (nu > 0, nu < 0), strict=True
        )
        return [
            tail + pt.log1mexp(pt.switch(is_cut, (lost - tail).clip(-700.0, 0.0), -700.0)) - kept
            for tail, is_cut in sides
        ]

    def ppf(q: Tensor, mu: Tensor, sigma: Tensor, nu: Tensor, *tau: Tensor) -> Tensor:
        kept, lost = map(pt.exp, base_tails(cut(sigma, nu), ZERO, ONE, *tau))
        scaled = sigma * base_ppf(q * kept + pt.switch(nu > 0, lost, 0.0), ZERO, ONE, *tau)
        return mu * pt.exp(scaled * log1p_ratio(nu * scaled))

    # A greater power, on a y with a hard upper end, would make mu no median at all.
    power = Parameter("nu", PURE, SHAPE, floor=-10, limit=10)
    parameters = Parameter("mu", LOG), Parameter("sigma", LOG, SHAPE), power, *shapes
    light = "nu * tau > {order}" if shapes else "nu >= 0"
    heavy = HeavyTail(has_moment, "nu < -{order} or " + light)
    return Family(name, parameters, logp, POSITIVE, tails, ppf, box_cox_moments, heavy=heavy)


box_cox_normal = _box_cox("box_cox_normal", normal)
box_cox_t = replace(
    _box_cox("box_cox_t", student_t, Parameter("tau", LOG, SHAPE, floor=2.0, limit=NORMAL_NU)),
    unimodal=False,
)
