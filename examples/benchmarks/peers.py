"""Timing a job here and in R, on the same data."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

R_SCRIPT = """
suppressMessages({{library(mgcv); library(locfit)}})  # Both have an lp, and the later one counts.
{read}
job <- function() {{ {job} }}
times <- c()
while (length(times) < 200 && sum(times) < 0.6) {{
  start <- Sys.time(); result <- job()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}}
writeBin(c(min(times), as.numeric(result)), "result")
"""


def seconds(job, warm=True):
    """Return the best time of runs that take about 0.6 s in all, and the job's result."""
    if warm:
        job()
    times = []
    while len(times) < 200 and sum(times) < 0.6:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def r_seconds(job, **vectors):
    """Do the same inside R, so that its start-up is left out."""
    with tempfile.TemporaryDirectory() as folder:
        for name, values in vectors.items():
            np.asarray(values, float).tofile(Path(folder, name))
        read = "\n".join(f'{n} <- readBin("{n}", "double", {len(v)})' for n, v in vectors.items())
        Path(folder, "job.R").write_text(R_SCRIPT.format(read=read, job=job))
        subprocess.run(["Rscript", "job.R"], cwd=folder, check=True, capture_output=True)
        found = np.fromfile(Path(folder, "result"))
    return found[0], found[1:]
