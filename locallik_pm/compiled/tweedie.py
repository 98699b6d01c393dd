"""The series of a Tweedie's density and tails, summed around the peak (Dunn and Smyth, 2005)."""

import math

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.compiled.elementary import exp, log
from locallik_pm.compiled.jit import compiled, inlined, inner, summing
from locallik_pm.compiled.special import (
    log_incomplete_gamma,
    stirling,
    stirling_curvature,
    stirling_slope,
)

# The terms are a skewed bell: so many standard deviations each way, and so many more terms above it
# at a shape of 0, hold all but 1e-13. So do terms that are `SPACING` deviations apart.
REACH, FURTHER, SPACING = 8.0, 10.0, 0.8
GREATEST_PEAK = 1e15
LANES = 8  # A loop of a multiple of this is all vector instructions.
DEPTH = 32.0  # A term this far below the greatest, and falling, ends a tail's sum.
MOST_TERMS = 10_000  # On each side. Even a shape of 100 needs under 200.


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


@inner
def _amounts(j: float, log_rate: float, shape: float, scaled: float, upper: float) -> float:
    return j * log_rate - math.lgamma(j + 1.0) + log_incomplete_gamma(j * shape, scaled, upper)


@compiled
def log_tail(log_rate: float, shape: float, scaled: float, upper: float) -> float:
    """Return log Σ rateʲ / j! P(a gamma of shape j `shape` lies beyond `scaled`) over j ≥ 1.

    Beyond is above if `upper`, else below. The terms have one peak: at the rate if the tail holds
    most of the mass, and else near that of the density's series.
    """
    of_density = (log_rate + shape * log(scaled / shape)) / (1.0 + shape)
    peak = exp(max(log_rate, of_density) if upper else min(log_rate, of_density))
    if not (peak < GREATEST_PEAK and of_density == of_density):
        return np.nan
    peak = max(np.floor(peak + 0.5), 1.0)
    deviation = math.sqrt(peak / (1.0 + shape))
    is_wide = SPACING * deviation > 1.0 and peak > REACH * math.sqrt(peak) + FURTHER
    step = np.floor(SPACING * deviation) if is_wide else 1.0
    top, total = _amounts(peak, log_rate, shape, scaled, upper), 1.0
    if not np.isfinite(top):
        return top
    for side in (step, -step):
        for k in range(1, MOST_TERMS + 1):
            if peak + k * side < 1.0:
                break
            term = _amounts(peak + k * side, log_rate, shape, scaled, upper)
            if term < top - DEPTH:
                break
            if k == MOST_TERMS or term != term:
                return np.nan
            total = total * exp(top - term) + 1.0 if term > top else total + exp(term - top)
            top = max(top, term)
    return top + log(total * step)
