"""A model taken term by term, so that changing one column costs only the terms that it is in."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.columns import Dates, Factor, from_series
from linkfit.data.labels import as_label
from linkfit.data.table import Table
from linkfit.design.matrix import Column, Matrix
from linkfit.errors import DataError, OptionError, suggestion
from linkfit.formula.evaluation import Evaluator, Variable
from linkfit.formula.functions import CATEGORICAL
from linkfit.formula.syntax import Node, name_node
from linkfit.inference.predictions.linear_maps import FixedBlock
from linkfit.model.model import Model
from linkfit.model.predictors import PlacedTerm, placed_terms
from linkfit.numerics.types import Array
from linkfit.terms.coding import CodedTerm


class ModelTerms:
    """Finds the variables that a column is in, and the terms that a variable is in."""

    def __init__(self, model: Model):
        self.model, self.placed = model, placed_terms(model.predictors)
        self._terms: dict[str, list[PlacedTerm]] = {name: [] for name in model.spec.variables}
        for placed in self.placed:
            for name in placed.term.term:
                self._terms[name].append(placed)
        self.variables: dict[str, list[str]] = {}  # by column
        for name, node in model.spec.variables.items():
            for column in dict.fromkeys(node.names()):
                self.variables.setdefault(column, []).append(name)

    def with_variables(self, names: Iterable[str]) -> list[PlacedTerm]:
        return list({placed.start: placed for name in names for placed in self._terms[name]}.values())

    def groupings_with(self, names: Iterable[str]) -> list[int]:
        """The numbers of the grouping factors by which an effect of one of these variables varies."""
        return [f for f, g in enumerate(self.model.groupings) if any(n in t.term for t in g.terms for n in names)]

    def blocks(self, terms: Iterable[PlacedTerm], values: Mapping[str, Variable], rows: int) -> list[FixedBlock]:
        """The terms' columns. Predictors with the same term share them."""
        matrices: dict[CodedTerm | int, Matrix] = {}
        blocks = []
        for term, j, start in terms:
            if not term.term:  # a cutpoint's constant is -1
                matrix = replace(self.model.predictors[j], terms=(term,)).matrix(rows, values, {})
            elif (matrix := matrices.get(id(term))) is None:  # type: ignore[assignment]
                matrix = matrices[id(term)] = Matrix(rows, term.pieces(values, {}))
            blocks.append(FixedBlock(j, start, matrix))
        return blocks

    def slope_blocks(self, name: str, values: Mapping[str, Variable], slope: Variable, rows: int) -> list[FixedBlock]:
        """The derivatives of the columns of a variable's terms, given that of the variable."""
        placed = self.with_variables([name])
        distinct = {id(each.term): each.term for each in placed}
        matrices = {key: Matrix(rows, term.slope_pieces(values, name, slope)) for key, term in distinct.items()}
        return [FixedBlock(j, start, matrices[id(term)]) for term, j, start in placed]

    def offset_nodes(self) -> list[tuple[int, Node]]:
        """Each predictor's offsets as expressions, the logarithm of the exposure among them."""
        spec, found = self.model.spec, []
        exposure = spec.roles.exposure
        logarithm = [Node("call", "log", (name_node(exposure),), f"log({exposure})")] if exposure else []
        for j, predictor in enumerate(self.model.predictors):
            if formula := predictor.formula:
                found += [(j, node) for node in [*formula.offsets, *(logarithm if formula is spec.formula else [])]]
        return found

    def offsets(self, column: str | None, evaluator: Evaluator) -> dict[int, Column]:
        """The sum of each predictor's offsets that involve a column."""
        sums: dict[int, Column] = {}
        for j, node in self.offset_nodes():
            if column in node.names():
                sums[j] = sums.get(j, 0.0) + evaluator.numbers(node)
        return sums

    def variable(self, name: str, evaluator: Evaluator) -> Variable:
        """A variable in the model's own levels, in rows that were made up from values that the user chose."""
        node = self.model.spec.variables[name]
        if (levels := self.model.levels.get(name)) is None:
            values = evaluator.variable(node)
            values = evaluator.numbers(node) if isinstance(values, Factor) else values
            if not np.isfinite(values).all():
                raise DataError(f"{name!r} is not a finite number at those values. Choose others.")
            return values
        given = evaluator.factor(node)
        factor = given.recoded(levels)
        if factor.codes.min(initial=0) < 0:
            level = given.levels[given.codes[factor.codes.argmin()]]
            raise DataError(f"The fit never saw {level!r} in {name!r}. {suggestion(level, levels)}")
        return factor


def bare_column(node: Node) -> str | None:
    """The column, if a variable is nothing more than it or `C()` of it."""
    inner = node.children[0] if node.calls(*CATEGORICAL) else node
    return inner.value if inner.kind == "name" else None


def constant_column(value: Any, rows: int) -> Any:
    """A table's column with one value in every row."""
    if isinstance(value, float):
        return np.full(rows, value)
    one = from_series(pd.Series([value]))
    if isinstance(one, Factor):
        return Factor(np.zeros(rows, np.int32), [as_label(value)])
    return Dates(np.repeat(one.days, rows)) if isinstance(one, Dates) else np.repeat(one, rows)


def factor_of(model: Model, name: str) -> str | None:
    """The factor of the model that a name means: itself, or `C()` of that column."""
    if name in model.levels:
        return name
    return next((factor for factor in model.levels if bare_column(model.spec.variables[factor]) == name), None)


def numbers_of(table: Table, name: str) -> Array:
    """A column that the model takes as numbers, or as a count of days."""
    column = table[name]
    if not isinstance(column, Factor):
        return column.days if isinstance(column, Dates) else column
    try:
        return np.array(column.levels, float)[column.codes]
    except ValueError:
        raise OptionError(f"{name!r} must hold numbers, since the model takes it as a number.") from None
