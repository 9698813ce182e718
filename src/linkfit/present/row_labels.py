"""The rows of a journal's table: a variable in words, with its levels under it and the reference among them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from linkfit.data.labels import Label, in_display_order
from linkfit.errors import OptionError, suggestion
from linkfit.model.model import Model
from linkfit.model.parameter_table import ParameterEntry, spelled
from linkfit.present import naming
from linkfit.terms.coding import CodedTerm


class RowKey(NamedTuple):
    """A row's place in the table, whatever the user calls it. A level of a factor stands under its `heading`."""

    part: str  # such as a multinomial model's category
    heading: str
    name: str


class Labels:
    """The user's words for columns, (column, level) pairs and parameters. It notes those that were asked for."""

    def __init__(self, given: Mapping[Hashable, str] | None):
        if not isinstance(given or {}, Mapping) or not all(isinstance(text, str) for text in (given or {}).values()):
            raise OptionError(
                f"labels takes a dict of names and their text, such as {{'lwt': 'Weight'}}, not {given!r}."
            )
        self._given = {spelled(name): text for name, text in (given or {}).items()}
        self._asked: dict[str, None] = {}

    def __call__(self, name: Hashable, otherwise: object = None) -> str:
        self._asked[spelled(name)] = None
        return self._given.get(spelled(name), spelled(name) if otherwise is None else str(otherwise))

    def check_all_used(self) -> None:
        for name in self._given.keys() - self._asked.keys():
            raise OptionError(f"labels names {name!r}, which is in no row. {suggestion(name, self._asked)}")


class LabelledRow(NamedTuple):
    """A row with its words. `parameter` names the estimate that goes in it, and is None for a reference level."""

    row: RowKey
    heading: str
    label: str
    parameter: str | None


def coefficient_rows(model: Model, names: Sequence[Hashable], labels: Labels) -> Iterator[LabelledRow]:
    """For these coefficients, and before each factor's first for its reference."""
    wanted = set(names)
    entries = {entry.name: entry for entry in model.parameter_table.entries() if entry.name in wanted}
    begun: set[tuple[int, str]] = set()
    for name in names:
        entry = entries[name]
        term, part = entry.term, str(name[0]) if isinstance(name, tuple) else ""
        prefix = f"{labels(part)}: " if part else ""
        if len(term.term) != 1 or not entry.level or term.players:
            inner = name[1] if isinstance(name, tuple) else name
            words = labels(inner, _in_words(model, entry, str(inner), labels))
            yield LabelledRow(RowKey(part, "", str(inner)), "", labels(name, prefix + words), spelled(name))
            continue
        column = _plain(model, term.term[0])
        levels = [(entry.level[0], spelled(name))]
        if term.contrasts[0] and (entry.predictor, column) not in begun:
            levels.insert(0, (_reference(term), ""))
            begun.add((entry.predictor, column))
        for level, parameter in levels:
            label = labels((column, level), level)
            label = labels(parameter, label) if parameter else label
            yield LabelledRow(RowKey(part, column, str(level)), prefix + labels(column), label, parameter or None)


def _reference(term: CodedTerm) -> Label:
    assert isinstance(term.shapes[0], tuple)
    return in_display_order(term.shapes[0])[0]


def _plain(model: Model, variable: str) -> str:
    """The column, for `C(x)` and `cut(x, ...)`."""
    if (node := model.spec.variables.get(variable)) is None:
        return variable
    return naming.plain_name(node.children[0] if node.calls("cut") and node.children[0].kind == "name" else node)


def _in_words(model: Model, entry: ParameterEntry, name: str, labels: Labels) -> str:
    """An interaction as "age × race (black)". A basis keeps the numbers of its columns."""
    term, levels = entry.term, iter(entry.level)
    if len(term.term) < 2 or any(isinstance(shape, int) and shape > 1 for shape in term.shapes):
        return name
    words = []
    for variable, shape in zip(term.term, term.shapes, strict=True):
        column = _plain(model, variable)
        level = next(levels) if isinstance(shape, tuple) else None
        words.append(labels(column) if level is None else f"{labels(column)} ({labels((column, level), level)})")
    return " × ".join(words)
