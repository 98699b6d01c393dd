"""The user's own tensors, checked against the model, and the model at given values of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from locallik_pm.base.arrays import Floats
from locallik_pm.base.messages import choose
from locallik_pm.fitting.backfit import backfit
from locallik_pm.graphs.ops import Tensor
from locallik_pm.inputs.parameters import read_prior
from locallik_pm.inputs.specification import Specification, with_known
from locallik_pm.inputs.table import read_table
from locallik_pm.problems.problem import Problem
from locallik_pm.results.state import State
from locallik_pm.tuning.completion import completed
from locallik_pm.tuning.search import with_span

# A parameter's name; and for an offset, which of its polynomials, or else None if it is known.
type Key = tuple[str, int | None]


@dataclass(frozen=True)
class Supplied:
    """What the user gave for the rows: each one value, or one for each row of the table.

    Attributes
    ----------
    fixed : dict
        Plain values.
    data : dict
        Known parameters that hold no random variable. They enter the local terms directly.
    moving : dict
        The other tensors, which the smooth answers through the profile likelihood.
    """

    fixed: dict[Key, Any] = field(default_factory=dict)
    data: dict[str, Tensor] = field(default_factory=dict)
    moving: dict[Key, Tensor] = field(default_factory=dict)


def read_supplied(specification: Specification, known: Any, offset: Any) -> Supplied:
    """Check the arguments `known` and `offset`, and sort their entries."""
    if not isinstance(known, Mapping | None):
        raise TypeError('known must be a dict such as {"sigma": sigma}')
    family, supplied = specification.likelihood.family, Supplied()
    variables = set(pm.modelcontext(None).basic_RVs)
    for given, value in (known or {}).items():
        name = choose(given, family.by_name, "parameter in known")
        if not isinstance(value, pt.TensorVariable):
            supplied.fixed[name, None] = value
        elif variables.isdisjoint(ancestors([value])):
            supplied.data[name] = _by_row(specification, value, f"known[{given!r}]")
            supplied.fixed[name, None] = supplied.data[name].eval(mode="FAST_COMPILE")
        else:
            supplied.moving[name, None] = _by_row(specification, value, f"known[{given!r}]")
    taken = {name for name, _ in (*supplied.fixed, *supplied.moving)}
    blocks = {b.name: b for b in specification.likelihood.blocks if b.name not in taken}
    named = offset if isinstance(offset, Mapping) else dict.fromkeys(list(blocks)[:1], offset)
    for given, value in named.items() if offset is not None else ():
        block = blocks[choose(given, blocks, "estimated parameter in offset")]
        label = f"offset[{given!r}]" if named is offset else "offset"
        for k, column in enumerate(_columns(value, len(block.predictors) * block.vector, label)):
            if isinstance(column, pt.TensorVariable):
                supplied.moving[block.name, k] = _by_row(specification, column, label)
            else:
                paired = {"x": specification.table.index}
                table = read_table({label: column}, {}, size=specification.size, paired=paired)
                supplied.fixed[block.name, k] = table.values(label)
    return supplied


def _columns(value: Any, count: int, label: str) -> list[Any]:
    """Split the offset of a vector parameter, which has `count` polynomials, among those."""
    if not count:
        return [value]
    tensor = pt.as_tensor(value if isinstance(value, pt.TensorVariable) else np.asarray(value))
    if len(shape := _shape(tensor)) != 2 or shape[1] != count:
        raise ValueError(
            f"{label} has shape {shape}, but its parameter is a vector; give {count} values a row"
        )
    return [tensor[:, k] for k in range(count)]


def _shape(tensor: Tensor) -> tuple[int, ...]:
    static = tensor.type.shape
    return static if None not in static else tuple(map(int, tensor.shape.eval(mode="FAST_COMPILE")))


def _by_row(specification: Specification, tensor: Tensor, label: str) -> Tensor:
    """Return one value, or one for each row that `dropna` kept."""
    shape, kept, tensor = _shape(tensor), specification.table.rows, tensor.astype("float64")
    if shape in ((), (specification.size,)):
        return tensor
    if shape == (1,):
        return tensor[0]
    if len(shape) == 1 and kept is not None and shape[0] > kept[-1]:
        return tensor[kept]
    raise ValueError(
        f"{label} has shape {shape}, but it must be one value, or one for each of the "
        f"{specification.size} rows; index it by row, as in effect[group]"
    )


def restated(state: State, values: Mapping[Key, Any], search: bool) -> State:
    """Return the model with these offsets and known values; in new windows if it may `search`."""
    if not values:
        return state
    known = {name: value for (name, k), value in values.items() if k is None}
    specification = with_known(state.specification, known) if known else state.specification
    offsets = {
        position_of(specification, key): np.broadcast_to(value, specification.size)[
            specification.used
        ]
        for key, value in values.items()
        if key[1] is not None
    }
    specification = replace(specification, statement=specification.statement.shifted(offsets))
    if search or offsets or specification.options.formula or specification.plan.forest:
        return type(state)(specification)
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
    problem = backfit(Problem(specification.statement, tuple(local)))
    return State(specification, completed(problem, specification.plan).choices)


def position_of(specification: Specification, key: Key) -> int:
    """Return where a key stands in a row's state: its predictors, then its known parameters."""
    (name, k), likelihood = key, specification.likelihood
    if k is None:
        return len(likelihood.eta) + likelihood.known.index(name)
    return next(block.predictors[k] for block in likelihood.blocks if block.name == name)


