"""Where the rows lie, and how distance from a target is measured."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.base.pickling import FromFields
from locallik_pm.smoothing import kernels, remote
from locallik_pm.smoothing.tree import bounding_boxes, spatial_order

EARTH_RADIUS = 6371.0088  # The mean radius, in km.


class Space(NamedTuple):
    """What compiled code needs to find a window. An empty `weight` or `mass` means all ones.

    A target is a vector: its coordinates, its category codes, then its extent, which is a number
    of neighbours if `by_neighbors`, and otherwise a multiple of the bandwidth.
    """

    x: Floats
    codes: Floats
    weight: Floats
    mass: Floats
    boxes: Floats  # Empty on a line, where the rows are simply sorted.
    metric: Floats  # Multiplies each coordinate's difference; 0 for an infinite bandwidth.
    reach: Floats  # The unit of z where the bandwidth is infinite.
    period: Floats  # 0 for an ordinary column.
    borrow: Floats
    ordered: Mask
    sphere: bool
    kernel: int
    by_neighbors: bool
    square: Floats = np.empty(0)
    counted: Floats = np.empty(0)  # On a line, the x of rows with mass, over 3 turns of any period.


@dataclass(frozen=True)
class Smoothing:
    """How much to smooth. One of `span`, `neighbors` and `bandwidth` is set.

    Attributes
    ----------
    kernel : str or callable
    span : float, optional
        Infinite for the global fit.
    neighbors : int, optional
    bandwidth : tuple of float, optional
    scale : tuple of float
        What each column is divided by before neighbours are found.
    borrow : tuple of float
        For each categorical column, the weight of a row one level away.
    stretch : callable, optional
        From targets' coordinates to a factor on their span, neighbours or bandwidth.
    """

    kernel: Any = "tricube"
    span: float | None = None
    neighbors: int | None = None
    bandwidth: tuple[float, ...] | None = None
    scale: tuple[float, ...] = ()
    borrow: tuple[float, ...] = ()
    stretch: Callable[[Floats], Floats] | None = None

    @property
    def by_neighbors(self) -> bool:
        """Whether the radius follows the data."""
        return self.bandwidth is None and self.span != np.inf


def embed(columns: Floats, sphere: bool) -> Floats:
    """Return the coordinates in which neighbours are found: on a sphere, points in space."""
    if not sphere:
        return columns
    longitude, latitude = np.radians(columns)
    flat = EARTH_RADIUS * np.cos(latitude)
    return np.array(
        [flat * np.cos(longitude), flat * np.sin(longitude), EARTH_RADIUS * np.sin(latitude)]
    )


def wrap(columns: Floats, period: Floats) -> Floats:
    """Bring each periodic column into one period."""
    if not period.any():
        return columns
    return np.array([row % p if p else row for row, p in zip(columns, period, strict=True)])


@dataclass(frozen=True, eq=False)
class Geometry(FromFields):
    """The rows' covariates, in an order that keeps near rows together.

    Attributes
    ----------
    columns, codes : ndarray
        The continuous and the categorical columns, shaped (column, row).
    period : ndarray
    ordered : ndarray
    sphere : bool
        Whether the columns are longitude and latitude.
    weight : ndarray
        Positive case weights; empty if there are none.
    mass : ndarray
        Whether each row counts as a neighbour, as 1 or 0; empty if all do.
    square : ndarray
        For rows that each stand for many, the sum of those rows' squared weights; else empty.
        Such rows' weights may be negative.
    among : int
        If the rows are a sample, how many it is a sample of.
    """

    columns: Floats
    codes: Floats
    period: Floats
    ordered: Mask
    sphere: bool
    weight: Floats
    mass: Floats
    square: Floats = field(default_factory=lambda: np.empty(0))
    among: int = 0

    @staticmethod
    def arrange(
        columns: Floats,
        codes: Floats,
        period: Floats,
        ordered: Mask,
        sphere: bool = False,
        weight: Floats | None = None,
        mass: Floats | None = None,
    ) -> tuple["Geometry", Ints]:
        """Return the geometry, and the order in which it holds the rows."""
        columns = wrap(columns, period)
        order = spatial_order(embed(columns, sphere))
        weight, mass = (np.empty(0) if given is None else given[order] for given in (weight, mass))
        if weight.size:
            weight /= weight.max()
        taken = columns.take(order, axis=1), codes.take(order, axis=1)
        return Geometry(*taken, period, ordered, sphere, weight, mass), order

    @staticmethod
    def on_line(x: Floats, weight: Floats, square: Floats | None = None) -> "Geometry":
        """Return the geometry of one ordinary column that is already sorted."""
        none, codes = np.empty(0), np.empty((0, x.size))
        square = none if square is None else square
        return Geometry(x[None], codes, np.zeros(1), none > 0, False, weight, none, square)

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.columns.shape[1]

    @property
    def count(self) -> int:
        """The number of neighbours that there are."""
        return self.among or (round(self.mass.sum()) if self.mass.size else self.size)

    @property
    def on_a_line(self) -> bool:
        """Whether every window is a range of the sorted rows, which may wrap round."""
        return len(self.columns) == 1 and not len(self.codes)

    @cached_property
    def limits(self) -> Floats:
        """The least and greatest value of each column, shaped (2, column)."""
        if len(self.columns) == 1:
            return self.columns[:, [0, -1]].T
        return np.array([self.columns.min(axis=1), self.columns.max(axis=1)])

    @cached_property
    def spread(self) -> Floats:
        """Each column's standard deviation; for a periodic one, that of an even spread."""
        mass = self.mass if self.mass.size else None
        mean = np.average(self.columns, axis=1, weights=mass, keepdims=True)
        deviation = np.sqrt(np.average((self.columns - mean) ** 2, axis=1, weights=mass))
        deviation = np.where(self.limits[1] > self.limits[0], deviation, 1.0)
        return np.where(self.period > 0, self.period / np.sqrt(12), deviation)

    @cached_property
    def isolated(self) -> Mask:
        """Which rows lie far from all others but one, so that only extrapolation reaches them."""
        counted = self.mass > 0 if self.mass.size else slice(None)
        isolated = np.zeros(self.size, bool)
        isolated[counted] = not self.period.any() and remote.isolated(self._points[:, counted])
        return isolated

    @cached_property
    def _points(self) -> Floats:
        return embed(self.columns, self.sphere)

    @cached_property
    def _boxes(self) -> Floats:
        return np.empty((0, 2, 1)) if self.on_a_line else bounding_boxes(self._points)

    @cached_property
    def _counted(self) -> Floats:
        if not self.on_a_line:
            return np.empty(0)
        x, period = self.columns[0], self.period[0]
        x = x[self.mass > 0] if self.mass.size else x
        return np.concatenate([x - period, x, x + period]) if period else x

    @cached_property
    def _levels(self) -> tuple[Floats, Any]:
        combinations, which = distinct(self.codes.T)
        return combinations, np.bincount(which, self.mass if self.mass.size else None)

    def space(self, smoothing: Smoothing) -> Space:
        """Return the arrays that compiled code reads."""
        units = smoothing.bandwidth or smoothing.scale or np.ones(len(self.columns))
        metric = (smoothing.span != np.inf) / np.array(units, float)
        width = self.limits[1] - self.limits[0]
        reach, period = np.where(self.period > 0, self.period / 2, width), self.period
        if self.sphere:
            metric, period = np.full(3, metric[0]), np.zeros(3)
            reach = np.full(3, np.ptp(self._points, axis=1).max())
        kernel = smoothing.kernel
        return Space(
            self._points,
            self.codes,
            self.weight,
            self.mass,
            self._boxes,
            metric,
            np.where(reach > 0, reach, 1.0),
            period,
            np.array(smoothing.borrow, float),
            self.ordered,
            self.sphere,
            kernels.CUSTOM if callable(kernel) else kernels.NAMES.index(kernel),
            smoothing.by_neighbors and bool(metric.any()),
            self.square,
            self._counted,
        )

    def targets(self, points: Floats, smoothing: Smoothing, leave_out: bool = False) -> Floats:
        """Turn points, shaped (target, columns then codes), into the targets of a `Space`.

        With `leave_out`, each is a row of the data, whose window is the one it would have if it
        were not there.
        """
        count = len(self.columns)
        columns, codes = wrap(points[:, :count].T, self.period), points[:, count:]
        extent = np.ones(len(points)) * (smoothing.stretch(points) if smoothing.stretch else 1.0)
        if smoothing.by_neighbors and np.isfinite(smoothing.scale or 1.0).any():
            if smoothing.span is None:
                extent *= smoothing.neighbors or 1
            else:
                extent *= smoothing.span * (self._mass_around(codes, smoothing.borrow) - leave_out)
            extent = np.maximum(np.floor(extent + 1e-9), 1.0) + leave_out
        return np.concatenate([embed(columns, self.sphere), codes.T, extent[None]]).T.copy()

    def _mass_around(self, codes: Floats, borrow: tuple[float, ...]) -> Any:
        """Count the rows, each by the weight that its categories get from each target's."""
        if not len(self.codes):
            return self.count
        (present, counts), (asked, which) = self._levels, distinct(codes)
        totals = []
        for level in asked:
            gaps = np.where(self.ordered, abs(present - level), present != level)
            totals.append(np.prod(np.power(borrow, gaps), axis=1) @ counts)
        return np.array(totals)[which]

    def outside(self, points: Floats) -> Mask:
        """Tell which points lie beyond the convex hull of the ordinary columns."""
        if self.sphere:
            return remote.outside_on_sphere(self._points.T, embed(points[:, :2].T, True).T)
        ordinary = np.flatnonzero((self.period == 0) & (self.limits[1] > self.limits[0]))
        beyond = (points[:, : len(self.columns)] < self.limits[0]) | (
            points[:, : len(self.columns)] > self.limits[1]
        )
        outside = beyond[:, self.period == 0].any(axis=1)
        if len(ordinary) in (2, 3):  # With more columns nearly every point is outside the hull.
            low, width = self.limits[0, ordinary], np.ptp(self.limits, axis=0)[ordinary]
            outside |= remote.outside_hull(
                (self.columns[ordinary].T - low) / width, (points[:, ordinary] - low) / width
            )
        return outside


def distinct(points: Floats) -> tuple[Floats, Ints]:
    """Return the distinct rows of a matrix, and which of them each row is."""
    order = (
        np.lexsort(points.T[::-1]) if points.shape[1] > 1 else np.argsort(points[:, 0], stable=True)
    )
    ranked = points[order]
    fresh = np.r_[True, (ranked[1:] != ranked[:-1]).any(axis=1)]
    which = np.empty(len(points), np.int64)
    which[order] = np.cumsum(fresh) - 1
    return ranked[fresh], which
