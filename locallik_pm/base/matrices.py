"""Small symmetric matrices, in stacks. A matrix that holds NaN gives NaN."""

import numpy as np

from locallik_pm.base.arrays import Floats

ROUNDING = 1e-14  # An eigenvalue below this share of the greatest is zero.


def packed_index(a: int, b: int) -> int:
    """Return the place of entry (a, b) in the lower half of a symmetric matrix, read by rows."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


def matrix_power(matrices: Floats, power: float) -> Floats:
    """Raise symmetric matrices to a power, on the directions in which they are positive."""
    finite = np.isfinite(matrices).all(axis=(-1, -2), keepdims=True)
    values, vectors = np.linalg.eigh(np.where(finite, matrices, 0.0))
    positive = values > ROUNDING * values[..., -1:]
    powered = np.where(positive, values, 1.0) ** power * positive
    return np.where(finite, (vectors * powered[..., None, :]) @ vectors.swapaxes(-1, -2), np.nan)


def square_root(covariances: Floats) -> Floats:
    """Return R with R Rᵀ equal to each covariance. A change of units only rescales its rows."""
    size = np.sqrt(np.maximum(np.diagonal(covariances, axis1=-2, axis2=-1), 0.0))
    safe = np.where(size > 0, size, 1.0)
    return size[..., None] * matrix_power(covariances / safe[..., None] / safe[..., None, :], 0.5)


def lq(matrices: Floats) -> tuple[Floats, Floats]:
    """Factor each matrix as a lower triangle with no negative diagonal, times orthonormal rows."""
    finite = np.isfinite(matrices).all(axis=(-1, -2), keepdims=True)
    q, r = np.linalg.qr(np.where(finite, matrices, 0.0).swapaxes(-1, -2))
    signs = np.where(np.diagonal(r, axis1=-2, axis2=-1) < 0, -1.0, 1.0)[..., None]
    return np.where(finite, r * signs, np.nan).swapaxes(-1, -2), q.swapaxes(-1, -2) * signs


def outer(vectors: Floats) -> Floats:
    """Return each vector times its transpose."""
    return vectors[..., :, None] * vectors[..., None, :]
