"""Where the user's tensors will lie in the posterior, so that the smooth can be fitted there.

The smoothing is chosen at the tensors' present values, and those are moved to their mean under the
profile likelihood, in turn. A joint mode would not do: it shrinks random effects to nothing. So the
mean is that of a mean-field approximation, on fixed draws (Giordano, Ingram and Broderick, 2024).
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from scipy.optimize import minimize

from locallik_pm.additive.problem import AdditiveProblem
from locallik_pm.additive.response import AdditiveResponse
from locallik_pm.base.arrays import MAX_RESULT_SIZE, Floats
from locallik_pm.base.messages import refuse_rows
from locallik_pm.base.status import OK, describe_failures
from locallik_pm.bayes.rows import filled
from locallik_pm.bayes.tensors import Key, on_rows, position_of
from locallik_pm.engine.dependent import series
from locallik_pm.fitting.nodes import MOST_NODES, choose_nodes
from locallik_pm.fitting.response import Response, summed
from locallik_pm.graphs.ops import Tensor
from locallik_pm.results.state import State

ROUNDS, STEPS, PAIRS = 6, 60, 2  # Of fitting the smooth; of L-BFGS in each; of mirrored draws.
COPIES = 6  # Of a matrix of rows by nodes, that the response and its graph hold at once.
SETTLED = 0.005  # The log-likelihood of a row, that a last move of the tensors may be worth.
FIRST_SPREAD, GREATEST_STRETCH = 0.1, 5.0  # Of each variable; and the log of its change in a round.
IMPOSSIBLE = 1e30  # A finite loss, from which a line search can back away.


class Pilot(NamedTuple):
    """The model at the tensors' `values`, and the smooth's answer to a change in them.

    Residuals at the mean of many effects are too small: `inflation` has each predictor's factor.
    Dependent rows tell less of the tensors than their number says, by the design `effect`.
    """

    state: State
    values: Mapping[Key, Floats]
    response: Response
    inflation: Floats
    effect: float = 1.0


class _Variables:
    """The variables behind some tensors as one vector, and all that the model says of them."""

    def __init__(self, tensors: list[Tensor]) -> None:
        model = pm.modelcontext(None).root
        factors = _factors_of(model, tensors)
        outputs = model.replace_rvs_by_values(tensors)
        logp = model.logp(factors) if factors else pt.zeros(())
        inputs = [model.rvs_to_values[rv] for rv in model.free_RVs if rv in factors]
        start = model.initial_point(0) if inputs else {}
        self._point = {value.name: start[value.name] for value in inputs}
        moving = [value for value in inputs if value.dtype.startswith("float")]
        self._names = [value.name for value in moving]
        self.start = np.concatenate([[], *(start[name].ravel() for name in self._names)])
        pulls = [output.type(f"pull {k}") for k, output in enumerate(outputs)]
        self._pulls = [pull.name for pull in pulls]
        total = logp + sum((a * b).sum() for a, b in zip(pulls, outputs, strict=True))
        slopes = pt.grad(total, moving, disconnected_inputs="ignore") if moving else []
        # These graphs are small and run briefly, so compiling them would cost more than it saves.
        keywords = {"mode": "FAST_COMPILE", "on_unused_input": "ignore"}
        self._forward = model.compile_fn(outputs, inputs=inputs, **keywords)
        self._backward = model.compile_fn([logp, *slopes], inputs=[*inputs, *pulls], **keywords)

    def _at(self, vector: Floats) -> dict[str, Any]:
        point, first = dict(self._point), 0
        for name in self._names:
            shape, first = point[name].shape, first + point[name].size
            point[name] = (
                vector[first - point[name].size : first].reshape(shape).astype(point[name].dtype)
            )
        return point

    def tensors(self, vector: Floats) -> list[Floats]:
        return self._forward(self._at(vector))

    def log_density(self, vector: Floats, pulls: list[Floats]) -> tuple[float, Floats]:
        """Return it, and the gradient of it plus the tensors times their `pulls`."""
        logp, *slopes = self._backward(
            self._at(vector) | dict(zip(self._pulls, pulls, strict=True))
        )
        return logp, np.concatenate([slope.ravel() for slope in slopes])


def _factors_of(model: Any, tensors: list[Tensor]) -> list[Tensor]:
    """Return the model's variables and Potentials that are linked to the tensors by any chain."""
    free = set(model.free_RVs)
    reach = {v: free.intersection(ancestors([v])) for v in (*model.basic_RVs, *model.potentials)}
    linked, count = free.intersection(ancestors(tensors)), -1
    while count < len(linked):
        count = len(linked)
        linked.update(*(own for own in reach.values() if own & linked))
    return [factor for factor, own in reach.items() if own & linked]


