"""A whole problem's fits at its own rows, in the neutral order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.status import OK
from locallik_pm.fitting.backfit import combined
from locallik_pm.fitting.constants import fit_constants
from locallik_pm.fitting.leave_out import RowFits, fit_rows
from locallik_pm.fitting.scores import log_scores
from locallik_pm.problems.problem import Problem

MOST_FAILED = 0.5  # A model that fails on this share of the rows has no score.


@dataclass(frozen=True, eq=False)
class Assessment:
    """The fits and their scores, each computed when first needed."""

    problem: Problem

    def _fits(self, leave_out: bool) -> RowFits:
        problem = self.problem
        if problem.shared and problem.shared.status != OK:
            eta = np.full((len(problem.likelihood.eta), problem.observations.size), np.nan)
            return RowFits(np.full(eta.shape[1], problem.shared.status), eta, eta[0])
        return combined(problem, [fit_rows(part, leave_out) for part in problem.parts])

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
    def finite_scores(self) -> Floats:
        """The `scores`, with a row that cannot be predicted scored by the fit that ignores x."""
        failed, statement = self.status != OK, self.problem.statement
        if not 0 < failed.mean() < MOST_FAILED:
            return self.scores
        observations, which = statement.rows.held, list(range(len(statement.likelihood.eta)))
        offsets = statement.offsets
        found = fit_constants(observations, np.arange(failed.size), which, offsets, statement.prior)
        eta = np.array(
            [np.full(failed.size, v) + offsets.get(j, 0.0) for j, v in enumerate(found.values)]
        )
        plain = np.fmax(observations.log_likelihood(eta), -np.inf) * observations.weights.relative
        return np.where(failed, plain, self.scores)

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
        copies = self.problem.observations.weights.copies
        return float(self.fitted.leverage @ copies) + len(self.problem.shared_terms)

    @property
    def aicc_penalty(self) -> float:
        """What the corrected AIC (Hurvich and Tsai, 1989) adds to the deviance."""
        rows = self.problem.observations.weights.count
        spare = round(rows - 1 - self.df, 9)  # Rounding error is no degree of freedom.
        return np.inf if spare <= 0 else 2 * self.df * rows / spare

    @property
    def aicc(self) -> float:
        """The corrected AIC."""
        return self.aicc_penalty - 2 * self.log_likelihood
