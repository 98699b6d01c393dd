"""The kinds of term. A predictor is the sum of those that name it."""

from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

from locallik_pm.base.arrays import Floats
from locallik_pm.smoothing.geometry import Smoothing


@dataclass(frozen=True)
class Guard:
    """What a sound estimate looks like, with an entry for each of a term's predictors.

    Attributes
    ----------
    centre, spread : tuple of float
        The constant that suits all rows, and the size of the rows' deviations from it.
    lowest, highest : tuple of float
        Beyond these, every row would pull the predictor back.
    noisiest : tuple of float
        The greatest standard error.
    stride : int
        A search takes so many fallbacks at a time.
    """

    centre: tuple[float, ...]
    spread: tuple[float, ...]
    lowest: tuple[float, ...]
    highest: tuple[float, ...]
    noisiest: tuple[float, ...]
    stride: int = 1


@dataclass(frozen=True)
class Local:
    """Polynomials in x for some predictors, fitted together in one window at each target.

    Attributes
    ----------
    predictors, degrees : tuple of int
    smoothing : Smoothing
    penalty : float
        The strength of the family's ridge penalty, if it has one.
    powers : tuple of int
        The highest power of each column, where its few values cannot bear the whole degree.
    guard : Guard, optional
        Where the window was not the user's: a target that is not sound then falls back.
    shrinkage : float
        The precision of a ridge on all but the levels, in units of the guard's spread.
    dispersion : float, optional
        The rows' squared scores over their information, if that has been measured.
    ridge : float
        As `shrinkage`, but chosen with a forest's windows, and not a fallback's.
    """

    predictors: tuple[int, ...]
    degrees: tuple[int, ...]
    smoothing: Smoothing
    penalty: float = 0.0
    powers: tuple[int, ...] = ()
    guard: Guard | None = None
    shrinkage: float = 0.0
    dispersion: float | None = None
    ridge: float = 0.0

    def of(self, positions: list[int]) -> "Local":
        """Return the term of some of its predictors."""

        def kept(entries: Any) -> Any:
            return tuple(entries[k] for k in positions)

        guard = self.guard and Guard(*map(kept, astuple(self.guard)[:-1]))
        return replace(
            self, predictors=kept(self.predictors), degrees=kept(self.degrees), guard=guard
        )


@dataclass(frozen=True)
class Linear:
    """A regressor, by its position, less its `centre`, times one coefficient for all x.

    Were it not centred, a change in that coefficient would move the level of every other term.
    """

    predictor: int
    regressor: int
    centre: float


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
    skew: Floats  # How the likelihood leans: see `locallik_pm.inference.gaussian`.
    coupled: bool = True  # Whether the local terms move with the values.
