"""How well a fit describes its rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import LARGE_PIECE, Floats, check_size, in_pieces
from locallik_pm.base.status import OK, describe_failures
from locallik_pm.base.tasks import with_progress
from locallik_pm.families.distribution import distribution_of
from locallik_pm.fitting.assessment import Assessment
from locallik_pm.fitting.backfit import backfit
from locallik_pm.fitting.leave_out import RowFits
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.geometry import Smoothing

FIRST_BRACKET, BRACKET_STEPS = 1e-3, 80  # A share of the fitted value; and its doublings.
NUMBERS_A_ROW = 20  # That a fit at the rows holds.
SHARED_ROUNDS = 2  # Enough for a statistic whose null distribution is found the same way.
SATURATION = 40.0  # How far a logarithm goes to stand for its limit, as at a count of zero.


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


def saturated(problem: Problem, fits: RowFits) -> Floats:
    """Return each row's greatest log-likelihood over its first predictor; 0 for a vector."""
    from scipy.optimize import elementwise

    observations, block = problem.observations, problem.likelihood.blocks[0]
    if block.vector:
        return np.zeros(fits.status.size)

    def score(first: Floats, rows: Floats) -> Floats:
        index = np.broadcast_to(rows, first.shape).ravel().astype(int)
        eta = np.r_[[first.ravel()], fits.eta[1:, index]]
        return observations.evaluate(eta, index)[1].reshape(first.shape)

    first, rows = fits.eta[0], np.arange(fits.status.size, dtype=float)
    with np.errstate(all="ignore"):
        reach = np.pi / 2 if block.period else SATURATION
        bracket = first - reach, first + reach
        if block.period:
            bracket = observations.data[0] - reach, observations.data[0] + reach
        elif not block.unit_free:
            step = FIRST_BRACKET * abs(first) + 1e-300
            bracket = elementwise.bracket_root(
                score, first - step, first + step, args=(rows,), maxiter=BRACKET_STEPS
            ).bracket
        root = elementwise.find_root(score, bracket, args=(rows,), tolerances={"xrtol": 1e-10})
        tried = [np.r_[[value], fits.eta[1:]] for value in (root.x, first, *bracket)]
        return np.fmax.reduce([observations.log_likelihood(eta) for eta in tried])


def transform(problem: Problem, fits: RowFits, rng: np.random.Generator) -> Floats:
    """Return the log probability below and above each y, randomised where y is not a point."""
    observations, likelihood = problem.observations, problem.likelihood
    distribution, y = distribution_of(likelihood), observations.data[0]
    bounds = dict(
        zip(likelihood.bounds, observations.data[1 + len(likelihood.known) :], strict=True)
    )
    exact, state = bounds.get("exact", 1.0) > 0, [*fits.eta, *observations.known]
    low = np.where(exact, likelihood.family.before(y), bounds.get("low", -np.inf))
    high = np.where(exact, y, bounds.get("high", np.inf))
    share = rng.random(y.size)
    with np.errstate(all="ignore"):
        tails = np.logaddexp(
            np.log1p(-share) + distribution.tails(state, low),
            np.log(share) + distribution.tails(state, high),
        )
        if "start" in bounds or "end" in bounds:
            cut = [
                distribution.tails(state, bounds.get(side, open_))[k]
                for k, (side, open_) in enumerate([("start", -np.inf), ("end", np.inf)])
            ]
            tails += np.log1p(-np.exp(np.array(cut) - tails))
            tails -= np.logaddexp(*tails)
    return tails


def against_global(problem: Problem, draws: int, rng: np.random.Generator) -> GlobalTest:
    """Test the global polynomial by a parametric bootstrap of the likelihood ratio."""
    if (counts := problem.observations.weights.counts) is not None:  # Each copy gets its own draw.
        check_size("test_global", rows=counts.sum(), numbers=NUMBERS_A_ROW)
        rows = np.arange(counts.size).repeat(counts.astype(int))
        copies = problem.statement.take(rows, problem.observations.weights.singly(rows))
        problem = replace(problem, statement=copies)
    observations, likelihood = problem.observations, problem.likelihood
    if likelihood.bounds:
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
