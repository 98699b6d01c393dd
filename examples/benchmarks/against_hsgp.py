"""Effective draws of a treatment effect per second, beside the same model with `pm.gp.HSGP`.

Usage: python examples/benchmarks/against_hsgp.py [ROWS ...]

The counts have a confounded treatment and 30 groups. The clock covers building the model,
compiling it, and one chain of 500 tuning steps and 1,000 draws.
"""

import sys
import time
from pathlib import Path

import arviz as az
import pymc as pm

sys.path.append(str(Path(__file__).parents[1] / "simulations"))
from joint_posterior import AT, QUIET, effects, observe, ours, simulate


def hsgp(family, x, y, treated, group):
    with pm.Model() as model:
        length, size = pm.InverseGamma("length", 5, 2), pm.HalfNormal("size", 2)
        process = pm.gp.HSGP(m=[20], c=2.0, cov_func=size**2 * pm.gp.cov.ExpQuad(1, length))
        smooth = process.prior("f", x[:, None])
        observe(family, smooth + effects(treated, group), y)
        process.conditional("curve", AT[:, None])
    return model


for rows in list(map(int, sys.argv[1:])) or [2_000, 50_000]:
    data, rates = simulate("poisson", 0, rows), []
    for build in (ours, hsgp):
        start = time.perf_counter()
        model = build("poisson", *data)
        built = time.perf_counter() - start
        keywords = QUIET | {"chains": 1, "tune": 500, "var_names": ["beta", "curve"]}
        trace = pm.sample(model=model, random_seed=1, **keywords)
        seconds, beta = time.perf_counter() - start, trace.posterior["beta"]
        rates.append(float(az.ess(beta.values)) / seconds)
        print(
            f"{rows:,} rows, {build.__name__}: {seconds:.0f} s ({built:.1f} to build), "
            f"{rates[-1]:.2f} draws a second, effect {beta.mean():.3f} ± {beta.std():.3f}, "
            f"{trace.sample_stats['n_steps'].mean():.0f} steps a draw",
            flush=True,
        )
    print(f"  ratio {rates[0] / rates[1]:.1f}")
