"""The series in a Tweedie density, summed around its peak (Dunn and Smyth, 2005)."""

import math

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.compiled.elementary import exp, log
from locallik_pm.compiled.jit import compiled, inlined, summing
from locallik_pm.compiled.special import stirling, stirling_curvature, stirling_slope

# The terms are a skewed bell: so many standard deviations each way, and so many more terms above it
# at a shape of 0, hold all but 1e-13. So do terms that are `SPACING` deviations apart.
REACH, FURTHER, SPACING = 8.0, 10.0, 0.8
GREATEST_PEAK = 1e15
LANES = 8  # A loop of a multiple of this is all vector instructions.


@inlined
def _term(j: float, level: float, shape: float) -> tuple[float, float, float]:
    """Return a term's logarithm less log 2π, and that logarithm's two derivatives in the shape."""
    log_j, x = log(j), j * shape
    log_x = log(x)
    value = j * (level + 1.0 - log_j) + x * (1.0 - log_x) + 0.5 * (log_x - log_j)
    slope = 0.5 / shape - j * (log_x + stirling_slope(x))
    bend = -j * j * stirling_curvature(x) - j / shape - 0.5 / (shape * shape)
    return value - stirling(j) - stirling(x), slope, bend


@summing
def _moments(
    first: float, step: float, count: int, peak: float, level: float, shape: float, sums: Floats
) -> None:
    top, centre, _ = _term(peak, level, shape)
    total = a = b = aa = ab = bb = 0.0
    for k in range(count):
        j = first + k * step
        value, slope, bend = _term(j, level, shape)
        weight, u, v = exp(value - top), j - peak, slope - centre
        total, a, b = total + weight, a + weight * u, b + weight * v
        aa, ab, bb = aa + weight * u * u, ab + weight * u * v, bb + weight * (v * v + bend)
    a, b = a / total, b / total
    sums[0], sums[1], sums[2] = top + log(total * step / (2.0 * math.pi)), peak + a, centre + b
    sums[3], sums[4], sums[5] = aa / total - a * a, ab / total - a * b, bb / total - b * b


@compiled
def log_series(level: float, shape: float) -> Floats:
    """Return log Σ exp(j level) / (j! Γ(j shape)) over j ≥ 1, its gradient and half its Hessian."""
    sums = np.full(6, np.nan)
    peak = max(np.floor(exp((level - shape * log(shape)) / (1.0 + shape)) + 0.5), 1.0)
    if peak < GREATEST_PEAK and shape > 0.0:
        deviation = math.sqrt(peak / (1.0 + shape))
        first = max(np.floor(peak - REACH * deviation), 1.0)
        step = np.floor(SPACING * deviation) if first > 1.0 and SPACING * deviation > 1.0 else 1.0
        count = (peak + REACH * deviation + FURTHER / (1.0 + shape) - first) / step
        _moments(first, step, LANES * (int(count / LANES) + 1), peak, level, shape, sums)
    return sums
