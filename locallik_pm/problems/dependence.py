"""Which rows may be correlated, and how strongly they are."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy import fft

from locallik_pm.base.arrays import Floats, Ints, thinned
from locallik_pm.base.pickling import FromFields

JITTER = 0.15  # Of a step. Months differ by less, and so do rounded decimal years.
ONE_STEP = 1.5  # Times the shortest interval. Any that is longer is nearer to two steps.
BLOCK = 5.0  # Correlation lengths in a stretch of time that is nearly independent of the next.
# Scattered times: the intervals that are averaged, the times their median that makes a hole, and
# the quantile of those averages that is one step.
EVENED, HOLE, BUSY = 41, 8.0, 0.3
WEEK = 7  # Steps. Where some never have a row, as on a market, noise goes by the others.
LONGEST_HOLE = 0.25  # As a share of the rows. No correlation that can be measured spans more.
NEGLIGIBLE = 1e-3  # A correlation.
FEWEST_BLOCKS = 10  # With fewer, their spread would say too little.


@dataclass(frozen=True)
class Correlation:
    """The correlation of one predictor's scores, in two rows of one group that are m steps apart.

    It is ``lasting + share * decay**m * cos(frequency * m)``. That holds AR(1) noise, the same
    behind white noise as with counts, short moving averages, damped cycles and a random intercept.

    Attributes
    ----------
    share, decay, frequency, lasting : float
    stride : int
        The rows' own steps in one of these. It is over 1 where the memory is very long.
    freedom : float
        The degrees of freedom with which the variance of a smooth is known.
    """

    share: float = 0.0
    decay: float = 0.0
    frequency: float = 0.0
    lasting: float = 0.0
    stride: int = 1
    freedom: float = np.inf

    def __bool__(self) -> bool:
        return bool(self.share or self.lasting)

    def at(self, lags: Any) -> Any:
        """Return the correlation of rows that are so many of their own steps apart."""
        steps = lags / self.stride
        return self.lasting + self.share * self.decay**steps * np.cos(self.frequency * steps)

    @property
    def lag_one(self) -> float:
        """That of neighbours in time, about their group's own level."""
        return float((self.at(1) - self.lasting) / (1 - self.lasting))

    @property
    def squared(self) -> "Correlation":
        """About that of the squares of such noise, which is what a scale's scores are."""
        share = (self.share + self.lasting) ** 2 - self.lasting**2
        return replace(
            self, share=share, decay=self.decay**2, frequency=0.0, lasting=self.lasting**2
        )


type Correlations = Mapping[int, Correlation]  # By predictor. One that is absent has none.


class Cells(NamedTuple):
    """The distinct pairs of a group and a step in time, in that order."""

    of_row: Ints
    group: Ints
    tick: Ints  # Steps since the group's first row.
    gap: Ints  # The place among `gaps` of the steps since the cell before.
    gaps: Floats  # Infinite at the start of a group.


