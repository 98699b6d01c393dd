"""Constants for some predictors, with everything else held at each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, thinned
from locallik_pm.base.status import NOT_CONVERGED, OK, UNBOUNDED
from locallik_pm.engine.run import Job, solve
from locallik_pm.engine.start import start_near
from locallik_pm.families.prior import Prior
from locallik_pm.fitting.leave_out import RowFits
from locallik_pm.problems.local import Arranged, LocalProblem
from locallik_pm.problems.observations import Observations
from locallik_pm.problems.terms import Local, Shared
from locallik_pm.smoothing.geometry import Geometry, Smoothing

GREATEST_LEVERAGE = 0.8  # Beyond it, the other rows reach a row only by extrapolation.
# No residual: the solver's error, as a share of the location's range; or rounding, of its size.
SOLVER_ERROR, ROUNDING = 1e-8, 1e-13
MOST_ROWS = 20_000  # They put a log scale within a hundredth.


def telling_rows(observations: Observations, fits: RowFits) -> Ints:
    """Return the rows that inform shared values.

    A row that the others reach only by extrapolation would pass its fit's error off as noise. It
    stays where its y gives it that leverage, as among a hurdle's zeros, or events would seem rarer.
    """
    values = observations.function_in([0])(*fits.eta, *observations.columns)[0]
    fitted = (fits.status == OK) & (values > -np.inf)
    is_by_y = bool(observations.rare_events) or (fits.leverage[fitted] == 0).any()
    reached = fitted & ((fits.leverage < GREATEST_LEVERAGE) | is_by_y)
    return np.flatnonzero(reached if 2 * reached.sum() > fitted.sum() else fitted)


def enough_of(observations: Observations, rows: Ints) -> Ints:
    """Return as many of the rows as constants need, if they only set limits or score a candidate.

    Where the support has an end that moves, a sample's might leave a row out.
    """
    return rows if observations.likelihood.family.ends else rows[:: rows.size // MOST_ROWS + 1]


def failure(status: int, count: int) -> Shared:
    """Return so many shared values that have no estimate."""
    matrix = np.full((count, count), np.nan)
    return Shared(status, np.full(count, np.nan), matrix, matrix, np.zeros(count), False)


def fit_constants(
    observations: Observations,
    rows: Ints,
    which: list[int],
    offsets: Any,
    prior: Prior | None,
    near: Floats | None = None,
) -> Shared:
    """Fit the predictors `which` to some rows. `offsets` has a value for every row.

    Values that are known to be `near` spare the search for a start.
    """
    count = len(which)
    if not rows.size:
        return failure(NOT_CONVERGED, count)
    together = replace(observations.take(rows), regressors=np.empty((0, rows.size)))
    geometry = Geometry.on_line(np.zeros(rows.size), together.weights)
    arranged = Arranged(together, geometry, {j: values[rows] for j, values in offsets.items()})
    term = Local(tuple(which), (0,) * count, Smoothing(span=np.inf))
    pooled = LocalProblem(arranged, term, prior=prior)
    if near is not None:
        start_near(pooled, near)
    if 0 not in which and _lacks_noise(pooled):
        return failure(UNBOUNDED, count)
    solved = solve(pooled, np.zeros((1, 1)), Job(chosen=pooled.levels))
    if solved.status[0] != OK:
        return failure(solved.status[0], count)
    return Shared(OK, solved.coef[0], solved.inverse[0], solved.inverse[0], np.zeros(count), False)


def _lacks_noise(problem: LocalProblem) -> bool:
    """Tell whether the location passes through every row, so that a scale would collapse."""
    if problem.likelihood.family.support.discrete or problem.prior:
        return False
    rows = thinned(np.arange(problem.size))
    eta = problem.predictors(np.zeros((rows.size, problem.levels.size)), rows)
    [score], [[information]] = problem.observations.derivatives(eta, [0], rows)
    size = abs(eta[0]).max() + problem.likelihood.unit_free[0]
    return bool(
        (abs(score) <= information * (SOLVER_ERROR * np.ptp(eta[0]) + ROUNDING * size)).all()
        and information.all()
    )
