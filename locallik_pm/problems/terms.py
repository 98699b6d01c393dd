"""The kinds of term. A predictor is the sum of those that name it."""

from dataclasses import dataclass
from typing import NamedTuple

from locallik_pm.base.arrays import Floats
from locallik_pm.smoothing.geometry import Smoothing


@dataclass(frozen=True)
class Local:
    """Polynomials in x for some predictors, fitted together in one window at each target.

    `penalty` is the strength of the family's ridge penalty, if it has one.
    """

    predictors: tuple[int, ...]
    degrees: tuple[int, ...]
    smoothing: Smoothing
    penalty: float = 0.0


@dataclass(frozen=True)
class Linear:
    """A regressor, by its position, times one coefficient for all x."""

    predictor: int
    regressor: int


@dataclass(frozen=True)
class Constant:
    """One value for all x."""

    predictor: int


@dataclass(frozen=True, eq=False)
class Given:
    """An offset: a value for each row, in the neutral order."""

    predictor: int
    values: Floats


type Term = Local | Linear | Constant | Given


class Shared(NamedTuple):
    """The estimate of the linear and constant terms, whose values all targets share."""

    status: int
    values: Floats
    inverse: Floats  # Of the Hessian.
    covariance: Floats
