"""The joint normal approximation to coefficients at all targets, and to the shared values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from locallik_pm.base.arrays import LARGE_PIECE, Floats, Ints, Mask, in_pieces
from locallik_pm.base.matrices import lq, square_root
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.inference.reach import Reach
from locallik_pm.inference.together import Uncertainty, uncertainty_of
from locallik_pm.problems.problem import Problem

# The share of a standard error that is each target's own noise. It gives the projections full rank.
OWN_NOISE = 0.03
HALVINGS = 4  # Few halvings leave a draw that was shortened well inside the valid set.

STEADY_ERRORS = 4.0  # Within so many standard errors of an infinite shape, 1 / shape is normal.


def towards_limit(deviation: Any, error: Any, room: Any, xp: Any = np) -> Any:
    """Turn a normal deviation of a log shape into one that stops at its limit, `room` away.

    What is normal is log(1 / shape + c). The shift c vanishes for a small `error`, and otherwise
    lets an infinite shape have finite ones in its band. `xp` is NumPy or PyTensor.
    """
    shift, side = STEADY_ERRORS * error**2 / (1 + error), np.sign(room)
    reciprocal = 1 + (1 + shift) * xp.expm1(-side * deviation / (1 + shift))
    return -side * xp.log(xp.maximum(reciprocal, np.exp(-abs(room))))


def row_sizes(root: Floats) -> Floats:
    """Return each entry's standard error, or 1 where it has none, shaped to divide the root."""
    size = np.linalg.norm(root, axis=2, keepdims=True)
    return np.where(size > 0, size, 1.0)


