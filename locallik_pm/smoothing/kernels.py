"""The named kernels, as functions of the squared distance u² = |x - x0|² / h²."""

import math

from locallik_pm.base.arrays import Floats
from locallik_pm.compiled.elementary import exp
from locallik_pm.compiled.jit import entry, inner

NAMES = ("tricube", "epanechnikov", "bisquare", "triangular", "uniform", "gaussian")
TRICUBE, EPANECHNIKOV, BISQUARE, TRIANGULAR, UNIFORM, GAUSSIAN, CUSTOM = range(7)

EDGE = 1e-10  # A row this near the edge is on it, so that rounding in x does not decide.
GAUSSIAN_EXTENT = 37.0  # Further out, the weight underflows.


@entry
def extent_of(kernel: int) -> float:
    """Return the greatest u that has weight."""
    if kernel == CUSTOM:
        return math.inf
    if kernel == GAUSSIAN:
        return GAUSSIAN_EXTENT
    return 1.0 + EDGE if kernel == UNIFORM else 1.0 - EDGE


@inner
def apply_kernel(kernel: int, values: Floats, size: int) -> None:
    """Replace each u² by its weight. Every kernel is 1 at the target."""
    if kernel == TRICUBE:
        for i in range(size):
            values[i] = (1.0 - values[i] * math.sqrt(values[i])) ** 3
    elif kernel == EPANECHNIKOV:
        for i in range(size):
            values[i] = 1.0 - values[i]
    elif kernel == BISQUARE:
        for i in range(size):
            values[i] = (1.0 - values[i]) ** 2
    elif kernel == TRIANGULAR:
        for i in range(size):
            values[i] = 1.0 - math.sqrt(values[i])
    elif kernel == GAUSSIAN:
        for i in range(size):
            values[i] = exp(-0.5 * values[i])
    else:
        values[:size] = 1.0
