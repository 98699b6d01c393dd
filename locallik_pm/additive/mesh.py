"""The nodes at which a local term's values are held, and its smoother among them.

Values are interpolated linearly to the rows, and the rows' scores are shared out to the nodes in
the same way. A window then holds a few dozen nodes, however many rows it has.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from locallik_pm.additive.kernels import fill_smoother
from locallik_pm.additive.model import Place, Smooth
from locallik_pm.base.arrays import Floats, Ints, thinned
from locallik_pm.engine.dependent.frame import frames_in
from locallik_pm.problems.terms import Local
from locallik_pm.smoothing.basis import Shape, make_basis
from locallik_pm.smoothing.geometry import Geometry, wrap
from locallik_pm.smoothing.weights import Weights

EVEN = 0.3  # The share of the knots that go by distance. The rest go by the rows' ranks.
# By the number of columns: the nodes that a window should hold, and the fewest that can judge it.
WANTED, FEWEST = (8.0, 22.0, 40.0), (4.0, 11.0, 20.0)
IF_GIVEN = (40.0, 30.0)  # With no search to pay for, a formula's mesh can be finer.
# Knots before a search: a factor, a power of the rows, and a limit. More come as they are needed.
FIRST_KNOTS = ((8.0, 0.21, 56), (4.5, 0.14, 32), (3.0, 0.1, 9))
MOST = (1024, 1100, 1400)  # Nodes for one term.
FINER = (2.0, 1.4, 1.25)  # On the knots of each column, at a refinement.
# A quantile of the nodes' rows. A value that most rows tie at is one node in any mesh.
LARGER = 0.8
SLIGHTEST = 1e-9  # Of one row. A node with less has none.


@dataclass(frozen=True, eq=False)
class Mesh:
    """The crossings of some knots in each of a term's columns, but for those with no row near."""

    smooth: Smooth
    knots: tuple[Floats, ...]

    @staticmethod
    def first(smooth: Smooth) -> "Mesh":
        """Return one that is fine enough for most truths, which more rows show in more detail."""
        factor, power, most = FIRST_KNOTS[len(smooth.geometry.columns) - 1]
        return Mesh._of(smooth, round(min(factor * smooth.geometry.weights.count**power, most)))

    @staticmethod
    def _of(smooth: Smooth, count: int) -> "Mesh":
        return Mesh(smooth, tuple(_knots(column, count) for column in smooth.geometry.columns))

    def fine_for(self, term: Local) -> "Mesh":
        """Return a mesh with nodes enough in the term's windows, or as near as it may be."""
        mesh, columns = self, len(self.knots)
        count, share = max(map(len, self.knots)), _share_of_rows(self.smooth.geometry, term)
        wanted = (WANTED if self.smooth.plan.automatic else IF_GIVEN)[columns - 1]
        while share * mesh.worth < wanted and count < MOST[0]:
            count = round(count * FINER[columns - 1])
            finer = Mesh._of(self.smooth, count)
            if not mesh.size < finer.size <= MOST[columns - 1]:
                break
            mesh = finer
        return mesh

    def _positions(self, points: Floats) -> list[Floats]:
        """Return where the points lie in each column, counted in knots."""
        columns = zip(wrap(points.T, self.smooth.geometry.period), self.knots, strict=True)
        return [np.interp(column, own, np.arange(own.size)) for column, own in columns]

    @cached_property
    def _of_rows(self) -> list[Floats]:
        geometry = self.smooth.geometry  # In its order, each row's knots are near the last one's.
        return [geometry.restore(each) for each in self._positions(geometry.points)]

    @cached_property
    def _sums(self) -> Floats:
        """At each crossing: the rows with their copies, then without, then their columns."""
        own, matrix = self.smooth.geometry, _to_crossings(self.knots, self._of_rows)
        ones, columns = np.ones(own.size), wrap(self.smooth.place.points.T, own.period)
        counts = ones if own.weights.counts is None else own.restore(own.weights.counts)
        return np.array([each @ matrix for each in (counts, ones, *columns)])

    @property
    def _mass(self) -> Floats:
        return self._sums[0]

    @cached_property
    def _kept(self) -> Ints:
        return np.flatnonzero(self._mass > SLIGHTEST)

    @property
    def size(self) -> int:
        """The number of nodes."""
        return self._kept.size

    @cached_property
    def points(self) -> Floats:
        """The nodes, as targets."""
        return np.reshape(np.meshgrid(*self.knots, indexing="ij"), (len(self.knots), -1)).T[
            self._kept
        ]

    @cached_property
    def shares(self) -> Floats:
        """Each node's weight in a mean over the rows."""
        return self._mass[self._kept] / self._mass.sum()

    @cached_property
    def worth(self) -> float:
        """The number of nodes, were they all as large as the larger ones."""
        return 1 / float(np.quantile(self.shares, LARGER))

    @property
    def narrowest(self) -> float:
        """The least span that can be judged here."""
        return FEWEST[len(self.knots) - 1] / self.worth

    def _matrix(self, positions: list[Floats]) -> Any:
        matrix = _to_crossings(self.knots, positions)
        if self.size < matrix.shape[1] or 1 in map(len, self.knots):
            matrix.eliminate_zeros()
            matrix = matrix[:, self._kept].sorted_indices()
            matrix.data /= matrix.sum(axis=1).repeat(np.diff(matrix.indptr))
        return matrix

    def carry(self, points: Floats) -> Any:
        """Return the sparse matrix from the nodes' values to those at some points."""
        return self._matrix(self._positions(points))

    def design(self, place: Place, count: int) -> Any:
        """Return that to what the term adds at each of so many rows or targets."""
        own = (
            self._matrix(self._of_rows) if place is self.smooth.place else self.carry(place.points)
        )
        if place.by is not None:
            values = own.data * place.by.repeat(np.diff(own.indptr))
            own = sparse.csr_array((values, own.indices, own.indptr), own.shape)
        if own.shape[0] == count:
            return own
        lengths = np.zeros(count + 1, np.int32)
        lengths[1:][place.which] = np.diff(own.indptr)
        starts = lengths.cumsum(dtype=np.int32)
        return sparse.csr_array((own.data, own.indices, starts), (count, self.size))

    @cached_property
    def _geometry(self) -> Geometry:
        """The nodes as rows, each at the mean of those that it stands for."""
        own, (mass, rows, *sums) = self.smooth.geometry, self._sums[:, self._kept]
        centres = np.array(sums) / rows
        codes, weights = np.empty((0, self.size)), Weights(self.size, mass=mass, counts=mass)
        return Geometry.arrange(centres, codes, own.period, own.ordered, own.sphere, weights)

    def smoother(
        self, term: Local, information: Floats, points: Floats, ridge: Any, radius: Any = None
    ) -> Floats:
        """Return the term's fit at the points, per unit of each node's score: (point, node).

        `ridge` is the precision on all but the level. Without a `radius`, the nodes give it.
        """
        geometry, smoothing = self._geometry, term.smoothing
        space, targets = geometry.space(smoothing), geometry.targets(points, smoothing)
        if radius is not None and space.by_neighbors:
            space = space._replace(by_neighbors=False)
            targets[:, -1] = (radius * space.metric).max(axis=1)
        basis = make_basis(Shape(len(self.knots), term.degrees, 0, 1, term.powers))
        ridge = np.outer(np.broadcast_to(ridge, len(points)), basis.parent >= 0)
        out, nothing = np.zeros((len(points), self.size)), np.empty((0, self.size))
        for piece, frame in frames_in(space, smoothing.kernel, nothing, basis, targets):
            fill_smoother(frame, geometry.order, information, ridge[piece], out[piece])
        # A window within one run of ties may miss that run's node, which is then its mean.
        if (missed := np.flatnonzero(~out.any(axis=1))).size:
            near = self.carry(points[missed]).toarray()
            out[missed] = near / (near @ information).clip(SLIGHTEST**2)[:, None]
        return out


