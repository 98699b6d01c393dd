"""Which figure `Fit.plot` draws, from how the targets differ."""

from typing import Any

from locallik_pm.plots.common import axes_for, running_column
from locallik_pm.plots.curves import plot_curves, plot_levels
from locallik_pm.plots.subject import subject_of
from locallik_pm.plots.surfaces import plot_surface
from locallik_pm.plots.terms import plot_terms
from locallik_pm.results.formula import FormulaState
from locallik_pm.results.request import Request
from locallik_pm.results.view import View


def plot(view: View, request: Request, quantiles: Any, ax: Any) -> Any:
    """Do the work of `Fit.plot`."""
    covariates, axis, varied = view.specification.covariates, running_column(view), view.varied
    if len(varied) == 1 and varied[0] in covariates.categorical:
        return plot_levels(view, varied[0], subject_of(view, request), axes_for(ax))
    if axis is not None:
        return plot_curves(view, axis, subject_of(view, request), quantiles, axes_for(ax))
    state = view.model
    if isinstance(state, FormulaState) and not state.specification.is_one_picture:
        is_plain = not (request.minus or request.is_derivative)
        if is_plain and request.what in (None, *view.distribution.family.by_name):
            return plot_terms(state, request.what or request.parameter, request, None, ax)
        if is_plain and request.is_term(view):
            return plot_terms(state, request.parameter, request, None, ax, request.what)[0]
    if len(covariates.continuous) == 2 and not covariates.categorical:
        return plot_surface(view, subject_of(view, request), axes_for(ax))
    raise ValueError(
        "plot needs targets that vary in one column, with or without categories, or an x of "
        "two columns; use model.fit_along, or to_dataframe"
    )
