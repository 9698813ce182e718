"""A regression model in words and in symbols."""

from collections.abc import Iterator
from itertools import count

from linkfit.families.ordinal import Ordinal
from linkfit.families.parameters import Cutpoint
from linkfit.model.model import Model
from linkfit.present import naming, wording
from linkfit.present.report.page import Story
from linkfit.present.report.sentences import Narrator
from linkfit.present.sections import data_notes
from linkfit.results.base import Result
from linkfit.terms.coding import INTERCEPT
from linkfit.terms.series import Series
from linkfit.terms.smooth import Smooth

_MOST_TERMS = 15
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_LINKS = {"identity": "{}", "inverse": "1 / {}", "inverse_squared": "1 / {}²", "sqrt": "√{}"}


def story(result: Result) -> Story:
    narrator = Narrator(result)
    return story_with(result, narrator.preamble(), list(narrator.sentences()))


def story_with(result: Result, preamble: str, sentences: list[str]) -> Story:
    """The model, and these sentences on its estimates."""
    return Story(
        _title(result), result.formula, list(_words(result)), list(_symbols(result.model)), preamble, sentences
    )


def _title(result: Result) -> str:
    model = result.model
    kind = model.family.title or model.family.name
    if model.parameter_table.curves:
        kind += " additive"
    if model.groupings:
        kind += " multilevel"
    is_table = model.family.is_categorical and model.family.form.counts
    return f"{kind} regression of {model.spec.outcome.text if is_table else naming.outcome_name(model)}"


def _words(result: Result) -> Iterator[str]:
    """The model in sentences."""
    model = result.model
    columns = [name for name in naming.predictors(model) if name not in model.spread_only]
    if len(columns) > _MOST_TERMS:
        columns = [*columns[: _MOST_TERMS - 1], f"{len(columns) - _MOST_TERMS + 1:,} other variables"]
    subject = naming.mean_name(model, model.family.curve.name == "log")
    if model.family.is_categorical:
        subject += " of each category"
        if not model.family.form.counts:
            subject += f" of {naming.outcome_name(model)}"
    action = f"relates the {subject} to {wording.joined(columns)}" if columns else f"estimates the {subject}"
    yield f"From {result.nobs:,} observations, the model {action}."
    if model.family.dispersion is not None and (varying := model.spec.formulas[-1].predictor_columns):
        yield f"The spread, through {model.family.auxiliary[0].name}, varies with {wording.joined(list(varying))}."
    for grouping in model.groupings:
        if isinstance(grouping, Series):
            yield f"{grouping.name} has {len(grouping.levels):,} effects, each linked to the one before it in time."
            continue
        effects = wording.joined(list(naming.effect_names(model, grouping)))
        yield f"Each of the {len(grouping.levels):,} levels of {grouping.name} has its own {effects}."
    if smooths := list(dict.fromkeys(curve.term.name for curve in model.parameter_table.curves)):
        yield f"The data choose the shape of {wording.joined(smooths)}, under a penalty on roughness."
    yield from data_notes(result)


def _symbols(model: Model) -> Iterator[str]:
    """The model as equations, a line at a time."""
    family, y = model.family, naming.outcome_name(model)
    reference = family.compared_with
    counters = {letter: count(1) for letter in "βγδ"}

    def linear(predictor: int, letter: str = "β", suffix: str = "") -> list[str]:
        terms = model.parameter_table.terms[predictor]
        smooths = [term.name + suffix for term in terms if isinstance(term, Smooth)]
        named = [
            f"{letter}{str(next(counters[letter])).translate(_SUBSCRIPTS)}{suffix}"
            + (f"[{term.name}]" if all(isinstance(shape, tuple) for shape in term.shapes) else f" · {term.name}")
            for term in terms
            if term.term and not isinstance(term, Smooth)
        ] + smooths
        named = [*named[:_MOST_TERMS], "…"] if len(named) > _MOST_TERMS else named
        has_intercept = not isinstance(family.parameters[predictor], Cutpoint) and any(not term.term for term in terms)
        return [f"{letter}₀{suffix}", *named] if has_intercept else named

    def added(predictor: int) -> list[str]:
        """The offsets and group effects of a predictor."""
        formula, exposure = model.predictors[predictor].formula, model.spec.roles.exposure
        offsets = [node.text for node in formula.offsets] if formula else []
        offsets += [f"log({exposure})"] if exposure and formula is model.spec.formula else []
        effects = [
            (grouping.name, name)
            for grouping in model.groupings
            for name, j in zip(grouping.column_names, grouping.predictors, strict=True)
            if j == predictor
        ]
        part = "" if formula is model.spec.formula else f", {family.parameters[predictor].name}"
        return offsets + [
            f"u[{group}{part}]" if column == INTERCEPT else f"u[{group}{part}, {column}] · {column}"
            for group, column in effects
        ]

    location = family.locations[0]
    extras = added(location)
    link = _LINKS.get(family.curve.name, f"{family.curve.name}({{}})")
    if isinstance(family, Ordinal):
        terms = [*linear(0, suffix="ₖ"), *linear(location), *extras]
        shift = f" − ({' + '.join(terms)})" if terms else ""
        cut = f"cₖ{shift}" if family.dispersion is None else f"(cₖ{shift}) / scale"
        yield f"{link.format(family.comparison.event.format(y=y))} = {cut}"
    elif reference is not None:
        terms = [*linear(0, suffix="ₖ"), *extras]
        if family.curve.name == "logit":
            yield f"log(P(k) / P({reference})) = {' + '.join(terms) or 0}, for each other category k"
        else:
            yield f"utility of k less that of {reference} = {' + '.join([*terms, 'εₖ'])}"
            yield "ε is multivariate normal, and the category of highest utility is chosen"
    else:
        yield _distribution(model)
        yield f"{link.format('p' if family.is_binomial else 'μ')} = {' + '.join(linear(0) + extras) or 0}"
    for j, parameter in enumerate(family.parameters):
        if parameter.formula is not None:
            symbol, letter = ("π", "γ") if parameter.name == "zero" else (parameter.name, "δ")
            yield f"{parameter.link}({symbol}) = {' + '.join(linear(j, letter) + added(j)) or 0}"
    for grouping in model.groupings:
        if isinstance(grouping, Series):
            yield f"u[{grouping.name}] is a normal series, with {wording.joined(grouping.spread_names())}"
            continue
        yield f"u[{grouping.name}] ~ Normal(0, {'Σ' if len(grouping.effects) > 1 else 'sd'}), for each {grouping.name}"


def _distribution(model: Model) -> str:
    family, y = model.family, naming.outcome_name(model)
    if family.is_binomial and not family.form.counts:
        return f"P({naming.event_name(model)}) = p"
    is_share = family.is_binomial and not model.spec.outcome.calls("cbind")
    outcome = f"n · {y}" if is_share else y
    return f"{outcome} {family.notation.format(family)}"
