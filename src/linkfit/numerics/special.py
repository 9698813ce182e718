"""Special functions in traceable arithmetic, each keeping its digits far into the tails."""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce

from linkfit.numerics.expressions import (
    Value,
    betainc,
    erfcx,
    exp,
    expm1,
    frozen,
    log,
    log1p,
    maximum,
    product,
    total,
    where,
    with_partials,
    with_slope,
)
from linkfit.numerics.jumps import SHIFT, STIRLING

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


def times(count: Value, value: Value) -> Value:
    """count * value, where none of something adds nothing even if its logarithm is infinite."""
    return where(count > 0, count * value, 0.0)


def minimum(x: Value, y: Value) -> Value:
    return -maximum(-x, -y)


@with_slope(lambda x: _logistic_density(x) * (1 - 2 * expit(x)))
def _logistic_density(x: Value) -> Value:
    small = exp(-abs(x))
    large = 1 / (1 + small)
    return small * large * large


@with_slope(_logistic_density)
def expit(x: Value) -> Value:
    small = exp(-abs(x))
    large = 1 / (1 + small)
    return where(x < 0, small * large, large)


@with_slope(expit)
def softplus(x: Value) -> Value:
    """log(1 + exp(x))."""
    return maximum(x, 0.0) + log1p(exp(-abs(x)))


@with_slope(lambda x: -_odds_of_exp(x))
def log1mexp(x: Value) -> Value:
    """log(1 - exp(x)), for x below 0."""
    return where(x < -1, log1p(-exp(x)), log(-expm1(x)))


@with_slope(lambda x: _odds_of_exp(x) * (1 + _odds_of_exp(x)))
def _odds_of_exp(x: Value) -> Value:
    return 1 / expm1(-x)


def logsumexp(values: Sequence[Value]) -> Value:
    top = frozen(reduce(maximum, values))
    return top + log(total([exp(value - top) for value in values]))


def _normal_tail(x: Value) -> tuple[Value, Value, Value]:
    """The smaller tail of the standard normal at x is scaled * bell, and bell is exp(exponent)."""
    size = abs(x)
    exponent = -0.5 * size * size
    return 0.5 * erfcx(size * math.sqrt(0.5)), exp(exponent), exponent


@with_slope(lambda x: -_inverse_mills(x) * (x + _inverse_mills(x)))
def _inverse_mills(x: Value) -> Value:
    scaled, bell, _ = _normal_tail(x)
    return where(x < 0, 1 / scaled, bell / (1 - scaled * bell)) * math.exp(-LOG_SQRT_2PI)


@with_slope(_inverse_mills)
def log_ndtr(x: Value) -> Value:
    """The logarithm of the standard normal distribution function."""
    scaled, bell, exponent = _normal_tail(x)
    return where(x < 0, log(scaled) + exponent, log1p(-scaled * bell))


@with_slope(lambda x: -x * normal_density(x))
def normal_density(x: Value) -> Value:
    return _normal_tail(x)[1] * math.exp(-LOG_SQRT_2PI)


@with_slope(normal_density)
def ndtr(x: Value) -> Value:
    """The standard normal distribution function."""
    scaled, bell, _ = _normal_tail(x)
    return where(x < 0, scaled * bell, 1 - scaled * bell)


def student_t_cdf(df: float, x: Value) -> Value:
    near = x * x < 1
    ratio = where(near, x * x, df) / (df + x * x)
    beta = betainc(where(near, 0.5, df / 2), where(near, df / 2, 0.5), ratio)
    tail = 0.5 * where(near, 1 - beta, beta)
    value = where(x < 0, tail, 1 - tail)
    return with_partials(value, [x], lambda x: [exp(student_t_log_density(df, x))])


def student_t_log_density(df: Value, x: Value) -> Value:
    return log_rising(0.5 * df, 0.5) - LOG_SQRT_2PI - 0.5 * (df + 1) * log1p(x * x / df)


@cache
def _stirling_series(order: int) -> Callable[[Value], Value]:
    """lgamma(x) - ((x - 1/2) log(x) - x + log(2 pi) / 2) for a large x, or its derivative of this order."""
    terms = [term * math.prod(range(-2 * i - order, -2 * i)) for i, term in enumerate(STIRLING)]

    @with_slope(lambda x: _stirling_series(order + 1)(x))
    def series(x: Value) -> Value:
        inverse = 1 / x
        square = inverse * inverse
        return reduce(lambda high, low: high * square + low, reversed(terms)) * math.prod([inverse] * (order + 1))

    return series


