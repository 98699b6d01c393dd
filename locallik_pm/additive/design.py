"""One vector of coefficients for all the terms: the linear ones, then each local term's nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from locallik_pm.additive.kernels import by_row, gram
from locallik_pm.additive.mesh import Mesh
from locallik_pm.additive.model import Additive, Places
from locallik_pm.base.arrays import Floats, Ints

MOST_COEFFICIENTS = 5000  # Their system is dense, and is solved for each term in each round.


@dataclass(frozen=True, eq=False)
class Design:
    """An additive model on a mesh for each local term. Values by row are (predictor, row)."""

    model: Additive
    meshes: Sequence[Mesh]

    def __post_init__(self) -> None:
        if self.size > MOST_COEFFICIENTS:
            raise ValueError(
                f"formula needs {self.size:,} coefficients and nodes, over the limit of "
                f"{MOST_COEFFICIENTS:,}; use fewer terms or levels, or give levels as groups="
            )

    @cached_property
    def blocks(self) -> list[slice]:
        """Where each local term's nodes stand."""
        ends = self.linear + np.cumsum([0, *(mesh.size for mesh in self.meshes)])
        return [slice(*pair) for pair in pairwise(ends.tolist())]

    @property
    def linear(self) -> int:
        """The number of linear coefficients."""
        return int(self.model.starts[-1])

    @property
    def size(self) -> int:
        """The number of all."""
        return self.blocks[-1].stop if self.blocks else self.linear

    @cached_property
    def owners(self) -> Ints:
        """Each one's predictor."""
        linear = np.arange(len(self.model.linear)).repeat(np.diff(self.model.starts))
        local = (np.full(mesh.size, mesh.smooth.predictor) for mesh in self.meshes)
        return np.concatenate([linear, *local])

    def at(self, places: Places) -> list[Any]:
        """Return for each predictor the sparse matrix from all the coefficients to some places."""
        found, count = [], places.linear[0].shape[0]
        for j, linear in enumerate(places.linear):
            local = zip(self.meshes, places.local, strict=True)
            own = [mesh.design(place, count) for mesh, place in local if mesh.smooth.predictor == j]
            whole = sparse.hstack([linear, *own], "csr") if own else linear
            columns = np.flatnonzero(self.owners == j).astype(np.int32)
            if columns.size < self.size:
                whole = sparse.csr_array(
                    (whole.data, columns[whole.indices], whole.indptr), (count, self.size)
                )
            found.append(whole)
        return found

    @cached_property
    def matrices(self) -> list[Any]:
        """Those for the rows."""
        return self.at(Places(self.model.linear, [s.place for s in self.model.smooths], {}))

    def moved(self, change: Floats) -> Floats:
        """Return what some coefficients add to the rows' predictors."""
        return np.array([matrix @ change for matrix in self.matrices])

    def predictors(self, coef: Floats) -> Floats:
        """Return the rows' predictors, with their offsets."""
        eta = self.moved(coef)
        for j, offset in self.model.statement.offsets.items():
            eta[j] += offset
        return eta

    def summed(self, scores: Floats) -> Floats:
        """Turn the rows' scores in their predictors into the score in the coefficients."""
        return np.sum([own @ matrix for own, matrix in zip(scores, self.matrices, strict=True)], 0)

    def gram(self, weights: Floats, rows: Any = None) -> Floats:
        """Do the same for a symmetric matrix at each row, or at some `rows`."""
        matrices = self.matrices if rows is None else [own[rows] for own in self.matrices]
        weights, total = weights if rows is None else weights[..., rows], np.zeros((self.size,) * 2)
        for a, left in enumerate(matrices):
            for b, right in enumerate(matrices[: a + 1]):
                if weights[a, b].any():
                    own = gram(left, right, weights[a, b])
                    total += own if a == b else own + own.T
        return total

    def influence_at_rows(self, influence: Floats) -> Floats:
        """Carry the coefficients' derivatives in their scores to each row's own predictors."""
        rows, matrices = np.arange(self.model.observations.size), self.matrices
        return np.array([[by_row(a, influence, b, rows) for b in matrices] for a in matrices])

    def refined(self, meshes: Sequence[Mesh], coef: Floats) -> tuple["Design", Floats]:
        """Return the design on other meshes, and the same curves there."""
        if list(meshes) == list(self.meshes):
            return self, coef
        vars(self).pop("matrices", None)  # A caller may still hold this design, and they are large.
        triples = zip(self.meshes, meshes, self.blocks, strict=True)
        values = (old.carry(new.points) @ coef[block] for old, new, block in triples)
        return Design(self.model, meshes), np.concatenate([coef[: self.linear], *values])
