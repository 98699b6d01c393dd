"""How much each row counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.pickling import FromFields


@dataclass(frozen=True, eq=False)
class Weights(FromFields):
    """The weights of `size` rows. A field of None is the ordinary case, and takes no memory.

    Attributes
    ----------
    size : int
    case : ndarray, optional
        Case weights, whose scale does not matter.
    square : ndarray, optional
        For rows that each stand for many, the sum of those rows' squared weights. The case weight
        of such a row may be negative.
    mass : ndarray, optional
        How many neighbours each row counts as. A row of no mass is no observation.
    """

    size: int
    case: Floats | None = None
    square: Floats | None = None
    mass: Floats | None = None

    @property
    def each(self) -> Floats:
        """Each row's weight."""
        return np.broadcast_to(1.0, self.size) if self.case is None else self.case

    @property
    def squares(self) -> Floats:
        """Each row's squared weight."""
        return self.each**2 if self.square is None else self.square

    @cached_property
    def relative(self) -> Floats:
        """The weights, scaled to a mean of 1."""
        return self.each if self.case is None else self.case / self.case.mean()

    @property
    def effective(self) -> Floats:
        """The weights, scaled to sum to the effective number of rows, (Σw)² / Σw²."""
        return self.each * self.each.sum() / self.squares.sum()

    @property
    def own(self) -> Floats:
        """The weight that a fit loses when each row is left out."""
        return self.each if self.mass is None else self.each * self.observed

    @property
    def observed(self) -> Any:
        """An index of the rows that are observations."""
        return slice(None) if self.mass is None else self.mass > 0

    @cached_property
    def count(self) -> int:
        """The number of neighbours that there are."""
        return self.size if self.mass is None else round(self.mass.sum())

    @property
    def arrays(self) -> list[Floats]:
        """The three fields for compiled code, in which an empty array stands for None."""
        return [np.empty(0) if a is None else a for a in (self.case, self.square, self.mass)]

    def take(self, rows: Any) -> "Weights":
        """Return the weights of the listed rows."""
        fields = (None if a is None else a[rows] for a in (self.case, self.square, self.mass))
        return Weights(len(rows), *fields)
