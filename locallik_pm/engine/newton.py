"""The one Newton loop: damped steps, a line search, bounds, and a verdict."""

import numpy as np

from locallik_pm.base.status import INVALID, NOT_CONVERGED, OK, UNBOUNDED
from locallik_pm.compiled.jit import inner
from locallik_pm.compiled.vectors import copy, dot
from locallik_pm.engine.linear import cholesky, solve_factored
from locallik_pm.engine.state import Model, Penalty, Workspace
from locallik_pm.engine.sums import evaluate, greatest_loss

# The last step is still taken, so the error that remains is about the square of these.
STEP_TOLERANCE, GAIN_TOLERANCE = 3e-5, 1e-7
LONGEST_STEP = 4.0
# A scale has collapsed when it is 1e-12 of its natural size, and so the curvature this large.
COLLAPSED, COLLAPSING = 1e24, 1e12
NUDGE = 1e-12


@inner
def _side(penalty: Penalty, c: int, coef: float) -> tuple[float, float]:
    """Return the range around a coefficient in which its prior is smooth."""
    low, high, kink = penalty.lower[c], penalty.upper[c], penalty.kink[c]
    low, high = (kink, high) if coef >= kink else ((low, kink) if coef < kink else (low, high))
    return (
        low + NUDGE * (1.0 + abs(low)) if low > -np.inf else low,
        high - NUDGE * (1.0 + abs(high)) if high < np.inf else high,
    )


@inner
def _choose_moving(penalty: Penalty, work: Workspace) -> None:
    """Hold the coefficients that press on a bound, or on a kink that they cannot cross."""
    coef, gradient = work.here.coef, work.here.gradient
    for c in range(coef.size):
        work.moving[c] = work.free[c]
        if not (penalty.present[c] and work.free[c]):
            continue
        low, high = _side(penalty, c, coef[c])
        down, kink = gradient[c] < 0.0, penalty.kink[c]
        if coef[c] <= low if down else coef[c] >= high:
            at_kink = coef[c] >= kink if down else coef[c] < kink
            if at_kink and abs(gradient[c]) > penalty.jump[c]:
                coef[c] = kink + (-NUDGE if down else NUDGE) * (1.0 + abs(kink))
                gradient[c] += penalty.jump[c] if down else -penalty.jump[c]
            else:
                work.moving[c] = False


@inner
def find_step(model: Model, work: Workspace, total: float, pivot: float, coupled: bool) -> bool:
    """Solve for the Newton step. Return False if it had to be damped to point uphill.

    Unless `coupled`, each parameter steps as if the others stood still.
    """
    curvature, group, count = work.here.curvature, model.group, work.step.size
    attempt, damping = 0, 0.0
    # Try it as it is, then with the parameters uncoupled, then with ever more on the diagonal.
    for attempt in range(40):
        apart = attempt > 0 or not coupled
        for a in range(count):
            for b in range(a + 1):
                work.factor[a, b] = 0.0 if apart and group[a] != group[b] else curvature[a, b]
            work.factor[a, a] += damping * (
                abs(curvature[a, a]) + 1e-14 * total / model.unit[a] ** 2
            )
        if cholesky(work.factor, work.moving, pivot):
            break
        damping = 0.0 if attempt == 0 else max(1e-9, damping * (100.0 if damping < 0.01 else 4.0))
    for c in range(count):
        work.step[c] = work.here.gradient[c] if work.moving[c] else 0.0
    solve_factored(work.factor, work.step)
    return attempt == 0


@inner
def _move(penalty: Penalty, work: Workspace, length: float) -> None:
    for c in range(work.step.size):
        work.trial.coef[c] = work.here.coef[c] + length * work.step[c]
        if penalty.present[c] and work.moving[c]:
            low, high = _side(penalty, c, work.here.coef[c])
            work.trial.coef[c] = min(max(work.trial.coef[c], low), high)


@inner
def sharpness_of(model: Model, work: Workspace, total: float) -> float:
    """Return the greatest curvature for each row, over a change of a coefficient's own size."""
    greatest, here = 0.0, work.here
    for c in range(here.coef.size):
        size = (model.unit[c] + abs(here.coef[c])) * work.free[c]
        greatest = max(greatest, here.curvature[c, c] * size * size / total)
    return greatest


@inner
def maximise(
    model: Model,
    penalty: Penalty,
    work: Workspace,
    rows: int,
    total: float,
    steps: int,
    rough: bool,
) -> int:
    """Climb from ``work.here`` over the free coefficients, and return a status.

    `total` is the sum of the weights. A `rough` climb stops near the top: it is only a start.
    """
    here, trial, step, count = work.here, work.trial, work.step, work.step.size
    value = evaluate(model, penalty, work, rows, here)
    if np.isnan(value):
        return INVALID
    previous, sharpness, drifting, blocked = np.inf, 0.0, False, False
    for _ in range(steps):
        _choose_moving(penalty, work)
        concave = find_step(model, work, total, 1e-13, np.True_)
        gain = dot(here.gradient, step, count)
        stride, length, unruled, sharpness = 0.0, 1.0, False, sharpness_of(model, work, total)
        for c in range(count):
            if not work.free[c]:
                continue
            size = model.unit[c] + abs(here.coef[c])
            stride = max(stride, abs(step[c]) / size)
            unruled |= not penalty.present[c] and abs(step[c]) > 1e-3 * size
            if model.capped[c]:
                length = min(length, max(LONGEST_STEP * model.unit[c], size) / abs(step[c]))
        if sharpness > COLLAPSED:
            return UNBOUNDED
        if not gain >= 0.0:
            break
        if rough and gain < 0.02:
            return OK
        at_rounding = 0.25 * previous < gain < 1e-4
        # Steps away from the edge of the valid set are tiny at first, but they grow.
        settled = (gain < GAIN_TOLERANCE or at_rounding) and not (
            model.constrained and gain > previous
        )
        if concave and stride < STEP_TOLERANCE and settled:
            _move(penalty, work, 1.0)
            if not model.constrained or not np.isnan(evaluate(model, penalty, work, rows, trial)):
                copy(trial.coef, here.coef, count)
            return OK
        # A long step that gains nothing, and costs no row anything, leads off to infinity.
        drifting = unruled if gain < 1e-6 and (concave or unruled) else drifting and gain < 1e-6
        if unruled and gain < 1e-10 and greatest_loss(model, work, rows) < 1e-7:
            return UNBOUNDED

        previous, accepted, blocked = gain, False, False
        for _ in range(60):
            _move(penalty, work, length)
            reached = evaluate(model, penalty, work, rows, trial)
            rise = reached - value
            # Where rounding hides the rise, the slope still shows whether the step overshot.
            hidden = abs(rise) < 1e-7 + 1e-11 * abs(value)
            if rise > 1e-4 * length * gain or (
                hidden and dot(trial.gradient, step, count) > -0.9 * gain
            ):
                accepted = True
                break
            blocked |= np.isnan(reached)
            length *= 0.5
        if not accepted or (blocked and length * stride < 1e-14):
            break
        value = reached
        copy(trial.coef, here.coef, count)
        copy(trial.gradient, here.gradient, count)
        for c in range(count):
            copy(trial.curvature[c], here.curvature[c], c + 1)
    if blocked and model.constrained:
        return INVALID
    return UNBOUNDED if drifting or sharpness > COLLAPSING else NOT_CONVERGED