def richer(term: Local) -> Local:
    """Return the term two degrees higher, whose fit shows its bias."""
    return replace(term, degrees=(term.degrees[0] + 2,))


def _knots(column: Floats, count: int) -> Floats:
    """Return about so many of a column's values, or all if it has no more."""
    some = np.sort(np.r_[thinned(column), column.min(), column.max()])
    if (values := np.unique(some)).size <= count and (values := np.unique(column)).size <= count:
        return values
    measure = (1 - EVEN) * np.linspace(0, 1, some.size) + EVEN * (some - some[0]) / np.ptp(some)
    after = np.searchsorted(measure, np.linspace(0, measure[-1], count)).clip(max=some.size - 1)
    # A gap gets a knot on each side.
    before = after[1:][np.diff(after) == 0] - 1
    return np.unique(some[np.r_[after, before]])


def _to_crossings(knots: tuple[Floats, ...], positions: list[Floats]) -> Any:
    """Return the sparse matrix that interpolates linearly in each column."""
    size, count = positions[0].size, 2 ** len(knots)
    corners, shares = np.zeros((size, count), np.int32), np.ones((size, count))
    for j, (own, position) in enumerate(zip(knots, positions, strict=True)):
        below = np.minimum(position.astype(np.int32), max(own.size - 2, 0))
        above = position - below
        for corner in range(count):
            side = (corner >> (len(knots) - 1 - j)) % 2
            corners[:, corner] = corners[:, corner] * own.size + below + side * (own.size > 1)
            shares[:, corner] *= above if side else 1 - above
    starts = np.arange(0, corners.size + 1, count, dtype=np.int32)
    shape = (size, math.prod(map(len, knots)))
    return sparse.csr_array((shares.ravel(), corners.ravel(), starts), shape)


def _share_of_rows(geometry: Geometry, term: Local) -> float:
    smoothing = term.smoothing
    if smoothing.bandwidth:
        reach = geometry.space(smoothing).reach[: len(smoothing.bandwidth)]
        return float(np.minimum(2 * np.array(smoothing.bandwidth) / reach, 1).prod())
    return smoothing.span or (smoothing.neighbors or 1) / geometry.weights.count
