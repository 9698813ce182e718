"""From the columns that `lf.paired` is given to the model that the engines read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linkfit.data.sources import Source
from linkfit.data.table import check_columns
from linkfit.errors import (
    FormulaError,
    OptionError,
    listing,
)
from linkfit.formula.terms import read_formula
from linkfit.model.specification import Roles, Specification
from linkfit.ratings.games import Game
from linkfit.ratings.pairing import ADVANTAGE, Games, Pairing


def read_pairing(source: Source, first: Any, second: Any, result: Any, counts: Any, advantage: Any) -> Pairing:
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


def specification_of(games: Games, roles: Roles) -> Specification:
    pairing, given = games.pairing, games.source.columns
    used = [pairing.first, pairing.second, *pairing.outcome, *roles.given()]
    used = [name for name in used if isinstance(name, str)]
    check_columns(used, given)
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
    return Specification.read(pairing.formula(), Game(), roles, list(dict.fromkeys(columns)))
