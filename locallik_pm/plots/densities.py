"""The conditional density, as slices with bands or as a heat map."""

from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.messages import choose
from locallik_pm.base.status import NAMES
from locallik_pm.plots.common import (
    ORANGE,
    along_column,
    as_text,
    axes_for,
    colours,
    dodged,
    finish,
    mark_failures,
    mark_targets,
    name_ticks,
    percent,
    plain,
    shown,
)
from locallik_pm.plots.rows import are_comparable, draw_rows, y_name
from locallik_pm.results.request import Request
from locallik_pm.results.slices import slices_at, usual_slices
from locallik_pm.results.view import View

VALUES, LEAST_VALUES = 200, 60  # Of y: across the axis, and across any one slice.
MOST_NAMED = 3  # With more columns, a legend has only those in which the slices differ.
# A density is drawn to this quantile, but a heavy tail stops so many times the distance between
# the first and ninth deciles beyond them.
TAIL, FURTHEST = 0.001, 1.25
HEADROOM = 1.8  # The axis goes no higher than so many times the highest peak.
SPIKE = 2.0  # A peak counts for no more than so many times the usual one.
MOST_BARS = 25  # More probabilities than this are drawn as a curve.


def plot_density(view: View, kind: str, y: Any, at: Any, targets: Any, prob: float, ax: Any) -> Any:
    """Do the work of `Fit.plot_density`."""
    kind = choose(kind, ["slices", "heatmap"], "kind")
    view.distribution.require_order("density to draw")
    if view.failed.all():
        raise ValueError("Every target failed, so there is no density to draw; see status")
    if at is not None and (targets is not None or kind == "heatmap"):
        raise ValueError(
            'at= chooses slices by value, so it goes with neither targets= nor "heatmap"'
        )
    if kind == "heatmap":
        return _heatmap(view, y, ax)
    if targets is not None:
        return _slices(view.take(np.atleast_1d(targets)), y, prob, ax)
    return _slices(usual_slices(view) if at is None else slices_at(view, at), y, prob, ax)


def _slices(view: View, y: Any, prob: float, ax: Any) -> Any:
    y = _grid(view, LEAST_VALUES) if y is None else np.atleast_1d(y)
    ends, ax = Request("pdf", prob, y=y).band(view)[0].to_dataarray().values, axes_for(ax)
    whole, count = view.distribution.family.support.discrete, view.failed.size
    is_named, top = y.dtype.kind not in "iuf", _top(ends)
    x = np.arange(y.size) if is_named else y
    for t, colour in enumerate(colours(count)):
        (lower, centre, upper), name = ends[:, t], plain(_place(view, t))
        name += f" (peak {centre.max():.2g})" * bool(centre.max() > top)
        if whole and y.size <= MOST_BARS:
            beside = x + dodged(t, count)
            ax.plot(beside, centre, "o-", color=colour, markersize=4, linewidth=0.6, label=name)
            ax.vlines(beside, lower, upper, color=colour, alpha=0.6)
        else:
            ax.plot(x, centre, color=colour, linewidth=1.8, label=name)
            ax.fill_between(x, lower, upper, color=colour, alpha=0.18, linewidth=0)
        for atom in view.distribution.atoms(view.take([t]).centre()).ravel():
            _mark_atom(ax, view.take([t]), atom, prob, colour)
    if is_named:
        name_ticks(ax, [plain(level) for level in y])
    elif whole:
        ax.locator_params("x", integer=True)
    ax.set_ylim(0, min(ax.get_ylim()[1], top))
    height = f"{'probability' if whole else 'density'}, with {percent(prob)} bands"
    return finish(ax, None, y_name(view), height)


def _top(ends: Floats) -> float:
    """Return a height for the axis, at which neither a band nor one spike flattens the rest."""
    peaks = ends[1].max(axis=1)
    if not (peaks := peaks[peaks > 0]).size:
        return np.inf
    return HEADROOM * min(peaks.max(), SPIKE * np.median(peaks))


