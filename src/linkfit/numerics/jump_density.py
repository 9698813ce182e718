"""The density of a Poisson sum of gamma jumps in traceable arithmetic, from the series of `numerics.jumps`."""

import math

from linkfit.numerics.expressions import Value, exp, jump_series, log, maximum, sqrt, total, where, with_partials
from linkfit.numerics.jumps import BASE, DEVIATION
from linkfit.numerics.special import LOG_SQRT_2PI, softplus, stirling_error

# Where the rate times (1 + shape) is above this, an integral gives the series to about 1e-9. Much further on, the
# averages that give the series' derivatives would lose their digits to rounding.
_INTEGRAL_FROM = math.log(1e4)
_LEAST_LOG = -60.0  # of the jumps' total shape, whose eighth power must not underflow
_BY_SHAPE = DEVIATION + 1


def log_jump_density(log_rate: Value, log_shape: Value) -> Value:
    """The logarithm of the sum's density at its own mean, times that mean."""
    log_sharpness = softplus(log_shape)
    is_smooth = log_rate > maximum(_INTEGRAL_FROM - log_sharpness, log_sharpness + math.log(2))
    series = _log_sum(where(is_smooth, -math.inf, log_rate), log_shape)
    integral = _log_integral(maximum(log_rate, 1.0), log_shape)
    return where(is_smooth, integral, series) + 0.5 * log_shape - 2 * LOG_SQRT_2PI


def _log_integral(log_rate: Value, log_shape: Value) -> Value:
    """With x = (1 + α) j, the series is an average over a Poisson x. Two points, one sd either side, give that."""
    rate, log_sharpness = exp(log_rate), softplus(log_shape)
    total_shape = exp(maximum(log_rate + log_shape, _LEAST_LOG))
    variation = exp(-0.5 * (log_rate + log_sharpness))
    heights = [
        sqrt(ratio) * exp(-1 / (12 * rate * ratio) - stirling_error(total_shape * ratio))
        for ratio in (1 - variation, 1 + variation)
    ]
    return LOG_SQRT_2PI + 0.5 * (log_rate - log_sharpness) + variation * variation / 12 + log(0.5 * total(heights))


def _log_sum(log_rate: Value, log_shape: Value) -> Value:
    def partials(log_rate: Value, log_shape: Value) -> list[Value]:
        return [
            (1 + exp(log_shape)) * _average(log_rate, log_shape, DEVIATION),
            _average(log_rate, log_shape, _BY_SHAPE),
        ]

    return with_partials(jump_series(log_rate, log_shape, 0.0), [log_rate, log_shape], partials)


def _average(log_rate: Value, log_shape: Value, *factors: int) -> Value:
    """Of the product of these factors. Its derivative is the product's own, plus its covariance with T's."""
    if not factors:
        return 1.0

    def partials(log_rate: Value, log_shape: Value) -> list[Value]:
        def average(*factors: int) -> Value:
            return _average(log_rate, log_shape, *factors)

        def covariance(factor: int) -> Value:
            return average(*factors, factor) - average(*factors) * average(factor)

        shape = exp(log_shape)
        by_rate, by_shape = [(1 + shape) * covariance(DEVIATION)], [covariance(_BY_SHAPE)]
        for k, factor in enumerate(factors):
            others = factors[:k] + factors[k + 1 :]
            if factor == DEVIATION:
                by_rate.append(-exp(log_rate) * average(*others))
            else:
                by_rate.append(shape * average(*others, DEVIATION))
                by_shape.append(average(*others, factor + 1))
        return [total(by_rate), total(by_shape)]

    code = float(sum(factor * BASE**k for k, factor in enumerate(sorted(factors))))
    return with_partials(jump_series(log_rate, log_shape, code), [log_rate, log_shape], partials)
