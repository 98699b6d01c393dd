"""A family's density, tails and moments for any y, with numerical ones where it declares none."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from locallik_pm.families.family import Family
from locallik_pm.graphs.algebra import split_terms
from locallik_pm.graphs.integral import inverse_integral, log_integral
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.scalarize import scalarize

NEGLIGIBLE = -200.0  # A log share is held here, where its derivatives would be NaN.
NO_MASS = -700.0  # A log share that adds nothing, and still has derivatives.


def _named(family: Family, values: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(family.by_name, values, strict=True))


def flat(values: Sequence[Any]) -> list[Tensor]:
    """Return the scalars in a list of scalars and lists."""
    return [cell for value in values for cell in (value if isinstance(value, list) else [value])]


def ends(family: Family, values: Sequence[Any]) -> Sequence[Any]:
    """Return the least and greatest y."""
    lower, upper = family.support.ends(_named(family, values))
    if not family.ends:
        return lower, upper
    least, greatest = family.ends(*values)
    return pt.maximum(least, np.float64(lower)), pt.minimum(greatest, upper)


def atoms(family: Family, values: Sequence[Any]) -> list[tuple[Tensor, Tensor]]:
    """Return each atom, and the log of its mass."""
    places = (
        [pt.as_tensor(y).astype("float64") for y in family.atoms(*values)] if family.atoms else []
    )
    return [(y, logpdf(family, y, values)) for y in places]


def logpdf(family: Family, y: Any, values: Sequence[Any]) -> Tensor:
    """Return the log density, which is -inf outside the support."""
    density = scalarize(family.logp(y, *values))
    inside = [family.support.contains(cell, _named(family, values)) for cell in flat([y])]
    return pt.switch(reduce(pt.and_, inside) & ~pt.isnan(density), density, -np.inf)


def _log_sum(a: Tensor, b: Tensor) -> Tensor:
    top, rest = pt.maximum(a, b), pt.minimum(a, b)
    return top + pt.softplus(pt.switch(rest > -np.inf, rest - top, NO_MASS))


def tails(family: Family, y: Tensor, values: Sequence[Any]) -> tuple[Tensor, Tensor]:
    """Return log P(Y <= y) and log P(Y > y)."""
    support, (lower, upper) = family.support, ends(family, values)
    y = pt.floor(y) if support.discrete else y
    before = (y < lower) | pt.eq(y, -np.inf) if support.discrete or family.atoms else y <= lower
    after = y >= upper
    # A harmless y in the branch that is not taken keeps NaN out of the derivatives.
    safe = pt.switch(before | after, _inner_point(family, lower, upper), y)
    if family.tails:
        below, above = family.tails(safe, *values)
    else:
        integral, arguments = _integral(family, _sizes(values), "mass"), _reordered(family, values)
        below = integral(lower, safe, *arguments)[0]
        above = integral(safe + float(support.discrete), upper, *arguments)[0]
        for place, mass in atoms(family, values):
            below = _log_sum(below, pt.switch(place <= safe, mass, -np.inf))
            above = _log_sum(above, pt.switch(place > safe, mass, -np.inf))
        below, above = -pt.softplus(above - below), -pt.softplus(below - above)
    return (
        pt.switch(before, -np.inf, pt.switch(after, 0.0, below)),
        pt.switch(before, 0.0, pt.switch(after, -np.inf, above)),
    )


def _inner_point(family: Family, lower: Any, upper: Any) -> Tensor:
    usual = np.float64(family.support.inner_point)
    if not family.ends:
        return usual
    margin = 0.0 if family.support.discrete else pt.minimum((upper - lower) / 2.0, 1.0)
    return disconnected_grad(pt.clip(usual, lower + margin, upper - margin))


def log_mass(
    family: Family, low: Tensor | None, high: Tensor | None, values: Sequence[Any]
) -> Tensor:
    """Return log P(low < Y <= high), where None is an open side."""
    if low is None or high is None:
        return tails(family, high, values)[0] if low is None else tails(family, low, values)[1]
    (below_low, above_low), (below_high, above_high) = (
        tails(family, v, values) for v in (low, high)
    )
    # Subtract within the nearer tail, which holds the digits.
    left = below_low < above_high
    whole = pt.switch(left, below_high, above_low)
    share = pt.switch(left, below_low, above_high) - whole
    return whole + pt.log1mexp(pt.switch(share < NEGLIGIBLE, NEGLIGIBLE, share))


def moments(family: Family, values: Sequence[Any], rough: bool = False) -> Sequence[Any]:
    """Return the mean and the variance: NaN and infinity where their integrals diverge.

    `rough` ones take one integral, and do not notice divergence.
    """
    if family.moments:
        return family.moments(*values)
    sizes, limits, points = _sizes(values), ends(family, values), atoms(family, values)
    arguments = _reordered(family, values)
    mass, mean, variance = _integral(family, sizes, "mean")(*limits, 0.0, *arguments)
    if rough:
        return mean, variance
    spread, total = _integral(family, sizes, "spread"), 0.0 if points else mass
    mean = pt.switch(pt.isnan(spread(*limits, mean, 1.0, *arguments)[0]), np.nan, mean)
    mean = mean * pt.exp(mass - total) + sum(y * pt.exp(own) for y, own in points)
    variance = pt.exp(spread(*limits, mean, 2.0, *arguments)[0] - total)
    variance += sum((y - mean) ** 2 * pt.exp(own) for y, own in points)
    return mean, pt.switch(pt.isnan(variance) & ~pt.isnan(mean), np.inf, variance)


def draw(family: Family, uniform: Tensor, values: Sequence[Any]) -> Tensor:
    """Return a draw of a continuous y, from a number that is uniform on (0, 1)."""
    if family.draw:
        return family.draw(uniform, *values)
    return _integral(family, _sizes(values), "draw")(uniform, *_reordered(family, values))


def _sizes(values: Sequence[Any]) -> tuple[int | None, ...]:
    return tuple(len(value) if isinstance(value, list) else None for value in values)


def _order(family: Family) -> list[int]:
    """List the parameters that can be estimated before those that must be known."""
    return sorted(range(len(family.parameters)), key=lambda j: family.parameters[j].link is None)


def _reordered(family: Family, values: Sequence[Any]) -> list[Tensor]:
    return flat([values[j] for j in _order(family)])


@lru_cache(maxsize=64)
def _integral(family: Family, sizes: tuple[int | None, ...], kind: str) -> Any:
    def density(y: Tensor, *cells: Tensor) -> Tensor:
        rest = iter(cells)
        values = {
            j: [next(rest) for _ in range(sizes[j] or 0)] or next(rest) for j in _order(family)
        }
        whole = scalarize(family.logp(y, *(values[j] for j in sorted(values))))
        # Without atoms every use is a ratio of integrals, so a costly normaliser can go.
        return whole if family.atoms else split_terms(whole, [y])[0]

    count = sum(size or 1 for size in sizes)
    known = sum(parameter.link is None for parameter in family.parameters)
    support = family.support
    hull = support.lower, np.inf if isinstance(support.upper, str) else support.upper
    if kind == "draw":
        return inverse_integral(density, count, hull)
    integrand, varying, fixed = {
        "mass": (density, count - known, known),
        # The slope of the log integral in t is the mean of y.
        "mean": (lambda y, t, *cells: t * y + density(y, *cells), 1, count),
        "spread": (
            lambda y, mean, power, *cells: power * pt.log(abs(y - mean)) + density(y, *cells),
            0,
            count + 2,
        ),
    }[kind]
    return log_integral(integrand, varying, fixed, hull, support.discrete)
