"""A fit under given conditions, as functions of its coefficients that results and bands share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from locallik_pm.base.arrays import LARGE_PIECE, Floats, Ints, Mask, check_size, in_pieces
from locallik_pm.base.messages import choose, refuse_rows, whole_number
from locallik_pm.base.status import OK, warn
from locallik_pm.families.distribution import Distribution, distribution_of
from locallik_pm.fitting.estimate import Estimate, estimate
from locallik_pm.inference.bands import Tangent
from locallik_pm.inputs.columns import read_columns, read_like
from locallik_pm.inputs.response import wrap_angles
from locallik_pm.inputs.specification import Specification
from locallik_pm.inputs.targets import Conditions, read_conditions
from locallik_pm.results.labels import Labels
from locallik_pm.results.state import State
from locallik_pm.smoothing.basis import to_predictors

OF_Y: dict[str, Callable[..., Floats]] = {
    "pdf": lambda d, state, y: np.exp(d.logpdf(state, y)),
    "logpdf": lambda d, state, y: d.logpdf(state, y),
    "cdf": lambda d, state, y: np.exp(d.tails(state, y[0])[0]),
    "survival": lambda d, state, y: np.exp(d.tails(state, y[0])[1]),
    "logsurvival": lambda d, state, y: d.tails(state, y[0])[1],
    "hazard": lambda d, state, y: np.exp(
        d.logpdf(state, y) - d.tails(state, d.family.before(y[0]))[1]
    ),
}
MOMENTS = {"mean": "mean", "var": "variance", "sd": "standard deviation"}
SUMMARIES = (*MOMENTS, *OF_Y, "ppf")


class Quantity(NamedTuple):
    """A function from θ, shaped (target, 1 or value, entry), to values shaped (target, value).

    θ holds the `chosen` coefficients, then the shared values. `axes` labels the values.
    """

    function: Callable[[Floats], Floats]
    chosen: Ints
    axes: dict[str, Any]
    stepped: bool = False  # Flat between jumps, as a quantile of counts is.
    period: float | None = None  # Of an angle.
    tangent: Tangent | None = None  # Where the function is costly, or has no slopes.
    log_density: Callable[[Floats], Floats] | None = None  # If it is a density, or this itself.
    moment: str | None = None  # Which of `MOMENTS` it is, since a heavy tail may have none.

    @property
    def width(self) -> int:
        """The number of values at a target."""
        return math.prod(map(len, self.axes.values()))


@dataclass(frozen=True, eq=False)
class View:
    """A model's estimate, with its labels and the conditions at its targets."""

    model: State
    estimate: Estimate
    labels: Labels
    conditions: Conditions

    @staticmethod
    def of(model: State, targets: Any, index: Any, arrays: Any, conditions: Conditions) -> "View":
        """Put a view together from the arrays of an `Estimate`."""
        labels = Labels(model.specification, targets, index=index)
        return View(model, Estimate(model.problem, **arrays), labels, conditions)

    @property
    def specification(self) -> Specification:
        """What the user gave."""
        return self.model.specification

    def in_memory(self, reason: str) -> "View":
        """Return the same view of a model whose rows are in memory."""
        model, labels = self.model.in_memory(reason), self.labels
        return View.of(model, labels.columns, labels.index, self.estimate.arrays, self.conditions)

    def under(self, given: dict[str, Any]) -> "View":
        """Return the view under further conditions, and warn of any that are not valid."""
        view = self.given(
            **{
                choose(k, ["regressors", "offset", "known"], "argument"): v
                for k, v in given.items()
            }
        )
        view.warn_if_invalid()
        return view

    def given(self, regressors: Any = None, offset: Any = None, known: Any = None) -> "View":
        """Return the view with these conditions in place of its own."""
        count, index = len(self.estimate.points), self.labels.index
        conditions = read_conditions(
            self.specification, count, index, self.conditions, regressors, offset, known
        )
        return self if conditions is self.conditions else replace(self, conditions=conditions)

    def for_derivative(self, name: str, order: Any) -> "View":
        """Return a view whose polynomial has that derivative, if we chose a lower degree."""
        plan, problem = self.specification.plan, self.estimate.problem
        j = next((b.predictors[0] for b in problem.likelihood.blocks if b.name == name), None)
        order = whole_number(order, "The order of a derivative", 1)
        if j is None or not (
            j in plan.open_degrees and problem.degrees.get(j, 0) < order <= plan.degrees.get(j, 0)
        ):
            return self
        model = self.model.with_degree(j, order)
        return replace(self, model=model, estimate=estimate(model.problem, self.estimate.points))

    def take(self, targets: Any) -> "View":
        """Return the view at some of the targets."""
        columns = [replace(c, values=c.values[targets]) for c in self.labels.columns]
        arrays = self.estimate.take(targets).arrays
        return View.of(self.model, columns, None, arrays, self.conditions.take(targets))

    @cached_property
    def varied(self) -> list[int]:
        """The columns of x in which the targets differ."""
        return [j for j, column in enumerate(self.labels.columns) if np.ptp(column.values)]

    @cached_property
    def distribution(self) -> Distribution:
        """The family's functions."""
        return distribution_of(self.estimate.problem.likelihood)

    @cached_property
    def known(self) -> dict[str, Floats]:
        """The known parameters at the targets; NaN for one that differs by row and is not given."""
        observations = self.estimate.problem.observations
        own = zip(observations.likelihood.known, observations.known, strict=True)
        return {name: np.array(np.nan) if c.ndim else c for name, c in own} | dict(
            self.conditions.known
        )

    def pieces(self, width: int) -> list[tuple[slice, "View"]]:
        """Split the targets, so that `width` working numbers for each stay within memory."""
        cuts = in_pieces(len(self.estimate.points), width, LARGE_PIECE)
        return [(cut, self.take(cut) if len(cuts) > 1 else self) for cut in cuts]

    def missing(self) -> str | None:
        """Return the argument that a prediction of y still needs, if any."""
        if self.specification.regressors and self.conditions.regressors is None:
            return "regressors=..."
        return next(
            (f"known={{{name!r}: ...}}" for name, c in self.known.items() if np.isnan(c).any()),
            None,
        )

    def require_conditions(self) -> None:
        """Raise unless the distribution of y is fully stated."""
        if needed := self.missing():
            raise ValueError(
                "The distribution of y depends on values that differ from row to row; "
                f"pass {needed} with those at the targets, as in fit.given({needed})"
            )

    @property
    def _may_leave_valid_set(self) -> bool:
        """Tell whether the conditions can make parameters invalid where the fit itself is not."""
        moved = self.conditions.offset is not None or bool(self.specification.regressors)
        return moved and bool(self.estimate.problem.likelihood.conditions)

    def _valid(self, eta: Any) -> Mask:
        observations = self.estimate.problem.observations
        return observations.likelihood.valid(eta, observations.typical_known)

    def warn_if_invalid(self) -> None:
        """Warn of targets that were fitted, but have no valid parameters under the conditions."""
        if self._may_leave_valid_set:
            lost = np.isnan(self.centre()[0][:, 0]) & ~self.failed
            if lost.any():
                warn(
                    f"{lost.sum()} targets have no valid parameters at these regressors and "
                    "offset, and hold NaN; give values like the data's, or use the default link"
                )

    @property
    def _regressors(self) -> Floats | None:
        return None if self.conditions.regressors is None else self.conditions.regressors[..., None]

    def state(self, theta: Floats, chosen: Ints) -> list[Floats]:
        """Return the predictors and known parameters for θ, shaped (target, any, entry)."""
        conditions = self.conditions
        eta = self.estimate.problem.from_theta(theta, chosen, self._regressors)
        if conditions.offset is not None:
            eta[0] += conditions.offset[:, None]
        if self._may_leave_valid_set:
            eta = np.where(self._valid(eta), eta, np.nan)
        return [*eta, *(c[:, None] if c.ndim else c for c in self.known.values())]

    def centre(self) -> list[Floats]:
        """Return the state at the estimate, shaped (target, 1)."""
        levels = self.estimate.problem.levels
        return self.state(self.estimate.theta(levels)[:, None], levels)

    def at_each(self, function: Callable[..., Floats], *values: Any) -> Floats:
        """Return a function of the state and of values that have an entry for each target."""
        return function([array[:, 0] if array.ndim else array for array in self.centre()], *values)

    def validity(self, chosen: Ints) -> Callable[[Floats], Mask] | None:
        """Return a test of θ, if some values of it are not valid."""
        likelihood = self.estimate.problem.likelihood
        if not likelihood.conditions:
            return None
        return lambda theta: self._valid(self.state(theta, chosen)[: len(likelihood.eta)])

    def at_estimate(self, quantity: Quantity) -> Floats:
        """Return a quantity's values."""
        with np.errstate(all="ignore"):
            return quantity.function(self.estimate.theta(quantity.chosen)[:, None])

    @property
    def failed(self) -> Mask:
        """Which targets have no estimate."""
        return self.estimate.status != OK

    def values(self, quantity: Quantity, name: str) -> Any:
        """Return them labelled."""
        values = self.at_estimate(quantity)
        self.warn_if_divergent(quantity, values)
        return self.labels.array(values, name, **quantity.axes)

    def warn_if_divergent(self, quantity: Quantity, values: Floats, where: str = "") -> None:
        """Say why a moment, shaped (target, value), is not finite at targets that were fitted."""
        if not quantity.moment:
            return
        lost = ~np.isfinite(values).all(axis=1) & ~self.failed & ~np.isnan(self.centre()[0][:, 0])
        if lost.any():
            family, is_mean = self.distribution.family, quantity.moment == "mean"
            needs = f" (it needs {family.heavy.in_words})" if family.heavy else ""
            warn(
                f"y has no finite {MOMENTS[quantity.moment]}{where} at {lost.sum()} of {lost.size} "
                f"targets, as the {family.name} family's tail is too heavy there"
                f"{needs.format(order=1 if is_mean else 2)}; use "
                + ("the median, ppf(0.5)" if is_mean else "the quartiles, ppf([0.25, 0.75])")
            )

    def _of_state(
        self, function: Callable[[list[Floats]], Floats], axes: dict[str, Any]
    ) -> Quantity:
        levels = self.estimate.problem.levels
        check_size(
            "The result",
            targets=len(self.estimate.points),
            values=math.prod(map(len, axes.values())),
        )
        return Quantity(lambda theta: function(self.state(theta, levels)), levels, axes)

    def parameter(self, name: str) -> Quantity:
        """Return a parameter."""
        axes, period = (
            self.labels.parameter_axes(name),
            self.distribution.family.by_name[name].period,
        )
        quantity = self._of_state(
            lambda state: _by_entry(self.distribution.parameter(name, state)), axes
        )
        return quantity._replace(period=period)

    def moment(self, what: str) -> Quantity:
        """Return one of `MOMENTS`."""
        self.require_conditions()
        axes, first = self.labels.response_axes(), self.distribution.family.parameters[0]

        def function(state: list[Floats]) -> Floats:
            values = _by_entry(self.distribution.moments(state)[what != "mean"])
            if what == "sd":  # Of angles it is Mardia's, that of a wrapped normal.
                return np.sqrt(-2 * np.log1p(-values) if first.period else values)
            return values

        period = first.period if what == "mean" else None
        return self._of_state(function, axes)._replace(period=period, moment=what)

    def of_y(self, what: str, y: Any) -> Quantity:
        """Return a function in `OF_Y` at some values of y."""
        self.require_conditions()
        own = self.specification.table.columns["y"]
        columns, _ = read_like(y, own, "y")
        for column in columns:
            refuse_rows(np.isnan(column.values), "y", "missing value{s}", "; remove them")
        ys = [wrap_angles(column.values, self.distribution.family) for column in columns]
        shown = own[0].coding.decode(columns[0].values) if len(own) == 1 else range(ys[0].size)
        asked, log_density = (
            self._of_state(partial(OF_Y[name], self.distribution, y=ys), {"y": shown})
            for name in (what, "logpdf")
        )
        if what in ("pdf", "logpdf"):
            return asked._replace(log_density=(log_density if what == "pdf" else asked).function)
        return asked

    def quantiles(self, q: Any) -> Quantity:
        """Return quantiles."""
        self.require_conditions()
        levels = np.concatenate([column.values for column in read_columns(q, "q", "number")[0]])
        refuse_rows(
            ~((levels >= 0) & (levels <= 1)), "q", "value{s} outside [0, 1]", "; give probabilities"
        )
        quantity = self._of_state(lambda state: self.distribution.ppf(state, levels), {"q": levels})
        family = self.distribution.family
        stepped = family.support.discrete or bool(family.atoms)
        if family.ppf and not stepped:
            return quantity

        def tangent(theta: Floats, side: int) -> tuple[Floats, Callable[[Floats], Floats]]:
            found, near = self.distribution.ppf_near(
                self.state(theta, quantity.chosen), levels, side
            )
            return found, lambda theta: near(self.state(theta, quantity.chosen))

        return quantity._replace(stepped=stepped, tangent=tangent)

    def effects(self, regressor: str | None = None) -> Quantity:
        """Return the first parameter's intercept and regressors' coefficients, or one of them."""
        problem, names = self.estimate.problem, self.labels.axes["regressor"]
        block, owners = problem.likelihood.blocks[0], problem.owners(problem.levels)
        entries = np.flatnonzero(np.isin(owners, block.predictors))
        entries = entries[
            np.lexsort((problem.regressors_of(problem.levels)[entries], owners[entries]))
        ]
        weights = np.eye(owners.size)[:, entries]
        if (
            0 in problem.degrees
        ):  # The intercept is at regressors of 0, not at the shared ones' centres.
            weights[:, 0] = problem.from_theta(np.eye(owners.size), problem.levels)[0]
        axes = self.labels.block_axes(block) | {"regressor": names}
        if regressor is not None:
            weights = weights[:, names.index(regressor) :: len(names)]
            axes = self.labels.block_axes(block)
        used = weights.any(axis=1)  # A scale that is missing leaves the effects as they are.
        return Quantity(
            lambda theta: _by_entry(np.moveaxis(theta[..., used] @ weights[used], -1, 0)),
            problem.levels,
            axes,
        )

    def derivative(self, name: str, wrt: str | None, order: Any) -> Quantity:
        """Return a derivative of a parameter along a column of x."""
        problem = self.estimate.problem
        names = self.specification.covariates.continuous_names
        basis, order = problem.basis, whole_number(order, "The order of a derivative", 1)
        if wrt is None and len(names) > 1:
            raise ValueError(f"x has several columns; choose one of {names} with wrt=")
        axis = 0 if wrt is None else names.index(choose(wrt, names, "column in wrt"))
        local = {b.name: problem.degrees.get(b.predictors[0], 0) for b in problem.likelihood.blocks}
        if (
            max(local.values()) if problem.likelihood.links is None else local.get(name, 0)
        ) < order:
            raise ValueError(
                f"A derivative of order {order} needs a local polynomial of that degree for "
                f"{name}; raise its degree"
            )
        power = basis.powers[:, axis]
        chosen = np.flatnonzero((power == basis.powers.sum(axis=1)) & (power <= order))
        varying = None if self._regressors is None else self._regressors[problem.statement.varying]
        term = np.argmax([np.isin(chosen, places) for places in problem.places], axis=0)
        radius = self.estimate.radius[:, term, axis].T[..., None]

        def function(theta: Floats) -> Floats:
            entries, rates = np.moveaxis(theta, -1, 0), []
            for k in range(1, order + 1):
                own = np.flatnonzero(power[chosen] == k)
                rates.append(
                    to_predictors(basis, chosen[own], entries[own] / radius[own] ** k, varying)
                )
            return _by_entry(self.distribution.slope(name, self.state(theta, chosen), rates))

        return Quantity(function, chosen, self.labels.parameter_axes(name))

    def knows(self, what: str) -> bool:
        """Tell whether a name is that of a parameter, or of a summary of y."""
        names = (*self.distribution.family.by_name, *SUMMARIES)
        return str(what).lower() in map(str.lower, names)

    def quantity(
        self, what: str, y: Any = None, q: Any = None, derivative: Any = 0, wrt: Any = None
    ) -> Quantity:
        """Return the quantity that `Fit.band` is asked for."""
        parameters, regressors = self.distribution.family.by_name, self.labels.axes["regressor"]
        valid = [*parameters, *SUMMARIES, "effects"]
        what = choose(what, valid + [name for name in regressors if name not in valid], "quantity")
        for argument, value, needed in (("y", y, what in OF_Y), ("q", q, what == "ppf")):
            if needed != (value is not None):
                raise ValueError(
                    f"A band on {what} {'needs' if needed else 'does not take'} {argument}="
                )
        if (derivative or wrt) and what not in parameters:
            raise ValueError(
                f"derivative and wrt apply to a parameter, one of {list(parameters)}, not to {what}"
            )
        if what in parameters:
            return (
                self.derivative(what, wrt, derivative or 1)
                if derivative or wrt
                else self.parameter(what)
            )
        if what in OF_Y:
            return self.of_y(what, y)
        if what in MOMENTS:
            return self.moment(what)
        return (
            self.quantiles(q)
            if what == "ppf"
            else self.effects(None if what == "effects" else what)
        )


def _by_entry(values: Floats) -> Floats:
    """From (entry, target, 1 or entry) to (target, entry): each entry at its own θ."""
    return values[..., 0].T if values.shape[2] == 1 else np.einsum("ete->te", values)
