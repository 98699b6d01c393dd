"""The one linear system in which every term answers all the others.

Each local term equals its own smoother of the rows' scores, less its mean, and the linear terms
have no score left. Solving them together is backfitting without its sweeps, which crawl where
columns are correlated (Buja, Hastie and Tibshirani, 1989).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from locallik_pm.additive.design import Design
from locallik_pm.additive.expansion import TINY, Expansion
from locallik_pm.base.arrays import Floats
from locallik_pm.problems.terms import Local

# On the slopes of a logarithm whose window we choose. It keeps a window without events finite.
GENTLE_RIDGE = 1 / 16
JITTER = 1e-11  # Leaves a coefficient where it is if no row has any information on it.


def smoother_of(here: Expansion, k: int, term: Local) -> Floats:
    """Return a local term's smoother from its nodes to its nodes, in windows that they give."""
    mesh = here.design.meshes[k]
    smooth, is_logarithm = mesh.smooth, here.design.model.likelihood.unit_free
    is_gentle = smooth.plan.automatic and is_logarithm[smooth.predictor] and smooth.place.by is None
    return mesh.smoother(term, here.at_nodes(k), mesh.points, GENTLE_RIDGE * is_gentle)


def factored(matrix: Floats) -> Any:
    """Return the LU factors of one of these systems."""
    matrix = matrix + JITTER * np.eye(len(matrix))
    return lu_factor(matrix, overwrite_a=True, check_finite=False)


@dataclass(frozen=True, eq=False)
class Equations:
    """The system under some `smoothers`, where the coefficients have this `curvature`.

    In a `final` one, a column that carries the mean of some local terms is the mean of their fits,
    and the other linear terms maximise the profile likelihood (Speckman, 1988).
    """

    design: Design
    curvature: Floats
    smoothers: Sequence[Floats]
    final: bool = False

    @property
    def carried(self) -> dict[int, list[int]]:
        """The local terms whose mean each such column carries."""
        return self.design.model.carried if self.final else {}

    def place(self, k: int, fitted: Floats, into: Floats) -> None:
        """Put a term's fits at its nodes, centred, among the equations; and their mean."""
        mean = self.design.meshes[k].shares @ fitted
        into[self.design.blocks[k]] = fitted - mean
        for column, terms in self.carried.items():
            if k in terms:
                into[column] += mean / len(terms)

    @cached_property
    def _plain(self) -> tuple[Floats, Floats]:
        """The equations' derivatives in the scores, and negated in the coefficients."""
        design, curvature = self.design, self.curvature
        by_score, by_coef = np.zeros((2, design.size, design.size))
        free = [c for c in range(design.linear) if c not in self.carried]
        by_score[free, free] = 1 / abs(np.diag(curvature)[free]).clip(TINY**0.5)
        by_coef[free] = by_score[free, free, None] * curvature[free]
        carried = list(self.carried)
        for k, (block, smoother) in enumerate(zip(design.blocks, self.smoothers, strict=True)):
            self.place(k, smoother, by_score[:, block])
            others = curvature[block].copy()
            others[:, block] = 0.0  # A term's fit does not depend on its own present values.
            by_coef[carried] += by_score[carried, block] @ others
            by_coef[block] = by_score[block, block] @ others
            by_coef[block, block] = np.eye(len(others))
        return by_score, by_coef

    @cached_property
    def _is_local(self) -> Any:
        found = np.arange(self.design.size) >= self.design.linear
        found[list(self.carried)] = True
        return found

    @cached_property
    def matrices(self) -> tuple[Floats, Floats]:
        """Those derivatives, with the linear terms' equations profiled if the system is final."""
        (by_score, by_coef), local = self._plain, self._is_local
        if self.final and local.any() and not local.all():
            answer = -lu_solve(
                factored(by_coef[np.ix_(local, local)]),
                by_coef[np.ix_(local, ~local)],
                check_finite=False,
            )
            by_score[np.ix_(~local, local)] = np.diag(by_score)[~local, None] * answer.T
            by_coef[~local] = by_score[~local] @ self.curvature
        return by_score, by_coef

    @cached_property
    def _factors(self) -> Any:
        return factored(self.matrices[1])

    def solved(self, residuals: Floats) -> Floats:
        """Return the change in the coefficients that takes up these errors in the equations."""
        return lu_solve(self._factors, residuals, check_finite=False)

    @cached_property
    def influence(self) -> Floats:
        """The coefficients' derivatives in their scores."""
        return self.solved(self.matrices[0])

    def partial(self, k: int, pull: Floats, coef: Floats) -> Floats:
        """Return the scores at a term's nodes, were that term taken away."""
        block = self.design.blocks[k]
        return pull[block] + self.curvature[block, block] @ coef[block]

    def residuals(self, pull: Floats, coef: Floats, fits: Sequence[Floats] | None = None) -> Floats:
        """Return the errors in the equations. `fits` replace the smoothers' own."""
        found = np.zeros(coef.size)
        found[~self._is_local] = self.matrices[0][~self._is_local] @ pull
        for k, (block, smoother) in enumerate(zip(self.design.blocks, self.smoothers, strict=True)):
            self.place(k, fits[k] if fits else smoother @ self.partial(k, pull, coef), found)
            found[block] -= coef[block]
        return found
