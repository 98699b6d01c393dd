"""A whole problem: rows in one neutral order, and the terms that sum to their predictors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.pickling import FromFields
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.families.prior import Prior
from locallik_pm.problems.local import Arranged, LocalProblem, shape_of
from locallik_pm.problems.observations import Observations, Rows
from locallik_pm.problems.terms import Constant, Given, Linear, Local, Shared, Term
from locallik_pm.smoothing.basis import Basis, make_basis, to_predictors
from locallik_pm.smoothing.geometry import Geometry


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
        The linear, constant and given ones.
    prior : Prior, optional
    exact : bool
        Whether to fit every target, however many there are.
    """

    rows: Rows
    geometry: Geometry
    terms: tuple[Linear | Constant | Given, ...] = ()
    prior: Prior | None = None
    exact: bool = False

    @property
    def likelihood(self) -> Likelihood:
        """The family and its links."""
        return self.rows.held.likelihood

    @property
    def stream(self) -> Any:
        """The rows, if only a sample of them is in memory."""
        return None if self.rows is self.rows.held else self.rows

    @cached_property
    def arranged(self) -> Arranged:
        """The rows and the given terms, in the geometry's order."""
        order = self.geometry.order
        offsets = {t.predictor: t.values[order] for t in self.terms if isinstance(t, Given)}
        return Arranged(self.rows.held.take(order, self.geometry.weights), self.geometry, offsets)


class Choices(NamedTuple):
    """What a search and the estimate of the shared values settle."""

    local: tuple[Local, ...]
    shared: Shared | None = None


@dataclass(frozen=True, eq=False)
class Problem(FromFields):
    """Everything that defines the fit at any target.

    At a target, θ stands for some of the local coefficients and then all the shared values.
    """

    statement: Statement
    local: tuple[Local, ...]
    shared: Shared | None = None

    @property
    def choices(self) -> Choices:
        """The fields that a statement lacks."""
        return Choices(self.local, self.shared)

    @property
    def terms(self) -> tuple[Term, ...]:
        """All the terms."""
        return (*self.local, *self.statement.terms)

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

    @cached_property
    def degrees(self) -> dict[int, int]:
        """The degree of each predictor that has a local term."""
        return {j: d for t in self.local for j, d in zip(t.predictors, t.degrees, strict=True)}

    @cached_property
    def shared_predictors(self) -> list[int]:
        """The predictor of each shared value."""
        return [term.predictor for term in self.terms if isinstance(term, Constant)]

    @cached_property
    def fixed(self) -> dict[int, float]:
        """The values of the constant terms, once they have been estimated."""
        values = self.shared.values if self.shared else ()
        return dict(zip(self.shared_predictors, values, strict=False))

    @cached_property
    def main(self) -> LocalProblem:
        """The problem of the first local term."""
        given = self.statement
        return LocalProblem(
            given.arranged, self.local[0], self.fixed, given.prior, given.exact, given.stream
        )

    def with_term(self, **changes: Any) -> "Problem":
        """Return the problem with other fields in its first local term."""
        return replace(self, local=(replace(self.local[0], **changes), *self.local[1:]))

    @cached_property
    def basis(self) -> Basis:
        """What each local coefficient multiplies."""
        columns, regressors = len(self.geometry.columns), len(self.observations.regressors)
        return make_basis(shape_of(self.likelihood, columns, regressors, self.degrees))

    @cached_property
    def levels(self) -> Ints:
        """The coefficients that give the predictors at the target itself."""
        return np.flatnonzero(self.basis.parent < 0)

    def owners(self, chosen: Ints) -> Ints:
        """Return the predictor of each entry of θ."""
        return np.array([*self.basis.owner[chosen], *self.shared_predictors])

    def from_theta(self, theta: Floats, chosen: Ints, regressors: Any = None) -> Floats:
        """Turn θ, shaped (..., entry), into predictors shaped (predictor, ...)."""
        entries = np.moveaxis(theta, -1, 0)
        levels = [entries[k] for k in np.searchsorted(chosen, self.levels)]
        eta = to_predictors(self.basis, self.levels, levels, regressors)
        for j, value in zip(self.shared_predictors, entries[chosen.size :], strict=True):
            eta[j] = eta[j] + value
        return np.array(np.broadcast_arrays(*eta))
