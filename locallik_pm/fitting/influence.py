"""Random sums of the rows' influences, which show how the fits at two targets move together."""

from collections.abc import Callable

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.engine.compression.mixtures import find_mixtures, may_compress
from locallik_pm.engine.compression.pooling import (
    Recipe,
    cuts_near,
    edges_of,
    known_radii,
    origin_of,
    pool,
    with_radii,
)
from locallik_pm.engine.driver import BUCKETS, EVALUATE
from locallik_pm.engine.run import Job, solve
from locallik_pm.engine.translate import model_of
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.fitting.streaming.histogram import mixtures_of
from locallik_pm.smoothing.kernels import extent_of

FEWEST_POOLED = 8000  # Effective rows in a typical window.
PARTS, FURTHEST = 256, 6.0  # Of a radius, and in radii.


def row_buckets(rows: int) -> tuple[Ints, Floats]:
    """Give each row a bucket and a sign. Up to BUCKETS rows, the sketch loses nothing."""
    rng = np.random.default_rng(0)
    return rng.permutation(rows) % BUCKETS, 1.0 - 2.0 * rng.integers(0, 2, rows)


def pooled_sketcher(estimate: Estimate, chosen: Ints) -> Callable[[Floats, Floats], Floats] | None:
    """Return a function from points and their coefficients to a sketch, if rows can be pooled.

    Neighbouring rows share a bucket, so their signed sum stands in for them at every target.
    """
    problem = estimate.problem
    if problem.observations.stream:
        mixtures = mixtures_of(problem)
    elif (
        may_compress(problem)
        and not problem.geometry.period[0]
        and np.median(estimate.n_eff) >= FEWEST_POOLED
    ):
        mixtures = find_mixtures(problem, model_of(problem), False)
    else:
        return None
    if not mixtures:
        return None
    origin = origin_of(problem)
    centres, first = np.unique(estimate.points[:, 0] - origin, return_index=True)
    radius, extent = estimate.radius[first, 0], min(extent_of(problem.space.kernel), FURTHEST)
    edges = edges_of(problem, cuts_near(centres, radius, extent, PARTS))
    _, [pooled] = pool(problem, edges, [Recipe(mixtures[0], 1)], signed=True)
    small = with_radii(problem, pooled.observations, known_radii(centres, radius))
    buckets = row_buckets(pooled.segment[-1] + 1)[0][pooled.segment]

    def sketch(points: Floats, coef: Floats) -> Floats:
        job = Job(
            EVALUATE, coef, chosen=chosen, covariance="model", buckets=buckets, signs=pooled.signs
        )
        found = solve(small, points - origin, job).projections
        # A target that the pooled rows cannot serve moves on its own, which errs on the wide side.
        noise = np.random.default_rng(0).standard_normal(found.shape)
        return np.where(np.isnan(found), noise, found)

    return sketch
