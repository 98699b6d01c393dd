"""The limits within which an estimate is sound, from the fit that ignores x."""

from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import OK
from locallik_pm.fitting.constants import enough_of, fit_constants
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.terms import Guard, Shared

# The greatest standard error of a location, in spreads of the rows; and on a logarithm's scale.
NOISIEST, NOISIEST_LOG = 0.7, 1.0
NOISIEST_SHAPE = 0.4  # Of a scale or shape, in moderate changes of it.
BEYOND_CONSTANT = 2.5  # A standard error may always be so many times that of the global constant.
MARGIN = 0.25  # In spreads: how far a location may go beyond the furthest row.
SPREADS_IN_RANGE = 8.0  # At most. A robust family's scores hide how far a real trend goes.
FURTHEST_SHAPE = 6.0  # From its constant, in moderate changes: further is a collapse onto ties.
PROBES = np.sinh(np.linspace(-10, 10, 801))  # In spreads: where the furthest rows' scores are read.


def constant_fit(problem: LocalProblem, which: list[int]) -> Shared:
    """Return the constants for some predictors, with the problem's offsets."""
    rows = enough_of(problem.observations, np.arange(problem.size))
    return fit_constants(problem.observations, rows, which, problem.rows.offsets, problem.prior)


def at_constants(problem: LocalProblem, values: dict[int, float]) -> Floats:
    """Return the rows' predictors at these constants, with the problem's offsets."""
    eta = np.zeros((len(problem.likelihood.eta), problem.size))
    for j, row in enumerate(eta):
        row += values.get(j, 0.0) + problem.rows.offsets.get(j, 0.0)
    return eta


def guard_for(problem: LocalProblem, constants: list[int]) -> Guard | None:
    """Return the guard of a term, beside which the `constants` are estimated too."""
    which, likelihood = sorted({*problem.term.predictors, *constants}), problem.likelihood
    found = constant_fit(problem, which)
    if found.status != OK:
        return None
    centre = dict(zip(which, found.values.tolist(), strict=True))
    eta, weights = at_constants(problem, centre), problem.geometry.weights
    entries, first = [], likelihood.blocks[0]
    for j in problem.term.predictors:
        [squares], [information] = problem.observations.score_moments(eta, [j], slice(None))
        spread = np.sqrt(squares) / (abs(information) + np.finfo(float).tiny) or 1.0
        least = BEYOND_CONSTANT * spread / np.sqrt(weights.effective.sum())
        unit = 1.0 if likelihood.unit_free[j] else spread
        ends, noisiest = np.array([-np.inf, np.inf]), np.inf
        if likelihood.links is None or likelihood.family.penalty or likelihood.limits[j] < np.inf:
            # Their errors have no scale on which to be judged, so only failure counts.
            spread = unit
        elif j not in first.predictors:
            spread, noisiest = unit, NOISIEST_SHAPE * unit
            ends = centre[j] + FURTHEST_SHAPE * unit * np.array([-1, 1])
        else:
            if not (first.vector or first.period):
                ends = _supported(problem, eta, spread)
                if np.isfinite(ends).all() and not likelihood.unit_free[j]:
                    spread = unit = max(spread, np.ptp(ends) / SPREADS_IN_RANGE)
                ends += centre[j] + MARGIN * min(spread, unit) * np.array([-1, 1])
            noisiest = min(NOISIEST * spread, NOISIEST_LOG * unit)
            if likelihood.family.cornered:
                # Its curvature shows the error poorly far from the median.
                q = np.mean(problem.observations.known[-1])
                noisiest /= 4 * q * (1 - q)
        entries.append((centre[j], spread, *ends, max(noisiest, least)))
    fields: Any = (tuple(map(float, field)) for field in zip(*entries, strict=True))
    return Guard(*fields)


def _supported(problem: LocalProblem, eta: Floats, spread: float) -> Floats:
    """Return how far the location can go each way before every row pulls it back."""
    marks = (problem.observations.derivatives(eta, [0])[0][0], problem.observations.data[0], eta[0])
    rows = np.r_[[find(mark) for mark in marks for find in (np.argmin, np.argmax)]]
    rows = rows.repeat(PROBES.size)
    moved = eta[:, rows]
    moved[0] += np.resize(PROBES * spread, rows.size)
    pulls = problem.observations.evaluate(moved, rows)[1].reshape(-1, PROBES.size)
    if problem.likelihood.family.ends:  # A row beyond the support pulls hardest of all.
        pulls = np.where(np.isnan(pulls), -PROBES, pulls)
    with np.errstate(invalid="ignore"):
        # A pull that underflows to 0 is no pull back, and far out a heavy tail may push on.
        down, up = (pulls < 0).all(axis=0) & (PROBES >= 0), (pulls > 0).all(axis=0) & (PROBES <= 0)
    return np.array([PROBES[up].max(initial=-np.inf), PROBES[down].min(initial=np.inf)]) * spread
