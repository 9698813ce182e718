"""The terms of a formula, once its operators have been expanded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from linkfit.errors import FormulaError, suggestion
from linkfit.formula.smooths import SmoothCall
from linkfit.formula.syntax import Node, name_node, parse

Term = tuple[str, ...]  # the names of its variables


def term_name(term: Term) -> str:
    return ":".join(term)


class Terms(NamedTuple):
    """A sum of terms, with or without an intercept."""

    intercept: bool
    terms: tuple[Term, ...]


class SeriesCall(NamedTuple):
    """A term such as `ar1(time | group)`."""

    function: str
    time: str
    text: str


class Bar(NamedTuple):
    """A group-level term, `(effects | group)`."""

    effects: Terms
    group: Term
    correlated: bool
    series: SeriesCall | None = None  # then the last variable of `group` is the time
    spread_names: tuple[str, ...] = ()  # for a term that is built in code: its sds, and then its correlations
    builder: Callable[..., Any] | None = None  # for one with a penalty of its own: remakes its `Grouping`
    structure: str = ""  # the function of a term such as `equal(x | group)`, which names its penalty


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula whose operators have been expanded into terms."""

    source: str  # exactly as given, since a name in backticks may hold a line break
    outcome: Node | None
    fixed: Terms
    bars: tuple[Bar, ...]
    offsets: tuple[Node, ...]
    variables: dict[str, Node]  # of the fixed terms, the smooths and the bars' effects
    groups: dict[str, Node]
    mentioned: tuple[str, ...]  # the columns that are enough to expand the same text to the same terms
    smooths: tuple[SmoothCall, ...] = ()
    set_columns: tuple[str, ...] = ()  # of `strata(...)`, whose combinations are the matched sets

    @property
    def text(self) -> str:
        return self.source.replace("\n", " ")

    @cached_property
    def predictor_columns(self) -> tuple[str, ...]:
        return columns_of([*self.variables.values(), *self.offsets, *map(name_node, self.set_columns)])

    @cached_property
    def group_columns(self) -> tuple[str, ...]:
        return columns_of(self.groups.values())

    @cached_property
    def outcome_columns(self) -> tuple[str, ...]:
        return columns_of([self.outcome] if self.outcome else [])

    def find_term(self, text: str) -> Term:
        """The fixed term that a user means, whatever its spacing or the order of its variables."""
        by_name = {term_name(term): term for term in self.fixed.terms}
        if text in by_name:
            return by_name[text]
        node = parse(text, sides=1)[0]
        wanted = set(node.children if node.kind == "chain" and node.value[0] == ":" else [node])
        for term in self.fixed.terms:
            if {self.variables[name] for name in term} == wanted:
                return term
        raise FormulaError(f"The formula has no term {text!r}. {suggestion(text, by_name)}")


class Condition(NamedTuple):
    """What `subset=` asks of a row."""

    source: str
    node: Node


def columns_of(nodes: Iterable[Node]) -> tuple[str, ...]:
    """The columns that these expressions read, in the order of their first mention."""
    return tuple(dict.fromkeys(name for node in nodes for name in node.names()))
