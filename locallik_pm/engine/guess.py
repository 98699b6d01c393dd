"""A first guess for any family, from a search over values that the data's scale suggests."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Mask
from locallik_pm.base.matrices import packed_index
from locallik_pm.base.messages import choose
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.problems.local import Arranged
from locallik_pm.problems.observations import Observations

SURVEYED, QUANTILES = 500, (np.arange(32) + 0.5) / 32  # Rows to rank; and where to take a few.
NEARBY = np.array([0.0, -0.5, 0.5, -1, 1, -2, 2, -4, 4])  # Changes of a logarithm.
SHAPE_COST = 0.02  # A shape that runs off towards a limit gains little, and is a poor start.
ANGLES, RANDOM_GUESSES = np.linspace(-np.pi, np.pi, 16), 200


class _Sample:
    """A few rows, spread over the quantiles of y, on which to try constant predictors."""

    def __init__(self, arranged: Arranged) -> None:
        observations = arranged.observations
        likelihood = observations.likelihood
        self.function, count = likelihood.rows.function, len(likelihood.eta)
        stride = -(-observations.size // SURVEYED)
        self.responses = [y[::stride] for y in observations.data[: likelihood.family.width or 1]]
        ranked = np.argsort(self.responses[0])
        rows = stride * ranked[(QUANTILES * ranked.size).astype(int)]
        self.data = observations.columns[:, rows]
        self.offsets = np.zeros((count, rows.size))
        for j, offset in arranged.offsets.items():
            self.offsets[j] = offset[rows]

    def outputs(self, points: Floats) -> Floats:
        return self.function(*(points.T[:, :, None] + self.offsets[:, None]), *self.data)

    def scores(self, points: Floats) -> Floats:
        totals = self.outputs(points).sum(axis=2) / QUANTILES.size
        return np.where(np.isfinite(totals).all(axis=0), totals[0], -np.inf)


def guess(rows: Arranged, free: Mask) -> tuple[Floats, Floats]:
    """Return a constant for each `free` predictor, and a moderate change in every one."""
    likelihood, sample, count = rows.observations.likelihood, _Sample(rows), free.size
    pure = likelihood.unit_free
    with np.errstate(all="ignore"):
        if likelihood.family.init is not None:
            eta = _given_start(likelihood, rows.observations) * free
        else:
            eta = np.zeros(count) if likelihood.family.penalty else _sweep(likelihood, sample, free)
        if pure.all():
            return eta, np.ones(count)
        diagonal = [1 + count + packed_index(j, j) for j in range(count)]
        outputs = sample.outputs(eta[None])[:, 0]
        # Beside a corner the few rows may show no curvature, but their scores still have a size.
        squares = (outputs[1 : 1 + count] ** 2).mean(axis=1) * likelihood.family.cornered
        unit = np.maximum(abs(outputs[diagonal]).mean(axis=1), squares) ** -0.5
    return eta, np.where(pure | ~np.isfinite(unit) | (unit == 0), 1.0, unit)


def _sweep(likelihood: Likelihood, sample: _Sample, free: Mask) -> Floats:
    """Improve one predictor at a time: twice among all the candidates, then nearby."""
    logs, plain = _candidates(sample.responses)
    eta = np.zeros(free.size)
    may_be_invalid = likelihood.is_constrained or not likelihood.family.recipe
    if may_be_invalid and sample.scores(eta[None])[0] == -np.inf:
        points = _valid_guesses(plain, free.size) * free
        eta = points[sample.scores(points).argmax()]
        for j in range(1, eta.size):  # A signed shape that is not 0 now would stay where it is.
            if sample.scores(zeroed := eta[None] * (np.arange(eta.size) != j))[0] > -np.inf:
                eta = zeroed[0]
    for nearby in (False, False, True) if free.size > 1 else (False,):
        for block in likelihood.blocks:
            far = ANGLES if block.period else (logs if block.unit_free else plain)
            cost = SHAPE_COST * (block.unit_free and block is not likelihood.blocks[0])
            for j in filter(free.item, block.predictors):
                # A mixture is tried with its parts alike, lest one of them collapse onto a row.
                partner, sign = likelihood.swap[j] if likelihood.swap and free.all() else (j, 1.0)
                # A signed shape stays at 0: with x ignored, another value may lead up a ridge.
                signed = -np.inf < likelihood.floors[j] < 0 and block.link == "identity"
                if partner < j or sign < 0 or signed:
                    continue
                tried = np.append(eta[j], far - sample.offsets[j].sum() / QUANTILES.size)
                if nearby:
                    tried = eta[j] + NEARBY if block.unit_free else eta[j] * 2.0**NEARBY
                inside = (likelihood.floors[j] < tried) & (tried < likelihood.limits[j])
                tried = tried[inside] if inside.any() else tried
                points = np.where(np.isin(range(eta.size), [j, partner]), tried[:, None], eta)
                eta[[j, partner]] = tried[(sample.scores(points) - cost * abs(tried)).argmax()]
    return eta


def _candidates(responses: list[Floats]) -> tuple[Floats, Floats]:
    """Return values to try for a logarithm, and for a parameter in the units of y or a power."""
    logs, plain = [0.0, 1.0, 2.0, 4.0], [0.0, 1e-2, 0.1, 0.5, 1.0, 10.0]
    for y in responses:
        ranked = np.sort(y)
        mean, median = y.mean(), ranked[y.size // 2]
        spread = ranked[3 * y.size // 4] - ranked[y.size // 4] or y.std()
        sizes = [size for size in map(float, (abs(mean), abs(median), spread)) if 0 < size < np.inf]
        logs += [power * math.log(size) for size in sizes for power in (1, 2)]
        plain += [v for size in sizes for v in (size, 1 / size, 0.5 / size / size) if v < np.inf]
        plain += [v for v in (mean / spread**2, np.log(abs(median))) if math.isfinite(v)]
    return np.array(logs + [-v for v in logs]), np.array(plain + [-v for v in plain])


def _valid_guesses(values: Floats, count: int) -> Floats:
    """Return points to try where zero is not valid: some predictors at one value, or at two."""
    rng = np.random.default_rng(0)
    masks = np.r_[np.ones((1, count)), np.eye(count), rng.integers(0, 2, (4 * count, count))]
    # A precision matrix is valid when its diagonal alone is set.
    side = int(np.sqrt(2 * count + 2.25) - 1.5)
    diagonal = np.isin(np.arange(count), [side + packed_index(j, j) for j in range(side)])
    masks = np.r_[masks, [diagonal]]
    return np.r_[
        (values[:, None, None] * masks).reshape(-1, count),
        rng.choice(values, (RANDOM_GUESSES, count)),
    ]


def _given_start(likelihood: Likelihood, observations: Observations) -> Floats:
    """Return the predictors for the family's `init`, by inverting each link numerically."""
    from scipy.optimize import elementwise

    family, names = likelihood.family, [block.name for block in likelihood.blocks]
    given = family.init(observations.data[0]) if callable(family.init) else family.init
    if not isinstance(given, Mapping):
        given = dict(zip(names, np.ravel(given), strict=False))
    values = {choose(name, family.by_name, "parameter in init"): v for name, v in given.items()}
    known = [np.mean(column) for column in observations.known]
    eta = np.zeros(len(names))
    for j, name in enumerate(names):
        if name not in values:
            raise ValueError(f"init gives no value for {name}; give one for each of {names}")
        parameter = likelihood.function([likelihood.values[list(family.by_name).index(name)]])

        gap = partial(_gap, parameter, j, eta.size, known, values[name])
        root = elementwise.find_root(gap, elementwise.bracket_root(gap, 0.25, 0.75).bracket)
        if not root.success:
            raise ValueError(f"init sets {name} to {values[name]}, which is not a valid value")
        eta[j] = root.x
    return eta


def _gap(parameter: Any, j: int, count: int, known: list[Any], wanted: float, t: Floats) -> Floats:
    return parameter(*(t if k == j else 1.0 for k in range(count)), *known)[0] - wanted
