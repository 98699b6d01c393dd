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
from locallik_pm.inference.gaussian import towards_limit

MARGIN = 1e-3  # In standard errors: how far inside a prior's bound the sampler starts.


@dataclass(frozen=True)
class Calibration:
    """A maximum, the inverse Hessian there, and the covariance that the posterior should have."""

    centre: Floats
    inverse: Floats
    covariance: Floats
    limits: Floats  # Of each entry that is a shape which may be infinite.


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
        values = pm.Flat(
            name,
            shape=centre.shape,
            default_transform=pm.distributions.transforms.Interval(
                bounds_fn=lambda *_: (pt.constant(lower), pt.constant(upper))
            ),
            initval=np.clip(centre, lower + margin, upper - margin),
        )
        return Free(values, values, around.inverse[..., 0, 0] / around.covariance[..., 0, 0])
    # Towards an infinite shape the likelihood is flat, and has no posterior. The objective then
    # holds the shape at its estimate, and the shape has the distribution that its band does.
    held = np.isfinite(around.limits) & (errors > VAGUE)
    moving, identity = ~held[..., None] & ~held[..., None, :], np.eye(centre.shape[-1])
    plain = square_root(np.where(moving, around.inverse, identity))
    covariance = np.where(moving, around.covariance, identity)
    ratio = np.linalg.solve(plain, np.linalg.solve(plain, covariance).swapaxes(-1, -2))
    raw = pm.Flat(name, shape=centre.shape)
    wide, plain = plain @ matrix_power(ratio, 0.5) * moving, plain * moving
    values, evaluated = (centre + (root * raw[..., None, :]).sum(axis=-1) for root in (wide, plain))
    if not held.any():
        return Free(values, evaluated)
    room = np.where(held, around.limits - centre, 1.0)
    values += towards_limit(held * errors * raw, held * errors, room, pt)
    return Free(values, evaluated, 1.0, -0.5 * (held * raw**2).sum(axis=-1))
