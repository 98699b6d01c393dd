"""One local term as the engine takes it: its rows in its own order, and all else as offsets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, thinned
from locallik_pm.base.pickling import FromFields
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.families.prior import Prior
from locallik_pm.problems.dependence import Correlations, Dependence
from locallik_pm.problems.observations import Observations, Rows
from locallik_pm.problems.terms import Local
from locallik_pm.smoothing.basis import Basis, Shape, make_basis, to_predictors
from locallik_pm.smoothing.geometry import Geometry, Smoothing, Space, distinct

# A forest's windows often hold one class alone. This draws them towards even chances about as half
# a row of the others would, in the manner of Jeffreys' prior.
LEVEL_RIDGE = 0.3
FEWEST_ROUGH = 500  # Fewer rows are quick to fit exactly, and each of them can sway a choice.


@dataclass(frozen=True, eq=False)
class Arranged(FromFields):
    """Rows in a geometry's order, with what is added to some of their predictors.

    Problems that differ in smoothing alone share one, and so whatever the engine has kept for it.
    """

    observations: Observations
    geometry: Geometry
    offsets: Mapping[int, Floats]
    dependence: Dependence | None = None

    def moved(self, rows: Ints, geometry: Geometry) -> "Arranged":
        """Return some of the rows, at the places and with the weights of another geometry."""
        offsets = {j: offset[rows] for j, offset in self.offsets.items()}
        return Arranged(self.observations.take(rows, geometry.weights), geometry, offsets)

    @cached_property
    def together(self) -> Ints | None:
        """Labels of the rows that a forest leaves out as one: groups, or else exact copies.

        Equal counts at one x are no sign of copying, so those rows stay apart.
        """
        if self.dependence and self.dependence.groups is not None:
            return self.dependence.groups
        geometry, observations = self.geometry, self.observations
        is_tied = len(geometry.distinct[0]) < geometry.weights.count
        if not is_tied or observations.likelihood.family.support.discrete:
            return None
        return distinct(np.c_[geometry.points, observations.data[0]])[1]

    @cached_property
    def table(self) -> Floats:
        """The columns that the compiled likelihood reads, then the offsets and regressors."""
        columns, regressors = self.observations.columns, self.observations.regressors
        extra = [*self.offsets.values(), *regressors]
        return np.vstack([columns, *extra]) if extra else columns

    @cached_property
    def moments(self) -> Floats:
        """The mean products of 1 and the regressors."""
        regressors = thinned(self.observations.regressors)
        columns = np.vstack([np.ones(regressors.shape[1]), regressors])
        return columns @ columns.T / columns.shape[1]

    @cached_property
    def norms(self) -> Floats:
        """The typical size of each regressor, then 1 for the intercept."""
        sizes = (np.sqrt(np.mean(row**2)) or 1.0 for row in self.observations.regressors)
        return np.array([*sizes, 1.0])


def shape_of(
    likelihood: Likelihood,
    columns: int,
    regressors: int,
    degrees: Any,
    powers: tuple[int, ...] = (),
) -> Shape:
    """Return the shape of polynomials whose `degrees` are a mapping from some predictors."""
    listed = tuple(degrees.get(j) for j in range(len(likelihood.eta)))
    return Shape(columns, listed, regressors, len(likelihood.blocks[0].predictors), powers)


@dataclass(frozen=True, eq=False)
class LocalProblem(FromFields):
    """Everything that defines one local term's maximum at any target.

    Attributes
    ----------
    rows : Arranged
        Those in memory.
    term : Local
    fixed : mapping
        For some predictors, a constant that is added.
    prior : Prior, optional
    exact : bool
        Whether to fit every target, however many there are.
    stream : Rows, optional
        All the rows, where those in memory are a sample.
    correlations : mapping
        Of the rows' scores, by predictor.
    only_regressors : bool
        Whether the term is its regressors' coefficients alone, with no polynomial beside them.
    rough : bool
        Whether its fits at the rows may err by a tenth of a standard error, as in a search.
    """

    rows: Arranged
    term: Local
    fixed: Mapping[int, float] = field(default_factory=dict)
    prior: Prior | None = None
    exact: bool = False
    stream: Rows | None = None
    correlations: Correlations = field(default_factory=dict)
    only_regressors: bool = False
    rough: bool = False

    @property
    def observations(self) -> Observations:
        """The rows in memory, in the geometry's order."""
        return self.rows.observations

    @property
    def likelihood(self) -> Likelihood:
        """The family and its links."""
        return self.observations.likelihood

    @property
    def geometry(self) -> Geometry:
        """Where the rows lie."""
        return self.rows.geometry

    @property
    def smoothing(self) -> Smoothing:
        """The term's windows."""
        return self.term.smoothing

    @property
    def size(self) -> int:
        """The number of rows, in memory or not."""
        return (self.stream or self.observations).size

    @property
    def is_grouped(self) -> bool:
        """Whether the rows have groups."""
        return bool(self.rows.dependence and self.rows.dependence.group_count)

    @property
    def is_dependent(self) -> bool:
        """Whether the rows have groups, or the term's scores were found to be correlated."""
        return self.is_grouped or any(map(self.correlations.get, self.term.predictors))

    def summarise[T](self, work: Callable[[Arranged], T], merge: Callable[[list[T]], T]) -> T:
        """Apply `work` to all the rows. If they are in partitions, `merge` joins the results."""
        return (self.stream or self.observations).summarise(self.rows, work, merge)

    def with_term(self, **changes: Any) -> "LocalProblem":
        """Return the problem with other fields in its term."""
        return replace(self, term=replace(self.term, **changes))

    def roughly(self) -> "LocalProblem":
        """Return the problem as a search sees it."""
        return replace(self, rough=self.size >= FEWEST_ROUGH)

    def with_smoothing(self, **changes: Any) -> "LocalProblem":
        """Return the problem with other fields in its smoothing."""
        return self.with_term(smoothing=replace(self.smoothing, **changes))

    @cached_property
    def kept(self) -> dict[str, Any]:
        """Room for results that are worth keeping as long as the problem is."""
        return {}

    @cached_property
    def space(self) -> Space:
        """The geometry under this smoothing."""
        return self.geometry.space(
            self.smoothing, self.rows.together if self.smoothing.forest else None
        )

    @cached_property
    def shape(self) -> Shape:
        """What makes the basis."""
        degrees = dict(zip(self.term.predictors, self.term.degrees, strict=True))
        columns, regressors = len(self.geometry.columns), len(self.observations.regressors)
        shape = shape_of(self.likelihood, columns, regressors, degrees, self.term.powers)
        shape = shape._replace(separate=bool(self.smoothing.forest))
        return shape._replace(leading=len(shape.degrees)) if self.only_regressors else shape

    @property
    def basis(self) -> Basis:
        """What each coefficient multiplies."""
        return make_basis(self.shape)

    @cached_property
    def levels(self) -> Ints:
        """The coefficients that give the predictors at the target itself."""
        return np.flatnonzero(self.basis.parent < 0)

    @cached_property
    def ridge(self) -> Floats:
        """The precision that the family's penalty and the shrinkage put on each coefficient."""
        term, basis = self.term, self.basis
        shares = self.likelihood.family.penalty or np.zeros(len(self.likelihood.eta))
        ridge = term.penalty * np.array(shares)[basis.owner]
        if term.guard and (shrinkage := term.shrinkage + term.ridge):
            spread = np.array(term.guard.spread)[np.searchsorted(term.predictors, basis.owner)]
            unit = spread / self.rows.norms[basis.regressor]
            ridge += shrinkage / unit**2 * (basis.parent >= 0)
            if term.ridge and self.has_chances:
                ridge += LEVEL_RIDGE / unit**2 * (basis.parent < 0)
        return ridge

    @property
    def has_chances(self) -> bool:
        """Whether the term is the location of a y with a few possible values."""
        support = self.likelihood.family.support
        return 0 in self.term.predictors and support.discrete and support.upper != np.inf

    def predictors(self, levels: Floats, rows: Any = None) -> Floats:
        """Turn the `levels`, shaped (target, level), into predictors shaped (predictor, target).

        If the targets are `rows` of the data, they have their own regressors and offsets.
        """
        regressors = None if rows is None else self.observations.regressors[:, rows]
        eta = np.empty((len(self.likelihood.eta), len(levels)))
        for j, own in enumerate(to_predictors(self.basis, self.levels, levels.T, regressors)):
            eta[j] = own + self.fixed[j] if j in self.fixed else own
            if rows is not None and j in self.rows.offsets:
                eta[j] += self.rows.offsets[j][rows]
        return eta
