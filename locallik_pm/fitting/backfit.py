"""All the terms together: each is fitted in turn, with the others as offsets.

This is backfitting (Hastie and Tibshirani, 1990), across parameters as in Rigby and
Stasinopoulos (2005). The offsets are kept, so each local term is exactly the maximum of its own
local likelihood, however many rounds were run.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, thinned
from locallik_pm.base.status import NOT_CONVERGED, OK
from locallik_pm.engine.run import best_constants
from locallik_pm.engine.start import starting_point
from locallik_pm.fitting.constants import failure, telling_rows
from locallik_pm.fitting.leave_out import RowFits, fit_halfway
from locallik_pm.fitting.profile import Profile, Slopes, direct_slopes, is_logarithm, whole_slopes
from locallik_pm.fitting.shared import next_shared
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.problem import Problem
from locallik_pm.problems.terms import Shared

ROUNDS, ROUNDS_OF_SEVERAL = 30, 8  # With one local term; and with more, which cost more a round.
# The log-likelihood that a round may still gain: a move of 0.002 standard errors, or of 0.2.
TOLERANCE, TOLERANCE_OF_SEVERAL = 2e-6, 2e-2
STALLED = 2e-3  # So small a gain, back and forth and no longer falling, is interpolation's error.
SLIGHT_MOVE = 0.05  # In a log scale: too little to change which rows fall back.
AMPLE_ROWS = 5000  # With more, the dispersion that a search measured is kept.
UNDAMPED = 12  # Rounds in which values that are going to settle have done so.
RESTLESS = 2.0  # A gain in the last of all rounds, from values that cycle and will never settle.


def backfit(problem: Problem, rounds: int = ROUNDS) -> Problem:
    """Return the problem with its shared values, its terms' offsets and dispersions settled."""
    several, guarded = len(problem.local) > 1, any(term.guard for term in problem.local)
    if not (several or guarded or problem.shared_terms):
        return problem
    if not (several or problem.shared_terms) and _has_dispersion(problem):
        return problem
    problem, last, damping = _started(problem), np.inf, 1.0
    last_step: Floats = np.zeros(len(problem.shared_terms))
    earlier: list[Slopes] = []

    def slopes_of(problem: Problem) -> Slopes:
        # Several terms are dear to follow, and are settled only roughly, so once will do.
        if not (several and earlier):
            earlier[:] = [whole_slopes(problem)]
        return earlier[0]

    for done in range(min(rounds, ROUNDS_OF_SEVERAL) if several else rounds):
        problem, fits, halfway, gain = _sweep(problem)
        if before := problem.shared:
            shared = next_shared(problem, fits, halfway, slopes_of)
            problem = replace(problem, shared=shared)
            if shared.status != OK:
                break
            step = (shared.values - before.values) / np.sqrt(np.diag(shared.inverse))
            gain += float(step @ step) / 2
            if guarded and not several and _is_settled(problem, before):
                halfway[problem.constants] += (shared.values - before.values)[:, None]
                return _with_dispersion(problem, fits, halfway)
            turned, last_step = step @ last_step < 0, step
            if turned and last / 2 < gain < STALLED:
                break
            if turned and done >= UNDAMPED:  # The values cycle, so close in on them.
                damping /= 2
            if damping < 1:
                values = before.values + damping * (shared.values - before.values)
                problem = replace(problem, shared=shared._replace(values=values))
            if done == ROUNDS - 1 and gain > RESTLESS:
                return replace(problem, shared=failure(NOT_CONVERGED, shared.values.size))
        if gain < (TOLERANCE_OF_SEVERAL if several else STALLED if guarded else TOLERANCE):
            break
        last = gain
    return problem


def _has_dispersion(problem: Problem) -> bool:
    """Tell whether the search's will do: on many rows, residuals left out are hardly larger."""
    return problem.local[0].dispersion is not None and problem.observations.size > AMPLE_ROWS


def _is_settled(problem: Problem, before: Shared) -> bool:
    """Tell whether constants moved little, and the term would not follow them in any case."""
    assert problem.shared is not None
    is_near = abs(problem.shared.values - before.values).max() < SLIGHT_MOVE
    return bool(is_near and not problem.shared.coupled and is_logarithm(problem).all())


def _with_dispersion(problem: Problem, fits: RowFits, halfway: Floats) -> Problem:
    rows, predictors = telling_rows(problem.observations, fits), problem.local[0].predictors
    return problem.with_term(dispersion=problem.observations.dispersion(halfway, predictors, rows))


def with_offsets(problem: Problem, terms: Iterable[int]) -> Problem:
    """Return the problem with some local terms fitted again at the rows, as the others' offsets."""
    for k in terms:
        problem = _refit(problem, k)[0]
    return problem


