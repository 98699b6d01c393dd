"""The leave-one-out score of each candidate for one local term."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import OK, UNBOUNDED
from locallik_pm.fitting.constants import fit_constants, telling_rows
from locallik_pm.fitting.effects import MOST_ABSORBED, design_effects, with_neighbours
from locallik_pm.fitting.groups import ROUGH
from locallik_pm.fitting.leave_out import (
    RowFits,
    fit_rows,
    pooled_score,
    rough_scores,
    without_groups,
)
from locallik_pm.fitting.runs import runs_of
from locallik_pm.problems.dependence import Correlations, error_of_total
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.terms import Local, Shared
from locallik_pm.tuning.guards import MOST_ROWS

STRIDE = 7  # Fallbacks taken at a time: a score needs no smooth curve.
DEAR_ROWS = 2000  # Enough for a dispersion, where each needs an integral.
STALE = 0.15  # Constants are renewed once they are so many of one row's deviations out of date.


class Score(NamedTuple):
    """A candidate's merit. Fewer failed rows come first, so that none is ever overlooked."""

    fitted: int
    total: float  # Infinite if the rows have no noise about it.
    df: float

    def beats(self, other: "Score", margin: float) -> bool:
        """Tell whether this is better by more than the margin, which may be negative."""
        return (self.fitted, self.total) > (other.fitted, other.total + margin)


class _Plain(NamedTuple):
    """What is known of a candidate whatever the serial correlation."""

    score: Score
    dispersion: float
    constants: Shared | None


class Judge:
    """Scores candidates with the other terms held, but the constants fitted anew for each.

    Attributes
    ----------
    problem : LocalProblem
        If it may `follow`, its constants are about those of the best candidate so far.
    dispersion : float
        That candidate's, by which differences in score are divided to be on the usual scale.
    effect : float
        A further divisor, for dependent rows: the design effect on that candidate's shape.
    constants : Shared, optional
        That candidate's.
    """

    def __init__(self, problem: LocalProblem, follow: bool) -> None:
        self.problem, self.follow = problem, follow
        self.dispersion = self.effect = 1.0
        self.constants: Shared | None = None
        self._plain: dict[Local, _Plain] = {}
        self._scores: dict[Local, Score] = {}
        self._best, self._first_rows, self._best_rows = problem, np.empty(0), np.empty(0)

    @property
    def unit(self) -> float:
        """The difference in score that 1 would be, on independent rows of the right family."""
        return self.dispersion * self.effect

    def assume(self, correlations: Correlations) -> None:
        """Score under other correlations from now on. No candidate is fitted again for them."""
        self.problem, self._scores = replace(self.problem, correlations=correlations), {}

    def __call__(self, term: Local) -> Score:
        """Return a candidate's score."""
        if term not in self._scores:
            guard = term.guard and replace(term.guard, stride=STRIDE)
            judged = replace(term, guard=guard, dispersion=self.dispersion)
            problem = replace(self.problem, term=judged).roughly()
            self._scores[term] = (
                Score(*pooled_score(problem)) if problem.stream else self._by_row(term, problem)
            )
        return self._scores[term]

    def _by_row(self, term: Local, problem: LocalProblem) -> Score:
        rows = np.empty(0)
        if term not in self._plain:
            self._plain[term], rows = self._left_out(problem)
            self._first_rows = self._first_rows if self._first_rows.size else rows
        score, dispersion, constants = self._plain[term]
        if not np.isfinite(score.total):
            return score
        if problem.is_dependent and not problem.is_grouped:
            score, dispersion = _with_serial(problem, score, dispersion)
        if all(score > other for other in self._scores.values()):
            self.dispersion, self.constants = dispersion, constants
            self.effect = design_effects(problem)[1].mean() if problem.is_dependent else 1.0
            self._best, self._best_rows = problem, rows
            self._renew(constants)
        return score

    def _left_out(self, problem: LocalProblem) -> tuple[_Plain, Floats]:
        """Return the score with rows or groups left out, and each row's part of it."""
        weights = problem.geometry.weights
        if problem.is_grouped:
            fits = without_groups(problem, ROUGH)
        else:
            fits = fit_rows(replace(problem, correlations={}), leave_out=True)
        df = max(float(np.nan_to_num(fits.leverage) @ weights.copies), 1.0)
        constants = self._constants(problem, fits) if problem.fixed else None
        if constants and constants.status != OK:
            exact = constants.status == UNBOUNDED and not fits.status.any()
            score = Score(weights.count, np.inf, df) if exact else Score(0, -np.inf, df)
            return _Plain(score, 1.0, None), np.zeros(weights.size)
        scores, status = rough_scores(problem, fits)
        judged = (status == OK) & ~problem.geometry.isolated
        scores = np.where(judged, scores, 0.0)
        score = Score(round(weights.copies @ judged), float(scores @ weights.effective), df)
        dispersion = self.dispersion
        # Only the best candidate's is needed, but a correlation may yet make any the best.
        wanted = problem.rows.dependence or all(score > other for other in self._scores.values())
        if wanted and (weights.mass is None or weights.counts is not None):  # Cells have none.
            rows = np.flatnonzero(judged)
            rows = rows[:: rows.size // DEAR_ROWS + 1] if runs_of(problem) else rows
            dispersion = problem.observations.dispersion(fits.eta, problem.term.predictors, rows)
        return _Plain(score, dispersion, constants), scores

    def _constants(self, problem: LocalProblem, fits: RowFits) -> Shared:
        """Fit the constants to the left-out predictors, and put them among those."""
        which, rows = list(problem.fixed), telling_rows(problem.observations, fits)
        rows = rows[:: rows.size // MOST_ROWS + 1]
        given = {j: own for j, own in problem.rows.offsets.items() if j in which}
        offsets = {j: eta for j, eta in enumerate(fits.eta) if j not in which} | given
        near = self.constants and self.constants.values
        found = fit_constants(problem.observations, rows, which, offsets, problem.prior, near)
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

    def gain_over_first(self, first: Local) -> tuple[float, float]:
        """Return what the best candidate gains on the `first`, and that gain's standard error."""
        weights, before = self.problem.geometry.weights, self(first).total
        if not (self._first_rows.size and np.isfinite(before)):
            return 0.0, 0.0
        best = self._best_rows if self._best_rows.size else self._left_out(self._best)[1]
        dependence, own = self.problem.rows.dependence, self.problem.term.predictors[0]
        units = dependence.units(self.problem.correlations.get(own)) if dependence else None
        error = error_of_total((best - self._first_rows) * weights.effective, weights.copies, units)
        return max(s for s in self._scores.values() if s.total < np.inf).total - before, error


def _with_serial(problem: LocalProblem, score: Score, dispersion: float) -> tuple[Score, float]:
    """Return a score and dispersion as on fresh noise, of which neighbours in time know nothing.

    This is generalised cross-validation with the trace of the smoother times the correlations
    (Altman, 1990).
    """
    effects, rows = design_effects(problem)[0], problem.geometry.weights.effective.sum()
    leverage = np.array(min(score.df / effects.size / rows, MOST_ABSORBED))
    growth = ((1 - leverage) / (1 - with_neighbours(leverage, effects))) ** 2
    # A scale that is fitted anew takes up the larger residuals.
    has_scale = (
        0 in problem.term.predictors and problem.likelihood.unit_free[[*problem.fixed]].any()
    )
    loss = np.log(growth) if has_scale else growth - 1
    total = score.total - dispersion * rows * loss.sum() / 2
    return score._replace(total=float(total)), dispersion * (1.0 if has_scale else growth.mean())
