"""Fitting a problem at each of some targets, on threads or on Dask workers."""

from dataclasses import dataclass, field, replace

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask, check_size, in_pieces
from locallik_pm.base.settings import settings
from locallik_pm.base.status import INVALID, OK
from locallik_pm.base.tasks import on_threads, on_workers, workers
from locallik_pm.engine.cache import cache_of
from locallik_pm.engine.compression.blocks import NO_BLOCKS, Blocks
from locallik_pm.engine.compression.mixtures import compress, may_compress
from locallik_pm.engine.driver import BUCKETS, FEWEST_COMPRESSED, SOLVE, Solution, solve_targets
from locallik_pm.engine.start import is_searched, starting_point
from locallik_pm.engine.state import Model, Request
from locallik_pm.engine.translate import model_of, penalty_of
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.terms import Local
from locallik_pm.smoothing.geometry import Geometry, Smoothing
from locallik_pm.smoothing.kernels import CUSTOM, GAUSSIAN
from locallik_pm.smoothing.tree import spatial_order
from locallik_pm.smoothing.weights import Weights
from locallik_pm.smoothing.windows import custom_weights

# In rows times coefficients: a quick target; a job not worth a thread; about 0.1 s of work.
CHEAP_TARGET, SMALL_JOB, TASK = 4e3, 1e6, 2e7
# Each run of targets starts from scratch, so results do not depend on how threads share them.
RUN, LONG_RUN = 20, 100
OVERHEAD_ROWS = 50  # What a target costs besides its rows.
TASKS_PER_THREAD = 5  # Enough to even out their lengths.
COMPRESSED_ROWS, BUILD_PASSES = 1200, 4  # What a compressed window costs; and its trees.
FOREST_ROWS = 60  # In a forest's window, for each that a node must hold.
SEARCHED_ROWS = 1000  # Enough to tell one maximum from another.


