"""The compiled loop over targets."""

from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.jit import compiled, inner, summing
from locallik_pm.base.status import EMPTY, OK
from locallik_pm.engine import climb
from locallik_pm.engine.blocks import Blocks, gather_blocks
from locallik_pm.engine.influence import invert, sandwich
from locallik_pm.engine.newton import find_step
from locallik_pm.engine.state import Model, Penalty, Work, make_work
from locallik_pm.engine.sums import copy, evaluate
from locallik_pm.smoothing.basis import fill_design, recentre
from locallik_pm.smoothing.neighbors import wrapped
from locallik_pm.smoothing.space import Space
from locallik_pm.smoothing.windows import gather, range_on_line, select_rows, weigh

# Each run of targets starts from scratch, so results do not depend on how threads share them.
RUN = 20
SOLVE, STAY, STEP = range(3)  # Find the maximum; keep given coefficients; or step once from them.
FEWEST_COMPRESSED = 2500
# How closely the two trees must agree, in units, for each mode. A step only estimates bias.
AGREEMENT = (2e-8, 1e-6, 1e-4)


class Request(NamedTuple):
    """What to compute. An empty array means that its input or output is not used."""

    targets: Floats
    mode: int
    given: Floats
    skip: Ints  # For each target, a row to leave out.
    chosen: Ints  # The coefficients whose inverse Hessian, covariance and sketch are wanted.
    robust: bool
    buckets: Ints
    stop: Ints  # Set to 1 from outside to end early.


class Solution(NamedTuple):
    """The result at each target. Everything but `status` and `radius` is NaN where it failed."""

    status: Ints
    coef: Floats
    radius: Floats
    rows: Floats  # The effective number, (Σw)² / Σw².
    gain: Floats  # What the weights were multiplied by, to sum to that.
    inverse: Floats
    covariance: Floats
    sketch: Floats


class Last(NamedTuple):
    """The previous target's fit, and room to move it to the next."""

    target: Ints  # Its number, or -1.
    radius: Floats  # In the space's metric.
    shift: Floats
    stretch: Floats
    start: Floats


@inner
def _fill(
    space: Space, model: Model, blocks: Blocks, request: Request, t: int, custom: Floats, last: Last, work: Work
) -> tuple[int, float, float]:
    """Fill the window and its design. Return its size, effective size, and gain on the weights."""
    target, window = request.targets[t], work.window
    if len(blocks.ranges):
        first, end, radius = range_on_line(space, target)
        window.radius[0] = radius / space.metric[0] if space.metric[0] > 0 else space.reach[0]
        size = gather_blocks(space, model, blocks, target[0], first, end, work)
        # Nodes are placed relative to the target, where x has digits to spare.
        last.shift[0] = 0.0
        target = last.shift
    else:
        skip = request.skip[t] if request.skip.size else -1
        size, radius = select_rows(space, target, skip, custom, last.radius[0], window)
        if size <= window.index.size:
            gather(model.table, window.index, size, work.data)
    if size > window.index.size:
        return size, 0.0, 0.0
    last.radius[0] = radius
    gain = weigh(space, target, radius, size, window)
    fill_design(model.basis, window.z, work.data[model.regressors :], size, work.design)
    return size, _total(window.weight, size), gain


@summing
def _total(weight: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += weight[i]
    return total


@inner
def _warm_start(space: Space, model: Model, request: Request, t: int, last: Last, out: Solution) -> bool:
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
    if space.sphere:  # Its z turns from one target to the next, so keep the polynomials as they are.
        last.shift[:] = 0.0
    columns = model.basis.powers.shape[1]
    recentre(model.basis, out.coef[before], last.shift[:columns], last.stretch, last.start)
    return True


@inner
def _attempt(
    space: Space,
    model: Model,
    penalty: Penalty,
    blocks: Blocks,
    request: Request,
    t: int,
    custom: Floats,
    last: Last,
    work: Work,
    out: Solution,
) -> int:
    """Fit one target, and return its status; or minus the room that it needs."""
    size, total, gain = _fill(space, model, blocks, request, t, custom, last, work)
    if size > work.window.index.size:
        return -size
    copy(work.window.radius, out.radius[t], space.metric.size)
    out.rows[t], out.gain[t] = total, gain
    if gain == 0.0:
        return EMPTY
    if request.mode != SOLVE:
        status = climb.at_given(model, penalty, work, size, total, request.given[t], request.mode == STEP)
    elif (
        total >= model.warm_rows
        and _warm_start(space, model, request, t, last, out)
        and climb.from_neighbor(model, penalty, work, size, total, last.start)
    ):
        status = OK
    else:
        status = climb.from_scratch(model, penalty, work, size, total)
    if status == OK:
        climb.read_coefficients(work, out.coef[t])
        if request.chosen.size:
            invert(work, request.chosen, out.inverse[t])
        if out.covariance.size:
            covariance, sketch = out.covariance[t], out.sketch[t]
            sandwich(model, penalty, work, size, request.robust, covariance, request.buckets, sketch)
    return status


@inner
def _confirmed(
    space: Space,
    model: Model,
    penalty: Penalty,
    blocks: Blocks,
    request: Request,
    t: int,
    last: Last,
    work: Work,
    out: Solution,
) -> bool:
    """Tell whether a Newton step on the second tree leads to the same coefficients."""
    size, total, _ = _fill(space, model, blocks, request, t, last.start[:0], last, work)
    if size > work.window.index.size:
        return False
    start = request.given[t] if request.mode == STEP else out.coef[t]
    copy(start, work.here.coef, start.size)
    if np.isnan(evaluate(model, penalty, work, size, work.here)):
        return False
    if not find_step(model, work, total, 1e-11):
        return False
    for c in range(start.size):
        if not abs(start[c] + work.step[c] - out.coef[t, c]) < AGREEMENT[request.mode] * model.unit[c]:
            return False
    return True


@compiled
def solve_targets(
    space: Space,
    model: Model,
    penalty: Penalty,
    trees: tuple[Blocks, Blocks, Blocks],
    request: Request,
    order: Ints,
    custom: Floats,
    out: Solution,
) -> None:
    """Fit the targets in `order`. `trees` holds the blocks that fit, those that check, and none."""
    work, columns = make_work(space, model, min(space.x.shape[1], 4096)), space.metric.size
    last = Last(np.zeros(1, np.int64), np.zeros(1), np.empty(columns), np.empty(columns), model.start.copy())
    for position in range(order.size):
        if request.stop[0]:
            return
        t = order[position]
        if position % RUN == 0:
            last.target[0], last.radius[0] = -1, 0.0
        compressed = len(trees[0].ranges) > 0
        if compressed:
            first, end, _ = range_on_line(space, request.targets[t])
            compressed = end - first >= FEWEST_COMPRESSED
        while True:
            blocks = trees[0] if compressed else trees[2]
            status = _attempt(space, model, penalty, blocks, request, t, custom[position], last, work, out)
            if status < 0:
                work = make_work(space, model, min(-2 * status, max(space.x.shape[1], -status)))
            elif not compressed or (
                status == OK and _confirmed(space, model, penalty, trees[1], request, t, last, work, out)
            ):
                break
            else:
                compressed = False
        out.status[t], last.target[0] = status, t if status == OK else -1