def profile_of(problem: Problem) -> Profile:
    """Return the profile likelihood around a settled problem's shared values."""
    _, fits, halfway, _ = _sweep(problem)
    slopes = whole_slopes if problem.shared and problem.shared.coupled else direct_slopes
    return Profile(problem, telling_rows(problem.observations, fits), halfway, slopes(problem))


def _started(problem: Problem) -> Problem:
    """Give a constant value to every term that has none yet."""
    count, size = len(problem.shared_terms), problem.observations.size
    has_values = not count or (problem.shared and problem.shared.status == OK)
    unknown = [j for term in problem.local[1:] for j in term.predictors if j not in problem.at_rows]
    if has_values and not unknown:
        return problem
    start = _first_values(Problem(problem.statement, problem.local).part(0))
    at_rows = {j: np.full(size, start[j]) for j in unknown} | dict(problem.at_rows)
    if has_values:
        return replace(problem, at_rows=at_rows)
    values = np.r_[start[problem.constants], np.zeros(count - len(problem.constants))]
    unknown_errors = np.zeros((count, count))
    shared = Shared(OK, values, unknown_errors, unknown_errors, np.zeros(count))
    return replace(problem, shared=shared, at_rows=at_rows)


def _first_values(part: LocalProblem) -> Floats:
    count, start = len(part.likelihood.eta), starting_point(part)[0]
    whole = part.with_term(predictors=tuple(range(count)), degrees=(1,) * count, guard=None)
    return start if (best := best_constants(whole)) is None else best


def _sweep(problem: Problem) -> tuple[Problem, RowFits, Floats, float]:
    """Fit each local term once. Return the rows' fits, the halfway predictors, and the gain."""
    each = []
    for k in range(len(problem.local)):
        problem, *found = _refit(problem, k)
        each.append(found)
    fits, halfways, gains = zip(*each, strict=True)
    together, halfway = combined(problem, list(fits)), problem.geometry.restore(halfways[0])
    later = [j for term in problem.local[1:] for j in term.predictors]
    halfway[later] = together.eta[later]
    return problem, together, halfway, sum(gains)


def _refit(problem: Problem, k: int) -> tuple[Problem, Any, Any, Any]:
    part, gain = problem.part(k), 0.0
    fits, halfway = fit_halfway(part.roughly() if part.term.guard else part)
    if part.term.guard:
        rows = telling_rows(part.observations, fits)
        dispersion = part.observations.dispersion(halfway, part.term.predictors, rows)
        problem = problem.with_term(k, dispersion=dispersion)
    if len(problem.local) > 1:
        # A scale sees the location's halfway values, and the location the scale's own.
        values = _own_values(part, fits.eta if k else halfway)
        gain = _gain(part, fits, values, problem.at_rows)
        at_rows = {j: problem.geometry.restore(own) for j, own in values.items()}
        problem = replace(problem, at_rows={**problem.at_rows, **at_rows})
    return problem, fits, halfway, gain


def _own_values(part: LocalProblem, eta: Floats) -> dict[int, Floats]:
    """Return the term's share of the predictors. A row without a fit gets the others' median."""
    values = {j: eta[j] - part.rows.offsets.get(j, 0.0) for j in part.term.predictors}
    for own in values.values():
        if (missing := np.isnan(own)).any():
            own[missing] = 0.0 if missing.all() else np.median(own[~missing])
    return values


def _gain(part: LocalProblem, fits: RowFits, values: dict[int, Floats], before: Any) -> float:
    """Return about the log-likelihood that the move from the values `before` was worth."""
    if not before.keys() >= values.keys():
        return np.inf
    rows = thinned(np.arange(part.size))
    information = np.diagonal(
        part.observations.derivatives(fits.eta[:, rows], list(values), rows)[1]
    ).T
    moves = np.array(
        [own[rows] - before[j][part.geometry.order[rows]] for j, own in values.items()]
    )
    each = np.nan_to_num(abs(information) * moves**2).sum(axis=0)
    return float(
        np.average(each, weights=part.geometry.weights.copies[rows])
        * part.geometry.weights.count
        / 2
    )


def combined(problem: Problem, each: list[RowFits]) -> RowFits:
    """Put the local terms' fits at the rows together, in the neutral order."""
    status, eta, leverage = map(problem.geometry.restore, each[0])
    for term, fits in zip(problem.local[1:], each[1:], strict=True):
        own = RowFits._make(map(problem.geometry.restore, fits))
        status, leverage = np.where(status == OK, own.status, status), leverage + own.leverage
        eta[list(term.predictors)] = own.eta[list(term.predictors)]
    return RowFits(status, eta, leverage)
