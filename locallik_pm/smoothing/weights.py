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
    counts : ndarray, optional
        How many times each row was seen. The other three fields are then sums over its copies.
    """

    size: int
    case: Floats | None = None
    square: Floats | None = None
    mass: Floats | None = None
    counts: Floats | None = None

    @staticmethod
    def counted(weight: Floats, counts: Floats) -> "Weights":
        """Return the weights of rows that each have so many copies of this weight."""
        return Weights(counts.size, counts * weight, counts * weight**2, counts, counts)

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
        """The weights, scaled to a mean of 1 over all copies."""
        return self.each if self.case is None else self.case * self.copies.sum() / self.case.sum()

    @property
    def copies(self) -> Floats:
        """How many times each row was seen."""
        return np.broadcast_to(1.0, self.size) if self.counts is None else self.counts

    @property
    def effective(self) -> Floats:
        """The weights, scaled to sum to the effective number of rows, (Σw)² / Σw²."""
        return self.each * self.each.sum() / self.squares.sum()

    @property
    def own(self) -> Floats:
        """The weight that a fit loses when each row is left out: that of one copy."""
        if self.counts is not None:
            return self.each / self.counts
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
        """The fields for compiled code, in which an empty array stands for None."""
        fields = self.case, self.square, self.mass, self.counts
        return [np.empty(0) if array is None else array for array in fields]

    def take(self, rows: Any) -> "Weights":
        """Return the weights of the listed rows."""
        fields = (
            None if a is None else a[rows] for a in (self.case, self.square, self.mass, self.counts)
        )
        return Weights(len(rows), *fields)

    def singly(self, rows: Any) -> "Weights":
        """Return the weights of one copy of each listed row."""
        own = self.own[rows]
        return Weights(len(rows), own if np.ptp(own) else None)
