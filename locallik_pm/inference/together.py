"""The uncertainty of all the terms together, each moving with the errors of the others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.status import OK
from locallik_pm.engine.driver import EVALUATE, STEP, Solution
from locallik_pm.engine.run import Job, allocate, solve
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.fitting.fallback import sound_fit
from locallik_pm.fitting.interpolate import at_many
from locallik_pm.fitting.profile import felt_nudges, is_logarithm, nudged
from locallik_pm.inference.covariance import term_uncertainty
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.problem import Problem
from locallik_pm.problems.terms import Local

GREATEST_INFLATION = 10.0  # Of a scale's variance, for its correlation with the location.
GREATEST_DRIFT = 0.25  # In a logarithm. At a far row, a line says little.


class Uncertainty(NamedTuple):
    """The uncertainty of some chosen coefficients at each target, given the shared values."""

    status: Ints
    n_eff: Floats  # In the first term's window.
    inverse: Floats  # Of each term's Hessian.
    covariance: Floats
    projections: Floats
    response: Floats  # The coefficients' derivatives in the shared values.
    drift: Floats  # The bias that each shared value may have, if we left it constant.


def uncertainty_of(
    estimate: Estimate, chosen: Ints, method: str = "default", joint: bool = False
) -> Uncertainty:
    """Return the uncertainty of the chosen coefficients, with projections if it must be `joint`."""
    problem, (count, size) = estimate.problem, (len(estimate.points), chosen.size)
    status, (inverse, covariance) = estimate.status, np.zeros((2, count, size, size))
    response, projections = np.zeros((count, size, len(problem.shared_terms))), []
    for k, (part, places) in enumerate(zip(problem.parts, problem.places, strict=True)):
        if not (entries := np.flatnonzero(np.isin(chosen, places))).size:
            continue
        own, fit = np.searchsorted(places, chosen[entries]), allocate(part, count, Job())
        fit = fit._replace(status=estimate.status, coef=estimate.coef[:, places])
        fit = fit._replace(radius=estimate.radius[:, k], n_eff=estimate.n_eff[:, k])
        found = term_uncertainty(part, estimate.points, fit, own, method, joint)
        status, cells = np.where(status == OK, found.status, status), np.ix_(entries, entries)
        inverse[:, *cells], covariance[:, *cells] = found.inverse, found.covariance
        projections.append((entries, found.projections))
        response[:, entries] = _response(problem, k, estimate.points)[:, own]
    whole = np.zeros((count, size, projections[0][1].shape[2]))
    for entries, own_projections in projections:
        whole[:, entries] = own_projections
    for k in range(1, len(problem.local)):
        mixing = _mixing(problem, k, estimate.points, chosen)
        covariance, whole = mixing @ covariance @ mixing.swapaxes(1, 2), mixing @ whole
    covariance[status != OK] = np.nan
    drift = _drift(problem, estimate.points) * (method == "default")
    return Uncertainty(status, estimate.n_eff[:, 0], inverse, covariance, whole, response, drift)


def _drift(problem: Problem, points: Floats) -> Floats:
    geometry, drift = problem.geometry, np.zeros((len(points), len(problem.shared_terms)))
    for k, j in enumerate(problem.constants):
        if j in problem.drifts:
            centre = np.average(geometry.columns, axis=1, weights=geometry.weights.each)
            drift[:, k] = (
                points[:, : centre.size].clip(*geometry.limits) - centre
            ) @ problem.drifts[j]
    return (
        np.where(is_logarithm(problem), drift.clip(-GREATEST_DRIFT, GREATEST_DRIFT), drift)
        if drift.any()
        else drift
    )


class _Moves(NamedTuple):
    status: Ints
    coef: Floats
    radius: Floats
    n_eff: Floats
    inverse: Floats
    moves: Floats


def _response(problem: Problem, k: int, points: Floats) -> Floats:
    """Return how a term's coefficients move with each shared value, by finite differences."""
    part, shared = problem.parts[k], problem.shared
    shape = part.basis.owner.size, len(problem.shared_terms)
    is_coupled = shared and shared.status == OK and shared.coupled
    if not (changes := felt_nudges(problem, k) if is_coupled else {}):
        return np.zeros((len(points), *shape))
    moved = {position: nudged(problem, position, c).part(k) for position, c in changes.items()}

    def compute(at: Floats) -> _Moves:
        fit, groups = sound_fit(part, at)
        moves = np.zeros((len(at), *shape))
        for own, targets in groups:
            # One Newton step stays at this maximum, where a new search might find another.
            step = Job(STEP, fit.coef[targets])
            here = solve(own, at[targets], step).coef
            for position, change in changes.items():
                coef = solve(replace(moved[position], term=own.term), at[targets], step).coef
                moves[targets, :, position] = np.nan_to_num(coef - here) / change
        return _Moves(*fit[:4], fit.inverse, moves)

    return at_many(part, points, compute, part.levels)[0].moves


def _mixing(problem: Problem, k: int, points: Floats, chosen: Ints) -> Floats:
    """Return the map from each term's own error to its whole error, for the k-th and the first.

    The location takes up part of any error in a scale that is correlated with it, which leaves
    less to tell of the scale. Both follow from their joint Hessian in the scale's window.
    """
    mixing = np.tile(np.eye(chosen.size), (len(points), 1, 1))
    first, later, owners = problem.local[0], problem.local[k], problem.basis.owner[chosen]
    if len(first.predictors) + len(later.predictors) > 2 or problem.likelihood.family.cornered:
        return mixing
    pair, part = (*first.predictors, *later.predictors), problem.parts[k]
    own_values = problem.at_rows[pair[1]][problem.geometry.order]
    offsets = {**part.rows.offsets, pair[1]: own_values + part.rows.offsets.get(pair[1], 0.0)}
    term = Local(pair, (0, 0), later.smoothing)
    both = LocalProblem(replace(part.rows, offsets=offsets), term, part.fixed, exact=part.exact)

    def compute(at: Floats) -> Solution:
        return solve(both, at, Job(EVALUATE, np.zeros((len(at), 2)), chosen=both.levels))

    inverse = at_many(both, points, compute, both.levels)[0].inverse
    slope = np.nan_to_num(inverse[:, 0, 1] / inverse[:, 1, 1])
    unexplained = np.nan_to_num(1 - slope * inverse[:, 0, 1] / inverse[:, 0, 0], nan=1.0)
    inflation = np.sqrt(1 / unexplained.clip(1 / GREATEST_INFLATION, 1))
    own = np.flatnonzero(owners == pair[1])
    mixing[:, own, own] = inflation[:, None]
    intercepts = np.flatnonzero(np.isin(chosen, problem.basis.starts[list(pair)]))
    if intercepts.size == 2 and problem.likelihood.limits[pair[1]] == np.inf:
        mixing[:, intercepts[0], intercepts[1]] = slope * inflation
    return mixing
