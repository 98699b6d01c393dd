"""Adaptive integration of exp(f) over y, with the gradient and Hessian of its logarithm.

The integrand is a row function of (y, parameters). It returns f, the derivatives of f in the
parameters that vary, and, unless they are all zero, its second derivatives.
"""

import math

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.compiled.elementary import decay, exp, sigmoid, softplus
from locallik_pm.compiled.jit import CHUNK, STRIDE, call_rows, compiled, inner
from locallik_pm.compiled.vectors import dot

SCAN = 65  # Points of the grid that looks for the mass.
DEPTH = 36.0  # Where f is this far below its peak, there is no mass to speak of.
TOLERANCE = 1e-7  # On the coarse rule of each pair; the fine rule's error is far smaller.
MAX_PANELS, MAX_STACK, MAX_TERMS = 4000, 256, 4096
MAX_ZOOMS = 40  # Each narrows the range about fivefold or more, so these exhaust a float's digits.
ROUGH_SHARE = 0.1  # Of the grid's rough sum, which stands for the mass until panels have more.
MAX_STEPS, DRAW_TOLERANCE = 60, 1e-8  # For a draw: enough even by halving; a share of the mass.
FAR = 300.0  # exp(FAR) can still be squared.


def _fejer(intervals: int) -> Floats:
    """Return the weights on [-1, 1] of Fejér's second rule, which nests and omits the ends."""
    angles, odd = np.pi * np.arange(1, intervals) / intervals, np.arange(1, intervals, 2)
    return 4 * np.sin(angles) / intervals * (np.sin(np.outer(angles, odd)) / odd).sum(axis=1)


