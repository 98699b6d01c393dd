"""Families made from PyMC distributions."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt

from locallik_pm.families.family import LOCATION, SHAPE, Family, Parameter
from locallik_pm.families.links import as_link
from locallik_pm.families.support import Integers, Interval, Support, find_interval
from locallik_pm.graphs.algebra import constants, depends, scalars, simplify
from locallik_pm.graphs.evaluate import ArrayFunction
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.scalarize import scalarize


def wrap_distribution(
    distribution: Any,
    links: Mapping[str, Any],
    name: str | None,
    support: Support | None,
    init: Any,
) -> Family:
    """Do the work of `Family.from_pymc`."""
    if not isinstance(links, Mapping) or all(link is None for link in links.values()):
        raise ValueError('links must give each parameter\'s link, as in {"mu": "identity"}')
    build = getattr(distribution, "dist", distribution)
    if not callable(build):
        raise TypeError(
            "distribution must be a class such as pm.Gumbel, or a function of the parameters "
            "that returns a .dist(...)"
        )
    first = next(key for key, link in links.items() if link is not None)
    parameters = tuple(
        Parameter(key, None if link is None else as_link(link), LOCATION if key == first else SHAPE)
        for key, link in links.items()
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
    return Family(
        name or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", label).lower(),
        parameters,
        whole_logp,
        support or _find_support(whole_logp, parameters, discrete),
        pymc=lambda pm, *values: variable(*values),
        valid=lambda *values: _passes_checks(whole_logp, values),
        init=init,
        unimodal=False,
    )


def _passes_checks(logp: Callable[..., Tensor], values: Any) -> Tensor:
    """Return the conditions that PyMC puts on the parameters."""
    y = pt.dscalar()
    [passes] = simplify([scalarize(pt.second(logp(y, *values), 1.0), failed=0.0)])
    return pt.as_tensor(np.True_) if depends(passes, [y]) else passes > 0


def _find_support(
    logp: Callable[..., Tensor], parameters: tuple[Parameter, ...], discrete: bool
) -> Support:
    """Find where the density is positive for some values of the parameters."""
    y, *free = scalars(1 + len(parameters))
    values = [
        p.link.inverse(eta) if p.link else pt.exp(eta)
        for p, eta in zip(parameters, free, strict=True)
    ]
    [graph] = simplify([scalarize(logp(y, *values))])
    density = ArrayFunction([y, *free], [graph])
    tries = np.random.default_rng(0).uniform(-3, 6, (len(free), 256, 1))

    def possible(points: Any) -> Any:
        return np.isfinite(density(points, *tries)[0]).any(axis=0)

    if not discrete:
        return Interval(*find_interval(possible, constants(graph)))
    found = np.flatnonzero(possible(np.arange(-8.0, 9.0))) - 8.0
    return Integers(
        -np.inf if found[0] == -8 else found[0], np.inf if found[-1] == 8 else found[-1]
    )
