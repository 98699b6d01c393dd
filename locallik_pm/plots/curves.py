"""The fit against x: curves for one column, and surfaces or maps for two."""

from typing import Any

import numpy as np

from locallik_pm.plots.common import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    axes_for,
    finish,
    plain,
    quiet_band,
    running_column,
    sample_of,
    scatter,
    shown,
)
from locallik_pm.results.view import View


def plot_fit(view: View, what: str | None, prob: float, quantiles: Any, ax: Any) -> Any:
    """Do the work of `Fit.plot`."""
    covariates, axis = view.specification.covariates, running_column(view)
    varied = [j for j, column in enumerate(view.labels.columns) if np.ptp(column.values)]
    if len(varied) == 1 and varied[0] in covariates.categorical:
        return _by_level(view, varied[0], what, prob, axes_for(ax))
    is_surface = axis is None and len(covariates.continuous) == 2 and not covariates.categorical
    if axis is None and not is_surface:
        raise ValueError(
            "plot needs targets that vary in one column, with or without categories, or an x of "
            "two columns; use model.fit_along, or to_dataframe"
        )
    quantity, options, name, on_y = _subject(view, what)
    if axis is None:
        return _surface(view, quantity, options, name, axes_for(ax))
    ax = axes_for(ax)
    x, band = view.labels.columns[axis], quiet_band(view, quantity, prob, **options)
    curves = _curves(view, axis, band.estimate)
    if on_y and len(curves) == 1 and len(covariates.continuous) == 1:
        _data(view, axis, ax)
    beyond, failed = view.estimate.extrapolated, view.failed
    for position, (label, rows, entry) in enumerate(curves):
        colour = BLUE if len(curves) == 1 else f"C{position}"
        lower, centre, upper = (
            band[end].values.reshape(len(failed), -1)[rows, entry] for end in band
        )
        about = f"{100 * prob:g}% confidence band" if len(curves) == 1 else None
        ax.fill_between(
            shown(x, rows), lower, upper, color=colour, alpha=0.25, linewidth=0, label=about
        )
        within = np.where(beyond[rows], np.nan, centre)
        kind = {"mean": "mean", "ppf": "median"}.get(quantity, "estimate")
        ax.plot(
            shown(x, rows),
            within,
            color=colour,
            label=plain(label or kind),
            marker="o" * (len(rows) < 15),
        )
        if beyond[rows].any():
            ax.plot(
                shown(x, rows),
                centre,
                ":",
                color=colour,
                label="extrapolated" if not position else None,
            )
    if on_y and len(curves) == 1 and quantity != "p" and len(levels := np.atleast_1d(quantiles)):
        rows = curves[0][1]
        lines = ax.plot(
            shown(x, rows),
            view.at_estimate(view.quantiles(levels))[rows],
            "--",
            color=ORANGE,
            linewidth=1.1,
        )
        lines[0].set_label(f"{', '.join(f'{100 * q:g}%' for q in levels)} quantiles of y")
    if failed.any():
        floor = np.full(failed.sum(), 0.02)
        ax.plot(
            shown(x, failed),
            floor,
            "x",
            color=RED,
            transform=ax.get_xaxis_transform(),
            label="failed",
        )
    return finish(ax, x, covariates.names[axis], name)


def _by_level(view: View, axis: int, what: str | None, prob: float, ax: Any) -> Any:
    quantity, options, name, _ = _subject(view, what)
    band, levels = quiet_band(view, quantity, prob, **options), view.labels.columns[axis]
    lower, centre, upper = (band[end].values.reshape(levels.values.size, -1).T for end in band)
    for low, middle, high in zip(lower, centre, upper, strict=True):
        ax.errorbar([*map(plain, shown(levels))], middle, [middle - low, high - middle], fmt="o")
    return finish(ax, levels, view.specification.covariates.names[axis], name)


def _subject(view: View, what: str | None) -> tuple[str, dict[str, Any], str, bool]:
    """Return the quantity to draw, its options, its axis label, and whether y is on that axis."""
    specification, family = view.specification, view.distribution.family
    if what is not None:
        return what, {}, f"effect of {what}" if what in specification.regressors else what, False
    y_name = specification.table.columns["y"][0].name or "y"
    if family.name in ("bernoulli", "binomial") and not specification.regressors:
        return "p", {}, f"{y_name} (proportion)", "offset" not in specification.table.columns
    if view.missing() or not family.ordered:
        first = next(
            b.name
            for b in view.specification.likelihood.blocks
            if b.predictors[0] in view.estimate.problem.degrees
        )
        return (
            first,
            {},
            first + " at regressors of 0" * (view.missing() == "regressors=..."),
            False,
        )
    comparable = not {"offset", "regressors"} & set(specification.table.columns)
    if family.name == "quantile":
        return "mu", {}, y_name, comparable
    if (
        family.moments is None
        or not np.isfinite(view.at_estimate(view.moment(0))[~view.failed]).all()
    ):
        return "ppf", {"q": 0.5}, y_name, comparable
    return "mean", {}, y_name if comparable else f"mean of {y_name}", comparable


