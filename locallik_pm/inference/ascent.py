"""The greatest values of many functions over a ball, by quasi-Newton steps on all at once.

Each step goes to the peak, within the ball, of a quadratic model whose curvature is learnt by
BFGS (Nocedal and Wright, 2006, chapters 4 and 6). Points are shaped (target, value, axis). Those
of the searches that have ended are NaN, for which integrals and roots cost next to nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Mask
from locallik_pm.base.matrices import outer

ITERATIONS = 12  # Most functions need one or two; a density with a vague location about ten.
# A step that promises the first share of the rise so far is the last, and the second is not made.
ARRIVED, NEGLIGIBLE = 1e-4, 1e-7
FIRST_CURVATURE = 0.02  # Of the slope over the radius: so little that a step reaches the edge.
FORGET = 0.05  # The share of the curvature that is kept after a move that shows none.
DOUBT = 0.05  # The share of a linear model's promise that is believed.
RETREAT = 0.3  # The share of a step that is tried after it has failed.
EDGE_STEPS = 8  # Of Newton's method, for the multiplier that puts a step on the edge.
ROUNDING = 1e-9  # A relative change of slope that says nothing of curvature.
INSIDE, PEAK_MARGIN = 0.99, 1e-4  # Of the radius, and of the rise to a peak within it.


class Reading(NamedTuple):
    """The functions' values at some points, and a way to get the slopes that are wanted."""

    value: Floats
    slope: Callable[[Mask], Floats]


@np.errstate(all="ignore")
def greatest(
    read: Callable[[Floats], Reading],
    start: Floats,
    slope: Floats,
    first: Floats,
    radius: float,
    stepped: bool,
) -> Floats:
    """Return the maxima, from the values and slopes at the centre and the points to try `first`.

    A `stepped` function is flat between jumps, and its slope is that of the trend.
    """
    best, point, tried = start, np.zeros_like(first), first
    size = np.linalg.norm(slope, axis=-1)
    flat = FIRST_CURVATURE * np.where((size > 0) & (size < np.inf), size, 1.0) / radius
    curvature = flat[..., None, None] * np.eye(first.shape[-1])
    share, going_on = np.ones(best.shape), ~np.isnan(best) & ~np.isnan(first[..., 0])
    for _ in range(ITERATIONS):
        reading = read(tried)
        better = (reading.value >= best) & ~np.isnan(tried[..., 0])
        move, point = tried - point, np.where(better[..., None], tried, point)
        best = np.where(better, reading.value, best)
        if not going_on.any():
            break
        found, on = reading.slope(going_on), going_on
        if not stepped:
            curvature[on] = _learnt(curvature[on], move[on], (slope - found)[on])
        slope = np.where(better[..., None], found, slope)
        share = np.where(better, 1.0, RETREAT * share)
        step, gain = np.zeros_like(point), np.zeros(best.shape)
        step[on], gain[on] = _step(point[on], slope[on], curvature[on], radius)
        steepest = radius * np.linalg.norm(slope, axis=-1)
        rise = steepest if stepped else np.where(np.isfinite(best - start), best - start, 1.0)
        # A step over a cliff teaches too much curvature, so the slope must promise little too.
        promise = share * np.maximum(gain, DOUBT * on * (steepest - np.vecdot(slope, point))) / rise
        going_on, is_worth_trying = promise > ARRIVED, promise > NEGLIGIBLE
        if not is_worth_trying.any():
            break
        tried = np.where(is_worth_trying[..., None], point + share[..., None] * step, np.nan)
    # A peak inside is found only to rounding, and the truth may sit exactly on it.
    inside = (np.linalg.norm(point, axis=-1) < INSIDE * radius) & np.isfinite(best - start)
    return np.where(inside & (not stepped), best + PEAK_MARGIN * (best - start), best)


def _learnt(curvature: Floats, move: Floats, fall: Floats) -> Floats:
    """Return the BFGS update from the `fall` in the slope over a move, where that shows a peak."""
    expected = np.einsum("nab,nb->na", curvature, move)
    seen, foreseen = np.vecdot(move, fall), np.vecdot(move, expected)
    updated = curvature + outer(fall) / seen[:, None, None]
    updated -= outer(expected) / foreseen[:, None, None]
    is_concave = seen > ROUNDING * foreseen
    usable = is_concave & np.isfinite(updated).all(axis=(1, 2))
    return np.where(usable[:, None, None], updated, FORGET * curvature)


def _step(point: Floats, slope: Floats, curvature: Floats, radius: float) -> tuple[Floats, Floats]:
    """Return the move to the model's peak within the ball, and the rise that it promises."""
    bends, axes = np.linalg.eigh(curvature)
    bends = np.maximum(bends, ROUNDING * bends[:, -1:])
    point, slope = (np.einsum("nab,na->nb", axes, vector) for vector in (point, slope))
    pull, multiplier = slope + bends * point, np.zeros((len(point), 1))
    for _ in range(EDGE_STEPS):  # The reciprocal of the length is nearly linear in the multiplier.
        peak = pull / (bends + multiplier)
        length = np.linalg.norm(peak, axis=1, keepdims=True)
        rate = ((peak / length) ** 2 / (bends + multiplier)).sum(axis=1, keepdims=True)
        multiplier = np.fmax(multiplier + (length / radius - 1) / rate, 0.0)
    move = np.nan_to_num(peak * np.minimum(radius / length, 1.0) - point)
    return np.einsum("nab,nb->na", axes, move), np.vecdot(move, slope - bends * move / 2)
