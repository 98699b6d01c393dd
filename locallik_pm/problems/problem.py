"""A local likelihood problem as validated arrays, free of labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.pickling import FromFields
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.families.prior import Prior
from locallik_pm.smoothing.basis import Basis, make_basis
from locallik_pm.smoothing.geometry import Geometry, Smoothing, Space, distinct


class Stream(Protocol):
    """Rows that are not in memory, and are read a partition at a time."""

    @property
    def size(self) -> int:
        """The number of rows."""

    def summarise[T](self, work: Callable[["Observations"], T], merge: Callable[[list[T]], T]) -> T:
        """Apply `work` to each partition's rows, and merge the results."""


@dataclass
class Prepared:
    """What the engine has worked out about some rows, for the next problem on them."""

    starts: dict[Any, Any] = field(default_factory=dict)  # By which predictors are given.
    trees: dict[bool, Any] = field(default_factory=dict)  # By whether they hold products.
    census: Any = None  # Of a stream.
    windows: Any = None  # The last that a stream was pooled for.


@dataclass(frozen=True, eq=False)
class Observations(FromFields):
    """The rows, in the geometry's order. Problems that differ in smoothing alone share them.

    Attributes
    ----------
    likelihood : Likelihood
    geometry : Geometry
    data : sequence of ndarray
        One for each of the likelihood's data inputs: a value per row, or a single value.
    offsets : mapping
        For some predictors, what is added to each row's polynomial.
    regressors : ndarray
        Shaped (regressor, row).
    order : ndarray
        Where each row stood before the geometry arranged them.
    stream : Stream, optional
        All the rows, if these are only a sample that holds each column's extremes.
    """

    likelihood: Likelihood
    geometry: Geometry
    data: Sequence[Floats]
    offsets: Mapping[int, Floats]
    regressors: Floats
    order: Ints
    stream: Stream | None = None
    prepared: Prepared = field(default_factory=Prepared, init=False, repr=False)

    @property
    def size(self) -> int:
        """The number of rows, in memory or not."""
        return self.stream.size if self.stream else self.geometry.size

    def summarise[T](self, work: Callable[["Observations"], T], merge: Callable[[list[T]], T]) -> T:
        """Apply `work` to all the rows. If they are in partitions, `merge` joins the results."""
        return self.stream.summarise(work, merge) if self.stream else work(self)

    def rows_at(self, geometry: Geometry, rows: Ints) -> "Observations":
        """Return some of the rows, moved to other places."""
        data = [column[rows] if column.ndim else column for column in self.data]
        offsets = {j: offset[rows] for j, offset in self.offsets.items()}
        return Observations(
            self.likelihood, geometry, data, offsets, self.regressors[:, rows], rows
        )

    @cached_property
    def table(self) -> Floats:
        """The columns that the compiled likelihood reads, then the offsets and regressors."""
        prepare = self.likelihood.rows.prepare
        columns = self.data[0][None] if prepare.is_first_input else prepare(*self.data)
        if columns.ndim == 1:
            columns = np.repeat(columns[:, None], self.geometry.size, axis=1)
        if not self.offsets and not len(self.regressors):
            return np.require(columns, float, ["C", "W"])
        return np.vstack([columns, *self.offsets.values(), self.regressors])

    @property
    def known(self) -> Sequence[Floats]:
        """The values of the known parameters."""
        start = self.likelihood.family.width or 1
        return self.data[start : start + len(self.likelihood.known)]

    @property
    def typical_known(self) -> list[float]:
        """One row's known parameters, to stand in at a target when validity is tested."""
        return [column.flat[0] for column in self.known]

    @cached_property
    def points(self) -> Floats:
        """The rows as targets, shaped (row, columns then codes)."""
        return np.vstack([self.geometry.columns, self.geometry.codes]).T

    @cached_property
    def distinct(self) -> tuple[Floats, Any]:
        """The distinct `points`, and an index that takes them back to the rows."""
        points, which = distinct(self.points)
        return (self.points, slice(None)) if len(points) == len(which) else (points, which)

    def evaluate(self, eta: Floats, rows: Any = slice(None)) -> Floats:
        """Return the rows' value, score and half Hessian, up to a constant in each value."""
        function = self.likelihood.rows.function
        return function(*eta, *self.table[: function.inputs - len(eta), rows])

    def log_likelihood(self, eta: Floats) -> Floats:
        """Return the rows' log-likelihood at predictors shaped (predictor, row)."""
        return self.evaluate(eta)[0] + self._constant

    @cached_property
    def _constant(self) -> Floats:
        return self.likelihood.constant(*self.data)[0]

    @cached_property
    def norms(self) -> Floats:
        """The typical size of each regressor, then 1 for the intercept."""
        return np.array([*(np.sqrt(np.mean(row**2)) or 1.0 for row in self.regressors), 1.0])

    @property
    def relative_weight(self) -> Any:
        """The case weights, scaled to a mean of 1."""
        weight = self.geometry.weight
        return weight / weight.mean() if weight.size else 1.0

    def restore(self, values: Any) -> Any:
        """Put values for each row back in the order in which the rows were given."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored


class Shared(NamedTuple):
    """The estimate of the predictors that have one value for all x."""

    status: int
    values: Floats
    inverse: Floats  # Of the Hessian.
    covariance: Floats


@dataclass(frozen=True, eq=False)
class Problem(FromFields):
    """Everything that defines the fit at any target.

    Attributes
    ----------
    observations : Observations
    smoothing : Smoothing
    degrees : tuple of int
        For each predictor; -1 for one that is not fitted locally.
    shared : Shared, optional
        Set once the shared predictors have been estimated.
    prior : Prior, optional
    penalty : float
        The strength of the family's ridge penalty, if it has one.
    exact : bool
        Whether to fit every target, however many there are.
    """

    observations: Observations
    smoothing: Smoothing
    degrees: tuple[int, ...]
    shared: Shared | None = None
    prior: Prior | None = None
    penalty: float = 0.0
    exact: bool = False

    @property
    def likelihood(self) -> Likelihood:
        """The family and its links."""
        return self.observations.likelihood

    @property
    def geometry(self) -> Geometry:
        """Where the rows lie."""
        return self.observations.geometry

    @cached_property
    def shared_predictors(self) -> list[int]:
        """Those that are neither fitted locally nor given for each row."""
        offsets = self.observations.offsets
        return [j for j, degree in enumerate(self.degrees) if degree < 0 and j not in offsets]

    @cached_property
    def local_predictors(self) -> Ints:
        """Those that have polynomials."""
        return np.flatnonzero(np.array(self.degrees) >= 0)

    @cached_property
    def fixed(self) -> dict[int, float]:
        """The values of the shared predictors."""
        values = self.shared.values if self.shared else ()
        return dict(zip(self.shared_predictors, values, strict=False))

    @cached_property
    def space(self) -> Space:
        """The geometry under this smoothing."""
        return self.geometry.space(self.smoothing)

    @cached_property
    def basis(self) -> Basis:
        """What each coefficient multiplies."""
        return make_basis(*self.basis_shape)

    @property
    def basis_shape(self) -> tuple[int, tuple[int, ...], int, int]:
        """The arguments that make the basis, or count it."""
        columns, regressors = len(self.geometry.columns), len(self.observations.regressors)
        return columns, self.degrees, regressors, len(self.likelihood.blocks[0].predictors)

    @property
    def choices(self) -> dict[str, Any]:
        """The fields that a search and the shared estimate settle."""
        return {"smoothing": self.smoothing, "penalty": self.penalty, "shared": self.shared}

    @cached_property
    def constants(self) -> Ints:
        """The coefficients that give the predictors at the target itself."""
        return np.flatnonzero(self.basis.parent < 0)

    @cached_property
    def ridge(self) -> Floats:
        """The precision that the family's penalty puts on each coefficient."""
        shares = self.likelihood.family.penalty or np.zeros(len(self.degrees))
        return self.penalty * np.array(shares)[self.basis.owner]

    def predictors(self, constants: Floats, regressors: Any = None) -> Floats:
        """Turn the `constants`, shaped (..., constant), into predictors shaped (predictor, ...)."""
        eta = np.zeros((len(self.degrees), *constants.shape[:-1]))
        for position, c in enumerate(self.constants):
            owner, regressor = self.basis.owner[c], self.basis.regressor[c]
            if regressor < 0:
                eta[owner] = constants[..., position]
            elif regressors is not None:
                eta[owner] += constants[..., position] * regressors[regressor]
        for owner, value in self.fixed.items():
            eta[owner] = value
        return eta

    def owners(self, chosen: Ints) -> Ints:
        """Return the predictor of each entry of θ: chosen coefficients, then shared values."""
        return np.array([*self.basis.owner[chosen], *self.shared_predictors])

    def from_theta(self, theta: Floats, chosen: Ints, regressors: Any = None) -> Floats:
        """Turn θ, shaped (..., entry), into predictors shaped (predictor, ...)."""
        eta = self.predictors(theta[..., np.searchsorted(chosen, self.constants)], regressors)
        for entry, j in enumerate(self.shared_predictors, chosen.size):
            eta[j] = theta[..., entry]
        return eta

    def at_rows(self, constants: Floats, rows: Any = slice(None)) -> Floats:
        """Return the predictors of rows of the data, with their own regressors and offsets."""
        eta = self.predictors(constants, self.observations.regressors[:, rows])
        for j, offset in self.observations.offsets.items():
            eta[j] += offset[rows]
        return eta