@dataclass(frozen=True, eq=False)
class Gaussian:
    """For each target, a normal vector θ: the `chosen` coefficients, then the shared values."""

    problem: Problem
    chosen: Ints
    centre: Floats
    uncertainty: Uncertainty

    @staticmethod
    def around(
        estimate: Estimate, chosen: Ints, method: str = "default", joint: bool = False
    ) -> "Gaussian":
        """Approximate around a fit. Only a `joint` approximation can draw."""
        uncertainty = uncertainty_of(estimate, chosen, method, joint)
        return Gaussian(estimate.problem, chosen, estimate.theta(chosen), uncertainty)

    @cached_property
    def _own_root(self) -> Floats:
        return square_root(self.uncertainty.covariance)

    @cached_property
    def _shared_loadings(self) -> Floats:
        """How θ moves with standard normal errors in the shared values, and then their drift."""
        response = self.uncertainty.response
        if not self.problem.shared:
            return response
        own = np.broadcast_to(np.eye(response.shape[2]), (len(response), *response.shape[2:] * 2))
        loadings = np.concatenate([response, own], axis=1) @ square_root(
            self.problem.shared.covariance
        )
        drift = np.pad(self.uncertainty.drift, [(0, 0), (self.chosen.size, 0)])
        return np.dstack([loadings, drift])

    @cached_property
    def root(self) -> Floats:
        """A square root of each target's covariance."""
        if not self.problem.shared:
            return self._own_root
        covariance = self._shared_loadings @ self._shared_loadings.swapaxes(1, 2)
        covariance[:, : self.chosen.size, : self.chosen.size] += self.uncertainty.covariance
        return square_root(covariance)

    @property
    def median_shift(self) -> Floats:
        """How far the median lies from the mode where the likelihood leans (Cornish-Fisher)."""
        shared = self.problem.shared
        own = 2 / 3 * shared.skew * np.diag(shared.covariance) if shared else ()
        return np.r_[np.zeros(self.chosen.size), own]

    def take(self, targets: Any) -> "Gaussian":
        """Return the approximation at some of the targets."""
        uncertainty = Uncertainty._make(array[targets] for array in self.uncertainty)
        return replace(self, centre=self.centre[targets], uncertainty=uncertainty)

    def noise(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw one normal multiplier for each bucket of rows and each entry, `count` times."""
        own = self.uncertainty.projections.shape[2] + self.chosen.size
        return rng.standard_normal((own + self._shared_loadings.shape[2], count))

    @cached_property
    def local_loadings(self) -> Floats:
        """How the chosen coefficients move with the rows' multipliers, given the shared values."""
        root, projections = self._own_root, self.uncertainty.projections
        # The projections give the correlation between targets; each covariance is then made exact.
        size = np.linalg.norm(projections, axis=2, keepdims=True)
        own = OWN_NOISE * root / row_sizes(root)
        moves = np.concatenate([projections / np.where(size > 0, size, 1.0), own], axis=2)
        # Both factors are triangular, levels first, so a level moves alike whatever else is chosen.
        order = np.argsort(self.problem.basis.parent[self.chosen] >= 0, stable=True)
        return (lq(root[:, order])[0] @ lq(moves[:, order])[1])[:, order.argsort()]

    @cached_property
    def loadings(self) -> Floats:
        """How θ moves with each multiplier of `noise`, shaped (target, entry, multiplier)."""
        shared = self.centre.shape[1] - self.chosen.size
        local = np.pad(self.local_loadings, [(0, 0), (0, shared), (0, 0)])
        return np.concatenate([local, self._shared_loadings], axis=2)

    def moved_by(self, noise: Floats) -> Floats:
        """Return θ less its centre, shaped (target, entry, draw).

        All targets share the noise, so every draw is a smooth curve.
        """
        return (self.loadings.reshape(-1, len(noise)) @ noise).reshape(*self.centre.shape, -1)

    def deviations(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw θ less its centre, shaped (target, draw, entry)."""
        noise, (targets, entries) = self.noise(count, rng), self.centre.shape
        moved = np.empty((targets, count, entries))
        for cut in in_pieces(targets, entries * max(noise.shape), LARGE_PIECE):
            moved[cut] = self.take(cut).moved_by(noise).swapaxes(1, 2)
        return moved

    def draw(
        self, count: int, rng: np.random.Generator, valid: Callable[[Floats], Mask] | None
    ) -> Floats:
        """Draw valid values of θ, shaped (target, draw, entry)."""
        return self.displaced(self.deviations(count, rng), valid, HALVINGS)

    def displaced(
        self, deviations: Floats, valid: Callable[[Floats], Mask] | None, halvings: int
    ) -> Floats:
        """Add normal deviations, shaped (target, ..., entry), bent to follow the likelihood."""
        return self.shortened(self._bent(deviations), valid, halvings)

    def shortened(
        self, moves: Floats, valid: Callable[[Floats], Mask] | None, halvings: int
    ) -> Floats:
        """Add moves, shaped (target, ..., entry), shortened where they would be invalid."""
        centre = np.expand_dims(self.centre, tuple(range(1, moves.ndim - 1)))
        theta = centre + moves
        if prior := self.problem.statement.prior:
            theta = np.clip(theta, *prior.bounds(self.problem.owners(self.chosen)))
        if valid is None or (inside := valid(theta) | np.isnan(theta).any(axis=-1)).all():
            return theta
        good, bad = np.where(inside, 1.0, 0.0)[..., None], np.ones((*inside.shape, 1))
        for _ in range(halvings):
            middle = (good + bad) / 2
            passes = valid(centre + middle * (theta - centre))[..., None]
            good, bad = np.where(passes, middle, good), np.where(passes, bad, middle)
        return centre + good * (theta - centre)

    @property
    def _levels(self) -> Ints:
        return np.searchsorted(self.chosen, self.problem.levels)

    @cached_property
    def _reach(self) -> Reach:
        return Reach(self.problem, self.centre[:, self._levels], self.uncertainty.n_eff)

    def _bent(self, deviations: Floats) -> Floats:
        """Follow the likelihood where it is far from normal on the link scale.

        A constant that leans by c moves by (exp(c d) - 1) / c. For a normal's scale, c is 1, and
        the limits are then close to the chi-square ones.
        """
        problem, count = self.problem, self.chosen.size
        limits = problem.likelihood.limits[problem.owners(self.chosen)]
        limits[:count][problem.basis.parent[self.chosen] >= 0] = np.inf
        skews = np.r_[np.zeros(count), problem.shared.skew if problem.shared else ()]
        bent, shape = deviations.copy(), (-1, *[1] * (deviations.ndim - 2))
        for k in np.flatnonzero((limits < np.inf) | (skews != 0)):
            if limits[k] < np.inf:
                error = np.linalg.norm(self.root[:, k], axis=1)
                room = problem.likelihood.to_limit(
                    self.centre[:, k], problem.owners(self.chosen)[k]
                )
                bent[..., k] = towards_limit(
                    bent[..., k], error.reshape(shape), room.reshape(shape)
                )
            else:
                bent[..., k] = np.expm1(skews[k] * bent[..., k]) / skews[k]
        if problem.likelihood.family.penalty and count >= problem.levels.size == len(
            problem.likelihood.eta
        ):
            moves = bent[..., self._levels].reshape(len(bent), -1, problem.levels.size)
            shares = self._reach.shares(moves)
            bent *= shares.reshape(*bent.shape[:-1], 1)
        return bent
