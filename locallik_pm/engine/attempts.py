"""The ways into the Newton loop: from a neighbour's fit, or from scratch."""

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import INVALID, NOT_CONVERGED, OK, RANK_DEFICIENT, UNBOUNDED
from locallik_pm.compiled.jit import inner, merged
from locallik_pm.compiled.vectors import add_multiple, copy, total_of
from locallik_pm.engine.linear import from_working, orthogonalise, set_identity, to_working
from locallik_pm.engine.newton import COLLAPSING, find_step, maximise, sharpness_of
from locallik_pm.engine.state import Model, Penalty, Workspace
from locallik_pm.engine.sums import evaluate

# NumPy scalars: Numba would compile the loop once more for each plain constant.
WARM_STEPS, STAGE_STEPS, MAX_STEPS = np.array([12, 100, 300])
FULLY, ROUGHLY = np.False_, np.True_
LAST_STAGE = 3
FEWEST_SAMPLED, SAMPLED = 512, 128  # Rows in a sample; and for each coefficient.
LEVELS, LEAST_LEVELS = 9, 6


@inner
def _begin(penalty: Penalty, work: Workspace, start: Floats) -> None:
    for c in range(start.size):
        inside = penalty.lower[c] < start[c] < penalty.upper[c]
        work.here.coef[c] = start[c] if inside else penalty.home[c]
    to_working(work.triangle, work.here.coef)
    work.free[:] = True


@merged
def from_neighbor(
    model: Model, penalty: Penalty, work: Workspace, rows: int, total: float, start: Floats
) -> bool:
    """Try a few steps from a nearby fit. Anything doubtful is left to `from_scratch`."""
    set_identity(work.triangle)
    _begin(penalty, work, start)
    if maximise(model, penalty, work, rows, total, WARM_STEPS, FULLY) != OK:
        return False
    for c in range(start.size):
        if work.factor[c, c] ** 2 < 1e-7 * work.here.curvature[c, c]:
            return False
    return True


@inner
def _in_stages(model: Model, penalty: Penalty, work: Workspace, rows: int, total: float) -> None:
    """Fit a constant location, then its polynomial, then the other parameters likewise."""
    _begin(penalty, work, model.start)
    for stage in range(LAST_STAGE):
        entering, waiting = False, False
        for c in range(work.free.size):
            work.free[c] = model.stage[c] <= stage
            entering |= model.stage[c] == stage
            waiting |= model.stage[c] > stage
        if entering and waiting:
            maximise(model, penalty, work, rows, total, STAGE_STEPS, ROUGHLY)
    work.free[:] = True


@inner
def _swap_to_front(line: Floats, count: int, stride: int) -> None:
    for i in range(count):
        line[i], line[i * stride] = line[i * stride], line[i]


@merged
def _from_sample(model: Model, penalty: Penalty, work: Workspace, rows: int, total: float) -> int:
    """In a large window, do the long climb on evenly spaced rows, which are moved to its front."""
    window, count = work.window, FEWEST_SAMPLED + SAMPLED * work.step.size
    stride = rows // count
    if stride < 8:
        return NOT_CONVERGED
    _swap_to_front(window.rows, count, stride)
    for line in (window.weight, window.square, window.single):
        _swap_to_front(line, count, stride)
    for table in (work.data, work.design):
        for j in range(len(table)):
            _swap_to_front(table[j], count, stride)
    part = total_of(window.weight, count)
    _in_stages(model, penalty, work, count, part)
    if maximise(model, penalty, work, count, part, STAGE_STEPS, ROUGHLY) != OK:
        return NOT_CONVERGED
    status = maximise(model, penalty, work, rows, total, STAGE_STEPS, FULLY)
    # The sample's polynomial can be wild at rows that it lacks, which would pass for a collapse.
    return NOT_CONVERGED if sharpness_of(model, work, total) > COLLAPSING else status


@merged
def from_scratch(model: Model, penalty: Penalty, work: Workspace, rows: int, total: float) -> int:
    """Fit from a start that owes nothing to other targets, and return the status."""
    if not orthogonalise(model, penalty, work, rows, total):
        return RANK_DEFICIENT
    status = _from_sample(model, penalty, work, rows, total)
    if status == OK or (status == UNBOUNDED and not model.constrained):
        return status
    _in_stages(model, penalty, work, rows, total)
    status = maximise(model, penalty, work, rows, total, MAX_STEPS, FULLY)
    if model.constrained and status != OK:
        eased = _ease_in(model, penalty, work, rows, total)
        status = OK if eased else (status if status == UNBOUNDED else INVALID)
    return status


@merged
def _ease_in(model: Model, penalty: Penalty, work: Workspace, rows: int, total: float) -> bool:
    """Approach the edge of the valid set, which rows of negligible weight hold, from inside.

    Their weights are raised to a floor that falls, as in a barrier method: to 1e-10 of the mean,
    or to 1e-7 where rounding stops it sooner.
    """
    weight, own = work.window.weight, work.window.spare
    copy(weight, own, rows)
    _begin(penalty, work, model.start)
    floor, reached, best = 1e-2 * total / rows, 0, work.mapped[0]
    while reached < LEVELS:
        for i in range(rows):
            weight[i] = max(own[i], floor)
        if maximise(model, penalty, work, rows, total, STAGE_STEPS, FULLY) != OK:
            break
        copy(work.here.coef, best, best.size)
        floor, reached = 0.1 * floor, reached + 1
    copy(own, weight, rows)
    copy(best, work.here.coef, best.size)
    return reached >= LEAST_LEVELS and not np.isnan(evaluate(model, penalty, work, rows, work.here))


@merged
def at_given(
    model: Model,
    penalty: Penalty,
    work: Workspace,
    rows: int,
    total: float,
    given: Floats,
    step: bool,
) -> int:
    """Evaluate the window at given coefficients, and take one Newton step if asked."""
    if not orthogonalise(model, penalty, work, rows, total):
        return RANK_DEFICIENT
    _begin(penalty, work, given)
    if not evaluate(model, penalty, work, rows, work.here) < np.inf:
        return INVALID
    work.moving[:] = True
    # Away from a maximum, the coupling of a location and a scale can be all but singular.
    if not find_step(model, work, total, 1e-13, not step):
        return NOT_CONVERGED
    if step:
        add_multiple(1.0, work.step, work.here.coef, given.size)
    return OK


@inner
def read_coefficients(work: Workspace, into: Floats) -> None:
    """Copy out the coefficients of the monomials."""
    copy(work.here.coef, into, into.size)
    from_working(work.triangle, into)
