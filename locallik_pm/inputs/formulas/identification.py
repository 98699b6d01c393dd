"""Whether a predictor's terms can be told apart, and which need a column for their mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from locallik_pm.additive.design import MOST_COEFFICIENTS
from locallik_pm.additive.kernels import gram
from locallik_pm.additive.model import Smooth
from locallik_pm.base.arrays import Floats
from locallik_pm.inputs.covariates import highest_powers
from locallik_pm.inputs.formulas.terms import LinearTerms, carrier_of
from locallik_pm.smoothing.basis import Shape, design_of, make_basis

COLLINEAR = 1e-11  # The share of a column's squares that rounding leaves unexplained.
INVOLVED = 1e-4  # A coefficient of one unit column on another.
GLANCED = 5000  # Rows. Columns that are apart on some are apart on all.


def carriers_needed(
    linear: LinearTerms, matrix: Any, smooths: Sequence[Smooth], labels: Sequence[str]
) -> list[int]:
    """Return the local terms whose mean no earlier column can carry, or raise if terms overlap."""
    size, count = matrix.shape
    if count > MOST_COEFFICIENTS:
        raise ValueError(
            f"formula has {count:,} linear columns, over the limit of {MOST_COEFFICIENTS:,}; "
            "use fewer levels, or give them as groups="
        )
    is_plain = [s.place.by is None and s.geometry.size == size for s in smooths]
    doubtful = [k for k, plain in enumerate(is_plain) if not (plain and linear.line.has_intercept)]
    carriers = [carrier_of(smooths[k].place, size) for k in doubtful]
    for stride in dict.fromkeys([1 if doubtful else size // GLANCED + 1, 1]):
        rows = np.arange(0, size, stride)
        shapes = [_polynomials(smooth, rows, size) for smooth in smooths]
        columns = sparse.hstack([matrix[rows], *carriers, *shapes], "csr")
        names = [*linear.terms, *(labels[k] for k in doubtful)]
        names += [
            label for label, own in zip(labels, shapes, strict=True) for _ in range(own.shape[1])
        ]
        spanned = _spanned(gram(columns, columns, np.ones(rows.size)))
        if not (faults := [c for c in spanned if not count <= c < count + len(doubtful)]):
            return [k for c, k in enumerate(doubtful, count) if c not in spanned]
    own, others = names[faults[0]], {names[c]: 0 for c in spanned[faults[0]]}
    if not (listed := [name for name in others if name not in (own, "Intercept")]):
        column = linear.names[faults[0]] if faults[0] < count else own
        raise ValueError(
            f"formula cannot be identified: {column} does not vary enough in the data; drop it, "
            "or merge its rare levels"
        )
    raise ValueError(
        f"formula cannot be identified: {own} overlaps with {' and '.join(listed)}, so their "
        "effects cannot be told apart; drop one. An lp term already holds a line and a parabola"
    )


def _polynomials(smooth: Smooth, rows: Any, size: int) -> Any:
    """Return the curves, but for a constant, that a local term follows in any window."""
    geometry, place = smooth.geometry, smooth.place
    positions = np.full(size, -1)
    positions[place.which] = np.arange(geometry.size)
    reached = np.flatnonzero(positions[rows] >= 0)
    own = positions[rows[reached]]
    points, [degree] = place.points[own].T, smooth.plan.degrees.values()
    # A column that does not vary has a line too, so that it is refused.
    powers = tuple(max(power, 1) for power in highest_powers(geometry))
    if geometry.period.any():
        angles = (
            2 * np.pi * points[geometry.period > 0] / geometry.period[geometry.period > 0, None]
        )
        curves = np.r_[np.cos(angles - 1), points[geometry.period == 0]][
            : len(points) * bool(degree)
        ]
    else:
        z = (points - geometry.limits.mean(axis=0)[:, None]) / geometry.spread[:, None]
        basis = make_basis(Shape(len(points), (min(degree, 2 // len(points)),), 0, 1, powers))
        curves = design_of(basis, np.ascontiguousarray(z), np.empty((0, own.size)))[1:]
    curves = curves if place.by is None else curves * place.by[own]
    found = np.zeros((rows.size, len(curves)))
    found[reached] = curves.T
    return sparse.csr_array(found)


def _spanned(products: Floats) -> dict[int, list[int]]:
    """Return each column that earlier ones span, with those that it needs."""
    sizes = np.sqrt(np.diag(products))
    products = products / np.outer(*[np.where(sizes > 0, sizes, 1.0)] * 2)
    factor, kept, found = np.zeros(products.shape), list[int](), {}
    for c in range(len(products)):
        k = len(kept)
        line = solve_triangular(factor[:k, :k], products[kept, c], lower=True, check_finite=False)
        if (rest := products[c, c] - line @ line) > COLLINEAR:
            factor[k, : k + 1] = np.r_[line, np.sqrt(rest)]
            kept.append(c)
        else:
            weights = solve_triangular(factor[:k, :k].T, line)
            found[c] = [kept[i] for i in np.flatnonzero(abs(weights) > INVOLVED)]
    return found
