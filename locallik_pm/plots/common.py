"""What the figures share: axes, names, colours, and drawing many rows quickly."""

from typing import Any

import numpy as np

from locallik_pm.base.messages import require
from locallik_pm.inputs.columns import Column
from locallik_pm.results.bands import band
from locallik_pm.results.view import View

BLUE, ORANGE, RED, GREY = "#1f5fa8", "#d9730d", "#c0392b", "#4d4d4d"
MOST_POINTS = 20_000
DATES_AN_INCH = 2  # More would run together.


def axes_for(ax: Any, columns: int = 1) -> Any:
    """Return the given axes, or new ones."""
    if ax is not None:
        return ax
    size = (7.0, 4.4) if columns == 1 else (3.9 * columns, 3.6)
    return require("matplotlib.pyplot", "plot").subplots(
        1, columns, figsize=size, layout="constrained"
    )[1]


def plain(text: object) -> str:
    """Keep Matplotlib from reading a user's text as mathematics, or hiding it from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def shown(column: Column, rows: Any = slice(None)) -> Any:
    """Return a column's values as an axis should show them."""
    values = column.values[rows]
    if column.coding.kind == "label":
        return column.coding.decode(values).astype(str)
    return values if column.coding.kind == "duration" else column.coding.decode(values)


def finish(ax: Any, x: Column | None, xlabel: str, ylabel: str, legend: bool = True) -> Any:
    """Label the axes, and tidy them."""
    kind = x.coding.kind if x else "number"
    ax.set(xlabel=plain(xlabel) + " (days)" * (kind == "duration"), ylabel=plain(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    inches = ax.get_position().width * ax.figure.get_figwidth()
    if kind == "date":
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        zone, room = x and x.coding.zone, max(int(inches * DATES_AN_INCH), 4)
        ax.xaxis.set_major_locator(locator := AutoDateLocator(zone, room // 3 + 1, room))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))
    if legend and (count := len(ax.get_legend_handles_labels()[0])):
        ax.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=min(count, 5 if inches > 4.5 else 2),
            columnspacing=1.0,
            handlelength=1.5,
            frameon=False,
            fontsize="small",
            borderaxespad=0.2,
        )
    return ax


def quiet_band(view: View, what: str, prob: float, **options: Any) -> Any:
    """Return a band with no warning of failed targets: the figure marks them."""
    return band(view, lambda part: part.quantity(what, **options), prob)[0]


def running_column(view: View) -> int | None:
    """Return the one continuous column of x, or the only one in which the targets differ."""
    continuous = view.specification.covariates.continuous
    if len(continuous) > 1:
        continuous = [j for j in continuous if np.ptp(view.labels.columns[j].values)]
    return continuous[0] if len(continuous) == 1 else None


def only_running_column(view: View, what: str, remedy: str) -> int:
    """Return it, or raise if the targets differ in anything else."""
    axis, columns = running_column(view), view.labels.columns
    if axis is None or any(np.ptp(c.values) for j, c in enumerate(columns) if j != axis):
        raise ValueError(
            f"{what} needs targets along one column of numbers or dates; use "
            f"model.fit_along, or {remedy}"
        )
    return axis


def sample_of(size: int) -> Any:
    """Return the rows to draw: all, or a fixed random sample of very many."""
    return (
        np.random.default_rng(0).choice(size, MOST_POINTS, replace=False)
        if size > MOST_POINTS
        else np.arange(size)
    )


def scatter(ax: Any, x: Any, y: Any, label: str | None = None, **style: Any) -> None:
    """Draw rows, smaller and fainter the more there are."""
    crowd = max(len(y) / 200, 1)
    faint = {
        "s": max(14 / crowd**0.4, 2),
        "alpha": max(0.55 / crowd**0.3, 0.1),
        "color": GREY,
        "linewidths": 0,
    }
    ax.scatter(x, y, label=label, rasterized=len(y) > 5000, zorder=1, **faint | style)
