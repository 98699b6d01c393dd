"""One candidate's leave-one-out fits and what they show, which owe nothing to other candidates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import OK, UNBOUNDED
from locallik_pm.fitting.constants import enough_of, fit_constants, telling_rows
from locallik_pm.fitting.groups import ROUGH
from locallik_pm.fitting.leave_out import RowFits, fit_rows, without_groups
from locallik_pm.fitting.runs import runs_of
from locallik_pm.fitting.scores import rough_scores
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.terms import Shared

DEAR_ROWS = 2000  # Enough for a dispersion, where each needs an integral.


class Score(NamedTuple):
    """A candidate's merit. Fewer failed rows come first, so that none is ever overlooked."""

    fitted: int
    total: float  # Infinite if the rows have no noise about it.
    df: float

    def beats(self, other: "Score", margin: float) -> bool:
        """Tell whether this is better by more than the margin, which may be negative."""
        return (self.fitted, self.total) > (other.fitted, other.total + margin)


NO_SCORE = Score(0, -np.inf, 0.0)


class Trial(NamedTuple):
    """What is known of a candidate whatever the serial correlation."""

    score: Score
    dispersion: float
    constants: Shared | None


def tried(problem: LocalProblem, best: Score = NO_SCORE) -> tuple[Trial, Floats]:
    """Return the score with rows or groups left out, and each row's part of it.

    The dispersion is measured only where the score may beat the `best` so far.
    """
    weights, dispersion = problem.geometry.weights, problem.term.dispersion or 1.0
    if problem.is_grouped:
        fits = without_groups(problem, ROUGH)
    else:
        fits = fit_rows(replace(problem, correlations={}), leave_out=True)
    df = max(float(np.nan_to_num(fits.leverage) @ weights.copies), 1.0)
    has_constants = problem.fixed and not _points_away(problem, fits)
    constants = _constants(problem, fits) if has_constants else None
    if constants and constants.status != OK:
        exact = constants.status == UNBOUNDED and not fits.status.any()
        score = Score(weights.count, np.inf, df) if exact else Score(0, -np.inf, df)
        return Trial(score, 1.0, None), np.zeros(weights.size)
    scores, status = rough_scores(problem, fits)
    judged = (status == OK) & ~problem.geometry.isolated
    scores = np.where(judged, scores, 0.0)
    score = Score(round(weights.copies @ judged), float(scores @ weights.effective), df)
    may_win = problem.rows.dependence or score > best  # A correlation may make any the best.
    if may_win and (weights.mass is None or weights.counts is not None):  # Cells have no residuals.
        rows = np.flatnonzero(judged)
        rows = rows[:: rows.size // DEAR_ROWS + 1] if runs_of(problem) else rows
        dispersion = problem.observations.dispersion(fits.eta, problem.term.predictors, rows)
    return Trial(score, dispersion, constants), scores


def _points_away(problem: LocalProblem, fits: RowFits) -> bool:
    """Tell whether fitted angles are no nearer to the rows than chance would put them.

    A concentration then falls to 0, which would pass for the collapse of a scale without noise.
    """
    if not (period := problem.likelihood.blocks[0].period):
        return False
    nearness = np.cos(2 * np.pi / period * (problem.observations.data[0] - fits.eta[0]))
    return bool(np.nansum(nearness * problem.geometry.weights.each) < 0)


def _constants(problem: LocalProblem, fits: RowFits) -> Shared:
    """Fit the constants to the left-out predictors, and put them among those."""
    which, rows = list(problem.fixed), telling_rows(problem.observations, fits)
    rows, near = enough_of(problem.observations, rows), np.array([*problem.fixed.values()])
    given = {j: own for j, own in problem.rows.offsets.items() if j in which}
    offsets = {j: eta for j, eta in enumerate(fits.eta) if j not in which} | given
    found = fit_constants(problem.observations, rows, which, offsets, problem.prior, near)
    for j, value in zip(which, found.values, strict=True):
        fits.eta[j] = value + given.get(j, 0.0)
    return found
