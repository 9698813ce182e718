"""The parameters of a row's distribution. A model gives each one a linear predictor."""

import math
from dataclasses import dataclass
from typing import Literal

from linkfit.data.columns import Label
from linkfit.families.links import LINKS, Link

# The logarithm at which a parameter such as theta stands for infinity, to the last digit.
INFINITE = math.log(1e18)


@dataclass(frozen=True)
class Parameter:
    """A parameter such as sigma or theta. Without a `formula`, its predictor is the same in every row.

    `kind` picks the default prior of such a constant: a "scale" has the outcome's units, a "shape" has none,
    "tails" are degrees of freedom, a "real" can be negative, and a "coefficient" is reported among the coefficients.
    """

    name: Label
    kind: Literal["scale", "shape", "tails", "real", "coefficient"] = "shape"
    limit: str = ""  # the family that the model becomes at one end of the range, if the maximum may lie there
    is_dispersion: bool = False  # a single-level fit leaves it out of the search, as R's glm does
    weak: str = ""  # advice, if a flat likelihood in it must be refused
    vanishing: str = ""  # advice, if the search runs toward a value of 0
    limit_side: Literal[1, -1] = 1  # whether the predictor rises or falls toward the `limit`
    link: Link = LINKS["log"]
    formula: str | None = None
    has_intercept: bool = True  # False where other parameters already set its level

    @property
    def is_constant(self) -> bool:
        return self.formula is None

    @property
    def role(self) -> str:  # TEMPORARY
        return {Location: "mean", Cutpoint: "cutpoint"}.get(type(self), "side")

    @property
    def label(self) -> Label:  # TEMPORARY
        return self.name


@dataclass(frozen=True)
class Location(Parameter):
    """A parameter that follows the main formula. If it has a name, its coefficients are pairs that start with it."""

    name: Label = None

    @property
    def is_constant(self) -> bool:
        return False


class Cutpoint(Parameter):
    """The border between two ordered categories. Its predictor is minus the cutpoint, plus any non-parallel terms."""

    @property
    def is_constant(self) -> bool:
        return False
