"""Smoothing that varies with x, from leave-one-out scores pooled over nearby rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from locallik_pm.base.arrays import Floats
from locallik_pm.base.tasks import with_progress
from locallik_pm.fitting.backfit import backfit
from locallik_pm.fitting.leave_out import fit_rows
from locallik_pm.fitting.scores import log_scores
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.geometry import Smoothing
from locallik_pm.smoothing.windows import window_at

LOG_FACTORS = np.log(2) * np.arange(-1.5, 3.6, 0.5)
KNOTS, NEAREST = 400, 6  # Where the factor is chosen; and how many of those are averaged.
PILOT = 2.0  # Scores are pooled over a window this many times the base.
WIDER = 0.5  # The score that a log factor of 1 is granted: the wider window wins a near tie.
WORST_ROW = 10.0  # What a failed or wild row costs, against its score at the base smoothing.


@dataclass(frozen=True, eq=False)
class Stretch:
    """A factor on the smoothing, known at knots and continuous between them."""

    knots: Floats
    logs: Floats
    unit: Floats
    period: Floats

    def __call__(self, points: Floats) -> Floats:
        """Average the nearest knots, with weights that vanish where the set of them changes."""
        from scipy.spatial import KDTree

        tree = KDTree(self._coordinates(self.knots))
        distance, index = tree.query(self._coordinates(points), np.arange(min(NEAREST, tree.n)) + 1)
        weight = (distance[:, -1:] - distance) ** 2 + 1e-300
        return np.exp(np.average(self.logs[index], weights=weight, axis=1))

    def _coordinates(self, points: Floats) -> Floats:
        columns, round_ = points[:, : self.unit.size], self.period > 0
        angle = 2 * np.pi * columns[:, round_] / self.period[round_]
        return np.c_[(columns / self.unit)[:, ~round_], np.cos(angle), np.sin(angle)]


def adapt(problem: Problem) -> Problem:
    """Return the problem with its first window widened or narrowed from place to place."""
    geometry, base = problem.geometry, problem.local[0].smoothing
    if base.span == np.inf or (base.bandwidth and np.isinf(base.bandwidth).all()):
        return problem
    problem = backfit(problem)

    def scaled(factor: float) -> Smoothing:
        return replace(base, stretch=lambda points: np.full(len(points), factor))

    def row_scores(factor: float) -> Floats:
        part = problem.parts[0].with_term(smoothing=scaled(factor))
        return log_scores(part.observations, fit_rows(part, leave_out=True))[0]

    factors = with_progress(np.exp(LOG_FACTORS), LOG_FACTORS.size, "Adapting")
    scores = np.array([row_scores(factor) for factor in factors])
    at_base = scores[LOG_FACTORS == 0]
    with np.errstate(invalid="ignore"):
        usual = np.where(np.isfinite(at_base), at_base, scores.max(axis=0))
        gains = np.fmax(scores - usual, -WORST_ROW)
    points = geometry.distinct[0]
    knots = points[np.unique(np.linspace(0, len(points) - 1, KNOTS).astype(int))]
    pilot = replace(scaled(PILOT), kernel="tricube")
    space, logs = geometry.space(pilot), []
    for target in geometry.targets(knots, pilot):
        rows, _, weight = window_at(space, pilot.kernel, target)
        logs.append(softmax(gains[:, rows] @ weight + WIDER * LOG_FACTORS) @ LOG_FACTORS)
    stretch = Stretch(knots, np.array(logs), geometry.spread, geometry.period)
    return problem.with_term(smoothing=replace(base, stretch=stretch))
