"""A starting point for any family, from a search over values that the data's scale suggests."""

from collections.abc import Mapping

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.messages import choose
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.problem import Observations, Problem

SURVEYED, TRIED = 2000, 48
NEARBY = np.array([0.0, -0.5, 0.5, -1, 1, -2, 2, -4, 4])


def starting_point(problem: Problem) -> tuple[Floats, Floats]:
    """Return a constant for each predictor that suits all rows, and a moderate change in each."""
    observations = problem.observations
    held = tuple(degree < 0 and j in observations.offsets for j, degree in enumerate(problem.degrees))
    if ("start", held) not in observations.cache:
        observations.cache["start", held] = _search(observations, held)
    eta, unit = observations.cache["start", held]
    return np.array([problem.fixed.get(j, value) for j, value in enumerate(eta)]), unit


def _search(observations: Observations, held: tuple[bool, ...]) -> tuple[Floats, Floats]:
    likelihood, table = observations.likelihood, observations.table
    function, count = likelihood.rows.function, len(held)
    stride = -(-observations.geometry.size // SURVEYED)
    responses = [column[::stride] for column in observations.data[: likelihood.family.width or 1]]
    ranked = np.argsort(responses[0])
    rows = stride * ranked[((np.arange(TRIED) + 0.5) * ranked.size / TRIED).astype(int)]
    data = table[: function.inputs - count, rows]
    offsets = np.zeros((count, TRIED))
    for j, offset in observations.offsets.items():
        offsets[j] = offset[rows]

    def scores(points: Floats) -> Floats:
        values = function(*(points.T[:, :, None] + offsets[:, None]), *data)
        valid = np.isfinite(values.sum(axis=(0, 2)))
        return np.where(valid, values[0].mean(axis=1), -np.inf)

    pure = np.array([block.unit_free for block in likelihood.blocks for _ in block.predictors])
    free = ~np.array(held)
    with np.errstate(all="ignore"):
        logs, plain = _candidates(responses)
        eta = np.zeros(count)
        if likelihood.family.init is not None:
            eta = _given_start(likelihood, observations)
        elif likelihood.family.penalty is None:
            if scores(eta[None])[0] == -np.inf:
                points = _valid_guesses(plain, count) * free
                eta = points[scores(points).argmax()]
            leading = likelihood.blocks[0].predictors
            for sweep in range(2 if count == 1 else 3):
                for j in np.flatnonzero(free):
                    near = eta[j] + NEARBY if pure[j] else eta[j] * 2.0**NEARBY
                    far = (logs if pure[j] else plain) - offsets[j].mean()
                    if any(j in block.predictors for block in likelihood.blocks if block.period):
                        far = np.linspace(-np.pi, np.pi, 16)
                    tried = near if sweep == (1 if count == 1 else 2) else np.r_[eta[j], far]
                    points = np.tile(eta, (tried.size, 1))
                    points[:, j] = tried
                    found = scores(points)
                    # A shape that runs off towards a limit gains little, and is a poor start.
                    cost = 0.02 * abs(tried) if pure[j] and j not in leading else 0.0
                    eta[j] = tried[(found - cost).argmax()]
        diagonal = [count + (j + 1) * (j + 2) // 2 for j in range(count)]
        curvature = function(*(eta[:, None] + offsets), *data)[diagonal]
        unit = abs(curvature).mean(axis=1) ** -0.5
    return eta, np.where(pure | ~np.isfinite(unit) | (unit == 0), 1.0, unit)


def _candidates(responses: list[Floats]) -> tuple[Floats, Floats]:
    """Return values to try for a logarithm, and for a parameter in the units of y or a power."""
    logs, plain = [0.0, 1.0, 2.0, 4.0], [0.0, 1e-2, 0.1, 0.5, 1.0, 10.0]
    for y in responses:
        ranked = np.sort(y)
        mean, median = y.mean(), ranked[y.size // 2]
        spread = ranked[3 * y.size // 4] - ranked[y.size // 4] or y.std()
        sizes = np.array([abs(mean), abs(median), spread])
        logs += [*np.log(sizes), *(2 * np.log(sizes[1:]))]
        plain += [*sizes, *(1 / sizes), *(0.5 / sizes**2), mean / spread**2, np.log(sizes[1])]
    both = [np.array([*values, *(-value for value in values)]) for values in (logs, plain)]
    return both[0][np.isfinite(both[0])], both[1][np.isfinite(both[1])]


def _valid_guesses(values: Floats, count: int) -> Floats:
    """Return points to try where zero is not valid: some predictors at one value, or at two."""
    rng = np.random.default_rng(0)
    masks = np.r_[np.ones((1, count)), np.eye(count), rng.integers(0, 2, (4 * count, count))]
    # A precision matrix is valid when its diagonal alone is set.
    side = int(np.sqrt(2 * count + 2.25) - 1.5)
    diagonal = np.isin(np.arange(count), [side + j * (j + 3) // 2 for j in range(side)])
    masks = np.r_[masks, [diagonal]]
    return np.r_[(values[:, None, None] * masks).reshape(-1, count), rng.choice(values, (200, count))]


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

        def gap(t: Floats, j: int = j, name: str = name, parameter=parameter) -> Floats:  # type: ignore[no-untyped-def]
            return parameter(*(t if k == j else 1.0 for k in range(eta.size)), *known)[0] - values[name]

        root = elementwise.find_root(gap, elementwise.bracket_root(gap, 0.25, 0.75).bracket)
        if not root.success:
            raise ValueError(f"init sets {name} to {values[name]}, which is not a valid value")
        eta[j] = root.x
    return eta
