"""A density's windows and cells: the span, and the axes that both follow."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Mask
from locallik_pm.problems.points import Cells, cells_for, resolved_span, with_cells
from locallik_pm.problems.problem import Problem, Statement
from locallik_pm.problems.terms import Local
from locallik_pm.smoothing.geometry import Geometry, Smoothing
from locallik_pm.smoothing.ridge import Ridge, ridge_of, widths_of
from locallik_pm.smoothing.weights import Weights
from locallik_pm.tuning.plan import Plan
from locallik_pm.tuning.windows import choose_smoothing

# The fewest and most cells along each axis, by the number of columns.
CELLS, SEARCH_CELLS = {1: (4000, 400_000), 2: (180, 600)}, {1: (400, 8000), 2: (48, 120)}
POINTS_IN_A_CELL = 4  # In the search: more points resolve finer detail, which the cells follow.
MARGIN, SEARCH_MARGIN = 10.0, 0.1  # How far the cells extend, in ranges of the points.
NARROWEST = 0.04  # Below this span, leave-one-out rewards spikes on rounded or tied points.
GOLDEN = (5**0.5 - 1) / 2  # Its multiples' fractions are as evenly spread as any.
# A bandwidth of so many ranges weighs the points alike, and makes z too small to fit powers of.
VAST = 100.0


class _Grid(NamedTuple):
    counts: tuple[int, int]
    margin: float
    staggered: bool = False


class Layout(NamedTuple):
    """A density's problem. It lies where `shear` takes the columns of x, and so do its cells."""

    problem: Problem
    cells: Cells
    shear: Floats

    @staticmethod
    def of(points: Statement, local: tuple[Local, ...], cells: Cells, shear: Floats) -> "Layout":
        """Put the points among the cells."""
        own = points.geometry
        whole = with_cells(
            replace(points, geometry=replace(own, columns=shear @ own.columns)), cells
        )
        if own.weights.case is not None:
            # On this scale a score counts as it would on so many points of equal weight.
            case = np.r_[own.weights.effective, np.ones(cells.exposure.size)]
            whole = _reweighted(whole, replace(whole.rows.held.weights, case=case))
        return Layout(Problem(whole, local), cells, shear)

    def for_sandwich(self) -> Problem:
        """Return the problem in which only the points' scores are noise, and not the cells'."""
        whole = self.problem.statement
        weights = whole.rows.held.weights
        square = weights.squares * weights.observed
        return Problem(_reweighted(whole, replace(weights, square=square)), self.problem.local)


def _reweighted(whole: Statement, weights: Weights) -> Statement:
    geometry = replace(whole.geometry, weights=weights.take(whole.geometry.order))
    return replace(whole, rows=replace(whole.rows.held, weights=weights), geometry=geometry)


def outside(points: Floats, support: Floats) -> Mask:
    """Tell which points, shaped (point, column), lie outside the support."""
    return ((points < support[:, 0]) | (points > support[:, 1])).any(axis=1)


