"""What the default covariance adds to a sandwich, and the limits that it keeps to."""

from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.matrices import outer
from locallik_pm.engine.driver import Solution
from locallik_pm.engine.run import Job, solve
from locallik_pm.fitting.fallback import FIRST_SHRINKAGE, FULL_SHRINKAGE, STRICT, has_fallen_back
from locallik_pm.fitting.robust import student_factor
from locallik_pm.inference.bias import dependent_ratio, richer_fit
from locallik_pm.problems.local import LocalProblem

# An estimate of bias is itself noisy, so its square counts by half, and the variance a tenth more.
# A slope has more bias: its square counts whole, with half the further variance of the richer fit.
INFLATION, LEVEL_BIAS, SLOPE_NOISE = 1.1, 0.5, 0.5
# A simple curve is chosen just where the estimate of its bias came out small. So it also gets this
# share of the richer fit's further variance, whose ratio to its own counts up to this.
DOUBT, GREATEST_RATIO = 0.4, 5.0
# A forest's richer fit misses what columns do together, so the bias that it shows counts for more.
FOREST_BIAS, FOREST_DOUBT = 1.5, 1.0
# A window's sandwich rests on about a quarter of its rows. The family's variance, scaled by the
# dispersion of all rows, counts as so many more, unless it is so many times as large.
TELLING_SHARE, TRUSTED_ROWS, GREATEST_EXCESS = 0.25, 30.0, 3.0
# One row can inflate a sandwich without end. The standard error of a log location, or of a log
# scale, is held to this, or to so many times the family's own if that is more.
WIDEST_LOCATION, WIDEST_SCALE, BEYOND_FAMILY = 1.25, 0.5, 1.25
TIED = 2  # Rows for each distinct x, from which a window may lack distinct values but not rows.
BEYOND_OWN_SCALE = 6.0  # A location fitted with its scale is held to so many times the family's.


def steadied(problem: LocalProblem, fit: Solution, plain: Floats, first: int) -> Floats:
    """Average a window's sandwich with the family's variance, by the rows that each rests on."""
    rows = TELLING_SHARE * fit.n_eff[:, None, None]
    if not problem.likelihood.unit_free[first]:
        # A wild row elsewhere inflates that variance, though for rare events it is rightly larger.
        most = GREATEST_EXCESS * (1 + 1 / rows) ** 2 * fit.covariance[:, :1, :1]
        plain = plain * np.fmin(most / plain[:, :1, :1], 1.0)
    return (rows * fit.covariance + TRUSTED_ROWS * plain) / (rows + TRUSTED_ROWS)


def with_allowance(
    problem: LocalProblem, points: Floats, fit: Solution, chosen: Ints, effects: Any, freedom: Any
) -> Solution:
    """Allow for bias in the covariance, and in the projections, whose last column it takes.

    On dependent rows, each variance has one of the design `effects`, and only so much `freedom`.
    """
    term, is_level = problem.term, problem.basis.parent[chosen] < 0
    simple = term.smoothing.span == np.inf or max(term.degrees) == 1 or has_fallen_back(term)
    doubt = DOUBT * (simple and term.guard is not None and 0 in term.predictors)
    doubt = FOREST_DOUBT if term.smoothing.forest and 0 in term.predictors else doubt
    is_dependent = np.ndim(effects) > 0
    project = bool(doubt and fit.projections.size and not is_dependent)
    richer = richer_fit(problem, points, fit, chosen, project)
    if is_dependent and (doubt or not is_level.all()):
        richer = richer._replace(ratio=dependent_ratio(problem, points, chosen, richer, effects))
    further = np.where(
        is_level,
        doubt * (np.minimum(richer.ratio, GREATEST_RATIO) - 1),
        SLOPE_NOISE * (richer.ratio - 1),
    )
    bias = richer.bias * np.sqrt(
        np.where(is_level, FOREST_BIAS if term.smoothing.forest else LEVEL_BIAS, 1.0)
    )
    inflation = np.maximum(np.where(is_level, INFLATION, 1.0), student_factor(freedom) ** 2)
    covariance = fit.covariance * outer(np.sqrt(inflation + further)) + outer(bias)
    projections = fit.projections + np.sqrt(doubt) * (richer.projections - fit.projections)
    own = (
        fit._replace(inverse=fit.inverse * outer(np.sqrt(effects * inflation)))
        if is_dependent
        else fit
    )
    covariance *= outer(_limiting_factors(problem, points, own, covariance, chosen))
    return fit._replace(covariance=covariance, projections=np.dstack([projections, bias]))


def _limiting_factors(
    problem: LocalProblem, points: Floats, fit: Solution, covariance: Floats, chosen: Ints
) -> Floats:
    """Return the factor on each coefficient that keeps its predictor's error within limits."""
    likelihood, term, owners = problem.likelihood, problem.term, problem.basis.owner[chosen]
    factors = np.ones(covariance.shape[:2])
    if likelihood.family.penalty or len(problem.observations.regressors):
        return factors
    for k in np.flatnonzero(np.isin(chosen, problem.levels) & np.isinf(likelihood.limits[owners])):
        j, error = owners[k], np.sqrt(covariance[:, k, k])
        is_location, least = j in likelihood.blocks[0].predictors, np.zeros(1)
        most, own = np.full(error.shape, np.inf), np.sqrt(fit.inverse[:, k, k])
        if likelihood.unit_free[j]:
            most = np.maximum(WIDEST_LOCATION if is_location else WIDEST_SCALE, BEYOND_FAMILY * own)
        elif is_location and likelihood.unit_free[list(term.predictors)].any():
            most = BEYOND_OWN_SCALE * own
        if term.guard and has_fallen_back(term) and is_location:
            least = _hidden_error(problem, points, chosen[k])
        with np.errstate(invalid="ignore", divide="ignore"):
            factors[:, owners == j] = np.nan_to_num(
                error.clip(least, most) / error, nan=1.0, posinf=1.0
            )[:, None]
    return factors


def _hidden_error(problem: LocalProblem, points: Floats, level: int) -> Floats:
    """Return the error that falling back hid at each point: about the guard's limit, as a rule.

    Among ties, a window also falls back for want of distinct x, however sure its level is. The
    fit with the slightest ridge then shows that error, except in a gap.
    """
    term, geometry = problem.term, problem.geometry
    assert term.guard is not None
    k = term.predictors.index(problem.basis.owner[level])
    noisiest = np.nan_to_num(term.guard.noisiest[k], posinf=0.0)
    hidden = np.full(len(points), STRICT * min(noisiest, term.guard.spread[k]))
    is_tied = TIED * len(geometry.distinct[0]) <= geometry.weights.count
    if not is_tied or term.shrinkage == FULL_SHRINKAGE:
        return hidden
    slight = problem.with_term(shrinkage=FIRST_SHRINKAGE)
    variance = solve(slight, points, Job(chosen=np.array([level]))).inverse[:, 0, 0]
    shown = np.sqrt(variance * (term.dispersion or 1.0))
    if (is_sure := shown < hidden).any():
        is_sure &= ~geometry.extrapolated(points)
    return np.where(is_sure, shown, hidden)
