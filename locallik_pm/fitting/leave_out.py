"""Each row's fit with and without itself: one Newton step, or a refit where the row matters.

The step is Pregibon's (1981) deletion diagnostic, in a window.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, in_pieces
from locallik_pm.base.status import OK, RANK_DEFICIENT
from locallik_pm.engine.dependent.clusters import UNBIASED, WHOLE
from locallik_pm.engine.leverage import without_own_row
from locallik_pm.engine.run import Job
from locallik_pm.fitting import groups
from locallik_pm.fitting.effects import MOST_ABSORBED, design_effects, with_neighbours
from locallik_pm.fitting.fallback import solve_soundly
from locallik_pm.fitting.influence import Influences
from locallik_pm.fitting.runs import on_pooled_runs, runs_of
from locallik_pm.problems.local import LocalProblem
from locallik_pm.smoothing.basis import to_predictors
from locallik_pm.smoothing.forest import own_shares
from locallik_pm.smoothing.windows import call_kernel

# One step is not trusted beyond this change in a row's log-likelihood, or this leverage.
GREATEST_CHANGE, CHANGE_IF_ROUGH, GREATEST_LEVERAGE = 0.05, 0.2, 0.3
INTERPOLATED = 0.9  # A row of this leverage has no residual to speak of.
LONGEST_STEP = 1.0  # On a logarithm's scale, beyond which one step says little.
LONGEST_FOR_GROUP = 3.0  # The same, where a step is all that there is.
SLIGHTEST = 1e-12  # A leverage, as a divisor.
MANY_GROUPS = 300  # A fit then follows too little of any one to matter to a scale.
WIDEST_PIECE = 128  # Numbers a row, beyond which pieces would be too short to repay their calls.


class RowFits(NamedTuple):
    """The fit at each row."""

    status: Ints
    eta: Floats  # Shaped (predictor, row), with all the terms.
    leverage: Floats


class _Steps(NamedTuple):
    fits: RowFits
    step: Floats  # That leaving each row out takes back.
    change: Floats  # In its log-likelihood.
    shares: Floats  # Each predictor's, of the leverage.


def fit_rows(problem: LocalProblem, leave_out: bool) -> RowFits:
    """Fit at every row's own x, in the geometry's order.

    With `leave_out`, that row takes no part in the fit, and nor does its group. Rows that tie with
    it stay in. Under serial correlation, what its neighbours know of its noise goes too.
    """
    if leave_out and problem.smoothing.forest:
        return out_of_bag(problem, np.arange(problem.size))
    if leave_out and problem.is_grouped:
        return without_groups(problem, groups.FINE)
    (status, fitted, leverage), step, change, shares = _with_steps(problem, leave_out)
    if not leave_out:
        return RowFits(status, fitted, leverage)
    local, is_dependent = list(problem.term.predictors), problem.is_dependent
    eta = fitted.copy() if is_dependent else fitted
    eta[local] -= step
    slight = abs(leverage) < GREATEST_LEVERAGE * np.sqrt(len(step))
    greatest = CHANGE_IF_ROUGH * np.sqrt(len(step)) if problem.rough else GREATEST_CHANGE
    again = np.flatnonzero(~(slight & (abs(change) < greatest)) & (status == OK))
    if again.size:
        status[again], eta[:, again], _ = out_of_bag(problem, again)
    if is_dependent:
        further = (fitted[local] - eta[local]) * towards_fresh(*_usual_leverages(problem, shares))
        # The squares of the residuals that a fit leaves are hardly correlated, so a scale stays.
        further[~np.isin(local, problem.likelihood.blocks[0].predictors)] = 0.0
        eta[local] -= _shortened(problem, further, LONGEST_STEP)
    return RowFits(status, eta, leverage)


def out_of_bag(problem: LocalProblem, rows: Ints, points: Floats | None = None) -> RowFits:
    """Fit without each of some rows: at its own x, or else at other `points`.

    A forest then uses only the trees that were grown without that row.
    """
    points = problem.geometry.points[rows] if points is None else points
    job = Job(skip=rows, chosen=problem.levels, leave_out=True)
    solved = solve_soundly(problem, points, job)[0]
    eta = problem.predictors(solved.coef[:, problem.levels], rows)
    return RowFits(solved.status, eta, np.zeros(rows.size))


def without_groups(problem: LocalProblem, nodes: int) -> RowFits:
    """Fit at every row without its group, from so many nodes across a window."""
    status, eta, leverage = fit_rows(problem, leave_out=False)
    step = groups.steps_for_groups(problem, eta, WHOLE, nodes)
    status[(status == OK) & np.isnan(step).any(axis=0)] = RANK_DEFICIENT
    eta[list(problem.term.predictors)] -= _shortened(problem, step, LONGEST_FOR_GROUP)
    return RowFits(status, eta, leverage)


def _shortened(problem: LocalProblem, step: Floats, longest: float) -> Floats:
    is_logarithm = problem.likelihood.unit_free[list(problem.term.predictors), None]
    return np.where(is_logarithm, step.clip(-longest, longest), step)


def _usual_leverages(problem: LocalProblem, shares: Floats) -> tuple[Floats, Floats]:
    """Return each predictor's at a usual row: alone, and with the rows that share its noise."""
    own = np.median(np.nan_to_num(shares), axis=1, keepdims=True).clip(SLIGHTEST, MOST_ABSORBED)
    return own, with_neighbours(own, design_effects(problem)[0, :, None])


