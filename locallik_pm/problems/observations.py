"""The rows: their responses and weights, and what the likelihood makes of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtri

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.matrices import packed_index
from locallik_pm.base.pickling import FromFields
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.graphs.lowering import RowFunction
from locallik_pm.smoothing.weights import Weights

CORNER_RANGE = 2.0
SPLIT_ROWS = 4000  # On fewer, a function for one predictor alone does not repay compiling.


class Rows(Protocol):
    """All the rows, wherever they are: `Observations` in memory, or partitions on workers."""

    @property
    def size(self) -> int:
        """The number of rows."""

    @property
    def held(self) -> "Observations":
        """Those in memory: all of them, or a sample that has each column's extremes."""

    def summarise[R, T](self, held: R, work: Callable[[R], T], merge: Callable[[list[T]], T]) -> T:
        """Apply `work` to all the rows, arranged as `held` is, and `merge` any partial results."""


@dataclass(frozen=True, eq=False)
class Observations(FromFields):
    """Rows in memory.

    Attributes
    ----------
    likelihood : Likelihood
    data : sequence of ndarray
        One for each of the likelihood's data inputs: a value per row, or a single value.
    regressors : ndarray
        Shaped (regressor, row).
    weights : Weights
    """

    likelihood: Likelihood
    data: Sequence[Floats]
    regressors: Floats
    weights: Weights

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.weights.size

    @property
    def held(self) -> "Observations":
        """All of them."""
        return self

    def summarise[R, T](self, held: R, work: Callable[[R], T], merge: Callable[[list[T]], T]) -> T:
        """Apply `work` to the rows, which are in one piece."""
        return work(held)

    def take(self, rows: Ints, weights: Weights | None = None) -> "Observations":
        """Return the listed rows, with their own weights unless others are given."""
        data = [column.take(rows) if column.ndim else column for column in self.data]
        regressors = self.regressors.take(rows, axis=1)
        return Observations(self.likelihood, data, regressors, weights or self.weights.take(rows))

    @cached_property
    def columns(self) -> Floats:
        """What the compiled likelihood reads, shaped (column, row)."""
        prepare = self.likelihood.rows.prepare
        columns = self.data[0][None] if prepare.is_first_input else prepare(*self.data)
        if columns.ndim == 1:
            columns = np.repeat(columns[:, None], self.size, axis=1)
        return np.require(columns, float, ["C", "W"])

    @cached_property
    def rare_events(self) -> float | None:
        """The number of rows whose y is not 0, if those are the fewer."""
        count = float(np.sum(self.weights.copies * (self.data[0] != 0)))
        return (
            count if 2 * count < self.weights.count and not self.likelihood.family.width else None
        )

    @property
    def known(self) -> Sequence[Floats]:
        """The values of the known parameters."""
        start = self.likelihood.family.width or 1
        return self.data[start : start + len(self.likelihood.known)]

    @property
    def typical_known(self) -> list[float]:
        """One row's known parameters, to stand in at a target when validity is tested."""
        return [column.flat[0] for column in self.known]

    def evaluate(self, eta: Floats, rows: Any = slice(None)) -> Floats:
        """Return the rows' value, score and half Hessian, up to a constant in each value."""
        return self.likelihood.rows.function(*eta, *self.columns[:, rows])

    def function_in(self, which: Any) -> RowFunction:
        """Return a function like `evaluate`'s that may omit what some predictors do not need."""
        likelihood = self.likelihood
        return likelihood.rows_in((*which,)) if self.size > SPLIT_ROWS else likelihood.rows.function

    def derivatives(self, eta: Floats, which: Any, rows: Any = slice(None)) -> list[Floats]:
        """Return the score and the negated Hessian in some predictors, with the rows last."""
        outputs = self.function_in(which)(*eta, *self.columns[:, rows])
        cells = np.array([[packed_index(a, b) for b in which] for a in which])
        return [outputs[1 + np.array(which)], -outputs[1 + len(eta) + cells]]

    def score_moments(self, eta: Floats, which: Any, rows: Any) -> tuple[Floats, Floats]:
        """Return some rows' mean squared score and mean information, in each of some predictors."""
        score, hessian = self.derivatives(eta[:, rows], which, rows)
        weight = self.weights.squares[rows] / self.weights.squares[rows].sum()
        squares, information = score**2 @ weight, np.diagonal(hessian).T @ weight
        if self.likelihood.family.cornered and which[0] == 0:
            # Few rows lie in the corner, so stay near what normal noise would give.
            q = np.mean(self.known[-1])
            usual = squares[0] * np.exp(-(ndtri(q) ** 2)) / (2 * np.pi * q * (1 - q))
            information[0] = np.clip(information[0], usual / CORNER_RANGE, usual * CORNER_RANGE)
        return squares, information

    def dispersion(self, eta: Floats, which: Any, rows: Any) -> float:
        """Return the squared scores over the information: 1 if the family is right."""
        with np.errstate(all="ignore"):
            ratio = np.mean(np.divide(*self.score_moments(eta, which, rows)))
        return float(ratio) if 0 < ratio < np.inf else 1.0

    def log_likelihood(self, eta: Floats) -> Floats:
        """Return the rows' log-likelihood at predictors shaped (predictor, row)."""
        return self.evaluate(eta)[0] + self._constant

    @cached_property
    def _constant(self) -> Floats:
        return self.likelihood.constant(*self.data)[0]
