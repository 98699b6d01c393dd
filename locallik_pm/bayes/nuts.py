"""NUTS on the calibrated Potential, with one model for all targets."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from locallik_pm.base.arrays import Floats
from locallik_pm.base.settings import settings
from locallik_pm.base.tasks import on_workers
from locallik_pm.bayes.names import Names
from locallik_pm.bayes.profile import ProfileGraph
from locallik_pm.bayes.spread import Spread
from locallik_pm.bayes.term import add_shared, add_targets
from locallik_pm.bayes.variables import add_constants
from locallik_pm.results.view import View


def sample_nuts(
    view: View,
    draws: int,
    chains: int,
    rng: np.random.Generator,
    *,
    keywords: dict[str, Any],
) -> tuple[Floats, xr.Dataset]:
    """Return θ shaped (target, chain, draw, entry), and the sampler's statistics."""
    seed, spread = int(rng.integers(2**62)), Spread(view.estimate.problem, view.estimate.points)
    defaults = {
        "init": "adapt_diag",
        "progressbar": settings().progress,
        "compute_convergence_checks": False,
    }
    keywords = defaults | keywords | {"draws": draws}
    # PyMC spawns a stream for each chain, so a worker can pick up at any of them.
    groups = [(0, chains)] if settings().client is None else [(chain, 1) for chain in range(chains)]
    runs = on_workers(
        _run, (Names("local", view.labels), spread, seed, keywords), groups, "Sampling"
    )
    theta = np.moveaxis(np.concatenate([theta for theta, _ in runs]), 2, 0)
    statistics = xr.concat([stats for _, stats in runs], "chain").assign_coords(
        chain=np.arange(chains)
    )
    if "diverging" in statistics and (diverged := int(statistics["diverging"].sum())):
        warnings.warn(
            f"{diverged} of {chains * draws} NUTS draws diverged, so the posterior may be wrong; "
            'raise target_accept, or use method="laplace"',
            stacklevel=4,
        )
    return theta, statistics


def _run(
    job: tuple[Names, Spread, int, dict[str, Any]], group: tuple[int, int]
) -> tuple[Floats, xr.Dataset]:
    (names, spread, seed, keywords), (first, chains) = job, group
    with pm.Model(model=None):
        profile = ProfileGraph(spread.problem, {}, None, {}) if spread.around_shared else None
        shared = add_shared(names, spread, profile)
        coef = add_targets(names, spread, spread.following(shared))
        constants = add_constants(names, spread, shared)
        pm.Deterministic("theta", pt.concatenate([coef, constants], axis=1))
        stream = np.random.default_rng(np.random.SeedSequence(seed, n_children_spawned=first))
        trace = pm.sample(chains=chains, random_seed=stream, var_names=["theta"], **keywords)
    return trace.posterior["theta"].values, trace.sample_stats.to_dataset()
