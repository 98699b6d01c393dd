"""What series and groups cost: an automatic fit and its band, beside that on independent rows.

Usage: python examples/benchmarks/dependent.py
"""

import resource
from functools import partial

import numpy as np
from peers import seconds
from scipy.signal import lfilter

import locallik_pm as ll


def band(x, y, **keywords):
    return ll.LocalLikelihood(x, y, **keywords).fit().band("mean")


def costs(rows):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, rows)
    trend, white = np.sin(2 * np.pi * x), 0.4 * rng.normal(size=rows)
    jobs = {
        "independent": partial(band, x, trend + white, serial=False),
        "series": partial(band, x, trend + lfilter([0.8], [1, -0.6], white)),
    }
    for name, count in ("40 groups", 40), ("groups of 5", rows // 5):
        label = rng.permutation(rows) % count
        y = trend + white + 0.4 * rng.normal(size=count)[label]
        jobs[name] = partial(band, x, y, groups=label, serial=False)
    return {name: round(seconds(job, warm=rows < 1000)[0], 3) for name, job in jobs.items()}


if __name__ == "__main__":
    with ll.options(progress=False, threads=1):
        for rows in 400, 5000, 100_000, 1_000_000:
            found, peak = costs(rows), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            print(f"{rows:,} rows: {found}, {peak:.2f} GB", flush=True)
