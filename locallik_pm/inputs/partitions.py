"""Arguments that may be Dask collections, read whole or a partition at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from locallik_pm.base.arrays import in_pieces
from locallik_pm.base.settings import settings
from locallik_pm.inputs.columns import Column
from locallik_pm.inputs.table import NoRowsError, Table, read_table
from locallik_pm.problems.observations import Observations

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
            arguments = {**arguments, **dict(zip(lazy, computed(*lazy.values()), strict=True))}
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


def computed(*collections: Any) -> tuple[Any, ...]:
    """Compute on the client in `options`, or else on Dask's current scheduler."""
    import dask

    return dask.compute(*collections, scheduler=settings().client)


@dataclass(frozen=True, eq=False)
class Partitions:
    """The `Rows` of some collections, each partition read as the sample in memory was."""

    collections: Collections
    size: int
    held: Observations
    read: Callable[[Collections], Any]

    def summarise[R, T](self, held: R, work: Callable[[R], T], merge: Callable[[list[T]], T]) -> T:
        """Apply `work` to each partition's rows, and merge the results in a tree."""
        import dask

        tasks = self.collections.tasks(partial(_unless_empty, self.read, work))
        while len(tasks) > 1:
            groups = in_pieces(len(tasks), room=MERGED_AT_ONCE)
            tasks = [dask.delayed(_merged)(merge, *tasks[group]) for group in groups]
        return computed(*tasks)[0]


def _unless_empty(read: Any, work: Any, part: Collections) -> Any:
    try:
        return work(read(part))
    except NoRowsError:
        return None


def _merged(merge: Any, *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return merge(present) if present else None