@dataclass(frozen=True, eq=False)
class DensityPlan:
    """What the user said of a density.

    Attributes
    ----------
    points : Statement
    plan : Plan
    support : ndarray
        Shaped (column, 2).
    free_shape : bool
        Whether the windows' shape was left to us, so that they may lean with a ridge.
    """

    points: Statement
    plan: Plan
    support: Floats
    free_shape: bool

    def check(self) -> None:
        """Raise if there can be no density."""
        geometry, smoothing = self.points.geometry, self.plan.first_candidate().smoothing
        if not np.ptp(geometry.limits, axis=0).all():
            raise ValueError("x has a column with a single value, so it has no density")
        if not ((geometry.space(smoothing).metric > 0) | self._has_global_fit).all():
            raise ValueError(
                f"A global log density of degree {self.plan.degrees[0]} has no finite mass on an "
                "open support; give support=, or a degree of 2"
            )
        _ = self._ridge  # Which refuses points on a line.

    @cached_property
    def _ridge(self) -> Ridge | None:
        geometry = self.points.geometry
        is_plane = len(geometry.columns) == 2 and not geometry.period.any()
        return ridge_of(geometry.columns, geometry.spread) if is_plane else None

    @property
    def _has_global_fit(self) -> Mask:
        """Tell along which columns one polynomial can be a log density over the whole support."""
        degree, ends = self.plan.degrees[0], np.isfinite(self.support)
        closed = ends.any(axis=1) if degree else ends.all(axis=1)
        return closed | (self.points.geometry.period > 0) | (degree > 1)

    def settle(self) -> Layout:
        """Choose the span if it is open, and lay out the cells."""
        plan, geometry = self.plan, self.points.geometry
        if plan.automatic:
            plan = replace(plan, span=self._chosen_span())
        if plan.bandwidth:
            plan = replace(plan, bandwidth=self._bandwidth(np.array(plan.bandwidth)))
        return self._laid_out(plan.first_candidate(), _Grid(CELLS[len(geometry.columns)], MARGIN))

    def _bandwidth(self, given: Floats) -> tuple[float, ...]:
        """Return the bandwidths, of which any that is as good as infinite is so."""
        geometry = self.points.geometry
        ends = geometry.limits.T
        if self.plan.degrees[0] < 2:  # Such a fit does not die away, so it fills the support.
            ends = np.where(np.isfinite(self.support), self.support, ends)
        width = np.maximum(np.ptp(ends, axis=1), geometry.period)
        is_vast = self._has_global_fit & (given > VAST * width)
        return tuple(map(float, np.where(is_vast, np.inf, given)))

    def _chosen_span(self) -> float:
        columns, size = self.points.geometry.columns.shape
        count = int(np.clip((size / POINTS_IN_A_CELL) ** (1 / columns), *SEARCH_CELLS[columns]))
        grid = _Grid((count, count), SEARCH_MARGIN, staggered=columns == 2)
        coarse = self._laid_out(self.plan.first_candidate(), grid).problem
        scale = coarse.local[0].smoothing.scale
        narrowest = max(NARROWEST, resolved_span(coarse.geometry, scale))
        plan = replace(self.plan, scale=scale, learn_scale=False, narrowest=narrowest, plain=True)
        span = choose_smoothing(coarse.statement, plan).local[0].smoothing.span or 1.0
        # A far point is not judged, but it would be part of a global fit.
        may_be_global = self._has_global_fit.all() and not self.points.geometry.isolated.any()
        return span if may_be_global else min(span, 1.0)

    def _laid_out(self, term: Local, grid: _Grid) -> Layout:
        geometry, smoothing, ridge = self.points.geometry, term.smoothing, self._ridge
        leans = self.free_shape and smoothing.by_neighbors
        shear = along = np.eye(len(geometry.columns))
        # Only a leaning window or a curved log density can be narrow across a ridge.
        if ridge and leans:
            base = int(np.isfinite(self.support).sum(axis=1).argmax())  # Its ends stay exact.
            shear = along = ridge.shear(base)
            scale = widths_of(shear @ geometry.columns)
            term = replace(term, smoothing=replace(smoothing, scale=scale))
        elif ridge and term.degrees[0] > 1:
            # The column in which a window is narrower, so that the shear distorts it little.
            widths = np.array(smoothing.bandwidth or smoothing.scale)
            along = ridge.shear(int((widths / ridge.deviations).argmin()))
        centres, exposure = _cells_along(along, geometry, smoothing, self.support, grid)
        return Layout.of(self.points, (term,), Cells(shear @ centres, exposure), shear)


def _cells_along(
    shear: Floats, geometry: Geometry, smoothing: Smoothing, support: Floats, grid: _Grid
) -> Cells:
    """Return cells that follow the axes after a shear, with their centres in the columns of x."""
    columns, weights = shear @ geometry.columns, geometry.weights
    sheared = Geometry.arrange(
        columns, geometry.codes, geometry.period, geometry.ordered, False, weights
    )
    if smoothing.bandwidth:  # A window's half-width along each of those axes.
        parts = shear * np.where(shear != 0, smoothing.bandwidth, 0.0)
        smoothing = replace(smoothing, bandwidth=tuple(np.hypot.reduce(parts, axis=1)))
    is_moved = np.count_nonzero(shear, axis=1) > 1
    ends = np.where(is_moved[:, None], [-np.inf, np.inf], support)
    centres, exposure = cells_for(sheared, smoothing, ends, grid.counts, grid.margin)
    if grid.staggered:
        centres = _staggered(centres)
    centres = np.linalg.solve(shear, centres)
    inside = ~outside(centres[is_moved].T, support[is_moved])
    units = (sheared.spread / geometry.spread).prod() * weights.effective.sum() / weights.size
    return Cells(centres[:, inside], exposure[inside] + np.log(units))


def _staggered(centres: Floats) -> Floats:
    """Move a grid's centres within their cells, so that no ridge can hide between its lines."""
    ticks, places = zip(*(np.unique(own, return_inverse=True) for own in centres), strict=True)
    moved = []
    for own, place, across in zip(ticks, places, places[::-1], strict=True):
        position = place + (across * GOLDEN) % 1 - 0.5
        moved.append(np.interp(position, np.arange(own.size), own))
    return np.array(moved)
