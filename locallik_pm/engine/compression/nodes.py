"""Neighbouring rows, replaced by a few rows at Chebyshev nodes.

Where the score is linear in statistics of y, every row is a mixture of a few anchor rows. A
window's sums are then integrals of smooth functions of x, which weighted nodes reproduce.
"""

from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.compiled.jit import CHUNK, call_rows, entry, inner
from locallik_pm.compiled.vectors import add_multiple, add_three, aligned, dots, multiply, three
from locallik_pm.engine.linear import scale
from locallik_pm.engine.state import Model, make_slots
from locallik_pm.engine.sums import load_rows
from locallik_pm.smoothing.geometry import Space

NO_WIDTH = 1e-300  # Its reciprocal would overflow: the block's rows all tie.


class Mixture(NamedTuple):
    """How each row is written as a mixture of the anchors."""

    rows: Ints  # Those that serve as anchors.
    probes: Floats
    factors: Ints
    mixing: Floats  # From a row's `features` to its shares.


def features(model: Model, table: Floats, probes: Floats, factors: Ints) -> Floats:
    """Return, for at most CHUNK rows, 1 and then products of their outputs at each probe.

    Each row of `factors` names two outputs of the row function; -1 stands for 1.
    """
    values = np.ones((1 + len(probes) * len(factors), table.shape[1]))
    own = model._replace(table=table)
    _fill_features(own, 0, table.shape[1], probes, factors, make_slots(model), values)
    return values


@entry
def _fill_features(
    model: Model, first: int, size: int, probes: Floats, factors: Ints, slots: Floats, into: Floats
) -> None:
    for probe in range(len(probes)):
        out = load_rows(model, model.table, first, size, probes[probe], slots)
        call_rows(model.address, size, slots)
        outputs = slots[out:]  # The last slot stays 1.
        for f in range(len(factors)):
            feature = into[1 + probe * len(factors) + f]
            multiply(outputs[factors[f, 0]], outputs[factors[f, 1]], feature, size)


class Room(NamedTuple):
    """Scratch space for pooling rows."""

    nodes: Floats
    cosines: Floats  # From Chebyshev moments to the nodes' weights.
    slots: Floats
    values: Floats
    mass: Floats
    lines: Floats  # Chebyshev polynomials at points u in [-1, 1]: 1, u, 2u² - 1, ...


@inner
def to_nodes(room: Room, size: int, into: Floats) -> None:
    """Move the masses at points u to the nodes, keeping their sums against polynomials."""
    lines, count = room.lines, room.nodes.size
    u = lines[1]
    for order in range(2, count):
        before, last, this = lines[order - 2], lines[order - 1], lines[order]
        for i in range(size):
            this[i] = 2.0 * u[i] * last[i] - before[i]
    for a in range(len(into)):
        for order in range(0, count, 3):
            p, q, r = dots(room.mass[a], lines[0], three(lines, order, count, 0), size)
            sums = p, q if order + 1 < count else 0.0, r if order + 2 < count else 0.0
            add_three(sums, three(room.cosines, order, count, 0), into[a], count)


def chebyshev_nodes(count: int) -> Floats:
    """Return nodes in (-1, 1), greatest first."""
    return np.cos(np.pi * (np.arange(count) + 0.5) / count)


def make_room(model: Model, mixture: Mixture, count: int, channels: int) -> Room:
    """Allocate for `count` nodes a block, and `channels` weights a row."""
    nodes = chebyshev_nodes(count)
    cosines = 2.0 / count * np.cos(np.arange(count)[:, None] * np.arccos(nodes))
    cosines[0] /= 2.0
    kinds, features = mixture.mixing.shape
    values, lines = aligned(features, CHUNK), aligned(max(count, 2), CHUNK)
    values[0] = lines[0] = 1.0
    mass = aligned(kinds * channels, CHUNK)
    return Room(nodes, cosines, make_slots(model), values, mass, lines)


@entry
def pool_rows(
    model: Model,
    mixture: Mixture,
    x: Floats,
    channels: Floats,
    ranges: Ints,
    ends: Floats,
    room: Room,
    weights: Floats,
) -> None:
    """Add each range of rows to the nodes between its `ends`, once for each channel of weights.

    With no channels, the rows count once each.
    """
    u, probes, factors = room.lines[1], mixture.probes, mixture.factors
    for block in range(len(ranges)):
        low, width = ends[block, 0], ends[block, 1] - ends[block, 0]
        stretch = 2.0 / width if width > NO_WIDTH else 0.0
        for first in range(ranges[block, 0], ranges[block, 1], CHUNK):
            size = min(CHUNK, ranges[block, 1] - first)
            _fill_features(model, first, size, probes, factors, room.slots, room.values)
            _mix(mixture.mixing, channels, first, size, room)
            own = x[first:]
            for i in range(size):
                u[i] = (own[i] - low) * stretch - 1.0
            to_nodes(room, size, weights[block])


def weight_channels(space: Space) -> Floats:
    """Return the case weights and their squares, or no channel if there are none."""
    if not space.weight.size:
        return np.empty((0, 0))
    return np.array([space.weight, space.square if space.square.size else space.weight**2])


@inner
def _mix(mixing: Floats, channels: Floats, first: int, size: int, room: Room) -> None:
    for a in range(len(mixing)):
        shares = room.mass[a]
        shares[:size] = mixing[a, 0]
        for f in range(1, mixing.shape[1]):
            add_multiple(mixing[a, f], room.values[f], shares, size)
        for c in range(1, len(channels)):
            multiply(shares, channels[c, first:], room.mass[c * len(mixing) + a], size)
        if len(channels):
            scale(channels[0, first:], shares, size)