def _with_neighbours(problem: LocalProblem, shares: Floats, step: Floats) -> tuple[Floats, Floats]:
    """Return each predictor's leverage and step, counting the rows that share a row's noise."""
    (usual, whole), own = _usual_leverages(problem, shares), np.clip(shares, 0, 1)
    # The odds of following the noise grow alike at every row, so an edge's never reach infinity.
    factor = whole / usual * (1 - usual) / (1 - whole)
    return own * factor / (1 + own * (factor - 1)), step * factor


def towards_fresh(usual: Floats, whole: Floats) -> Floats:
    """Return the further share of its step that gives a residual the variance of a fresh one.

    A fit that follows a share w of the noise leaves about 1 - w of it, and misses fresh noise by
    1 + w. That share is `usual` on independent rows, and `whole` on these.
    """
    return (np.sqrt((1 + whole) / (1 - whole) * (1 - usual) / (1 + usual)) - 1) / usual


def fit_halfway(problem: LocalProblem) -> tuple[RowFits, Floats]:
    """Return the fits with every row in, and predictors about halfway to those without it.

    A row looks too close to its own fit, and too far from the others'. In between, a normal
    residual is r / √(1 - leverage), whose variance is the noise's: a scale is fitted to that, in
    the spirit of restricted maximum likelihood.
    """
    if problem.smoothing.forest:  # Its trees have followed the row too, by more than a step shows.
        fits = fit_rows(problem, leave_out=True)
        return fits, fits.eta.copy()
    fits, step, _, shares = _with_steps(problem, leave_out=False)
    local, halfway = list(problem.term.predictors), fits.eta.copy()
    absorbed = np.clip(fits.leverage / len(local), 0, 1)
    # In the user's own window, the estimate owes nothing to dependence.
    if problem.term.guard and not problem.is_grouped and problem.is_dependent:
        absorbed, step = _with_neighbours(problem, shares, step)
    root = np.sqrt(1 - absorbed)
    step = np.where(fits.leverage < len(local) * INTERPOLATED, step, 0.0) * root / (1 + root)
    if problem.term.guard and problem.is_grouped and _has_few_groups(problem):
        step = np.nan_to_num(groups.steps_for_groups(problem, fits.eta, UNBIASED, groups.ROUGH))
    halfway[local] -= _shortened(problem, step, LONGEST_STEP)
    blind = np.flatnonzero((fits.leverage >= INTERPOLATED) & (local == [0]))
    if blind.size:  # Such a row would pass for one without noise, so it gets a typical residual.
        information = problem.observations.derivatives(fits.eta[:, blind], [0], blind)[1][0, 0]
        typical = np.where(information > 0, information, np.inf) ** -0.5
        halfway[0, blind] += _shortened(problem, typical, LONGEST_STEP)[0]
    return fits, halfway


def _has_few_groups(problem: LocalProblem) -> bool:
    return bool(problem.rows.dependence and problem.rows.dependence.group_count < MANY_GROUPS)


def _with_steps(problem: LocalProblem, leave_out: bool) -> _Steps:
    levels, local = problem.levels, problem.term.predictors
    if runs := runs_of(problem):
        pooled, points = on_pooled_runs(replace(problem, rough=False, exact=True), runs.points)
        which = runs.which
    else:  # Splines far from the data are all but free, so a penalised fit is never rough.
        pooled = replace(problem, rough=False) if problem.term.penalty else problem
        points, which = problem.geometry.distinct
    fitted = Influences(pooled, levels).own(points, leave_out)
    status = fitted.status[which].copy()
    eta = np.empty((len(problem.likelihood.eta), status.size))
    step, shares = np.empty((2, len(local), status.size))
    change = np.empty(status.size)
    weight = _kernel_peak(problem) * problem.geometry.weights.own
    for rows in in_pieces(status.size, min(levels.size**2, WIDEST_PIECE)):
        at = rows if isinstance(which, slice) else which[rows]
        eta[:, rows] = problem.predictors(fitted.levels[at], rows)
        influence = _on_predictors(problem, fitted.influence[at], rows) * weight[rows]
        score, hessian = problem.observations.derivatives(eta[:, rows], local, rows)
        with np.errstate(all="ignore"):
            hat = np.einsum("abr,bcr->acr", hessian, influence)
            shares[:, rows] = np.einsum("aar->ar", hat)
            step[:, rows] = np.einsum("abr,br->ar", influence, without_own_row(hat, score))
            change[rows] = np.einsum("ar,ar->r", score, step[:, rows])
    return _Steps(RowFits(status, eta, shares.sum(axis=0)), step, change, shares)


def _on_predictors(problem: LocalProblem, influence: Floats, rows: slice) -> Floats:
    """Carry an influence on the levels over to the term's predictors, with the rows last."""
    influence, regressors = influence.transpose(1, 2, 0), problem.observations.regressors[:, rows]
    for _ in range(2 if len(regressors) else 0):  # Once for each side.
        summed = to_predictors(problem.basis, problem.levels, influence, regressors)
        influence = np.stack([summed[j] for j in problem.term.predictors], axis=1)
    return np.ascontiguousarray(influence)


def _kernel_peak(problem: LocalProblem) -> Floats | float:
    if problem.smoothing.forest:
        points, least = np.ascontiguousarray(problem.geometry.points), problem.smoothing.neighbors
        return own_shares(problem.space.trees, points, float(least or 1))
    kernel, origin = problem.smoothing.kernel, np.zeros((1, len(problem.geometry.columns)))
    return call_kernel(kernel, origin)[0] if callable(kernel) else 1.0
