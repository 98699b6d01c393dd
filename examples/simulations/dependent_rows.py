"""Coverage on dependent rows, and what looking for correlation costs independent ones.

Usage: python examples/simulations/dependent_rows.py series|awkward|groups|independent [data sets]
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from dependent_data import (
    NOISES,
    SHAPES,
    TARGETS,
    TRENDS,
    awkward_series,
    grouped,
    independent,
    series,
)
from truths import interval_score

import locallik_pm as ll

SIZES = (200, 1000, 5000)


def assess(model, trend, at=TARGETS):
    """Return one data set's figures for the mean, on the link scale."""
    fit, is_counts = model.fit(at), model.family.name == "poisson"
    truth, link = TRENDS[trend](at) + 1.5 * is_counts, np.log if is_counts else np.positive
    lower, estimate, upper = link(fit.band("mean").to_dataarray().values)
    below, _, above = link(fit.band("mean", simultaneous=True).to_dataarray().values)
    return {
        "covers": 100 * np.mean((lower <= truth) & (truth <= upper)),
        "simultaneous": 100 * np.all((below <= truth) & (truth <= above)),
        "RMSE": np.sqrt(np.mean((estimate - truth) ** 2)),
        "score": interval_score(lower, upper, truth).mean(),
        "found": 100 * (model.serial != 0),
        "lag one": model.serial,
    }


def of_series(trend, kind, size, seed):
    return assess(ll.LocalLikelihood(*series(trend, kind, size, seed)), trend)


def of_awkward(kind, size, seed):
    x, y, keywords = awkward_series(kind, size, seed)
    return assess(ll.LocalLikelihood(x, y, **keywords), "wave")


def of_groups(groups, design, kind, seed):
    x, y, labels = grouped(groups, design, kind, seed)
    model = ll.LocalLikelihood(x, y, "poisson" if kind == "counts" else "normal", groups=labels)
    return assess(model, "wave", np.linspace(x.min(), x.max(), TARGETS.size))


def of_independent(kind, size, seed):
    x, y, truth, family = independent(kind, size, seed)

    def error(model):
        return np.sqrt(np.nanmean((model.fit(x).mean().values - truth) ** 2))

    model = ll.LocalLikelihood(x, y, family)
    own = error(model)
    plain = error(ll.LocalLikelihood(x, y, family, serial=False)) if model.serial else own
    return {"found": 100 * (model.serial != 0), "RMSE": own, "RMSE, serial=False": plain}


STUDIES = {
    "series": (
        of_series,
        [
            *product(["line", "wave", "ramp"], ["AR 0.3", "AR 0.6", "AR 0.8"], SIZES[:1]),
            *product(["wave"], ["AR 0.3", "AR 0.6", "AR 0.8"], SIZES[1:]),
            *product(["wave"], list(NOISES)[4:], SIZES[:2]),
        ],
    ),
    "awkward": (
        of_awkward,
        [
            *product(["counts"], SIZES),
            *product(["missing", "uneven", "crowded", "x at random", "season"], SIZES[:2]),
        ],
    ),
    "groups": (
        of_groups,
        [
            *product([10, 40, 1000], ["within", "between", "both"], ["levels"]),
            *product([10, 40], ["within"], ["slopes", "counts"]),
        ],
    ),
    "independent": (of_independent, [*product([*TRENDS, *SHAPES], SIZES[:2])]),
}


if __name__ == "__main__":
    (figures, settings), repeats = STUDIES[sys.argv[1]], int([*sys.argv, 300][2])
    with ll.options(progress=False, threads=1):
        for setting in settings:
            means = pd.DataFrame(figures(*setting, seed) for seed in range(repeats)).mean()
            print(setting, means.round(4).to_dict(), flush=True)
