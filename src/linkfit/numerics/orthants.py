"""The multivariate normal distribution function, as a deterministic integral that can be traced.

By Plackett's identity, its derivative in a covariance is a bivariate density times a distribution function
of two fewer variables. That gives exact derivatives, and integrating it from independence gives the value.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from linkfit.numerics.covariances import TracedMatrix
from linkfit.numerics.expressions import Value, product, sqrt, total, with_partials
from linkfit.numerics.special import ndtr, normal_density

_POINTS = {2: 24, 3: 20, 4: 14, 5: 12}  # by dimension; the cost multiplies with every two


def normal_cdf(limits: Sequence[Value], covariance: TracedMatrix, points: int = 0) -> Value:
    """P(X < limits) for X normal with mean 0."""
    size = len(limits)
    if size <= 1:
        return ndtr(limits[0] * (1 / sqrt(covariance[0][0]))) if size else 1.0
    points = points or _POINTS[size]
    pairs = list(combinations(range(size), 2))
    # Nodes crowd toward the end of the path, where a high correlation makes the integrand steep.
    nodes, weights = np.polynomial.legendre.leggauss(points)
    angles = math.pi / 4 * (nodes + 1)
    parts = [product([normal_cdf([limits[a]], [[covariance[a][a]]]) for a in range(size)])]
    for share, weight in zip(np.sin(angles), weights * np.cos(angles) * math.pi / 4, strict=True):
        path = [[value if a == b else share * value for b, value in enumerate(row)] for a, row in enumerate(covariance)]
        parts += [weight * covariance[a][b] * _edge(limits, path, (b, a), points) for a, b in pairs]

    def partials(*_: Value) -> list[Value]:
        first = [_edge(limits, covariance, (a,), points) for a in range(size)]
        second = {(a, b): _edge(limits, covariance, (b, a), points) for a, b in pairs}
        # Rescaling one variable changes nothing, which fixes the derivative in its variance.
        crossed = [total([covariance[a][b] * second[a, b] for a, b in pairs if c in (a, b)]) for c in range(size)]
        by_variance = [-0.5 * (limits[c] * first[c] + crossed[c]) / covariance[c][c] for c in range(size)]
        return [*first, *by_variance, *second.values()]

    arguments = [*limits, *(covariance[a][a] for a in range(size)), *(covariance[a][b] for a, b in pairs)]
    return with_partials(total(parts), arguments, partials)


def _edge(limits: Sequence[Value], covariance: TracedMatrix, pinned: Sequence[int], points: int) -> Value:
    """The density of some variables (last first) at their limits, times the chance that the rest are below theirs."""
    if not pinned:
        return normal_cdf(limits, covariance, points)
    c = pinned[0]
    others = [a for a in range(len(limits)) if a != c]
    precision = 1 / sqrt(covariance[c][c])
    z, loads = limits[c] * precision, {a: covariance[a][c] * precision for a in others}
    given = [[covariance[a][b] - loads[a] * loads[b] for b in others] for a in others]
    return normal_density(z) * precision * _edge([limits[a] - loads[a] * z for a in others], given, pinned[1:], points)
