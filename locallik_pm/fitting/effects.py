"""Design effects: how many times as variable a smooth is as it would be on independent rows."""

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.engine.dependent import series
from locallik_pm.problems.local import LocalProblem

PLACES = np.arange(0.1, 1, 0.2)  # Shares of the way through the rows, at which windows are read.
WELL_SHOWN = 0.25  # A fit's variance, as a share of the noise's.
MOST_ABSORBED = 0.95  # The share of the noise that a fit is taken to follow, at most.


def typical_rows(problem: LocalProblem) -> Ints:
    """Return a few rows whose windows stand for all."""
    return (PLACES * problem.size).astype(int)


def design_effects(problem: LocalProblem) -> Floats:
    """Return those on each predictor's leverage, and on its slopes, which tell of its shape."""
    effects = np.ones((2, len(problem.term.predictors)))
    points = problem.geometry.points[typical_rows(problem)]
    for k, j in enumerate(problem.term.predictors):
        if problem.correlations.get(j):
            basis = series.basis_of(problem, j)
            chosen = np.flatnonzero((basis.powers.sum(axis=1) <= 1) & (basis.regressor < 0))
            found = series.of_windows(problem, j, np.r_[chosen, series.OWN_ROW], points)
            level, *slopes, _ = found.effects.mean(axis=0)
            # The leverage grows as the fit's covariance with its own row. A few rows show that
            # well only where the fit follows much of the noise; elsewhere its variance will do.
            plain = found.plain[:, 0, -1].mean()
            variance, *_, shared = found.dependent[:, 0].mean(axis=0)
            weight = min(variance / WELL_SHOWN, 1.0) if plain > 0 else 0.0
            effects[0, k] = level + (weight and weight * (shared / plain - level))
            effects[1, k] = np.mean(slopes or level)
    return effects


def with_neighbours(leverage: Floats, effect: Floats) -> Floats:
    """Return the share of a row's noise that its fit follows, by the row and by those like it."""
    return np.maximum(np.minimum(leverage * effect, MOST_ABSORBED), leverage * (effect > 1))
