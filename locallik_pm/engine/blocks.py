"""Blocks of sorted rows, each replaced by a few rows at Chebyshev nodes.

Where the score is linear in statistics of y, every row is a mixture of a few anchor rows. A
window's sums are then integrals of smooth functions of x, which weighted nodes reproduce.
"""

import math
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.jit import CHUNK, STRIDE, call_rows, compiled, dot, inner
from locallik_pm.engine.state import Model, Work
from locallik_pm.engine.sums import add_multiple, copy, load_rows, multiply
from locallik_pm.smoothing.neighbors import rank_on_line
from locallik_pm.smoothing.space import Space
from locallik_pm.smoothing.tree import next_node, node_ranges

LEAF = 128
WIDEST = 0.4  # Of the radius: over such a block, a window's functions are nearly polynomials.


class Blocks(NamedTuple):
    """A tree of blocks; see `locallik_pm.smoothing.tree`. It is empty if there are none."""

    ranges: Ints
    nodes: Floats  # On [-1, 1].
    anchors: Floats  # Shaped (column of the table, anchor).
    weights: Floats  # Shaped (block, anchor, node); with case weights, their squares follow.


NO_BLOCKS = Blocks(np.empty((0, 2), np.int64), np.empty(0), np.empty((0, 0)), np.empty((0, 0, 0)))


@compiled
def features(model: Model, table: Floats, probes: Floats, factors: Ints) -> Floats:
    """Return, for at most CHUNK rows, 1 and then products of their outputs at each probe.

    Each row of `factors` names two outputs of the row function; -1 stands for 1.
    """
    slots, values = _slots(model), np.ones((1 + len(probes) * len(factors), STRIDE))
    _fill_features(model, table, 0, table.shape[1], probes, factors, slots, values)
    return values[:, : table.shape[1]]


