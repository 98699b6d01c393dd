"""Bands for any function of the coefficients.

A band's ends are the function's extremes over the confidence ellipsoid. They are therefore
values that the function can take, and for a single predictor they are exact on the link scale.
"""

from collections.abc import Callable
from itertools import chain

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from locallik_pm.base.arrays import Floats, Mask
from locallik_pm.base.matrices import matrix_power
from locallik_pm.base.status import OK
from locallik_pm.inference.gaussian import Gaussian

SUPREMUM_DRAWS, CLIMBS = 2000, 4
FEWEST_FREEDOM = 10
ANGLES = np.arange(24) * np.pi / 12
DISC = np.c_[np.cos(ANGLES), np.sin(ANGLES)]

# From θ, shaped (target, 1 or value, entry), to results shaped (target, value).
type Quantity = Callable[[Floats], Floats]


def band(
    gaussian: Gaussian,
    quantity: Quantity,
    valid: Callable[[Floats], Mask] | None,
    prob: float,
    simultaneous: bool,
) -> tuple[Floats, Floats, Floats]:
    """Return the lower end, the estimate and the upper end."""
    root = gaussian.root

    def at(point: Floats) -> Floats:
        """Evaluate at points in units of standard errors, where the ellipsoid is a ball."""
        return quantity(gaussian.displaced(point @ root.swapaxes(1, 2), valid, 30))

    with np.errstate(all="ignore"):
        origin = np.zeros((len(root), 1, root.shape[2]))
        centre, radius = quantity(gaussian.centre[:, None]), ndtri(0.5 + prob / 2)
        # A quantile of counts is flat over short steps.
        stepped = (np.isnan(centre) | (centre == np.round(centre))).all()
        step = radius if stepped else 1e-3
        rise = _uphill(at, origin, None if stepped else centre, step)
        if simultaneous:
            radius = max(radius, _supremum(gaussian, rise, prob))
        lower = -_greatest(lambda point: -at(point), -centre, -rise, radius, step)
        upper = _greatest(at, centre, rise, radius, step)
    missing = np.isnan(centre) | np.isnan(root).any(axis=(1, 2))[:, None]
    return np.where(missing, np.nan, lower), centre, np.where(missing, np.nan, upper)


def _uphill(at: Quantity, point: Floats, value: Floats | None, step: float) -> Floats:
    """Return the unit direction of steepest rise; by central differences if there is no `value`."""
    axes = step * np.eye(point.shape[-1])
    rises = [at(point + axis) - (at(point - axis) if value is None else value) for axis in axes]
    rise = np.nan_to_num(np.stack(rises, axis=-1))
    rise /= np.maximum(abs(rise).max(axis=-1, keepdims=True), 1e-300)
    return rise / np.maximum(np.linalg.norm(rise, axis=-1, keepdims=True), 1.0)


def _greatest(at: Quantity, best: Floats, rise: Floats, radius: float, step: float) -> Floats:
    """Maximise over the ball, from its centre, by steps towards its uphill edge (Frank-Wolfe).

    A function that only rises needs one step. A density can peak inside the ball.
    """
    point, start, opposite = np.zeros_like(rise), best, at(-radius * rise)
    reached = at(radius * rise)
    if step < 1e-2 and abs(_uphill(at, radius * rise, reached, step) - rise).max() < 1e-3:
        return np.fmax(best, np.fmax(reached, opposite))
    if rise.shape[-1] == 2:  # A density can have several peaks over a location and a scale.
        around = (np.broadcast_to(edge, (len(rise), 1, 2)) for edge in radius * DISC)
        for candidate, value in chain(((c, at(c)) for c in around), [(radius * rise, reached)]):
            point = np.where((value > best)[..., None], candidate, point)
            best = np.fmax(best, value)
        rise = _uphill(at, point, best, step)
    for remaining in reversed(range(CLIMBS)):
        move = np.where(rise.any(axis=-1, keepdims=True), radius * rise - point, 0.0)
        if not np.nanmax(abs(move), initial=0) > 0.01:
            break
        # Newton's method along the move, on the log scale, where a density is nearly quadratic.
        here, near, further = (
            np.log(v) if (start > 0).any() and not (start < 0).any() else v
            for v in (best, at(point + 0.01 * move), at(point + 0.02 * move))
        )
        bend = here + further - 2 * near
        share = np.where(bend < 0, np.clip(0.01 * (1 - (further - here) / (2 * bend)), 0, 1), 1.0)
        taken = np.zeros_like(best)
        for length in [np.ones_like(best)] + [share] * bool((share < 1).any()):
            value = at(point + length[..., None] * move)
            taken, best = np.where(value > best, length, taken), np.fmax(best, value)
        point = point + taken[..., None] * move
        if remaining:
            rise = _uphill(at, point, best, step)
    # A peak inside is found only to rounding, and the truth may sit exactly on it.
    inside = np.linalg.norm(point, axis=-1) < 0.99 * radius
    best = np.where(inside & (step < 1e-2) & (best > start), best + 1e-4 * (best - start), best)
    return np.fmax(best, opposite)  # Beyond a density's peak, it may fall further on that side.


def _supremum(gaussian: Gaussian, rise: Floats, prob: float) -> float:
    """Return the quantile of the greatest standardised deviation over all targets and values."""
    root = gaussian.root
    size = np.linalg.norm(root, axis=2, keepdims=True)
    size = np.where(size > 0, size, 1.0)
    loadings = np.nan_to_num(rise @ matrix_power(root / size, -1.0) / size.swapaxes(1, 2))
    rng, greatest = np.random.default_rng(0), []
    batch = int(np.clip(2e7 // max(rise[..., 0].size, root[..., 0].size), 20, SUPREMUM_DRAWS))
    for _ in range(0, SUPREMUM_DRAWS, batch):
        deviations = np.nan_to_num(gaussian.deviations(batch, rng))
        greatest.append(abs(deviations @ loadings.swapaxes(1, 2)).max(axis=(0, 2)))
    # The standard errors are themselves estimates, which matters this far into the tail.
    spread = gaussian.spread
    rows = spread.rows[spread.status == OK] / np.diff(gaussian.problem.basis.starts).max()
    freedom = max(np.median(rows), FEWEST_FREEDOM) if rows.size else np.inf
    return float(stdtrit(freedom, ndtr(np.quantile(np.concatenate(greatest), prob))))
