"""The built-in families, by name."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from locallik_pm.families import continuous, discrete, log_spline, vector
from locallik_pm.families.family import Family

FIXED = {
    family.name: family
    for module in (discrete, continuous, log_spline)
    for family in vars(module).values()
    if isinstance(family, Family)
}
SIZED: dict[str, Callable[[int], Family]] = {
    "categorical": vector.categorical,
    "multivariate_normal": vector.multivariate_normal,
}
NAMES = [*FIXED, *SIZED]


@cache
def built_in(name: str, size: int | None = None) -> Family:
    """Return a built-in family. `size` counts the labels or components of one that has them."""
    family = FIXED[name] if size is None else SIZED[name](size)
    return replace(family, recipe=(built_in, (name,) if size is None else (name, size)))
