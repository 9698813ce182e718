"""Terms such as `equal(0 + x + z | group)`: effects that vary by group, with a covariance of a stated form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from linkfit.errors import FormulaError, listing
from linkfit.formula.functions import STRUCTURES
from linkfit.terms.grouping import Grouping
from linkfit.terms.penalty import Correlation, Penalty, Spread


@dataclass(frozen=True, eq=False)
class StructuredPenalty(Penalty):
    """A subclass becomes a function of formulas, `function(effects | group)`. It states Λ in `loadings`."""

    function: ClassVar[str]

    effects: tuple[str, ...]  # their names; Λ has a row and a column for each

    def __init_subclass__(cls, **options: Any):
        super().__init_subclass__(**options)
        STRUCTURES[cls.function] = cls

    @classmethod
    def declare(cls, label: str, effects: Sequence[str]) -> tuple[Spread | Correlation, ...]:
        """The parameters, named for a label such as "school: equal"."""
        return (Spread(f"sd({label})"),)


def with_structure(grouping: Grouping, function: str) -> Grouping:
    """The same effects under the penalty that formulas know as this function."""
    kind: type[StructuredPenalty] = STRUCTURES[function]
    parameters = kind.declare(f"{grouping.factor}: {function}", grouping.effects)
    penalty, name = kind(parameters, grouping.effects), f"{function}({grouping.factor})"
    if (rows := len(penalty.root(np.zeros(penalty.size)))) != len(grouping.effects):
        raise FormulaError(
            f"{function}() gives a covariance of {rows} effects, but those of {grouping.factor!r} are "
            f"{listing(grouping.effects)}. To leave out the intercept, begin with '0 +'."
        )
    return replace(grouping, name=name, penalty=penalty)
