"""Group-level terms: which effects vary by which factor, and which of them are correlated."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkfit import limits
from linkfit.data.columns import Factor, Label
from linkfit.data.text import Spellings
from linkfit.design.matrix import Column, Matrix, Piece
from linkfit.errors import DataError, FormulaError
from linkfit.families.base import Family
from linkfit.formula.evaluation import Variable
from linkfit.formula.terms import Formula, term_name
from linkfit.numerics.types import Array
from linkfit.terms.coding import CodedTerm, Shape, code_terms, dense_columns


class Grouped(NamedTuple):
    """One grouping factor in some rows. Effect a adds `values[a]` times itself to `predictors[a]`."""

    codes: Array  # negative for a level that the model has not seen
    levels: int
    predictors: Sequence[int]
    values: Sequence[Column]
    blocks: Sequence[int]  # effects are correlated within a block, and blocks are consecutive
    against: Array | None = None

    def piece(self, effect: int) -> Piece:
        return Piece(self.values[effect], self.codes, self.levels, self.against)


def group_matrices(groups: Sequence[Grouped], rows: int, predictors: Sequence[int]) -> tuple[list[Matrix], list[Array]]:
    """Z for each of these predictors, and for each factor where its (effects, levels) lie among all their columns."""
    places = [np.empty((len(group.values), group.levels), np.int64) for group in groups]
    matrices, start = [], 0
    for predictor in predictors:
        pieces = []
        for group, place in zip(groups, places, strict=True):
            for effect in (a for a, j in enumerate(group.predictors) if j == predictor):
                pieces.append(group.piece(effect))
                place[effect], start = np.arange(start, start + group.levels), start + group.levels
        matrices.append(Matrix(rows, pieces))
    return matrices, places


def lower_entries(blocks: Sequence[int]) -> tuple[Array, Array]:
    """The entries of a covariance's Cholesky factor that are free, row by row."""
    rows, columns = np.nonzero(np.tril(np.equal.outer(blocks, blocks)))
    return rows, columns


@dataclass(frozen=True)
class Grouping:
    name: str
    levels: tuple[Label, ...]
    terms: tuple[CodedTerm, ...]
    effects: tuple[str, ...]  # their names
    columns: tuple[int, ...]  # of each effect, among those of the terms
    predictors: tuple[int, ...]
    blocks: tuple[int, ...]
    players: bool

    def grouped(self, factor: Factor | None, variables: Mapping[str, Variable], rows: int) -> Grouped:
        if factor is None:
            unknown = np.full(rows, -1, np.int32)
            factor = Factor(unknown, self.levels, against=unknown if self.players else None)
        columns, factor = dense_columns(self.terms, variables), factor.recoded(self.levels)
        values = [columns[c] for c in self.columns]
        return Grouped(factor.codes, len(self.levels), self.predictors, values, self.blocks, factor.against)

    def check_new(self, given: Factor, is_new: Array, locate: Callable[[int], str]) -> None:
        """Refuse a level that would count as a new group, but is a known one spelled otherwise."""
        for code in np.unique(given.codes[is_new]).tolist():
            if (twin := self._spellings.twin_of(given.levels[code])) is not None:
                raise DataError(
                    f"{self.name!r} holds {given.levels[code]!r} in {locate(int(np.argmax(given.codes == code)))}, "
                    f"where the fit had {twin!r}. Write it as the fit did or, for a new group, give it another name."
                )

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.levels)

    def correlations(self) -> list[tuple[int, int]]:
        return [(b, a) for a, b in zip(*map(np.ndarray.tolist, lower_entries(self.blocks)), strict=True) if b < a]

    def spread_names(self) -> list[str]:
        """The standard deviations, then the correlations."""
        if self.players:
            return ["sd(ability)"]
        pairs = [f"cor({self.name}: {self.effects[a]}, {self.effects[b]})" for a, b in self.correlations()]
        return [*(f"sd({self.name}: {effect})" for effect in self.effects), *pairs]


def list_groupings(
    formula: Formula, family: Family, shapes: Mapping[str, Shape], levels: Mapping[str, Sequence[Label]]
) -> list[Grouping]:
    """Bars on the same factor make one grouping, with no correlation between them."""
    means = [(j, part.label) for j, part in enumerate(family.linear) if part.role == "mean"]
    groupings = []
    for name, own_levels in levels.items():
        terms: list[CodedTerm] = []
        effects: list[tuple[str, int, int, int]] = []
        used = 0
        for bar in (bar for bar in formula.bars if term_name(bar.group) == name):
            coded = code_terms(bar.effects, shapes, formula.variables)
            if sum(term.width for term in coded) > 10 * limits.GROUP_EFFECTS:
                raise _too_many(name)
            columns = [column for term in coded for column in term.coefficients()[0]]
            first = len(effects)
            for j, label in means:
                for c, column in enumerate(columns, used):
                    effect = f"{label} / {column}" if len(means) > 1 else column
                    effects.append((effect, c, j, first if bar.correlated else len(effects)))
            terms, used = terms + coded, used + len(columns)
        if len(effects) > limits.GROUP_EFFECTS:
            raise _too_many(name)
        if not effects or len({effect[0] for effect in effects}) < len(effects):
            raise FormulaError(
                f"The terms for {name!r} must name each effect once. For an uncorrelated slope, write (x || {name})."
            )
        players = name in formula.groups and formula.groups[name].calls("ability")
        if players and [term.term for term in terms] != [()]:
            raise FormulaError(f"Abilities can have only an intercept: write (1 | {name}).")
        names, places, predictors, blocks = zip(*effects, strict=True)
        groupings.append(Grouping(name, tuple(own_levels), tuple(terms), names, places, predictors, blocks, players))
    return groupings


def _too_many(name: str) -> FormulaError:
    return FormulaError(
        f"More than {limits.GROUP_EFFECTS} effects would vary by {name!r}. "
        f"For a factor with many levels, write (1 | {name}) + (1 | {name}:factor)."
    )
