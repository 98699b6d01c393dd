"""The polynomials: which monomial, regressor and predictor each coefficient belongs to."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.compiled.jit import compiled, inner


class Basis(NamedTuple):
    """Arrays with an entry per coefficient, and the `starts` of each predictor's coefficients."""

    starts: Ints
    owner: Ints  # The predictor.
    regressor: Ints  # From 0, or -1 for the intercept.
    powers: Ints  # Of each column of z.
    parent: Ints  # The coefficient whose column, times z[axis], is this one's; -1 for a constant.
    axis: Ints


class Shape(NamedTuple):
    """What makes a basis. A predictor without a polynomial has None for its degree."""

    columns: int
    degrees: tuple[int | None, ...]
    regressors: int
    leading: int  # So many predictors have their monomials again for each regressor.
    powers: tuple[int, ...] = ()  # The highest of each column, if there is a limit.
    separate: bool = False  # Whether to do without products of different columns.

    @property
    def size(self) -> int:
        """The most coefficients that there can be, found without listing them."""
        sizes = [
            1 + self.columns * d if self.separate else math.comb(self.columns + d, d)
            for d in (d or 0 for d in self.degrees)
        ]
        sizes = [size * (d is not None) for size, d in zip(sizes, self.degrees, strict=True)]
        return sum(sizes) + self.regressors * sum(sizes[: self.leading])


@lru_cache(maxsize=256)
def make_basis(shape: Shape) -> Basis:
    """List all monomials up to each predictor's total degree, constant first."""
    columns, degrees, regressors, leading, powers, separate = shape
    terms = [
        (owner, regressor, axes)
        for owner, degree in enumerate(degrees)
        if degree is not None
        for regressor in range(-1, regressors if owner < leading else 0)
        for order in range(degree + 1)
        for axes in combinations_with_replacement(range(columns), order)
        if all(axes.count(j) <= most for j, most in enumerate(powers))
        if not separate or len(set(axes)) < 2
    ]
    place = {term: c for c, term in enumerate(terms)}
    owners = np.array([term[0] for term in terms], np.int64)
    return Basis(
        starts=np.searchsorted(owners, np.arange(len(degrees) + 1)),
        owner=owners,
        regressor=np.array([term[1] for term in terms], np.int64),
        powers=np.array([[axes.count(j) for j in range(columns)] for *_, axes in terms], np.int64),
        parent=np.array([place[j, r, axes[:-1]] if axes else -1 for j, r, axes in terms], np.int64),
        axis=np.array([axes[-1] if axes else 0 for *_, axes in terms], np.int64),
    )


def to_predictors(basis: Basis, which: Ints, values: Any, regressors: Any = None) -> list[Any]:
    """Sum coefficients into their predictors, each times its regressor; without any, those are 0.

    `values` has an array or a tensor for each coefficient in `which`.
    """
    eta: list[Any] = [0.0] * (basis.starts.size - 1)
    for c, value in zip(which, values, strict=True):
        owner, regressor = basis.owner[c], basis.regressor[c]
        if regressor < 0:
            eta[owner] = eta[owner] + value
        elif regressors is not None:
            eta[owner] = eta[owner] + value * regressors[regressor]
    return eta


def locate(small: Basis, large: Basis) -> Ints:
    """Return where each coefficient of a basis stands in one of higher degree."""
    keys = [
        map(tuple, np.c_[basis.owner, basis.regressor, basis.powers]) for basis in (small, large)
    ]
    place = {key: c for c, key in enumerate(keys[1])}
    return np.array([place[key] for key in keys[0]], np.int64)


def monomial_label(powers: Sequence[int], names: Sequence[str]) -> str:
    """Return a label such as ``age^2*dose``."""
    factors = [name + f"^{p}" * int(p > 1) for name, p in zip(names, powers, strict=True) if p]
    return "*".join(factors) or "1"


@inner
def fill_design(basis: Basis, z: Floats, regressors: Floats, size: int, design: Floats) -> None:
    """Put each coefficient's column of the design in a row of `design`."""
    for c in range(basis.owner.size):
        column = design[c]
        if basis.parent[c] >= 0:
            parent, factor = design[basis.parent[c]], z[basis.axis[c]]
            for i in range(size):
                column[i] = parent[i] * factor[i]
        elif basis.regressor[c] >= 0:
            source = regressors[basis.regressor[c]]
            for i in range(size):
                column[i] = source[i]
        else:
            column[:size] = 1.0


@inner
def recentre(basis: Basis, old: Floats, shift: Floats, stretch: Floats, new: Floats) -> None:
    """Write the same polynomials in a new z, where the old z is ``shift + stretch * z``."""
    for c in range(old.size):
        new[c] = 0.0
        for source in range(c, basis.starts[basis.owner[c] + 1]):
            if basis.regressor[source] != basis.regressor[c]:
                break
            term = old[source]
            for j in range(shift.size):
                kept, had = basis.powers[c, j], basis.powers[source, j]
                if had < kept:
                    term = 0.0
                    break
                for k in range(had):
                    term *= stretch[j] if k < kept else shift[j] * (k + 1) / (k + 1 - kept)
            new[c] += term


@compiled
def design_of(basis: Basis, z: Floats, regressors: Floats) -> Floats:
    """Return the design, shaped (coefficient, row)."""
    design = np.empty((basis.owner.size, z.shape[1]))
    fill_design(basis, z, regressors, z.shape[1], design)
    return design
