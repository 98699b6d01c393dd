"""A quantity over two columns: a surface on a grid, or else a map of points."""

from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.plots.common import (
    MOST_VECTORS,
    ORANGE,
    RED,
    finish,
    plain,
    sample_of,
    scatter,
    shown,
)
from locallik_pm.plots.subject import Subject
from locallik_pm.results.view import View

LEAST_SIDE = 4  # A grid with fewer values on a side is no surface.
MOST_DOTS = 2000  # More rows would hide a surface.


def plot_surface(view: View, subject: Subject, ax: Any) -> Any:
    """Colour each target by the subject's estimate."""
    specification, columns, request = view.specification, view.labels.columns, subject.request
    found = request.estimate(view).values
    if found[0].size > 1:
        raise ValueError(
            f"{request.what} has several entries, and a surface shows one; ask for one, as in "
            'plot("pdf", y=...), or use to_dataframe'
        )
    values, beyond, failed = found.ravel(), view.estimate.extrapolated, view.failed
    sound = ~beyond & np.isfinite(values)
    trusted = values[sound] if sound.any() else np.nan_to_num(values)
    style: dict[str, Any] = {"cmap": "viridis", "vmin": trusted.min(), "vmax": trusted.max()}
    if subject.is_signed and trusted.min() < 0 < trusted.max():
        style = {"cmap": "RdBu_r", "vmin": -abs(trusted).max(), "vmax": abs(trusted).max()}
    sides = [np.unique(column.values).size for column in columns]
    is_grid = np.prod(sides) == values.size and min(sides) >= LEAST_SIDE
    image = (_grid if is_grid else _points)(view, values, style, ax)
    if failed.any():
        ax.plot(*(shown(c, failed) for c in columns), "x", color=RED, markersize=4, label="failed")
    if specification.options.scale is False:
        ax.set_aspect("equal")
    ax.figure.colorbar(image, ax=ax, label=plain(subject.axis_name))
    across_name, up_name = specification.covariates.names
    return finish(ax, columns[0], across_name, up_name)


def _grid(view: View, values: Floats, style: dict[str, Any], ax: Any) -> Any:
    specification, columns = view.specification, view.labels.columns
    beyond = view.estimate.extrapolated
    (_, first, across), (_, second, up) = (
        np.unique(c.values, return_index=True, return_inverse=True) for c in columns
    )
    grid, faded = np.full((2, second.size, first.size), np.nan)
    grid[up, across], faded[up, across] = values, np.where(beyond, 1.0, np.nan)
    edges = shown(columns[0], first), shown(columns[1], second)
    image = ax.pcolormesh(*edges, grid, rasterized=True, **style)
    ax.contour(*edges, np.where(faded == 1, np.nan, grid), colors="white", linewidths=0.5)
    ax.pcolormesh(*edges, faded, cmap="gray", vmin=0, vmax=1, alpha=0.7, rasterized=True)
    rows, frame = sample_of(specification.size, MOST_DOTS), ax.axis()
    name = "data" + f" ({rows.size:,} of {specification.size:,} rows)" * (
        rows.size < specification.size
    )
    across, up = (shown(column, rows) for column in specification.covariates.columns)
    scatter(ax, across, up, name, color="black")
    if beyond.any():
        ax.fill([], [], color="0.88", label="extrapolated (faded)")
    ax.axis(frame)
    return image


def _points(view: View, values: Floats, style: dict[str, Any], ax: Any) -> Any:
    rows = sample_of(values.size)
    beyond, size = view.estimate.extrapolated[rows], float(np.clip(12_000 / rows.size, 3, 45))
    outline = {
        "edgecolors": np.where(beyond, ORANGE, "0.4"),
        "linewidths": np.where(beyond, 1.5, 0.3 * (size > 10)),
        "rasterized": rows.size > MOST_VECTORS,
    }
    across, up = (shown(column, rows) for column in view.labels.columns)
    if beyond.any():
        ax.plot([], [], "o", color=ORANGE, fillstyle="none", label="extrapolated")
    return ax.scatter(across, up, size, values[rows], **outline, **style)
