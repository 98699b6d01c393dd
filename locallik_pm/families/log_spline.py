"""A free-form density: a penalised exponential family on natural cubic splines in y.

The splines act on v, which is asinh of the standardised y, scaled so that the data span [-1, 1].
The asinh keeps outliers from using up the knots. Beyond the data the splines are linear and the
normal base measure takes over, so every density is proper and positive everywhere.
"""

import numpy as np
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats
from locallik_pm.families.family import Family, Parameter
from locallik_pm.families.links import IDENTITY, Link
from locallik_pm.families.support import POSITIVE
from locallik_pm.graphs.integral import inverse_integral, log_integral
from locallik_pm.graphs.ops import Tensor

KNOTS = np.linspace(-1, 1, 10)
BREAKS = (-np.inf, *KNOTS, np.inf)
BASE_VARIANCE = 0.25
RIDGE_FLOOR = 1e-6  # Keeps the maximum finite in the directions that roughness leaves free.


def _raw_basis(v: Tensor, maximum: Tensor) -> list[Tensor]:
    """Return v, then functions whose second derivatives are hats on the inner knots."""
    inside = -maximum(-v, -KNOTS[-1])  # Held at the last knot, so that the cubes do not cancel.
    cubes = [maximum(inside - knot, 0.0) ** 3 for knot in KNOTS]
    step = KNOTS[1] - KNOTS[0]
    triples = zip(cubes, cubes[1:], cubes[2:], strict=False)
    return [v, *((a - 2.0 * b + c) / (6 * step) + step * (v - inside) for a, b, c in triples)]


def _eigenbasis() -> tuple[Floats, Floats]:
    """Return a basis that is orthonormal on [-1, 1], and each member's roughness.

    Roughness is the squared change in curvature between inner knots, so a normal has none.
    """
    raw = np.array(_raw_basis(np.linspace(-1, 1, 401), np.maximum))
    changes = np.diff(np.eye(len(raw))[1:], axis=0)
    whiten = np.linalg.inv(np.linalg.cholesky(np.cov(raw)))
    roughness, rotation = np.linalg.eigh(whiten @ changes.T @ changes @ whiten.T)
    rotation[:, :2] = np.linalg.qr(
        np.linalg.solve(whiten.T, np.c_[np.eye(len(raw))[0], np.ones(len(raw))])
    )[0]
    mixing = rotation.T @ whiten
    mixing *= np.sign((mixing @ raw)[:, -1] - (mixing @ raw).mean(axis=1))[:, None]
    return mixing.round(9), np.maximum(roughness / roughness[2], 0.0)


MIXING, ROUGHNESS = _eigenbasis()


def _statistics(v: Tensor) -> list[Tensor]:
    raw = _raw_basis(v, lambda a, b: pt.switch(a > b, a, b))
    return [sum(float(w) * term for w, term in zip(row, raw, strict=True)) for row in MIXING]


def _unnormalised(v: Tensor, *theta: Tensor) -> Tensor:
    tilt = sum(a * b for a, b in zip(theta, _statistics(v), strict=True))
    return tilt - 0.5 * v**2 / BASE_VARIANCE


def _integral() -> Tensor:
    return log_integral(_unnormalised, len(MIXING), 0, BREAKS, False)


def _standardise(y: Tensor, centre: Tensor, width: Tensor, middle: Tensor, reach: Tensor) -> Tensor:
    return (pt.arcsinh((y - centre) / width) - middle) / reach


def _logp(y: Tensor, theta: list[Tensor], *frame: Tensor) -> Tensor:
    centre, width, _, reach = frame
    jacobian = -0.5 * pt.log(width**2 + (y - centre) ** 2) - pt.log(reach)
    normaliser = _integral()(-np.inf, np.inf, *theta)[0]
    return _unnormalised(_standardise(y, *frame), *theta) - normaliser + jacobian


def _tails(y: Tensor, theta: list[Tensor], *frame: Tensor) -> tuple[Tensor, Tensor]:
    v = _standardise(y, *frame)
    log_odds = _integral()(-np.inf, v, *theta)[0] - _integral()(v, np.inf, *theta)[0]
    return -pt.softplus(-log_odds), -pt.softplus(log_odds)


def _draw(uniform: Tensor, theta: list[Tensor], *frame: Tensor) -> Tensor:
    centre, width, middle, reach = frame
    v = inverse_integral(_unnormalised, len(MIXING), BREAKS)(uniform, *theta)
    return centre + width * pt.sinh(middle + reach * v)


def _frame(y: Floats) -> dict[str, float]:
    low, centre, high = np.quantile(y, [0.1, 0.5, 0.9])
    width = (high - low) or np.ptp(y)
    if not width:
        raise ValueError("y has a single value, but the log_spline family needs a range of them")
    ends = np.arcsinh((np.array([y.min(), y.max()]) - centre) / width)
    return {"centre": centre, "width": width, "middle": ends.mean(), "reach": np.ptp(ends) / 2}


log_spline = Family(
    "log_spline",
    (
        Parameter(
            "theta",
            Link("identity", IDENTITY.inverse, unit_free=True),
            0,
            size=len(MIXING),
            dims=("spline",),
        ),
        Parameter("centre", None),
        Parameter("width", None, domain=POSITIVE),
        Parameter("middle", None),
        Parameter("reach", None, domain=POSITIVE),
    ),
    logp=_logp,
    tails=_tails,
    draw=_draw,
    from_data=_frame,
    penalty=tuple(ROUGHNESS + RIDGE_FLOOR),
)