@compiled
def _slots(model: Model) -> Floats:
    count = model.base.size
    return np.ones((2 * count + model.columns + 2 + count * (count + 1) // 2, STRIDE))


@inner
def _fill_features(
    model: Model,
    table: Floats,
    first: int,
    size: int,
    probes: Floats,
    factors: Ints,
    slots: Floats,
    values: Floats,
) -> None:
    for probe in range(len(probes)):
        out = load_rows(model, table, first, size, probes[probe], slots)
        call_rows(model.address, size, slots)
        outputs = slots[out:]  # The last slot stays 1.
        for f in range(len(factors)):
            feature = values[1 + probe * len(factors) + f]
            multiply(outputs[factors[f, 0]], outputs[factors[f, 1]], feature, size)


@inner
def _to_nodes(
    u: Floats, mass: Floats, size: int, cosines: Floats, lines: Floats, into: Floats
) -> None:
    """Move masses at points u in [-1, 1] to the nodes, keeping their sums against polynomials."""
    previous, current = lines[0], lines[1]
    copy(u, previous, size)
    current[:size] = 1.0
    for order in range(len(cosines)):
        for a in range(len(into)):
            add_multiple(dot(mass[a], current, size), cosines[order], into[a], len(cosines))
        for i in range(size):
            previous[i] = 2.0 * u[i] * current[i] - previous[i]
        previous, current = current, previous


@compiled
def build_blocks(
    space: Space,
    model: Model,
    anchors: Floats,
    probes: Floats,
    factors: Ints,
    mixing: Floats,
    count: int,
) -> Blocks:
    """Build the tree with `count` nodes a block. `mixing` maps features to anchors' shares."""
    x, kinds, weighted = space.x[0], len(mixing), space.weight.size > 0
    angles = math.pi * (np.arange(count) + 0.5) / count
    nodes, cosines = np.cos(angles), 2.0 / count * np.cos(np.arange(count).reshape(-1, 1) * angles)
    cosines[0] /= 2.0
    ranges = node_ranges(x.size, LEAF)
    weights = np.zeros((len(ranges), kinds * (1 + weighted), count))
    slots, values = _slots(model), np.ones((mixing.shape[1], STRIDE))
    u, mass, lines = np.empty(CHUNK), np.empty((weights.shape[1], STRIDE)), np.empty((2, STRIDE))
    for block in range(len(ranges) - 1, 0, -1):
        first, end = ranges[block, 0], ranges[block, 1]
        low, width = x[first], x[end - 1] - x[first]
        stretch = 2.0 / width if width > 0 else 0.0
        if 2 * block >= len(ranges):
            size = end - first
            _fill_features(model, model.table, first, size, probes, factors, slots, values)
            _mix(mixing, values, space.weight[first:end], size, mass)
            rows = x[first:end]
            for i in range(size):
                u[i] = (rows[i] - low) * stretch - 1.0
        else:
            size = 2 * count
            for half in range(2):
                child = 2 * block + half
                start, last = x[ranges[child, 0]], x[ranges[child, 1] - 1]
                for i in range(count):
                    offset = (start - low) + 0.5 * (last - start) * (nodes[i] + 1.0)
                    u[half * count + i] = offset * stretch - 1.0
                    for a in range(len(mass)):
                        mass[a, half * count + i] = weights[child, a, i]
        _to_nodes(u, mass, size, cosines, lines, weights[block])
    return Blocks(ranges, nodes, anchors, weights)


@inner
def _mix(mixing: Floats, values: Floats, weight: Floats, size: int, mass: Floats) -> None:
    for a in range(len(mixing)):
        mass[a, :size] = 0.0
        for f in range(mixing.shape[1]):
            add_multiple(mixing[a, f], values[f], mass[a], size)
        if weight.size:
            for i in range(size):
                mass[a, i] *= weight[i]
                mass[len(mixing) + a, i] = mass[a, i] * weight[i]


@inner
def gather_blocks(
    space: Space, model: Model, blocks: Blocks, centre: float, first: int, end: int, work: Work
) -> int:
    """Fill the window with rows `first` to `end`, whole blocks as their nodes, and x - centre.

    Returns the number of entries, which is beyond the room if they did not fit.
    """
    x, case, window, kinds = space.x[0], space.weight, work.window, blocks.anchors.shape[1]
    # The kernel has a corner at the target, so no block may straddle it.
    middle = min(max(rank_on_line(x, centre, 0.0, False), first), end)
    widest = WIDEST * window.radius[0]
    z, weight, square, single, nodes = (
        window.z[0],
        window.weight,
        window.square,
        window.single,
        blocks.nodes,
    )
    size, block = 0, 1
    while block:
        a, b = blocks.ranges[block, 0], blocks.ranges[block, 1]
        width = x[b - 1] - x[a]
        whole = first <= a and b <= end and (b <= middle or a >= middle) and width <= widest
        if b <= first or a >= end:
            block = next_node(block)
            continue
        if not whole and 2 * block < len(blocks.ranges):
            block *= 2
            continue
        a, b = max(a, first), min(b, end)
        count = blocks.nodes.size if width > 0 else 1
        if size + (kinds * count if whole else b - a) > window.rows.size:
            return 2 * window.rows.size
        if whole:
            for kind in range(kinds):
                weights = blocks.weights[block, kind]
                squares = blocks.weights[block, blocks.weights.shape[1] - kinds + kind]
                for i in range(count):
                    z[size + i] = (x[a] - centre) + 0.5 * width * (nodes[i] + 1.0)
                    weight[size + i] = weights[i] if width > 0 else weights.sum()
                    square[size + i] = squares[i] if width > 0 else squares.sum()
                single[size : size + count] = 0.0
                for j in range(len(work.data)):
                    work.data[j, size : size + count] = blocks.anchors[j, kind]
                size += count
        else:
            for i in range(b - a):
                own = case[a + i] if case.size else 1.0
                z[size + i] = x[a + i] - centre
                weight[size + i] = single[size + i] = own
                square[size + i] = own * own
            for j in range(len(work.data)):
                copy(model.table[j, a:], work.data[j, size:], b - a)
            size += b - a
        block = next_node(block)
    return size
