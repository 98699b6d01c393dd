"""The weighted log-likelihood of a window, with its gradient and Hessian."""

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.compiled.jit import CHUNK, call_rows, inner
from locallik_pm.compiled.vectors import (
    add_multiple,
    add_three,
    copy,
    cross_dots,
    dot,
    dots,
    multiply,
    pair,
    three,
)
from locallik_pm.engine.state import Model, Penalty, Point, Workspace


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
def evaluate_rows(model: Model, work: Workspace, coef: Floats, first: int, size: int) -> int:
    """Evaluate a chunk of the window. Return the slot of its values; the derivatives follow."""
    out = load_rows(model, work.data, first, size, model.base, work.slots)
    for j in range(model.base.size):
        end = model.basis.starts[j + 1]
        for c in range(model.basis.starts[j], end, 3):
            factors = (
                coef[c],
                coef[c + 1] if c + 1 < end else 0.0,
                coef[c + 2] if c + 2 < end else 0.0,
            )
            add_three(factors, three(work.design, c, end, first), work.slots[j], size)
    call_rows(model.address, size, work.slots)
    return out


@inner
def subtract_outer(
    model: Model,
    work: Workspace,
    first: int,
    size: int,
    weight: Floats,
    halves: Floats,
    total: Floats,
) -> None:
    """Subtract the lower half of Σ weight Xᵀ C X, for each row's design X and C in `halves`.

    Entries that involve a coefficient that is not free may be left as they are.
    """
    starts, design, own = model.basis.starts, work.design, weight[first:]
    for j in range(model.base.size):
        for k in range(j + 1):
            factor, rows_end, columns_end = halves[pair(j, k)], starts[j + 1], starts[k + 1]
            for a in range(starts[j], rows_end, 3):
                left = three(design, a, rows_end, first)
                for b in range(starts[k], min(columns_end, a + 1), 3):
                    if not (work.free[a] and work.free[b]):
                        continue
                    right = three(design, b, columns_end, first)
                    if a + 1 < rows_end:
                        sums = cross_dots(own, factor, left, right, size)
                    else:
                        multiply(own, factor, work.lines[0], size)
                        line = dots(work.lines[0], left[0], right, size)
                        sums = line, line, line
                    for m in range(min(3, rows_end - a)):
                        for n in range(min(3, columns_end - b, a + m + 1 - b)):
                            total[a + m, b + n] -= sums[m][n]


@inner
def evaluate(model: Model, penalty: Penalty, work: Workspace, rows: int, point: Point) -> float:
    """Return the objective at the point, and fill in its derivatives."""
    weight, starts = work.window.weight, model.basis.starts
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
            for c in range(starts[j], starts[j + 1], 3):
                columns = three(work.design, c, starts[j + 1], first)
                sums = dots(weight[first:], work.slots[out + 1 + j], columns, size)
                for m in range(min(3, starts[j + 1] - c)):
                    point.gradient[c + m] += sums[m]
        halves = work.slots[out + 1 + model.base.size :]
        subtract_outer(model, work, first, size, weight, halves, point.curvature)
    for c in range(point.coef.size):
        if not np.isfinite(point.gradient[c] + point.curvature[c, c]):
            return np.nan
    return value


@inner
def add_prior(
    model: Model,
    penalty: Penalty,
    work: Workspace,
    coef: Floats,
    gradient: Floats,
    curvature: Floats,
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
def greatest_loss(model: Model, work: Workspace, rows: int) -> float:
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
