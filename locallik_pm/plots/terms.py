"""A formula's local terms, each against its own columns."""

from typing import Any

import numpy as np

from locallik_pm.additive.model import Place
from locallik_pm.base.messages import choose, probability, require
from locallik_pm.inputs.columns import Column
from locallik_pm.inputs.formulas.expressions import Frame
from locallik_pm.plots.common import GREY, colours, finish, plain, sample_of, scatter, shown
from locallik_pm.plots.limits import Limits
from locallik_pm.results.formula import FormulaState
from locallik_pm.results.request import Request
from locallik_pm.results.terms import Curve, TermsOf, ends_of, predictor_names

ALONG, ACROSS = 200, 60  # Targets on a curve, and on each side of a surface.
MOST_IN_A_ROW = 3
SHOWN = 0.98  # The share of the partial residuals in view. The rest could flatten a curve.
# By default they are drawn if the bands span this share of them: about a third of the axis.
LEGIBLE = 0.5


def plot_terms(
    state: FormulaState,
    parameter: Any,
    request: Request,
    residuals: bool | None,
    ax: Any,
    only: Any = None,
) -> Any:
    """Do the work of `Fit.plot_terms`, or draw `only` one term. The request sets the bands."""
    names = predictor_names(state)
    wanted = [parameter] if parameter or only else names
    each = [TermsOf.named(state, name, request.covariance) for name in wanted]
    panels = [(terms, label) for terms in each for label in terms.smooths]
    if only:
        smooths = {text: own for text, own in each[0].names().items() if own in each[0].smooths}
        panels = [(each[0], smooths[choose(only, smooths, "lp term")])]
    if not panels:
        raise ValueError("plot_terms needs an lp term, and there is none; see coefficients()")
    axes = _grid(len(panels)) if ax is None else np.ravel(ax)
    if len(axes) != len(panels):
        raise ValueError(f"ax must be {len(panels)} axes, one for each lp term, not {len(axes)}")
    own = state.specification
    frame = Frame({str(c.name): c for c in own.covariates.columns}, own.size, learned=own.learned)
    for (terms, label), axis in zip(panels, axes, strict=True):
        columns = own.local[terms.smooths[label][0]].columns(frame)
        block = next(b for b in own.likelihood.blocks if terms.predictor in b.predictors)
        name = names[terms.predictor]
        title = f"{label} in {name if block.link == 'identity' else f'{block.link}({name})'}"
        if len(columns) == 1:
            _curves(
                terms, label, columns[0], request, False if terms.predictor else residuals, axis
            )
            finish(axis, columns[0], str(columns[0].name), title)
        else:
            axis.figure.colorbar(_surface(terms, label, columns, axis), ax=axis, label=plain(title))
            finish(axis, columns[0], str(columns[0].name), str(columns[1].name))
    return axes


def _grid(count: int) -> Any:
    rows = -(-count // MOST_IN_A_ROW)
    columns = -(-count // rows)
    figure = require("matplotlib.pyplot", "plot").figure(
        figsize=(4.3 * columns, 3.5 * rows), layout="constrained"
    )
    return np.array([figure.add_subplot(rows, columns, k + 1) for k in range(count)])


def _like(column: Column, values: Any) -> Any:
    return shown(Column(column.name, values, column.coding))


def _curves(
    terms: TermsOf, label: str, column: Column, request: Request, residuals: bool | None, ax: Any
) -> None:
    own, positions = terms.state.specification, terms.smooths[label]
    prob, limits = probability(request.prob, "prob"), Limits(ax)
    ax.axhline(0, color=GREY, linewidth=0.6)
    clouds = []
    for k, colour in zip(positions, colours(len(positions)), strict=True):
        place, level = own.smooths[k].place, own.local[k].level
        x = np.linspace(place.points.min(), place.points.max(), ALONG)
        curve = terms.curve(label, {k: Place(slice(None), x[:, None], None)}, ALONG)
        ends = ends_of(terms.state, curve, prob, request.simultaneous)[..., 0]
        lower, centre, upper = ends
        limits.band(ends)
        name = None if level is None else plain(level)
        ax.fill_between(_like(column, x), lower, upper, color=colour, alpha=0.25, linewidth=0)
        ax.plot(_like(column, x), centre, color=colour, label=name)
        if (residuals or residuals is None) and place.by is None and not curve.status.all():
            some = sample_of(len(place.points))
            partial = (
                np.interp(place.points[some, 0], x, centre) + _working(terms)[place.which][some]
            )
            clouds.append((place.points[some, 0], partial, GREY if level is None else colour))
    bulk = [np.nanquantile(cloud[1], [0.5 - SHOWN / 2, 0.5 + SHOWN / 2]) for cloud in clouds]
    if clouds and (residuals or np.diff(limits.needed).sum() >= LEGIBLE * np.ptp(bulk)):
        limits.need(bulk)
        for x, partial, colour in clouds:
            scatter(ax, _like(column, x), partial, color=colour)
            limits.want(partial)
    limits.apply()


def _working(terms: TermsOf) -> Any:
    """Return each row's score over the mean information: its residual, on the link scale."""
    here = terms.state.problem.fitted.here
    weight = here.design.model.weight
    return here.scores[0] / weight / (here.steady[0, 0].sum() / weight.sum())


def _surface(terms: TermsOf, label: str, columns: list[Column], ax: Any) -> Any:
    own, positions = terms.state.specification, terms.smooths[label]
    if len(positions) > 1:  # A surface for each level would hide the others, so each row is drawn.
        rows = sample_of(own.size)
        points = own.covariates.points(own.covariates.columns)[rows]
        curve = terms.at(label, points)
        return ax.scatter(*(shown(c, rows) for c in columns), 12, curve.values, **_colours(curve))
    [k] = positions
    smooth = own.smooths[k]
    sides = np.linspace(smooth.place.points.min(axis=0), smooth.place.points.max(axis=0), ACROSS).T
    points = np.reshape(np.meshgrid(*sides), (2, -1)).T
    inside = np.flatnonzero(~smooth.geometry.extrapolated(points))
    values = np.full(len(points), np.nan)
    curve = terms.curve(label, {k: Place(slice(None), points[inside], None)}, inside.size)
    values[inside] = curve.values
    edges = [_like(column, side) for column, side in zip(columns, sides, strict=True)]
    image = ax.pcolormesh(*edges, values.reshape(ACROSS, -1), rasterized=True, **_colours(curve))
    rows = smooth.place.points[sample_of(len(smooth.place.points))].T
    scatter(ax, *map(_like, columns, rows), color="black", s=3)
    return image


def _colours(curve: Curve) -> dict[str, Any]:
    # Even about 0 and beyond the usual error, so that a surface within its noise is pale.
    error = np.median(np.nan_to_num(np.linalg.norm(curve.loadings, axis=1)))
    furthest = np.nanmax(abs(curve.values), initial=0.0) + 2 * error or 1.0
    return {"cmap": "RdBu_r", "vmin": -furthest, "vmax": furthest}
