"""Bands for any function of the coefficients.

A band's ends are the function's values at points of the confidence ellipsoid. They are therefore
values that the function can take, and for a single predictor they are exact on the link scale.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from locallik_pm.base.arrays import Floats, Mask
from locallik_pm.base.matrices import matrix_power
from locallik_pm.inference.gaussian import Gaussian

SUPREMUM_DRAWS = 2000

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
    root, centre = gaussian.root, quantity(gaussian.centre[:, None])

    def at(deviations: Floats) -> Floats:
        return quantity(gaussian.displaced(deviations, valid, 30))

    def extremes(radius: float) -> tuple[Floats, Floats, Floats]:
        lower, upper, secants = centre, centre, []
        for axis in np.moveaxis(radius * root, 2, 0):
            ahead, behind = at(axis[:, None]), at(-axis[:, None])
            lower, upper = np.fmin(lower, np.fmin(ahead, behind)), np.fmax(upper, np.fmax(ahead, behind))
            secants.append(np.clip(np.nan_to_num(ahead - behind), -1e150, 1e150))
        return lower, upper, np.stack(secants, axis=-1)

    with np.errstate(all="ignore"):
        radius = ndtri(0.5 + prob / 2)
        # Short secants give the direction in which the quantity rises fastest.
        rise = extremes(1.0 if _is_stepped(centre) else 0.01)[2]
        rise /= np.maximum(abs(rise).max(axis=-1, keepdims=True), 1e-300)
        rise /= np.maximum(np.linalg.norm(rise, axis=-1, keepdims=True), 1.0)
        if simultaneous:
            radius = max(radius, _supremum(gaussian, rise, prob))
        lower, upper, _ = extremes(radius) if root.shape[2] > 1 or not rise.all() else (centre, centre, None)
        for side in (-radius, radius):
            reached = at(side * rise @ root.swapaxes(1, 2))
            lower, upper = np.fmin(lower, reached), np.fmax(upper, reached)
    missing = np.isnan(centre) | np.isnan(root).any(axis=(1, 2))[:, None]
    return np.where(missing, np.nan, lower), centre, np.where(missing, np.nan, upper)


def _is_stepped(values: Floats) -> bool:
    """Tell a quantile of counts, which a short secant would find flat."""
    return bool((np.isnan(values) | (values == np.round(values))).all())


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
    return float(np.quantile(np.concatenate(greatest), prob))
