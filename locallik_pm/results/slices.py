"""A few places at which to show the whole distribution of y."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from locallik_pm.base.arrays import Floats
from locallik_pm.inputs.columns import Coding, Column, read_like
from locallik_pm.inputs.targets import read_conditions
from locallik_pm.results.view import View

SLICES, MOST_SLICES = 4, 8  # More would hide each other.
MIDDLES = (np.arange(SLICES) + 0.5) / SLICES  # Of equal shares of the rows.
FEW_VALUES = 30  # Between so few values of x, a round one may be one that cannot occur.
CALENDAR = {"Y": 365.0, "M": 30.0, "D": 1.0, "h": 1 / 24, "min": 1 / 1440}  # In days.


def usual_slices(view: View) -> View:
    """Return the view at round or observed values of x, spread over the rows."""
    if view.failed.size <= MOST_SLICES:
        return view
    good = view.take(np.flatnonzero(~view.failed))
    varied, columns = good.varied, good.labels.columns
    if len(varied) != 1 or _has_varied_conditions(good):
        order = columns[varied[0]].values.argsort() if len(varied) == 1 else _by_median(good)
        return good.take(np.unique(order[(MIDDLES * order.size).astype(int)]))
    column, specification = columns[varied[0]], view.specification
    low, high = column.values.min(), column.values.max()
    seen = specification.covariates.columns[varied[0]].values[specification.used]
    seen = seen[(low <= seen) & (seen <= high)]
    if column.coding.kind == "label" or np.unique(seen).size < SLICES:
        seen = column.values
    values = np.unique(seen)
    if values.size > (MOST_SLICES if column.coding.kind == "label" else SLICES + 1):
        is_dense = values.size > FEW_VALUES and column.coding.kind != "label"
        values = np.unique(np.quantile(seen, MIDDLES, method="nearest"))
        if is_dense and values.size > 1:
            rounded = _rounded(values, column.coding)
            values = np.unique(np.where((low <= rounded) & (rounded <= high), rounded, values))
    return _along(good, varied[0], values)


def slices_at(view: View, at: Any) -> View:
    """Return the view at values of the column in which its targets differ, or at new targets."""
    if _has_varied_conditions(view):
        raise ValueError(
            "at= cannot tell which regressors, offset or known values hold there, as they differ "
            "from target to target; use fit.model.fit(at, ...).plot_density()"
        )
    if len(view.varied) == 1 and np.ndim(at) < 2 and not isinstance(at, Mapping):
        [axis], columns = view.varied, view.labels.columns
        values = read_like(at, [columns[axis]], "at")[0][0].values
        if np.isfinite(values).all():  # Otherwise the model's own reader says what is wrong.
            return _along(view, axis, np.atleast_1d(values))
    columns, _, own = view.model.read_targets(at)
    return _moved(view, columns, own)


def _has_varied_conditions(view: View) -> bool:
    conditions = view.conditions
    given: Any = conditions.regressors, conditions.offset, *conditions.known.values()
    return any(np.ndim(values) and np.ptp(values, axis=-1).any() for values in given)


def _by_median(view: View) -> Any:
    return view.at_estimate(view.quantiles(0.5))[:, 0].argsort()


def _rounded(values: Floats, coding: Coding) -> Floats:
    """Round rising values, each to a unit that is within the gap to its neighbours."""
    gaps = np.fmin(np.diff(values, prepend=np.nan), np.diff(values, append=np.nan))
    if coding.kind == "date":
        unit = next((unit for unit, days in CALENDAR.items() if days <= gaps.min()), "s")
        dates = pd.DatetimeIndex(coding.decode(values + CALENDAR.get(unit, 0) / 2))
        starts = dates.tz_localize(None).to_period(unit).to_timestamp()
        summer = np.ones(values.size, bool)  # Settles an hour that the clocks repeat.
        return coding.encode(starts.tz_localize(dates.tz, summer, "shift_forward"), "x")
    power = 10 ** np.floor(np.log10(gaps))
    step = power * np.select([gaps >= 5 * power, gaps >= 2 * power], [5, 2], 1)
    return np.round(values / step) * step + 0.0  # Adding 0 takes the sign off a zero.


def _along(view: View, axis: int, values: Floats) -> View:
    columns = [
        replace(column, values=values if j == axis else column.values[:1].repeat(values.size))
        for j, column in enumerate(view.labels.columns)
    ]
    return _moved(view, columns, {})


def _moved(view: View, columns: Sequence[Column], own: Mapping[str, Any]) -> View:
    """Fit at other targets, under the view's conditions and any of their `own`."""
    specification = view.specification
    points = specification.covariates.points(columns)
    conditions = view.conditions.take(np.zeros(len(points), int))
    conditions = read_conditions(
        specification, len(points), None, conditions, None, own.get("offset"), own.get("known")
    )
    return View.of(view.model, columns, None, view.model.estimate(points).arrays, conditions)
