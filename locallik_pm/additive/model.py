"""What a formula states: its rows, its linear columns, and its local terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.problems.observations import Observations
from locallik_pm.problems.problem import Statement
from locallik_pm.smoothing.geometry import Geometry
from locallik_pm.tuning.plan import Plan


class Place(NamedTuple):
    """Where some rows or targets lie for one local term."""

    which: Any  # An index of those that the term reaches.
    points: Floats
    by: Floats | None  # What its value is multiplied by.


class Places(NamedTuple):
    """All that the terms need to know of some rows or targets."""

    linear: Sequence[Any]  # For each predictor, a sparse matrix of its own columns.
    local: Sequence[Place]
    offsets: Mapping[int, Floats]


@dataclass(frozen=True, eq=False)
class Smooth:
    """One local term of one predictor. A categorical `by` makes one for each level.

    Its values are centred, and a linear column has their mean.

    Attributes
    ----------
    predictor : int
    place : Place
    geometry : Geometry
    plan : Plan
    carrier : int, optional
        That column, among its predictor's, unless it is the user's own and so is fitted as such.
    """

    predictor: int
    place: Place
    geometry: Geometry
    plan: Plan
    carrier: int | None = None


@dataclass(frozen=True, eq=False)
class Additive:
    """An additive model before any choice. `linear` is as in `Places`, at the rows."""

    statement: Statement
    linear: Sequence[Any]
    smooths: Sequence[Smooth]

    @property
    def observations(self) -> Observations:
        """The rows, in the neutral order."""
        return self.statement.rows.held

    @property
    def likelihood(self) -> Likelihood:
        """The family and its links."""
        return self.statement.likelihood

    @cached_property
    def weight(self) -> Floats:
        """Each row's, on the scale of a log-likelihood."""
        return self.observations.weights.effective

    @cached_property
    def starts(self) -> Ints:
        """Where each predictor's linear coefficients begin, and then where they end."""
        return np.r_[0, np.cumsum([own.shape[1] for own in self.linear])]

    @cached_property
    def constants(self) -> list[int]:
        """The predictors that have one value for all rows, but for any offset."""
        varying = {smooth.predictor for smooth in self.smooths}
        return [
            j
            for j, own in enumerate(self.linear)
            if j not in varying and own.shape[1] == 1 and (own.data == 1).sum() == own.shape[0]
        ]

    @cached_property
    def carried(self) -> dict[int, list[int]]:
        """The local terms whose mean each carrier has, by its place among all the coefficients."""
        found: dict[int, list[int]] = {}
        for k, smooth in enumerate(self.smooths):
            if smooth.carrier is not None:
                found.setdefault(self.starts[smooth.predictor] + smooth.carrier, []).append(k)
        return found

    @cached_property
    def orders(self) -> list[Ints]:
        """Each local term's rows, in the order of its geometry."""
        pairs = ((smooth.place.which, smooth.geometry.order) for smooth in self.smooths)
        return [order if isinstance(which, slice) else which[order] for which, order in pairs]

    @cached_property
    def arranged(self) -> list[Observations]:
        """Those rows themselves, with any `by` as their regressor."""
        found = []
        for smooth, order in zip(self.smooths, self.orders, strict=True):
            rows, by = self.observations.take(order, smooth.geometry.weights), smooth.place.by
            found.append(
                rows if by is None else replace(rows, regressors=by[None, smooth.geometry.order])
            )
        return found

    def within_limits(self, eta: Floats) -> Floats:
        """Return predictors with no shape beyond the value that stands for its extreme."""
        floors, limits = self.likelihood.floors, self.likelihood.limits
        return eta if np.isinf(limits).all() else eta.clip(floors[:, None], limits[:, None])
