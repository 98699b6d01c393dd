"""The mean and variance of a Box-Cox family, whose tail is often too heavy to have them.

They are integrals over s = log(y / mu) / sigma. Over y itself, a tail that only just has a moment
holds much of it beyond the greatest float.
"""

from functools import partial

import numpy as np
import pytensor.tensor as pt

from locallik_pm.families.ratios import expm1_ratio
from locallik_pm.graphs.integral import log_integral
from locallik_pm.graphs.ops import Tensor


def has_moment(order: int, mu: Tensor, sigma: Tensor, nu: Tensor, *tau: Tensor) -> Tensor:
    """Tell whether y to that power has a mean.

    With a negative nu, y is infinite at a finite score, and P(Y > y) falls as y^nu. Otherwise it
    falls as y^(-nu tau), or faster than any power if the score is normal.
    """
    return (nu < -order) | (nu * tau[0] > order if tau else nu >= 0)


def _log_density(s: Tensor, sigma: Tensor, nu: Tensor, *tau: Tensor) -> Tensor:
    """Return that of s, less a constant, without forming a score that could overflow."""
    u = nu * sigma * s
    log_square = 2.0 * (pt.log(abs(s)) + pt.maximum(u, 0.0) + pt.log(expm1_ratio(-abs(u))))
    if tau:
        return u - 0.5 * (tau[0] + 1.0) * pt.softplus(log_square - pt.log(tau[0]))
    return u - 0.5 * pt.exp(log_square)


def _tilted(s: Tensor, order: Tensor, sigma: Tensor, *shapes: Tensor) -> Tensor:
    """Weight the density by (y / mu)^order."""
    return order * sigma * s + _log_density(s, sigma, *shapes)


def _spread(s: Tensor, log_mean: Tensor, sigma: Tensor, *shapes: Tensor) -> Tensor:
    """Weight it by 1 + ((y / mean - 1) / sigma)². The 1 leaves no gap to hide mass from a scan."""
    gap = sigma * s - log_mean
    log_size = pt.maximum(gap, 0.0) + pt.log(-pt.expm1(-abs(gap))) - pt.log(sigma)
    return pt.softplus(2.0 * log_size) + _log_density(s, sigma, *shapes)


def box_cox_moments(mu: Tensor, sigma: Tensor, *shapes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance, given nu and any tau: infinite where they diverge."""
    line = -np.inf, np.inf
    tilted, spread = (
        partial(log_integral(integrand, 0, 2 + len(shapes), line, False), *line)
        for integrand in (_tilted, _spread)
    )
    # An integral returns at once from a NaN, so one that diverges costs nothing.
    first, second = (pt.switch(has_moment(k, mu, sigma, *shapes), sigma, np.nan) for k in (1, 2))
    [mass] = tilted(0.0, first, *shapes)
    log_mean = tilted(1.0, first, *shapes)[0] - mass
    mean = mu * pt.exp(log_mean)
    variance = (mean * sigma) ** 2 * pt.expm1(spread(log_mean, second, *shapes)[0] - mass)
    return pt.switch(pt.isnan(first), np.inf, mean), pt.switch(pt.isnan(second), np.inf, variance)
