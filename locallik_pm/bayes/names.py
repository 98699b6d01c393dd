"""The names and dimensions under which a term's variables stand in a PyMC model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.inputs.specification import Specification
from locallik_pm.problems.problem import Problem
from locallik_pm.results.labels import Labels


@dataclass(frozen=True)
class Names:
    """Those of the term called `name`, whose targets have these `labels`."""

    name: str
    labels: Labels

    def __call__(self, suffix: str) -> str:
        """Return the name of one of its variables."""
        return f"{self.name}_{suffix}"

    def of(self, specification: Specification) -> "Names":
        """Return the names for the same targets, under a model with more known or added."""
        return Names(self.name, replace(self.labels, specification=specification))

    @property
    def points(self) -> Floats:
        """The targets."""
        return self.labels.specification.covariates.points(self.labels.columns)

    def dims(self, **axes: Any) -> list[str]:
        """Add dimensions with these coordinates to the model, and return their names."""
        model = pm.modelcontext(None)
        coords = {model.name_for(self(dim)): list(ticks) for dim, ticks in axes.items()}
        model.add_coords(coords)
        return list(coords)

    def targets(self, some: Ints | None = None) -> dict[str, Any]:
        """Return the axis of the targets, or of those that were fitted if that is only `some`."""
        ticks = _ticks(self.labels)
        if some is None or some.size == len(ticks):
            return {"target": ticks}
        return {"fitted_target": ticks[some]}

    def nodes(self, rows: Ints) -> dict[str, Any]:
        """Return the axis of the nodes, which are these rows."""
        specification = self.labels.specification
        columns = specification.covariates.columns
        taken = [replace(c, values=c.values[specification.used][rows]) for c in columns]
        return {"node": _ticks(Labels(specification, taken))}

    def entries(self, problem: Problem, chosen: Ints) -> list[str]:
        """Label some of the levels, then the shared values, as in ``log(sigma)`` or ``mu:dose``."""
        labels = []
        for j, r in zip(problem.owners(chosen), problem.regressors_of(chosen), strict=True):
            block = next(b for b in problem.likelihood.blocks if j in b.predictors)
            label = block.name if block.link == "identity" else f"{block.link}({block.name})"
            label += f"[{j - block.predictors[0]}]" * block.vector
            labels.append(label if r < 0 else f"{label}:{self.labels.specification.regressors[r]}")
        return labels


def _ticks(labels: Labels) -> pd.Index:
    """Return the values of x, as text if it has several columns, or positions if any repeat."""
    columns = [pd.Index(column.coding.decode(column.values.copy())) for column in labels.columns]
    ticks = columns[0]
    if len(columns) > 1:
        cells = ([f"{v:g}" if isinstance(v, float) else str(v) for v in own] for own in columns)
        ticks = pd.Index(map(", ".join, zip(*cells, strict=True)))
    return ticks if ticks.is_unique else pd.Index(np.arange(ticks.size))
