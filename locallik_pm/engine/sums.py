"""The weighted log-likelihood of a window, with its gradient and Hessian."""

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.jit import CHUNK, call_rows, dot, inlined, inner
from locallik_pm.engine.state import Model, Penalty, Point, Work


@inlined
def pair(a: int, b: int) -> int:
    """Return the place of entry (a, b) in the lower half of a symmetric matrix."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@inner
def copy(source: Floats, into: Floats, size: int) -> None:
    """Copy the first entries."""
    for i in range(size):
        into[i] = source[i]


@inner
def multiply(a: Floats, b: Floats, into: Floats, size: int) -> None:
    """Multiply the first entries."""
    for i in range(size):
        into[i] = a[i] * b[i]


@inner
def add_multiple(factor: float, source: Floats, into: Floats, size: int) -> None:
    """Add a multiple of the first entries."""
    for i in range(size):
        into[i] += factor * source[i]


@inner
def load_rows(model: Model, data: Floats, first: int, size: int, eta: Floats, slots: Floats) -> int:
    """Fill the slots with data, and with `eta` plus the offsets. Return the first output slot."""
    predictors = model.base.size
    for j in range(predictors):
        slots[j, :size] = eta[j]
        if model.offset[j] >= 0:
            add_multiple(1.0, data[model.offset[j], first:], slots[j], size)
    for j in range(model.columns):
        copy(data[j, first:], slots[predictors + j], size)
    return predictors + model.columns


@inner
def evaluate_rows(model: Model, work: Work, coef: Floats, first: int, size: int) -> int:
    """Evaluate a chunk of the window. Return the slot of its values; the derivatives follow."""
    out = load_rows(model, work.data, first, size, model.base, work.slots)
    for c in range(coef.size):
        add_multiple(coef[c], work.design[c, first:], work.slots[model.basis.owner[c]], size)
    call_rows(model.address, size, work.slots)
    return out


@inner
def subtract_outer(
    model: Model, work: Work, first: int, size: int, weight: Floats, halves: Floats, total: Floats
) -> None:
    """Subtract Σ weight Xᵀ C X, where `halves` holds each row's C, and X is its design."""
    starts, weighted, product = model.basis.starts, work.lines[0], work.lines[1]
    for j in range(model.base.size):
        for k in range(j + 1):
            multiply(weight[first:], halves[pair(j, k)], weighted, size)
            for a in range(starts[j], starts[j + 1]):
                if work.free[a]:
                    multiply(weighted, work.design[a, first:], product, size)
                    for b in range(starts[k], min(starts[k + 1], a + 1)):
                        if work.free[b]:
                            total[a, b] -= dot(product, work.design[b, first:], size)


@inner
def evaluate(model: Model, penalty: Penalty, work: Work, rows: int, point: Point) -> float:
    """Return the objective at the point, and fill in its derivatives in the free coefficients."""
    weight, weighted, starts = work.window.weight, work.lines[0], model.basis.starts
    point.gradient[:] = 0.0
    point.curvature[:] = 0.0
    value = add_prior(model, penalty, work, point.coef, point.gradient, point.curvature)
    for first in range(0, rows, CHUNK):
        size = min(CHUNK, rows - first)
        out = evaluate_rows(model, work, point.coef, first, size)
        value += dot(weight[first:], work.slots[out], size)
        if not np.isfinite(value):
            return np.nan
        for j in range(model.base.size):
            multiply(weight[first:], work.slots[out + 1 + j], weighted, size)
            for c in range(starts[j], starts[j + 1]):
                if work.free[c]:
                    point.gradient[c] += dot(weighted, work.design[c, first:], size)
        halves = work.slots[out + 1 + model.base.size :]
        subtract_outer(model, work, first, size, weight, halves, point.curvature)
    for c in range(point.coef.size):
        if not np.isfinite(point.gradient[c] + point.curvature[c, c]):
            return np.nan
    return value


@inner
def add_prior(
    model: Model, penalty: Penalty, work: Work, coef: Floats, gradient: Floats, curvature: Floats
) -> float:
    """Return the log prior, and add its derivatives."""
    value, slots = 0.0, work.prior_slots
    for c in range(coef.size):
        if not penalty.present[c]:
            continue
        value -= 0.5 * penalty.ridge[c] * coef[c] ** 2
        gradient[c] -= penalty.ridge[c] * coef[c]
        curvature[c, c] += penalty.ridge[c]
        if penalty.address:
            slots[0, 0], slots[1, 0] = coef[c], model.basis.owner[c]
            call_rows(penalty.address, 1, slots)
            value += slots[2, 0]
            gradient[c] += slots[3, 0]
            curvature[c, c] -= slots[4, 0]
    return value


@inner
def greatest_loss(model: Model, work: Work, rows: int) -> float:
    """Return the most that any row's log-likelihood falls, to first order, along the step."""
    worst, change, shift = 0.0, work.lines[0], work.lines[1]
    for first in range(0, rows, CHUNK):
        size = min(CHUNK, rows - first)
        out = evaluate_rows(model, work, work.here.coef, first, size)
        change[:size] = 0.0
        for c in range(work.step.size):
            multiply(
                work.slots[out + 1 + model.basis.owner[c]], work.design[c, first:], shift, size
            )
            add_multiple(work.step[c], shift, change, size)
        for i in range(size):
            worst = max(worst, -change[i])
    return worst
