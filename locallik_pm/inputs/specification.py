"""A model's arguments, and the problem that they state."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from locallik_pm.base.arrays import MAX_COEFFICIENTS, Floats, Ints
from locallik_pm.base.messages import choose, refuse_rows
from locallik_pm.families.family import Family
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.inputs import parameters
from locallik_pm.inputs.covariates import (
    Covariates,
    check_span,
    highest_powers,
    read_borrow,
    read_geometry,
    read_scale,
    read_sizes,
)
from locallik_pm.inputs.dependence import read_dependence
from locallik_pm.inputs.options import Options
from locallik_pm.inputs.response import read_known, read_response, refuse_beyond_ends
from locallik_pm.inputs.table import NoRowsError, Table, name_arguments, read_table
from locallik_pm.problems.local import shape_of
from locallik_pm.problems.observations import Observations
from locallik_pm.problems.problem import Statement
from locallik_pm.problems.terms import Given, Linear
from locallik_pm.smoothing import kernels
from locallik_pm.smoothing.weights import Weights
from locallik_pm.tuning.plan import Plan

NARROWEST_POOLED = 1e-3  # The least span that a stream's histogram has segments enough to judge.

# From so many columns and rows on, a forest predicts better than a kernel, and so is the default.
MANY_COLUMNS, FOREST_ROWS = 4, 50
MOST_COPIES = 10_000_000  # Enough to place a family's knots.
MOST_COUNTED = 2**53  # Whole numbers are exact up to here.


@dataclass(frozen=True, eq=False)
class Specification:
    """What the user gave, and what it means.

    Attributes
    ----------
    table : Table
    options : Options
    covariates : Covariates
    statement : Statement
    plan : Plan
    used : ndarray or slice
        The table's rows of positive weight, which are the statement's rows.
    """

    table: Table
    options: Options
    covariates: Covariates
    statement: Statement
    plan: Plan
    used: Any

    def anew(self, table: Table, options: Options) -> "Specification":
        """Read other arguments of the same kind."""
        return specify(table, options)

    @property
    def size(self) -> int:
        """The number of rows in the table."""
        return self.covariates.columns[0].values.size

    @property
    def rows(self) -> Ints:
        """Where the statement's rows stand in the user's data."""
        return (np.arange(self.size) if self.table.rows is None else self.table.rows)[self.used]

    @property
    def likelihood(self) -> Likelihood:
        """The family and its links."""
        return self.statement.likelihood

    @property
    def unshared(self) -> dict[str, int]:
        """The first predictor of each estimated parameter that the user did not share."""
        first = {block.name: block.predictors[0] for block in self.likelihood.blocks}
        return {name: j for name, j in first.items() if j in self.plan.degrees}

    @property
    def regressors(self) -> list[str]:
        """The regressors' names."""
        return self.table.regressors


def read_rows(
    table: Table, options: Options, weights: Weights | None = None
) -> tuple[Observations, Any]:
    """Return the rows of positive weight under their likelihood, and an index of them."""
    own_weights, used = read_weights(table)
    family = parameters.read_family(options.family, table.columns["y"])
    known = all_known(table, family, used)
    ys, bounds = read_response(table, family, known)
    likelihood = parameters.read_likelihood(family, options.link, known, bounds)
    refuse_beyond_ends(likelihood, ys[0], known, bounds, table.rows)
    data = [*ys, *(known[name] for name in likelihood.known), *bounds.values()]
    data = [column[used] if column.ndim else column for column in data]
    regressors = table.matrix("regressors", table.columns["x"][0].values.size)[:, used]
    return Observations(likelihood, data, regressors, weights or own_weights), used


def read_kernel(kernel: Any) -> Any:
    """Return a kernel's own name, or the user's function."""
    if kernel is None or callable(kernel):
        return kernel or kernels.NAMES[0]
    return choose(kernel, [*kernels.NAMES, "forest"], "kernel")


