"""Elementary functions without branches or library calls, so that loops over them vectorise.

The C library's versions handle one number at a time, and would take most of a Newton step.
"""

import math

import numpy as np

from locallik_pm.base.jit import inlined, polynomial

# log 2 and pi, each split so that its product with a small integer is exact.
LOG2_HIGH, LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
PI_HIGH, PI_LOW = 3.1415926534682512, 1.2154201013012384e-10
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
EXPM1_SERIES = tuple(1 / math.factorial(k) for k in range(1, 14))
LONG_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(16))
ATANH_SERIES = LONG_ATANH_SERIES[:10]
SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(11))


@inlined
def _power_of_two(exponent: int) -> float:
    return np.int64((exponent + 1023) << 52).view(np.float64)


@inlined
def exp(x: float) -> float:
    """Return e to the power x."""
    held = x if x > -746.0 else -746.0
    held = held if held < 710.0 else 710.0
    twos = np.floor(held * 1.4426950408889634 + 0.5)
    rest = held - twos * LOG2_HIGH - twos * LOG2_LOW
    whole = int(np.int32(twos))
    half = whole >> 1
    value = (1.0 + rest * polynomial(EXPM1_SERIES, rest)) * _power_of_two(half)
    return value * _power_of_two(whole - half) if x == x else x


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
def sigmoid(x: float) -> float:
    """Return 1 / (1 + exp(-x))."""
    small = exp(-abs(x))
    return (1.0 if x > 0.0 else small) * (1.0 / (1.0 + small))


@inlined
def softplus(x: float) -> float:
    """Return log(1 + exp(x))."""
    small = exp(-abs(x))
    ratio = small / (2.0 + small)
    return (x if x > 0.0 else 0.0) + ratio * polynomial(LONG_ATANH_SERIES, ratio * ratio)


@inlined
def log1mexp(x: float) -> float:
    """Return log(1 - exp(x)) for x at most 0."""
    near, far = log(-expm1(x)), log1p(-exp(x))
    return near if x > -0.693 else far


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
