"""The fit at a set of targets, as plain arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.base.status import INVALID, OK, UNBOUNDED
from locallik_pm.engine.driver import Solution
from locallik_pm.engine.run import Job, allocate
from locallik_pm.engine.start import starting_point
from locallik_pm.fitting.constants import ROUNDING, SOLVER_ERROR
from locallik_pm.fitting.fallback import sound_fit
from locallik_pm.fitting.interpolate import MANY_TARGETS, at_many
from locallik_pm.fitting.streaming.histogram import occupied
from locallik_pm.fitting.streaming.windows import solve_on_all_rows
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.basis import locate


@dataclass(frozen=True, eq=False)
class Estimate:
    """The maximum at each target.

    Attributes
    ----------
    problem : Problem
    points : ndarray
        The targets, shaped (target, columns then codes).
    status, coef : ndarray
        A target fails if any term does.
    radius, n_eff : ndarray
        Of each local term's window, shaped (target, term, column) and (target, term).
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

    @property
    def extrapolated(self) -> Mask:
        """Which targets lie outside the rows, or in a gap between them."""
        problem = self.problem
        # A sample has gaps that the stream has not.
        further = occupied(problem.parts[0]) if problem.statement.stream else ()
        return problem.extrapolated(self.points, further)

    def take(self, targets: Any) -> "Estimate":
        """Return the estimate at some of the targets."""
        return replace(self, **{name: array[targets] for name, array in self.arrays.items()})

    def joined(self, other: "Estimate") -> "Estimate":
        """Return the estimate at these targets, and then at another's of the same problem."""
        pairs = zip(self.arrays.values(), other.arrays.values(), strict=True)
        return Estimate(self.problem, *map(np.concatenate, pairs))

    def theta(self, chosen: Ints) -> Floats:
        """Return the chosen coefficients, then the shared values. NaN at a failed target."""
        if not self.problem.shared:
            return self.coef[:, chosen]
        shared = np.where(self.status[:, None] == OK, self.problem.shared.values, np.nan)
        return np.c_[self.coef[:, chosen], shared]


def estimate(problem: Problem, points: Floats) -> Estimate:
    """Fit the problem at the points."""
    lost = problem.shared.status if problem.shared else OK
    each, between = zip(*(_one_term(part, points, lost) for part in problem.parts), strict=True)
    status, coef = each[0].status, np.empty((len(points), problem.basis.owner.size))
    for places, solved in zip(problem.places, each, strict=True):
        status, coef[:, places] = np.where(status == OK, solved.status, status), solved.coef
    radius = np.stack(
        [solved.radius[:, : len(problem.geometry.columns)] for solved in each], axis=1
    )
    n_eff = np.stack([solved.n_eff for solved in each], axis=1)
    found = Estimate(problem, points, status, coef, radius, n_eff, np.any(between, axis=0))
    if len(each) > 1 and not len(problem.observations.regressors):
        eta = problem.from_theta(found.theta(problem.levels), problem.levels)
        valid = problem.likelihood.valid(eta, problem.observations.typical_known)
        status[(status == OK) & ~valid] = INVALID
    coef[status != OK] = np.nan
    if (status == UNBOUNDED).any():
        _locate_without_noise(found)
    return found


def _one_term(problem: LocalProblem, points: Floats, status: int) -> tuple[Solution, Mask]:
    job = Job(chosen=problem.levels) if problem.term.guard or len(points) > MANY_TARGETS else Job()
    if status != OK:
        solved = allocate(problem, len(points), job)
        for array in solved:
            array[:] = status if array is solved.status else np.nan
        return solved, np.zeros(len(points), bool)
    if job.chosen.size:
        return at_many(problem, points, lambda at: sound_fit(problem, at)[0], job.chosen)
    return at_many(problem, points, lambda at: solve_on_all_rows(problem, at, job), job.chosen)


def _locate_without_noise(found: Estimate) -> None:
    """Fill in the location where only a scale of 0 made a target fail."""
    problem, likelihood = found.problem, found.problem.likelihood
    first, *later = (block.predictors for block in likelihood.blocks)
    if (
        not later
        or likelihood.links is None
        or 0 not in problem.degrees
        or problem.statement.stream
    ):
        return
    if len(problem.shared_terms) > len(problem.constants):
        return
    degrees = tuple(problem.degrees[j] for j in first)
    term = replace(problem.local[0], predictors=tuple(first), degrees=degrees, guard=None)
    start = starting_point(Problem(problem.statement, problem.local).part(0))[0]
    fixed = {j: start[j] for block in later for j in block}
    alone = LocalProblem(problem.statement.arranged, term, fixed, exact=problem.statement.exact)
    job = Job(chosen=alone.levels, covariance="robust")
    targets = np.flatnonzero(found.status == UNBOUNDED)
    solved = at_many(
        alone, found.points[targets], lambda at: solve_on_all_rows(alone, at, job), job.chosen
    )[0]
    variance = np.trace(solved.covariance, axis1=1, axis2=2)
    size = abs(solved.coef[:, 0]) + likelihood.unit_free[0]
    exact = (
        np.sqrt(abs(variance))
        <= SOLVER_ERROR * abs(solved.coef[:, 1:]).sum(axis=1) + ROUNDING * size
    )
    found.coef[np.ix_(targets[exact], locate(alone.basis, problem.basis))] = solved.coef[exact]
    found.radius[targets[exact], 0] = solved.radius[exact, : found.radius.shape[2]]
