"""From a problem to the records that compiled code reads."""

from functools import lru_cache
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.engine.start import blunt_base, is_searched, starting_point, starting_points
from locallik_pm.engine.state import Model, Penalty
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.families.prior import Landmarks, Prior
from locallik_pm.problems.local import LocalProblem
from locallik_pm.smoothing.basis import Basis, Shape, make_basis

PINNED = 1e7  # Times the information of all rows: it holds a coefficient at 0, and is no collapse.
WARM_ROWS = 15.0  # For each coefficient, where the objective may not be concave.


def model_of(problem: LocalProblem, best: Floats | None = None) -> Model:
    """Return the likelihood, its data and its starts: first the `best` constants, if known."""
    rows, basis = problem.rows, problem.basis
    likelihood, own = problem.likelihood, problem.term.predictors
    function = likelihood.rows_in(own) if 0 in own else problem.observations.function_in(own)
    count = len(likelihood.eta)
    columns = function.inputs - count
    places = {j: columns + k for k, j in enumerate(rows.offsets)}
    starts, unit = starting_points(problem, best), starting_point(problem)[1]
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
        starts=np.ascontiguousarray(np.where(_is_intercept(basis), starts[:, basis.owner], 0.0)),
        thorough=is_searched(problem) and best is None,
        unit=unit[basis.owner] / norm,
        norm=norm,
        **structure,
    )


def _is_intercept(basis: Basis) -> Mask:
    return (basis.parent < 0) & (basis.regressor < 0)


@lru_cache(maxsize=256)
def _structure(likelihood: Likelihood, shape: Shape) -> dict[str, Any]:
    """Return the fields of a `Model` that do not depend on the data."""
    basis, degrees, family = make_basis(shape), shape.degrees, likelihood.family
    blocks = [
        block
        for block in likelihood.blocks
        if any(degrees[j] is not None for j in block.predictors)
    ]
    ends = [block.predictors.stop for block in likelihood.blocks]
    concave = len(blocks) == 1 or likelihood.links is None
    warm_rows = 0.0 if concave else WARM_ROWS * basis.owner.size
    # A scale or a shape alone has one maximum, even where a robust location has several.
    single = family.unimodal or (degrees[0] is None and not family.rugged)
    # A fit from scratch frees the first parameter's intercept, the rest of it, then the others so.
    later, intercept = basis.owner >= blocks[0].predictors.stop, _is_intercept(basis)
    return {
        "capped": likelihood.unit_free[basis.owner],
        "stage": np.select([~later & intercept, ~later, intercept], [0, 1, 2], 3),
        "group": np.searchsorted(ends, basis.owner, "right") * (likelihood.links is not None),
        "constrained": likelihood.is_constrained,
        "warm_rows": warm_rows if single and (concave or not family.rugged) else np.inf,
        **dict(zip(("swap", "flip"), _exchange(likelihood, basis), strict=True)),
    }


def _exchange(likelihood: Likelihood, basis: Basis) -> tuple[Ints, Floats]:
    """Return each coefficient's partner in a mixture, and its factor: 0 if it has no partner."""
    owners, moved = basis.owner, {j for j, own in enumerate(likelihood.swap) if own != (j, 1.0)}
    if not moved or not moved <= set(owners):
        return np.empty(0, np.int64), np.empty(0)
    terms = list(map(tuple, np.c_[basis.regressor, basis.powers]))
    place = {key: c for c, key in enumerate(zip(owners, terms, strict=True))}
    partners = np.array([place.get((likelihood.swap[j][0], t), -1) for j, t in place], np.int64)
    return partners.clip(0), np.array([likelihood.swap[j][1] for j in owners]) * (partners >= 0)


def penalty_of(problem: LocalProblem) -> Penalty:
    """Return the prior, the ridge, and the bound on a shape that may be infinite."""
    prior = problem.prior
    present, *landmarks = _by_coefficient(problem.likelihood, prior, problem.shape)
    address = prior.rows.address if prior else 0
    ridge, basis = problem.ridge, problem.basis
    if problem.only_regressors:
        pinned = PINNED * problem.size / starting_point(problem)[1][basis.owner] ** 2
        ridge = np.where(basis.regressor < 0, pinned, ridge)
    return Penalty(address, present | (ridge > 0), ridge, *landmarks)


@lru_cache(maxsize=256)
def _by_coefficient(likelihood: Likelihood, prior: Prior | None, shape: Shape) -> tuple[Any, ...]:
    basis = make_basis(shape)
    present = np.array([bool(prior and prior.densities[j] is not None) for j in basis.owner])
    landmarks = prior.landmarks if prior else [Landmarks()] * len(shape.degrees)
    lower, upper, *rest = np.array(landmarks)[basis.owner].T.copy()
    limit = np.where(_is_intercept(basis), likelihood.limits[basis.owner], np.inf)
    floor = np.where(_is_intercept(basis), likelihood.floors[basis.owner], -np.inf)
    return present | (limit < np.inf), np.maximum(lower, floor), np.minimum(upper, limit), *rest
