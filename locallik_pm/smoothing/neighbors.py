"""Which rows are near a target, and how far away the k-th nearest is."""

import math

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.compiled.jit import inlined, inner
from locallik_pm.smoothing.geometry import Space
from locallik_pm.smoothing.tree import next_node

BINS = 256  # Of a histogram that narrows the search for a quantile, and fits in the first cache.
NO_MASS = 1e-9  # Rounding in a sum of masses.
SLACK, LEAST_SLACK = 1.0 + 1e-6, 1e-20  # On a box's squared distance, which rounds unlike a row's.
TIED = 1e-300  # The reciprocal of a smaller range would overflow.
HALF_TURN = 0.5 + 1e-9  # A row just opposite the target is behind it, however x is rounded.
NEAR, FAR = -1.0, 1.0


@inlined
def wrapped(difference: float, period: float) -> float:
    """Return the shorter way round, if there is a period."""
    return difference - period * np.floor(difference / period + HALF_TURN) if period else difference


@inner
def rank_on_line(x: Floats, centre: float, offset: float, inclusive: bool) -> int:
    """Count the sorted rows whose x - centre is below `offset`, or equal to it if `inclusive`."""
    low, high = 0, x.size
    while low < high:
        middle = (low + high) // 2
        if x[middle] - centre < offset or (inclusive and x[middle] - centre == offset):
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _at_rank(space: Space, rank: int) -> float:
    return space.counted[
        rank_on_line(space.ranks, 0.0, float(rank), np.True_) if space.ranks.size else rank
    ]


@inner
def kth_on_line(space: Space, centre: float, wanted: float) -> float:
    """Return the distance to the `wanted`-th nearest row, counting every copy."""
    size = int(space.ranks[-1]) if space.ranks.size else space.counted.size
    count = min(int(wanted), size // (3 if space.period[0] else 1))
    low, high = 0, size - count
    while low < high:
        middle = (low + high) // 2
        if centre - _at_rank(space, middle) > _at_rank(space, middle + count) - centre:
            low = middle + 1
        else:
            high = middle
    return max(abs(centre - _at_rank(space, low)), abs(_at_rank(space, low + count - 1) - centre))


@inner
def _box_distance(space: Space, node: int, target: Floats, side: float) -> float:
    """Return the squared distance to the NEAR or the FAR point of a node's box."""
    total = 0.0
    for j in range(space.metric.size):
        low, high = space.boxes[node, 0, j], space.boxes[node, 1, j]
        half = 0.5 * (high - low)
        gap = abs(wrapped((low - target[j]) + half, space.period[j])) + side * half
        total += (max(gap, 0.0) * space.metric[j]) ** 2
    return total


@inner
def collect(
    space: Space, target: Floats, limit: float, index: Ints, squared: Floats, share: Floats
) -> int:
    """List the rows within a squared distance, with the share that their categories leave them.

    Returns their number. If that is more than there is room for, the lists are not complete.
    """
    columns = space.metric.size
    size, node = 0, np.int64(1)
    while node:
        if _box_distance(space, node, target, NEAR) > limit * SLACK + LEAST_SLACK:
            node = next_node(node)
            continue
        if 2 * node < len(space.boxes) and _box_distance(space, node, target, FAR) > limit:
            node *= 2
            continue
        first, end = int(space.boxes[node, 0, -1]), int(space.boxes[node, 1, -1])
        node = next_node(node)
        count = end - first
        if size + count > index.size:
            return size + count
        distances, shares = squared[size:], share[size:]
        distances[:count] = 0.0
        shares[:count] = 1.0
        for j in range(columns):
            x, centre = space.x[j, first:], target[j]
            period, metric = space.period[j], space.metric[j]
            for i in range(count):
                distances[i] += (wrapped(x[i] - centre, period) * metric) ** 2
        for j in range(space.borrow.size):
            codes, level, borrow = space.codes[j, first:], target[columns + j], space.borrow[j]
            ordered = space.ordered[j]
            for i in range(count):
                steps = abs(codes[i] - level)
                if steps != 0:
                    shares[i] *= borrow ** int(steps) if ordered else borrow
        for i in range(count):
            distance, kept = distances[i], shares[i]
            index[size], squared[size], share[size] = first + i, distance, kept
            size += (distance <= limit) & (kept > 0.0)
    return size


@inner
def first_guess(space: Space, target: Floats, count: float) -> float:
    """Return a squared distance that holds roughly `count` rows."""
    node = np.int64(1)
    while 2 * node < len(space.boxes):
        if space.boxes[2 * node, 1, -1] - space.boxes[2 * node, 0, -1] < count:
            break
        node *= 2
        left = _box_distance(space, node, target, NEAR)
        node += _box_distance(space, node + 1, target, NEAR) < left
    near = _box_distance(space, node, target, NEAR)
    return near + 0.5 * (_box_distance(space, node, target, FAR) - near)


@inner
def farthest(space: Space, target: Floats) -> float:
    """Return a squared distance that holds every row."""
    return _box_distance(space, np.int64(1), target, FAR) * SLACK


@inner
def weighted_kth(values: Floats, mass: Floats, size: int, wanted: float, bins: Floats) -> float:
    """Return the least value at which the mass reaches `wanted`. This overwrites its inputs."""
    low, high = math.inf, 0.0
    for i in range(size):
        low, high = min(low, values[i]), max(high, values[i])
    while high - low > TIED:
        count = min(size, BINS)
        stretch = (count - 0.5) / (high - low)
        bins[:count] = 0.0
        for i in range(size):
            bins[np.uint32((values[i] - low) * stretch)] += mass[i]
        chosen = 0
        while chosen < count - 1 and bins[chosen] < wanted - NO_MASS:
            wanted -= bins[chosen]
            chosen += 1
        kept, start, low, high = 0, low, math.inf, 0.0
        for i in range(size):
            if np.uint32((values[i] - start) * stretch) == chosen:
                low, high = min(low, values[i]), max(high, values[i])
                values[kept], mass[kept] = values[i], mass[i]
                kept += 1
        size = kept
    return high
