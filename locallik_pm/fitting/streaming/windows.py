"""Fitting rows that are not in memory, by pooling them between the ends of the windows.

The kernel is then smooth on every segment, so the sums are as exact as those of a tree of blocks.
Two poolings check each other. A window that fails is fetched row by row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask, in_pieces
from locallik_pm.base.status import NOT_CONVERGED, OK
from locallik_pm.engine.compression.acceptance import agree, has_heavy_rows
from locallik_pm.engine.compression.mixtures import NODES
from locallik_pm.engine.compression.pooling import (
    Recipe,
    cuts_near,
    edges_of,
    known_radii,
    origin_of,
    pool,
    with_radii,
)
from locallik_pm.engine.driver import EVALUATE, SOLVE, Solution
from locallik_pm.engine.run import Job, allocate, blank_failures, fill, solve
from locallik_pm.engine.translate import model_of
from locallik_pm.fitting.streaming.histogram import kth_distances, mixtures_of
from locallik_pm.problems.local import Arranged, LocalProblem
from locallik_pm.smoothing.geometry import Geometry, Smoothing
from locallik_pm.smoothing.kernels import extent_of
from locallik_pm.smoothing.weights import Weights

TARGETS_A_PASS, MOST_FETCHED = 2500, 4_000_000  # Each keeps a worker to a few hundred MB.
PARTS = 8  # Of a radius: the widest cell.
FEWEST_POOLED = 128  # In a cell.


def solve_on_all_rows(problem: LocalProblem, points: Floats, job: Job | None = None) -> Solution:
    """Fit at every point, as `locallik_pm.engine.run.solve` does, wherever the rows are."""
    if problem.stream is None:
        return solve(problem, points, job)
    job = job or Job()
    out, order = allocate(problem, len(points), job), np.argsort(points[:, 0])
    for batch in (order[cut] for cut in in_pieces(order.size, room=TARGETS_A_PASS)):
        fill(out, batch, _solve_batch(problem, points[batch], job.part(batch)))
    return out


@dataclass(frozen=True, eq=False)
class _Windows:
    """The windows at some sorted centres, and the two poolings of their rows."""

    smoothing: Smoothing
    centres: Floats
    radius: Floats
    ends: Floats  # The least x of each, and the least beyond it, less the origin.
    ranks: Ints  # The number of rows below those.
    poolings: Sequence[Arranged]


_LAST_WINDOWS: WeakKeyDictionary[Arranged, _Windows] = WeakKeyDictionary()


def _windows_at(problem: LocalProblem, centres: Floats) -> _Windows:
    """Pool the rows for these centres, unless the last pooling serves: a band follows a fit."""
    last = _LAST_WINDOWS.get(problem.rows)
    if last and last.smoothing == problem.smoothing and np.isin(centres, last.centres).all():
        return last
    space, centres = problem.space, np.unique(centres)
    shifted, extent = centres - origin_of(problem), extent_of(space.kernel)
    if not space.metric[0]:
        radius = np.full(centres.size, np.inf)
        cuts = cuts_near(np.zeros(1), space.reach, 1.0, PARTS)
    else:
        radius = np.full(centres.size, 1 / space.metric[0])
        if space.by_neighbors:
            count = problem.geometry.targets(centres[:1, None], problem.smoothing)[0, -1]
            radius = kth_distances(problem, centres, int(count))
        cuts = cuts_near(shifted, radius, extent, PARTS)
    ends = np.c_[shifted - extent * radius, np.nextafter(shifted + extent * radius, np.inf)]
    edges = edges_of(problem, cuts, shifted, ends.ravel())
    below, pooled = pool(problem, edges, list(map(Recipe, mixtures_of(problem), NODES)))
    ranks = below[np.searchsorted(edges, ends.clip(edges[0], edges[-1]))]
    poolings = [each.rows for each in pooled]
    # Rows with few neighbours have leverage, which pooling would lose.
    corners = np.searchsorted(edges, np.unique(np.r_[edges[[0, -1]], cuts.clip(*edges[[0, -1]])]))
    counts, cells = np.diff(below[corners]), np.c_[edges[corners[:-1]], edges[corners[1:]]]
    if (sparse := cells[(counts > 0) & (counts < FEWEST_POOLED)]).size:
        own = _fetch(problem, sparse)
        tables = (_as_table(0.0, rows) for rows in poolings)
        poolings = [
            _as_rows(problem, np.hstack([t[:, ~_inside(t[0], sparse)], own])) for t in tables
        ]
    found = _Windows(problem.smoothing, centres, radius, ends, ranks, poolings)
    _LAST_WINDOWS[problem.rows] = found
    return found


def _solve_batch(problem: LocalProblem, points: Floats, job: Job) -> Solution:
    windows, origin = _windows_at(problem, points[:, 0]), origin_of(problem)
    radius = known_radii(windows.centres - origin, windows.radius)

    def on(rows: Arranged, which: Ints, job: Job) -> Solution:
        return solve(with_radii(problem, rows, radius), points[which] - origin, job.part(which))

    everything, place = np.arange(len(points)), np.searchsorted(windows.centres, points[:, 0])
    out = on(windows.poolings[0], everything, job)
    check = on(windows.poolings[1], everything, Job(job.mode, job.given))
    unit = model_of(problem).unit
    agreed = np.array([agree(gap, unit, job.mode) for gap in out.coef - check.coef])
    ranks, ends = windows.ranks[place], windows.ends[place]
    rows = ranks[:, 1] - ranks[:, 0]
    # Where a fit failed, there is nothing to evaluate.
    asked = (rows > 0) & (job.mode != EVALUATE or np.isfinite(job.given).all(axis=1))
    doubtful = asked & ~agreed
    heavy = np.zeros(len(points), bool)
    for t in everything if job.covariance == "robust" else ():
        heavy[t] = has_heavy_rows(
            out.covariance[t], out.inverse[t], out.coef.shape[1], out.n_eff[t]
        )
    for group in _groups(ranks, np.flatnonzero((doubtful | heavy) & (rows <= MOST_FETCHED))):
        fill(out, group, on(_as_rows(problem, _fetch(problem, ends[group])), group, job))
    if (lost := np.flatnonzero(doubtful & (rows > MOST_FETCHED))).size:
        # Weights of both signs hide why a fit fails. The sample may show it.
        sample = _as_rows(problem, _as_table(origin, problem.rows))
        status = on(sample, lost, Job(SOLVE)).status
        out.status[lost] = np.where(status == OK, NOT_CONVERGED, status)
        blank_failures(out)
    return out


def _groups(ranks: Ints, pending: Ints) -> Iterator[Ints]:
    """Split windows, in order along x, into groups whose rows fit in memory together."""
    while pending.size:
        first, end = ranks[pending].T
        reached = np.r_[first[0], np.maximum.accumulate(end)[:-1]]
        held = np.maximum(end - np.maximum(first, reached), 0).cumsum()
        count = max(np.searchsorted(held, MOST_FETCHED, "right"), 1)
        yield pending[:count]
        pending = pending[count:]


def _fetch(problem: LocalProblem, ends: Floats) -> Floats:
    return problem.summarise(partial(_within, origin_of(problem), ends), np.hstack)


def _within(origin: float, ends: Floats, part: Arranged) -> Floats:
    table = _as_table(origin, part)
    return table[:, _inside(table[0], ends)]


def _inside(x: Floats, ends: Floats) -> Mask:
    opened, closed = (np.searchsorted(np.sort(side), x, "right") for side in ends.T)
    return opened > closed


def _as_table(origin: float, rows: Arranged) -> Floats:
    """Stack x less the origin, the weights, their squares, the data and the offsets."""
    x, weights = rows.geometry.columns[0] - origin, rows.geometry.weights
    columns = x, weights.each, weights.squares, *rows.observations.data, *rows.offsets.values()
    return np.array(np.broadcast_arrays(*columns))


def _as_rows(problem: LocalProblem, table: Floats) -> Arranged:
    x, weight, square, *rest = table.take(np.argsort(table[0], stable=True), axis=1)
    weights, count = Weights(x.size, weight, square), len(problem.observations.data)
    observations = replace(
        problem.observations, data=rest[:count], regressors=np.empty((0, x.size)), weights=weights
    )
    offsets = dict(zip(problem.rows.offsets, rest[count:], strict=True))
    return Arranged(observations, Geometry.on_line(x, weights), offsets)
