"""From terms to the columns of a design matrix, with R's treatment contrasts."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import Any, cast

import numpy as np

from linkfit.data.columns import Factor
from linkfit.data.labels import Label
from linkfit.design.matrix import Piece
from linkfit.errors import FormulaError
from linkfit.formula.evaluation import Variable, stated_reference
from linkfit.formula.syntax import Node
from linkfit.formula.terms import Term, Terms, term_name

# A factor's levels with the reference first, or a basis's number of columns (0 for plain numbers).
Shape = tuple[Label, ...] | int

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class CodedTerm:
    """A term has a piece for each product of its numeric columns, in which each cell of its factors has a place.

    Reference levels have places too, which keeps every loop free of branches. They are held at 0, and only
    the others are coefficients.
    """

    term: Term
    shapes: tuple[Shape, ...]
    contrasts: tuple[bool, ...]
    players: bool = False
    is_shrunk: bool = field(default=False, kw_only=True)  # by the elastic net

    @property
    def name(self) -> str:
        return term_name(self.term) or INTERCEPT

    @property
    def cells(self) -> int:
        return math.prod([len(shape) for shape in self.shapes if isinstance(shape, tuple)])

    @property
    def width(self) -> int:
        return self.cells * math.prod([shape or 1 for shape in self.shapes if isinstance(shape, int)])

    def shrunk(self) -> "CodedTerm":
        """This term under the elastic net, where no level is a reference, so that all are treated alike."""
        return CodedTerm(self.term, self.shapes, (False,) * len(self.term), is_shrunk=True)

    def coefficients(self) -> tuple[list[str], list[int]]:
        """Their names and places, with the first variable changing fastest."""
        if not any(self.shapes):
            return [self.name], [0]
        names, places = list[str](), list[int]()
        strides = {True: 1, False: self.cells}
        for name, shape, contrast in zip(self.term, self.shapes, self.contrasts, strict=True):
            if isinstance(shape, int):
                labels = [f"{name}[{j + 1}]" for j in range(shape)] if shape > 1 else [name]
            else:
                prefix = "ability[" if self.players else f"{name}[T." if contrast else f"{name}["
                labels = [f"{prefix}{level}]" for level in shape]
            stride, used = strides[isinstance(shape, tuple)], labels[contrast:]
            if not used:  # a factor with only its reference level
                return [], []
            steps = range(contrast * stride, len(labels) * stride, stride)
            names = [f"{before}:{label}" for label in used for before in names] if names else used
            places = [place + step for step in steps for place in places] if places else list(steps)
            strides[isinstance(shape, tuple)] *= len(labels)
        return names, places

    def pieces(self, values: Mapping[str, Variable], cells: dict[Term, Any]) -> list[Piece]:
        """The term's columns in some rows. `cells` lets terms with the same factors share their codes."""
        variables = [values[name] for name in self.term]
        numeric = [value if value.ndim == 2 else [value] for value in variables if not isinstance(value, Factor)]
        columns = [reduce(np.multiply, chosen) if chosen else 1.0 for chosen in product(*reversed(numeric))]
        factors = {name: value for name, value in zip(self.term, variables, strict=True) if isinstance(value, Factor)}
        if not factors:
            return [Piece(column) for column in columns]
        first, *others = factors.values()
        if (key := tuple(factors)) not in cells:
            cells[key], stride = first.codes, len(first.levels)
            for factor in others:
                cells[key], stride = cells[key] + stride * factor.codes, stride * len(factor.levels)
        return [Piece(column, cells[key], self.cells, first.against, key) for column in columns]

    def slope_pieces(self, values: Mapping[str, Variable], name: str, slope: Any) -> list[Piece]:
        """The pieces' derivatives, given that of one of the term's variables. A product is linear in each."""
        return self.pieces(ChainMap({name: slope}, cast(dict[str, Variable], values)), {})


def code_terms(terms: Terms, shapes: Mapping[str, Shape], nodes: Mapping[str, Node]) -> list[CodedTerm]:
    """A factor in a term loses its reference level if the term without it is already in the model."""
    coded = [CodedTerm((), (), ())] if terms.intercept else []
    earlier: set[frozenset[str]] = set()
    # Beside abilities the constant is the first player's advantage, which a factor must not bring in unasked.
    has_constant = terms.intercept or any(node.calls("ability") for node in nodes.values())
    for term in terms.terms:
        players = any(nodes[name].calls("ability") for name in term)
        if players and len(term) > 1:
            raise FormulaError(f"{term_name(term)}: abilities cannot be part of an interaction.")
        contrasts = []
        for name in term:
            rest = frozenset(term) - {name}
            if isinstance(shapes[name], int):
                contrasts.append(False)
            elif rest:
                contrasts.append(rest in earlier or any(rest <= other for other in earlier))
            else:
                contrasts.append(stated_reference(nodes[name]) is not None if players else has_constant)
                has_constant = True
        coded.append(CodedTerm(term, tuple([shapes[name] for name in term]), tuple(contrasts), players))
        earlier.add(frozenset(term))
    return coded


def dense_columns(terms: Sequence[CodedTerm], values: Mapping[str, Variable]) -> list[Any]:
    """A plain column for each coefficient, for the few effects that vary by group."""
    columns = []
    for term in terms:
        pieces = term.pieces(values, {})
        for place in term.coefficients()[1]:
            piece = pieces[place // term.cells]
            columns.append(piece.values if piece.codes is None else (piece.codes == place % term.cells) * piece.values)
    return columns
