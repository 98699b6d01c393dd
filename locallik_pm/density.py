"""Densities and intensities of points, as a local Poisson fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from locallik_pm.base.arrays import Floats
from locallik_pm.base.messages import probability
from locallik_pm.base.status import NAMES, warn_of_failures
from locallik_pm.fitting.estimate import Estimate, estimate
from locallik_pm.inference import bands
from locallik_pm.inference.gaussian import Gaussian
from locallik_pm.inputs.density import COUNTS, read_points, refuse_outside
from locallik_pm.inputs.specification import Specification
from locallik_pm.inputs.targets import GRID, read_targets
from locallik_pm.problems.points import Cells
from locallik_pm.problems.problem import Choices
from locallik_pm.results.labels import Labels
from locallik_pm.results.state import State
from locallik_pm.storage import format1, payload, pickles
from locallik_pm.tuning.density import DensityPlan, Layout

SIDE = GRID // 5  # Targets along each of two columns: enough for smooth contours.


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
    span, neighbors, bandwidth, kernel, period, dropna : optional
        As for `LocalLikelihood`.
    scale : bool, sequence or dict
        As for `LocalLikelihood`. With True, windows of a span or of neighbours also lean along two
        columns that are strongly correlated.
    weights : array-like, optional
        Non-negative case weights, such as a survey's. Only `intensity` depends on their overall
        scale. A span still counts points, so whole weights equal repeated points in the estimate
        at a given `bandwidth`, but not in its band.
    counts : array-like, optional
        How many times each point was seen. All results are those of the points repeated.

    Examples
    --------
    >>> import numpy as np
    >>> import locallik_pm as ll
    >>> x = np.random.default_rng(0).exponential(size=2000)
    >>> ll.LocalDensity(x, support=(0, None)).fit([0.5, 2]).density.values.round(1)
    array([0.6, 0.1])

    With each point weighted by its size, the density is x exp(-x):

    >>> ll.LocalDensity(x, support=(0, None), weights=x).fit([0.5, 3.5]).density.values.round(1)
    array([0.3, 0.1])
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
        weights: Any = None,
        counts: Any = None,
        period: Any = None,
        dropna: bool = False,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name != "self"}
        self._specification, self._support = read_points(**arguments)
        self._plan.check()

    def __reduce__(self) -> tuple[Any, ...]:
        content = _content(self._specification, vars(self).get("_layout"))
        return pickles.reduced("density", content | {"support": self._support})

    def __setstate__(self, old: dict[str, Any]) -> None:
        """Open a density that release 0.2.0 pickled."""
        content = format1.pickled_density(old["_specification"], old.get("_problem"))
        vars(self).update(vars(from_content(content | {"support": old["_support"]})))

    @cached_property
    def _plan(self) -> DensityPlan:
        given = self._specification
        return DensityPlan(given.statement, given.plan, self._support, given.options.scale is True)

    @cached_property
    def _layout(self) -> Layout:
        return self._plan.settle()

    @property
    def span(self) -> float | None:
        """The span, given or chosen.

        Examples
        --------
        >>> import locallik_pm as ll
        >>> ll.LocalDensity([1, 2, 4, 7, 8, 9], span=0.8).span
        0.8
        """
        return self._layout.problem.local[0].smoothing.span

    def fit(self, at: Any = None) -> "DensityFit":
        """Estimate the density at each target.

        Parameters
        ----------
        at : array-like, optional
            Targets, with the columns of x. By default, a grid over the points.

        Returns
        -------
        DensityFit

        Examples
        --------
        >>> import numpy as np
        >>> import locallik_pm as ll
        >>> ll.LocalDensity(np.random.default_rng(0).normal(size=500)).fit()
        DensityFit at 200 targets
        """
        specification = self._specification
        columns, _ = read_targets(specification, at)
        if at is None and len(columns) == 2:
            kept = (column.values[specification.used] for column in columns)
            grid = np.meshgrid(*(np.linspace(v.min(), v.max(), SIDE) for v in kept), indexing="ij")
            columns = [
                replace(c, values=values.ravel()) for c, values in zip(columns, grid, strict=True)
            ]
        points = specification.covariates.points(columns)
        refuse_outside(points, self._support, "at")
        found = estimate(self._layout.problem, points @ self._layout.shear.T)
        warn_of_failures(found.status)
        return DensityFit(found, Labels(specification, columns), self._layout)


@dataclass(frozen=True, eq=False, repr=False)
class DensityFit:
    """The estimate at each target. `LocalDensity.fit` makes one.

    Examples
    --------
    >>> import numpy as np
    >>> import locallik_pm as ll
    >>> x = np.random.default_rng(0).normal(size=(500, 2))
    >>> ll.LocalDensity(x, span=0.7).fit([[0, 0], [1, 1]])
    DensityFit at 2 targets
    """

    _estimate: Estimate
    _labels: Labels
    _layout: Layout

    def __reduce__(self) -> tuple[Any, ...]:
        content = _content(self._labels.specification, self._layout)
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
        """The probability density; per day for dates.

        Examples
        --------
        >>> import numpy as np
        >>> import locallik_pm as ll
        >>> x = np.random.default_rng(0).normal(size=2000)
        >>> ll.LocalDensity(x).fit([0, 1]).density.values.round(2)
        array([0.4 , 0.24])
        """
        return self._labels.array(self._value(self._estimate.coef), "density")

    @property
    def intensity(self) -> xr.DataArray:
        """The expected number of points per unit of x; with `weights`, their expected total.

        Examples
        --------
        >>> import numpy as np
        >>> import locallik_pm as ll
        >>> x = np.arange(0.05, 10, 0.1)
        >>> ll.LocalDensity(x, support=(0, 10), span=0.5).fit([2, 5]).intensity.values.round()
        array([10., 10.])
        """
        specification = self._labels.specification
        weights = specification.table.values("weights")
        total = specification.size if weights is None else weights.sum()
        return (self.density * total).rename("intensity")

    @property
    def status(self) -> xr.DataArray:
        """As for `Fit.status`.

        Examples
        --------
        >>> import locallik_pm as ll
        >>> ll.LocalDensity([1, 2, 4, 7, 8, 9], bandwidth=6).fit([3, 6]).status.values.tolist()
        ['ok', 'ok']
        """
        return self._labels.array(NAMES[self._estimate.status], "status")

    def band(self, prob: float = 0.95) -> xr.Dataset:
        """Return a pointwise band on the density.

        Parameters
        ----------
        prob : float
            The coverage.

        Returns
        -------
        xarray.Dataset
            ``lower``, ``estimate`` and ``upper``.

        Examples
        --------
        >>> import numpy as np
        >>> import locallik_pm as ll
        >>> x = np.random.default_rng(0).normal(size=2000)
        >>> band = ll.LocalDensity(x, span=0.7).fit([0]).band()
        >>> round(band.lower.item(), 2), round(band.upper.item(), 2)
        (0.36, 0.43)
        """
        # The cells are not observations, so the variance is the Poisson process's own.
        found, method = self._estimate, "model+bias"
        if found.problem.geometry.weights.case is not None:  # That knows nothing of weights.
            found, method = replace(found, problem=self._layout.for_sandwich()), "default"
        gaussian = Gaussian.around(found, np.zeros(1, np.int64), method)
        return self._labels.band(
            bands.band(gaussian, [bands.Curve(self._value)], probability(prob, "prob"), False), prob
        )


def _content(specification: Specification, layout: Layout | None) -> dict[str, Any]:
    choices = Choices(layout.problem.local) if layout else None
    content = payload.model_content(State(specification, choices))
    content["options"]["family"] = "poisson"
    return content | ({"cells": layout.cells, "shear": layout.shear} if layout else {})


def from_content(content: dict[str, Any]) -> Any:
    """Return the density or the fit that a pickle holds."""
    state = payload.state_from(content | {"options": content["options"] | {"family": COUNTS}})
    density = LocalDensity.__new__(LocalDensity)
    vars(density).update(_specification=state.specification, _support=content.get("support"))
    if not state.choices:
        return density
    cells = Cells(*content["cells"])
    shear = content.get("shear", np.eye(len(cells.centres)))
    layout = Layout.of(state.specification.statement, state.choices.local, cells, shear)
    if "arrays" in content:
        labels = Labels(state.specification, content["targets"])
        return DensityFit(Estimate(layout.problem, **content["arrays"]), labels, layout)
    vars(density)["_layout"] = layout
    return density
