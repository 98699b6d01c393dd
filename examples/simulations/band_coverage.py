"""How often nominal 95% bands contain the truth.

Usage: python examples/simulations/band_coverage.py [data sets] [span]

Without a span, each data set gets its own automatic one.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import locallik_pm as ll

TRUTHS = {
    "wave": lambda x: np.sin(2 * np.pi * x),
    "bump": lambda x: 1.5 * np.exp(-(((x - 0.5) / 0.15) ** 2)) + x - 1,
    "ramp": lambda x: 2 * special.expit(10 * (x - 0.4)) - 1,
    "surface": lambda x: np.sin(np.pi * x[:, 0]) * np.cos(np.pi * x[:, 1]),
}
SETTINGS = [
    ("poisson", 500, "wave", "even"),
    ("poisson", 2000, "bump", "skewed"),
    ("bernoulli", 500, "ramp", "skewed"),
    ("bernoulli", 500, "wave", "even"),
    ("bernoulli", 2000, "wave", "even"),
    ("normal", 500, "bump", "even"),
    ("normal", 2000, "ramp", "skewed"),
    ("overdispersed", 500, "ramp", "even"),
    ("overdispersed", 2000, "wave", "skewed"),
    ("poisson", 500, "surface", "even"),
]


def draw_x(rng, n, truth, design):
    if truth == "surface":
        return rng.random((n, 2))
    # A third of a skewed design is even, so that its thin end still has rows.
    return np.where((design == "even") | (rng.random(n) < 1 / 3), rng.random(n), rng.beta(2, 5, n))


def targets(truth):
    if truth == "surface":
        return np.mgrid[0:1:5j, 0:1:5j].reshape(2, -1).T
    return np.linspace(0, 1, 21)


def true_distribution(kind, truth, x):
    signal = TRUTHS[truth](x)
    if kind == "bernoulli":
        return stats.bernoulli(special.expit(1.2 * signal))
    if kind == "normal":
        return stats.norm(signal, 0.3 * np.exp(0.8 * x))
    mean = np.exp(1.2 + 0.8 * signal)
    return stats.poisson(mean) if kind == "poisson" else stats.nbinom(2, 2 / (2 + mean))


def covers(band, truth):
    return ((band.lower <= truth) & (truth <= band.upper)).values


def simulate(kind, n, truth, design, repeats, span=None):
    """Return coverage in percent, and the default band's width against the plain HC3 band's."""
    rng, at = np.random.default_rng([n, len(kind), len(truth)]), targets(truth)
    family = "poisson" if kind == "overdispersed" else kind
    there = true_distribution(kind, truth, at)
    y_value = {"poisson": 3, "bernoulli": 1, "normal": 0.0}.get(kind)
    pointwise, together, density, widths = [], [], [], []
    for _ in range(repeats):
        x = draw_x(rng, n, truth, design)
        y = true_distribution(kind, truth, x).rvs(random_state=rng)
        fit = ll.LocalLikelihood(x, y, family, span=span).fit(at)
        pointwise.append(covers(fit.band("mean"), there.mean()))
        together.append(covers(fit.band("mean", simultaneous=True), there.mean()).all())
        errors = [next(iter(fit.standard_errors(c).values())).values for c in ("default", "hc3")]
        widths.append(np.nanmean(errors[0] / errors[1]))
        if y_value is not None:
            value = (there.pdf if kind == "normal" else there.pmf)(y_value)[:, None]
            bands = (fit.band("pdf", y=y_value, simultaneous=joint) for joint in (False, True))
            density.append([covers(band, value)[:, 0] for band in bands])
    result = {
        "pointwise": 100 * np.mean(pointwise),
        "worst": 100 * np.mean(pointwise, axis=0).min(),
        "simultaneous": 100 * np.mean(together),
        "width": np.mean(widths),
    }
    if density:
        alone, joint = np.moveaxis(density, 1, 0)
        result["pdf"], result["pdf worst"] = 100 * alone.mean(), 100 * alone.mean(axis=0).min()
        result["pdf simultaneous"] = 100 * joint.all(axis=1).mean()
    return result


if __name__ == "__main__":
    warnings.simplefilter("ignore", ll.FitWarning)  # A failed target counts as not covered.
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    span = float(sys.argv[2]) if len(sys.argv) > 2 else None
    rows = {setting: simulate(*setting, repeats, span) for setting in SETTINGS}
    print(pd.DataFrame(rows).T.round(2).to_string())
