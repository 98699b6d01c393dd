"""The one Newton loop: damped steps, a line search, bounds, and a verdict.

The decrement is gradient · step: twice the rise that the quadratic model predicts.
"""

import numpy as np

from locallik_pm.base.status import INVALID, NOT_CONVERGED, OK, UNBOUNDED
from locallik_pm.compiled.jit import inner
from locallik_pm.compiled.vectors import copy, dot
from locallik_pm.engine.linear import cholesky, solve_factored
from locallik_pm.engine.state import Model, Penalty, Workspace
from locallik_pm.engine.sums import evaluate, greatest_loss

# The last step is still taken, so the error that remains is about the square of these.
STEP_TOLERANCE, DECREMENT_TOLERANCE = 3e-5, 1e-7
ROUGH_DECREMENT = 0.02  # A seventh of a standard error from the maximum, which does for a start.
STALLED, STALLED_RATIO = 1e-4, 0.25  # So small a decrement that shrinks so slowly is rounding.
FAR = 1e-3  # A relative step that is long, for one that promises no rise.
DRIFTING, DIVERGING = 1e-6, 1e-10  # Decrements at which such a step is suspect, and conclusive.
NO_LOSS = 1e-7  # In a row's log-likelihood: rounding.
# A scale has collapsed when it is 1e-12 of its natural size, and so the information this large.
COLLAPSED, COLLAPSING = 1e24, 1e12
LONGEST_STEP = 4.0  # In units. Further on, an exponential link is far from its quadratic model.
LONGEST_PLAIN_STEP = 1e6  # Any longer comes of a stretch with no curvature, as beside a corner.
ARMIJO, WOLFE = 1e-4, 0.9  # The usual constants (Nocedal and Wright, Numerical Optimization, ch. 3)
HALVINGS, NO_STEP = 60, 1e-14  # Either leaves a step that is lost in a coefficient's last digits.
ABSOLUTE_NOISE, RELATIVE_NOISE = 1e-7, 1e-11  # What rounding may hide in the objective.
SINGULAR = 1e-13  # A pivot with a smaller share of its diagonal entry is rounding.
# Damping grows by 100 while it is slight and then by 4, so that the last attempt outweighs all.
LEAST_DAMPING, SLIGHT_DAMPING, DAMPINGS = 1e-9, 0.01, 40
LEAST_INFORMATION = 1e-14  # For a row and a unit, so that a zero on the diagonal is damped too.
NUDGE = 1e-12  # Keeps a coefficient strictly on its side of a bound or a kink.


@inner
def _side(penalty: Penalty, c: int, coef: float) -> tuple[float, float]:
    """Return the range around a coefficient in which its prior is smooth."""
    low = penalty.kink[c] if coef >= penalty.kink[c] else penalty.lower[c]
    high = penalty.kink[c] if coef < penalty.kink[c] else penalty.upper[c]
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
def find_step(model: Model, work: Workspace, pivot: float, coupled: bool) -> bool:
    """Solve for the Newton step. Return False if it had to be damped to point uphill.

    Unless `coupled`, each parameter steps as if the others stood still.
    """
    information, group, count = work.here.information, model.group, work.step.size
    attempt, damping = 0, 0.0
    # Try it as it is, then uncoupled, then with ever more on the diagonal (Levenberg-Marquardt).
    for attempt in range(DAMPINGS):
        apart = attempt > 0 or not coupled
        for a in range(count):
            for b in range(a + 1):
                work.factor[a, b] = 0.0 if apart and group[a] != group[b] else information[a, b]
            floor = LEAST_INFORMATION * work.n_eff[0] / model.unit[a] ** 2
            work.factor[a, a] += damping * (abs(information[a, a]) + floor)
        if cholesky(work.factor, work.moving, pivot):
            break
        if attempt > 0:
            damping = max(LEAST_DAMPING, damping * (100.0 if damping < SLIGHT_DAMPING else 4.0))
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
def sharpness_of(model: Model, work: Workspace) -> float:
    """Return the greatest information in a row, over a change of a coefficient's own magnitude."""
    greatest = 0.0
    for c in range(work.step.size):
        magnitude = (model.unit[c] + abs(work.here.coef[c])) * work.free[c]
        greatest = max(greatest, work.here.information[c, c] * magnitude**2 / work.n_eff[0])
    return greatest


