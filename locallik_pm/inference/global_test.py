"""A test of whether one global polynomial would do, by a bootstrap."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import ndtri

from locallik_pm.base.arrays import LARGE_PIECE, Floats, check_size, in_pieces
from locallik_pm.base.status import OK, describe_failures
from locallik_pm.base.tasks import with_progress
from locallik_pm.families.catalogue import built_in
from locallik_pm.families.distribution import distribution_of
from locallik_pm.families.likelihood import likelihood_for
from locallik_pm.families.links import IDENTITY
from locallik_pm.fitting.assessment import Assessment
from locallik_pm.fitting.backfit import backfit
from locallik_pm.fitting.effects import design_effects
from locallik_pm.fitting.leave_out import RowFits, fit_rows
from locallik_pm.fitting.robust import FEWEST_FREEDOM
from locallik_pm.problems.dependence import Correlation, Correlations, Dependence
from locallik_pm.problems.local import Arranged, LocalProblem
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.geometry import Smoothing
from locallik_pm.tuning.spectrum import TO_MEASURE, standardised

NUMBERS_A_ROW = 20  # That a fit at the rows holds.
MOST_FREEDOM = 1e6  # Stands for infinite degrees of freedom, of which there is no chi-square.
SHARED_ROUNDS = 2  # Enough for a statistic whose null distribution is found the same way.


class GlobalTest(NamedTuple):
    """A test of the global polynomial against the local fit.

    Attributes
    ----------
    statistic : float
        Twice the local fit's gain in log-likelihood.
    pvalue : float
        The share of data sets drawn from the global fit that gain as much.
    """

    statistic: float
    pvalue: float


def against_global(
    problem: Problem, correlations: Correlations, draws: int, rng: np.random.Generator
) -> GlobalTest:
    """Test the global polynomial by a parametric bootstrap of the likelihood ratio.

    No family says how to draw dependent rows, so for those it is a bootstrap of the scores.
    """
    if (counts := problem.observations.weights.counts) is not None:  # Each copy gets its own draw.
        check_size("test_global", rows=counts.sum(), numbers=NUMBERS_A_ROW)
        rows = np.arange(counts.size).repeat(counts.astype(int))
        copies = problem.statement.take(rows, problem.observations.weights.singly(rows))
        problem = replace(problem, statement=copies)
    dependence = problem.statement.dependence
    dependence = (
        dependence
        if dependence and (dependence.group_count or any(correlations.values()))
        else None
    )
    problem = replace(problem, statement=replace(problem.statement, dependence=None))
    observations, likelihood = problem.observations, problem.likelihood
    if likelihood.bounds and not dependence:
        raise ValueError(
            "test_global draws new data, which it cannot censor or truncate as yours were; "
            "compare the loo() of this model and of one with bandwidth=np.inf"
        )
    smoothing = problem.local[0].smoothing
    pooled = (1.0,) * len(smoothing.borrow)
    everywhere = Smoothing(smoothing.kernel, np.inf, scale=smoothing.scale, borrow=pooled)

    def gain(local: Problem) -> tuple[float, RowFits]:
        pair = local, local.with_term(smoothing=everywhere)
        mine, null = (Assessment(backfit(each, SHARED_ROUNDS)) for each in pair)
        with np.errstate(invalid="ignore"):
            gains = mine.fitted_scores - null.fitted_scores
        return 2 * float(gains.sum(where=np.isfinite(gains))), null.fitted

    statistic, null = gain(problem)
    if (null.status != OK).any():
        raise ValueError(
            f"There is no global fit to test: {describe_failures(null.status, 'rows')}"
        )

    if dependence:
        pvalue = _by_scores(problem, everywhere, null, (dependence, correlations), draws, rng)
        return GlobalTest(statistic, pvalue)

    def responses() -> Iterator[Floats]:
        # They are drawn in x's order, so that a seed means the same however the rows were given.
        order = problem.geometry.order
        state = [row[order] if row.ndim else row for row in (*null.eta, *observations.known)]
        for batch in in_pieces(draws, order.size, LARGE_PIECE):
            shape = len(range(draws)[batch]), order.size
            yield from distribution_of(likelihood).draw(
                [np.broadcast_to(s, shape) for s in state], rng
            )

    reached = 1
    for y in with_progress(responses(), draws, "Testing"):
        response = problem.geometry.restore(np.atleast_2d(y.T))
        drawn = replace(observations, data=[*response, *observations.known])
        statement = replace(problem.statement, rows=drawn)
        reached += gain(replace(problem, statement=statement))[0] >= statistic
    return GlobalTest(statistic, reached / (draws + 1))


def _by_scores(
    problem: Problem,
    everywhere: Smoothing,
    null: RowFits,
    dependent: tuple[Dependence, Correlations],
    draws: int,
    rng: np.random.Generator,
) -> float:
    """Return how often a local fit to noise gains as much as one to the global fit's scores.

    With groups, the noise is those scores with a random sign for each group: the wild cluster
    bootstrap (Cameron, Gelbach and Miller, 2008). Otherwise it has their serial correlation.
    """
    part, order = problem.part(0), problem.geometry.order
    dependence, predictors = dependent[0].take(order), part.term.predictors
    correlations = [dependent[1].get(j, Correlation()) for j in predictors]
    scores = part.observations.evaluate(null.eta[:, order])[1 + np.array(predictors)]
    # A scale's scores are too skewed for signs or for normal noise to imitate; their ranks are not.
    later = ~np.isin(predictors, part.likelihood.blocks[0].predictors)
    scores[later] = ndtri((scipy.stats.rankdata(scores[later], axis=1) - 0.5) / part.size)
    scores = standardised(scores, part.geometry.weights.copies, TO_MEASURE)
    ranked = replace(part.rows, dependence=dependence)
    effects = design_effects(replace(part, rows=ranked, correlations=dependent[1]))[1]
    normal = likelihood_for(built_in("normal"), (IDENTITY,), ("sigma",), ())

    def gain(k: int, y: Floats) -> float:
        regressors = part.observations.regressors[
            : None if predictors[k] < part.shape.leading else 0
        ]
        rows = replace(
            part.observations, likelihood=normal, data=[y, np.ones(())], regressors=regressors
        )
        term = replace(part.term.of([k]), predictors=(0,), penalty=0.0)
        local = LocalProblem(Arranged(rows, part.geometry, {}), term)
        mine, theirs = (
            (y - fit_rows(each, leave_out=False).eta[0]) ** 2 * rows.weights.each
            for each in (local, local.with_term(smoothing=everywhere))
        )
        return float(np.nansum(theirs - mine) / np.nansum(mine) / effects[k])

    def drawn() -> float:
        if dependence.groups is not None:
            signs = rng.choice([-1.0, 1.0], dependence.groups.max() + 1)[dependence.groups]
            return sum(gain(k, signs * own) for k, own in enumerate(scores))
        total = sum(gain(k, dependence.noise(c, rng)) for k, c in enumerate(correlations))
        # The correlation is itself an estimate.
        freedom = np.clip(correlations[0].freedom, FEWEST_FREEDOM, MOST_FREEDOM)
        return total * freedom / rng.chisquare(freedom)

    seen = sum(gain(k, own) for k, own in enumerate(scores))
    reached = sum(drawn() >= seen for _ in with_progress(range(draws), draws, "Testing"))
    return float((1 + reached) / (draws + 1))
