"""Free values around a maximum, whose posterior has the spread that bands do.

The values are jointly normal, which accounts for the quadratic part of every objective. The
Potential adds the rest, with each objective evaluated nearer to its maximum, or further, to match
(Chandler and Bate, 2007).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.base.matrices import lq, matrix_power, square_root
from locallik_pm.bayes.noise import Noise, flat_between, shape_of, times
from locallik_pm.fitting.profile import VAGUE
from locallik_pm.graphs.ops import Tensor
from locallik_pm.inference.gaussian import OWN_NOISE, row_sizes, towards_limit

MARGIN = 1e-3  # In standard errors: how far inside a prior's bound the sampler starts.
# In standard errors: where the edge of the valid set is looked for. No draw goes beyond the first.
PROBES = 16.0 * 0.25 ** np.arange(10)

# As `OWN_NOISE` is of a level. With less, the user's slopes are hard to sample.
OWN_IN_SLOPES = 0.08


class Part(NamedTuple):
    """Some entries of the values: a variable to be added, or the user's own tensor."""

    name: str
    entries: Ints
    dims: Sequence[str]
    given: Tensor | None = None


class Free(NamedTuple):
    """The values, their moves from the centre, and the noise that they show."""

    values: Tensor
    deviation: Tensor
    noise: Noise
    log_density: Any  # Of the parts that are no normal variables of ours.


@dataclass(frozen=True, eq=False)
class Calibration:
    """Maxima shaped (target, entry), and the spread that values around them should have.

    Attributes
    ----------
    centre, inverse : ndarray
        The maxima, and the inverse Hessians there.
    covariance : ndarray, optional
        Without it, the objectives are left as they are.
    loadings : ndarray, optional
        On noise that all targets share. Without them, the targets are independent.
    room : ndarray
        The move to its limit, of each entry that is a shape which has one. Otherwise infinite.
    bounds : ndarray
        The prior's lower ends, then its upper ones.
    is_level : ndarray
        Which entries are values at the target itself, and not slopes.
    """

    centre: Floats
    inverse: Floats
    covariance: Floats | None
    loadings: Floats | None
    room: Floats
    bounds: Floats
    is_level: Mask

    @cached_property
    def _bounded(self) -> Mask:
        return np.isfinite(self.bounds).any(axis=0)

    @cached_property
    def _factor(self) -> Floats:
        """A move could leave a prior's support, so its objective is tempered by this instead."""
        if self.covariance is None or not self._bounded.any():
            return np.ones(len(self.centre))
        return self.inverse[:, 0, 0] / self.covariance[:, 0, 0]

    @cached_property
    def _wanted(self) -> Floats:
        if self.covariance is None or self._bounded.any():
            return self.inverse / self._factor[:, None, None]
        return self.covariance

    @cached_property
    def _errors(self) -> Floats:
        return np.sqrt(np.diagonal(self._wanted, axis1=1, axis2=2))

    @cached_property
    def _held(self) -> Mask:
        """Towards an infinite shape the likelihood is flat, so the objective holds such a one."""
        return np.isfinite(self.room) & (self._errors > VAGUE) & ~self._bounded

    @cached_property
    def _roots(self) -> tuple[Floats, Floats]:
        """How far the objective's argument moves with unit noise, and how far the values do."""
        moving, identity = ~self._held[:, None] & ~self._held[..., None], np.eye(self.is_level.size)
        plain = square_root(np.where(moving, self.inverse / self._factor[:, None, None], identity))
        wanted = np.where(moving, self._wanted, identity)
        ratio = np.linalg.solve(plain, np.linalg.solve(plain, wanted).mT)
        wide = plain @ matrix_power(ratio, 0.5) * moving
        return plain * moving, wide + identity * (self._held * self._errors)[..., None]

    @cached_property
    def _whiten(self) -> Floats:
        units = row_sizes(self._roots[1])  # Those of y may dwarf a logarithm's.
        return np.linalg.pinv(self._roots[1] / units) / units.mT

    @cached_property
    def _unit_loadings(self) -> Floats:
        assert self.loadings is not None
        left, _, right = np.linalg.svd(self._whiten @ self.loadings, full_matrices=False)
        return left @ right

    @cached_property
    def _shares(self) -> Floats:
        """Targets with the same rows have the same departure from a quadratic, which counts once.

        Their shares add up to 1, and are never so large that the sum is improper.
        """
        if self.loadings is None:
            return np.ones(len(self.centre))
        shares = 1 / _overlaps(self._unit_loadings)
        scaled = self._unit_loadings * np.sqrt(shares)[:, None, None]
        return shares / np.linalg.norm(np.concatenate(scaled), 2) ** 2

    def free(self, parts: Sequence[Part], shift: Any = 0.0, noise: Noise | None = None) -> Free:
        """Add the parts' variables around the centre plus a `shift`, given any known `noise`."""
        centre, found = pt.as_tensor(self.centre) + shift, []
        loadings = self._roots[1] if self.loadings is None else self._roots[1] @ self._unit_loadings
        batches = len(loadings) if self.loadings is None else 1
        for part in parts:
            if part.given is not None or self._bounded[part.entries].any():
                value = self._flat(part, centre) if part.given is None else part.given
                found.append((part.entries, value))
        taken, log_density = [entry for entries, _ in found for entry in entries], 0.0
        if noise is None or self.loadings is None or taken:
            noise = Noise.unknown(loadings.reshape(batches, -1, loadings.shape[2]))
        if taken:
            moves = pt.concatenate([value for _, value in found], axis=1) - centre[:, taken]
            noise, log_density = _seen(noise, moves, loadings[:, taken], self.is_level[taken])
        for part in parts:
            if part.entries[0] not in taken:
                own = loadings[:, part.entries].reshape(batches, -1, loadings.shape[2])
                value, noise = noise.variable(part.name, centre[:, part.entries], own, part.dims)
                found.append((part.entries, value.reshape((len(loadings), part.entries.size))))
        entries, values = zip(*found, strict=True)
        order, whole = np.concatenate(entries).argsort(), pt.concatenate(values, axis=1)
        whole = whole if (np.diff(order) > 0).all() else whole[:, order]
        return Free(whole, whole - centre, noise, log_density)

    def _flat(self, part: Part, centre: Tensor) -> Tensor:
        own, errors = self.centre[:, part.entries], self._errors[:, part.entries]
        lower, upper = self.bounds[:, part.entries]
        room = self.room[:, part.entries]
        upper = np.minimum(upper, own + np.where(room > 0, room, np.inf))
        margin = np.minimum(MARGIN * np.fmin(errors, abs(own) + 1), (upper - lower) / 4)
        start = own.clip(lower + margin, upper - margin)
        shape = shape_of(part.dims)
        arrays = (array.reshape(shape) for array in (start - lower, upper - start, errors))
        moved = (centre[:, part.entries] + start - own).reshape(shape)
        return flat_between(part.name, moved, part.dims, *arrays).reshape(own.shape)

    def bent(self, values: Tensor, deviation: Tensor) -> Tensor:
        """Return the values, with each shape that is held given the distribution of its band."""
        if not self._held.any():
            return values
        moves, room = self._held * deviation, np.where(self._held, self.room, 1)
        return values - moves + towards_limit(moves, self._held * self._errors, room, pt)

    def potential(
        self,
        free: Free,
        objective: Callable[[Tensor], Tensor],
        is_possible: Callable[[Floats], Mask] | None = None,
    ) -> Tensor:
        """Return what the objectives add to the variables' own density.

        Where some values are not possible, the objective is read only inside those that are: a
        sampler diverges at a wall.
        """
        unit = ~self._held * times(self._whiten, free.deviation)
        if is_possible and not self._bounded.any():
            unit /= pt.sqrt(1 + (unit**2).sum(axis=1) / self._reach(is_possible) ** 2)[:, None]
        at = self.centre + times(self._roots[0], unit)
        each = self._factor * objective(at) + (unit**2).sum(axis=1) / 2
        return (self._shares * each).sum() + free.log_density

    def _reach(self, is_possible: Callable[[Floats], Mask]) -> Floats:
        """Return the radius of a ball of possible values, which are taken to be convex."""
        axes, reach = np.moveaxis(self._roots[0], 2, 0), np.zeros(len(self.centre))
        for probe in PROBES:
            ends = (self.centre + side * axis for axis in axes for side in (-probe, probe))
            passed = np.all([is_possible(end) for end in ends], axis=0)
            reach[passed & (reach == 0)] = np.inf if probe == PROBES[0] else probe
            if reach.all():
                break
        return np.maximum(reach, PROBES[-1] ** 2) / np.sqrt(len(axes))


