"""The joint normal approximation to coefficients at all targets, and to the shared values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from locallik_pm.base.arrays import LARGE_PIECE, Floats, Ints, Mask, in_pieces
from locallik_pm.base.matrices import matrix_power, square_root
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.inference.covariance import Uncertainty, uncertainty_of
from locallik_pm.problems.problem import Problem

# The share of a standard error that is each target's own noise. It gives the projections full rank.
OWN_NOISE = 0.03
HALVINGS = 4  # Few halvings leave a draw that was shortened well inside the valid set.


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

    def _with_shared(self, local: Floats) -> Floats:
        count, size = self.chosen.size, self.centre.shape[1]
        whole = np.zeros((len(local), size, size))
        whole[:, :count, :count] = local
        if self.problem.shared:
            whole[:, count:, count:] = self.problem.shared.covariance
        return whole

    @cached_property
    def root(self) -> Floats:
        """A square root of each target's covariance."""
        return square_root(self._with_shared(self.uncertainty.covariance))

    def take(self, targets: slice) -> "Gaussian":
        """Return the approximation at some of the targets."""
        uncertainty = Uncertainty._make(array[targets] for array in self.uncertainty)
        return replace(self, centre=self.centre[targets], uncertainty=uncertainty)

    def noise(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw one normal multiplier for each bucket of rows and each entry, `count` times."""
        return rng.standard_normal(
            (self.uncertainty.projections.shape[2] + self.centre.shape[1], count)
        )

    def moved_by(self, noise: Floats) -> Floats:
        """Return θ less its centre, shaped (target, entry, draw).

        All targets share the noise, so every draw is a smooth curve.
        """
        local, own = self.chosen.size, self.uncertainty.projections.shape[2] + self.chosen.size
        root = self.root[:, :local, :local]
        size = row_sizes(root)
        # The projections give the correlation between targets; each covariance is then made exact.
        moves = np.concatenate([self.uncertainty.projections, OWN_NOISE * root], axis=2) / size
        loadings = root @ matrix_power(moves @ moves.swapaxes(1, 2), -0.5) @ moves
        moved = (loadings.reshape(-1, own) @ noise[:own]).reshape(len(root), local, -1)
        if not self.problem.shared:
            return moved
        return np.concatenate([moved, self.root[:, local:, local:] @ noise[own:]], axis=1)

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
        """Add deviations, shaped (target, ..., entry), shortened where they would be invalid."""
        centre = np.expand_dims(self.centre, tuple(range(1, deviations.ndim - 1)))
        theta = centre + deviations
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
