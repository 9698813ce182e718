"""Each row's chance of an event, given how many events its set has.

With one event the chances are a softmax. With m of n, the likelihood is that of independent rows over the chance
P(S = m) that they give m events, whatever constant is added to the set's predictors. The constant is chosen so that
m is about the mean of S. Then nothing overflows, and inverting S's characteristic function at N angles gives

    P(S = m) = Σ_k ω_k,    ω_k = exp(-i m θ_k) Π_j (1 - q_j + q_j exp(i θ_k)) / N,    θ_k = 2π k / N,

but for the chances of m ± N events, which vanish once N is some nine standard deviations of S. So a set costs
n √n steps. With r_jk = q_j exp(i θ_k) / (1 - q_j + q_j exp(i θ_k)), and the ω scaled to sum to 1,

    the chances are     p = Σ_k ω_k r_k,
    their covariance    diag(Σ_k ω_k r_k (1 - r_k)) + Σ_k ω_k (r_k - p)(r_k - p)'.
"""

import cmath
import math
from typing import NamedTuple

from linkfit.numerics.compiled.elementary import exp, log, log1p
from linkfit.numerics.compiled.jit import entry, inner
from linkfit.numerics.types import Array

_REACH, _MARGIN = 9.0, 24.0  # angles for each standard deviation of S, and more for its skewed tails
_CENTRED = 0.05  # how near the mean of S must come to the number of events


@inner
def angles_for(rows: int, events: float) -> int:
    """An odd number of angles that is enough for any chances. An even one could meet a zero of the product."""
    deviation = math.sqrt(events * (rows - events) / rows)  # at most, which is where the chances are equal
    return int(min(max(events, rows - events) + 1, _REACH * deviation + _MARGIN)) // 2 * 2 + 1


@inner
def _one_event(eta: Array, events: Array, chances: Array) -> float:
    top, chosen, total = -math.inf, 0.0, 0.0
    for i in range(len(eta)):
        top, chosen = max(top, eta[i]), chosen + events[i] * eta[i]
    for i in range(len(eta)):
        chances[i] = exp(eta[i] - top)
        total += chances[i]
    for i in range(len(eta)):
        chances[i] *= 1 / total
    return chosen - top - log(total)


@inner
def _centre(eta: Array, count: float, unconditional: Array) -> float:
    """The constant at which independent rows would have about `count` events, with their chances there."""
    low, high = math.inf, -math.inf
    for value in eta:
        low, high = min(low, -value), max(high, -value)
    odds = math.log(count / (len(eta) - count))
    low, high = low + odds, high + odds
    shift = 0.5 * (low + high)
    for _ in range(200):  # Newton's method, kept inside a bracket
        gap, slope = -count, 0.0
        for i in range(len(eta)):
            unconditional[i] = q = 1 / (1 + exp(-eta[i] - shift))
            gap, slope = gap + q, slope + q * (1 - q)
        if not abs(gap) > _CENTRED:
            break
        low, high = (low, shift) if gap > 0 else (shift, high)
        shift -= gap / slope
        shift = shift if low < shift < high else 0.5 * (low + high)
    return shift


@inner
def _node(unconditional: Array, count: float, k: int, angles: int) -> tuple[complex, complex]:
    """exp(i θ_k), and ω_k together with its conjugate's share."""
    angle = 2 * math.pi * k / angles
    turn, weight = cmath.rect(1.0, angle), cmath.rect((2.0 if k else 1.0) / angles, -count * angle)
    for q in unconditional:
        weight *= 1 - q + q * turn
    return turn, weight


@inner
def _ratio(q: float, turn: complex) -> complex:
    below = 1 - q + q * turn
    return q * turn * below.conjugate() * (1 / (below.real * below.real + below.imag * below.imag))


@inner
def _several_events(eta: Array, events: Array, count: float, chances: Array, unconditional: Array) -> float:
    shift, angles = _centre(eta, count, unconditional), angles_for(len(eta), count)
    value, total = 0.0, 0.0
    for i in range(len(eta)):
        against = (eta[i] + shift) * (1 - 2 * events[i])
        value -= max(against, 0.0) + log1p(exp(-abs(against)))
        chances[i] = 0.0
    for k in range(angles // 2 + 1):
        turn, weight = _node(unconditional, count, k, angles)
        total += weight.real
        for i in range(len(eta)):
            chances[i] += (weight * _ratio(unconditional[i], turn)).real
    for i in range(len(eta)):
        chances[i] *= 1 / total
    return value - log(total)


class SetArrays(NamedTuple):
    """What conditioning reads and writes. Set s is the rows from `starts[s]` up to `starts[s + 1]`."""

    starts: Array
    counts: Array  # of each set's events
    weights: Array  # of each set
    events: Array
    eta: Array
    chances: Array
    unconditional: Array  # in sets of several events, the chances of independent rows that have about that total
    logliks: Array  # of each set


@inner
def condition(sets: SetArrays) -> float:
    """Fill in the chances and each set's log-likelihood, and return the weighted total of those."""
    total, eta, events, chances = 0.0, sets.eta, sets.events, sets.chances
    for s in range(len(sets.counts)):
        a, b, count, value = sets.starts[s], sets.starts[s + 1], sets.counts[s], 0.0
        if count == 0 or count == b - a:
            for i in range(a, b):
                chances[i] = events[i]
        elif count == 1:
            value = _one_event(eta[a:b], events[a:b], chances[a:b])
        else:
            value = _several_events(eta[a:b], events[a:b], count, chances[a:b], sets.unconditional[a:b])
        sets.logliks[s] = value
        total += sets.weights[s] * value
    return total


@entry
def conditional_loglik(sets: SetArrays) -> float:
    """`condition`, for a caller in Python."""
    return condition(sets)


@entry
def count_vectors(sizes: Array, counts: Array, vectors: Array) -> None:
    """How many vectors `covariance_parts` writes for each of these sets, which all have several events."""
    for s in range(len(sizes)):
        vectors[s] = angles_for(sizes[s], counts[s]) + 1


@entry
def covariance_parts(
    firsts: Array, sizes: Array, counts: Array, chances: Array, unconditional: Array, diagonal: Array, vectors: Array
) -> None:
    """For sets of several events, the covariance as diag(diagonal) + Σ (a a' - b b').

    `vectors` gets a, b, a, b and so on, set after set, each as long as its set.
    """
    at = 0
    for s in range(len(firsts)):
        first, size, angles = firsts[s], sizes[s], angles_for(sizes[s], counts[s])
        q, total = unconditional[first : first + size], 0.0
        for k in range(angles // 2 + 1):
            total += _node(q, counts[s], k, angles)[1].real
        for i in range(size):
            diagonal[first + i] = 0.0
        for k in range(angles // 2 + 1):
            turn, weight = _node(q, counts[s], k, angles)
            weight *= 1 / total
            root = cmath.sqrt(weight)
            for i in range(size):
                ratio = _ratio(q[i], turn)
                diagonal[first + i] += (weight * ratio * (1 - ratio)).real
                part = root * (ratio - chances[first + i])
                vectors[at + i], vectors[at + size + i] = part.real, part.imag
            at += 2 * size
