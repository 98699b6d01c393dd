"""From a problem to the records that compiled code reads."""

from functools import lru_cache
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Mask
from locallik_pm.engine.start import blunt_base, starting_point
from locallik_pm.engine.state import Model, Penalty
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.families.prior import Landmarks, Prior
from locallik_pm.problems.local import LocalProblem
from locallik_pm.smoothing.basis import Basis, Shape, make_basis

WARM_ROWS = 15.0  # For each coefficient, where the objective may not be concave.


def model_of(problem: LocalProblem) -> Model:
    """Return the likelihood, its data and a start."""
    rows, basis = problem.rows, problem.basis
    function, count = problem.likelihood.rows.function, len(problem.likelihood.eta)
    columns = function.inputs - count
    places = {j: columns + k for k, j in enumerate(rows.offsets)}
    eta, unit = starting_point(problem)
    norm = rows.norms[basis.regressor]
    structure = _structure(problem.likelihood, problem.shape)
    base = np.array([problem.fixed.get(j, 0.0) for j in range(count)], float)
    return Model(
        address=function.address,
        columns=columns,
        table=rows.table,
        offset=np.array([places.get(j, -1) for j in range(count)]),
        base=base,
        blunt=blunt_base(problem, base),
        regressors=columns + len(places),
        basis=basis,
        start=np.where(_is_intercept(basis), eta[basis.owner], 0.0),
        unit=unit[basis.owner] / norm,
        norm=norm,
        **structure,
    )


def _is_intercept(basis: Basis) -> Mask:
    return (basis.parent < 0) & (basis.regressor < 0)


@lru_cache(maxsize=256)
def _structure(likelihood: Likelihood, shape: Shape) -> dict[str, Any]:
    """Return the fields of a `Model` that do not depend on the data."""
    basis, degrees = make_basis(shape), shape.degrees
    blocks = [block for block in likelihood.blocks if degrees[block.predictors[0]] is not None]
    ends = [block.predictors.stop for block in likelihood.blocks]
    concave = len(blocks) == 1 or likelihood.links is None
    warm_rows = 0.0 if concave else WARM_ROWS * basis.owner.size
    # A fit from scratch frees the first parameter's intercept, the rest of it, then the others so.
    later, intercept = basis.owner >= blocks[0].predictors.stop, _is_intercept(basis)
    return {
        "capped": likelihood.unit_free[basis.owner],
        "stage": np.select([~later & intercept, ~later, intercept], [0, 1, 2], 3),
        "group": np.searchsorted(ends, basis.owner, "right") * (likelihood.links is not None),
        "constrained": bool(likelihood.conditions),
        "warm_rows": warm_rows if likelihood.family.unimodal else np.inf,
    }


def penalty_of(problem: LocalProblem) -> Penalty:
    """Return the prior, the ridge, and the bound on a shape that may be infinite."""
    prior = problem.prior
    present, *landmarks = _by_coefficient(problem.likelihood, prior, problem.shape)
    address = prior.rows.address if prior else 0
    return Penalty(address, present | (problem.ridge > 0), problem.ridge, *landmarks)


@lru_cache(maxsize=256)
def _by_coefficient(likelihood: Likelihood, prior: Prior | None, shape: Shape) -> tuple[Any, ...]:
    basis = make_basis(shape)
    present = np.array([bool(prior and prior.densities[j] is not None) for j in basis.owner])
    landmarks = prior.landmarks if prior else [Landmarks()] * len(shape.degrees)
    lower, upper, *rest = np.array(landmarks)[basis.owner].T.copy()
    limit = np.where(_is_intercept(basis), likelihood.limits[basis.owner], np.inf)
    return present | (limit < np.inf), lower, np.minimum(upper, limit), *rest
