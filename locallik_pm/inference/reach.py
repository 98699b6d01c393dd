"""How far a free-form density can move from its estimate.

A spline where there are no rows has almost no curvature, so the normal approximation lets it go
anywhere. Upwards it cannot: it would take mass from the rows, which the likelihood itself forbids.
"""

from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.problems.problem import Problem

# The Kullback-Leibler divergence of a move may be so many times its quadratic approximation, plus
# so much log-likelihood in the window; but never enough to carry off half the mass.
BEYOND_QUADRATIC, SLACK, GREATEST = 2.0, 2.0, 0.5
HALVINGS = 5
HARMLESS = 0.05  # So short a move is quadratic.


def within_reach(problem: Problem, centre: Floats, moves: Floats, n_eff: Floats) -> Floats:
    """Return the share of each move, shaped (target, move, predictor), that can be taken."""
    likelihood, observations = problem.likelihood, problem.observations
    row = [column.flat[0] for column in observations.data]
    # In an exponential family, any one row's log-likelihood shows the divergence.
    score, hessian = observations.derivatives(centre.T, range(centre.shape[1]), [0] * len(centre))
    here = likelihood.log_likelihood(*centre.T, *row)[0]
    quadratic = np.einsum("tma,abt,tmb->tm", moves, hessian, moves, optimize=True) / 2
    allowed = np.minimum(BEYOND_QUADRATIC * quadratic + SLACK / n_eff[:, None], GREATEST)
    linear = np.einsum("tma,at->tm", moves, score)

    def too_far(cells: Any, share: Floats) -> Any:
        targets, which = cells
        eta = centre[targets] + share[:, None] * moves[targets, which]
        rise = likelihood.log_likelihood(*eta.T, *row)[0] - here[targets]
        return ~(share * linear[targets, which] - rise <= allowed[targets, which])

    shares = np.ones(allowed.shape)
    cells: Any = np.nonzero(abs(moves).max(axis=2) > HARMLESS)
    far = too_far(cells, shares[cells])
    cells = cells[0][far], cells[1][far]
    shares[cells] = 0.0
    for step in 0.5 ** np.arange(1, HALVINGS + 1) if far.any() else ():
        shares[cells] += step * ~too_far(cells, shares[cells] + step)
    return shares
