"""The weighted log-likelihood of a window, with its gradient and Hessian."""

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.compiled import vectors
from locallik_pm.compiled.jit import CHUNK, call_rows, inner
from locallik_pm.compiled.vectors import add_multiple, add_three, copy, dot, dots, pair, three
from locallik_pm.engine.linear import add_product
from locallik_pm.engine.state import Model, Penalty, Point, Workspace


@inner
def use_rows(work: Workspace, size: int) -> None:
    """Let the sums run over so many of the window's first rows."""
    work.size[0] = size
    work.n_eff[0] = vectors.total_of(work.window.weight, size)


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
def evaluate_rows(model: Model, work: Workspace, coef: Floats, first: int, size: int) -> None:
    """Fill in the values, scores and Hessians of a chunk of the window's rows."""
    load_rows(model, work.data, first, size, work.base, work.slots)
    for j in range(model.base.size):
        end = model.basis.starts[j + 1]
        for c in range(model.basis.starts[j], end, 3):
            second = coef[c + 1] if c + 1 < end else 0.0
            third = coef[c + 2] if c + 2 < end else 0.0
            columns = three(work.design, c, end, first)
            add_three((coef[c], second, third), columns, work.slots[j], size)
    call_rows(model.address, size, work.slots)


@inner
def subtract_outer(model: Model, work: Workspace, first: int, weight: Floats, into: Floats) -> None:
    """Subtract the lower half of Σ weight Xᵀ C X over a chunk, for C in ``work.hessians``.

    Entries that involve a coefficient that is not free may be left as they are.
    """
    starts, design, own = model.basis.starts, work.design, weight[first:]
    size = min(CHUNK, work.size[0] - first)
    for j in range(model.base.size):
        for k in range(j + 1):
            factor = work.hessians[pair(j, k)]
            left_end, right_end = starts[j + 1], starts[k + 1]
            for a in range(starts[j], left_end, 3):
                left = three(design, a, left_end, first)
                for b in range(starts[k], min(right_end, a + 1), 3):
                    if not (work.free[a] and work.free[b]):
                        continue
                    right = three(design, b, right_end, first)
                    if a + 1 < left_end:
                        sums = vectors.cross_dots(own, factor, left, right, size)
                    else:
                        vectors.multiply(own, factor, work.line, size)
                        line = dots(work.line, left[0], right, size)
                        sums = line, line, line
                    for m in range(min(3, left_end - a)):
                        for n in range(min(3, right_end - b, a + m + 1 - b)):
                            into[a + m, b + n] -= sums[m][n]


@inner
def evaluate(model: Model, penalty: Penalty, work: Workspace, point: Point) -> float:
    """Return the objective at the point, and fill in its derivatives."""
    weight, starts = work.window.weight, model.basis.starts
    value = log_prior(model, penalty, work, point)
    for first in range(0, work.size[0], CHUNK):
        size = min(CHUNK, work.size[0] - first)
        evaluate_rows(model, work, point.coef, first, size)
        value += dot(weight[first:], work.values, size)
        if not np.isfinite(value):
            return np.nan
        for j in range(model.base.size):
            for c in range(starts[j], starts[j + 1], 3):
                columns = three(work.design, c, starts[j + 1], first)
                sums = dots(weight[first:], work.scores[j], columns, size)
                for m in range(min(3, starts[j + 1] - c)):
                    point.gradient[c + m] += sums[m]
        subtract_outer(model, work, first, weight, point.information)
    for c in range(point.coef.size):
        if not np.isfinite(point.gradient[c] + point.information[c, c]):
            return np.nan
    return value


@inner
def log_prior(model: Model, penalty: Penalty, work: Workspace, point: Point) -> float:
    """Return the log prior, and set the point's derivatives to its own."""
    coef, gradient, information = point.coef, point.gradient, point.information
    gradient[:], information[:] = 0.0, 0.0
    slots = work.prior_slots  # Coefficient and predictor; then value, slope and second derivative.
    value = 0.0
    for c in range(coef.size):
        if not penalty.present[c]:
            continue
        value -= 0.5 * penalty.ridge[c] * coef[c] ** 2
        gradient[c] -= penalty.ridge[c] * coef[c]
        information[c, c] += penalty.ridge[c]
        if penalty.address:
            slots[0, 0], slots[1, 0] = coef[c], model.basis.owner[c]
            call_rows(penalty.address, 1, slots)
            value += slots[2, 0]
            gradient[c] += slots[3, 0]
            information[c, c] -= slots[4, 0]
    return value


@inner
def greatest_loss(model: Model, work: Workspace) -> float:
    """Return the most that any row's log-likelihood falls, to first order, along the step."""
    worst = 0.0
    for first in range(0, work.size[0], CHUNK):
        size = min(CHUNK, work.size[0] - first)
        evaluate_rows(model, work, work.here.coef, first, size)
        slopes_along(model, work, work.step, first, size)
        for i in range(size):
            worst = max(worst, -work.line[i])
    return worst


@inner
def slopes_along(model: Model, work: Workspace, direction: Floats, first: int, size: int) -> None:
    """Write to ``work.line`` each row's derivative along a direction of the coefficients."""
    work.line[:size] = 0.0
    for c in range(direction.size):
        score = work.scores[model.basis.owner[c]]
        add_product(direction[c], score, work.design[c, first:], work.line, size)
