"""One term's search where rows may be dependent: the smoothing and the correlation, in turn.

The first pilot is near the smoothing that would suit independent rows. It misses no fast signal, so
what is correlated in its residuals is noise. A wider pilot then shows that noise's low frequencies.
"""

from dataclasses import replace

import numpy as np

from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.terms import Local
from locallik_pm.tuning.correlation import Residuals, correlations_in, residuals_of, telling_blocks
from locallik_pm.tuning.judge import Judge
from locallik_pm.tuning.plan import Plan
from locallik_pm.tuning.search import Search, with_span

# The first pilot's span is so many times that for independent rows, if the sum of squared scores
# grows less than so many times. Noise that was absorbed adds about a third, and a signal far more.
WIDER, MOST_GROWTH = 1.6, 1.6
NARROWER = 0.5  # A later pilot's span, as a share of the one that was chosen: it has far less bias.
SLOW = 0.3  # A span beyond which what is slower is as likely a trend.
WORTHWHILE = 1.2  # The least widening of the pilot that is worth another round.
FEW_ROWS, PROBE = 30, 5.0  # A window that may have followed smooth noise; how much wider to try.
ROUNDS = 6  # Of choosing under a correlation. Only a very long memory needs over two.


def search(judge: Judge, plan: Plan, term: Local, ladders: bool = True) -> Local:
    """Return the chosen term, and leave the correlations that were found in the judge's problem."""
    problem, found = judge.problem, judge.problem.correlations
    blocks = [
        block
        for block in telling_blocks(problem.likelihood)
        if block.predictors[0] in term.predictors and block.predictors[0] not in found
    ]
    if not (problem.rows.dependence and blocks and Search(judge, plan, term).span_is_open):
        return Search(judge, plan, term).run(ladders)

    def under(pilot: Local) -> Residuals:
        return residuals_of(replace(judge.problem, term=pilot))

    if problem.is_grouped:  # Leaving groups out needs the correlation only for its unit.
        judge.assume(correlations_in(residuals_of(_untimed(replace(problem, term=term))), blocks))
        chosen = Search(judge, plan, term).run(ladders)
        judge.problem = replace(judge.problem, correlations=correlations_in(under(chosen), blocks))
        return chosen
    chosen = first = Search(judge, plan, term).run(ladders)
    pilot = _widened(under(first))
    found = correlations_in(pilot, blocks)
    blocks = [block for block in blocks if found[block.predictors[0]]]
    judge.problem = replace(judge.problem, correlations=found)
    if not blocks:
        return chosen

    def settled(pilot: Residuals) -> Local:
        """Measure the correlation and choose under it, while that allows a wider pilot."""
        for _ in range(ROUNDS):
            judge.assume(correlations_in(pilot, blocks, sure=True))
            # The columns' scales and the borrowing were chosen, so only span and degree are open.
            afresh = replace(first, degrees=term.degrees, dispersion=None)
            chosen = Search(judge, plan, afresh).run(False)
            span = NARROWER * min(chosen.smoothing.span or 1.0, 1 / NARROWER)
            if span <= WORTHWHILE * (pilot.problem.smoothing.span or 1.0):
                break
            pilot = under(with_span(afresh, span))
        return chosen

    # Now that there is such noise, more of what is slow may be its doing.
    chosen = settled(_widened(pilot) if (pilot.problem.smoothing.span or 1.0) < SLOW else pilot)
    span, found = chosen.smoothing.span or 1.0, judge.problem.correlations
    if span * problem.size < FEW_ROWS and PROBE * span < SLOW:
        # So narrow a fit shows only the fastest noise, and may have followed the rest.
        probed = settled(under(with_span(replace(first, degrees=term.degrees), PROBE * span)))
        if (probed.smoothing.span or 1.0) > PROBE * span:
            return probed
        judge.assume(found)
        return Search(judge, plan, replace(first, degrees=term.degrees, dispersion=None)).run(False)
    return chosen


def _widened(narrow: Residuals) -> Residuals:
    """Return those of a wider window, which absorbs less noise, unless it loses a signal."""
    problem, own = narrow.problem, narrow.problem.term.predictors[0]
    if (span := problem.smoothing.span or 1.0) >= 1:
        return narrow
    wide = residuals_of(problem.with_smoothing(span=min(WIDER * span, 1.0)))
    before, after = (np.sum(each.scores[own, narrow.calm] ** 2) for each in (narrow, wide))
    return wide._replace(calm=narrow.calm) if after < MOST_GROWTH * before else narrow


def _untimed(problem: LocalProblem) -> LocalProblem:
    dependence = problem.rows.dependence
    if dependence is None or dependence.times is None:
        return problem
    return replace(problem, rows=replace(problem.rows, dependence=replace(dependence, times=None)))
