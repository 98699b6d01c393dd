"""Families made from PyMC distributions."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats
from locallik_pm.families.landmarks import Landmarks, as_function
from locallik_pm.families.links import Link
from locallik_pm.families.support import Integers, Interval, Support, find_interval
from locallik_pm.graphs.algebra import constants, depends, scalars, simplify
from locallik_pm.graphs.evaluate import ArrayFunction
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.scalarize import scalarize

TRIES = 2000  # Values of the parameters, among which some are valid.
KEPT_TRIES = 64
SEARCHED = 8  # Whole numbers that reach this far from 0, and that no comparison ends, have no end.


def declare(
    distribution: Any,
    links: Mapping[str, Link | None],
    name: str | None,
    support: Support | None,
    atoms: Sequence[float] | None,
) -> dict[str, Any]:
    """Return the fields of a `Family` that are read from a PyMC distribution."""
    build = getattr(distribution, "dist", distribution)
    if not callable(build):
        raise TypeError(
            "distribution must be a class such as pm.Gumbel, or a function of the parameters "
            "that returns a .dist(...)"
        )
    names, inputs, y = list(links), scalars(len(links)), pt.dscalar()

    def variable(*values: Any) -> Any:
        return build(**dict(zip(names, values, strict=True)))

    def logp(y: Tensor, *values: Tensor) -> Tensor:
        import pymc as pm

        drawn = variable(*values)
        return pm.logp(drawn, y.astype(drawn.dtype))

    try:
        sample = variable(*inputs)
    except TypeError as error:
        raise ValueError(
            f"links names {names}, which the distribution does not take: {error}"
        ) from error
    except (IndexError, ValueError) as error:
        raise ValueError(
            f"distribution cannot be built from the single numbers {names}: {error}. If it takes a "
            "vector, pass a function that stacks one, as in lambda a, b: pm.Categorical.dist("
            "logit_p=pt.stack([0, a, b]))"
        ) from error
    if sample.ndim:
        raise ValueError(
            "distribution must be of a single number; for vectors use multivariate_normal"
        )
    label = getattr(distribution, "__name__", "custom").strip("<>")
    [density] = simplify([scalarize(logp(y, *inputs))])
    whole = np.dtype(sample.dtype).kind != "f"
    found = Landmarks(density, y, inputs, _valid_tries(links, logp))
    return {
        "name": name or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", label).lower(),
        "logp": logp,
        "pymc": lambda pm, *values: variable(*values),
        "valid": lambda *values: _passes_checks(logp, values),
        **_support_of(found, whole, support, atoms),
    }


def _passes_checks(logp: Callable[..., Tensor], values: Any) -> Tensor:
    """Return the conditions that PyMC puts on the parameters."""
    y = pt.dscalar()
    [passes] = simplify([scalarize(pt.second(logp(y, *values), 1.0), failed=0.0)])
    return pt.as_tensor(np.True_) if depends(passes, [y]) else passes > 0


def _valid_tries(links: Mapping[str, Link | None], logp: Callable[..., Tensor]) -> Floats:
    """Return valid values of the parameters, shaped (parameter, try). Known ones may be any."""
    rng, free = np.random.default_rng(0), scalars(len(links))
    values = [link.inverse(v) if link else v for link, v in zip(links.values(), free, strict=True)]
    eta = rng.uniform(-2, 2, (len(links), TRIES))
    for row, link in zip(eta, links.values(), strict=True):
        if link is None:  # Shares, signed numbers and counts.
            row[:] = np.choose(
                rng.integers(0, 3, TRIES), [abs(row) / 2, 2 * row, np.ceil(10 * abs(row))]
            )
    graphs = [scalarize(graph, 0.0) for graph in (_passes_checks(logp, values), *values)]
    valid, *tries = ArrayFunction(free, graphs)(*eta)
    if not valid.any():
        raise ValueError(
            f"links gives no valid values of {list(links)}; choose links that keep each in its "
            "range, and write an order as a first value and a gap"
        )
    return np.array(tries)[:, valid > 0][:, :KEPT_TRIES]


def _support_of(
    found: Landmarks, whole: bool, given: Support | None, atoms: Sequence[float] | None
) -> dict[str, Any]:
    """Return the support, any ends within it that the parameters move, and any atoms."""
    points = [pt.as_tensor(np.float64(atom)) for atom in atoms or ()]
    points = found.atoms() if atoms is None and not whole else points
    lower, upper = found.ends(whole)
    ends = simplify([reduce(pt.minimum, points, lower), reduce(pt.maximum, points, upper)])
    moving = any(depends(end, found.inputs) for end in ends)
    return {
        "support": given or _hull(found, whole, ends),
        "ends": as_function(ends, found.inputs) if moving else None,
        "atoms": as_function(points, found.inputs) if points else None,
    }


def _hull(found: Landmarks, whole: bool, ends: list[Tensor]) -> Support:
    """Return where the density can be positive. A side that the parameters move is left open."""
    density, tries = ArrayFunction([found.y, *found.inputs], [found.density]), found.tries

    def possible(points: Any) -> Any:
        return np.isfinite(density(points, *tries)[0]).any(axis=0)

    known = [
        side if depends(end, found.inputs) else float(ArrayFunction([], [end])()[0])
        for side, end in zip((-np.inf, np.inf), ends, strict=True)
    ]
    # A density may end with no comparison, where a logarithm fails. Or it may only underflow.
    if whole:
        inside = np.flatnonzero(possible(np.arange(-SEARCHED, SEARCHED + 1.0))) - SEARCHED
        seen = [
            float(end) if abs(end) < SEARCHED else side
            for end, side in zip(
                (inside.min(initial=SEARCHED), inside.max(initial=-SEARCHED)),
                (-np.inf, np.inf),
                strict=True,
            )
        ]
    else:
        marks, first = (
            np.array(constants(found.density)),
            ArrayFunction(found.inputs, ends)(*tries)[:, 0, 0],
        )
        try:
            seen = list(find_interval(possible, np.r_[marks, -marks, first]))
        except ValueError as error:
            raise ValueError(
                "distribution has no density at any y that was tried; if it has one, pass support="
            ) from error
    lower, upper = (
        own if np.isfinite(own) or depends(end, found.inputs) else probed
        for own, probed, end in zip(known, seen, ends, strict=True)
    )
    return Integers(lower, upper) if whole else Interval(lower, upper)
