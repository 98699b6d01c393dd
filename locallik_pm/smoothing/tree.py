"""A tree over ordered rows. Node 1 holds them all; nodes 2i and 2i + 1 halve node i."""

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.compiled.jit import compiled, inner

LEAF = 32  # Rows that are quicker to scan than to split.
FEWEST_KEYED, LEAST_WIDTH = 5000, 1e-280  # Below these, keys save no time, or overflow.


def spatial_order(points: Floats) -> Ints:
    """Order points, shaped (coordinate, point), so that each node is a small box."""
    if len(points) == 1:
        return _sorting_order(points[0])
    from scipy.spatial import KDTree

    width = np.ptp(points, axis=1)
    scaled = (points.T - points[:, 0]) / np.where(width > 0, width, 1.0)
    return KDTree(scaled, leafsize=LEAF, compact_nodes=False).indices.astype(np.int64)


def _sorting_order(x: Floats) -> Ints:
    """Return the argsort. On many rows, sorting integers that hold x and its row is far faster."""
    bits, low = x.size.bit_length(), x.min()
    width = x.max() - low
    if x.size < FEWEST_KEYED or not LEAST_WIDTH < width < np.inf:
        return np.argsort(x)
    keys = _keys(x, low, 2.0 ** (62 - bits) / width, bits)
    keys.sort()
    close = _unpack(keys, bits)
    keys[close] = keys[close][np.argsort(x[keys[close]], stable=True)]
    return keys


@compiled
def _keys(x: Floats, low: float, stretch: float, bits: int) -> Ints:
    keys = np.empty(x.size, np.int64)
    for i in range(x.size):
        keys[i] = int((x[i] - low) * stretch) << bits | i
    return keys


@compiled
def _unpack(keys: Ints, bits: int) -> Ints:
    """Leave each key's row in it, and return the places that the keys could not tell apart."""
    close, before = np.zeros(keys.size + 1, np.bool_), -1
    for i in range(keys.size):
        rounded, keys[i] = keys[i] >> bits, keys[i] & (1 << bits) - 1
        if rounded == before:
            close[i - 1] = close[i] = True
        before = rounded
    return np.flatnonzero(close)


@compiled
def node_ranges(size: int, leaf: int) -> Ints:
    """Return each node's first row and end, for leaves of at most `leaf` rows."""
    leaves = 1
    while leaves * leaf < size:
        leaves *= 2
    ranges = np.zeros((2 * leaves, 2), np.int64)
    ranges[1, 1] = size
    for node in range(1, leaves):
        first, end = ranges[node, 0], ranges[node, 1]
        ranges[2 * node, 0], ranges[2 * node + 1, 1] = first, end
        ranges[2 * node, 1] = ranges[2 * node + 1, 0] = (first + end) // 2
    return ranges


@compiled
def bounding_boxes(points: Floats) -> Floats:
    """Return each node's least and greatest coordinates, then its first row and end."""
    ranges = node_ranges(points.shape[1], LEAF)
    boxes = np.zeros((len(ranges), 2, len(points) + 1))
    for node in range(len(ranges) - 1, 0, -1):
        first, end = ranges[node, 0], ranges[node, 1]
        boxes[node, 0, -1], boxes[node, 1, -1] = first, end
        for j in range(len(points)):
            if 2 * node >= len(ranges):
                low, high = points[j, first:end].min(), points[j, first:end].max()
            else:
                low = min(boxes[2 * node, 0, j], boxes[2 * node + 1, 0, j])
                high = max(boxes[2 * node, 1, j], boxes[2 * node + 1, 1, j])
            boxes[node, 0, j], boxes[node, 1, j] = low, high
    return boxes


@inner
def next_node(node: int) -> int:
    """Return the node that follows all of this one's rows, or 0 at the end."""
    while node & 1:
        node >>= 1
    return node + 1 if node else 0
