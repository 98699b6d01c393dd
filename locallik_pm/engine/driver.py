"""The compiled loop over targets."""

from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.status import EMPTY, OK
from locallik_pm.compiled.jit import inner, solver
from locallik_pm.compiled.records import refer
from locallik_pm.compiled.vectors import copy, dot
from locallik_pm.engine import attempts, state
from locallik_pm.engine.compression.acceptance import AGREEMENT, agree, has_heavy_rows
from locallik_pm.engine.compression.blocks import Blocks, gather_blocks
from locallik_pm.engine.influence import invert, sandwich
from locallik_pm.engine.linear import from_working
from locallik_pm.engine.newton import find_step
from locallik_pm.engine.state import Last, Model, Penalty, Request, Workspace, make_workspace
from locallik_pm.engine.sums import evaluate, use_rows
from locallik_pm.smoothing.basis import fill_design, recentre
from locallik_pm.smoothing.geometry import Space
from locallik_pm.smoothing.neighbors import wrapped
from locallik_pm.smoothing.windows import FIRST_ROOM, gather, locate_on_line, select_rows, weigh

# Find the maximum; keep given coefficients; or step once from them.
SOLVE, EVALUATE, STEP = range(3)
FEWEST_COMPRESSED = 1600  # A smaller window is summed as quickly row by row.
# Of the radius: blocks over which a window's functions are nearly polynomials, even steep ones.
WIDE, NARROW = 0.4, 0.04
CHECKING_PIVOT = 1e-11  # Nearer to singular, the step that checks a fit is mostly rounding.
BUCKETS = 512  # For the projections, whose correlations then err by about 1 / √512.
# In radii: the shifts over which a warm start's trend, and its bend, can be extrapolated;
TREND_REACH, BEND_REACH = 0.2, 0.06
TREND_BASE, BEND_BASE = 1e-6, 0.01  # and those below which they would be measured in noise.


class Solution(NamedTuple):
    """The result at each target. Everything but `status` and `radius` is NaN where it failed."""

    status: Ints
    coef: Floats
    radius: Floats
    n_eff: Floats  # The effective number of rows, (Σw)² / Σw².
    weight_scale: Floats  # What the weights were multiplied by, to sum to that.
    inverse: Floats
    covariance: Floats
    projections: Floats  # The rows' influences, with random signs, summed by bucket.


class Task(NamedTuple):
    """All that one thread reads and writes."""

    space: Space
    model: Model
    penalty: Penalty
    fitting: Blocks
    checking: Blocks
    request: Request
    last: Last
    work: Workspace
    out: Solution


@inner
def _fill(task: Task, blocks: Blocks, widest: float, t: int, custom: Floats) -> float:
    """Fill the window and its design, if there is room. Return the weights' scale.

    Blocks span at most `widest` of the radius; with 0 there are none.
    """
    space, model, work, window = task.space, task.model, task.work, task.work.window
    target = task.request.targets[t]
    skip = task.request.skip[t] if task.request.skip.size else -1
    if widest:
        _, radius = locate_on_line(space, target, window)
        width = widest * (radius / space.metric[0] if space.metric[0] > 0 else space.reach[0])
        size = gather_blocks(space, model, blocks, width, skip, work)
        target = work.origin  # Nodes are placed relative to the target, where x has spare digits.
    else:
        size, radius = select_rows(space, target, skip, custom, task.last.radius[0], window)
        if size <= window.rows.size:
            gather(model.table, window.rows, size, work.data)
    if size > window.rows.size:
        work.size[0] = size
        return 0.0
    task.last.radius[0] = radius
    weight_scale = weigh(space, target, radius, size, widest > 0 or space.square.size > 0, window)
    fill_design(model.basis, window.z, work.data[model.regressors :], size, work.design)
    use_rows(work, size)
    return weight_scale


@inner
def _warm_start(task: Task, t: int) -> bool:
    """Move the previous fit to this target, if it lies within that fit's radius."""
    last, out, targets = task.last, task.out, task.request.targets
    before = last.target[0]
    if before < 0:
        return False
    for j in range(last.shift.size):
        gap = wrapped(targets[t, j] - targets[before, j], task.space.period[j])
        last.shift[j] = gap / out.radius[before, j]
        last.stretch[j] = out.radius[t, j] / out.radius[before, j]
        if not abs(last.shift[j]) < 1.0:
            return False
    if task.space.sphere:  # Its z turns from one target to the next, so keep the polynomials.
        last.shift[:] = 0.0
    columns = task.model.basis.powers.shape[1]
    recentre(task.model.basis, out.coef[before], last.shift[:columns], last.stretch, last.moved)
    shift = last.shift[0]
    near = columns == 1 and abs(shift) < TREND_REACH
    for c in range(last.start.size):
        trend = last.trend[c] + (last.bend[c] * shift if abs(shift) < BEND_REACH else 0.0)
        last.start[c] = last.moved[c] + (trend * shift if near else 0.0)
    return True


