"""The bias of a local term: what a richer fit would take away, within limits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import MAX_COEFFICIENTS, Floats, Ints
from locallik_pm.base.status import OK
from locallik_pm.engine.driver import STEP, Solution
from locallik_pm.engine.run import Job, taken
from locallik_pm.fitting.influence import Influences
from locallik_pm.fitting.streaming.windows import solve_on_all_rows
from locallik_pm.inference.dependent import working_variances
from locallik_pm.problems.local import LocalProblem
from locallik_pm.smoothing.basis import locate

EXTRA_DEGREES = ((2, 2), (2, 0), (1, 1), (1, 0))  # For the first parameter and the rest, as tried.
# A bias is held to so many standard errors, though never to less or more than these shares of a
# moderate change. A scale that is tied to the location's window has more bias than error.
GREATEST_BIAS, ALWAYS_ALLOWED, IF_TIED, NEVER_ALLOWED = 4.0, 0.25, 0.5, 1.0
NOISE_IN_BIAS = 4.0  # A level's bias is shrunk until its own variance is so many of the level's.
NOISIEST = 30.0  # A richer fit's variance is held to so many times the plain one's.
LESS_RIDGE, NARROWER = 0.1, 4  # On a forest's ridge, and dividing its nodes' size, in a richer fit.
LESS_BORROWING = (0.0, 0.1, 0.3)  # Shares of the borrowing, as tried,
NOISIEST_APART = 25.0  # until the variance is at most so many times that with all of it.


class Richer(NamedTuple):
    """What a fit of higher degree in the same window shows."""

    bias: Floats  # The plain fit less that one.
    ratio: Floats  # Of its variance to the plain fit's.
    projections: Floats


def richer_fit(
    problem: LocalProblem, points: Floats, fit: Solution, chosen: Ints, project: bool
) -> Richer:
    """Compare a fit with that of two degrees more, as Fan and Gijbels (1996) do.

    The higher fit is one Newton step, which cannot run away with rare events as its maximum can.
    Where that fails, it has fewer extra terms. Its projections are the fit's unless `project`.
    """
    pending = np.flatnonzero(fit.status == OK)
    variance = np.diagonal(fit.inverse, axis1=1, axis2=2)
    found = Richer(np.zeros(variance.shape), np.ones(variance.shape), fit.projections.copy())
    for higher in _higher(problem):
        if not pending.size or higher.shape.size > MAX_COEFFICIENTS:
            continue
        places = locate(problem.basis, higher.basis)
        start = np.zeros((pending.size, higher.basis.owner.size))
        start[:, places] = fit.coef[pending]
        job = Job(STEP, start, chosen=places[chosen])
        if project:
            job = Influences(higher, job.chosen).projecting(replace(job, covariance="model"))
        stepped = solve_on_all_rows(higher, points[pending], job)
        done = stepped.status == OK
        targets, pending = pending[done], pending[~done]
        found.bias[targets] = (start - stepped.coef)[done][:, job.chosen]
        found.ratio[targets] = (
            np.diagonal(stepped.inverse[done], axis1=1, axis2=2) / variance[targets]
        )
        if project:
            found.projections[targets] = stepped.projections[done]
    ratio = np.nan_to_num(found.ratio, nan=1.0)
    noise = (problem.basis.parent[chosen] < 0) * (ratio - 1) / NOISE_IN_BIAS
    limit = _greatest_bias(problem, fit, chosen)
    bias = np.nan_to_num((found.bias / np.sqrt(np.maximum(noise, 1.0))).clip(-limit, limit))
    return Richer(bias, ratio.clip(1, NOISIEST), found.projections)


def dependent_ratio(
    problem: LocalProblem, points: Floats, chosen: Ints, richer: Richer, effects: Floats
) -> Floats:
    """Return the ratio of the variances on dependent rows, whose noise may spare extra terms."""
    higher = next((p for p in _higher(problem) if p.shape.size <= MAX_COEFFICIENTS), problem)
    own = working_variances(higher, locate(problem.basis, higher.basis)[chosen], points, False)
    return (richer.ratio * own.effects / effects).clip(1, NOISIEST)


def _higher(problem: LocalProblem) -> list[LocalProblem]:
    term = problem.term
    if term.smoothing.forest:  # Products of so many columns would have no rows to rest on.
        degrees = tuple(min(degree + 1, 2) for degree in term.degrees)
        narrower = problem.with_smoothing(
            neighbors=max((term.smoothing.neighbors or 1) // NARROWER, 1)
        )
        return [narrower.with_term(degrees=degrees, ridge=term.ridge * LESS_RIDGE)]
    leading = np.isin(term.predictors, _first_block(problem))
    raised = (tuple((term.degrees + np.where(leading, *extra)).tolist()) for extra in EXTRA_DEGREES)
    return [problem.with_term(degrees=degrees) for degrees in dict.fromkeys(raised)]


def _first_block(problem: LocalProblem) -> range:
    return next(
        b.predictors
        for b in problem.likelihood.blocks
        if problem.term.predictors[0] in b.predictors
    )


def _greatest_bias(problem: LocalProblem, fit: Solution, chosen: Ints) -> Floats:
    basis, owners = problem.basis, problem.basis.owner[chosen]
    pure = problem.likelihood.unit_free[owners]
    # A moderate change is 1 in a logarithm, and otherwise the error that a single row would leave.
    one_row = np.sqrt(np.diagonal(fit.inverse, axis1=1, axis2=2) * fit.n_eff[:, None])
    unit = np.where(pure, 1 / problem.rows.norms[basis.regressor[chosen]], one_row)
    least = unit * np.where(np.isin(owners, _first_block(problem)), ALWAYS_ALLOWED, IF_TIED)
    limit = np.fmax(GREATEST_BIAS * np.sqrt(np.diagonal(fit.covariance, axis1=1, axis2=2)), least)
    return np.where(
        pure & (basis.parent[chosen] < 0), np.minimum(limit, NEVER_ALLOWED * unit), limit
    )


def less_borrowing(
    problem: LocalProblem, points: Floats
) -> list[tuple[LocalProblem, Ints, Solution]]:
    """Split the targets by the least borrowing across categories under which each can be fitted.

    A fit is no better known than the one that borrows nothing, since the levels may differ.
    """
    job, pending, found = Job(chosen=problem.levels), np.arange(len(points)), []
    whole = solve_on_all_rows(problem, points, job)
    for share in (*LESS_BORROWING, 1.0):
        borrow = tuple(share * each for each in problem.smoothing.borrow)
        apart = problem.with_smoothing(borrow=borrow)
        fit = solve_on_all_rows(apart, points[pending], job)
        usable = (share == 1) | (
            fit.inverse[:, 0, 0] <= NOISIEST_APART * whole.inverse[pending, 0, 0]
        )
        if usable.any():
            found.append((apart, pending[usable], taken(fit, usable)))
        if not (pending := pending[~usable]).size:
            break
    return found
