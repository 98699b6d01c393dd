"""A forest's bands on known truths in 8 columns; and its error beside a kernel's, in fewer.

Usage: python examples/simulations/forest_bands.py bands|columns [data sets]
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy import special
from truths import interval_score

import locallik_pm as ll

TRUTHS = {  # Each has a spread of about 1. The first is Friedman's (1991).
    "Friedman": lambda a, b, c, d, e, *_: (
        (10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e - 14) / 5
    ),
    "plane": lambda *x: 1.2 * (sum(x) - 4),
    "waves": lambda a, b, c, *_: np.sin(6 * a) + np.cos(5 * b) + (c - 0.5),
    "steps": lambda a, b, c, *_: (
        2 * special.expit(20 * (a - 0.4)) * (1 + 0.5 * np.tanh(9 * (b - c))) - 1
    ),
    "bump": lambda a, b, c, d, *_: 4 * np.exp(-4 * sum((x - 0.5) ** 2 for x in (a, b, c, d))) - 1,
}
SETTINGS = [
    *((truth, "normal", rows) for truth in TRUTHS for rows in (400, 2500)),
    *(
        (truth, family, 1500)
        for truth in ("Friedman", "waves")
        for family in ("poisson", "bernoulli")
    ),
]


def assess(truth, family, rows, seed, columns=8, kernel=None):
    """Return figures on the link scale, at 200 new rows. Columns that are not given are at 0.5."""
    rng = np.random.default_rng(seed)
    x = np.where(np.arange(8) < columns, rng.random((rows + 200, 8)), 0.5)
    eta, start = TRUTHS[truth](*x.T), time.perf_counter()
    y, link = {
        "normal": (rng.normal(eta, 0.5), np.positive),
        "poisson": (rng.poisson(np.exp(eta)), np.log),
        "bernoulli": (rng.logistic(eta) > 0, special.logit),
    }[family]
    fit = ll.LocalLikelihood(x[:rows, :columns], y[:rows], family, kernel=kernel).fit(
        x[rows:, :columns]
    )
    (lower, estimate, upper), eta = link(fit.band("mean").to_dataarray().values), eta[rows:]
    return {
        "RMSE": np.sqrt(np.mean((estimate - eta) ** 2)),
        "covers": 100 * np.mean((lower <= eta) & (eta <= upper)),
        "score": interval_score(lower, upper, eta).mean(),
        "sigma": fit.params["sigma"].median().item() if family == "normal" else np.nan,
        "seconds": time.perf_counter() - start,
    }


def averaged(setting, repeats, **keywords):
    return pd.DataFrame(assess(*setting, seed, **keywords) for seed in range(repeats)).mean()


if __name__ == "__main__":
    repeats = int([*sys.argv, 10][2])
    with ll.options(progress=False, threads=1):
        for setting in SETTINGS if sys.argv[1] == "bands" else ():
            print(setting, averaged(setting, repeats).round(2).to_dict(), flush=True)
        for columns in (2, 3, 4, 5) if sys.argv[1] == "columns" else ():
            for truth in TRUTHS:
                forest, kernel = (
                    averaged((truth, "normal", 600), repeats, columns=columns, kernel=k)
                    for k in ("forest", "tricube")
                )
                print(
                    columns,
                    truth,
                    (forest / kernel)[["RMSE", "seconds"]].round(2).to_dict(),
                    flush=True,
                )
