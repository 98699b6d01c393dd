"""Serial correlation from a fit's residuals, by Whittle's likelihood over a table of correlations.

Only frequencies that the fit leaves alone are read, so neither what it has absorbed nor its bias
is taken for noise.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy import fft
from scipy.special import logsumexp, softmax

from locallik_pm.base.arrays import Floats
from locallik_pm.problems.dependence import Correlation
from locallik_pm.tuning.periodogram import LONGEST, Grid

LENGTHS = np.geomspace(0.35, 400, 48)  # In steps: the lag at which a correlation falls to 1 / e.
CYCLES = np.pi * np.geomspace(0.04, 0.7, 14)  # Damped ones.
SHARES = np.r_[
    [1, 0.97, 0.92, 0.85, 0.76, 0.66, 0.55, 0.44, 0.34, 0.25, 0.18, 0.12, 0.07, 0.04],
    [0.02, 0.01, 0.004],
]
# A share over 1 takes white noise away, as in a moving average. These are shares of all of it.
BEYOND = np.array([0.4, 0.7, 0.9, 0.98])
# Prior chances: of a damped cycle, of a negative correlation, and of a share of 1 or over it.
CYCLIC, NEGATIVE, PURE, SMOOTHER = 0.1, 0.01, 0.5, 0.1
LEAST_DOUBT = 0.02  # The variance of a log variance, for all that the table lacks.
EVIDENT = 1.0  # The log Bayes factor from which there is taken to be correlation.
LEAST_GAIN = 0.5  # The share of its power that a frequency must keep to be read.
# A bin counts as no more than so many frequencies, or high ones would drown the low that matter.
MOST_IN_A_BIN = 150.0
# Where no correlation in the table fits, by a mean chi-square, the low ones count for still more.
MISFIT, MOST_IF_MISFIT = 2.0, 5.0
FEWEST_READ = 6.0  # Frequencies, for any estimate.
NEAR = 41  # Frequencies whose median is the level around one.
CLOSE = 0.05  # In the logarithm: how near the posterior's mean a variance should be.
TINY = 1e-300
LEAST_WHITE = 1e-3  # As a share: rows that tie in time may be mere copies.


class Caution(NamedTuple):
    """How residuals are kept from showing what is not noise.

    Attributes
    ----------
    rows : float
        Those nearby, whose spread is a residual's unit.
    furthest : float
        In that unit. A peak that the fit missed is a few large residuals.
    highest : float
        In medians of the power nearby. A cycle that it missed is a few large frequencies.
    steepest : float
        The power of the frequency by which that may rise among the slowest. A random walk's is 2.
    least : float
        The least unit, as a share of the spread of all rows. Where y hardly varies, as between
        rare events, a residual is mostly the fit's own error, which a small unit would magnify.
    """

    rows: float
    furthest: float
    highest: float
    steepest: float
    least: float


# Each can be fooled, in its own way, so a correlation must be evident under both.
TO_DETECT, TO_MEASURE = Caution(60, 2.0, 6.0, 0.0, 1e-6), Caution(300, 4.0, 25.0, 2.0, 1.0)


class Reading(NamedTuple):
    """The likeliest correlation, and the log Bayes factor for any against none."""

    correlation: Correlation
    evidence: float

    @property
    def is_evident(self) -> bool:
        """Whether the scores are taken to be correlated."""
        return self.evidence > EVIDENT


class _Table(NamedTuple):
    decay: Floats
    frequency: Floats
    by_lag: Floats
    shares: Floats  # Shaped (shape, share), as is the prior.
    log_prior: Floats


@cache
def _table() -> _Table:
    fine = np.exp(-1 / LENGTHS)
    kinds: list[Any] = [(fine, [0.0], 1 - CYCLIC - NEGATIVE), (fine[4:26:3], CYCLES, CYCLIC)]
    decay, frequency, chance = [], [], []
    for decays, frequencies, total in [*kinds, (fine[:26:2], [np.pi], NEGATIVE)]:
        even = np.gradient(decays) / np.gradient(decays).sum()  # Uniform in the decay.
        decay += [*decays] * len(frequencies)
        frequency += [*np.repeat(frequencies, decays.size)]
        chance += [*even * total / len(frequencies)] * len(frequencies)
    lags, widths = np.arange(LONGEST), abs(np.gradient(SHARES[1:])) + 0.01
    by_lag = np.exp(np.outer(np.log(decay), lags).clip(-50)) * np.cos(np.outer(frequency, lags))
    noisy = (1 - PURE - SMOOTHER) * widths / widths.sum()
    prior = np.outer(chance, np.r_[PURE, noisy, np.full(BEYOND.size, SMOOTHER / BEYOND.size)])
    least = (2 * fft.rfft(by_lag, 2 * LONGEST).real - 1).min(axis=1).clip(0)  # Of each spectrum.
    shares = np.c_[np.tile(SHARES, (least.size, 1)), 1 + np.outer(least / (1 - least), BEYOND)]
    return _Table(np.array(decay), np.array(frequency), by_lag, shares, np.log(prior))


def standardised(scores: Floats, copies: Floats, caution: Caution) -> Floats:
    """Return scores, in the geometry's order, in units of those nearby, and none very large."""
    rows = min(int(caution.rows), copies.size // 2 + 1)
    squares, counted = (
        abs(scipy.ndimage.uniform_filter1d(each, rows)) for each in (copies * scores**2, copies)
    )
    least = caution.least * scores.std(axis=1)[:, None] + TINY
    unit = np.sqrt(squares / counted.clip(1 / rows)).clip(least)
    limited = (scores / unit).clip(-caution.furthest, caution.furthest)
    return limited / (np.sqrt(limited**2 @ copies / copies.sum())[:, None] + TINY)


def _clumping(grid: Grid, residuals: Floats) -> float:
    """Return how many times as variable neighbours' products are as those of normal noise.

    Where large residuals come together, a few pairs are all the evidence that there is.
    """
    lag_one, of_squares = (grid.autocorrelation(each)[:1] for each in (residuals, residuals**2))
    ratio = (1 + of_squares * np.var(residuals**2)) / (1 + 2 * lag_one**2)
    return float(np.nan_to_num(ratio).max(initial=1.0))


def read(grid: Grid, scores: Floats, gain: Floats, caution: Caution) -> Reading:
    """Weigh each correlation, given scores shaped (predictor, row) that a fit has filtered."""
    residuals, table = standardised(scores, grid.copies, caution), _table()
    kept = gain > LEAST_GAIN
    power = np.where(kept, sum(map(grid.periodogram, residuals)) / gain.clip(LEAST_GAIN), 0.0)
    whole = power.sum()
    if kept.sum() > NEAR:
        level = scipy.ndimage.median_filter(power[kept], NEAR, mode="mirror")
        order = np.flatnonzero(kept).clip(1)
        level *= (order[NEAR // 4] / order).clip(1) ** caution.steepest
        power[kept] = np.minimum(power[kept], caution.highest * level)
    spectra = grid.expected(table.by_lag)
    left = grid.about_means(spectra)
    if grid.has_gaps:  # Gaps would spread the slow noise over all frequencies, but the fit has it.
        passed = np.where(kept, 1.0, gain)
        left = grid.about_means(grid.expected(grid.filtered(table.by_lag, passed)))
        left[1:] /= grid.binned(passed).clip(LEAST_GAIN)  # In each bin, only the kept are read.
    counts = np.add.reduceat(kept * 1.0, grid.edges) * (left[0] > LEAST_GAIN * spectra[0])
    used = counts > 0
    seen = np.add.reduceat(power, grid.edges)[used] / counts[used] / len(residuals)
    counts, left = counts[used] * grid.worth, left[:, used]
    if counts.sum() < FEWEST_READ or not whole > 0:
        return Reading(Correlation(), -np.inf)
    if grid.ties:  # They differ by white noise alone.
        seen = np.r_[seen, np.mean([grid.within_steps(each) for each in residuals])]
        counts, left = np.r_[counts, grid.ties / 2], np.c_[left, np.full(len(left), LEAST_WHITE)]
        left[0, -1] = 1.0
    clumping = np.mean([_clumping(grid, each) for each in residuals])
    counts = np.minimum(counts / clumping, MOST_IN_A_BIN)
    shares = np.minimum(table.shares, 1.0) if grid.ties else table.shares
    mixed = left[0] + shares[..., None] * (left[1:, None] - left[0])
    mixed = mixed.clip(LEAST_WHITE**2 * left[0])
    fit, scale = _whittle(seen, counts, mixed)
    evidence = logsumexp(fit + table.log_prior) - _whittle(seen, counts, left[0])[0]
    likeliest = np.unravel_index(fit.argmax(), fit.shape)
    if (
        np.mean(counts * np.log(seen.clip(TINY) / (scale[likeliest] * mixed[likeliest])) ** 2)
        > MISFIT
    ):
        fit, scale = _whittle(seen, np.minimum(counts, MOST_IF_MISFIT), mixed)

    # What matters is the power at the frequencies that the fit follows.
    followed = np.add.reduceat(~kept * 1.0, grid.edges)
    followed[0] += 1.0
    low = spectra @ followed
    log_low = np.log(
        scale * (low[0] + shares * (low[1:, None] - low[0])).clip(LEAST_WHITE * low[0])
    )
    posterior = softmax(fit + table.log_prior)
    deviations = log_low - (posterior * log_low).sum()
    best = (fit + table.log_prior - (deviations / CLOSE) ** 2 / 2).argmax()
    shape, share = np.unravel_index(best, fit.shape)
    found = Correlation(
        float(shares[shape, share] * power.sum() / whole),
        float(table.decay[shape]),
        float(table.frequency[shape]),
        freedom=float(2 / ((posterior * deviations**2).sum() + LEAST_DOUBT)),
    )
    return Reading(found, float(evidence))


def _whittle(seen: Floats, counts: Floats, expected: Floats) -> tuple[Floats, Floats]:
    """Return the log-likelihood at the best scale, and that scale."""
    scale = (1 / expected) @ (seen * counts) / counts.sum()
    return -np.log(expected) @ counts - counts.sum() * np.log(scale), scale
