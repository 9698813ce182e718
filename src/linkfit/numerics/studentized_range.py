"""The studentized range, for Tukey's comparisons. SciPy's takes milliseconds for each value, and we need thousands.

It is the range of some standard normals over an independent sqrt(χ² / df). The range's own tail is tabulated once,
and then averaged over that divisor.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import scipy
from numpy.polynomial import Chebyshev

from linkfit.numerics.types import Array

_WIDEST = 54.0  # a range whose tail probability is about the least that a float holds
_STEPS = np.linspace(-4.6, 3.2, 96)  # their sinh is the logarithm of the divisor, in standard deviations from its peak
_NORMAL_DF = 1e9
_DEGREE = 40  # of the series that gives the quantiles for many different df
_QUANTILE_TOLERANCE = 1e-9  # relative


@lru_cache(maxsize=32)
def _log_range_tail(means: int) -> Callable[[Array], Array]:
    """log P(range > w). Given the largest value z, the range exceeds w unless all the others lie above z - w."""
    widths = np.concatenate([np.arange(0, 12, 0.04), np.arange(12, _WIDEST + 1, 0.5)])
    z = widths[:, None] / 2 + np.arange(-8, 8, 0.125)
    log_below = scipy.special.log_ndtr(z)
    with np.errstate(divide="ignore"):
        ratio = np.exp(scipy.special.log_ndtr(z - widths[:, None]) - log_below)
        log_outside = np.log(-np.expm1((means - 1) * np.log1p(-np.minimum(ratio, 1.0))))
    logs = scipy.special.logsumexp((means - 1) * log_below - z * z / 2 + log_outside, axis=1)
    return scipy.interpolate.CubicSpline(widths, logs - logs[0])


def studentized_range_tail(q: Array, means: int, df: Array | float) -> Array:
    """The probability that the studentized range of this many means exceeds q."""
    q, df = (each[..., None] for each in np.broadcast_arrays(np.minimum(q, 1e150), np.minimum(df, _NORMAL_DF)))
    log_tail = _log_range_tail(means)
    if np.all(df == _NORMAL_DF):
        return np.minimum(np.exp(log_tail(np.minimum(q[..., 0], _WIDEST))), 1.0)
    # A large q comes from a small divisor, which shrinks it to no less than about the usual range.
    usual = np.minimum(q, 2 * np.sqrt(2 * np.log(means)))
    peak = 0.5 * np.log((df + usual * usual / 2) / (df + q * q / 2))
    t = peak + np.sinh(_STEPS) / np.sqrt(2 * df)
    at_one = np.sinh(_STEPS) / np.sqrt(2 * df)

    def log_density(t: Array) -> Array:
        return df * (t - np.expm1(2 * t) / 2) + np.log(np.cosh(_STEPS))

    tails = np.exp(log_density(t) + log_tail(np.minimum(q * np.exp(t), _WIDEST))).sum(axis=-1)
    return np.minimum(tails / np.exp(log_density(at_one)).sum(axis=-1), 1.0)


def studentized_range_quantile(tail: float, means: int, df: Array | float) -> Array:
    """The q that is exceeded with this probability. It lies between that of one pair and Bonferroni's."""
    from scipy.optimize.elementwise import find_root

    def quantiles(df: Array) -> Array:
        low, high = (-np.sqrt(2) * scipy.special.stdtrit(df, tail / pairs / 2) for pairs in (1, means**2))
        return find_root(excess, (0.9 * low, high), args=(df,), tolerances={"xrtol": _QUANTILE_TOLERANCE}).x

    def excess(q: Array, df: Array) -> Array:
        return np.log(studentized_range_tail(q, means, df) / tail)

    distinct, which = np.unique(df, return_inverse=True)
    is_usual = distinct >= 1  # far below that a quantile overflows, which would spoil the whole series
    if np.count_nonzero(is_usual) <= _DEGREE:
        return quantiles(distinct)[which].reshape(np.shape(df))
    # The quantile's logarithm is a smooth function of 1 / sqrt(df).
    domain = distinct[is_usual][[-1, 0]] ** -0.5 * [0.99, 1.01]  # wide enough even for df that differ only by rounding
    series = Chebyshev.interpolate(lambda x: np.log(quantiles(x**-2.0)), _DEGREE, domain)
    found = np.empty(len(distinct))
    found[is_usual], found[~is_usual] = np.exp(series(distinct[is_usual] ** -0.5)), quantiles(distinct[~is_usual])
    return found[which].reshape(np.shape(df))
