"""What each column of x does: how much it matters, and the fit along it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from locallik_pm.base.messages import choose
from locallik_pm.base.status import OK
from locallik_pm.fitting.leave_out import out_of_bag
from locallik_pm.inputs.specification import Specification
from locallik_pm.inputs.targets import GRID
from locallik_pm.results.state import State

JUDGED = 1000  # Rows. Their mean loss then errs by a few percent.
FEW_VALUES = 10  # A column with no more is fitted at those alone.
TAIL = 0.005  # The share of the rows at each end that a grid leaves out, lest one stretch it.


def importance(state: State) -> pd.DataFrame:
    """Do the work of `LocalLikelihood.importance`."""
    problem, covariates = state.problem, state.specification.covariates
    geometry, rng = problem.geometry, np.random.default_rng(0)
    names = [*covariates.continuous_names, *covariates.categorical_names]
    table = pd.DataFrame(
        0.0, pd.Index(covariates.names, name="column"), [b.name for b in problem.likelihood.blocks]
    )
    ranked = np.lexsort(geometry.points.T)
    rows = ranked[np.sort(rng.permutation(ranked.size)[:JUDGED])]
    points, shuffled = geometry.points[rows], rng.permutation(geometry.points[rows])
    for part in problem.parts:
        fits = out_of_bag(part, rows)
        for j, name in enumerate(names):
            moved = out_of_bag(part, rows, np.where(np.arange(len(names)) == j, shuffled, points))
            for block in problem.likelihood.blocks:
                if name in table.index and block.predictors[0] in part.term.predictors:
                    own = np.isin(range(len(fits.eta)), block.predictors)[:, None]
                    before, after = (
                        part.observations.evaluate(eta, rows)[0]
                        for eta in (fits.eta, np.where(own, moved.eta, fits.eta))
                    )
                    good = (fits.status == OK) & np.isfinite(before - after)
                    table.loc[name, block.name] = (
                        np.average(
                            (before - after)[good], weights=geometry.weights.each[rows][good]
                        )
                        if good.any()
                        else np.nan
                    )
    return table.sort_values(table.columns[0], ascending=False)


def along(specification: Specification, column: str, held: Mapping[str, Any]) -> dict[str, Any]:
    """Return targets that run along one column, with the others at their middle or as `held`."""
    covariates = specification.covariates
    column = choose(column, covariates.names, "column")
    held = {choose(name, covariates.names, "column in held"): value for name, value in held.items()}
    values = {
        name: own.values[specification.used]
        for name, own in zip(covariates.names, covariates.columns, strict=True)
    }
    codings = {
        name: own.coding for name, own in zip(covariates.names, covariates.columns, strict=True)
    }
    grid = np.unique(values[column])
    if codings[column].kind != "label" and grid.size > FEW_VALUES:
        ends = np.quantile(values[column], [TAIL, 1 - TAIL], method="nearest")
        low, high = ends if np.ptp(ends) else grid[[0, -1]]
        grid = np.linspace(low, high, GRID)
    found = {}
    for name, own in values.items():
        is_label = codings[name].kind == "label"
        usual = (
            np.bincount(own.astype(int)).argmax()
            if is_label
            else np.quantile(own, 0.5, method="nearest")
        )
        found[name] = codings[name].decode(
            grid if name == column else np.full(grid.size, float(usual))
        )
    return found | {name: [value] * grid.size for name, value in held.items()}
