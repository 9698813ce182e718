"""The table of a model's parameters: what each one is, what it is called, and where the engines keep it."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from linkfit import limits
from linkfit.data.labels import Label
from linkfit.design.assembly import is_huge
from linkfit.design.crossed import FactorUse, crossed_factors
from linkfit.errors import FormulaError, suggestion
from linkfit.families.parameters import Cutpoint, Parameter
from linkfit.model.predictors import PlacedTerm, Predictor, name_prefixes, placed_terms
from linkfit.numerics.types import Array
from linkfit.terms.coding import INTERCEPT, CodedTerm
from linkfit.terms.smooth import Roughness, Smooth

Name = Hashable  # text, or a pair such as ("general", "write")
Kind = Literal["intercept", "cutpoint", "slope", "constant"]


class TermBlock(NamedTuple):
    """The coefficients of one term in one predictor."""

    predictor: int
    term: CodedTerm
    kind: Kind
    key: Name  # what drop1 calls the term; it spans all the predictors that share a formula
    coefficients: slice


class Curve(NamedTuple):
    """One smooth in one predictor or, with a factor as `by`, in one level. Its coefficients have no names."""

    name: str
    predictor: int
    term: Smooth
    level: int
    positions: Array
    penalty: Roughness

    @property
    def rough(self) -> Array:
        """The positions that the penalty weighs. The others are those of straight lines."""
        return self.positions[self.term.weights.any(axis=0)]


class ParameterEntry(NamedTuple):
    """One row of the table."""

    name: Name
    predictor: int
    term: CodedTerm
    kind: Kind
    level: tuple[Label, ...]  # of each factor in the term
    position: int  # in the engines' vector


class ParameterTable:
    """The engines' vector holds each predictor's columns in turn, reference levels included, with constants last.

    `names` and `positions` list the coefficients in the order in which they are reported. A coefficient's
    number is its place in those lists.
    """

    def __init__(self, predictors: Sequence[Predictor]):
        self.predictors = predictors
        modelled = [predictor for predictor in predictors if not predictor.parameter.is_constant]
        self.terms = [predictor.terms for predictor in modelled]
        _check_size(self.terms)
        self.blocks: list[TermBlock] = []
        self.curves: list[Curve] = []
        self.names: list[Name] = []
        positions: list[int] = []
        has_several_formulas = any(predictor.parameter.formula is not None for predictor in modelled)
        for term, j, start in _in_reported_order(modelled):
            if isinstance(term, Smooth):
                self.curves += _curves(term, j, name_prefixes(predictors)[j], start)
                continue
            parameter, (columns, places) = predictors[j].parameter, term.coefficients()
            is_cutpoint = isinstance(parameter, Cutpoint)
            kind: Kind = "slope" if term.term else "cutpoint" if is_cutpoint else "intercept"
            is_paired = has_several_formulas and parameter.name is not None and not is_cutpoint
            key = (parameter.name, term.name) if is_paired else term.name
            self.blocks.append(TermBlock(j, term, kind, key, slice(len(positions), len(positions) + len(places))))
            self.names += [parameter.name] if kind == "cutpoint" else _qualified(parameter, columns)
            positions += [start + place for place in places]
        columns_end = sum([term.width for terms in self.terms for term in terms])
        self.size = columns_end + len(predictors) - len(modelled)
        self.constants = np.arange(columns_end, self.size)  # their positions, in the order of `Family.constants`
        constants = [each.parameter for each in predictors[len(modelled) :]]
        self.constant_parameters = dict(enumerate(constants, columns_end))
        for position, parameter in self.constant_parameters.items():
            if parameter.kind == "coefficient":
                self.names.append(parameter.name)
                positions.append(position)
        self.positions = np.array(positions, np.int64)
        self.numbers = dict(zip(self.names, range(len(self.names)), strict=True))
        if len(self.numbers) < len(self.names):
            twice = next(name for number, name in enumerate(self.names) if self.numbers[name] != number)
            raise FormulaError(f"Two coefficients would both be called {twice!r}. Rename the column.")

    def entries(self) -> Iterator[ParameterEntry]:
        """A row for each coefficient, in the reported order, and then for each constant."""
        for block in self.blocks:
            term, numbers = block.term, block.coefficients
            rows = zip(self.names[numbers], term.coefficients()[1], self.positions[numbers].tolist(), strict=True)
            for name, place, position in rows:
                yield ParameterEntry(name, block.predictor, term, block.kind, _levels_at(term, place), position)
        for j, position in enumerate(self.constants.tolist(), len(self.terms)):
            predictor = self.predictors[j]
            yield ParameterEntry(predictor.parameter.name, j, predictor.terms[0], "constant", (), position)

    @cached_property
    def index(self) -> pd.Index:
        return name_index(self.names)

    def find(self, name: Name) -> int:
        """A coefficient's number."""
        if name not in self.numbers:
            raise FormulaError(f"There is no coefficient {name!r}. {suggestion(name, self.names)}")
        return self.numbers[name]

    def mask(self, blocks: Sequence[TermBlock]) -> Array:
        """Marks these blocks' coefficients."""
        marked = np.zeros(len(self.names), bool)
        for block in blocks:
            marked[block.coefficients] = True
        return marked

    @cached_property
    def slopes(self) -> Array:
        """Marks the coefficients that are neither intercepts nor cutpoints."""
        return self.mask([block for block in self.blocks if block.kind == "slope"])

    @cached_property
    def is_indicator(self) -> Array:
        """Marks the positions whose columns hold only 0 and ±1, so that their cross-products are exact."""
        marked = np.ones(self.size, bool)
        for block in self.blocks:
            if any(isinstance(shape, int) for shape in block.term.shapes):
                marked[self.positions[block.coefficients]] = False
        for curve in self.curves:
            marked[curve.positions] = False
        return marked

    @cached_property
    def rough(self) -> Array:
        """Marks the positions that a smooth's penalty weighs, so that they need no rows to determine them."""
        marked = np.zeros(self.size, bool)
        for curve in self.curves:
            marked[curve.rough] = True
        return marked

    @property
    def straight(self) -> Array:
        """The smooths' other positions."""
        positions = np.concatenate([self.positions[:0], *(curve.positions for curve in self.curves)])
        return positions[~self.rough[positions]]

    def span(self, predictor: int) -> slice:
        """The positions of a predictor that has coefficients."""
        widths = [sum(term.width for term in terms) for terms in self.terms[: predictor + 1]]
        return slice(sum(widths[:-1]), sum(widths))