def on_rows(specification: Specification, value: Tensor | Floats) -> Any:
    """Return the values of the rows that have weight."""
    every = not value.ndim or isinstance(specification.used, slice)
    return value if every else value[specification.used]


def read_coef(problem: Problem, coef: Any, count: int) -> dict[str, Tensor]:
    """Return the user's coefficients by parameter, shaped (target, coefficient)."""
    blocks = {block.name: block for block in problem.local_blocks}
    if coef is not None and not isinstance(coef, Mapping):
        if len(blocks) > 1:
            raise ValueError(f"coef must be a dict with entries for any of {list(blocks)}")
        coef = dict.fromkeys(blocks, coef)
    tensors = {}
    for given, value in (coef or {}).items():
        block = blocks[choose(given, blocks, "local parameter in coef")]
        tensor = pt.as_tensor(value).astype("float64")
        terms, found = int((problem.basis.owner == block.predictors[0]).sum()), _shape(tensor)
        shape = (count, len(block.predictors), terms) if block.vector else (count, terms)
        if found not in (shape, shape[1:]) and not (
            terms == 1 and not block.vector and found in ((), (count,))
        ):
            raise ValueError(
                f"coef[{given!r}] has shape {found}, but it needs {shape}: targets, then terms"
            )
        column = tensor[:, None] if found == (count,) and terms == 1 else tensor
        tensors[block.name] = pt.broadcast_to(column, shape).reshape((count, -1))
    return tensors


def with_users_degrees(state: State, coef: Any) -> State:
    """Return the model with the default degree for any `coef` that is shaped for that one."""
    plan, blocks = state.specification.plan, state.specification.unshared
    named = coef if isinstance(coef, Mapping) else dict.fromkeys(list(blocks)[:1], coef)
    for given, value in named.items() if coef is not None else ():
        j = blocks[choose(given, blocks, "local parameter in coef")]
        terms, shape = (state.problem.basis.owner == j).sum(), _shape(pt.as_tensor(value))
        suits = terms and (
            shape[-1] == terms if len(shape) > 1 else terms == 1 or shape == (terms,)
        )
        if not suits and j in plan.open_degrees and state.problem.degrees.get(j) != plan.degrees[j]:
            state = state.with_degree(j, plan.degrees[j])
    return state


def with_prior(state: State, prior: Any, coef: Any) -> State:
    """Return the model with another prior, in the same windows."""
    if prior is None:
        return state
    problem = state.problem
    if coef is not None:
        _refuse_unused_prior(problem, coef, prior)
    statement = replace(problem.statement, prior=read_prior(problem.likelihood, prior))
    choices = backfit(replace(problem, statement=statement)).choices
    return State(replace(state.specification, statement=statement), choices)


def _refuse_unused_prior(problem: Problem, coef: Any, prior: Any) -> None:
    """Raise if the prior is meant for coefficients that the user supplies, with their own."""
    blocks, family = problem.likelihood.blocks, problem.likelihood.family

    def named(given: Any, every: set[str]) -> set[str]:
        if not isinstance(given, Mapping):
            return every
        return {choose(name, family.by_name, "parameter") for name in given}

    own = named(coef, {block.name for block in problem.local_blocks})
    meant = named(prior, {block.name for block in blocks})
    if meant & own if isinstance(prior, Mapping) else meant <= own:
        raise ValueError(
            f"prior cannot apply to {', '.join(sorted(meant & own))}, as coef holds your own "
            "coefficients; give those their prior where you create them"
        )
