"""Calibrating the PyMC term with the engine's fit, and naming its variables."""

from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt

from locallik_pm.base.arrays import Ints
from locallik_pm.base.status import NOT_CONVERGED, OK
from locallik_pm.bayes.potential import Calibration, Supplied, add_local_term, add_shared_term
from locallik_pm.fitting.assessment import Assessment
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.fitting.shared import telling_rows
from locallik_pm.graphs.ops import Tensor
from locallik_pm.inference.covariance import uncertainty_of
from locallik_pm.problems.problem import Problem


def add_fitted_term(
    name: str, estimate: Estimate, supplied: Supplied, calibrate: bool
) -> tuple[Tensor, Ints]:
    """Add the Potential around a fit. Return all targets' coefficients, and their statuses.

    A target that failed has no maximum to sample around, so its coefficients are NaN.
    """
    problem = estimate.problem
    own = np.flatnonzero(~np.isin(problem.basis.owner, list(supplied.coef)))
    adjusted = calibrate and not supplied.coef
    uncertainty = uncertainty_of(estimate, own, "default" if adjusted else "model")
    covariance = uncertainty.covariance if adjusted else uncertainty.inverse
    status = np.where(
        (uncertainty.status == OK) & np.isnan(covariance).any(axis=(1, 2)),
        NOT_CONVERGED,
        uncertainty.status,
    )
    good = np.flatnonzero(status == OK)
    coef = pt.full(estimate.coef.shape, np.nan, dtype="float64")
    if not good.size:
        return coef, status
    around = Calibration(estimate.coef[good][:, own], uncertainty.inverse[good], covariance[good])
    supplied = replace(supplied, coef={j: tensor[good] for j, tensor in supplied.coef.items()})
    fitted = add_local_term(name, problem, estimate.points[good], around, supplied)
    return (fitted if good.size == status.size else coef[good].set(fitted)), status


def add_common_term(
    name: str, problem: Problem, supplied: Supplied, calibrate: bool
) -> dict[int, Any]:
    """Add the Potential of whatever all targets share, and return the shared predictors."""
    if not (problem.shared or supplied.random) or (problem.shared and problem.shared.status != OK):
        return dict(problem.fixed)
    fits = Assessment(problem).left_out
    rows = telling_rows(problem.observations, fits)
    return problem.fixed | add_shared_term(name, problem, rows, fits.eta, supplied, calibrate)
