"""y as an observed variable, for predictive draws and pointwise log-likelihoods."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats
from locallik_pm.bayes.names import Names
from locallik_pm.bayes.parameters import kept_valid, parameters
from locallik_pm.bayes.rows import filled, known_of, moved, of_rows
from locallik_pm.bayes.spread import Spread
from locallik_pm.families.distribution import distribution_of
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.fitting.response import Changes, at_rows, by_level, summed
from locallik_pm.graphs.ops import Tensor
from locallik_pm.inputs.table import BOUNDS
from locallik_pm.problems.problem import Problem
from locallik_pm.results.state import State

# Of a row's log-likelihood over the smooth's noise. Importance sampling refuses one that is
# constant, and is unsteady on one that varies more.
LEAST_VARIANCE, GREATEST_VARIANCE = 1e-8, 1.0


def add_observed(
    names: Names,
    model: State,
    spread: Spread,
    data: Mapping[str, Tensor],
    changes: Changes,
    levels: tuple[Tensor, Tensor],
) -> None:
    """Add y, at the rows' fits after some `changes`.

    `levels` holds the change at the nodes, and then the part of it that is not noise. The posterior
    already has the rows, so a Potential cancels y's density, and PyTensor drops both for a sampler.
    """
    problem, nodes, eta = model.problem, spread.nodes, filled(model.assessment.fitted)
    assert nodes is not None
    moves = [summed(changes, at_rows(problem, nodes, own, pt.dot)) for own in levels]
    scores = by_level(problem, telling_scores(problem, eta))
    slopes = (nodes.carry[:, :, None] * scores.T[:, None]).reshape(eta.shape[1], -1)
    loadings = np.concatenate(spread.at_nodes(spread.loadings))
    noise = over_noise(model, slopes, loadings, (levels[0] - levels[1]).ravel())
    add_rows(names, model, data, moves, noise)


def telling_scores(problem: Problem, eta: Floats) -> Floats:
    """Return the rows' scores, or 1 where there are none, to say how each moves with the noise."""
    scores = problem.observations.evaluate(eta)[1 : 1 + len(eta)]
    return np.where(np.isfinite(scores) & scores.any(axis=0), scores, 1.0)


def add_rows(
    names: Names, model: State, data: Mapping[str, Tensor], moves: Sequence[Changes], noise: Tensor
) -> None:
    """Add y. `moves` are its predictors' in a draw, then without the smooth's own `noise`."""
    specification, observations = model.specification, model.problem.observations
    likelihood, table = specification.likelihood, specification.table
    y = table.matrix("y", specification.size)[:, specification.used].T
    whole = likelihood.family.support.discrete and np.isfinite(y).all()
    y = (y if likelihood.family.width else y[:, 0]).astype("int64" if whole else "float64")
    limits = {key: values for key in BOUNDS if (values := table.values(key)) is not None}
    limits = {key: v[specification.used] if v.ndim else v for key, v in limits.items()}
    eta = filled(model.assessment.fitted)
    drawn, expected = (moved([*eta, *known_of(observations, data)], own) for own in moves)
    drawn[: len(eta)] = kept_valid(likelihood, eta, drawn[: len(eta)], drawn[len(eta) :])
    [each] = of_rows([likelihood.logp], likelihood, observations.data, expected)
    each = observations.weights.relative * each + noise

    def logp(value: Tensor, *inputs: Tensor) -> Tensor:
        if isinstance(value, pt.TensorConstant) and not np.array_equal(value.data, y):
            raise ValueError(
                f"{names.name} was fitted to another y; build a LocalLikelihood on this"
            )
        return inputs[-1]

    inputs = [
        pt.specify_shape(v, len(y)) if v.ndim else v for v in map(pt.as_tensor, [*drawn, each])
    ]
    pm.CustomDist(
        names("y"),
        *inputs,
        logp=logp,
        signature=f"{','.join(['()'] * len(inputs))}->{'(k)' if likelihood.family.width else '()'}",
        class_name=f"Local{likelihood.family.name.title().replace('_', '')}",
        dtype=y.dtype.name,
        observed=y,
        dims=names.dims(row=specification.rows, **names.labels.response_axes()),
        **_drawing(likelihood, limits, y.dtype.name),
    )
    # PyTensor cancels a difference against a sum, and not a negation.
    pm.Potential(names("y_cancelled"), 1.0 - inputs[-1].sum())


def over_noise(model: State, slopes: Floats, loadings: Floats, noise: Tensor) -> Tensor:
    """Return how each row's log-likelihood moves with the smooth's noise, to first order.

    It is scaled so that importance sampling gives the row's leave-one-out score. Draws as
    wide as a band, and are not held by the row itself, would make its weights wild.
    """
    assessment = model.assessment
    with np.errstate(invalid="ignore"):
        gap = np.nan_to_num(assessment.fitted_scores - assessment.finite_scores, posinf=0, neginf=0)
    slopes[~slopes.any(axis=1)] = 1.0
    size = ((slopes @ (loadings @ loadings.T)) * slopes).sum(axis=1)
    variance = gap.clip(LEAST_VARIANCE, GREATEST_VARIANCE)
    slopes *= np.sqrt(variance / np.where(size > 0, size, np.inf))[:, None]
    return pt.dot(slopes, noise) + variance / 2 - gap


def _drawing(likelihood: Likelihood, limits: Mapping[str, Floats], dtype: str) -> dict[str, Any]:
    """Return how `pm.CustomDist` draws y, censored and truncated as the rows were."""
    family, count, distribution = (
        likelihood.family,
        len(likelihood.eta),
        distribution_of(likelihood),
    )
    low, high, start, end = (
        limits.get(key, (-np.inf, np.inf)[k % 2]) for k, key in enumerate(BOUNDS)
    )
    truncated = not limits.keys().isdisjoint(BOUNDS[2:])

    def dist(*inputs: Tensor) -> Tensor:
        assert family.pymc is not None
        values = parameters(likelihood, inputs[:count], inputs[count:-2])
        drawn = family.pymc(pm, *values.values())
        return drawn.clip(low, high).astype(dtype) if limits else drawn

    def random(*inputs: Floats, rng: np.random.Generator, size: Any) -> Floats:
        state = inputs[:-1]
        if not truncated:
            return distribution.draw(state, rng).clip(low, high)
        ends = family.before(start), end
        below, within = (np.exp(distribution.tails(state, side)[0]) for side in ends)
        return distribution.ppf(state, rng.uniform(below, within)).clip(low, high)

    return {"dist": dist} if family.pymc and not truncated else {"random": random}
