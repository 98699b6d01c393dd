"""A whole problem's fits at its own rows, in the neutral order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.status import OK
from locallik_pm.fitting.leave_out import RowFits, fit_rows, log_scores
from locallik_pm.problems.problem import Problem


@dataclass(frozen=True, eq=False)
class Assessment:
    """The fits and their scores, each computed when first needed."""

    problem: Problem

    def _fits(self, leave_out: bool) -> RowFits:
        problem = self.problem
        if problem.shared and problem.shared.status != OK:
            eta = np.full((len(problem.likelihood.eta), problem.observations.size), np.nan)
            return RowFits(np.full(eta.shape[1], problem.shared.status), eta, eta[0])
        return RowFits._make(map(problem.geometry.restore, fit_rows(problem.main, leave_out)))

    @cached_property
    def fitted(self) -> RowFits:
        """The fits with every row in."""
        return self._fits(leave_out=False)

    @cached_property
    def left_out(self) -> RowFits:
        """The fits with each row out."""
        return self._fits(leave_out=True)

    @cached_property
    def _scored(self) -> tuple[Floats, Ints]:
        return log_scores(self.problem.observations, self.left_out)

    @property
    def scores(self) -> Floats:
        """Each row's leave-one-out log density, times its relative weight."""
        return self._scored[0] * self.problem.observations.weights.relative

    @property
    def status(self) -> Ints:
        """How each leave-one-out fit ended."""
        return self._scored[1]

    @cached_property
    def fitted_scores(self) -> Floats:
        """Each row's log density at the fitted values, times its relative weight."""
        observations = self.problem.observations
        return log_scores(observations, self.fitted)[0] * observations.weights.relative

    @property
    def log_likelihood(self) -> float:
        """The total at the fitted values."""
        return float(self.fitted_scores.sum())

    @property
    def df(self) -> float:
        """The trace of the smoother, plus one for each shared value."""
        return float(self.fitted.leverage.sum()) + len(self.problem.shared_predictors)

    @property
    def aicc_penalty(self) -> float:
        """What the corrected AIC (Hurvich and Tsai, 1989) adds to the deviance."""
        rows = self.problem.observations.size
        return np.inf if self.df >= rows - 1 else 2 * self.df * rows / (rows - self.df - 1)

    @property
    def aicc(self) -> float:
        """The corrected AIC."""
        return self.aicc_penalty - 2 * self.log_likelihood
