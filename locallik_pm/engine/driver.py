"""The compiled loop over targets."""

from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.status import EMPTY, OK
from locallik_pm.compiled.jit import entry, inner, merged
from locallik_pm.compiled.records import refer
from locallik_pm.compiled.vectors import copy, dot, total_of
from locallik_pm.engine import attempts
from locallik_pm.engine.compression.blocks import Blocks, gather_blocks
from locallik_pm.engine.influence import invert, sandwich
from locallik_pm.engine.newton import find_step
from locallik_pm.engine.state import Last, Model, Penalty, Workspace, make_last, make_workspace
from locallik_pm.engine.sums import evaluate
from locallik_pm.smoothing.basis import fill_design, recentre
from locallik_pm.smoothing.geometry import Space
from locallik_pm.smoothing.neighbors import wrapped
from locallik_pm.smoothing.windows import gather, radius_on_line, range_on_line, select_rows, weigh

SOLVE, EVALUATE, STEP = range(
    3
)  # Find the maximum; keep given coefficients; or step once from them.
FEWEST_COMPRESSED = 1600
# Of the radius: blocks over which a window's functions are nearly polynomials, even steep ones.
WIDE, NARROW = 0.4, 0.04
# How closely the two trees must agree, in units, for each mode. A step only estimates bias.
AGREEMENT = (2e-8, 1e-6, 1e-4)

GREATEST_INFLATION = 0.005
BUCKETS = 512  # Of a sketch.


class Request(NamedTuple):
    """What to compute. An empty array means that its input or output is not used."""

    targets: Floats
    mode: int
    given: Floats
    skip: Ints  # For each target, a row to leave out.
    chosen: Ints  # The coefficients whose inverse Hessian, covariance and sketch are wanted.
    robust: bool
    buckets: Ints
    signs: Floats
    run: int  # So many targets follow on from each other before one starts from scratch.
    stop: Ints  # Set to 1 from outside to end early.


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


@inner
def _fill(
    space: Space,
    model: Model,
    blocks: Blocks,
    widest: float,
    request: Request,
    t: int,
    custom: Floats,
    last: Last,
    work: Workspace,
) -> tuple[int, float]:
    """Fill the window and its design. Return its size, and the gain on the weights.

    Blocks span at most `widest` of the radius; with 0 there are none.
    """
    compressed = widest > 0
    target, window = request.targets[t], work.window
    skip = request.skip[t] if request.skip.size else -1
    if compressed:
        size, radius = 0, radius_on_line(space, target)
        window.radius[0] = radius / space.metric[0] if space.metric[0] > 0 else space.reach[0]
        for turn in range(-1, 2):
            rows = range_on_line(space, target[0], radius, turn)
            centre = target[0] + turn * space.period[0]
            size = gather_blocks(
                space, model, blocks, centre, rows, widest * window.radius[0], skip, size, work
            )
        # Nodes are placed relative to the target, where x has digits to spare.
        last.shift[0] = 0.0
        target = last.shift
    else:
        size, radius = select_rows(space, target, skip, custom, last.radius[0], window)
        if size <= window.rows.size:
            gather(model.table, window.rows, size, work.data)
    if size > window.rows.size:
        return size, 0.0
    last.radius[0] = radius
    gain = weigh(space, target, radius, size, compressed or space.square.size > 0, window)
    fill_design(model.basis, window.z, work.data[model.regressors :], size, work.design)
    return size, gain


@inner
def _is_large(space: Space, target: Floats) -> bool:
    size, radius = 0, radius_on_line(space, target)
    for turn in range(-1, 2):
        first, end = range_on_line(space, target[0], radius, turn)
        size += end - first
    return size >= FEWEST_COMPRESSED


@inner
def _warm_start(
    space: Space, model: Model, request: Request, t: int, last: Last, out: Solution
) -> bool:
    """Move the previous fit to this target, if the two are near."""
    before = last.target[0]
    if before < 0:
        return False
    for j in range(last.shift.size):
        gap = wrapped(request.targets[t, j] - request.targets[before, j], space.period[j])
        last.shift[j] = gap / out.radius[before, j]
        last.stretch[j] = out.radius[t, j] / out.radius[before, j]
        if not abs(last.shift[j]) < 1.0:
            return False
    if (
        space.sphere
    ):  # Its z turns from one target to the next, so keep the polynomials as they are.
        last.shift[:] = 0.0
    columns = model.basis.powers.shape[1]
    recentre(model.basis, out.coef[before], last.shift[:columns], last.stretch, last.moved)
    near = columns == 1 and abs(last.shift[0]) < 0.2
    for c in range(last.start.size):
        trend = last.trend[c] + (last.bend[c] * last.shift[0] if abs(last.shift[0]) < 0.06 else 0.0)
        last.start[c] = last.moved[c] + (trend * last.shift[0] if near else 0.0)
    return True