def find_pilot(
    tensors: Mapping[Key, Tensor], state_at: Callable[[Mapping[Key, Floats]], State]
) -> Pilot:
    """Return the model at about the tensors' posterior mean."""
    variables = _Variables(list(tensors.values()))
    mean, spread = variables.start, np.full(variables.start.size, FIRST_SPREAD)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (PAIRS, mean.size))
    signs, draws = np.r_[signs, -signs], [variables.tensors(mean)]
    for (name, k), value in zip(tensors, draws[0], strict=True):
        label = f"{'known' if k is None else 'offset'}[{name!r}]"
        refuse_rows(
            ~np.isfinite(value).ravel(), label, "missing or infinite value{s}", "; fill them in"
        )
    try:
        pilot = _pilot_at(dict(zip(tensors, draws[0], strict=True)), state_at)
    except ValueError as error:
        error.add_note(
            "Your tensors were at their starting values; their priors must keep them valid"
        )
        raise
    for done in range(ROUNDS if mean.size else 0):
        mean, spread = _approximate(pilot, variables, mean, spread, signs)
        draws = [variables.tensors(mean + spread * sign) for sign in signs]
        values = [np.asarray(np.mean(each, axis=0)) for each in zip(*draws, strict=True)]
        if done and _worth(pilot, values) < SETTLED:
            break
        pilot = _pilot_at(dict(zip(tensors, values, strict=True)), state_at)
    return pilot._replace(inflation=_inflation(pilot, draws), effect=_design_effect(pilot, draws))


