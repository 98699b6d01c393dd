"""Each of PyMC's distributions of one number as a family, beside PyMC's own density and draws.

Every one must match an independent maximum likelihood fit, with its mean, distribution function and
draws, or be refused with a remedy.

Usage: python examples/simulations/every_distribution.py [NAME ...]
"""

import sys
import time
from collections import Counter

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import optimize, special

import locallik_pm as ll

ROWS, DRAWS = 600, 20_000
LINKS = {
    "identity": (pt.identity, np.positive),
    "log": (pt.exp, np.log),
    "logit": (pt.sigmoid, special.logit),
}
REMEDIES = ("known=", "pass a function", "elementwise operations", "support=")


def real(value):
    return "identity", value


def positive(value):
    return "log", value


def share(value):
    return "logit", value


def known(value):
    return None, value


NORMAL = {"mu": real(3.0), "sigma": positive(2.0)}
SHAPES = {"alpha": positive(4.0), "beta": positive(2.0)}
RATE, PSI = {"mu": positive(4.0)}, {"psi": share(0.4)}
COUNT = RATE | {"alpha": positive(2.0)}
TRIALS = {"p": share(0.3), "n": known(12)}
PLAIN = {
    "AsymmetricLaplace": {"mu": known(1.0), "b": positive(1.0), "kappa": positive(2.0)},
    "Bernoulli": {"p": share(0.3)},
    "Beta": SHAPES,
    "BetaBinomial": SHAPES | {"n": known(12)},
    "Binomial": TRIALS,
    "Cauchy": {"alpha": real(3.0), "beta": positive(2.0)},
    "ChiSquared": {"nu": positive(4.0)},
    "DiracDelta": {"c": real(1.0)},
    "DiscreteUniform": {"upper": positive(9.0), "lower": known(0)},
    "DiscreteWeibull": {"q": share(0.8), "beta": positive(1.3)},
    "ExGaussian": NORMAL | {"nu": positive(4.0)},
    "Exponential": {"lam": positive(2.0)},
    "Gamma": SHAPES,
    "Geometric": {"p": share(0.3)},
    "Gumbel": {"mu": real(3.0), "beta": positive(2.0)},
    "HalfCauchy": {"beta": positive(2.0)},
    "HalfNormal": {"sigma": positive(2.0)},
    "HalfStudentT": {"sigma": positive(2.0), "nu": positive(5.0)},
    "HurdleGamma": SHAPES | PSI,
    "HurdleLogNormal": {"mu": real(1.0), "sigma": positive(0.5)} | PSI,
    "HurdleNegativeBinomial": COUNT | PSI,
    "HurdlePoisson": RATE | PSI,
    "HyperGeometric": {"k": positive(20.0), "N": known(50), "n": known(10)},
    "InverseGamma": {"alpha": positive(6.0), "beta": positive(2.0)},
    "Kumaraswamy": {"a": positive(2.0), "b": positive(3.0)},
    "Laplace": {"mu": real(3.0), "b": positive(2.0)},
    "LogNormal": {"mu": real(1.0), "sigma": positive(0.5)},
    "Logistic": {"mu": real(3.0), "s": positive(2.0)},
    "LogitNormal": {"mu": real(0.5), "sigma": positive(0.8)},
    "Moyal": NORMAL,
    "NegativeBinomial": COUNT,
    "Normal": NORMAL,
    "Pareto": {"alpha": positive(6.0), "m": known(2.0)},
    "Poisson": RATE,
    "PolyaGamma": {"z": real(1.0), "h": known(1.0)},
    "Rice": {"nu": positive(4.0), "sigma": positive(1.0)},
    "SkewNormal": NORMAL | {"alpha": real(5.0)},
    "SkewStudentT": NORMAL | {"a": positive(3.0), "b": positive(6.0)},
    "StudentT": NORMAL | {"nu": positive(5.0)},
    "Triangular": {"c": share(0.3), "lower": known(0.0), "upper": known(1.0)},
    "TruncatedNormal": {"mu": real(2.0), "sigma": positive(2.0), "lower": known(-3.0)},
    "Uniform": {"upper": positive(3.0), "lower": known(0.0)},
    "VonMises": {"mu": real(0.5), "kappa": positive(3.0)},
    "Wald": {"mu": positive(2.0), "lam": positive(6.0)},
    "Weibull": SHAPES,
    "ZeroInflatedBinomial": TRIALS | PSI,
    "ZeroInflatedNegativeBinomial": COUNT | PSI,
    "ZeroInflatedPoisson": RATE | PSI,
}
CUTS = {"eta": real(0.5), "gap": positive(1.5)}
TWO = {"a": real(0.0), "b": real(4.0), "s": positive(1.0), "w": share(0.3)}
CASES = {name: (getattr(pm, name), truths) for name, truths in PLAIN.items()} | {
    "Categorical": (
        lambda a, b: pm.Categorical.dist(logit_p=pt.stack([0, a, b])),
        {"a": real(0.5), "b": real(-1.0)},
    ),
    "OrderedLogistic": (lambda eta, gap: pm.OrderedLogistic.dist(eta, pt.stack([0, gap])), CUTS),
    "OrderedProbit": (lambda eta, gap: pm.OrderedProbit.dist(eta, pt.stack([0, gap])), CUTS),
    "Interpolated": (
        lambda mu: mu + pm.Interpolated.dist(np.arange(3.0), np.array([0, 1.0, 0])),
        {"mu": real(1.0)},
    ),
    "NormalMixture": (lambda a, b, s, w: pm.NormalMixture.dist([w, 1 - w], [a, b], s), TWO),
    "Mixture": (
        lambda a, b, w: pm.Mixture.dist([w, 1 - w], [pm.Poisson.dist(a), pm.Poisson.dist(b)]),
        {"a": positive(2.0), "b": positive(12.0), "w": share(0.3)},
    ),
    "Censored": (lambda mu, sigma: pm.Censored.dist(pm.Normal.dist(mu, sigma), 2, 5), NORMAL),
    "Censored, known": (
        lambda mu, sigma, top: pm.Censored.dist(pm.Logistic.dist(mu, sigma), None, top),
        NORMAL | {"top": known(4.0)},
    ),
    "Censored, estimated": (
        lambda mu, top: pm.Censored.dist(pm.Normal.dist(mu), None, top),
        {"mu": real(3.0), "top": real(4.0)},
    ),
    "Censored counts": (lambda mu: pm.Censored.dist(pm.Poisson.dist(mu), None, 6), RATE),
    "Truncated": (
        lambda alpha, beta: pm.Truncated.dist(pm.Weibull.dist(alpha, beta), 1, 3),
        SHAPES,
    ),
    "Truncated counts": (
        lambda mu: pm.Truncated.dist(pm.Poisson.dist(mu), 20),
        {"mu": positive(22.0)},
    ),
    "Shifted": (lambda lam: 5 + pm.Exponential.dist(lam), {"lam": positive(2.0)}),
    "Shifted, estimated": (
        lambda mu, alpha, beta: mu + pm.Weibull.dist(alpha, beta),
        {"mu": real(10.0)} | SHAPES,
    ),
    "CustomDist": (
        lambda mu, sigma: pm.CustomDist.dist(mu, sigma, dist=_log_logistic),
        {"mu": real(1.0), "sigma": positive(0.15)},
    ),
    "Flat": (lambda mu: mu + pm.Flat.dist(), {"mu": real(0.0)}),
    "HalfFlat": (lambda mu: mu * pm.HalfFlat.dist(), {"mu": positive(1.0)}),
}


