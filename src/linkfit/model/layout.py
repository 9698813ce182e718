"""Where each parameter lies in the vector that engines work on, and what it is called."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from linkfit import limits
from linkfit.design.assembly import is_huge
from linkfit.errors import FormulaError, suggestion
from linkfit.families.base import Family, Linear
from linkfit.formula.terms import Formula
from linkfit.model.specification import Specification
from linkfit.numerics.types import Array
from linkfit.terms.coding import INTERCEPT, CodedTerm, Shape, code_terms

Name = Hashable  # text, or a pair such as ("general", "write")


class Stretch(NamedTuple):
    """The coefficients of one term in one predictor."""

    predictor: int
    term: CodedTerm
    key: Name  # what drop1 calls the term; it spans all the predictors that share a formula
    coefficients: slice


class Layout:
    def __init__(self, spec: Specification, family: Family, shapes: Mapping[str, Shape], null: bool = False):
        self.family = family
        self.terms = _terms_by_predictor(spec, family, shapes)
        if null:
            self.terms = [[term for term in terms if not term.term] for terms in self.terms]
        _check_size(self.terms)
        self.stretches: list[Stretch] = []
        names: list[Name] = []
        positions: list[int] = []
        start = 0
        for j, (part, terms) in enumerate(zip(family.linear, self.terms, strict=True)):
            for term in terms:
                own, places = term.coefficients()
                key = (part.label, term.name) if spec.sides else term.name
                self.stretches.append(Stretch(j, term, key, slice(len(names), len(names) + len(own))))
                if part.role == "cutpoint" and not term.term:
                    names.append(part.label)
                else:
                    names += own if part.label is None else [(part.label, name) for name in own]
                positions += [start + place for place in places]
                start += term.width
        self.own = np.arange(start, start + len(family.auxiliary))  # the positions of the family's own parameters
        self.size = start + len(self.own)
        for own_parameter, position in zip(family.auxiliary, self.own.tolist(), strict=True):
            if own_parameter.kind == "coefficient":
                names.append(own_parameter.name)
                positions.append(position)
        if len(family.equations[0]) > 1:
            names, positions = self._cutpoints_first(names, positions)
        self.names, self.positions = names, np.array(positions, np.int64)
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise FormulaError(f"Two coefficients would both be called {twice!r}. Rename the column.")

    def _cutpoints_first(self, names: list[Name], positions: list[int]) -> tuple[list[Name], list[int]]:
        """Then each freed term's slopes together, and then the rest."""
        rank = {term.name: i for i, term in enumerate(self.terms[0])}
        stretches = sorted(self.stretches, key=lambda stretch: rank.get(stretch.term.name, len(rank)))
        order: list[int] = []
        self.stretches = []
        for stretch in stretches:
            taken = range(len(names))[stretch.coefficients]
            self.stretches.append(stretch._replace(coefficients=slice(len(order), len(order) + len(taken))))
            order += taken
        return [names[i] for i in order], [positions[i] for i in order]

    @cached_property
    def index(self) -> pd.Index:
        return name_index(self.names)

    def find(self, name: Name) -> int:
        """A coefficient's number."""
        if name not in self.numbers:
            raise FormulaError(f"There is no coefficient {name!r}. {suggestion(name, self.names)}")
        return self.numbers[name]

    @cached_property
    def numbers(self) -> dict[Name, int]:
        return {name: i for i, name in enumerate(self.names)}

    def mask(self, stretches: Sequence[Stretch]) -> Array:
        """Marks these stretches' coefficients."""
        marked = np.zeros(len(self.names), bool)
        for stretch in stretches:
            marked[stretch.coefficients] = True
        return marked

    @cached_property
    def slopes(self) -> Array:
        """Marks the coefficients that are neither intercepts nor cutpoints."""
        return self.mask([stretch for stretch in self.stretches if stretch.term.term])

    @cached_property
    def plain(self) -> Array:
        """Marks the positions whose columns hold only 0 and ±1, so that their cross-products are exact."""
        marked = np.ones(self.size, bool)
        for stretch in self.stretches:
            if any(isinstance(shape, int) for shape in stretch.term.shapes):
                marked[self.positions[stretch.coefficients]] = False
        return marked


def spelled(name: Name) -> str:
    """A coefficient's name, or any other label, as one piece of text."""
    return " / ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def name_index(names: Sequence[Name]) -> pd.Index:
    """A MultiIndex if every name is a pair, so that `coef["general"]` works."""
    if names and all(isinstance(name, tuple) for name in names):
        first, second = (pd.factorize(np.array(half, object)) for half in zip(*names, strict=True))
        return pd.MultiIndex([first[1], second[1]], [first[0], second[0]], verify_integrity=False)
    return pd.Index(np.fromiter(names, object, len(names)), dtype=object, copy=False, tupleize_cols=False)


def _terms_by_predictor(spec: Specification, family: Family, shapes: Mapping[str, Shape]) -> list[list[CodedTerm]]:
    def coded(formula: Formula, intercept: bool = False) -> list[CodedTerm]:
        terms = formula.fixed._replace(intercept=True) if intercept else formula.fixed
        return code_terms(terms, shapes, formula.variables | formula.groups)

    # Cutpoints are the intercepts, whatever the formula says of one.
    has_cutpoints = any(part.role == "cutpoint" for part in family.linear)
    main = coded(spec.formula, has_cutpoints)
    by_role = {"mean": main}
    if has_cutpoints:
        freed = spec.formula.fixed.terms if family.freed is True else map(spec.formula.find_term, family.freed or ())
        chosen = {(), *freed}
        by_role = {
            role: [t for t in main if (t.term in chosen) == (role == "cutpoint")] for role in ("mean", "cutpoint")
        }

    def terms(part: Linear) -> list[CodedTerm]:
        return coded(spec.sides[part.formula]) if part.role == "side" else by_role[part.role]

    return [terms(part) for part in family.linear]


def _check_size(by_predictor: Sequence[Sequence[CodedTerm]]) -> None:
    terms = [term for terms in by_predictor for term in terms]
    size = sum([term.width for term in terms])
    if size <= limits.DENSE_COEFFICIENTS:
        return
    largest = max(terms, key=lambda term: term.cells)
    leading = [term for term in terms if term.cells == largest.cells and is_huge(term.cells, size)]
    factors = [tuple(n for n, shape in zip(t.term, t.shapes, strict=True) if isinstance(shape, tuple)) for t in leading]
    absorbed = sum(term.width for term, own in zip(leading, factors, strict=True) if own == factors[0])
    blocks = absorbed * (absorbed // largest.cells)
    if size - absorbed > limits.DENSE_COEFFICIENTS or size > limits.COEFFICIENTS or blocks > 20 * limits.COEFFICIENTS:
        widest = max(terms, key=lambda term: term.width)
        culprit = "" if widest.name == INTERCEPT else f", {widest.width:,} of them for {widest.name!r}"
        raise FormulaError(
            f"The model would have {size:,} columns{culprit}. The limit is {limits.DENSE_COEFFICIENTS:,} beside "
            f"one huge factor, and {limits.COEFFICIENTS:,} in all. If a column is an identifier, leave it out of "
            "interactions, or make it a group-level term such as (1 | id)."
        )
