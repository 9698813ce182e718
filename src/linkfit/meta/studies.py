"""A table of studies, as the rows of a multilevel model.

The bivariate model has two binomial rows for each study, with the effect coded -½ in the control arm and +½
in the treated. The normal model has one row, an estimate with its precision.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.columns import Factor
from linkfit.data.partitions import Whole
from linkfit.data.sources import Source
from linkfit.data.table import Table, check_columns
from linkfit.errors import DataError, FormulaError, OptionError
from linkfit.families.outcome import Outcome, require
from linkfit.families.proportions import Binomial
from linkfit.families.reported import Reported
from linkfit.formula.evaluation import Evaluator
from linkfit.formula.syntax import name_node
from linkfit.formula.terms import read_formula
from linkfit.model.problem import Problem
from linkfit.model.rows import Omissions
from linkfit.model.specification import Roles, Specification
from linkfit.numerics.types import Array

_OWN_COLUMNS = ("study", "events", "total", "estimate", "precision", "mean_level", "mean_effect", "level", "effect")


class Columns(NamedTuple):
    """The user's names for the parts of the table."""

    control: Sequence[str] | None
    treated: Sequence[str] | None
    estimate: str | None
    se: str | None
    study: str | None

    def numeric(self, bivariate: bool) -> list[str]:
        if self.estimate is None and self.se is None:
            for option, arm in (("control", self.control), ("treated", self.treated)):
                if arm is None or isinstance(arm, str) or len(arm) != 2:
                    raise OptionError(f"{option}= takes two column names, (events, total), not {arm!r}.")
            return [*self.control, *self.treated]  # type: ignore[misc]
        if self.estimate is None or self.se is None or self.control or self.treated:
            raise OptionError("Give either control= and treated=, or estimate= and se=.")
        if bivariate:
            raise OptionError(
                "The bivariate model needs each arm's counts. For ready-made effects, use model='normal'."
            )
        return [self.estimate, self.se]


@dataclass(frozen=True)
class Studies:
    """What a meta-analysis knows beyond its multilevel model."""

    bivariate: bool
    from_counts: bool  # the effects are log odds ratios
    corrected: int  # studies that had 0.5 added to their cells for the normal approximation
    typical_variance: float  # of a study's estimate, by Higgins and Thompson's formula, for I²
    moderators: tuple[str, ...]  # their columns

    def i_squared(self, sd_effect: Array) -> Array:
        """The share of a typical study's variance that lies between studies."""
        return sd_effect**2 / (sd_effect**2 + self.typical_variance)


def read_studies(source: Source, columns: Columns, moderators: str | None, bivariate: bool) -> tuple[Problem, Studies]:
    """The problem's omissions count whole studies."""
    numeric = columns.numeric(bivariate)
    given = numeric if columns.study is None else [*numeric, columns.study]
    check_columns(given, source.columns)
    extra = _moderator_columns(moderators, source, given)
    table = source.table(list(dict.fromkeys([*given, *extra])))
    labels = table.factor(columns.study) if columns.study else Factor(np.arange(table.rows), range(1, table.rows + 1))
    table, labels, omitted = _complete(table, labels)
    values = [Evaluator(table, {}).numbers(name_node(name)) for name in numeric]
    for name, column in zip(numeric, values, strict=True):
        require(np.isfinite(column), column, table.locate, f"{name!r} must be a finite number")
    if len(values) == 4:
        events, totals = _checked_arms(table, dict(zip(numeric, values, strict=True)), numeric)
        estimates, variances, corrected = log_odds_ratios(events, totals)
    else:
        require(values[1] > 0, values[1], table.locate, f"The standard errors {numeric[1]!r} must be above 0")
        estimates, variances, corrected = values[0], values[1] ** 2, 0
    arms = 2 if bivariate else 1
    long = table.take(np.tile(np.arange(table.rows), arms))
    own = {
        "study": pd.Categorical.from_codes(
            np.tile(np.arange(table.rows), arms), [labels.levels[c] for c in labels.codes]
        )
    }
    ones = np.ones(long.rows)
    if bivariate:
        sides = np.repeat([-0.5, 0.5], table.rows)
        own |= {"events": events.ravel(), "total": totals.ravel(), "mean_level": ones, "level": ones}
        own |= {"mean_effect": sides, "effect": sides}
        outcome, means, effects = "cbind(events, total - events)", ["mean_level", "mean_effect"], "level + effect"
    else:
        own |= {"estimate": estimates, "precision": 1 / variances, "mean_effect": ones, "effect": ones}
        outcome, means, effects = "estimate", ["mean_effect"], "effect"
    terms = [*means, *(f"{mean}:({moderators.strip(' ~')})" for mean in means if moderators and extra)]
    series = {name: long.series[name] for name in extra} | {name: pd.Series(v, long.index) for name, v in own.items()}
    family, roles = (Binomial(), Roles()) if bivariate else (Reported(), Roles(weights="precision"))
    spec = Specification.read(
        f"{outcome} ~ 0 + {' + '.join(terms)} + (0 + {effects} | study)", family, roles, list(series)
    )
    weights = 1 / variances
    typical = (table.rows - 1) * weights.sum() / (weights.sum() ** 2 - weights @ weights)
    studies = Studies(bivariate, len(values) == 4, 0 if bivariate else corrected, float(typical), tuple(extra))
    problem = Problem.read(spec, Whole(Table(series, long.index, locate=long.locate)))
    return replace(problem, census=replace(problem.census, omitted=omitted)), studies


