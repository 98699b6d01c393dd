"""Bands and standard errors under their labels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from locallik_pm.base.arrays import Floats, check_size
from locallik_pm.base.messages import choose, probability
from locallik_pm.base.status import OK
from locallik_pm.inference import bands
from locallik_pm.inference.covariance import METHODS
from locallik_pm.inference.difference import Pair
from locallik_pm.inference.gaussian import Gaussian
from locallik_pm.results.formula import is_formula
from locallik_pm.results.view import Quantity, View


def gaussian_of(view: View, chosen: Any, covariance: str, joint: bool = False) -> Gaussian:
    """Return the normal approximation under a `covariance` that the user named."""
    method = choose(covariance, METHODS, "covariance")
    return view.model.gaussian(view.estimate, chosen, method, joint)


def band(
    view: View,
    ask: Callable[[View], Quantity],
    prob: float,
    simultaneous: bool = False,
    covariance: str = "default",
    minus: View | None = None,
) -> tuple[xr.Dataset, Any]:
    """Return the band on the quantity that is asked of any part of the view, and the statuses."""
    quantity, prob, count = ask(view), probability(prob, "prob"), len(view.estimate.points)
    check_size("The band", targets=count, values=quantity.width, ends=3)
    gaussian: Any
    if minus:
        paired = np.arange(count) % len(minus.estimate.points)
        first, second = _together(view, minus, quantity.chosen, covariance)
        status, gaussian = first.uncertainty.status, Pair(first, second.take(paired))
        status = np.where(status == OK, second.uncertainty.status[paired], status)
        minus = minus.take(paired)
    else:
        gaussian = gaussian_of(view, quantity.chosen, covariance, simultaneous)
        status = gaussian.uncertainty.status
    curves = []
    for targets, part in view.pieces(quantity.width * gaussian.centre.shape[1] ** 2):
        own, valid = ask(part), part.validity(quantity.chosen)
        if minus:
            theirs = minus.take(targets)
            own = _difference(own, ask(theirs))
            valid = valid, theirs.validity(quantity.chosen)  # type: ignore[assignment]
        has_turns = own.stepped or "y" in own.axes
        is_rounded = bool(own.log_density) and not view.distribution.family.support.discrete
        function = own.log_density or own.function
        curves.append(
            bands.Curve(function, valid, targets, own.tangent, own.stepped, has_turns, is_rounded)
        )
    ends = bands.band(gaussian, curves, prob, simultaneous)
    if function is not own.function:  # A density is searched as its logarithm, nearly a quadratic.
        ends = np.exp(ends)
    if quantity.moment and not np.isfinite(ends).all():
        for each in filter(None, (view, minus)):
            each.warn_if_divergent(quantity, each.at_estimate(ask(each)))
        open_ended = np.isfinite(ends[1]) & np.isinf(ends).any(axis=0)
        view.warn_if_divergent(quantity, np.where(open_ended, np.inf, 0.0), " at the band's end")
    if minus and quantity.period:  # The shorter way round.
        ends -= quantity.period * np.round(ends[1] / quantity.period)
    return view.labels.band(ends, prob, **quantity.axes), status


def _together(view: View, other: View, chosen: Any, covariance: str) -> list[Gaussian]:
    """Return the normal approximations of two fits, on the same sources of noise."""
    if is_formula(view.model):  # Its sources are its nodes, whatever the targets.
        return [gaussian_of(each, chosen, covariance, joint=True) for each in (view, other)]
    # Many rows are pooled in a way that depends on the targets, so these must go in as one.
    both, method = view.estimate.joined(other.estimate), choose(covariance, METHODS, "covariance")
    whole, count = view.model.gaussian(both, chosen, method, True), len(view.estimate.points)
    return [whole.take(slice(count)), whole.take(slice(count, None))]


def _difference(first: Quantity, second: Quantity) -> Quantity:
    """Return one quantity less another, as a function of both θ side by side."""

    def subtracted(mine: Any, theirs: Any, theta: Floats) -> Floats:
        own, other = np.split(theta, 2, axis=-1)
        return mine(own) - theirs(other)

    def tangent(theta: Floats, side: int) -> tuple[Floats, Any]:
        assert first.tangent is not None
        assert second.tangent is not None
        own, other = np.split(theta, 2, axis=-1)
        (value, mine), (less, theirs) = first.tangent(own, side), second.tangent(other, -side)
        return value - less, partial(subtracted, mine, theirs)

    function = partial(subtracted, first.function, second.function)
    return first._replace(function=function, tangent=first.tangent and tangent, log_density=None)


def check_pair(view: View, other: View) -> None:
    """Raise unless one fit can be subtracted from the other."""
    counts = len(view.estimate.points), len(other.estimate.points)
    if counts[1] not in (1, counts[0]):
        raise ValueError(f"minus has {counts[1]} targets, but it needs 1 or this fit's {counts[0]}")
    mine, theirs = view.estimate.problem, other.estimate.problem
    # Two copies of a model, such as those of two loaded files, are the same model.
    if view.model is not other.model and not (
        mine.likelihood is theirs.likelihood
        and repr(view.model.choices.local) == repr(other.model.choices.local)
        and view.specification.options.formula == other.specification.options.formula
        and all(map(np.array_equal, mine.observations.data, theirs.observations.data))
        and np.array_equal(mine.geometry.points, theirs.geometry.points)
        and np.array_equal(mine.observations.weights.each, theirs.observations.weights.each)
    ):
        raise ValueError(
            "minus must be a fit of the same model, as from fit.model.fit(other_targets); "
            "to compare groups, put the group among the columns of x"
        )


def standard_errors(view: View, covariance: str) -> tuple[xr.Dataset, Any]:
    """Return the errors of the predictors or the effects, and the statuses."""
    problem, labels = view.estimate.problem, view.labels
    gaussian = gaussian_of(view, problem.levels, covariance)
    errors, owners = np.linalg.norm(gaussian.root, axis=2), problem.owners(problem.levels)
    arrays = {}
    for block in problem.likelihood.blocks:
        effects = view.specification.regressors and block is problem.likelihood.blocks[0]
        arrays[block.name] = errors[:, np.isin(owners, block.predictors)], labels.block_axes(block)
        if effects:
            quantity = view.effects()
            loadings = [
                quantity.function(axis[:, None]) for axis in np.moveaxis(gaussian.root, 2, 0)
            ]
            arrays[block.name] = np.linalg.norm(loadings, axis=0), quantity.axes
    return labels.dataset(arrays), gaussian.uncertainty.status
