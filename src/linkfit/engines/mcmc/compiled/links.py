"""Standardize linked effects by what the rows say of them, as a Kalman filter and its simulation smoother do.

A level's rows give the normal likelihood exp(h b - G b² / 2). Going from the last levels to the first, each passes
on to its parent all that is known from it onward, as exp(k u - J u² / 2). Then each u is drawn, as a function of its
ε, from its distribution given its parent. Both functions work on one array, whose rows are named below.
"""

import math

from linkfit.numerics.compiled.jit import codes_at, floats_at, inner

# What `standardize` reads, what it writes, and then the slopes that `pull_back` reads and writes.
EPSILON, SHIFT, PRECISION, ROOT, CARRIED, NOISE = range(6)
_J, _K, _U, EFFECT, DENSITY = range(6, 11)
BY_EFFECT, BY_EPSILON, BY_SHIFT, BY_ROOT, BY_CARRIED, BY_NOISE, _BY_J, _BY_K, _BY_U, _BY_SHRINK = range(11, 21)
ROWS = 21


@inner
def standardize(memory: int, links: int, n: int) -> None:
    """From ε to the effects and the log density of ε. `links` holds the n levels in order, then their parents."""
    x, at = floats_at(memory), codes_at(links)
    for i in range(n):
        x[_J * n + i] = x[ROOT * n + i] ** 2 * x[PRECISION * n + i]
        x[_K * n + i], x[_U * n + i] = x[ROOT * n + i] * x[SHIFT * n + i], 0.0
    for step in range(n - 1, -1, -1):
        i = at[step]
        parent, c = at[n + i], x[CARRIED * n + i]
        shrink = 1 / (1 + x[NOISE * n + i] ** 2 * x[_J * n + i])
        x[_J * n + parent] += c * c * shrink * x[_J * n + i]
        x[_K * n + parent] += c * shrink * x[_K * n + i]
    for step in range(n):
        i = at[step]
        s, j, mean = x[NOISE * n + i], x[_J * n + i], x[CARRIED * n + i] * x[_U * n + at[n + i]]
        shrink = 1 / (1 + s * s * j)
        innovation = s * shrink * (x[_K * n + i] - j * mean) + x[EPSILON * n + i] * math.sqrt(shrink)
        x[_U * n + i] = mean + s * innovation
        x[EFFECT * n + i] = x[ROOT * n + i] * x[_U * n + i]
        x[DENSITY * n + i] = 0.5 * (math.log(shrink) - innovation * innovation)


@inner
def pull_back(memory: int, links: int, n: int) -> None:
    """The gradient of the log density plus a function of the effects: `standardize`, step by step in reverse."""
    x, at = floats_at(memory), codes_at(links)
    for i in range(n):
        x[_BY_U * n + i] = x[ROOT * n + i] * x[BY_EFFECT * n + i]
    for step in range(n - 1, -1, -1):
        i = at[step]
        parent, c, s, j = at[n + i], x[CARRIED * n + i], x[NOISE * n + i], x[_J * n + i]
        mean, shrink, by_u = c * x[_U * n + parent], 1 / (1 + s * s * j), x[_BY_U * n + i]
        surprise, scaled = x[_K * n + i] - j * mean, x[EPSILON * n + i] * math.sqrt(shrink)
        innovation = s * shrink * surprise + scaled
        by_innovation = s * by_u - innovation
        by_k = by_innovation * s * shrink
        x[BY_EPSILON * n + i] = by_innovation * math.sqrt(shrink)
        x[_BY_U * n + parent] += c * (by_u - by_k * j)
        x[BY_CARRIED * n + i] = x[_U * n + parent] * (by_u - by_k * j)
        x[BY_NOISE * n + i] = by_u * innovation + by_innovation * shrink * surprise
        x[_BY_K * n + i], x[_BY_J * n + i] = by_k, -by_k * mean
        x[_BY_SHRINK * n + i] = by_innovation * s * surprise + 0.5 * (by_innovation * scaled + 1) / shrink
    for step in range(n):
        i = at[step]
        parent, c, s, j, k = at[n + i], x[CARRIED * n + i], x[NOISE * n + i], x[_J * n + i], x[_K * n + i]
        shrink, from_j, from_k = 1 / (1 + s * s * j), x[_BY_J * n + parent], x[_BY_K * n + parent]
        by_product = -shrink * shrink * (x[_BY_SHRINK * n + i] + c * (c * j * from_j + k * from_k))
        x[BY_CARRIED * n + i] += shrink * (2 * c * j * from_j + k * from_k)
        x[BY_NOISE * n + i] += 2 * s * j * by_product
        x[_BY_J * n + i] += c * c * shrink * from_j + s * s * by_product
        x[_BY_K * n + i] += c * shrink * from_k
        root, by_j, by_k = x[ROOT * n + i], x[_BY_J * n + i], x[_BY_K * n + i]
        x[BY_SHIFT * n + i] = root * by_k
        through_rows = 2 * root * x[PRECISION * n + i] * by_j + x[SHIFT * n + i] * by_k
        x[BY_ROOT * n + i] = x[BY_EFFECT * n + i] * x[_U * n + i] + through_rows