def _moderator_columns(moderators: str | None, source: Source, reserved: Sequence[str]) -> list[str]:
    if moderators is None:
        return []
    formula = read_formula(moderators, source.columns, reserved, sides=1)
    if formula.bars or formula.offsets or not formula.fixed.intercept or "." in moderators.split():
        raise FormulaError(f"moderators= takes plain terms, such as 'dose + region', not {moderators!r}.")
    if taken := [name for name in formula.predictor_columns if name in _OWN_COLUMNS]:
        raise DataError(f"A moderator cannot be called {taken[0]!r}, which the model uses itself. Rename the column.")
    return list(formula.predictor_columns)


def _complete(table: Table, labels: Factor) -> tuple[Table, Factor, Omissions]:
    """Leave out whole studies, since one arm alone says nothing of the effect."""
    omitted = Omissions()
    if (incomplete := omitted.count_missing(table, list(table.series))) is not None:
        kept = np.flatnonzero(~incomplete)
        table, labels = table.take(kept), labels[kept]
    if table.rows < 2:
        raise DataError(
            f"A meta-analysis needs at least two studies with no missing value, and there are {table.rows}."
        )
    if (repeated := pd.Series(labels.codes).duplicated()).any():
        row = int(repeated.argmax())
        raise DataError(
            f"The study {labels.levels[labels.codes[row]]!r} occurs again in {table.locate(row)}. "
            "Give each study one row and its own name."
        )
    return table, labels, omitted


def _checked_arms(table: Table, columns: dict[str, Array], names: Sequence[str]) -> tuple[Array, Array]:
    """Events and totals, each as (control and treated, studies)."""
    counts = np.array([Outcome(name, {name: columns[name]}, None, None, table.locate).counts(name) for name in names])
    for events, total, arm in zip(counts[0::2], counts[1::2], (names[:2], names[2:]), strict=True):
        check = partial(require, locate=table.locate)
        check(total > 0, total, rule=f"{arm[1]!r} must be at least 1")
        check(events <= total, events, rule=f"{arm[0]!r} cannot exceed {arm[1]!r}", advice="An arm is (events, total).")
    return counts[0::2], counts[1::2]


def empirical_logits(events: Array, totals: Array) -> tuple[Array, Array, int]:
    """Each arm's log odds and their variance, with 0.5 added to all four cells of a study that has an empty one."""
    empty = ((events == 0) | (events == totals)).any(axis=0)
    cases, others = events + 0.5 * empty, totals - events + 0.5 * empty
    return np.log(cases / others), 1 / cases + 1 / others, int(empty.sum())


def log_odds_ratios(events: Array, totals: Array) -> tuple[Array, Array, int]:
    logits, variances, corrected = empirical_logits(events, totals)
    return logits[1] - logits[0], variances.sum(axis=0), corrected


def arms_of(problem: Problem) -> tuple[Array, Array]:
    """A bivariate problem's events and totals, each as (control and treated, studies)."""
    events, others = (np.reshape(column, (2, -1)) for column in problem.raw.part.outcome)
    return events, events + others


def raw_estimates(problem: Problem, studies: Studies) -> pd.DataFrame:
    """What each study says alone: `effect` and its `se`, and in the bivariate model `level`."""
    index = pd.Index(problem.model.groupings[0].levels, name="study")
    if not studies.bivariate:
        estimates, precisions, _ = next(iter(problem.raw)).data
        return pd.DataFrame({"effect": estimates, "se": 1 / np.sqrt(precisions)}, index)
    logits, variances, _ = empirical_logits(*arms_of(problem))
    return pd.DataFrame(
        {"effect": logits[1] - logits[0], "se": np.sqrt(variances.sum(axis=0)), "level": logits.mean(axis=0)}, index
    )
