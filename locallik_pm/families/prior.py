"""Priors on the coefficients, as graphs that the engine and the PyMC term share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from locallik_pm.families.support import Interval, find_interval
from locallik_pm.graphs import algebra
from locallik_pm.graphs.evaluate import ArrayFunction
from locallik_pm.graphs.lowering import RowFunction
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.scalarize import scalarize

NUDGE = 1e-11  # How far to each side of a possible kink the slope is compared.


class Landmarks(NamedTuple):
    """Where a prior is not smooth, and a point where it is positive."""

    lower: float = -np.inf
    upper: float = np.inf
    kink: float = np.nan
    jump: float = 0.0  # The slope on the kink's left, less that on its right.
    home: float = 0.0


@dataclass(frozen=True, eq=False)
class Prior:
    """An unnamed PyMC distribution, or None, for the coefficients of each predictor."""

    distributions: Sequence[Any]
    value: Tensor = field(default_factory=pt.dscalar)  # A coefficient.

    def __reduce__(self) -> tuple[Any, ...]:
        return Prior, (self.distributions,)

    @cached_property
    def densities(self) -> list[Tensor | None]:
        """Each predictor's log density of `value`."""
        import pymc as pm

        made = {
            id(d): algebra.simplify([scalarize(pm.logp(d, self.value))])[0]
            for d in self.distributions
            if d is not None
        }
        return [made.get(id(distribution)) for distribution in self.distributions]

    @cached_property
    def rows(self) -> RowFunction:
        """From (coefficient, predictor) to the log density and its two derivatives."""
        predictor, densities = pt.dscalar(), self.densities
        outputs = [pt.constant(0.0, dtype="float64")] * 3
        for density in dict.fromkeys(d for d in densities if d is not None):
            owners = [j for j, other in enumerate(densities) if other is density]
            chosen = sum(1.0 * pt.eq(predictor, j) for j in owners) > 0
            own = algebra.derivatives(density, [self.value])
            outputs = [pt.switch(chosen, *pair) for pair in zip(own, outputs, strict=True)]
        return RowFunction([self.value, predictor], algebra.flatten(outputs))

    @cached_property
    def landmarks(self) -> list[Landmarks]:
        """Each predictor's bounds and kink."""
        return [
            Landmarks() if density is None else self._landmarks(density)
            for density in self.densities
        ]

    def bounds(self, owners: Any) -> Any:
        """Return the lower ends, then the upper, for coefficients of these predictors."""
        return np.array([self.landmarks[j][:2] for j in owners], float).reshape(-1, 2).T

    def _landmarks(self, density: Tensor) -> Landmarks:
        function = ArrayFunction([self.value], algebra.derivatives(density, [self.value])[:2])
        marks = np.unique([0.0, *algebra.constants(density)])
        marks = marks[np.isfinite(marks)]
        marks = np.union1d(marks, -marks)
        lower, upper = find_interval(lambda values: function(values)[0] > -np.inf, marks)
        marks = marks[(marks > lower) & (marks < upper)]

        def jumps(gap: float) -> Any:
            step = gap * (1 + abs(marks))
            return function(marks - step)[1] - function(marks + step)[1]

        # Across a kink the slope changes by the same amount, however small the gap.
        narrow = jumps(NUDGE)
        kinked = np.flatnonzero((narrow > 0) & (narrow > 0.5 * jumps(100 * NUDGE)))
        kink, jump = (marks[kinked[0]], narrow[kinked[0]]) if kinked.size else (np.nan, 0.0)
        return Landmarks(lower, upper, kink, jump, Interval(lower, upper).inner_point)


prior_for = lru_cache(maxsize=64)(Prior)


def check_distribution(distribution: Any, name: str) -> None:
    """Raise unless this is an unnamed continuous PyMC distribution with fixed parameters."""
    from pytensor.graph.traversal import ancestors
    from pytensor.tensor.random.op import RNGConsumerOp

    example = "such as pm.Normal.dist(0, 2.5)"
    owner = getattr(distribution, "owner", None)
    if owner is None:
        raise TypeError(f"{name} must be a PyMC distribution, {example}, not {distribution!r}")
    if distribution.ndim or not distribution.dtype.startswith("float"):
        raise ValueError(f"{name} must be a continuous distribution of one number, {example}")
    drawn = [
        v for v in ancestors([distribution]) if v.owner and isinstance(v.owner.op, RNGConsumerOp)
    ]
    if any(variable.name for variable in drawn):
        raise ValueError(
            f"{name} holds a variable of a PyMC model, but it must be unnamed, {example}; "
            "for a hierarchical prior, pass your own coef= to potential()"
        )


# Distributions that a file can hold, with the keywords that take their variable's inputs in order.
STORABLE = {
    "Normal": ("mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "Cauchy": ("alpha", "beta"),
    "Laplace": ("mu", "b"),
    "Logistic": ("mu", "s"),
    "Uniform": ("lower", "upper"),
}


def describe_distribution(value: Any) -> tuple[str, list[float]] | None:
    """Return the name and parameters of a distribution that `make_distribution` can rebuild."""
    owner = getattr(value, "owner", None)
    name = type(getattr(owner, "op", None)).__name__.removesuffix("RV")
    if owner is None or name not in STORABLE:
        return None
    return name, [
        float(parameter.eval(mode="FAST_COMPILE")) for parameter in owner.op.dist_params(owner)
    ]


def make_distribution(name: str, parameters: Sequence[float]) -> Any:
    """Invert `describe_distribution`."""
    import pymc as pm

    keywords = dict(zip(STORABLE[name], parameters, strict=True))
    return getattr(pm, name).dist(**keywords)
