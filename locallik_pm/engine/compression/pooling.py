"""Rows pooled over segments of x, as the rows of a smaller problem.

The pooled weights are sums over rows, so each partition of a stream can add its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.engine.cache import cache_of
from locallik_pm.engine.compression.nodes import Mixture, chebyshev_nodes, make_room, pool_rows
from locallik_pm.engine.start import starting_point
from locallik_pm.engine.translate import model_of
from locallik_pm.problems.local import Arranged, LocalProblem
from locallik_pm.problems.terms import Local
from locallik_pm.smoothing.geometry import Geometry, Smoothing
from locallik_pm.smoothing.weights import Weights

LEAST_WEIGHT = 1e-200  # Carries a signed sum where the plain one cancels.


class Recipe(NamedTuple):
    """One way to pool: the anchors, and the number of nodes in a segment."""

    mixture: Mixture
    nodes: int


@dataclass(frozen=True, eq=False)
class Pooled:
    """Rows that each stand for many, at x less `origin_of` the problem.

    Attributes
    ----------
    rows : Arranged
    segment : ndarray
        The segment of each row.
    signs : ndarray
        What each row's weight is multiplied by if the rows behind it get random signs.
    """

    rows: Arranged
    segment: Ints
    signs: Floats


def origin_of(problem: LocalProblem) -> float:
    """Return a middling x. Nodes are placed relative to it, where x has digits to spare."""
    return float(problem.geometry.columns[0, problem.geometry.size // 2])


def edges_of(problem: LocalProblem, *cuts: Floats) -> Floats:
    """Return the edges of segments that cover x. A value that repeats gets one to itself."""
    x = problem.geometry.columns[0] - origin_of(problem)
    tied = x[1:][x[1:] == x[:-1]] if problem.stream else x[:0]
    end = np.nextafter(x[-1], np.inf)
    edges = np.concatenate([x[:1], [end], tied, np.nextafter(tied, np.inf), *cuts])
    return np.unique(edges.clip(x[0], end))


def cuts_near(centres: Floats, radius: Floats, extent: float, parts: int) -> Floats:
    """Cut each window into segments of at most a radius over `parts`, shared where they overlap."""
    width = 2.0 ** np.floor(np.log2(radius[radius > 0]))
    reach = np.ceil(2 * extent)
    numbers = np.floor(centres[radius > 0] / width)[:, None] + np.arange(-reach, reach + 1)
    cells = np.unique(np.c_[numbers.ravel(), width.repeat(numbers.shape[1])], axis=0)
    return ((cells[:, :1] + np.arange(parts + 1) / parts) * cells[:, 1:]).ravel()


def pool(
    problem: LocalProblem, edges: Floats, recipes: Sequence[Recipe], signed: bool = False
) -> tuple[Ints, list[Pooled]]:
    """Return the number of rows below each edge, and the rows pooled by each recipe."""
    work = partial(
        _pool_part,
        replace(problem.term, smoothing=Smoothing()),
        origin_of(problem),
        edges,
        recipes,
        signed,
    )
    below, *sums = problem.summarise(work, _added)
    used = np.flatnonzero(np.diff(below))
    ends = _ends(edges)[used]
    pooled = [
        _as_rows(problem, ends, weights[used], recipe, signed)
        for recipe, weights in zip(recipes, sums, strict=True)
    ]
    return below, pooled


def _ends(edges: Floats) -> Floats:
    return np.c_[edges[:-1], np.nextafter(edges[1:], -np.inf)]


def _added(parts: Sequence[list[Any]]) -> list[Any]:
    return [sum(arrays[1:], arrays[0]) for arrays in zip(*parts, strict=True)]


def _pool_part(
    term: Local,
    origin: float,
    edges: Floats,
    recipes: Sequence[Recipe],
    signed: bool,
    part: Arranged,
) -> list[Any]:
    x, weights = part.geometry.columns[0] - origin, part.geometry.weights
    channels = [weights.each] * signed if weights.case is None else [weights.each, weights.squares]
    if signed:
        rng = np.random.default_rng([x.size, *x[:4].view(np.uint64).tolist()])
        channels.append(channels[0] * (2 * rng.integers(0, 2, x.size, np.int8) - 1))
    stacked = np.array(channels) if channels else np.empty((0, 0))
    below, model = np.searchsorted(x, edges), model_of(LocalProblem(part, term))
    ranges, sums = np.c_[below[:-1], below[1:]], []
    for mixture, nodes in recipes:
        room = make_room(model, mixture, nodes, len(channels) or 1)
        sums.append(np.zeros((len(ranges), len(room.mass), nodes)))
        pool_rows(model, mixture, x, stacked, ranges, _ends(edges), room, sums[-1])
    return [below, *sums]


def _as_rows(
    problem: LocalProblem, ends: Floats, sums: Floats, recipe: Recipe, signed: bool
) -> Pooled:
    """Make a row of each anchor at each node, from sums by (segment, channel and anchor, node)."""
    anchors = recipe.mixture.rows
    channels = sums.reshape(len(sums), -1, anchors.size, recipe.nodes)[..., ::-1]
    channels = channels.transpose(1, 0, 3, 2).reshape(channels.shape[1], -1)
    places = ends[:, :1] + np.diff(ends) * (chebyshev_nodes(recipe.nodes)[::-1] + 1) / 2
    # A row of no weight at each end keeps the range of x, which is the radius of a global fit.
    low, high = problem.geometry.limits[:, 0] - origin_of(problem)
    x = np.r_[low, places.clip(low, high).repeat(anchors.size), high]
    channels = np.pad(channels, [(0, 0), (1, 1)])
    weight, square = channels[0], channels[0 if problem.geometry.weights.case is None else 1]
    if signed:
        weight[(weight == 0) & (channels[-1] != 0)] = LEAST_WEIGHT
    geometry = Geometry.on_line(x, Weights(x.size, weight, square))
    rows = problem.rows.moved(np.pad(np.tile(anchors, places.size), 1, "edge"), geometry)
    segment = np.pad(np.arange(len(ends)).repeat(anchors.size * recipe.nodes), 1, "edge")
    return Pooled(rows, segment, channels[-1] / np.where(weight == 0, 1.0, weight))


def known_radii(centres: Floats, radius: Floats) -> Callable[[Floats], Floats]:
    """Return the radius as a function of x, from its values at sorted centres."""
    return lambda x: np.interp(x, centres, radius)


def with_radii(
    problem: LocalProblem, rows: Arranged, radius: Callable[[Floats], Floats]
) -> LocalProblem:
    """Return the problem on other rows, with windows whose `radius` is a function of x."""
    starting_point(problem)
    cache_of(rows).starts.update(cache_of(problem.rows).starts)
    smoothing = problem.smoothing
    if problem.space.metric[0]:
        smoothing = Smoothing(
            smoothing.kernel, bandwidth=(1.0,), stretch=lambda at: radius(at[:, 0])
        )
    return replace(problem, rows=rows, stream=None).with_term(smoothing=smoothing)
