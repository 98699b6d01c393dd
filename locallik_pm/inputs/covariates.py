"""The columns of x, and the options that say how to smooth over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, thinned
from locallik_pm.base.messages import choose, refuse_rows, whole_number
from locallik_pm.inputs.columns import Column
from locallik_pm.inputs.options import Options
from locallik_pm.smoothing.geometry import ROUNDING, Geometry
from locallik_pm.smoothing.weights import Weights

MANY_VALUES = 4  # Enough for a quadratic, and for the quartic that estimates its bias.
SIZES = ("span", "neighbors", "bandwidth")


@dataclass(frozen=True, eq=False)
class Covariates:
    """The columns of x in the user's order. Arrays hold the continuous ones first."""

    columns: Sequence[Column]

    @cached_property
    def names(self) -> list[str]:
        """Each column's name, made up where it has none."""
        several = len(self.columns) > 1
        return [
            column.name or (f"x{j}" if several else "x") for j, column in enumerate(self.columns)
        ]

    @cached_property
    def continuous(self) -> list[int]:
        """The positions of the columns that the polynomials use."""
        return [j for j, column in enumerate(self.columns) if column.coding.kind != "label"]

    @cached_property
    def categorical(self) -> list[int]:
        """The positions of the others."""
        return [j for j in range(len(self.columns)) if j not in self.continuous]

    @property
    def continuous_names(self) -> list[str]:
        """The names of the columns of z."""
        return [self.names[j] for j in self.continuous] or ["constant"]

    @property
    def categorical_names(self) -> list[str]:
        """The names of the others."""
        return [self.names[j] for j in self.categorical]

    def arrays(self, columns: Sequence[Column]) -> tuple[Floats, Floats]:
        """Return these columns' coordinates and codes. Categories alone get a coordinate of 0."""
        size = columns[0].values.size
        values = [columns[j].values for j in self.continuous] or [np.zeros(size)]
        codes = np.array([columns[j].values for j in self.categorical]).reshape(-1, size)
        return values[0][None] if len(values) == 1 else np.array(values), codes

    def points(self, columns: Sequence[Column]) -> Floats:
        """Return targets, shaped (target, columns then codes)."""
        return np.ascontiguousarray(np.vstack(self.arrays(columns)).T)

    def per_column(self, value: Any, argument: str, positions: Sequence[int]) -> list[Any]:
        """Spread one value, a list or a dict by name over some columns, with None for gaps."""
        names = [self.names[j] for j in positions]
        if isinstance(value, Mapping):
            numbered = {j: name for j, name in enumerate(self.names) if not self.columns[j].name}
            given = {
                choose(numbered.get(key, str(key)), names, f"column in {argument}"): entry
                for key, entry in value.items()
            }
            return [given.get(name) for name in names]
        if np.ndim(value) == 0:
            return [value] * len(positions)
        entries = list(value)
        if len(entries) == len(self.columns):
            return [entries[j] for j in positions]
        if len(entries) != len(positions):
            raise ValueError(
                f"{argument} has {len(entries)} entries; give one, or one for each of {names}"
            )
        return entries

    def lengths(self, value: Any, argument: str, optional: bool = False) -> Floats:
        """Return a positive distance for each continuous column; 0 for an `optional` None."""
        if not self.continuous:
            raise ValueError(
                f"{argument} needs a column of numbers or dates, but x has only categories"
            )
        lengths = []
        for j, entry in zip(
            self.continuous, self.per_column(value, argument, self.continuous), strict=True
        ):
            absent = optional and entry is None
            lengths.append(0.0 if absent else self.columns[j].coding.length(entry, argument))
            if not (absent or lengths[-1] > 0):
                raise ValueError(f"{argument} must be positive, not {entry!r}")
        return np.array(lengths)


def read_geometry(
    covariates: Covariates, options: Options, weights: Weights, used: Any
) -> Geometry:
    """Arrange the rows that are `used`."""
    columns, codes = covariates.arrays(covariates.columns)
    period = np.zeros(len(columns))
    if options.period is not None:
        if (
            np.ndim(options.period) == 0
            and not isinstance(options.period, Mapping)
            and len(columns) > 1
        ):
            raise ValueError(
                "period must say which columns are periodic: give a dict, or a list with "
                "None for the others"
            )
        period = covariates.lengths(options.period, "period", optional=True)
        period[np.isinf(period)] = 0.0
    sphere = choose(options.distance, ["euclidean", "great_circle"], "distance") == "great_circle"
    if sphere:
        if (
            len(columns) != 2
            or period.any()
            or covariates.continuous_names[0].lower().startswith("lat")
        ):
            raise ValueError(
                'distance="great_circle" needs x to be longitude then latitude, in '
                "degrees, with no period"
            )
        check_latitude(columns[1], "x")
    ordered = np.array([covariates.columns[j].coding.ordered for j in covariates.categorical], bool)
    return Geometry.arrange(columns[:, used], codes[:, used], period, ordered, sphere, weights)


