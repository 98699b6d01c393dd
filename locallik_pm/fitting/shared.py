"""Parameters with one value for all x, estimated so that every row counts once."""

from dataclasses import replace

import numpy as np

from locallik_pm.base.arrays import Ints
from locallik_pm.base.status import NOT_CONVERGED, OK
from locallik_pm.engine.run import Job, solve
from locallik_pm.engine.start import starting_point
from locallik_pm.fitting.leave_out import RowFits, fit_rows, log_scores
from locallik_pm.problems.problem import Problem, Shared
from locallik_pm.smoothing.geometry import Geometry, Smoothing

ROUNDS, TOLERANCE = 30, 1e-3  # The tolerance is in standard errors.
GREATEST_LEVERAGE = 0.8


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
        return problem, fit_rows(problem, leave_out=True)
    if problem.shared is None or problem.shared.status != OK:
        problem = replace(problem, shared=None)
        start = starting_point(problem)[0][which]
        problem = replace(problem, shared=Shared(OK, start, *np.zeros((2, len(which), len(which)))))
    for _ in range(rounds):
        fits, before = fit_rows(problem, leave_out=True), problem.shared
        found = _given_the_rest(problem, fits)
        problem = replace(problem, shared=found)
        fits.eta[which] = found.values[:, None]
        if found.status != OK:
            fits.status[fits.status == OK] = found.status
            break
        assert before is not None
        if ((found.values - before.values) ** 2 < TOLERANCE**2 * np.diag(found.inverse)).all():
            break
    return problem, fits


def telling_rows(problem: Problem, fits: RowFits) -> Ints:
    """Return the rows that inform shared values.

    A row that the others reach only by extrapolation would pass its fit's error off as noise.
    """
    fitted = log_scores(problem, fits)[1] == OK
    reached = fitted & (fits.leverage < GREATEST_LEVERAGE)
    return np.flatnonzero(reached if 2 * reached.sum() > fitted.sum() else fitted)


def _given_the_rest(problem: Problem, fits: RowFits) -> Shared:
    """Fit constants for the shared predictors, with the others as offsets."""
    which, observations = problem.shared_predictors, problem.observations
    rows = telling_rows(problem, fits)
    if not rows.size:
        status = int(fits.status.max()) or NOT_CONVERGED
        return Shared(
            status, np.full(len(which), np.nan), *np.full((2, len(which), len(which)), np.nan)
        )
    weight = problem.geometry.weight
    geometry = Geometry.on_line(np.zeros(rows.size), weight[rows] if weight.size else weight)
    offsets = {j: eta[rows] for j, eta in enumerate(fits.eta) if j not in which}
    together = observations.rows_at(geometry, rows)
    pooled = Problem(
        replace(together, offsets=offsets, regressors=together.regressors[:0]),
        Smoothing(span=np.inf),
        tuple(0 if j in which else -1 for j in range(len(problem.degrees))),
        prior=problem.prior,
    )
    solved = solve(pooled, np.zeros((1, 1)), Job(chosen=pooled.constants, covariance="robust"))
    return Shared(solved.status[0], solved.coef[0], solved.inverse[0], solved.covariance[0])
