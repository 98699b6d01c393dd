"""Checks of a fit at its rows: deviance, probability transforms and autocorrelation."""

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.families.distribution import distribution_of
from locallik_pm.fitting.leave_out import RowFits
from locallik_pm.problems.dependence import Correlation
from locallik_pm.problems.problem import Problem
from locallik_pm.tuning.periodogram import Grid
from locallik_pm.tuning.spectrum import TO_MEASURE, standardised

FIRST_BRACKET, BRACKET_STEPS = 1e-3, 80  # A share of the fitted value; and its doublings.
MOST_LAGS = 40  # Over three years of months.
SATURATION = 40.0  # How far a logarithm goes to stand for its limit, as at a count of zero.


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


def autocorrelation(problem: Problem, fits: RowFits) -> Floats | None:
    """Return that of the location's scores by lag, and what is allowed for, if there are times."""
    dependence, copies = problem.statement.dependence, problem.observations.weights.copies
    if dependence is None or dependence.times is None:
        return None
    with np.errstate(all="ignore"):
        scores = np.nan_to_num(problem.observations.evaluate(fits.eta)[1:2], posinf=0, neginf=0)
        order = problem.geometry.order
        residuals = problem.geometry.restore(
            standardised(scores[:, order], copies[order], TO_MEASURE)
        )
        grid = Grid(dependence.cells(), copies)
        seen = grid.autocorrelation(residuals[0])[: min(MOST_LAGS, max(grid.length // 2, 1))]
    lags = np.arange(1, seen.size + 1)
    return np.array([seen, problem.correlations.get(0, Correlation()).at(lags)])
