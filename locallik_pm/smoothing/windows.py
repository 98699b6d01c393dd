"""From a target to its rows, their weights and their local coordinates z.

The engine and the PyMC term both get their windows here.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.compiled.jit import entry, inner, merged
from locallik_pm.compiled.records import refer
from locallik_pm.compiled.vectors import aligned, copy, dot, total_of
from locallik_pm.smoothing import neighbors
from locallik_pm.smoothing.geometry import EARTH_RADIUS, Space
from locallik_pm.smoothing.kernels import apply_kernel, extent_of


class Window(NamedTuple):
    """Room for one target's rows.

    The weights are scaled to sum to the effective number of rows, (Σw)² / Σw². An entry that
    stands for a block of rows holds their total `weight` and total `square` weight. The weight of
    a `single` row sets its leverage, which for a block is negligible and left at 0.
    """

    rows: Ints
    z: Floats
    weight: Floats
    square: Floats
    single: Floats
    spare: Floats
    bins: Floats
    radius: Floats  # For each column, in its own units.


def make_window(space: Space, room: int) -> Window:
    """Allocate a window."""
    columns = space.metric.size
    lines = aligned(4 + columns, room)
    index, bins = np.empty(room, np.int64), np.empty(neighbors.BINS)
    return Window(index, lines[4:], lines[0], lines[1], lines[2], lines[3], bins, np.empty(columns))


@inner
def _arc(chord: float) -> float:
    return 2 * EARTH_RADIUS * math.asin(min(chord / (2 * EARTH_RADIUS), 1.0))


@inner
def _squared_limit(space: Space, radius: float) -> float:
    """Return the greatest squared distance, as the tree measures it, that has weight."""
    limit = radius * extent_of(space.kernel) if radius > 0 else 0.0
    if space.sphere and space.metric[0] > 0:
        angle = limit / (2 * EARTH_RADIUS * space.metric[0])
        limit = (
            2 * EARTH_RADIUS * space.metric[0] * math.sin(angle) if angle < math.pi / 2 else np.inf
        )
    return limit * limit


@inner
def radius_on_line(space: Space, target: Floats) -> float:
    """Return a window's radius, in the space's metric."""
    if not space.by_neighbors:
        return target[-1]
    count = min(int(target[-1]), space.counted.size // (3 if space.period[0] else 1))
    return neighbors.kth_on_line(space.counted, target[0], count) * space.metric[0]


@inner
def range_on_line(space: Space, centre: float, radius: float, turn: int) -> tuple[int, int]:
    """Return the first row and the end of a window, around the centre moved by -1, 0 or 1 periods.

    No row is in two of these ranges.
    """
    x, period = space.x[0], space.period[0]
    if turn and not period:
        return 0, 0
    limit = radius / space.metric[0] * extent_of(space.kernel) if radius > 0 else 0.0
    first = neighbors.rank_on_line(x, centre + turn * period, -limit, False)
    end = neighbors.rank_on_line(x, centre + turn * period, limit, True)
    if period:
        behind, ahead = (
            (turn - neighbors.HALF_TURN) * period,
            (turn + 1 - neighbors.HALF_TURN) * period,
        )
        first = max(first, neighbors.rank_on_line(x, centre, behind, False))
        end = min(end, neighbors.rank_on_line(x, centre, ahead, False))
    return first, max(first, end)


@merged
def _search(space: Space, target: Floats, hint: float, window: Window) -> tuple[int, float]:
    """List a window's rows through the tree. `hint` is the radius of a nearby target, or 0."""
    index, squared, share = window.rows, window.spare, window.single
    values, masses, mass = window.square, window.weight, space.mass
    radius, size, limit = target[-1], 0, -1.0
    if space.by_neighbors:
        wanted, everything = target[-1], neighbors.farthest(space, target)
        limit = neighbors.first_guess(space, target, wanted)
        limit = min(limit, 1.2 * hint * hint) if hint > 0 else limit
        while True:
            size = neighbors.collect(space, target, limit, index, squared, share)
            if size > index.size:
                return size, radius
            found = 0.0
            for i in range(size):
                values[i], masses[i] = (
                    squared[i],
                    share[i] * mass[index[i]] if mass.size else share[i],
                )
                found += masses[i]
            if found >= wanted - 1e-9 or limit >= everything:
                break
            growth = min(1.2 * (wanted / max(found, 1e-9)) ** (2.0 / space.metric.size), 4.0)
            limit = max(limit * growth, 1e-12 * everything)
        wanted = min(wanted, found)
        radius = math.sqrt(neighbors.weighted_kth(values, masses, size, wanted, window.bins))
        if space.sphere:
            radius = _arc(radius / space.metric[0]) * space.metric[0]
    needed = _squared_limit(space, radius)
    if needed > limit:
        return neighbors.collect(space, target, needed, index, squared, share), radius
    kept = 0
    for i in range(size):
        index[kept], share[kept] = index[i], share[i]
        kept += squared[i] <= needed
    return kept, radius


