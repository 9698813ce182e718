"""The tables of the Poisson form, in which each category of each row is a row of its own."""

import numpy as np
import pandas as pd

from linkfit.families.categories import Categorical
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array


def long_table(problem: Problem) -> pd.DataFrame:
    family, spec = problem.family, problem.model.spec
    assert isinstance(family, Categorical)
    wide = pd.concat([rows.used_table().frame() for rows in problem.rows])
    wide = wide[[name for name in spec.columns() if name not in spec.formula.outcome_columns]]
    counts = np.concatenate([np.column_stack(family.counts(batch.outcome)) for batch in problem.raw])
    return lengthened(wide, pd.DataFrame(counts.astype(int), columns=list(family.form.categories)), "row", "category")


def lengthened(wide: pd.DataFrame, counts: pd.DataFrame, unit: str, kind: str, **by_row: Array) -> pd.DataFrame:
    """A row for each cell of `counts`: its row's number as `unit`, its column as `kind`, and its `count`.

    The row's values in `by_row` and in `wide` follow.
    """
    row, column = np.divmod(np.arange(counts.size), counts.shape[1])
    long_columns = {
        unit: row,
        kind: pd.Categorical.from_codes(column, counts.columns),
        "count": counts.to_numpy().ravel(),
    }
    long_columns |= {name: values[row] for name, values in by_row.items()}
    wide = wide.rename(columns={name: f"{name}_data" for name in long_columns}).iloc[row].reset_index(drop=True)
    return pd.concat([pd.DataFrame(long_columns), wide], axis=1)
