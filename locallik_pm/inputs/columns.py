"""Columns of numbers, dates, durations or labels, from any container, as float64."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from pytensor.graph.basic import Variable

from locallik_pm.base.arrays import Floats
from locallik_pm.inputs.indexes import common_index

DAY = pd.Timedelta(days=1).as_unit("s")  # In nanoseconds, a division would overflow unseen.
EXACT_DAYS = {"ns": 10, "us": 1e4, "ms": np.inf}  # What a float64 count of days holds exactly.
NANOSECOND_YEARS = 290  # The longest difference that nanoseconds hold.
NUMERIC = {"floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty"}


@dataclass(frozen=True)
class Coding:
    """How a column's values become numbers: dates and durations are days, labels are codes."""

    kind: str = "number"
    origin: str = ""
    zone: str | None = None
    levels: tuple[Any, ...] = ()
    ordered: bool = False

    def encode(self, raw: Any, name: str) -> Floats:
        """Return a fresh array, with NaN where a value is missing."""
        if self.kind == "number" and isinstance(raw, np.ndarray):
            return np.array(raw, float)
        series = pd.Series(raw)
        if self.kind == "label":
            return self._codes(series, name)
        found = _kind_of(series, name)
        if found != self.kind and not (found == "label" and self.kind != "number"):
            raise ValueError(f"{name} holds {found}s, but it must hold {self.kind}s")
        if self.kind == "number":
            return series.to_numpy(float, na_value=np.nan, copy=True)
        if self.kind == "duration":
            return (_as_native(series, pd.to_timedelta) / DAY).to_numpy(float, copy=True)
        dates = _as_native(series, pd.to_datetime)
        if dates.isna().all():
            return np.full(len(dates), np.nan)
        if (dates.dt.tz is None) != (self.zone is None):
            raise ValueError(
                f"{name} and the model's dates must both have a time zone, or neither; "
                "use tz_localize"
            )
        origin = pd.Timestamp(self.origin)
        if max(dates.max().year - origin.year, origin.year - dates.min().year) > NANOSECOND_YEARS:
            dates, origin = dates.dt.as_unit("us"), origin.as_unit("us")
        return ((dates - origin) / DAY).to_numpy(float, copy=True)

    def _codes(self, series: pd.Series, name: str) -> Floats:
        codes, seen = pd.factorize(series)
        place = {level: code for code, level in enumerate(self.levels)}
        if unseen := [level for level in seen if level not in place]:
            raise ValueError(
                f"{name} has levels that the data do not: {unseen[:5]}; "
                f"use those that were seen: {list(self.levels[:20])}"
            )
        return np.array([*(place[level] for level in seen), np.nan], float)[codes]

    def decode(self, values: Floats) -> Any:
        """Invert `encode`."""
        if self.kind == "number":
            return values
        if self.kind == "label":
            return np.asarray(pd.Index(self.levels))[values.astype(int)]
        days = np.nanmax(abs(values), initial=0)
        unit = next(unit for unit, most in EXACT_DAYS.items() if days < most)
        ticks = np.round(values * (np.timedelta64(1, "D") / np.timedelta64(1, unit)))  # type: ignore[call-overload]
        spans = pd.TimedeltaIndex(ticks.astype(f"timedelta64[{unit}]"))
        if self.kind == "duration":
            return spans.to_numpy()
        dates = pd.Timestamp(self.origin) + spans
        return dates.tz_convert(self.zone).array if self.zone else dates.to_numpy()

    def length(self, value: Any, name: str) -> float:
        """Return a distance along the column, such as a bandwidth, as a number."""
        is_duration = isinstance(value, timedelta | np.timedelta64 | str)
        if self.kind == "number":
            if is_duration or isinstance(value, bool) or np.asarray(value).dtype.kind not in "iuf":
                raise ValueError(f"{name} must be a number in the units of x, not {value!r}")
            return float(value)
        if not is_duration and value != np.inf:
            raise ValueError(
                f'{name} must be a duration such as pd.Timedelta("30D"), as x holds '
                f"{self.kind}s; {value!r} has no unit"
            )
        return pd.Timedelta(value) / DAY if is_duration else np.inf


@dataclass(frozen=True, eq=False)
class Column:
    """A column's name, if it had one, and its values. A single value has no dimension."""

    name: str | None
    values: Floats
    coding: Coding = Coding()


def _as_native(series: pd.Series, convert: Any) -> pd.Series:
    series = series.astype(object) if isinstance(series.dtype, pd.ArrowDtype) else series
    try:
        return convert(series)
    except pd.errors.OutOfBoundsDatetime:  # pandas 2 reads objects in nanoseconds: 1677 to 2262.
        return series.astype("datetime64[us]")


