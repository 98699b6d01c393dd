"""Windows from a forest: a row weighs as often as it shares a node with the target.

A tree is followed for as long as its nodes hold so many rows, so one forest serves every size.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.pickling import FromFields
from locallik_pm.compiled.jit import compiled, inlined, inner

FOLDS = 3  # Trees come in rounds of so many, each grown without one fold of the rows.


class Trees(NamedTuple):
    """A forest with rows in it, as compiled code reads it. See `Forest` for the first fields."""

    roots: Ints
    column: Any
    threshold: Floats
    right: Any
    ranks: Floats
    levels: Ints
    direction: Floats
    folds: Any
    units: Ints  # Unless empty, each row's group, which is left out with it.
    members: Any  # Each tree's rows, in the order of its leaves.
    first: Any  # Where each node's rows begin among its tree's,
    count: Any  # how many they are,
    mass: Any  # and how many with their copies.


def _without_rows(*fields: Any, size: int, units: Ints) -> Trees:
    trees, nodes = fields[0].size, fields[1].size
    places = np.empty((trees, size), np.int32), *np.zeros((2, nodes), np.int32)
    return Trees._make((*fields, units, *places, np.zeros(nodes, np.float32)))


@dataclass(frozen=True, eq=False, repr=False)
class Forest(FromFields):
    """Trees as arrays, with an entry for each node. A left child follows its parent.

    Attributes
    ----------
    roots : ndarray
    column : ndarray
        What a node splits: a column, a categorical one, or last the index. It is -1 at a leaf.
    threshold, right : ndarray
    ranks : ndarray
        For each tree, the number that stands for each level of each categorical column.
    levels : ndarray
        Where each such column's begin.
    direction : ndarray
        The weights of the columns in the index.
    folds : ndarray
        Each row's in each round, in the neutral order.
    """

    roots: Ints
    column: Any
    threshold: Floats
    right: Any
    ranks: Floats
    levels: Ints
    direction: Floats
    folds: Any

    def __repr__(self) -> str:
        return f"Forest of {self.roots.size} trees and {self.column.size} nodes"

    @cached_property
    def _filled(self) -> WeakKeyDictionary[Any, Trees]:
        return WeakKeyDictionary()

    def filled(self, geometry: Any, groups: Ints | None) -> Trees:
        """Return the trees with a geometry's rows in them."""
        if geometry not in self._filled:
            self._check(geometry)
            arrays = [
                np.require(a, t, ["C", "W"]) for a, t in zip(self._arrays, TYPES, strict=True)
            ]
            arrays[-1] = np.ascontiguousarray(arrays[-1][:, geometry.order])
            units = np.empty(0, np.int64) if groups is None else groups
            trees = _without_rows(*arrays, size=geometry.size, units=units)
            _fill(trees, np.ascontiguousarray(geometry.points), np.array(geometry.weights.copies))
            self._filled[geometry] = trees
        return self._filled[geometry]

    @property
    def _arrays(self) -> tuple[Any, ...]:
        own = self.roots, self.column, self.threshold, self.right
        return *own, self.ranks, self.levels, self.direction, self.folds

    def _check(self, geometry: Any) -> None:
        """Raise unless every position is in range: a file could hold any, and loops test none."""
        size, split = self.column.size, np.flatnonzero(self.column >= 0)
        ends = np.r_[self.roots[1:], size]
        is_sound = (
            self.roots[:1].tolist() == [0]
            and (self.roots < ends).all()
            and self.threshold.shape == self.right.shape == (size,)
            and self.direction.shape == (len(geometry.columns),)
            and self.levels.shape == (len(geometry.codes) + 1,)
            and self.ranks.shape == (self.roots.size, self.levels[-1])
            and self.levels[0] == 0
            and (np.diff(self.levels) > 0).all()
            and self.folds.shape == (self.roots.size / FOLDS, geometry.size)
            and (split + 1 < self.right[split]).all()
            and (self.right[split] < ends[np.searchsorted(self.roots, split, "right") - 1]).all()
            and np.bincount(np.r_[self.roots, split + 1, self.right[split]]).max() == 1
        )
        if not is_sound:
            raise ValueError("The stored forest is damaged; fit the model and save it again")


