"""The parameters of a row's distribution. A model gives each one a linear predictor."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from linkfit.data.labels import Label
from linkfit.families.links import LINKS, Link

# The logarithm at which a parameter such as theta stands for infinity, to the last digit.
INFINITE = math.log(1e18)


class Limit(NamedTuple):
    """An end of a parameter's range at which the model becomes a simpler one, so that the maximum may lie there."""

    side: Literal[1, -1]  # whether the predictor rises or falls toward it
    family: str
    finding: str  # what it says of the data


@dataclass(frozen=True)
class Parameter:
    """A parameter such as sigma or theta. Without a `formula`, its predictor is the same in every row.

    `kind` picks the default prior of such a constant: a "scale" has the outcome's units, a "shape" has none,
    "tails" are degrees of freedom, a "power" lies between 1 and 2, a "real" can be negative, and a "coefficient" is
    reported among the coefficients.
    """

    name: Label
    kind: Literal["scale", "shape", "tails", "power", "real", "coefficient"] = "shape"
    limits: tuple[Limit, ...] = ()
    is_dispersion: bool = False  # a single-level fit leaves it out of the search, as R's glm does
    weak: str = ""  # advice, if a flat likelihood in it must be refused
    vanishing: str = ""  # advice, if the search runs toward a value of 0
    link: Link = LINKS["log"]
    formula: str | None = None
    has_intercept: bool = True  # False where other parameters already set its level

    @property
    def is_constant(self) -> bool:
        return self.formula is None

    def limit_at(self, predictor: float) -> Limit | None:
        """The limit that this value of the predictor stands for, if any."""
        return next((limit for limit in self.limits if predictor == limit.side * INFINITE), None)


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
