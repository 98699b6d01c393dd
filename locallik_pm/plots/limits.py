"""A y axis that follows the data and the estimates, and not the far edge of a band."""

from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats

# A band may reach so many times its usual width on that side, and on its narrower side. Those of a
# bend or an edge stay in view, and one that runs off towards infinity does not.
USUAL_WIDTHS, NARROWER_WIDTHS = 3.0, 4.0
BEYOND = 0.25  # The share of the axis by which anything may lengthen it at each end.


class Limits:
    """Gathers what the axis must show, and what it may. Make it before anything is drawn."""

    def __init__(self, ax: Any) -> None:
        self._ax, self._before = ax, ax.dataLim.intervaly.copy()
        self._needed: list[Floats] = []
        self._wanted: list[Floats] = []

    def need(self, values: Any) -> None:
        """Keep these values in view."""
        self._needed.append(_extremes(values))

    def want(self, values: Any) -> None:
        """Keep these in view as far as they lie near the rest."""
        self._wanted.append(_extremes(values))

    def band(self, ends: Floats, trusted: Any = True) -> None:
        """Show an estimate where it is `trusted`, with as much of its band as is usual."""
        self.want(ends)
        sound = np.isfinite(ends[1]) & ~np.isnan(ends).any(axis=0)
        if not sound.any():
            return
        lower, centre, upper = ends[:, sound & trusted if (sound & trusted).any() else sound]
        widths = np.array([centre - lower, upper - centre])
        usual = np.median(widths, axis=1, keepdims=True)
        # An estimate at a limit, such as a chance of 1, has a side of no width.
        furthest = max(NARROWER_WIDTHS * usual.min(), np.median(abs(centre)))
        below, above = np.minimum(widths, np.minimum(USUAL_WIDTHS * usual, furthest))
        self.need([centre - below, centre, centre + above])

    @property
    def needed(self) -> Floats:
        """The least and greatest value that must be in view so far; empty if there is none."""
        return _extremes(np.concatenate([[], *self._needed]))

    @property
    def reach(self) -> Floats:
        """The furthest that the axis may then go."""
        return self.needed + BEYOND * np.ptp(self.needed) * np.array([-1, 1])

    @property
    def ratio(self) -> float:
        """How many times the least value in view the greatest is; 0 unless both are positive."""
        needed = self.needed
        return needed[1] / needed[0] if needed.size and needed[0] > 0 else 0.0

    def apply(self) -> None:
        """Set the axis. It still scales itself to what is drawn later, or to a log scale."""
        if not (needed := self.needed).size:
            return
        wanted = np.concatenate([needed, *self._wanted]).clip(*self.reach)
        self._ax.dataLim.intervaly = _extremes(np.r_[wanted, self._before])
        self._ax.autoscale_view()


def _extremes(values: Any) -> Floats:
    finite = np.asarray(values, float)[np.isfinite(values)]
    return np.array([finite.min(), finite.max()] if finite.size else [])
