"""The local likelihood as a term of a PyMC model: Σ wᵢ log p(yᵢ; θ(Bᵀ r(zᵢ))) at each target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats, Ints, check_size
from locallik_pm.base.matrices import matrix_power, square_root
from locallik_pm.families.functions import flat
from locallik_pm.families.prior import Prior
from locallik_pm.graphs.algebra import on_tensors
from locallik_pm.graphs.ops import Tensor
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.observations import Observations
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.basis import design_of, to_predictors
from locallik_pm.smoothing.windows import window_at

COPIES = 10  # Of the design, that the graph and its gradient hold at once.
MARGIN = 1e-3  # In standard errors: how far inside a prior's bound the sampler starts.


@dataclass(frozen=True)
class Calibration:
    """A maximum, the inverse Hessian there, and the covariance that the posterior should have."""

    centre: Floats
    inverse: Floats
    covariance: Floats


@dataclass(frozen=True)
class Supplied:
    """The user's own tensors.

    Attributes
    ----------
    coef : mapping
        For some predictors, coefficients shaped (target, term).
    known : mapping
        Known parameters that hold no random variable: one value, or one per row.
    random : mapping
        Those that do. They are informed by the rows' leave-one-out fits, each row once.
    """

    coef: Mapping[int, Tensor] = field(default_factory=dict)
    known: Mapping[str, Tensor] = field(default_factory=dict)
    random: Mapping[str, Tensor] = field(default_factory=dict)


def weighted_log_likelihood(
    problem: LocalProblem, points: Floats, coef: Tensor, known: Mapping[str, Tensor]
) -> Tensor:
    """Return each target's objective, for coefficients shaped (target, coefficient)."""
    offsets, likelihood, basis = problem.rows.offsets, problem.likelihood, problem.basis
    rows, design, weight = _windows(problem, points)
    eta = [offsets[j][rows] if j in offsets else 0.0 for j in range(len(likelihood.eta))]
    for j, value in problem.fixed.items():
        eta[j] = eta[j] + value
    for c, j in enumerate(basis.owner):
        eta[j] = eta[j] + design[c] * coef[:, c, None]
    arranged = {name: t[problem.geometry.order] if t.ndim else t for name, t in known.items()}
    data = _data(problem.observations, rows, arranged)
    [logp] = on_tensors([likelihood.logp], [*likelihood.eta, *likelihood.data], [*eta, *data])
    return (weight * logp).sum(axis=1) - 0.5 * (problem.ridge * coef**2).sum(axis=1)


def check_term(problem: LocalProblem, targets: int, rows: float) -> None:
    """Refuse a term whose graph would hold too much, with windows of so many rows."""
    check_size(
        "The Potential", targets=targets, rows=int(rows), columns=COPIES * problem.basis.owner.size
    )


def _windows(problem: LocalProblem, points: Floats) -> tuple[Ints, Floats, Floats]:
    """Return rows, design and weights, each window filled out to the size of the largest."""
    windows, held = [], 0
    for target in problem.geometry.targets(points, problem.smoothing):
        windows.append(window_at(problem.space, problem.smoothing.kernel, target))
        held = max(held, windows[-1][0].size)
        check_term(problem, len(points), held)
    rows, weights = np.zeros((len(points), held), np.int64), np.zeros((len(points), held))
    design = np.zeros((problem.basis.owner.size, len(points), held))
    for t, (index, z, weight) in enumerate(windows):
        if index.size:
            # Copies of a row share its weight. A weight of 0 would turn -inf into NaN.
            repeated = np.arange(held) % index.size
            rows[t], weights[t] = index[repeated], (weight / np.bincount(repeated))[repeated]
            design[:, t] = design_of(
                problem.basis, z, problem.observations.regressors.take(index, axis=1)
            )[:, repeated]
    return rows, design, weights


def _data(observations: Observations, rows: Ints, known: Mapping[str, Tensor]) -> list[Any]:
    likelihood = observations.likelihood
    data = [column[rows] if column.ndim else column for column in observations.data]
    for name, tensor in known.items():
        position = likelihood.data.index(likelihood.given[likelihood.known.index(name)])
        data[position] = tensor[rows] if tensor.ndim else tensor
    return data


def _log_prior(prior: Prior | None, values: Tensor, owners: Ints | list[int]) -> Tensor:
    """Return the prior's log density of values shaped (..., coefficient)."""
    terms = [
        on_tensors([density], [prior.value], [values[..., c]])[0]
        for c, owner in enumerate(owners)
        if prior and (density := prior.densities[owner]) is not None
    ]
    return sum(terms, start=pt.zeros(()))


