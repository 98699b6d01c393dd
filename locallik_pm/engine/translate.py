"""From a problem to the records that compiled code reads."""

from functools import lru_cache
from typing import Any

import numpy as np

from locallik_pm.engine.start import starting_point
from locallik_pm.engine.state import Model, Penalty
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.families.prior import Prior, Shape
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.basis import make_basis

WARM_ROWS = 15.0  # For each coefficient, where the objective may not be concave.


def model_of(problem: Problem) -> Model:
    """Return the likelihood, its data and a start."""
    observations, basis = problem.observations, problem.basis
    function, count = problem.likelihood.rows.function, len(problem.degrees)
    columns = function.inputs - count
    places = {j: columns + k for k, j in enumerate(observations.offsets)}
    eta, unit = starting_point(problem)
    norm = observations.norms[basis.regressor]
    structure = _structure(problem.likelihood, problem.basis_shape)
    return Model(
        address=function.address,
        columns=columns,
        table=observations.table,
        offset=np.array([places.get(j, -1) for j in range(count)]),
        base=np.array([problem.fixed.get(j, 0.0) for j in range(count)], float),
        regressors=columns + len(places),
        basis=basis,
        start=np.where(structure["stage"] % 2, 0.0, eta[basis.owner]),
        unit=unit[basis.owner] / norm,
        norm=norm,
        **structure,
    )


@lru_cache(maxsize=256)
def _structure(likelihood: Likelihood, shape: tuple[Any, ...]) -> dict[str, Any]:
    """Return the fields of a `Model` that do not depend on the data."""
    basis, degrees = make_basis(*shape), shape[1]
    level = (basis.parent < 0) & (basis.regressor < 0)
    blocks = [block for block in likelihood.blocks if degrees[block.predictors[0]] >= 0]
    ends = [block.predictors.stop for block in likelihood.blocks]
    concave = len(blocks) == 1 or likelihood.links is None
    warm_rows = 0.0 if concave else WARM_ROWS * basis.owner.size
    return {
        "capped": likelihood.unit_free[basis.owner],
        "stage": 2 * (basis.owner >= blocks[0].predictors.stop) + ~level,
        "group": np.searchsorted(ends, basis.owner, "right") * (likelihood.links is not None),
        "constrained": bool(likelihood.conditions),
        "warm_rows": warm_rows if likelihood.family.unimodal else np.inf,
    }


def penalty_of(problem: Problem) -> Penalty:
    """Return the prior and the ridge."""
    prior = problem.prior
    present, *shapes = _prior_by_coefficient(prior, problem.basis_shape)
    address = prior.rows.address if prior else 0
    return Penalty(address, present | (problem.ridge > 0), problem.ridge, *shapes)


@lru_cache(maxsize=256)
def _prior_by_coefficient(prior: Prior | None, shape: tuple[Any, ...]) -> tuple[Any, ...]:
    owner, count = make_basis(*shape).owner, len(shape[1])
    present = np.array([bool(prior and prior.densities[j] is not None) for j in owner])
    return present, *np.array(prior.shapes if prior else [Shape()] * count)[owner].T.copy()
