"""Very many targets: fits at the nodes of adaptive cells, and checked interpolation between."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.base.jit import compiled
from locallik_pm.base.status import OK
from locallik_pm.engine.run import window_size
from locallik_pm.problem import Problem
from locallik_pm.smoothing.space import distinct

MANY_TARGETS = 5000
# A quadratic through every other node must meet the rest within this many standard errors. The
# quartic through all of them, which is what is used, is then closer still.
TOLERANCE = 0.05
SIDE, FEWEST_ROWS, MOST_COLUMNS = 5, 300, 3
LAGRANGE = (1 / 24, -1 / 6, 1 / 4, -1 / 6, 1 / 24)
QUADRATIC = (
    np.array(
        [[8, 0, 0, 0, 0], [3, 0, 6, 0, -1], [0, 0, 8, 0, 0], [-1, 0, 6, 0, 3], [0, 0, 0, 0, 8]]
    )
    / 8
)

# A result is a named tuple of arrays by target: `status` first, then floats that include `coef`,
# `radius`, `rows`, and the `inverse` Hessian of the coefficients in `chosen`.
type Result = Any


def at_many(
    problem: Problem,
    points: Floats,
    compute: Callable[[Floats], Result],
    chosen: Ints,
    many: int = MANY_TARGETS,
) -> tuple[Result, Mask]:
    """Return ``compute(points)``, interpolated where that is safe and pays, and where it was."""
    columns = len(problem.geometry.columns)
    if len(points) <= many:
        return compute(points), np.zeros(len(points), bool)
    rows = window_size(
        problem, problem.geometry.targets(points[:: len(points) // 50], problem.smoothing)
    )
    template = compute(points[:1])
    widths = [math.prod(array.shape[1:]) for array in template[1:]]
    table = np.empty((len(points), sum(widths)))
    status, between = np.full(len(points), OK), np.zeros(len(points), bool)
    if not problem.exact and columns <= MOST_COLUMNS and rows >= FEWEST_ROWS:
        level = max(int(np.log2(2 * problem.geometry.size / rows) / columns) + 1, 1)
        groups = distinct(points[:, columns:])[1] if points.shape[1] > columns else None
        for group in range(1 if groups is None else groups.max() + 1):
            members = np.arange(len(points)) if groups is None else np.flatnonzero(groups == group)
            _refine(points, members, columns, level, compute, chosen, table, between)
    if not between.all():
        rest = np.flatnonzero(~between)
        unique, which = distinct(points[rest])
        result = compute(unique)
        status[rest], table[rest] = result.status[which], _packed(result)[which]
    parts = np.split(table, np.cumsum(widths)[:-1], axis=1)
    arrays = [
        part.reshape(len(points), *like.shape[1:])
        for part, like in zip(parts, template[1:], strict=True)
    ]
    return type(template)(status, *arrays), between


def _packed(result: Result) -> Floats:
    return np.hstack([array.reshape(len(array), -1) for array in result[1:]])


def _refine(
    points: Floats,
    pending: Ints,
    columns: int,
    level: int,
    compute: Callable[[Floats], Result],
    chosen: Ints,
    table: Floats,
    between: Mask,
) -> None:
    """Halve cells until each passes the check, or holds too few targets to be worth its nodes."""
    own = points[:, :columns].take(pending, axis=0)
    low, codes = own.min(axis=0), points[pending[0], columns:]
    whole = own.max(axis=0) - low
    place = (own - low) / np.where(whole > 0, whole, 1.0)
    corners = np.array(list(product(range(SIDE), repeat=columns)))
    # Targets that repeat are cheaper to fit once each.
    repeats = (
        len(distinct(own[:200])[0]) < len(own[:200])
        or len(distinct(own[:: len(own) // 200 + 1])[0]) < 100
    )
    budget = len(distinct(own)[0]) if repeats else len(own)
    while pending.size and level * columns <= 24:
        side = 2**level
        cell_of, counts = _count_cells(place, side)
        live = np.flatnonzero(counts > (SIDE - 1) ** columns)
        budget -= live.size * (SIDE - 1) ** columns
        if not live.size or budget < 0:
            return
        origins = np.array(np.unravel_index(live, (side,) * columns)).T * (SIDE - 1)
        lattice, node_of = distinct((origins[:, None] + corners).reshape(-1, columns))
        node_of = node_of.reshape(live.size, -1)
        nodes = low + whole * lattice / (side * (SIDE - 1))
        result = compute(np.c_[nodes, np.tile(codes, (len(nodes), 1))])
        sound = (result.status == OK) & (result.rows >= FEWEST_ROWS / 4)
        smooth = sound[node_of].all(axis=1) & _passes(result, chosen, node_of, columns)
        if result.radius.shape[1] == columns:
            smooth &= (result.radius[node_of].min(axis=1) >= whole / side).all(axis=1)
        slot = np.full(counts.size, -2)
        slot[live] = np.where(smooth, np.arange(live.size), -1)
        slots, level = slot[cell_of], level + 1
        _interpolate(place, side, slots, _packed(result)[node_of], pending, table, between)
        again = np.flatnonzero(slots == -1)
        pending, place = pending.take(again), place.take(again, axis=0)


def _passes(result: Result, chosen: Ints, node_of: Ints, columns: int) -> Mask:
    values = result.coef[:, chosen][node_of]
    guess = values.reshape(len(values), *[SIDE] * columns, -1)
    for axis in range(1, columns + 1):
        guess = np.moveaxis(np.tensordot(QUADRATIC, guess, (1, axis)), 0, axis)
    variance = np.diagonal(result.inverse, axis1=1, axis2=2)[node_of]
    return ((guess.reshape(values.shape) - values) ** 2 <= TOLERANCE**2 * variance).all(axis=(1, 2))


@compiled
def _count_cells(place: Floats, side: int) -> tuple[Ints, Ints]:
    cell_of, counts = np.zeros(len(place), np.int64), np.zeros(side ** place.shape[1], np.int64)
    for i in range(len(place)):
        for j in range(place.shape[1]):
            cell_of[i] = cell_of[i] * side + min(int(place[i, j] * side), side - 1)
        counts[cell_of[i]] += 1
    return cell_of, counts


@compiled
def _interpolate(
    place: Floats,
    side: int,
    slots: Ints,
    values: Floats,
    rows: Ints,
    table: Floats,
    between: Mask,
) -> None:
    """Fill the rows whose cells have a slot, by Lagrange's quartic in each column."""
    weights = np.empty(values.shape[1])
    for i in range(len(place)):
        if slots[i] < 0:
            continue
        weights[0], count = 1.0, 1
        for j in range(place.shape[1]):
            t = 4.0 * (place[i, j] * side - min(int(place[i, j] * side), side - 1))
            a, b, c, d = t - 1.0, t - 2.0, t - 3.0, t - 4.0
            basis = (a * b * c * d, t * b * c * d, t * a * c * d, t * a * b * d, t * a * b * c)
            for k in range(count - 1, -1, -1):
                for m in range(SIDE - 1, -1, -1):
                    weights[k * SIDE + m] = weights[k] * basis[m] * LAGRANGE[m]
            count *= SIDE
        row, slot = np.uint64(rows[i]), np.uint64(slots[i])
        between[row] = True
        for v in range(values.shape[2]):
            total = 0.0
            for k in range(0, count, SIDE):
                for m in range(SIDE):
                    total += weights[np.uint64(k + m)] * values[slot, np.uint64(k + m), v]
            table[row, v] = total
