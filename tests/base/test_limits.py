"""Under a memory cap, calls past a limit are refused, and large calls within it are served."""

import subprocess
import sys

import pymc as pm
import pytest

import locallik_pm as ll
from locallik_pm.base import arrays
from locallik_pm.bayes import pilot

CAPPED = """
import resource
import numpy as np, pytest
import locallik_pm as ll

rng = np.random.default_rng(0)
x, y = rng.random((2, 400))
model = ll.LocalLikelihood(x, y, span=1)
few, many = model.fit(), model.fit(rng.random(20_000))
few.hdr(), few.band("pdf", y=[0.5], simultaneous=True), few.sample(2), model.to_pymc([0.5])
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 600_000_000,) * 2)
with pytest.raises(MemoryError):
    np.empty(100_000_000)

for message, call in [
    ("500; lower the degree", lambda: ll.LocalLikelihood(rng.random((400, 40)), y, degree=30)),
    ("at most 30 polynomials", lambda: ll.LocalLikelihood(x, np.arange(400), "categorical")),
    ("The posterior would hold", lambda: few.sample(10**9)),
    ("The result would hold", lambda: many.pdf(np.zeros(200_000))),
    ("The result would hold", lambda: many.ppf(np.full(200_000, 0.5))),
    ("The band would hold", lambda: few.band("cdf", y=np.zeros(2_000_000))),
    ("The Potential would hold", lambda: model.to_pymc(rng.random(1_000_000))),
]:
    with pytest.raises(ValueError, match=message):
        call()

assert np.isfinite(many.hdr().upper).all()
assert np.isfinite(many.band("mu", simultaneous=True).upper).all()
assert np.isfinite(few.band("logpdf", y=rng.random(8000)).upper).all()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc, and caps the address space")
def test_limits_hold_under_a_memory_cap():
    subprocess.run([sys.executable, "-c", CAPPED], check=True)


def test_a_forest_is_refused_before_it_grows(rng, monkeypatch):
    monkeypatch.setattr(arrays, "MAX_RESULT_SIZE", 100_000)
    with pytest.raises(ValueError, match=r"400 rows × 120 trees.*use a formula"):
        ll.LocalLikelihood(rng.random((400, 4)), rng.random(400)).fit()


def test_many_rows_leave_room_for_fewer_nodes(rng, monkeypatch):
    monkeypatch.setattr(pilot, "MAX_RESULT_SIZE", 24_000)
    x, y, dose = rng.random((3, 400))
    model = ll.LocalLikelihood(x, y, span=0.2, known={"sigma": 1})
    with pm.Model(), pytest.raises(ValueError, match=r"over 10 nodes .* on 400 rows"):
        model.potential("f", [0.5], offset=pm.Normal("effect") * dose)
