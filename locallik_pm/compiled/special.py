"""Gamma, Bessel and normal functions and their incomplete integrals, on the log scale."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from locallik_pm.compiled.elementary import cos, exp, log, log1mexp, log1p, sin
from locallik_pm.compiled.jit import inlined, inner, polynomial

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
SHIFT = 8  # The asymptotic series below are exact to rounding from here up.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
DIGAMMA_SERIES = tuple(b / (2 * k) for k, b in enumerate(BERNOULLI, 1))
STIRLING_SERIES = tuple(b / (2 * k - 1) for k, b in enumerate(DIGAMMA_SERIES, 1))


def _hankel_series(order: int) -> np.ndarray:
    return np.cumprod([1.0] + [((2 * k - 1) ** 2 - 4 * order**2) / (8 * k) for k in range(1, 24)])


BESSEL_SWITCH = 16.0
I0_SERIES = tuple(1 / math.factorial(k) ** 2 for k in range(30))
I1_SERIES = tuple(term / k for k, term in enumerate(I0_SERIES, 1))
I0_ASYMPTOTIC, I1_MINUS_I0 = tuple(_hankel_series(0)), tuple(_hankel_series(1) - _hankel_series(0))

HUGE_SHAPE, BEND_SERIES = 1e8, (1 / 2, -1 / 3, 1 / 4, -1 / 5, 1 / 6)
MAX_TERMS = 1_000_000
MILLS_SCALE = 5.0  # Mills' ratio over s = 5 / (5 + x) is a polynomial in s, to 1e-14, on all x > 0.


def _mills_series() -> tuple[float, ...]:
    def scaled(t: Any) -> Any:
        size = MILLS_SCALE * (1 - t) / (1 + t)
        return math.sqrt(math.pi / 2) * erfcx(size / math.sqrt(2)) * 2 / (1 + t)

    return tuple(map(float, chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, 21))))


MILLS_SERIES = _mills_series()


@inlined
def _rising(x: float) -> tuple[float, float, float]:
    """Return x (x + 1) ... (x + SHIFT - 1) and its first two derivatives."""
    value, first, second = 1.0, 0.0, 0.0
    for k in range(SHIFT):
        second = second * (x + k) + 2.0 * first
        first = first * (x + k) + value
        value *= x + k
    return value, first, second


@inlined
def _shifted(x: float) -> float:
    return x + SHIFT if x < SHIFT else x


@inlined
def stirling(x: float) -> float:
    """Return log Γ(x) less Stirling's formula, (x - 1/2) log x - x + log(2π)/2."""
    z = _shifted(x)
    inverse = 1.0 / z
    steps = (z - 0.5) * log(z) - (x - 0.5) * log(x) - SHIFT - log(_rising(x)[0])
    return inverse * polynomial(STIRLING_SERIES, inverse * inverse) + (steps if x < SHIFT else 0.0)


@inlined
def stirling_slope(x: float) -> float:
    """Return the derivative of `stirling`."""
    z = _shifted(x)
    inverse = 1.0 / z
    value, first, _ = _rising(x)
    steps = log(z) - log(x) - 0.5 * inverse + 0.5 * (1.0 / x) - first * (1.0 / value)
    square = inverse * inverse
    return (steps if x < SHIFT else 0.0) - square * polynomial(DIGAMMA_SERIES, square)


@inlined
def stirling_curvature(x: float) -> float:
    """Return the second derivative of `stirling`."""
    inverse, own = 1.0 / _shifted(x), 1.0 / x
    value, first, second = _rising(x)
    square, ratio = inverse * inverse, first * (1.0 / value)
    steps = inverse + 0.5 * square - own - 0.5 * own * own + ratio * ratio - second * (1.0 / value)
    return inverse * square * polynomial(BERNOULLI, square) + (steps if x < SHIFT else 0.0)


@inlined
def gammaln(x: float) -> float:
    """Return log |Γ(x)|, by Euler's reflection below 0."""
    z = 1.0 - x if x < 0.0 else x
    value = stirling(z) + (z - 0.5) * log(z) - z + HALF_LOG_2PI
    reflected = log(math.pi / abs(sin(math.pi * x))) - value
    return np.inf if (x <= 0.0) & (x == np.floor(x)) else (reflected if x < 0.0 else value)


@inlined
def digamma(x: float) -> float:
    """Return the derivative of log Γ(x)."""
    z = 1.0 - x if x < 0.0 else x
    value = stirling_slope(z) + log(z) - 0.5 * (1.0 / z)
    reflected = value - math.pi * cos(math.pi * x) / sin(math.pi * x)
    return reflected if x < 0.0 else value


@inlined
def trigamma(x: float) -> float:
    """Return the second derivative of log Γ(x)."""
    z = 1.0 - x if x < 0.0 else x
    inverse = 1.0 / z
    value = stirling_curvature(z) + inverse + 0.5 * inverse * inverse
    reflected = (math.pi / sin(math.pi * x)) ** 2 - value
    return reflected if x < 0.0 else value


