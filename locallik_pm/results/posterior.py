"""Draws from a fit, as a DataTree for ArviZ."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from locallik_pm.base.arrays import check_size
from locallik_pm.base.messages import whole_number
from locallik_pm.base.status import NAMES, OK, describe_failures, warn_of_failures
from locallik_pm.inference.gaussian import HALVINGS
from locallik_pm.problems.terms import Linear
from locallik_pm.results.labels import Labels
from locallik_pm.results.view import View

LEAD = ("chain", "draw")


def sample(view: View, draws: Any, chains: Any, random_seed: Any, nuts: Any = None) -> xr.DataTree:
    """Draw from the normal approximation, or else by `nuts`."""
    estimate, labels, distribution = view.estimate, view.labels, view.distribution
    draws, chains = whole_number(draws, "draws", 1), whole_number(chains, "chains", 1)
    count, everything = len(estimate.points), np.arange(estimate.coef.shape[1])
    numbers = everything.size + len(estimate.problem.likelihood.eta) + 1
    check_size("The posterior", targets=count, draws=chains * draws, numbers=numbers)
    rng = np.random.default_rng(random_seed)
    gaussian = view.model.gaussian(estimate, everything, "default", joint=True)
    status, groups = gaussian.uncertainty.status, {}
    if nuts:
        if (status != OK).all():
            raise ValueError(f"There is nothing to sample: {describe_failures(status)}")
        theta, groups["sample_stats"] = nuts(view, draws, chains, rng)
        moves = theta.reshape(count, chains * draws, -1) - gaussian.centre[:, None]
        theta = gaussian.shortened(moves, view.validity(everything), HALVINGS)
    else:
        theta = gaussian.draw(chains * draws, rng, view.validity(everything))
    theta[status != OK] = np.nan
    warn_of_failures(status)

    def arranged(values: Any) -> Any:
        return np.moveaxis(values, 0, 1).reshape(chains, draws, count, -1)

    state = view.state(theta, everything)
    posterior = xr.Dataset(
        {
            block.name: labels.array(
                arranged(np.moveaxis(distribution.parameter(block.name, state), 0, -1)),
                None,
                LEAD,
                **labels.parameter_axes(block.name),
            )
            for block in estimate.problem.likelihood.blocks
        }
    )
    if not labels.specification.options.formula:
        coef = labels.coefficients(estimate.problem, arranged(theta), "_coef", LEAD)
        posterior = posterior.merge(coef, compat="override", join="exact")
    groups["posterior"] = posterior
    for k, term in enumerate(estimate.problem.shared_terms, everything.size):
        name = isinstance(term, Linear) and labels.specification.regressors[term.regressor].replace(
            "/", "_"
        )
        if name and name not in groups["posterior"]:
            # Every target that has not failed holds the same draws.
            groups["posterior"][name] = LEAD, theta[status.argmin(), :, k].reshape(chains, draws)
    if not view.missing():
        drawn = labels.array(
            _as_held(view, arranged(distribution.draw(state, rng))),
            None,
            LEAD,
            **labels.response_axes(),
        )
        groups["posterior_predictive"] = xr.Dataset({"y": drawn})
    steps = {"chain": np.arange(chains), "draw": np.arange(draws)}
    groups = {name: group.assign_coords(steps) for name, group in groups.items()}
    groups["posterior"].attrs = {
        "inference_library": "locallik_pm",
        "method": "nuts" if nuts else "laplace",
        "failed_targets": int((status != OK).sum()),
    }
    if not labels.specification.statement.stream:
        groups["observed_data"] = _observed(view)
    known = {
        name: labels.array(np.broadcast_to(values, count)) for name, values in view.known.items()
    }
    groups["constant_data"] = xr.Dataset(known | {"status": labels.array(NAMES[status])})
    # A DataTree would read a slash in a column's name as a path.
    renamed = {
        key: _storable(group).rename(
            {n: str(n).replace("/", "_") for n in group.coords if "/" in str(n)}
        )
        for key, group in groups.items()
    }
    return xr.DataTree.from_dict(renamed)


def _storable(group: xr.Dataset) -> xr.Dataset:
    """Return the group with coordinates that netCDF holds: dates in UTC, other objects as text."""
    changed = {}
    for name, coord in group.coords.items():
        if zone := getattr(coord.dtype, "tz", None):
            changed[name] = (
                coord.dims,
                pd.DatetimeIndex(coord.data).tz_convert(None),
                {"time_zone": str(zone)},
            )
        elif coord.dtype.kind == "O" and not all(isinstance(value, str) for value in coord.values):
            changed[name] = coord.dims, [*map(str, coord.values)], {}
    return group.assign_coords(changed)


def _as_held(view: View, y: Any) -> Any:
    """Return counts as integers, by which ArviZ knows them, unless any is missing."""
    return (
        y.astype(int) if view.distribution.family.support.discrete and np.isfinite(y).all() else y
    )


def _observed(view: View) -> xr.Dataset:
    """Return y, along the targets' own dimension if those are the rows, as a check needs it."""
    specification, rows = view.labels.specification, view.labels
    pairs = zip(rows.columns, specification.covariates.columns, strict=True)
    if not all(np.array_equal(at.values, x.values) for at, x in pairs):
        rows = Labels(specification, specification.covariates.columns, "row")
    y = _as_held(view, specification.table.matrix("y", specification.size).T)
    return xr.Dataset({"y": rows.array(y, **rows.response_axes())})
