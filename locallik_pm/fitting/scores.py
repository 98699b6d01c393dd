"""The rows' log-likelihood at their fits: exactly, as a search needs it, or over a stream."""

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.status import INVALID, OK
from locallik_pm.fitting.influence import Influences
from locallik_pm.fitting.leave_out import RowFits
from locallik_pm.fitting.runs import runs_of
from locallik_pm.fitting.streaming.histogram import histogram_of, on_histogram
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.observations import Observations


def log_scores(observations: Observations, fits: RowFits) -> tuple[Floats, Ints]:
    """Return each row's log-likelihood, -inf where it has no fit, and the statuses."""
    return _with_statuses(observations.log_likelihood(fits.eta), fits)


def rough_scores(problem: LocalProblem, fits: RowFits) -> tuple[Floats, Ints]:
    """Return the same, as nearly as a search needs."""
    if runs := runs_of(problem):
        return _with_statuses(runs.near(problem, fits.eta), fits)
    return log_scores(problem.observations, fits)


def _with_statuses(scores: Floats, fits: RowFits) -> tuple[Floats, Ints]:
    status = np.where((fits.status == OK) & ~(scores > -np.inf), INVALID, fits.status)
    return np.where(status == OK, scores, -np.inf), status


def pooled_score(problem: LocalProblem) -> tuple[int, float, float]:
    """Return about how many of a stream's rows are fitted, their score left out, and the df.

    Each row's leverage is so slight that its loss is linear in its weight.
    """
    pooled = on_histogram(problem)
    weights, (points, which) = pooled.geometry.weights, pooled.geometry.distinct
    fitted = Influences(pooled, pooled.levels).own(points, leave_out=False)
    eta = pooled.predictors(fitted.levels[which], slice(None))
    score, hessian = pooled.observations.derivatives(eta, problem.term.predictors)
    leverage = np.einsum("abr,rba->r", hessian, fitted.influence[which])
    loss = np.einsum("ar,rab,br->r", score, fitted.influence[which], score)
    each = weights.each * pooled.observations.evaluate(eta)[0] - weights.squares * loss
    good = np.isfinite(each) & ~histogram_of(problem).isolated
    rows = problem.size / weights.each.sum()
    return (
        round(rows * weights.each[good].sum()),
        rows * each[good].sum(),
        weights.squares[good] @ leverage[good] * rows,
    )
