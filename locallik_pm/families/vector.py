"""The built-in families with vectors for parameters: labels, levels, mixtures and vector y."""

from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
import pytensor.tensor as pt

from locallik_pm.compiled.special import HALF_LOG_2PI
from locallik_pm.families.continuous import normal
from locallik_pm.families.family import SHAPE, Family, NaturalForm, Parameter
from locallik_pm.families.links import IDENTITY, PURE, Link
from locallik_pm.families.support import POSITIVE, Integers
from locallik_pm.graphs.ops import Tensor, log_ndtr

WIDEST_GAP = 40.0  # Between log odds: one of them is then certain.

type Matrix = dict[tuple[int, int], Tensor]


def _softmax(log_odds: list[Tensor]) -> list[Tensor]:
    """Return log probabilities, from each category's log odds against the first."""
    total = reduce(
        lambda sofar, eta: sofar + pt.softplus(eta - sofar), log_odds[1:], pt.softplus(log_odds[0])
    )
    return [-total, *(eta - total for eta in log_odds)]


def categorical(size: int) -> Family:
    """Return the family of `size` labels, coded 0, 1, ..."""
    link = Link("softmax", _softmax, unit_free=True)
    indicators = {f"y={k}": lambda y, k=k: 1.0 * pt.eq(y, k) for k in range(1, size)}
    return Family(
        "categorical",
        (
            Parameter(
                "p", link, size=size - 1, dims=("category",), report=lambda p: [*map(pt.exp, p)]
            ),
        ),
        logp=lambda y, log_p: sum(pt.switch(pt.eq(y, k), log_p[k], 0.0) for k in range(size)),
        support=Integers(0, size - 1),
        pymc=lambda pm, p: pm.Categorical.dist(p),
        natural=(
            NaturalForm(
                indicators,
                lambda log_p: [value - log_p[0] for value in log_p[1:]],
                lambda *eta: [_softmax(list(eta))],
            ),
        ),
        ordered=False,
    )


def _from_gaps(log_gaps: list[Tensor]) -> list[Tensor]:
    return list(accumulate(map(pt.exp, log_gaps), initial=pt.constant(0.0, dtype="float64")))


def ordinal(size: int, lowest: int = 0) -> Family:
    """Return the cumulative logit family of `size` levels in order, coded from `lowest` up.

    The first cutpoint is 0, so that `eta` has a level. The others' polynomials are log gaps.
    """

    def picked(y: Tensor, cells: list[Any]) -> Tensor:
        return sum(pt.switch(pt.eq(y, lowest + k), cell, 0.0) for k, cell in enumerate(cells))

    def logp(y: Tensor, eta: Tensor, cuts: list[Tensor]) -> Tensor:
        above, below = picked(y, [0.0, *cuts]), picked(y, cuts)
        first, last = pt.eq(y, lowest), pt.eq(y, lowest + size - 1)
        return (
            pt.switch(last, 0.0, -pt.softplus(eta - below))
            + pt.switch(first, 0.0, -pt.softplus(above - eta))
            + pt.log1mexp(pt.switch(first | last, -WIDEST_GAP, above - below))
        )

    def moments(eta: Tensor, cuts: list[Tensor]) -> tuple[Tensor, Tensor]:
        beyond = [pt.sigmoid(eta - cut) for cut in cuts]
        squares = sum((2 * k + 1) * chance for k, chance in enumerate(beyond))
        return lowest + sum(beyond), squares - sum(beyond) ** 2

    link = Link("log_gap", _from_gaps, unit_free=True, forward=np.log)
    # A level that no row has is between two cutpoints that meet.
    cutpoints = Parameter(
        "cutpoints",
        link,
        SHAPE,
        size=size - 2,
        dims=("cutpoint",),
        floor=1e-6,
        limit=WIDEST_GAP,
        constant=True,
    )
    return Family(
        "ordinal",
        (Parameter("eta", PURE), cutpoints),
        logp=logp,
        support=Integers(lowest, lowest + size - 1),
        tails=lambda y, eta, cuts: [
            -pt.softplus(side * (eta - picked(y, cuts))) for side in (1.0, -1.0)
        ],
        moments=moments,
        pymc=None if lowest else lambda pm, eta, cuts: pm.OrderedLogistic.dist(eta, cuts),
    )


def _mixed(parts: list[Tensor], log_weights: list[Tensor]) -> Tensor:
    first, second = (part + weight for part, weight in zip(parts, log_weights, strict=True))
    return first + pt.softplus(second - first)


