"""The small linear algebra of a window, without allocation."""

import math

from locallik_pm.base.arrays import Floats, Mask
from locallik_pm.compiled.jit import inner
from locallik_pm.compiled.vectors import add_multiple, dot, multiply
from locallik_pm.engine.state import Model, Penalty, Workspace

RANK_TOLERANCE = 1e-7  # The share of a column that must lie outside the span of those before.


@inner
def add_product(factor: float, a: Floats, b: Floats, into: Floats, size: int) -> None:
    """Add a multiple of the product, entry by entry."""
    for i in range(size):
        into[i] += factor * (a[i] * b[i])


@inner
def scale(factors: Floats, values: Floats, size: int) -> None:
    """Multiply in place, entry by entry."""
    for i in range(size):
        values[i] *= factors[i]


@inner
def cholesky(factor: Floats, moving: Mask, tolerance: float) -> bool:
    """Factor the moving part of a matrix in place. Fail if a pivot's share is below tolerance."""
    for a in range(moving.size):
        for b in range(a + 1):
            if not (moving[a] and moving[b]):
                factor[a, b] = 1.0 if a == b else 0.0
                continue
            rest = factor[a, b]
            for k in range(b):
                rest -= factor[a, k] * factor[b, k]
            if a > b:
                factor[a, b] = rest / factor[b, b]
            elif rest > 0.0 and rest > tolerance * factor[a, a]:
                factor[a, a] = math.sqrt(rest)
            else:
                return False
    return True


@inner
def solve_factored(factor: Floats, vector: Floats) -> None:
    """Multiply a vector in place by the inverse of the matrix that was factored."""
    for a in range(vector.size):
        for b in range(a):
            vector[a] -= factor[a, b] * vector[b]
        vector[a] /= factor[a, a]
    for a in range(vector.size - 1, -1, -1):
        vector[a] /= factor[a, a]
        for b in range(a):
            vector[b] -= factor[a, b] * vector[a]


@inner
def set_identity(matrix: Floats) -> None:
    """Overwrite a square matrix."""
    matrix[:] = 0.0
    for a in range(len(matrix)):
        matrix[a, a] = 1.0


@inner
def orthogonalise(model: Model, penalty: Penalty, work: Workspace) -> bool:
    """Make each predictor's columns orthogonal under the weights. Fail if they are dependent.

    This is modified Gram-Schmidt. Columns with a prior stay as they are: it identifies them.
    """
    weight, weighted, triangle = work.window.weight, work.window.spare, work.triangle
    size, n_eff = work.size[0], work.n_eff[0]
    set_identity(triangle)
    for c in range(len(triangle)):
        if penalty.present[c]:
            continue
        column = work.design[c]
        multiply(weight, column, weighted, size)
        left = dot(weighted, column, size) / n_eff
        removed = 0.0
        for before in range(model.basis.starts[model.basis.owner[c]], c):
            removed += (triangle[before, c] * model.norm[before]) ** 2
        if not left > RANK_TOLERANCE**2 * (left + removed):
            return False
        triangle[c, c] = math.sqrt(left) / model.norm[c]
        shrink = 1.0 / triangle[c, c]
        for i in range(size):
            column[i] *= shrink
        for later in range(c + 1, model.basis.starts[model.basis.owner[c] + 1]):
            overlap = dot(weighted, work.design[later], size) * shrink
            triangle[c, later] = overlap / (n_eff * model.norm[c] ** 2)
            add_multiple(-triangle[c, later], column, work.design[later], size)
    return True


@inner
def to_working(triangle: Floats, coef: Floats) -> None:
    """Turn coefficients of the given design into those of the working one, in place."""
    for a in range(coef.size):
        coef[a] = dot(triangle[a, a:], coef[a:], coef.size - a)


@inner
def from_working(triangle: Floats, working: Floats, coef: Floats) -> None:
    """Write the coefficients of the given design, which inverts `to_working`."""
    for a in range(coef.size - 1, -1, -1):
        later = dot(triangle[a, a + 1 :], coef[a + 1 :], coef.size - a - 1)
        coef[a] = (working[a] - later) / triangle[a, a]
