"""Whether Dask collections stay on the workers, and the sample that then stands for them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from locallik_pm.base.arrays import MAX_RESULT_SIZE, Ints
from locallik_pm.fitting.streaming.histogram import mixtures_of
from locallik_pm.inputs.columns import Column
from locallik_pm.inputs.dependence import may_be_serial, split_serial
from locallik_pm.inputs.options import Options
from locallik_pm.inputs.parameters import family_name, read_family
from locallik_pm.inputs.partitions import Collections, Partitions, computed, is_collection
from locallik_pm.inputs.response import read_response
from locallik_pm.inputs.specification import Specification, all_known, read_weights, specify
from locallik_pm.inputs.table import NoRowsError, Table, name_arguments
from locallik_pm.problems.local import Arranged
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.weights import Weights

MOST_COMPUTED = 1_000_000  # So many rows are quicker to fit in memory.
SAMPLE, LEAST_SAMPLED = 65_536, 16  # Rows, in all and from each partition.
# What a stream can have. Any other argument or option brings the rows into memory.
STREAMED = {
    *("x", "y", "weights", "offset", "known", "family", "link", "degree", "prior", "exact"),
    *("span", "neighbors", "bandwidth", "kernel", "scale", "distance"),
}
ROW_ARGUMENTS = (
    "weights",
    "counts",
    "offset",
    "regressors",
    "known",
    "censored",
    "truncated",
    "groups",
)

KINDS_OF_Y = {"categorical": "label", "ordinal": None}  # None takes numbers or labels.


def read_model(x: Any, y: Any, dropna: bool = False, **keywords: Any) -> Specification:
    """Read the arguments of `LocalLikelihood`."""
    if x is None or y is None:
        raise ValueError("x and y are both needed, and neither may be None")
    keywords["serial"], times = split_serial(keywords.get("serial"))
    by_row = {key: keywords.pop(key, None) for key in ROW_ARGUMENTS}
    arguments = name_arguments(y, x=x, serial=times, **by_row)
    options = Options(**keywords)
    kinds = {"x": None, "serial": None, "groups": "label"}
    kinds["y"] = KINDS_OF_Y.get(family_name(options.family), "number")
    return _read_collections(Collections(arguments, kinds, bool(dropna)), options)


def _read_collections(collections: Collections, options: Options) -> Specification:
    """Check the arguments. If they stay on the workers, the table is a sample of their rows."""
    x, count = collections.arguments["x"], collections.count
    if not count or (hasattr(x, "chunks") and x.shape[0] <= MOST_COMPUTED):
        return specify(collections.table(), options)
    look = partial(_survey, options.family, max(SAMPLE // count, LEAST_SAMPLED))
    surveys = computed(*collections.tasks(look))
    rows = sum(survey.rows for survey in surveys)
    if rows <= MOST_COMPUTED or any(survey.rows < 0 for survey in surveys):
        return specify(collections.table(), options)
    for number, survey in enumerate(surveys):
        if survey.error:
            raise ValueError(f"In partition {number}, {survey.error}")
    size, samples = sum(s.used for s in surveys), [s.sample for s in surveys if s.used]
    if not size:
        raise NoRowsError("No row is complete and has a positive weight; give at least one")
    sample = {
        name: _concatenated([each[name] for each in samples]) if is_collection(value) else value
        for name, value in collections.arguments.items()
    }
    table = replace(collections, arguments=sample).table()
    specification = streamed(table, options, collections, size)
    if options.serial is None and any(survey.may_be_serial for survey in surveys):
        return in_memory(specification, "Serial correlation, which serial=False would ignore,")
    if reason := _obstacle(specification):
        return in_memory(specification, reason)
    return specification


def streamed(sample: Table, options: Options, collections: Collections, size: int) -> Specification:
    """Return the specification of `size` rows on the workers, given a sample of them."""
    own, weights = read_weights(sample)[0], sample.values("weights")
    # The sample has the heaviest row, and stands for all the rows when neighbours are counted.
    heaviest = None if weights is None or own.case is None else weights.max()
    specification = specify(sample, options, replace(own, mass=np.full(own.size, size / own.size)))
    like = {name: [replace(c, values=c.values[:0]) for c in sample.columns[name]] for name in "xy"}
    plain = Options(options.family, link=options.link, degree=options.degree, serial=False)
    statement = specification.statement
    rows = Partitions(
        collections, size, statement.rows.held, partial(_arranged, plain, like, heaviest)
    )
    return replace(specification, statement=replace(statement, rows=rows, dependence=None))


def in_memory(specification: Specification, reason: str) -> Specification:
    """Return the specification with all its rows in memory, if they are within the limit."""
    stream, columns = specification.statement.stream, specification.table.columns
    if not stream:
        return specification
    width = sum(column.values.ndim for group in columns.values() for column in group)
    if stream.size * width > MAX_RESULT_SIZE:
        raise ValueError(
            f"{reason} needs the rows in memory, but {stream.size:,} rows × {width} columns are "
            f"over the limit of {MAX_RESULT_SIZE:,} numbers; do without it, or use a sample"
        )
    # Dates keep the sample's origin, from which the targets of its fits are counted.
    dated = len(columns["x"]) == 1 and columns["x"][0].coding.kind == "date"
    table = stream.collections.table({"x": columns["x"]} if dated else None)
    return specify(table, specification.options)


def _obstacle(specification: Specification) -> str | None:
    """Return what keeps the rows from being pooled, if anything."""
    covariates, statement = specification.covariates, specification.statement
    options, family = vars(specification.options), statement.likelihood.family
    given = [name.partition("[")[0] for name in specification.table.columns]
    given += [name for name, value in options.items() if value is not None and value is not False]
    if unlisted := [name for name in given if name not in STREAMED]:
        return f"{unlisted[0]}="
    if len(covariates.columns) > 1 or covariates.categorical:
        return "An x of several columns, or of labels,"
    if specification.plan.spans:
        return "A span for each parameter"
    if callable(specification.plan.kernel) or specification.plan.forest:
        return "A callable kernel, or a forest,"
    first = Problem(statement, (specification.plan.first_candidate(),))
    if family.from_data or not mixtures_of(first.part(0)):
        return f"A {family.name} likelihood that is not linear in statistics of the rows"
    return None


class _Survey(NamedTuple):
    """A first look at a partition. `rows` is -1 if the arguments are not cut alike."""

    rows: int
    used: int = 0
    sample: Mapping[str, Any] = {}
    error: str = ""
    may_be_serial: bool = False


def _survey(family: Any, wanted: int, part: Collections) -> _Survey:
    lazy = {name: value for name, value in part.arguments.items() if np.ndim(value)}
    rows = len(lazy["x"])
    if any(len(value) != rows for value in lazy.values()):
        return _Survey(-1)
    try:
        table = part.table()
        used = np.arange(table.columns["x"][0].values.size)[read_weights(table)[1]]
        if family_name(family) != "categorical":
            declared = read_family(family, table.columns["y"])
            read_response(table, declared, all_known(table, declared, used))
    except NoRowsError:
        return _Survey(rows)
    except ValueError as error:
        return _Survey(rows, error=str(error))
    chosen = _telling_rows(table, used, wanted)
    chosen = chosen if table.rows is None else table.rows[chosen]
    sample = {name: getattr(value, "iloc", value)[chosen] for name, value in lazy.items()}
    return _Survey(rows, used.size, sample, may_be_serial=may_be_serial(table))


def _telling_rows(table: Table, used: Ints, wanted: int) -> Ints:
    """Return some rows at random, the extremes of each column, and a row with each label."""
    chosen = [np.random.default_rng(0).choice(used, min(wanted, used.size), replace=False)]
    for column in (c for group in table.columns.values() for c in group if c.values.ndim):
        values = column.values[used]
        chosen.append(used[[values.argmin(), values.argmax()]])
        if column.coding.kind == "label":
            chosen.append(np.unique(column.values, return_index=True)[1])
    return np.unique(np.concatenate(chosen))


def _concatenated(parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return pd.concat(parts, ignore_index=True)


def _arranged(
    options: Options,
    like: Mapping[str, Sequence[Column]],
    heaviest: float | None,
    part: Collections,
) -> Arranged:
    """Read a partition with the sample's origin of dates, codes of labels and unit of weight."""
    table, [label, *_] = part.table({"x": like["x"]}), like["y"]
    if label.coding.kind == "label":
        [y] = table.columns["y"]
        codes = label.coding.encode(list(y.coding.levels), "y")[y.values.astype(int)]
        table = replace(table, columns={**table.columns, "y": [replace(label, values=codes)]})
    (own, used), weights = read_weights(table), table.values("weights")
    if heaviest is not None and weights is not None:
        own = Weights(own.size, weights[used] / heaviest)
    return specify(table, options, own).statement.arranged
