"""A term's results, as Deterministics under their names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from locallik_pm.base.arrays import Mask
from locallik_pm.bayes.names import Names
from locallik_pm.bayes.noise import Noise
from locallik_pm.bayes.parameters import kept_valid, parameters, predictors
from locallik_pm.bayes.spread import Spread
from locallik_pm.families.likelihood import Block
from locallik_pm.graphs.ops import Tensor
from locallik_pm.problems.problem import Problem

OWN_SUFFIXES = ("y", "y_cancelled", "nodes", "shared", "profile")


def add_constants(
    names: Names, spread: Spread, shared: Tensor, noise: Noise | None = None
) -> Tensor:
    """Return the shared values at each target, shaped (target, value).

    A parameter that we left constant may yet drift with x, as its band allows. It gets `_coef`.
    """
    problem, count = spread.problem, len(spread.targets)
    values, drift = pt.broadcast_to(shared, (count, len(problem.shared_terms))), spread.drift
    noise = noise or Noise.unknown(np.empty((1, 0, 1)))
    for block, places in left_constant(names, problem):
        dims = names.dims(**names.targets(), **names.labels.term_axes(problem, block))
        loadings = drift[:, places].reshape(1, -1, 1)
        own, noise = noise.variable(names(f"{block.name}_coef"), values[:, places], loadings, dims)
        values = values[:, places].set(own.reshape((count, len(places))))
    return values


def left_constant(names: Names, problem: Problem) -> list[tuple[Block, list[int]]]:
    """List the parameters that we left constant, with their places among the shared values."""
    return [
        (block, [problem.constants.index(j) for j in block.predictors])
        for block in problem.likelihood.blocks
        if block.name in names.labels.specification.unshared and block not in problem.local_blocks
    ]


def add_results(
    names: Names, spread: Spread, coef: Tensor, shared: Tensor, known: Sequence[Any], missing: Mask
) -> dict[str, Tensor]:
    """Add each parameter and each regressor's effect, and return the parameters.

    `shared` is shaped (target, value). Targets that are `missing` are NaN, and a known parameter
    that differs by row has no result.
    """
    problem, likelihood = spread.problem, spread.problem.likelihood
    by_row = [name for name, value in zip(likelihood.known, known, strict=True) if value.ndim]
    known = [np.nan if value.ndim else value for value in known]
    eta = predictors(problem, coef[:, problem.levels], shared)
    if likelihood.conditions:
        theta = spread.gaussian.take(slice(len(spread.targets))).centre
        centre = problem.from_theta(theta, np.arange(problem.basis.owner.size))
        eta = kept_valid(likelihood, centre, eta, known)
    _add_effects(names, problem, coef, shared)
    blank = np.where(missing, np.nan, 0.0)
    return add_parameters(names, parameters(likelihood, eta, known, blank), by_row)


def add_parameters(
    names: Names, values: dict[str, Tensor], skipped: list[str]
) -> dict[str, Tensor]:
    """Add the parameters at the targets as Deterministics, and return those."""
    return {
        name: pm.Deterministic(
            names(name),
            value,
            dims=names.dims(**names.targets(), **names.labels.parameter_axes(name)),
        )
        for name, value in values.items()
        if name not in skipped
    }


def _add_effects(names: Names, problem: Problem, coef: Tensor, shared: Tensor) -> None:
    first, regressors = problem.likelihood.blocks[0], problem.regressors_of(problem.levels)
    taken = {
        *OWN_SUFFIXES,
        *(n + end for n in problem.likelihood.family.by_name for end in ("", "_coef")),
    }
    for r, regressor in enumerate(names.labels.specification.regressors):
        name = names(regressor.replace("/", "_") + "_effect" * (regressor in taken))
        entries = np.flatnonzero(regressors == r)
        if r not in problem.statement.varying:
            pm.Deterministic(name, shared[0, entries[0] - problem.levels.size])
            continue
        dims = names.dims(**names.targets(), **names.labels.block_axes(first))
        pm.Deterministic(
            name, coef[:, problem.levels[entries if first.vector else entries[0]]], dims=dims
        )
