"""How an additive model answers a change in the rows' offsets or known parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from locallik_pm.additive.expansion import TINY
from locallik_pm.additive.problem import AdditiveProblem
from locallik_pm.base.arrays import Floats, check_size
from locallik_pm.fitting.nodes import Nodes
from locallik_pm.fitting.response import Response

SLIGHT = 0.003  # A direction in which the fit follows less of a change is left out.


@dataclass(frozen=True, eq=False)
class AdditiveResponse(Response):
    """Its nodes are a few directions of the coefficients, each of which moves one predictor.

    Attributes
    ----------
    directions : ndarray
        Shaped (coefficient, node).
    answers : ndarray
        Their derivatives in the coefficients' scores, shaped (node, coefficient).
    """

    problem: AdditiveProblem
    directions: Floats
    answers: Floats

    @staticmethod
    def of(problem: AdditiveProblem, moving: Sequence[int]) -> "AdditiveResponse":
        """Return the response to changes at some positions of the rows' state."""
        here, design = problem.fitted.here, problem.fitted.design
        unit = np.sqrt(np.diag(here.information)).clip(TINY**0.5)
        influence = problem.fitted.equations.influence * unit * unit[:, None]
        influence[here.is_held[design.owners]] = 0.0
        directions, answers = [], []
        for j in range(len(here.eta)):
            left, sizes, right = np.linalg.svd(influence * (design.owners == j)[:, None], False)
            count = max(int((sizes > SLIGHT).sum()), 1)
            directions.append(left[:, :count] * ((design.owners == j) / unit)[:, None])
            answers.append(sizes[:count, None] * right[:count] / unit)
        across, (predictors, rows) = np.hstack(directions), here.eta.shape
        check_size("The smooth's response", rows=rows, levels=across.shape[1] * predictors**2)
        nodes = Nodes(
            np.arange(across.shape[1]),
            np.empty(0),
            np.sum([m @ across for m in design.matrices], 0),
        )
        return AdditiveResponse(
            problem, nodes, here.eta, np.ones(rows, bool), moving, across, np.vstack(answers)
        )

    @cached_property
    def owners(self) -> Floats:
        """Which predictor each node moves, shaped (node, predictor)."""
        owners = self.problem.fitted.design.owners[abs(self.directions).argmax(axis=0)]
        return np.eye(len(self.eta))[owners]

    @cached_property
    def influences(self) -> dict[int, Floats]:
        """By predictor, the derivatives of the levels in the rows' scores: (node × level, row)."""
        design = self.problem.fitted.design
        each = ((matrix @ self.answers.T).T * design.model.weight for matrix in design.matrices)
        return {
            j: (own[:, None] * self.owners[..., None]).reshape(self.owners.size, -1)
            for j, own in enumerate(each)
        }
