"""Where to fit, and the regressors, offsets and known parameters that hold there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.messages import refuse_rows
from locallik_pm.inputs.columns import Column
from locallik_pm.inputs.covariates import check_latitude
from locallik_pm.inputs.response import read_known
from locallik_pm.inputs.specification import Specification
from locallik_pm.inputs.table import name_arguments, read_table

GRID = 200  # Enough for a smooth plot.


def read_targets(specification: Specification, at: Any) -> tuple[Sequence[Column], Any]:
    """Return the targets as columns like those of x, and their pandas index if they have one."""
    covariates, geometry = specification.covariates, specification.statement.geometry
    if at is None:
        if len(covariates.columns) > 1 or covariates.categorical:
            return covariates.columns, specification.table.index
        values = covariates.columns[0].values[specification.used]
        low, high = (values.min(), values.max()) if geometry.period.any() else geometry.limits[:, 0]
        return [replace(covariates.columns[0], values=np.linspace(low, high, GRID))], None
    table = read_table({"at": at}, {}, {"at": covariates.columns})
    columns = table.columns["at"]
    if geometry.sphere:
        check_latitude(columns[covariates.continuous[1]].values, "at")
    for codes, j in zip(geometry.codes, covariates.categorical, strict=True):
        if not columns[j].coding.ordered:
            unseen = ~np.isin(columns[j].values, codes)
            refuse_rows(
                unseen, "at", "level{s} that only rows of weight 0 have", "; use a level with data"
            )
    return columns, table.index


@dataclass(frozen=True, eq=False)
class Conditions:
    """Values at the targets. `regressors` is shaped (regressor, target)."""

    regressors: Floats | None = None
    offset: Floats | None = None
    known: Mapping[str, Floats] = field(default_factory=dict)

    def take(self, targets: Any) -> "Conditions":
        """Return the conditions at some of the targets."""
        regressors, offset = (
            None if v is None else v[..., targets] for v in (self.regressors, self.offset)
        )
        return Conditions(
            regressors, offset, {k: v[targets] if v.ndim else v for k, v in self.known.items()}
        )


def read_conditions(
    specification: Specification,
    count: int,
    index: Any,
    before: Conditions,
    regressors: Any,
    offset: Any,
    known: Any,
) -> Conditions:
    """Return the conditions at targets with this `index`, with any new values in place."""
    arguments = name_arguments(regressors=regressors, offset=offset, known=known)
    if not arguments:
        return before
    columns, likelihood = specification.table.columns, specification.likelihood
    if regressors is not None and "regressors" not in columns:
        raise ValueError(
            "regressors were given, but the model has none; pass them to LocalLikelihood too"
        )
    if offset is not None and likelihood.blocks[0].vector:
        raise ValueError(f"offset cannot be added to {likelihood.blocks[0].name}, a vector")
    table = read_table(
        arguments, {}, {"regressors": columns.get("regressors", [])}, count, paired={"at": index}
    )
    given = read_known(table, likelihood.family)
    if fitted := [name for name in given if name not in likelihood.known]:
        raise ValueError(
            f"known names {fitted[0]}, which the model estimates; it knows {list(likelihood.known)}"
        )
    return Conditions(
        before.regressors if regressors is None else table.matrix("regressors", count),
        before.offset if offset is None else table.values("offset"),
        {**before.known, **given},
    )
