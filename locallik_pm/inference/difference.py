"""Two fits of one model as one normal vector, for a band on their difference."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from locallik_pm.base.arrays import LARGE_PIECE, Floats, in_pieces
from locallik_pm.base.matrices import square_root
from locallik_pm.inference.gaussian import Gaussian


@dataclass(frozen=True, eq=False)
class Pair:
    """What a band reads of a `Gaussian`, for θ of the `first` and then θ of the `second`.

    Both are joint, and have the same number of targets.
    """

    first: Gaussian
    second: Gaussian

    def __getattr__(self, name: str) -> Any:
        return getattr(self.first, name)

    @cached_property
    def centre(self) -> Floats:
        """Both estimates."""
        return np.hstack([self.first.centre, self.second.centre])

    @cached_property
    def root(self) -> Floats:
        """A square root of their covariance, which comes from the rows that they share."""
        roots, entries = [], self.centre.shape[1]
        for cut in in_pieces(
            len(self.centre), entries * self.uncertainty.projections.shape[2], LARGE_PIECE
        ):
            loadings = np.hstack([side.take(cut).loadings for side in (self.first, self.second)])
            roots.append(square_root(loadings @ loadings.swapaxes(1, 2)))
        return np.concatenate(roots)

    def take(self, targets: Any) -> "Pair":
        """Return the pair at some of the targets."""
        return Pair(self.first.take(targets), self.second.take(targets))

    def moved_by(self, noise: Floats) -> Floats:
        """As for `Gaussian`."""
        return np.hstack([self.first.moved_by(noise), self.second.moved_by(noise)])

    def displaced(self, deviations: Floats, valid: Any, halvings: int) -> Floats:
        """As for `Gaussian`, with a test of validity for each side."""
        sides = zip((self.first, self.second), np.split(deviations, 2, -1), valid, strict=True)
        return np.concatenate(
            [side.displaced(own, test, halvings) for side, own, test in sides], axis=-1
        )