def _no_integers() -> Ints:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Job:
    """What to compute at each target; see `locallik_pm.engine.state.Request`.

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
    signs: Floats = field(default_factory=lambda: np.empty(0))
    leave_out: bool = False

    def part(self, which: Ints) -> "Job":
        """Return the job for some of the targets."""
        given = self.given[which] if len(self.given) else self.given
        return replace(self, given=given, skip=self.skip[which] if self.skip.size else self.skip)


def solve(problem: LocalProblem, points: Floats, job: Job | None = None) -> Solution:
    """Fit at every point, shaped (target, columns then codes)."""
    assert problem.stream is None, "These rows are only a sample"
    job, count = job or Job(), len(points)
    out = allocate(problem, count, job)
    if not count:
        return out
    targets = problem.geometry.targets(points, problem.smoothing, job.leave_out)
    order = _visiting_order(targets[:, :-1], problem.space.metric.size)
    window = window_size(problem, targets)
    cost = (window + OVERHEAD_ROWS) * problem.basis.owner.size
    run = LONG_RUN if cost < CHEAP_TARGET and not problem.term.penalty else RUN
    if settings().client is None or count <= run:
        _solve_here(problem, targets, job, order, window, count * cost, run, out)
    else:
        parts = _split(order, run, 2 * workers())
        items = [(points[part], job.part(part)) for part in parts]
        for part, solved in zip(
            parts, on_workers(_solve_part, problem, items, "Fitting"), strict=True
        ):
            fill(out, part, solved)
    _settle(problem, job, out)
    return out


def fill(out: Solution, which: Ints, solved: Solution) -> None:
    """Put the results at some targets among those at all."""
    for whole, piece in zip(out, solved, strict=True):
        whole[which] = piece


def taken(solved: Solution, which: Ints | Mask) -> Solution:
    """Return the results at some of the targets."""
    return Solution._make(array[which] for array in solved)


def _solve_part(problem: LocalProblem, item: tuple[Floats, Job]) -> Solution:
    return solve(problem, *item)


def allocate(problem: LocalProblem, count: int, job: Job) -> Solution:
    """Return room for the results at so many targets."""
    size, chosen = problem.basis.owner.size, job.chosen.size
    buckets = min(job.buckets.size, BUCKETS)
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
    arrays = (np.empty((count, *shape)) for shape in shapes)
    return Solution(np.zeros(count, np.int64), *arrays)


def _visiting_order(targets: Floats, columns: int) -> Ints:
    order = spatial_order(targets[:, :columns].T)
    return order[np.lexsort(targets[order, columns:].T)] if targets.shape[1] > columns else order


def window_size(problem: LocalProblem, targets: Floats) -> float:
    """Guess how many rows a window holds."""
    space, size = problem.space, problem.size
    if problem.smoothing.forest:
        return min(size, FOREST_ROWS * targets[:, -1].mean())
    if space.kernel in (GAUSSIAN, CUSTOM):
        return size
    if space.by_neighbors:
        return size * min(targets[:, -1].mean() / problem.geometry.weights.count, 1)
    with np.errstate(divide="ignore"):
        radius = targets[:, -1:] / space.metric
    if len(space.x) > 1 or space.period[0]:
        return size * np.minimum(2 * radius.mean(axis=0) / space.reach, 1).prod()
    first, end = np.searchsorted(space.x[0], (targets[:, :1] + np.c_[-radius, radius]).T)
    return size * (end - first).mean() / problem.geometry.size


def _split(order: Ints, run: int, parts: float) -> list[Ints]:
    """Cut the targets into about so many parts, between runs."""
    length = run * max(int(order.size / run / parts), 1)
    return [order[piece] for piece in in_pieces(order.size, room=length)]


def _solve_here(
    problem: LocalProblem,
    targets: Floats,
    job: Job,
    order: Ints,
    window: float,
    effort: float,
    run: int,
    out: Solution,
) -> None:
    space, kernel = problem.space, problem.smoothing.kernel
    model, penalty = model_of(problem, best_constants(problem)), penalty_of(problem)
    trees = _trees(problem, model, job, window, order.size)
    if len(trees[0].ranges):
        effort *= min(FEWEST_COMPRESSED / window, 1)
    stop = np.zeros(1, np.int64)
    given = np.ascontiguousarray(job.given)
    robust = job.covariance == "robust"
    request = Request(
        targets, job.mode, given, job.skip, job.chosen, robust, job.buckets, job.signs, run, stop
    )

    def task(part: Ints) -> None:
        custom = np.empty((part.size, 0))
        if callable(kernel):
            custom = np.array([custom_weights(space, kernel, targets[t]) for t in part])
        solve_targets(space, model, penalty, trees, request, part, custom, out)

    if callable(kernel):  # One run at a time, so that the weights held stay proportional to n.
        on_threads(task, _split(order, RUN, order.size), "Fitting", lambda: stop.fill(1))
    elif effort < SMALL_JOB and problem.likelihood.family.penalty is None:
        task(order)
    else:
        threads = settings().threads
        parts = _split(
            order, run, max(effort / TASK, 1 if threads == 1 else TASKS_PER_THREAD * threads)
        )
        on_threads(task, parts, "Fitting", lambda: stop.fill(1))


def best_constants(problem: LocalProblem) -> Floats | None:
    """Return a rugged family's best fit that ignores x, from many starts on a sample of the rows.

    It is None where it would add nothing, as for that fit itself.
    """
    term, rows = problem.term, problem.rows
    if not is_searched(problem) or not (
        np.ptp(rows.geometry.limits, axis=0).any() or any(term.degrees)
    ):
        return None
    found = cache_of(rows).best
    if term.predictors not in found:
        sample = np.arange(0, rows.observations.size, rows.observations.size // SEARCHED_ROWS + 1)
        geometry = Geometry.on_line(np.zeros(sample.size), Weights(sample.size))
        few = rows.moved(sample, geometry)
        few = replace(
            few, observations=replace(few.observations, regressors=np.empty((0, sample.size)))
        )
        constant = Local(term.predictors, (0,) * len(term.predictors), Smoothing(span=np.inf))
        solved = solve(replace(problem, rows=few, term=constant), np.zeros((1, 1)))
        best = starting_point(problem)[0]
        if solved.status[0] == OK:
            best[list(term.predictors)] = solved.coef[0]
        found[term.predictors] = best
    return found[term.predictors]


def _trees(
    problem: LocalProblem, model: Model, job: Job, window: float, count: int
) -> tuple[Blocks, Blocks]:
    """Return compressed rows, where they can serve and would repay their cost."""
    products = job.covariance == "robust"
    if window < FEWEST_COMPRESSED or job.buckets.size or not may_compress(problem):
        return NO_BLOCKS, NO_BLOCKS
    repaid = problem.rough or count * (window - COMPRESSED_ROWS) > BUILD_PASSES * problem.size
    if repaid or (problem.term.predictors, products) in cache_of(problem.rows).trees:
        return compress(problem, model, products)
    return NO_BLOCKS, NO_BLOCKS


def _settle(problem: LocalProblem, job: Job, out: Solution) -> None:
    """Check the parameters at each target itself, wrap angles, and blank what failed."""
    likelihood = problem.likelihood
    observations = problem.observations
    own = problem.term.predictors
    blank_failures(out)
    if job.mode == SOLVE and not len(observations.regressors):
        if set(problem.rows.offsets) <= {0} and 0 in own:
            eta = problem.predictors(out.coef[:, problem.levels])
            valid = likelihood.valid(eta, observations.typical_known)
            out.status[(out.status == OK) & ~valid] = INVALID
        for block in likelihood.blocks:
            if block.period and block.predictors[0] in own and not problem.prior:
                angle = out.coef[:, problem.basis.starts[block.predictors[0]]]
                angle -= block.period * np.round(angle / block.period)
    blank_failures(out)


def blank_failures(out: Solution) -> None:
    """Leave no number that looks like a result where the status says there is none."""
    if out.status.any():
        for array in (out.coef, out.weight_scale, out.inverse, out.covariance, out.projections):
            array[out.status != OK] = np.nan