def _wants_forest(covariates: Covariates, statement: Statement, options: Options) -> bool:
    """Tell whether a forest was asked for, or is the default. Raise if it cannot be had."""
    geometry, likelihood = statement.geometry, statement.likelihood
    obstacles = {
        "span": options.span is not None,
        "bandwidth": options.bandwidth is not None,
        "adaptive": options.adaptive,
        "period": geometry.period.any(),
        "distance": geometry.sphere,
        "borrow": options.borrow is not None,
        "scale": options.scale is not True,
        "a shared regressor": len(statement.varying) < len(statement.rows.held.regressors),
        "log_spline": likelihood.family.penalty,
    }
    found = [name for name, is_there in obstacles.items() if is_there]
    if options.kernel is None:
        is_plain = not (found or options.neighbors or statement.varying or statement.prior)
        is_wide = len(covariates.columns) >= MANY_COLUMNS and geometry.size >= FOREST_ROWS
        # Parameters that mean little apart would all have to share one forest.
        is_plain = is_plain and likelihood.links is not None and not likelihood.swap
        return bool(is_plain and is_wide and options.degree is None)
    if read_kernel(options.kernel) == "forest" and found:
        raise ValueError(
            f'kernel="forest" learns its own windows, so it cannot be combined with {found[0]}; '
            "leave one out. For the rows in each of its nodes, give neighbors"
        )
    return read_kernel(options.kernel) == "forest"


def specify(table: Table, options: Options, weights: Weights | None = None) -> Specification:
    """Check the arguments against each other. A part of a stream brings `weights` on its scale."""
    covariates, (rows, used) = Covariates(table.columns["x"]), read_rows(table, options, weights)
    likelihood, family, weights = rows.likelihood, rows.likelihood.family, rows.weights
    constant = not covariates.continuous
    shared, linear = parameters.split_shared(options.shared, family, table.regressors)
    degrees = parameters.read_degrees(likelihood, options.degree, shared, constant)

    terms: list[Any] = [
        Linear(0, r, float(np.average(rows.regressors[r], weights=weights.each))) for r in linear
    ]
    if (offset := table.values("offset")) is not None:
        terms.append(Given(0, offset[used]))
    geometry = read_geometry(covariates, options, weights, used)
    prior = parameters.read_prior(likelihood, options.prior)
    dependence = read_dependence(table, covariates, options.serial, used, geometry)
    statement = Statement(rows, geometry, tuple(terms), prior, bool(options.exact), dependence)
    plan = _read_plan(covariates, statement, degrees, options)
    _check_predictors(table, likelihood, plan, len(covariates.continuous_names), linear)
    return Specification(table, options, covariates, statement, plan, used)


def _check_predictors(
    table: Table, likelihood: Likelihood, plan: Plan, columns: int, linear: list[int]
) -> None:
    first, regressors = likelihood.blocks[0], table.columns.get("regressors", [])
    if (regressors or "offset" in table.columns) and 0 not in plan.degrees:
        raise ValueError(f"offset and regressors act on {first.name}, so it cannot be shared")
    if "offset" in table.columns and first.vector:
        raise ValueError(f"offset cannot be added to {first.name}, a vector; use regressors")
    if linear and first.vector:
        raise ValueError(f"shared cannot name a regressor of {first.name}, a vector; let it vary")
    if "Intercept" in [column.name for column in regressors]:
        raise ValueError(
            "regressors has a column named Intercept, but one is always added; drop it"
        )
    shape = shape_of(likelihood, columns, len(regressors) - len(linear), plan.degrees)
    if (count := shape._replace(separate=plan.forest).size) > MAX_COEFFICIENTS:
        raise ValueError(
            f"Each target would have {count:,} coefficients, over the limit of {MAX_COEFFICIENTS}; "
            "lower the degree, or use fewer columns of x or regressors"
        )


def _read_plan(
    covariates: Covariates, statement: Statement, degrees: Any, options: Options
) -> Plan:
    geometry, forest = statement.geometry, _wants_forest(covariates, statement, options)
    span, neighbors, bandwidth = read_sizes(covariates, geometry, options)
    flat_columns = len(geometry.columns) > 1 and not geometry.sphere
    likelihood, weights = statement.likelihood, geometry.weights
    streamed = weights.mass is not None and weights.counts is None  # A sample stands for more rows.
    open_degrees = parameters.open_degrees(likelihood, options.degree)
    automatic, check = not (span or neighbors or bandwidth), partial(check_span, weights.count)
    return Plan(
        degrees,
        kernels.NAMES[0] if forest else read_kernel(options.kernel),
        span,
        neighbors,
        bandwidth,
        scale=read_scale(covariates, geometry, options),
        learn_scale=options.scale is True and flat_columns and automatic,
        borrow=read_borrow(covariates, options.borrow),
        penalty=parameters.read_penalty(likelihood.family, options.penalty),
        adaptive=bool(options.adaptive),
        narrowest=NARROWEST_POOLED * streamed,
        open_degrees=open_degrees,
        spans=parameters.read_spans(likelihood, options.span, degrees, check),
        powers=highest_powers(geometry)
        if 0 in open_degrees and (flat_columns or automatic)
        else (),
        plain=streamed,
        forest=forest,
    )


