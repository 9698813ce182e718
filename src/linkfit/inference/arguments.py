"""Checks of the counts and seeds that many verbs take."""

from typing import Any

import numpy as np

from linkfit import limits
from linkfit.errors import OptionError


def check_count(option: str, count: object, each: int = 1, least: int = 1) -> None:
    """Refuse a bad number of draws, or more than fit in memory when each holds this many numbers."""
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < least:
        raise OptionError(f"{option} must be a whole number of at least {least}, not {count!r}.")
    if int(count) * each > limits.DRAWN_NUMBERS:
        raise OptionError(
            f"{option}={count:,} would hold {int(count) * each:,} numbers, and the limit is {limits.DRAWN_NUMBERS:,}. "
            f"Ask for at most {limits.DRAWN_NUMBERS // each:,}."
        )


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise OptionError(f"seed must be a whole number of 0 or more, not {seed!r}.") from None
