"""The leave-one-out score of each candidate for one local term."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import OK, UNBOUNDED
from locallik_pm.fitting.constants import fit_constants, telling_rows
from locallik_pm.fitting.leave_out import RowFits, fit_rows, log_scores, pooled_score
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.terms import Local, Shared
from locallik_pm.tuning.guards import MOST_ROWS

STRIDE = 7  # Fallbacks taken at a time: a score needs no smooth curve.
STALE = 0.15  # Constants are renewed once they are so many of one row's deviations out of date.


class Score(NamedTuple):
    """A candidate's merit. Fewer failed rows come first, so that none is ever overlooked."""

    fitted: int
    total: float  # Infinite if the rows have no noise about it.
    df: float

    def beats(self, other: "Score", margin: float) -> bool:
        """Tell whether this is better by more than the margin, which may be negative."""
        return (self.fitted, self.total) > (other.fitted, other.total + margin)


class Judge:
    """Scores candidates with the other terms held, but the constants fitted anew for each.

    Attributes
    ----------
    problem : LocalProblem
        If it may `follow`, its constants are about those of the best candidate so far.
    dispersion : float
        That candidate's, by which differences in score are divided to be on the usual scale.
    constants : Shared, optional
        That candidate's.
    """

    def __init__(self, problem: LocalProblem, follow: bool) -> None:
        self.problem, self.follow = problem, follow
        self.dispersion = 1.0
        self.constants: Shared | None = None
        self._scores: dict[Local, Score] = {}
        self._first_rows = self._best_rows = np.empty(0)

    def __call__(self, term: Local) -> Score:
        """Return a candidate's score."""
        if term not in self._scores:
            guard = term.guard and replace(term.guard, stride=STRIDE)
            problem = replace(
                self.problem, term=replace(term, guard=guard, dispersion=self.dispersion)
            )
            self._scores[term] = (
                Score(*pooled_score(problem)) if problem.stream else self._by_row(problem)
            )
        return self._scores[term]

    def _by_row(self, problem: LocalProblem) -> Score:
        fits, weights = fit_rows(problem, leave_out=True), problem.geometry.weights
        df = max(float(np.nan_to_num(fits.leverage) @ weights.copies), 1.0)
        constants = self._constants(problem, fits) if problem.fixed else None
        if constants and constants.status != OK:
            exact = constants.status == UNBOUNDED and not fits.status.any()
            return Score(weights.count, np.inf, df) if exact else Score(0, -np.inf, df)
        scores, status = log_scores(problem.observations, fits)
        judged = (status == OK) & ~problem.geometry.isolated
        scores = np.where(judged, scores, 0.0)
        score = Score(round(weights.copies @ judged), float(scores @ weights.effective), df)
        if all(score > other for other in self._scores.values()):
            rows = np.flatnonzero(judged)
            if (
                weights.mass is None or weights.counts is not None
            ):  # A density's cells have no residuals.
                self.dispersion = problem.observations.dispersion(
                    fits.eta, problem.term.predictors, rows
                )
            self._first_rows = self._first_rows if self._scores else scores
            self._best_rows, self.constants = scores, constants
            self._renew(constants)
        return score

    def _constants(self, problem: LocalProblem, fits: RowFits) -> Shared:
        """Fit the constants to the left-out predictors, and put them among those."""
        which, rows = list(problem.fixed), telling_rows(problem.observations, fits)
        rows = rows[:: rows.size // MOST_ROWS + 1]
        given = {j: own for j, own in problem.rows.offsets.items() if j in which}
        offsets = {j: eta for j, eta in enumerate(fits.eta) if j not in which} | given
        found = fit_constants(problem.observations, rows, which, offsets, problem.prior)
        for j, value in zip(which, found.values, strict=True):
            fits.eta[j] = value + given.get(j, 0.0)
        return found

    def _renew(self, constants: Shared | None) -> None:
        if constants and self.follow:
            rows = min(self.problem.geometry.weights.count, MOST_ROWS)
            moved = (constants.values - [*self.problem.fixed.values()]) ** 2
            unit = np.where(
                self.problem.likelihood.unit_free[list(self.problem.fixed)],
                1.0,
                rows * np.diag(constants.inverse),
            )
            if (moved > STALE**2 * unit).any():
                fixed = dict(zip(self.problem.fixed, constants.values, strict=True))
                self.problem = replace(self.problem, fixed=fixed)

    def gain_over_first(self) -> tuple[float, float]:
        """Return what the best candidate gains on the first, and that gain's standard error."""
        weights = self.problem.geometry.weights
        if not self._first_rows.size:
            return 0.0, 0.0
        gains: Floats = (self._best_rows - self._first_rows) * weights.effective / weights.copies
        total = float(gains @ weights.copies)
        return total, float(np.sqrt((gains - total / weights.count) ** 2 @ weights.copies))