def check_latitude(latitude: Floats, argument: str) -> None:
    """Raise unless the values can be latitudes."""
    refuse_rows(
        abs(latitude) > 90, argument, "latitude{s} beyond ±90", "; give longitude first, in degrees"
    )


def check_span(rows: int, span: Any, name: str) -> float:
    """Return a span as a float, or raise unless it can be a share of so many rows."""
    if (
        isinstance(span, bool)
        or not isinstance(span, Real)
        or not (0 < float(span) <= 1 or span == np.inf)
    ):
        raise ValueError(
            f"{name} must be a share of the rows, above 0 and at most 1, not {span!r}; "
            "for a count use neighbors"
        )
    if float(span) * rows + ROUNDING < 1:
        raise ValueError(f"{name}={span} of {rows} rows is less than one row; raise it")
    return float(span)


def highest_powers(geometry: Geometry) -> tuple[int, ...]:
    """Return the highest power that each column's distinct values can bear, if any has few."""

    def highest(column: Floats) -> int:
        if np.unique(thinned(column)).size > MANY_VALUES:
            return MANY_VALUES
        return min(np.unique(column).size - 1, MANY_VALUES)

    powers = tuple(map(highest, geometry.columns))
    return () if geometry.sphere or min(powers) == MANY_VALUES else powers


def read_sizes(covariates: Covariates, geometry: Geometry, options: Options) -> tuple[Any, ...]:
    """Return the span, the neighbours and the bandwidth, of which at most one is not None."""
    span, neighbors, bandwidth = options.span, options.neighbors, options.bandwidth
    given = [name for name in SIZES if getattr(options, name) is not None]
    if len(given) > 1:
        raise ValueError(
            f"Give only one of span, neighbors and bandwidth, not {' and '.join(given)}"
        )
    size = geometry.weights.count
    span = None if span is None or isinstance(span, Mapping) else check_span(size, span, "span")
    if neighbors is not None and whole_number(neighbors, "neighbors", 1) > size:
        raise ValueError(f"neighbors is {neighbors}, but there are only {size} rows; lower it")
    if bandwidth is not None:
        bandwidth = tuple(map(float, covariates.lengths(bandwidth, "bandwidth")))
        if geometry.sphere and bandwidth[0] != bandwidth[1]:
            raise ValueError('With distance="great_circle", bandwidth must be one distance in km')
    if not (given or covariates.continuous):  # Categories alone leave no span to choose.
        span = 1.0
    return span, neighbors and int(neighbors), bandwidth


def read_scale(covariates: Covariates, geometry: Geometry, options: Options) -> tuple[float, ...]:
    """Return what each continuous column is divided by."""
    scale, count = options.scale, len(geometry.columns)
    if isinstance(scale, bool | np.bool_):
        wanted = scale and count > 1 and not geometry.sphere and options.bandwidth is None
        return tuple(map(float, geometry.spread if wanted else np.ones(count)))
    if geometry.sphere or options.bandwidth is not None:
        raise ValueError(
            "scale can hold numbers only with span or neighbors, and Euclidean distance"
        )
    return tuple(map(float, covariates.lengths(scale, "scale")))


def read_borrow(covariates: Covariates, given: Any) -> tuple[float | None, ...]:
    """Return the weight of another level for each categorical column; None to choose it."""
    if given is None:
        return (None,) * len(covariates.categorical)
    if not covariates.categorical:
        raise ValueError(
            "borrow applies to categorical columns, and x has none; declare one with "
            'astype("category")'
        )
    shares = covariates.per_column(given, "borrow", covariates.categorical)
    if not all(isinstance(share, Real) and 0 <= float(share) <= 1 for share in shares):
        raise ValueError(
            "borrow must be from 0 (separate fits) to 1 (pooled) for each categorical "
            f"column, not {given!r}"
        )
    return tuple(map(float, shares))
