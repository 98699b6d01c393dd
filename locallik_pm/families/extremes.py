"""The built-in families of extremes, whose support depends on their parameters."""

import numpy as np
import pytensor.tensor as pt

from locallik_pm.families.family import SHAPE, Family, Parameter
from locallik_pm.families.links import IDENTITY, LOG, PURE
from locallik_pm.families.ratios import expm1_ratio, log1p_ratio
from locallik_pm.graphs.ops import Tensor

# Towards -1 the likelihood peaks where the end of the support meets the greatest row (Smith, 1985),
# and for a large xi, where the other end meets the least.
XI = Parameter("xi", PURE, SHAPE, floor=-0.7, limit=3.0)
GUMBEL = 1e-5  # Within this of 0, xi is 0 to the GEV's moments.


def _reduced(y: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
    """Return what y would be in units of sigma, were xi 0. Beyond the support it is NaN."""
    z = (y - mu) / sigma
    return z * log1p_ratio(xi * z)


def _restored(reduced: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
    return mu + sigma * reduced * expm1_ratio(xi * reduced)


def _upper_end(mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
    return pt.switch(xi < 0, mu - sigma / xi, np.inf)


def _pareto_logp(y: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
    return -(1.0 + xi) * _reduced(y, mu, sigma, xi) - pt.log(sigma)


def _gev_tails(y: Tensor, *values: Tensor) -> tuple[Tensor, Tensor]:
    below = -pt.exp(-_reduced(y, *values))
    return below, pt.log1mexp(below)


def _gev_moments(mu: Tensor, sigma: Tensor, xi: Tensor) -> tuple[Tensor, Tensor]:
    first, second = (pt.gammaln(1.0 - k * xi) for k in (1.0, 2.0))
    near = abs(xi) < GUMBEL
    mean = pt.switch(near, np.euler_gamma, pt.expm1(first) / xi)
    variance = pt.switch(
        near, np.pi**2 / 6, pt.exp(2.0 * first) * pt.expm1(second - 2.0 * first) / xi**2
    )
    return pt.switch(xi < 1, mu + sigma * mean, np.inf), pt.switch(
        xi < 0.5, sigma**2 * variance, np.inf
    )


gev = Family(
    "gev",
    (Parameter("mu", IDENTITY), Parameter("sigma", LOG, SHAPE), XI),
    logp=lambda y, *values: _pareto_logp(y, *values) - pt.exp(-_reduced(y, *values)),
    tails=_gev_tails,
    ppf=lambda q, *values: _restored(-pt.log(-pt.log(q)), *values),
    moments=_gev_moments,
    ends=lambda mu, sigma, xi: (
        pt.switch(xi > 0, mu - sigma / xi, -np.inf),
        _upper_end(mu, sigma, xi),
    ),
)
generalized_pareto = Family(
    "generalized_pareto",
    (Parameter("mu", None), Parameter("sigma", LOG), XI),
    logp=lambda y, mu, *rest: _pareto_logp(y, mu, *rest) + pt.switch(y < mu, -np.inf, 0.0),
    tails=lambda y, *values: (pt.log1mexp(-_reduced(y, *values)), -_reduced(y, *values)),
    ppf=lambda q, *values: _restored(-pt.log1p(-q), *values),
    moments=lambda mu, sigma, xi: (
        pt.switch(xi < 1, mu + sigma / (1.0 - xi), np.inf),
        pt.switch(xi < 0.5, (sigma / (1.0 - xi)) ** 2 / (1.0 - 2.0 * xi), np.inf),
    ),
    ends=lambda mu, sigma, xi: (mu, _upper_end(mu, sigma, xi)),
)
