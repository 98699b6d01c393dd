"""Densities and intensities of points, as a local Poisson fit.

Each point is a count of 1 with no exposure, and each cell of a fine grid a count of 0 with its
volume as exposure (Berman and Turner, 1992). The sum over cells is the likelihood's integral.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from locallik_pm.base.arrays import Floats, thinned
from locallik_pm.base.messages import probability, refuse_rows
from locallik_pm.base.status import NAMES, warn_of_failures
from locallik_pm.families.discrete import poisson
from locallik_pm.fitting.estimate import Estimate, estimate
from locallik_pm.inference import bands
from locallik_pm.inference.gaussian import Gaussian
from locallik_pm.inputs.columns import split_columns
from locallik_pm.inputs.targets import GRID, read_targets
from locallik_pm.model import LocalLikelihood
from locallik_pm.problems.problem import Observations, Problem
from locallik_pm.results.labels import Labels
from locallik_pm.smoothing.geometry import Geometry
from locallik_pm.smoothing.kernels import CUSTOM, GAUSSIAN
from locallik_pm.smoothing.mesh import stretched
from locallik_pm.tuning.search import choose_smoothing

# The fewest and most cells along each axis, by the number of columns.
CELLS, SEARCH_CELLS = {1: (4000, 400_000), 2: (180, 600)}, {1: (400, 8000), 2: (48, 120)}
CELLS_IN_A_LENGTH, FEWEST_IN_A_LENGTH, LOCAL_SHARE = 8, 3, 0.1
CELLS_IN_A_WINDOW = 15  # For each column.
MARGIN, WIDE_KERNEL = 10.0, 5.0  # In ranges of the points; in bandwidths.
NO_EXPOSURE = -60.0
# A search for a start would see only points, which have no exposure.
COUNTS = replace(poisson, init={"mu": 0.1}, recipe=None)
NARROWEST = 0.04  # Below this span, leave-one-out rewards spikes on rounded or tied points.


def _resolved_span(problem: Problem) -> float:
    """Return the least span whose windows hold cells enough. Below it, a peak can hide between."""
    geometry = problem.geometry
    scaled, is_point = (
        geometry.columns / np.array(problem.smoothing.scale)[:, None],
        geometry.mass > 0,
    )
    points, cells = thinned(scaled[:, is_point]), scaled[:, ~is_point]
    wanted, shares = min(CELLS_IN_A_WINDOW * len(points), cells.shape[1] - 1), []
    for centre in points.T[:: points.shape[1] // 40 + 1, :, None]:
        radius = np.partition(np.linalg.norm(cells - centre, axis=0), wanted)[wanted]
        shares.append(np.mean(np.linalg.norm(points - centre, axis=0) < radius))
    return float(np.quantile(shares, 0.9))


class LocalDensity:
    """The density of points in one or two columns, by local likelihood.

    The log density is a polynomial in each window, as in locfit's density family. Like that, the
    estimate integrates to about 1, not exactly.

    Parameters
    ----------
    x : array-like
        Shaped (n,) or (n, 2): numbers, dates or durations.
    support : tuple or sequence of tuple, optional
        ``(lower, upper)`` for each column, with None for an open side.
    degree : int
    span, neighbors, bandwidth, kernel, scale, period, dropna : optional
        As for `LocalLikelihood`.
    """

    def __init__(
        self,
        x: Any,
        *,
        support: Any = None,
        degree: int = 2,
        span: float | None = None,
        neighbors: int | None = None,
        bandwidth: Any = None,
        kernel: Any = "tricube",
        scale: Any = True,
        period: Any = None,
        dropna: bool = False,
    ) -> None:
        rows = max((len(values) for _, values in split_columns(x, "x")[0]), default=0)
        model = LocalLikelihood(
            x,
            np.ones(rows),
            COUNTS,
            degree=degree,
            span=span,
            neighbors=neighbors,
            bandwidth=bandwidth,
            kernel=kernel,
            scale=scale,
            period=period,
            dropna=dropna,
        )
        self._specification = specification = model._specification
        columns = specification.covariates.columns
        if len(columns) > 2 or specification.covariates.categorical:
            raise ValueError("x must be one or two columns of numbers, dates or durations")
        if not np.ptp(specification.problem.geometry.limits, axis=0).all():
            raise ValueError("x has a column with a single value, so it has no density")
        self._support = self._read_support(support)
        self._refuse_outside(specification.covariates.points(columns), "x")
        if not (specification.problem.space.metric.any() or self._has_global_fit):
            raise ValueError(
                f"A global log density of degree {degree} has no finite mass on an open support; "
                "give support=, or a degree of 2"
            )

    def _read_support(self, support: Any) -> Floats:
        columns = self._specification.covariates.columns
        pairs = np.full((len(columns), 2), None) if support is None else np.array(support, object)
        if pairs.shape not in ((len(columns), 2), (2 * len(columns),)) or pairs.ndim < len(columns):
            raise ValueError(
                "support must be (lower, upper) for each column of x, with None for an open side"
            )
        ends = np.array(
            [
                [
                    open_ if end is None or end == open_ else c.coding.encode([end], "support")[0]
                    for end, open_ in zip(pair, (-np.inf, np.inf), strict=True)
                ]
                for c, pair in zip(columns, pairs.reshape(-1, 2), strict=True)
            ]
        )
        if not (ends[:, 0] < ends[:, 1]).all():
            raise ValueError(f"support must have each lower end below its upper, not {support!r}")
        return ends

    def _refuse_outside(self, points: Floats, name: str) -> None:
        outside = ((points < self._support[:, 0]) | (points > self._support[:, 1])).any(axis=1)
        refuse_rows(
            outside, name, "point{s} outside the support", "; remove them, or widen support"
        )

    def _edges(self, problem: Problem, j: int, cells: tuple[int, int], margin: float) -> Floats:
        """Cut a column into cells, out to a `margin` of so many times the points' range."""
        geometry, smoothing = problem.geometry, problem.smoothing
        points, period, ends = np.sort(geometry.columns[j]), geometry.period[j], self._support[j]
        share = (smoothing.neighbors or min(smoothing.span or 1, 1) * points.size) / points.size
        count = max(int(points.size * min(share ** (1 / len(self._support)) / 2, LOCAL_SHARE)), 2)
        bandwidth = smoothing.bandwidth[j] if smoothing.bandwidth else np.inf
        extent = WIDE_KERNEL if problem.space.kernel in (GAUSSIAN, CUSTOM) else 1.0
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

    def _on_grid(self, problem: Problem, cells: tuple[int, int], margin: float) -> Problem:
        """Add the cells, of which each column has between the two numbers in `cells`."""
        geometry = problem.geometry
        edges = [self._edges(problem, j, cells, margin) for j in range(len(geometry.columns))]
        middles, widths = [(e[1:] + e[:-1]) / 2 for e in edges], list(map(np.diff, edges))
        centres, volumes = (
            np.reshape(np.meshgrid(*axes), (len(axes), -1)) for axes in (middles, widths)
        )
        counts = np.r_[np.ones(geometry.size), np.zeros(centres.shape[1])]
        # Exposures in units of the data's spread keep the predictor moderate in any units.
        exposure = np.r_[
            np.full(geometry.size, NO_EXPOSURE),
            np.log(volumes.T / geometry.spread).sum(axis=1) + np.log(geometry.size),
        ]
        nothing = np.empty((0, counts.size))
        both, order = Geometry.arrange(
            np.c_[geometry.columns, centres],
            nothing,
            geometry.period,
            geometry.ordered,
            mass=counts,
        )
        return replace(
            problem,
            observations=Observations(
                problem.likelihood, both, [counts[order]], {0: exposure[order]}, nothing, order
            ),
        )

    @cached_property
    def _problem(self) -> Problem:
        problem, unknown = self._specification.problem, self._specification.open
        columns = len(problem.geometry.columns)
        if unknown.span:
            # More points resolve finer detail, which the cells must follow.
            cells = int(
                np.clip((problem.geometry.size / 4) ** (1 / columns), *SEARCH_CELLS[columns])
            )
            coarse = self._on_grid(problem, (cells, cells), 0.1)
            chosen = choose_smoothing(
                coarse,
                unknown._replace(scale=False, narrowest=max(NARROWEST, _resolved_span(coarse))),
            )
            span = min(chosen.smoothing.span or 1.0, np.inf if self._has_global_fit else 1.0)
            problem = replace(problem, smoothing=replace(chosen.smoothing, span=span))
        return self._on_grid(problem, CELLS[columns], MARGIN)

    @property
    def _has_global_fit(self) -> bool:
        """Tell whether one polynomial can be a log density over the whole support."""
        problem = self._specification.problem
        closed = (
            np.isfinite(self._support).any(axis=1)
            if problem.degrees[0]
            else np.isfinite(self._support).all(axis=1)
        )
        return problem.degrees[0] > 1 or bool((closed | (problem.geometry.period > 0)).all())

    @property
    def span(self) -> float | None:
        """The span, given or chosen."""
        return self._problem.smoothing.span

    def fit(self, at: Any = None) -> "DensityFit":
        """Estimate the density at each target: by default, on a grid over the data."""
        specification = self._specification
        columns, _ = read_targets(specification, at)
        if at is None and len(columns) == 2:
            grid = np.meshgrid(
                *(np.linspace(c.values.min(), c.values.max(), GRID // 5) for c in columns),
                indexing="ij",
            )
            columns = [
                replace(c, values=values.ravel()) for c, values in zip(columns, grid, strict=True)
            ]
        points = specification.covariates.points(columns)
        self._refuse_outside(points, "at")
        found = estimate(self._problem, points)
        warn_of_failures(found.status)
        return DensityFit(found, Labels(specification, columns))


@dataclass(frozen=True, eq=False, repr=False)
class DensityFit:
    """The estimate at each target. `LocalDensity.fit` makes one."""

    _estimate: Estimate
    _labels: Labels

    def __repr__(self) -> str:
        return f"DensityFit at {len(self._estimate.points):,} targets"

    def _value(self, theta: Floats) -> Floats:
        return np.exp(theta[..., 0]) / self._labels.specification.problem.geometry.spread.prod()

    @property
    def density(self) -> xr.DataArray:
        """The probability density; per day for dates."""
        return self._labels.array(self._value(self._estimate.coef), "density")

    @property
    def intensity(self) -> xr.DataArray:
        """The expected number of points per unit of x."""
        return (self.density * self._labels.specification.size).rename("intensity")

    @property
    def status(self) -> xr.DataArray:
        """As for `Fit.status`."""
        return self._labels.array(NAMES[self._estimate.status], "status")

    def band(self, prob: float = 0.95) -> xr.Dataset:
        """Return a pointwise band on the density: ``lower``, ``estimate`` and ``upper``."""
        # The cells are not observations, so the variance is the Poisson process's own.
        gaussian = Gaussian.around(self._estimate, np.zeros(1, np.int64), "model+bias")
        return self._labels.band(
            bands.band(gaussian, [bands.Curve(self._value)], probability(prob, "prob"), False), prob
        )