def _place(view: View, t: int) -> str:
    names, status = view.specification.covariates.names, NAMES[view.estimate.status[t]]
    named = range(len(names)) if len(names) <= MOST_NAMED and len(view.varied) != 1 else view.varied
    columns = view.labels.columns
    place = ", ".join(
        f"{names[j]} = {as_text(columns[j].coding.decode(columns[j].values)[t])}"
        for j in named[:MOST_NAMED]
    )
    place += ", …" * (len(named) > MOST_NAMED)
    if status != "ok":
        return f"{place} ({status})"
    return place + " (extrapolated)" * bool(view.estimate.extrapolated[t])


def _mark_atom(ax: Any, view: View, atom: float, prob: float, colour: Any) -> None:
    """Mark a point's own mass, and write it out: it is not on the density's scale."""
    band = Request("pdf", prob, y=[atom]).band(view)[0]
    lower, mass, upper = (end.item() for end in band.values())
    ax.plot(atom, 0, "^", color=colour, clip_on=False, zorder=3)
    text = f"P({atom:g}) = {mass:.2f} ({lower:.2f} to {upper:.2f})"
    place = {"xycoords": "axes fraction", "textcoords": "offset fontsize", "ha": "right"}
    ax.annotate(
        text, (1, 1), (0, -1.4 * (len(ax.texts) + 1)), color=colour, fontsize="small", **place
    )


def _grid(view: View, least: int = 0) -> Any:
    """Return values of y wherever there is mass, with at `least` so many for each target."""
    if levels := view.specification.table.columns["y"][0].coding.levels:
        return np.array(levels)
    low, first, ninth, high = view.at_estimate(view.quantiles([TAIL, 0.1, 0.9, 1 - TAIL])).T
    reach = np.where(ninth > first, FURTHEST * (ninth - first), np.inf)
    ends = np.c_[np.maximum(low, first - reach), np.minimum(high, ninth + reach)]
    if not (ends := ends[np.isfinite(ends).all(axis=1)]).size:
        raise ValueError("No slice has a fit, so there is no density to draw; choose others")
    grid = np.linspace(ends.min(), ends.max(), VALUES)
    for start, stop in ends[np.ptp(ends, axis=1) < least / VALUES * np.ptp(ends)]:
        grid = np.r_[grid, np.linspace(start, stop, least)]
    if view.distribution.family.support.discrete:
        return np.unique(grid.round())
    return np.setdiff1d(grid, view.distribution.atoms(view.centre()))


def _heatmap(view: View, y: Any, ax: Any) -> Any:
    (view, axis), ax = along_column(view, "A heat map", 'kind="slices"'), axes_for(ax)
    from matplotlib.colors import PowerNorm

    x, beyond = view.labels.columns[axis], view.estimate.extrapolated
    trusted = np.flatnonzero(~view.failed & (~beyond | beyond[~view.failed].all()))
    y = _grid(view.take(trusted)) if y is None else np.asarray(y)
    density = view.at_estimate(view.of_y("pdf", y))
    # A few narrow peaks would otherwise take the whole colour scale.
    peaks = density[trusted].max(axis=1)
    darkest = min(SPIKE * np.nanmedian(peaks), np.nanmax(peaks))
    norm = PowerNorm(0.6, 0, darkest)
    heights = y if y.dtype.kind in "iuf" else np.arange(y.size)
    if heights is not y:
        ax.set_yticks(heights, map(plain, y))
    image = ax.pcolormesh(shown(x), heights, density.T, cmap="Blues", norm=norm, rasterized=True)
    label = "probability" if view.distribution.family.support.discrete else "density"
    ax.figure.colorbar(
        image, ax=ax, label=label, extend="max" if np.nanmax(density) > darkest else "neither"
    )
    if (
        len(view.labels.columns) == 1
        and are_comparable(view)
        and view.distribution.family.name != "binomial"
    ):
        frame = ax.axis()
        draw_rows(view, axis, ax, None, color=ORANGE)
        ax.axis(frame)
    mark_targets(ax, shown(x, beyond), "extrapolated", color="0.4", marker="|")
    mark_failures(view, axis, ax)
    return finish(ax, x, view.specification.covariates.names[axis], y_name(view))