def _kind_of(series: pd.Series, name: str) -> str:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return "label"
    found = pd.api.types.infer_dtype(series.dropna() if series.dtype == object else series)
    if found in NUMERIC:
        return "number"
    if found in ("datetime64", "datetime", "date"):
        return "date"
    if found in ("timedelta64", "timedelta"):
        return "duration"
    if found == "string" or "dictionary" in str(series.dtype):
        return "label"
    if found == "period":
        raise ValueError(f"{name} holds periods; turn them into dates with to_timestamp()")
    raise ValueError(f"{name} holds {found} values; give numbers, dates, durations or labels alone")


def _coding_of(raw: Any, name: str, labels: bool) -> Coding:
    if isinstance(raw, np.ndarray) and not labels:
        return Coding()
    series = pd.Series(raw)
    kind = "label" if labels else _kind_of(series, name)
    if kind == "label":
        given = pd.Categorical(series)
        given = given if given.ordered and not labels else given.remove_unused_categories()
        if not labels and not isinstance(series.dtype, pd.CategoricalDtype):
            _refuse_disguised(given.categories, len(series), name)
        return Coding(kind, levels=tuple(given.categories.tolist()), ordered=bool(given.ordered))
    if kind == "date":
        first = _as_native(series, pd.to_datetime).min()
        if pd.isna(first):
            return Coding(kind, "1970-01-01")
        return Coding(kind, first.isoformat(), zone_of(first) if first.tz else None)
    return Coding(kind)


def zone_of(moment: pd.Timestamp) -> str:
    """Return a name for a date's time zone that pandas reads back: its own, or else its offset."""
    own = getattr(moment.tz, "key", None) or getattr(moment.tz, "zone", None)
    from_file = re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?([^/'][^']*)'\)", repr(moment.tz))
    return own or (from_file[1] if from_file else moment.strftime("%:z").replace("+00:00", "UTC"))


def _refuse_disguised(levels: pd.Index, rows: int, name: str) -> None:
    """Refuse text that is more likely to be unparsed numbers or dates than categories."""
    numeric = pd.notna(pd.to_numeric(levels, errors="coerce")).mean() > 0.5
    if numeric or len(levels) > max(rows / 2, 10):
        raise ValueError(
            f"{name} holds text such as {levels[0]!r}, which does not look like categories; "
            'convert it with pd.to_numeric or pd.to_datetime, or declare it with astype("category")'
        )


