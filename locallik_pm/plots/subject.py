"""What a plot of the fit shows by default, and what its axis is called."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locallik_pm.base.messages import plainly
from locallik_pm.plots.common import as_text, percent
from locallik_pm.plots.rows import are_comparable, y_name
from locallik_pm.results.request import Request
from locallik_pm.results.view import View

OF_Y = {
    "mean": "mean of {y}",
    "var": "variance of {y}",
    "sd": "standard deviation of {y}",
    "pdf": "{density} of {y}{at}",
    "logpdf": "log {density} of {y}{at}",
    "cdf": "P({y} ≤ {value})",
    "survival": "P({y} > {value})",
    "logsurvival": "log P({y} > {value})",
    "hazard": "hazard of {y}{at}",
    "ppf": "{level}quantile of {y}",
}


class Subject(NamedTuple):
    """A quantity to draw."""

    request: Request
    axis_name: str
    curve_name: str = "estimate"
    has_rows: bool = False  # Whether the data belong on the same axis.
    has_quantiles: bool = False  # And y's quantiles too.
    is_signed: bool = False  # Whether 0 stands for no effect.
    is_positive: bool = False  # Whether it is a parameter that is modelled as a logarithm.


def subject_of(view: View, request: Request) -> Subject:
    """Return the subject of a request, which may leave the quantity open."""
    if request.what is None:
        usual = _usual(view, request)
        if not (request.minus or request.is_derivative):
            return usual
        request = usual.request
    is_effect = request.what in ("effects", *view.specification.regressors) or request.is_term(view)
    is_signed = is_effect or request.is_derivative or request.minus is not None
    logged = [block.name for block in view.specification.likelihood.blocks if block.link == "log"]
    is_positive = request.what in logged and not is_signed
    return Subject(request, _name(view, request), is_signed=is_signed, is_positive=is_positive)


def _usual(view: View, request: Request) -> Subject:
    specification, family, name = view.specification, view.distribution.family, y_name(view)
    blocks, levels = (
        specification.likelihood.blocks,
        specification.table.columns["y"][0].coding.levels,
    )
    first = next((b for b in blocks if b.predictors[0] in view.estimate.problem.degrees), blocks[0])
    own, comparable = replace(request, what=first.name), are_comparable(view)
    if request.is_derivative:
        return Subject(own, first.name)
    if request.y is not None or request.q is not None:
        raise ValueError(
            'y= and q= go with a quantity, as in plot("cdf", y=0) or plot("ppf", q=0.9)'
        )
    if family.name in ("bernoulli", "binomial") and view.missing() != "regressors=...":
        return Subject(
            own,
            f"{name} (proportion)",
            has_rows=comparable,
        )
    if view.missing():
        return Subject(
            own, first.name + " at regressors of 0" * (view.missing() == "regressors=...")
        )
    if levels:
        return Subject(replace(request, what="pdf", y=list(levels)), f"probability of {name}")
    if not family.ordered:
        return Subject(own, first.name)
    if family.name == "quantile":
        return Subject(own, name, "quantile", comparable)
    if (
        family.moments is None
        or family.heavy
        or not np.isfinite(view.at_estimate(view.moment("mean"))[~view.failed]).all()
    ):
        median = replace(request, what="ppf", q=0.5)
        return Subject(
            median, name if comparable else f"median of {name}", "median", comparable, comparable
        )
    mean = replace(request, what="mean")
    return Subject(mean, name if comparable else f"mean of {name}", "mean", comparable, comparable)


def _name(view: View, request: Request) -> str:
    specification, family, name = view.specification, view.distribution.family, str(request.what)
    if request.is_derivative:
        wrt, order = request.wrt or specification.covariates.continuous_names[0], request.derivative
        name = (
            f"derivative {order} of {name} in {wrt}" if order > 1 else f"slope of {name} in {wrt}"
        )
    elif request.parameter:
        name = f"{name} in {request.parameter}"
    elif name in specification.regressors:
        name = f"effect of {name}"
    elif name not in family.by_name and plainly(name) in OF_Y:
        density = "probability" if family.support.discrete else "density"
        y, q = (
            np.ravel(v)[0] if v is not None and np.size(v) == 1 else None
            for v in (request.y, request.q)
        )
        name = OF_Y[plainly(name)].format(
            y=y_name(view),
            density=density,
            value="y" if y is None else as_text(y),
            at="" if y is None else f" at {as_text(y)}",
            level=f"{percent(float(q))} " if isinstance(q, np.floating) else "",
        )
    return f"difference in {name}" if request.minus else name