def with_smoothing(specification: Specification, changes: Mapping[str, Any]) -> Specification:
    """Return the specification with another kernel or window size, and the same statement."""
    options, degrees = replace(specification.options, **changes), specification.plan.degrees
    plan = _read_plan(specification.covariates, specification.statement, degrees, options)
    return replace(specification, options=options, plan=plan)


def with_known(specification: Specification, values: Mapping[str, Any]) -> Specification:
    """Return the specification with more parameters known."""
    table, options = specification.table, specification.options
    likelihood = specification.likelihood

    def kept(name: str) -> bool:
        return choose(name, likelihood.family.by_name, "parameter") not in values

    def without(option: Any) -> Any:
        named = isinstance(option, Mapping)
        return {name: entry for name, entry in option.items() if kept(name)} if named else option

    arguments = name_arguments(known=values)
    added = read_table(arguments, {}, size=specification.size, paired={"x": table.index}).columns
    replaced = {f"known[{name}]" for name in table.known if not kept(name)}
    columns = {key: group for key, group in table.columns.items() if key not in replaced}
    shared = [b.name for b in likelihood.blocks if b.name not in {*specification.unshared, *values}]
    linear = (term for term in specification.statement.terms if isinstance(term, Linear))
    options = replace(
        options,
        shared=shared + [table.regressors[term.regressor] for term in linear],
        **{name: without(getattr(options, name)) for name in ("span", "degree", "link", "prior")},
    )
    return specification.anew(replace(table, columns={**columns, **added}), options)


def read_weights(table: Table) -> tuple[Weights, Any]:
    """Return the positive weights, of which the greatest is 1, and the rows that have them."""
    weight, counts = table.values("weights"), table.values("counts")
    size = table.columns["x"][0].values.size
    if weight is None and counts is None:
        return Weights(size), slice(None)
    weight = np.ones(size) if weight is None else weight
    refuse_rows(
        weight < 0, "weights", "negative value{s}", ", but they must be at least 0", table.rows
    )
    if counts is not None:
        bad = (counts < 0) | (counts % 1 != 0) | (counts > MOST_COUNTED / size)
        remedy = ", but they say how often each row was seen: 0, 1, 2, ...; for shares use weights"
        refuse_rows(bad, "counts", "negative, fractional or huge value{s}", remedy, table.rows)
        weight = weight * (counts > 0)
    if not weight.any():
        name = "weights" if counts is None or counts.any() else "counts"
        raise NoRowsError(f"{name} are all zero; give at least one row a positive weight")
    weight = weight / weight.max()
    used = np.flatnonzero(weight)
    if counts is None or (counts[used] == 1).all():
        return Weights(used.size, weight[used] if np.ptp(weight[used]) else None), used
    return Weights.counted(weight[used], counts[used]), used


def all_known(table: Table, family: Family, used: Any) -> dict[str, Floats]:
    """Return the parameters that are given, that have defaults, or that y settles."""
    defaults = {p.name: p.default for p in family.parameters if p.default is not None}
    if family.from_data:
        y = table.columns["y"][0].values[used]
        if (counts := table.values("counts")) is not None:
            y = y.repeat(np.ceil(counts[used] / max(counts.sum() / MOST_COPIES, 1)).astype(int))
        defaults |= family.from_data(y[np.isfinite(y)])
    known = {name: np.array(value, float) for name, value in defaults.items()} | read_known(
        table, family
    )
    if needed := [p.name for p in family.parameters if p.link is None and p.name not in known]:
        raise ValueError(
            f"The {family.name} family needs {needed[0]}; pass known={{{needed[0]!r}: ...}}"
        )
    return known
