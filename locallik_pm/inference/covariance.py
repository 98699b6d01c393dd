"""The covariance of local coefficients: an HC3 sandwich, plus the square of an estimated bias."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import MAX_COEFFICIENTS, Floats, Ints
from locallik_pm.base.status import OK
from locallik_pm.engine.driver import EVALUATE, STEP
from locallik_pm.engine.run import Job
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.fitting.influence import pooled_sketcher, row_buckets
from locallik_pm.fitting.interpolate import at_many
from locallik_pm.fitting.streaming.windows import solve_on_all_rows
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.basis import count_coefficients, locate

METHODS = ("default", "hc3", "model")


class Spread(NamedTuple):
    """The uncertainty of some chosen coefficients at each target."""

    status: Ints
    coef: Floats
    radius: Floats
    n_eff: Floats
    inverse: Floats  # Of the Hessian.
    variance: Floats
    bias: Floats
    projections: Floats  # The rows' influences, summed into buckets that all targets share.

    @property
    def covariance(self) -> Floats:
        """The variance and the squared bias together."""
        return self.variance + self.bias[:, :, None] * self.bias[:, None, :]


def spread_of(
    estimate: Estimate, chosen: Ints, method: str = "default", joint: bool = False
) -> Spread:
    """Return the uncertainty of the chosen coefficients, with a sketch if it must be `joint`."""
    problem = estimate.problem
    job = Job(
        EVALUATE, chosen=chosen, covariance="model" if method.startswith("model") else "robust"
    )
    sketcher = pooled_sketcher(estimate, chosen) if joint else None
    if joint and not sketcher:
        buckets, signs = row_buckets(problem.geometry.size)
        job = replace(job, buckets=buckets, signs=signs)

    def compute(points: Floats) -> Spread:
        fitted = estimate if points is estimate.points else solve_on_all_rows(problem, points)
        solved = solve_on_all_rows(problem, points, replace(job, given=fitted.coef))
        status = np.where(fitted.status == OK, solved.status, fitted.status)
        bias = np.zeros((len(points), chosen.size))
        if method in ("default", "model+bias"):
            bias = _bias(problem, points, solved.coef, np.flatnonzero(status == OK))[:, chosen]
        arrays = solved.coef, solved.radius, solved.n_eff, solved.inverse, solved.covariance
        sketch = sketcher(points, fitted.coef) if sketcher else solved.projections
        return Spread(status, *arrays, bias, sketch)

    return at_many(problem, estimate.points, compute, chosen)[0]


def _bias(problem: Problem, points: Floats, coef: Floats, pending: Ints) -> Floats:
    """Return the fit less that of two degrees more, in the same window.

    The higher fit is one Newton step, which cannot run away with rare events as its maximum can.
    Where even that fails, it falls back on fewer extra terms.
    """
    bias, leading = np.zeros_like(coef), problem.likelihood.blocks[0].predictors
    tried = {problem.degrees}
    for first, others in ((2, 2), (2, 0), (1, 1), (1, 0)):
        degrees = tuple(
            degree + (first if j in leading else others) if degree >= 0 else degree
            for j, degree in enumerate(problem.degrees)
        )
        higher = replace(problem, degrees=degrees)
        if (
            not pending.size
            or degrees in tried
            or count_coefficients(*higher.basis_shape) > MAX_COEFFICIENTS
        ):
            continue
        tried.add(degrees)
        places, start = (
            locate(problem.basis, higher.basis),
            np.zeros((pending.size, higher.basis.owner.size)),
        )
        start[:, places] = coef[pending]
        stepped = solve_on_all_rows(higher, points[pending], Job(STEP, start))
        done = stepped.status == OK
        bias[pending[done]] = (start - stepped.coef)[done][:, places]
        pending = pending[~done]
    return bias
