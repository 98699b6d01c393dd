"""A local likelihood problem as validated arrays, free of labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.prior import Prior
from locallik_pm.smoothing.basis import Basis, make_basis
from locallik_pm.smoothing.space import Geometry, Smoothing, Space


@dataclass(frozen=True, eq=False)
class Observations:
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
    """

    likelihood: Likelihood
    geometry: Geometry
    data: Sequence[Floats]
    offsets: Mapping[int, Floats]
    regressors: Floats
    order: Ints
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}

    @cached_property
    def table(self) -> Floats:
        """The columns that the compiled likelihood reads, then the offsets and regressors."""
        prepared = self.likelihood.rows.prepare(*self.data)
        prepared = np.broadcast_to(prepared.T, (self.geometry.size, len(prepared))).T if prepared.ndim == 1 else prepared
        if not self.offsets and not len(self.regressors):
            return np.require(prepared, requirements=["C", "W"])
        return np.vstack([prepared, *self.offsets.values(), self.regressors])

    @property
    def known(self) -> Sequence[Floats]:
        """The values of the known parameters."""
        start = self.likelihood.family.width or 1
        return self.data[start : start + len(self.likelihood.known)]

    @cached_property
    def points(self) -> Floats:
        """The rows as targets, shaped (row, columns then codes)."""
        return np.vstack([self.geometry.columns, self.geometry.codes]).T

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


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that defines the fit at any target.

    Attributes
    ----------
    observations : Observations
    smoothing : Smoothing
    degrees : tuple of int
        For each predictor; -1 for one that is not fitted locally.
    fixed : mapping
        The values of the predictors that are shared.
    prior : Prior, optional
    penalty : float
        The strength of the family's ridge penalty, if it has one.
    exact : bool
        Whether to fit every target, however many there are.
    """

    observations: Observations
    smoothing: Smoothing
    degrees: tuple[int, ...]
    fixed: Mapping[int, float] = field(default_factory=dict)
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
    def space(self) -> Space:
        """The geometry under this smoothing."""
        return self.geometry.space(self.smoothing)

    @cached_property
    def basis(self) -> Basis:
        """What each coefficient multiplies."""
        columns, regressors = len(self.geometry.columns), len(self.observations.regressors)
        return make_basis(columns, self.degrees, regressors)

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
