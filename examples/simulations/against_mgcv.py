"""The defaults' RMSE and interval score on the link scale, as ratios to those of mgcv's REML.

Usage: python examples/simulations/against_mgcv.py [data sets]

It needs R with mgcv, which gets 20 basis functions a smooth, and `gaulss` where the scale varies.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from truths import TRUTHS, draw_x, interval_score

import locallik_pm as ll

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from peers import r_seconds

AT = np.linspace(0, 1, 41)
# The family, the rows, the design, and the truths of the location and of log sigma.
SETTINGS = [
    *(("normal", 500, "even", truth, None) for truth in list(TRUTHS)[:10]),
    ("normal", 100, "even", "wave", None),
    ("normal", 2000, "skewed", "ramp", None),
    ("poisson", 500, "even", "wave", None),
    ("poisson", 500, "skewed", "decay", None),
    ("bernoulli", 500, "even", "wave", None),
    ("bernoulli", 500, "skewed", "ramp", None),
    ("normal", 500, "even", "wave", "line"),
    ("normal", 500, "even", "bump", "wave"),
    ("normal", 500, "even", "root", "bowl"),
    ("normal", 200, "even", "ramp", "decay"),
    ("normal", 2000, "skewed", "decay", "ramp"),
    ("normal", 1000, "even", "fast", "bump"),
]
IN_R = """
x <- matrix(xs, {rows}); y <- matrix(ys, {rows})
sapply(1:ncol(x), function(i) {{
  fit <- gam({model}, data = data.frame(x = x[, i], y = y[, i]), method = "REML")
  unlist(predict(fit, data.frame(x = at), se.fit = TRUE))
}})
"""


def theirs(family, varies, xs, ys):
    """Return mgcv's limits and estimates, shaped (data set, end, predictor, target)."""
    name = {"bernoulli": "binomial", "normal": "gaussian"}.get(family, family)
    model = f"y ~ s(x, k = 20), family = {name}"
    if varies:
        model = "list(y ~ s(x, k = 20), ~ s(x, k = 20)), family = gaulss(b = 0)"
    job = IN_R.format(rows=xs.shape[1], model=model)
    found = r_seconds(job, xs=xs.ravel(), ys=ys.ravel(), at=AT)[1].reshape(len(xs), 2, -1, AT.size)
    return found[:, :1] + np.array([-1.96, 0, 1.96])[:, None, None] * found[:, 1:]


def ours(family, x, y):
    fit = ll.LocalLikelihood(x, y, family).fit(AT)
    links = {"normal": (np.positive, np.log), "poisson": (np.log,), "bernoulli": (special.logit,)}
    bands = [
        link(fit.band(name).to_dataarray())
        for name, link in zip(fit.eta, links[family], strict=True)
    ]
    return np.stack(bands, axis=1)


def compare(family, rows, design, location, scale, repeats):
    rng = np.random.default_rng([2, rows, *map(ord, family + location)])
    xs = np.array([draw_x(rng, rows, design) for _ in range(repeats)])
    truths = [TRUTHS[location], lambda x: np.log(0.5) + 0.6 * TRUTHS[scale or "flat"](x)]
    eta = truths[0](xs)
    ys = {
        "poisson": rng.poisson(np.exp(eta)),
        "bernoulli": rng.binomial(1, special.expit(eta)),
        "normal": rng.normal(eta, np.exp(truths[1](xs))),
    }[family]
    both = (
        np.array([ours(family, *pair) for pair in zip(xs, ys, strict=True)]),
        theirs(family, scale, xs, ys),
    )
    result = {}
    for j, name in enumerate(["mean", "log sigma"][: 2 if scale else 1]):
        truth = truths[j](AT)
        rmse = [np.sqrt(((each[:, 1, j] - truth) ** 2).mean(axis=1)).mean() for each in both]
        score = [interval_score(each[:, 0, j], each[:, 2, j], truth).mean() for each in both]
        result |= {f"{name} RMSE": np.divide(*rmse), f"{name} score": np.divide(*score)}
    return result


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    with ll.options(progress=False):
        table = pd.DataFrame(
            {
                ", ".join(str(s) for s in setting if s): compare(*setting, repeats)
                for setting in SETTINGS
            }
        ).T
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(2).to_string(na_rep=""))
