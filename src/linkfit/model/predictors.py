"""The linear predictor of each of a family's parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from linkfit.design.matrix import Matrix, Piece
from linkfit.families.base import Family
from linkfit.families.links import Link
from linkfit.families.parameters import Cutpoint, Location, Parameter
from linkfit.formula.evaluation import Variable
from linkfit.formula.terms import Formula, Term
from linkfit.formula.transforms import State
from linkfit.model.specification import Specification
from linkfit.terms.coding import CodedTerm, Shape, code_terms
from linkfit.terms.smooth import Smooth

_INTERCEPT_ONLY = (CodedTerm((), (), ()),)


@dataclass(frozen=True)
class Predictor:
    """link(parameter) = the sum of some terms, and of the offsets and group-level terms of a formula."""

    parameter: Parameter
    link: Link
    terms: tuple[CodedTerm, ...]
    formula: Formula | None = None  # a cutpoint or a constant has none

    def matrix(self, rows: int, values: Mapping[str, Variable], cells: dict[Term, Any]) -> Matrix:
        """The terms' columns in some rows. `cells` lets terms with the same factors share their codes."""
        pieces = [piece for term in self.terms for piece in term.pieces(values, cells)]
        return Matrix(rows, [Piece(-1.0), *pieces[1:]] if isinstance(self.parameter, Cutpoint) else pieces)


class PlacedTerm(NamedTuple):
    """A term, its predictor's number, and the position of its first column among the parameters."""

    term: CodedTerm
    predictor: int
    start: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.term.width)


def placed_terms(predictors: Sequence[Predictor]) -> list[PlacedTerm]:
    """Every term, in the order of the engines' vector."""
    placed, start = [], 0
    for j, predictor in enumerate(predictors):
        for term in predictor.terms:
            placed.append(PlacedTerm(term, j, start))
            start += term.width
    return placed


def list_predictors(
    spec: Specification, family: Family, shapes: Mapping[str, Shape], states: Mapping[str, State], null: bool = False
) -> list[Predictor]:
    """One for each of the family's parameters. With `null`, they keep only their intercepts."""

    def coded(formula: Formula, level_is_given: bool) -> tuple[CodedTerm, ...]:
        """Where other parameters give the level, factors lose their reference whatever the formula says."""
        fixed = formula.fixed._replace(intercept=True) if level_is_given else formula.fixed
        terms = code_terms(fixed, shapes, formula.variables | formula.groups)
        if (free := spec.unpenalized) is not None:
            terms = [term if not term.term or term.term in free else term.shrunk() for term in terms]
        terms += [Smooth.of(call, states[call.text], shapes) for call in formula.smooths]
        return tuple([term for term in terms if not (null and term.term)])

    main = by_cutpoint = coded(spec.formula, family.ordered or bool(spec.formula.set_columns))
    if spec.formula.set_columns:  # each set has a level of its own, which the conditioning removes
        main = main[1:]
    if family.ordered:
        named = family.nonparallel_terms
        moved = {(), *(spec.formula.fixed.terms if named is True else map(spec.formula.find_term, named or ()))}
        by_cutpoint = tuple([term for term in main if term.term in moved and not isinstance(term, Smooth)])
        main = tuple([term for term in main if term not in by_cutpoint])

    def predictor_of(parameter: Parameter) -> Predictor:
        if isinstance(parameter, Location):
            return Predictor(parameter, family.curve, main, spec.formula)
        if isinstance(parameter, Cutpoint):
            return Predictor(parameter, family.curve, by_cutpoint)
        if parameter.is_constant:
            return Predictor(parameter, parameter.link, _INTERCEPT_ONLY)
        formula = spec.sides[str(parameter.name)]
        terms = coded(formula, not parameter.has_intercept)
        return Predictor(parameter, parameter.link, terms if parameter.has_intercept else terms[1:], formula)

    return [predictor_of(parameter) for parameter in family.parameters]


def name_prefixes(predictors: Sequence[Predictor]) -> list[str]:
    """What goes before the names of each predictor's penalized terms: nothing for a model's only location."""
    is_single = sum([isinstance(predictor.parameter, Location) for predictor in predictors]) == 1
    parameters = [predictor.parameter for predictor in predictors]
    return ["" if is_single and isinstance(each, Location) else f"{each.name} / " for each in parameters]
