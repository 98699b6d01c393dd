"""The arguments of `LocalLikelihood.from_formula`, as a table and options."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from locallik_pm.base.messages import choose, plainly, refuse_rows
from locallik_pm.inputs.columns import Column, read_columns, split_columns
from locallik_pm.inputs.dependence import split_serial
from locallik_pm.inputs.formulas.expressions import Expression, Frame
from locallik_pm.inputs.formulas.syntax import Line, parse, read_lines
from locallik_pm.inputs.options import Options
from locallik_pm.inputs.parameters import family_name
from locallik_pm.inputs.streams import KINDS_OF_Y, ROW_ARGUMENTS
from locallik_pm.inputs.table import Between, Table, name_arguments, read_table

NO_COLUMN = "constant"  # Stands for x where a formula reads no column.

# A formula's terms say all the rest, so any other would be ignored.
KEYWORDS = {"family", "kernel", "link", "serial", *ROW_ARGUMENTS} - {"regressors"}
WITHOUT = "give x and y in its place"
INSTEAD = {
    "regressors": "write z for one coefficient, or lp(x, by=z) for one that varies with x",
    "shared": "a bare column has one coefficient, and a parameter with no formula is constant",
    "prior": f"{WITHOUT}, or put priors on your own variables in the offset of model.potential",
    "adaptive": f"{WITHOUT}, or transform the column, as in lp(np.log(x))",
    **dict.fromkeys(["borrow", "penalty", "exact"], WITHOUT),
    **{
        key: f"give it to a term, as in lp(x, {key}=...)"
        for key in ("span", "neighbors", "bandwidth", "degree", "period", "distance", "scale")
    },
}


class Data:
    """A table of the user's, whose columns are found by name."""

    def __init__(self, data: Any, argument: str) -> None:
        if isinstance(data, pd.Series):  # One column, or else one row of a frame.
            is_row = data.index.inferred_type == "string"
            data = data.to_frame().T.infer_objects() if is_row else data.to_frame()
        if isinstance(data, Mapping):  # A single value holds in every row.
            size = max((len(v) for v in data.values() if np.ndim(v)), default=1)
            data = {key: v if np.ndim(v) else [v] * size for key, v in data.items()}
        raw, self.index = split_columns(() if data is None else data, argument)
        if not raw or None in (names := [name for name, _ in raw]):
            raise TypeError(
                f"{argument} must be a data frame or a dict, with the formula's columns"
            )
        self.raw = {str(name): getattr(values, "array", values) for name, values in raw}
        self.argument, self.size = argument, len(raw[0][1])
        self._twice = {name for name in names if names.count(name) > 1}

    def has(self, name: str) -> bool:
        """Tell whether there is such a column, however its name is spelt."""
        return plainly(name) in map(plainly, self.raw)

    def spelt(self, name: str) -> str:
        """Return a column's own name."""
        found = choose(name, self.raw, f"column of {self.argument}")
        if found in self._twice:
            raise ValueError(f"{self.argument} has two columns named {found!r}; rename one")
        return found

    def __getitem__(self, name: str) -> Any:
        return self.raw[self.spelt(name)]

    def refuse_missing(self, names: Iterable[str], remedy: str) -> None:
        """Raise if any of these columns lacks a value."""
        for name in names:
            label = f"{self.argument}[{self.spelt(name)!r}]"
            refuse_rows(np.asarray(pd.isna(self[name])), label, "missing value{s}", remedy)


def names_in(lines: Iterable[Line]) -> list[str]:
    """Return the columns that the right sides read."""
    return list(dict.fromkeys(n for line in lines for e in line.expressions for n in e.names))


