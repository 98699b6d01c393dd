"""A model's arguments, and the problem that they state."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from locallik_pm.base.arrays import MAX_COEFFICIENTS, Floats, Ints
from locallik_pm.base.messages import choose, refuse_rows
from locallik_pm.families.family import Family
from locallik_pm.inputs import parameters
from locallik_pm.inputs.covariates import Covariates, read_geometry, read_smoothing
from locallik_pm.inputs.response import read_known, read_response
from locallik_pm.inputs.table import NoRowsError, Table, name_arguments, read_table
from locallik_pm.problems.problem import Observations, Problem
from locallik_pm.smoothing.basis import count_coefficients
from locallik_pm.smoothing.geometry import Geometry, Smoothing
from locallik_pm.tuning.search import FIRST_BORROW, FIRST_PENALTY, Open

NARROWEST_POOLED = 1e-3  # The least span that a stream's census has segments enough to judge.


@dataclass(frozen=True, eq=False)
class Specification:
    """What the user gave, and what it means.

    Attributes
    ----------
    table : Table
    options : mapping
        The arguments that have no rows.
    covariates : Covariates
    problem : Problem
        With placeholders for the choices that are still `open`.
    open : Open
    used : ndarray or slice
        The table's rows of positive weight, which are the problem's rows.
    """

    table: Table
    options: Mapping[str, Any]
    covariates: Covariates
    problem: Problem
    open: Open
    used: Any

    @property
    def size(self) -> int:
        """The number of rows in the table."""
        return self.covariates.columns[0].values.size

    @property
    def rows(self) -> Ints:
        """Where the problem's rows stand in the user's data."""
        return (np.arange(self.size) if self.table.rows is None else self.table.rows)[self.used]

    @property
    def stream(self) -> Any:
        """The Dask partitions, if the table is only a sample of them."""
        return self.problem.observations.stream

    @property
    def regressors(self) -> list[str]:
        """The regressors' names."""
        columns = self.table.columns.get("regressors", [])
        return [column.name or f"regressor{j}" for j, column in enumerate(columns)]


def specify(table: Table, options: Mapping[str, Any], among: int = 0) -> Specification:
    """Check the arguments against each other, and arrange the rows.

    If the rows are a sample, `among` is how many they stand for.
    """
    covariates, size = Covariates(table.columns["x"]), table.columns["x"][0].values.size
    weight, used = read_weights(table)
    family = parameters.read_family(options["family"], table.columns["y"])
    known = all_known(table, family, used)
    ys, bounds = read_response(table, family, known)
    likelihood = parameters.read_likelihood(family, options["link"], known, bounds)
    degrees = parameters.read_degrees(
        likelihood, options["degree"], options["shared"], not covariates.continuous
    )
    regressors, offset, first = (
        table.matrix("regressors", size),
        table.values("offset"),
        likelihood.blocks[0],
    )
    if (len(regressors) or offset is not None) and degrees[0] < 0:
        raise ValueError(f"offset and regressors act on {first.name}, so it cannot be shared")
    if offset is not None and first.vector:
        raise ValueError(f"offset cannot be added to {first.name}, a vector; use regressors")
    if "Intercept" in [column.name for column in table.columns.get("regressors", [])]:
        raise ValueError(
            "regressors has a column named Intercept, but one is always added; drop it"
        )
    count = count_coefficients(
        max(len(covariates.continuous), 1), degrees, len(regressors), len(first.predictors)
    )
    if count > MAX_COEFFICIENTS:
        raise ValueError(
            f"Each target would have {count:,} coefficients, over the limit of {MAX_COEFFICIENTS}; "
            "lower the degree, or use fewer columns of x or regressors"
        )

    geometry, order = read_geometry(covariates, options, weight, used)
    geometry = replace(geometry, among=among) if among else geometry
    arranged = order if isinstance(used, slice) else used[order]
    data = [*ys, *(known[name] for name in likelihood.known), *bounds.values()]
    observations = Observations(
        likelihood,
        geometry,
        [column.take(arranged) if column.ndim else column for column in data],
        {} if offset is None else {0: offset[arranged]},
        regressors.take(arranged, axis=1),
        order,
    )
    smoothing, unknown = _smoothing(covariates, geometry, family, options)
    problem = Problem(
        observations,
        smoothing,
        degrees,
        prior=parameters.read_prior(likelihood, options["prior"]),
        penalty=parameters.read_penalty(family, options["penalty"], FIRST_PENALTY),
        exact=bool(options["exact"]),
    )
    return Specification(table, options, covariates, problem, unknown, used)


