"""Each row's fit with and without itself: one Newton step, or a refit where the row matters."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.status import INVALID, OK
from locallik_pm.engine.interpolate import at_many
from locallik_pm.engine.run import Job, solve
from locallik_pm.problem import Problem
from locallik_pm.smoothing.windows import call_kernel

MANY_ROWS = 600
# One step is not trusted beyond this change in a row's log-likelihood, or this leverage.
GREATEST_CHANGE, GREATEST_LEVERAGE = 0.05, 0.3


class RowFits(NamedTuple):
    """The fit at each row, in the geometry's order."""

    status: Ints
    eta: Floats  # Shaped (predictor, row), with the offsets.
    leverage: Floats


def fit_rows(problem: Problem, leave_out: bool) -> RowFits:
    """Fit at every row's own x. With `leave_out`, that row takes no part in the fit.

    Rows that tie with it stay in.
    """
    observations, constants = problem.observations, problem.constants
    job = Job(chosen=constants, leave_out=leave_out)
    points, which = observations.distinct
    solved, _ = at_many(problem, points, lambda at: solve(problem, at, job), constants, MANY_ROWS)
    status = solved.status[which].copy()
    eta = problem.at_rows(solved.coef[:, constants][which])

    local = np.flatnonzero(np.array(problem.degrees) >= 0)
    score, curvature = _derivatives(problem, eta, local)
    spread = (
        _spread(problem, solved.inverse[which], local)
        * (solved.gain[which] * _own_weight(problem))[:, None, None]
    )
    hat = spread * curvature if local.size == 1 else curvature @ spread
    leverage = np.trace(hat, axis1=1, axis2=2)
    if not leave_out:
        return RowFits(status, eta, leverage)

    with np.errstate(all="ignore"):
        trusted = abs(hat).max(axis=(1, 2)) < np.inf
        trusted &= abs(leverage) < GREATEST_LEVERAGE * np.sqrt(local.size)
        if local.size == 1:
            shift = spread[:, 0] * score / (1 - hat[:, 0])
        else:
            system = np.eye(local.size) - np.where(trusted[:, None, None], hat, 0.0)
            shift = (spread @ np.linalg.solve(system, score[..., None]))[..., 0]
        trusted &= abs(np.einsum("ij,ij->i", score, shift)) < GREATEST_CHANGE
    eta[local] -= shift.T
    again = np.flatnonzero(~trusted & (status == OK))
    if again.size:
        refit = solve(problem, observations.points[again], Job(skip=again, leave_out=True))
        status[again], eta[:, again] = (
            refit.status,
            problem.at_rows(refit.coef[:, constants], again),
        )
    return RowFits(status, eta, leverage)


def _derivatives(problem: Problem, eta: Floats, local: Ints) -> tuple[Floats, Floats]:
    """Return each row's score and negated Hessian in the local predictors, rows first."""
    outputs = problem.observations.evaluate(eta)
    high, low = np.maximum.outer(local, local), np.minimum.outer(local, local)
    return outputs[1 + local].T, -np.moveaxis(
        outputs[1 + len(eta) + high * (high + 1) // 2 + low], -1, 0
    )


def _spread(problem: Problem, inverse: Floats, local: Ints) -> Floats:
    """Carry the inverse Hessian of the constants over to each row's local predictors."""
    regressors = problem.observations.regressors
    if not len(regressors):
        return inverse
    design = np.zeros((len(inverse), local.size, inverse.shape[1]))
    for position, c in enumerate(problem.constants):
        owner, regressor = (
            np.searchsorted(local, problem.basis.owner[c]),
            problem.basis.regressor[c],
        )
        design[:, owner, position] = regressors[regressor] if regressor >= 0 else 1.0
    return design @ inverse @ design.swapaxes(1, 2)


def _own_weight(problem: Problem) -> Floats | float:
    kernel, geometry = problem.smoothing.kernel, problem.geometry
    peak = call_kernel(kernel, np.zeros((1, len(geometry.columns))))[0] if callable(kernel) else 1.0
    return peak * geometry.weight if geometry.weight.size else peak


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
