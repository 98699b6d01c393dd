"""The constants from which a term's fits start."""

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.engine.cache import cache_of
from locallik_pm.engine.guess import guess
from locallik_pm.families.support import REALS
from locallik_pm.problems.local import LocalProblem

APART = 0.3  # In moderate changes: how far each part of a mixture starts from their middle.
STRONG = 3.0  # In moderate changes: a skew from which no first step overshoots to the other side.
FROM_LIMIT = 4.0  # Nearer to a shape's limit, the likelihood is too flat to start on.
SCATTERED = 6  # Random starts, beside those along each axis.


def starting_point(problem: LocalProblem) -> tuple[Floats, Floats]:
    """Return a constant for each predictor that suits all rows, and a moderate change in each."""
    eta, unit = _suiting_all(problem)
    if (swap := problem.likelihood.swap) and problem.likelihood.family.init is None:
        eta = eta + APART * unit * (np.eye(eta.size)[swap[0][0]] - np.eye(eta.size)[0])
    held = dict.fromkeys(problem.rows.offsets.keys() - problem.term.predictors, 0.0)
    held |= problem.fixed
    return np.array([held.get(j, value) for j, value in enumerate(eta)]), unit


def start_near(problem: LocalProblem, values: Floats) -> None:
    """Let a term of scales and shapes start from given constants, unless that might trap it."""
    likelihood, own = problem.likelihood, list(problem.term.predictors)
    room = abs(likelihood.to_limit(values, own))
    if 0 not in own and likelihood.unit_free[own].all() and room.min() > FROM_LIMIT:
        eta = np.zeros(len(likelihood.eta))
        eta[own] = values
        cache_of(problem.rows).starts[_free(problem)] = eta, np.ones(eta.size)


def is_searched(problem: LocalProblem) -> bool:
    """Tell whether a term frees a rugged family's location with other parameters."""
    family, own = problem.likelihood.family, problem.term.predictors
    return family.rugged and family.init is None and 0 in own and len(own) > 1


def starting_points(problem: LocalProblem, best: Floats | None) -> Floats:
    """Return constants to start from, shaped (start, predictor): the `best` first, if known.

    A rugged family also gets each signed shape reversed, and strong on each side. Its search for
    the best has many more.
    """
    likelihood, own = problem.likelihood, list(problem.term.predictors)
    eta, unit = starting_point(problem)
    if not likelihood.family.rugged:
        return eta[None]
    starts, axes = [eta] if best is None else [best, eta], np.eye(eta.size)
    for block in likelihood.blocks[1:]:
        j = block.predictors[0]
        if j in own and not block.vector and likelihood.family.by_name[block.name].values == REALS:
            sides = [-np.sign(starts[0][j])] if starts[0][j] else [-1.0, 1.0]
            values = unit[j] * np.r_[sides, -STRONG, STRONG]
            starts += [starts[0] + axes[j] * (value - starts[0][j]) for value in values]
    if best is None and is_searched(problem):
        scattered = np.random.default_rng(0).standard_normal((SCATTERED, eta.size))
        starts += [*(eta + np.r_[axes[own[1:]], -axes[own[1:]], scattered] * unit)]
    return np.array(starts)


def blunt_base(problem: LocalProblem, base: Floats) -> Floats:
    """Return the constants that are added to the predictors, with those of scales left wide."""
    blunt, likelihood = base.copy(), problem.likelihood
    if len(base) > 1 and 0 in problem.term.predictors and likelihood.family.init is None:
        scales = [
            j for j in np.flatnonzero(likelihood.unit_free) if j not in problem.term.predictors
        ]
        blunt[scales] = _suiting_all(problem)[0][scales]
    return blunt


def _free(problem: LocalProblem) -> tuple[bool, ...]:
    # A location that another term gives is held. A scale is not: it must suit the constant too.
    own, rows = problem.term.predictors, problem.rows
    count, given = len(problem.likelihood.eta), problem.likelihood.family.init is not None
    return tuple(
        j in own or j not in rows.offsets or (0 in own and not given) for j in range(count)
    )


def _suiting_all(problem: LocalProblem) -> tuple[Floats, Floats]:
    starts, free = cache_of(problem.rows).starts, _free(problem)
    if free not in starts:
        starts[free] = guess(problem.rows, np.array(free))
    return starts[free]
