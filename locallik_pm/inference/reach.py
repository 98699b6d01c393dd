"""How far a free-form density can move from its estimate.

A spline where there are no rows has almost no curvature, so the normal approximation lets it go
anywhere. Upwards it cannot: it would take mass from the rows, which the likelihood itself forbids.
"""

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.problems.problem import Problem

# The Kullback-Leibler divergence of a move may be so many times its quadratic approximation, plus
# so much log-likelihood in the window; but never enough to carry off half the mass.
BEYOND_QUADRATIC, SLACK, GREATEST = 2.0, 2.0, 0.5
HALVINGS = 3
HARMLESS = 0.05  # So short a move is quadratic.


class Reach:
    """The limit on moves from a `centre`, shaped (target, predictor)."""

    def __init__(self, problem: Problem, centre: Floats, n_eff: Floats) -> None:
        self._likelihood, observations = problem.likelihood, problem.observations
        self._centre, self._slack = centre, SLACK / n_eff[:, None]
        # In an exponential family, any one row's log-likelihood shows the divergence.
        self._row = [column.flat[0] for column in observations.data]
        score, hessian = observations.derivatives(
            centre.T, range(centre.shape[1]), [0] * len(centre)
        )
        self._score, self._hessian = score.T, hessian.transpose(2, 0, 1)
        self._here = self._likelihood.log_likelihood(*centre.T, *self._row)[0]

    def _divergence(self, targets: Ints, moves: Floats) -> Floats:
        there = self._likelihood.log_likelihood(*(self._centre[targets] + moves).T, *self._row)[0]
        found = np.vecdot(moves, self._score[targets]) - (there - self._here[targets])
        return np.where(np.isfinite(found), found.clip(0.0), np.inf)

    def shares(self, moves: Floats) -> Floats:
        """Return the share of each move, shaped (target, move, predictor), that can be taken."""
        quadratic = np.vecdot(moves @ self._hessian, moves) / 2
        allowed = np.minimum(BEYOND_QUADRATIC * quadratic + self._slack, GREATEST)
        divergence, long = np.zeros(allowed.shape), abs(moves).max(axis=2) > HARMLESS
        divergence[long] = self._divergence(long.nonzero()[0], moves[long])
        shares, far = np.ones(allowed.shape), divergence > allowed
        if not far.any():
            return shares
        targets, moves, allowed = far.nonzero()[0], moves[far], allowed[far]
        (share, below), above = np.zeros((2, targets.size)), divergence[far]
        for step in 0.5 ** np.arange(1, HALVINGS + 1):
            found = self._divergence(targets, (share + step)[:, None] * moves)
            share += step * (passes := found <= allowed)
            below, above = np.where(passes, found, below), np.where(passes, above, found)
        # The divergence's root is nearly linear. Reading between its values leaves a band no steps.
        below, allowed, above = np.sqrt([below, allowed, above])
        shares[far] = share + step * (allowed - below) / (above - below)
        return shares
