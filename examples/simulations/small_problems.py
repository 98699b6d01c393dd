"""Random small problems, many of them degenerate, against independent answers.

A linear programme says whether a maximum exists, and SciPy's trust-region method finds it.

Usage: python examples/simulations/small_problems.py [problems]
"""

import itertools
import sys
import warnings
from collections import Counter

import numpy as np
from scipy import optimize, special

import locallik_pm as ll

KERNELS = {
    "tricube": lambda u: (1 - u**3) ** 3,
    "epanechnikov": lambda u: 1 - u**2,
    "triangular": lambda u: 1 - u,
    "uniform": np.ones_like,
}
TRIALS = {"bernoulli": 1, "binomial": 4}


def row_terms(family, y, eta):
    """Return each row's log-likelihood, score and curvature."""
    if family == "poisson":
        return y * eta - np.exp(eta), y - np.exp(eta), np.exp(eta)
    if family == "exponential":
        return eta - y * np.exp(eta), 1 - y * np.exp(eta), y * np.exp(eta)
    n, p, q = TRIALS[family], special.expit(eta), special.expit(-eta)
    value = y * special.log_expit(eta) + (n - y) * special.log_expit(-eta)
    return value, y * q - (n - y) * p, n * p * q


def has_no_maximum(family, y, design):
    """Look for a direction in which some row gains and none loses."""
    if family == "exponential":
        return False
    side = 1.0 * (y == TRIALS.get(family, np.inf)) - (y == 0)
    signed, level = side[:, None] * design, design[side == 0]
    found = optimize.linprog(
        -signed.sum(axis=0), -signed, np.zeros(len(y)), level, np.zeros(len(level)), bounds=(-1, 1)
    )
    return found.fun < -1e-7


def draw(rng):
    family = rng.choice(["poisson", "bernoulli", "binomial", "exponential"])
    n, columns = rng.integers(2, 40), rng.choice([1, 1, 2])
    x = rng.random((n, columns))
    x = np.round(x * 4) / 4 if rng.random() < 0.3 else x
    eta = rng.normal(0, 2) + rng.choice([0, 2, 8]) * (x[:, 0] - 0.5)
    if family in TRIALS:
        y = rng.binomial(TRIALS[family], special.expit(eta))
    else:
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.exponential(np.exp(-eta))
    options = {
        "degree": rng.integers(0, 4 if columns == 1 else 3),
        "kernel": rng.choice(list(KERNELS)),
        "bandwidth": rng.uniform(0.15, 1.5),
        "weights": np.exp(rng.normal(0, rng.choice([0, 2]), n)),
        "known": {"n": 4} if family == "binomial" else None,
    }
    return x, y, family, options, rng.uniform(-0.1, 1.1, columns)


def judge(x, y, family, options, target):
    fit = ll.LocalLikelihood(x, y, family, **options).fit([target])
    status, z = fit.status.item(), (x - target) / options["bandwidth"]
    u = np.linalg.norm(z, axis=1)
    z, y, w = z[u < 1], y[u < 1], (KERNELS[options["kernel"]](u) * options["weights"])[u < 1]
    if not w.size:
        return "empty" if status == "empty" else f"WRONG: {status}, but empty"
    terms = [
        z[:, axes].prod(axis=1)
        for order in range(options["degree"] + 1)
        for axes in itertools.combinations_with_replacement(range(z.shape[1]), order)
    ]
    design, w = np.transpose(terms), w / w.sum()
    if np.linalg.matrix_rank(design, 1e-12) < len(terms):
        return status if status == "rank_deficient" else f"WRONG: {status}, but rank deficient"
    basis = np.linalg.qr(design)[0]
    if has_no_maximum(family, y, basis):
        return (
            "WRONG: ok, but no maximum"
            if status == "ok"
            else status + " (no maximum)" * (status != "unbounded")
        )

    def objective(t):
        value, score, _ = row_terms(family, y, basis @ t)
        return -w @ np.maximum(value, -1e100), -basis.T @ (w * score.clip(-1e100, 1e100))

    def hessian(t):
        return basis.T * (w * row_terms(family, y, basis @ t)[2].clip(max=1e100)) @ basis

    best = optimize.minimize(
        objective,
        np.zeros(len(terms)),
        jac=True,
        hess=hessian,
        method="trust-exact",
        options={"gtol": 1e-13},
    )
    if status == "ok":
        value, slope = objective(basis.T @ design @ next(iter(fit.coef.values())).values[0])
        right = value <= best.fun + 1e-9 * (1 + abs(value)) and abs(slope).max() < 1e-6 * (
            1 + y.max()
        )
        return "ok" if right else "WRONG: ok, but not the maximum"
    # A maximum can exist and yet lie beyond what float64 can tell from none.
    if np.linalg.cond(design.T * w @ design) > 1e13 or np.linalg.cond(hessian(best.x)) > 1e11:
        return f"{status} (singular to rounding)"
    return f"WRONG: {status}, but solvable"


def tally(problems):
    with warnings.catch_warnings(action="ignore"):
        return Counter(judge(*draw(np.random.default_rng(seed))) for seed in range(problems))


if __name__ == "__main__":
    for verdict, count in tally(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000).most_common():
        print(f"{count:6} {verdict}")
