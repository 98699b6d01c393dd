"""Free variables that are jointly normal, because they load on one vector of unit noise.

Each variable holds values that a user can read, and a transform shows the sampler unit normals. So
the trace has the curve itself, which stays as it was when data are swapped for a prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval, Transform

from locallik_pm.base.arrays import Floats
from locallik_pm.graphs.ops import Tensor
from locallik_pm.inference.gaussian import row_sizes

FAINT = 0.01  # In standard errors: a joint move this small gets no variable.


def shape_of(dims: Sequence[str]) -> tuple[int, ...]:
    """Return the lengths of some of the model's dimensions."""
    return tuple(len(pm.modelcontext(None).coords[dim]) for dim in dims)


def times(matrices: Floats, vectors: Tensor) -> Tensor:
    """Multiply each vector in a stack by its own matrix."""
    if len(matrices) == 1:
        return pt.dot(matrices[0], vectors[0])[None]
    return (matrices * vectors[:, None, :]).sum(axis=-1)


class Whitened(Transform):
    """From a variable to unit normals: it is its one parameter, plus `root` times those."""

    name = "whitened"

    def __init__(self, root: Floats, inverse: Floats) -> None:
        self.root, self.inverse = root, inverse

    def forward(self, value: Tensor, *inputs: Any) -> Tensor:
        """Return the unit normals."""
        return times(self.inverse, (value - _mean_among(inputs)).reshape(self.root.shape[:2]))

    def backward(self, value: Tensor, *inputs: Any) -> Tensor:
        """Return the variable."""
        if not isinstance(value, pt.TensorVariable):
            # A start for the unit normals, as `find_MAP` gives beside the variable's own. PyMC
            # refuses a start that depends on other variables, but takes the name of a strategy.
            return "support_point"
        mean = _mean_among(inputs)
        return mean + times(self.root, value).reshape(mean.type.shape)

    def log_jac_det(self, value: Tensor, *inputs: Any) -> Tensor:
        """Return 0: the density is already that of the unit normals."""
        return pt.zeros(())


def _mean_among(inputs: Sequence[Any]) -> Tensor:
    return next(v for v in inputs if getattr(v, "dtype", None) == "float64")


@dataclass(frozen=True)
class Noise:
    """What is known of the noise: its `values` along some orthonormal `directions`.

    A leading axis runs over batches that have independent noise. Loadings are shaped (batch, entry,
    noise), where the entries of all batches in turn are those of a variable.
    """

    directions: Floats
    values: Tensor

    @staticmethod
    def unknown(loadings: Floats) -> "Noise":
        """Return the noise behind such loadings, before anything is known."""
        return Noise(np.zeros((len(loadings), loadings.shape[2], 0)), None)

    def along(self, directions: Floats, values: Tensor) -> "Noise":
        """Return the noise with its values known in further directions."""
        if self.values is not None:
            values = pt.concatenate([self.values, values], axis=1)
        return Noise(np.dstack([self.directions, directions]), values)

    def _split(self, loadings: Floats, size: Floats | None) -> tuple[Any, Whitened, Floats]:
        """Return the part of a move that is known, the map of the rest, and its directions.

        What is faint is judged against each entry's `size`: by default, its standard error.
        """
        known, size = loadings @ self.directions, row_sizes(loadings) if size is None else size
        left, sizes, right = np.linalg.svd((loadings - known @ self.directions.mT) / size, False)
        rank = (sizes > FAINT).sum(axis=1).max()
        left, sizes = left[..., :rank], np.maximum(sizes[:, None, :rank], FAINT)
        rest = Whitened(size * left * sizes, (left / sizes / size).mT)
        moved = pt.zeros(loadings.shape[:2]) if self.values is None else times(known, self.values)
        return moved, rest, right[:, :rank].mT

    def given(self, deviation: Tensor, loadings: Floats, size: Floats | None = None) -> "Noise":
        """Return the noise once a move with these loadings is seen."""
        moved, rest, directions = self._split(loadings, size)
        if not directions.size:
            return self
        return self.along(directions, rest.forward(deviation.reshape(loadings.shape[:2]), moved))

    def variable(
        self,
        name: str,
        centre: Tensor,
        loadings: Floats,
        dims: Sequence[str],
        size: Floats | None = None,
    ) -> tuple[Tensor, "Noise"]:
        """Add `centre` plus a move to the model, as a Deterministic if nothing of it is free."""
        moved, rest, directions = self._split(loadings, size)
        shape = shape_of(dims)
        mean = pt.specify_shape(centre.reshape(shape) + moved.reshape(shape), shape)
        if not directions.size:
            return pm.Deterministic(name, mean, dims=dims), self
        core = ",".join("abc"[: len(shape)])
        value = pm.CustomDist(
            name,
            mean,
            dist=lambda mean, _: rest.backward(pm.Normal.dist(shape=rest.inverse.shape[:2]), mean),
            logp=lambda value, mean: -(rest.forward(value, mean) ** 2).sum() / 2,
            support_point=lambda rv, size, mean: mean,
            signature=f"({core})->({core})",
            class_name="LocalNormal",
            default_transform=rest,
            dims=dims,
        )
        return value, self.along(directions, rest.forward(value, mean))


def flat_between(
    name: str, start: Tensor, dims: Sequence[str], below: Floats, above: Floats, errors: Floats
) -> Tensor:
    """Add a variable that is flat so far below and above its start. An `initval` stops a copy.

    Forward sampling ignores Potentials, so it gets a normal around the fit, as it does elsewhere.
    """

    def drawn(start: Tensor, _: Any) -> Tensor:
        return start + pm.Normal.dist(0, errors).clip(-below, above)

    def bounds(*inputs: Any) -> tuple[Tensor, Tensor]:
        return _mean_among(inputs) - below, _mean_among(inputs) + above

    return pm.CustomDist(
        name,
        pt.specify_shape(start, errors.shape),
        dist=drawn,
        logp=lambda value, _: pt.zeros_like(value),
        support_point=lambda rv, size, start: start,
        class_name="LocalFlat",
        default_transform=Interval(bounds_fn=bounds),
        dims=dims,
    )
