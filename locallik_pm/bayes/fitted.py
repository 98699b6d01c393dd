"""The Potentials of a whole fit, around the engine's estimate."""

from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt

from locallik_pm.base.arrays import Ints
from locallik_pm.base.status import NOT_CONVERGED, OK
from locallik_pm.bayes.calibration import Calibration
from locallik_pm.bayes.potential import Supplied, add_local_term, add_shared_term
from locallik_pm.fitting.backfit import profile_of
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.graphs.ops import Tensor
from locallik_pm.inference.gaussian import Gaussian
from locallik_pm.problems.problem import Problem


def add_fitted_terms(
    name: str, estimate: Estimate, supplied: Supplied, calibrate: bool, joint: bool
) -> tuple[Tensor, list[Any], Ints]:
    """Add the Potentials around a fit. Return the coefficients, the shared values and the statuses.

    A target that failed has no maximum to sample around, so its coefficients are NaN. Calibrated
    targets are correlated as their estimates are if `joint`, and otherwise independent.
    """
    problem, basis = estimate.problem, estimate.problem.basis
    own = np.flatnonzero(~np.isin(basis.owner, list(supplied.coef)))
    adjusted = calibrate and not supplied.coef
    joint = joint and adjusted and len(estimate.points) > 1
    gaussian = Gaussian.around(estimate, own, "default" if adjusted else "model", joint)
    uncertainty = gaussian.uncertainty
    covariance = uncertainty.covariance if adjusted else uncertainty.inverse
    unknown = (uncertainty.status == OK) & np.isnan(covariance).any(axis=(1, 2))
    status = np.where(unknown, NOT_CONVERGED, uncertainty.status)
    good = np.flatnonzero(status == OK)
    coef = pt.full(estimate.coef.shape, np.nan, dtype="float64")
    if good.size:
        limits = np.where(basis.parent < 0, problem.likelihood.limits[basis.owner], np.inf)[own]
        around = Calibration(
            estimate.coef[good][:, own], uncertainty.inverse[good], covariance[good], limits
        )
        if joint:
            around = replace(around, loadings=gaussian.take(good).local_loadings)
        given = replace(supplied, coef={j: tensor[good] for j, tensor in supplied.coef.items()})
        fitted = add_local_term(name, problem, estimate.points[good], around, given)
        coef = fitted if good.size == status.size else coef[good].set(fitted)
    shared = add_common_term(name, problem, supplied, calibrate)
    if problem.shared and uncertainty.response.any():
        change = pt.stack(shared) - problem.shared.values
        coef = coef[:, own].inc((uncertainty.response * change).sum(axis=2))
    return coef, shared, status


def add_common_term(name: str, problem: Problem, supplied: Supplied, calibrate: bool) -> list[Any]:
    """Add the Potential of whatever all targets share, and return the shared values."""
    if problem.shared and problem.shared.status != OK:
        return list(problem.shared.values)
    if not (problem.shared or supplied.random):
        return []
    return add_shared_term(name, problem, profile_of(problem), supplied, calibrate)
