"""A tree of blocks of sorted rows, each held as its nodes, from which windows are filled."""

from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.compiled.jit import entry, inner
from locallik_pm.compiled.vectors import add_multiple, copy, multiply, total_of
from locallik_pm.engine.compression import nodes
from locallik_pm.engine.compression.nodes import NO_WIDTH, Mixture, Room, pool_rows, to_nodes
from locallik_pm.engine.state import Model, Workspace
from locallik_pm.smoothing.geometry import Space
from locallik_pm.smoothing.neighbors import rank_on_line
from locallik_pm.smoothing.tree import next_node, node_ranges
from locallik_pm.smoothing.windows import count_copies, has_copies, set_singles

LEAF, MOST_LEAVES = 128, 2**14  # Fewer rows are no dearer than nodes; more leaves cost memory.


class Blocks(NamedTuple):
    """A tree of blocks; see `locallik_pm.smoothing.tree`. It is empty if there are none."""

    ranges: Ints
    nodes: Floats  # On [-1, 1].
    anchors: Floats  # Shaped (column of the table, anchor).
    weights: Floats  # Shaped (block, anchor, node); with case weights, their squares follow.


NO_BLOCKS = Blocks(np.empty((0, 2), np.int64), np.empty(0), np.empty((0, 0)), np.empty((0, 0, 0)))


@entry
def _merge_upwards(ends: Floats, room: Room, weights: Floats) -> None:
    u, count = room.lines[1], room.nodes.size
    for block in range(len(ends) // 2 - 1, 0, -1):
        low, width = ends[block, 0], ends[block, 1] - ends[block, 0]
        stretch = 2.0 / width if width > NO_WIDTH else 0.0
        for half in range(2):
            child = 2 * block + half
            start, last = ends[child, 0], ends[child, 1]
            for i in range(count):
                offset = (start - low) + 0.5 * (last - start) * (room.nodes[i] + 1.0)
                u[half * count + i] = offset * stretch - 1.0
            for a in range(len(room.mass)):
                copy(weights[child, a], room.mass[a, half * count :], count)
        to_nodes(room, 2 * count, weights[block])


def build_blocks(space: Space, model: Model, mixture: Mixture, count: int) -> Blocks:
    """Build the tree with `count` nodes a block."""
    x, channels = space.x[0], nodes.weight_channels(space)
    ranges = node_ranges(x.size, max(LEAF, x.size // MOST_LEAVES))
    room = nodes.make_room(model, mixture, count, len(channels) or 1)
    ends = x[ranges - [0, 1]]
    leaves = slice(len(ranges) // 2, None)
    weights = np.zeros((len(ranges), len(room.mass), count))
    pool_rows(model, mixture, x, channels, ranges[leaves], ends[leaves], room, weights[leaves])
    _merge_upwards(ends, room, weights)
    return Blocks(ranges, room.nodes, model.table.take(mixture.rows, axis=1), weights)


@inner
def _add_rows(
    space: Space, model: Model, centre: float, first: int, count: int, place: int, work: Workspace
) -> None:
    window, x = work.window, space.x[0, first:]
    z, weight, square = window.z[0, place:], window.weight[place:], window.square[place:]
    for i in range(count):
        z[i] = x[i] - centre
    if space.weight.size:
        copy(space.weight[first:], weight, count)
    else:
        weight[:count] = 1.0
    if space.square.size:
        copy(space.square[first:], square, count)
    else:
        multiply(weight, weight, square, count)
    set_singles(weight, square, window.single[place:], count)
    for j in range(len(work.data)):
        copy(model.table[j, first:], work.data[j, place:], count)


@inner
def _move_entry(work: Workspace, source: int, place: int) -> None:
    window = work.window
    for line in (window.z[0], window.weight, window.square, window.single):
        line[place] = line[source]
    for j in range(len(work.data)):
        work.data[j, place] = work.data[j, source]


@inner
def _add_nodes(
    blocks: Blocks, block: int, start: float, width: float, place: int, work: Workspace
) -> None:
    """Add each anchor at each of a block's nodes, or only once if its rows all tie."""
    window, channels, kinds = work.window, blocks.weights[block], blocks.anchors.shape[1]
    count = blocks.nodes.size if width > 0 else 1
    for kind in range(kinds):
        weights, squares = channels[kind], channels[len(channels) - kinds + kind]
        if width > 0:
            copy(weights, window.weight[place:], count)
            copy(squares, window.square[place:], count)
        else:
            window.weight[place] = total_of(weights, blocks.nodes.size)
            window.square[place] = total_of(squares, blocks.nodes.size)
        window.z[0, place : place + count] = start + 0.5 * width
        add_multiple(0.5 * width, blocks.nodes, window.z[0, place:], count)
        window.single[place : place + count] = 0.0
        for j in range(len(work.data)):
            work.data[j, place : place + count] = blocks.anchors[j, kind]
        place += count


@inner
def gather_blocks(
    space: Space, model: Model, blocks: Blocks, widest: float, skip: int, work: Workspace
) -> int:
    """Fill a located window at x - centre, with blocks no wider than `widest` as their nodes.

    Row `skip` is left out. Returns the size, which is beyond the room if they did not fit.
    """
    x, window = space.x[0], work.window
    size = np.int64(0)
    for turn in range(len(window.ranges)):
        first, end, centre = window.ranges[turn, 0], window.ranges[turn, 1], window.centres[turn]
        # The kernel has a corner at the target, so no block may straddle it.
        middle = min(max(rank_on_line(x, centre, 0.0, False), first), end)
        block = int(first < end)
        while block:
            a, b = blocks.ranges[block, 0], blocks.ranges[block, 1]
            width = x[b - 1] - x[a]
            whole = first <= a and b <= end and (b <= middle or a >= middle) and width <= widest
            whole &= not a <= skip < b
            if b <= first or a >= end:
                block = next_node(block)
                continue
            if not whole and 2 * block < len(blocks.ranges):
                block *= 2
                continue
            a, b = max(a, first), min(b, end)
            pooled = blocks.anchors.shape[1] * (blocks.nodes.size if width > 0 else 1)
            count = pooled if whole else b - a
            if size + count > window.rows.size:
                return 2 * window.rows.size
            if whole:
                _add_nodes(blocks, block, x[a] - centre, width, size, work)
            else:
                _add_rows(space, model, centre, a, count, size, work)
            for i in range(count if space.counts.size and not whole else 0):
                count_copies(space, a + i, skip, size + i, window)
            size += count
            if a <= skip < b and not has_copies(space, skip):
                size -= 1
                _move_entry(work, size, size + 1 - (b - skip))
            block = next_node(block)
    return int(size)
