"""A density's arguments: its points, their weights and counts, and the support."""

from dataclasses import replace
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.messages import refuse_rows
from locallik_pm.families.discrete import poisson
from locallik_pm.inputs.columns import split_columns
from locallik_pm.inputs.partitions import is_collection
from locallik_pm.inputs.specification import MOST_COPIES, Specification, specify
from locallik_pm.inputs.streams import read_model
from locallik_pm.inputs.table import Table, keep_rows
from locallik_pm.tuning.density import outside

# A search for a start would see only points, which have no exposure.
COUNTS = replace(poisson, init={"mu": 0.1}, recipe=None)


def read_points(x: Any, support: Any, **options: Any) -> tuple[Specification, Floats]:
    """Return the points as rows that each count 1, and the support, shaped (column, 2)."""
    x, options["weights"], options["counts"] = (
        given.compute() if is_collection(given) else given
        for given in (x, options["weights"], options["counts"])
    )
    rows = max((len(values) for _, values in split_columns(x, "x")[0]), default=0)
    specification = read_model(x, np.ones(rows), family=COUNTS, serial=False, **options)
    covariates = specification.covariates
    if len(covariates.columns) > 2 or covariates.categorical:
        raise ValueError("x must be one or two columns of numbers, dates or durations")
    ends, points = _read_support(specification, support), covariates.points(covariates.columns)
    refuse_outside(points[specification.used], ends, "x", specification.rows)
    if options["counts"] is not None:
        specification = specify(_repeated(specification.table), specification.options)
    return specification, ends


def _repeated(table: Table) -> Table:
    counts = table.columns["counts"][0].values.astype(int)
    if counts.sum() > MOST_COPIES:
        raise ValueError(
            f"counts add up to {counts.sum():,} points, over the limit of {MOST_COPIES:,}; "
            "pass them as weights, with a bandwidth"
        )
    rows, names = np.arange(counts.size).repeat(counts), set(table.columns) - {"counts"}
    return Table({n: [keep_rows(c, rows) for c in table.columns[n]] for n in sorted(names)})


def _read_support(specification: Specification, support: Any) -> Floats:
    columns = specification.covariates.columns
    pairs = np.full((len(columns), 2), None) if support is None else np.array(support, object)
    if pairs.shape not in ((len(columns), 2), (2 * len(columns),)) or pairs.ndim < len(columns):
        raise ValueError(
            "support must be (lower, upper) for each column of x, with None for an open side"
        )
    ends = np.array(
        [
            [
                open_ if end is None or end == open_ else c.coding.encode([end], "support")[0]
                for end, open_ in zip(pair, (-np.inf, np.inf), strict=True)
            ]
            for c, pair in zip(columns, pairs.reshape(-1, 2), strict=True)
        ]
    )
    if not (ends[:, 0] < ends[:, 1]).all():
        raise ValueError(f"support must have each lower end below its upper, not {support!r}")
    return ends


def refuse_outside(points: Floats, support: Floats, name: str, rows: Ints | None = None) -> None:
    """Raise if any point lies outside the support."""
    what, remedy = "point{s} outside the support", "; remove them, or widen support"
    refuse_rows(outside(points, support), name, what, remedy, rows)
