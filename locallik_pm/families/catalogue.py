"""The built-in families, by name."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from locallik_pm.families import continuous, discrete, extremes, log_spline, skewed, vector, zeros
from locallik_pm.families.family import Family

FIXED = {
    family.name: family
    for module in (discrete, continuous, zeros, skewed, extremes, vector, log_spline)
    for family in vars(module).values()
    if isinstance(family, Family)
}
SIZED: dict[str, Callable[..., Family]] = {
    "categorical": vector.categorical,
    "ordinal": vector.ordinal,
    "multivariate_normal": vector.multivariate_normal,
}
NAMES = [*FIXED, *SIZED]


@cache
def built_in(name: str, *sizes: int) -> Family:
    """Return a built-in family. One with labels or components takes their number."""
    family = SIZED[name](*sizes) if sizes else FIXED[name]
    return replace(family, recipe=(built_in, (name, *sizes)))
