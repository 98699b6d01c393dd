"""Finding out, numerically, whether a problem's rows can be compressed into blocks."""

from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.tasks import on_threads
from locallik_pm.engine.cache import cache_of
from locallik_pm.engine.compression.blocks import NO_BLOCKS, Blocks, build_blocks
from locallik_pm.engine.compression.nodes import Mixture, features
from locallik_pm.engine.start import starting_point
from locallik_pm.engine.state import Model
from locallik_pm.problems.local import LocalProblem

MAX_ANCHORS = 12  # With more, a block's nodes are hardly fewer than its rows.
SAMPLE, EXTREME_COLUMNS = 200, 20  # The rows that are tested fill one call of the row function.
PROBES = 16  # Values of the predictors at which rows are compared.
ROUNDING = 1e-24  # A squared remainder below this is no new direction.
LEAST_SEPARATION = 0.01  # Of the anchors by the probes in use, against that by all.
NODES = (16, 12)  # In the tree that fits, and in the tree that checks.


def may_compress(problem: LocalProblem) -> bool:
    """Tell whether the windows are ranges of one column, with weights that are smooth in it."""
    plain = not (callable(problem.smoothing.kernel) or len(problem.observations.regressors))
    return problem.geometry.on_a_line and plain and not problem.smoothing.forest


def compress(problem: LocalProblem, model: Model, products: bool) -> tuple[Blocks, Blocks]:
    """Return two trees that share neither nodes nor probes, so that each tests the other.

    With `products` they also hold products of scores, as a sandwich needs.
    """
    trees = cache_of(problem.rows).trees
    key = problem.term.predictors, products
    fixed, found = trees.get(key, (None, None))
    if found is None or fixed != problem.fixed:  # Only the last shared values' are kept.
        found = _build(problem, model, products)
        trees[key] = problem.fixed, found
    return found


def _build(problem: LocalProblem, model: Model, products: bool) -> tuple[Blocks, Blocks]:
    mixtures, trees = find_mixtures(problem, model, products), [NO_BLOCKS, NO_BLOCKS]

    def build(which: int) -> None:
        trees[which] = build_blocks(problem.space, model, mixtures[which], NODES[which])

    if mixtures:
        on_threads(build, range(len(NODES)), "Compressing")
    return trees[0], trees[1]


def find_mixtures(
    problem: LocalProblem, model: Model, products: bool, most: int = MAX_ANCHORS
) -> list[Mixture]:
    """Return two ways to write the rows as mixtures of anchors, or none if they are not such."""
    if problem.likelihood.family.cornered:  # Away from the corner, its rows pass for two kinds.
        return []
    table = model.table
    local = np.array(problem.term.predictors)
    factors: list[Any] = [(1 + j, -1) for j in local]
    factors += [(1 + j, 1 + k) for j in local for k in local if products and k <= j]
    pairs = np.array(factors, np.int64)
    eta, unit = starting_point(problem)
    probes = np.tile(eta, (PROBES, 1))
    room = np.minimum(unit, abs(eta) / 2) if model.constrained else unit
    probes[:, local] += room[local] * np.random.default_rng(0).uniform(-1, 1, (PROBES, local.size))

    spaced = np.linspace(0, table.shape[1] - 1, SAMPLE).astype(int)
    head = table[:EXTREME_COLUMNS]
    rows = np.concatenate([spaced, head.argmin(axis=1), head.argmax(axis=1)])
    sample = table.take(rows, axis=1)
    values = features(model, sample, probes, pairs)
    chosen = _independent_rows(values, most)
    if chosen is None:
        return []
    anchors, mixtures = sample.take(chosen, axis=1), []
    for candidates in (probes, probes[::-1].copy()):
        used, mixing = _fewest_probes(features(model, anchors, candidates, pairs), len(pairs))
        mixtures.append(Mixture(rows[chosen], candidates[:used], pairs, mixing))
    return mixtures


def _row_sizes(values: Floats) -> Floats:
    return np.maximum(abs(values).max(axis=1, keepdims=True), 1e-300)


def _independent_rows(values: Floats, most: int) -> Ints | None:
    """Return a few rows of which all the others are mixtures, if there are such."""
    if not np.isfinite(values).all():
        return None
    rest, chosen = values / _row_sizes(values), list[int]()
    for _ in range(most + 1):
        lengths = np.einsum("fr,fr->r", rest, rest)
        if lengths.max() < ROUNDING:
            return np.array(chosen)
        chosen.append(lengths.argmax())
        direction = rest[:, chosen[-1]] / np.sqrt(lengths.max())
        rest = rest - np.outer(direction, direction @ rest)
    return None


def _fewest_probes(values: Floats, per_probe: int) -> tuple[int, Floats]:
    """Return how many probes tell the anchors apart, and the map from features to shares."""
    sizes = _row_sizes(values)
    scaled, anchors = values / sizes, values.shape[1]
    least = LEAST_SEPARATION * np.linalg.svd(scaled, compute_uv=False)[-1]
    for used in range(1, PROBES + 1):
        count = 1 + used * per_probe
        if count >= anchors and np.linalg.svd(scaled[:count], compute_uv=False)[-1] > least:
            break
    return used, np.ascontiguousarray(np.linalg.pinv(scaled[:count], rtol=0) / sizes[:count].T)