def _shift_product(x: Value) -> Value:
    """x (x + 1) ... (x + 7), with its factors taken in pairs."""
    pair = x * (x + 7)
    return pair * (pair + 6) * ((pair + 10) * (pair + 12))


@cache
def _reciprocal_powers(power: int) -> Callable[[Value], Value]:
    """The sum of this power of the reciprocals of `_shift_product`'s four factors, as a function of the first."""

    @with_slope(lambda pair: -power * _reciprocal_powers(power + 1)(pair))
    def powers(pair: Value) -> Value:
        return total([math.prod([1 / (pair + offset)] * power) for offset in (0, 6, 10, 12)])

    return powers


def _log_shift_slope(x: Value) -> Value:
    return (2 * x + 7) * _reciprocal_powers(1)(x * (x + 7))


@with_slope(_log_shift_slope)
def _log_shift_product(x: Value) -> Value:
    return log(_shift_product(x))


def _shift_correction(start: Value, count: Value) -> Value:
    """What lgamma(start + count) - lgamma(start) has beyond the leading terms of Stirling's formula at 8 more."""
    end = start + count
    ratio = log(_shift_product(end) / _shift_product(start))
    ratio = with_partials(ratio, [end, start], lambda end, start: [_log_shift_slope(end), -_log_shift_slope(start)])
    return _stirling_series(0)(end + SHIFT) - _stirling_series(0)(start + SHIFT) - ratio


def lgamma(x: Value) -> Value:
    """The logarithm of the gamma function, for x above 0."""
    far = x + SHIFT
    return (far - 0.5) * log(far) - far + LOG_SQRT_2PI + _stirling_series(0)(far) - _log_shift_product(x)


def _stirling_error_slope(x: Value) -> Value:
    return _stirling_series(1)(x + SHIFT) + log1p(SHIFT / x) + 0.5 * SHIFT / (x * (x + SHIFT)) - _log_shift_slope(x)


@with_slope(_stirling_error_slope)
def stirling_error(x: Value) -> Value:
    """lgamma(x) - ((x - 1/2) log(x) - x + log(2 pi) / 2), for x above 0."""
    far, square = x + SHIFT, x * x
    return (
        _stirling_series(0)(far)
        + (far - 0.5) * log1p(SHIFT / x)
        - SHIFT
        - log(_shift_product(x) / product([square] * 4))
    )


def log_rising(start: Value, count: Value) -> Value:
    """log(Gamma(start + count) / Gamma(start) / start ** count), which falls to 0 as `start` grows.

    Two lgammas would cancel there, just where a count model nears its Poisson or binomial limit.
    """
    far = start + SHIFT
    stirling = (far + count - 0.5) * log1p(count / far) + count * (log1p(SHIFT / start) - 1)
    return stirling + _shift_correction(start, count)


def negative_binomial_kernel(count: Value, log_mean: Value, log_size: Value) -> Value:
    """The log probability of a count with variance mean + mean² / size, less `negative_binomial_constant`.

    Written as lgammas, it is a small difference between terms of the order of count * log(count). Here the large
    terms are gathered into two ratios that are near 1 when the count is near its mean, so no count is too large.
    """
    size, far, log_odds = exp(log_size), count + SHIFT, log_mean - log_size
    p, q, ratio, inverse = expit(log_odds), expit(-log_odds), size / far, far * exp(-log_size)
    excess, share = p * ratio - q, 1 / (size + far)
    by_count = with_partials(_log_near_one(p * (1 + ratio), excess), [log_odds, log_size], lambda *_: [q, size * share])
    by_size = _log_near_one(q * (1 + inverse), -excess * inverse)
    by_size = with_partials(by_size, [log_odds, log_size], lambda *_: [-p, -far * share])
    rest = (SHIFT - 0.5) * log1p(count * (1 / (size + SHIFT))) + _shift_correction(size, count)
    return times(count, by_count) + size * (by_size - log1p(SHIFT / size)) + rest


def negative_binomial_constant(count: Value) -> Value:
    """count * (log(count + 8) - 1) - log(count!), with the terms that cancel left out."""
    far = count + SHIFT
    return SHIFT - LOG_SQRT_2PI - (SHIFT + 0.5) * log(far) - _stirling_series(0)(far) + _log_shift_product(count + 1)


def _log_near_one(value: Value, excess: Value) -> Value:
    """log(value), given also `excess`, which is value - 1 with all its digits."""
    return log(value) + where(abs(excess) < 0.5, excess - (value - 1), 0.0)


def log_multinomial(counts: Sequence[Value]) -> Value:
    """The logarithm of the number of orders in which these counts can occur."""
    return lgamma(total(counts) + 1) - total([lgamma(count + 1) for count in counts])