def _log_logistic(mu, sigma, size):
    return pt.exp(pm.Logistic.dist(mu, sigma, size=size))


def draw(build, values, count, seed):
    variable = getattr(build, "dist", build)(**values)
    return pm.draw(variable, count, random_seed=seed).astype(float)


def best_fit(build, truths, y):
    """Maximise PyMC's own log density from the true values, without gradients."""
    free, eta = [name for name, (link, _) in truths.items() if link], pt.dvector()
    values = {name: value for name, (_, value) in truths.items()}
    values |= {name: LINKS[truths[name][0]][0](eta[k]) for k, name in enumerate(free)}
    variable = getattr(build, "dist", build)(**values)
    each = pytensor.graph.vectorize_graph(
        pm.logp(variable, row := variable.type()), {row: pt.as_tensor(y.astype(variable.dtype))}
    )
    total = pm.compile([eta], each.sum(), mode="FAST_COMPILE")
    start = [LINKS[truths[name][0]][1](truths[name][1]) for name in free]
    return -optimize.minimize(
        lambda t: -np.nan_to_num(total(t), nan=-np.inf),
        start,
        method="Nelder-Mead",
        options={"xatol": 1e-4, "fatol": 1e-5},
    ).fun


def judge(name):
    build, truths = CASES[name]
    given = {key: value for key, (link, value) in truths.items() if link is None}
    try:
        y = draw(build, {key: value for key, (_, value) in truths.items()}, ROWS, 1)
    except (NotImplementedError, ImportError, RuntimeError):  # PyMC itself cannot draw it.
        y = np.random.default_rng(1).gamma(3, 0.1, ROWS)
    try:
        family = ll.Family.from_pymc(build, {key: link for key, (link, _) in truths.items()})
        fit = ll.LocalLikelihood(
            np.arange(ROWS), y, family, known=given, degree=0, bandwidth=np.inf
        ).fit([0])
    except (ValueError, NotImplementedError) as error:
        return "refused" if any(
            remedy in str(error) for remedy in REMEDIES
        ) else "WRONG: unclear", error
    if fit.status.item() != "ok":
        return "WRONG: no fit", fit.status.item()
    gap = fit.logpdf(y).sum().item() - best_fit(build, truths, y)
    theirs = draw(build, {key: value.item() for key, value in fit.params.items()}, DRAWS, 2)
    ours = fit.sample(1000, random_seed=1).posterior_predictive["y"].values.ravel()
    places = np.quantile(theirs, [0.02, 0.2, 0.5, 0.7, 0.98], method="lower")
    shares, mean = (theirs[:, None] <= places).mean(axis=0), fit.mean().item()
    quantiles = fit.ppf([0.3, 0.9]).values[0]
    faults = {
        "maximum": not abs(gap) < 1e-2,
        "cdf": not abs(fit.cdf(places).values[0] - shares).max() < 0.015,
        "ppf": not ((theirs[:, None] < quantiles).mean(axis=0) - 0.015 < [0.3, 0.9]).all()
        or not ((theirs[:, None] <= quantiles).mean(axis=0) + 0.015 > [0.3, 0.9]).all(),
        "draws": not abs((ours[:, None] <= places).mean(axis=0) - shares).max() < 0.05,
        "mean": np.isfinite(mean)
        if "Cauchy" in name
        else not abs(mean - theirs.mean()) < 4 * theirs.std() / DRAWS**0.5,
    }
    wrong = [fault for fault, found in faults.items() if found]
    return ("WRONG: " + ", ".join(wrong), gap) if wrong else ("right", "")


if __name__ == "__main__":
    verdicts = Counter()
    for name in sys.argv[1:] or CASES:
        started = time.perf_counter()
        try:
            verdict, detail = judge(name)
        except Exception as error:
            verdict, detail = "WRONG: raised", repr(error)
        verdicts[verdict] += 1
        print(
            f"{name} ({time.perf_counter() - started:.0f} s): {verdict} {str(detail)[:250]}",
            flush=True,
        )
    print(dict(verdicts))
