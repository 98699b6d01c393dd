"""The fit at a set of targets, as plain arrays."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.base.status import OK
from locallik_pm.engine.run import Job, allocate
from locallik_pm.fitting.interpolate import MANY_TARGETS, at_many
from locallik_pm.fitting.streaming.windows import solve_on_all_rows
from locallik_pm.problems.problem import Problem


@dataclass(frozen=True, eq=False)
class Estimate:
    """The maximum at each target.

    Attributes
    ----------
    problem : Problem
    points : ndarray
        The targets, shaped (target, columns then codes).
    status, coef, radius, n_eff : ndarray
        As in `locallik_pm.engine.driver.Solution`.
    interpolated : ndarray
    """

    problem: Problem
    points: Floats
    status: Ints
    coef: Floats
    radius: Floats
    n_eff: Floats
    interpolated: Mask

    @property
    def arrays(self) -> dict[str, Any]:
        """The fields that have an entry for each target."""
        return {name: value for name, value in vars(self).items() if name != "problem"}

    def take(self, targets: Any) -> "Estimate":
        """Return the estimate at some of the targets."""
        return replace(self, **{name: array[targets] for name, array in self.arrays.items()})

    def theta(self, chosen: Ints) -> Floats:
        """Return the chosen coefficients, then the shared values. NaN at a failed target."""
        if not self.problem.fixed:
            return self.coef[:, chosen]
        shared = np.where(self.status[:, None] == OK, [*self.problem.fixed.values()], np.nan)
        return np.c_[self.coef[:, chosen], shared]


def estimate(problem: Problem, points: Floats) -> Estimate:
    """Fit the problem at the points."""
    local = problem.main
    job = Job(chosen=local.levels) if len(points) > MANY_TARGETS else Job()
    if problem.shared and problem.shared.status != OK:
        solved, between = allocate(local, len(points), job), np.zeros(len(points), bool)
        solved.status[:] = problem.shared.status
    else:
        compute = partial(solve_on_all_rows, local, job=job)
        solved, between = at_many(local, points, compute, job.chosen)
    radius = solved.radius[:, : len(problem.geometry.columns)]
    return Estimate(problem, points, solved.status, solved.coef, radius, solved.n_eff, between)