@inner
def select_rows(
    space: Space, target: Floats, skip: int, custom: Floats, hint: float, window: Window
) -> tuple[int, float]:
    """Put a target's rows in the window, ready for `weigh`. Return their number and the radius.

    Row `skip` is left out. `custom` is empty, or holds a user's kernel weight for every row. A
    number beyond the window's room asks for a larger window.
    """
    index, share, case = window.rows, window.single, space.weight
    weight, square = window.weight, window.square
    if len(space.boxes):
        size, radius = _search(space, target, hint, window)
    else:
        size, radius = 0, radius_on_line(space, target)
        for turn in range(-1, 2):
            first, end = range_on_line(space, target[0], radius, turn)
            listed = index[min(size, index.size) :]
            for i in range(min(end - first, listed.size)):
                listed[i] = first + i
            size += end - first
        share[: min(size, index.size)] = 1.0
    if size > index.size:
        return size, radius
    if skip >= 0 or custom.size:
        found, size = size, 0
        for i in range(found):
            row = index[i]
            index[size], share[size] = row, share[i] * custom[row] if custom.size else share[i]
            size += (row != skip) & (share[size] > 0.0)
    if case.size:
        for i in range(size):
            share[i] *= case[index[i]]
    copy(share, weight, size)
    if space.square.size:
        for i in range(size):
            square[i] = space.square[index[i]]
        set_singles(weight, square, share, size)
    gather(space.x, index, size, window.z)
    return size, radius


@inner
def set_singles(weight: Floats, square: Floats, single: Floats, size: int) -> None:
    """Among rows that may each stand for many, find those that stand for themselves."""
    for i in range(size):
        single[i] = weight[i] if square[i] == weight[i] * weight[i] else 0.0


@inner
def gather(table: Floats, index: Ints, size: int, into: Floats) -> None:
    """Copy the listed rows of a table shaped (column, row)."""
    unbroken = size > 0 and index[size - 1] - index[0] == size - 1  # The list ascends.
    for j in range(len(table)):
        source, column = table[j], into[j]
        if unbroken:
            copy(source[index[0] :], column, size)
            continue
        for i in range(size):
            column[i] = source[np.uint64(index[i])]


@inner
def _flatten_sphere(target: Floats, z: Floats, size: int) -> None:
    """Replace points in space by their distances east and north, true from the target."""
    longitude = math.atan2(target[1], target[0])
    latitude = math.atan2(target[2], math.hypot(target[0], target[1]))
    cos_lon, sin_lon = math.cos(longitude), math.sin(longitude)
    cos_lat, sin_lat = math.cos(latitude), math.sin(latitude)
    for i in range(size):
        a, b, c = z[0, i] - target[0], z[1, i] - target[1], z[2, i] - target[2]
        east = b * cos_lon - a * sin_lon
        north = c * cos_lat - (a * cos_lon + b * sin_lon) * sin_lat
        arc, flat = _arc(math.sqrt(a * a + b * b + c * c)), math.sqrt(east * east + north * north)
        z[0, i], z[1, i] = (east * arc / flat, north * arc / flat) if flat > 0 else (arc, 0.0)
        z[2, i] = 0.0


