"""A few rows that stand for the whole smooth: a change at them is carried to any other x.

Each row takes the polynomial of its nearest node, which passes through that node and follows its
neighbours (Franke and Nielson, 1980). All distances are the windows' own, so any geometry works.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask, thinned
from locallik_pm.fitting.fallback import groups_of
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.basis import Basis, Shape, design_of, make_basis
from locallik_pm.smoothing.windows import window_at

MOST_NODES = 600  # Beyond so many, the smooth is no small part of a sampler's work.
# A node covers this share of its window's weight, over the number of coefficients. That makes about
# two nodes for each degree of freedom.
COVER = 1.3
NEAR = 0.1  # In radii: the stretch around a target whose change it takes.


class Nodes(NamedTuple):
    """The nodes, and the matrix from values there to those at all rows, in the neutral order."""

    rows: Ints
    points: Floats
    carry: Floats


class Window(NamedTuple):
    """A target's rows in the geometry's order, and the problem that it was fitted under."""

    problem: LocalProblem
    rows: Ints
    z: Floats
    weight: Floats

    def among(self, kept: Mask | Ints) -> "Window":
        """Return the window with some of its rows."""
        return Window(self.problem, self.rows[kept], self.z[:, kept], self.weight[kept])

    def beside(self, point: Floats) -> "Window":
        """Return the window with the rows of the point's own categories, if it has any."""
        geometry = self.problem.geometry
        same = (point[len(geometry.columns) :] == geometry.codes[:, self.rows].T).all(axis=1)
        return self.among(same) if same.any() else self

    @property
    def design(self) -> Floats:
        """The term's design, shaped (coefficient, row)."""
        regressors = self.problem.observations.regressors.take(self.rows, axis=1)
        return design_of(self.problem.basis, self.z, regressors)


def window_of(problem: LocalProblem, point: Floats) -> Window:
    """Return the window at one point."""
    [target] = problem.geometry.targets(point[None], problem.smoothing)
    return Window(problem, *window_at(problem.space, problem.smoothing.kernel, target))


def windows_of(problem: LocalProblem, points: Floats) -> Iterator[tuple[int, Window]]:
    """Yield each point's position and window, which is a wider one if its fit fell back."""
    for own, targets in groups_of(problem, points):
        for t in targets:
            yield t, window_of(own, points[t])


def choose_nodes(problem: Problem, fitted: Mask, most: int = MOST_NODES) -> Nodes | None:
    """Return nodes among the `fitted` rows for the roughest term, unless it needs over `most`."""
    if problem.local[0].smoothing.forest:  # Its windows have no distance to cover the rows by.
        return None
    geometry, choices = problem.geometry, []
    for part in problem.parts:
        columns = len(geometry.columns)
        degree = max(*part.term.degrees, 2 if columns == 1 else 1)
        basis = make_basis(Shape(columns, (degree,), 0, 1, part.term.powers))
        choices.append((_cover(part, basis, fitted[geometry.order], most), part, basis))
    nodes, part, basis = max(choices, key=lambda choice: choice[0].size)
    if not 0 < nodes.size <= most:
        return None
    carry = geometry.restore(_carry(part, basis, nodes).T).T.copy()
    return Nodes(geometry.order[nodes], geometry.points[nodes], carry)


def _cover(part: LocalProblem, basis: Basis, wanted: Mask, most: int) -> Ints:
    """Pick rows until each that is `wanted` is near one, or until there are over `most`."""
    nodes: list[int] = []
    share = COVER / max(basis.owner.size, 3)
    bare, points = wanted.copy(), part.geometry.points
    while bare.any() and len(nodes) <= most:
        nodes.append(row := int(bare.argmax()))
        window = window_of(part, points[row]).beside(points[row])
        if window.rows.size:
            distance = (window.z**2).sum(axis=0)
            reach = np.quantile(distance, share, weights=window.weight, method="inverted_cdf")
            bare[window.rows[(distance < reach) | (distance == 0)]] = False
        bare[row] = False
    return np.array(nodes, np.int64)


def _carry(part: LocalProblem, basis: Basis, nodes: Ints) -> Floats:
    points, identity = part.geometry.points, np.eye(nodes.size)
    carry, nearest = np.zeros((part.size, nodes.size)), np.full(part.size, np.inf)
    position = np.full(part.size, -1)
    position[nodes] = range(nodes.size)
    for k, row in enumerate(nodes):
        window = window_of(part, points[row]).beside(points[row])
        distance = (window.z**2).sum(axis=0)
        monomials = _monomials(basis, window.z)[1:]
        others = (position[window.rows] >= 0) & (distance > 0)
        rises = identity[position[window.rows[others]]] - identity[k]
        slopes = _fitted(monomials[:, others], distance[others] ** -3.0, rises)
        own = distance < nearest[window.rows]
        nearest[window.rows[own]] = distance[own]
        carry[window.rows[own]] = identity[k] + monomials[:, own].T @ slopes
    return carry


def carry_to(problem: Problem, nodes: Nodes, points: Floats) -> Floats:
    """Return how the points' coefficients move, shaped (target, coefficient, node, level)."""
    basis, levels = problem.basis, problem.levels
    moves = np.zeros((len(points), basis.owner.size, nodes.rows.size, levels.size))
    for part, places in zip(problem.parts, problem.places, strict=True):
        for t, whole in windows_of(part, points):
            window = whole.beside(points[t])
            window = window.among(thinned(np.arange(window.rows.size)))
            weight = window.weight / ((window.z**2).sum(axis=0) + NEAR**2) ** 2
            monomials = _monomials(part.basis, window.z)
            at_rows = nodes.carry[problem.geometry.order[window.rows]]
            for level in np.flatnonzero(np.isin(levels, places)):
                own = basis.owner[places] == basis.owner[levels[level]]
                own &= basis.regressor[places] == basis.regressor[levels[level]]
                moves[t, places[own], :, level] = _fitted(monomials[own], weight, at_rows)
    return moves


def _monomials(basis: Basis, z: Floats) -> Floats:
    regressors = np.ones((basis.regressor.max() + 1, z.shape[1]))
    return design_of(basis, np.ascontiguousarray(z), regressors)


def _fitted(design: Floats, weight: Floats, values: Floats) -> Floats:
    root = np.sqrt(weight)[:, None]
    return np.linalg.lstsq(design.T * root, values * root)[0]
