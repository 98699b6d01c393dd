"""Each row's fit with and without itself: one Newton step, or a refit where the row matters."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, in_pieces
from locallik_pm.base.matrices import packed_index
from locallik_pm.base.status import INVALID, OK
from locallik_pm.engine.driver import Solution
from locallik_pm.engine.run import Job, solve
from locallik_pm.fitting.interpolate import at_many
from locallik_pm.fitting.streaming.histogram import census_of, on_census
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.windows import call_kernel

MANY_ROWS = 600
# One step is not trusted beyond this change in a row's log-likelihood, or this leverage.
GREATEST_CHANGE, GREATEST_LEVERAGE = 0.05, 0.3


class RowFits(NamedTuple):
    """The fit at each row, in the geometry's order."""

    status: Ints
    eta: Floats  # Shaped (predictor, row), with the offsets.
    leverage: Floats


class _AtRows(NamedTuple):
    """What the rows need of the fits at their own x."""

    status: Ints
    constants: Floats
    spread: Floats  # The inverse Hessian of the constants, for a row of weight 1.


def fit_rows(problem: Problem, leave_out: bool) -> RowFits:
    """Fit at every row's own x. With `leave_out`, that row takes no part in the fit.

    Rows that tie with it stay in.
    """
    observations, constants = problem.observations, problem.constants
    points, which = observations.distinct
    fitted = _at_rows(problem, points, leave_out)
    status = fitted.status[which].copy()
    eta, leverage = np.empty((len(problem.degrees), status.size)), np.empty(status.size)
    trusted, own = np.ones(status.size, bool), _own_weight(problem)
    local = problem.local_predictors
    for rows in in_pieces(status.size, min(constants.size**2, 128)):
        at = rows if isinstance(which, slice) else which[rows]
        eta[:, rows] = problem.at_rows(fitted.constants[at], rows)
        spread = _spread(problem, fitted.spread[at], rows) * (own[rows] if own.ndim else own)
        score, curvature = _derivatives(problem, observations.evaluate(eta[:, rows], rows))
        hat = np.einsum("abr,bcr->acr", curvature, spread)
        leverage[rows] = np.einsum("aar->r", hat)
        if leave_out:
            with np.errstate(all="ignore"):
                shift = np.einsum("abr,br->ar", spread, _without_own_row(hat, score))
                change = np.einsum("ar,ar->r", score, shift)
            eta[local, rows] -= shift
            trusted[rows] = (abs(change) < GREATEST_CHANGE) & (
                abs(leverage[rows]) < GREATEST_LEVERAGE * np.sqrt(local.size)
            )
    again = np.flatnonzero(~trusted & (status == OK))
    if again.size:
        refit = solve(problem, observations.points[again], Job(skip=again, leave_out=True))
        status[again] = refit.status
        eta[:, again] = problem.at_rows(refit.coef[:, constants], again)
    return RowFits(status, eta, leverage)


def _at_rows(problem: Problem, points: Floats, leave_out: bool) -> _AtRows:
    constants = problem.constants
    job = Job(chosen=constants, leave_out=leave_out)

    def keep(solved: Solution) -> _AtRows:
        spread = solved.inverse * solved.weight_scale[:, None, None]
        return _AtRows(solved.status, solved.coef[:, constants], spread)

    return at_many(problem, points, lambda at: solve(problem, at, job), constants, MANY_ROWS, keep)[
        0
    ]


def pooled_score(problem: Problem) -> tuple[int, float]:
    """Return about how many of a stream's rows are fitted, and their total score, each left out.

    Each row's leverage is so slight that its loss is linear in its weight.
    """
    pooled = on_census(problem)
    observations, geometry = pooled.observations, pooled.geometry
    points, which = observations.distinct
    fitted = _at_rows(pooled, points, leave_out=False)
    outputs = observations.evaluate(pooled.at_rows(fitted.constants[which]))
    score, _ = _derivatives(pooled, outputs)
    loss = np.einsum("ar,rab,br->r", score, fitted.spread[which], score)
    each, whole = geometry.weight * outputs[0] - geometry.square * loss, geometry.weight.sum()
    good = np.isfinite(each) & ~census_of(problem).isolated
    rows = problem.observations.size / whole
    return round(rows * geometry.weight[good].sum()), rows * each[good].sum()


