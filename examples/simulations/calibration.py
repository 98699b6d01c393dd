"""Posterior standard deviations by NUTS, as a ratio to those behind `Fit.band`, at n = 500.

Usage: python examples/simulations/calibration.py
"""

import numpy as np
import pymc as pm
from band_coverage import KINDS
from truths import TRUTHS

import locallik_pm as ll

AT = np.linspace(0, 1, 11)
QUIET = {"random_seed": 1, "quiet": True, "cores": 1, "chains": 2, "draws": 2000}


def ratios(label, draws, fit, tree):
    found = draws.std(["chain", "draw"]).values / next(iter(fit.standard_errors().values())).values
    print(
        f"{label}: {found.min():.2f} to {found.max():.2f}, "
        f"{int(tree.sample_stats['diverging'].sum())} divergences",
        flush=True,
    )


for kind in ("poisson", "bernoulli", "normal, changing sigma", "overdispersed, as poisson"):
    rng = np.random.default_rng(0)
    x = rng.random(500)
    distribution, family, _ = KINDS[kind]
    y = distribution(TRUTHS["wave"](x), x).rvs(random_state=rng)
    model = ll.LocalLikelihood(x, y, family, span=0.6)
    fit, first = model.fit(AT), "p" if kind == "bernoulli" else "mu"
    tree = fit.sample(method="nuts", **QUIET)
    ratios(f"{kind}, calibrated", tree.posterior[f"{first}_coef"][..., 0], fit, tree)
    tree = pm.sample(model=model.to_pymc(AT), **QUIET)
    ratios(f"{kind}, in your model", tree.posterior[f"local_{first}_coef"][..., 0], fit, tree)
    if family == "poisson":
        with pm.Model():
            model.potential("f", AT, coef=pm.Flat("b", shape=(AT.size, 3)))
            tree = pm.sample(**QUIET)
        ratios(f"{kind}, your own coef", tree.posterior["b"][..., 0], fit, tree)
    if family == "normal":
        with pm.Model():
            model.potential("f", AT, known={"sigma": pm.HalfNormal("sigma")})
            tree = pm.sample(**QUIET)
        shared = ll.LocalLikelihood(x, y, span=0.6, shared=["sigma"]).fit(AT)
        ratios("normal, your own sigma", tree.posterior["f_mu"], shared, tree)
        own = np.log(tree.posterior["sigma"]).std() / shared.standard_errors()["sigma"][0]
        print(f"  and sigma itself: {own.item():.2f}")
