"""From the columns that `lf.paired` is given to the model that the engines read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from linkfit.data.sources import Source
from linkfit.data.table import check_columns
from linkfit.errors import (
    FormulaError,
    OptionError,
    check_choice,
    listing,
)
from linkfit.families.links import check_positive
from linkfit.formula.reading import read_formula
from linkfit.model.specification import Roles, Specification
from linkfit.ratings.drift import pooled_abilities
from linkfit.ratings.games import Game, HalfPoints
from linkfit.ratings.pairing import ADVANTAGE, Pairing
from linkfit.ratings.reading import Games

# The columns of the first player, the second and the result, as arenas, chess and leagues publish them.
_USUAL_COLUMNS = (
    ("model_a", "model_b", "winner"),
    ("White", "Black", "Result"),
    ("white", "black", "result"),
    ("home", "away", "result"),
    ("home_team", "away_team", "result"),
    ("first", "second", "result"),
)


def read_pairing(source: Source, first: Any, second: Any, result: Any, counts: Any, advantage: Any) -> Pairing:
    """The checked columns. Any that is not given is the usual one, if the data have one set of those."""
    needs_result = result is None and counts is None
    usual = [
        names
        for names in _USUAL_COLUMNS
        if _may_be(first, names[0], source)
        and _may_be(second, names[1], source)
        and (not needs_result or names[2] in source.columns)
    ]
    if len(usual) == 1:
        first, second, result = usual[0] if needs_result else (*usual[0][:2], result)
    if (result is None) == (counts is None):
        raise OptionError("Give either result=, a column of results, or counts=, the columns of wins and losses.")
    if counts is not None and not (isinstance(counts, list | tuple) and len(counts) in (2, 3)):
        raise OptionError(
            f"counts= takes two or three columns, (wins, losses) or (wins, losses, draws), not {counts!r}."
        )
    if not isinstance(advantage, bool | np.bool_ | str):
        raise OptionError(f"advantage= takes True, False or the name of a column, not {type(advantage).__name__}.")
    if first is None or second is None:
        raise OptionError(f"Give first= and second=, the players' columns among {listing(source.columns, 12)}.")
    names = [first, second, *([result] if counts is None else counts)]
    if not all(isinstance(name, str | int | float) for name in names):
        raise OptionError("first=, second=, result= and counts= take the names of columns, not the columns themselves.")
    first, second, *outcome = names = [str(name) for name in names]
    check_columns([*names, advantage] if isinstance(advantage, str) else names, source.columns)
    if len(set(names)) < len(names):
        raise OptionError(f"The players and results need different columns, but these are {listing(names)}.")
    return Pairing(first, second, tuple(outcome), advantage if isinstance(advantage, str) else bool(advantage))


def _may_be(given: object, usual: str, source: Source) -> bool:
    """Whether an option names this usual column, or is left out and the data have that column."""
    return usual in source.columns if given is None else isinstance(given, str) and given == usual


def read_spreads(spreads: Any, drifts: bool) -> tuple[tuple[str, float], ...]:
    """The standard deviations that `spreads=` fixes."""
    if not isinstance(spreads, Mapping | None):
        raise OptionError(f"spreads= takes a dict such as {{'ability': 0.8, 'drift': 0.1}}, not {spreads!r}.")
    for name, value in (spreads or {}).items():
        check_choice("spreads", name, ("ability", "drift"))
        if name == "drift" and not drifts:
            raise OptionError("A drift needs time=, the column that says when each game was played.")
        if not (name == "drift" and isinstance(value, Real) and value == 0):
            check_positive(f"The spread of {name}", value)
    return tuple((name, float(value)) for name, value in (spreads or {}).items())


def with_abilities(spec: Specification, pairing: Pairing) -> Specification:
    """The specification, with the penalty that the pairing gives to hierarchical abilities."""
    formula = spec.formula
    builder = partial(pooled_abilities, dict(pairing.spreads), pairing.time is not None)
    bars = [
        bar._replace(builder=builder) if formula.groups[bar.group[0]].calls("ability") else bar for bar in formula.bars
    ]
    return replace(spec, formula=replace(formula, bars=tuple(bars)))


def specification_of(games: Games, roles: Roles) -> Specification:
    """The model of these games, with the columns under the names that its formula gives them."""
    pairing, given = games.pairing, games.source.columns
    used = [pairing.first, pairing.second, *pairing.outcome, *roles.given()]
    used = [name for name in used if isinstance(name, str)]
    check_columns([*used, *filter(None, [pairing.time])], given)
    mentioned: Sequence[str] = ()
    if pairing.covariates is not None:  # read apart first, so that a message shows only what the user wrote
        mentioned = read_formula(pairing.covariates, given, [*used, str(pairing.advantage)], sides=1).mentioned
    for name in mentioned:
        if name in pairing.outcome:
            raise FormulaError(f"{name!r} is the outcome, so it cannot also be a covariate.")
        if name != pairing.alias(name):
            raise FormulaError(f"A covariate cannot be called {name!r}. Rename the column.")
    roles = Roles(*(pairing.alias(name) if isinstance(name, str) else name for name in roles))
    columns = [*map(pairing.alias, used), *mentioned]
    if pairing.advantage:
        columns.append(ADVANTAGE)
    family = HalfPoints() if pairing.ties == "half" else Game()
    return with_abilities(Specification.read(pairing.formula(), family, roles, list(dict.fromkeys(columns))), pairing)
