"""A fit's free variables and Potentials: its shared values, its smooth at the nodes, its targets.

They come in that order, each given those before. Only the profile likelihood informs the user's
variables, so no row does so twice.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.status import OK
from locallik_pm.bayes.calibration import Part
from locallik_pm.bayes.names import Names
from locallik_pm.bayes.noise import Noise
from locallik_pm.bayes.objective import is_possible, log_prior, objective
from locallik_pm.bayes.parameters import is_valid, predictors
from locallik_pm.bayes.profile import ProfileGraph
from locallik_pm.bayes.spread import Spread
from locallik_pm.graphs.ops import Tensor
from locallik_pm.problems.problem import Problem


def add_shared(names: Names, spread: Spread, profile: ProfileGraph | None) -> Tensor:
    """Add the shared values and the profile likelihood, where there are any. Return the values."""
    problem, around = spread.problem, spread.around_shared
    if not (profile and around):
        if profile:
            pm.Potential(names("profile"), profile.log_likelihood({}))
        return pt.full(len(problem.shared_terms), np.nan, dtype="float64")
    dims = names.dims(shared_value=names.entries(problem, problem.levels[:0]))
    free = around.free([Part(names("shared"), np.arange(around.centre.size), dims)])
    pm.Potential(names("profile"), around.potential(free, profile.of_shared))
    return around.bent(free.values, free.deviation)[0]


def add_nodes(names: Names, spread: Spread, shift: Tensor) -> tuple[Tensor, Noise]:
    """Add the nodes' levels around a `shift`. Return their change from the fit, and the noise."""
    problem, centre = spread.problem, spread.at_nodes(spread.centre)
    assert spread.nodes is not None
    levels = names.entries(problem, problem.levels)[: problem.levels.size]
    dims = names.dims(**names.nodes(spread.nodes.rows), level=levels)
    loadings = np.concatenate(spread.at_nodes(spread.loadings))[None]
    values, noise = Noise.unknown(loadings).variable(names("nodes"), centre + shift, loadings, dims)
    return values - centre, noise


def parts_of(names: Names, problem: Problem, good: Ints, coef: Mapping[str, Tensor]) -> list[Part]:
    """Return each local parameter's coefficients at the `good` targets, some perhaps the user's."""
    return [
        Part(
            names(f"{block.name}_coef"),
            np.flatnonzero(np.isin(problem.basis.owner, block.predictors)),
            names.dims(**names.targets(good), **names.labels.term_axes(problem, block, False)),
            coef[block.name][good] if block.name in coef else None,
        )
        for block in problem.local_blocks
    ]


def among_all(values: Tensor, good: Ints, count: int) -> Tensor:
    """Put the values at the `good` targets among NaN at the others."""
    if good.size == count:
        return values
    return pt.full((count, values.shape[1]), np.nan, dtype="float64")[good].set(values)


def add_targets(
    names: Names,
    spread: Spread,
    shift: Tensor,
    noise: Noise | None = None,
    coef: Mapping[str, Tensor] = {},
    data: Mapping[str, Tensor] = {},
) -> Tensor:
    """Add the coefficients around a `shift`, and their Potential. Return them: NaN if failed.

    `coef` holds the user's own, and `data` any tensors in place of known parameters.
    """
    problem, points, total = spread.problem, spread.targets, pt.zeros(())
    given = [j for b in problem.local_blocks if b.name in coef for j in b.predictors]
    owners = np.where(np.isin(problem.basis.owner, given), -1, problem.basis.owner)
    local = partial(_log_posterior, problem, owners, data)
    good = (
        np.flatnonzero(spread.status == OK) if spread.calibrate or owners.max() >= 0 else owners[:0]
    )
    values = pt.full((len(points), owners.size), np.nan, dtype="float64")
    if good.size:
        around = spread.around(good, owners)
        free = around.free(parts_of(names, problem, good, coef), shift[good], noise)
        centre = around.centre if spread.calibrate else None
        walled = spread.calibrate and problem.likelihood.is_constrained
        test = partial(is_possible, problem, points[good]) if walled else None
        total += around.potential(free, partial(local, points[good], centre), test)
        values = among_all(around.bent(free.values, free.deviation), good, len(points))
    if owners.max() < 0:  # The user's priors stand in where there is no maximum.
        values = pt.concatenate([coef[block.name] for block in problem.local_blocks], axis=1)
        if (rest := np.setdiff1d(range(len(points)), good)).size:
            total += local(points[rest], None, (values - shift)[rest]).sum()
    pm.Potential(names.name, total)
    return values


def _log_posterior(
    problem: Problem,
    owners: Ints,
    data: Mapping[str, Tensor],
    points: Floats,
    centre: Floats | None,
    coef: Tensor,
) -> Tensor:
    likelihood, observations = problem.likelihood, problem.observations
    each = objective(problem, points, coef, data, centre) + log_prior(
        problem.statement.prior, coef, owners
    )
    if not likelihood.conditions or len(observations.regressors):
        return each
    shared = problem.shared.values if problem.shared else np.empty(0)
    eta = predictors(problem, coef[:, problem.levels], shared[None])
    return pt.where(is_valid(likelihood, eta, observations.typical_known), each, -np.inf)