@inner
def _relative_step(model: Model, penalty: Penalty, work: Workspace) -> tuple[float, float]:
    """Return the step's largest relative change: in any coefficient, and in one with no prior."""
    longest = unpenalised = 0.0
    for c in range(work.step.size):
        change = abs(work.step[c]) / (model.unit[c] + abs(work.here.coef[c]))
        longest = max(longest, change)
        unpenalised = max(unpenalised, 0.0 if penalty.present[c] else change)
    return longest, unpenalised


@inner
def _has_converged(model: Model, stride: float, decrement: float, previous: float) -> bool:
    """Tell whether the step is short, and the decrement negligible or held up by rounding."""
    stalled = STALLED_RATIO * previous < decrement < STALLED
    # Steps away from the edge of the valid set are tiny at first, but they grow.
    escaping = model.constrained and decrement > previous
    return stride < STEP_TOLERANCE and (decrement < DECREMENT_TOLERANCE or stalled) and not escaping


@inner
def _has_diverged(model: Model, work: Workspace, stride: float, decrement: float) -> bool:
    """Tell whether a long step gains nothing and costs no row anything, as under separation."""
    return stride > FAR and decrement < DIVERGING and greatest_loss(model, work) < NO_LOSS


@inner
def _line_search(
    model: Model, penalty: Penalty, work: Workspace, value: float, decrement: float, stride: float
) -> tuple[float, bool]:
    """Halve the step until it meets Armijo's condition, and leave that point in ``work.trial``.

    Return its value, or NaN if there is none, and whether an invalid point blocked the way.
    """
    length = 1.0
    for c in range(work.step.size):
        units = LONGEST_STEP if model.capped[c] else LONGEST_PLAIN_STEP
        longest = max(units * model.unit[c], model.unit[c] + abs(work.here.coef[c]))
        length = min(length, longest / abs(work.step[c]))
    blocked = False
    for _ in range(HALVINGS):
        _move(penalty, work, length)
        reached = evaluate(model, penalty, work, work.trial)
        # Where rounding hides the rise, the slope still shows an overshoot (Wolfe's condition).
        hidden = abs(reached - value) < ABSOLUTE_NOISE + RELATIVE_NOISE * abs(value)
        level = hidden and dot(work.trial.gradient, work.step, work.step.size) > -WOLFE * decrement
        if reached - value > ARMIJO * length * decrement or level:
            return np.nan if blocked and length * stride < NO_STEP else reached, blocked
        blocked |= np.isnan(reached)
        length *= 0.5
    return np.nan, blocked


@inner
def maximise(model: Model, penalty: Penalty, work: Workspace, steps: int, rough: bool) -> int:
    """Maximise from ``work.here`` over the free coefficients, and return a status."""
    here, trial, count = work.here, work.trial, work.step.size
    value = evaluate(model, penalty, work, here)
    if np.isnan(value):
        return INVALID
    previous = np.inf
    drifting = collapsing = blocked = False
    for _ in range(steps):
        _choose_moving(penalty, work)
        concave = find_step(model, work, SINGULAR, np.True_)
        decrement = dot(here.gradient, work.step, count)
        stride, unpenalised = _relative_step(model, penalty, work)
        sharpness = sharpness_of(model, work)
        collapsing = sharpness > COLLAPSING
        if sharpness > COLLAPSED:
            return UNBOUNDED
        # With neither slope nor curvature in some direction, no step will ever find a maximum.
        if not (decrement > 0.0 or (concave and decrement == 0.0)):
            break
        if rough and decrement < ROUGH_DECREMENT:
            return OK
        if concave and _has_converged(model, stride, decrement, previous):
            _move(penalty, work, 1.0)
            if not model.constrained or not np.isnan(evaluate(model, penalty, work, trial)):
                copy(trial.coef, here.coef, count)
            return OK
        if _has_diverged(model, work, unpenalised, decrement):
            return UNBOUNDED
        # A damped step is short whatever lies ahead, so it does not clear the suspicion.
        drifting = decrement < DRIFTING and (unpenalised > FAR or (drifting and not concave))
        value, blocked = _line_search(model, penalty, work, value, decrement, stride)
        if np.isnan(value):
            break
        previous = decrement
        copy(trial.coef, here.coef, count)
        copy(trial.gradient, here.gradient, count)
        for c in range(count):
            copy(trial.information[c], here.information[c], c + 1)
    if blocked and model.constrained:
        return INVALID
    return UNBOUNDED if drifting or collapsing else NOT_CONVERGED
