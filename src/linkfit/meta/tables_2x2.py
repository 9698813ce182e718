"""Common effects from the counts themselves, by Mantel and Haenszel's method and by Peto's. No zero is corrected."""

from typing import NamedTuple

import numpy as np

from linkfit.errors import FitError
from linkfit.meta.measures import Measure
from linkfit.numerics.types import Array


class CommonEffect(NamedTuple):
    """A pooled effect, its variance, and how much each study counted."""

    estimate: float
    variance: float
    weights: Array


def mantel_haenszel(measure: Measure, arms: Array) -> CommonEffect:
    """With Robins, Breslow and Greenland's variance for a ratio, and Sato's for a difference."""
    (c, n0), (a, n1) = arms  # a and c are the events with and without treatment, as in a textbook's table
    b, d, n = n1 - a, n0 - c, n0 + n1
    if measure.name == "RD":
        weights = n0 * n1 / n
        difference = ((a * n0 - c * n1) / n).sum() / weights.sum()
        p = (n1**2 * c - n0**2 * a + n0 * n1 * (n0 - n1) / 2) / n**2
        q = (a * d + c * b) / (2 * n)
        if not (variance := (difference * p.sum() + q.sum()) / weights.sum() ** 2) > 0:
            raise FitError("Each arm has no events or only events, so method='mh' has no error. Use method='common'.")
        return CommonEffect(difference, variance, weights)
    above, below = (a * d / n, b * c / n) if measure.name == "OR" else (a * n0 / n, c * n1 / n)
    r, s = above.sum(), below.sum()
    if not r or not s:
        raise FitError(
            f"Mantel and Haenszel's {measure.noun} is {'infinite' if r else '0'}, since every study has an empty cell "
            "on the same side. For a finite estimate, use method='bayes'."
        )
    if measure.name == "OR":
        p, q = (a + d) / n, (b + c) / n
        variance = (p @ above / r**2 + (p @ below + q @ above) / (r * s) + q @ below / s**2) / 2
    else:
        variance = ((n0 * n1 * (a + c) - (measure.name == "RR") * a * c * n) / n**2).sum() / (r * s)
    return CommonEffect(np.log(r / s), variance, below)


def peto_effects(arms: Array) -> tuple[Array, Array]:
    """Each study's one-step log odds ratio, (O - E) / V, and its variance 1 / V. They are NaN where V is 0."""
    (c, n0), (a, n1) = arms
    events, n = a + c, n0 + n1
    information = events * (n - events) * n0 * n1 / (n**2 * (n - 1))
    information = np.where(information > 0, information, np.nan)
    return (a - events * n1 / n) / information, 1 / information
