"""The ridge along which points in two columns lie, and the shear that lays it on an axis."""

from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats

COMPARED = 300  # Points. Their pairs give the shape more closely than any window needs it.
# This share of the pairs lie within clusters, if there are up to twelve, and hold no outlier.
# Fewer than so many would often line up by chance.
NEAR_SHARE, FEWEST_PAIRS = 0.08, 300
ROUNDS = 20  # Each gains less than the last, and by then the width has all but settled.
STRONG = 0.9  # Up to this correlation, cells and windows that follow the axes do as well.
TAIL = 0.05  # The share of the points, on each side, that may be strays.
FLAT = 1e-12  # A share of a column's variance that is left by rounding alone.


class Ridge(NamedTuple):
    """The shape of the points' neighbourhoods: two columns' deviations, and their correlation."""

    deviations: Floats
    correlation: float

    def shear(self, base: int) -> Floats:
        """Return the matrix that takes the other column's line on `base` from it. Areas stay."""
        matrix = np.eye(2)
        matrix[1 - base, base] = (
            -self.correlation * self.deviations[1 - base] / self.deviations[base]
        )
        return matrix


def _is_flat(moments: Floats) -> bool:
    return bool(moments[0, 1] ** 2 >= (1 - FLAT) * moments[0, 0] * moments[1, 1])


def _near_moments(columns: Floats) -> Floats:
    """Return the mean products of near pairs' differences, where those also say what is near.

    Unlike the covariance, they see no ridge in round clusters in a row, or in one far point.
    """
    some = columns[:, :: columns.shape[1] // COMPARED + 1]
    first, second = np.triu_indices(some.shape[1], 1)
    gaps, moments = some[:, first] - some[:, second], np.eye(2)
    count = min(max(int(NEAR_SHARE * first.size), FEWEST_PAIRS), first.size)
    for _ in range(ROUNDS):
        distances = (gaps * (np.linalg.inv(moments) @ gaps)).sum(axis=0)
        near = gaps[:, np.argpartition(distances, count - 1)[:count]]
        if _is_flat(moments := near @ near.T / count):  # As on rounded points.
            return np.cov(columns)
    return moments


def ridge_of(columns: Floats, spread: Floats) -> Ridge | None:
    """Return the ridge of two columns, if they have one. Raise if it has no width."""
    moments = _near_moments(columns / spread[:, None])
    if _is_flat(moments):
        raise ValueError(
            "x has two columns that lie on one straight line, so it has no density; give one column"
        )
    deviations = np.sqrt(np.diag(moments))
    correlation = float(moments[0, 1] / deviations.prod())
    return Ridge(deviations * spread, correlation) if abs(correlation) > STRONG else None


def widths_of(columns: Floats) -> tuple[float, ...]:
    """Return each column's width, which no point far from the ridge can inflate."""
    inner = np.ptp(np.quantile(columns, [TAIL, 1 - TAIL], axis=1), axis=0)
    return tuple(map(float, np.where(inner > 0, inner, columns.std(axis=1))))
