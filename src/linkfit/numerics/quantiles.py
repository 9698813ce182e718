"""Quantiles of many distributions at once, from a few values of each one's distribution function."""

from collections.abc import Callable
from itertools import count

import numpy as np
import scipy

from linkfit.numerics.floats import TINY
from linkfit.numerics.types import Array

_PRECISION = 1e-9  # of a quantile, against the smaller of its size and the distribution's spread
_SMALLEST = 1e-21  # against the spread, a quantile that is as good as 0
_LAST_DIGITS = 1e-14  # a relative gap that no search can narrow
_BEND = 3.0  # of a quantile's slope, for a unit of normal score, as in the tail of a skewed distribution
_SECANT_STEPS = 10  # a search that takes more goes on by bisection


@np.errstate(all="ignore")
def quantiles(
    cdf: Callable[[Array, Array], Array],
    level: Array | float,
    start: Array,
    spread: Array | float,
    *,
    least: float = -np.inf,
    discrete: bool = False,
) -> Array:
    """For each distribution, the least value at which `cdf(values, which)` reaches the level.

    `start` is a guess, `spread` is about a standard deviation, and no value is below `least`. Normal scores are
    nearly linear in the value, so the secant method on them takes two to four steps. A guess that is not finite
    is given back as it is.
    """
    found = np.maximum(np.rint(start) if discrete else start, least)
    which = np.flatnonzero(np.isfinite(found))
    point, level, spread = (np.broadcast_to(each, found.shape)[which] for each in (found, level, spread))
    spread = np.where(np.isfinite(spread) & (spread > 0), spread, 1 + abs(point))
    low, high = np.full(len(which), least - (1 if discrete else TINY)), np.full(len(which), np.inf)
    target = scipy.special.ndtri(level)
    last_point, last_score = point, target
    for step in count():
        if not len(which):
            break
        chance = np.nan_to_num(cdf(point, which), nan=1.0).clip(0, 1)
        is_reached, score = chance >= level, scipy.special.ndtri(chance)
        low, high = np.where(is_reached, low, point), np.where(is_reached, point, high)
        found[which] = high
        scale = np.clip(abs(point), _SMALLEST * spread, spread)
        gap = np.maximum(1 if discrete else _PRECISION * scale, _LAST_DIGITS * abs(point))
        slope = (point - last_point) / (score - last_score) if step else spread
        guess = np.maximum(point + slope * (target - score), least)
        is_sound = (slope > 0) & (low - gap <= guess) & (guess <= high + gap) & np.isfinite(guess)
        # A secant's error is about its step times the one before, against the distance over which the line bends.
        error = abs(guess - point) * np.maximum(abs(point - last_point) / scale, _BEND * abs(score - last_score))
        is_found = is_sound & (guess > least) & (error < gap) & (step > 0 and not discrete)
        found[which[is_found]] = guess[is_found]
        outward = np.where(is_reached, -1, 1) * 2.0**step * np.maximum(abs(point - last_point), spread)
        cautious = np.where(np.isfinite(high - low), (low + high) / 2, point + outward)
        guess = np.where(is_sound & (step < _SECANT_STEPS), guess, cautious)
        # A step just past the answer closes the bracket.
        guess = np.clip(guess, np.where(low < least, least, low + 0.9 * gap), high - 0.9 * gap)
        guess = np.rint(guess) if discrete else guess
        is_open = (high - low > gap) & np.isfinite(guess) & ~is_found
        which, level, target, spread, low, high, last_point, last_score, point = (
            each[is_open] for each in (which, level, target, spread, low, high, point, score, guess)
        )
    return found
