"""The response, the known parameters and the censoring, checked against the family."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.messages import choose, refuse_rows
from locallik_pm.families.family import Family
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.families.support import Support
from locallik_pm.graphs.algebra import depends
from locallik_pm.graphs.evaluate import ArrayFunction
from locallik_pm.inputs.table import BOUNDS, UPPER_Y, Table


def refuse_outside(
    values: Floats,
    support: Support,
    known: Mapping[str, Any],
    name: str,
    family: Family,
    rows: Ints | None,
) -> None:
    """Raise if any value lies outside the support, and say in what way."""
    outside = ~support.contains(values, known)
    if not outside.any():
        return
    what = "value{s} out of range"
    if (np.broadcast_to(values, outside.shape)[outside] < 0).all() and support.lower >= 0:
        what = "negative value{s}"
    elif support.discrete and (np.broadcast_to(values, outside.shape)[outside] % 1 != 0).all():
        what = "fractional value{s}"
    remedy = f", but the {family.name} family needs {support}"
    if not outside.ndim:
        raise ValueError(f"{name} is {values:g}{remedy}")
    refuse_rows(outside, name, what, remedy, rows)


def refuse_beyond_ends(
    likelihood: Likelihood,
    y: Floats,
    known: Mapping[str, Floats],
    bounds: Mapping[str, Floats],
    rows: Ints | None,
) -> None:
    """Raise if an exact y lies beyond an end that no estimate can move."""
    family = likelihood.family
    for end, side, word in zip(
        likelihood.ends if family.ends else (), (-1, 1), ("below", "above"), strict=False
    ):
        if not depends(end, likelihood.eta):
            [place] = ArrayFunction(likelihood.given, [end])(
                *(known[name] for name in likelihood.known)
            )
            beyond = (side * (y - place) > 0) & (bounds.get("exact", 1.0) > 0)
            what = f"value{{s}} {word} the {family.name} family's support"
            refuse_rows(beyond, "y", what, "; drop those rows, or change known", rows)


def read_known(table: Table, family: Family) -> dict[str, Floats]:
    """Return the known parameters that were given, under the family's own names."""
    known = {}
    for given, values in table.known.items():
        parameter = family.by_name[choose(given, family.by_name, "parameter in known")]
        if parameter.size:
            raise ValueError(
                f"known cannot hold {parameter.name}, a vector; list it in shared instead"
            )
        refuse_outside(values, parameter.values, {}, f"known[{given!r}]", family, table.rows)
        known[parameter.name] = values
    return known


def wrap_angles(y: Floats, family: Family) -> Floats:
    """Bring angles into the support. Those that are in it stay exactly as they are."""
    period = family.parameters[0].period
    if not period:
        return y
    with np.errstate(invalid="ignore"):
        return np.where(
            (abs(y) <= period / 2) | np.isinf(y), y, (y + period / 2) % period - period / 2
        )


def read_response(
    table: Table, family: Family, known: Mapping[str, Floats]
) -> tuple[list[Floats], dict[str, Floats]]:
    """Return the columns of y, and the likelihood's columns of bounds."""
    columns, support, rows = table.columns["y"], family.support, table.rows
    if len(columns) != (family.width or 1):
        raise ValueError(
            f"y has {len(columns)} columns, but the {family.name} family needs "
            f"{family.width or 1}; "
            'for a vector y use family="multivariate_normal"'
        )
    ys = [wrap_angles(column.values, family) for column in columns]
    censored, truncated = (
        [table.values(name) for name in pair] for pair in (BOUNDS[:2], BOUNDS[2:])
    )
    upper_y = table.values(UPPER_Y)
    if all(bound is None for bound in (*censored, *truncated, upper_y)):
        for y in ys:
            refuse_outside(y, support, known, "y", family, rows)
        return ys, {}
    if not family.ordered:
        raise ValueError(
            f"The {family.name} family's values have no order, so y cannot be censored or truncated"
        )

    low, high = ys[0], ys[0] if upper_y is None else wrap_angles(upper_y, family)
    refuse_rows(low > high, "y", "interval{s} with low above high", "; swap the two", rows)
    for name, (lower, upper) in (("censored", _sides(censored)), ("truncated", _sides(truncated))):
        refuse_rows(
            np.broadcast_to(lower >= upper, low.shape),
            name,
            "pair{s} with lower at or above upper",
            "; check their order",
            rows,
        )
        remedy = (
            "; record a censored y at its bound"
            if name == "censored"
            else "; remove them, or widen the bounds"
        )
        refuse_rows(
            (high < lower) | (low > upper),
            "y",
            f"value{{s}} beyond the {name} bounds",
            remedy,
            rows,
        )
    (lower, upper), (start, end) = _sides(censored), _sides(truncated)
    low, high = np.where(low <= lower, -np.inf, low), np.where(high >= upper, np.inf, high)
    exact = low == high
    y = np.where(exact, low, support.inner_point)
    refuse_outside(y, support, known, "y", family, rows)

    # From here on an interval excludes its lower end.
    low, high = np.maximum(low, start), np.minimum(high, end)
    least, greatest = support.ends(known)
    if support.discrete:
        low, high, start, least = np.ceil(low) - 1, np.floor(high), np.ceil(start) - 1, least - 1
    elif family.atoms:
        low, start, least = map(family.before, (low, start, least))
    impossible = ~exact & (np.maximum(low, least) >= np.minimum(high, greatest))
    refuse_rows(
        impossible,
        "y",
        "censored value{s} with no possible outcome",
        f", as the {family.name} family needs {support}",
        rows,
    )
    limits = {
        "low": np.where(exact, -np.inf, low),
        "high": np.where(exact, np.inf, high),
        "start": start,
        "end": end,
    }
    bounds = {
        name: np.asarray(values) for name, values in limits.items() if np.isfinite(values).any()
    }
    if not exact.all():
        sides = {} if "high" in bounds else {"low": limits["low"]}
        bounds = {"exact": exact.astype(float)} | sides | bounds
    return [y], bounds


def _sides(pair: list[Floats | None]) -> tuple[Any, Any]:
    return -np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1]