def read_formula(
    formula: Any, data: Any, dropna: bool = False, **keywords: Any
) -> tuple[Table, Options]:
    """Read the columns that the formula and the other arguments name."""
    for key in sorted(keywords.keys() - KEYWORDS):
        if key not in INSTEAD:
            names = sorted({*KEYWORDS, *INSTEAD, "dropna"})
            near = difflib.get_close_matches(key, names, n=1)
            raise TypeError(
                f"Unknown argument {key!r}" + (f". Did you mean {near[0]!r}?" if near else "")
            )
        if keywords.pop(key) is not None:
            raise ValueError(f"{key} cannot be combined with a formula; {INSTEAD[key]}")
    texts, data = read_lines(formula), Data(data, "data")
    lines, named = [parse(text) for text in texts], {}

    def column(key: str, value: Any) -> Any:
        if isinstance(value, str):
            named[key] = data.spelt(value)
        return data[value] if isinstance(value, str) else value

    keywords["serial"], times = split_serial(column("serial", keywords.get("serial")))
    given = name_arguments(serial=times, **{key: keywords.pop(key, None) for key in ROW_ARGUMENTS})
    given = {key: column(key, value) for key, value in given.items()}
    names = names_in(lines)
    if not dropna:
        remedy = "; fill them in, or pass dropna=True to drop those rows"
        bounds = {key for key in named if key.startswith(("censored", "truncated"))}
        used = [
            *(n for e in lines[0].left for n in e.names),
            *names,
            *map(named.get, named.keys() - bounds),
        ]
        data.refuse_missing(used, remedy)
    x = {name: _declared(data[name], name, lines) for name in names} or {
        NO_COLUMN: np.zeros(data.size)
    }
    kinds = {"x": None, "serial": None, "groups": "label"}
    kinds["y"] = KINDS_OF_Y.get(family_name(keywords["family"]), "number")
    arguments = {"x": x, **name_arguments(_response(lines[0], data)), **given}
    table = read_table(arguments, kinds, dropna=bool(dropna), paired={"data": data.index})
    return table, Options(**keywords, formula=texts, named=named)


def _declared(values: Any, name: str, lines: list[Line]) -> Any:
    """Return text that a formula puts in ``C`` as categories, even if it looks like numbers."""
    calls = (e.call_of("C") for line in lines for e in line.expressions)
    is_declared = any(call and call[0] and call[0][0].name == name for call in calls)
    is_text = pd.Series(values).dtype.kind == "O"
    return values.astype("category") if is_declared and is_text else values


def _response(line: Line, data: Data) -> Any:
    def value(expression: Expression) -> Any:
        if expression.name:
            return data[expression.name]
        columns = {
            name: read_columns(data[name], f"data[{name!r}]")[0][0] for name in expression.names
        }
        found = np.asarray(Frame(columns, data.size).value(expression), float)
        is_given = np.all([~np.isnan(column.values) for column in columns.values()], axis=0)
        remedy = "; check the range of its columns"
        refuse_rows(
            is_given & ~np.isfinite(found), str(expression), "value{s} that are not finite", remedy
        )
        return found

    if (call := line.left[0].call_of("Between")) and len(call[0]) == 2:
        return Between(*map(value, call[0]))
    return {str(expression): value(expression) for expression in line.left}


def read_new_rows(like: list[Column], at: Any, is_constant: bool) -> tuple[list[Column], Data]:
    """Return new values of a formula's columns. One column may come without its name."""
    is_named = isinstance(at, Mapping) or hasattr(at, "columns") or hasattr(at, "data_vars")
    if len(like) == 1 and not is_named:
        at = {like[0].name: at}
    data = Data(at, "at")
    if is_constant:
        return [replace(like[0], values=np.zeros(data.size))], data
    names = [str(column.name) for column in like]
    if lacking := [name for name in names if not data.has(name)]:
        raise ValueError(f"at lacks the formula's columns {lacking}; it has {list(data.raw)}")
    data.refuse_missing(names, "; fill them in")
    columns = [
        replace(old, values=old.coding.encode(data[name], f"at[{name!r}]"))
        for old, name in zip(like, names, strict=True)
    ]
    for name, column in zip(names, columns, strict=True):
        if column.values.size != data.size or not data.size:
            raise ValueError("at must have at least one row, and as many in each column")
        refuse_rows(np.isinf(column.values), f"at[{name!r}]", "infinite value{s}", "; replace them")
    return columns, data
