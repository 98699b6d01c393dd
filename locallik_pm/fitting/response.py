"""How the smooth answers a change in the rows' offsets or known parameters.

A row's state is its predictors, then its known parameters. The smooth is held as its levels at the
nodes, so nothing here is larger than rows × nodes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Mask, check_size
from locallik_pm.base.matrices import packed_index
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.fitting.nodes import Nodes, Window, windows_of
from locallik_pm.graphs import algebra
from locallik_pm.graphs.evaluate import ArrayFunction
from locallik_pm.problems.problem import Problem
from locallik_pm.smoothing.basis import to_predictors

type Changes = Mapping[int, Any]  # By position in the state: one value, or one for each row.


@lru_cache(maxsize=64)
def _derivatives(likelihood: Likelihood, known: tuple[int, ...], order: int) -> ArrayFunction:
    state = [*likelihood.eta, *likelihood.given]
    variables = [*likelihood.eta, *(state[p] for p in known)]
    outputs = algebra.derivatives(likelihood.logp, variables)
    outputs = outputs if order == 2 else outputs[: 1 + len(variables)]
    return ArrayFunction([*likelihood.eta, *likelihood.data], outputs)


def at_rows(problem: Problem, nodes: Nodes, levels: Any, dot: Any = np.dot) -> dict[int, Any]:
    """Turn changes of the levels, shaped (node, level), into those of the rows' predictors."""
    regressors = problem.observations.regressors[problem.statement.varying]
    carried = [dot(nodes.carry, levels[:, k]) for k in range(problem.levels.size)]
    eta = to_predictors(problem.basis, problem.levels, carried, regressors)
    return {j: eta[j] for j in problem.degrees}


def by_level(problem: Problem, gradients: Any) -> Floats:
    """Turn the rows' gradients in their predictors into those in the levels: (level, row)."""
    basis, regressors = problem.basis, problem.observations.regressors[problem.statement.varying]
    pairs = zip(basis.owner[problem.levels], basis.regressor[problem.levels], strict=True)
    return np.array([gradients[j] * regressors[r] if r >= 0 else gradients[j] for j, r in pairs])


def summed(*changes: Changes) -> dict[int, Any]:
    """Add changes together."""
    total: dict[int, Any] = {}
    for position, change in (item for each in changes for item in each.items()):
        total[position] = total[position] + change if position in total else change
    return total


