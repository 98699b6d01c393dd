"""The covariance of local coefficients: an HC3 sandwich, plus the square of an estimated bias."""

from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import MAX_COEFFICIENTS, Floats, Ints
from locallik_pm.base.status import OK
from locallik_pm.engine.driver import STEP
from locallik_pm.engine.run import Job
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.fitting.influence import Influences
from locallik_pm.fitting.interpolate import at_many
from locallik_pm.fitting.streaming.windows import solve_on_all_rows
from locallik_pm.problems.local import LocalProblem
from locallik_pm.smoothing.basis import locate

METHODS = ("default", "hc3", "model")
EXTRA_DEGREES = ((2, 2), (2, 0), (1, 1), (1, 0))  # For the first parameter and the rest, as tried.


class Uncertainty(NamedTuple):
    """The uncertainty of some chosen coefficients at each target."""

    status: Ints
    coef: Floats
    radius: Floats
    n_eff: Floats
    inverse: Floats  # Of the Hessian.
    variance: Floats
    bias: Floats
    projections: Floats

    @property
    def covariance(self) -> Floats:
        """The variance and the squared bias together."""
        return self.variance + self.bias[:, :, None] * self.bias[:, None, :]


def uncertainty_of(
    estimate: Estimate, chosen: Ints, method: str = "default", joint: bool = False
) -> Uncertainty:
    """Return the uncertainty of the chosen coefficients, with projections if it must be `joint`."""
    problem = estimate.problem.main
    influences = Influences(problem, chosen)
    projector = joint and influences.projector(estimate.points, estimate.radius, estimate.n_eff)

    def compute(points: Floats) -> Uncertainty:
        fitted = estimate if points is estimate.points else solve_on_all_rows(problem, points)
        solved = influences.summed(points, fitted.coef, not method.startswith("model"), projector)
        status = np.where(fitted.status == OK, solved.status, fitted.status)
        bias = np.zeros((len(points), chosen.size))
        if method in ("default", "model+bias"):
            bias = _bias(problem, points, solved.coef, np.flatnonzero(status == OK))[:, chosen]
        arrays = solved.coef, solved.radius, solved.n_eff, solved.inverse, solved.covariance
        return Uncertainty(status, *arrays, bias, solved.projections)

    return at_many(problem, estimate.points, compute, chosen)[0]


def _bias(problem: LocalProblem, points: Floats, coef: Floats, pending: Ints) -> Floats:
    """Return the fit less that of two degrees more, in the same window (Fan and Gijbels, 1996).

    The higher fit is one Newton step, which cannot run away with rare events as its maximum can.
    Where even that fails, it falls back on fewer extra terms.
    """
    bias, term = np.zeros_like(coef), problem.term
    leading = np.isin(term.predictors, problem.likelihood.blocks[0].predictors)
    raised = (tuple((term.degrees + np.where(leading, *extra)).tolist()) for extra in EXTRA_DEGREES)
    for degrees in dict.fromkeys(raised):
        higher = problem.with_term(degrees=degrees)
        if not pending.size or degrees == term.degrees or higher.shape.size > MAX_COEFFICIENTS:
            continue
        places = locate(problem.basis, higher.basis)
        start = np.zeros((pending.size, higher.shape.size))
        start[:, places] = coef[pending]
        stepped = solve_on_all_rows(higher, points[pending], Job(STEP, start))
        done = stepped.status == OK
        bias[pending[done]] = (start - stepped.coef)[done][:, places]
        pending = pending[~done]
    return bias
