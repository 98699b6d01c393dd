"""Where the rows of a stream lie: counts over fine segments, and exact distances to neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.compiled.jit import compiled
from locallik_pm.engine.compression.mixtures import find_mixtures
from locallik_pm.engine.compression.nodes import Mixture
from locallik_pm.engine.compression.pooling import (
    Pooled,
    Recipe,
    edges_of,
    origin_of,
    pool,
    with_radii,
)
from locallik_pm.engine.translate import model_of
from locallik_pm.problems.local import Arranged, LocalProblem
from locallik_pm.smoothing.neighbors import rank_on_line
from locallik_pm.smoothing.remote import isolated

MOST_ANCHORS = 40  # More than in memory, since the other way is to compute every row.
DOUBTFUL_SEGMENTS, TRIALS = 3, (64, 4096)  # A guessed radius's error; the distances tried for it.
SAMPLED_PER_SEGMENT, NODES, TAIL_CUTS = 4, 3, 4096
PROBES = 200_000  # Distances that one pass tries, for all targets together.


def mixtures_of(problem: LocalProblem) -> list[Mixture]:
    """Return two ways to pool a stream's rows, or none if they cannot be pooled."""
    return find_mixtures(problem, model_of(problem), True, MOST_ANCHORS)


@dataclass(frozen=True, eq=False)
class Histogram:
    """A stream's rows over segments that suit any window: the number `below` each edge."""

    edges: Floats
    below: Ints
    pooled: Pooled

    @cached_property
    def isolated(self) -> Mask:
        """Which of the pooled rows stand for isolated ones."""
        counts = np.diff(self.below)
        starts, copies = self.edges[:-1][counts > 0], np.minimum(counts[counts > 0], 3)
        return isolated(starts.repeat(copies)[None])[copies.cumsum() - 1][self.pooled.segment]

    def radius(self, count: float, centres: Floats) -> Floats:
        """Return roughly the distance that holds `count` rows, were they even in each segment."""
        count = min(max(count, 0), self.below[-1])
        ranks = np.linspace(0, self.below[-1] - count, self.edges.size)
        low, high = (np.interp(ranks + rows, self.below, self.edges) for rows in (0, count))
        middle = (low + high) / 2
        beyond = abs(centres - centres.clip(middle[0], middle[-1]))
        return np.interp(centres, middle, (high - low) / 2) + beyond


_HISTOGRAMS: WeakKeyDictionary[Arranged, Histogram] = WeakKeyDictionary()


def histogram_of(problem: LocalProblem) -> Histogram:
    """Return the histogram, which takes one pass the first time."""
    if problem.rows not in _HISTOGRAMS:
        x = problem.geometry.columns[0] - origin_of(problem)
        # The sample says little about long tails, so they are cut at a steady ratio.
        width = np.ptp(x[[x.size // 4, 3 * x.size // 4]]) or np.ptp(x) or 1.0
        low, high = np.arcsinh(x[[0, -1]] / width)
        tails = width * np.sinh(np.linspace(low, high, TAIL_CUTS))
        edges = edges_of(problem, x[::SAMPLED_PER_SEGMENT], tails)
        below, [pooled] = pool(problem, edges, [Recipe(mixtures_of(problem)[0], NODES)])
        _HISTOGRAMS[problem.rows] = Histogram(edges, below, pooled)
    return _HISTOGRAMS[problem.rows]


def occupied(problem: LocalProblem) -> Floats:
    """Return the start of each segment that has rows."""
    histogram = histogram_of(problem)
    return histogram.edges[:-1][np.diff(histogram.below) > 0] + origin_of(problem)


def on_histogram(problem: LocalProblem) -> LocalProblem:
    """Return a problem with a span on the histogram's rows. It is close enough to compare spans."""
    histogram, span = histogram_of(problem), min(problem.smoothing.span or 1.0, 1.0)
    radius = partial(histogram.radius, span * histogram.below[-1])
    return with_radii(problem, histogram.pooled.rows, radius)


def kth_distances(problem: LocalProblem, centres: Floats, count: int) -> Floats:
    """Return each centre's distance to its `count`-th nearest row.

    Each pass counts the rows within many trial distances, and so narrows the answer to the rows
    between two of them.
    """
    histogram, shifted = histogram_of(problem), centres - origin_of(problem)
    doubt = DOUBTFUL_SEGMENTS * np.diff(histogram.below).max()
    tries = np.clip(PROBES // centres.size, *TRIALS)
    low, guess, high = (histogram.radius(count + rows, shifted) for rows in (-doubt, 0, doubt))
    # The guess is usually out by few rows, so the first trials crowd around it.
    shares = np.sinh(np.linspace(-1, 1, tries) * np.arcsinh(doubt)) / doubt
    trials = guess[:, None] + (high - low)[:, None] / 2 * shares
    pending, low = np.arange(centres.size), np.zeros(centres.size)
    while pending.size:
        trials = np.c_[np.full(pending.size, -1.0), trials, np.full(pending.size, np.inf)]
        work = partial(_tally_part, centres[pending], trials)
        within, inside, outside = problem.summarise(work, _merged)
        each, enough = np.arange(pending.size), (within >= count).argmax(axis=1)
        low[pending] = np.maximum(low[pending], outside[each, enough - 1])
        high[pending] = inside[each, enough]
        pending = pending[low[pending] < high[pending]]
        trials = np.linspace(low[pending], high[pending], tries, axis=1)
    return high


def _tally_part(centres: Floats, trials: Floats, part: Arranged) -> Floats:
    return _tally(part.geometry.columns[0], centres, np.ascontiguousarray(trials))


@compiled
def _tally(x: Floats, centres: Floats, trials: Floats) -> Floats:
    """Return the rows within each trial distance, the furthest of them, and the next beyond."""
    found = np.empty((3, *trials.shape))
    for t, centre in enumerate(centres):
        middle = rank_on_line(x, centre, 0.0, False)
        for k, distance in enumerate(trials[t]):
            first = min(rank_on_line(x, centre, -distance, False), middle)
            end = max(rank_on_line(x, centre, distance, True), middle)
            found[0, t, k] = end - first
            found[1, t, k] = max(centre - x[first], x[end - 1] - centre) if end > first else 0.0
            found[2, t, k] = min(
                centre - x[first - 1] if first else np.inf,
                x[end] - centre if end < x.size else np.inf,
            )
    return found


def _merged(parts: Sequence[Floats]) -> Floats:
    within, inside, outside = np.swapaxes(parts, 0, 1)
    return np.array([within.sum(axis=0), inside.max(axis=0), outside.min(axis=0)])
