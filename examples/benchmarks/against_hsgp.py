"""Effective draws of a treatment effect per second, beside the same model with `pm.gp.HSGP`.

Usage: python examples/benchmarks/against_hsgp.py [ROWS ...]

The counts have a confounded treatment and 30 groups. The clock, of processor time, covers building
the model, compiling it and sampling it.
"""

import sys
import time

import arviz as az
import numpy as np
import pymc as pm
from scipy.special import expit

import locallik_pm as ll

AT, GROUPS = np.linspace(0.1, 0.9, 5), 30
# PyMC's defaults; and on many rows a run that the Gaussian process can finish within an hour.
RUNS = {2_000: {"chains": 2}, 50_000: {"chains": 1, "tune": 300, "draws": 200}}
DATA_SETS = {2_000: 4, 50_000: 1}


def local(x, y, offset):
    ll.LocalLikelihood(x, y, "poisson").potential("f", AT, offset=offset)


def hsgp(x, y, offset):
    length, size = pm.InverseGamma("length", 5, 2), pm.HalfNormal("size", 2)
    process = pm.gp.HSGP(m=[20], c=2.0, cov_func=size**2 * pm.gp.cov.ExpQuad(1, length))
    pm.Poisson("y", pm.math.exp(process.prior("f", x[:, None]) + offset), observed=y)


def rate(build, rows, seed):
    rng = np.random.default_rng(seed)
    x, group = rng.random(rows), rng.integers(GROUPS, size=rows)
    treated = 1.0 * (rng.random(rows) < expit(8 * (x - 0.5)))
    y = rng.poisson(np.exp(0.5 + np.sin(5 * x) + 0.4 * treated + rng.normal(0, 0.4, GROUPS)[group]))
    start = time.process_time()
    with pm.Model():
        effects = pm.Normal("u", 0, pm.HalfNormal("tau"), shape=GROUPS)
        build(x, y, pm.Normal("beta", 0, 2) * treated + effects[group])
        # From a jittered start, the Gaussian process can stick.
        trace = pm.sample(
            init="adapt_diag", var_names=["beta"], cores=1, random_seed=1, quiet=True, **RUNS[rows]
        )
    seconds, beta = time.process_time() - start, trace.posterior["beta"].values
    print(
        f"{rows:,} rows, {build.__name__}: {az.ess(beta):.0f} effective draws in {seconds:.0f} s, "
        f"effect {beta.mean():.3f} ± {beta.std():.3f}, "
        f"{trace.sample_stats['n_steps'].mean():.0f} steps a draw",
        flush=True,
    )
    return az.ess(beta) / seconds


for rows in list(map(int, sys.argv[1:])) or RUNS:
    for seed in range(DATA_SETS[rows]):
        print(f"  ratio {rate(local, rows, seed) / rate(hsgp, rows, seed):.1f}", flush=True)
