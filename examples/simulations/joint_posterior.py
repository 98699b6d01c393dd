"""A confounded treatment and 30 groups beside a smooth, in a PyMC model, at n = 600.

Usage: python examples/simulations/joint_posterior.py spline | targets | coverage [DATA_SETS]
"""

import sys

import numpy as np
import pymc as pm
from scipy.interpolate import BSpline
from scipy.special import expit

import locallik_pm as ll

EFFECT, SPREAD, GROUPS, AT = 0.4, 0.4, 30, np.linspace(0.1, 0.9, 5)
FAMILIES = {"normal": "mu", "poisson": "mu", "bernoulli": "p"}
QUIET = {"quiet": True, "cores": 1, "chains": 2, "compute_convergence_checks": False}


def curve(x):
    return 0.5 + np.sin(5 * x)


def simulate(family, seed, n=600):
    rng = np.random.default_rng(seed)
    x, group = rng.random(n), rng.integers(GROUPS, size=n)
    treated = 1.0 * (rng.random(n) < expit(8 * (x - 0.5)))
    eta = curve(x) + EFFECT * treated + rng.normal(0, SPREAD, GROUPS)[group]
    if family == "normal":
        return x, rng.normal(eta, 0.7), treated, group
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
    return x, y, treated, group


def effects(treated, group):
    tau = pm.HalfNormal("tau")
    return pm.Normal("beta", 0, 2) * treated + (tau * pm.Normal("z", shape=GROUPS))[group]


def ours(family, x, y, treated, group, at=AT, **keywords):
    with pm.Model() as model:
        ll.LocalLikelihood(x, y, family).potential(
            "f", at, offset=effects(treated, group), **keywords
        )
        pm.Deterministic("curve", model[f"f_{FAMILIES[family]}_coef"][:, 0])
    return model


def observe(family, eta, y):
    if family == "normal":
        pm.Normal("y", eta, pm.HalfNormal("sigma", 2), observed=y)
    elif family == "poisson":
        pm.Poisson("y", pm.math.exp(eta), observed=y)
    else:
        pm.Bernoulli("y", logit_p=eta, observed=y)


def spline(family, x, y, treated, group, count=12):
    """Return a cubic P-spline model, whose second differences have an unknown spread."""
    knots = (np.arange(count + 4) - 3) / (count - 3)
    rough = np.linalg.pinv(np.diff(np.eye(count), 2, axis=0))
    with pm.Model() as model:
        line = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * np.linspace(-1, 1, count)
        weights = line + rough @ (pm.HalfNormal("rough") * pm.Normal("w", shape=count - 2))
        at_rows, at = (BSpline.design_matrix(v, knots, 3).toarray() @ weights for v in (x, AT))
        observe(family, at_rows + effects(treated, group), y)
        pm.Deterministic("curve", at)
    return model


def draws_of(model, seed=1, **keywords):
    names = ["beta", "tau", "curve"]
    trace = pm.sample(model=model, random_seed=seed, var_names=names, **QUIET | keywords)
    draws = {name: np.concatenate(trace.posterior[name].values) for name in names}
    return draws, int(trace.sample_stats["diverging"].sum())


def against_spline():
    for family in FAMILIES:
        for seed in range(3):
            data = simulate(family, seed)
            mine, diverged = draws_of(ours(family, *data), draws=2000)
            theirs, _ = draws_of(spline(family, *data), draws=2000, target_accept=0.95)
            print(f"{family} {seed}: {diverged} divergences", end="")
            for name, other in theirs.items():
                gap = (mine[name].mean(axis=0) - other.mean(axis=0)) / other.std(axis=0)
                ratio = mine[name].std(axis=0) / other.std(axis=0)
                print(f"; {name} gap {gap.round(2)}, SD ratio {ratio.round(2)}", end="")
            print(flush=True)


def more_targets():
    for family in FAMILIES:
        data = simulate(family, 0)
        few, many = (
            draws_of(ours(family, *data, at=np.r_[AT, np.linspace(0, 1, more)]), draws=2000)[0]
            for more in (0, 75)
        )
        many["curve"] = many["curve"][:, : AT.size]
        print(family, {k: (many[k].std(axis=0) / few[k].std(axis=0)).round(2) for k in few})


def coverage(count):
    found = []
    for seed in range(count):
        family = list(FAMILIES)[seed % len(FAMILIES)]
        model = ours(family, *simulate(family, 100 + seed), at=AT[[1, 3]], observed=False)
        draws, diverged = draws_of(model, seed, chains=1, tune=200, draws=800, backend="c")
        truths = EFFECT, curve(AT[1]) - curve(AT[3])
        pairs = zip((draws["beta"], draws["curve"] @ [1, -1]), truths, strict=True)
        covered = [0.025 < (own < truth).mean() < 0.975 for own, truth in pairs]
        found.append([*covered, diverged > 0])
        if (seed + 1) % 30 == 0:
            by_family = np.reshape(found, (-1, len(FAMILIES), 3)).mean(axis=0).round(3).tolist()
            print(
                seed + 1,
                "effect, contrast, any divergence:",
                np.mean(found, axis=0).round(3),
                by_family,
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1] == "coverage":
        coverage(int(sys.argv[2]) if len(sys.argv) > 2 else 300)
    else:
        {"spline": against_spline, "targets": more_targets}[sys.argv[1]]()
