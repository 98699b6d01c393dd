"""Smoothing that is still to be chosen."""

from dataclasses import dataclass, field

from locallik_pm.problems.terms import Local
from locallik_pm.smoothing.geometry import Kernel, Smoothing

FIRST_SPAN, FIRST_BORROW, FIRST_PENALTY = 1.0, 0.1, 0.01  # Where the search begins.


@dataclass(frozen=True)
class Plan:
    """What the user said of the local terms. None is left for the search to choose.

    Attributes
    ----------
    degrees : dict
        By predictor, for those that are not shared.
    kernel, span, neighbors, bandwidth, scale : optional
        As in `Smoothing`. The span is chosen if none of the three sizes is given.
    learn_scale : bool
        Whether each column's scale is only a first guess.
    borrow : tuple
        For each categorical column.
    penalty : float, optional
        0 for a family that has none.
    adaptive : bool
    narrowest : float
        The least span to try.
    open_degrees : frozenset of int
        The predictors whose degree is only a default, which a search for the span may change.
    spans : dict
        By predictor, where the user gave some parameters windows of their own.
    powers : tuple of int
        As in `Local`.
    plain : bool
        Whether a search must keep to one window, and judge every row as it is, with no fallback.
    forest : bool
        Whether a forest gives the windows, from nodes of so many `neighbors` if those are given.
    """

    degrees: dict[int, int]
    kernel: Kernel
    span: float | None
    neighbors: int | None
    bandwidth: tuple[float, ...] | None
    scale: tuple[float, ...]
    learn_scale: bool
    borrow: tuple[float | None, ...]
    penalty: float | None
    adaptive: bool
    narrowest: float = 0.0
    open_degrees: frozenset[int] = frozenset()
    spans: dict[int, float] = field(default_factory=dict)
    powers: tuple[int, ...] = ()
    plain: bool = False
    forest: bool = False

    @property
    def automatic(self) -> bool:
        """Whether no one size was given for all the parameters."""
        return self.span is None and self.neighbors is None and self.bandwidth is None

    @property
    def is_open(self) -> bool:
        """Whether there is anything to choose."""
        return self.automatic or self.penalty is None or None in self.borrow

    def first_candidate(self) -> Local:
        """Return the term that a search starts from, which is the term if nothing is open."""
        span = FIRST_SPAN if self.automatic else self.span
        borrow = tuple(FIRST_BORROW if share is None else share for share in self.borrow)
        smoothing = Smoothing(self.kernel, span, self.neighbors, self.bandwidth, self.scale, borrow)
        penalty = FIRST_PENALTY if self.penalty is None else self.penalty
        return Local(
            tuple(self.degrees), tuple(self.degrees.values()), smoothing, penalty, self.powers
        )