def _smoothing(
    covariates: Covariates, geometry: Geometry, family: Family, options: Mapping[str, Any]
) -> tuple[Smoothing, Open]:
    automatic = all(options[name] is None for name in ("span", "neighbors", "bandwidth"))
    return read_smoothing(covariates, geometry, options, FIRST_BORROW), Open(
        span=automatic and bool(covariates.continuous),
        scale=automatic
        and options["scale"] is True
        and len(geometry.columns) > 1
        and not geometry.sphere,
        borrow=options["borrow"] is None and bool(covariates.categorical),
        penalty=options["penalty"] is None and family.penalty is not None,
        narrowest=NARROWEST_POOLED if geometry.among else 0.0,
    )


def with_smoothing(specification: Specification, changes: Mapping[str, Any]) -> Specification:
    """Return the specification with another kernel or window size, on the same arranged rows."""
    options, problem = {**specification.options, **changes}, specification.problem
    smoothing, unknown = _smoothing(
        specification.covariates, problem.geometry, problem.likelihood.family, options
    )
    return replace(
        specification, options=options, problem=replace(problem, smoothing=smoothing), open=unknown
    )


def with_known(
    specification: Specification, values: Mapping[str, Any], common: Sequence[str]
) -> Specification:
    """Return the specification with more parameters known, and those in `common` not local."""
    table, options, problem = (
        specification.table,
        dict(specification.options),
        specification.problem,
    )
    names = problem.likelihood.family.by_name

    def kept(name: str, dropped: Collection[str]) -> bool:
        return choose(name, names, "parameter") not in dropped

    added = read_table(
        name_arguments(known=values), {}, size=specification.size, paired={"x": table.index}
    ).columns
    columns = {
        k: c
        for k, c in table.columns.items()
        if not k.startswith("known[") or kept(k[6:-1], values)
    }
    shared = [
        b.name
        for b in problem.likelihood.blocks
        if b.name in common or problem.degrees[b.predictors[0]] < 0
    ]
    options["shared"] = [name for name in shared if name not in values]
    for argument, dropped in (
        ("degree", [*values, *common]),
        ("link", values),
        ("prior", [*values, *common]),
    ):
        if isinstance(options[argument], Mapping):
            options[argument] = {k: v for k, v in options[argument].items() if kept(k, dropped)}
    return specify(replace(table, columns={**columns, **added}), options)


def read_weights(table: Table) -> tuple[Floats | None, Any]:
    """Return the positive weights, unless they are all equal, and the rows that have them."""
    weight = table.values("weights")
    if weight is None:
        return None, slice(None)
    refuse_rows(
        weight < 0, "weights", "negative value{s}", ", but they must be at least 0", table.rows
    )
    used = np.flatnonzero(weight / max(weight.max(), 1e-300) > 0)
    if not used.size:
        raise NoRowsError("weights are all zero; give at least one row a positive weight")
    return (weight[used] if np.ptp(weight[used]) else None), used


def all_known(table: Table, family: Family, used: Any) -> dict[str, Floats]:
    """Return the parameters that are given, that have defaults, or that y settles."""
    defaults = {p.name: p.default for p in family.parameters if p.default is not None}
    if family.from_data:
        y = table.columns["y"][0].values[used]
        defaults |= family.from_data(y[np.isfinite(y)])
    known = {name: np.array(value, float) for name, value in defaults.items()} | read_known(
        table, family
    )
    if needed := [p.name for p in family.parameters if p.link is None and p.name not in known]:
        raise ValueError(
            f"The {family.name} family needs {needed[0]}; pass known={{{needed[0]!r}: ...}}"
        )
    return known
