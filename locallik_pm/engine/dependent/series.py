"""The variance of weighted sums of scores that follow a `Correlation`, in time linear in the rows.

The sum loads on each step's innovation by a backward recursion, as in a state-space model. The
weights of a window are those of least squares, so that no one row's curvature can sway them.
"""

from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.compiled.jit import compiled
from locallik_pm.compiled.vectors import add_multiple, dot, multiply
from locallik_pm.engine.dependent.frame import Frame, fill_frame, frames, sketch
from locallik_pm.engine.linear import cholesky, solve_factored
from locallik_pm.problems.dependence import Cells, Correlation, Dependence
from locallik_pm.problems.local import LocalProblem
from locallik_pm.smoothing.basis import Basis, make_basis

FADED = 0.01  # What is left of a window's first row, where all earlier steps can count as one.
SLIGHT_RIDGE = 1e-10  # Of the total weight. It lets a window that lacks a term do without it.
OWN_ROW = -1  # In place of a coefficient: the row that is nearest to the target, alone.
SOURCES = 4  # Of noise: a row's own, a step's real and imaginary innovations, and a group's.


class Process(NamedTuple):
    """A correlation as compiled code reads it. `salt` keeps its noise apart from any other's."""

    cells: Cells
    factors: Floats  # What is left of the state after each of the gaps; complex.
    innovations: Floats
    share: float
    lasting: float
    salt: int


class Variances(NamedTuple):
    """The covariance of some sums of unit noise, were it independent and as it is."""

    plain: Floats
    dependent: Floats
    projections: Floats  # Loadings on buckets of sources, whose products give the latter.

    @property
    def effects(self) -> Floats:
        """The design effect of each sum: the ratio of its variances."""
        plain, dependent = (np.diagonal(each, axis1=-2, axis2=-1) for each in self[:2])
        return np.divide(dependent, plain, out=np.ones(plain.shape), where=plain > 0)


def process_of(dependence: Dependence, correlation: Correlation, salt: int = 0) -> Process:
    """Return a correlation as a recursion over the rows' cells."""
    cells = dependence.cells(correlation.stride)
    left = correlation.decay**cells.gaps
    turned = np.exp(1j * correlation.frequency * np.nan_to_num(cells.gaps, posinf=0.0))
    shares = float(correlation.share), float(correlation.lasting)
    return Process(cells, left * turned, np.sqrt(1 - left**2), *shares, SOURCES * (salt + 1))


def room_for(targets: int, count: int, buckets: int) -> Variances:
    """Return zeros for so many sums at each target."""
    return Variances._make(np.zeros((targets, count, last)) for last in (count, count, buckets))


def of_sums(
    dependence: Dependence, correlation: Correlation, rows: Ints, lines: Floats, copies: Floats
) -> Variances:
    """Return the variances of sums over some rows, whose weights are `lines`, shaped (sum, row)."""
    process, out = process_of(dependence, correlation), room_for(1, len(lines), 0)
    sums, spread = np.zeros((process.cells.group.size, len(lines))), np.sqrt(1 / copies)
    _add_up(process, rows, np.ascontiguousarray(lines), spread, rows.size, sums, out, 0)
    return Variances(*(each[0] for each in out))


def basis_of(problem: LocalProblem, predictor: int) -> Basis:
    """Return the part of a term's basis that is one predictor's."""
    shape = problem.shape
    leading = int(predictor < shape.leading)
    return make_basis(shape._replace(degrees=(shape.degrees[predictor],), leading=leading))


def of_windows(
    problem: LocalProblem, predictor: int, chosen: Ints, points: Floats, buckets: int = 0
) -> Variances:
    """Return the variances of some of a predictor's coefficients, counted from its first."""
    assert problem.rows.dependence is not None
    correlation = problem.correlations.get(predictor, Correlation())
    process = process_of(problem.rows.dependence, correlation, predictor)
    out = room_for(len(points), chosen.size, buckets)
    for piece, frame in frames(problem, basis_of(problem, predictor), points):
        _each_window(frame, chosen, process, Variances(*(each[piece] for each in out)))
    return out


def smoother_row(problem: LocalProblem, predictor: int, row: int) -> tuple[Ints, Floats]:
    """Return the rows in one row's window, and their weights in the predictor's level there."""
    [(_, frame)] = frames(problem, basis_of(problem, predictor), problem.geometry.points[[row]])
    lines = np.empty((1, problem.size))
    size = _weigh_rows(frame, 0, np.zeros(1, np.int64), lines)
    return frame.window.rows[:size], lines[0, :size]


