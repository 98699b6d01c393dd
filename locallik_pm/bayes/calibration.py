"""Free variables whose posterior has the spread that bands do."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats
from locallik_pm.base.matrices import matrix_power, square_root
from locallik_pm.families.prior import Prior
from locallik_pm.fitting.profile import VAGUE
from locallik_pm.graphs.ops import Tensor
from locallik_pm.inference.gaussian import row_sizes, towards_limit

MARGIN = 1e-3  # In standard errors: how far inside a prior's bound the sampler starts.
FAINT = 0.01  # In standard errors: a joint move this small gets no variable.


@dataclass(frozen=True)
class Calibration:
    """A maximum, the inverse Hessian there, and the covariance that the posterior should have."""

    centre: Floats
    inverse: Floats
    covariance: Floats
    limits: Floats  # Of each entry that is a shape which may be infinite.
    loadings: Floats | None = None  # On noise that all targets share. Without them, none is shared.


class Free(NamedTuple):
    """Free variables, where the objective is evaluated, a factor on it, and a term beside it."""

    values: Tensor
    evaluated: Tensor
    factor: Any = 1.0
    extra: Any = 0.0


def free_values(name: str, prior: Prior | None, owners: Any, around: Calibration) -> Free:
    """Add free variables.

    The objective is evaluated nearer to its maximum, or further, so that the posterior has the
    calibrated covariance (Chandler and Bate, 2007). The sampler sees variables of unit scale.
    """
    centre, errors = around.centre, np.sqrt(np.diagonal(around.covariance, axis1=-2, axis2=-1))
    lower, upper = prior.bounds(owners) if prior else np.array([-np.inf, np.inf])
    if np.isfinite(lower).any() or np.isfinite(upper).any():
        # Moving the values could carry them out of the prior's support, so temper it instead.
        upper = np.minimum(upper, around.limits)
        margin = np.minimum(MARGIN * np.fmin(errors, abs(centre) + 1), (upper - lower) / 4)
        start = centre.clip(lower + margin, upper - margin)
        values = _flat_between(name, lower, upper, start, errors)
        return Free(values, values, around.inverse[..., 0, 0] / around.covariance[..., 0, 0])
    # Towards an infinite shape the likelihood is flat, and has no posterior. The objective then
    # holds the shape at its estimate, and the shape has the distribution that its band does.
    held = np.isfinite(around.limits) & (errors > VAGUE)
    moving, identity = ~held[..., None] & ~held[..., None, :], np.eye(centre.shape[-1])
    plain = square_root(np.where(moving, around.inverse, identity))
    covariance = np.where(moving, around.covariance, identity)
    ratio = np.linalg.solve(plain, np.linalg.solve(plain, covariance).swapaxes(-1, -2))
    wide, plain = plain @ matrix_power(ratio, 0.5) * moving, plain * moving
    if around.loadings is None:
        raw, shares = pm.Normal(name, shape=centre.shape), np.ones(centre.shape[:-1])
    else:
        whole = wide + identity * (held * errors)[..., None]
        units = row_sizes(whole)  # Those of y may dwarf a logarithm's.
        moves, shares = _joint_moves(np.linalg.pinv(whole / units) @ (around.loadings / units))
        noise = pm.Normal(name, shape=moves.shape[1])
        raw = pt.dot(moves, noise).reshape(centre.shape)
    values, evaluated = (centre + (root * raw[..., None, :]).sum(axis=-1) for root in (wide, plain))
    if held.any():
        room = np.where(held, around.limits - centre, 1.0)
        values += towards_limit(held * errors * raw, held * errors, room, pt)
    # The variables already have the objective's quadratic part, so the Potential adds the rest.
    return Free(values, evaluated, shares, shares * (~held * raw**2).sum(axis=-1) / 2)


def _joint_moves(loadings: Floats) -> tuple[Floats, Floats]:
    """Return how the targets' unit variables move with independent ones, and each target's share.

    Targets whose windows hold the same rows also have the same departure from a quadratic. Their
    shares add up to 1, so that it counts once, and are never so large that the sum is improper.
    """
    targets, entries, _ = loadings.shape
    left, _, right = np.linalg.svd(loadings, full_matrices=False)
    left, sizes, _ = np.linalg.svd((left @ right).reshape(targets * entries, -1), False)
    moves, sizes = (left * sizes)[:, sizes > FAINT], sizes[sizes > FAINT]
    # The sum of a target's squared correlations counts those that it overlaps with.
    shares = entries / ((moves * sizes) ** 2).reshape(targets, -1).sum(axis=1)
    return moves, shares / np.linalg.norm(moves * np.sqrt(shares.repeat(entries))[:, None], 2) ** 2


def _flat_between(name: str, lower: Floats, upper: Floats, start: Floats, errors: Floats) -> Tensor:
    """Add a flat variable, which has its start built in: an `initval` stops `Model.copy`.

    Forward sampling ignores Potentials, so it gets a normal around the fit, as it does elsewhere.
    """
    return pm.CustomDist(
        name,
        start,
        logp=lambda value, _: pt.zeros_like(value),
        random=lambda start, rng, size: rng.normal(start, errors, size).clip(lower, upper),
        support_point=lambda rv, size, start: pt.broadcast_to(start, rv.shape),
        shape=start.shape,
        default_transform=pm.distributions.transforms.Interval(
            bounds_fn=lambda *_: (pt.constant(lower), pt.constant(upper))
        ),
    )
