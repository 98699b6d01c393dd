"""Rows that would mislead leave-one-out: copies of another, and lone gross outliers.

They are left out of the search for the smoothing, and never out of the fit.
"""

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.base.status import OK
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.problem import Statement
from locallik_pm.smoothing.geometry import distinct
from locallik_pm.smoothing.weights import Weights
from locallik_pm.tuning.guards import at_constants, constant_fit

FEWEST_PLACES = 12  # Distinct x, for one's neighbour to show how often y agrees by chance.
# Copies agree beyond chance by so many standard errors, and by this share of what they could.
CLEAR, MOSTLY = 3.0, 0.6
UNMATCHED = 0.05  # With so many rows unlike any at the next x, chance would leave some single.
WORTH_COUNTING = 0.5  # Equal rows become counts if that leaves no more than this share.
MOST_OUTLIERS, NEIGHBOURS = 10, np.array([-4, -3, -2, -1, 1, 2, 3, 4])
# An outlier is so many deviations of the noise out, with such a share of the others' sum of
# squares, and so many times further out than any neighbour: a real peak has neighbours.
GROSS, SHARE, ALONE = 8.0, 0.05, 3.0
FEW_EVENTS = 3  # A count this near its neighbours' is no outlier, however rare.


def screened(statement: Statement, problem: LocalProblem, drop: bool) -> Statement:
    """Return the statement with equal rows as counts, and with misleading ones left out to `drop`.

    `problem` is that of any of its local terms.
    """
    weights, rows = problem.geometry.weights, np.arange(problem.size)
    if len(problem.geometry.distinct[0]) < weights.count:
        first, copies, are_copies = _equal_rows(
            problem, statement.rows.held.regressors[:, problem.geometry.order]
        )
        if are_copies and drop:
            rows, weights = first, weights.singly(first)
        elif first.size < WORTH_COUNTING * problem.size:  # It changes no score, and saves time.
            rows, weights = first, Weights.counted(weights.own[first], copies)
    kept = (
        np.flatnonzero(~_outliers(problem, rows) | (weights.copies > 1))
        if drop
        else np.arange(rows.size)
    )
    if kept.size == problem.size and weights is problem.geometry.weights:
        return statement
    return statement.take(problem.geometry.order[rows[kept]], weights.take(kept))


def _equal_rows(problem: LocalProblem, regressors: Floats) -> tuple[Ints, Floats, bool]:
    """Return one of each set of equal rows, their numbers, and whether they are mere copies."""
    (points, place), weights = problem.geometry.distinct, problem.geometry.weights
    place = np.arange(problem.size)[place] if isinstance(place, slice) else place
    data = [column for column in problem.observations.data if column.ndim]
    columns = [*data, *problem.rows.offsets.values(), *regressors]
    values, value = distinct(
        np.array([*columns, weights.own] if np.ptp(weights.own) else columns).T
    )
    keys, first, which = np.unique(
        place * len(values) + value, return_index=True, return_inverse=True
    )
    copies = np.bincount(which, weights.copies)
    return first, copies, len(points) >= FEWEST_PLACES and _are_copies(keys, copies, len(values))


def _are_copies(keys: Ints, copies: Floats, kinds: int) -> bool:
    """Tell whether rows agree far more with others at their own x than with those at the next.

    A key is a place along x times the number of `kinds` of row, plus the kind.
    """
    place = keys // kinds
    rows = np.bincount(place, copies)
    share = copies / rows[place]
    beside = keys + np.where(place < place[-1], kinds, -kinds)
    found = np.searchsorted(keys, beside).clip(max=keys.size - 1)
    there = np.where(keys[found] == beside, share[found], 0.0)
    # Where x is fine, the rows at one x are all the same. Each x counts once.
    tied = rows > 1
    here = np.bincount(place, share * (copies - 1))[tied] / (rows[tied] - 1)
    chance = np.bincount(place, share * there)[tied]
    excess = here - chance
    clear = excess.mean() > CLEAR * excess.std() / np.sqrt(excess.size)
    if excess.size >= FEWEST_PLACES and clear and excess.mean() > MOSTLY * (1 - chance.mean()):
        return True
    # Where it is rounded, several originals share an x, but still none is without its twin.
    return bool(copies.min() > 1 and np.average(there == 0, weights=share) > UNMATCHED)


def _outliers(problem: LocalProblem, rows: Ints) -> Mask:
    """Tell which rows have a score, under the fit that ignores x, far from their neighbours'."""
    family, found = problem.likelihood.family, np.zeros(rows.size, bool)
    bounded = family.support.discrete and family.support.upper != np.inf
    if rows.size < 3 * NEIGHBOURS.size or bounded or not family.ordered or family.penalty:
        return found
    constants = constant_fit(problem, list(range(len(problem.likelihood.eta))))
    if constants.status != OK:
        return found
    eta = at_constants(problem, dict(enumerate(constants.values)))
    [score], [[information]] = problem.observations.derivatives(eta[:, rows], [0], rows)
    if not (tells := (score != 0) | (information != 0)).all():  # Among zeros, any amount is alone.
        found[tells] = _outliers(problem, rows[tells])
        return found
    jumps = np.pad(abs(np.diff(score)), 1, "edge")
    suspects = np.argpartition(-np.minimum(jumps[1:], jumps[:-1]), MOST_OUTLIERS)[:MOST_OUTLIERS]
    around = suspects[:, None] + NEIGHBOURS
    around = np.where(
        (around < 0) | (around >= rows.size), suspects[:, None] - 2 * NEIGHBOURS, around
    )
    away, nearby = _from_median(score, suspects, around)
    calm = np.delete(jumps, np.r_[suspects, suspects + 1])
    noise = np.sqrt(np.mean(calm**2) / 2)
    found[suspects] = away > np.maximum(
        max(GROSS, np.sqrt(SHARE * rows.size)) * noise, ALONE * nearby
    )
    if family.support.discrete:
        found[suspects] &= (
            _from_median(problem.observations.data[0][rows], suspects, around)[0] > FEW_EVENTS
        )
    return found


def _from_median(values: Floats, rows: Ints, around: Ints) -> tuple[Floats, Floats]:
    """Return how far each row is from its neighbours' median, and the furthest of them."""
    median = np.median(values[around], axis=1)
    return abs(values[rows] - median), abs(values[around] - median[:, None]).max(axis=1)
