"""Catch a misspelt level in a comparison such as `arm != "plcebo"`, which would hold in every row or in none."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from linkfit.data.labels import as_label
from linkfit.data.partitions import Partitions
from linkfit.data.table import Table
from linkfit.errors import DataError, listing, suggestion, warn
from linkfit.formula.evaluation import Evaluator, constant
from linkfit.formula.functions import is_match_with_text
from linkfit.formula.syntax import Node
from linkfit.formula.transforms import TRANSFORMS
from linkfit.model.specification import Specification


class Match(NamedTuple):
    """A comparison of a column with one or more words."""

    text: str
    column: Node
    words: list[str]


def check_compared_levels(spec: Specification, tables: Partitions[Table]) -> None:
    """Refuse a comparison that names no level of its column, and warn of a list that names only some.

    It takes all the rows of a fit, since a part of them, or new data, may rightly lack a level.
    """
    if not (matches := [match for root in spec.expressions for match in _matches(root)]):
        return
    seen: list[dict[str, None]] = [{} for _ in matches]
    for part in tables.map(partial(_levels, [match.column for match in matches])):
        for levels, more in zip(seen, part, strict=True):
            levels.update(dict.fromkeys(more))
        if all(word in levels for match, levels in zip(matches, seen, strict=True) for word in match.words):
            return
    for match, levels in zip(matches, seen, strict=True):
        if levels and (absent := [word for word in match.words if word not in levels]):
            nearest = suggestion(absent[0], levels)
            message = (
                f"{match.text} names {listing(absent)}, but {match.column.text!r} has no such level. {nearest} "
                "If the spelling is right, leave that out, or make it a category of the column."
            )
            if len(absent) == len(match.words):
                raise DataError(message)
            warn(message)


def _matches(root: Node) -> Iterator[Match]:
    for node in root.walk():
        if is_match_with_text(node) and len(node.children) == 2 and not any(n.calls(*TRANSFORMS) for n in node.walk()):
            column, other = sorted(node.children, key=lambda child: not child.names())
            if column.names() and not other.names():
                stated = constant(other)
                wanted = list(map(as_label, stated if isinstance(stated, list) else [stated]))
                if all(isinstance(each, str) for each in wanted):
                    yield Match(node.text, column, list(map(str, wanted)))


def _levels(columns: Sequence[Node], table: Table) -> list[list[str]]:
    return [list(map(str, Evaluator(table, {}).factor(column).levels)) for column in columns]
