"""The terms of a review's model, and its rows.

The bivariate model has two rows of counts for each study, with the effect coded -½ in the control arm and +½ in the
treated. A single arm has one row of counts. The normal model has one row, an estimate with its precision.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.partitions import Whole
from linkfit.data.table import Table
from linkfit.errors import DataError
from linkfit.families.counts import Poisson
from linkfit.families.proportions import Binomial
from linkfit.families.reported import KnownVariance
from linkfit.formula.syntax import Node, name_node
from linkfit.formula.terms import Bar, Formula, Term, Terms, term_name
from linkfit.meta.measures import BINOMIAL, POISSON
from linkfit.meta.plan import AnalysisPlan
from linkfit.meta.studies import Studies
from linkfit.model.model import Model
from linkfit.model.omissions import Omissions
from linkfit.model.parameter_table import ParameterTable
from linkfit.model.problem import Problem
from linkfit.model.specification import Roles, Specification
from linkfit.numerics.types import Array

_OTHERS = Node("chain", ("-",), (name_node("total"), name_node("events")), "total - events")
_SMALLEST_VARIANCE = 1e-6  # as a share of the median
_ESTIMATES = ("estimate", "precision")
# For the parts of an arm, or for None in the normal model: the columns that hold them, the outcome, family and roles.
_LIKELIHOODS: dict[Any, tuple[tuple[str, ...], Node, type, Roles]] = {
    BINOMIAL: (
        BINOMIAL,
        Node("call", "cbind", (name_node("events"), _OTHERS), "cbind(events, total - events)"),
        Binomial,
        Roles(),
    ),
    POISSON: (("events", "time_at_risk"), name_node("events"), Poisson, Roles(exposure="time_at_risk")),
    None: (_ESTIMATES, name_node("estimate"), KnownVariance, Roles(weights="precision")),
}


def varying_effects(effects: Sequence[str], group: str, *spread_names: str) -> Bar:
    """A term in which the coefficients of these columns vary, together, between the levels of a factor."""
    return Bar(
        Terms(False, tuple((effect,) for effect in effects)), (group,), correlated=True, spread_names=spread_names
    )


def specification_of(
    counts: tuple[str, ...] | None, fixed: Sequence[Term], bars: Sequence[Bar], computed: Mapping[str, Node] = {}
) -> Specification:
    """A model of arms with these parts, or of estimates. A variable is a column, unless `computed` has its name."""
    _, outcome, family, roles = _LIKELIHOODS[counts]
    every = [*fixed, *(term for bar in bars for term in bar.effects.terms)]
    variables = {name: computed.get(name) or name_node(name) for term in every for name in term}
    groups = {name: name_node(name) for bar in bars for name in bar.group}
    shown = [f"(0 + {' + '.join(map(term_name, bar.effects.terms))} | {term_name(bar.group)})" for bar in bars]
    text = f"{outcome.text} ~ {' + '.join(['0', *map(term_name, fixed), *shown])}"
    columns = dict.fromkeys(name for node in (outcome, *variables.values(), *groups.values()) for name in node.names())
    formula = Formula(text, outcome, Terms(False, tuple(fixed)), tuple(bars), (), variables, groups, tuple(columns))
    return Specification(formula, {}, family(), roles)


def outcome_columns(counts: tuple[str, ...] | None, first: Array, second: Array) -> dict[str, Array]:
    """The columns that `specification_of` expects: of events and sizes, or of estimates and variances."""
    return dict(zip(_LIKELIHOODS[counts][0], (first, second if counts else 1 / second), strict=True))


def floored_variances(variances: Array) -> Array:
    """For the multilevel engine, which would lose its digits to an error that was made tiny to stand for 0."""
    return np.maximum(variances, _SMALLEST_VARIANCE * np.median(variances))


def as_table(columns: Mapping[str, Any], index: pd.Index) -> Table:
    return Table({name: pd.Series(values, index, name=name) for name, values in columns.items()}, index)


def as_problem(spec: Specification, table: Table, omitted: Omissions) -> Problem:
    """The model with the rows that were made for it, and with what was left out of the user's own."""
    problem = Problem.read(spec, Whole(table))
    return replace(problem, data_summary=replace(problem.data_summary, omitted=omitted))


