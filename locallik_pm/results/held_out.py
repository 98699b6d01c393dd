"""The log-likelihoods and normal scores of new rows, one at each target."""

from typing import Any

import numpy as np
from scipy.special import ndtri_exp

from locallik_pm.base.arrays import Floats
from locallik_pm.families.distribution import distribution_of
from locallik_pm.families.likelihood import likelihood_for
from locallik_pm.inputs.response import read_response, wrap_angles
from locallik_pm.inputs.table import BOUNDS, name_arguments, read_table
from locallik_pm.results.view import View


def held_out_scores(view: View, y: Any, censored: Any, truncated: Any) -> Floats:
    """Do the work of `Fit.log_likelihood`."""
    view.require_conditions()
    own, likelihood = view.labels.specification.table, view.estimate.problem.likelihood
    passed = {"censored": censored, "truncated": truncated}
    standing = {
        name: values
        for name in BOUNDS
        if passed[name.partition("[")[0]] is None
        and (values := own.values(name)) is not None
        and not values.ndim
    }
    arguments = name_arguments(y, **passed) | standing
    count, paired = len(view.estimate.points), {"at": view.labels.index}
    table = read_table(arguments, {}, {"y": own.columns["y"]}, count, paired=paired)
    if len(arguments) == 1:  # A y outside the support has no density, which is an answer.
        ys = [wrap_angles(column.values, likelihood.family) for column in table.columns["y"]]
        return view.at_each(lambda state, *y: distribution_of(likelihood).logpdf(state, y), *ys)
    ys, bounds = read_response(table, likelihood.family, view.known)
    bounded = likelihood_for(likelihood.family, likelihood.links, likelihood.known, tuple(bounds))

    def score(state: list[Floats], y: Floats, *limits: Floats) -> Floats:
        eta, known = state[: len(likelihood.eta)], state[len(likelihood.eta) :]
        return np.where(
            np.isnan(eta).any(axis=0), np.nan, bounded.log_likelihood(*eta, y, *known, *limits)[0]
        )

    return view.at_each(score, *ys, *bounds.values())


def normal_scores(view: View, y: Any) -> Floats:
    """Do the work of `Fit.zscore`."""
    view.require_conditions()
    family, own = view.distribution.family, {"y": view.specification.table.columns["y"]}
    count, paired = len(view.estimate.points), {"at": view.labels.index}
    y = wrap_angles(
        read_table({"y": y}, {}, own, count, paired=paired).columns["y"][0].values, family
    )
    sides = (view.at_each(view.distribution.tails, side) for side in (family.before(y), y))
    with np.errstate(invalid="ignore"):
        below, above = np.logaddexp(*sides) - np.log(2)
        return np.where(below < above, ndtri_exp(below), -ndtri_exp(above))
