"""The ways into the Newton loop: from a neighbour's fit, or from scratch."""

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import INVALID, NOT_CONVERGED, OK, RANK_DEFICIENT, UNBOUNDED
from locallik_pm.compiled.jit import inner
from locallik_pm.compiled.vectors import add_multiple, copy
from locallik_pm.engine.linear import from_working, orthogonalise, set_identity, to_working
from locallik_pm.engine.newton import COLLAPSING, SINGULAR, find_step, maximise, sharpness_of
from locallik_pm.engine.state import Model, Penalty, Workspace
from locallik_pm.engine.sums import evaluate, use_rows

# NumPy scalars: Numba would compile the loop once more for each plain constant.
WARM_STEPS, STAGE_STEPS, MAX_STEPS = np.array([12, 100, 300])
FULLY, ROUGHLY = np.False_, np.True_
LAST_STAGE = 3
FEWEST_SAMPLED, SAMPLED = 512, 128  # Rows in a sample; and for each coefficient.
LEAST_THINNING = 8  # A larger share of the window would save too little time.
WARM_PIVOT = 1e-7  # Nearer to singular, only an orthogonal design can tell the rank.
FIRST_FLOOR, LEVELS, LEAST_LEVELS = 1e-2, 9, 6  # Of the mean weight, then a tenth at each level.
FIRST_REACH, DOUBLINGS = 0.25, 16  # In moderate changes: the moves that look for the support.
# A row's information at a maximum: so little that another start may beat it; and none at all.
DOUBTFUL, FLAT = 1e-3, 1e-9
SURE_ROWS = 100.0  # Fewer often have a maximum on each side of no skew.


@inner
def _begin(penalty: Penalty, work: Workspace, start: Floats) -> None:
    for c in range(start.size):
        inside = penalty.lower[c] < start[c] < penalty.upper[c]
        work.here.coef[c] = start[c] if inside else penalty.home[c]
    to_working(work.triangle, work.here.coef)
    work.free[:] = True


@inner
def from_neighbor(model: Model, penalty: Penalty, work: Workspace, start: Floats) -> bool:
    """Try a few steps from a nearby fit. Anything doubtful is left to `from_scratch`."""
    set_identity(work.triangle)
    _begin(penalty, work, start)
    if maximise(model, penalty, work, WARM_STEPS, FULLY) != OK:
        return False
    for c in range(start.size):
        if work.factor[c, c] ** 2 < WARM_PIVOT * work.here.information[c, c]:
            return False
    return True


@inner
def _reach_support(model: Model, penalty: Penalty, work: Workspace) -> None:
    """Where the support depends on the parameters, move one level until it holds every row."""
    coef = work.here.coef
    if not model.constrained or not np.isnan(evaluate(model, penalty, work, work.here)):
        return
    for doubling in range(DOUBLINGS):
        for j in range(model.base.size):
            c = model.basis.starts[j]
            for side in (1.0, -1.0):
                if c == model.basis.starts[j + 1]:
                    continue
                before = coef[c]
                coef[c] += side * FIRST_REACH * 2.0**doubling * model.unit[c]
                allowed = penalty.lower[c] < coef[c] < penalty.upper[c]
                if allowed and not np.isnan(evaluate(model, penalty, work, work.here)):
                    return
                coef[c] = before


@inner
def _in_stages(model: Model, penalty: Penalty, work: Workspace, start: Floats) -> None:
    """Fit a constant location, then its polynomial, then the other parameters likewise.

    A narrow scale that is held would make the way there steep, or bumpy, so it starts out blunt.
    """
    _begin(penalty, work, start)
    is_blunt = False
    for j in range(model.base.size):
        work.base[j] = model.blunt[j]
        is_blunt |= model.blunt[j] != model.base[j]
    _reach_support(model, penalty, work)
    for stage in range(LAST_STAGE):
        entering = waiting = False
        for c in range(work.free.size):
            work.free[c] = model.stage[c] <= stage
            entering |= model.stage[c] == stage
            waiting |= model.stage[c] > stage
        if entering and waiting:
            maximise(model, penalty, work, STAGE_STEPS, ROUGHLY)
    work.free[:] = True
    if is_blunt:
        maximise(model, penalty, work, STAGE_STEPS, ROUGHLY)
    copy(model.base, work.base, model.base.size)
    _reach_support(model, penalty, work)


@inner
def _swap_to_front(line: Floats, count: int, spacing: int) -> None:
    for i in range(count):
        line[i], line[i * spacing] = line[i * spacing], line[i]


@inner
def _from_sample(model: Model, penalty: Penalty, work: Workspace, start: Floats) -> int:
    """In a large window, take the first steps on evenly spaced rows, moved to its front."""
    window, size = work.window, work.size[0]
    count = FEWEST_SAMPLED + SAMPLED * work.step.size
    spacing = size // count
    if spacing < LEAST_THINNING:
        return NOT_CONVERGED
    _swap_to_front(window.rows, count, spacing)
    for line in (window.weight, window.square, window.single):
        _swap_to_front(line, count, spacing)
    for table in (work.data, work.design):
        for j in range(len(table)):
            _swap_to_front(table[j], count, spacing)
    use_rows(work, count)
    _in_stages(model, penalty, work, start)
    status = maximise(model, penalty, work, STAGE_STEPS, ROUGHLY)
    use_rows(work, size)
    if status != OK:
        return NOT_CONVERGED
    _reach_support(model, penalty, work)
    status = maximise(model, penalty, work, STAGE_STEPS, FULLY)
    # The sample's polynomial can be wild at rows that it lacks, which would pass for a collapse.
    return NOT_CONVERGED if sharpness_of(model, work) > COLLAPSING else status


