"""Additive models beside mgcv and mgwr, with the choice of smoothing, on one core.

Usage: python examples/benchmarks/additive.py mgcv|memory|mgwr [places on a side]

These need R with mgcv, nothing, and the mgwr package.
"""

import resource
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from peers import r_seconds, seconds

import locallik_pm as ll

IN_R = """
data <- data.frame(a, b, c, d, y)
predict({0}(y ~ s(a{1}) + s(b{1}) + s(c{1}) + s(d{1}), poisson, data, {2}), data[1:200, ])
"""
PEERS = [  # Cubic bases are quicker than the default ones.
    (2000, "gam", "", 'method = "REML"'),
    (2000, "gam", ', bs = "cr"', 'method = "REML"'),
    (100_000, "bam", "", "discrete = TRUE"),
    (100_000, "bam", ', bs = "cr"', "discrete = TRUE"),
]


def counts(rows, columns):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((rows, columns)), columns=list("abcdefghij"[:columns]))
    a, b, c = data["a"], data["b"], data["c"]
    bumps = 0.2 * c**11 * (10 * (1 - c)) ** 6 + 10 * (10 * c) ** 3 * (1 - c) ** 10
    eta = (2 * np.sin(np.pi * a) + np.exp(2 * b) + bumps) / 5
    eta += 0.2 * np.sin(data.iloc[:, 4:] * np.arange(4, columns)).sum(axis=1)
    return data.assign(y=rng.poisson(np.exp(eta)))


def fitted(data):
    formula = "y ~ " + " + ".join(f"lp({name})" for name in data.columns[:-1])
    return ll.LocalLikelihood.from_formula(formula, data, "poisson").fit(data[:200])


def beside_mgcv():
    for rows, *peer in PEERS:
        data = counts(rows, 4)
        ours, theirs = seconds(partial(fitted, data))[0], r_seconds(IN_R.format(*peer), **data)[0]
        print(f"n = {rows:,}: {ours:.3f} s; {''.join(peer[:2])}: {theirs / ours:.1f} times that")


def memory():
    fitted(counts(500, 4))
    data, start = counts(1_000_000, 10), time.perf_counter()
    fitted(data).band("mean")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"A million rows and ten terms: {time.perf_counter() - start:.0f} s, {peak:.2f} GB")


def beside_mgwr(side=25):
    """Fit the surfaces of Fotheringham, Yang and Kang (2017): flat, a plane and a hill."""
    from mgwr.gwr import MGWR
    from mgwr.sel_bw import Sel_BW

    places = np.reshape(np.meshgrid(*[np.linspace(0, 24, side)] * 2), (2, -1))
    hill = np.prod(36 - (6 - places / 2) ** 2, axis=0) / 324
    truth = np.array([3 + 0 * hill, 1 + places.sum(axis=0) / 12, 1 + hill])
    for seed in range(2):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(2, side**2))
        y = truth[0] + (truth[1:] * x).sum(axis=0) + rng.normal(0, 0.5, side**2)
        data = dict(zip("uvaby", [*places, *x, y], strict=True))

        def ours(data=data):
            formula = "y ~ lp(u, v) + lp(u, v, by=a) + lp(u, v, by=b)"
            fit = ll.LocalLikelihood.from_formula(formula, data).fit()
            terms = ["Intercept", "lp(u, v)", "lp(u, v, by=a)", "lp(u, v, by=b)"]
            level, *surfaces = (fit.band(term).estimate.values for term in terms)
            return np.array([level + surfaces[0], *surfaces[1:]])

        (our_time, found), start = seconds(ours), time.perf_counter()
        search = Sel_BW(places.T, y[:, None], x.T, multi=True, n_jobs=1)
        search.search()
        theirs = MGWR(places.T, y[:, None], x.T, search, hat_matrix=False, n_jobs=1).fit().params.T
        their_time = time.perf_counter() - start
        errors = np.sqrt(((np.array([found, theirs]) - truth) ** 2).mean(axis=2)).round(3)
        print(f"RMSE {errors[0]} in {our_time:.2f} s; mgwr {errors[1]} in {their_time:.0f} s")


if __name__ == "__main__":
    with ll.options(progress=False, threads=1):
        {"mgcv": beside_mgcv, "memory": memory, "mgwr": beside_mgwr}[sys.argv[1]](
            *map(int, sys.argv[2:])
        )