def _free_values(
    name: str, prior: Prior | None, owners: Ints | list[int], around: Calibration
) -> tuple[Tensor, Tensor, Any]:
    """Add free variables. Return them, where the objective is evaluated, and a factor on it.

    The objective is evaluated nearer to its maximum, or further, so that the posterior has the
    calibrated covariance (Chandler and Bate, 2007). The sampler sees variables of unit scale.
    """
    lower, upper = prior.bounds(owners) if prior else np.array([-np.inf, np.inf])
    plain = square_root(around.inverse)
    ratio = np.linalg.solve(plain, np.linalg.solve(plain, around.covariance).swapaxes(-1, -2))
    if np.isfinite(lower).any() or np.isfinite(upper).any():
        # Moving the values could carry them out of the prior's support, so temper it instead.
        margin = np.minimum(
            MARGIN * np.sqrt(np.diagonal(around.inverse, axis1=-2, axis2=-1)), (upper - lower) / 4
        )
        values = pm.Flat(
            name,
            shape=around.centre.shape,
            default_transform=pm.distributions.transforms.Interval(
                bounds_fn=lambda *_: (pt.constant(lower), pt.constant(upper))
            ),
            initval=np.clip(around.centre, lower + margin, upper - margin),
        )
        return values, values, around.inverse[..., 0, 0] / around.covariance[..., 0, 0]
    raw = pm.Flat(name, shape=around.centre.shape)[..., None, :]
    wide = plain @ matrix_power(ratio, 0.5)
    return (
        around.centre + (wide * raw).sum(axis=-1),
        around.centre + (plain * raw).sum(axis=-1),
        1.0,
    )


def add_local_term(
    name: str, problem: Problem, points: Floats, around: Calibration | None, supplied: Supplied
) -> Tensor:
    """Add the Potential of these targets, and return their coefficients.

    `around` covers the coefficients that the user did not supply.
    """
    basis = problem.basis
    own = np.flatnonzero(~np.isin(basis.owner, list(supplied.coef)))
    coef = evaluated = pt.zeros((len(points), basis.owner.size))
    factor, prior = 1.0, 0.0
    if around is not None:
        values, moved, factor = _free_values(
            f"{name}_raw", problem.statement.prior, basis.owner[own], around
        )
        coef, evaluated = (
            v if own.size == basis.owner.size else coef[:, own].set(v) for v in (values, moved)
        )
        prior = _log_prior(problem.statement.prior, moved, basis.owner[own])
    for j, tensor in supplied.coef.items():
        coef, evaluated = (
            c[:, basis.starts[j] : basis.starts[j + 1]].set(tensor) for c in (coef, evaluated)
        )
    total = factor * (
        weighted_log_likelihood(problem.main, points, evaluated, supplied.known) + prior
    )
    likelihood = problem.likelihood
    if likelihood.conditions and not len(problem.observations.regressors):
        state = [
            *predictors(problem, coef, problem.fixed),
            *problem.observations.typical_known,
        ]
        tests = on_tensors(likelihood.conditions, [*likelihood.eta, *likelihood.given], state)
        total = pt.switch(reduce(pt.and_, tests), total, -np.inf)
    pm.Potential(name, total.sum())
    return coef


def add_shared_term(
    name: str, problem: Problem, rows: Ints, eta: Floats, supplied: Supplied, calibrate: bool
) -> dict[int, Tensor]:
    """Add the Potential of the values that all targets share, and return those that it made.

    It sums over `rows` once each, at their leave-one-out predictors `eta`. The local terms hold
    such values fixed: were they to inform them too, each row would count once per target.
    """
    likelihood, shared = problem.likelihood, problem.shared
    blocks = {j: block.name for block in likelihood.blocks for j in block.predictors}
    mine = [k for k, j in enumerate(problem.shared_predictors) if blocks[j] not in supplied.random]
    state: list[Any] = list(eta[:, rows])
    made, factor, prior = {}, 1.0, 0.0
    if shared and mine:
        owners, cells = [problem.shared_predictors[k] for k in mine], np.ix_(mine, mine)
        covariance = shared.covariance if calibrate else shared.inverse
        around = Calibration(shared.values[mine], shared.inverse[cells], covariance[cells])
        values, moved, factor = _free_values(
            f"{name}_shared_raw", problem.statement.prior, owners, around
        )
        prior = _log_prior(problem.statement.prior, moved, owners)
        for position, j in enumerate(owners):
            made[j], state[j] = values[position], moved[position]
    known = {
        key: tensor
        for key, tensor in {**supplied.known, **supplied.random}.items()
        if key in likelihood.known
    }
    logp, replaced = likelihood.logp_given([key for key in supplied.random if key not in known])
    tensors = [supplied.random[key] for key in replaced]
    tensors = [tensor[rows] if tensor.ndim else tensor for tensor in tensors]
    inputs = [*likelihood.eta, *likelihood.data, *replaced.values()]
    [each] = on_tensors(
        [logp], inputs, [*state, *_data(problem.observations, rows, known), *tensors]
    )
    weight = problem.observations.weights.take(rows).effective
    pm.Potential(f"{name}_shared", factor * ((weight * each).sum() + prior))
    return made


def predictors(problem: Problem, coef: Tensor, shared: Mapping[int, Any]) -> list[Tensor]:
    """Return the predictors at the targets, where z, the regressors and the offset are 0."""
    eta = to_predictors(problem.basis, problem.levels, [coef[:, c] for c in problem.levels])
    return [shared[j] + 0.0 * coef[:, 0] if j in shared else own for j, own in enumerate(eta)]


def parameters(
    problem: Problem, eta: Sequence[Tensor], known: Sequence[Any]
) -> dict[str, list[Tensor]]:
    """Return the entries of each parameter, as tensors over the targets."""
    likelihood = problem.likelihood
    inputs, state = [*likelihood.eta, *likelihood.given], [*eta, *known]
    return {
        name: [
            pt.switch(pt.isnan(eta[0]), np.nan, cell)
            for cell in on_tensors(flat([graph]), inputs, state)
        ]
        for name, graph in likelihood.reported.items()
    }
