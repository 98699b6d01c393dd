"""Each row's fit with and without itself: one Newton step, or a refit where the row matters.

The step is Pregibon's (1981) deletion diagnostic, in a window.
"""

from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, in_pieces
from locallik_pm.base.status import INVALID, OK
from locallik_pm.engine.leverage import without_own_row
from locallik_pm.engine.run import Job, solve
from locallik_pm.fitting.influence import Influences
from locallik_pm.fitting.streaming.histogram import histogram_of, on_histogram
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.observations import Observations
from locallik_pm.smoothing.basis import to_predictors
from locallik_pm.smoothing.windows import call_kernel

# One step is not trusted beyond this change in a row's log-likelihood, or this leverage.
GREATEST_CHANGE, GREATEST_LEVERAGE = 0.05, 0.3
WIDEST_PIECE = 128  # Numbers a row, beyond which pieces would be too short to repay their calls.


class RowFits(NamedTuple):
    """The fit at each row."""

    status: Ints
    eta: Floats  # Shaped (predictor, row), with all the terms.
    leverage: Floats


def fit_rows(problem: LocalProblem, leave_out: bool) -> RowFits:
    """Fit at every row's own x, in the geometry's order.

    With `leave_out`, that row takes no part in the fit. Rows that tie with it stay in.
    """
    levels, local = problem.levels, np.array(problem.term.predictors)
    points, which = problem.geometry.distinct
    fitted = Influences(problem, levels).own(points, leave_out)
    status = fitted.status[which].copy()
    eta = np.empty((len(problem.likelihood.eta), status.size))
    leverage = np.empty(status.size)
    trusted = np.ones(status.size, bool)
    peak, weight = _kernel_peak(problem), problem.geometry.weights.own
    for rows in in_pieces(status.size, min(levels.size**2, WIDEST_PIECE)):
        at = rows if isinstance(which, slice) else which[rows]
        eta[:, rows] = problem.predictors(fitted.levels[at], rows)
        influence = _on_predictors(problem, fitted.influence[at], rows) * (peak * weight[rows])
        score, hessian = problem.observations.derivatives(eta[:, rows], local, rows)
        hat = np.einsum("abr,bcr->acr", hessian, influence)
        leverage[rows] = np.einsum("aar->r", hat)
        if leave_out:
            with np.errstate(all="ignore"):
                shift = np.einsum("abr,br->ar", influence, without_own_row(hat, score))
                change = np.einsum("ar,ar->r", score, shift)
            eta[local, rows] -= shift
            slight = abs(leverage[rows]) < GREATEST_LEVERAGE * np.sqrt(local.size)
            trusted[rows] = slight & (abs(change) < GREATEST_CHANGE)
    again = np.flatnonzero(~trusted & (status == OK))
    if again.size:
        refit = solve(problem, problem.geometry.points[again], Job(skip=again, leave_out=True))
        status[again] = refit.status
        eta[:, again] = problem.predictors(refit.coef[:, levels], again)
    return RowFits(status, eta, leverage)


def pooled_score(problem: LocalProblem) -> tuple[int, float]:
    """Return about how many of a stream's rows are fitted, and their total score, each left out.

    Each row's leverage is so slight that its loss is linear in its weight.
    """
    pooled = on_histogram(problem)
    weights, (points, which) = pooled.geometry.weights, pooled.geometry.distinct
    fitted = Influences(pooled, pooled.levels).own(points, leave_out=False)
    outputs = pooled.observations.evaluate(pooled.predictors(fitted.levels[which], slice(None)))
    score = outputs[1 + np.array(problem.term.predictors)]
    loss = np.einsum("ar,rab,br->r", score, fitted.influence[which], score)
    each = weights.each * outputs[0] - weights.squares * loss
    good = np.isfinite(each) & ~histogram_of(problem).isolated
    rows = problem.size / weights.each.sum()
    return round(rows * weights.each[good].sum()), rows * each[good].sum()


def _on_predictors(problem: LocalProblem, influence: Floats, rows: slice) -> Floats:
    """Carry an influence on the levels over to the term's predictors, with the rows last."""
    influence, regressors = influence.transpose(1, 2, 0), problem.observations.regressors[:, rows]
    for _ in range(2 if len(regressors) else 0):  # Once for each side.
        summed = to_predictors(problem.basis, problem.levels, influence, regressors)
        influence = np.stack([summed[j] for j in problem.term.predictors], axis=1)
    return np.ascontiguousarray(influence)


def _kernel_peak(problem: LocalProblem) -> float:
    kernel, origin = problem.smoothing.kernel, np.zeros((1, len(problem.geometry.columns)))
    return call_kernel(kernel, origin)[0] if callable(kernel) else 1.0


def log_scores(observations: Observations, fits: RowFits) -> tuple[Floats, Ints]:
    """Return each row's log-likelihood, -inf where it has no fit, and the statuses."""
    scores = observations.log_likelihood(fits.eta)
    status = np.where((fits.status == OK) & ~(scores > -np.inf), INVALID, fits.status)
    return np.where(status == OK, scores, -np.inf), status
