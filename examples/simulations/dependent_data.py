"""Series and groups with known truths, for the simulations of dependent rows."""

import numpy as np
from scipy.signal import lfilter

TARGETS = np.linspace(0, 1, 21)
SPREAD, WARM_UP = 0.4, 500
TRENDS = {
    "line": lambda x: x,
    "wave": lambda x: np.sin(2 * np.pi * x),
    "ramp": lambda x: 2 / (1 + np.exp(-14 * (x - 0.4))),
    "fast": lambda x: np.sin(10 * np.pi * x),
    "very fast": lambda x: 2 * np.sin(30 * np.pi * x),
    "spike": lambda x: x + 3 * np.exp(-(((x - 0.5) / 0.02) ** 2)),
    "spikes": lambda x: sum(2 * np.exp(-(((x - c) / 0.01) ** 2)) for c in (0.2, 0.5, 0.75)),
    "doppler": lambda x: 3 * np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05)),
    "step": lambda x: 2.0 * (x > 0.52),
}
SHAPES = ["rare events", "skewed", "quiet stretches"]
NOISES = {  # The moving-average and the autoregressive coefficients.
    "white": ([], []),
    "AR 0.3": ([], [0.3]),
    "AR 0.6": ([], [0.6]),
    "AR 0.8": ([], [0.8]),
    "MA(1)": ([0.8], []),
    "MA(4)": ([1, 1, 1, 1], []),
    "AR(2)": ([], [0.4, 0.3]),
    "AR(2), cyclic": ([], [1.2, -0.6]),
    "ARMA(1, 1)": ([-0.4], [0.8]),
}


def noise(kind, size, rng):
    """Return a stationary series whose standard deviation is SPREAD."""
    moving, auto = NOISES[kind]
    filters = np.r_[1, moving], np.r_[1, -np.array(auto)]
    unit = np.linalg.norm(lfilter(*filters, np.eye(1, WARM_UP)[0]))
    return lfilter(*filters, rng.normal(size=size + WARM_UP))[WARM_UP:] * SPREAD / unit


def series(trend, kind, size, seed):
    """Return even steps, and a trend in noise."""
    x = np.linspace(0, 1, size)
    return x, TRENDS[trend](x) + noise(kind, size, np.random.default_rng(seed))


def independent(kind, size, seed):
    """Return x, y, its mean and its family: a trend in white noise, or noise of another shape."""
    if kind in TRENDS:
        x, y = series(kind, "white", size, seed)
        return x, y, TRENDS[kind](x), "normal"
    x, rng = np.linspace(0, 1, size), np.random.default_rng(seed)
    mean, errors = 1 + 0.9 * TRENDS["wave"](x), rng.normal(size=size)
    if kind == "rare events":
        return x, rng.random(size) < 0.05 * mean, 0.05 * mean, "bernoulli"
    y = mean * np.exp(errors - 0.5) if kind == "skewed" else mean + np.exp(2 * mean - 2) * errors
    return x, y, mean, "normal"


def awkward_series(kind, size, seed):
    """Return a wave in AR(1) noise of 0.6 as x, y and the model's keywords."""
    rng, wave = np.random.default_rng(seed), TRENDS["wave"]
    if kind == "missing":  # Two steps in five have no row.
        x, y = series("wave", "AR 0.6", size * 5 // 3, seed)
        kept = np.sort(np.r_[0, rng.choice(np.arange(1, x.size - 1), size - 2, False), x.size - 1])
        return x[kept], y[kept], {}
    if kind in ("uneven", "crowded"):  # Rows at random times, among steps a fifth as long.
        fine = 0.6**0.2
        x = np.linspace(0, 1, 5 * size)
        errors = lfilter([1], [1, -fine], rng.normal(size=x.size + WARM_UP))[WARM_UP:]
        chance = 1 + 4 * (x < 0.4) * (kind == "crowded")
        kept = np.sort(rng.choice(x.size, size, False, chance / chance.sum()))
        y = wave(x) + errors * SPREAD * np.sqrt(1 - fine**2)
        return x[kept], y[kept], {"serial": True}
    errors, times = noise("AR 0.6", size, rng), np.arange(size)
    if kind == "counts":
        x = np.linspace(0, 1, size)
        return x, rng.poisson(np.exp(1.5 + wave(x) + errors - SPREAD**2 / 2)), {"family": "poisson"}
    x = rng.random(size) if kind == "x at random" else 5 * times / size % 1  # Five seasons.
    return x, wave(x) + errors, {"serial": times}


def grouped(groups, design, kind, seed):
    """Return x, y and the labels of groups of unequal size, with half the noise in common."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 2 * max(400 // groups, 4), groups) + 1
    label = np.arange(groups).repeat(sizes)
    centres = rng.permutation(np.arange(groups) + rng.random(groups))[label] / groups
    within = rng.random(label.size)
    x = {"within": within, "between": centres, "both": (0.8 * centres + 0.2 * within)}[design]
    level, slope = rng.normal(size=(2, groups))[:, label] * SPREAD
    common = level + (kind == "slopes") * 3 * slope * (x - 0.5)
    if kind == "counts":
        return x, rng.poisson(np.exp(1.5 + TRENDS["wave"](x) + common - SPREAD**2 / 2)), label
    return x, TRENDS["wave"](x) + common + SPREAD * rng.normal(size=x.size), label
