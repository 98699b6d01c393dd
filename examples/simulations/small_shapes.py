"""Random small problems in families of two to four parameters, against an independent optimiser.

No linear programme says whether these have a maximum. So an `ok` must be one that SciPy cannot
improve, and a failure is counted as missed if SciPy finds a regular maximum from the truth.

Usage: python examples/simulations/small_shapes.py [problems]
"""

import sys
import warnings
from collections import Counter

import numpy as np
from scipy import optimize, stats
from scipy.special import expit, gammaln, log_expit, log_ndtr

import locallik_pm as ll

FREE = (-40, 40)
GAIN = 1e-4  # In the weighted log-likelihood: less is the optimiser's own error.
LEAST_CURVATURE = 1e-3


def normal(y, mu, s):
    return -0.5 * ((y - mu) / np.exp(s)) ** 2 - s


def gamma(y, m, a):
    return np.exp(a) * (a - m + np.log(y) - y / np.exp(m)) - gammaln(np.exp(a))


def student_t(y, mu, s, n):
    nu = np.exp(n)
    kernel = -(nu + 1) / 2 * np.log1p(((y - mu) / np.exp(s)) ** 2 / nu)
    return kernel + gammaln((nu + 1) / 2) - gammaln(nu / 2) - n / 2 - s


def zero_inflated_poisson(y, m, p):
    return np.logaddexp(log_expit(p) + y * m - np.exp(m), np.where(y == 0, log_expit(-p), -np.inf))


def gev(y, mu, s, xi):
    reduced = np.log1p(xi * (y - mu) / np.exp(s)) / xi
    return -(1 + xi) * reduced - np.exp(-reduced) - s


def skew_normal(y, mean, s, a):
    shift = np.sqrt(2 / np.pi) * np.tanh(a)
    sigma = np.exp(s) / np.sqrt(1 - shift**2)
    z = (y - mean) / sigma + shift
    return -(z**2) / 2 + log_ndtr(np.sinh(a) * z) - np.log(sigma)


def sinh_arcsinh(y, median, s, epsilon, d):
    delta = np.exp(d)
    sigma = np.exp(s) * delta / np.cosh(epsilon / delta)
    z = (y - median) / sigma + np.sinh(epsilon / delta)
    inner = delta * np.arcsinh(z) - epsilon
    return np.log(delta * np.cosh(inner) / sigma / np.hypot(1, z)) - np.sinh(inner) ** 2 / 2


# For each log density: a draw around a location, the other predictors' truth, and their ranges.
FAMILIES = {
    normal: (lambda rng, m: rng.normal(m), [0], [FREE]),
    gamma: (lambda rng, m: rng.gamma(3, np.exp(m) / 3), [1.1], [FREE]),
    student_t: (lambda rng, m: m + rng.standard_t(4, m.size), [0, 1.4], [FREE, (-40, np.log(1e4))]),
    zero_inflated_poisson: (
        lambda rng, m: rng.poisson(np.exp(m)) * (rng.random(m.size) < expit(1)),
        [1],
        [(-40, 18.42)],
    ),
    gev: (
        lambda rng, m: m + stats.genextreme.rvs(-0.1, size=m.size, random_state=rng),
        [0, 0.1],
        [FREE, (-0.7, 3)],
    ),
    skew_normal: (
        lambda rng, m: m + stats.skewnorm.rvs(3, size=m.size, random_state=rng) - 0.76,
        [-0.4, 1.8],
        [FREE, np.arcsinh([-30, 30])],
    ),
    sinh_arcsinh: (
        lambda rng, m: m + np.sinh(np.arcsinh(rng.normal(size=m.size)) + 0.4) - 0.4,
        [0, 0.4, 0],
        [FREE, (-5, 5), np.log([0.15, 30])],
    ),
}


def judge(rng):
    density = list(FAMILIES)[rng.integers(len(FAMILIES))]
    drawn, truth, ranges = FAMILIES[density]
    x, degree, slope = rng.uniform(-1, 1, rng.integers(8, 80)), rng.integers(0, 3), rng.normal()
    y, width = drawn(rng, 1.5 + slope * x), rng.uniform(1.0, 2.0)
    fit = ll.LocalLikelihood(x, y, density.__name__, degree={"mu": degree}, bandwidth=width).fit(
        [0]
    )
    design, weight = np.vander(x / width, degree + 1, True), (1 - abs(x / width) ** 3) ** 3

    def loss(t):
        return np.nan_to_num(
            -weight @ density(y, design @ t[: degree + 1], *t[degree + 1 :]), nan=1e10, posinf=1e10
        )

    bounds = [FREE] * (degree + 1) + ranges
    start = np.r_[[1.5, slope * width, 0][: degree + 1], truth]
    theirs = optimize.minimize(loss, start, method="L-BFGS-B", bounds=bounds, tol=1e-12)
    if (status := fit.status.item()) != "ok":
        return f"missed: {status}" if is_regular(loss, theirs.x, bounds) else status
    ours = np.concatenate([value.values[0] for value in fit.coef.values()])
    polished = optimize.minimize(loss, ours, method="L-BFGS-B", bounds=bounds, tol=1e-12)
    if polished.fun < loss(ours) - GAIN:
        return f"WRONG: ok, but not a maximum ({density.__name__})"
    higher = theirs.fun < loss(ours) - 0.01 and is_regular(loss, theirs.x, bounds)
    return f"ok, but a higher maximum exists ({density.__name__})" if higher else "ok"


def is_regular(loss, point, bounds):
    """Tell whether a point is inside the bounds, level, and curved in every direction."""
    if any(
        min(value - low, high - value) < 0.1
        for value, (low, high) in zip(point, bounds, strict=True)
    ):
        return False
    hessian = optimize.approx_fprime(point, lambda t: optimize.approx_fprime(t, loss, 1e-6), 1e-4)
    level = abs(optimize.approx_fprime(point, loss, 1e-7)).max() < 0.01
    return level and np.linalg.eigvalsh(hessian + hessian.T)[0] > LEAST_CURVATURE


def tally(problems):
    with warnings.catch_warnings(action="ignore"):
        return Counter(judge(np.random.default_rng(seed)) for seed in range(problems))


if __name__ == "__main__":
    for verdict, count in tally(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000).most_common():
        print(f"{count:6} {verdict}")
