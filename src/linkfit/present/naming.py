"""What to call a model's outcome and predictors, in the user's own names."""

from collections.abc import Iterator
from itertools import product

from linkfit.formula.syntax import Node
from linkfit.inference.margins.terms import bare_column
from linkfit.model.model import Model
from linkfit.model.parameter_table import Name, spelled
from linkfit.terms.coding import INTERCEPT, CodedTerm
from linkfit.terms.grouping import Grouping


def outcome_name(model: Model) -> str:
    """The successes of a binomial `cbind`, or else the outcome as it was written."""
    family = model.family
    if family.form.counts:
        return str(family.form.categories[1]) if family.is_binomial else "the category"
    return plain_name(model.spec.outcome)


def event_name(model: Model) -> str:
    """What a binomial model gives the probability of."""
    form = model.family.form
    return outcome_name(model) if form.counts else f"{outcome_name(model)} = {form.categories[1]}"


def mean_name(model: Model, per_exposure: bool = True) -> str:
    """What the model predicts."""
    if model.family.is_categorical:
        return "probability"
    if model.family.is_binomial:
        return f"probability of {event_name(model)}"
    if per_exposure and (exposure := model.spec.roles.exposure):
        return f"rate of {outcome_name(model)} per unit of {exposure}"
    return f"mean of {outcome_name(model)}"


def plain_name(node: Node) -> str:
    """The column, for `x` or `C(x)`; otherwise the variable as it was written."""
    return bare_column(node) or node.text


def coefficient_label(model: Model, name: Name) -> str:
    """Such as "period = 2" for `C(period)[T.2]`."""
    text = spelled(name)
    for variable, levels in model.shapes.items():
        if isinstance(levels, tuple) and f"{variable}[" in text:
            plain = plain_name(model.spec.variables[variable])
            for level, mark in product(levels, ("T.", "")):
                text = text.replace(f"{variable}[{mark}{level}]", f"{plain} = {level}")
    return text


def effect_names(model: Model, grouping: Grouping) -> Iterator[str]:
    """A group's effects in words. A multinomial model has a baseline for each category."""
    for effect, column, j in zip(grouping.effects, grouping.column_names, grouping.predictors, strict=True):
        if column != INTERCEPT:
            yield f"coefficient of {effect}"
        else:
            yield "baseline" if effect == column else f"baseline for {model.predictors[j].parameter.name}"


def term_columns(model: Model, term: CodedTerm) -> list[str]:
    """The columns of the data from which a term is computed."""
    return list(dict.fromkeys(column for name in term.term for column in model.spec.variables[name].names()))


def predictors(model: Model) -> dict[str, list[str]]:
    """Each column that has an effect, with the columns that it interacts with."""
    found: dict[str, dict[str, None]] = {}
    table = model.parameter_table
    for term in [block.term for block in table.blocks] + [curve.term for curve in table.curves]:
        columns = [] if term.players else term_columns(model, term)
        for column in columns:
            found.setdefault(column, {}).update(dict.fromkeys(other for other in columns if other != column))
    return {column: list(partners) for column, partners in found.items()}


def factor_levels(model: Model, column: str) -> tuple[object, ...] | None:
    """A column's levels, if the model takes it as a factor."""
    shapes = (model.shapes[name] for name, node in model.spec.variables.items() if bare_column(node) == column)
    return next((shape for shape in shapes if isinstance(shape, tuple)), None)


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]
