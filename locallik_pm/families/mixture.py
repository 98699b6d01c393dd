"""A family's distribution averaged over its parameters, by a fixed rule."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import scipy  # Its `stats` is slow to import, and loads on first use.
from scipy.special import logsumexp, ndtri, roots_hermitenorm

from locallik_pm.base.arrays import LARGE_PIECE, Floats, in_pieces
from locallik_pm.families.distribution import Distribution, invert
from locallik_pm.families.support import Interval

# Gauss-Hermite nodes along each axis, by the number of axes. More axes get Sobol points.
NODES, SOBOL_PAIRS = {1: (15,), 2: (9, 7), 3: (5, 5, 3)}, 16
BRACKET = 0.05  # The first guess at a quantile is the plug-in one, within this share of an IQR.


@cache
def normal_rule(axes: int) -> tuple[Floats, Floats]:
    """Return nodes shaped (node, axis), and log weights, for a standard normal vector."""
    if axes not in NODES:  # Mirrored and whitened, so that the rule is exact for cubics.
        half = ndtri(scipy.stats.qmc.Sobol(axes, rng=0).random(SOBOL_PAIRS << axes // SOBOL_PAIRS))
        half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
        return np.r_[half, -half], np.full(2 * len(half), -np.log(2 * len(half)))
    nodes, weights = zip(*map(roots_hermitenorm, NODES[axes]), strict=True)
    weight = reduce(np.multiply.outer, weights).ravel()
    return np.reshape(np.meshgrid(*nodes, indexing="ij"), (axes, -1)).T, np.log(
        weight / weight.sum()
    )


class Mixture:
    """What a `Distribution` gives of y, where the state is just the targets' positions.

    `nodes` is a state shaped (target, node), and `centre` the one at the estimate.
    """

    def __init__(
        self,
        distribution: Distribution,
        centre: Sequence[Any],
        nodes: Sequence[Any],
        log_weights: Floats,
    ) -> None:
        self.distribution, self.family = distribution, distribution.family
        self.centre, self.nodes, self.log_weights = centre, nodes, log_weights

    def average(self, function: Callable[..., Floats], targets: Any, *values: Any) -> Floats:
        """Return the log mean over the nodes of a logarithm: a function of a state and values."""
        arrays = np.broadcast_arrays(targets, *values)
        shape, pieces = arrays[0].shape, []
        targets, flat = arrays[0].ravel().astype(int), [array.ravel() for array in arrays[1:]]
        for cut in in_pieces(targets.size, self.log_weights.size * len(self.nodes), LARGE_PIECE):
            state = [array[targets[cut]] if array.ndim else array for array in self.nodes]
            each = function(state, *(value[cut, None] for value in flat)) + self.log_weights
            # A node at which a parameter overflows has no density to add.
            absent = np.isnan(each).all(axis=-1)
            with np.errstate(divide="ignore"):
                pieces.append(np.where(absent, np.nan, logsumexp(np.fmax(each, -np.inf), axis=-1)))
        found = np.concatenate(pieces, axis=-1)
        return found.reshape(*found.shape[:-1], *shape)

    def logpdf(self, state: Sequence[Any], y: Sequence[Any]) -> Floats:
        """Return the log density."""
        return self.average(lambda nodes, *y: self.distribution.logpdf(nodes, y), *state, *y)

    def tails(self, state: Sequence[Any], y: Any) -> Floats:
        """Return log P(Y <= y) and log P(Y > y), along a leading axis."""
        if not np.size(y):
            return np.empty((2, *np.shape(y)))
        return np.minimum(self.average(self.distribution.tails, *state, y), 0.0)

    def moments(self, state: Sequence[Any]) -> list[Floats]:
        """Return the mean and the variance, each with a leading axis for y's components."""
        targets, pieces = state[0].ravel().astype(int), []
        for cut in in_pieces(targets.size, self.log_weights.size * len(self.nodes), LARGE_PIECE):
            nodes = [array[targets[cut]] if array.ndim else array for array in self.nodes]
            pieces.append(self._pooled(*self.distribution.moments(nodes)))
        return [np.hstack(each)[..., None] for each in zip(*pieces, strict=True)]

    def _pooled(self, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
        weights = np.exp(self.log_weights)
        if self.family.parameters[0].period:  # Angles add as vectors, of length 1 - variance.
            resultant = ((1 - variances) * np.exp(1j * means)) @ weights
            middle = means[..., weights.argmax()]  # Stay on the same turn as the estimate.
            return middle + np.angle(resultant * np.exp(-1j * middle)), 1 - abs(resultant)
        mean = means @ weights
        variance = (variances + (means - mean[..., None]) ** 2) @ weights
        return mean, np.where(np.isinf(mean), np.inf, variance)

    def ppf(self, state: Sequence[Any], q: Any) -> Floats:
        """Return the least y whose distribution function reaches q."""
        support, inner = self.family.support, (q > 0) & (q < 1)
        line = support if isinstance(support, Interval) else Interval()
        # Targets often repeat, and each quantile costs an integral a node.
        cells = np.hstack([array[:, [0, -1]] for array in self.nodes if array.ndim])
        _, first, which = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        centre = [array[first] if array.ndim else array for array in self.centre]
        plain = self.distribution.ppf(centre, np.r_[0.25, 0.75, q])
        with np.errstate(all="ignore"):
            guess = line.to_line(plain)
            width = np.maximum(BRACKET * (guess[:, 1:2] - guess[:, :1]), support.discrete)
        guess = np.nan_to_num(guess[:, 2:], posinf=0.0, neginf=0.0)
        width = np.where(np.isfinite(width), width, 1.0)
        found = invert(
            self.tails,
            support,
            [state[0][first]],
            np.where(inner, q, 0.5),
            guess,
            width,
            self.distribution.atoms(centre),
        )
        return np.where(inner, found, plain[:, 2:])[which]
