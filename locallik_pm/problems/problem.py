"""A whole problem: rows in one neutral order, and the terms that sum to their predictors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.base.pickling import FromFields
from locallik_pm.families.likelihood import Block, Likelihood
from locallik_pm.families.prior import Prior
from locallik_pm.problems.dependence import Correlation, Correlations, Dependence
from locallik_pm.problems.local import Arranged, LocalProblem, shape_of
from locallik_pm.problems.observations import Observations, Rows
from locallik_pm.problems.terms import Constant, Given, Linear, Local, Shared, Term
from locallik_pm.smoothing.basis import Basis, make_basis, to_predictors
from locallik_pm.smoothing.geometry import Geometry
from locallik_pm.smoothing.weights import Weights


@dataclass(frozen=True, eq=False)
class Statement(FromFields):
    """All of a problem that no search can change.

    Attributes
    ----------
    rows : Rows
        In the neutral order, which is the user's.
    geometry : Geometry
        Where those in memory lie, in an order of its own.
    terms : tuple
        The linear and given ones.
    prior : Prior, optional
    exact : bool
        Whether to fit every target, however many there are.
    dependence : Dependence, optional
        Where rows may be correlated.
    """

    rows: Rows
    geometry: Geometry
    terms: tuple[Linear | Given, ...] = ()
    prior: Prior | None = None
    exact: bool = False
    dependence: Dependence | None = None

    @property
    def likelihood(self) -> Likelihood:
        """The family and its links."""
        return self.rows.held.likelihood

    @property
    def stream(self) -> Any:
        """The rows, if only a sample of them is in memory."""
        return None if self.rows is self.rows.held else self.rows

    @cached_property
    def varying(self) -> list[int]:
        """The regressors whose coefficients are local."""
        linear = {term.regressor for term in self.terms if isinstance(term, Linear)}
        return [r for r in range(len(self.rows.held.regressors)) if r not in linear]

    @cached_property
    def offsets(self) -> dict[int, Floats]:
        """The given terms, by predictor."""
        return {term.predictor: term.values for term in self.terms if isinstance(term, Given)}

    def shifted(self, offsets: Mapping[int, Floats]) -> "Statement":
        """Return the statement with more added to some predictors."""
        total = self.offsets | {j: self.offsets.get(j, 0.0) + own for j, own in offsets.items()}
        linear = (term for term in self.terms if isinstance(term, Linear))
        return replace(self, terms=(*linear, *(Given(*entry) for entry in total.items())))

    @cached_property
    def arranged(self) -> Arranged:
        """The rows, the varying regressors and the given terms, in the geometry's order."""
        order, held = self.geometry.order, self.rows.held
        offsets = {j: values[order] for j, values in self.offsets.items()}
        if len(self.varying) < len(held.regressors):
            held = replace(held, regressors=held.regressors[self.varying])
        dependence = self.dependence and self.dependence.take(order)
        return Arranged(held.take(order, self.geometry.weights), self.geometry, offsets, dependence)

    def take(self, rows: Ints, weights: Weights) -> "Statement":
        """Return the statement of the listed rows, with these weights."""
        own = self.geometry
        columns, codes = (own.restore(values)[:, rows] for values in (own.columns, own.codes))
        geometry = Geometry.arrange(columns, codes, own.period, own.ordered, own.sphere, weights)
        terms = (
            replace(t, values=t.values[rows]) if isinstance(t, Given) else t for t in self.terms
        )
        held = self.rows.held.take(rows, weights)
        dependence = self.dependence and self.dependence.take(rows)
        return replace(self, rows=held, geometry=geometry, terms=(*terms,), dependence=dependence)


class Choices(NamedTuple):
    """The fields of a `Problem` that a search and backfitting settle."""

    local: tuple[Local, ...]
    shared: Shared | None = None
    at_rows: Mapping[int, Floats] = {}
    drifts: Mapping[int, Floats] = {}
    correlations: Mapping[int, Correlation] = {}