def _pilot_at(
    values: Mapping[Key, Floats], state_at: Callable[[Mapping[Key, Floats]], State]
) -> Pilot:
    state = state_at(values)
    fits = state.assessment.fitted
    if (fits.status != OK).mean() > 0.5:
        raise ValueError(
            "The smooth cannot answer your tensors, as it has no fit at their present values: "
            + describe_failures(fits.status, "rows")
        )
    moving, unchanged = (
        [position_of(state.specification, key) for key in values],
        np.ones(len(fits.eta)),
    )
    if isinstance(state.problem, AdditiveProblem):
        return Pilot(state, values, AdditiveResponse.of(state.problem, moving), unchanged)
    held = COPIES * fits.status.size * state.problem.levels.size
    most = min(MOST_NODES, int(MAX_RESULT_SIZE // held))
    if (nodes := choose_nodes(state.problem, fits.status == OK, most)) is None:
        raise ValueError(
            f"The smooth would need over {most} nodes to answer your tensors, the limit on "
            f"{fits.status.size:,} rows; give a wider span, or fewer rows, columns of x or levels"
        )
    response = Response(state.problem, nodes, filled(fits), fits.status == OK, moving)
    return Pilot(state, values, response, unchanged)


def changes_of(pilot: Pilot, tensors: list[Any]) -> dict[int, Any]:
    """Return how far tensors or their values are from the pilot's, by position in a row's state."""
    triples = zip(pilot.response.moving, tensors, pilot.values.values(), strict=True)
    return {p: on_rows(pilot.state.specification, now - then) for p, now, then in triples}


def _approximate(
    pilot: Pilot, variables: _Variables, mean: Floats, spread: Floats, signs: Floats
) -> tuple[Floats, Floats]:
    """Improve the variables' means and spreads. Each predictor's level is free beside them."""
    response, specification = pilot.response, pilot.state.specification
    weight, count = response.problem.observations.weights.effective, len(response.eta)
    unit = np.array([weight @ response.score(j) ** 2 for j in range(count)]).clip(1e-300) ** -0.5
    unit = np.where(response.problem.likelihood.unit_free, np.minimum(unit, 1.0), unit)

    def unpacked(vector: Floats) -> tuple[Floats, Floats, Floats]:
        levels, (moves, stretches) = vector[:count], vector[count:].reshape(2, -1)
        return unit * levels, mean + spread * moves, spread * np.exp(stretches)

    def loss(vector: Floats) -> tuple[float, Floats]:
        levels, centre, width = unpacked(vector)
        total, slope = np.log(width).sum(), np.r_[np.zeros(count + mean.size), np.ones(mean.size)]
        for sign in signs:
            tensors = variables.tensors(centre + width * sign)
            moved = summed(response.followed(changes_of(pilot, tensors)), dict(enumerate(levels)))
            each, *scores = response.derivatives(moved) * weight
            pulled = response.pulled_back(dict(zip(response.positions, scores, strict=True)))
            pulls = np.zeros((len(tensors), specification.size))
            pulls[:, specification.used] = list(pulled.values())
            logp, gradient = variables.log_density(
                centre + width * sign,
                [
                    own if t.ndim else np.array(own.sum())
                    for own, t in zip(pulls, tensors, strict=True)
                ],
            )
            by_level = unit * np.sum(scores[:count], axis=1)
            total += (logp + each.sum()) / len(signs)
            slope += np.r_[by_level, spread * gradient, width * sign * gradient] / len(signs)
        possible = np.isfinite(total) and np.isfinite(slope).all()
        return (-total, -slope) if possible else (IMPOSSIBLE, np.zeros(slope.size))

    bounds = [(None, None)] * (count + mean.size) + [
        (-GREATEST_STRETCH, GREATEST_STRETCH)
    ] * mean.size
    with np.errstate(all="ignore"):
        start, options = np.zeros(len(bounds)), {"maxfun": STEPS, "ftol": 0.01 / weight.sum()}
        found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return unpacked(found.x)[1:]


def _worth(pilot: Pilot, values: list[Floats]) -> float:
    """Return about the log-likelihood of a row that a move to these values is worth."""
    moved = pilot.response.followed(changes_of(pilot, values))
    return sum(np.mean(abs(pilot.response.bend(p, p)) * own**2) for p, own in moved.items()) / 2


def _inflation(pilot: Pilot, draws: list[list[Floats]]) -> Floats:
    """Return how much larger the scores are at draws of the tensors than at their mean."""
    response, likelihood = pilot.response, pilot.response.problem.likelihood
    mean = [np.asarray(np.mean(each, axis=0)) for each in zip(*draws, strict=True)]
    with np.errstate(all="ignore"):
        at_mean, *at_draws = (
            (response.derivatives(response.followed(changes_of(pilot, each)))[1:] ** 2).sum(axis=1)
            for each in (mean, *draws)
        )
        ratio = np.nan_to_num(np.mean(at_draws, axis=0) / at_mean, nan=1.0, posinf=1.0)
    count = len(response.eta)
    reached = np.isin(range(count), [*likelihood.blocks[0].predictors, *response.moving])
    return np.sqrt(np.where(reached, ratio[:count].clip(1), 1.0))


def _design_effect(pilot: Pilot, draws: list[list[Floats]]) -> float:
    """Return that of the scores, along the moves that the posterior allows the tensors."""
    problem, plain, dependent = pilot.response.problem, 0.0, 0.0
    if (dependence := problem.statement.dependence) is None:
        return 1.0
    weights, rows = problem.observations.weights, np.arange(problem.observations.size)
    moves = [pilot.response.followed(changes_of(pilot, each)) for each in draws]
    for j, correlation in problem.correlations.items():
        if j in moves[0]:
            lines = np.array([np.broadcast_to(each[j], rows.size) for each in moves])
            unit = np.sqrt(np.mean(pilot.response.score(j) ** 2)) * weights.each
            lines = (lines - lines.mean(axis=0)) * unit
            found = series.of_sums(dependence, correlation, rows, lines, weights.copies)
            plain, dependent = plain + np.trace(found.plain), dependent + np.trace(found.dependent)
    return max(dependent / plain, 1.0) if plain else 1.0
