"""The built-in families of counts."""

import numpy as np
import pytensor.tensor as pt

from locallik_pm.families.family import SHAPE, Family, NaturalForm, Parameter
from locallik_pm.families.links import LOG, LOGIT
from locallik_pm.families.support import COUNTS, Integers
from locallik_pm.graphs.ops import Tensor, log_incomplete_beta, log_incomplete_gamma, stirling

Y = {"y": lambda y: y}
POISSON_ALPHA = 1e8  # The variance is then the Poisson's to 1%, up to a mean of a million.


def beta_tails(a: Tensor, b: Tensor, odds: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log mass of a beta(a, b) distribution below and above the given odds."""
    return log_incomplete_beta(a, b, odds), log_incomplete_beta(b, a, 1.0 / odds)


def _log_odds(p: Tensor) -> Tensor:
    return pt.log(p) - pt.log1p(-p)


def _binomial_logp(y: Tensor, n: Tensor, p: Tensor) -> Tensor:
    choices = pt.gammaln(n + 1.0) - pt.gammaln(y + 1.0) - pt.gammaln(n - y + 1.0)
    return y * pt.log(p) + (n - y) * pt.log1p(-p) + choices


def _negative_binomial_logp(y: Tensor, mu: Tensor, alpha: Tensor) -> Tensor:
    # Through Stirling's remainder, so that the Poisson limit of a large alpha loses no digits.
    rising = (alpha + y - 0.5) * pt.log1p(y / alpha) + stirling(alpha + y) - stirling(alpha)
    return rising + y * pt.log(mu) - (alpha + y) * pt.log1p(mu / alpha) - y - pt.gammaln(y + 1.0)


bernoulli = Family(
    "bernoulli",
    (Parameter("p", LOGIT),),
    logp=lambda y, p: y * pt.log(p) + (1.0 - y) * pt.log1p(-p),
    support=Integers(0, 1),
    tails=lambda y, p: (pt.log1p(-p), pt.log(p)),
    moments=lambda p: (p, p * (1.0 - p)),
    pymc=lambda pm, p: pm.Bernoulli.dist(p),
    natural=(NaturalForm(Y, lambda p: [_log_odds(p)], lambda eta: [pt.sigmoid(eta)]),),
)

binomial = Family(
    "binomial",
    (Parameter("n", None, domain=COUNTS), Parameter("p", LOGIT)),
    logp=_binomial_logp,
    support=Integers(0, "n"),
    tails=lambda y, n, p: beta_tails(pt.maximum(n - y, 1.0), y + 1.0, pt.exp(-_log_odds(p))),
    moments=lambda n, p: (n * p, n * p * (1.0 - p)),
    pymc=lambda pm, n, p: pm.Binomial.dist(n, p),
    natural=(
        NaturalForm(Y, lambda n, p: [_log_odds(p)], lambda eta, n: [n, pt.sigmoid(eta)], ("n",)),
    ),
)

poisson = Family(
    "poisson",
    (Parameter("mu", LOG),),
    logp=lambda y, mu: y * pt.log(mu) - mu - pt.gammaln(y + 1.0),
    support=COUNTS,
    tails=lambda y, mu: [log_incomplete_gamma(y + 1.0, mu, upper) for upper in (1.0, 0.0)],
    moments=lambda mu: (mu, mu),
    pymc=lambda pm, mu: pm.Poisson.dist(mu),
    natural=(NaturalForm(Y, lambda mu: [pt.log(mu)], lambda eta: [pt.exp(eta)]),),
)

negative_binomial = Family(
    "negative_binomial",
    (Parameter("mu", LOG), Parameter("alpha", LOG, SHAPE, limit=POISSON_ALPHA)),
    logp=_negative_binomial_logp,
    support=COUNTS,
    tails=lambda y, mu, alpha: beta_tails(alpha, y + 1.0, alpha / mu),
    moments=lambda mu, alpha: (mu, mu + mu**2 / alpha),
    pymc=lambda pm, mu, alpha: pm.NegativeBinomial.dist(mu=mu, alpha=alpha),
    natural=(
        NaturalForm(
            Y,
            lambda mu, alpha: [-pt.log1p(alpha / mu)],
            lambda eta, alpha: [alpha / pt.expm1(-eta), alpha],
            ("alpha",),
        ),
    ),
)

geometric = Family(
    "geometric",
    (Parameter("p", LOGIT),),
    logp=lambda y, p: pt.log(p) + (y - 1.0) * pt.log1p(-p),
    support=Integers(1, np.inf),
    tails=lambda y, p: (pt.log1mexp(y * pt.log1p(-p)), y * pt.log1p(-p)),
    moments=lambda p: (1.0 / p, (1.0 - p) / p**2),
    pymc=lambda pm, p: pm.Geometric.dist(p),
    natural=(NaturalForm(Y, lambda p: [pt.log1p(-p)], lambda eta: [-pt.expm1(eta)]),),
)


def _log_rising(x: Tensor, count: Tensor) -> Tensor:
    """Return log(x (x + 1) ... (x + count - 1) / x^count), which keeps its digits for a large x."""
    return (x + count - 0.5) * pt.log1p(count / x) + stirling(x + count) - stirling(x) - count


beta_binomial = Family(
    "beta_binomial",
    (*binomial.parameters, Parameter("kappa", LOG, SHAPE, floor=1e-3, limit=POISSON_ALPHA)),
    logp=lambda y, n, p, kappa: (
        _binomial_logp(y, n, p)
        + _log_rising(p * kappa, y)
        + _log_rising((1.0 - p) * kappa, n - y)
        - _log_rising(kappa, n)
    ),
    support=binomial.support,
    moments=lambda n, p, kappa: (n * p, n * p * (1.0 - p) * (kappa + n) / (kappa + 1.0)),
    pymc=lambda pm, n, p, kappa: pm.BetaBinomial.dist(p * kappa, (1.0 - p) * kappa, n),
)
