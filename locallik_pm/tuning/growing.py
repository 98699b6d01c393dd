"""Growing a forest on the rows' scores, with scikit-learn's extremely randomised trees."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from locallik_pm.base.arrays import Floats, Ints, check_size
from locallik_pm.base.tasks import side_by_side
from locallik_pm.problems.local import Arranged
from locallik_pm.smoothing.forest import FOLDS, Forest
from locallik_pm.smoothing.geometry import Geometry, distinct

TRIED = 0.8  # The share of the columns that each split may choose among.
# For the location and for a scale: rounds of trees, and the rows that a leaf must have.
ROUNDS, SMALLEST = (40, 20), (2, 8)
LARGE = 20_000  # Beyond so many rows a forest has half the trees, and leaves twice as large.
NUMBERS_HELD = 3  # For each row and each of the location's trees, with a scale's forest too.
PRECISION = 2.0**12  # Steps in a standard deviation of the scores.
LEVEL_ROWS = 2.0  # A level's mean score is shrunk as if it had so many more rows, at the mean.


class Grower:
    """Some rows in an order of their own, so that no forest depends on how they came."""

    def __init__(self, rows: Arranged) -> None:
        self.geometry, self.is_large = rows.geometry, rows.geometry.size > LARGE
        geometry, points = rows.geometry, rows.geometry.points
        remedy, trees = "use a formula, or a sample of the rows", self._rounds(False) * FOLDS
        check_size("The forests", remedy, rows=geometry.size, trees=trees, numbers=NUMBERS_HELD)
        # Nor on that of the columns, or on their units.
        signatures = [
            (np.unique(c).size, np.round(np.nan_to_num(scipy.stats.skew(c)) if np.ptp(c) else 0, 9))
            for c in points.T
        ]
        self.columns = np.array(sorted(range(points.shape[1]), key=signatures.__getitem__))
        place = distinct(points[:, self.columns])[1]
        data = [column for column in rows.observations.data if column.ndim]
        self.order = np.lexsort([*data, geometry.weights.each, place])
        if rows.dependence and (groups := rows.dependence.groups) is not None:
            first = np.full(groups.max() + 1, geometry.size)
            np.minimum.at(first, groups[self.order], np.arange(geometry.size))
            place = np.unique(first[groups], return_inverse=True)[1]
        rng = np.random.default_rng(0)
        folds = [rng.permutation(place.max() + 1) % FOLDS for _ in range(self._rounds(False))]
        self.folds = np.array(folds, np.int8)[:, place]

    def _rounds(self, is_later: bool) -> int:
        return ROUNDS[is_later] // (1 + self.is_large)

    def smallest(self, is_later: bool) -> int:
        """Return the rows that a leaf must have."""
        return SMALLEST[is_later] * (1 + self.is_large)

    def grow(self, scores: Floats, direction: Floats, is_later: bool) -> Forest:
        """Return a forest that splits on scores shaped (predictor, row).

        A `direction` that is not 0 adds an index, the columns' weighted sum, to split on.
        """
        geometry, order, rounds = self.geometry, self.order, self._rounds(is_later)
        numeric = [*geometry.columns, *([direction @ geometry.columns] * bool(direction.any()))]
        scales = [_Ranks(column[order]) for column in numeric]
        levels = np.r_[0, (geometry.codes.max(axis=1) + 1).cumsum()].astype(np.int64)
        count, width = len(geometry.columns), geometry.points.shape[1]
        table = np.zeros((geometry.size, width + bool(direction.any())), np.float32)
        for j, scale in zip([*range(count), width], scales, strict=False):
            table[:, j] = scale.values
        columns = np.r_[self.columns, width : table.shape[1]]
        weights = geometry.weights.case
        job = _Job(
            table[:, columns],
            scores.T[order] / (scores.std(axis=1) + np.finfo(float).tiny),
            None if weights is None else weights[order],
            self.folds[:rounds, order],
            geometry.codes[:, order].astype(np.int64),
            np.argsort(columns)[count:width],
            geometry.ordered,
            self.smallest(is_later),
            standardised(geometry)[: 0 if is_later else None, order].T.copy(),
        )
        grown = side_by_side(_grow_one, job, range(rounds * FOLDS), "Growing the forest")
        roots = np.r_[0, np.cumsum([own[0].size for own in grown[:-1]])].astype(np.int64)
        feature, threshold, right, ranks = (
            np.concatenate(each) for each in zip(*grown, strict=True)
        )
        column = np.where(feature < 0, -1, columns[feature.clip(0)]).astype(np.int16)
        for j, scale in zip([*range(count), width], scales, strict=False):
            threshold[column == j] = scale.back(threshold[column == j])
        right = right + roots.repeat([own[0].size for own in grown]).astype(np.int32)
        folds = geometry.restore(self.folds[:rounds])
        return Forest(
            roots, column, threshold, right, ranks.reshape(roots.size, -1), levels, direction, folds
        )


def standardised(geometry: Geometry) -> Floats:
    """Return the columns about their means, in standard deviations."""
    centred = geometry.columns - geometry.columns.mean(axis=1, keepdims=True)
    return centred / geometry.spread[:, None]


def slopes_of(z: Floats, values: Floats) -> Floats:
    """Return those of least squares on standardised columns, with the ridge of one more row."""
    return np.linalg.solve(z @ z.T + np.eye(len(z)), z @ values)


class _Ranks:
    """A column as its ranks, so that random cuts fall among the rows however skewed it is."""

    def __init__(self, column: Floats) -> None:
        self.own, which, counts = np.unique(column, return_inverse=True, return_counts=True)
        self.ranks = (counts.cumsum() - counts / 2) / column.size
        self.values = self.ranks[which]

    def back(self, thresholds: Floats) -> Floats:
        return np.interp(thresholds, self.ranks, self.own)


class _Job(NamedTuple):
    table: Any
    scores: Floats
    weights: Floats | None
    folds: Any
    codes: Ints
    coded: Ints  # Where the categorical columns stand in the table.
    ordered: Any
    smallest: int
    lines: Floats  # The columns in which windows will have slopes, shaped (row, column).


def _grow_one(job: _Job, k: int) -> tuple[Any, ...]:
    """Return a tree's columns, thresholds and right children, and its numbers for the levels."""
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    rows = np.flatnonzero(job.folds[k // FOLDS] != k % FOLDS)
    rows = rows if rows.size else np.arange(1)
    table, scores, ranks = job.table[rows], job.scores[rows], [np.empty(0)]
    lines = job.lines[rows] - job.lines[rows].mean(axis=0)
    # The trees need find only what lines miss.
    scores = scores - lines @ slopes_of(lines.T, scores)
    # Sums of these are exact, so rounding never decides between two equal splits.
    scores = np.round(scores * PRECISION)
    for codes, j, is_ordered in zip(job.codes, job.coded, job.ordered, strict=True):
        own, count = scores[:, k // FOLDS % scores.shape[1]], codes.max() + 1
        sums, sizes = (np.bincount(codes[rows], each, count) for each in (own - own.mean(), None))
        ranks.append(np.arange(count) * 1.0 if is_ordered else sums / (sizes + LEVEL_ROWS))
        table[:, j] = ranks[-1][codes[rows]]
    tree = ExtraTreeRegressor(min_samples_leaf=job.smallest, max_features=TRIED, random_state=k)
    with config_context(skip_parameter_validation=True, assume_finite=True):
        weights = None if job.weights is None else job.weights[rows]
        found = tree.fit(table, scores, weights, check_input=False).tree_
    return (
        found.feature.astype(np.int16),
        found.threshold.copy(),
        found.children_right.astype(np.int32),
        np.concatenate(ranks),
    )
