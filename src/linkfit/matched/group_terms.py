"""Which group-level terms can stand beside `strata(set)`."""

import numpy as np

from linkfit.design.sets import Sets
from linkfit.errors import DataError
from linkfit.model.problem import Problem


def check_effects_vary(problem: Problem) -> None:
    """Refuse a group-level effect that is the same in all the rows of each set. It cancels, and has only its prior."""
    rows, model = problem.rows.part, problem.model
    assert rows.sets is not None
    origins = Sets.of(rows.sets.codes, np.asarray(problem.raw.part.outcome[0])).origins
    for grouping, group in zip(model.groupings, model.grouped(rows), strict=True):
        if (group.codes != group.codes[origins]).any():
            continue
        for effect, values in zip(grouping.effects, group.values, strict=True):
            if not isinstance(values, np.ndarray) or (values == values[origins]).all():
                raise DataError(
                    f"The effect {effect!r} of {grouping.name!r} is constant within each set, so strata() cancels it "
                    f"and the data say nothing of its spread. Let only slopes vary, as in (0 + x | {grouping.name})."
                )
