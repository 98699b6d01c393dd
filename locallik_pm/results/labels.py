"""Names and coordinates for results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex

from locallik_pm.base.arrays import Floats
from locallik_pm.families.likelihood import Block
from locallik_pm.inputs.columns import Column
from locallik_pm.inputs.specification import Specification
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.basis import monomial_label

# Names of dimensions and variables, which a column's coordinate must not take.
RESERVED = {
    *("target", "row", "y", "q", "chain", "draw", "lower", "estimate", "upper", "status", "mean"),
    *("regressor", "covariate", "statistic", "category", "component", "spline", "mode", "interval"),
    *("extrapolated", "effective_size", "leverage", "pit", "residual", "loo", "df", "deviance"),
}


@dataclass(frozen=True, eq=False)
class Labels:
    """Labels for results along `dim`, which has an entry for each value of the `columns` of x."""

    specification: Specification
    columns: Sequence[Column]
    dim: str = "target"
    index: Any = None  # That of the pandas object that held the columns.

    @cached_property
    def coords(self) -> xr.Coordinates:
        """Positions along the dimension, and x beside them."""
        taken = RESERVED | set(self.specification.likelihood.family.by_name)
        positions = PandasIndex(pd.RangeIndex(self.columns[0].values.size, name=self.dim), self.dim)
        coords = positions.create_variables()
        for name, column in zip(self.specification.covariates.names, self.columns, strict=True):
            decoded = column.coding.decode(column.values.copy())
            coords[f"{name}_" if name in taken else name] = xr.Variable((self.dim,), decoded)
        return xr.Coordinates(coords, {self.dim: positions})

    @cached_property
    def axes(self) -> dict[str, Any]:
        """The labels along each dimension that a parameter can have."""
        y = self.specification.table.columns["y"]
        components = [column.name or f"y{j}" for j, column in enumerate(y)]
        return {
            "category": list(y[0].coding.levels),
            "component": components,
            "component_bis": components,
            "spline": range(len(self.specification.likelihood.eta)),
            "part": range(2),
            "cutpoint": range(len(self.specification.likelihood.blocks[-1].predictors) + 1),
            "regressor": ["Intercept", *self.specification.regressors],
        }

    def array(
        self, values: Any, name: str | None = None, lead: Sequence[str] = (), **axes: Any
    ) -> xr.DataArray:
        """Label values shaped (*lead, dim, *axes). A last axis that is flat is unfolded."""
        variable = self._variable(values, lead, axes)
        return xr.DataArray(variable.data, self._coords_with(axes), variable.dims, name)

    def dataset(
        self, variables: Mapping[str, tuple[Any, Mapping[str, Any]]], lead: Sequence[str] = ()
    ) -> xr.Dataset:
        """Label several pairs of values and axes, each as `array` would."""
        every = {dim: ticks for _, axes in variables.values() for dim, ticks in axes.items()}
        labelled = {name: self._variable(v, lead, axes) for name, (v, axes) in variables.items()}
        return xr.Dataset(labelled, self._coords_with(every))

    def _variable(self, values: Any, lead: Sequence[str], axes: Mapping[str, Any]) -> xr.Variable:
        values = np.asarray(values)
        shape = (*values.shape[: len(lead) + 1], *map(len, axes.values()))
        return xr.Variable((*lead, self.dim, *axes), values.reshape(shape))

    def _coords_with(self, axes: Mapping[str, Any]) -> xr.Coordinates:
        ticks = {dim: np.asarray(labels) for dim, labels in axes.items()}
        return self.coords.assign(ticks) if ticks else self.coords

    def band(self, ends: Floats, prob: float, **axes: Any) -> xr.Dataset:
        """Label a band's lower end, estimate and upper end."""
        named = zip(("lower", "estimate", "upper"), ends, strict=True)
        return self.dataset({name: (end, axes) for name, end in named}).assign_attrs(prob=prob)

    def parameter_axes(self, name: str) -> dict[str, Any]:
        """Return the dimensions of a parameter's entries."""
        return {
            dim: self.axes[dim] for dim in self.specification.likelihood.family.by_name[name].dims
        }

    def response_axes(self) -> dict[str, Any]:
        """Return the dimensions of one y."""
        return (
            {"component": self.axes["component"]}
            if self.specification.likelihood.family.width
            else {}
        )

    def block_axes(self, block: Block) -> dict[str, Any]:
        """Return the dimension of a vector parameter's polynomials."""
        if not block.vector:
            return {}
        labels = self.axes[self.specification.likelihood.family.by_name[block.name].dims[0]]
        count = len(block.predictors)
        # A categorical's are log odds against its first label; a covariance's fill half a matrix.
        halves = (
            [f"{a},{b}" for i, a in enumerate(labels) for b in labels[: i + 1]]
            if count > len(labels)
            else labels
        )
        return {f"{block.name}_predictor": halves[-count:]}

    def term_axes(self, problem: Problem, block: Block, shared: bool = True) -> dict[str, Any]:
        """Return the dimensions of a parameter's coefficients, with any `shared` ones last."""
        chosen, names = (
            np.arange(problem.basis.owner.size),
            self.specification.covariates.continuous_names,
        )
        monomials = [monomial_label(powers, names) for powers in problem.basis.powers]
        monomials += ["1"] * len(problem.shared_terms) * shared
        entries = zip(
            monomials, problem.owners(chosen), problem.regressors_of(chosen), strict=False
        )
        terms = [
            label
            if regressor < 0
            else f"{self.specification.regressors[regressor]}:{label}".removesuffix(":1")
            for label, owner, regressor in entries
            if owner == block.predictors[0]
        ]
        return self.block_axes(block) | {f"{block.name}_term": terms}

    def coefficients(
        self, problem: Problem, theta: Floats, suffix: str = "", lead: Sequence[str] = ()
    ) -> xr.Dataset:
        """Label θ: all the local coefficients, then the shared values."""
        owners = problem.owners(np.arange(problem.basis.owner.size))
        parts = {
            block.name + suffix: (
                theta[..., np.isin(owners, block.predictors)],
                self.term_axes(problem, block),
            )
            for block in problem.likelihood.blocks
        }
        return self.dataset(parts, lead)
