"""Figures that judge fits: residuals, leverage, and a comparison of candidates."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from locallik_pm.base.arrays import Floats
from locallik_pm.plots.common import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    axes_for,
    finish,
    plain,
    sample_of,
    scatter,
    shown,
)
from locallik_pm.results.rows import diagnose
from locallik_pm.results.state import State

MOST_CANDIDATES = 30
ROUNDING = 1e-12  # A leverage no further below 0 is 0.
NEGATIVE = "below 0: the log-likelihood is not concave\nat these rows, as in a heavy tail"


def plot_diagnostics(state: State, ax: Any) -> Any:
    """Do the work of `Fit.plot_diagnostics`."""
    specification = state.specification
    checks = diagnose(specification, state.assessment, random_seed=0)
    counts = (3, 4) if "lag" in checks.dims else (3,)
    if ax is not None and np.size(ax) not in counts:
        raise ValueError(
            "ax must be three axes, as from plt.subplots(1, 3); a series may have four"
        )
    is_serial = any(each.share for each in state.problem.correlations.values())
    against_x, against_normal, leverage, *by_lag = axes = np.ravel(axes_for(ax, 3 + is_serial))
    for own in by_lag:
        _plot_autocorrelation(checks, own)
    rows = sample_of(checks.sizes["row"])
    column, name = specification.covariates.columns[0], specification.covariates.names[0]
    x = shown(column, np.arange(specification.size)[specification.used][rows])
    ordered = "residual" in checks
    values = (checks.residual if ordered else checks.loo).values
    scatter(against_x, x, values[rows], color=BLUE)
    finish(against_x, column, name, "quantile residual" if ordered else "leave-one-out log density")

    ranked = np.sort(values[np.isfinite(values)])
    if ordered:
        against_x.axhline(0, color=GREY, linewidth=0.8)
        # Thin the middle of a long sample, and keep its tails.
        ranks = np.unique(
            np.r_[
                :200,
                np.linspace(0, ranked.size - 1, 2000).astype(int),
                ranked.size - 200 : ranked.size,
            ].clip(0, ranked.size - 1)
        )
        against_normal.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        against_normal.plot(
            ndtri((ranks + 0.5) / ranked.size), ranked[ranks], ".", color=BLUE, markersize=4
        )
        finish(against_normal, None, "normal quantile", "quantile residual")
    else:
        against_normal.hist(ranked, bins=30, color=BLUE)
        finish(against_normal, None, "leave-one-out log density", "rows")
    _plot_leverage(x, checks.leverage.values[rows], leverage)
    shared = len(state.problem.shared_terms)  # In the degrees of freedom, but in no leverage.
    total = f"sum {float(checks.df) - shared:.1f}" + f", + {shared} shared" * bool(shared)
    finish(leverage, column, name, f"leverage ({total})")
    return axes


def _plot_leverage(x: Any, leverage: Floats, ax: Any) -> None:
    """Draw each row's pull on its own fit, and say why any is negative.

    It is the row's own curvature times its influence. Far out in a heavy tail a log density
    curves upwards, so a y that moves further pulls less.
    """
    scatter(ax, x, leverage, color=BLUE)
    if (negative := leverage < -ROUNDING).any():
        scatter(
            ax,
            x[negative],
            leverage[negative],
            NEGATIVE,
            color=ORANGE,
            alpha=0.9,
        )
        ax.axhline(0, color=GREY, linewidth=0.8)
    else:
        ax.set_ylim(bottom=0)


def _plot_autocorrelation(checks: Any, ax: Any) -> None:
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.vlines(checks.lag, 0, checks.autocorrelation, color=BLUE, label="residuals")
    ax.plot(checks.lag, checks.allowed_autocorrelation, color=ORANGE, label="allowed for")
    ax.xaxis.get_major_locator().set_params(integer=True)
    finish(ax, None, "lag, in steps", "autocorrelation")


def plot_selection(table: pd.DataFrame, ax: Any) -> Any:
    """Do the work of `Selection.plot`."""
    table, ax = table.head(MOST_CANDIDATES), axes_for(ax)
    options = table.loc[:, :"elpd"].iloc[:, :-1].astype(str)
    families = options.groupby("family")
    varied = ["family"] + [
        name for name in options.columns[1:] if families[name].nunique().max() > 1
    ]
    labels = [
        ", ".join(
            row[n] if n in ("family", "formula", "kernel") else f"{n} {row[n]}" for n in varied
        )
        for _, row in options.iterrows()
    ]
    places, sound = np.arange(len(table)), (table["failed"] == 0).to_numpy()
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.errorbar(
        table["elpd_diff"][sound], places[sound], xerr=table["dse"][sound], fmt="o", color=BLUE
    )
    for place in places[~sound]:
        ax.text(
            0.01,
            place,
            f"{table['failed'].iloc[place]} rows failed",
            color=RED,
            va="center",
            transform=ax.get_yaxis_transform(),
        )
    ax.set_yticks(places, [plain(label) for label in labels])
    ax.set_ylim(len(table) - 0.5, -0.5)
    return finish(ax, None, "score less the best, ± 1 SE", "")