@dataclass(frozen=True, eq=False)
class Dependence(FromFields):
    """Each row's group, from 0, and its time. At least one of them is given."""

    groups: Ints | None
    times: Floats | None

    @cached_property
    def _cells(self) -> dict[int, Cells]:
        return {}

    def take(self, rows: Any) -> "Dependence":
        """Return that of the listed rows."""
        groups, times = (None if a is None else a[rows] for a in (self.groups, self.times))
        return Dependence(groups, times)

    @cached_property
    def group_count(self) -> int:
        """The number of groups; 0 without them."""
        return 0 if self.groups is None else int(np.count_nonzero(np.bincount(self.groups)))

    @cached_property
    def _sorted(self) -> tuple[Ints, Ints, Floats]:
        """The order by group and time, and both in that order."""
        keys = [key for key in (self.times, self.groups) if key is not None]
        order = np.lexsort(keys)
        groups = np.zeros_like(order) if self.groups is None else self.groups[order]
        return order, groups, np.zeros(order.size) if self.times is None else self.times[order]

    @cached_property
    def intervals(self) -> Floats:
        """The time from each row to the next of its group."""
        _, groups, times = self._sorted
        return np.diff(times)[groups[1:] == groups[:-1]]

    @cached_property
    def _clock(self) -> Floats:
        """The sorted times, in steps: of a grid that they lie on, or else a typical interval."""
        times, apart = self._sorted[2], self.intervals > 0
        if not apart.any():
            return times
        if (step := grid_step(self.intervals[apart])) and self.groups is None:
            return _closed_up(np.r_[0, np.rint(self.intervals / step).astype(np.int64).cumsum()])
        if self.groups is not None:
            return times / (step or np.median(self.intervals[apart]))
        steps = np.zeros(times.size)
        steps[1:][apart] = _evened(self.intervals[apart])
        return steps.clip(max=LONGEST_HOLE * steps.size + HOLE).cumsum()

    def cells(self, stride: int = 1) -> Cells:
        """Return the cells for steps that are so many of the rows' own."""
        if stride not in self._cells:
            (order, groups, _), times = self._sorted, self._clock
            first = np.r_[True, groups[1:] != groups[:-1]]
            elapsed = times - times[first][first.cumsum() - 1]
            ticks = np.rint(elapsed).astype(np.int64) // stride
            fresh, of_row = first | (np.diff(ticks, prepend=0) != 0), np.empty_like(order)
            of_row[order] = fresh.cumsum() - 1
            since = np.where(first[fresh], np.inf, np.diff(ticks[fresh], prepend=0))
            gaps = np.unique(since)
            self._cells[stride] = Cells(
                of_row, groups[fresh], ticks[fresh], np.searchsorted(gaps, since), gaps
            )
        return self._cells[stride]

    def noise(self, correlation: Correlation, rng: np.random.Generator) -> Floats:
        """Draw unit noise for the rows of one series, by circulant embedding."""
        cells = self.cells(correlation.stride)
        # A gap over which the correlation has died away need be no longer.
        longest = math.ceil(math.log(NEGLIGIBLE, max(correlation.decay, NEGLIGIBLE)))
        ticks = np.minimum(cells.gaps[cells.gap], longest).cumsum().astype(np.int64)
        by_lag = correlation.at(correlation.stride * np.arange(ticks[-1] + 2))
        by_lag[0] = min(correlation.share, 1.0)
        power = fft.hfft(by_lag)[: by_lag.size].clip(0)
        series = fft.irfft(np.sqrt(power) * fft.rfft(rng.standard_normal(2 * by_lag.size - 2)))
        own = np.sqrt(1 - by_lag[0]) * rng.standard_normal(cells.of_row.size)
        return series[ticks][cells.of_row] + own

    def units(self, correlation: Correlation | None) -> Ints | None:
        """Return labels that split the rows into nearly independent sets, unless each row is."""
        if self.groups is not None or not correlation:
            return self.groups
        cells = self.cells(correlation.stride)
        length = min(BLOCK / (1 - correlation.decay), int(cells.tick[-1]) / FEWEST_BLOCKS)
        blocks = cells.tick // max(int(length), 1)
        return (np.diff(blocks, prepend=0) > 0).cumsum()[cells.of_row]


def grid_step(intervals: Floats) -> float | None:
    """Return the step of which all these positive intervals are about multiples, if any."""
    some: Floats = thinned(intervals)
    step = float(np.mean(some[some < ONE_STEP * some.min()]))
    for each in (some, intervals):  # Most that are not fail on the first few.
        steps = np.divide(each, step)
        counts = np.rint(steps)
        if not counts.all() or abs(steps - counts).max() > JITTER:
            return None
    return float(intervals.sum() / counts.sum())


def _closed_up(ticks: Ints) -> Floats:
    """Return ticks without the days of the week that never have a row, or any vast hole."""
    is_open = np.bincount(ticks % WEEK, minlength=WEEK) > 0
    ticks = ticks // WEEK * is_open.sum() + is_open.cumsum()[ticks % WEEK]
    return np.diff(ticks, prepend=ticks[0]).clip(max=LONGEST_HOLE * ticks.size + HOLE).cumsum()


def _evened(intervals: Floats) -> Floats:
    """Return scattered intervals in steps, as their local means, but for real holes.

    Noise may go by the clock or by the order of the rows, and these steps suit both.
    """
    usual = np.minimum(
        intervals, HOLE * scipy.ndimage.median_filter(intervals, EVENED, mode="mirror")
    )
    means = scipy.ndimage.uniform_filter1d(usual, EVENED, mode="mirror")
    return (means + intervals - usual) / np.quantile(means, BUSY)


def error_of_total(values: Floats, copies: Floats, units: Ints | None) -> float:
    """Return the standard error of a sum over rows, each of which holds the sum over its copies."""
    deviations = values - copies * values.sum() / copies.sum()
    if units is None:
        return float(np.sqrt((deviations**2 / copies).sum()))
    totals, count = np.bincount(units, deviations), int(np.count_nonzero(np.bincount(units)))
    return float(np.sqrt(totals @ totals * count / max(count - 1, 1)))