def _curves(view: View, axis: int, estimate: Any) -> list[tuple[str, Any, int]]:
    """Return a label, the targets in x's order, and the entry, for each level and each entry."""
    covariates, columns = view.specification.covariates, view.labels.columns
    names = np.full(estimate.shape[0], "", object)
    for j in covariates.categorical:
        if len(covariates.continuous) > 1 and not np.ptp(columns[j].values):
            continue
        names = names + " " + shown(columns[j]).astype(object)
    cells = list(np.ndindex(estimate.shape[1:]))
    entries = [
        " ".join(str(estimate[d].values[k]) for d, k in zip(estimate.dims[1:], c, strict=True))
        for c in cells
    ]
    curves = []
    for name in dict.fromkeys(names):
        rows = np.flatnonzero(names == name)
        rows = rows[np.unique(columns[axis].values[rows], return_index=True)[1]]
        rows = rows[:: -(-rows.size // 2000)]
        curves += [
            (f"{name} {entry * (len(cells) > 1)}".strip(), rows, k)
            for k, entry in enumerate(entries)
        ]
    return curves


def _data(view: View, axis: int, ax: Any) -> None:
    specification = view.specification
    table, rows = specification.table, sample_of(specification.size)
    x, y = shown(specification.covariates.columns[axis], rows), table.columns["y"][0].values
    if view.distribution.family.name == "binomial":
        y = y / np.maximum(next(iter(table.known.values())), 1)
    limits = [table.values(f"censored[{side}]") for side in (0, 1)]
    censored = np.any(
        [y == limit for limit in limits if limit is not None] or [np.zeros(y.size, bool)], axis=0
    )[rows]
    scatter(
        ax,
        x[~censored],
        y[rows][~censored],
        "data" if rows.size == y.size else f"{rows.size:,} of the rows",
    )
    if censored.any():
        scatter(
            ax,
            x[censored],
            y[rows][censored],
            "censored",
            color="none",
            edgecolors=GREY,
            linewidths=0.7,
        )


def _surface(view: View, quantity: str, options: dict[str, Any], name: str, ax: Any) -> Any:
    specification, columns = view.specification, view.labels.columns
    found = view.at_estimate(view.quantity(quantity, **options))
    if found[0].size > 1:
        raise ValueError(
            f"{quantity} has several entries, and a surface shows one; use to_dataframe"
        )
    values, beyond, failed = found.ravel(), view.estimate.extrapolated, view.failed
    trusted = values[~beyond & ~failed] if (~beyond & ~failed).any() else np.nan_to_num(values)
    style: dict[str, Any] = {"cmap": "viridis", "vmin": trusted.min(), "vmax": trusted.max()}
    if quantity in specification.regressors and trusted.min() < 0 < trusted.max():
        style = {"cmap": "RdBu_r", "vmin": -abs(trusted).max(), "vmax": abs(trusted).max()}
    (_, first, across), (_, second, up) = (
        np.unique(c.values, return_index=True, return_inverse=True) for c in columns
    )
    if first.size * second.size == values.size and min(first.size, second.size) > 3:
        grid, faded = np.full((2, second.size, first.size), np.nan)
        grid[up, across], faded[up, across] = values, np.where(beyond, 1.0, np.nan)
        edges = shown(columns[0], first), shown(columns[1], second)
        image = ax.pcolormesh(*edges, grid, rasterized=True, **style)
        ax.contour(*edges, np.where(faded == 1, np.nan, grid), colors="white", linewidths=0.5)
        ax.pcolormesh(*edges, faded, cmap="gray", vmin=0, vmax=1, alpha=0.7, rasterized=True)
        rows = sample_of(specification.size)
        data = [shown(column, rows) for column in specification.covariates.columns]
        scatter(ax, data[0], data[1], "data", color="black")
        if beyond.any():
            ax.fill([], [], color="0.88", label="extrapolated (faded)")
    else:
        rows = sample_of(values.size)
        size = float(np.clip(12_000 / rows.size, 3, 45))
        outline = {
            "edgecolors": np.where(beyond[rows], ORANGE, "0.4"),
            "linewidths": np.where(beyond[rows], 1.5, 0.3 * (size > 10)),
        }
        image = ax.scatter(
            *(shown(c, rows) for c in columns), size, values[rows], **outline, **style
        )
        if beyond.any():
            ax.plot([], [], "o", color=ORANGE, fillstyle="none", label="extrapolated")
    if failed.any():
        ax.plot(*(shown(c, failed) for c in columns), "x", color=RED, markersize=4, label="failed")
    if specification.options.scale is False:
        ax.set_aspect("equal")
    ax.figure.colorbar(image, ax=ax, label=plain(name))
    across_name, up_name = specification.covariates.names
    return finish(ax, columns[0], across_name, up_name)
