"""The series behind the density of a sum of gamma jumps whose number is Poisson.

With a rate λ and jumps of shape α, Stirling's formula turns the term for j jumps into exp(T), where

    T = -(1 + α) (j log(j / λ) - j + λ) - s(j) - s(jα)

and s is the error of that formula. No large numbers cancel in this form. The terms make a bell around j = λ
whose variance is λ / (1 + α), so a wide one can be summed over every so many of them with no loss.

Every derivative of the logarithm of the sum is made of averages over j, weighted by the terms, of products of
j - λ and T's derivatives in log α. A whole number codes a product: each digit in base 5 picks one factor.
"""

import numpy as np

from linkfit.numerics.types import Array

FACTORS = 3  # in a product, which is enough for third derivatives
BASE = 5
DEVIATION = 1  # the digit of j - λ. The digit 1 + n is T's derivative of order n, and 0 is no factor
SHIFT = 8  # from here up, Stirling's series is good to 1e-15
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)

_ROWS_AT_ONCE = 4096


# The next three take arrays here, and are compiled for numbers in `compiled.jumps`.


def window(rate: Array, shape: Array) -> tuple[Array, Array, Array]:
    """The first and last j whose terms reach 1e-16 of the largest, and the longest stride that sums them as well."""
    sd = np.sqrt(rate / (1 + shape))
    reach = 9 * sd + 14 / (1 + shape) + 1
    stride = np.maximum(np.floor(0.7 * sd) * (rate > reach + 1), 1.0)
    return np.maximum(np.floor(rate - reach), 1.0), rate + reach + 1, stride


def stirling_series(x: Array, shift: float, order: int) -> Array:
    """s(x + shift), or its derivative of this order in log x, where x + shift is at least SHIFT."""
    inverse = 1 / (x + shift)
    near, far, power, total = x * inverse, shift * inverse, inverse, 0 * inverse
    for i in range(len(STIRLING)):
        slope = -(2 * i + 1) * near
        if order == 0:
            total = total + STIRLING[i] * power
        elif order == 1:
            total = total + STIRLING[i] * power * slope
        elif order == 2:
            total = total + STIRLING[i] * power * slope * (slope + far)
        else:
            total = total + STIRLING[i] * power * slope * (slope * (slope + 3 * far) + far * (far - near))
        power = power * inverse * inverse
    return total


def stirling_gap(x: Array, order: int) -> Array:
    """s(x) - s(x + SHIFT), or its derivative of this order in log x."""
    growth, far = np.log1p(SHIFT / x), SHIFT / (x + SHIFT)
    if order == 0:
        product = 1 + 1 / x
        for i in range(2, SHIFT):
            product = product * (1 + i / x)
        return (x + SHIFT - 0.5) * growth - SHIFT - np.log(product)
    total = x * (growth - (order > 1) * order * far + (order > 2) * 3 * far * (1 - far))
    for i in range(1, SHIFT + 1):
        share = i / (x + i)
        slope = -share if order == 1 else share * (1 - share) * (1.0 if order == 2 else 2 * share - 1)
        total = total + slope * (x + SHIFT - 0.5) if i == SHIFT else total - slope
    return total


def jump_series(log_rate: Array, log_shape: Array, code: float) -> Array:
    """For a code of 0 the logarithm of the sum, and otherwise a weighted average. 0 where the rate is 0."""
    is_uniform = np.ndim(log_shape) == 0
    log_rate, log_shape = np.broadcast_arrays(log_rate, log_shape)
    result, rows = np.zeros_like(log_rate), np.flatnonzero(np.isfinite(log_rate + log_shape))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        shapes = np.exp(log_shape.take(some[:1] if is_uniform else some))
        result.put(some, _summed(log_rate.take(some), shapes, int(code)))
    return result[()]


def _summed(log_rate: Array, shape: Array, code: int) -> Array:
    """The terms of all the rows lie end to end. `shape` has one entry if the rows share it."""
    rate = np.exp(log_rate)
    first, last, stride = window(rate, shape)
    counts = ((last - first) / stride).astype(np.int64) + 1
    starts, row = np.cumsum(counts) - counts, np.repeat(np.arange(len(rate), like=rate), counts)
    j = first[row] + stride[row] * (np.arange(len(row), like=rate) - starts[row])
    is_tabulated = len(shape) == 1 and last.max() < len(j)
    shape, rate = shape if len(shape) == 1 else shape[row], rate[row]
    at, picked = (np.arange(1.0, last.max() + 1, like=rate), j.astype(np.int64) - 1) if is_tabulated else (j, ...)

    def error(x: Array, order: int) -> Array:
        return (stirling_series(x, SHIFT, order) + stirling_gap(x, order))[picked]

    deviation = j - rate
    distance = j * np.where(rate > 1, np.log1p(deviation / rate), np.log(at)[picked] - log_rate[row]) - deviation
    logs = -(1 + shape) * distance - error(at, 0) - error(at * shape, 0)
    top = np.maximum.reduceat(logs, starts)
    terms = np.exp(logs - top[row])
    totals = np.add.reduceat(terms, starts)
    if code == 0:
        return top + np.log(totals * stride)
    for digit in filter(None, (code // BASE**k % BASE for k in range(FACTORS))):
        terms *= deviation if digit == DEVIATION else -shape * distance - error(at * shape, digit - DEVIATION)
    return np.add.reduceat(terms, starts) / totals
