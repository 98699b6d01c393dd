"""The leave-one-out score of each candidate for one local term."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.settings import settings
from locallik_pm.base.tasks import side_by_side, workers
from locallik_pm.fitting.constants import MOST_ROWS
from locallik_pm.fitting.effects import MOST_ABSORBED, design_effects, with_neighbours
from locallik_pm.fitting.scores import pooled_score
from locallik_pm.problems.dependence import Correlations, error_of_total
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.terms import Local, Shared
from locallik_pm.tuning.trial import NO_SCORE, Score, Trial, tried

STRIDE = 7  # Fallbacks taken at a time: a score needs no smooth curve.
STALE = 0.15  # Constants are renewed once they are so many of one row's deviations out of date.
STALE_DISPERSION = 1.05  # And the dispersion that a guard sees, once it is out by this factor.
WORTH_SHARING = 0.05  # Seconds. A quicker candidate mostly holds Python's lock.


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
        self._plain: dict[Local, Trial] = {}
        self._expected: list[Local] = []
        self._early: dict[tuple[Local, tuple[float, ...]], tuple[Trial, Floats]] = {}
        self._guards_dispersion, self._seconds = 1.0, 0.0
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
            problem = self._posed(term)
            self._scores[term] = (
                Score(*pooled_score(problem)) if problem.stream else self._by_row(term, problem)
            )
        return self._scores[term]

    def expect(self, terms: Sequence[Local]) -> None:
        """Take note of the candidates that are likely to come next, in order."""
        self._expected = list(terms)

    def _posed(self, term: Local) -> LocalProblem:
        guard = term.guard and replace(term.guard, stride=STRIDE)
        judged = replace(term, guard=guard, dispersion=self._guards_dispersion)
        return replace(self.problem, term=judged).roughly()

    def _by_row(self, term: Local, problem: LocalProblem) -> Score:
        rows = np.empty(0)
        if term not in self._plain:
            self._plain[term], rows = self._tried(term)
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

    def _tried(self, term: Local) -> tuple[Trial, Floats]:
        """Try a candidate, and those that are expected after it on any idle workers.

        They are kept under all that they depend on, so that trying them early changes no result.
        """
        held = *self.problem.fixed.values(), self._guards_dispersion
        if (term, held) not in self._early:
            later = self._expected[self._expected.index(term) :] if term in self._expected else []
            terms = list(dict.fromkeys([term, *(t for t in later if t not in self._plain)]))
            is_shared = self._seconds > WORTH_SHARING or settings().client is not None
            terms, start = terms[: workers() if is_shared else 1], time.perf_counter()
            posed = [self._posed(each).term for each in terms]
            best = max(self._scores.values(), default=NO_SCORE)
            found = side_by_side(_tried_on, (self.problem.roughly(), best), posed, "Trying")
            self._early = dict(zip(((each, held) for each in terms), found, strict=True))
            self._seconds = time.perf_counter() - start
        return self._early.pop((term, held))

    def _renew(self, constants: Shared | None) -> None:
        if abs(np.log(self.dispersion / self._guards_dispersion)) > np.log(STALE_DISPERSION):
            self._guards_dispersion = self.dispersion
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

    def confirms(self, term: Local, eta: Floats) -> bool:
        """Tell whether a first candidate's fit is no better than some `eta` that stood in for it.

        Fitted values should beat those that were left out by about their degrees of freedom.
        """
        score, weights = self(term), self.problem.geometry.weights
        if not np.isfinite(score.total):
            return False
        gains = self.problem.observations.log_likelihood(eta) - self._best_rows
        gain = np.sum(gains * weights.effective, where=self._best_rows != 0)
        return bool(gain > score.df * self.unit / 2)

    def gain_over_first(self, first: Local) -> tuple[float, float]:
        """Return what the best candidate gains on the `first`, and that gain's standard error."""
        weights, before = self.problem.geometry.weights, self(first).total
        if not (self._first_rows.size and np.isfinite(before)):
            return 0.0, 0.0
        best = self._best_rows if self._best_rows.size else tried(self._best)[1]
        dependence, own = self.problem.rows.dependence, self.problem.term.predictors[0]
        units = dependence.units(self.problem.correlations.get(own)) if dependence else None
        error = error_of_total((best - self._first_rows) * weights.effective, weights.copies, units)
        return max(s for s in self._scores.values() if s.total < np.inf).total - before, error


def _tried_on(common: tuple[LocalProblem, Score], term: Local) -> tuple[Trial, Floats]:
    return tried(replace(common[0], term=term), common[1])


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
