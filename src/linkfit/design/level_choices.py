"""Sets that each choose one level of a factor: the case of `design.sets` that races and ballots make."""

from typing import NamedTuple

import numpy as np

from linkfit import limits
from linkfit.linalg.information import Dense
from linkfit.numerics.types import Array

WIDEST_LEAD = 300.0  # between two levels' coefficients; beyond it, a squared strength could overflow


class LevelChoices(NamedTuple):
    """Set s has the `levels` from `starts[s]` up to `starts[s + 1]`."""

    starts: Array
    weights: Array
    levels: Array
    chosen: Array  # for each level, the weight of the sets that chose it

    def expansion(self, coefficients: Array, with_information: bool) -> tuple[float, Array, Dense | None]:
        """The log-likelihood, its gradient and, if it is wanted, its information."""
        from linkfit.design.compiled.choices import choice_information, expect_choices

        centred, size = coefficients - np.median(coefficients), len(coefficients)
        strengths, shares = np.exp(centred), np.zeros(size)
        sets = (self.starts, self.weights, self.levels, strengths, np.empty(len(self.weights)))
        value = self.chosen @ centred - expect_choices(*sets, shares)
        slopes = self.chosen - strengths * shares
        if not with_information:
            return value, slopes, None
        limits.check_dense(size)
        choice_information(*sets, information := np.zeros((size, size)))
        return value, slopes, Dense(information)