@inner
def from_scratch(model: Model, penalty: Penalty, work: Workspace) -> int:
    """Fit from starts that owe nothing to other targets, and return the status."""
    if not orthogonalise(model, penalty, work):
        return RANK_DEFICIENT
    best = unfinished = -np.inf
    verdict, least = INVALID, 0.0
    for k in range(len(model.starts)):
        status = _from_start(model, penalty, work, model.starts[k])
        if len(model.starts) == 1 and not model.swap.size:
            return status
        if status == OK and model.swap.size:
            status = _put_in_order(model, penalty, work)
        information = _least_information(model, penalty, work)
        value = evaluate(model, penalty, work, work.here)
        if status != OK and (value > unfinished or k == 0):
            unfinished, verdict = value, status
        if status == OK and value > best:
            best, least = value, information
            copy(work.here.coef, work.best, work.best.size)
        if least > DOUBTFUL and work.n_eff[0] >= SURE_ROWS and not model.thorough:
            break
    if best == -np.inf or (least < FLAT and unfinished > best):
        return verdict
    copy(work.best, work.here.coef, work.best.size)
    evaluate(model, penalty, work, work.here)
    return OK


@inner
def _least_information(model: Model, penalty: Penalty, work: Workspace) -> float:
    """Return the least that a row tells of a moderate change, in the Hessian that was factored."""
    least = np.inf
    for c in range(work.step.size):
        # Towards an infinite shape, the likelihood is rightly flat.
        if work.moving[c] and not (penalty.upper[c] < np.inf and penalty.lower[c] == -np.inf):
            least = min(least, (work.factor[c, c] * model.unit[c]) ** 2 / work.n_eff[0])
    return least


@inner
def _put_in_order(model: Model, penalty: Penalty, work: Workspace) -> int:
    """Exchange a mixture's labels if they are out of order, and find the maximum from there."""
    for attempt in range(2):
        from_working(work.triangle, work.here.coef, work.spare)
        if work.spare[0] <= work.spare[model.swap[0]]:
            return OK
        for c in range(work.spare.size):
            work.trial.coef[c] = model.flip[c] * work.spare[model.swap[c]]
        _begin(penalty, work, work.trial.coef)
        if attempt or maximise(model, penalty, work, MAX_STEPS, FULLY) != OK:
            break
    return NOT_CONVERGED


@inner
def _from_start(model: Model, penalty: Penalty, work: Workspace, start: Floats) -> int:
    status = _from_sample(model, penalty, work, start)
    if status == OK or (status == UNBOUNDED and not model.constrained):
        return status
    _in_stages(model, penalty, work, start)
    status = maximise(model, penalty, work, MAX_STEPS, FULLY)
    if not model.constrained or status == OK:
        return status
    if _ease_in(model, penalty, work, start):
        return OK
    return UNBOUNDED if status == UNBOUNDED else INVALID


@inner
def _ease_in(model: Model, penalty: Penalty, work: Workspace, start: Floats) -> bool:
    """Approach the edge of the valid set, which rows of negligible weight hold, from inside.

    Their weights are raised to a floor that falls, as in a barrier method: to 1e-10 of the mean,
    or to 1e-7 where rounding stops it sooner.
    """
    weight, own, size = work.window.weight, work.window.spare, work.size[0]
    copy(weight, own, size)
    _begin(penalty, work, start)
    _reach_support(model, penalty, work)
    floor = FIRST_FLOOR * work.n_eff[0] / size
    reached = 0
    while reached < LEVELS:
        for i in range(size):
            weight[i] = max(own[i], floor)
        if maximise(model, penalty, work, STAGE_STEPS, FULLY) != OK:
            break
        copy(work.here.coef, work.spare, work.spare.size)
        floor *= 0.1
        reached += 1
    copy(own, weight, size)
    copy(work.spare, work.here.coef, work.spare.size)
    return reached >= LEAST_LEVELS and not np.isnan(evaluate(model, penalty, work, work.here))


@inner
def at_given(model: Model, penalty: Penalty, work: Workspace, given: Floats, step: bool) -> int:
    """Evaluate the window at given coefficients, and take one Newton step if asked."""
    if not orthogonalise(model, penalty, work):
        return RANK_DEFICIENT
    _begin(penalty, work, given)
    if not evaluate(model, penalty, work, work.here) < np.inf:
        return INVALID
    work.moving[:] = True
    # Away from a maximum, the coupling of a location and a scale can be all but singular.
    if not find_step(model, work, SINGULAR, not step):
        return NOT_CONVERGED
    if step:
        add_multiple(1.0, work.step, work.here.coef, given.size)
    return OK
