"""Labelled quantile curves, as on a growth chart."""

from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.plots.common import (
    BLUE,
    GREY,
    along_column,
    axes_for,
    band_name,
    finish,
    mark_failures,
    percent,
    shown,
)
from locallik_pm.plots.labels import label_curves
from locallik_pm.plots.limits import Limits
from locallik_pm.plots.rows import are_comparable, draw_rows, y_name
from locallik_pm.results.request import Request
from locallik_pm.results.view import View

# From the quantile nearest the median to the furthest: two hues that colour-blind eyes tell apart.
BELOW, ABOVE = ("#9a7fc7", "#542788"), ("#e69a2e", "#b34700")


def plot_centiles(view: View, q: Any, prob: float | None, ax: Any) -> Any:
    """Do the work of `Fit.plot_centiles`."""
    (view, axis), ax = along_column(view, "plot_centiles", "ppf"), axes_for(ax)
    x, limits = view.labels.columns[axis], Limits(ax)
    lines = draw_quantiles(view, axis, q, ax, limits)
    limits.need([line.get_ydata()[~view.estimate.extrapolated] for line in lines])
    if prob is not None:
        request = Request("ppf", prob, q=view.quantiles(q).axes["q"])
        ends = request.band(view)[0].to_dataarray().values
        for k, line in enumerate(lines):
            ax.fill_between(
                shown(x), *ends[::2, :, k], color=line.get_color(), alpha=0.18, linewidth=0
            )
            limits.want(ends[..., k])
        ax.fill([], [], color=GREY, alpha=0.18, linewidth=0, label=band_name(request, "bands"))
    if len(view.labels.columns) == 1 and are_comparable(view):
        draw_rows(view, axis, ax, limits, label="data")
    limits.apply()
    mark_failures(view, axis, ax)
    return finish(ax, x, view.specification.covariates.names[axis], y_name(view))


def draw_quantiles(
    view: View, axis: int, q: Any, ax: Any, limits: Limits, **style: Any
) -> list[Any]:
    """Draw and label y's quantiles at targets in a column's order, and return the lines."""
    quantiles, x = view.quantiles(q), shown(view.labels.columns[axis])
    levels, curves = quantiles.axes["q"], view.at_estimate(quantiles)
    if view.distribution.family.support.discrete:
        style["drawstyle"] = "steps-mid"
    if len(curves) == 1:
        style |= {"marker": "D", "markersize": 3}
    lines = [
        ax.plot(x, curve, color=colour, linewidth=1.8 if level == 0.5 else 1.2, **style)[0]
        for level, curve, colour in zip(levels, curves.T, _colours(levels), strict=True)
    ]
    order = levels.argsort()  # Where curves coincide, their labels stack in this order.
    label_curves(ax, [lines[k] for k in order], [percent(levels[k]) for k in order])
    limits.want(curves)
    return lines


def _colours(levels: Floats) -> list[Any]:
    from matplotlib.colors import to_rgb

    found: list[Any] = [BLUE] * levels.size
    for side, (near, far) in ((levels < 0.5, BELOW), (levels > 0.5, ABOVE)):
        inwards = sorted(np.flatnonzero(side), key=lambda k: -abs(levels[k] - 0.5))
        for k, colour in zip(
            inwards, np.linspace(to_rgb(far), to_rgb(near), len(inwards)), strict=True
        ):
            found[k] = tuple(colour)
    return found
