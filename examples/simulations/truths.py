"""Curves and designs that the simulations share, and how a band is scored."""

import numpy as np
from scipy import special

TRUTHS = {
    "wave": lambda x: np.sin(2 * np.pi * x),
    "bump": lambda x: 1.5 * np.exp(-(((x - 0.5) / 0.15) ** 2)) + x - 1,
    "ramp": lambda x: 2 * special.expit(10 * (x - 0.4)) - 1,
    "line": lambda x: 2 * x - 1,
    "flat": lambda x: 0 * x,
    "root": lambda x: 2.5 * np.sqrt(x + 0.02) - 1.5,
    "fast": lambda x: np.sin(6 * np.pi * x),
    "bowl": lambda x: 4 * (x - 0.4) ** 2 - 0.5,
    "decay": lambda x: 2 * np.exp(-4 * x) - 0.7,
    "peaks": lambda x: (2e5 * x**11 * (1 - x) ** 6 + 1e4 * x**3 * (1 - x) ** 10) / 4 - 1,
    "surface": lambda x: np.sin(np.pi * x[:, 0]) * np.cos(np.pi * x[:, 1]),
}


def draw_x(rng, n, design):
    if design == "square":
        return rng.random((n, 2))
    # A third of a skewed design is even, so that its thin end still has rows.
    return np.where((design == "even") | (rng.random(n) < 1 / 3), rng.random(n), rng.beta(2, 5, n))


def interval_score(lower, upper, truth):
    """Return a 95% band's width, plus 40 times the distance by which it misses the truth."""
    return upper - lower + 40 * (np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0))
