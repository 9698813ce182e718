"""The columns and options of a paired comparison, and the formula that they stand for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from linkfit.data.labels import Label
from linkfit.data.partitions import Whole
from linkfit.data.table import from_frame
from linkfit.formula.syntax import quoted
from linkfit.model.model import Model
from linkfit.model.problem import Problem

ADVANTAGE = "advantage"  # the coefficient, and so the column that it multiplies


class Pairing(NamedTuple):
    """All that a paired result holds beyond its base, in plain values. Names are the user's own."""

    first: str
    second: str
    outcome: tuple[str, ...]  # the column of results, or those of the counts
    advantage: bool | str = True
    covariates: str | None = None
    hierarchical: bool = False
    reference: Label = None
    unfinished: int = 0  # games left out
    # In a hierarchical fit, the variance of each ability's difference from the reference's, given the parameters.
    variances: tuple[float, ...] = ()
    ties: str = "davidson"
    spreads: tuple[tuple[str, float], ...] = ()  # those that the user fixed, of "ability" and "drift"
    unlinked: tuple[Label, ...] = ()  # players who were left out for never meeting the rest
    unlinked_games: int = 0
    time: str | None = None
    is_dated: bool = False  # the times were dates, and are held in years since 1970
    last_time: float = 0.0
    players: tuple[Label, ...] = ()  # with times, whose levels are a player at a time

    def alias(self, column: str) -> str:
        """What formulas call a column. They cannot spell a backtick, and the advantage has a column of its own."""
        return f"{column} (column)" if column == ADVANTAGE and self.advantage else column.replace("`", "'")

    def formula(self) -> str:
        first, second, *outcome = (quoted(self.alias(name)) for name in (self.first, self.second, *self.outcome))
        abilities, covariates = f"ability({first}, {second})", (self.covariates or "").strip().removeprefix("~")
        terms = [f"(1 | {abilities})" if self.hierarchical else abilities]
        if self.advantage:
            terms.append(ADVANTAGE)
        if covariates:
            terms.append(f"({covariates})")
        left = f"cbind({', '.join(outcome)})" if len(outcome) > 1 else outcome[0]
        return f"{left} ~ {' + '.join(terms)} - 1"


def players_of(model: Model) -> Sequence[Label]:
    """The levels that have an ability each."""
    for name, node in model.spec.variables.items():
        if node.calls("ability"):
            return model.shapes[name]  # type: ignore[return-value]
    return next(grouping.levels for grouping in model.groupings if grouping.players)


def group_of_players(model: Model) -> int:
    """Which grouping holds hierarchical abilities."""
    return [grouping.players for grouping in model.groupings].index(True)


def tabulated(problem: Problem) -> Problem:
    """The same likelihood from one row, with its frequency, for each kind of game."""
    rows, spec = problem.rows.part, problem.model.spec
    counter = "+".join(columns := spec.columns())  # a name that no column has
    games = rows.table.frame()[columns].iloc[slice(None) if rows.kept is None else rows.kept]
    games[counter] = 1.0 if rows.frequencies is None else rows.frequencies
    kinds = games.groupby(columns, observed=True, as_index=False)[counter].sum()
    spec = replace(spec, roles=spec.roles._replace(frequencies=counter))
    return Problem.read(spec, Whole(from_frame(kinds, spec.columns())))