@inner
def weigh(
    space: Space, target: Floats, radius: float, size: int, pooled: bool, window: Window
) -> float:
    """Turn the window's x into z, and apply the kernel. Return the factor on the weights.

    Only a window of `pooled` rows comes with its squares filled in.
    """
    kernel = window.spare
    kernel[:size] = 0.0
    if space.sphere:
        _flatten_sphere(target, window.z, size)
    for j in range(space.metric.size):
        z, period, centre = window.z[j], space.period[j], 0.0 if space.sphere else target[j]
        window.radius[j] = radius / space.metric[j] if space.metric[j] > 0 else space.reach[j]
        stretch = 1.0 / window.radius[j] if window.radius[j] > 0 else 0.0
        counted = 1.0 if space.metric[j] > 0 else 0.0
        for i in range(size):
            z[i] = neighbors.wrapped(z[i] - centre, period) * stretch
            kernel[i] += counted * z[i] * z[i]
    apply_kernel(space.kernel, kernel, size)
    weight, square, single = window.weight, window.square, window.single
    total = dot(weight, kernel, size)
    if not total > 0.0:
        return 0.0
    share = 1.0 / total
    for i in range(size):  # Before it is squared, lest the square underflow.
        kernel[i] *= share
        square[i] = square[i] * kernel[i] * kernel[i] if pooled else (weight[i] * kernel[i]) ** 2
    rows = 1.0 / total_of(square, size)
    for i in range(size):
        weight[i] *= kernel[i] * rows
        single[i] *= kernel[i] * rows
        square[i] *= rows * rows
    return share * rows


@entry
def _fill(whole: Space, target: Floats, custom: Floats, room: Window) -> int:
    space, window = refer(whole), refer(room)
    size, radius = select_rows(space, target, np.int64(-1), custom, 0.0, window)
    if size <= window.rows.size:
        weigh(space, target, radius, size, space.square.size > 0, window)
    return size


def _listed(space: Space, target: Floats, custom: Floats) -> tuple[Ints, Floats, Floats]:
    size, room = 1024, 0
    while size > room:
        room = min(2 * size, space.x.shape[1])
        window = make_window(space, room)
        size = _fill(space, target, custom, window)
    z = window.z[: 2 if space.sphere else len(window.z), :size].copy()
    return window.rows[:size].copy(), z, window.weight[:size].copy()


def custom_weights(space: Space, kernel: Any, target: Floats) -> Floats:
    """Return a callable kernel's weight for every row, or nothing for a named kernel."""
    if not callable(kernel):
        return np.empty(0)
    index, z, _ = _listed(space, target, np.empty(0))
    weights = np.zeros(space.x.shape[1])
    weights[index] = call_kernel(kernel, z.T * (space.metric[: len(z)] > 0))
    return weights


def call_kernel(kernel: Any, u: Floats) -> Floats:
    """Call a user's kernel, and check what it gives."""
    weights = np.asarray(kernel(u), float)
    if weights.shape not in ((len(u),), (len(u), 1)):
        raise ValueError(
            f"kernel returned shape {weights.shape} for u of shape {u.shape}; "
            "it must return one weight per row"
        )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("kernel returned a negative or non-finite weight; clip it at 0")
    return weights.ravel()


def window_at(space: Space, kernel: Any, target: Floats) -> tuple[Ints, Floats, Floats]:
    """Return one target's rows, their z shaped (column, row), and their weights."""
    return _listed(space, target, custom_weights(space, kernel, target))
