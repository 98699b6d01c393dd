"""Elementary functions without branches or library calls, so that loops over them vectorise.

The C library's versions handle one number at a time, and would take most of a Newton step.
"""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from locallik_pm.compiled.jit import inlined, polynomial

# log 2 and pi, each split so that its product with a small integer is exact.
LOG2_HIGH, LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
PI_HIGH, PI_LOW = 3.1415926534682512, 1.2154201013012384e-10
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
LEAST_EXPONENT = -708.0  # Below it, exp gives 0 for what would be a subnormal number.
# Adding this rounds to an integer k, and leaves the exponent bits of 2^(k - 1) lowest.
ROUNDER = 1.5 * 2**52 + 1022


def _shortened(series: list[float], low: float, high: float, terms: int) -> tuple[float, ...]:
    """Return a Taylor series in fewer terms, as accurate on [low, high] (Chebyshev economy)."""
    whole = Polynomial(series)
    dropped = whole.convert((low, high), Chebyshev)
    dropped.coef[:terms] = 0.0
    return tuple(map(float, (whole - dropped.convert(kind=Polynomial)).coef[:terms]))


EXPM1_SERIES = _shortened([1 / math.factorial(k) for k in range(1, 15)], -0.347, 0.347, 11)
TWICE_EXPM1_SERIES = tuple(2 * term for term in EXPM1_SERIES)
ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(10))
WIDE_ATANH_SERIES = _shortened([2 / (2 * k + 1) for k in range(18)], 0.0, 1 / 9, 10)
SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(11))


@inlined
def exp(x: float) -> float:
    """Return e to the power x."""
    held = 710.0 if x > 710.0 else x
    rounded = held * 1.4426950408889634 + ROUNDER
    twos = rounded - ROUNDER
    rest = held - twos * LOG2_HIGH - twos * LOG2_LOW
    half_power = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    value = (2.0 + rest * polynomial(TWICE_EXPM1_SERIES, rest)) * half_power
    return 0.0 if x < LEAST_EXPONENT else value


@inlined
def expm1(x: float) -> float:
    """Return exp(x) - 1, accurately near 0."""
    near, far = x * polynomial(EXPM1_SERIES, x), exp(x) - 1.0
    return near if abs(x) < 0.34 else far


@inlined
def log(x: float) -> float:
    """Return the natural logarithm."""
    tiny = x < 1e-300
    bits = np.float64(x * 2.0**64 if tiny else x).view(np.int64)
    exponent = (bits - SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    twos = float(np.int32(exponent)) - (64.0 if tiny else 0.0)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    value = twos * LOG2_HIGH + (ratio * polynomial(ATANH_SERIES, ratio * ratio) + twos * LOG2_LOW)
    edge = -np.inf if x == 0.0 else (np.inf if x > 0.0 else np.nan)
    return value if (x > 0.0) & (x < np.inf) else edge


@inlined
def log1p(x: float) -> float:
    """Return log(1 + x), accurately near 0."""
    total = 1.0 + x
    rounding = (x - (total - 1.0)) / total
    return log(total) + (rounding if abs(x) < 1.0 else 0.0)


@inlined
def decay(x: float) -> float:
    """Return exp(-|x|), which the logistic functions of x and of -x can share."""
    return exp(-abs(x))


@inlined
def sigmoid(x: float, small: float) -> float:
    """Return 1 / (1 + exp(-x)), given the `decay` of x."""
    return (1.0 if x > 0.0 else small) * (1.0 / (1.0 + small))


@inlined
def softplus(x: float, small: float) -> float:
    """Return log(1 + exp(x)), given the `decay` of x."""
    ratio = small / (2.0 + small)
    return (x if x > 0.0 else 0.0) + ratio * polynomial(WIDE_ATANH_SERIES, ratio * ratio)


@inlined
def log1mexp(x: float) -> float:
    """Return log(1 - exp(x)) for x at most 0."""
    near, far = log(-expm1(x)), log1p(-exp(x))
    return near if x > -0.693 else far


@inlined
def sinh(x: float) -> float:
    """Return the hyperbolic sine."""
    grown = expm1(abs(x))
    return math.copysign(0.5 * grown * (1.0 + 1.0 / (1.0 + grown)), x)


@inlined
def cosh(x: float) -> float:
    """Return the hyperbolic cosine."""
    grown = exp(abs(x))
    return 0.5 * (grown + 1.0 / grown)


@inlined
def arcsinh(x: float) -> float:
    """Return the inverse of `sinh`."""
    size = abs(x)
    beyond = size * size / (1.0 + math.sqrt(1.0 + size * size))
    return math.copysign(log1p(size + (beyond if size < 1e150 else size)), x)


@inlined
def _sine_shifted(x: float, half_turns: float) -> float:
    turns = np.floor(x / math.pi + half_turns + 0.5)
    rest = x - (turns - half_turns) * PI_HIGH - (turns - half_turns) * PI_LOW
    value = rest * polynomial(SINE_SERIES, rest * rest)
    return value if turns == 2.0 * np.floor(turns / 2.0) else -value


@inlined
def sin(x: float) -> float:
    """Return the sine."""
    return _sine_shifted(x, 0.0)


@inlined
def cos(x: float) -> float:
    """Return the cosine."""
    return _sine_shifted(x, 0.5)