@dataclass(frozen=True, eq=False)
class Response:
    """The smooth's answer around the rows' predictors `eta`, to changes at the `moving` positions.

    Rows that are not `fitted` have no say.
    """

    problem: Problem
    nodes: Nodes
    eta: Floats
    fitted: Mask
    moving: Sequence[int]

    @property
    def positions(self) -> list[int]:
        """Those in which there are derivatives: every predictor, then any that are known."""
        return sorted({*range(len(self.eta)), *self.moving})

    def derivatives(self, changes: Changes, order: int = 1) -> Floats:
        """Return each row's log-likelihood, its scores and perhaps half its Hessian, once moved."""
        likelihood, count = self.problem.likelihood, len(self.eta)
        arguments = [*self.eta, *self.problem.observations.data]
        for position, change in changes.items():
            place = position + (likelihood.family.width or 1) * (position >= count)
            arguments[place] = arguments[place] + change
        function = _derivatives(likelihood, tuple(self.positions[count:]), order)
        return np.where(self.fitted, function(*arguments), 0.0)

    @cached_property
    def _here(self) -> Floats:
        return self.derivatives({}, order=2)

    def score(self, predictor: int) -> Floats:
        """Return the rows' scores in a predictor."""
        return self._here[1 + predictor]

    def bend(self, a: int, b: int) -> Floats:
        """Return the rows' second derivatives in two positions."""
        positions = self.positions
        return self._here[1 + len(positions) + packed_index(*map(positions.index, (a, b)))]

    @cached_property
    def influences(self) -> dict[int, Floats]:
        """By predictor, the derivatives of the levels in the rows' scores: (node × level, row)."""
        problem, geometry, nodes = self.problem, self.problem.geometry, self.nodes.rows
        count = problem.levels.size
        check_size(
            "The smooth's response", rows=geometry.size, levels=nodes.size * count * len(self.eta)
        )
        found = {j: np.zeros((nodes.size, count, geometry.size)) for j in problem.degrees}
        for part, places in zip(problem.parts, problem.places, strict=True):
            levels = np.flatnonzero(np.isin(problem.levels, places))[:, None]
            for k, window in windows_of(part, self.nodes.points):
                for j, own in self._in_window(window).items():
                    found[j][k, levels, geometry.order[window.rows]] = own
        return {j: own.reshape(-1, geometry.size) for j, own in found.items()}

    def _in_window(self, window: Window) -> dict[int, Floats]:
        part, design = window.problem, window.design
        owner, rows = part.basis.owner, part.geometry.order[window.rows]
        # A shape that may be infinite has too little curvature to follow anything but its offset.
        held = np.isfinite(part.likelihood.limits[owner]) & ~np.isin(owner, self.moving)
        design[held] = 0.0
        weighted = design * window.weight * self.fitted[rows]
        hessian = np.diag(part.ridge)
        if part.prior:
            hessian -= np.diag(part.prior.rows(np.zeros(owner.size), owner * 1.0)[2].clip(max=0))
        for a in part.term.predictors:
            for b in part.term.predictors:
                cells = np.ix_(owner == a, owner == b)
                hessian[cells] -= (
                    weighted[owner == a] * self.bend(a, b)[rows] @ design[owner == b].T
                )
        size = np.sqrt(abs(np.diag(hessian))) + np.finfo(float).tiny ** 0.25
        inverse = np.linalg.pinv(hessian / size / size[:, None]) / size / size[:, None]
        return {
            j: inverse[np.ix_(part.levels, owner == j)] @ weighted[owner == j]
            for j in part.term.predictors
        }

    @cached_property
    def slopes(self) -> dict[int, Floats]:
        """By position, the derivatives of the levels in the rows' values: (node × level, row).

        Each term answers the others' answers too, which is a small linear system.
        """
        problem, count = self.problem, self.nodes.rows.size * self.problem.levels.size

        def direct(position: int, apart: bool = False) -> Any:
            return sum(
                own * self.bend(j, position)
                for j, own in self.influences.items()
                if not (apart and problem.term_of(j) is problem.term_of(position))
            )

        coupling = np.zeros((count, count))
        if len(problem.local) > 1:
            others = {j: direct(j, apart=True) for j in problem.degrees}
            for k, unit in enumerate(np.eye(count)):
                moved = at_rows(problem, self.nodes, unit.reshape(self.nodes.rows.size, -1))
                coupling[:, k] = sum(others[j] @ moved[j] for j in others)
        together = np.linalg.inv(np.eye(count) - coupling)
        return {position: together @ direct(position) for position in self.moving}

    def levels(self, changes: Changes, dot: Any = np.dot) -> Any:
        """Return the levels' change to first order, shaped (node, level)."""
        total: Any = sum(
            dot(self.slopes[p], change) if change.ndim else self.slopes[p].sum(axis=1) * change
            for p, change in changes.items()
        )
        return total.reshape((self.nodes.rows.size, -1))

    def followed(self, changes: Changes) -> dict[int, Any]:
        """Return the changes, with the smooth's answer to them."""
        return summed(changes, at_rows(self.problem, self.nodes, self.levels(changes)))

    def pulled_back(self, gradients: Changes) -> dict[int, Floats]:
        """Turn gradients in the rows' state into those in the changes that were `followed`."""
        at_nodes = (by_level(self.problem, gradients) @ self.nodes.carry).T.ravel()
        return {p: gradients[p] + at_nodes @ self.slopes[p] for p in self.moving}
