"""The defaults' RMSE and time on series, beside those of mgcv's `gamm` with AR(1) errors.

Usage: python examples/simulations/against_gamm.py [rows] [data sets]

It needs R with mgcv. Both choose the smoothing, and give standard errors at the targets.
"""

import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
from dependent_data import TARGETS, TRENDS, series

import locallik_pm as ll

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from peers import r_seconds

IN_R = """
apply(matrix(ys, length(x)), 2, function(y) tryCatch({
  fit <- gamm(y ~ s(x), correlation = corAR1(), data = data.frame(x, y), method = "REML")
  predict(fit$gam, data.frame(x = at), se.fit = TRUE)$fit
}, error = function(e) at * NA))
"""


def compare(trend, kind, size, repeats):
    xs, ys = np.stack([series(trend, kind, size, seed) for seed in range(repeats)], axis=1)
    their_time, theirs = r_seconds(IN_R, x=xs[0], ys=ys.ravel(), at=TARGETS)
    ll.LocalLikelihood(xs[0], ys[0]).fit(TARGETS).band("mean")
    start = time.perf_counter()
    ours = [ll.LocalLikelihood(xs[0], y).fit(TARGETS).band("mean").estimate for y in ys]
    our_time = time.perf_counter() - start
    errors = np.array([ours, theirs.reshape(repeats, -1)]) - TRENDS[trend](TARGETS)
    errors = errors[:, np.isfinite(errors[1, :, 0])]  # Where gamm converged.
    ratio = np.divide(*np.sqrt((errors**2).mean(axis=2)).mean(axis=1))
    return f"RMSE {ratio:.2f} times gamm's, at {their_time / our_time:.1f} times its speed"


if __name__ == "__main__":
    size, repeats = int([*sys.argv, 200][1]), int([*sys.argv, 300, 300][2])
    with ll.options(progress=False, threads=1):
        for setting in product(["wave", "line", "ramp"], ["AR 0.3", "AR 0.6", "AR 0.8"]):
            print(*setting, compare(*setting, size, repeats), sep=", ", flush=True)
