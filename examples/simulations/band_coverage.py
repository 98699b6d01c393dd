"""How often nominal 95% bands contain the truth, and their interval scores, under defaults.

Usage: python examples/simulations/band_coverage.py [data sets] [part of a setting's name]
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import special, stats
from truths import TRUTHS, draw_x, interval_score

import locallik_pm as ll

AT, SQUARE = np.linspace(0, 1, 21), np.mgrid[0:1:5j, 0:1:5j].reshape(2, -1).T
STEP = 1e-6


def counts(signal, alpha):
    mean = np.exp(1.2 + 0.8 * signal)
    return stats.nbinom(alpha, alpha / (alpha + mean)) if alpha else stats.poisson(mean)


# The distribution of y given the signal and x, the family that is fitted, and its options.
KINDS = {
    "poisson": (lambda s, x: counts(s, None), "poisson", {}),
    "overdispersed, as poisson": (lambda s, x: counts(s, 2), "poisson", {}),
    "negative binomial": (lambda s, x: counts(s, 3), "negative_binomial", {}),
    "bernoulli": (lambda s, x: stats.bernoulli(special.expit(1.2 * s)), "bernoulli", {}),
    "normal": (lambda s, x: stats.norm(s, 0.5 + 0 * x), "normal", {}),
    "normal, changing sigma": (lambda s, x: stats.norm(s, 0.3 * np.exp(0.8 * x)), "normal", {}),
    "student t": (lambda s, x: stats.t(4, s, 0.4), "student_t", {}),
    "gamma, changing shape": (
        lambda s, x: stats.gamma(2 * np.exp(1.5 * x), scale=np.exp(s - 1.5 * x) / 2),
        "gamma",
        {},
    ),
    "weibull": (lambda s, x: stats.weibull_min(1.5, scale=np.exp(s)), "weibull", {}),
    "quantile 0.9": (lambda s, x: stats.norm(s, 0.5), "quantile", {"known": {"q": 0.9}}),
    "log-spline": (lambda s, x: stats.norm(0.5 * s, 0.5), "log_spline", {}),
}
# Each quantity's arguments to `band`, and its truth from the distribution at the targets.
QUANTITIES = {
    "mean": ({"what": "mean"}, lambda d: d.mean()),
    "mean, simultaneous": ({"what": "mean", "simultaneous": True}, lambda d: d.mean()),
    "P(y = 3)": ({"what": "pdf", "y": 3}, lambda d: d.pmf(3)),
    "density at 0": ({"what": "pdf", "y": 0.0}, lambda d: d.pdf(0)),
    "sigma": ({"what": "sigma"}, lambda d: d.std()),
    "alpha": ({"what": "alpha"}, lambda d: d.args[0]),
    "nu": ({"what": "nu"}, lambda d: d.args[0]),
    "0.9 quantile": ({"what": "ppf", "q": 0.9}, lambda d: d.ppf(0.9)),
    "mu": ({"what": "mu"}, lambda d: d.ppf(0.9)),
}
MEANS = ["mean", "mean, simultaneous"]
SETTINGS = [
    ("poisson", 500, "wave", "even", [*MEANS, "P(y = 3)", "derivative", "difference"]),
    ("poisson", 2000, "bump", "skewed", [*MEANS, "P(y = 3)"]),
    ("poisson", 500, "surface", "square", MEANS),
    ("poisson", 30, "wave", "even", ["mean"]),
    ("bernoulli", 500, "ramp", "skewed", MEANS),
    ("bernoulli", 2000, "wave", "even", MEANS),
    ("overdispersed, as poisson", 500, "ramp", "even", MEANS),
    ("negative binomial", 500, "wave", "even", ["mean", "alpha"]),
    ("normal", 30, "wave", "even", ["mean", "sigma", "0.9 quantile"]),
    ("normal", 500, "ramp", "even", ["mean", "derivative", "difference", "shared"]),
    (
        "normal, changing sigma",
        500,
        "bump",
        "even",
        [*MEANS, "sigma", "0.9 quantile", "density at 0"],
    ),
    ("normal, changing sigma", 2000, "ramp", "skewed", [*MEANS, "sigma"]),
    ("student t", 500, "wave", "even", ["mean", "nu"]),
    ("gamma, changing shape", 500, "wave", "even", ["mean", "alpha"]),
    ("weibull", 500, "decay", "even", ["mean", "alpha", "0.9 quantile"]),
    ("quantile 0.9", 500, "wave", "even", ["mu"]),
    ("log-spline", 500, "wave", "even", ["0.9 quantile", "density at 0"]),
]


def band_and_truth(name, fit, truth_at, rng, x, y):
    at = SQUARE if x.ndim > 1 else AT
    if name == "derivative":
        slope = (truth_at(at + STEP).mean() - truth_at(at - STEP).mean()) / (2 * STEP)
        return fit.band("mu", derivative=1), slope
    if name == "difference":
        band = fit.band("mean", minus=fit.model.fit([0.275]))
        return band, truth_at(at).mean() - truth_at(np.array([0.275])).mean()
    if name == "shared":  # The effect of a treatment that is confounded with x.
        treated = 3 * x + rng.normal(0, 0.3, x.size)
        model = ll.LocalLikelihood(x, y + treated, regressors={"t": treated}, shared=["t"])
        return model.fit([0.5]).band("t"), 1.0
    arguments, truth = QUANTITIES[name]
    return fit.band(**arguments), truth(truth_at(at))


def simulate(kind, n, truth, design, names, repeats):
    """Return each quantity's coverage in percent, on average and at its worst target."""
    distribution, family, options = KINDS[kind]
    rng, found = np.random.default_rng([n, len(kind), len(truth)]), defaultdict(list)

    def truth_at(x):
        return distribution(TRUTHS[truth](x), x)

    for _ in range(repeats):
        x = draw_x(rng, n, design)
        y = truth_at(x).rvs(random_state=rng)
        fit = ll.LocalLikelihood(x, y, family, **options).fit(SQUARE if x.ndim > 1 else AT)
        for name in names:
            band, value = band_and_truth(name, fit, truth_at, rng, x, y)
            lower, upper = band.lower.values.ravel(), band.upper.values.ravel()
            covered = (lower <= value) & (value <= upper)
            covered[:] = covered.all() if "simultaneous" in name else covered
            found[name].append([covered, interval_score(lower, upper, value)])
    for name, results in found.items():
        covered, scores = np.swapaxes(results, 0, 1)
        yield {
            "data": f"{kind}, n = {n}, {truth}, {design}",
            "quantity": name,
            "coverage": round(100 * covered.mean(), 1),
            "worst target": round(100 * covered.mean(axis=0).min(), 1),
            "median score": float(f"{np.median(scores.mean(axis=1)):.3g}"),
            "mean score": float(f"{scores.mean():.3g}"),
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore", ll.FitWarning)  # A failed target counts as not covered.
    repeats, wanted = int(sys.argv[1]) if len(sys.argv) > 1 else 300, "".join(sys.argv[2:])
    with ll.options(progress=False):
        rows = [row for s in SETTINGS if wanted in str(s[:4]) for row in simulate(*s, repeats)]
    print(pd.DataFrame(rows).to_string(index=False))
