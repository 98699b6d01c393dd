"""Designs with enough rows to be compressed, and a way to sum them directly."""

from unittest import mock

import numpy as np

from locallik_pm.engine import run

SIZE = 30_000
DESIGNS = {
    "even": lambda rng: rng.random(SIZE),
    "clustered": lambda rng: rng.normal(rng.random(6)[rng.integers(0, 6, SIZE)], 0.02),
    "tied": lambda rng: rng.integers(0, 40, SIZE) / 40,
    "heavy-tailed": lambda rng: 0.5 + 0.05 * rng.standard_cauchy(SIZE),
}


def direct():
    return mock.patch.object(run, "FEWEST_COMPRESSED", np.inf)
