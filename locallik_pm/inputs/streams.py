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
from locallik_pm.inputs.parameters import family_name, read_family
from locallik_pm.inputs.partitions import Collections, Partitions, computed, is_collection
from locallik_pm.inputs.response import read_response
from locallik_pm.inputs.specification import Specification, all_known, read_weights, specify
from locallik_pm.inputs.table import BOUNDS, UPPER_Y, NoRowsError, Table
from locallik_pm.problems.problem import Observations

MOST_COMPUTED, SAMPLE = 1_000_000, 65_536


def read_specification(collections: Collections, options: Mapping[str, Any]) -> Specification:
    """Check the arguments. If they stay on the workers, the result holds a sample of their rows."""
    x, count = collections.arguments["x"], collections.count
    if not count or (hasattr(x, "chunks") and x.shape[0] <= MOST_COMPUTED):
        return specify(collections.table(), options)
    look = partial(_survey, options["family"], max(SAMPLE // count, 16))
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
    if reason := _obstacle(specification):
        return in_memory(specification, reason)
    return specification


def streamed(
    sample: Table, options: Mapping[str, Any], collections: Collections, size: int
) -> Specification:
    """Return the specification of `size` rows on the workers, given a sample of them."""
    specification = specify(sample, options, size)
    problem, weights = specification.problem, sample.values("weights")
    heaviest = weights.max() if weights is not None and problem.geometry.weight.size else None
    like = {name: [replace(c, values=c.values[:0]) for c in sample.columns[name]] for name in "xy"}
    plain = {**options, "span": 1.0, "neighbors": None, "bandwidth": None, "prior": None}
    stream = Partitions(collections, size, partial(_observations, plain, like, heaviest))
    problem = replace(problem, observations=replace(problem.observations, stream=stream))
    return replace(specification, problem=problem)


def in_memory(specification: Specification, reason: str) -> Specification:
    """Return the specification with all its rows computed, if they are within the limit."""
    stream, columns = specification.stream, specification.table.columns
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
    problem, options, given = (
        specification.problem,
        specification.options,
        specification.table.columns,
    )
    covariates, family = specification.covariates, problem.likelihood.family
    obstacles = {
        "An x of several columns, or of labels,": len(covariates.columns) > 1
        or covariates.categorical,
        "Censoring or truncation": not given.keys().isdisjoint([*BOUNDS, UPPER_Y]),
        "regressors=": "regressors" in given,
        "period=": problem.geometry.period.any(),
        "shared=": problem.shared_predictors,
        "adaptive=": options["adaptive"],
        "A callable kernel": callable(options["kernel"]),
    }
    if reason := next((name for name, present in obstacles.items() if present), None):
        return reason
    if family.from_data or not mixtures_of(problem):
        return f"A {family.name} likelihood that is not linear in statistics of the rows"
    return None


class _Survey(NamedTuple):
    """A first look at a partition. `rows` is -1 if the arguments are not cut alike."""

    rows: int
    used: int = 0
    sample: Mapping[str, Any] = {}
    error: str = ""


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
    return _Survey(rows, used.size, sample)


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


def _observations(
    options: Mapping[str, Any],
    like: Mapping[str, Sequence[Column]],
    heaviest: float | None,
    part: Collections,
) -> Observations:
    """Read a partition with the sample's origin of dates, codes of labels and unit of weight."""
    table, [label, *_] = part.table({"x": like["x"]}), like["y"]
    if label.coding.kind == "label":
        [own] = table.columns["y"]
        codes = label.coding.encode(list(own.coding.levels), "y")[own.values.astype(int)]
        table = replace(table, columns={**table.columns, "y": [replace(label, values=codes)]})
    specification = specify(table, options)
    observations, weights = specification.problem.observations, table.values("weights")
    if heaviest is None or weights is None:
        return observations
    weight = weights[specification.used][observations.order] / heaviest
    return replace(observations, geometry=replace(observations.geometry, weight=weight))
