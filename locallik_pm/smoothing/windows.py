"""From a target to its rows, their weights and their local coordinates z.

The engine and the PyMC term both get their windows here.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.compiled.jit import entry, inner
from locallik_pm.compiled.records import refer
from locallik_pm.compiled.vectors import aligned, copy, dot, total_of
from locallik_pm.smoothing import forest, neighbors
from locallik_pm.smoothing.geometry import EARTH_RADIUS, Space
from locallik_pm.smoothing.kernels import apply_kernel, extent_of
from locallik_pm.smoothing.neighbors import HALF_TURN, NO_MASS, rank_on_line

FIRST_ROOM = 1024  # Rows. Most windows fit, and one that does not asks for more.
MARGIN, MOST_GROWTH = 1.2, 4.0  # On a squared distance: searching twice costs more than too far.
LEAST_LIMIT = 1e-12  # Of the greatest squared distance, so that a limit of 0 can grow.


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
    ranges: Ints  # On a line, the first row and the end around each of `centres`.
    centres: Floats  # The target, moved by -1, 0 and 1 periods.
    tally: Floats  # For a forest: each row's weight so far,
    met: Ints  # and the rows that have any.


def make_window(space: Space, room: int) -> Window:
    """Allocate a window."""
    columns = space.metric.size
    lines = aligned(4 + columns, room)
    small = np.empty(neighbors.BINS), np.empty(columns), np.zeros((3, 2), np.int64), np.zeros(3)
    rows = space.trees.members.shape[1] + 1
    tallies = np.zeros(rows), np.empty(rows, np.int64)
    return Window._make((np.empty(room, np.int64), lines[4:], *lines[:4], *small, *tallies))


@inner
def _arc(chord: float) -> float:
    return 2 * EARTH_RADIUS * math.asin(min(chord / (2 * EARTH_RADIUS), 1.0))


@inner
def _squared_limit(space: Space, radius: float) -> float:
    """Return the greatest squared distance, as the tree measures it, that has weight."""
    limit = radius * extent_of(space.kernel) if radius > 0 else 0.0
    if space.sphere and space.metric[0] > 0:
        diameter = 2 * EARTH_RADIUS * space.metric[0]
        limit = diameter * math.sin(limit / diameter) if limit / diameter < math.pi / 2 else np.inf
    return limit * limit


@inner
def locate_on_line(space: Space, target: Floats, window: Window) -> tuple[int, float]:
    """Set the window's ranges, which share no row. Return their size, and the radius."""
    x, period, radius = space.x[0], space.period[0], target[-1]
    if space.by_neighbors:
        radius = neighbors.kth_on_line(space, target[0], target[-1]) * space.metric[0]
    limit = radius / space.metric[0] * extent_of(space.kernel) if radius > 0 else 0.0
    size = 0
    for turn in range(-1, 2) if period else range(1):
        centre = window.centres[1 + turn] = target[0] + turn * period
        first = rank_on_line(x, centre, -limit, False)
        end = rank_on_line(x, centre, limit, True)
        if period:
            first = max(first, rank_on_line(x, target[0], (turn - HALF_TURN) * period, False))
            end = min(end, rank_on_line(x, target[0], (turn + 1 - HALF_TURN) * period, False))
        window.ranges[1 + turn, 0], window.ranges[1 + turn, 1] = first, max(first, end)
        size += max(end - first, 0)
    return size, radius


def radii_on_line(space: Space, targets: Floats) -> Floats:
    """Return each target's distance to the furthest of its neighbours."""
    radii = np.empty(len(targets))
    _fill_radii(space, targets, radii)
    return radii


@entry
def _fill_radii(whole: Space, targets: Floats, radii: Floats) -> None:
    for t in range(radii.size):
        radii[t] = neighbors.kth_on_line(refer(whole), targets[t, 0], targets[t, -1])


