"""The problem of a density: its points, and the cells over which its integral is a sum.

Each point is a count of 1 with no exposure, and each cell of a fine grid a count of 0 with its
volume as exposure (Berman and Turner, 1992).
"""

from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, thinned
from locallik_pm.problems.observations import Observations
from locallik_pm.problems.problem import Statement
from locallik_pm.problems.terms import Given
from locallik_pm.smoothing.geometry import Geometry, Smoothing
from locallik_pm.smoothing.mesh import stretched
from locallik_pm.smoothing.weights import Weights

# A local length is the distance that holds a share of the points. Cells in one: wanted, and least.
LOCAL_SHARE, CELLS_IN_A_LENGTH, FEWEST_IN_A_LENGTH = 0.1, 8, 3
CELLS_IN_A_WINDOW = 15  # For each column. With fewer, a peak can hide between them.
TESTED_POINTS, RESOLVED_SHARE = 40, 0.9  # Windows whose cells are counted; and those that must do.
WIDE_KERNEL = 5.0  # The bandwidths over which a kernel without an end has weight.
NO_EXPOSURE = -60.0  # As a logarithm.


class Cells(NamedTuple):
    """The centres, shaped (column, cell), and the log exposures."""

    centres: Floats
    exposure: Floats


def cells_for(
    geometry: Geometry, smoothing: Smoothing, support: Floats, cells: tuple[int, int], margin: float
) -> Cells:
    """Cut each column into between so many cells, out to a `margin` times the points' range."""
    edges = [_edges(geometry, smoothing, j, ends, cells, margin) for j, ends in enumerate(support)]
    middles, widths = [(e[1:] + e[:-1]) / 2 for e in edges], list(map(np.diff, edges))
    centres, volumes = (np.reshape(np.meshgrid(*a), (len(a), -1)) for a in (middles, widths))
    # Exposures in units of the data's spread keep the predictor moderate in any units.
    return Cells(centres, np.log(volumes.T / geometry.spread).sum(axis=1) + np.log(geometry.size))


def _edges(
    geometry: Geometry,
    smoothing: Smoothing,
    j: int,
    ends: Floats,
    cells: tuple[int, int],
    margin: float,
) -> Floats:
    points, period = np.sort(geometry.columns[j]), geometry.period[j]
    share = (smoothing.neighbors or min(smoothing.span or 1, 1) * points.size) / points.size
    count = max(int(points.size * min(share ** (1 / len(geometry.columns)) / 2, LOCAL_SHARE)), 2)
    bandwidth = smoothing.bandwidth[j] if smoothing.bandwidth else np.inf
    extent = WIDE_KERNEL if callable(smoothing.kernel) or smoothing.kernel == "gaussian" else 1.0
    if period:
        ends = ends if np.ptp(ends) < period else np.array([0, period])
        turns = np.floor(ends[0] / period) + np.arange(-1, 3)
        points = (points + period * turns[:, None]).ravel()
    else:
        beyond = 2 * extent * bandwidth if bandwidth < np.inf else margin * np.ptp(points)
        ends = (points[[0, -1]] + [-beyond, beyond]).clip(*ends)
    places, measure = stretched(points, ends, count, bandwidth, extent)
    if measure[-1] > cells[1] / FEWEST_IN_A_LENGTH and smoothing.bandwidth:
        raise ValueError(
            f"bandwidth is too narrow to integrate over the range of x in {cells[1]:,} cells; "
            "widen it, or use span"
        )
    wanted = int(np.clip(CELLS_IN_A_LENGTH * measure[-1], *cells))
    return np.unique(np.interp(np.linspace(0, measure[-1], wanted + 1), measure, places))


def with_cells(points: Statement, cells: Cells) -> Statement:
    """Return the statement of the points, followed by the cells."""
    own = points.geometry
    counts = np.r_[np.ones(own.size), np.zeros(cells.exposure.size)]
    exposure = np.r_[np.full(own.size, NO_EXPOSURE), cells.exposure]
    nothing, weights = np.empty((0, counts.size)), Weights(counts.size, mass=counts)
    columns = np.c_[own.columns, cells.centres]
    geometry = Geometry.arrange(columns, nothing, own.period, own.ordered, False, weights)
    rows = Observations(points.likelihood, [counts], nothing, weights)
    return Statement(rows, geometry, (Given(0, exposure),))


def resolved_span(geometry: Geometry, scale: tuple[float, ...]) -> float:
    """Return the least span whose windows hold cells enough."""
    scaled, is_point = geometry.columns / np.array(scale)[:, None], geometry.weights.observed
    points, cells = thinned(scaled[:, is_point]), scaled[:, ~is_point]
    wanted, shares = min(CELLS_IN_A_WINDOW * len(points), cells.shape[1] - 1), []
    for centre in points.T[:: points.shape[1] // TESTED_POINTS + 1, :, None]:
        radius = np.partition(np.linalg.norm(cells - centre, axis=0), wanted)[wanted]
        shares.append(np.mean(np.linalg.norm(points - centre, axis=0) < radius))
    return float(np.quantile(shares, RESOLVED_SHARE))