def split_columns(value: Any, argument: str) -> tuple[list[tuple[str | None, Any]], Any]:
    """Return each column's name and raw values, and the container's index if it has one.

    Raw values are a NumPy array of numbers, or else a pandas Series.
    """
    package = type(value).__module__.partition(".")[0]
    if package == "dask":
        return split_columns(value.compute(), argument)
    if package == "xarray" and getattr(value, "ndim", None) != 0:
        indexed = bool(value.indexes)
        if getattr(value, "ndim", 0) > 2:
            return split_columns(value.values, argument)
        converted = value.to_pandas()
        if hasattr(value, "data_vars"):
            converted = converted[list(value.data_vars)]
        columns, index = split_columns(converted, argument)
        return columns, index if indexed and value[index.name].name in value.indexes else None
    if package in ("polars", "pyarrow"):
        return _from_arrow(value), None
    if isinstance(value, pd.DataFrame):
        named = not (
            isinstance(value.columns, pd.RangeIndex)
            and value.columns.equals(pd.RangeIndex(value.shape[1]))
        )
        return [(str(name) if named else None, _raw(s)) for name, s in value.items()], value.index
    if isinstance(value, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        name = getattr(value, "name", None)
        index = value.index if isinstance(value, pd.Series) else None
        return [(None if name is None else str(name), _raw(pd.Series(value)))], index
    if isinstance(value, Mapping):
        return _from_mapping(value, argument)
    return [(None, column) for column in _from_array(value, argument)], None


def _raw(series: pd.Series) -> Any:
    plain = isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf"
    return series.to_numpy() if plain else series.reset_index(drop=True)


def _from_mapping(
    value: Mapping[Any, Any], argument: str
) -> tuple[list[tuple[str | None, Any]], Any]:
    parts = {str(key): split_columns(entry, f"{argument}[{key!r}]") for key, entry in value.items()}
    if any(len(columns) != 1 for columns, _ in parts.values()):
        raise ValueError(f"Each entry of {argument} must be a single column")
    index = common_index({f"{argument}[{key!r}]": index for key, (_, index) in parts.items()})
    return [(key, columns[0][1]) for key, (columns, _) in parts.items()], index


def _from_arrow(value: Any) -> list[tuple[str | None, Any]]:
    import narwhals as nw

    if type(value).__module__.startswith("pyarrow") and not hasattr(value, "column_names"):
        return [(None, _raw(value.to_pandas()))]
    frame = nw.from_native(value, eager_only=True, allow_series=True)
    columns: list[tuple[str | None, Any]] = []
    for series in [frame] if isinstance(frame, nw.Series) else frame.iter_columns():
        if series.dtype.is_numeric():
            raw = series.cast(nw.Float64).to_numpy()
        elif isinstance(series.dtype, nw.Enum):
            raw = pd.Series(pd.Categorical(series.to_list(), list(series.dtype.categories), True))
        else:
            raw = pd.Series(
                series.to_list(), dtype="category" if series.dtype == nw.Categorical else None
            )
        columns.append((series.name or None, raw))
    return columns


def _from_array(value: Any, argument: str) -> list[Any]:
    if isinstance(value, np.ma.MaskedArray):
        numeric = value.dtype.kind in "biuf"
        value = np.where(np.ma.getmaskarray(value), np.nan if numeric else None, value.data)  # type: ignore[arg-type]
    if isinstance(value, Variable):
        raise TypeError(
            f"{argument} must hold values, not a tensor. Give its .eval(), or pass tensors to "
            "`potential`, as coef or known"
        )
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(
            f"{argument} has rows of unequal length; give a rectangular table"
        ) from error
    if array.dtype.kind in "US":  # NumPy turns numbers beside text into text.
        array = np.asarray(value, object)
    if array.ndim > 2 or (
        not array.ndim and array.dtype == object and not pd.api.types.is_scalar(value)
    ):
        raise ValueError(
            f"{argument} must be a column or a table, shaped (rows,) or (rows, columns), "
            f"not a {type(value).__name__} of shape {array.shape}"
        )
    columns = np.atleast_1d(array)[None] if array.ndim < 2 else array.T
    return [c if array.dtype.kind in "biuf" else pd.Series(c).infer_objects() for c in columns]


def describe(argument: str, name: str | None, position: int, count: int) -> str:
    """Return what an error calls a column."""
    return argument if count == 1 else f"{argument}[{position if name is None else repr(name)}]"


def read_columns(value: Any, argument: str, kind: str | None = None) -> tuple[list[Column], Any]:
    """Return an argument's columns and index. `kind` may insist on "number" or "label"."""
    raw, index = split_columns(value, argument)
    names = [name for name, _ in raw if name is not None]
    if not raw or len(set(names)) < len(names):
        raise ValueError(f"{argument} must have at least one column, and no two of the same name")
    columns = []
    for position, (name, values) in enumerate(raw):
        label = describe(argument, name, position, len(raw))
        coding = Coding() if kind == "number" else _coding_of(values, label, kind == "label")
        columns.append(Column(name, coding.encode(values, label), coding))
    return columns, index


def read_like(value: Any, like: Sequence[Column], argument: str) -> tuple[list[Column], Any]:
    """Return new values of known columns, matched by name where both sides have names."""
    raw, index = split_columns(value, argument)
    wanted = [column.name for column in like]
    is_frames_row = isinstance(value, pd.Series) and len(like) > 1 and set(wanted) <= set(index)
    if is_frames_row:
        return read_like(value.to_frame().T.infer_objects(), like, argument)[0], None
    if None not in wanted and raw and raw[0][0] is not None and (len(like) > 1 or len(raw) > 1):
        exact, folded = dict(raw), {str(name).casefold(): values for name, values in raw}
        if missing := [name for name in wanted if str(name).casefold() not in folded]:
            raise ValueError(f"{argument} lacks the columns {missing}; it has {list(exact)}")
        raw = [(name, exact.get(name, folded[str(name).casefold()])) for name in wanted]
    elif len(raw) == 1 and len(like) > 1 and len(raw[0][1]) == len(like):
        raw, index = [(None, _raw(pd.Series([cell]))) for cell in raw[0][1]], None
    if len(raw) != len(like):
        raise ValueError(f"{argument} has {len(raw)} columns, but it needs {len(like)}")
    columns = [
        Column(
            old.name,
            old.coding.encode(values, describe(argument, old.name, j, len(like))),
            old.coding,
        )
        for j, (old, (_, values)) in enumerate(zip(like, raw, strict=True))
    ]
    return columns, index
