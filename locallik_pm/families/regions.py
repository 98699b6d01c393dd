"""Modes and highest-density regions, found on a grid that follows each distribution's quantiles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from locallik_pm.base.arrays import Floats, Mask
from locallik_pm.families.distribution import Distribution

LEVELS = expit(np.r_[-20, -14, -10, -7, -5, np.linspace(-4, 4, 17), 5, 7, 10, 14, 20])
BETWEEN = np.arange(40) / 40
GRID = LEVELS.size * BETWEEN.size
HALVINGS = 40  # Bisection then leaves 1e-12 of its bracket.
BESIDE = 1e-3  # Of the bracket: far enough to show the density's slope through rounding.
DEPTH = 100  # A log density this far below the peak holds no probability.
BESIDE_ATOM = 1e-12  # Of the grid's range: where the density next to an atom is read.


def _grid(distribution: Distribution, state: Sequence[Any]) -> tuple[Floats, Floats]:
    """Return rising values of y for each target, and their log densities."""
    quantiles = distribution.ppf(state, LEVELS)
    grid = quantiles[:, :-1, None] + np.diff(quantiles)[:, :, None] * BETWEEN
    grid = np.c_[grid.reshape(len(grid), -1), quantiles[:, -1]]
    if distribution.family.support.discrete:
        grid = grid.round()
    if not distribution.family.atoms:
        return grid, distribution.logpdf(state, [grid])
    # An atom is higher than any density, and has no width.
    atoms = np.hstack(np.broadcast_arrays(*distribution.atoms(state), grid[:, :1])[:-1])
    gap = BESIDE_ATOM * np.maximum(grid[:, -1:] - grid[:, :1], abs(atoms))
    grid = np.sort(np.hstack([grid, atoms - gap, atoms, atoms + gap]), axis=1)
    density, on = (
        distribution.logpdf(state, [grid]),
        (grid[..., None] == atoms[:, None]).any(axis=2),
    )
    return grid, np.where(on, density.max(axis=1, keepdims=True) + 1, density)


def _snapped(distribution: Distribution, state: Sequence[Any], grid: Floats, y: Floats) -> Floats:
    """Move values, shaped (target, any), that are as near to an atom as the grid goes onto it."""
    for atom in distribution.atoms(state):
        gap = 2 * BESIDE_ATOM * np.maximum(grid[:, -1:] - grid[:, :1], abs(atom))
        y = np.where(abs(y - atom) <= gap, atom, y)
    return y


def _pack(found: Mask, values: Floats) -> Floats:
    """Lay out the values of the marked cells, in order, as rows padded with NaN."""
    packed = np.full((len(found), int(found.sum(axis=1).max(initial=1))), np.nan)
    packed[np.nonzero(found)[0], (found.cumsum(axis=1) - 1)[found]] = values
    return packed


def stacked(parts: Sequence[Floats]) -> Floats:
    """Join the results for several groups of targets, padded with NaN to the widest."""
    width = max(part.shape[1] for part in parts)
    pads = [np.pad(p, [(0, 0), (0, width - p.shape[1])], constant_values=np.nan) for p in parts]
    return np.vstack(pads)


def modes(distribution: Distribution, state: Sequence[Any]) -> Floats:
    """Return each target's local maxima, highest first. The state is shaped (target, 1)."""
    grid, density = _grid(distribution, state)
    whole = distribution.family.support.discrete
    padded = np.pad(density, ((0, 0), (1, 1)), constant_values=-np.inf)
    # Counts repeat along the grid, so look back to the last value that differed.
    fresh = np.c_[np.ones(len(grid), bool), np.diff(grid) > 0]
    before = np.maximum.accumulate(np.where(fresh, np.arange(grid.shape[1]), 0), axis=1)
    last = np.c_[fresh[:, 1:], np.ones(len(grid), bool)]
    peaks = last & (density > np.take_along_axis(padded, before, 1)) & (density >= padded[:, 2:])
    targets, cells = np.nonzero(peaks)
    own = [np.broadcast_to(array, (len(grid), 1))[targets, 0] for array in state]
    low = grid[targets, np.maximum(before[peaks] - 1, 0)]
    high = grid[targets, np.minimum(cells + 1, grid.shape[1] - 1)]
    for _ in range(HALVINGS):
        middle = np.floor((low + high) / 2) if whole else (low + high) / 2
        beside = middle + (1.0 if whole else BESIDE * (high - low))
        rising = distribution.logpdf(own, [beside]) > distribution.logpdf(own, [middle])
        low, high = np.where(rising, beside, low), np.where(rising, high, middle)
    heights = _pack(peaks, distribution.logpdf(own, [high]))
    found = _snapped(distribution, state, grid, _pack(peaks, high))
    for atom in distribution.atoms(state):
        heights[found == atom] = np.inf
    return np.take_along_axis(found, np.argsort(-heights, axis=1), 1)


def highest_density(
    distribution: Distribution, state: Sequence[Any], prob: float
) -> tuple[Floats, Floats]:
    """Return the ends of the intervals that form the smallest set with this probability."""
    grid, density = _grid(distribution, state)
    whole, count = distribution.family.support.discrete, len(grid)
    padded = np.pad(density, ((0, 0), (1, 1)), constant_values=-np.inf)
    edges = np.pad(grid, ((0, 0), (1, 1)), mode="edge")

    def region(level: Floats) -> list[Floats]:
        above, ends = padded >= level[:, None], []
        for side in (-1, 1):
            found = above & ~np.roll(above, -side, axis=1)
            targets, cells = np.nonzero(found)
            inner, outer = padded[found], padded[targets, cells + side]
            share = np.nan_to_num((inner - level[targets]) / (inner - outer))
            gap = (edges[targets, cells + side] - edges[found]) * share
            ends.append(_pack(found, edges[found] + (np.trunc(gap) if whole else gap)))
        return ends

    with np.errstate(invalid="ignore"):
        high = density.max(axis=1)
        low = np.maximum(np.where(density > -np.inf, density, np.inf).min(axis=1), high - DEPTH)
        for _ in range(HALVINGS):
            level = (low + high) / 2
            lower, upper = region(level)
            below, within = (
                distribution.tails(state, end)[0]
                for end in (distribution.family.before(lower), upper)
            )
            enough = np.nansum(np.exp(within) - np.exp(below), axis=1) >= prob
            low, high = np.where(enough, level, low), np.where(enough, high, level)
        lower, upper = region(low)
    lower, upper = (
        _snapped(distribution, state, grid, end.reshape(count, -1)) for end in (lower, upper)
    )
    return lower, upper