def spelled(name: Name) -> str:
    """A coefficient's name, or any other label, as one piece of text."""
    return " / ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def name_index(names: Sequence[Name]) -> pd.Index:
    """A MultiIndex if every name is a pair, so that `coef["general"]` works."""
    if names and all(isinstance(name, tuple) for name in names):
        first, second = (pd.factorize(np.array(half, object)) for half in zip(*names, strict=True))
        return pd.MultiIndex([first[1], second[1]], [first[0], second[0]], verify_integrity=False)
    return pd.Index(np.fromiter(names, object, len(names)), dtype=object, copy=False, tupleize_cols=False)


def _curves(term: Smooth, predictor: int, prefix: str, start: int) -> list[Curve]:
    names = [f"{prefix}{term.name}[{level}]" for level in term.levels] or [prefix + term.name]
    positions = start + np.arange(0, term.width, term.cells)
    return [Curve(name, predictor, term, i, positions + i, term.penalty(name)) for i, name in enumerate(names)]


def _qualified(parameter: Parameter, columns: Sequence[str]) -> Sequence[Name]:
    return columns if parameter.name is None else [(parameter.name, column) for column in columns]


def _in_reported_order(predictors: Sequence[Predictor]) -> list[PlacedTerm]:
    """The terms, with the cutpoints first and then each non-parallel term's slopes."""
    placed = placed_terms(predictors)
    by_cutpoint = [each for each in placed if isinstance(predictors[each.predictor].parameter, Cutpoint)]
    by_cutpoint.sort(key=lambda each: predictors[0].terms.index(each.term))
    return by_cutpoint + placed[len(by_cutpoint) :]


def _levels_at(term: CodedTerm, place: int) -> tuple[Label, ...]:
    """The level of each of the term's factors, of which the first changes fastest."""
    levels, cell = [], place % term.cells
    for shape in term.shapes:
        if isinstance(shape, tuple):
            cell, code = divmod(cell, len(shape))
            levels.append(shape[code])
    return tuple(levels)


def _factor_uses(term: CodedTerm) -> list[FactorUse]:
    """One for each of the term's pieces."""
    factors = tuple(name for name, shape in zip(term.term, term.shapes, strict=True) if isinstance(shape, tuple))
    return [FactorUse(factors, term.cells, len(factors) == len(term.term))] * (term.width // term.cells)


def _check_size(by_predictor: Sequence[Sequence[CodedTerm]]) -> None:
    """Refuse a model with more columns than its form of information can hold."""
    terms = [term for terms in by_predictor for term in terms]
    size = sum([term.width for term in terms])
    if size <= limits.DENSE_COEFFICIENTS:
        return
    uses = [use for term in terms if not term.is_shrunk for use in _factor_uses(term)]
    largest = max(uses, key=lambda use: use.levels, default=FactorUse(None, 0, True))
    shrunk = sum([term.width for term in terms if term.is_shrunk])  # the elastic net needs no dense matrix
    if crossed := crossed_factors(uses, size):
        absorbed = sum(use.levels for use in uses if use.is_plain and use.factor in crossed)
    else:
        absorbed = sum(use.levels for use in uses if use.factor == largest.factor and is_huge(use.levels, size))
    blocks = absorbed * sum(use.factor == largest.factor for use in uses)
    dense = size - absorbed - shrunk
    if dense > limits.DENSE_COEFFICIENTS or size > limits.COEFFICIENTS or blocks > 20 * limits.COEFFICIENTS:
        widest = max(terms, key=lambda term: term.width)
        culprit = "" if widest.name == INTERCEPT else f", {widest.width:,} of them for {widest.name!r}"
        raise FormulaError(
            f"The model would have {size:,} columns{culprit}. The limit is {limits.DENSE_COEFFICIENTS:,} beside "
            f"the levels of huge factors, and {limits.COEFFICIENTS:,} in all. If a column is an identifier, "
            "leave it out of interactions, or make it a group-level term such as (1 | id)."
        )
