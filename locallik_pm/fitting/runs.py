"""A search among free-form densities, in which each run of neighbouring rows shares one fit.

A row's density needs an integral, unless its predictors are those of the row before.
"""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, in_pieces
from locallik_pm.engine.compression import pooling
from locallik_pm.engine.compression.mixtures import find_mixtures, may_compress
from locallik_pm.engine.translate import model_of
from locallik_pm.problems.local import Arranged, LocalProblem
from locallik_pm.smoothing.windows import radii_on_line

RUNS, FINER = 256, 4  # In one column; and the factor for each further one.
FEWEST_SEEN = 12  # Runs across a window. With fewer, their steps would show in a score.
FEWEST_ROWS, FEWEST_POOLED = 2, 15  # In a run: to save any integral; to exceed its anchors.
GREATEST_CHANGE = 0.2  # In a row's log density, up to which a quadratic gives it.


class Runs:
    """About so many runs of a geometry's rows. Rows that tie are in the same one."""

    def __init__(self, rows: Arranged, count: int) -> None:
        points = rows.geometry.points
        fresh = np.flatnonzero(np.r_[True, (points[1:] != points[:-1]).any(axis=1)])
        even = np.arange(count) * len(points) // count
        self.starts = np.unique(fresh[np.searchsorted(fresh, even, "right") - 1])
        self.starts = fresh if fresh.size <= count else self.starts
        self.ends = np.r_[self.starts[1:], len(points)]
        self.points = points[(self.starts + self.ends) // 2]
        self.pooled: Arranged | None = None

    @cached_property
    def which(self) -> Ints:
        """Each row's run."""
        return np.arange(self.starts.size).repeat(self.ends - self.starts)

    def near(self, problem: LocalProblem, eta: Floats) -> Floats:
        """Return the rows' log-likelihood, by a quadratic around the middle of their run."""
        observations, every = problem.observations, range(len(eta))
        middle = eta[:, (self.starts + self.ends) // 2][:, self.which]
        scores, change = observations.log_likelihood(middle), np.empty(problem.size)
        for rows in in_pieces(problem.size, len(eta) ** 2):
            score, information = observations.derivatives(middle[:, rows], every, rows)
            move = eta[:, rows] - middle[:, rows]
            bend = np.einsum("ar,abr,br->r", move, information, move) / 2
            change[rows] = np.where(bend < GREATEST_CHANGE, (score * move).sum(0) - bend, np.nan)
        far = np.flatnonzero(np.isnan(change))
        scores += change
        scores[far] = observations.take(far).log_likelihood(eta[:, far])
        return scores


_RUNS: WeakKeyDictionary[Arranged, dict[int, Runs]] = WeakKeyDictionary()


def _runs(problem: LocalProblem, fewest: int) -> Runs:
    """Return at least so many runs, and enough for the window."""
    wanted = FEWEST_SEEN ** len(problem.geometry.columns) / min(problem.smoothing.span or 1, 1)
    count = max(2 ** int(np.ceil(np.log2(wanted))), fewest)
    found = _RUNS.setdefault(problem.rows, {})
    return found.get(count) or found.setdefault(count, Runs(problem.rows, count))


def runs_of(problem: LocalProblem) -> Runs | None:
    """Return the runs that share a fit, if the problem is rough and its rows are dear."""
    geometry, smoothing = problem.geometry, problem.smoothing
    is_plain = not (len(geometry.codes) or len(problem.observations.regressors) or problem.stream)
    if not (problem.rough and problem.term.penalty and is_plain and smoothing.span):
        return None
    runs = _runs(problem, RUNS * FINER ** (len(geometry.columns) - 1))
    return runs if problem.size >= FEWEST_ROWS * len(runs.points) else None


def on_pooled_runs(problem: LocalProblem, points: Floats) -> tuple[LocalProblem, Floats]:
    """Return the problem with each of a few runs as a few rows, if it can be so; and the points."""
    x, runs = problem.geometry.columns[0], _runs(problem, 1)
    is_worthwhile = problem.size > FEWEST_POOLED * len(runs.points)
    if not (is_worthwhile and may_compress(problem)) or problem.geometry.period[0]:
        return problem, points
    origin = pooling.origin_of(problem)
    if runs.pooled is None:
        if not (mixtures := find_mixtures(problem, model_of(problem), False)):
            return problem, points
        cuts = x[runs.starts] - origin, np.nextafter(x[runs.ends - 1] - origin, np.inf)
        edges, recipe = pooling.edges_of(problem, *cuts), pooling.Recipe(mixtures[0], 1)
        runs.pooled = pooling.pool(problem, edges, [recipe])[1][0].rows
    radius = radii_on_line(problem.space, problem.geometry.targets(points, problem.smoothing))
    radii = pooling.known_radii(points[:, 0] - origin, radius)
    return pooling.with_radii(problem, runs.pooled, radii), points - origin