# A 32nd node of weight zero fills the last vector lane.
PANEL = 32
NODES = np.append(np.cos(np.pi * np.arange(1, PANEL) / PANEL), 0.0)
FINE, ERROR = np.append(_fejer(PANEL), 0.0), np.append(_fejer(PANEL), 0.0)
ERROR[1:-1:2] -= _fejer(PANEL // 2)


@inner
def _to_line(y: float, start: float, end: float) -> float:
    """Map the support (start, end) onto the real line."""
    if start == -np.inf:
        t = math.asinh(y) if end == np.inf else -np.log(max(end - y, 0.0))
    else:
        t = np.log(max(y - start, 0.0)) - (0.0 if end == np.inf else np.log(max(end - y, 0.0)))
    return min(max(t, -FAR), FAR)


@inner
def _from_line(t: Floats, log_jacobian: Floats, size: int, start: float, end: float) -> None:
    """Invert `_to_line` in place."""
    if start == -np.inf and end == np.inf:
        for i in range(size):
            u = t[i]
            grown = exp(u)
            log_jacobian[i] = abs(u) + softplus(-2.0 * abs(u), decay(2.0 * u)) - math.log(2.0)
            t[i] = u + u * u * u / 6.0 if abs(u) < 1e-3 else 0.5 * (grown - 1.0 / grown)
    elif start == -np.inf or end == np.inf:
        side, edge = (1.0, start) if end == np.inf else (-1.0, end)
        for i in range(size):
            log_jacobian[i] = side * t[i]
            t[i] = edge + side * exp(side * t[i])
    else:
        width = math.log(end - start)
        for i in range(size):
            small = decay(t[i])
            log_jacobian[i] = width - softplus(t[i], small) - softplus(-t[i], small)
            t[i] = start + (end - start) * sigmoid(t[i], small)


@inner
def _evaluate(
    address: int, work: Floats, out: int, size: int, start: float, end: float, whole: bool
) -> None:
    """Replace the points t in slot 0 by y, and put f times the Jacobian in slot `out`."""
    y, value, log_jacobian = work[0], work[out], work[-1]
    _from_line(y, log_jacobian, size, start, end)
    if whole:
        for i in range(size):
            y[i] = np.floor(y[i] + 0.5)
    call_rows(address, size, work)
    for i in range(size):
        usable = (value[i] == value[i]) & (y[i] > start) & (y[i] < end)
        value[i] = value[i] + log_jacobian[i] if usable else -np.inf


@inner
def _accumulate(
    work: Floats, out: int, size: int, centre: Floats, curved: bool, sums: Floats
) -> None:
    """Add the moments of the scores about `centre`, under the weights in slot `out`."""
    count, weight, product = centre.size, work[out], work[-1]
    for i in range(size):
        sums[0] += weight[i]
    for slot in range(count + (count * (count + 1) // 2 if curved else 0)):
        row, shift = work[out + 1 + slot], centre[slot] if slot < count else 0.0
        for i in range(size):
            row[i] = row[i] - shift if weight[i] > 0.0 else 0.0
        sums[1 + slot] += dot(row, weight, size)
    pair = 1 + count
    for a in range(count):
        row = work[out + 1 + a]
        for i in range(size):
            product[i] = weight[i] * row[i]
        for b in range(a + 1):
            sums[pair] += dot(product, work[out + 1 + b], size)
            pair += 1


@inner
def _centre_at(work: Floats, out: int, point: int, centre: Floats) -> None:
    """Take the scores at one point as the centre, so that their moments do not cancel."""
    for j in range(centre.size):
        centre[j] = work[out + 1 + j, point] if np.isfinite(work[out + 1 + j, point]) else 0.0


@inner
def _locate(
    address: int,
    work: Floats,
    out: int,
    limits: tuple[float, float, float, float],
    whole: bool,
    centre: Floats,
) -> tuple[float, float, float, float]:
    """Zoom in on the mass. Return its range of t, the peak (NaN if it diverges) and a rough sum."""
    low, high, start, end = limits
    value, peak, total = work[out], -np.inf, 0.0
    for _ in range(MAX_ZOOMS):
        step = (high - low) / (SCAN - 1)
        for i in range(SCAN):
            work[0, i] = low + i * step
        _evaluate(address, work, out, SCAN, start, end, whole)
        best = 0
        for i in range(SCAN):
            best = i if value[i] > value[best] else best
        peak = value[best]
        if not np.isfinite(peak):
            return low, high, peak if peak < 0 else np.nan, 0.0
        first, last, total = SCAN, 0, 0.0
        for i in range(SCAN):
            if value[i] >= peak - DEPTH:
                first, last = min(first, i), i
                total += exp(value[i] - peak) * step
        edge = max(
            value[0] if low <= -FAR else -np.inf, value[SCAN - 1] if high >= FAR else -np.inf
        )
        if edge >= peak - DEPTH / 2:
            return low, high, np.nan, 0.0
        _centre_at(work, out, best, centre)
        first, last = max(first - 1, 0), min(last + 1, SCAN - 1)
        low, high = low + first * step, high - (SCAN - 1 - last) * step
        if last - first > SCAN // 5 or (whole and work[0, last] - work[0, first] < SCAN):
            break
    return low, high, peak, total


@inner
def _greatest_term(
    address: int, work: Floats, out: int, lower: float, upper: float, centre: Floats
) -> float:
    """Return the peak of f over a few integers, or NaN if it is infinite."""
    size, value = int(upper - lower) + 1, work[out]
    for i in range(size):
        work[0, i] = lower + i
    call_rows(address, size, work)
    best, peak = 0, -np.inf
    for i in range(size):
        if value[i] > peak:
            best, peak = i, value[i]
    _centre_at(work, out, best, centre)
    return peak if peak < np.inf else np.nan


@compiled
def integrate(
    address: int,
    lower: float,
    upper: float,
    parameters: Floats,
    varying: int,
    outputs: int,
    whole: bool,
    breaks: Floats,
    panels: Floats,
) -> Floats:
    """Return log ∫ exp(f) dy from `lower` to `upper`, its gradient, and its Hessian's lower half.

    `breaks` holds the ends of the support, with any points between where f is not smooth. With
    `whole`, the integral is a sum over integers. All is NaN if it diverges or misses the tolerance.
    `panels`, unless empty, gets the ends of each panel and the log of the mass up to its end.
    """
    pairs, out = varying * (varying + 1) // 2, 1 + parameters.size
    if np.isnan(parameters).any():
        return np.full(1 + varying + pairs, np.nan)
    work, curved = np.empty((out + outputs + 1, STRIDE)), varying > 0 and outputs > 1 + varying
    for j in range(parameters.size):
        work[1 + j, : CHUNK if whole else SCAN] = parameters[j]
    sums, centre, weight = np.zeros(1 + varying + pairs), np.zeros(varying), work[out]
    lower, upper = max(lower, breaks[0]), min(upper, breaks[-1])
    start, end = (-np.inf, np.inf) if whole else (breaks[0], breaks[-1])
    if whole:
        lower, upper = np.ceil(lower), np.floor(upper)
    low, high = _to_line(lower, start, end), _to_line(upper, start, end)
    if not (low < high or (whole and lower == upper)):
        sums[0] = -np.inf if lower == lower and upper == upper else np.nan
        return sums
    if whole and upper - lower < SCAN:  # So few terms need no search.
        peak, rough = _greatest_term(address, work, out, lower, upper, centre), 0.0
    else:
        low, high, peak, rough = _locate(address, work, out, (low, high, start, end), whole, centre)
    if not np.isfinite(peak):
        sums[:] = 0.0 if peak < 0 else np.nan
        sums[0] = peak
        return sums

    if whole:
        # Sum the first terms. Any that remain are so many that they are as good as an integral.
        first, last = max(np.floor(math.sinh(low)), lower), min(np.ceil(math.sinh(high)), upper)
        stop = min(last + 1.0, first + MAX_TERMS)
        while first < stop:
            size = int(min(stop - first, CHUNK))
            for i in range(size):
                work[0, i] = first + i
            call_rows(address, size, work)
            for i in range(size):
                weight[i] = exp(weight[i] - peak) if weight[i] == weight[i] else 0.0
            _accumulate(work, out, size, centre, curved, sums)
            first += max(size, 1e-15 * abs(first))
        low, high = math.asinh(stop - 0.5), math.asinh(last + 0.5)

    stack, height, edge, done = np.empty((MAX_STACK, 2)), 0, low, 0
    pieces = 4 if breaks.size == 2 else breaks.size - 1
    for k in range(1, pieces + 1):
        cut = low + (high - low) * k / pieces
        if breaks.size > 2:
            cut = min(_to_line(breaks[k], start, end), high)
        if cut > edge:
            stack[height, 0], stack[height, 1], edge = edge, cut, cut
            height += 1
    for _ in range(MAX_PANELS):
        if height == 0 or height >= MAX_STACK:
            break
        height -= 1
        low, high = stack[height, 0], stack[height, 1]
        middle, half = 0.5 * (low + high), 0.5 * (high - low)
        for i in range(PANEL):
            work[0, i] = middle + half * NODES[i]
        _evaluate(address, work, out, PANEL, start, end, False)
        for i in range(PANEL):
            weight[i] = half * exp(weight[i] - peak)
        if abs(dot(weight, ERROR, PANEL)) > TOLERANCE * max(ROUGH_SHARE * rough, sums[0]):
            stack[height, 1], stack[height + 1, 0], stack[height + 1, 1] = middle, middle, high
            height += 2
            continue
        for i in range(PANEL):
            weight[i] *= FINE[i]
        _accumulate(work, out, PANEL, centre, curved, sums)
        if done < len(panels):
            panels[done, 0], panels[done, 1], panels[done, 2] = low, high, np.log(sums[0]) + peak
            done += 1

    mass = sums[0] if height == 0 else np.nan
    pair = 1 + varying
    for a in range(varying):
        for b in range(a + 1):
            sums[pair] = (sums[pair] - sums[1 + a] * sums[1 + b] / mass) / mass
            pair += 1
    for a in range(varying):
        sums[1 + a] = sums[1 + a] / mass + centre[a]
    sums[0] = np.log(mass) + peak
    return sums


@compiled
def draw(address: int, share: float, parameters: Floats, breaks: Floats) -> float:
    """Turn a uniform share into a draw from the density that is proportional to exp(f).

    It inverts the integral over panels in the order in which they were summed.
    """
    panels, out, start, end = np.empty((MAX_PANELS, 3)), 1 + parameters.size, breaks[0], breaks[-1]
    total = integrate(address, start, end, parameters, 0, 1, False, breaks, panels)[0]
    if not np.isfinite(total):
        return np.nan
    k, before = 0, 0.0
    while panels[k, 2] < total and exp(panels[k, 2] - total) < share:
        k, before = k + 1, exp(panels[k, 2] - total)
    work = np.empty((out + 2, STRIDE))
    for j in range(parameters.size):
        work[1 + j, :PANEL] = parameters[j]
    first, wanted, weight = panels[k, 0], share - before, work[out]
    low, high = first, panels[k, 1]
    t = low + (high - low) * min(wanted / (exp(panels[k, 2] - total) - before), 1.0)
    for _ in range(MAX_STEPS):  # Newton's method, kept inside a bracket.
        half = 0.5 * (t - first)
        for i in range(PANEL):
            work[0, i] = first + half * (1.0 + NODES[i])
        work[0, PANEL - 1] = t
        _evaluate(address, work, out, PANEL, start, end, False)
        for i in range(PANEL):
            weight[i] = exp(weight[i] - total)
        gap = half * dot(weight, FINE, PANEL) - wanted
        if abs(gap) < DRAW_TOLERANCE:
            break
        low, high = (low, t) if gap > 0 else (t, high)
        t -= gap / weight[PANEL - 1]
        t = t if low < t < high else 0.5 * (low + high)
    return work[0, PANEL - 1]
