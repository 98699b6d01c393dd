"""The rows of the data, drawn under a fit."""

from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.plots.common import GREY, sample_of, scatter, shown
from locallik_pm.plots.limits import Limits
from locallik_pm.results.view import View

# If all but this share of the rows at each end fit in so little of the axis, the rest are left out.
FAR_SHARE, SQUASHED = 0.005, 0.5


def y_name(view: View) -> str:
    """Return what y is called."""
    return view.specification.table.columns["y"][0].name or "y"


def are_comparable(view: View) -> bool:
    """Tell whether the rows' y stand under the same conditions as the fit's."""
    conditions, table = view.conditions, view.specification.table
    moved = conditions.offset is not None and conditions.offset.any()
    return not (moved or {"offset", "regressors"} & set(table.columns))


def draw_rows(
    view: View, axis: int, ax: Any, limits: Limits | None, among: Any = None, **style: Any
) -> None:
    """Draw y against a column, for all the rows or those `among` them.

    With a `label` they are named in the legend. Any curves must be in the `limits` already.
    """
    specification, support = view.specification, view.distribution.family.support
    every = np.arange(specification.size)[specification.used]
    rows = every[sample_of(every.size)]
    rows = rows if among is None else rows[among[rows]]
    table, column = specification.table, specification.covariates.columns[axis]
    y, censored = table.columns["y"][0].values, np.zeros(specification.size, bool)
    for side in (0, 1):
        if (limit := table.values(f"censored[{side}]")) is not None:
            censored |= y == limit
    if view.distribution.family.name == "binomial":
        y = y / np.maximum(next(iter(table.known.values())), 1)
    hidden = _follow(y[rows], limits) if limits else 0
    if named := style.pop("label", None):
        notes = [f"{rows.size:,} of {every.size:,} rows"] * (rows.size < every.size)
        notes += [f"{hidden:,} off the axis"] * bool(hidden)
        named += f" ({'; '.join(notes)})" * bool(notes)
    if support.discrete and support.upper == 1:  # Dots on two lines would merge.
        style |= {"marker": "|", "linewidths": 0.8, "s": 40}
    elif support.discrete and limits and view.distribution.family.name != "binomial":
        ax.locator_params("y", integer=True)
    exact, cut = rows[~censored[rows]], rows[censored[rows]]
    scatter(ax, shown(column, exact), y[exact], named, **style)
    if cut.size:
        hollow = {"color": "none", "edgecolors": style.get("color", GREY), "linewidths": 0.7}
        scatter(ax, shown(column, cut), y[cut], named and "censored", **hollow)


def _follow(y: Floats, limits: Limits) -> int:
    """Have the axis show the rows, and return how many lie too far out for that."""
    if not (y := y[np.isfinite(y)]).size:
        return 0
    tails = (
        np.quantile(y, FAR_SHARE, method="lower"),
        np.quantile(y, 1 - FAR_SHARE, method="higher"),
    )
    most = np.r_[tails, limits.needed]
    if np.ptp(most) >= SQUASHED * np.ptp(y):
        limits.need(y)
        return 0
    limits.need(most)
    limits.want(y)
    low, high = limits.reach
    return int(((y < low) | (y > high)).sum())
