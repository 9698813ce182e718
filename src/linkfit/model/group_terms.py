"""List a model's group-level terms, from the formulas of all its predictors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import linkfit.terms.autoregressive  # noqa: F401  (each penalty of a series makes itself known to formulas)
from linkfit import limits
from linkfit.data.labels import Label
from linkfit.errors import FormulaError
from linkfit.formula.terms import Bar, Formula, term_name
from linkfit.model.predictors import Predictor, name_prefixes
from linkfit.terms.coding import CodedTerm, Shape, code_terms
from linkfit.terms.grouping import Grouping
from linkfit.terms.penalty import Spread
from linkfit.terms.series import Series
from linkfit.terms.structured import with_structure
from linkfit.terms.unstructured import Unstructured


def list_groupings(
    predictors: Sequence[Predictor], shapes: Mapping[str, Shape], levels: Mapping[str, Sequence[Label]]
) -> list[Grouping]:
    """Bars on the same factor make one grouping, with no correlation between them.

    Each series is a grouping of its own, and so is each term with a structured covariance.
    """
    prefixes = name_prefixes(predictors)
    users: dict[Formula, dict[int, str]] = {}
    for j, predictor in enumerate(predictors):
        if predictor.formula is not None:
            users.setdefault(predictor.formula, {})[j] = prefixes[j]
    groupings: list[Grouping] = []
    for factor, factor_levels in levels.items():
        bars = [(bar, formula) for formula in users for bar in formula.bars if term_name(bar.group) == factor]
        if plain := [(bar, formula, users[formula]) for bar, formula in bars if not (bar.series or bar.structure)]:
            grouping, builder = _grouping(factor, tuple(factor_levels), plain, shapes), plain[0][0].builder
            groupings.append(grouping if builder is None else builder(grouping))
        for bar, formula in bars:
            if bar.structure:
                grouping = _grouping(factor, tuple(factor_levels), [(bar, formula, users[formula])], shapes)
                groupings.append(grouping := with_structure(grouping, bar.structure))
                if any(other.name == grouping.name for other in groupings[:-1]):
                    raise FormulaError(f"The model has two {bar.structure}() terms for {factor!r}. Keep one.")
            elif (call := bar.series) is not None:
                for j, prefix in users[formula].items():
                    within = f"{term_name(bar.group[:-1])}: " if len(bar.group) > 1 else ""
                    label = f"{within}{prefix}{call.function}({call.time})"
                    groupings.append(Series.of(call.function, prefix + call.text, label, factor, factor_levels, j))
    return groupings


def _grouping(
    name: str,
    levels: tuple[Label, ...],
    bars: Sequence[tuple[Bar, Formula, Mapping[int, str]]],
    shapes: Mapping[str, Shape],
) -> Grouping:
    """One factor's grouping. Each bar comes with its formula, and the prefix of each predictor that follows it."""
    terms: list[CodedTerm] = []
    effects: list[tuple[str, int, int, int]] = []
    used = 0
    for bar, formula, prefixes in bars:
        coded = code_terms(bar.effects, shapes, formula.variables)
        if sum(term.width for term in coded) > 10 * limits.GROUP_EFFECTS:
            raise _too_many(name)
        columns = [column for term in coded for column in term.coefficients()[0]]
        first = len(effects)
        for j, prefix in prefixes.items():
            for c, column in enumerate(columns, used):
                effects.append((prefix + column, c, j, first if bar.correlated else len(effects)))
        terms, used = terms + coded, used + len(columns)
    if len(effects) > limits.GROUP_EFFECTS:
        raise _too_many(name)
    if not effects or len({effect[0] for effect in effects}) < len(effects):
        raise FormulaError(
            f"The terms for {name!r} must name each effect once. For an uncorrelated slope, write (x || {name})."
        )
    names, places, predictors, blocks = zip(*effects, strict=True)
    penalty = Unstructured.of(name, names, blocks, predictors)
    if stated := bars[0][0].spread_names:
        named = zip(penalty.parameters, stated, strict=True)
        penalty = replace(penalty, parameters=tuple(replace(parameter, name=each) for parameter, each in named))
    if players := any(name in formula.groups and formula.groups[name].calls("ability") for _, formula, _ in bars):
        if len(effects) > 1 or terms[0].term:
            raise FormulaError(f"Abilities can have only an intercept: write (1 | {name}).")
        penalty = replace(penalty, parameters=(Spread("sd(ability)"),))
    return Grouping(name, name, levels, tuple(terms), names, places, predictors, penalty, players)


def _too_many(name: str) -> FormulaError:
    return FormulaError(
        f"More than {limits.GROUP_EFFECTS} effects would vary by {name!r}. "
        f"For a factor with many levels, write (1 | {name}) + (1 | {name}:factor)."
    )