@inlined
def log_i0e(x: float) -> float:
    """Return log I0(x) - x."""
    near, far = polynomial(I0_SERIES, 0.25 * x * x), polynomial(I0_ASYMPTOTIC, 1.0 / x)
    small = x < BESSEL_SWITCH
    return log(near if small else far / math.sqrt(2 * math.pi * x)) - (x if small else 0.0)


@inlined
def log_i0e_slope(x: float) -> float:
    """Return I1(x) / I0(x) - 1."""
    near = 0.5 * x * polynomial(I1_SERIES, 0.25 * x * x) / polynomial(I0_SERIES, 0.25 * x * x) - 1.0
    far = polynomial(I1_MINUS_I0, 1.0 / x) / polynomial(I0_ASYMPTOTIC, 1.0 / x)
    return near if x < BESSEL_SWITCH else far


@inner
def log_incomplete_gamma(a: float, x: float, upper: float) -> float:
    """Return the log of a gamma(a) distribution's mass above x if `upper`, else below."""
    if not (a > 0.0 and x == x):
        return np.nan
    if x <= 0.0 or x == np.inf:
        return 0.0 if (x <= 0.0) == (upper != 0.0) else -np.inf
    if a > HUGE_SHAPE:  # The series would be too long. Barndorff-Nielsen's r* errs by 1 / a.
        gap = (x - a) / a
        bend = gap * gap * polynomial(BEND_SERIES, gap) if abs(gap) < 1e-3 else gap - log1p(gap)
        root = math.copysign(math.sqrt(2.0 * a * bend), gap)
        skew = log(gap * math.sqrt(a) / root) / root if abs(root) > 0.01 else 1 / math.sqrt(9 * a)
        return log_ndtr(-(root + skew) if upper else root + skew)
    front = a * (log(x / a) - (x - a) / a) + 0.5 * log(a) - HALF_LOG_2PI - stirling(a)
    if x < a + 1.0:
        term = total = 1.0 / a
        for k in range(1, MAX_TERMS):
            term *= x / (a + k)
            total += term
            if term < 1e-17 * total:
                below = min(front + log(total), 0.0)
                return log1mexp(below) if upper else below
        return np.nan
    # Legendre's continued fraction, by Lentz's method.
    denominator = x + 1.0 - a
    forward, backward = np.inf, 1.0 / denominator
    total = backward
    for k in range(1, MAX_TERMS):
        denominator += 2.0
        backward = 1.0 / (denominator - k * (k - a) * backward)
        forward = denominator - k * (k - a) / forward
        total *= backward * forward
        if abs(backward * forward - 1.0) < 1e-15:
            above = front + log(total)
            return above if upper else log1mexp(above)
    return np.nan


@inner
def log_incomplete_beta(a: float, b: float, odds: float) -> float:
    """Return the log of a beta(a, b) distribution's mass below x, given x / (1 - x).

    The odds keep their precision at both ends of the interval.
    """
    if not (a > 0.0 and b > 0.0 and odds == odds):
        return np.nan
    if odds <= 0.0 or odds == np.inf:
        return -np.inf if odds <= 0.0 else 0.0
    mirrored = odds > (a + 1.0) / (b + 1.0)
    if mirrored:
        a, b, odds = b, a, 1.0 / odds
    x = odds / (1.0 + odds)
    front = a * (log1p(b / a) - log1p(1.0 / odds)) + b * (log1p(a / b) - log1p(odds))
    front += 0.5 * log(b / (a * (a + b))) - HALF_LOG_2PI
    front += stirling(a + b) - stirling(a) - stirling(b)
    forward = 1.0
    backward = total = 1.0 / (1.0 - (a + b) * x / (a + 1.0))
    for k in range(2, MAX_TERMS):
        m = k // 2
        rise = m * (b - m) if k % 2 == 0 else -(a + m) * (a + b + m)
        numerator = rise * x / ((a + k - 1.0) * (a + k))
        backward = 1.0 / (1.0 + numerator * backward)
        forward = 1.0 + numerator / forward
        total *= backward * forward
        if k % 2 == 1 and abs(backward * forward - 1.0) < 1e-15:
            below = min(front + log(total), 0.0)
            return log1mexp(below) if mirrored else below
    return np.nan


@inlined
def _mills(size: float) -> float:
    """Return the standard normal's tail beyond a point over its density there, with no branch."""
    share = MILLS_SCALE / (MILLS_SCALE + size)
    return share * polynomial(MILLS_SERIES, 2.0 * share - 1.0)


@inlined
def inverse_mills(x: float) -> float:
    """Return the standard normal density over its distribution function."""
    ratio, density = _mills(abs(x)), exp(-0.5 * x * x - HALF_LOG_2PI)
    return (density if x > 0.0 else 1.0) / (1.0 - density * ratio if x > 0.0 else ratio)


@inlined
def log_ndtr(x: float) -> float:
    """Return the log of the standard normal distribution function."""
    ratio, log_density = _mills(abs(x)), -0.5 * x * x - HALF_LOG_2PI
    right, left = log1p(-exp(log_density) * ratio), log_density + log(ratio)
    return right if x > 0.0 else left
