"""The fit against x: curves along one column, or intervals at its levels."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from locallik_pm.base.arrays import Ints
from locallik_pm.inputs.targets import GRID
from locallik_pm.plots.centiles import draw_quantiles
from locallik_pm.plots.common import (
    GREY,
    MOST_TARGETS,
    as_text,
    band_name,
    colours,
    dodged,
    finish,
    in_order,
    mark_failures,
    name_ticks,
    percent,
    plain,
    shown,
)
from locallik_pm.plots.limits import Limits
from locallik_pm.plots.rows import draw_rows
from locallik_pm.plots.subject import Subject
from locallik_pm.results.request import Request
from locallik_pm.results.view import View

FEW_TARGETS = 15  # A curve through fewer shows where they are.
DASHED = (0, (4, 2))
WIDE_RATIO = 100  # A positive parameter whose axis spans more gets a log scale.


def _band_at(view: View, request: Request, targets: Ints) -> tuple[Any, list[str]]:
    """Return the band at some targets, shaped (end, target, entry), and each entry's name."""
    if request.minus and request.minus.failed.size > 1:
        request = replace(request, minus=request.minus.take(targets))
    band = request.band(view.take(targets))[0]
    ends = np.array([band[end].values.reshape(targets.size, -1) for end in band])
    return ends, _entry_names(band.estimate)


def _entry_names(estimate: xr.DataArray) -> list[str]:
    def name(dim: Any, value: Any) -> str:
        if dim == "q":
            return percent(value)
        return as_text(value) if isinstance(value, str) else f"{dim} = {as_text(value)}"

    dims = estimate.dims[1:]
    return [
        ", ".join(name(dim, estimate[dim].values[k]) for dim, k in zip(dims, cell, strict=True))
        for cell in np.ndindex(estimate.shape[1:])
    ]


def plot_curves(view: View, axis: int, subject: Subject, quantiles: Any, ax: Any) -> Any:
    """Draw a curve with its band for each entry of the subject, and each level of x."""
    covariates, request, limits = view.specification.covariates, subject.request, Limits(ax)
    groups, x = _groups(view, axis), view.labels.columns[axis]
    every, entries = _band_at(view, request, np.concatenate(list(groups.values())))
    parts = np.split(every, np.cumsum([targets.size for targets in groups.values()])[:-1], axis=1)
    count = len(groups) * len(entries)
    palette, has_rows = iter(colours(count)), subject.has_rows and len(covariates.continuous) == 1
    for (group, targets), ends in zip(groups.items(), parts, strict=True):
        for k, entry in enumerate(entries):
            name = ", ".join(filter(None, [group, entry * (len(entries) > 1)]))
            colour, beyond = next(palette), view.estimate.extrapolated[targets]
            _curve(
                ax,
                shown(x, targets),
                ends[..., k],
                beyond,
                colour,
                plain(name or subject.curve_name),
                count,
            )
            limits.band(ends[..., k], ~beyond)
    ax.fill(
        [],
        [],
        color=colour if count == 1 else GREY,
        alpha=0.25,
        linewidth=0,
        label=band_name(request),
    )
    if view.estimate.extrapolated.any():
        ax.plot([], [], ":", color=colour if count == 1 else GREY, label="extrapolated")
    if subject.has_quantiles and count == 1 and np.size(quantiles):
        draw_quantiles(view.take(targets), axis, quantiles, ax, limits, linestyle=DASHED)
        ax.plot([], [], color=GREY, linewidth=1.2, linestyle=DASHED, label="quantiles")
    if has_rows:
        for targets, colour in zip(groups.values(), colours(count), strict=True):
            style = {"label": "data"} if count == 1 else {"color": colour}
            draw_rows(view, axis, ax, limits, _in_group(view, targets[0]), **style)
    if subject.is_positive and limits.ratio > WIDE_RATIO:
        ax.set_yscale("log")
    limits.apply()
    _mark_zero(subject, ax)
    mark_failures(view, axis, ax)
    return finish(ax, x, covariates.names[axis], subject.axis_name)


def _curve(ax: Any, x: Any, ends: Any, beyond: Any, colour: Any, name: str, count: int) -> None:
    lower, centre, upper = ends
    ax.fill_between(x, lower, upper, color=colour, alpha=0.25 if count < 3 else 0.15, linewidth=0)
    marker = "o" * (centre.size < FEW_TARGETS)
    ax.plot(
        x, np.where(beyond, np.nan, centre), color=colour, label=name, marker=marker, linewidth=1.8
    )
    if centre.size == 1:  # A band needs two targets to have any area.
        ax.vlines(x, lower, upper, color=colour)
    if beyond.any():
        ax.plot(x, centre, ":", color=colour)


def _mark_zero(subject: Subject, ax: Any) -> None:
    low, high = ax.get_ylim()
    if subject.is_signed and low < 0 < high:
        ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)


def _groups(view: View, axis: int) -> dict[str, Ints]:
    """Return the targets in x's order, for each combination of levels."""
    columns = view.labels.columns
    factors = [columns[j] for j in view.varied if j != axis]
    codes = np.array([np.zeros(view.failed.size), *(column.values for column in factors)]).T
    _, firsts, which = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    groups, most = {}, max(MOST_TARGETS // firsts.size, GRID)
    for k, first in enumerate(firsts):
        targets = np.flatnonzero(which == k)
        levels = [column.coding.levels[int(column.values[first])] for column in factors]
        names = [
            v if isinstance(v, str) else f"{c.name} = {v}"
            for c, v in zip(factors, levels, strict=True)
        ]
        groups[", ".join(names)] = targets[in_order(columns[axis].values[targets], most)]
    return groups


def _in_group(view: View, target: int) -> Any:
    """Tell which rows have a target's levels."""
    covariates, among = view.specification.covariates, np.ones(view.specification.size, bool)
    for j in covariates.categorical:
        among &= covariates.columns[j].values == view.labels.columns[j].values[target]
    return among


def plot_levels(view: View, axis: int, subject: Subject, ax: Any) -> Any:
    """Draw the subject with its interval at each level of a column."""
    column, limits = view.labels.columns[axis], Limits(ax)
    targets = np.unique(column.values, return_index=True)[1]
    ends, entries = _band_at(view, subject.request, targets)
    places = np.arange(targets.size)
    for k, (entry, colour) in enumerate(zip(entries, colours(len(entries)), strict=True)):
        lower, centre, upper = ends[..., k]
        x = places + dodged(k, len(entries))
        name = entry if len(entries) > 1 else subject.curve_name
        ax.plot(x, centre, "o", color=colour, label=plain(name))
        about = band_name(subject.request, "interval") if k == len(entries) - 1 else None
        ax.vlines(x, lower, upper, color=colour, label=about)
        limits.band(ends[..., k])
    limits.apply()
    _mark_zero(subject, ax)
    name_ticks(ax, shown(column, targets))
    return finish(ax, column, view.specification.covariates.names[axis], subject.axis_name)
