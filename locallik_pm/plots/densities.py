"""The conditional density, as slices with bands or as a heat map."""

from typing import Any

import numpy as np
import pandas as pd

from locallik_pm.base.messages import choose
from locallik_pm.base.status import NAMES
from locallik_pm.plots.common import (
    RED,
    axes_for,
    finish,
    only_running_column,
    plain,
    quiet_band,
    sample_of,
    scatter,
    shown,
)
from locallik_pm.results.view import View

SLICES, VALUES = 4, 300
MOST_NAMED = 3  # With more columns, a legend has only those in which the slices differ.


def plot_density(view: View, kind: str, y: Any, targets: Any, prob: float, ax: Any) -> Any:
    """Do the work of `Fit.plot_density`."""
    kind = choose(kind, ["slices", "heatmap"], "kind")
    good = np.flatnonzero(~view.failed)
    view.distribution.require_order("density to draw")
    if not good.size:
        raise ValueError("Every target failed, so there is no density to draw; see status")
    y_name = view.specification.table.columns["y"][0].name or "y"
    if kind == "heatmap":
        return _heatmap(view, y, y_name, ax)
    if targets is None:
        spaced = ((np.arange(SLICES) + 0.5) / SLICES * good.size).astype(int)
        targets = np.arange(view.failed.size) if view.failed.size <= 2 * SLICES else good[spaced]
    few = view.take(np.atleast_1d(targets))
    y = _grid(few, 0.002) if y is None else np.asarray(y)
    band, ax = quiet_band(few, "pdf", prob, y=y), axes_for(ax)
    names, whole = few.specification.covariates.names, view.distribution.family.support.discrete
    for t, status in enumerate(NAMES[few.estimate.status]):
        place = ", ".join(
            f"{name} = {_text(shown(c)[t])}"
            for name, c in zip(names, few.labels.columns, strict=True)
            if len(names) <= MOST_NAMED or np.ptp(c.values)
        )
        note = (
            f" ({status})"
            if status != "ok"
            else " (extrapolated)" * bool(few.estimate.extrapolated[t])
        )
        [line] = ax.plot(
            y, band.estimate[t], marker="o" * whole, markersize=3, label=plain(place + note)
        )
        ax.fill_between(
            y, band.lower[t], band.upper[t], color=line.get_color(), alpha=0.22, linewidth=0
        )
        for atom in few.distribution.atoms(few.take([t]).centre()).ravel():
            _mark_atom(ax, few.take([t]), atom, prob, line.get_color())
    ax.set_ylim(bottom=0)
    return finish(
        ax, None, y_name, f"{'probability' if whole else 'density'}, with {100 * prob:g}% bands"
    )


def _mark_atom(ax: Any, view: View, atom: float, prob: float, colour: Any) -> None:
    """Mark a point's own mass, and write it out: it is not on the density's scale."""
    lower, mass, upper = (end.item() for end in quiet_band(view, "pdf", prob, y=[atom]).values())
    ax.plot(atom, 0, "^", color=colour, clip_on=False, zorder=3)
    text = f"P({atom:g}) = {mass:.2f} ({lower:.2f} to {upper:.2f})"
    ax.text(
        0.98,
        0.96 - 0.06 * len(ax.texts),
        text,
        color=colour,
        ha="right",
        va="top",
        transform=ax.transAxes,
    )


def _text(value: Any) -> str:
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return pd.Timestamp(value).strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")
    return value if isinstance(value, str) else f"{value:.4g}"


def _grid(view: View, tail: float) -> Any:
    if levels := view.specification.table.columns["y"][0].coding.levels:
        return np.array(levels)
    ends = view.at_estimate(view.quantiles([tail, 1 - tail]))
    grid = np.linspace(np.nanmin(ends), np.nanmax(ends), VALUES)
    if view.distribution.family.support.discrete:
        return np.unique(grid.round())
    return np.setdiff1d(grid, view.distribution.atoms(view.centre()))


def _heatmap(view: View, y: Any, y_name: str, ax: Any) -> Any:
    from matplotlib.colors import PowerNorm

    specification = view.specification
    axis = only_running_column(view, "A heat map", 'kind="slices"')
    order = np.unique(view.labels.columns[axis].values, return_index=True)[1]
    view, ax = view.take(order[:: -(-order.size // 600)]), axes_for(ax)
    x, y = view.labels.columns[axis], _grid(view, 0.005) if y is None else np.asarray(y)
    density, beyond, failed = (
        view.at_estimate(view.of_y("pdf", y)),
        view.estimate.extrapolated,
        view.failed,
    )
    # A few narrow peaks would otherwise take the whole colour scale.
    norm = PowerNorm(0.6, 0, np.nanmedian(density[~failed].max(axis=1)) * 2)
    image = ax.pcolormesh(shown(x), y, density.T, cmap="Blues", norm=norm, rasterized=True)
    label = "probability" if view.distribution.family.support.discrete else "density"
    ax.figure.colorbar(image, ax=ax, label=label, extend="max")
    if len(view.labels.columns) == 1 and not {"offset", "regressors"} & set(
        specification.table.columns
    ):
        rows, limits = sample_of(specification.size), ax.axis()
        scatter(
            ax,
            shown(specification.covariates.columns[0], rows),
            specification.table.columns["y"][0].values[rows],
            color="#b34700",
        )
        ax.axis(limits)
    for marked, style, label in (
        (beyond, {"color": "0.4", "marker": "|"}, "extrapolated"),
        (failed, {"color": RED, "marker": "x"}, "failed"),
    ):
        if marked.any():
            ax.plot(
                shown(x, marked),
                np.full(marked.sum(), 0.02),
                linestyle="",
                transform=ax.get_xaxis_transform(),
                label=label,
                **style,
            )
    return finish(ax, x, specification.covariates.names[axis], y_name)
