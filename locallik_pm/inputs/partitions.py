"""Dask collections as rows: computed whole if they are few, and otherwise a partition at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from locallik_pm.base.arrays import MAX_RESULT_SIZE, Ints
from locallik_pm.base.settings import settings
from locallik_pm.engine.census import mixtures_of
from locallik_pm.inputs.columns import Column
from locallik_pm.inputs.parameters import family_name, read_family
from locallik_pm.inputs.response import read_response
from locallik_pm.inputs.specification import Specification, all_known, read_weights, specify
from locallik_pm.inputs.table import BOUNDS, UPPER_Y, NoRowsError, Table, read_table
from locallik_pm.problem import Observations

MOST_COMPUTED, SAMPLE = 1_000_000, 65_536
MERGED_AT_ONCE = 4


def is_collection(value: Any) -> bool:
    """Tell whether a value is a Dask array, series or frame with rows."""
    return hasattr(value, "to_delayed") and getattr(value, "ndim", 0) > 0


@dataclass(frozen=True, eq=False)
class Collections:
    """The arguments that have rows, and how `read_table` is to read them."""

    arguments: Mapping[str, Any]
    kinds: Mapping[str, str | None]
    dropna: bool

    def table(self, like: Mapping[str, Sequence[Column]] | None = None) -> Table:
        """Read all the rows."""
        arguments = self.arguments
        if lazy := {name: value for name, value in arguments.items() if is_collection(value)}:
            arguments = {**arguments, **dict(zip(lazy, _computed(*lazy.values()), strict=True))}
        return read_table(arguments, self.kinds, like, dropna=self.dropna)

    @cached_property
    def _delayed(self) -> dict[str, Any]:
        chunks, parts = getattr(self.arguments["x"], "chunks", [[np.nan]])[0], {}
        for name, value in self.arguments.items():
            if not is_collection(value):
                continue
            if hasattr(value, "rechunk"):
                alike = {0: chunks} if value.shape[0] == sum(chunks) else {}
                value = value.rechunk(alike | dict.fromkeys(range(1, value.ndim), -1))
            blocks = value.to_delayed(optimize_graph=not hasattr(value, "rechunk"))
            parts[name] = blocks.ravel() if isinstance(blocks, np.ndarray) else blocks
        return parts

    @property
    def count(self) -> int:
        """The number of partitions; 0 unless every argument with rows has that many."""
        eager = [value for value in self.arguments.values() if not is_collection(value)]
        if not is_collection(self.arguments["x"]) or any(np.ndim(value) for value in eager):
            return 0
        counts = set(map(len, self._delayed.values()))
        return counts.pop() if len(counts) == 1 else 0

    def tasks(self, work: Callable[["Collections"], Any]) -> list[Any]:
        """Return a Dask task for each partition, which applies `work` to its arguments."""
        import dask

        eager = {k: None if is_collection(v) else v for k, v in self.arguments.items()}
        job = partial(_on_partition, work, replace(self, arguments=eager), list(self._delayed))
        # One task holds the job, so that it travels to each worker once.
        held = dask.delayed(job, traverse=False, pure=False)
        return [
            dask.delayed(_call)(held, *part) for part in zip(*self._delayed.values(), strict=True)
        ]


def _call(job: Callable[..., Any], *values: Any) -> Any:
    return job(values)


def _on_partition(work: Any, shell: Collections, names: list[str], values: Sequence[Any]) -> Any:
    return work(
        replace(shell, arguments={**shell.arguments, **dict(zip(names, values, strict=True))})
    )


def _computed(*collections: Any) -> tuple[Any, ...]:
    import dask

    return dask.compute(*collections, scheduler=settings().client)


@dataclass(frozen=True, eq=False)
class Partitions:
    """The `locallik_pm.problem.Stream` of some collections, read as their sample was."""

    collections: Collections
    size: int
    read: Callable[[Collections], Observations]

    def summarise[T](self, work: Callable[[Observations], T], merge: Callable[[list[T]], T]) -> T:
        """Apply `work` to each partition's rows, and merge the results in a tree."""
        import dask

        tasks = self.collections.tasks(partial(_unless_empty, self.read, work))
        while len(tasks) > 1:
            starts = range(0, len(tasks), MERGED_AT_ONCE)
            tasks = [dask.delayed(_merged)(merge, *tasks[k : k + MERGED_AT_ONCE]) for k in starts]
        return _computed(*tasks)[0]


def _unless_empty(read: Any, work: Any, part: Collections) -> Any:
    try:
        return work(read(part))
    except NoRowsError:
        return None


def _merged(merge: Any, *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return merge(present) if present else None


def read_specification(collections: Collections, options: Mapping[str, Any]) -> Specification:
    """Check the arguments. If they stay on the workers, the result holds a sample of their rows."""
    x, count = collections.arguments["x"], collections.count
    if not count or (hasattr(x, "chunks") and x.shape[0] <= MOST_COMPUTED):
        return specify(collections.table(), options)
    look = partial(_survey, options["family"], max(SAMPLE // count, 16))
    surveys = _computed(*collections.tasks(look))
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
