"""Link-scale RMSE of the automatic span at n = 500, beside the best fixed span, mgcv and locfit.

Usage: python examples/simulations/span_choice.py [data sets]

It needs R with locfit and mgcv. locfit's span is the best of the same ones by AIC.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from band_coverage import TRUTHS
from scipy import special

import locallik_pm as ll

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from peers import r_seconds

SPANS, AT = np.array([0.2, 0.27, 0.35, 0.45, 0.6, 0.8, 1.0]), np.linspace(0, 1, 51)
IN_R = """
x <- matrix(xs, 500); y <- matrix(ys, 500)
sapply(1:ncol(x), function(i) {{
  d <- data.frame(x = x[, i], y = y[, i])
  fits <- lapply(spans, function(s) locfit(y ~ lp(x, nn = s), data = d, family = "{0}"))
  best <- fits[[which.min(sapply(fits, function(f) -2 * f$dp["lk"] + 2 * f$dp["df1"] * {1}))]]
  smooth <- gam(y ~ s(x, k = 20), data = d, family = {0}, method = "REML")
  c(predict(smooth, data.frame(x = at)), predict(best, at, tr = identity))
}})
"""


def rmse(estimates, truth):
    return np.sqrt(np.mean((np.asarray(estimates) - truth) ** 2, axis=-1)).mean(axis=-1)


def compare(family, truth, repeats):
    rng = np.random.default_rng(1)
    xs = rng.random((repeats, 500))
    eta = TRUTHS[truth](xs)
    ys = {
        "poisson": rng.poisson(np.exp(eta)),
        "bernoulli": rng.binomial(1, special.expit(eta)),
        "normal": rng.normal(eta, 0.5),
    }[family]
    fits = [
        [
            next(iter(ll.LocalLikelihood(x, y, family, span=span).fit(AT).eta.values()))
            for x, y in zip(xs, ys, strict=True)
        ]
        for span in (None, *SPANS)
    ]
    automatic, *fixed = rmse(fits, TRUTHS[truth](AT))
    name = {"bernoulli": "binomial", "normal": "gaussian"}.get(family, family)
    job = IN_R.format(name, 'f$dp["rv"]' if family == "normal" else 1)
    theirs = r_seconds(job, xs=xs.ravel(), ys=ys.ravel(), at=AT, spans=SPANS)[1].reshape(
        repeats, 2, -1
    )
    mgcv, locfit = rmse(theirs.swapaxes(0, 1), TRUTHS[truth](AT))
    best = np.nanmin(fixed)
    print(
        f"| {family}, {truth} | {automatic:.3f} | {best:.3f} | {automatic / best:.2f} | "
        f"{mgcv:.3f} | {locfit:.3f} |",
        flush=True,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ll.FitWarning)
    print(
        "| Setting | Automatic | Best fixed span | Ratio | mgcv | locfit "
        "|\n|---|---|---|---|---|---|"
    )
    for family in ("poisson", "bernoulli", "normal"):
        for truth in ("wave", "bump"):
            compare(family, truth, int(sys.argv[1]) if len(sys.argv) > 1 else 50)
