"""The compiled loops that interpolate between the nodes of cells, by a quartic in each column."""

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.compiled.jit import compiled, entry, inlined

SIDE = 5  # A quartic's nodes.
GIVE_UP = -1  # In place of a cell's slot: its points are left to be fitted exactly.


@inlined
def _index(place: float, side: int) -> int:
    return min(int(place * side), side - 1)


@compiled
def first_cells(place: Floats, side: Ints) -> Ints:
    """Return each place's cell, of so many along each side of the unit cube."""
    cell_of = np.zeros(len(place), np.int64)
    for j in range(place.shape[1]):
        for i in range(len(place)):
            cell_of[i] = cell_of[i] * side[j] + _index(place[i, j], side[j])
    return cell_of


@inlined
def _lagrange(place: float, side: int) -> tuple[float, float, float, float, float]:
    """Return the weights of a cell's five nodes in the quartic through them."""
    t = 4.0 * (place * side - _index(place, side))
    a, b, c, d = t - 1.0, t - 2.0, t - 3.0, t - 4.0
    low, high = t * a * (1 / 24), c * d * (1 / 24)
    return a * b * high, -4.0 * t * b * high, 6.0 * t * a * high, -4.0 * low * b * d, low * b * c


@entry
def fill_cells(
    waiting: tuple[Floats, Ints, Ints],
    side: Ints,
    slots: Ints,
    values: Floats,
    leading: Floats,
    table: Floats,
    between: Mask,
) -> int:
    """Fill the rows whose cells have a slot, and return how many others now head `waiting`.

    Slots below GIVE_UP number the cells that are halved. `leading` is room for the nodes' weights
    along all columns but the last.
    """
    place, rows, cell_of = waiting
    left, last = 0, place.shape[1] - 1
    for i in range(len(place)):
        slot = slots[np.uint64(cell_of[i])]
        if slot < GIVE_UP:
            half = GIVE_UP - 1 - slot
            for j in range(last + 1):
                half = 2 * half + (_index(place[i, j], 2 * side[j]) & 1)
                place[left, j] = place[i, j]
            rows[left], cell_of[left] = rows[i], half
            left += 1
        if slot < 0:
            continue
        for j in range(last):
            weights = _lagrange(place[i, j], side[j])
            for k in range(SIDE**j - 1, -1, -1):
                for m in range(SIDE - 1, -1, -1):
                    leading[k * SIDE + m] = weights[m] * (leading[k] if j else 1.0)
        a, b, c, d, e = _lagrange(place[i, last], side[last])
        row, cell = np.uint64(rows[i]), np.uint64(slot)
        between[row] = True
        for v in range(values.shape[1]):
            total = 0.0
            for k in range(leading.size):
                y = values[cell, np.uint64(v), np.uint64(k)]
                total += leading[k] * (a * y[0] + b * y[1] + c * y[2] + d * y[3] + e * y[4])
            table[row, v] = total
    return left
