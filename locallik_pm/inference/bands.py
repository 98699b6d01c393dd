"""Bands for any function of the coefficients.

A band's ends are the function's extremes over the confidence ellipsoid. They are therefore
values that the function can take, and for a single predictor they are exact on the link scale.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from locallik_pm.base.arrays import LARGE_PIECE, Floats, Mask, in_pieces
from locallik_pm.base.matrices import matrix_power
from locallik_pm.base.status import OK
from locallik_pm.inference.gaussian import Gaussian, row_sizes

SUPREMUM_DRAWS = 2000  # The level of a 95% band then errs by about half a point.
FEWEST_FREEDOM = 10  # With fewer degrees of freedom, Student's tail would swamp the band.
ITERATIONS = 4  # Of Frank-Wolfe, each with a Newton step, on a function that is nearly quadratic.
SHORT_STEP = 1e-3  # In standard errors, for a slope by differences.
SAME_DIRECTION, ARRIVED = 1e-3, 0.01  # A turn and a move too small to change an end visibly.
PROBE = 0.01  # The share of a move over which its second derivative is measured.
INSIDE, PEAK_MARGIN = 0.99, 1e-4  # Of the radius, and of the rise to a peak within it.
HALVINGS = 30  # Find the edge of the valid set to 1e-9 of a deviation.
ANGLES = np.arange(24) * np.pi / 12
DISC = np.c_[np.cos(ANGLES), np.sin(ANGLES)]

# From θ, shaped (target, 1 or value, entry), to results shaped (target, value).
type Quantity = Callable[[Floats], Floats]


class Curve(NamedTuple):
    """A quantity at some of the targets, and a test of which θ are valid there."""

    function: Quantity
    valid: Callable[[Floats], Mask] | None = None
    stepped: bool = False  # Flat between jumps, so that only long steps show its slope.
    targets: slice = slice(None)


def band(gaussian: Gaussian, curves: Sequence[Curve], prob: float, simultaneous: bool) -> Floats:
    """Return the lower end, the estimate and the upper end, along a leading axis."""
    radius = ndtri(0.5 + prob / 2)
    with np.errstate(all="ignore"):
        balls = [_Ball(gaussian.take(curve.targets), curve, radius) for curve in curves]
        if simultaneous:
            radius = max(radius, _supremum(gaussian, balls, prob))
        ends = np.empty((3, len(gaussian.centre), balls[0].centre.shape[1]))
        for ball in balls:
            ends[:, ball.curve.targets] = ball.ends(radius)
    return ends


class _Ball:
    """A curve at points in units of standard errors, where the ellipsoid is a ball."""

    def __init__(self, gaussian: Gaussian, curve: Curve, radius: float) -> None:
        self.gaussian, self.curve = gaussian, curve
        self.centre = curve.function(gaussian.centre[:, None])
        self.step = radius if curve.stepped else SHORT_STEP
        origin = np.zeros((len(self.centre), 1, gaussian.centre.shape[1]))
        self.rise = _uphill(self.at, origin, None if curve.stepped else self.centre, self.step)

    def at(self, point: Floats) -> Floats:
        deviations = point @ self.gaussian.root.swapaxes(1, 2)
        return self.curve.function(self.gaussian.displaced(deviations, self.curve.valid, HALVINGS))

    def ends(self, radius: float) -> list[Floats]:
        at, step = self.at, self.step
        down, up = at(-radius * self.rise), at(radius * self.rise)
        lower = -_greatest(lambda p: -at(p), -self.centre, -down, -self.rise, radius, step)
        upper = _greatest(at, self.centre, up, self.rise, radius, step)
        # Beyond a density's peak, it may fall further on the side where it first rose.
        lower, upper = np.fmin(lower, up), np.fmax(upper, down)
        missing = np.isnan(self.centre) | np.isnan(self.gaussian.root).any(axis=(1, 2))[:, None]
        return [np.where(missing, np.nan, lower), self.centre, np.where(missing, np.nan, upper)]


def _uphill(at: Quantity, point: Floats, value: Floats | None, step: float) -> Floats:
    """Return the unit direction of steepest rise; by central differences if there is no `value`."""
    axes = step * np.eye(point.shape[-1])
    rises = [at(point + axis) - (at(point - axis) if value is None else value) for axis in axes]
    rise = np.nan_to_num(np.stack(rises, axis=-1))
    rise /= np.maximum(abs(rise).max(axis=-1, keepdims=True), np.finfo(float).tiny)
    return rise / np.maximum(np.linalg.norm(rise, axis=-1, keepdims=True), 1.0)


def _greatest(
    at: Quantity, best: Floats, reached: Floats, rise: Floats, radius: float, step: float
) -> Floats:
    """Maximise over the ball, from its centre, by steps towards its uphill edge (Frank-Wolfe).

    One that only rises needs the first step alone, which `reached` a value. A density can peak
    inside the ball.
    """
    point, start = np.zeros_like(rise), best
    smooth = step == SHORT_STEP
    if smooth and abs(_uphill(at, radius * rise, reached, step) - rise).max() < SAME_DIRECTION:
        return np.fmax(best, reached)
    if rise.shape[-1] == 2:  # A density can have several peaks over a location and a scale.
        around = (np.broadcast_to(edge, (len(rise), 1, 2)) for edge in radius * DISC)
        for candidate, value in chain(((c, at(c)) for c in around), [(radius * rise, reached)]):
            point = np.where((value > best)[..., None], candidate, point)
            best = np.fmax(best, value)
        rise = _uphill(at, point, best, step)
    for remaining in reversed(range(ITERATIONS)):
        move = np.where(rise.any(axis=-1, keepdims=True), radius * rise - point, 0.0)
        if not np.nanmax(abs(move), initial=0) > ARRIVED:
            break
        # Newton's method along the move, on the log scale, where a density is nearly quadratic.
        here, near, further = (
            np.log(v) if (start > 0).any() and not (start < 0).any() else v
            for v in (best, at(point + PROBE * move), at(point + 2 * PROBE * move))
        )
        bend = here + further - 2 * near
        share = np.where(bend < 0, np.clip(PROBE * (1 - (further - here) / (2 * bend)), 0, 1), 1.0)
        taken = np.zeros_like(best)
        for length in [np.ones_like(best)] + [share] * bool((share < 1).any()):
            value = at(point + length[..., None] * move)
            taken, best = np.where(value > best, length, taken), np.fmax(best, value)
        point = point + taken[..., None] * move
        if remaining:
            rise = _uphill(at, point, best, step)
    # A peak inside is found only to rounding, and the truth may sit exactly on it.
    inside = np.linalg.norm(point, axis=-1) < INSIDE * radius
    return np.where(inside & smooth & (best > start), best + PEAK_MARGIN * (best - start), best)


def _supremum(gaussian: Gaussian, balls: Sequence[_Ball], prob: float) -> float:
    """Return the quantile of the greatest standardised deviation over all targets and values."""
    noise = gaussian.noise(SUPREMUM_DRAWS, np.random.default_rng(0))
    greatest = np.zeros(SUPREMUM_DRAWS)
    for ball in balls:
        for targets in in_pieces(len(ball.rise), SUPREMUM_DRAWS * ball.rise.shape[2], LARGE_PIECE):
            some = ball.gaussian.take(targets)
            size = row_sizes(some.root)
            whiten = matrix_power(some.root / size, -1.0) / size.swapaxes(1, 2)
            standard = np.nan_to_num(whiten @ some.moved_by(noise))
            for values in in_pieces(ball.rise.shape[1], standard[:, 0].size, LARGE_PIECE):
                deviations = ball.rise[targets, values] @ standard
                greatest = np.maximum(greatest, abs(deviations).max(axis=(0, 1)))
    # The standard errors are themselves estimates, which matters this far into the tail.
    n_eff = gaussian.uncertainty.n_eff[gaussian.uncertainty.status == OK]
    each = n_eff / np.diff(gaussian.problem.basis.starts).max()  # For each coefficient.
    freedom = max(np.median(each), FEWEST_FREEDOM) if each.size else np.inf
    return float(stdtrit(freedom, ndtr(np.quantile(greatest, prob))))
