"""The periodogram of residuals, and what any correlation would lead one to expect of it.

The residuals lie on a grid of steps, with zeros where there is no row, so the expectation follows
from the number of pairs at each lag. Groups, and stretches of a long series, are averaged.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import fft

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.problems.dependence import Cells

LONGEST = 2048  # Steps in a stretch, and so lags that are told apart.
MOST_STEPS = 2**18  # In all the stretches that are read: enough for any correlation that matters.
TAPERED = 0.1  # Of a series at each end, so that a strong cycle does not leak to all frequencies.
NEAR, LEAST_FILLED = 3, 0.1  # The lags that show how full the grid is; the least that counts.
BINS = 36  # Of frequency, evenly spaced in its logarithm.


@dataclass(frozen=True, eq=False)
class Grid:
    """Where rows with so many `copies` lie in time."""

    cells: Cells
    copies: Floats

    @cached_property
    def length(self) -> int:
        """The steps in a stretch."""
        return min(int(self.cells.tick.max()) + 1, LONGEST)

    @cached_property
    def _layout(self) -> tuple[Ints, Ints, int]:
        """The rows that are read, the place of each among all the stretches, and their number."""
        cells, length = self.cells, self.length
        fresh = np.diff(cells.group, prepend=-1) | np.diff(cells.tick // length, prepend=0)
        stretch = (fresh != 0).cumsum() - 1
        every = int(stretch[-1] * length // MOST_STEPS) + 1
        rows = np.flatnonzero((stretch % every == 0)[cells.of_row])
        places = stretch // every * length + cells.tick % length
        return rows, places[cells.of_row[rows]], int(stretch[-1]) // every + 1

    @cached_property
    def _weights(self) -> tuple[Floats, Floats]:
        """Each row's copies, and the taper there."""
        rows, places, _ = self._layout
        taper = np.ones(self.length)
        if not self.cells.group.any():
            inwards = (np.arange(self.length) + 0.5) / self.length
            taper = (
                np.sin(np.pi / 2 * np.minimum(np.minimum(inwards, 1 - inwards) / TAPERED, 1)) ** 2
            )
        return self.copies[rows], taper[places % self.length]

    def _summed(self, values: Floats) -> Floats:
        _, places, count = self._layout
        return np.bincount(places, values, count * self.length).reshape(count, -1)

    def _power(self, table: Floats) -> Floats:
        transform = fft.rfft(table, 2 * self.length)
        return (transform.real**2 + transform.imag**2).sum(axis=0)

    @cached_property
    def _mask(self) -> Floats:
        return self._summed(np.multiply(*self._weights))

    @cached_property
    def _window(self) -> Floats:
        """The periodogram of ones."""
        return self._power(self._mask)

    @cached_property
    def steps(self) -> int:
        """The number of steps that are read and have a row."""
        return int(np.count_nonzero(self._mask))

    @property
    def worth(self) -> float:
        """The share of an independent frequency that each is worth.

        Padding doubles them. Scattered gaps flatten a periodogram, but leave them independent.
        """
        pairs = fft.irfft(self._power(np.sign(self._mask)))[1 : NEAR + 1].max()
        return self.steps / (2 * self.length) / max(pairs / self.steps, LEAST_FILLED)

    @property
    def ties(self) -> float:
        """The number of rows that are read and are not the first of their step."""
        return float(self._weights[0].sum() - self.steps)

    def periodogram(self, residuals: Floats) -> Floats:
        """Return it at the frequencies π k / length, about each stretch's own mean."""
        table = self._summed(np.multiply(*self._weights) * residuals[self._layout[0]])
        means = table.sum(axis=1) / self._mask.sum(axis=1).clip(1e-300)
        return self._power(table - means[:, None] * self._mask)

    def autocorrelation(self, residuals: Floats) -> Floats:
        """Return the mean product at each lag from 1, over the mean square; NaN without a pair."""
        copies, values = self._weights[0], residuals[self._layout[0]]
        values = values - np.average(values, weights=copies)
        tables = self._summed(copies * values), self._summed(copies)
        products, pairs = (fft.irfft(self._power(table))[1 : self.length] for table in tables)
        variance = np.average(values**2, weights=copies) or np.nan
        return products / np.where(pairs > 0.5, pairs, np.nan) / variance

    def within_steps(self, residuals: Floats) -> float:
        """Return the residuals' variance among rows that tie in time."""
        copies, values = self._weights[0], residuals[self._layout[0]]
        totals, counts = self._summed(copies * values), self._summed(copies)
        return float(copies @ values**2 - (totals**2 / counts.clip(1)).sum()) / self.ties

    @cached_property
    def edges(self) -> Ints:
        """The first frequency of each bin, by its k. Frequency 0 has a bin of its own."""
        return np.r_[0, np.unique(np.geomspace(1, self.length + 1, BINS + 1).astype(int))[:-1]]

    def binned(self, values: Floats) -> Floats:
        """Return the means over each bin."""
        return np.add.reduceat(values, self.edges, axis=-1) / np.diff(
            self.edges, append=self.length + 1
        )

    def expected(self, by_lag: Floats) -> Floats:
        """Return the binned periodogram of white noise, then that under each correlation by lag."""
        length, (copies, taper) = self.length, self._weights
        # Each bin's mean of 2 cos(ω m) over its frequencies, at every lag m.
        members = np.arange(length + 1) >= self.edges[:, None]
        members[:-1] &= ~members[1:]
        cosines = 2 * fft.rfft(members / members.sum(axis=1)[:, None], 2 * length).real[:, :length]
        pairs = fft.irfft(self._window)[:length] * np.r_[0.5, np.ones(length - 1)]
        white = np.full(self.edges.size, copies @ taper**2)
        return np.vstack([white, by_lag[:, :length] @ (cosines * pairs).T])

    @property
    def has_gaps(self) -> bool:
        """Whether a single series lacks some of its steps."""
        return not self.cells.group.any() and self.cells.tick.size <= self.cells.tick[-1]

    def filtered(self, by_lag: Floats, gain: Floats) -> Floats:
        """Return the covariances by lag that a fit with this `gain` leaves of such noise."""
        power = 2 * fft.rfft(by_lag[:, : self.length], 2 * self.length).real - 1
        return fft.irfft(power * gain)[:, : self.length]

    def about_means(self, expected: Floats) -> Floats:
        """Return what is left of `expected` periodograms, once each stretch loses its mean."""
        return expected - expected[:, :1] * self.binned(self._window) / self._window[0]

    def gain(self, row: int, others: Ints, weights: Floats) -> Floats:
        """Return the power left at each frequency in a row's residual, given its fit's weights."""
        cells, length = self.cells, self.length
        own, theirs = cells.of_row[row], cells.of_row[others]
        lags = cells.tick[theirs] - cells.tick[own]
        near = (cells.group[theirs] == cells.group[own]) & (abs(lags) < length)
        by_lag = np.bincount(lags[near] % (2 * length), weights[near], 2 * length)
        return abs(1 - fft.rfft(by_lag)) ** 2
