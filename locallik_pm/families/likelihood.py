"""One row's log-likelihood as a function of the polynomials' values.

This graph is the single definition that the PyMC term, the engine and predictions all use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import equal_computations

from locallik_pm.base.arrays import Floats, Mask
from locallik_pm.families import functions
from locallik_pm.families.family import LATER_NATURAL, Family, NaturalForm
from locallik_pm.families.links import Link
from locallik_pm.families.support import REALS, Interval
from locallik_pm.families.symmetry import Swap, find_swap
from locallik_pm.graphs import algebra
from locallik_pm.graphs.evaluate import ArrayFunction
from locallik_pm.graphs.lowering import RowFunction
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.scalarize import flatten, scalarize

MAX_PREDICTORS = 30
Y_PROBES, KNOWN_PROBE = np.array([0.0, 1.0, 3.0]), 7.0  # Values that have no symmetry themselves.


class Block(NamedTuple):
    """The polynomials of one estimated parameter."""

    name: str
    predictors: range
    vector: bool
    degree: int
    link: str
    unit_free: bool = False
    period: float | None = None


class Rows(NamedTuple):
    """The compiled value, score and Hessian of a row, and the data columns that they read."""

    function: RowFunction
    prepare: ArrayFunction


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A family with its links. Data are inputs of the graph, so it compiles once for all of them.

    Attributes
    ----------
    family : Family
    links : tuple of Link, or None
        One for each parameter that is not known; None for the natural parameters.
    known : tuple of str
    bounds : tuple of str
        The columns for censoring and truncation that the data have. A row lies in (low, high]
        unless it is exact, and was seen only because it lay in (start, end].
    """

    family: Family
    links: tuple[Link, ...] | None
    known: tuple[str, ...]
    bounds: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # Make the inputs now: threads that each made their own would build graphs that do not meet.
        _ = self.eta, self.data

    def __reduce__(self) -> tuple[Any, ...]:
        return likelihood_for, (self.family, self.links, self.known, self.bounds)

    @cached_property
    def form(self) -> NaturalForm | None:
        """The natural form that fits the known parameters best."""
        matching = (form for form in self.family.natural if form.known == self.known)
        return next(matching, self.family.natural[0] if self.family.natural else None)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """The estimated parameters, in order."""
        free = [p for p in self.family.parameters if p.name not in self.known]
        blocks, start = [], 0
        for position, parameter in enumerate(free):
            stop = start + (parameter.size or 1)
            block = Block(
                parameter.name,
                range(start, stop),
                bool(parameter.size),
                parameter.degree,
                "natural",
            )
            if self.links:
                link = self.links[position]
                unit_free = link.unit_free or parameter.period is not None
                block = block._replace(link=link.name, unit_free=unit_free, period=parameter.period)
            elif position and self.form:
                block = block._replace(degree=free[0].degree if self.form.alike else LATER_NATURAL)
            blocks.append(block)
            start = stop
        return tuple(blocks)

    @cached_property
    def unit_free(self) -> Mask:
        """For each predictor, whether it is a pure number, as a logarithm is."""
        return np.array([block.unit_free for block in self.blocks for _ in block.predictors])

    @cached_property
    def _extremes(self) -> Floats:
        ends = np.tile([[-np.inf], [np.inf]], len(self.eta))
        for block, link in zip(self.blocks, self.links or (), strict=False):
            parameter = self.family.by_name[block.name]
            if link.forward and link.name == getattr(parameter.link, "name", None):
                for side, end in enumerate((parameter.floor, parameter.limit)):
                    ends[side, block.predictors] = link.forward(end) if np.isfinite(end) else end
        return ends

    @property
    def limits(self) -> Floats:
        """For each predictor, the value that stands for an extreme shape, if it has one."""
        return self._extremes[1]

    @property
    def floors(self) -> Floats:
        """The same at the lower extreme."""
        return self._extremes[0]

    def to_limit(self, values: Floats, owners: Any) -> Floats:
        """Return the move from some predictors' values to the nearer extreme, which is never 0."""
        up, down = self.limits[owners] - values, values - self.floors[owners]
        return np.where(down < up, -1.0, 1.0) * np.minimum(up, down).clip(np.finfo(float).tiny)

    @cached_property
    def eta(self) -> list[Tensor]:
        """The polynomials' values."""
        return algebra.scalars(self.blocks[-1].predictors.stop)

    @cached_property
    def given(self) -> list[Tensor]:
        """The known parameters."""
        return algebra.scalars(len(self.known))

    @cached_property
    def y(self) -> Any:
        """The response: a scalar, or a list of them."""
        return algebra.scalars(self.family.width) if self.family.width else pt.dscalar()

    @cached_property
    def _bounds(self) -> dict[str, Tensor]:
        return {name: pt.dscalar() for name in self.bounds}

    @cached_property
    def data(self) -> list[Tensor]:
        """A row's data: the response, the known parameters, then the bounds."""
        return [*functions.flat([self.y]), *self.given, *self._bounds.values()]

    @cached_property
    def values(self) -> list[Any]:
        """All the parameters, as the family's functions take them."""
        if self.links is None:
            assert self.form is not None
            return list(self.form.back(*self.eta, *self.given))
        values = dict(zip(self.known, self.given, strict=True))
        for block, link in zip(self.blocks, self.links, strict=True):
            eta = [self.eta[j] for j in block.predictors]
            values[block.name] = link.inverse(eta if block.vector else eta[0])
        listed, family = [values[name] for name in self.family.by_name], self.family
        usual = self.links == tuple(parameter.link for parameter in family.parameters)
        return list(family.centred(*listed)) if family.centred and usual else listed

    @cached_property
    def conditions(self) -> list[Tensor]:
        """What the polynomials must satisfy for the parameters to be valid."""
        family = self.family
        values = dict(zip(family.by_name, self.values, strict=True))
        tests = [family.valid(*self.values)] if family.valid else []
        for position, block in enumerate(self.blocks):
            domain, value = family.by_name[block.name].values, values[block.name]
            onto = self.links[position].onto if self.links else REALS
            if block.vector and family.width and self.links is None:
                tests += [abs(entry) < np.inf for entry in value]
            same = self.links is None and self._is_default_inverse(block)
            if not same and (onto.lower < domain.lower or onto.upper > domain.ends({})[1]):
                tests.append(domain.contains(value, {}))
        return tests

    @cached_property
    def ends(self) -> list[Tensor]:
        """The least and greatest y."""
        return algebra.simplify(
            [scalarize(end) for end in functions.ends(self.family, self.values)]
        )

    @cached_property
    def is_constrained(self) -> bool:
        """Whether some values of the predictors are invalid, or leave a row outside the support."""
        moving = self.family.ends and any(algebra.depends(end, self.eta) for end in self.ends)
        return bool(self.conditions or moving)

    @cached_property
    def swap(self) -> Swap:
        """For a mixture, each predictor's partner and sign when the labels are exchanged."""
        if not (self.family.rugged and self.links) or self.bounds or self.family.width:
            return ()
        links = [
            link
            for block, link in zip(self.blocks, self.links, strict=True)
            for _ in block.predictors
        ]
        support, known = self.family.support, [KNOWN_PROBE] * len(self.known)
        y = (
            support.from_line(Y_PROBES - 1.3)
            if isinstance(support, Interval)
            else support.inner_point + Y_PROBES
        )
        return find_swap(lambda eta: self.log_likelihood(*eta, y[:, None], *known)[0], links)

    def _is_default_inverse(self, block: Block) -> bool:
        """Tell whether a natural parameter gives the default link, as the Poisson's does."""
        link = self.family.by_name[block.name].link
        value = self.values[list(self.family.by_name).index(block.name)]
        if block.vector or link is None:
            return False
        return bool(equal_computations([value], [link.inverse(self.eta[block.predictors[0]])]))

    @cached_property
    def reported(self) -> dict[str, Any]:
        """The parameters as results show them."""
        pairs = zip(self.family.parameters, self.values, strict=True)
        return {p.name: p.report(value) if p.report else value for p, value in pairs}

    @cached_property
    def _unguarded(self) -> Tensor:
        family, bounds, values = self.family, self._bounds, self.values
        value = family.logp(self.y, *values)
        if "exact" in bounds:
            within = functions.log_mass(family, bounds.get("low"), bounds.get("high"), values)
            value = pt.switch(bounds["exact"] > 0, value, 0.0) + within
        if "start" in bounds or "end" in bounds:
            value -= functions.log_mass(family, bounds.get("start"), bounds.get("end"), values)
        return scalarize(value)

    def _guarded(self, value: Tensor) -> Tensor:
        if self.conditions:
            value = scalarize(pt.switch(reduce(pt.and_, self.conditions), value, -np.inf))
        return algebra.simplify([value])[0]

    @cached_property
    def logp(self) -> Tensor:
        """A row's log-likelihood, which is -inf where the parameters are not valid."""
        return self._guarded(self._unguarded)

    @cached_property
    def rows(self) -> Rows:
        """What the engine calls."""
        outputs, columns = self._row_graphs
        return Rows(RowFunction([*self.eta, *columns], outputs), ArrayFunction(self.data, columns))

    @cached_property
    def _row_graphs(self) -> tuple[list[Tensor], list[Tensor]]:
        value = self._guarded(algebra.split_terms(self._unguarded, self.eta)[0])
        outputs = algebra.derivatives(value, self.eta)
        return outputs, algebra.data_inputs(outputs, self.eta)

    @cached_property
    def _partial_rows(self) -> dict[tuple[int, ...], RowFunction]:
        return {}

    def rows_in(self, free: tuple[int, ...]) -> RowFunction:
        """Return the function of `rows`, less any work that the `free` predictors do not need."""
        # An exponential family's one or two parameters cost little more together than apart.
        if len(self.blocks) < (3 if self.form else 2) or len(free) > 1:
            return self.rows.function
        if free not in self._partial_rows:
            (value, *derivatives), columns = self._row_graphs
            count, zero = len(self.eta), pt.constant(0.0, dtype="float64")
            cells = [(a, a) for a in range(count)] + [
                (a, b) for a in range(count) for b in range(a + 1)
            ]
            kept = [
                d if {*cell} <= {*free} else zero
                for d, cell in zip(derivatives, cells, strict=True)
            ]
            value = algebra.split_terms(value, [self.eta[j] for j in free])[0]
            self._partial_rows[free] = RowFunction([*self.eta, *columns], [value, *kept])
        return self._partial_rows[free]

    @cached_property
    def constant(self) -> ArrayFunction:
        """From a row's data to the terms that `rows` leaves out, as they move no maximum."""
        return ArrayFunction(self.data, algebra.split_terms(self._unguarded, self.eta)[1:])

    @cached_property
    def log_likelihood(self) -> ArrayFunction:
        """From (eta, data) to each row's log-likelihood."""
        return ArrayFunction([*self.eta, *self.data], [self.logp])

    @cached_property
    def is_valid(self) -> Tensor:
        """1 where the predictors give finite and valid parameters, and otherwise 0."""
        scalar = [value for value in self.values if not isinstance(value, list)]
        finite = [abs(value) < np.inf for value in scalar]
        tests = reduce(pt.and_, [*self.conditions, *finite], pt.as_tensor(np.True_))
        return scalarize(tests, failed=0.0)

    @cached_property
    def _validity(self) -> ArrayFunction:
        return ArrayFunction([*self.eta, *self.given], [self.is_valid])

    def valid(self, eta: Any, known: Sequence[Any]) -> Any:
        """Tell where the predictors, shaped (predictor, ...), give finite and valid parameters."""
        return self._validity(*eta, *known)[0] > 0

    def function(self, outputs: Sequence[Any], *extra: Tensor) -> ArrayFunction:
        """Return graphs of the parameters as a function of (eta, known, extra)."""
        graphs = algebra.simplify(flatten([pt.as_tensor(cell) for cell in functions.flat(outputs)]))
        return ArrayFunction([*self.eta, *self.given, *extra], graphs)


@lru_cache(maxsize=256)
def likelihood_for(
    family: Family, links: tuple[Link, ...] | None, known: tuple[str, ...], bounds: tuple[str, ...]
) -> Likelihood:
    """Return the one `Likelihood` with these parts, and so whatever it has compiled."""
    return Likelihood(family, links, known, bounds)
