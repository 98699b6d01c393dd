"""The PyMC term with the user's own tensors in it, and its variables under their names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from locallik_pm.base.messages import choose
from locallik_pm.base.status import warn_of_failures
from locallik_pm.bayes import potential
from locallik_pm.bayes.fitted import add_common_term, add_fitted_terms
from locallik_pm.engine.run import window_size
from locallik_pm.fitting.backfit import backfit
from locallik_pm.fitting.estimate import estimate
from locallik_pm.graphs.ops import Tensor
from locallik_pm.inputs.parameters import read_prior
from locallik_pm.inputs.specification import Specification, with_known
from locallik_pm.inputs.targets import read_targets
from locallik_pm.problems.problem import Problem
from locallik_pm.problems.terms import Linear
from locallik_pm.results.labels import Labels
from locallik_pm.results.state import State
from locallik_pm.tuning.search import with_span


def _sort_known(
    specification: Specification, known: Any
) -> tuple[dict[str, Any], dict[str, Tensor], dict[str, Tensor]]:
    """Return the present values of `known`, its tensors of data, and its random tensors."""
    if not isinstance(known, Mapping):
        raise TypeError('known must be a dict such as {"sigma": sigma}')
    family, variables = specification.likelihood.family, set(pm.modelcontext(None).basic_RVs)
    values, data, random = {}, {}, {}
    for given, value in known.items():
        name = choose(given, family.by_name, "parameter in known")
        if not isinstance(value, pt.TensorVariable):
            values[name] = value
            continue
        if value.ndim > 1 or (value.ndim and int(value.shape.eval()[0]) != specification.size):
            raise ValueError(
                f"known[{given!r}] must be one value, or one for each of the "
                f"{specification.size} rows"
            )
        by_row = value[np.arange(specification.size)[specification.used]] if value.ndim else value
        if variables.isdisjoint(ancestors([value])):
            values[name], data[name] = value.eval(), by_row
        else:
            random[name] = by_row
    return values, data, random


def _read_coef(problem: Problem, coef: Any, count: int) -> dict[int, Tensor]:
    blocks = {b.name: b for b in problem.likelihood.blocks if b.predictors[0] in problem.degrees}
    if coef is not None and not isinstance(coef, Mapping):
        if len(blocks) > 1:
            raise ValueError(f"coef must be a dict with entries for any of {list(blocks)}")
        coef = dict.fromkeys(blocks, coef)
    tensors: dict[int, Tensor] = {}
    for given, value in (coef or {}).items():
        block = blocks[choose(given, blocks, "local parameter in coef")]
        tensor = pt.as_tensor(value)
        terms = int((problem.basis.owner == block.predictors[0]).sum())
        shape = (count, len(block.predictors), terms) if block.vector else (count, terms)
        found = tuple(map(int, tensor.shape.eval()))
        if found not in (shape, shape[1:]) and not (
            terms == 1 and not block.vector and found in ((), (count,))
        ):
            raise ValueError(
                f"coef[{given!r}] has shape {found}, but it needs {shape}: targets, then terms"
            )
        full = pt.broadcast_to(
            tensor[:, None] if found == (count,) and terms == 1 else tensor, shape
        )
        tensors |= {j: full[:, k] if block.vector else full for k, j in enumerate(block.predictors)}
    return tensors


def _refuse_unused_prior(problem: Problem, coef: Any, prior: Any) -> None:
    """Raise if the prior is meant for coefficients that the user supplies, with their own."""
    if coef is None:
        return
    blocks, family = problem.likelihood.blocks, problem.likelihood.family

    def named(given: Any, every: set[str]) -> set[str]:
        if not isinstance(given, Mapping):
            return every
        return {choose(name, family.by_name, "parameter") for name in given}

    own = named(coef, {b.name for b in blocks if b.predictors[0] in problem.degrees})
    meant = named(prior, {block.name for block in blocks})
    if meant & own if isinstance(prior, Mapping) else meant <= own:
        raise ValueError(
            f"prior cannot apply to {', '.join(sorted(meant & own))}, as coef holds your own "
            "coefficients; give those their prior where you create them"
        )


def _restated(state: State, known: Mapping[str, Any], common: list[str]) -> State:
    """Return the model with more parameters known or shared, and the rest in the same windows."""
    if not (known or common):
        return state
    specification = with_known(state.specification, known, common)
    blocks = {block.name: block.predictors for block in state.specification.likelihood.blocks}
    renumbered = {
        old: new
        for block in specification.likelihood.blocks
        for old, new in zip(blocks[block.name], block.predictors, strict=True)
        if new in specification.plan.degrees
    }
    local = []
    for term in state.problem.local:
        if kept := [k for k, j in enumerate(term.predictors) if j in renumbered]:
            own = term.of(kept)
            local.append(replace(own, predictors=tuple(renumbered[j] for j in own.predictors)))
    # If only constants are left, one of them takes the place of the location.
    local = local or [with_span(specification.plan.first_candidate(), np.inf, 0)]
    return State(specification, backfit(Problem(specification.statement, tuple(local))).choices)


def _with_users_degrees(state: State, coef: Any) -> State:
    """Return the model with the default degree for any `coef` that is shaped for that one."""
    plan, blocks = state.specification.plan, state.specification.unshared
    named = coef if isinstance(coef, Mapping) else dict.fromkeys(list(blocks)[:1], coef)
    for given, value in named.items() if coef is not None else ():
        j = blocks[choose(given, blocks, "local parameter in coef")]
        terms, shape = (state.problem.basis.owner == j).sum(), pt.as_tensor(value).shape.eval()
        suits = terms and (
            shape[-1] == terms if len(shape) > 1 else terms == 1 or [*shape] == [terms]
        )
        if not suits and j in plan.open_degrees and state.problem.degrees.get(j) != plan.degrees[j]:
            state = state.with_degree(j, plan.degrees[j])
    return state


def add_to_model(
    state: State, name: str, at: Any, prior: Any, coef: Any, known: Any, calibrate: bool
) -> dict[str, Tensor]:
    """Do the work of `LocalLikelihood.potential`."""
    if (model := pm.Model.get_context(error_if_none=False)) is None:
        raise TypeError(
            "potential adds to a PyMC model; call it inside `with pm.Model():`, or use to_pymc"
        )
    if model.name_for(name) in model.named_vars:
        raise ValueError(f"name {name!r} is already in the model; give each term a name of its own")
    state = state.in_memory("potential")
    labels = Labels(state.specification, read_targets(state.specification, at)[0])
    points = state.specification.covariates.points(labels.columns)
    values, data, random = _sort_known(state.specification, known or {})
    problem = _with_users_degrees(_restated(state, values, list(random)), coef).problem
    if prior is not None:
        _refuse_unused_prior(problem, coef, prior)
        statement = replace(problem.statement, prior=read_prior(problem.likelihood, prior))
        problem = backfit(replace(problem, statement=statement))
    supplied = potential.Supplied(_read_coef(problem, coef, len(points)), data, random)
    for part in problem.parts:
        targets = problem.geometry.targets(points, part.smoothing)
        potential.check_term(part, len(points), window_size(part, targets))
    if set(problem.basis.owner) <= set(supplied.coef):
        local = potential.add_local_term(name, problem, points, None, supplied)
        shared = add_common_term(name, problem, supplied, calibrate)
    else:
        local, shared, status = add_fitted_terms(
            name, estimate(problem, points), supplied, calibrate, joint=True
        )
        warn_of_failures(status)
    eta = potential.predictors(problem, local, shared)
    likelihood, tensors = problem.likelihood, {**supplied.known, **supplied.random}
    known = dict(zip(likelihood.known, problem.observations.known, strict=True)) | tensors
    entries = potential.parameters(
        problem, eta, [np.nan if known[key].ndim else known[key] for key in likelihood.known]
    )
    entries |= {
        key: [pt.full(len(points), value)]
        for key, value in supplied.random.items()
        if not value.ndim
    }

    def register(label: str, value: Tensor, axes: dict[str, Any]) -> Tensor:
        axes = {
            model.name_for(f"{name}_{dim}"): list(ticks)
            for dim, ticks in ({"target": range(len(points))} | axes).items()
        }
        model.add_coords(axes)
        return pm.Deterministic(
            f"{name}_{label}", value.reshape([len(t) for t in axes.values()]), dims=list(axes)
        )

    for block in likelihood.blocks:
        if (columns := np.flatnonzero(np.isin(problem.basis.owner, block.predictors))).size:
            register(
                f"{block.name}_coef", local[:, columns], labels.term_axes(problem, block, False)
            )
        elif (
            block.name in state.specification.unshared and block.name not in random
        ):  # It was chosen to be constant.
            cells = pt.stack([eta[j] for j in block.predictors], axis=1)
            register(f"{block.name}_coef", cells, labels.term_axes(problem, block))
    for term, value in zip(problem.shared_terms, shared, strict=True):
        if isinstance(term, Linear):
            regressor = state.specification.regressors[term.regressor]
            pm.Deterministic(f"{name}_{regressor}", pt.as_tensor(value))
    return {
        key: register(key, pt.stack(cells, axis=1), labels.parameter_axes(key))
        for key, cells in entries.items()
        if key not in known or not known[key].ndim
    }
