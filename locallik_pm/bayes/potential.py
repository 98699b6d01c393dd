"""The local likelihood as a term of a PyMC model: Σ wᵢ log p(yᵢ; θ(Bᵀ r(zᵢ))) at each target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats, Ints, check_size
from locallik_pm.bayes.calibration import Calibration, Free, free_values
from locallik_pm.engine.run import Job
from locallik_pm.families.functions import flat
from locallik_pm.families.prior import Prior
from locallik_pm.fitting.fallback import solve_soundly
from locallik_pm.fitting.profile import Profile, is_free
from locallik_pm.graphs.algebra import on_tensors
from locallik_pm.graphs.ops import Tensor
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.observations import Observations
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.basis import design_of, to_predictors
from locallik_pm.smoothing.windows import window_at

COPIES = 10  # Of the design, that the graph and its gradient hold at once.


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
        Those that do. They are informed by each row once, at its own fit.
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


def _objective(
    problem: Problem, points: Floats, coef: Tensor, known: Mapping[str, Tensor]
) -> Tensor:
    """Return the sum of the local terms' objectives, each in the window that its fit has."""
    total = pt.zeros(len(points))
    for part, places in zip(problem.parts, problem.places, strict=True):
        own = coef if places.size == problem.basis.owner.size else coef[:, places]
        groups = solve_soundly(part, points, Job(chosen=part.levels))[1] if part.term.guard else []
        if len(groups) > 1:
            for fallback, targets in groups:
                each = weighted_log_likelihood(fallback, points[targets], own[targets], known)
                total = total[targets].inc(each)
        else:
            total += weighted_log_likelihood(groups[0][0] if groups else part, points, own, known)
    return total


def add_local_term(
    name: str, problem: Problem, points: Floats, around: Calibration | None, supplied: Supplied
) -> Tensor:
    """Add the Potential of these targets, and return their coefficients.

    `around` covers the coefficients that the user did not supply.
    """
    basis, likelihood, prior = problem.basis, problem.likelihood, problem.statement.prior
    own = np.flatnonzero(~np.isin(basis.owner, list(supplied.coef)))
    coef = evaluated = pt.zeros((len(points), basis.owner.size))
    free, log_prior = Free(coef, evaluated), 0.0
    if around is not None:
        free = free_values(f"{name}_raw", prior, basis.owner[own], around)
        coef, evaluated = (
            v if own.size == basis.owner.size else coef[:, own].set(v) for v in free[:2]
        )
        log_prior = _log_prior(prior, free.evaluated, basis.owner[own])
    for j, tensor in supplied.coef.items():
        places = slice(basis.starts[j], basis.starts[j + 1])
        coef, evaluated = coef[:, places].set(tensor), evaluated[:, places].set(tensor)
    objective = _objective(problem, points, evaluated, supplied.known)
    total = free.factor * (objective + log_prior) + free.extra
    if likelihood.conditions and not len(problem.observations.regressors):
        state = [
            *predictors(problem, coef, problem.shared.values if problem.shared else ()),
            *problem.observations.typical_known,
        ]
        tests = on_tensors(likelihood.conditions, [*likelihood.eta, *likelihood.given], state)
        total = pt.switch(reduce(pt.and_, tests), total, -np.inf)
    pm.Potential(name, total.sum())
    return coef


def add_shared_term(
    name: str, problem: Problem, profile: Profile, supplied: Supplied, calibrate: bool
) -> list[Any]:
    """Add the Potential of the values that all targets share, and return those values.

    It is their profile likelihood, which counts each row once. The local terms hold them fixed:
    were they to inform them too, each row would count once per target.
    """
    likelihood, shared, rows = problem.likelihood, problem.shared, profile.rows
    names = {j: block.name for block in likelihood.blocks for j in block.predictors}
    owners = np.array(problem.shared_owners, int)
    mine = np.flatnonzero([names[j] not in supplied.random for j in owners])
    state: list[Any] = list(profile.eta[:, rows])
    values, free, beside = list(shared.values if shared else ()), Free(0.0, 0.0), 0.0
    if shared and mine.size:
        cells, prior = np.ix_(mine, mine), problem.statement.prior
        covariance = shared.covariance if calibrate else shared.inverse
        limits = likelihood.limits[owners[mine]]
        around = Calibration(shared.values[mine], shared.inverse[cells], covariance[cells], limits)
        free = free_values(f"{name}_shared_raw", prior, owners[mine], around)
        change = free.evaluated - around.centre
        # The last step of backfitting leaves a slight slope, which would move the maximum.
        tilt = profile.sums(shared.values).gradient * is_free(problem, shared.values)
        beside = _log_prior(prior, free.evaluated, owners[mine]) - (tilt[mine] * change).sum()
        for j, slopes in profile.slopes.items():
            state[j] = state[j] + (slopes[np.ix_(mine, rows)] * change[:, None]).sum(axis=0)
        for position, entry in enumerate(mine):
            values[entry] = free.values[position]
    given = {**supplied.known, **supplied.random}
    known = {key: tensor for key, tensor in given.items() if key in likelihood.known}
    logp, replaced = likelihood.logp_given([key for key in supplied.random if key not in known])
    tensors = [given[key][rows] if given[key].ndim else given[key] for key in replaced]
    inputs = [*likelihood.eta, *likelihood.data, *replaced.values()]
    [each] = on_tensors(
        [logp], inputs, [*state, *_data(problem.observations, rows, known), *tensors]
    )
    weight = problem.observations.weights.take(rows).effective
    pm.Potential(f"{name}_shared", free.factor * ((weight * each).sum() + beside) + free.extra)
    return values


def predictors(problem: Problem, coef: Tensor, shared: Any) -> list[Tensor]:
    """Return the predictors at the targets, where z, the regressors and the offset are 0."""
    eta = to_predictors(problem.basis, problem.levels, [coef[:, c] for c in problem.levels])
    for j, added in problem.shared_part(shared, None).items():
        eta[j] = eta[j] + added + 0.0 * coef[:, 0]
    return eta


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