def _derivatives(problem: Problem, outputs: Floats) -> tuple[Floats, Floats]:
    """Pick the score and the negated Hessian in the local predictors from the rows' outputs."""
    local = problem.local_predictors
    cells = np.array([[packed_index(a, b) for b in local] for a in local])
    return outputs[1 + local], -outputs[1 + len(problem.degrees) + cells]


def _without_own_row(hat: Floats, score: Floats) -> Floats:
    """Return (I - hat)⁻¹ score for every row at once, by Gauss-Jordan elimination."""
    if len(hat) == 1:
        return score / (1.0 - hat[0])
    system = np.concatenate([np.eye(len(hat))[..., None] - hat, score[:, None]], axis=1)
    for a in range(len(hat)):
        pivot = system[a, a + 1 :] / system[a, a]
        system[:, a + 1 :] -= system[:, a, None] * pivot
        system[a, a + 1 :] = pivot
    return system[:, -1]


def _spread(problem: Problem, inverse: Floats, rows: slice) -> Floats:
    """Carry the inverse Hessian of the constants over to the local predictors, with rows last."""
    regressors, local = problem.observations.regressors, problem.local_predictors
    if len(regressors):
        design = np.zeros((len(inverse), local.size, inverse.shape[1]))
        for position, c in enumerate(problem.constants):
            owner, regressor = problem.basis.owner[c], problem.basis.regressor[c]
            column = regressors[regressor, rows] if regressor >= 0 else 1.0
            design[:, np.searchsorted(local, owner), position] = column
        inverse = design @ inverse @ design.swapaxes(1, 2)
    return np.ascontiguousarray(inverse.transpose(1, 2, 0))


def _own_weight(problem: Problem) -> Floats:
    kernel, geometry = problem.smoothing.kernel, problem.geometry
    peak = call_kernel(kernel, np.zeros((1, len(geometry.columns))))[0] if callable(kernel) else 1.0
    if geometry.mass.size:  # A row that is no observation, such as a density's cell, stays in.
        return peak * geometry.mass
    return peak * geometry.weight if geometry.weight.size else np.array(peak)


def log_scores(problem: Problem, fits: RowFits) -> tuple[Floats, Ints]:
    """Return each row's log-likelihood, -inf where it has no fit, and the statuses."""
    scores = problem.observations.log_likelihood(fits.eta)
    status = np.where((fits.status == OK) & ~(scores > -np.inf), INVALID, fits.status)
    return np.where(status == OK, scores, -np.inf), status


@dataclass(frozen=True, eq=False)
class Assessment:
    """A problem's fits at its own rows, each computed when first needed."""

    problem: Problem

    @cached_property
    def fitted(self) -> RowFits:
        """The fits with every row in."""
        return fit_rows(self.problem, leave_out=False)

    @cached_property
    def left_out(self) -> RowFits:
        """The fits with each row out."""
        return fit_rows(self.problem, leave_out=True)

    @cached_property
    def _scored(self) -> tuple[Floats, Ints]:
        return log_scores(self.problem, self.left_out)

    @property
    def scores(self) -> Floats:
        """Each row's leave-one-out log density, times its relative weight."""
        return self._scored[0] * self.problem.observations.relative_weight

    @property
    def status(self) -> Ints:
        """How each leave-one-out fit ended."""
        return self._scored[1]

    @cached_property
    def log_likelihood(self) -> float:
        """The total at the fitted values."""
        return float(
            (
                log_scores(self.problem, self.fitted)[0] * self.problem.observations.relative_weight
            ).sum()
        )

    @property
    def df(self) -> float:
        """The trace of the smoother, plus one for each shared value."""
        return float(self.fitted.leverage.sum()) + len(self.problem.shared_predictors)

    @property
    def aicc_penalty(self) -> float:
        """What the corrected AIC adds to -2 log-likelihood, or to the deviance."""
        rows = self.problem.geometry.size
        return np.inf if self.df >= rows - 1 else 2 * self.df * rows / (rows - self.df - 1)

    @property
    def aicc(self) -> float:
        """The corrected AIC."""
        return self.aicc_penalty - 2 * self.log_likelihood
