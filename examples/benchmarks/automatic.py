"""The choice of smoothing, the fit and a band at 200 targets, beside mgcv's discrete `bam`.

Usage: python examples/benchmarks/automatic.py surfaces|curves|columns|families [rows ...]

The first two need R with mgcv. RMSE is that of the first parameter, on its link scale.
"""

import sys
from functools import partial
from itertools import product

import numpy as np
import plots_and_bands
from peers import r_seconds, seconds

import locallik_pm as ll
from locallik_pm.families.catalogue import NAMES

IN_R = """
model <- bam(y ~ {smooth}, {family}, data.frame({columns}, y), discrete = TRUE)
predict(model, data.frame({targets}), se.fit = TRUE)$fit
"""
SMOOTHS = 's(a, bs = "cr")', "te(a, b, k = c(8, 8))"
IN_MGCV = {
    "poisson": "poisson()",
    "bernoulli": "binomial()",
    "normal": "gaussian()",
    "negative_binomial": "nb()",
    "student_t": "scat()",
    "tweedie": "tw()",
}
TARGETS = 200


def drawn(family, eta, rng):
    mean = np.exp(eta)
    if family == "tweedie":  # Of power 1.5: a Poisson number of exponential amounts.
        return rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5 / 2)
    return {
        "poisson": lambda: rng.poisson(mean),
        "bernoulli": lambda: rng.binomial(1, mean / (1 + mean)),
        "normal": lambda: rng.normal(eta, 0.7),
        "negative_binomial": lambda: rng.negative_binomial(3, 3 / (3 + mean)),
        "student_t": lambda: eta + 0.5 * rng.standard_t(4, eta.size),
    }[family]()


def simulated(family, rows, columns, even=True, seed=0):
    """Return x, y, the targets and the truth there."""
    rng, shape = np.random.default_rng(seed), (rows + TARGETS, columns)
    x = rng.random(shape) if even else np.exp(rng.normal(-1.2, 0.55, shape))
    eta = 0.5 + np.sin(5 * x[:, 0]) * np.cos(3 * x[:, 1:2]).prod(axis=1) + x[:, 2:].sum(axis=1) ** 2
    return x[:rows], drawn(family, eta[:rows], rng), x[rows:], eta[rows:]


def ours(family, x, y, at):
    fit = ll.LocalLikelihood(x, y, family).fit(at)
    fit.band("mean")
    return fit


def beside_bam(family, rows, columns, even=True):
    x, y, at, truth = simulated(family, rows, columns, even)
    our_time, fit = seconds(partial(ours, family, x, y, at))
    names = "ab"[:columns]
    job = IN_R.format(
        smooth=SMOOTHS[columns - 1],
        family=IN_MGCV[family],
        columns=", ".join(names),
        targets=", ".join(f"{name} = at_{name}" for name in names),
    )
    vectors = {name: x[:, j] for j, name in enumerate(names)}
    vectors |= {f"at_{name}": at[:, j] for j, name in enumerate(names)}
    their_time, theirs = r_seconds(job, y=y, **vectors)
    mean = fit.mean().values
    link = {"normal": mean, "student_t": mean}.get(family)
    if link is None:
        link = np.log(mean / (1 - mean) if family == "bernoulli" else mean)
    errors = [np.sqrt(np.mean((found - truth) ** 2)) for found in (link, theirs)]
    print(
        f"{family}, n = {rows:,}, {'even' if even else 'uneven'}: {our_time:.3f} s, "
        f"{their_time / our_time:.2f} times bam's speed; RMSE {errors[0]:.4f} to {errors[1]:.4f}",
        flush=True,
    )


def surfaces(*sizes):
    families = "poisson", "bernoulli", "normal"
    for rows, family, even in product(sizes or (2000, 30_000, 300_000), families, (True, False)):
        beside_bam(family, rows, 2, even)


def curves(*sizes):
    families = "negative_binomial", "student_t", "tweedie"
    for rows, family in product(sizes or (2000, 100_000), families):
        beside_bam(family, rows, 1)


def columns(*sizes):
    for rows, family in product(sizes or (2000, 30_000), ("poisson", "normal")):
        two, three = (
            seconds(partial(ours, family, *simulated(family, rows, count)[:3]))[0]
            for count in (2, 3)
        )
        print(f"{family}, n = {rows:,}: three columns take {three / two:.1f} times two", flush=True)


def families(*sizes):
    """Time each family's automatic fit, against the Poisson's for each parameter."""

    def timed(name, rows):
        data, known = plots_and_bands.simulated(name, rows), plots_and_bands.KNOWN.get(name)
        spent, fit = seconds(lambda: ll.LocalLikelihood(*data, name, known=known).fit())
        return spent, sum(fit.params[p][0].size for p in fit.params if p not in (known or ()))

    for rows in sizes or (2000, 20_000):
        unit = timed("poisson", rows)[0]
        for name in NAMES:
            spent, count = timed(name, rows)
            print(f"{name}, n = {rows:,}: {spent:.2f} s, {spent / unit / count:.1f} times")


if __name__ == "__main__":
    sections = {job.__name__: job for job in (surfaces, curves, columns, families)}
    with ll.options(progress=False, threads=1):
        sections[sys.argv[1]](*map(int, sys.argv[2:]))
