"""A covariance under dependence, from a working correlation and from the groups themselves."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from locallik_pm.base.arrays import Floats
from locallik_pm.base.matrices import lq, outer, square_root

# Groups outside a window tell of its variance only if the working correlation is right. Together
# they count as no more than so many.
TRUSTED_GROUPS = 10.0
FEWEST_FREEDOM = 3.0  # Of a serial correlation. Student's tail on fewer says little but "wide".
SINGULAR = 1e-6  # A pivot with a smaller share of its standard error is too slight to invert.
LEVEL = 0.975  # The quantile at which the normal is widened to Student's.


class Blend(NamedTuple):
    """The weight of each coefficient's cluster-robust variance, and the freedom of the whole."""

    weight: Floats
    freedom: Floats


def carried(covariance: Floats, plain: Floats, dependent: Floats) -> Floats:
    """Return T covariance Tᵀ, for the triangular T that takes `plain` to `dependent`."""
    before, after = (lq(square_root(each))[0] for each in (plain, dependent))
    size = np.sqrt(np.diagonal(plain, axis1=-2, axis2=-1))
    pivots = np.diagonal(before, axis1=-2, axis2=-1)
    is_sound = (pivots > SINGULAR * size).all(-1)[..., None, None]
    identity = np.eye(plain.shape[-1])
    change = np.where(is_sound, after, identity) @ np.linalg.inv(
        np.where(is_sound, before, identity)
    )
    return change @ covariance @ change.mT


def blend(robust: Floats, moments: Floats, groups: int) -> Blend:
    """Weigh a sandwich by the groups that it effectively rests on, as Satterthwaite would.

    `moments` has the sums of the squares, and of the fourth powers, of their shares in an estimate.
    """
    squares, fourths = np.moveaxis(moments, -1, 0)
    exists = np.isfinite(robust).all(axis=(-1, -2))[..., None] & (fourths > 0)
    with np.errstate(all="ignore"):
        own = np.where(exists, squares**2 / fourths, 1.0).clip(1, groups)
    trusted = np.minimum(groups - own, TRUSTED_GROUPS)
    # An estimate as variable as the mean of groups / k of them has spent k degrees of freedom.
    spent = np.where(exists, groups * squares, 1.0).clip(1, max(groups / 2, 1))
    return Blend((own - 1) / (own - 1 + trusted), np.minimum(own - 1 + trusted, groups - spent))


def blended(robust: Floats, working: Floats, weight: Floats) -> Floats:
    """Average two covariances, with a weight for each coefficient."""
    return np.nan_to_num(robust) * outer(np.sqrt(weight)) + working * outer(np.sqrt(1 - weight))


def student_factor(freedom: Floats) -> Floats:
    """Return the factor on a standard error that has so many degrees of freedom."""
    return stdtrit(freedom, LEVEL) / ndtri(LEVEL)
