"""A model, as its formula's text and what was learned of each variable."""

from collections.abc import Mapping, Sequence

import numpy as np

from linkfit import limits
from linkfit.families.base import Family
from linkfit.formula.functions import CATEGORICAL
from linkfit.formula.reading import read_condition, read_formula
from linkfit.formula.syntax import Node
from linkfit.formula.terms import Formula, term_name
from linkfit.formula.transforms import TRANSFORMS, State
from linkfit.model.model import Model
from linkfit.model.specification import Roles, Specification
from linkfit.storage import families
from linkfit.storage.archive import require
from linkfit.storage.schema import FormulaRecord, Label, ModelRecord, Polynomial, Scaling, Spline
from linkfit.storage.smooths import restore_smooths, store_smooths
from linkfit.terms.coding import Shape

_TRANSFORM_RECORDS: dict[str, type[Scaling | Polynomial | Spline]] = {
    "center": Scaling,
    "scale": Scaling,
    "poly": Polynomial,
    "bs": Spline,
    "ns": Spline,
}


def store_model(model: Model, more_families: Sequence[type[Family]]) -> ModelRecord:
    spec = model.spec
    return ModelRecord(
        formula=store_formula(spec.formula),
        sides=[store_formula(side) for side in spec.sides.values()],
        family=families.store_family(model.family, more_families),
        outcome=families.store_outcome(model.family.form),
        roles={role: name for role, name in spec.roles._asdict().items() if name is not None},  # type: ignore[misc]
        subset=FormulaRecord(text=spec.subset.source, columns=spec.subset.node.names()) if spec.subset else None,
        mean_sampling_weight=model.mean_sampling_weight,
        transforms={text: _TRANSFORM_RECORDS[name](**model.states[text]) for text, name in _transforms(spec).items()},
        variables={name: shape if isinstance(shape, int) else list(shape) for name, shape in model.shapes.items()},
        groups={name: list(levels) for name, levels in model.group_levels.items()},
        coefficients=model.parameter_table.names,  # type: ignore[arg-type]
        smooths=store_smooths(model),
    )


def restore_model(record: ModelRecord, spec: Specification) -> Model:
    """The model of this specification, with what it had learned from the data."""
    calls = _transforms(spec)
    require(calls.keys() == record.transforms.keys(), "its transforms are not those of its formula")
    states = {text: _restore_state(name, record.transforms[text]) for text, name in calls.items()}
    require(record.variables.keys() == spec.variables.keys(), "its variables are not those of its formula")
    shapes = {name: _restore_shape(node, record.variables[name], states) for name, node in spec.variables.items()}
    states |= restore_smooths(record.smooths or {}, spec, shapes)
    grouped = dict.fromkeys(term_name(bar.group) for bar in spec.bars)
    require(record.groups.keys() == grouped.keys(), "its groups are not those of its formula")
    groups = {name: _distinct(name, record.groups[name]) for name in grouped}
    family = families.with_outcome(spec.family, record.outcome)
    model = Model(spec, family, states, shapes, groups, mean_sampling_weight=record.mean_sampling_weight)
    require(model.parameter_table.names == record.coefficients, "its coefficients are not those of its formula")
    return model


def store_formula(formula: Formula) -> FormulaRecord:
    return FormulaRecord(text=formula.source, columns=list(formula.mentioned))


def restore_specification(record: ModelRecord, more_families: Sequence[type[Family]]) -> Specification:
    family = families.restore_family(record.family, more_families)
    roles = Roles(**record.roles)
    formula = read_formula(record.formula.text, record.formula.columns, roles.given())
    reserved = [*roles.given(), *formula.outcome_columns, *formula.group_columns]
    require([side.text for side in record.sides] == [*family.formulas.values()], "its formulas are not its family's")
    read = [read_formula(side.text, side.columns, reserved, sides=1) for side in record.sides]
    sides = dict(zip(family.formulas, read, strict=True))
    subset = read_condition(record.subset.text, record.subset.columns) if record.subset else None
    return Specification(formula, sides, family, roles, subset)


def _transforms(spec: Specification) -> dict[str, str]:
    """The function of each call that learns from the data, by the call's text."""
    return {node.text: node.value for root in spec.nodes for node in root.walk() if node.calls(*TRANSFORMS)}


def _restore_state(function: str, record: Scaling | Polynomial | Spline) -> State:
    complaint, state = f"the state of {function}() is not valid", record.model_dump()
    require(isinstance(record, _TRANSFORM_RECORDS[function]), complaint)
    if function == "ns":
        require(state.pop("degree") is None, complaint)
    require("degree" not in state or 1 <= (state["degree"] or 0) <= limits.BASIS_COLUMNS, complaint)
    if isinstance(record, Spline):
        knots = record.knots
        require(2 <= len(knots) <= limits.BASIS_COLUMNS + 2 and knots == sorted(knots), complaint)
        require(knots[0] < knots[1] and knots[-2] < knots[-1], complaint)
    if isinstance(record, Polynomial) and record.centres is not None:
        require(len(record.centres) == len(record.norms or ()) - 1 == record.degree, complaint)
    return state


def _restore_shape(node: Node, shape: int | list[Label], states: Mapping[str, State]) -> Shape:
    """A design takes its width from the formula and the parameters take theirs from here, so the two must agree."""
    if not isinstance(shape, int):
        return _distinct(node.text, shape)
    while node.calls("I"):
        node = node.children[0]
    require(not node.calls(*CATEGORICAL, "ability"), f"{node.text} has no levels")
    probe = np.zeros(1)
    if node.calls(*TRANSFORMS):
        with np.errstate(all="ignore"):
            probe = TRANSFORMS[node.value].apply(probe, **states[node.text])
    require(shape == (len(probe) if probe.ndim == 2 else 0), f"{node.text} has the wrong number of columns")
    return shape


def _distinct(name: str, levels: list[Label]) -> tuple[Label, ...]:
    require(0 < len(levels) == len(set(levels)), f"the levels of {name} are missing or repeated")
    return tuple(levels)
