"""Where the rows lie, and how distance from a target is measured."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.base.pickling import FromFields
from locallik_pm.smoothing import kernels, remote
from locallik_pm.smoothing.forest import NO_TREES, Forest, Trees
from locallik_pm.smoothing.tree import bounding_boxes, spatial_order
from locallik_pm.smoothing.weights import Weights

EARTH_RADIUS = 6371.0088  # The mean radius, in km.
ROUNDING = 1e-9  # So that a span of 0.29 of 100 rows is 29 of them.

type Kernel = str | Callable[[Floats], Floats]


class Space(NamedTuple):
    """What compiled code needs to find a window. The weights are `Weights.arrays`.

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
    square: Floats
    counts: Floats
    ranks: Floats  # With counts, the number of copies up to each of `counted`.
    counted: Floats  # On a line, the x of rows with mass, over 3 turns of any period.
    trees: Trees  # Unless empty, they give the windows, and a target's extent is a node's size.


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
    forest : Forest, optional
        It then gives the windows in place of the kernel, from nodes of so many `neighbors`.
    """

    kernel: Kernel = "tricube"
    span: float | None = None
    neighbors: int | None = None
    bandwidth: tuple[float, ...] | None = None
    scale: tuple[float, ...] = ()
    borrow: tuple[float, ...] = ()
    stretch: Callable[[Floats], Floats] | None = None
    forest: Forest | None = None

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
    weights : Weights
    order : ndarray
        Where each row stands in the neutral order.
    """

    columns: Floats
    codes: Floats
    period: Floats
    ordered: Mask
    sphere: bool
    weights: Weights
    order: Ints

    @staticmethod
    def arrange(
        columns: Floats,
        codes: Floats,
        period: Floats,
        ordered: Mask,
        sphere: bool,
        weights: Weights,
    ) -> "Geometry":
        """Return the geometry of rows that are in the neutral order."""
        columns = wrap(columns, period)
        order = spatial_order(embed(columns, sphere))
        taken = columns.take(order, axis=1), codes.take(order, axis=1)
        return Geometry(*taken, period, ordered, sphere, weights.take(order), order)

    @staticmethod
    def on_line(x: Floats, weights: Weights) -> "Geometry":
        """Return the geometry of one ordinary column that is already sorted."""
        codes, ordered = np.empty((0, x.size)), np.empty(0, bool)
        return Geometry(x[None], codes, np.zeros(1), ordered, False, weights, np.arange(x.size))

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.columns.shape[1]

    @property
    def on_a_line(self) -> bool:
        """Whether every window is a range of the sorted rows, which may wrap round."""
        return len(self.columns) == 1 and not len(self.codes)

    def restore(self, values: Any) -> Any:
        """Put values, with the rows along their last axis, in the neutral order."""
        return values.take(self._places, axis=-1)

    @cached_property
    def _places(self) -> Ints:
        places = np.empty_like(self.order)
        places[self.order] = np.arange(self.size)
        return places

    @cached_property
    def points(self) -> Floats:
        """The rows as targets, shaped (row, columns then codes)."""
        return np.vstack([self.columns, self.codes]).T

    @cached_property
    def distinct(self) -> tuple[Floats, Any]:
        """The distinct `points`, and an index that takes them back to the rows."""
        points, which = distinct(self.points)
        return (self.points, slice(None)) if len(points) == len(which) else (points, which)

    @cached_property
    def limits(self) -> Floats:
        """The least and greatest value of each column, shaped (2, column)."""
        if len(self.columns) == 1:
            return self.columns[:, [0, -1]].T
        return np.array([self.columns.min(axis=1), self.columns.max(axis=1)])

    @cached_property
    def spread(self) -> Floats:
        """Each column's standard deviation; for a periodic one, that of an even spread."""
        mass = self.weights.mass
        mean = np.average(self.columns, axis=1, weights=mass, keepdims=True)
        deviation = np.sqrt(np.average((self.columns - mean) ** 2, axis=1, weights=mass))
        deviation = np.where(self.limits[1] > self.limits[0], deviation, 1.0)
        return np.where(self.period > 0, self.period / np.sqrt(12), deviation)

    @cached_property
    def isolated(self) -> Mask:
        """Which rows lie far from all others but one, so that only extrapolation reaches them."""
        isolated = np.zeros(self.size, bool)
        if not self.period.any():
            rows = np.arange(self.size)[self.weights.observed]
            if self.weights.counts is not None:  # Two other copies are company enough.
                rows = rows.repeat(np.minimum(self.weights.counts, 3).astype(int))
            isolated[rows] = remote.isolated(self._embedded.take(rows, axis=1))
        return isolated

    @cached_property
    def _embedded(self) -> Floats:
        return embed(self.columns, self.sphere)

    @cached_property
    def _boxes(self) -> Floats:
        return np.empty((0, 2, 1)) if self.on_a_line else bounding_boxes(self._embedded)

    @cached_property
    def _counted(self) -> Floats:
        if not self.on_a_line:
            return np.empty(0)
        x, period = self.columns[0, self.weights.observed], self.period[0]
        return np.concatenate([x - period, x, x + period]) if period else x

    @cached_property
    def _ranks(self) -> Floats:
        counts = self.weights.counts
        return np.empty(0) if counts is None else np.resize(counts, self._counted.size).cumsum()

    @cached_property
    def _levels(self) -> tuple[Floats, Any]:
        combinations, which = distinct(self.codes.T)
        return combinations, np.bincount(which, self.weights.mass)

    def space(self, smoothing: Smoothing, groups: Ints | None = None) -> Space:
        """Return the arrays that compiled code reads. A forest leaves out whole `groups`."""
        units = smoothing.bandwidth or smoothing.scale or np.ones(len(self.columns))
        metric = (smoothing.span != np.inf) / np.array(units, float)
        width = self.limits[1] - self.limits[0]
        reach, period = np.where(self.period > 0, self.period / 2, width), self.period
        if self.sphere:
            metric, period = np.full(3, metric[0]), np.zeros(3)
            reach = np.full(3, np.ptp(self._embedded, axis=1).max())
        kernel = "uniform" if smoothing.forest else smoothing.kernel
        case, square, mass, counts = self.weights.arrays
        return Space(
            self._embedded,
            self.codes,
            case,
            mass,
            self._boxes,
            metric,
            np.where(reach > 0, reach, 1.0),
            period,
            np.array(smoothing.borrow, float),
            self.ordered,
            self.sphere,
            kernels.CUSTOM if callable(kernel) else kernels.NAMES.index(kernel),
            smoothing.by_neighbors and bool(metric.any()),
            square,
            counts,
            self._ranks,
            self._counted,
            smoothing.forest.filled(self, groups) if smoothing.forest else NO_TREES,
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
            extent = np.maximum(np.floor(extent + ROUNDING), 1.0) + (
                leave_out and not smoothing.forest
            )
        return np.concatenate([embed(columns, self.sphere), codes.T, extent[None]]).T.copy()

    def _mass_around(self, codes: Floats, borrow: tuple[float, ...]) -> Any:
        """Count the rows, each by the weight that its categories get from each target's."""
        if not len(self.codes):
            return self.weights.count
        (present, counts), (asked, which) = self._levels, distinct(codes)
        totals = []
        for level in asked:
            gaps = np.where(self.ordered, abs(present - level), present != level)
            totals.append(np.prod(np.power(borrow, gaps), axis=1) @ counts)
        return np.array(totals)[which]

    def extrapolated(self, points: Floats, further: Any = ()) -> Mask:
        """Tell which points lie outside the rows, or in a gap. A line may have `further` rows."""
        columns = wrap(points[:, : len(self.columns)].T, self.period)
        if len(columns) == 1:
            return self._outside(points) | remote.in_gap(
                self.columns[0], further, columns[0], self.period[0]
            )
        unit = (
            np.full((3, 1), self._embedded.std(axis=1).max() or 1.0)
            if self.sphere
            else self.spread[:, None]
        )
        rows, asked = self._embedded / unit, embed(columns, self.sphere) / unit
        period = None if self.sphere else self.period / self.spread
        return self._outside(points) | remote.in_hole(rows.T, asked.T, period)

    def _outside(self, points: Floats) -> Mask:
        """Tell which points lie beyond the convex hull of the ordinary columns."""
        if self.sphere:
            return remote.outside_on_sphere(self._embedded.T, embed(points[:, :2].T, True).T)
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
