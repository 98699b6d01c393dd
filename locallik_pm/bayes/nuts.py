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
from locallik_pm.bayes.fitted import add_fitted_terms
from locallik_pm.bayes.potential import Supplied
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.inference.gaussian import Gaussian


def sample_nuts(
    estimate: Estimate,
    gaussian: Gaussian,
    draws: int,
    chains: int,
    rng: np.random.Generator,
    *,
    keywords: dict[str, Any],
) -> tuple[Floats, xr.Dataset]:
    """Return θ shaped (target, chain, draw, entry), and the sampler's statistics."""
    seed = int(rng.integers(2**62))
    defaults = {
        "init": "adapt_diag",
        "progressbar": settings().progress,
        "compute_convergence_checks": False,
    }
    keywords = defaults | keywords | {"draws": draws}
    # PyMC spawns a stream for each chain, so a worker can pick up at any of them.
    groups = [(0, chains)] if settings().client is None else [(chain, 1) for chain in range(chains)]
    runs = on_workers(_run, (estimate, seed, keywords), groups, "Sampling")
    theta = np.moveaxis(np.concatenate([theta for theta, _ in runs]), 2, 0)
    statistics = xr.concat([stats for _, stats in runs], "chain").assign_coords(
        chain=np.arange(chains)
    )
    if "diverging" in statistics and (diverged := int(statistics["diverging"].sum())):
        warnings.warn(
            f"{diverged} of {chains * draws} NUTS draws diverged, so the posterior may be wrong; "
            'raise target_accept, use the default link, or use method="laplace"',
            stacklevel=4,
        )
    for chain in range(chains):
        _couple(theta[:, chain], gaussian, gaussian.deviations(draws, rng))
    return theta, statistics


def _run(
    job: tuple[Estimate, int, dict[str, Any]], group: tuple[int, int]
) -> tuple[Floats, xr.Dataset]:
    (estimate, seed, keywords), (first, chains) = job, group
    with pm.Model(model=None):
        coef, shared, _ = add_fitted_terms(
            "local", estimate, Supplied(), calibrate=True, joint=False
        )
        columns = [pt.full((coef.shape[0], 1), value) for value in shared]
        pm.Deterministic("theta", pt.concatenate([coef, *columns], axis=1))
        stream = np.random.default_rng(np.random.SeedSequence(seed, n_children_spawned=first))
        trace = pm.sample(chains=chains, random_seed=stream, var_names=["theta"], **keywords)
    return trace.posterior["theta"].values, trace.sample_stats.to_dataset()


def _couple(theta: Floats, gaussian: Gaussian, guide: Floats) -> None:
    """Reorder each target's draws, in place, to rank as the joint normal draws in `guide` do.

    The targets were sampled apart, so that each has all of its own posterior's skewness. Reordering
    restores their correlation, and leaves each one's distribution as it was.
    """
    count, local, keys = theta.shape[1], gaussian.chosen.size, gaussian.problem.levels[:2]

    def order(values: Floats) -> Any:
        if keys.size == 1:
            return np.argsort(values[..., 0], axis=1)
        strata = values[..., keys[0]].argsort(axis=1).argsort(axis=1) // int(2 * np.sqrt(count))
        return np.lexsort((values[..., keys[1]], strata), axis=1)

    targets = np.arange(len(theta))[:, None]
    # The part that moves with the shared values is already right, and stays in its place.
    carried = [
        (v[..., local:] - c) @ gaussian.uncertainty.response.swapaxes(1, 2)
        for v, c in ((theta, gaussian.centre[:, None, local:]), (guide, 0.0))
    ]
    own, guide = theta[..., :local] - carried[0], guide[..., :local] - carried[1]
    theta[targets, order(guide), :local] = own[targets, order(own)]
    theta[..., :local] += carried[0]
