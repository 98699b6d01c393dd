"""How the rows move a local term: the one primitive behind bands, draws and leave-one-out.

The derivative of target t's coefficients in row i's score is L = w H⁻¹ Xᵀ, for the row's weight
w and design X in that window, and its negated Hessian H. There are targets × rows of these, so they
are never held, but read in three ways: at a row's own x; squared and summed; and summed with
random signs into buckets that all targets share, which shows how two targets move together.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.matrices import outer
from locallik_pm.engine.compression import pooling
from locallik_pm.engine.compression.mixtures import find_mixtures, may_compress
from locallik_pm.engine.driver import BUCKETS, EVALUATE, Solution
from locallik_pm.engine.run import Job, solve
from locallik_pm.engine.translate import model_of
from locallik_pm.fitting.fallback import solve_soundly
from locallik_pm.fitting.interpolate import at_many
from locallik_pm.fitting.streaming.histogram import mixtures_of
from locallik_pm.fitting.streaming.windows import solve_on_all_rows
from locallik_pm.problems.local import LocalProblem
from locallik_pm.smoothing.kernels import extent_of

MANY_ROWS, MANY_IF_ROUGH = 600, 150  # Distinct ones, beyond which their fits are interpolated.
FEWEST_POOLED = 8000  # Effective rows in a typical window, for pooling to repay its pass.
PARTS, FURTHEST = 256, 6.0  # Segments in a radius; the radii beyond which a kernel is negligible.

type Projector = Callable[[Floats, Floats], Floats]


class OwnInfluence(NamedTuple):
    """The fit at each point, and the influence on it of a row of weight 1 that lies there."""

    status: Ints
    levels: Floats
    influence: Floats


@dataclass(frozen=True, eq=False)
class Influences:
    """The influences on a local term's `chosen` coefficients."""

    problem: LocalProblem
    chosen: Ints

    def own(self, points: Floats, leave_out: bool) -> OwnInfluence:
        """Fit at rows' own x; with `leave_out`, in the window that would remain without them."""
        problem, chosen = self.problem, self.chosen
        job = Job(chosen=chosen, leave_out=leave_out)

        def compute(at: Floats) -> Solution:
            return solve_soundly(problem, at, job)[0]

        def keep(solved: Solution) -> OwnInfluence:
            influence = solved.inverse * solved.weight_scale[:, None, None]
            influence = _to_logs(influence) if problem.rough else influence
            return OwnInfluence(solved.status, solved.coef[:, chosen], influence)

        if not problem.rough:
            return at_many(problem, points, compute, chosen, MANY_ROWS, keep)[0]
        found = at_many(problem, points, compute, chosen, MANY_IF_ROUGH, keep)[0]
        return found._replace(influence=_from_logs(found.influence))

    def summed(
        self, points: Floats, coef: Floats, robust: bool, projector: Projector | bool
    ) -> Solution:
        """Return the sandwich at fitted `coef`, and the projections if there is a `projector`."""
        job = Job(EVALUATE, coef, chosen=self.chosen, covariance="robust" if robust else "model")
        job = self.projecting(job) if projector is True else job
        solved = solve_on_all_rows(self.problem, points, job)
        return (
            solved._replace(projections=projector(points, coef)) if callable(projector) else solved
        )

    def projecting(self, job: Job) -> Job:
        """Return a job that also projects the rows' influences, one by one."""
        buckets, signs = _row_buckets(self.problem.size)
        # The copies of a row would each have had a sign of their own.
        return replace(
            job, buckets=buckets, signs=signs / np.sqrt(self.problem.geometry.weights.copies)
        )

    def projector(self, points: Floats, radius: Floats, n_eff: Floats) -> Projector | bool:
        """Return a way to project pooled rows around these fits, or True to take them one by one.

        Neighbouring rows share a bucket, so their signed sum stands in for them at every target.
        """
        problem, mixtures = self.problem, []
        if problem.stream:
            mixtures = mixtures_of(problem)
        elif (
            min(np.median(n_eff), problem.size) >= FEWEST_POOLED and not problem.geometry.period[0]
        ):
            mixtures = (
                find_mixtures(problem, model_of(problem), False) if may_compress(problem) else []
            )
        if not mixtures:
            return True
        origin = pooling.origin_of(problem)
        centres, first = np.unique(points[:, 0] - origin, return_index=True)
        radius, extent = radius[first, 0], min(extent_of(problem.space.kernel), FURTHEST)
        edges = pooling.edges_of(problem, pooling.cuts_near(centres, radius, extent, PARTS))
        _, [pooled] = pooling.pool(problem, edges, [pooling.Recipe(mixtures[0], 1)], signed=True)
        small = pooling.with_radii(problem, pooled.rows, pooling.known_radii(centres, radius))
        buckets = _row_buckets(pooled.segment[-1] + 1)[0][pooled.segment]
        job = Job(
            EVALUATE, chosen=self.chosen, covariance="model", buckets=buckets, signs=pooled.signs
        )

        def project(points: Floats, coef: Floats) -> Floats:
            found = solve(small, points - origin, replace(job, given=coef)).projections
            # Other terms and fallbacks, taken row by row, fill every bucket.
            found = np.pad(found, [(0, 0), (0, 0), (0, BUCKETS - found.shape[2])])
            # A target that the pooled rows cannot serve moves on its own: that errs wide.
            noise = np.random.default_rng(0).standard_normal(found.shape)
            return np.where(np.isnan(found), noise, found)

        return project


def _to_logs(matrices: Floats) -> Floats:
    """Return correlations, with log variances on the diagonal. A steep edge then interpolates."""
    own = np.arange(matrices.shape[1])
    with np.errstate(all="ignore"):
        logs = matrices / outer(np.sqrt(matrices[:, own, own]))
        logs[:, own, own] = np.log(matrices[:, own, own])
    return logs


def _from_logs(logs: Floats) -> Floats:
    own = np.arange(logs.shape[1])
    deviations = np.exp(logs[:, own, own] / 2)
    logs[:, own, own] = 1.0
    return logs * outer(deviations)


def _row_buckets(rows: int) -> tuple[Ints, Floats]:
    """Give each row a bucket and a sign: a count sketch, which loses nothing up to BUCKETS rows."""
    rng = np.random.default_rng(0)
    return rng.permutation(rows) % BUCKETS, 1.0 - 2.0 * rng.integers(0, 2, rows)
