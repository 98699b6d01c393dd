"""Labelled quantile curves, as on a growth chart."""

from typing import Any

import numpy as np

from locallik_pm.plots.common import (
    BLUE,
    axes_for,
    finish,
    only_running_column,
    quiet_band,
    sample_of,
    scatter,
    shown,
)
from locallik_pm.results.view import View

LABEL_ROOM = 0.035  # The share of the axes' height that a label needs.


def plot_centiles(view: View, q: Any, prob: float | None, ax: Any) -> Any:
    """Do the work of `Fit.plot_centiles`."""
    specification, table = view.specification, view.specification.table
    axis = only_running_column(view, "plot_centiles", "ppf")
    view = view.take(view.labels.columns[axis].values.argsort())
    quantiles, x = view.quantiles(q), view.labels.columns[axis]
    levels, curves = quantiles.axes["q"], view.at_estimate(quantiles)
    band, ax = prob and quiet_band(view, "ppf", prob, q=q), axes_for(ax)
    if len(view.labels.columns) == 1 and not {"offset", "regressors"} & set(table.columns):
        rows = sample_of(specification.size)
        scatter(
            ax, shown(specification.covariates.columns[0], rows), table.columns["y"][0].values[rows]
        )
    for k, level in enumerate(levels):
        ax.plot(shown(x), curves[:, k], color=BLUE, linewidth=2.0 if level == 0.5 else 1.0)
        if band:
            label = None if k else f"{100 * (prob or 0):g}% confidence bands"
            ends = band.lower[:, k], band.upper[:, k]
            ax.fill_between(shown(x), *ends, color=BLUE, alpha=0.18, linewidth=0, label=label)
    if not view.failed.all():
        last = np.flatnonzero(~view.failed)[-1:]
        _label(ax, shown(x, last)[0], levels, curves[last[0]])
    return finish(ax, x, specification.covariates.names[axis], table.columns["y"][0].name or "y")


def _label(ax: Any, x: Any, levels: Any, heights: Any) -> None:
    """Write each level at the end of its curve, moved up where it would cover the one below."""
    room, floor = LABEL_ROOM * np.ptp(ax.get_ylim()), -np.inf
    for k in np.argsort(levels):
        floor = max(heights[k], floor + room)
        place = {"xytext": (4, 0), "textcoords": "offset points", "annotation_clip": False}
        ax.annotate(
            f"{100 * levels[k]:g}%", (x, floor), color=BLUE, fontsize="small", va="center", **place
        )