@inner
def _search(space: Space, target: Floats, hint: float, window: Window) -> tuple[int, float]:
    """List a window's rows through the tree. `hint` is the radius of a nearby target, or 0."""
    index, squared, share = window.rows, window.spare, window.single
    values, masses, mass = window.square, window.weight, space.mass
    radius, size, limit = target[-1], 0, -1.0
    if space.by_neighbors:
        wanted, everything = target[-1], neighbors.farthest(space, target)
        limit = neighbors.first_guess(space, target, wanted)
        limit = min(limit, MARGIN * hint * hint) if hint > 0 else limit
        while True:
            size = neighbors.collect(space, target, limit, index, squared, share)
            if size > index.size:
                return size, radius
            found = 0.0
            for i in range(size):
                values[i] = squared[i]
                masses[i] = share[i] * mass[index[i]] if mass.size else share[i]
                found += masses[i]
            if found >= wanted - NO_MASS or limit >= everything:
                break
            growth = MARGIN * (wanted / max(found, NO_MASS)) ** (2.0 / space.metric.size)
            limit = max(limit * min(growth, MOST_GROWTH), LEAST_LIMIT * everything)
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
    if space.trees.roots.size:
        size = forest.collect(space.trees, target, skip, window.tally, window.met, index, share)
        radius = 1.0
    elif len(space.boxes):
        size, radius = _search(space, target, hint, window)
    else:
        size, radius = locate_on_line(space, target, window)
        if size <= index.size:
            listed = index
            for turn in range(len(window.ranges)):
                first, end = window.ranges[turn, 0], window.ranges[turn, 1]
                for i in range(end - first):
                    listed[i] = first + i
                listed = listed[end - first :]
            share[:size] = 1.0
    if size > index.size:
        return size, radius
    dropped = -1 if has_copies(space, skip) else skip
    if dropped >= 0 or custom.size:
        found, size = size, 0
        for i in range(found):
            row = index[i]
            index[size] = row
            share[size] = share[i] * custom[row] if custom.size else share[i]
            size += (row != dropped) & (share[size] > 0.0)
    if space.trees.roots.size and size > 1 and index[0] < index[size - 1]:
        # A forest's rows are in no order, and must not pass for one range in `gather`.
        index[0], index[size - 1] = index[size - 1], index[0]
        share[0], share[size - 1] = share[size - 1], share[0]
    if case.size:
        for i in range(size):
            share[i] *= case[index[i]]
    copy(share, window.weight, size)
    if space.square.size:
        for i in range(size):
            window.square[i] = space.square[index[i]]
        set_singles(window.weight, window.square, share, size)
    for i in range(size if space.counts.size else 0):
        count_copies(space, index[i], skip, i, window)
    gather(space.x, index, size, window.z)
    return size, radius


@inner
def has_copies(space: Space, row: int) -> bool:
    """Tell whether a row stays when one copy of it is left out."""
    return row >= 0 and space.counts.size > 0 and space.counts[row] > 1


@inner
def count_copies(space: Space, row: int, skip: int, place: int, window: Window) -> None:
    """Divide the weight at a place in the window among its row's copies, less one if skipped."""
    single = window.single[place] = window.weight[place] / space.counts[row]
    copies = space.counts[row] - (row == skip)
    window.weight[place], window.square[place] = copies * single, copies * single * single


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
def _into_range(z: Floats, size: int) -> None:
    """Move the target to within its rows' range in a column, so that no line runs beyond them."""
    low, high = np.inf, -np.inf
    for i in range(size):
        low, high = min(low, z[i]), max(high, z[i])
    shift = max(low, 0.0) + min(high, 0.0)
    for i in range(size if shift else 0):
        z[i] -= shift


@inner
def weigh(
    space: Space, target: Floats, radius: float, size: int, pooled: bool, window: Window
) -> float:
    """Turn the window's x into z, and apply the kernel. Return the weights' scale.

    Only a window of `pooled` rows comes with its squares filled in.
    """
    kernel = window.spare
    kernel[:size] = 0.0
    if space.sphere:
        _flatten_sphere(target, window.z, size)
    for j in range(space.metric.size):
        z, period = window.z[j], space.period[j]
        centre = 0.0 if space.sphere else target[j]
        window.radius[j] = radius / space.metric[j] if space.metric[j] > 0 else space.reach[j]
        stretch = 1.0 / window.radius[j] if window.radius[j] > 0 else 0.0
        counted = 1.0 if space.metric[j] > 0 else 0.0
        for i in range(size):
            z[i] = neighbors.wrapped(z[i] - centre, period) * stretch
            kernel[i] += counted * z[i] * z[i]
        if space.trees.roots.size:
            _into_range(z, size)
    apply_kernel(space.kernel, kernel, size)
    weight, square, single = window.weight, window.square, window.single
    total = dot(weight, kernel, size)
    if not total > 0.0:
        return 0.0
    share = 1.0 / total
    for i in range(size):  # Before it is squared, lest the square underflow.
        kernel[i] *= share
        square[i] = square[i] * kernel[i] * kernel[i] if pooled else (weight[i] * kernel[i]) ** 2
    n_eff = 1.0 / total_of(square, size)
    for i in range(size):
        weight[i] *= kernel[i] * n_eff
        single[i] *= kernel[i] * n_eff
        square[i] *= n_eff * n_eff
    return share * n_eff


@entry
def fill_window(whole: Space, target: Floats, custom: Floats, room: Window) -> int:
    """Select and weigh a target's rows, if there is room. Return their number."""
    space, window = refer(whole), refer(room)
    size, radius = select_rows(space, target, np.int64(-1), custom, 0.0, window)
    if size <= window.rows.size:
        weigh(space, target, radius, size, space.square.size > 0, window)
    return size


def _listed(space: Space, target: Floats, custom: Floats) -> tuple[Ints, Floats, Floats]:
    size, room = FIRST_ROOM, 0
    while size > room:
        room = min(2 * size, space.x.shape[1])
        window = make_window(space, room)
        size = fill_window(space, target, custom, window)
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
