"""Each row's fit without its group, by one Newton step."""

import numpy as np
import scipy

from locallik_pm.base.arrays import Floats, thinned
from locallik_pm.engine.dependent.clusters import Quadratics, fill_steps
from locallik_pm.engine.run import window_size
from locallik_pm.fitting.fallback import groups_of
from locallik_pm.problems.local import LocalProblem
from locallik_pm.smoothing.geometry import distinct

NEIGHBOURS = 101  # Rows over which a curvature that may be negative is averaged.
ORTHOGONAL = 0.1  # A correlation between predictors that is too slight to change a step.
# Nodes across a window: enough for a total score, and for each row's own.
ROUGH, FINE = 5, 40
FEW = 1e6  # Rows times those in a window. Up to here, a fine result has a node at every row.


def quadratics(problem: LocalProblem, eta: Floats) -> Quadratics:
    """Expand each row's log-likelihood around its fit. A row that has none has no say."""
    own, count = list(problem.term.predictors), len(problem.term.predictors)
    with np.errstate(all="ignore"):
        score, curvature = problem.observations.derivatives(eta, own)
    fitted = np.isfinite(score).all(axis=0) & np.isfinite(curvature).all(axis=(0, 1))
    if not fitted.all():
        score, curvature, eta = (np.where(fitted, each, 0.0) for each in (score, curvature, eta))
    is_rough = problem.likelihood.family.cornered or np.diagonal(curvature).min() < 0
    if count > 1 and not problem.likelihood.blocks[0].vector:
        mean = curvature @ problem.geometry.weights.each
        if (mean**2 > ORTHOGONAL**2 * np.outer(*[np.diag(mean)] * 2)).sum() > count:
            is_rough = True
        else:
            curvature *= np.eye(count)[..., None]
    if is_rough:
        curvature = scipy.ndimage.uniform_filter1d(curvature, NEIGHBOURS)
    local = [eta[j] - problem.rows.offsets.get(j, 0.0) - problem.fixed.get(j, 0.0) for j in own]
    if (period := _wrapped_by(problem)) and 0 in own:
        # One polynomial must pass through a window's values, so an angle may not jump a turn.
        local[0][fitted] = np.unwrap(local[0][fitted], period=period)
    slope = score + np.einsum("abr,br->ar", curvature, local)
    slope, curvature = (
        np.ascontiguousarray(np.moveaxis(each, -1, 0)) for each in (slope, curvature)
    )
    return with_ridge(Quadratics(slope, curvature, np.empty(0), np.empty(0)), problem)


def _wrapped_by(problem: LocalProblem) -> float | None:
    """Return the period of a location that the engine brings into one turn."""
    is_plain = not (len(problem.observations.regressors) or problem.prior)
    return problem.likelihood.blocks[0].period if is_plain else None


def with_ridge(rows: Quadratics, problem: LocalProblem) -> Quadratics:
    """Return the rows with the prior and the shrinkage of a problem, such as a fallback."""
    owners = problem.basis.owner * 1.0
    pull, bend = problem.prior.rows(0 * owners, owners)[1:] if problem.prior else (0 * owners,) * 2
    curvature = problem.ridge - np.fmin(np.nan_to_num(bend, neginf=0.0), 0.0)
    return rows._replace(
        prior_slope=np.nan_to_num(pull, posinf=0.0, neginf=0.0), prior_curvature=curvature
    )


def steps_for_groups(problem: LocalProblem, eta: Floats, share: float, nodes: int) -> Floats:
    """Return what each row's predictors lose with its group, or NaN if no others can fit it.

    Rows take the step from the nearest of about so many `nodes` across each window.
    """
    points, size, rows = problem.geometry.points, problem.size, quadratics(problem, eta)
    window = window_size(problem, problem.geometry.targets(thinned(points.T).T, problem.smoothing))
    stride = int(window / nodes ** len(problem.geometry.columns)) + 1
    stride = 1 if nodes == FINE and size * window <= FEW else stride
    steps, nearest = np.full((len(problem.term.predictors), size), np.nan), np.full(size, np.inf)
    pending = np.arange(size)
    while pending.size:
        some = distinct(points[np.r_[pending[::stride], pending[-1]]])[0]
        for own, targets in groups_of(problem, some):
            fill_steps(own, with_ridge(rows, own), some[targets], share, nearest, steps)
        # Where the rows are uneven, some are still further from a node than nodes are apart.
        pending = np.flatnonzero(nearest > (2 / nodes) ** 2) if stride > 1 else pending[:0]
        stride = (stride + 2) // 3
    return steps