TYPES = (np.int64, np.int16, float, np.int32, float, np.int64, float, np.int8)
NO_TREES = _without_rows(
    *(np.empty((0, 0) if k in (4, 7) else 0, kind) for k, kind in enumerate(TYPES)),
    size=0,
    units=np.empty(0, np.int64),
)


@inlined
def _index(trees: Trees, point: Floats) -> float:
    total = 0.0
    for j in range(trees.direction.size):
        total += trees.direction[j] * point[j]
    return total


@inlined
def _node(trees: Trees, tree: int, point: Floats, index: float, least: float) -> int:
    """Return the last node on a point's way down that has at least so many rows."""
    node, columns, column = trees.roots[tree], trees.direction.size, trees.column
    while column[node] >= 0:
        value, code = index, column[node] - columns
        if code < 0:
            value = point[column[node]]
        elif code < trees.levels.size - 1:
            level = trees.levels[code] + int(point[column[node]])
            value = trees.ranks[tree, min(level, trees.levels[code + 1] - 1)]
        child = node + 1 if value <= trees.threshold[node] else trees.right[node]
        if trees.mass[child] < least:
            break
        node = child
    return node


@compiled
def _fill(trees: Trees, points: Floats, copies: Floats) -> None:
    leaves, count, first = np.empty(len(points), np.int64), trees.count, trees.first
    for tree, root in enumerate(trees.roots):
        end = trees.roots[tree + 1] if tree + 1 < trees.roots.size else count.size
        for i in range(leaves.size):
            leaves[i] = _node(trees, tree, points[i], _index(trees, points[i]), -1.0)
            count[leaves[i]] += 1
            trees.mass[leaves[i]] += copies[i]
        for node in range(root + 1, end):
            first[node] = first[node - 1] + count[node - 1]
        place = first[root:end].copy()
        for i in range(leaves.size):
            trees.members[tree, place[leaves[i] - root]] = i
            place[leaves[i] - root] += 1
        for node in range(end - 1, root - 1, -1):
            if trees.column[node] >= 0:
                count[node] = count[node + 1] + count[trees.right[node]]
                trees.mass[node] = trees.mass[node + 1] + trees.mass[trees.right[node]]


@inner
def collect(
    trees: Trees, target: Floats, skip: int, tally: Floats, met: Ints, rows: Ints, share: Floats
) -> int:
    """List a window's rows and their shares, if there is room. Return their number.

    For a row to `skip`, only the trees that never saw it count. `tally` is room, left at zero.
    """
    size, index = 0, _index(trees, target)
    for tree in range(trees.roots.size):
        if skip >= 0 and trees.folds[tree // FOLDS, skip] != tree % FOLDS:
            continue
        # The row itself is not one of those that the node needs.
        node = _node(trees, tree, target, index, target[-1] + (skip >= 0))
        members, each = trees.members[tree, trees.first[node] :], 1.0 / trees.mass[node]
        for i in range(trees.count[node]):
            row = members[i]
            met[size] = row
            size += tally[row] == 0.0
            tally[row] += each
    kept, left_out = 0, trees.units[skip] if skip >= 0 and trees.units.size else -1
    for i in range(size):
        row = met[i]
        if size <= rows.size and (left_out < 0 or trees.units[row] != left_out):
            rows[kept], share[kept] = row, tally[row]
            kept += 1
        tally[row] = 0.0
    return kept if size <= rows.size else size


@compiled
def own_shares(trees: Trees, points: Floats, least: float) -> Floats:
    """Return each row's share in its own window."""
    shares = np.zeros(len(points))
    for tree in range(trees.roots.size):
        for i, point in enumerate(points):
            shares[i] += 1.0 / trees.mass[_node(trees, tree, point, _index(trees, point), least)]
    return shares
