"""Formulas beside mgcv's REML: the ratio of RMSEs, and the coverage of our 95% bands.

Usage: python examples/simulations/additive_models.py [data sets]

It needs R with mgcv. The truths are the three of Gu and Wahba (1991) and a useless column, with a
treatment that depends on the first. Errors are on the link scale, at 100 of the rows.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import locallik_pm as ll

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from peers import r_seconds

TRUTHS = {
    "a": lambda x: 2 * np.sin(np.pi * x),
    "b": lambda x: np.exp(2 * x),
    "c": lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
    "d": lambda x: 0 * x,
}
FORMULA, TARGETS, EFFECT = "y ~ lp(a) + lp(b) + lp(c) + lp(d) + t", 100, 0.5
# The truths' factor, the level, the link, and the model in R.
KINDS = {
    "normal": (1.0, 0.0, np.positive, "{}, family = gaussian"),
    "varying": (1.0, 0.0, np.positive, "list({}, ~ s(a) + s(d)), family = gaulss(b = 0)"),
    "poisson": (0.2, -0.5, np.log, "{}, family = poisson"),
    "bernoulli": (0.33, -2.8, special.logit, "{}, family = binomial"),
}
SETTINGS = [
    ("normal", 400, 0.0),
    ("normal", 400, 0.8),
    ("normal", 2000, 0.5),
    ("varying", 500, 0.0),
    ("varying", 1000, 0.8),
    ("poisson", 500, 0.0),
    ("poisson", 2000, 0.8),
    ("bernoulli", 1000, 0.0),
    ("bernoulli", 2000, 0.5),
]
IN_R = """
apply(array(tables, c({rows}, 6, {repeats})), 3, function(m) {{
  data <- setNames(data.frame(m), c("a", "b", "c", "d", "t", "y"))
  as.matrix(predict(gam({model}, data = data, method = "REML"), data[1:{targets}, ]))[, 1]
}})
"""


def simulate(kind, rows, correlation, seed):
    """Return a data frame, and its true predictor."""
    rng, (factor, level, *_) = np.random.default_rng(seed), KINDS[kind]
    common, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, len(TRUTHS)))
    columns = special.ndtr(correlation**0.5 * common + (1 - correlation) ** 0.5 * own)
    data = pd.DataFrame(columns, columns=list(TRUTHS))
    data["t"] = 1.0 * (rng.random(rows) < 0.2 + 0.6 * data["a"])
    eta = level + EFFECT * data["t"] + factor * sum(f(data[name]) for name, f in TRUTHS.items())
    if kind in ("normal", "varying"):
        scale = 2 if kind == "normal" else np.exp(0.3 + 0.6 * np.sin(5 * data["a"]))
        return data.assign(y=rng.normal(eta, scale)), eta
    y = rng.poisson(np.exp(eta)) if kind == "poisson" else rng.random(rows) < special.expit(eta)
    return data.assign(y=1.0 * y), eta


def assess(kind, data, eta):
    factor, _, link, _ = KINDS[kind]
    formula = [FORMULA, "sigma ~ lp(a) + lp(d)"] if kind == "varying" else FORMULA
    model = ll.LocalLikelihood.from_formula(formula, data, kind.replace("varying", "normal"))
    fit, eta = model.fit(data[:TARGETS]), eta[:TARGETS].values
    lower, estimate, upper = link(fit.band("mean").to_dataarray().values)
    found = {"RMSE": np.sqrt(np.mean((estimate - eta) ** 2))}
    found["mean"] = 100 * np.mean((lower <= eta) & (eta <= upper))
    for name, truth in TRUTHS.items():
        band, values = fit.band(f"lp({name})"), factor * truth(data[name]).values
        values = values[:TARGETS] - values.mean()
        found[name] = 100 * np.mean((band.lower.values <= values) & (values <= band.upper.values))
    effect = fit.band("t").isel(target=0)
    return found | {"t": 100 * bool(effect.lower <= EFFECT <= effect.upper)}


def their_error(kind, sets):
    rows, terms = len(sets[0][0]), "y ~ s(a) + s(b) + s(c, k = 20) + s(d) + t"
    job = IN_R.format(
        rows=rows, repeats=len(sets), model=KINDS[kind][3].format(terms), targets=TARGETS
    )
    found = r_seconds(job, tables=np.ravel([data.to_numpy().T for data, _ in sets]))[1]
    errors = found.reshape(len(sets), -1) - [eta[:TARGETS] for _, eta in sets]
    return np.sqrt((errors**2).mean(axis=1)).mean()


if __name__ == "__main__":
    with ll.options(progress=False, threads=1):
        for setting in SETTINGS:
            sets = [simulate(*setting, seed) for seed in range(int([*sys.argv, 100][1]))]
            ours = pd.DataFrame(assess(setting[0], *each) for each in sets).mean()
            ours["RMSE"] /= their_error(setting[0], sets)
            print(setting, ours.round(2).to_dict(), flush=True)