@dataclass(frozen=True, eq=False)
class Problem(FromFields):
    """Everything that defines the fit at any target.

    At a target, θ stands for some of the local coefficients and then all the shared values.

    Attributes
    ----------
    statement : Statement
    local : tuple of Local
        The first has the first estimated parameter that is not shared. A predictor that is in
        none has a constant term.
    shared : Shared, optional
        Set once the constant and linear terms have been estimated.
    at_rows : mapping
        Where there are several local terms, each one's values at the rows, by predictor. They are
        the others' offsets.
    drifts : mapping
        For a predictor that we left constant, the slope in each column that the rows hint at.
    correlations : mapping
        Of the rows' scores, by predictor.
    """

    statement: Statement
    local: tuple[Local, ...]
    shared: Shared | None = None
    at_rows: Mapping[int, Floats] = field(default_factory=dict)
    drifts: Mapping[int, Floats] = field(default_factory=dict)
    correlations: Correlations = field(default_factory=dict)

    @property
    def choices(self) -> Choices:
        """The fields that a statement lacks."""
        return Choices(self.local, self.shared, self.at_rows, self.drifts, self.correlations)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """All the terms."""
        constants = (Constant(j) for j in range(len(self.likelihood.eta)) if j not in self.degrees)
        return (*self.local, *constants, *self.statement.terms)

    @property
    def observations(self) -> Observations:
        """The rows in memory, in the neutral order."""
        return self.statement.rows.held

    @property
    def likelihood(self) -> Likelihood:
        """The family and its links."""
        return self.statement.likelihood

    @property
    def geometry(self) -> Geometry:
        """Where the rows lie."""
        return self.statement.geometry

    @property
    def units(self) -> Ints | None:
        """Labels that split the rows into nearly independent sets, unless each row is one."""
        if (dependence := self.statement.dependence) is None:
            return None
        return dependence.units(
            max(self.correlations.values(), key=lambda c: c.decay, default=None)
        )

    @cached_property
    def degrees(self) -> dict[int, int]:
        """The degree of each predictor that has a local term."""
        return {j: d for t in self.local for j, d in zip(t.predictors, t.degrees, strict=True)}

    @property
    def local_blocks(self) -> list[Block]:
        """The parameters that have a local term."""
        return [block for block in self.likelihood.blocks if block.predictors[0] in self.degrees]

    def extrapolated(self, points: Floats, further: Any = ()) -> Mask:
        """Tell which points lie outside the rows, or in a gap. A line may have `further` rows."""
        return self.geometry.extrapolated(points, further)

    def term_of(self, predictor: int) -> Local | None:
        """Return a predictor's local term, if it has one."""
        return next((term for term in self.local if predictor in term.predictors), None)

    @cached_property
    def shared_terms(self) -> list[Constant | Linear]:
        """The term of each shared value: the constants, then the linear ones."""
        return [term for term in self.terms if isinstance(term, Constant | Linear)]

    @cached_property
    def shared_owners(self) -> list[int]:
        """The predictor of each shared value."""
        return [term.predictor for term in self.shared_terms]

    @cached_property
    def constants(self) -> list[int]:
        """The predictors that have one value for all x."""
        return [term.predictor for term in self.terms if isinstance(term, Constant)]

    @cached_property
    def fixed(self) -> dict[int, float]:
        """Their values, once they have been estimated."""
        return dict(zip(self.constants, self.shared.values if self.shared else (), strict=False))

    def shared_part(self, values: Any, regressors: Any) -> dict[int, Any]:
        """Return what shared values add to each predictor. Without regressors, those are 0."""
        added: dict[int, Any] = {}
        for term, value in zip(self.shared_terms, values, strict=True):
            if isinstance(term, Linear):
                value = value * (
                    (0.0 if regressors is None else regressors[term.regressor]) - term.centre
                )
            added[term.predictor] = added.get(term.predictor, 0.0) + value
        return added

    def part(self, k: int) -> LocalProblem:
        """Return the problem of the k-th local term, with the other terms as offsets."""
        given, term = self.statement, self.local[k]
        added = {j: values for j, values in self.at_rows.items() if j not in term.predictors}
        if self.shared and len(self.shared_terms) > len(self.constants):
            added[0] = (
                added.get(0, 0.0)
                + self.shared_part(self.shared.values, self.observations.regressors)[0]
            )
        rows = given.arranged
        if added:
            offsets = {
                j: v[self.geometry.order] + rows.offsets.get(j, 0.0) for j, v in added.items()
            }
            rows = replace(rows, offsets={**rows.offsets, **offsets})
        if given.varying and 0 not in term.predictors:
            plain = replace(rows.observations, regressors=rows.observations.regressors[:0])
            rows = replace(rows, observations=plain)
        return LocalProblem(
            rows, term, self.fixed, given.prior, given.exact, given.stream, self.correlations
        )

    @cached_property
    def parts(self) -> list[LocalProblem]:
        """The problem of each local term."""
        return [self.part(k) for k in range(len(self.local))]

    def with_term(self, k: int = 0, **changes: Any) -> "Problem":
        """Return the problem with other fields in one of its local terms."""
        local = (replace(term, **changes) if j == k else term for j, term in enumerate(self.local))
        return replace(self, local=tuple(local))

    @cached_property
    def basis(self) -> Basis:
        """What each local coefficient multiplies."""
        columns, regressors = len(self.geometry.columns), len(self.statement.varying)
        first = self.local[0]
        shape = shape_of(self.likelihood, columns, regressors, self.degrees, first.powers)
        return make_basis(shape._replace(separate=bool(first.smoothing.forest)))

    @cached_property
    def places(self) -> list[Ints]:
        """Where each local term's coefficients stand among them all."""
        return [np.flatnonzero([j in t.predictors for j in self.basis.owner]) for t in self.local]

    @cached_property
    def levels(self) -> Ints:
        """The coefficients that give the predictors at the target itself."""
        return np.flatnonzero(self.basis.parent < 0)

    def owners(self, chosen: Ints) -> Ints:
        """Return the predictor of each entry of θ."""
        return np.array([*self.basis.owner[chosen], *self.shared_owners])

    def regressors_of(self, chosen: Ints) -> Ints:
        """Return the regressor of each entry of θ, by its position among all; -1 for none."""
        varying = np.array([*self.statement.varying, -1])[self.basis.regressor[chosen]]
        return np.array([*varying, *(getattr(t, "regressor", -1) for t in self.shared_terms)])

    def from_theta(self, theta: Floats, chosen: Ints, regressors: Any = None) -> Floats:
        """Turn θ, shaped (..., entry), into predictors shaped (predictor, ...)."""
        entries = np.moveaxis(theta, -1, 0)
        levels = [entries[k] for k in np.searchsorted(chosen, self.levels)]
        varying = None if regressors is None else regressors[self.statement.varying]
        eta = to_predictors(self.basis, self.levels, levels, varying)
        for j, added in self.shared_part(entries[chosen.size :], regressors).items():
            eta[j] = eta[j] + added
        return np.array(np.broadcast_arrays(*eta) if len(eta) > 1 else eta)
