"""The joint normal approximation to coefficients at all targets, and to the shared values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from locallik_pm.base.arrays import LARGE_PIECE, Floats, Ints, Mask, in_pieces
from locallik_pm.base.matrices import matrix_power, square_root
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.inference.covariance import Spread, spread_of
from locallik_pm.problems.problem import Problem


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
    spread: Spread

    @staticmethod
    def around(
        estimate: Estimate, chosen: Ints, method: str = "default", joint: bool = False
    ) -> "Gaussian":
        """Approximate around a fit. Only a `joint` approximation can draw."""
        return Gaussian(
            estimate.problem,
            chosen,
            estimate.theta(chosen),
            spread_of(estimate, chosen, method, joint),
        )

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
        return square_root(self._with_shared(self.spread.covariance))

    def take(self, targets: slice) -> "Gaussian":
        """Return the approximation at some of the targets."""
        spread = Spread._make(array[targets] for array in self.spread)
        return replace(self, centre=self.centre[targets], spread=spread)

    def noise(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw one normal multiplier for each bucket of rows and each entry, `count` times."""
        return rng.standard_normal((self.spread.projections.shape[2] + self.centre.shape[1], count))

    def moved_by(self, noise: Floats) -> Floats:
        """Return θ less its centre, shaped (target, entry, draw).

        All targets share the noise, so every draw is a smooth curve.
        """
        local, own = self.chosen.size, self.spread.projections.shape[2] + self.chosen.size
        root = self.root[:, :local, :local]
        size = row_sizes(root)
        # The sketch gives the correlation between targets; each covariance is then made exact.
        sketch = np.concatenate([self.spread.projections, 0.03 * root], axis=2) / size
        loadings = root @ matrix_power(sketch @ sketch.swapaxes(1, 2), -0.5) @ sketch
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
        # Few halvings leave a draw that was shortened well inside the valid set.
        return self.displaced(self.deviations(count, rng), valid, 4)

    def displaced(
        self, deviations: Floats, valid: Callable[[Floats], Mask] | None, halvings: int
    ) -> Floats:
        """Add deviations, shaped (target, ..., entry), shortened where they would be invalid."""
        centre = np.expand_dims(self.centre, tuple(range(1, deviations.ndim - 1)))
        theta = centre + deviations
        if self.problem.prior:
            shapes = self.problem.prior.shapes
            owners = self.problem.owners(self.chosen)
            theta = np.clip(
                theta, [shapes[j].lower for j in owners], [shapes[j].upper for j in owners]
            )
        if valid is None or (inside := valid(theta) | np.isnan(theta).any(axis=-1)).all():
            return theta
        good, bad = np.where(inside, 1.0, 0.0)[..., None], np.ones((*inside.shape, 1))
        for _ in range(halvings):
            middle = (good + bad) / 2
            passes = valid(centre + middle * (theta - centre))[..., None]
            good, bad = np.where(passes, middle, good), np.where(passes, bad, middle)
        return centre + good * (theta - centre)
