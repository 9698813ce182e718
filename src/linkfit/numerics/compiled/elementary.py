"""exp, log and erfcx without branches or calls, so that a loop over them becomes vector instructions.

Numba's own versions call the C library for each number, which is several times slower.
"""

import math

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from linkfit.numerics.compiled.jit import from_bits, inlined, to_bits
from linkfit.numerics.types import Array

_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # log(2), split so that k * high is exact
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest whole number in the low bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 1, -2))
_ERFCX_MIDDLE, _ERFCX_TERMS = 4.0, 24


def _erfcx_series() -> Array:
    """(1 + 2x) erfcx(x) stays near 1, so a short polynomial in t = (x - 4) / (x + 4) gives it for every x from 0."""
    t = chebyshev.chebpts1(16 * _ERFCX_TERMS)
    x = _ERFCX_MIDDLE * (1 + t) / (1 - t)
    return chebyshev.cheb2poly(chebyshev.chebfit(t, (1 + 2 * x) * scipy.special.erfcx(x), _ERFCX_TERMS - 1))


_ERFCX_SERIES = _erfcx_series()


@inlined
def _small_expm1(x: float) -> float:
    """For |x| up to log(2) / 2."""
    c = _EXP_SERIES
    high = ((((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * x + c[4]) * x + c[5]
    low = ((((c[6] * x + c[7]) * x + c[8]) * x + c[9]) * x + c[10]) * x + c[11]
    square = x * x
    return x + square * (low + high * (square * square * square))


@inlined
def exp(x: float) -> float:
    x = -746.0 if x < -746.0 else x
    x = 710.0 if x > 710.0 else x
    rounded = x * (1 / math.log(2)) + _ROUNDER
    twos, power = rounded - _ROUNDER, to_bits(rounded) - _ROUNDER_BITS
    half = power >> 1  # scaling in two steps lets the result underflow and overflow as it should
    reduced = 1.0 + _small_expm1(x - twos * _LOG2_HIGH - twos * _LOG2_LOW)
    return reduced * from_bits((half + 1023) << 52) * from_bits((power - half + 1023) << 52)


@inlined
def expm1(x: float) -> float:
    near, far = _small_expm1(x), exp(x) - 1.0
    return near if abs(x) < 0.34 else far


@inlined
def log(x: float) -> float:
    subnormal = x < 2.0**-1022
    bits = to_bits(x * 2.0**54 if subnormal else x)
    power = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = from_bits(bits - (power << 52))  # from sqrt(1/2) to sqrt(2)
    twos = from_bits(power + _ROUNDER_BITS) - _ROUNDER - (54.0 if subnormal else 0.0)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z, c = s * s, _ATANH_SERIES
    high = (((c[0] * z + c[1]) * z + c[2]) * z + c[3]) * z + c[4]
    low = (((c[5] * z + c[6]) * z + c[7]) * z + c[8]) * z + c[9]
    square = z * z
    value = twos * _LOG2_HIGH + (2.0 * s + (s * z * (low + high * (square * square * z)) + twos * _LOG2_LOW))
    value = value if x < math.inf else x
    value = -math.inf if x == 0.0 else value
    return math.nan if x < 0.0 else value


@inlined
def log1p(x: float) -> float:
    rounded = 1.0 + x
    lost = (x - (rounded - 1.0)) / rounded
    return log(rounded) + (lost if abs(lost) < 1.0 else 0.0)


@inlined
def erfcx(x: float) -> float:
    """exp(x²) erfc(x), for x from 0."""
    t = 1.0 - 2 * _ERFCX_MIDDLE / (x + _ERFCX_MIDDLE)
    even = odd = 0.0
    for k in range(_ERFCX_TERMS - 2, -1, -2):
        even, odd = even * (t * t) + _ERFCX_SERIES[k], odd * (t * t) + _ERFCX_SERIES[k + 1]
    return 0.5 * (even + t * odd) / (x + 0.5)
