"""The built-in families with a mass of their own at zero. `psi` is the chance of the rest."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy.special import logit

from locallik_pm.base.arrays import Floats
from locallik_pm.families import continuous, discrete
from locallik_pm.families.family import SHAPE, Family, Parameter
from locallik_pm.families.links import LOG, LOGIT, Link
from locallik_pm.families.support import Interval
from locallik_pm.graphs.integral import log_integral, log_tweedie_series
from locallik_pm.graphs.ops import Tensor, log_incomplete_gamma

PSI = Parameter("psi", LOGIT, SHAPE, limit=1 - 1e-8)  # Without extra zeros, it is 1.
NOT_NEGATIVE = Interval(0, np.inf)
TINY = 1e-300  # Stands for a y of 0, where a distribution function takes its logarithm.


def _log_odds(psi: Tensor) -> Tensor:
    return pt.log(psi) - pt.log1p(-psi)


def _with_zeros(name: str, base: Family, **declared: Any) -> Family:
    """Return the family of a y that is 0, or with chance `psi` comes from the base."""

    def tails(y: Tensor, *values: Tensor) -> tuple[Tensor, Tensor]:
        assert base.tails is not None
        *own, psi = values
        below, above = base.tails(y if base.support.discrete else pt.maximum(y, TINY), *own)
        return pt.log1p(-psi) + pt.softplus(_log_odds(psi) + below), pt.log(psi) + above

    def moments(*values: Tensor) -> tuple[Tensor, Tensor]:
        assert base.moments is not None
        (mean, variance), psi = base.moments(*values[:-1]), values[-1]
        return psi * mean, psi * (variance + (1.0 - psi) * mean**2)

    return Family(name, (*base.parameters, PSI), tails=tails, moments=moments, **declared)


def _inflated(base: Family, pymc: Any) -> Family:
    def logp(y: Tensor, *values: Tensor) -> Tensor:
        counted, psi = base.logp(y, *values[:-1]), values[-1]
        zero = pt.log1p(-psi) + pt.softplus(_log_odds(psi) + counted)
        return pt.switch(y > 0, pt.log(psi) + counted, zero)

    name = f"zero_inflated_{base.name}"
    return _with_zeros(name, base, logp=logp, support=base.support, pymc=pymc, unimodal=False)


def _hurdle(base: Family, pymc: Any) -> Family:
    def logp(y: Tensor, *values: Tensor) -> Tensor:
        positive, psi = base.logp(pt.switch(y > 0, y, 1.0), *values[:-1]), values[-1]
        return pt.switch(y > 0, pt.log(psi) + positive, pt.log1p(-psi))

    def ppf(q: Tensor, *values: Tensor) -> Tensor:
        assert base.ppf is not None
        share = (q - (1.0 - values[-1])) / values[-1]
        return pt.switch(share > 0, base.ppf(share, *values[:-1]), 0.0)

    declared = {"logp": logp, "ppf": ppf, "pymc": pymc, "atoms": lambda *_: [0.0]}
    return _with_zeros(f"hurdle_{base.name}", base, support=NOT_NEGATIVE, **declared)


zero_inflated_poisson = _inflated(
    discrete.poisson, lambda pm, mu, psi: pm.ZeroInflatedPoisson.dist(psi, mu)
)
zero_inflated_negative_binomial = _inflated(
    discrete.negative_binomial,
    lambda pm, mu, alpha, psi: pm.ZeroInflatedNegativeBinomial.dist(psi, mu, alpha),
)
hurdle_gamma = _hurdle(
    continuous.gamma, lambda pm, mu, alpha, psi: pm.HurdleGamma.dist(psi, alpha, alpha / mu)
)
hurdle_lognormal = _hurdle(
    continuous.lognormal, lambda pm, mu, sigma, psi: pm.HurdleLogNormal.dist(psi, mu, sigma)
)


def _compound(mu: Tensor, phi: Tensor, power: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return a Tweedie as gamma amounts: their log Poisson rate, their shape and log scale."""
    log_rate = (2.0 - power) * pt.log(mu) - pt.log(phi) - pt.log(2.0 - power)
    log_scale = (power - 1.0) * pt.log(mu) + pt.log(phi) + pt.log(power - 1.0)
    return log_rate, (2.0 - power) / (power - 1.0), log_scale


def _tweedie_logp(y: Tensor, mu: Tensor, phi: Tensor, power: Tensor) -> Tensor:
    (log_rate, shape, log_scale), log_y = (
        _compound(mu, phi, power),
        pt.log(pt.switch(y > 0, y, 1.0)),
    )
    level = (
        shape * (log_y - pt.log(power - 1.0)) - (1.0 + shape) * pt.log(phi) - pt.log(2.0 - power)
    )
    # At a zero the series is not used, so it is given a single term.
    series = log_tweedie_series(pt.switch(y > 0, level, -100.0 - 10.0 * shape), shape)
    return pt.switch(y > 0, series - log_y, 0.0) - y * pt.exp(-log_scale) - pt.exp(log_rate)


def _amounts(
    count: Tensor, log_rate: Tensor, shape: Tensor, scaled: Tensor, upper: Tensor
) -> Tensor:
    """Return the log chance, times exp(rate), of so many amounts with a sum beyond `scaled`."""
    return (
        count * log_rate
        - pt.gammaln(count + 1.0)
        + log_incomplete_gamma(count * shape, scaled, upper)
    )


def _tweedie_tails(y: Tensor, *values: Tensor) -> tuple[Tensor, Tensor]:
    log_rate, shape, log_scale = _compound(*values)
    total = log_integral(
        _amounts, 3, 1, (1.0, np.inf), True, "tweedie.log_tail({2}, {3}, {4}, {5})"
    )
    scaled = pt.maximum(y, TINY) / pt.exp(log_scale)
    below, above = (total(1.0, np.inf, log_rate, shape, scaled, upper)[0] for upper in (0.0, 1.0))
    return pt.softplus(below) - pt.exp(log_rate), above - pt.exp(log_rate)


def _tweedie_random(rng: np.random.Generator, mu: Floats, phi: Floats, power: Floats) -> Floats:
    rate, shape = mu ** (2 - power) / phi / (2 - power), (2 - power) / (power - 1)
    return rng.gamma(rng.poisson(rate) * shape, mu / rate / shape)


BETWEEN_1_AND_2 = Link(
    "shifted_logit",
    lambda eta: 1.0 + pt.sigmoid(eta),
    Interval(1, 2, False),
    True,
    lambda p: logit(p - 1),
)
tweedie = Family(
    "tweedie",
    (
        Parameter("mu", LOG),
        Parameter("phi", LOG, SHAPE),
        # Nearer to 1 the density is a row of spikes, which would fit any rounded y.
        Parameter("power", BETWEEN_1_AND_2, SHAPE, floor=1.1, limit=1.99, constant=True),
    ),
    logp=_tweedie_logp,
    support=NOT_NEGATIVE,
    tails=_tweedie_tails,
    random=_tweedie_random,
    moments=lambda mu, phi, power: (mu, phi * mu**power),
    atoms=lambda *_: [0.0],
)