normal_mixture = Family(
    "normal_mixture",
    (
        Parameter("mu", IDENTITY, 1, size=2, dims=("part",)),
        Parameter(
            "sigma",
            Link("log", lambda eta: [*map(pt.exp, eta)], POSITIVE, True),
            SHAPE,
            size=2,
            dims=("part",),
        ),
        Parameter(
            "w",
            Link("softmax", _softmax, unit_free=True),
            SHAPE,
            size=1,
            dims=("part",),
            report=lambda w: [*map(pt.exp, w)],
        ),
    ),
    logp=lambda y, mu, sigma, w: _mixed([normal.logp(y, mu[k], sigma[k]) for k in (0, 1)], w),
    tails=lambda y, mu, sigma, w: [
        _mixed([log_ndtr(side * (y - mu[k]) / sigma[k]) for k in (0, 1)], w) for side in (1.0, -1.0)
    ],
    moments=lambda mu, sigma, w: (
        sum(pt.exp(w[k]) * mu[k] for k in (0, 1)),
        sum(pt.exp(w[k]) * sigma[k] ** 2 for k in (0, 1))
        + pt.exp(w[0] + w[1]) * (mu[1] - mu[0]) ** 2,
    ),
    pymc=lambda pm, mu, sigma, w: pm.NormalMixture.dist(w, mu, sigma),
    unimodal=False,
    rugged=True,
)


def multivariate_normal(size: int) -> Family:
    """Return the family of normal vectors of length `size`.

    The density takes the triangular root A of the precision AᵀA. Its polynomials are the log
    residual standard deviation of each component given the earlier ones, and the slopes of those
    regressions, so that any values give a valid covariance.
    """
    axis = range(size)
    cells = [(i, j) for i in axis for j in range(i + 1)]

    def matrix(entries: Any) -> Matrix:
        return dict(zip(cells, entries, strict=True))

    def root_from_regressions(eta: list[Tensor]) -> list[Tensor]:
        free = matrix(eta)
        return [pt.exp(-free[i, i]) * (1.0 if i == j else -free[i, j]) for i, j in cells]

    def logp(y: list[Tensor], mu: list[Tensor], entries: list[Tensor]) -> Tensor:
        root = matrix(entries)
        white = [sum(root[i, j] * (y[j] - mu[j]) for j in range(i + 1)) for i in axis]
        return sum(pt.log(root[i, i]) - 0.5 * white[i] ** 2 for i in axis) - size * HALF_LOG_2PI

    def covariance(entries: list[Tensor]) -> list[Tensor]:
        root = matrix(entries)
        inverse: Matrix = {}
        for i, j in cells:
            earlier = sum(root[i, k] * inverse[k, j] for k in range(j, i))
            inverse[i, j] = (float(i == j) - earlier) / root[i, i]
        return [
            sum(inverse[i, k] * inverse[j, k] for k in range(min(i, j) + 1))
            for i in axis
            for j in axis
        ]

    def forward(mu: list[Tensor], entries: list[Tensor]) -> list[Tensor]:
        root = matrix(entries)
        precision = {
            (i, j): sum(root[k, i] * root[k, j] for k in range(max(i, j), size))
            for i in axis
            for j in axis
        }
        linear = [sum(precision[i, j] * mu[j] for j in axis) for i in axis]
        return linear + [-precision[i, j] * (0.5 if i == j else 1.0) for i, j in cells]

    def back(*eta: Tensor) -> list[list[Tensor]]:
        quadratic = matrix(eta[size:])
        root: Matrix = {}
        for i, j in reversed(cells):
            later = sum(root[k, i] * root[k, j] for k in range(i + 1, size))
            rest = -quadratic[i, j] * (2.0 if i == j else 1.0) - later
            root[i, j] = pt.sqrt(rest) if i == j else rest / root[i, i]
        entries = [root[cell] for cell in cells]
        cov = covariance(entries)
        return [[sum(cov[i * size + j] * eta[j] for j in axis) for i in axis], entries]

    statistics: dict[str, Any] = {f"y{i}": lambda y, i=i: y[i] for i in axis}
    statistics |= {f"y{i}*y{j}": lambda y, i=i, j=j: y[i] * y[j] for i, j in cells}
    return Family(
        "multivariate_normal",
        (
            Parameter("mu", IDENTITY, size=size, dims=("component",)),
            Parameter(
                "cov",
                Link("cholesky", root_from_regressions),
                SHAPE,
                size=len(cells),
                dims=("component", "component_bis"),
                report=covariance,
            ),
        ),
        logp=logp,
        moments=lambda mu, root: (mu, covariance(root)[:: size + 1]),
        pymc=lambda pm, mu, cov: pm.MvNormal.dist(mu, cov),
        natural=(NaturalForm(statistics, forward, back),),
        ordered=False,
        width=size,
    )
