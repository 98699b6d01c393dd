"""Choosing each local term's window, while all the others answer each candidate."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import lu_solve

from locallik_pm.additive import noise
from locallik_pm.additive.equations import Equations, factored, smoother_of
from locallik_pm.additive.expansion import Expansion
from locallik_pm.base.arrays import Floats
from locallik_pm.problems.dependence import Correlations
from locallik_pm.problems.local import Arranged, LocalProblem
from locallik_pm.problems.terms import Local
from locallik_pm.tuning.plan import Plan
from locallik_pm.tuning.search import HOPELESS, POOR, Search
from locallik_pm.tuning.trial import Score

# A term in a formula is expected to matter, and most are nearly parabolas. So the log prior costs
# this much for any effect, this for each of two more degrees of freedom, and then only log df.
PARABOLA, ANY_EFFECT, BEYOND_PARABOLA = 3.0, 0.6, 0.8
# Under this span, local parabolas swing at a curve's ends, and must beat lines by so much in score.
NARROW, CLEARLY = 0.55, 5.0
FLAT = 1.5  # Degrees of freedom between a constant's and a line's.
LEAST_EFFECT = 0.1  # Of dependence on a score's unit, which is a divisor.
MOST_SPENT = 0.8  # The share of the rows that a fit's degrees of freedom are taken to be, at most.


class _Sweep:
    """The quadratic model that one pass over the terms shares, and the smoothers so far."""

    def __init__(self, here: Expansion, terms: Sequence[Local], correlations: Correlations) -> None:
        self.here, self.terms, self.correlations = here, list(terms), correlations
        self.smoothers = [smoother_of(here, k, term) for k, term in enumerate(terms)]
        self.curvature = here.information
        self.pull = here.pull + self.curvature @ here.coef  # The score at coefficients of 0.

    @cached_property
    def covariance(self) -> Floats | None:
        """That of the scores for a dispersion of 1, unless it is the curvature."""
        here = self.here
        if (
            any(self.correlations.values())
            or here.design.model.observations.weights.case is not None
        ):
            variances = noise.expected(here, np.ones(len(here.eta)))
            return noise.working(here.design, variances, self.correlations)
        return None


class _Judge:
    """Scores one term's candidates by the log-likelihood that they would have on fresh noise.

    That is the quadratic model's, less the covariance of the fit with the scores.
    """

    def __init__(self, sweep: _Sweep, k: int) -> None:
        design, curvature = sweep.here.design, sweep.curvature
        self.sweep, self.k, smooth = sweep, k, design.model.smooths[k]
        rows = Arranged(design.model.arranged[k], smooth.geometry, {})
        self.problem = LocalProblem(rows, sweep.terms[k])
        self.rows, self._scores = design.model.weight.sum(), dict[Local, Score]()

        # The others' answer to this term, and its scores once they have answered the rows.
        own = np.arange(design.size)[design.blocks[k]]
        rest = np.delete(np.arange(design.size), own)
        by_score, by_coef = Equations(design, curvature, sweep.smoothers).matrices
        factors, by_score = factored(by_coef[rest][:, rest]), by_score[rest][:, rest]
        across = curvature[rest][:, own]
        answer = -lu_solve(factors, by_score @ across, check_finite=False)
        left = -lu_solve(factors, across, 1, check_finite=False).T @ by_score
        without = lu_solve(factors, by_score @ sweep.pull[rest], check_finite=False)

        def moved(matrix: Floats) -> Floats:
            return matrix[:, own] + matrix[:, rest] @ answer

        self.scores = sweep.pull[own] + left @ sweep.pull[rest]
        self.across, self.answer, bent = across, answer, moved(curvature)
        remaining = sweep.pull - curvature[:, rest] @ without
        self.slope = remaining[own] + remaining[rest] @ answer
        self.bend = bent[own] + answer.T @ bent[rest]
        self.traced = self.varied = bent[own] + left @ bent[rest]
        if sweep.covariance is not None:
            varied = moved(sweep.covariance)
            self.varied = varied[own] + left @ varied[rest]

        self.effect, self.spent = 1.0, 0.0
        self.dispersion = float(sweep.here.dispersion[smooth.predictor])

    @property
    def unit(self) -> float:
        """The difference in score that 1 would be, on independent rows of the right family."""
        return self.dispersion * self.effect

    def expect(self, terms: Sequence[Local]) -> None:
        """Do nothing: a candidate on nodes is too quick to send anywhere."""

    def assume(self, spent: float) -> None:
        """Allow for the share of the noise that the fit follows, which its residuals lack."""
        self.dispersion /= 1 - min(spent, MOST_SPENT)
        _, df, optimism = self._fit(self.problem.term)
        self.spent = max(spent - optimism / self.rows, 0.0)
        if self.sweep.covariance is not None:
            # Dependence acts on the term's shape, so it is measured on a curve, which has some.
            candidate = self.sweep.here.design.model.smooths[self.k].plan.first_candidate()
            _, df, optimism = self._fit(_curved(self.problem.term, candidate))
            self.effect = float(np.clip(optimism / df, LEAST_EFFECT, np.inf)) if df > 0 else 1.0

    @cached_property
    def _returned(self) -> Floats:
        return self.across.T @ self.answer

    def _answered(self, smoother: Floats) -> Floats:
        """Return a smoother with the others' answer to it, from the smaller of two systems."""
        if 2 * len(self.answer) > len(smoother):
            system = np.eye(len(smoother)) + smoother @ self._returned
            return lu_solve(factored(system), smoother, check_finite=False)
        felt = smoother @ self.across.T  # Woodbury's identity.
        system = factored(np.eye(len(self.answer)) + self.answer @ felt)
        return smoother - felt @ lu_solve(system, self.answer @ smoother, check_finite=False)

    def _fit(self, term: Local) -> tuple[float, float, float]:
        """Return the gain in log-likelihood, the degrees of freedom, and the covariance."""
        smoother = smoother_of(self.sweep.here, self.k, term)
        smoother -= self.sweep.here.design.meshes[self.k].shares @ smoother
        whole = self._answered(smoother)
        values = whole @ self.scores
        gain = self.slope @ values - values @ self.bend @ values / 2
        return gain, np.vdot(whole.T, self.traced), np.vdot(whole.T, self.varied)

    def __call__(self, term: Local) -> Score:
        """Return a candidate's score."""
        if term not in self._scores:
            gain, df, optimism = self._fit(term)
            # As in the corrected AIC, each degree of freedom costs more as they use up the rows.
            spent = min(self.spent + max(optimism, 0.0) / self.rows, MOST_SPENT)
            total = gain - self.dispersion * optimism / (1 - spent)
            is_sound = np.isfinite(total) and df > -1
            self._scores[term] = (
                Score(1, total, max(df, 0.0) + 1) if is_sound else Score(0, -np.inf, 1.0)
            )
        return self._scores[term]


