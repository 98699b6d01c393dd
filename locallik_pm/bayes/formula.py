"""A formula as a term of a PyMC model: unit noise that all its terms load on, and the profile."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from locallik_pm.additive.response import AdditiveResponse
from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import OK, describe_failures, warn_of_failures
from locallik_pm.bayes.conditional import added_by
from locallik_pm.bayes.names import Names
from locallik_pm.bayes.observed import add_rows, over_noise, telling_scores
from locallik_pm.bayes.parameters import kept_valid, parameters
from locallik_pm.bayes.pilot import changes_of, find_pilot
from locallik_pm.bayes.potential import MOST_CARRIED, open_names
from locallik_pm.bayes.profile import ProfileGraph
from locallik_pm.bayes.rows import known_of
from locallik_pm.bayes.tensors import on_rows, read_supplied, restated
from locallik_pm.bayes.variables import add_parameters
from locallik_pm.fitting.response import summed
from locallik_pm.graphs.ops import Tensor
from locallik_pm.results.formula import FormulaState
from locallik_pm.results.terms import TermsOf, predictor_names


class Added(NamedTuple):
    """What the term leaves on its Potential, for `add_conditional`."""

    names: Names
    state: FormulaState
    directions: Floats  # Those of the coefficients that answer the user's tensors.
    inflation: float


def add_formula(
    state: FormulaState, name: str, at: Any, offset: Any, known: Any, observed: bool
) -> dict[str, Tensor]:
    """Do the work of `LocalLikelihood.potential` for a formula."""
    names = open_names(state, name, at, "potential")
    supplied = read_supplied(state.specification, known, offset)

    def state_at(values: Mapping[Any, Floats]) -> Any:
        return restated(state, {**supplied.fixed, **values}, search=True)

    pilot = find_pilot(supplied.moving, state_at) if supplied.moving else None
    fitted: Any = pilot.state if pilot else state_at({})
    problem, names = fitted.problem, names.of(fitted.specification)
    if problem.fitted.status != OK:
        failures = describe_failures(np.full(1, problem.fitted.status), "formulas")
        raise ValueError(f"potential needs a fit, but {failures}")
    data = {key: on_rows(fitted.specification, tensor) for key, tensor in supplied.data.items()}
    design, loadings = problem.fitted.design, problem.errors("default").loadings
    noise = pm.Normal(names("noise"), dims=names.dims(source=range(loadings.shape[1])))
    added, changes = Added(names, fitted, np.zeros((design.size, 0)), 1.0), {}
    answer, total = pt.zeros(0), pt.zeros(())
    if pilot and isinstance(response := pilot.response, AdditiveResponse):
        changes = changes_of(pilot, list(supplied.moving.values()))
        profile = ProfileGraph(problem, data, response, changes, pilot.effect)
        total, dims = profile.log_likelihood({}), names.dims(direction=response.nodes.rows)
        answer = pm.Deterministic(
            names("answer"), pt.mul(response.owners, profile.answer).sum(1), dims=dims
        )
        added = added._replace(directions=response.directions, inflation=pilot.inflation[0])
    pm.Potential(name, total).tag.added = added
    if observed and problem.observations.size * loadings.shape[1] <= MOST_CARRIED:
        _add_observed(added, data, changes, noise, answer)
    _add_coefficients(added, noise, answer)
    tensors = {key: tensor for (key, k), tensor in supplied.moving.items() if k is None}
    return _add_parameters(
        names, added, noise, answer, known_of(problem.observations, data | tensors)
    )


def add_conditional(state: FormulaState, name: str, at: Any, given: str) -> dict[str, Tensor]:
    """Do the work of `LocalLikelihood.conditional` for a formula."""
    names, added, model = (
        open_names(state, name, at, "conditional"),
        added_by(given, state),
        pm.modelcontext(None),
    )
    before, specification = added.names, added.state.specification
    answer = model[before("answer")] if added.directions.size else pt.zeros(0)
    by_row = np.full(1, np.nan)
    known = [
        model[v][0] if v in model else by_row for v in map(before, specification.likelihood.known)
    ]
    return _add_parameters(names.of(specification), added, model[before("noise")], answer, known)


def _add_observed(added: Added, data: Any, changes: Any, noise: Tensor, answer: Tensor) -> None:
    problem = added.state.problem
    matrices, loadings = problem.fitted.design.matrices, problem.errors("default").loadings
    at_rows = [matrix @ loadings * added.inflation for matrix in matrices]
    expected = summed(
        changes, {j: pt.dot(m @ added.directions, answer) for j, m in enumerate(matrices)}
    )
    drawn = summed(expected, {j: pt.dot(own, noise) for j, own in enumerate(at_rows)})
    slopes = np.einsum("jr,jrs->rs", telling_scores(problem, problem.fitted.here.eta), at_rows)
    moved = over_noise(added.state, slopes, np.eye(loadings.shape[1]), noise)
    add_rows(added.names, added.state, data, [drawn, expected], moved)


def _add_coefficients(added: Added, noise: Tensor, answer: Tensor) -> None:
    state, labels, values = added.state, [], []
    for j, name in enumerate(predictor_names(state)):
        terms = TermsOf(state, j)
        _, centre, loadings = terms.coefficients
        moves = terms.linear_part(added.directions)
        values.append(centre + pt.dot(loadings * added.inflation, noise) + pt.dot(moves, answer))
        labels += [f"{name}: {term}" for term in state.specification.terms[j].linear.names]
    dims = added.names.dims(term=labels)
    pm.Deterministic(added.names("coefficients"), pt.concatenate(values), dims=dims)


def _add_parameters(
    names: Names, added: Added, noise: Tensor, answer: Tensor, known: list[Any]
) -> dict[str, Tensor]:
    """Add each parameter at the targets. One that is known and differs by row has no result."""
    problem, likelihood = added.state.problem, added.state.specification.likelihood
    found, places = problem.estimate(names.points), problem.locate(names.points)
    warn_of_failures(found.status)
    loadings = np.nan_to_num(problem.loadings_at(places, found.coef)) * added.inflation
    eta = [
        found.coef[:, j] + pt.dot(loadings[:, j], noise) + pt.dot(matrix @ added.directions, answer)
        for j, matrix in enumerate(problem.fitted.design.at(places))
    ]
    eta = [pt.clip(*own) for own in zip(eta, likelihood.floors, likelihood.limits, strict=True)]
    by_row = [name for name, value in zip(likelihood.known, known, strict=True) if value.ndim]
    known = [np.nan if value.ndim else value for value in known]
    eta, blank = kept_valid(likelihood, found.coef.T, eta, known), np.where(found.status, np.nan, 0)
    return add_parameters(names, parameters(likelihood, eta, known, blank), by_row)
