"""Each kind of model and call under default settings, as the rows or the threads grow.

Usage: python examples/benchmarks/default_calls.py rows|threads 300,300000 [call ...]

`rows` prints CPU seconds on one thread, and `threads` how many times faster two are.
"""

import sys
import time
import warnings
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy.signal import lfilter

import locallik_pm as ll
from locallik_pm.sklearn import LocalLikelihoodRegressor

WARM_UP = 5000  # Rows enough to compile all that more would.


def simulated(rows):
    """Return columns with a skewed `a`, and responses of several kinds."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.random((rows, 3)), columns=list("bcd")).assign(
        a=rng.gamma(3, 1, rows),
        treated=rng.random(rows) < 0.4,
        group=rng.integers(0, max(rows // 50, 12), rows),
        kind=pd.Categorical(rng.choice(list("uvw"), rows)),
        time=np.arange(rows),
    )
    mean, noise = np.sin(data.a) + data.b**2, rng.normal(size=(2, rows))
    y = mean + 0.3 * data.treated + noise[0] * (0.5 + 0.08 * data.a)
    return data.assign(
        y=y,
        events=rng.poisson(np.exp(mean)),
        amount=np.exp(y / 3),
        claim=np.exp(y / 3) * (rng.random(rows) < 0.03),
        series=np.sin(6 * data.time / rows) + lfilter([1], [1, -0.6], noise[1]),
    )


def calls(data):
    """Return the jobs by name. Those on a fit reuse that of the job which made it."""

    def banded(x, y, *family, **options):
        fit = ll.LocalLikelihood(data[x], data[y], *family, **options).fit(
            None if isinstance(x, str) else data[x][:200]
        )
        fit.band(next(iter(fit.params)))
        return fit

    @cache
    def curve():
        return banded("a", "y")

    @cache
    def formula():
        model = ll.LocalLikelihood.from_formula("y ~ lp(a) + lp(b) + treated + kind", data)
        (fit := model.fit(data[:200])).band("mean")
        return fit

    def with_tensor():
        with pm.Model():
            offset = pm.Normal("effect") * data.treated.to_numpy()
            ll.LocalLikelihood(data.a, data.events, "poisson").potential("f", [1, 2], offset=offset)

    return {
        "curve": curve,
        "predictive": lambda: curve().predictive().ppf([0.05, 0.95]),
        "difference": lambda: curve().band("mean", minus=curve().model.fit([2.0])),
        "plot": lambda: plt.close(curve().plot().figure),
        "potential": lambda: curve().model.to_pymc([1, 2, 3]),
        "tensor": with_tensor,
        "shared": lambda: banded("a", "y", regressors=data[["treated"]], shared=["treated"]),
        "category": lambda: banded(["a", "kind"], "events", "poisson"),
        "box_cox_t": lambda: banded("a", "amount", "box_cox_t"),
        "hurdle_gamma": lambda: banded("a", "claim", "hurdle_gamma"),
        "series": lambda: banded("time", "series"),
        "groups": lambda: banded("a", "y", groups=data.group),
        "formula": formula,
        "formula_potential": lambda: formula().model.to_pymc(data[:3]),
        "sklearn": lambda: LocalLikelihoodRegressor().fit(data[["a"]], data.y).predict(data[["a"]]),
        "surface": lambda: banded(["a", "b"], "y"),
        "forest": lambda: banded(list("abcd"), "y"),
    }


def timed(rows, wanted, threads=1, clock=time.process_time):
    with ll.options(progress=False, threads=threads):
        for name, job in calls(simulated(rows)).items():
            if name in (wanted or [name]):
                start = clock()
                job()
                yield name, clock() - start


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    _, section, sizes, *wanted = sys.argv
    dict(timed(WARM_UP, wanted))
    for rows in map(int, sizes.split(",")):
        if section == "rows":
            for name, spent in timed(rows, wanted):
                print(f"{name}, n = {rows:,}: {spent:.2g} s", flush=True)
            continue
        one, two = (dict(timed(rows, wanted, count, time.perf_counter)) for count in (1, 2))
        for name, spent in one.items():
            print(f"{name}, n = {rows:,}: {spent:.2g} s, {spent / two[name]:.2f} times faster")
