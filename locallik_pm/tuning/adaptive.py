"""Smoothing that varies with x, from leave-one-out scores pooled over nearby rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from locallik_pm.base.arrays import Floats
from locallik_pm.base.tasks import with_progress
from locallik_pm.fitting.leave_out import log_scores
from locallik_pm.fitting.shared import settle_shared, with_shared
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.geometry import Smoothing
from locallik_pm.smoothing.windows import window_at

LOG_FACTORS = np.log(2) * np.arange(-1.5, 3.6, 0.5)
ANCHORS, NEAREST = 400, 6
WORST_ROW = 10.0  # What a failed or wild row costs, against its score at the base smoothing.


@dataclass(frozen=True, eq=False)
class Stretch:
    """A factor on the smoothing, known at anchors and continuous between them."""

    anchors: Floats
    logs: Floats
    unit: Floats
    period: Floats

    def __call__(self, points: Floats) -> Floats:
        """Average the nearest anchors, with weights that vanish where the set of them changes."""
        from scipy.spatial import KDTree

        tree = KDTree(self._coordinates(self.anchors))
        distance, index = tree.query(self._coordinates(points), np.arange(min(NEAREST, tree.n)) + 1)
        weight = (distance[:, -1:] - distance) ** 2 + 1e-300
        return np.exp(np.average(self.logs[index], weights=weight, axis=1))

    def _coordinates(self, points: Floats) -> Floats:
        columns, round_ = points[:, : self.unit.size], self.period > 0
        angle = 2 * np.pi * columns[:, round_] / self.period[round_]
        return np.c_[(columns / self.unit)[:, ~round_], np.cos(angle), np.sin(angle)]


def adapt(problem: Problem) -> Problem:
    """Return the problem with its smoothing widened or narrowed from place to place."""
    geometry, base = problem.geometry, problem.smoothing
    if base.span == np.inf or (base.bandwidth and np.isinf(base.bandwidth).all()):
        return problem
    problem = with_shared(problem)

    def scaled(factor: float) -> Smoothing:
        return replace(base, stretch=lambda points: np.full(len(points), factor))

    scores = np.array(
        [
            log_scores(*settle_shared(replace(problem, smoothing=scaled(factor)), 1))[0]
            for factor in with_progress(np.exp(LOG_FACTORS), LOG_FACTORS.size, "Adapting")
        ]
    )
    with np.errstate(invalid="ignore"):
        usual = np.where(
            np.isfinite(scores[LOG_FACTORS == 0]), scores[LOG_FACTORS == 0], scores.max(axis=0)
        )
        gains = np.fmax(scores - usual, -WORST_ROW)
    points = problem.observations.distinct[0]
    anchors = points[np.unique(np.linspace(0, len(points) - 1, ANCHORS).astype(int))]
    pilot = replace(scaled(2.0), kernel="tricube")
    space, logs = geometry.space(pilot), []
    for target in geometry.targets(anchors, pilot):
        rows, _, weight = window_at(space, pilot.kernel, target)
        # As in the search for one span, the wider window wins a near tie.
        logs.append(softmax(gains[:, rows] @ weight + 0.5 * LOG_FACTORS) @ LOG_FACTORS)
    stretch = Stretch(anchors, np.array(logs), geometry.spread, geometry.period)
    return replace(problem, smoothing=replace(base, stretch=stretch), shared=None)
