"""Bands and standard errors under their labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from locallik_pm.base.arrays import check_size
from locallik_pm.base.messages import choose, probability
from locallik_pm.inference import bands
from locallik_pm.inference.covariance import METHODS
from locallik_pm.inference.gaussian import Gaussian
from locallik_pm.results.view import Quantity, View


def gaussian_of(view: View, chosen: Any, covariance: str, joint: bool = False) -> Gaussian:
    """Return the normal approximation under a `covariance` that the user named."""
    return Gaussian.around(view.estimate, chosen, choose(covariance, METHODS, "covariance"), joint)


def band(
    view: View,
    ask: Callable[[View], Quantity],
    prob: float,
    simultaneous: bool = False,
    covariance: str = "default",
) -> tuple[xr.Dataset, Any]:
    """Return the band on the quantity that is asked of any part of the view, and the statuses."""
    quantity, prob = ask(view), probability(prob, "prob")
    check_size("The band", targets=len(view.estimate.points), values=quantity.width, ends=3)
    gaussian = gaussian_of(view, quantity.chosen, covariance, simultaneous)
    curves = [
        bands.Curve(ask(part).function, part.validity(quantity.chosen), quantity.stepped, targets)
        for targets, part in view.pieces(quantity.width * gaussian.centre.shape[1])
    ]
    ends = bands.band(gaussian, curves, prob, simultaneous)
    return view.labels.band(ends, prob, **quantity.axes), gaussian.uncertainty.status


def standard_errors(view: View, covariance: str) -> tuple[xr.Dataset, Any]:
    """Return the errors of the predictors or the effects, and the statuses."""
    problem, labels = view.estimate.problem, view.labels
    gaussian = gaussian_of(view, problem.levels, covariance)
    errors, owners = np.linalg.norm(gaussian.root, axis=2), problem.owners(problem.levels)
    arrays = {}
    for block in problem.likelihood.blocks:
        effects = view.specification.regressors and block is problem.likelihood.blocks[0]
        axes = view.effects().axes if effects else labels.block_axes(block)
        arrays[block.name] = errors[:, np.isin(owners, block.predictors)], axes
    return labels.dataset(arrays), gaussian.uncertainty.status
