"""Fitting a problem at each of some targets, on threads or on Dask workers."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, check_size
from locallik_pm.base.settings import settings
from locallik_pm.base.status import INVALID, OK
from locallik_pm.base.tasks import on_threads, on_workers
from locallik_pm.engine.anchors import compress
from locallik_pm.engine.blocks import NO_BLOCKS, Blocks
from locallik_pm.engine.driver import (
    FEWEST_COMPRESSED,
    RUN,
    SOLVE,
    Request,
    Solution,
    solve_targets,
)
from locallik_pm.engine.start import starting_point
from locallik_pm.engine.state import Model, Penalty
from locallik_pm.prior import Shape
from locallik_pm.problem import Problem
from locallik_pm.smoothing.kernels import CUSTOM, GAUSSIAN
from locallik_pm.smoothing.tree import spatial_order
from locallik_pm.smoothing.windows import custom_weights

SMALL_JOB, TASK = 1e6, 2e7  # In rows times coefficients: not worth a thread; about 0.1 s.


def _no_integers() -> Ints:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Job:
    """What to compute at each target; see `locallik_pm.engine.driver.Request`.

    Attributes
    ----------
    covariance : {"robust", "model"}, optional
    leave_out : bool
        Whether each target is a row, and has the radius that it would have without that row.
    """

    mode: int = SOLVE
    given: Floats = field(default_factory=lambda: np.empty((0, 0)))
    skip: Ints = field(default_factory=_no_integers)
    chosen: Ints = field(default_factory=_no_integers)
    covariance: str | None = None
    buckets: Ints = field(default_factory=_no_integers)
    leave_out: bool = False

    def part(self, which: Ints) -> "Job":
        """Return the job for some of the targets."""
        given = self.given[which] if len(self.given) else self.given
        return replace(self, given=given, skip=self.skip[which] if self.skip.size else self.skip)


def solve(problem: Problem, points: Floats, job: Job | None = None) -> Solution:
    """Fit at every point, shaped (target, columns then codes)."""
    job, count = job or Job(), len(points)
    out = _allocate(problem, count, job)
    if not count or (problem.shared and problem.shared.status != OK):
        for array in out[1:]:
            array[:] = np.nan
        out.status[:] = problem.shared.status if problem.shared else OK
        return out
    targets = problem.geometry.targets(points, problem.smoothing, job.leave_out)
    order = _visiting_order(targets[:, :-1], problem.space.metric.size)
    window = window_size(problem, targets)
    effort = count * (window + 50) * problem.basis.owner.size
    client = settings().client
    if client is None or count <= RUN:
        _solve_here(problem, targets, job, order, window, effort, out)
    else:
        parts = _split(order, 2 * sum(client.nthreads().values()))
        items = [(points[part], job.part(part)) for part in parts]
        for part, solved in zip(
            parts, on_workers(_solve_part, problem, items, "Fitting"), strict=True
        ):
            for whole, piece in zip(out, solved, strict=True):
                whole[part] = piece
    _settle(problem, job, out)
    return out


def _solve_part(problem: Problem, item: tuple[Floats, Job]) -> Solution:
    return solve(problem, *item)


def _allocate(problem: Problem, count: int, job: Job) -> Solution:
    size, chosen = problem.basis.owner.size, job.chosen.size
    buckets = int(job.buckets.max()) // 2 + 1 if job.buckets.size else 0
    check_size("The fit", targets=count, numbers=size + chosen * (2 * chosen + buckets))
    side = chosen if job.covariance else 0
    shapes = [
        (size,),
        (problem.space.metric.size,),
        (),
        (),
        (chosen, chosen),
        (side, side),
        (side, buckets),
    ]
    return Solution(np.zeros(count, np.int64), *(np.empty((count, *shape)) for shape in shapes))


def _visiting_order(targets: Floats, columns: int) -> Ints:
    order = spatial_order(targets[:, :columns].T)
    return order[np.lexsort(targets[order, columns:].T)] if targets.shape[1] > columns else order


def window_size(problem: Problem, targets: Floats) -> float:
    """Guess how many rows a window holds."""
    space, size = problem.space, problem.geometry.size
    if space.kernel in (GAUSSIAN, CUSTOM):
        return size
    if space.by_neighbors:
        return min(targets[:, -1].mean(), size)
    with np.errstate(divide="ignore"):
        return size * np.minimum(2 / (space.metric * space.reach), 1).prod()


def _split(order: Ints, parts: float) -> list[Ints]:
    """Cut the targets into about so many parts, between runs."""
    length = RUN * max(int(order.size / RUN / parts), 1)
    return [order[start : start + length] for start in range(0, order.size, length)]


def _solve_here(
    problem: Problem,
    targets: Floats,
    job: Job,
    order: Ints,
    window: float,
    effort: float,
    out: Solution,
) -> None:
    space, kernel = problem.space, problem.smoothing.kernel
    model, penalty = _model(problem), _penalty(problem)
    trees = _trees(problem, model, job, window, order.size)
    if len(trees[0].ranges):
        effort *= min(FEWEST_COMPRESSED / window, 1)
    stop = np.zeros(1, np.int64)
    given = np.ascontiguousarray(job.given)
    robust = job.covariance == "robust"
    request = Request(targets, job.mode, given, job.skip, job.chosen, robust, job.buckets, stop)

    def task(part: Ints) -> None:
        custom = np.empty((part.size, 0))
        if callable(kernel):
            custom = np.array([custom_weights(space, kernel, targets[t]) for t in part])
        solve_targets(space, model, penalty, trees, request, part, custom, out)

    if callable(kernel):  # One run at a time, so that the weights held stay proportional to n.
        on_threads(task, _split(order, order.size), "Fitting", lambda: stop.fill(1))
    elif effort < SMALL_JOB and problem.likelihood.family.penalty is None:
        task(order)
    else:
        threads = settings().threads
        parts = _split(order, max(effort / TASK, 1 if threads == 1 else 5 * threads))
        on_threads(task, parts, "Fitting", lambda: stop.fill(1))


def _trees(
    problem: Problem, model: Model, job: Job, window: float, count: int
) -> tuple[Blocks, Blocks]:
    """Return compressed rows, where they can serve and would repay their cost."""
    size = problem.geometry.size
    possible = (
        problem.geometry.on_a_line
        and problem.space.kernel != CUSTOM
        and not (len(problem.observations.regressors) or job.skip.size or job.buckets.size)
    )
    built = any(
        key[:2] == ("blocks", job.covariance == "robust") for key in [*problem.observations.cache]
    )
    if possible and window >= FEWEST_COMPRESSED and (built or count * (window - 1500) > 4 * size):
        return compress(problem, model, job.covariance == "robust")
    return NO_BLOCKS, NO_BLOCKS


def _model(problem: Problem) -> Model:
    observations, likelihood, basis = problem.observations, problem.likelihood, problem.basis
    function, count = likelihood.rows.function, len(problem.degrees)
    columns = function.inputs - count
    offset = np.full(count, -1)
    offset[list(observations.offsets)] = columns + np.arange(len(observations.offsets))
    eta, unit = starting_point(problem)
    if ("norms",) not in observations.cache:
        norms = np.sqrt((observations.regressors**2).mean(axis=1))
        observations.cache["norms",] = np.append(np.where(norms > 0, norms, 1.0), 1.0)
    norm = observations.cache["norms",][basis.regressor]
    level = (basis.parent < 0) & (basis.regressor < 0)
    blocks = [block for block in likelihood.blocks if problem.degrees[block.predictors[0]] >= 0]
    ends = [block.predictors.stop for block in likelihood.blocks]
    concave = len(blocks) == 1 or likelihood.links is None
    warm_rows = 0.0 if concave else 15.0 * basis.owner.size
    return Model(
        address=function.address,
        columns=columns,
        table=observations.table,
        offset=offset,
        base=np.array([problem.fixed.get(j, 0.0) for j in range(count)], float),
        regressors=columns + len(observations.offsets),
        basis=basis,
        start=eta[basis.owner] * level,
        unit=unit[basis.owner] / norm,
        norm=norm,
        capped=likelihood.unit_free[basis.owner],
        stage=2 * (basis.owner >= blocks[0].predictors.stop) + ~level,
        group=np.searchsorted(ends, basis.owner, "right") * (likelihood.links is not None),
        constrained=bool(likelihood.conditions),
        warm_rows=warm_rows if likelihood.family.unimodal else np.inf,
    )


def _penalty(problem: Problem) -> Penalty:
    prior, owner = problem.prior, problem.basis.owner
    shapes = np.array(prior.shapes if prior else [Shape()] * len(problem.degrees))[owner].T.copy()
    present: Any = problem.ridge > 0
    if prior:
        present |= np.array([density is not None for density in prior.densities])[owner]
    return Penalty(prior.rows.address if prior else 0, present, problem.ridge, *shapes)


def _settle(problem: Problem, job: Job, out: Solution) -> None:
    """Check the parameters at each target itself, wrap angles, and blank what failed."""
    likelihood, observations = problem.likelihood, problem.observations
    out.coef[out.status != OK] = np.nan
    if job.mode == SOLVE and not len(observations.regressors):
        if set(observations.offsets) <= {0} and min(problem.degrees[:1]) >= 0:
            eta = problem.predictors(out.coef[:, problem.constants])
            valid = likelihood.valid(eta, observations.typical_known)
            out.status[(out.status == OK) & ~valid] = INVALID
        for block in likelihood.blocks:
            if block.period and problem.degrees[block.predictors[0]] >= 0 and not problem.prior:
                angle = out.coef[:, problem.basis.starts[block.predictors[0]]]
                angle -= block.period * np.round(angle / block.period)
    for array in (out.coef, out.gain, out.inverse, out.covariance, out.sketch):
        array[out.status != OK] = np.nan