def review_specification(plan: AnalysisPlan, shapes: Mapping[str, Any]) -> Specification:
    """`shapes` has the levels of each moderator that is known to be a factor."""
    parts = ["level", "effect"] if plan.is_bivariate else ["effect"]
    moderating = list(plan.moderators.fixed.terms) if plan.moderators else []
    has_mean = plan.moderators is None or plan.moderators.fixed.intercept
    if not has_mean:  # the first term takes the place of the mean, with a coefficient for every level
        moderating.sort(key=lambda term: len(term) > 1 or isinstance(shapes.get(term[0], 0), int))
    fixed: list[Term] = [(f"mean_{part}",) for part in parts if has_mean or part == "level"]
    fixed += [(f"mean_{part}", *term) for part in parts for term in moderating]
    bars = [varying_effects(["effect"], "cluster", "sd_cluster")] if plan.cluster else []
    spreads = ["sd_level", "sd_effect", "correlation"] if plan.is_bivariate else ["sd_effect"]
    bars.append(varying_effects(parts, "study", *spreads))
    computed = plan.moderators.variables if plan.moderators else {}
    return specification_of(plan.measure.parts if plan.is_exact else None, sorted(fixed, key=len), bars, computed)


def moderator_numbers(table: ParameterTable) -> Array:
    """The numbers of the coefficients that moderate the effect, as `review_specification` lays them out."""
    blocks = [block for block in table.blocks if block.term.term[0] == "mean_effect" and block.term.term[1:]]
    return np.flatnonzero(table.mask(blocks))


def review_problem(studies: Studies, plan: AnalysisPlan, omitted: Omissions) -> Problem:
    """The model with its rows."""
    studies = modelled_studies(studies, plan)
    copies, arms = 2 if plan.is_bivariate else 1, studies.arms
    if plan.is_exact and arms is not None:
        columns = outcome_columns(plan.measure.parts, arms[:, 0].ravel(), arms[:, 1].ravel())
    else:
        variances = studies.variances if plan.is_classical else floored_variances(studies.variances)
        columns = outcome_columns(None, studies.effects, variances)
    sides = np.repeat([-0.5, 0.5], len(studies)) if plan.is_bivariate else np.ones(len(studies))
    columns |= {"mean_effect": sides, "effect": sides}
    if plan.is_bivariate:
        columns |= dict.fromkeys(["mean_level", "level"], np.ones(len(sides)))
    rows = study_table(studies).take(np.tile(np.arange(len(studies)), copies))
    reserved = {*columns, "study", "cluster"} if plan.cluster else {*columns, "study"}
    if taken := [name for name in studies.moderators if name in reserved]:
        raise DataError(f"A moderator cannot be called {taken[0]!r}, which the model uses itself. Rename the column.")
    table = Table({**rows.series, **as_table(columns, rows.index).series}, rows.index, locate=rows.locate)
    problem = as_problem(review_specification(plan, {}), table, omitted)
    if plan.moderators is None or plan.moderators.fixed.intercept:
        return problem
    return as_problem(review_specification(plan, problem.model.shapes), table, omitted)


def modelled_studies(studies: Studies, plan: AnalysisPlan) -> Studies:
    """The studies that the model has rows for. Only the exact one has any use for a study with no effect."""
    return studies if plan.is_exact else studies.with_effects()


def study_table(studies: Studies) -> Table:
    """A row for each study, with its name, its cluster and its moderators."""
    names = studies.names
    columns = {"study": pd.Categorical.from_codes(np.arange(len(names)), names)}
    if "cluster" in studies.frame:
        columns["cluster"] = studies.frame["cluster"].array
    series = {**as_table(columns, studies.frame.index).series, **studies.moderators}
    return Table(series, studies.frame.index, locate=partial(_study_at, names))


def _study_at(names: pd.Index, position: int) -> str:
    return f"study {names.tolist()[position]!r}"


def coded_for(model: Model, part: str, table: Table) -> Table:
    """Studies, coded so that the model's linear predictor is their "level" or their "effect"."""
    parts = model.groupings[-1].effects
    columns = {name: float(each == part) for each in parts for name in (each, f"mean_{each}")}
    if exposure := model.spec.roles.exposure:
        columns[exposure] = 1.0
    return Table({**table.series, **as_table(columns, table.index).series}, table.index, locate=table.locate)


def coefficient_weights(model: Model, part: str, table: Table) -> Array:
    """(coefficients, rows): what each coefficient adds to a study's level or effect. NaN for an incomplete row."""
    rows = model.rows(coded_for(model, part, table), outcome=False, groups=False)
    design, positions = model.design(rows), model.parameter_table.positions
    weights = np.full((len(positions), table.rows), np.nan)
    for number, position in enumerate(positions):
        unit = 1.0 * (np.arange(design.size) == position)
        weights[number, slice(None) if rows.kept is None else rows.kept] = design.predictors(unit)[0]
    return weights
