"""What the summaries of fits and of posteriors share."""

from collections import Counter

import numpy as np

from linkfit.data.labels import in_display_order
from linkfit.errors import listing
from linkfit.model.omissions import Omissions, describe_omissions
from linkfit.model.parameter_table import TermBlock, spelled
from linkfit.present.summary import Section
from linkfit.results.base import Result

FOLDED_FROM = 200  # coefficients of one term, which then take one line


def heading(result: Result, method: str) -> Section:
    """The formula, the family, the method, and what was counted."""
    model = result.model
    family = f"Family: {model.family.name}, link: {model.family.curve}"
    family += "".join(f", {name} part: ~ {side.text}" for name, side in model.spec.sides.items())
    subset = [f"subset: {model.spec.subset.source}"] if model.spec.subset else []
    groups = [f"{grouping.name}: {len(grouping.levels):,} levels" for grouping in model.groupings]
    counts = ", ".join([f"Observations: {result.nobs:,}", *given_roles(result), *subset, *groups])
    return Section(lines=[f"Formula: {result.formula}", family, f"Method: {method}", counts])


def given_roles(result: Result) -> list[str]:
    """Such as "exposure: years". Outside a survey, clusters are named with the standard errors instead."""
    roles = result.model.spec.roles
    shown = {role: name for role, name in roles._asdict().items() if roles.is_survey or "cluster" not in role}
    return [f"{role}: {name}" for role, name in shown.items() if name]


def data_notes(result: Result, omitted: Omissions | None = None) -> list[str]:
    """How the data were read: the event, the reference levels, and what was left out."""
    lines = result.family.describe()
    if references := result.model.references():
        lines.append(f"Reference levels: {', '.join(f'{name} = {level!r}' for name, level in references.items())}.")
    if result.aliased:
        lines.append(
            f"Not estimated, because the columns before them explain them: {listing(map(spelled, result.aliased))}."
        )
    return lines + describe_omissions(omitted or result.omitted)


def in_table_order(result: Result, shown: np.ndarray) -> np.ndarray:
    """The numbers of the marked coefficients, with a factor's levels as people order them: B2 before B10."""
    order = np.arange(len(shown))
    for block in result.model.parameter_table.blocks:
        term, numbers = block.term, block.coefficients
        if len(term.shapes) == 1 and isinstance(levels := term.shapes[0], tuple) and shown[numbers].any():
            number_of = dict(zip(levels[term.contrasts[0] :], range(numbers.start, numbers.stop), strict=False))
            order[numbers] = [number_of[level] for level in in_display_order(levels) if level in number_of]
    return order[shown[order]]


def listed_coefficients(result: Result, players: bool = True) -> np.ndarray:
    """Marks those that a table lists: all but the terms with hundreds of them and, if asked, the abilities."""
    table = result.model.parameter_table
    return ~table.mask([block for block in table.blocks if _is_large(block) or (block.term.players and not players)])


def unlisted_terms(result: Result, players: bool = True) -> list[str]:
    """A line for each term that has too many coefficients to list."""
    counts = Counter[str]()
    for block in result.model.parameter_table.blocks:
        if _is_large(block) and (players or not block.term.players):
            counts[spelled(block.key)] += block.coefficients.stop - block.coefficients.start
    return [f"{name}: {count:,} coefficients, not listed; see tidy()." for name, count in counts.items()]


def _is_large(block: TermBlock) -> bool:
    return block.coefficients.stop - block.coefficients.start >= FOLDED_FROM
