"""A model: everything learned from the data that is needed to turn any rows into a design. It holds no rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linkfit.data.columns import Factor
from linkfit.data.labels import Label, has_separated_digits
from linkfit.data.partitions import Partitions
from linkfit.data.table import Table
from linkfit.design.design import Batch, Design
from linkfit.design.matrix import Column, Matrix
from linkfit.errors import DataError, suggestion
from linkfit.families.base import Family
from linkfit.families.categories import find_category
from linkfit.formula.evaluation import LARGEST, Variable, stated_reference
from linkfit.formula.terms import Formula, Term, term_name
from linkfit.formula.transforms import State
from linkfit.model.data_summary import DataSummary, Levels
from linkfit.model.group_terms import list_groupings
from linkfit.model.matching import in_sets
from linkfit.model.parameter_table import ParameterTable
from linkfit.model.predictors import Predictor, list_predictors
from linkfit.model.rows import Rows
from linkfit.model.smooth_terms import learn_smooths
from linkfit.model.specification import Specification
from linkfit.numerics.types import Array
from linkfit.terms.coding import Shape
from linkfit.terms.grouping import GroupColumns, Grouping
from linkfit.terms.penalty import Correlation, Spread


@dataclass(frozen=True)
class Model:
    """A family, and a predictor for each of its parameters."""

    spec: Specification
    family: Family  # settled on the outcome's form
    states: Mapping[str, State]
    shapes: Mapping[str, Shape]
    group_levels: Mapping[str, tuple[Label, ...]]
    null: bool = False  # only the intercepts and offsets are kept
    mean_sampling_weight: float = 1.0  # they are divided by it, so that their scale changes nothing

    @classmethod
    def learn(cls, spec: Specification, states: Mapping[str, State], data_summary: DataSummary) -> "Model":
        is_weighted = spec.roles.weights is not None
        outcome = data_summary.outcome_summary(spec.outcome.text, spec.outcome.calls("cbind"), is_weighted)
        shapes: dict[str, Shape] = {}
        for name, seen in data_summary.variables.items():
            shapes[name] = _reference_first(spec, name, seen) if isinstance(seen, Levels) else seen
        groups = {name: tuple(seen.used) for name, seen in data_summary.groups.items() if isinstance(seen, Levels)}
        weight = data_summary.population / data_summary.nobs
        return cls(spec, spec.family.settled(outcome), states, shapes, groups, mean_sampling_weight=weight)

    def with_smooths(self, rows: Partitions[Rows]) -> "Model":
        """The model with its smooths' knots. Unlike a transform, a smooth learns only from the rows that are fitted."""
        return replace(self, states={**self.states, **learn_smooths(self.spec.smooths, self.shapes, rows)})

    @cached_property
    def levels(self) -> dict[str, tuple[Label, ...]]:
        """The levels of each variable that is a factor, with its reference first."""
        return {name: shape for name, shape in self.shapes.items() if isinstance(shape, tuple)}

    @cached_property
    def predictors(self) -> list[Predictor]:
        return list_predictors(self.spec, self.family, self.shapes, self.states, self.null)

    @cached_property
    def parameter_table(self) -> ParameterTable:
        return ParameterTable(self.predictors)

    @cached_property
    def groupings(self) -> list[Grouping]:
        return list_groupings(self.predictors, self.shapes, self.group_levels)

    @property
    def spreads(self) -> list[Spread | Correlation]:
        """The parameters of the group-level terms' penalties, in the order of `varcomp`."""
        return [parameter for grouping in self.groupings for parameter in grouping.penalty.parameters]

    @cached_property
    def spread_only(self) -> frozenset[str]:
        """The variables and columns that are only in `dispersion=`, if that leaves the mean as it is."""
        if self.family.dispersion is None or self.family.spread_moves_mean:
            return frozenset()
        *others, spread = self.spec.formulas
        used = {column for formula in others for column in formula.predictor_columns}
        variables = {name for name, node in spread.variables.items() if used.isdisjoint(node.names())}
        return frozenset(variables | set(spread.predictor_columns) - used)

    @cached_property
    def label_columns(self) -> frozenset[str]:
        """The columns that new data must give as labels, though they may hold only numbers there."""
        factors = (node for name, node in self.spec.variables.items() if name in self.levels)
        return self.spec.label_columns.union(node.value for node in factors if node.kind == "name")

    @cached_property
    def text_columns(self) -> frozenset[str]:
        """The label columns with a level such as "1,10" or "1 000", which as a number would be spelled otherwise."""
        factors = [(node, self.shapes[name]) for name, node in self.spec.variables.items()]
        for bar in self.spec.bars:
            levels = self.group_levels.get(term_name(bar.group), ())
            if has_separated_digits(levels):  # the levels of crossed factors join those of each with colons
                parts = zip(*(str(level).split(":") for level in levels), strict=False)
                factors += zip(map(self.spec.groups.__getitem__, bar.group), parts, strict=False)
        marked = (node for node, levels in factors if isinstance(levels, tuple) and has_separated_digits(levels))
        return self.label_columns.intersection(column for node in marked for column in node.names())

    def rows(self, table: Table, outcome: bool = True, groups: bool = True) -> Rows:
        return Rows(self.spec, self.states, table, outcome, groups)

    def subset_of(self, rows: Rows, chosen: Array | slice) -> Rows:
        """Some of the rows that were kept, by their positions among those."""
        return self.rows(rows.table.take(chosen if rows.kept is None else rows.kept[chosen]))

    def design(self, rows: Rows) -> Design:
        values = self.variables(rows)
        cells: dict[Term, object] = {}
        matrices: list[Matrix] = []
        for j, predictor in enumerate(self.predictors):
            # Categories, cutpoints and constants have the same columns as their neighbours, and share them.
            is_repeat = j and predictor.terms is self.predictors[j - 1].terms
            matrices.append(matrices[-1] if is_repeat else predictor.matrix(rows.count, values, cells))
        offsets: dict[Formula | None, Column] = dict(zip(self.spec.formulas, rows.offsets, strict=True))
        return Design(matrices, [offsets.get(predictor.formula, 0.0) for predictor in self.predictors])

    def batch(self, rows: Rows) -> Batch:
        y, weights = self.family.encode(rows.outcome) if rows.count else ([np.empty(0)] * self.outcome_columns, None)
        repeats = rows.multiples
        if rows.sampling_weights is not None and repeats is not None:  # they multiply a row's log-likelihood too
            repeats = repeats / self.mean_sampling_weight
        batch = Batch(self.design(rows), (*y, *(1.0 if each is None else each for each in (weights, repeats))))
        return batch if rows.sets is None else in_sets(batch, rows)

    @property
    def outcome_columns(self) -> int:
        return len(self.family.form.categories) if self.family.form.counts else 1

    def grouped(self, rows: Rows) -> list[GroupColumns]:
        """The group-level terms in some rows. Rows that were read without their groups are all in new ones."""
        if not self.groupings:
            return []
        values = self.variables(rows)
        groups = [grouping.grouped(rows.groups.get(grouping.factor), values, rows.count) for grouping in self.groupings]
        for grouping, group in zip(self.groupings, groups, strict=True):
            if (given := rows.groups.get(grouping.factor)) is not None and group.codes.min(initial=0) < 0:
                grouping.check_new(given, group.codes < 0, rows.locate)
        return groups

    def variables(self, rows: Rows) -> dict[str, Variable]:
        """The rows' variables in the model's own levels."""
        return {name: self._conformed(name, values, rows) for name, values in rows.variables.items()}

    def _conformed(self, name: str, values: Variable, rows: Rows) -> Variable:
        shape = self.shapes[name]
        if isinstance(shape, int):
            return rows.numbers(self.spec.variables[name]) if isinstance(values, Factor) else values
        given = values if isinstance(values, Factor) else rows.factor(self.spec.variables[name])
        factor = given.recoded(shape)
        if factor is not given:
            for codes, original in ((factor.codes, given.codes), (factor.against, given.against)):
                if codes is not None and original is not None and codes.min(initial=0) < 0:
                    row = int(codes.argmin())
                    level = given.levels[original[row]]
                    raise DataError(
                        f"{name!r} holds {level!r} in {rows.locate(row)}, which the fit never saw. "
                        f"{suggestion(level, shape)} For such rows, predict takes unknown='missing' or 'reference'."
                    )
        return factor

    def references(self) -> dict[str, Label]:
        """The reference level of each factor that has one."""
        terms = [term for predictor in self.predictors for term in predictor.terms]
        pairs = (pair for term in terms for pair in zip(term.term, term.contrasts, strict=True))
        return {name: self.levels[name][0] for name, has_reference in pairs if has_reference}


def _reference_first(spec: Specification, name: str, seen: Levels) -> tuple[Label, ...]:
    wanted, levels = stated_reference(spec.variables[name]), seen.used
    if wanted is None:
        return tuple(levels)
    if wanted == LARGEST and wanted not in levels:
        wanted = seen.largest()
    reference = find_category(wanted, levels, f"No row of {name} has the reference level {wanted!r}.")
    return (reference, *(level for level in levels if level != reference))
