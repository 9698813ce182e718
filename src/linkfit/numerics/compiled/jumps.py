"""The series of `numerics.jumps` for a block of rows.

Where the rows share their shape and have few jumps, each term comes from the one before by a table of ratios,
so the inner loop calls no function.
"""

import math
from typing import Any

from linkfit.numerics import jumps
from linkfit.numerics.compiled.jit import floats_on_stack, inlined, inner
from linkfit.numerics.jumps import BASE, DEVIATION, FACTORS, SHIFT

_TABULATED = 512  # jumps
_LARGEST_SHAPE = 50.0  # beyond these, a ratio of terms could overflow
_LARGEST_EXPONENT = 400.0
_NEGLIGIBLE = 1e-18

_window: Any = inlined(jumps.window)
_series: Any = inlined(jumps.stirling_series)
_gap: Any = inner(jumps.stirling_gap)
_new_table = floats_on_stack(_TABULATED * (2 + FACTORS))


@inlined
def _error(x: float, order: int) -> float:
    return _series(x, 0.0, order) if x >= SHIFT else _series(x, SHIFT, order) + _gap(x, order)


@inlined
def _distance(j: float, rate: float, log_rate: float) -> float:
    return j * (math.log1p((j - rate) / rate) if rate > 1 else math.log(j) - log_rate) - (j - rate)


@inner
def _term_by_term(log_rate: float, shape: float, code: int) -> float:
    rate = math.exp(log_rate)
    j, last, stride = _window(rate, shape)
    below = max(math.floor(rate), 1.0)
    top = -(1 + shape) * min(_distance(below, rate, log_rate), _distance(below + 1, rate, log_rate))
    total = weighted = 0.0
    while j <= last:
        distance = _distance(j, rate, log_rate)
        term = math.exp(-(1 + shape) * distance - _error(j, 0) - _error(j * shape, 0) - top)
        total, digits = total + term, code
        while digits:
            digit, digits = digits % BASE, digits // BASE
            term *= j - rate if digit == DEVIATION else -shape * distance - _error(j * shape, digit - DEVIATION)
        weighted, j = weighted + term, j + stride
    return weighted / total if code else top + math.log(total * stride)


@inlined
def _fill(table: Any, j: int, shape: float, code: int) -> None:
    """Row j holds the parts that are free of the rate: of T, of exp(T) over the one before, and of each factor."""
    at, entropy = j * (2 + FACTORS), j * (math.log(j) - 1)
    table[at] = -(1 + shape) * entropy - _error(float(j), 0) - _error(j * shape, 0)
    table[at + 1] = math.exp(table[at] - table[at - 2 - FACTORS]) if j > 1 else 1.0
    for k in range(FACTORS):
        digit, code = code % BASE, code // BASE
        table[at + 2 + k] = -shape * entropy - _error(j * shape, digit - DEVIATION) if digit > DEVIATION else 0.0


@inlined
def _line(digit: int, rate: float, log_rate: float, shape: float) -> tuple[float, float]:
    """The slope in j, and the intercept, of the part of a factor that the table lacks."""
    if digit > DEVIATION:
        return shape * log_rate, -shape * rate
    return (1.0, -rate) if digit else (0.0, 1.0)


@inner
def jump_series(log_rates: Any, log_shapes: Any, code: int, out: Any, rows: int) -> None:
    table, filled, shape = _new_table(), 0, math.exp(log_shapes[0])
    for i in range(rows):
        log_rate = log_rates[i]
        if not abs(log_rate + log_shapes[i]) < math.inf:
            out[i] = 0.0
            continue
        rate, exponent = math.exp(log_rate), (1 + shape) * log_rate
        first, last, _ = _window(rate, shape)
        fits = last < _TABULATED - 1 and shape < _LARGEST_SHAPE and abs(exponent) < _LARGEST_EXPONENT
        if not (fits and log_shapes[i] == log_shapes[0]):
            out[i] = _term_by_term(log_rate, math.exp(log_shapes[i]), code)
            continue
        while filled <= last:
            filled += 1
            _fill(table, filled, shape, code)
        a, a0 = _line(code % BASE, rate, log_rate, shape)
        b, b0 = _line(code // BASE % BASE, rate, log_rate, shape)
        c, c0 = _line(code // BASE**2, rate, log_rate, shape)
        growth, term, total, weighted = math.exp(exponent), 1.0, 0.0, 0.0
        for j in range(int(first), int(last) + 1):
            at = j * (2 + FACTORS)
            total += term
            weighted += term * (
                (a * j + a0 + table[at + 2]) * (b * j + b0 + table[at + 3]) * (c * j + c0 + table[at + 4])
            )
            term *= growth * table[at + 2 + FACTORS + 1]
            if term < _NEGLIGIBLE * total:
                break
        if code:
            out[i] = weighted / total
        else:
            out[i] = table[int(first) * (2 + FACTORS)] + first * exponent - (1 + shape) * rate + math.log(total)
