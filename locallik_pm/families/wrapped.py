"""Families made from PyMC distributions."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt

from locallik_pm.families.links import Link
from locallik_pm.families.support import Integers, Interval, Support, find_interval
from locallik_pm.graphs.algebra import constants, depends, scalars, simplify
from locallik_pm.graphs.evaluate import ArrayFunction
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.scalarize import scalarize

LAST_PROBE = 8.0  # A discrete support that reaches this far from 0 is taken to have no end.


def declare(
    distribution: Any, links: Mapping[str, Link | None], name: str | None, support: Support | None
) -> dict[str, Any]:
    """Return the fields of a `Family` that are read from a PyMC distribution."""
    build = getattr(distribution, "dist", distribution)
    if not callable(build):
        raise TypeError(
            "distribution must be a class such as pm.Gumbel, or a function of the parameters "
            "that returns a .dist(...)"
        )
    names = list(links)

    def variable(*values: Any) -> Any:
        return build(**dict(zip(names, values, strict=True)))

    def logp(y: Tensor, *values: Tensor) -> Tensor:
        import pymc as pm

        return pm.logp(variable(*values), y)

    try:
        sample = variable(*scalars(len(names)))
    except TypeError as error:
        raise ValueError(
            f"links names {names}, which the distribution does not take: {error}"
        ) from error
    if sample.ndim:
        raise ValueError(
            "distribution must be of a single number; for vectors use multivariate_normal"
        )
    discrete = np.dtype(sample.dtype).kind != "f"

    def whole_logp(y: Tensor, *values: Tensor) -> Tensor:
        return logp(y.astype(sample.dtype), *values)

    label = getattr(distribution, "__name__", "custom").strip("<>")
    return {
        "name": name or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", label).lower(),
        "logp": whole_logp,
        "support": support or _find_support(whole_logp, list(links.values()), discrete),
        "pymc": lambda pm, *values: variable(*values),
        "valid": lambda *values: _passes_checks(whole_logp, values),
    }


def _passes_checks(logp: Callable[..., Tensor], values: Any) -> Tensor:
    """Return the conditions that PyMC puts on the parameters."""
    y = pt.dscalar()
    [passes] = simplify([scalarize(pt.second(logp(y, *values), 1.0), failed=0.0)])
    return pt.as_tensor(np.True_) if depends(passes, [y]) else passes > 0


def _find_support(logp: Callable[..., Tensor], links: list[Link | None], discrete: bool) -> Support:
    """Find where the density is positive for some values of the parameters."""
    y, *free = scalars(1 + len(links))
    inverses = [link.inverse if link else pt.exp for link in links]
    values = [inverse(eta) for inverse, eta in zip(inverses, free, strict=True)]
    [graph] = simplify([scalarize(logp(y, *values))])
    density = ArrayFunction([y, *free], [graph])
    tries = np.random.default_rng(0).uniform(-3, 6, (len(free), 256, 1))

    def possible(points: Any) -> Any:
        return np.isfinite(density(points, *tries)[0]).any(axis=0)

    if not discrete:
        return Interval(*find_interval(possible, constants(graph)))
    found = np.flatnonzero(possible(np.arange(-LAST_PROBE, LAST_PROBE + 1))) - LAST_PROBE
    lower = -np.inf if found[0] == -LAST_PROBE else found[0]
    return Integers(lower, np.inf if found[-1] == LAST_PROBE else found[-1])
