"""The compiled loops of an additive model: over sparse rows, and over windows of nodes."""

from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.compiled.jit import compiled
from locallik_pm.compiled.vectors import add_multiple, dot, multiply
from locallik_pm.engine.dependent.frame import Frame, fill_frame
from locallik_pm.engine.linear import cholesky, solve_factored

SLIGHT_RIDGE = 1e-9  # Of the total weight. It lets a window with few nodes do without a term.


def gram(left: Any, right: Any, weight: Floats) -> Floats:
    """Return leftᵀ diag(weight) right, for two sparse matrices by rows."""
    out, is_square = np.zeros((left.shape[1], right.shape[1])), left is right
    _add_products(
        _arrays(left), _arrays(right), np.require(weight, float, ["C", "W"]), is_square, out
    )
    return out + out.T - np.diag(np.diag(out)) if is_square else out


def by_row(left: Any, middle: Floats, right: Any, paired: Ints) -> Floats:
    """Return each row of `left`, times `middle`, times its `paired` row of `right`."""
    out = np.zeros(left.shape[0])
    _sum_products(_arrays(left), np.ascontiguousarray(middle), _arrays(right), paired, out)
    return out


def _arrays(matrix: Any) -> tuple[Any, Any, Floats]:
    # Unsigned positions need no test for wrapping round.
    starts, columns = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
    return starts.view(np.uint32), columns.view(np.uint32), matrix.data


@compiled
def _add_products(left: Any, right: Any, weight: Floats, half: bool, out: Floats) -> None:
    (starts, columns, values), (other_starts, other_columns, other_values) = left, right
    for i in range(weight.size):
        first, end = other_starts[i], other_starts[i + 1]
        for a in range(starts[i], starts[i + 1]):
            row, weighted = columns[a], weight[i] * values[a]
            for b in range(np.uint32(a) if half else first, end):
                out[row, other_columns[b]] += weighted * other_values[b]


@compiled
def _sum_products(left: Any, middle: Floats, right: Any, paired: Ints, out: Floats) -> None:
    (starts, columns, values), (other_starts, other_columns, other_values) = left, right
    for i in range(out.size):
        for a in range(starts[i], starts[i + 1]):
            total = 0.0
            for b in range(other_starts[paired[i]], other_starts[paired[i] + 1]):
                total += middle[columns[a], other_columns[b]] * other_values[b]
            out[i] += values[a] * total


@compiled
def fill_smoother(
    frame: Frame, order: Ints, information: Floats, ridge: Floats, out: Floats
) -> None:
    """Write each node's weight in each target's level, per unit of that node's score.

    `order` tells where each of the frame's nodes stands in `information` and in `out`.
    """
    count, design, window = frame.basis.owner.size, frame.design, frame.window
    factor, bread, moving = np.empty((count, count)), np.empty(count), np.ones(count, np.bool_)
    for t in range(len(frame.targets)):
        size = fill_frame(frame, t)
        peak = 0.0
        for i in range(size):
            peak = max(peak, window.weight[i])
        if not peak > 0:
            continue
        kernel, weighted, line = window.weight, window.square, window.spare
        for i in range(size):
            kernel[i] *= 1.0 / peak
            weighted[i] = kernel[i] * information[order[window.rows[i]]]
        for a in range(count):
            multiply(weighted, design[a], line, size)
            for b in range(a + 1):
                factor[a, b] = dot(line, design[b], size)
            factor[a, a] += ridge[t, a] + (
                SLIGHT_RIDGE * (factor[0, 0] + factor[a, a]) if a else 0.0
            )
            bread[a] = 0.0 if a else 1.0
        if cholesky(factor, moving, 0.0):
            solve_factored(factor, bread)
            line[:size] = 0.0
            for a in range(count):
                add_multiple(bread[a], design[a], line, size)
            for i in range(size):
                out[t, order[window.rows[i]]] = line[i] * kernel[i]