def _curved(term: Local, first: Local) -> Local:
    return first if term.smoothing.span == np.inf else term


class _Search(Search):
    def cost(self, df: float) -> float:
        if len(self.plan.scale) > 1:  # A surface has many more ways to follow the noise.
            return super().cost(df)
        beyond = np.clip(df - PARABOLA, 0, 2)
        return ANY_EFFECT * (df > FLAT) + BEYOND_PARABOLA * beyond + np.log(max(df, PARABOLA))


def _best(judge: _Judge, plan: Plan, term: Local, afresh: bool) -> Local:
    """Choose a span at the highest degree; and if that is narrow, one for lines too."""
    [highest], is_local = plan.degrees.values(), (term.smoothing.span or 1.0) < 1
    if is_local and not afresh:
        return _Search(judge, plan, term).again()
    search = _Search(judge, plan, replace(term, degrees=(highest,)))
    if not afresh:  # The first scan found no detail, so this one ends as soon as it falls behind.
        search.hopeless, search.patience = POOR, 1
    span = (chosen := search.run(afresh)).smoothing.span or 1.0
    if is_local and judge(term).beats(judge(chosen), HOPELESS * judge.unit):
        return _Search(judge, plan, term).again()  # The scan ended before the detail that it has.
    if not (plan.open_degrees and highest > 1 and span < NARROW):
        return chosen
    margin = CLEARLY * judge.unit * (len(term.smoothing.scale) == 1)
    lines = _Search(judge, plan, replace(chosen, degrees=(1,))).run(False, span)
    return chosen if judge(chosen).beats(judge(lines), margin) else lines


def swept(
    here: Expansion, terms: Sequence[Local], correlations: Correlations, afresh: bool
) -> list[Local]:
    """Choose each open term in turn: `afresh`, or else near the window that it has."""
    sweep, design = _Sweep(here, terms, correlations), here.design
    influence = Equations(design, sweep.curvature, sweep.smoothers).influence
    followed = (
        influence * (sweep.curvature if sweep.covariance is None else sweep.covariance)
    ).sum(1)
    spent = np.bincount(design.owners, followed, len(here.eta)) / design.model.weight.sum()
    for k, mesh in enumerate(design.meshes):
        if not (plan := mesh.smooth.plan).automatic:
            continue
        judge, plan = _Judge(sweep, k), replace(plan, narrowest=max(mesh.narrowest, plan.narrowest))
        judge.assume(spent[mesh.smooth.predictor])
        sweep.terms[k] = _best(judge, plan, terms[k], afresh)
        sweep.smoothers[k] = smoother_of(here, k, sweep.terms[k])
    return sweep.terms
