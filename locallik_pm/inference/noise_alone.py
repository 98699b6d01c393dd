"""A forest's scales, for the noise alone.

They are first fitted to the residuals of rows that were left out, which hold the location's error
too. Bands and `predictive` add that error themselves, so the residuals are shrunk by its share.
"""

from dataclasses import replace

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.status import OK
from locallik_pm.engine.run import Job
from locallik_pm.fitting.fallback import solve_soundly
from locallik_pm.inference.covariance import term_uncertainty
from locallik_pm.inference.gaussian import Gaussian
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.problem import Problem
from locallik_pm.tuning.forest import at_rows_of, settled
from locallik_pm.tuning.growing import standardised

MEASURED = 150  # Rows at which the error is measured.
TYPICAL = 0.55  # The mean squared error, as a share of the variance behind a band.
HALVINGS = 4  # Of a move that overshoots y, as where a score does not grow with the residual.
TIED = 1e-9  # Squared distances this close are equal.
LEAST_NOISE = 0.4  # The share of a residual's variance that is always taken to be noise.


def for_noise_alone(problem: Problem) -> Problem:
    """Return the problem with the location at each row moved part of the way to that row's y."""
    likelihood, part = problem.likelihood, problem.parts[0]
    has_scale = part.term.predictors == (0,) and len(likelihood.eta) > 1
    if not has_scale or (problem.shared and problem.shared.status != OK):
        return problem
    eta, geometry = at_rows_of(problem), problem.geometry
    with np.errstate(all="ignore"):
        [score], [[information]] = problem.observations.derivatives(eta, [0])
    ranked = np.argsort(eta[0][geometry.order], stable=True)
    rows = ranked[np.linspace(0, ranked.size - 1, min(MEASURED, ranked.size)).astype(int)]
    points, level = _beside(part, rows), part.levels[:1]
    fit = solve_soundly(part, points, Job(chosen=part.levels))[0]
    variance = term_uncertainty(part, points, fit, level, "default", False).covariance[:, 0, 0]
    # A row's own curvature may be 0 or negative, so it counts as the mean where that is more.
    [usual] = problem.observations.score_moments(eta, [0], slice(None))[1]
    is_curved = information.min() > 0 and not likelihood.family.cornered
    steady = information if is_curved else np.maximum(information, usual)
    share = np.nanmedian(variance * steady[geometry.order[rows]]) / (part.term.dispersion or 1.0)
    kept = np.sqrt(np.clip(1 - np.nan_to_num(share), LEAST_NOISE, 1))
    move = np.nan_to_num((1 - kept) * score / steady)
    move = move.clip(-1, 1) if likelihood.unit_free[0] else move
    with np.errstate(all="ignore"):
        for left in reversed(range(HALVINGS)):
            after = problem.observations.evaluate(np.r_[[eta[0] + move], eta[1:]])[1]
            move = np.where(after * score > 0, move, move / 2 * (left > 0))
    return settled(problem, {**problem.at_rows, 0: problem.at_rows[0] + move}, problem)


def on_average(gaussian: Gaussian) -> Gaussian:
    """Return the errors for a new y. A forest's bands are wider, to cover its worst bias."""
    if not gaussian.problem.local[0].smoothing.forest:
        return gaussian
    covariance = gaussian.uncertainty.covariance * TYPICAL
    return replace(gaussian, uncertainty=gaussian.uncertainty._replace(covariance=covariance))


def _beside(part: LocalProblem, rows: Ints) -> Floats:
    """Return points halfway to each row's nearest stranger, as new ones would lie."""
    geometry, dependence = part.geometry, part.rows.dependence
    groups = None if dependence is None else dependence.groups
    z, points = standardised(geometry), geometry.points[rows]
    lengths = (z**2).sum(axis=0)
    for point, row in zip(points, rows, strict=True):
        distances = lengths - 2 * z[:, row] @ z
        distances[row if groups is None else groups == groups[row]] = np.inf
        nearest = geometry.columns[:, distances <= distances.min() + TIED]
        point[: len(z)] = (point[: len(z)] + nearest.mean(axis=1)) / 2
    return points
