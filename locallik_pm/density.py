"""Densities and intensities of points, as a local Poisson fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from locallik_pm.base.arrays import Floats
from locallik_pm.base.messages import probability, refuse_rows
from locallik_pm.base.status import NAMES, warn_of_failures
from locallik_pm.families.discrete import poisson
from locallik_pm.fitting.estimate import Estimate, estimate
from locallik_pm.inference import bands
from locallik_pm.inference.gaussian import Gaussian
from locallik_pm.inputs.columns import split_columns
from locallik_pm.inputs.streams import read_model
from locallik_pm.inputs.targets import GRID, read_targets
from locallik_pm.problems.points import Cells, cells_for, resolved_span, with_cells
from locallik_pm.problems.problem import Choices, Problem
from locallik_pm.results.labels import Labels
from locallik_pm.results.state import State
from locallik_pm.storage import format1, payload, pickles
from locallik_pm.tuning.windows import choose_smoothing

# The fewest and most cells along each axis, by the number of columns.
CELLS, SEARCH_CELLS = {1: (4000, 400_000), 2: (180, 600)}, {1: (400, 8000), 2: (48, 120)}
POINTS_IN_A_CELL = 4  # In the search: more points resolve finer detail, which the cells follow.
MARGIN, SEARCH_MARGIN = 10.0, 0.1  # How far the cells extend, in ranges of the points.
# A search for a start would see only points, which have no exposure.
COUNTS = replace(poisson, init={"mu": 0.1}, recipe=None)
NARROWEST = 0.04  # Below this span, leave-one-out rewards spikes on rounded or tied points.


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
        options = {k: v for k, v in locals().items() if k not in ("self", "x", "support")}
        rows = max((len(values) for _, values in split_columns(x, "x")[0]), default=0)
        self._specification = specification = read_model(
            x, np.ones(rows), family=COUNTS, serial=False, **options
        )
        columns = specification.covariates.columns
        if len(columns) > 2 or specification.covariates.categorical:
            raise ValueError("x must be one or two columns of numbers, dates or durations")
        if not np.ptp(specification.statement.geometry.limits, axis=0).all():
            raise ValueError("x has a column with a single value, so it has no density")
        self._support = self._read_support(support)
        self._refuse_outside(specification.covariates.points(columns), "x")
        smoothing = specification.plan.first_candidate().smoothing
        if not (
            specification.statement.geometry.space(smoothing).metric.any() or self._has_global_fit
        ):
            raise ValueError(
                f"A global log density of degree {degree} has no finite mass on an open support; "
                "give support=, or a degree of 2"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        content = _content(self._specification, *vars(self).get("_settled", ()))
        return pickles.reduced("density", content | {"support": self._support})

    def __setstate__(self, old: dict[str, Any]) -> None:
        """Open a density that release 0.2.0 pickled."""
        content = format1.pickled_density(old["_specification"], old.get("_problem"))
        vars(self).update(vars(from_content(content | {"support": old["_support"]})))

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

    @cached_property
    def _settled(self) -> tuple[Problem, Cells]:
        points, plan = self._specification.statement, self._specification.plan
        geometry, term = points.geometry, plan.first_candidate()
        columns = len(geometry.columns)
        if plan.automatic:
            count = (geometry.size / POINTS_IN_A_CELL) ** (1 / columns)
            count = int(np.clip(count, *SEARCH_CELLS[columns]))
            cells = cells_for(
                geometry, term.smoothing, self._support, (count, count), SEARCH_MARGIN
            )
            coarse = with_cells(points, cells)
            narrowest = max(NARROWEST, resolved_span(coarse.geometry, plan.scale))
            chosen = choose_smoothing(
                coarse, replace(plan, learn_scale=False, narrowest=narrowest, plain=True)
            )
            span = min(
                chosen.local[0].smoothing.span or 1.0, np.inf if self._has_global_fit else 1.0
            )
            term = replace(plan, span=span).first_candidate()
        cells = cells_for(geometry, term.smoothing, self._support, CELLS[columns], MARGIN)
        return Problem(with_cells(points, cells), (term,)), cells

    @property
    def _has_global_fit(self) -> bool:
        """Tell whether one polynomial can be a log density over the whole support."""
        degree, ends = self._specification.plan.degrees[0], np.isfinite(self._support)
        closed = ends.any(axis=1) if degree else ends.all(axis=1)
        periodic = self._specification.statement.geometry.period > 0
        return degree > 1 or bool((closed | periodic).all())

    @property
    def span(self) -> float | None:
        """The span, given or chosen."""
        return self._settled[0].local[0].smoothing.span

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
        problem, cells = self._settled
        found = estimate(problem, points)
        warn_of_failures(found.status)
        return DensityFit(found, Labels(specification, columns), cells)


@dataclass(frozen=True, eq=False, repr=False)
class DensityFit:
    """The estimate at each target. `LocalDensity.fit` makes one."""

    _estimate: Estimate
    _labels: Labels
    _cells: Cells

    def __reduce__(self) -> tuple[Any, ...]:
        content = _content(self._labels.specification, self._estimate.problem, self._cells)
        found = {"targets": self._labels.columns, "arrays": self._estimate.arrays}
        return pickles.reduced("density", content | found)

    def __setstate__(self, old: dict[str, Any]) -> None:
        """Open a fit that release 0.2.0 pickled."""
        fitted, labels = old["_estimate"], old["_labels"]
        content = format1.pickled_density(labels.specification, fitted.problem)
        found = {"targets": labels.columns, "arrays": format1.estimate_arrays(vars(fitted))}
        vars(self).update(vars(from_content(content | found)))

    def __repr__(self) -> str:
        return f"DensityFit at {len(self._estimate.points):,} targets"

    def _value(self, theta: Floats) -> Floats:
        return np.exp(theta[..., 0]) / self._labels.specification.statement.geometry.spread.prod()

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


def _content(specification: Any, problem: Any = None, cells: Any = None) -> dict[str, Any]:
    content = payload.model_content(State(specification, problem and Choices(problem.local)))
    content["options"]["family"] = "poisson"
    return content | {"cells": cells}


def from_content(content: dict[str, Any]) -> Any:
    """Return the density or the fit that a pickle holds."""
    state = payload.state_from(content | {"options": content["options"] | {"family": COUNTS}})
    density = LocalDensity.__new__(LocalDensity)
    vars(density).update(_specification=state.specification, _support=content.get("support"))
    if not state.choices:
        return density
    cells = Cells(*content["cells"])
    problem = Problem(with_cells(state.specification.statement, cells), state.choices.local)
    if "arrays" in content:
        labels = Labels(state.specification, content["targets"])
        return DensityFit(Estimate(problem, **content["arrays"]), labels, cells)
    vars(density)["_settled"] = problem, cells
    return density
