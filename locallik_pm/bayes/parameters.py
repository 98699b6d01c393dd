"""From tensors of coefficients to those of the distribution's parameters."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import pytensor.tensor as pt

from locallik_pm.families.functions import flat
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.portable import on_tensors
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.basis import to_predictors

SHORTENINGS = (0.8, 0.6, 0.4, 0.2, 0.1, 0.0)  # Of a move that is not valid, in the order tried.


def predictors(problem: Problem, levels: Tensor, shared: Tensor) -> list[Tensor]:
    """Return the predictors where the regressors and the offset are 0.

    `levels` is shaped (target, level), and `shared` (target, shared value).
    """
    eta = to_predictors(
        problem.basis, problem.levels, [levels[:, k] for k in range(problem.levels.size)]
    )
    values = [shared[:, k] for k in range(len(problem.shared_terms))]
    for j, added in problem.shared_part(values, None).items():
        eta[j] = eta[j] + added
    return eta


def is_valid(likelihood: Likelihood, eta: Sequence[Any], known: Sequence[Any]) -> Tensor:
    """Tell where the predictors give valid parameters."""
    inputs = [*likelihood.eta, *likelihood.given]
    return on_tensors([likelihood.is_valid], inputs, [*eta, *known])[0] > 0


def kept_valid(
    likelihood: Likelihood, centre: Any, eta: Sequence[Any], known: Sequence[Any]
) -> list[Any]:
    """Return the predictors, drawn back towards their centre wherever they are not valid."""
    if not likelihood.conditions:
        return list(eta)

    def moved(share: Any) -> list[Any]:
        return [here + share * (there - here) for here, there in zip(centre, eta, strict=True)]

    def tried(otherwise: Any, share: float) -> Tensor:
        return pt.where(is_valid(likelihood, moved(share), known), share, otherwise)

    return moved(reduce(tried, reversed((1.0, *SHORTENINGS)), 1.0))


def parameters(
    likelihood: Likelihood, eta: Sequence[Any], known: Sequence[Any], added: Any = 0.0
) -> dict[str, Tensor]:
    """Return each parameter, with its own dimensions last, and with `added` in each entry."""
    found = {}
    for name, graph in likelihood.reported.items():
        cells = on_tensors(flat([graph]), [*likelihood.eta, *likelihood.given], [*eta, *known])
        cells = [cell + added for cell in cells]
        axes = len(likelihood.family.by_name[name].dims)
        side = round(len(cells) ** (1 / max(axes, 1)))
        stacked = pt.stack(pt.broadcast_arrays(*cells), axis=-1)
        found[name] = stacked.reshape((*stacked.shape[:-1], *[side] * axes)) if axes else cells[0]
    return found