@inner
def _attempt(task: Task, t: int, weight_scale: float) -> int:
    """Fit the window that has been filled, and return its status."""
    model, penalty, work = task.model, task.penalty, task.work
    request, last, out = task.request, task.last, task.out
    copy(work.window.radius, out.radius[t], task.space.metric.size)
    out.n_eff[t], out.weight_scale[t] = work.n_eff[0], weight_scale
    if weight_scale == 0.0:
        return EMPTY
    warm = request.mode == SOLVE and work.n_eff[0] >= model.warm_rows and _warm_start(task, t)
    if request.mode != SOLVE:
        status = attempts.at_given(model, penalty, work, request.given[t], request.mode == STEP)
    elif warm and attempts.from_neighbor(model, penalty, work, last.start):
        status = OK
        if abs(last.shift[0]) > TREND_BASE:
            for c in range(last.trend.size):
                trend = (work.here.coef[c] - last.moved[c]) / last.shift[0]
                known = last.trend[c] != 0.0 and abs(last.shift[0]) > BEND_BASE
                last.bend[c] = (trend - last.trend[c]) / last.shift[0] if known else 0.0
                last.trend[c] = trend
    else:
        last.trend[:], last.bend[:] = 0.0, 0.0
        status = attempts.from_scratch(model, penalty, work)
    if status == OK:
        from_working(work.triangle, work.here.coef, out.coef[t])
        if request.chosen.size:
            invert(work, request.chosen, out.inverse[t])
        if out.covariance.size:
            sandwich(model, penalty, work, request, out.covariance[t], out.projections[t])
    return status


@inner
def _confirmed(task: Task, t: int, widest: float, custom: Floats) -> bool:
    """Tell whether a Newton step on the second tree's window leads to the same coefficients."""
    model, work, mode, coef = task.model, task.work, task.request.mode, task.out.coef[t]
    _fill(task, task.checking, widest, t, custom)
    start = task.request.given[t] if mode == STEP else coef
    copy(start, work.here.coef, start.size)
    if work.size[0] > work.window.rows.size:
        return False
    if np.isnan(evaluate(model, task.penalty, work, work.here)):
        return False
    if not find_step(model, work, CHECKING_PIVOT, mode != STEP):
        return False
    gap = work.step
    for c in range(start.size):
        gap[c] += start[c] - coef[c]
    if not task.penalty.ridge[0] > 0:
        return agree(gap, model.unit, mode)
    # Splines far from the data are all but free, so compare the rows' log densities.
    squares = 0.0
    for c in range(start.size):
        line = work.here.information[c]
        squares += gap[c] * (2.0 * dot(line, gap, c) + line[c] * gap[c])
    return squares < AGREEMENT[mode] ** 2 * task.out.n_eff[t]


@solver
def _solve_from(position: int, order: Ints, custom: Floats, whole: Task) -> tuple[int, int]:
    """Fit the targets in `order` from a position on. Return where it stops, and room it needs."""
    task = refer(whole)
    request, last, work, out = task.request, task.last, task.work, task.out
    while position < order.size and not request.stop[0]:
        t = order[position]
        if position % request.run == 0:
            last.target[0], last.radius[0] = -1, 0.0
        widest = 0.0
        if len(task.fitting.ranges):
            size, _ = locate_on_line(task.space, request.targets[t], work.window)
            if size >= FEWEST_COMPRESSED:
                # A wide block can hide one far row, whose leverage a sandwich needs.
                widest = NARROW if request.robust else WIDE
        while True:  # Until a fit stands: on wide blocks, on narrow ones, or on the rows.
            weight_scale = _fill(task, task.fitting, widest, t, custom[position])
            if work.size[0] > work.window.rows.size:
                return position, work.size[0]
            status = _attempt(task, t, weight_scale)
            if not widest:
                break
            usable = status == OK
            if usable and request.robust:
                count, n_eff = work.step.size, out.n_eff[t]
                usable = not has_heavy_rows(out.covariance[t], out.inverse[t], count, n_eff)
            if usable and _confirmed(task, t, widest, custom[position]):
                break
            widest = NARROW if usable and widest == WIDE else 0.0
        out.status[t] = status
        last.target[0] = t if status == OK else -1
        position += 1
    return position, 0


def solve_targets(
    space: Space,
    model: Model,
    penalty: Penalty,
    trees: tuple[Blocks, Blocks],
    request: Request,
    order: Ints,
    custom: Floats,
    out: Solution,
) -> None:
    """Fit the targets in `order`. `trees` holds the blocks that fit, and those that check."""
    last = state.make_last(space, model)
    position, needed = 0, 2 * FIRST_ROOM
    while needed:
        work = make_workspace(space, model, min(2 * needed, max(space.x.shape[1], needed)))
        task = Task(space, model, penalty, *trees, request, last, work, out)
        position, needed = _solve_from(position, order, custom, task)
