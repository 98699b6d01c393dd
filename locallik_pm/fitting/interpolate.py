"""Very many targets: fits at the nodes of adaptive cells, and checked interpolation between."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask, check_size
from locallik_pm.base.matrices import outer
from locallik_pm.base.status import OK
from locallik_pm.engine.run import window_size
from locallik_pm.fitting.quartics import GIVE_UP, SIDE, fill_cells, first_cells
from locallik_pm.problems.local import LocalProblem
from locallik_pm.smoothing.geometry import distinct

DEAR = 1e6  # Targets times rows, from which it pays to look for targets that repeat.
MANY_TARGETS = 5000  # Fewer are fitted exactly in little more time than the nodes would take.
# A quadratic through every other node must meet the rest within this many standard errors. The
# quartic through all of them, which is what is used, is then closer still.
TOLERANCE = 0.05
VARIANCE_RATIO = 16  # Along a cell. Beyond it, a standard error cannot be interpolated.
MOST_COLUMNS = 3  # With more, a cell has too many nodes.
FEWEST_ROWS = 300  # In a smaller window, each row that enters leaves a visible kink.
SIZED = 50  # Points whose windows show how large all are.
GLANCE = 200  # Points that are enough to show whether many repeat.
FIRST_CELLS, FINEST = 18, 2**44  # The most cells to begin with, in halvings; the most along a side.
NARROW = 4  # Cells in a radius, from which a failure at all of a cell's nodes holds between them.
EFFECTIVE = 0.25  # The least share of the fewest rows that a node's effective number may be.
# A rough result takes a cell on trust if it is small enough: it holds at most this share of a
# window's rows, and spans so many radii. Its nodes are then a third of a radius apart.
ROUGH_ROWS, ROUGH_SLACK, ROUGH_WIDTH = 0.6, 1.25, 1.8
ROUGH_RATIO = (10, 30, 90)  # Of the variances in such a cell, by the number of columns.
# An eigenvalue of the levels' correlations, under which a slight error in them counts.
STIFF = 0.05
FEWEST_IF_ROUGH = 30  # Rows in a window, for its nodes to be far fewer.
# From the values at a side's nodes to those of the quadratic through every other one.
QUADRATIC = np.eye(SIDE)
QUADRATIC[[1, 3]] = np.array([[3, 0, 6, 0, -1], [-1, 0, 6, 0, 3]]) / 8

# A result is a named tuple of arrays by target: `status` first, then floats that include `coef`,
# `radius`, `n_eff`, and the `inverse` Hessian of the coefficients in `chosen`.
type Result = Any


def at_many(
    problem: LocalProblem,
    points: Floats,
    compute: Callable[[Floats], Result],
    chosen: Ints,
    many: int = MANY_TARGETS,
    keep: Callable[[Result], Result] = lambda result: result,
) -> tuple[Result, Mask]:
    """Return ``keep(compute(points))``, interpolated where that is safe and pays, and where."""
    columns = len(problem.geometry.columns)
    if len(points) <= many:
        unique, which = distinct(points) if len(points) * problem.size > DEAR else (points, None)
        if len(unique) == len(points):
            return keep(compute(points)), np.zeros(len(points), bool)
        kept = keep(compute(unique))
        return kept._make(array[which] for array in kept), np.zeros(len(points), bool)
    some = problem.geometry.targets(points[:: max(len(points) // SIZED, 1)], problem.smoothing)
    size = window_size(problem, some)
    pieces = _Pieces(points, columns, compute, keep)
    if (
        not (problem.exact or problem.smoothing.forest)
        and columns <= MOST_COLUMNS
        and size >= (FEWEST_IF_ROUGH if problem.rough else FEWEST_ROWS)
    ):
        groups = distinct(points[:, columns:])[1] if points.shape[1] > columns else None
        for group in range(1 if groups is None else groups.max() + 1):
            members = np.arange(len(points)) if groups is None else np.flatnonzero(groups == group)
            pieces.refine(problem, members, size / problem.size, chosen)
    return pieces.completed(), pieces.between


class _Pieces:
    """A result for all the points, as a table that is filled cell by cell."""

    def __init__(self, points: Floats, columns: int, compute: Any, keep: Any) -> None:
        self.points, self.columns, self.compute, self.keep = points, columns, compute, keep
        self.between = np.zeros(len(points), bool)
        self.status = np.full(len(points), OK)
        self.template: Result = None
        self.table = np.empty((0, 0))

    def _packed(self, result: Result) -> Floats:
        """Return what is kept of a result as rows of the table, which the first one allocates."""
        kept = self.keep(result)
        packed = np.hstack([array.reshape(len(array), -1) for array in kept[1:]])
        if self.template is None:
            check_size("The result", targets=len(self.points), numbers=packed.shape[1])
            self.template, self.table = kept, np.empty((len(self.points), packed.shape[1]))
        return packed

    def refine(self, problem: LocalProblem, pending: Ints, share: float, chosen: Ints) -> None:
        """Halve cells until each passes the check, or has too few targets to be worth its nodes.

        A window holds about this `share` of the rows.
        """
        columns, codes = self.columns, self.points[pending[0], self.columns :]
        own = self.points[:, :columns]
        own = np.ascontiguousarray(own if pending.size == len(own) else own[pending])
        low = np.array([column.min() for column in own.T])
        whole = np.array([column.max() for column in own.T]) - low
        place = own - low
        place *= 1.0 / np.where(whole > 0, whole, 1.0)
        budget = _count_distinct(own)
        leading = np.ones(SIDE ** (columns - 1))
        corners, halves = (np.array(list(product(range(n), repeat=columns))) for n in (SIDE, 2))
        side, most = _first_sides(share, columns), np.inf
        if problem.rough:
            share = ROUGH_ROWS * min(problem.smoothing.span or share, 1 / ROUGH_ROWS)
            side = _rough_sides(share, whole * problem.space.metric[:columns])
            most = ROUGH_SLACK * share * pending.size
        cell_of, cells = first_cells(place, side), np.indices(side.tolist()).reshape(columns, -1).T
        while pending.size and side.max() < FINEST:
            counts = np.bincount(cell_of, minlength=len(cells))
            halved = counts > (SIDE - 1) ** columns
            live = np.flatnonzero(halved & (counts <= most))
            budget -= live.size * (SIDE - 1) ** columns
            if not halved.any() or budget < 0:
                return
            slots, values = np.full(len(cells), GIVE_UP), np.empty((0, 0, leading.size, SIDE))
            if live.size:
                lattice = cells[live, None] * (SIDE - 1) + corners
                lattice, node_of = distinct(lattice.reshape(-1, columns))
                node_of = node_of.reshape(live.size, -1)
                nodes = low + whole * lattice / (side * (SIDE - 1))
                result = self.compute(np.c_[nodes, np.tile(codes, (len(nodes), 1))])
                smooth, status = _verdicts(problem, result, chosen, node_of, whole / side)
                if status.any():
                    by_cell = np.zeros(len(cells), np.int64)
                    by_cell[live] = status
                    self.status[pending] = by_cell[cell_of]
                slots[live], halved[live] = np.arange(live.size), ~smooth
                values = self._packed(result)[node_of].swapaxes(1, 2).copy()
                values = values.reshape(live.size, -1, leading.size, SIDE)
            slots[halved] = GIVE_UP - 1 - np.arange(halved.sum())
            waiting = place, pending, cell_of
            left = fill_cells(waiting, side, slots, values, leading, self.table, self.between)
            place, pending, cell_of = (array[:left] for array in waiting)
            cells = (2 * cells[halved, None] + halves).reshape(-1, columns)
            side = 2 * side

    def completed(self) -> Result:
        """Fit the points that no cell served, and return the whole result."""
        if not self.between.all():
            rest = np.flatnonzero(~self.between)
            unique, which = distinct(self.points[rest])
            result = self.compute(unique)
            packed = self._packed(result)
            self.status[rest], self.table[rest] = result.status[which], packed[which]
        shapes = [array.shape[1:] for array in self.template[1:]]
        parts = np.split(self.table, np.cumsum([math.prod(s) for s in shapes])[:-1], axis=1)
        arrays = [part.reshape(len(part), *s) for part, s in zip(parts, shapes, strict=True)]
        return type(self.template)(self.status, *arrays)


def _first_sides(share: float, columns: int) -> Ints:
    level = max(int(np.log2(2 / share) / columns) + 1, 1)
    level += columns == 1  # On a line, finer cells cost few nodes.
    return np.full(columns, 2 ** min(level, FIRST_CELLS // columns))


def _rough_sides(share: float, lengths: Floats) -> Ints:
    """Cut a box with sides of these lengths into near cubes, each at most a share of it."""
    cut, sides = lengths > 0, np.ones(lengths.size)
    while cut.any():
        relative = lengths[cut] / lengths[cut].max()
        sides[cut] = relative / (share * relative.prod()) ** (1 / cut.sum())
        if sides.min() >= 1:
            break
        cut, sides = sides > 1, np.ones(lengths.size)
    return np.ceil(sides).astype(np.int64)


def _count_distinct(points: Floats) -> int:
    """Count the distinct points, unless a few of them show no repeats."""
    first, spaced = points[:GLANCE], points[:: len(points) // GLANCE + 1]
    repeats = len(distinct(first)[0]) < len(first) or len(distinct(spaced)[0]) < GLANCE / 2
    return len(distinct(points)[0]) if repeats else len(points)


def _verdicts(
    problem: LocalProblem, result: Result, chosen: Ints, node_of: Ints, width: Floats
) -> tuple[Mask, Ints]:
    """Return which cells their nodes speak for, and the status of each.

    A narrow cell whose nodes all fail alike has failed throughout: its windows differ little.
    """
    rough = problem.rough
    status, radius = result.status[node_of], result.radius[node_of].min(axis=1)
    fewest, widest = (FEWEST_IF_ROUGH, ROUGH_WIDTH) if rough else (FEWEST_ROWS, 1.0)
    alike = ((status == status[:, :1]) & (result.n_eff[node_of] >= EFFECTIVE * fewest)).all(axis=1)
    variance = np.diagonal(result.inverse, axis1=1, axis2=2)[node_of]
    least = variance.min(axis=1, keepdims=True)
    ratio = ROUGH_RATIO[width.size - 1] if rough else VARIANCE_RATIO**width.size
    smooth = alike & (status[:, 0] == OK) & (variance <= ratio * least).all(axis=(1, 2))
    trusted = np.zeros(len(node_of), bool)
    if rough:
        trusted = _is_supple(result.inverse)[node_of].all(axis=1)
        trusted &= ~_wraps(problem, result.coef, node_of)
    if not trusted.all():
        errors = _errors(result.coef[:, chosen][node_of], width.size)
        smooth &= trusted | (errors**2 <= TOLERANCE**2 * least).all(axis=(1, 2))
    if radius.shape[1] != width.size:  # On a sphere, the radius is not in the cells' units.
        return smooth, np.zeros_like(status[:, 0])
    failed = alike & (status[:, 0] != OK) & (radius >= NARROW * width).all(axis=1)
    return failed | (smooth & (widest * radius >= width).all(axis=1)), status[:, 0] * failed


def _wraps(problem: LocalProblem, coef: Floats, node_of: Ints) -> Mask:
    """Tell in which cells an angle jumps by a turn, which no polynomial can follow."""
    wraps = np.zeros(len(node_of), bool)
    for block in problem.likelihood.blocks:
        if block.period and block.predictors[0] in problem.term.predictors:
            angle = coef[node_of, problem.basis.starts[block.predictors[0]]]
            wraps |= np.ptp(angle, axis=1) > block.period / 2
    return wraps


def _is_supple(covariances: Floats) -> Mask:
    """Tell where no combination of the levels is far better known than each of them is."""
    with np.errstate(all="ignore"):
        correlations = covariances / outer(np.sqrt(np.diagonal(covariances, axis1=1, axis2=2)))
    return np.linalg.eigvalsh(np.nan_to_num(correlations, posinf=0, neginf=0))[:, 0] > STIFF


def _errors(values: Floats, columns: int) -> Floats:
    """Return how far the quadratic through every other node of each cell misses its nodes."""
    guess = values.reshape(len(values), *[SIDE] * columns, -1)
    for axis in range(1, columns + 1):
        guess = np.moveaxis(np.tensordot(QUADRATIC, guess, (1, axis)), 0, axis)
    return guess.reshape(values.shape) - values
