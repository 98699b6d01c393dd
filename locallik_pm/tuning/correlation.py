"""The correlation of the rows' scores, from the residuals of one fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from locallik_pm.base.arrays import Floats, Mask
from locallik_pm.engine.dependent import series
from locallik_pm.families.likelihood import Block, Likelihood
from locallik_pm.fitting.effects import typical_rows
from locallik_pm.fitting.leave_out import fit_halfway, fit_rows
from locallik_pm.problems.dependence import Correlation, Correlations, Dependence
from locallik_pm.problems.local import LocalProblem
from locallik_pm.tuning import spectrum
from locallik_pm.tuning.periodogram import LONGEST, Grid

# A memory of so many steps is too long for a stretch, and is read again in steps so much longer.
LONG_MEMORY, COARSER = 60.0, 8
NARROW = 0.4  # A wider span was not chosen for a spike.
# Squared bends, over their median: where a spike's bias begins, and more than noise gives anywhere.
SHARP, SHARPEST = 3.0, 6.5
# A residual at a peak, over the upper decile of their sizes; and the rows that share it.
MISSED, UPPER_DECILE, AROUND = 2.2, 0.9, 9
MOST_LASTING = 0.9999  # Rows of a group are never taken to be mere copies.


def telling_blocks(likelihood: Likelihood) -> list[Block]:
    """Return the parameters whose scores are read: the location, and any chance, as of a zero."""
    first, *later = likelihood.blocks
    return [first, *(block for block in later if block.link == "logit")]


def with_implied(likelihood: Likelihood, found: Correlations) -> Correlations:
    """Add the correlations of scales and shapes, which follow from the location's."""
    if 0 not in found:
        return found
    told = {j for block in telling_blocks(likelihood) for j in block.predictors}
    implied = found[0] if likelihood.links is None else found[0].squared
    return {**found, **{j: implied for j in range(len(likelihood.eta)) if j not in told}}


class Residuals(NamedTuple):
    """A fit's scores, shaped (predictor, row), and the rows where it is not sharply bent."""

    problem: LocalProblem
    scores: Floats
    calm: Mask


def scores_at(problem: LocalProblem, eta: Floats) -> Floats:
    """Return the rows' scores, times the roots of their weights. A row without a fit has 0."""
    with np.errstate(all="ignore"):
        scores = problem.observations.evaluate(eta)[1 : 1 + len(eta)]
    return np.nan_to_num(scores, posinf=0.0, neginf=0.0) * np.sqrt(problem.geometry.weights.own)


def residuals_of(problem: LocalProblem) -> Residuals:
    """Fit a term at the rows."""
    eta = fit_halfway(problem)[1] if problem.is_grouped else fit_rows(problem, False).eta
    scores, own = scores_at(problem, eta), problem.term.predictors[0]
    return Residuals(problem, scores, _calm(problem, np.nan_to_num(eta[own]), scores[own]))


def _calm(problem: LocalProblem, fitted: Floats, scores: Floats) -> Mask:
    """Tell which rows are away from spikes and jumps, where a fit's bias would pass for noise."""
    span = problem.smoothing.span or 1.0
    if span > NARROW or not problem.geometry.on_a_line or problem.is_grouped:
        return np.ones(problem.size, bool)
    bend = scipy.ndimage.uniform_filter1d(
        np.pad(np.diff(fitted, 2), 1) ** 2, max(int(span * problem.size / 2), 3)
    )
    usual = np.median(bend)
    missed = abs(scores) > MISSED * np.quantile(abs(scores), UPPER_DECILE)
    if bend.max() <= SHARPEST * usual and not missed.any():
        return np.ones(problem.size, bool)
    return (bend <= SHARP * usual) & ~scipy.ndimage.maximum_filter1d(missed, AROUND)


def correlations_in(residuals: Residuals, blocks: list[Block], sure: bool = False) -> Correlations:
    """Return the problem's correlations, with those of some parameters and what they imply.

    A serial one must be evident, unless we are already `sure` of it.
    """
    problem, found = residuals.problem, dict(residuals.problem.correlations)
    for block in blocks:
        scores = residuals.scores[list(block.predictors)]
        own = _serial(residuals._replace(scores=scores), block.predictors[0], sure)
        if problem.is_grouped:
            own = _with_lasting(problem, scores, own)
        found |= dict.fromkeys(block.predictors, own)
    return with_implied(problem.likelihood, found)


def _dependence(problem: LocalProblem) -> Dependence:
    assert problem.rows.dependence is not None
    return problem.rows.dependence


def _serial(residuals: Residuals, predictor: int, sure: bool) -> Correlation:
    problem, scores, calm = residuals
    dependence, stride = _dependence(problem), 1
    if dependence.times is None or not np.ptp(problem.observations.data[0]):
        return Correlation()
    rows = typical_rows(problem) if predictor in problem.term.predictors else ()
    fitted_by = [(row, *series.smoother_row(problem, predictor, row)) for row in rows]
    found, copies = Correlation(), problem.geometry.weights.copies
    while True:
        grid = Grid(dependence.cells(stride), copies)
        gain = np.mean([grid.gain(*each) for each in fitted_by] or [np.ones(grid.length + 1)], 0)
        reading = spectrum.read(grid, scores, gain, spectrum.TO_MEASURE)
        if not (own := reading.correlation):
            return found
        if not (sure or found):
            # True noise is sharply bent here and there too, so only this test leaves rows out.
            tested = grid if calm.all() else replace(grid, copies=copies * calm)
            if not (
                reading.is_evident
                and spectrum.read(tested, scores * calm, gain, spectrum.TO_DETECT).is_evident
            ):
                return found
        found, stride = replace(own, stride=stride), stride * COARSER
        if grid.cells.tick.max() < LONGEST or found.decay < np.exp(-1 / LONG_MEMORY):
            return found


def _with_lasting(problem: LocalProblem, scores: Floats, serial: Correlation) -> Correlation:
    """Add the correlation that lasts through a group, from the spread of the groups' means."""
    dependence, copies = _dependence(problem), problem.geometry.weights.copies
    residuals = spectrum.standardised(scores, copies, spectrum.TO_MEASURE)
    groups = dependence.groups
    assert groups is not None
    line = copies / np.sqrt(np.bincount(groups, copies)[groups])
    seen = np.mean([(np.bincount(groups, line * each) ** 2).sum() for each in residuals])
    without = series.of_sums(dependence, serial, np.arange(line.size), line[None], copies).dependent
    most = copies.sum() - without.item()
    lasting = float(np.clip((seen - without.item()) / max(most, 1.0), 0, MOST_LASTING))
    return replace(serial, share=serial.share * (1 - lasting), lasting=lasting)
