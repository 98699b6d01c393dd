"""The local likelihood as a graph: Σ wᵢ log p(yᵢ; θ(Bᵀ r(zᵢ))) at each target."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats, Ints, check_size
from locallik_pm.base.status import INVALID
from locallik_pm.bayes.noise import times
from locallik_pm.bayes.rows import known_of, of_rows, taken
from locallik_pm.engine.driver import EVALUATE
from locallik_pm.engine.run import Job, solve
from locallik_pm.families.prior import Prior
from locallik_pm.fitting.fallback import groups_of
from locallik_pm.fitting.nodes import Window, window_of
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.portable import on_tensors
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.problem import Problem

COPIES = 10  # Of the design, that the graph and its gradient hold at once.
SAMPLED_ROWS = 100  # For each coefficient. A skewness, which is slight by then, needs no more.


def check_term(problem: LocalProblem, targets: int, rows: float) -> None:
    """Refuse a term whose graph would hold too much, with windows of so many rows."""
    check_size(
        "The Potential", targets=targets, rows=int(rows), columns=COPIES * problem.basis.owner.size
    )


def objective(
    problem: Problem,
    points: Floats,
    coef: Tensor,
    known: Mapping[str, Tensor],
    centre: Floats | None = None,
) -> Tensor:
    """Return the sum of the local terms' objectives, each in the window that its fit has.

    `coef` is shaped (target, coefficient), and `known` replaces some of the rows' data. Given a
    `centre`, a large window is exact to second order there, and otherwise a sample of its rows.
    """
    total = pt.zeros(len(points))
    for part, places in zip(problem.parts, problem.places, strict=True):
        own = coef if places.size == problem.basis.owner.size else coef[:, places]
        for fallback, targets in groups_of(part, points):
            every = targets.size == len(points)
            near = None if centre is None or known else centre[targets][:, places]
            each = _of_group(fallback, points[targets], own if every else own[targets], known, near)
            total = total + each if every else total[targets].inc(each)
    return total


def is_possible(problem: Problem, points: Floats, coef: Floats) -> Any:
    """Tell at which targets the objective is finite."""
    possible = np.ones(len(points), bool)
    for part, places in zip(problem.parts, problem.places, strict=True):
        for own, targets in groups_of(part, points):
            job = Job(EVALUATE, coef[targets][:, places])
            possible[targets] &= solve(own, points[targets], job).status != INVALID
    return possible


def _of_group(
    problem: LocalProblem,
    points: Floats,
    coef: Tensor,
    known: Mapping[str, Tensor],
    centre: Floats | None,
) -> Tensor:
    windows, size = [], problem.basis.owner.size
    missed, most = np.zeros((len(points), size, 1 + size)), SAMPLED_ROWS * size
    for t, point in enumerate(points):
        window = window_of(problem, point)
        if centre is not None and window.rows.size > most:
            sample = _sample_of(window, most)
            missed[t], window = (
                _expansion(window, centre[t]) - _expansion(sample, centre[t]),
                sample,
            )
        windows.append(window)
        check_term(problem, len(points), window.rows.size)
    rows, design, weight = _stacked(windows)
    eta = _predictors(problem, rows, design, [coef[:, c, None] for c in range(size)])
    arranged = {name: t[problem.geometry.order] if t.ndim else t for name, t in known.items()}
    given, likelihood = taken(known_of(problem.observations, arranged), rows), problem.likelihood
    [logp] = of_rows(
        [likelihood.logp], likelihood, taken(problem.observations.data, rows), [*eta, *given]
    )
    total = (weight * logp).sum(axis=1) - 0.5 * (problem.ridge * coef**2).sum(axis=1)
    if not missed.any():
        return total
    move = coef - centre
    return total + (move * (missed[..., 0] - times(missed[..., 1:], move) / 2)).sum(axis=1)


def _predictors(problem: LocalProblem, rows: Ints, design: Floats, coef: Any) -> list[Any]:
    offsets, count = problem.rows.offsets, len(problem.likelihood.eta)
    eta = [
        problem.fixed.get(j, 0.0) + (offsets[j][rows] if j in offsets else 0.0)
        for j in range(count)
    ]
    for c, j in enumerate(problem.basis.owner):
        eta[j] = eta[j] + design[c] * coef[c]
    return eta


def _sample_of(window: Window, count: int) -> Window:
    """Return so many rows that each stand for an equal share of the weight."""
    running = window.weight.cumsum()
    sample = window.among(np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1]))
    return sample._replace(weight=np.full(count, running[-1] / count))


def _expansion(window: Window, coef: Floats) -> Floats:
    """Return the gradient of the rows' sum, beside its negated Hessian."""
    problem, design = window.problem, window.design
    owner, eta = problem.basis.owner, _predictors(problem, window.rows, design, coef)
    score, bend = problem.observations.derivatives(
        np.array(np.broadcast_arrays(*eta)), range(len(eta)), window.rows
    )
    weighted = design * window.weight
    hessian = [(bend[j, owner] * design) @ line for j, line in zip(owner, weighted, strict=True)]
    return np.c_[(weighted * score[owner]).sum(axis=1), hessian]


def _stacked(windows: list[Window]) -> tuple[Ints, Floats, Floats]:
    """Return rows, design and weights, each window filled out to the size of the largest."""
    shape = len(windows), max(window.rows.size for window in windows)
    rows, weights = np.zeros(shape, np.int64), np.zeros(shape)
    design = np.zeros((windows[0].problem.basis.owner.size, *shape))
    for t, window in enumerate(windows):
        if window.rows.size:
            # Copies of a row share its weight. A weight of 0 would turn -inf into NaN.
            repeated = np.arange(shape[1]) % window.rows.size
            rows[t], design[:, t] = window.rows[repeated], window.design[:, repeated]
            weights[t] = (window.weight / np.bincount(repeated))[repeated]
    return rows, design, weights


def log_prior(prior: Prior | None, values: Tensor, owners: Ints) -> Tensor:
    """Return the prior's log density of values shaped (..., entry). An owner of -1 has none."""
    terms = [
        on_tensors([density], [prior.value], [values[..., c]])[0]
        for c, owner in enumerate(owners)
        if prior and owner >= 0 and (density := prior.densities[owner]) is not None
    ]
    return sum(terms, start=pt.zeros(()))
