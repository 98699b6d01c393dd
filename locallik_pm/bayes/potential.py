"""The work of `LocalLikelihood.potential`: from its arguments to a term of the present model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import OK, warn_of_failures
from locallik_pm.bayes.names import Names
from locallik_pm.bayes.objective import check_term
from locallik_pm.bayes.observed import add_observed
from locallik_pm.bayes.pilot import Pilot, changes_of, find_pilot
from locallik_pm.bayes.profile import ProfileGraph
from locallik_pm.bayes.rows import known_of
from locallik_pm.bayes.spread import Spread
from locallik_pm.bayes.tensors import (
    Supplied,
    on_rows,
    read_coef,
    read_supplied,
    restated,
    with_prior,
    with_users_degrees,
)
from locallik_pm.bayes.term import add_nodes, add_shared, add_targets
from locallik_pm.bayes.variables import add_constants, add_results
from locallik_pm.engine.run import window_size
from locallik_pm.fitting.nodes import MOST_NODES, Nodes, carry_to, choose_nodes
from locallik_pm.fitting.response import Changes, summed
from locallik_pm.graphs.ops import Tensor
from locallik_pm.inputs.specification import with_smoothing
from locallik_pm.problems.problem import Problem
from locallik_pm.results.labels import Labels
from locallik_pm.results.state import State

MOST_CARRIED = 2e7  # Rows times nodes, for a y that was not asked for: 160 MB.


class Added(NamedTuple):
    """What a term leaves on its Potential, for `conditional`. No tensor, so copies keep it."""

    names: Names
    spread: Spread
    is_joint: bool


def open_names(state: State, name: str, at: Any, method: str) -> Names:
    """Return the names of a new term in the present model."""
    if (model := pm.Model.get_context(error_if_none=False)) is None:
        raise TypeError(f"{method} adds to a PyMC model; call it inside `with pm.Model():`")
    if model.name_for(name) in model.named_vars or model.name_for(f"{name}_target") in model.coords:
        raise ValueError(f"name {name!r} is already in the model; give each term a name of its own")
    return Names(name, Labels(state.specification, state.read_targets(at)[0]))


def add_to_model(
    state: State,
    name: str,
    at: Any,
    *,
    offset: Any,
    prior: Any,
    coef: Any,
    known: Any,
    calibrate: bool,
    observed: bool,
) -> dict[str, Tensor]:
    """Add the term, and return its parameters."""
    state = state.in_memory("potential")
    names = open_names(state, name, at, "potential")
    supplied = read_supplied(state.specification, known, offset)
    if supplied.moving and state.specification.plan.forest:
        if state.specification.options.kernel is not None:
            raise ValueError(
                'kernel="forest" cannot answer random tensors in offset or known; use a formula, '
                "or another kernel"
            )
        state = State(with_smoothing(state.specification, {"kernel": "tricube"}))

    def state_at(values: Mapping[Any, Floats]) -> State:
        own = restated(state, {**supplied.fixed, **values}, search=bool(values))
        own = with_prior(with_users_degrees(own, coef), prior, coef)
        for part in own.problem.parts:
            targets = part.geometry.targets(names.points, part.smoothing)
            check_term(part, len(targets), window_size(part, targets))
        return own

    pilot = find_pilot(supplied.moving, state_at) if supplied.moving else None
    fitted = pilot.state if pilot else state_at({})
    names = names.of(fitted.specification)
    own = read_coef(fitted.problem, coef, len(names.points))
    observed = observed and not own
    nodes = pilot.response.nodes if pilot else _nodes_for_y(fitted) if observed else None
    spread = Spread(fitted.problem, names.points, nodes, bool(calibrate), pilot and pilot.inflation)
    return _add(names, fitted, spread, supplied, pilot, own, observed)


def _nodes_for_y(state: State) -> Nodes | None:
    if not (most := min(MOST_NODES, int(MOST_CARRIED / state.problem.observations.size))):
        return None
    return choose_nodes(state.problem, state.assessment.fitted.status == OK, most)


def _add(
    names: Names,
    state: State,
    spread: Spread,
    supplied: Supplied,
    pilot: Pilot | None,
    coef: Mapping[str, Tensor],
    observed: bool,
) -> dict[str, Tensor]:
    problem, count = spread.problem, len(spread.targets)
    data = {key: on_rows(state.specification, tensor) for key, tensor in supplied.data.items()}
    changes = changes_of(pilot, list(supplied.moving.values())) if pilot else {}
    profile = None
    if pilot or spread.around_shared:
        profile = ProfileGraph(
            problem, data, pilot and pilot.response, changes, pilot.effect if pilot else 1.0
        )
    shared = add_shared(names, spread, profile)
    shift, noise = spread.following(shared), None
    at_targets, at_nodes = shift[:count], shift[count:, problem.levels]
    if spread.nodes:
        if profile and pilot:
            at_nodes += profile.answer
            at_targets += pt.tensordot(
                carry_to(problem, spread.nodes, spread.targets), profile.answer
            )
        levels, noise = add_nodes(names, spread, at_nodes)
        if observed:
            moves = summed(changes, _shared_at_rows(problem, shared))
            add_observed(names, state, spread, data, moves, (levels, at_nodes))
    values = add_targets(names, spread, at_targets, noise, coef, data)
    status = spread.status if len(coef) < len(problem.local_blocks) else np.full(count, OK)
    warn_of_failures(status)
    prior = problem.statement.prior
    bounded = prior and np.isfinite(prior.bounds(problem.basis.owner)).any()
    is_joint = spread.calibrate and not (coef or bounded)
    pm.modelcontext(None)[names.name].tag.added = Added(names, replace(spread), is_joint)
    tensors = {name: t for (name, k), t in supplied.moving.items() if k is None}
    known = known_of(problem.observations, data | tensors)
    return add_results(
        names, spread, values, add_constants(names, spread, shared), known, status != OK
    )


def _shared_at_rows(problem: Problem, shared: Tensor) -> Changes:
    if not problem.shared:
        return {}
    changes = [shared[k] - value for k, value in enumerate(problem.shared.values)]
    return problem.shared_part(changes, problem.observations.regressors)
