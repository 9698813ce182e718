"""Read each study's table as two binomial rows: the diseased who test positive, and the healthy who do not."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.sources import Source
from linkfit.engines.mcmc.assignment import AssignedPrior
from linkfit.errors import DataError
from linkfit.inference.estimators.methods import find_method
from linkfit.inference.estimators.solution import Estimator
from linkfit.meta.fitting import ResultClasses
from linkfit.meta.measures import BINOMIAL
from linkfit.meta.plan import AnalysisPlan
from linkfit.meta.priors import LOG_ODDS, with_defaults
from linkfit.meta.reading import StudyRows, label_index
from linkfit.meta.specification import as_problem, as_table, outcome_columns, specification_of, varying_effects
from linkfit.meta.synthesis import Review, fit_review
from linkfit.model.omissions import Omissions
from linkfit.model.specification import Specification
from linkfit.numerics.types import Array
from linkfit.results.sampling import draw

PARTS = ("sensitivity", "specificity")
MEANS = [f"logit_{part}" for part in PARTS]
_SPREADS = [f"sd_{part}" for part in PARTS]


def read_tables(source: Source, cells: Mapping[str, str], study: str | None) -> tuple[pd.DataFrame, Omissions]:
    """`cells` has the user's names for tp, fp, fn and tn. The frame has those four and `study`."""
    rows = StudyRows.read(source, study, list(cells.values()), [])
    rows.check_listed_once("Give each study one row, at one threshold of the test.")
    counts = {cell: rows.counts(name) for cell, name in cells.items()}
    total = np.sum(list(counts.values()), axis=0)
    rows.require(total > 0, total, "A study's four cells must hold at least one person")
    for people, (right, wrong) in (("diseased", ("tp", "fn")), ("healthy", ("tn", "fp"))):
        if not (counts[right] + counts[wrong]).any():
            raise DataError(f"No study has any {people} people: {cells[right]!r} and {cells[wrong]!r} are all 0.")
    return pd.DataFrame({"study": label_index(rows.names).array} | counts, rows.table.index), rows.omitted


def correct_and_totals(tables: pd.DataFrame) -> tuple[Array, Array]:
    """Each is (the diseased and the healthy, studies)."""
    correct = tables[["tp", "tn"]].to_numpy().T
    return correct, correct + tables[["fn", "fp"]].to_numpy().T


def accuracy_specification(count: int) -> Specification:
    """A single study has no spreads."""
    bars = [varying_effects(PARTS, "study", *_SPREADS, "correlation")] if count > 1 else []
    return specification_of(BINOMIAL, [(name,) for name in MEANS], bars)


def analyse_accuracy(tables: pd.DataFrame, plan: AnalysisPlan, omitted: Omissions, classes: ResultClasses) -> Any:
    """A fit or a posterior, from each study's four cells."""
    count, (correct, totals) = len(tables), correct_and_totals(tables)
    columns: dict[str, Any] = outcome_columns(BINOMIAL, correct.ravel(), totals.ravel())
    for part, mean, marks in zip(PARTS, MEANS, np.eye(2).repeat(count, axis=1), strict=True):
        columns |= {part: marks, mean: marks}
    columns["study"] = pd.Categorical.from_codes(np.tile(np.arange(count), 2), label_index(tables["study"].tolist()))
    problem = as_problem(accuracy_specification(count), as_table(columns, tables.index.append(tables.index)), omitted)
    arguments = {"review": Review(plan, count, math.nan), "rows": tables}
    if not plan.is_sampled:
        method = find_method(problem.model.spec, "ml", plan.quadrature if count > 1 else None)
        return fit_review(partial(classes.fit, **arguments), problem, Estimator(method))
    spreads = dict.fromkeys(_SPREADS, LOG_ODDS.spread) if count > 1 else {}
    priors = with_defaults(plan.settings.priors, spreads, dict.fromkeys(MEANS, ("Intercept", "coef")))
    defaults = [AssignedPrior(name, LOG_ODDS.mean, position) for position, name in enumerate(MEANS)]
    return draw(partial(classes.posterior, **arguments), problem, plan.settings._replace(priors=priors), defaults)
