"""Bands for any function of the coefficients.

A band's ends are the function's extremes over the confidence ellipsoid. They are therefore
values that the function can take, and for a single predictor they are exact on the link scale.
A density's lower end is rounded off where two extremes compete.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from locallik_pm.base.arrays import LARGE_PIECE, Floats, Mask, in_pieces
from locallik_pm.base.matrices import matrix_power
from locallik_pm.base.status import OK
from locallik_pm.inference.ascent import Reading, greatest
from locallik_pm.inference.gaussian import Gaussian, row_sizes

SUPREMUM_DRAWS = 2000  # The level of a 95% band then errs by about half a point.
FEWEST_FREEDOM = 10  # With fewer degrees of freedom, Student's tail would swamp the band.
SHORT_STEP = 1e-3  # In standard errors, for a slope by differences.
RIVAL = 0.85  # A probe with this share of a search's rise may lie near a further extreme.
HALVINGS = 30  # Find the edge of the valid set to 1e-9 of a deviation.

# From θ, shaped (target, 1 or value, entry), to results shaped (target, value).
type Quantity = Callable[[Floats], Floats]
# From θ to a quantity's values, and a cheaper function that has its slopes there. Those of
# steps are towards the next one up (1), or down (-1), or between the two (0).
type Tangent = Callable[[Floats, int], tuple[Floats, Quantity]]


class Curve(NamedTuple):
    """A quantity at some of the targets, and a test of which θ are valid there."""

    function: Quantity
    valid: Callable[[Floats], Mask] | None = None
    targets: slice = slice(None)
    tangent: Tangent | None = None
    stepped: bool = False  # Flat between jumps, so that only the tangent has a slope.
    has_turns: bool = False  # Peaks or flats, at which the slope at the estimate misleads.
    is_rounded: bool = False  # A log density, whose lower end is to be smooth in y.


def band(gaussian: Gaussian, curves: Sequence[Curve], prob: float, simultaneous: bool) -> Floats:
    """Return the lower end, the estimate and the upper end, along a leading axis."""
    radius = ndtri(0.5 + prob / 2)
    with np.errstate(all="ignore"):
        balls = [_Ball(gaussian.take(curve.targets), curve) for curve in curves]
        if simultaneous:
            radius = max(radius, _supremum(gaussian, balls, prob))
        ends = np.empty((3, len(gaussian.centre), balls[0].centre.shape[1]))
        for ball in balls:
            ends[:, ball.curve.targets] = ball.ends(radius)
    return ends


class _Ball:
    """A curve at points in units of standard errors, where the ellipsoid is a ball."""

    def __init__(self, gaussian: Gaussian, curve: Curve) -> None:
        self.gaussian, self.curve = gaussian, curve
        self.axes = np.eye(gaussian.centre.shape[1])
        self.origin = np.zeros((len(gaussian.centre), 1, len(self.axes)))
        self.centre, self.near = self._tangent(gaussian.centre[:, None], 0)
        self.slope = self._slope(self.near, self.origin, self.centre)
        self.rise = _unit(self.slope)

    def _theta(self, point: Floats) -> Floats:
        deviations = point.reshape(len(point), -1, len(self.axes)) @ self.gaussian.root.swapaxes(
            1, 2
        )
        return self.gaussian.displaced(deviations, self.curve.valid, HALVINGS).reshape(point.shape)

    def _tangent(self, theta: Floats, side: int) -> tuple[Floats, Quantity]:
        function, tangent = self.curve.function, self.curve.tangent
        return tangent(theta, side) if tangent else (function(theta), function)

    def _around(self, function: Quantity, point: Floats, moves: Floats) -> Floats:
        """Return the function at each move from the points, along a leading axis."""
        thetas = self._theta(point[:, None] + moves[:, None])
        return np.array([function(theta) for theta in thetas.swapaxes(0, 1)])

    def _slope(self, near: Quantity, point: Floats, value: Floats) -> Floats:
        rises = np.moveaxis(self._around(near, point, SHORT_STEP * self.axes) - value, 0, -1)
        return np.nan_to_num(rises / SHORT_STEP, posinf=0.0, neginf=0.0)

    def _read(self, sign: int, point: Floats) -> Reading:
        value, near = self._tangent(self._theta(point), sign)

        def slope(wanted: Mask) -> Floats:
            return sign * self._slope(near, np.where(wanted[..., None], point, np.nan), value)

        return Reading(sign * value, slope)

    def ends(self, radius: float) -> list[Floats]:
        """Return the least, the estimate and the greatest, within that radius."""
        probes = radius * self._directions()
        around = self._around(self.near, self.origin, probes) if probes.size else np.empty(0)
        lower, upper = (self._furthest(sign, probes, around, radius) for sign in (-1, 1))
        if self.curve.is_rounded:
            falls = np.fmax(self.centre - around[: 2 * len(self.axes)], 0.0)
            lower = np.fmin(lower, self.centre - _rounded(self.centre - lower, falls))
        missing = np.isnan(self.centre) | np.isnan(self.gaussian.root).any(axis=(1, 2))[:, None]
        return [np.where(missing, np.nan, lower), self.centre, np.where(missing, np.nan, upper)]

    def _directions(self) -> Floats:
        """Return the ways to look before searching: up each axis, down each, then any diagonals."""
        poles = np.r_[self.axes, -self.axes]
        if not self.curve.is_rounded:
            return poles if self.curve.has_turns else poles[:0]
        # A mixture's part may matter at some y only once it both moves and widens.
        diagonals = [(a + b) / np.sqrt(2) for a, b in combinations(poles, 2) if not a @ b]
        return np.vstack([poles, *diagonals])

    def _furthest(self, sign: int, probes: Floats, around: Floats, radius: float) -> Floats:
        """Search on one side: the way that the probes point, and from any rival among them."""
        centre, stepped, uphill = sign * self.centre, self.curve.stepped, sign * self.rise
        read = partial(self._read, sign)
        search = partial(greatest, read, centre, sign * self.slope, radius=radius, stepped=stepped)
        if not probes.size:
            return sign * search(radius * uphill)
        reached = np.fmax(sign * around, -np.inf)
        gains = np.nan_to_num(reached[: 2 * len(self.axes)] - centre).clip(0.0)
        forward, backward = np.split(np.moveaxis(gains, 0, -1), 2, axis=-1)
        way = _unit(np.where(forward >= backward, forward, -backward))
        best = search(radius * np.where(way.any(axis=-1, keepdims=True), way, uphill))
        if (
            not stepped
            and (has_rival := reached.max(axis=0) > RIVAL * best + (1 - RIVAL) * centre).any()
        ):
            first = np.where(has_rival[..., None], probes[reached.argmax(axis=0)], np.nan)
            best = np.fmax(best, search(first))
        return sign * best


def _rounded(greatest_fall: Floats, falls: Floats) -> Floats:
    """Return a little more than a log density's greatest fall, with no corners in y.

    The greatest has one wherever another way to lower the density takes over: at a peak, a move
    left, a move right, or more spread. Each is a chance to miss. The `falls` along the axes, added
    in quadrature, show what the other ways add: nothing for a linear function. The result does not
    move with the greatest fall where two equal ones meet, and that removes the corner.
    """
    total = np.linalg.norm(falls, axis=0)
    return np.hypot(greatest_fall, np.fmax(total - greatest_fall**2 / total, 0.0))


def _unit(vectors: Floats) -> Floats:
    scaled = vectors / np.maximum(abs(vectors).max(axis=-1, keepdims=True), np.finfo(float).tiny)
    return scaled / np.maximum(np.linalg.norm(scaled, axis=-1, keepdims=True), 1.0)


def _supremum(gaussian: Gaussian, balls: Sequence[_Ball], prob: float) -> float:
    """Return the quantile of the greatest standardised deviation over all targets and values."""
    noise = gaussian.noise(SUPREMUM_DRAWS, np.random.default_rng(0))
    furthest = np.zeros(SUPREMUM_DRAWS)
    for ball in balls:
        for targets in in_pieces(len(ball.rise), SUPREMUM_DRAWS * ball.rise.shape[2], LARGE_PIECE):
            some = ball.gaussian.take(targets)
            size = row_sizes(some.root)
            whiten = matrix_power(some.root / size, -1.0) / size.swapaxes(1, 2)
            standard = np.nan_to_num(whiten @ some.moved_by(noise))
            for values in in_pieces(ball.rise.shape[1], standard[:, 0].size, LARGE_PIECE):
                deviations = ball.rise[targets, values] @ standard
                furthest = np.maximum(furthest, abs(deviations).max(axis=(0, 1)))
    # The standard errors are themselves estimates, which matters this far into the tail.
    n_eff = gaussian.uncertainty.n_eff[gaussian.uncertainty.status == OK]
    each = n_eff / np.diff(gaussian.problem.basis.starts).max()  # For each coefficient.
    freedom = max(np.median(each), FEWEST_FREEDOM) if each.size else np.inf
    return float(stdtrit(freedom, ndtr(np.quantile(furthest, prob))))
