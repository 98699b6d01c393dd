"""Parameters with one value for all x, estimated so that every row counts once."""

from dataclasses import replace

import numpy as np

from locallik_pm.base.arrays import Ints
from locallik_pm.base.status import NOT_CONVERGED, OK
from locallik_pm.engine.run import Job, solve
from locallik_pm.engine.start import starting_point
from locallik_pm.fitting.leave_out import RowFits, fit_rows, log_scores
from locallik_pm.problems.local import Arranged, LocalProblem
from locallik_pm.problems.observations import Observations
from locallik_pm.problems.problem import Problem
from locallik_pm.problems.terms import Local, Shared
from locallik_pm.smoothing.geometry import Geometry, Smoothing

ROUNDS, TOLERANCE = 30, 1e-3  # The tolerance is in standard errors.
GREATEST_LEVERAGE = 0.8  # Beyond it, the other rows reach a row only by extrapolation.


def with_shared(problem: Problem, rounds: int = ROUNDS) -> Problem:
    """Return the problem with its shared values, if it has any, estimated."""
    return settle_shared(problem, rounds)[0] if problem.shared_predictors else problem


def settle_shared(problem: Problem, rounds: int) -> tuple[Problem, RowFits]:
    """Return the problem with its shared values estimated, and the rows' leave-one-out fits.

    The local polynomials and the shared values are fitted in turn. The latter see each row's
    leave-one-out predictors: its own fit would make the row look closer to the curve than it is.
    """
    which = problem.shared_predictors
    if not which:
        return problem, fit_rows(problem.main, leave_out=True)
    found = problem.shared
    if found is None or found.status != OK:
        start = starting_point(replace(problem, shared=None).main)[0][which]
        found = Shared(OK, start, *np.zeros((2, len(which), len(which))))
    for _ in range(rounds):
        before, local = found, replace(problem, shared=found).main
        fits = fit_rows(local, leave_out=True)
        found = _given_the_rest(local, which, fits)
        fits.eta[which] = found.values[:, None]
        if found.status != OK:
            fits.status[fits.status == OK] = found.status
            break
        if ((found.values - before.values) ** 2 < TOLERANCE**2 * np.diag(found.inverse)).all():
            break
    return replace(problem, shared=found), fits


def telling_rows(observations: Observations, fits: RowFits) -> Ints:
    """Return the rows that inform shared values.

    A row that the others reach only by extrapolation would pass its fit's error off as noise.
    """
    fitted = log_scores(observations, fits)[1] == OK
    reached = fitted & (fits.leverage < GREATEST_LEVERAGE)
    return np.flatnonzero(reached if 2 * reached.sum() > fitted.sum() else fitted)


def _given_the_rest(problem: LocalProblem, which: list[int], fits: RowFits) -> Shared:
    """Fit constants for some predictors, with the others as offsets."""
    rows, count = telling_rows(problem.observations, fits), len(which)
    if not rows.size:
        status = int(fits.status.max()) or NOT_CONVERGED
        return Shared(status, np.full(count, np.nan), *np.full((2, count, count), np.nan))
    together = replace(problem.observations.take(rows), regressors=np.empty((0, rows.size)))
    geometry = Geometry.on_line(np.zeros(rows.size), together.weights)
    offsets = {j: eta[rows] for j, eta in enumerate(fits.eta) if j not in which}
    term = Local(tuple(which), (0,) * count, Smoothing(span=np.inf))
    pooled = LocalProblem(Arranged(together, geometry, offsets), term, prior=problem.prior)
    solved = solve(pooled, np.zeros((1, 1)), Job(chosen=pooled.levels, covariance="robust"))
    return Shared(solved.status[0], solved.coef[0], solved.inverse[0], solved.covariance[0])
