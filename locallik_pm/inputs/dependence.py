"""The arguments `groups` and `serial`, and whether x is a time."""

from typing import Any

import numpy as np

from locallik_pm.inputs.covariates import Covariates
from locallik_pm.inputs.table import Table
from locallik_pm.problems.dependence import Dependence, grid_step
from locallik_pm.smoothing.geometry import Geometry
from locallik_pm.smoothing.weights import Weights

# Numbers are evenly spaced if they lie on a grid, fill this share of it, and seldom tie.
LEAST_FILLED, MOST_TIED = 0.25, 0.05
GLANCED_IN_STREAM, FAR, CLEAR = 20_000, 16, 6.0  # Rows of a partition; steps; standard errors.
GLANCE = 2000  # Neighbouring rows enough to show that x is on no grid.


def split_serial(serial: Any) -> tuple[bool | None, Any]:
    """Return whether to look for serial correlation, and any times that were given."""
    if serial is None or isinstance(serial, bool | np.bool_):
        return None if serial is None else bool(serial), None
    if (np.ndim(serial) == 0 and not hasattr(serial, "__len__")) or isinstance(serial, str):
        raise ValueError(f"serial must be None, True, False, or each row's time, not {serial!r}")
    return True, serial


def read_dependence(
    table: Table, covariates: Covariates, serial: bool | None, used: Any, geometry: Geometry
) -> Dependence | None:
    """Return the groups and times of the `used` rows."""
    groups: Any = table.values("groups")
    if groups is not None:
        groups = groups[used].astype(np.int64)
        groups = (np.bincount(groups) > 0).cumsum()[groups] - 1
        if not groups.any():
            raise ValueError(
                "groups has one label, so nothing shows how groups vary; give a column with each "
                "row's label, or for a single series use serial"
            )
    if "serial" in table.columns:
        [times] = table.columns["serial"]
        if times.coding.kind == "label":
            raise ValueError(
                "serial holds labels, but times must be numbers, dates or durations; convert it "
                "with pd.to_datetime, or pass labels as groups"
            )
        if not np.ptp(times.values[used]):
            raise ValueError("serial has the same time in every row; give each row's own, or True")
        return Dependence(groups, times.values[used])
    if serial and len(covariates.continuous) != 1:
        raise ValueError(
            f"serial=True runs along x, but x has {len(covariates.continuous)} columns that could "
            "be a time; give each row's time as serial"
        )
    if serial or (serial is None and len(covariates.columns) == len(covariates.continuous) == 1):
        column = covariates.columns[covariates.continuous[0]]
        dependence = Dependence(groups, column.values[used])
        is_tied = geometry.size < (1 - MOST_TIED) * geometry.weights.copies.sum()
        may_be_even = not is_tied and (
            groups is not None
            or geometry.period.any()
            or _is_even(np.diff(geometry.columns[0, :GLANCE]))
        )
        if (
            serial
            or column.coding.kind != "number"
            or (not is_tied and _is_in_order(column.values[used]))
            or (may_be_even and _is_even(dependence.intervals))
        ):
            return dependence
    return None if groups is None else Dependence(groups, None)


def time_among(
    covariates: Covariates, serial: bool | None, table: Table, used: Any, weights: Weights
) -> Covariates:
    """Return the one of a formula's columns that is a time, if any: dates, or else even numbers."""
    columns = [covariates.columns[j] for j in covariates.continuous]
    if serial is False or "serial" in table.columns:
        return Covariates([])
    groups, found = table.values("groups"), [c for c in columns if c.coding.kind != "number"]
    if weights.size >= (1 - MOST_TIED) * weights.copies.sum():
        labels = None if groups is None else groups[used].astype(np.int64)
        found += [
            column
            for column in columns
            if _is_even(np.diff(np.unique(column.values[:GLANCE])), 0.0)
            and _is_even(Dependence(labels, column.values[used]).intervals)
        ]
        found += [column for column in columns if _is_in_order(column.values[used])]
    if serial and not found and len(columns) != 1:
        raise ValueError("serial=True cannot tell which column is the time; name it, as serial=")
    return Covariates((found or (columns if serial else []))[:1])


def may_be_serial(table: Table) -> bool:
    """Tell whether some of a stream's rows are a series whose neighbours look correlated.

    On independent noise, rows a few steps apart differ no more than neighbours do.
    """
    [x, *others], y = table.columns["x"], table.columns["y"][0].values[:GLANCED_IN_STREAM]
    times = x.values[:GLANCED_IN_STREAM]
    order = np.argsort(times, stable=True)
    if others or x.coding.kind == "label" or y.size < GLANCE or not np.ptp(y):
        return False
    if x.coding.kind == "number" and not (_is_in_order(times) or _is_even(np.diff(times[order]))):
        return False
    ranks = np.searchsorted(np.sort(y), y[order]) / y.size
    near, far = ((ranks[lag:] - ranks[:-lag])[: y.size - FAR] ** 2 for lag in (1, FAR))
    return bool(abs(np.mean(far - near)) > CLEAR * np.std(far - near) / np.sqrt(y.size))


def _is_in_order(x: Any) -> bool:
    """Tell whether the rows came in the order of x and seldom tie, as uneven times do."""
    if (np.diff(x[:GLANCE]) * np.sign(x[-1] - x[0]) < 0).any():  # Most x are soon ruled out.
        return False
    steps = np.diff(x) * np.sign(x[-1] - x[0])
    return bool(steps.size and steps.min() >= 0 and np.mean(steps == 0) <= MOST_TIED)


def _is_even(intervals: Any, filled: float = LEAST_FILLED) -> bool:
    apart = intervals[intervals > 0]
    if not apart.size or apart.size < (1 - MOST_TIED) * intervals.size:
        return False
    step = grid_step(apart)
    return step is not None and step > filled * np.median(apart)
