"""What the figures share: axes, names, colours, and drawing many rows quickly."""

from typing import Any

import numpy as np
import pandas as pd

from locallik_pm.base.messages import require
from locallik_pm.inputs.columns import Column
from locallik_pm.plots.titles import lift_title
from locallik_pm.results.request import Request
from locallik_pm.results.view import View

BLUE, ORANGE, RED, GREY = "#1f5fa8", "#d9730d", "#c0392b", "#4d4d4d"
PALETTE = (BLUE, ORANGE, "#1b8a6b", "#b5478f", "#56a8dc", "#8c6d1f", "#6a51a3", GREY)
MOST_POINTS = 20_000  # More would only darken a cloud.
MOST_VECTORS = 5000  # More points are drawn as pixels, so that a PDF stays small.
MOST_TARGETS = 1000  # Along one curve: about one for each pixel.
MARGINS = 0.8  # Inches that the ticks and the name of y take.
DODGE = 0.5  # The share of the gap between levels that their marks spread over.
DATES_AN_INCH = 2  # More would run together.
LETTERS_AN_INCH, SMALL_LETTERS_AN_INCH, HANDLE_LETTERS = 12, 17, 6  # In Matplotlib's own font.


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


def as_text(value: Any) -> str:
    """Return a number, date, duration or label as a legend should show it."""
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return pd.Timestamp(value).strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")
    if isinstance(value, np.timedelta64):
        return f"{value / np.timedelta64(1, 'D'):.6g} days"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def percent(share: float) -> str:
    """Return a probability as a label."""
    return f"{100 * share:.5g}%"


def colours(count: int) -> list[Any]:
    """Return so many colours, no two alike."""
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return list(require("matplotlib", "plot").colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def shown(column: Column, rows: Any = slice(None)) -> Any:
    """Return a column's values as an axis should show them."""
    values = column.values[rows]
    if column.coding.kind == "label":
        return np.array([plain(level) for level in column.coding.levels])[values.astype(int)]
    return values if column.coding.kind == "duration" else column.coding.decode(values)


def finish(ax: Any, x: Column | None, xlabel: str, ylabel: str) -> Any:
    """Label the axes, and tidy them."""
    kind = x.coding.kind if x else "number"
    ax.set(xlabel=plain(xlabel) + " (days)" * (kind == "duration"), ylabel=plain(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    inches = _inches(ax)
    if kind == "date":
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        zone, room = x and x.coding.zone, max(int(inches * DATES_AN_INCH), 4)
        ax.xaxis.set_major_locator(locator := AutoDateLocator(zone, room // 3 + 1, room))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))
    if names := ax.get_legend_handles_labels()[1]:
        _legend(ax, names, inches)
        lift_title(ax)
    return ax


def _inches(ax: Any) -> float:
    """Return about how wide the axes will be, once any layout engine has placed them."""
    figure, cell = ax.get_figure(root=True), ax.get_subplotspec()
    if cell is None or figure.get_layout_engine() is None:
        return ax.bbox.width / figure.dpi
    share = len(cell.colspan) / cell.get_gridspec().ncols
    return max(share * ax.figure.bbox.width / figure.dpi - MARGINS, ax.bbox.width / figure.dpi)


def name_ticks(ax: Any, names: Any) -> None:
    """Write names at 0, 1, 2, ... along x, slanted if they would run together."""
    is_crowded = len(names) * max(map(len, names)) > LETTERS_AN_INCH * _inches(ax)
    slanted = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), names, **slanted if is_crowded else {})
    ax.set_xlim(-0.5, len(names) - 0.5)


def dodged(position: int, count: int) -> float:
    """Return the shift that sets one of several marks at a whole number beside the others."""
    return DODGE * ((position + 0.5) / count - 0.5)


def _legend(ax: Any, names: list[str], inches: float) -> None:
    """Put the legend above the axes, in as few rows as fit across them."""
    widths = np.array([len(name) + HANDLE_LETTERS for name in names])
    for columns in range(len(names), 0, -1):
        if sum(map(max, np.array_split(widths, columns))) <= SMALL_LETTERS_AN_INCH * inches:
            break
    legend = ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        columnspacing=1.2,
        handlelength=1.5,
        handletextpad=0.5,
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
    )
    for handle in legend.legend_handles:
        if hasattr(handle, "set_sizes"):  # The dots of a crowd are too faint to stand alone.
            handle.set(sizes=[16], alpha=0.6)


def band_name(request: Request, noun: str = "band") -> str:
    """Return what a legend calls a band."""
    return (
        f"{percent(request.prob)} {'simultaneous' if request.simultaneous else 'confidence'} {noun}"
    )


def mark_targets(ax: Any, x: Any, label: str, **style: Any) -> None:
    """Mark some values of x, if there are any, just above the axis."""
    if len(x):
        floor, transform = np.full(len(x), 0.02), ax.get_xaxis_transform()
        ax.plot(x, floor, linestyle="", transform=transform, label=label, **style)


def mark_failures(view: View, axis: int, ax: Any) -> None:
    """Mark the targets that have no estimate."""
    mark_targets(ax, shown(view.labels.columns[axis], view.failed), "failed", color=RED, marker="x")


def running_column(view: View) -> int | None:
    """Return the one continuous column of x, or the only one in which the targets differ."""
    continuous = view.specification.covariates.continuous
    if len(continuous) > 1:
        continuous = [j for j in continuous if j in view.varied]
    return continuous[0] if len(continuous) == 1 else None


def along_column(view: View, what: str, remedy: str) -> tuple[View, int]:
    """Return the view in that column's order, and the column; or raise if others vary too."""
    axis = running_column(view)
    if axis is None or set(view.varied) - {axis}:
        raise ValueError(
            f"{what} needs targets along one column of numbers or dates; use "
            f"model.fit_along, or {remedy}"
        )
    return view.take(in_order(view.labels.columns[axis].values)), axis


def in_order(x: Any, most: int = MOST_TARGETS) -> Any:
    """Return the positions of the distinct values from least to greatest, thinned if very many."""
    order = np.unique(x, return_index=True)[1]
    return order[np.linspace(0, order.size - 1, min(order.size, most)).round().astype(int)]


def sample_of(size: int, most: int = MOST_POINTS) -> Any:
    """Return the rows to draw: all, or a fixed random sample of very many."""
    return (
        np.random.default_rng(0).choice(size, most, replace=False)
        if size > most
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
    ax.scatter(x, y, label=label, rasterized=len(y) > MOST_VECTORS, zorder=1, **faint | style)
