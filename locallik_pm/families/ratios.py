"""Ratios that are 0 / 0 where a shape is 0, with series there that keep two derivatives."""

import math
from collections.abc import Callable

import pytensor.tensor as pt

from locallik_pm.graphs.ops import Tensor

NEAR, TERMS = 0.003, 5  # The series then errs by 1e-13, and the ratio's curvature by 1e-8.


def _ratio(function: Callable[[Tensor], Tensor], series: list[float], u: Tensor) -> Tensor:
    near, total = abs(u) < NEAR, series[-1]
    for term in series[-2::-1]:
        total = term + u * total
    safe = pt.switch(near, 1.0, u)
    return pt.switch(near, total, function(safe) / safe)


def expm1_ratio(u: Tensor) -> Tensor:
    """Return (exp(u) - 1) / u."""
    return _ratio(pt.expm1, [1 / math.factorial(k + 1) for k in range(TERMS)], u)


def log1p_ratio(u: Tensor) -> Tensor:
    """Return log(1 + u) / u."""
    return _ratio(pt.log1p, [(-1) ** k / (k + 1) for k in range(TERMS)], u)