@compiled
def _weigh_rows(frame: Frame, t: int, chosen: Ints, lines: Floats) -> int:
    """Write each row's weight in the chosen coefficients. Return the number of rows."""
    size, count = fill_frame(frame, t), frame.basis.owner.size
    weight, spare, design = frame.window.weight, frame.window.spare, frame.design
    factor = np.empty((count, count))
    for a in range(count):
        multiply(weight, design[a], spare, size)
        for b in range(a + 1):
            factor[a, b] = dot(spare, design[b], size)
        factor[a, a] += SLIGHT_RIDGE * (factor[a, a] or factor[0, 0])
    if not cholesky(factor, np.ones(count, np.bool_), 0.0):
        return 0
    for m in range(chosen.size):
        if chosen[m] == OWN_ROW:
            lines[m, :size] = 0.0
            lines[m, (frame.window.z[:, :size] ** 2).sum(axis=0).argmin()] = 1.0
            continue
        bread = np.zeros(count)
        bread[chosen[m]] = 1.0
        solve_factored(factor, bread)
        spare[:size] = 0.0
        for a in range(count):
            add_multiple(bread[a], design[a], spare, size)
        multiply(weight, spare, lines[m], size)
    return size


@compiled
def _each_window(frame: Frame, chosen: Ints, process: Process, out: Variances) -> None:
    window, counts = frame.window, frame.space.counts
    lines = np.empty((chosen.size, window.rows.size))
    sums = np.zeros((process.cells.group.size, chosen.size))
    spread = np.ones(window.rows.size)
    for t in range(len(frame.targets)):
        size = _weigh_rows(frame, t, chosen, lines)
        for i in range(size if counts.size else 0):
            spread[i] = counts[window.rows[i]] ** -0.5
        _add_up(process, window.rows, lines, spread, size, sums, out, t)


@compiled
def _add_up(
    process: Process,
    rows: Ints,
    lines: Floats,
    spread: Floats,
    size: int,
    sums: Floats,
    out: Variances,
    t: int,
) -> None:
    """Fill the t-th variances. `spread` is that of a row's mean; `sums` is room, left at zero."""
    cells, count, salt = process.cells, len(lines), process.salt
    plain, dependent, projections = out.plain[t], out.dependent[t], out.projections[t]
    own = 1.0 - process.share - process.lasting  # If it is negative, projections do without it.
    low, high = len(sums), -1
    for m in range(count):
        line, into = lines[m], projections[m]
        for i in range(size):
            cell = cells.of_row[rows[i]]
            sums[cell, m] += line[i]
            low, high = min(low, cell), max(high, cell)
            sketch(into, rows[i], salt, np.sqrt(max(own, 0.0)) * spread[i] * line[i])
        for k in range(m + 1):
            for i in range(size):
                plain[m, k] += line[i] * lines[k, i] * spread[i] ** 2
            dependent[m, k] = own * plain[m, k]
    state, total, left = np.zeros(count, np.complex128), np.zeros(count), 1.0
    serial, lasting, sketched = np.sqrt(process.share), np.sqrt(process.lasting), projections.size
    for cell in range(high, -1, -1):
        gap = cells.gap[cell]
        left *= abs(process.factors[gap]) if cell <= low else 1.0
        fresh = serial * (1.0 if left < FADED else process.innovations[gap])
        ends = left < FADED or cells.gaps[gap] == np.inf
        for m in range(count):
            state[m] += sums[cell, m]
            total[m] += sums[cell, m]
            sums[cell, m] = 0.0
            for k in range(m + 1):
                dependent[m, k] += fresh**2 * (state[m] * state[k].conjugate()).real
                dependent[m, k] += process.lasting * total[m] * total[k] if ends else 0.0
            if sketched:
                sketch(projections[m], cell, salt + 1, fresh * state[m].real)
                sketch(projections[m], cell, salt + 2, fresh * state[m].imag)
                sketch(projections[m], cells.group[cell], salt + 3, ends * lasting * total[m])
        if left < FADED:
            break
        for m in range(count):
            state[m] *= process.factors[gap]
            total[m] *= not ends
    for m in range(count):
        for k in range(m):
            plain[k, m], dependent[k, m] = plain[m, k], dependent[m, k]
