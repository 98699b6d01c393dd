"""A smooth stand-in for a quantile's loss, whose own curvature lies in a handful of rows.

It is the normal likelihood of the working response that Fisher scoring would use. The density at
the quantile comes from the spacing of the residuals, as in Hall and Sheather (1988).
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from locallik_pm.base.status import OK
from locallik_pm.families.catalogue import built_in
from locallik_pm.families.continuous import ROUNDING
from locallik_pm.families.likelihood import likelihood_for
from locallik_pm.families.links import IDENTITY
from locallik_pm.fitting.leave_out import fit_rows
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.terms import Local

LEAST_VARIANCE = 0.5  # Of q (1 - q), which a few rows beyond an extreme quantile can understate.


def has_corner(problem: LocalProblem) -> bool:
    """Tell whether a term holds a quantile, on its own scale."""
    likelihood = problem.likelihood
    return (
        likelihood.family.cornered
        and likelihood.blocks[0].link == "identity"
        and 0 in problem.term.predictors
        and not likelihood.bounds
    )


def smooth_stand_in(problem: LocalProblem) -> LocalProblem | None:
    """Return the problem of the location alone, with the same variance and a smooth likelihood."""
    observations, fits = problem.observations, fit_rows(problem, leave_out=False)
    rows = np.flatnonzero(fits.status == OK)
    if not rows.size:
        return None
    eta = np.where(np.isnan(fits.eta), np.median(fits.eta[:, rows], axis=1)[:, None], fits.eta)
    _, scale, q = problem.likelihood.function(problem.likelihood.values)(*eta, *observations.known)
    score = observations.evaluate(eta)[1]
    weight, level = observations.weights.each[rows], float(np.mean(q))
    residuals = ((observations.data[0] - eta[0]) / scale)[rows]
    reach = _bandwidth(level, observations.weights.count)
    ends = np.clip([level - reach, level + reach], 0, 1)
    spacing = np.ptp(np.quantile(residuals, ends, weights=weight, method="inverted_cdf"))
    # Among ties the spacing vanishes, but the rounded corner is only so sharp.
    density = np.ptp(ends) / max(spacing, 4 * ROUNDING * np.ptp(ends))
    variance = np.average((score * scale)[rows] ** 2, weights=weight)
    variance = max(variance, LEAST_VARIANCE * level * (1 - level))
    normal = likelihood_for(built_in("normal"), (IDENTITY,), ("sigma",), ())
    data = [eta[0] + score * scale**2 / density, scale * np.sqrt(variance) / density]
    offsets = {j: offset for j, offset in problem.rows.offsets.items() if j == 0}
    working = replace(observations, likelihood=normal, data=data)
    arranged = replace(problem.rows, observations=working, offsets=offsets)
    return LocalProblem(
        arranged,
        location_term(problem.term),
        exact=problem.exact,
        correlations=problem.correlations,
    )


def location_term(term: Local) -> Local:
    """Return a term's first predictor alone, under a likelihood that is taken to be right."""
    return replace(term.of([0]), dispersion=None)


def _bandwidth(q: float, rows: int) -> float:
    z, confidence = ndtri(q), ndtri(0.975)
    shape = 1.5 * np.exp(-(z**2)) / (2 * np.pi) / (2 * z**2 + 1)
    return float((confidence**2 * shape / rows) ** (1 / 3))