def _overlaps(unit_loadings: Floats) -> Floats:
    """Count the targets that each overlaps with, as the sum of its squared correlations."""
    flat = np.concatenate(unit_loadings)
    return ((unit_loadings @ (flat.T @ flat)) * unit_loadings).sum(axis=2).mean(axis=1)


def _seen(noise: Noise, moves: Tensor, loadings: Floats, is_level: Mask) -> tuple[Noise, Tensor]:
    """Return the noise given moves that nothing holds to a smooth curve, and their log density.

    Each has a little noise of its own, and more where targets crowd, so that their number does not
    add to what is known.
    """
    order = np.argsort(~is_level, stable=True)
    root, smooth = lq(loadings[:, order])
    unit = times(np.linalg.inv(root)[..., order.argsort()], moves)
    if len(noise.directions) == len(loadings):  # The targets are independent.
        return noise.along(smooth.mT, unit), -(unit**2).sum() / 2
    own = np.outer(np.sqrt(_overlaps(smooth)), np.where(is_level[order], OWN_NOISE, OWN_IN_SLOPES))
    smooth = np.concatenate(smooth / own[..., None])
    left, sizes, right = np.linalg.svd(smooth, full_matrices=False)
    scaled, shown = (unit / own).ravel(), np.flatnonzero(sizes > 1)
    along = pt.dot((left * sizes / np.sqrt(1 + sizes**2)).T, scaled)
    noise = noise.along(right[shown].T[None], (along / np.sqrt(1 + sizes**2))[None, shown])
    return noise, ((along**2).sum() - (scaled**2).sum()) / 2