@merged
def _attempt(
    space: Space,
    model: Model,
    penalty: Penalty,
    request: Request,
    t: int,
    size: int,
    gain: float,
    last: Last,
    work: Workspace,
    out: Solution,
) -> int:
    """Fit the window that has been filled, and return its status."""
    total = total_of(work.window.weight, size)
    copy(work.window.radius, out.radius[t], space.metric.size)
    out.n_eff[t], out.weight_scale[t] = total, gain
    if gain == 0.0:
        return EMPTY
    if request.mode != SOLVE:
        status = attempts.at_given(
            model, penalty, work, size, total, request.given[t], request.mode == STEP
        )
    elif (
        total >= model.warm_rows
        and _warm_start(space, model, request, t, last, out)
        and attempts.from_neighbor(model, penalty, work, size, total, last.start)
    ):
        status = OK
        if abs(last.shift[0]) > 1e-6:
            for c in range(last.trend.size):
                trend = (work.here.coef[c] - last.moved[c]) / last.shift[0]
                known = last.trend[c] != 0.0 and abs(last.shift[0]) > 0.01
                last.bend[c] = (trend - last.trend[c]) / last.shift[0] if known else 0.0
                last.trend[c] = trend
    else:
        last.trend[:], last.bend[:] = 0.0, 0.0
        status = attempts.from_scratch(model, penalty, work, size, total)
    if status == OK:
        attempts.read_coefficients(work, out.coef[t])
        if request.chosen.size:
            invert(work, request.chosen, out.inverse[t])
        if out.covariance.size:
            covariance, sketch = out.covariance[t], out.projections[t]
            sandwich(
                model,
                penalty,
                work,
                size,
                request.robust,
                covariance,
                request.buckets,
                request.signs,
                sketch,
            )
    return status


@entry
def has_heavy_rows(covariance: Floats, inverse: Floats, coefficients: int, rows: float) -> bool:
    """Tell whether the scores are so wild that HC3 would inflate rows that pooling hides."""
    worst = 0.0
    for c in range(len(covariance)):
        worst = max(worst, covariance[c, c] / inverse[c, c])
    return worst * coefficients > GREATEST_INFLATION * rows


@merged
def _confirmed(
    model: Model,
    penalty: Penalty,
    request: Request,
    t: int,
    size: int,
    work: Workspace,
    out: Solution,
) -> bool:
    """Tell whether a Newton step on the second tree's window leads to the same coefficients."""
    start = request.given[t] if request.mode == STEP else out.coef[t]
    copy(start, work.here.coef, start.size)
    if np.isnan(evaluate(model, penalty, work, size, work.here)):
        return False
    if not find_step(model, work, out.n_eff[t], 1e-11, request.mode != STEP):
        return False
    tolerance, gap, squares = AGREEMENT[request.mode], work.step, 0.0
    for c in range(start.size):
        gap[c] += start[c] - out.coef[t, c]
    if penalty.ridge[0] > 0:
        # Splines far from the data are all but free, so compare the rows' log densities.
        for c in range(start.size):
            row = work.here.curvature[c]
            squares += gap[c] * (2.0 * dot(row, gap, c) + row[c] * gap[c])
        return squares < tolerance**2 * out.n_eff[t]
    agreed = True
    for c in range(start.size):
        agreed &= abs(gap[c]) < tolerance * model.unit[c]
    return agreed


@entry
def _solve_from(
    position: int,
    order: Ints,
    custom: Floats,
    records: tuple[Space, Model, Penalty, Blocks, Blocks, Request, Last, Workspace, Solution],
) -> tuple[int, int]:
    """Fit the targets in `order` from a position on. Return where it stops, and room it needs."""
    space, model, penalty = refer(records[0]), refer(records[1]), refer(records[2])
    fitting, checking, request = refer(records[3]), refer(records[4]), refer(records[5])
    last, work, out = refer(records[6]), refer(records[7]), refer(records[8])
    while position < order.size and not request.stop[0]:
        t = order[position]
        if position % request.run == 0:
            last.target[0], last.radius[0] = -1, 0.0
        compressed = len(fitting.ranges) > 0 and _is_large(space, request.targets[t])
        # A wide block can hide one far row, whose leverage a sandwich needs.
        widest = (NARROW if request.robust else WIDE) if compressed else 0.0
        while True:
            size, gain = _fill(
                space, model, fitting, widest, request, t, custom[position], last, work
            )
            if size > work.window.rows.size:
                return position, size
            status = _attempt(space, model, penalty, request, t, size, gain, last, work, out)
            if not widest:
                break
            if (
                status == OK
                and request.robust
                and has_heavy_rows(
                    out.covariance[t], out.inverse[t], model.start.size, out.n_eff[t]
                )
            ):
                widest = 0.0
                continue
            if status == OK:
                size, gain = _fill(
                    space, model, checking, widest, request, t, custom[position], last, work
                )
                if size <= work.window.rows.size and _confirmed(
                    model, penalty, request, t, size, work, out
                ):
                    break
            widest = NARROW if widest == WIDE and status == OK else 0.0
        out.status[t], last.target[0] = status, t if status == OK else -1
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
    last, position, needed = make_last(space, model), 0, 2048
    while needed:
        work = make_workspace(space, model, min(2 * needed, max(space.x.shape[1], needed)))
        records = (space, model, penalty, *trees, request, last, work, out)
        position, needed = _solve_from(position, order, custom, records)
