"""Loops over the first `size` entries of vectors, each simple enough to vectorise."""

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.matrices import packed_index
from locallik_pm.compiled.jit import inlined, inner, summing

LINE = 8  # Numbers in a cache line.

pair = inlined(packed_index)


def aligned(rows: int, length: int) -> Floats:
    """Allocate rows of at least this length, which start on cache lines of different sets."""
    stride = (length // LINE + 1 | 1) * LINE
    flat = np.empty(rows * stride + LINE)
    start = -flat.ctypes.data // flat.itemsize % LINE
    return flat[start : start + rows * stride].reshape(rows, stride)


@inner
def copy(source: Floats, into: Floats, size: int) -> None:
    """Copy."""
    for i in range(size):
        into[i] = source[i]


@inner
def multiply(a: Floats, b: Floats, into: Floats, size: int) -> None:
    """Multiply entry by entry."""
    for i in range(size):
        into[i] = a[i] * b[i]


@inner
def add_multiple(factor: float, source: Floats, into: Floats, size: int) -> None:
    """Add a multiple."""
    for i in range(size):
        into[i] += factor * source[i]


@summing
def total_of(values: Floats, size: int) -> float:
    """Return the sum."""
    total = 0.0
    for i in range(size):
        total += values[i]
    return total


@summing
def dot(a: Floats, b: Floats, size: int) -> float:
    """Return the inner product."""
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@inner
def is_uniform(values: Floats, first: int, size: int) -> bool:
    """Tell whether the entries from `first` on are all equal."""
    same = values[first] == values[first + size - 1]
    for i in range(size if same else 0):
        same &= values[first + i] == values[first]
    return same


@inner
def needed(uniform: bool, size: int) -> int:
    """Return how many entries must be computed."""
    return min(size, 1) if uniform else size


@inner
def repeat_first(values: Floats, count: int, size: int) -> None:
    """Copy the first entry to all those after the `count` that were computed."""
    first = values[0]
    for i in range(count, size):
        values[i] = first


# Loads limit a plain inner product, so the rest work on three vectors at a time.
type Three = tuple[Floats, Floats, Floats]
type Sums = tuple[float, float, float]


@inner
def three(table: Floats, row: int, end: int, first: int) -> Three:
    """Return three rows from entry `first` on. The last before `end` stands in for later ones."""
    second, third = min(row + 1, end - 1), min(row + 2, end - 1)
    return table[row, first:], table[second, first:], table[third, first:]


@inner
def add_three(factors: Sums, sources: Three, into: Floats, size: int) -> None:
    """Add a multiple of each source."""
    (p, q, r), (a, b, c) = factors, sources
    for i in range(size):
        into[i] += p * a[i] + q * b[i] + r * c[i]


@summing
def dots(u: Floats, v: Floats, others: Three, size: int) -> Sums:
    """Return Σ u v w for each w among the others."""
    a, b, c = others
    p = q = r = 0.0
    for i in range(size):
        weight = u[i] * v[i]
        p, q, r = p + weight * a[i], q + weight * b[i], r + weight * c[i]
    return p, q, r


@summing
def cross_dots(
    u: Floats, v: Floats, left: Three, right: Three, size: int
) -> tuple[Sums, Sums, Sums]:
    """Return Σ u v a b for each a on the left, and each b on the right."""
    (a, b, c), (d, e, f) = left, right
    ad = ae = af = bd = be = bf = cd = ce = cf = 0.0
    for i in range(size):
        weight = u[i] * v[i]
        p, q, r = weight * a[i], weight * b[i], weight * c[i]
        ad, ae, af = ad + p * d[i], ae + p * e[i], af + p * f[i]
        bd, be, bf = bd + q * d[i], be + q * e[i], bf + q * f[i]
        cd, ce, cf = cd + r * d[i], ce + r * e[i], cf + r * f[i]
    return (ad, ae, af), (bd, be, bf), (cd, ce, cf)
