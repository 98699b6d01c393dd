"""The values that y, or a parameter, can take."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats


def _check_order(lower: float, upper: float | str) -> None:
    if not isinstance(upper, str) and not lower < upper:
        raise ValueError(f"A support needs lower < upper, not ({lower}, {upper})")


@dataclass(frozen=True)
class Interval:
    """The real numbers from `lower` to `upper`.

    Parameters
    ----------
    lower, upper : float
        The ends; use ``np.inf`` for an open side.
    closed : bool
        Whether a finite end is itself a possible value.

    Examples
    --------
    >>> import locallik_pm as ll
    >>> print(ll.Interval(0, 1, closed=False))
    values strictly between 0 and 1
    """

    lower: float = -np.inf
    upper: float = np.inf
    closed: bool = True
    discrete: ClassVar[bool] = False

    def __post_init__(self) -> None:
        _check_order(self.lower, self.upper)

    def __str__(self) -> str:
        if (self.lower, self.upper) == (0, np.inf):
            return "values of at least 0" if self.closed else "positive values"
        if (self.lower, self.upper) == (-np.inf, np.inf):
            return "finite values"
        return (
            f"values {'' if self.closed else 'strictly '}between {self.lower:g} and {self.upper:g}"
        )

    def ends(self, parameters: Mapping[str, Any]) -> tuple[Any, Any]:
        """Return the least and greatest value."""
        return self.lower, self.upper

    def contains(self, y: Any, parameters: Mapping[str, Any]) -> Any:
        """Test an array or a tensor."""
        above = y >= self.lower if self.closed and self.lower > -np.inf else y > self.lower
        return above & (y <= self.upper if self.closed and self.upper < np.inf else y < self.upper)

    @property
    def inner_point(self) -> float:
        """A value at which any density on this support is finite."""
        return float(self.from_line(np.float64(0.0)))

    def to_line(self, y: Floats) -> Floats:
        """Map the interval onto the real line, in order."""
        if self.lower == -np.inf:
            return y if self.upper == np.inf else -np.log(self.upper - y)
        return np.log(y - self.lower) - (0 if self.upper == np.inf else np.log(self.upper - y))

    def from_line(self, t: Any) -> Any:
        """Invert `to_line`."""
        if self.lower == -np.inf:
            return t if self.upper == np.inf else self.upper - np.exp(-t)
        if self.upper == np.inf:
            return self.lower + np.exp(t)
        return self.lower + (self.upper - self.lower) / (1 + np.exp(-t))


@dataclass(frozen=True)
class Integers:
    """The whole numbers from `lower` to `upper`, both included.

    Parameters
    ----------
    lower : float
        The least value, or ``-np.inf``.
    upper : float or str
        The greatest value, ``np.inf``, or the name of the parameter that holds it.

    Examples
    --------
    >>> import locallik_pm as ll
    >>> print(ll.Integers(1, 6))
    whole numbers from 1 to 6
    """

    lower: float = 0
    upper: float | str = np.inf
    discrete: ClassVar[bool] = True

    def __post_init__(self) -> None:
        _check_order(self.lower, self.upper)

    def __str__(self) -> str:
        if self.upper == np.inf and self.lower > -np.inf:
            return f"counts {self.lower:g}, {self.lower + 1:g}, {self.lower + 2:g}, ..."
        if self.upper == self.lower + 1:
            return f"{self.lower:g} or {self.lower + 1:g}"
        return f"whole numbers from {self.lower:g} to {self.upper}"

    def ends(self, parameters: Mapping[str, Any]) -> tuple[Any, Any]:
        """Return the least and greatest value."""
        return self.lower, parameters[self.upper] if isinstance(self.upper, str) else self.upper

    def contains(self, y: Any, parameters: Mapping[str, Any]) -> Any:
        """Test an array or a tensor."""
        lower, upper = self.ends(parameters)
        floor = pt.floor if isinstance(y, pt.TensorVariable) else np.floor
        return (y >= lower) & (y <= upper) & (floor(y) >= y) & (abs(y) < np.inf)

    @property
    def inner_point(self) -> float:
        """A possible value below the greatest."""
        upper = np.inf if isinstance(self.upper, str) else self.upper
        return float(self.lower if self.lower > -np.inf else min(0, upper - 1))


type Support = Interval | Integers

REALS, COUNTS = Interval(), Integers()
POSITIVE, UNIT = Interval(0, np.inf, closed=False), Interval(0, 1, closed=False)


def find_interval(inside: Callable[[Floats], Any], marks: Iterable[float]) -> tuple[float, float]:
    """Return the ends of the set where `inside` holds, given the marks at which it may end."""
    cuts = np.unique([-1.0, 0.0, 1.0, *(mark for mark in marks if np.isfinite(mark))])
    probes = np.r_[cuts[0] - 0.5, (cuts[:-1] + cuts[1:]) / 2, cuts[-1] + 0.5]
    found = np.flatnonzero(inside(probes))
    if not found.size:
        raise ValueError("The density is zero at every value that was tried")
    edges = np.r_[-np.inf, cuts, np.inf]
    return float(edges[found[0]]), float(edges[found[-1] + 1])
