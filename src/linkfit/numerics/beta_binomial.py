"""The beta-binomial distribution, at a cost that does not grow with the trials. SciPy's sums every count's chance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from linkfit.numerics.types import Array

_FEW_TRIALS = 40  # up to here, summing the chances is exact and no slower
_STEPS = np.linspace(-3.6, 3.6, 37)  # their sinh is the log odds of a beta variable, in standard deviations
_WEIGHTLESS = 1e-20  # a node that is left out


@dataclass(frozen=True)
class BetaBinomialDistribution:
    """Successes in `trials`, whose common chance is Beta(a, b). It has the methods of SciPy's that we use."""

    trials: Array
    a: Array
    b: Array

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        return random_state.binomial(self.trials, random_state.beta(self.a, self.b, size), size)

    def cdf(self, counts: Array | float) -> Array:
        return _at_most(np.floor(counts), self.trials, self.a, self.b)

    def sf(self, counts: Array | float) -> Array:
        return _at_most(self.trials - np.floor(counts) - 1, self.trials, self.b, self.a)


def _at_most(*given: Any) -> Array:
    """P(K ≤ k), for (k, trials, a, b)."""
    k, n, a, b = np.broadcast_arrays(*given)
    chances = np.where(np.isnan(k + a + b), np.nan, 1.0 * (k >= n))
    is_inside = (k >= 0) & (k < n) & ~np.isnan(chances)
    for method, chosen in ((_summed, is_inside & (n <= _FEW_TRIALS)), (_integrated, is_inside & (n > _FEW_TRIALS))):
        if chosen.any():
            chances[chosen] = method(k[chosen], n[chosen], a[chosen], b[chosen])
    return np.minimum(chances, 1.0)


def _summed(k: Array, n: Array, a: Array, b: Array) -> Array:
    log_chance = sum(np.where(j < n, np.log((b + j) / (a + b + j)), 0.0) for j in range(int(n.max())))
    total = np.exp(log_chance)
    for j in range(int(k.max())):
        left = np.maximum(n - j, 1)
        log_chance = log_chance + np.log(left / (j + 1)) + np.log(a + j) - np.log(b + (left - 1))
        total += np.exp(np.where(j < k, log_chance, -np.inf))
    return total


def _integrated(k: Array, n: Array, a: Array, b: Array) -> Array:
    """K ≤ k if the chance lies below the (k + 1)th of n uniform numbers, which is Beta(k + 1, n - k).

    The distribution function of the wider of these two is averaged over the narrower, on the scale of log odds.
    """
    is_chance_wider = 1 / a + 1 / b > 1 / (k + 1) + 1 / (n - k)
    p, q, wide_p, wide_q = np.where(is_chance_wider, [k + 1, n - k, a, b], [b, a, n - k, k + 1])[..., None]
    odds = np.log(p / q) + np.sqrt(1 / p + 1 / q) * np.sinh(_STEPS)
    log_density = p * scipy.special.log_expit(odds) + q * scipy.special.log_expit(-odds)
    weights = scipy.special.softmax(log_density + np.log(np.cosh(_STEPS)), axis=-1)
    below = np.zeros(weights.shape)
    matters = weights > _WEIGHTLESS
    shapes = (np.broadcast_to(shape, weights.shape)[matters] for shape in (wide_p, wide_q))
    below[matters] = scipy.special.betainc(*shapes, scipy.special.expit(odds[matters]))
    return (weights * below).sum(axis=-1)
