"""Cells along one column, each narrow beside the distance over which the points thin out."""

import numpy as np

from locallik_pm.base.arrays import Floats

FINEST = 1e-9  # Of the points' range.


def reach_of(points: Floats, count: int, at: Floats) -> Floats:
    """Return the distance from each place to the `count`-th nearest of the sorted points."""
    first, last = points[: points.size - count + 1], points[count - 1 :]
    after = np.searchsorted((first + last) / 2, at)
    runs = np.clip([after - 1, after], 0, first.size - 1)
    return np.maximum(at - first[runs], last[runs] - at).min(axis=0)


def stretched(points: Floats, ends: Floats, count: int, bandwidth: float, extent: float) -> Floats:
    """Return places between the ends, and a rising measure that gains 1 over each local length.

    That length is the distance to the `count`-th nearest point. It is at most the bandwidth
    wherever a window, which extends for `extent` bandwidths, can also hold a point.
    """
    places = np.unique(np.r_[ends, points[[0, -1]]].clip(*ends))
    distinct = np.unique(points)
    # Rounded points are no reason for cells finer than their spacing.
    least = max(FINEST * np.ptp(points), np.diff(distinct).min() / 2)
    while True:
        middles, widths = (places[1:] + places[:-1]) / 2, np.diff(places)
        clear = np.maximum(reach_of(points, 1, middles) - 2 * extent * bandwidth, 0)
        length = np.minimum(np.maximum(reach_of(points, count, middles), least), bandwidth + clear)
        coarse = (widths > length / 2) & (middles > places[:-1]) & (middles < places[1:])
        if not coarse.any():
            return np.array([places, np.r_[0, np.cumsum(widths / length)]])
        places = np.sort(np.r_[places, middles[coarse]])
