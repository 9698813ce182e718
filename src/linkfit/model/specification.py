"""What the user asked for, before any row is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from linkfit.data.table import check_columns
from linkfit.errors import FormulaError, OptionError, check_names, listing
from linkfit.families.base import Family
from linkfit.formula.functions import label_arguments
from linkfit.formula.reading import read_condition, read_formula
from linkfit.formula.smooths import SmoothCall
from linkfit.formula.syntax import Node
from linkfit.formula.terms import Bar, Condition, Formula, Term


class Roles(NamedTuple):
    """The columns that options name."""

    exposure: str | None = None
    weights: str | None = None
    frequencies: str | None = None
    cluster: str | None = None
    second_cluster: str | None = None
    strata: str | None = None
    sampling_weights: str | None = None

    def clustered(self, cluster: str | Sequence[str] | None) -> "Roles":
        """These roles with the column, or the list of two, that `cluster=` names."""
        names = list(cluster) if isinstance(cluster, list | tuple) else [cluster]
        if not (len(names) == 1 or (len(names) == 2 and all(isinstance(name, str) for name in names))):
            raise OptionError(f"cluster= takes the name of a column, or a list of two, not {listing(names) or '[]'}.")
        first, second = names[0], names[1] if len(names) == 2 and names[1] != names[0] else None
        return self._replace(cluster=first, second_cluster=second)  # type: ignore[arg-type]

    @property
    def identifiers(self) -> dict[str, str]:
        """By role, the columns that say which rows were drawn together."""
        return {role: name for role in ("cluster", "second_cluster", "strata") if (name := getattr(self, role))}

    @property
    def is_survey(self) -> bool:
        return self.sampling_weights is not None or self.strata is not None

    def given(self) -> list[str]:
        return [name for name in self if name is not None]


@dataclass(frozen=True)
class Specification:
    """The formulas, the family and the columns that options name."""

    formula: Formula
    sides: dict[str, Formula]  # the formulas of other parameters than the location, by the parameter's name
    family: Family
    roles: Roles
    subset: Condition | None = None
    unpenalized: frozenset[Term] | None = None  # under the elastic net, the terms that are free of it

    @classmethod
    def read(
        cls, text: str, family: Family, roles: Roles, columns: Sequence[str], subset: str | None = None
    ) -> "Specification":
        check_names(**roles._asdict())
        check_columns(roles.given(), columns)
        formula = read_formula(text, columns, roles.given())
        reserved = [*roles.given(), *formula.outcome_columns, *formula.group_columns]
        sides = {name: read_formula(side, columns, reserved, sides=1) for name, side in family.formulas.items()}
        for name, side in sides.items():
            if formula.outcome is not None and formula.outcome in side.variables.values():
                raise FormulaError(f"{formula.outcome.text!r} is the outcome, so it cannot be in the model for {name}.")
        if formula.set_columns:
            _check_matched(formula, family)
        return cls(formula, sides, family, roles, None if subset is None else read_condition(subset, columns))

    @property
    def formulas(self) -> list[Formula]:
        return [self.formula, *self.sides.values()]

    @cached_property
    def variables(self) -> dict[str, Node]:
        return {name: node for formula in self.formulas for name, node in formula.variables.items()}

    @cached_property
    def bars(self) -> tuple[Bar, ...]:
        """The group-level terms of every formula."""
        return tuple([bar for formula in self.formulas for bar in formula.bars])

    @cached_property
    def smooths(self) -> tuple[SmoothCall, ...]:
        return tuple({smooth.text: smooth for formula in self.formulas for smooth in formula.smooths}.values())

    @cached_property
    def groups(self) -> dict[str, Node]:
        return {name: node for formula in self.formulas for name, node in formula.groups.items()}

    @property
    def nodes(self) -> list[Node]:
        """Every expression that is computed from the data."""
        offsets = [node for formula in self.formulas for node in formula.offsets]
        return [*self.variables.values(), *self.groups.values(), *offsets, self.outcome]

    @property
    def expressions(self) -> list[Node]:
        """The `nodes`, and the condition that chooses the rows."""
        return [*self.nodes, *([self.subset.node] if self.subset else [])]

    @property
    def outcome(self) -> Node:
        assert self.formula.outcome is not None
        return self.formula.outcome

    @property
    def outcome_parts(self) -> list[tuple[str, Node]]:
        """The names and expressions of cbind's columns; none for any other outcome."""
        parts = self.outcome.children if self.outcome.calls("cbind") else ()
        return [(part.value, part.children[0]) if part.kind == "keyword" else (part.text, part) for part in parts]

    @cached_property
    def label_columns(self) -> frozenset[str]:
        """The columns whose values name something, and so are taken from a file as they were written."""
        is_nominal = self.family.is_categorical and not self.family.ordered
        named = [*self.groups.values(), *([self.outcome] if is_nominal else [])]
        for root in self.expressions:
            named += label_arguments(root)
        identifiers = self.roles.identifiers.values()
        bare = [node.value for node in named if node.kind == "name"]
        return frozenset([*identifiers, *self.formula.set_columns, *bare])

    @property
    def grouping_columns(self) -> list[str]:
        """The columns that predictions need only to find a row's groups."""
        others = self.columns(outcome=False, groups=False)
        return [name for name in self.columns(outcome=False) if name not in others]

    def columns(self, outcome: bool = True, groups: bool = True) -> list[str]:
        """The columns that are needed to fit or, without the outcome, to predict."""
        choosing = self.subset.node.names() if outcome and self.subset else []
        return list(dict.fromkeys([*self.required_columns(outcome, groups), *choosing]))

    def required_columns(self, outcome: bool = True, groups: bool = True) -> list[str]:
        """The columns in which a row must have a value."""
        names = [name for formula in self.formulas for name in formula.predictor_columns]
        if groups:
            names += [name for formula in self.formulas for name in formula.group_columns]
        if outcome:
            return list(dict.fromkeys([*self.formula.outcome_columns, *names, *self.roles.given()]))
        return list(dict.fromkeys([*names, *Roles(self.roles.exposure).given()]))


def _check_matched(formula: Formula, family: Family) -> None:
    if (family.name, family.curve.name) != ("binomial", "logit"):
        raise OptionError(
            f"strata() is for family='binomial' with the logit link, not {family.name} with the {family.curve} link. "
            "For matched counts, put the sets in a Poisson model as a factor, which gives the same estimates."
        )
    if formula.smooths:
        raise OptionError("strata() takes no penalized smooth. Use a spline such as ns(x, df=4).")
