"""When a fit on pooled rows may stand for the fit on the rows themselves."""

from locallik_pm.base.arrays import Floats
from locallik_pm.compiled.jit import entry

# How closely two poolings must agree, in units, for each mode. A step only estimates bias.
AGREEMENT = (2e-8, 1e-6, 1e-4)
GREATEST_INFLATION = 0.005  # The share of a variance that may be lost with the rows' leverages.


@entry
def agree(gap: Floats, unit: Floats, mode: int) -> bool:
    """Tell whether two poolings' coefficients at a target, which differ by `gap`, are the same."""
    agreed = True
    for c in range(gap.size):
        agreed &= abs(gap[c]) < AGREEMENT[mode] * unit[c]
    return agreed


@entry
def has_heavy_rows(covariance: Floats, inverse: Floats, coefficients: int, n_eff: float) -> bool:
    """Tell whether the scores are so wild that HC3 would inflate rows that pooling hides."""
    worst = 0.0
    for c in range(len(covariance)):
        worst = max(worst, covariance[c, c] / inverse[c, c])
    return worst * coefficients > GREATEST_INFLATION * n_eff
