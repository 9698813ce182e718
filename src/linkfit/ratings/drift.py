"""Abilities that change with time: each player's follows a random walk over the times at which they played."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from linkfit.data.columns import Dates, Factor
from linkfit.data.table import Table
from linkfit.errors import DataError
from linkfit.formula.evaluation import Variable
from linkfit.numerics.expressions import Value, sqrt
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns, Grouping, Neighbours
from linkfit.terms.markov import Gap, LevelLinks, Markov
from linkfit.terms.penalty import Spread
from linkfit.terms.series import Series, split_levels

_DAYS_IN_A_YEAR = 365.25
# A variance of log odds that no games could show. Added to each step, it keeps a spread of 0 an ordinary point.
_LEAST_VARIANCE = 1e-9
# The slope in a drift near 0 is lost to rounding unless steps have more, so a search adds this much where it can.
_SEARCHED_VARIANCE, _SEARCHED_IN_A_HISTORY = 2e-7, 2e-5


class RandomWalk(Markov):
    """A first ability has the sd `sd(ability)`, and each step the variance `sd(drift)`² times the time passed."""

    def loadings(self, *values: Value) -> list[list[Value]]:
        return [[1.0]]

    def first(self, *values: Value) -> Value:
        return sqrt(values[0] * values[0] + _LEAST_VARIANCE)

    def step(self, gap: Gap, *values: Value) -> tuple[Value, Value]:
        return 1.0, sqrt(values[1] * values[1] * gap.length + self._least_step)

    @cached_property
    def _least_step(self) -> float:
        if self.parameters[1].fixed is not None:
            return _LEAST_VARIANCE
        firsts = np.flatnonzero(~self.links.follows[self.links.order])
        longest = np.diff(firsts, append=len(self.links.order)).max()
        return float(np.clip(_SEARCHED_IN_A_HISTORY / longest, _LEAST_VARIANCE, _SEARCHED_VARIANCE))


@dataclass(frozen=True)
class Histories(Series):
    """The players' series. A game adds the first player's ability at its time, and subtracts the second's."""

    def grouped(self, factor: Factor | None, variables: Mapping[str, Variable], rows: int) -> GroupColumns:
        both = Grouping.grouped(self, factor, variables, rows)
        assert both.against is not None
        if min(both.codes.min(initial=0), both.against.min(initial=0)) >= 0:
            return both
        if factor is None or factor.against is None:
            return both._replace(neighbours=Neighbours.none(rows), against_neighbours=Neighbours.none(rows))
        near = self.neighbours(factor.levels)
        return both._replace(neighbours=near.take(factor.codes), against_neighbours=near.take(factor.against))

    def check_new(self, given: Factor, is_new: Array, locate: Callable[[int], str]) -> None:
        """The players' names were checked when the games were read."""


def pooled_abilities(spreads: Mapping[str, float], drifts: bool, plain: Grouping) -> Grouping:
    """The term of hierarchical abilities, from the plain one for its levels. `spreads` are those to hold."""
    ability = Spread("sd(ability)", fixed=spreads.get("ability"))
    if not drifts:
        return replace(plain, penalty=replace(plain.penalty, parameters=(ability,))) if spreads else plain
    players, times = split_levels(plain.levels, "time=", False)
    links = LevelLinks.along(pd.factorize(players)[0], times)
    if not links.follows.any():
        raise DataError("No player has games at two different times, so nothing can drift. Use hierarchical=True.")
    # Over the whole span of the games, a moderate drift is half of a moderate spread of abilities.
    drift = Spread("sd(drift)", unit=0.5 / math.sqrt(np.ptp(times)), fixed=spreads.get("drift"))
    walking = replace(plain, penalty=RandomWalk((ability, drift), links))
    shared = {field.name: getattr(walking, field.name) for field in fields(walking)}
    return Histories(**shared, series=players, times=times)


def at_times(players: Factor, times: Array) -> Factor:
    """A level for each player at each time, spelled "player:time". A game with no time has no players."""
    assert players.against is not None
    steps, distinct = pd.factorize(times, sort=True)
    sides = np.array([players.codes, players.against], np.int64)
    is_known = (sides >= 0) & (steps >= 0)
    found, keys = pd.factorize((sides * len(distinct) + steps)[is_known], sort=True)
    codes = np.full(sides.shape, -1, np.int32)
    codes[is_known] = found
    names = np.array([f"{player}:" for player in players.levels], object)
    moments = np.array([repr(time) for time in distinct.tolist()], object)
    return Factor(codes[0], (names[keys // len(distinct)] + moments[keys % len(distinct)]).tolist(), against=codes[1])


def years_of(table: Table, name: str) -> tuple[Array, bool]:
    """A column of times as numbers, and whether they were dates, which count in years since 1970."""
    column = table[name]
    if isinstance(column, Dates):
        return column.days / _DAYS_IN_A_YEAR, True
    if not isinstance(column, Factor):
        if (is_infinite := np.isinf(column)).any():
            raise DataError(f"{name!r} is infinite in {table.locate(int(is_infinite.argmax()))}, which is no time.")
        return column, False
    if not any(isinstance(level, str) for level in column.levels):
        return np.array([*column.levels, np.nan], float)[column.codes], False
    # PGN writes 1988.04.??, with question marks for what is not known.
    texts = pd.Series(column.levels, dtype=object).astype(str)
    iso = texts.str.replace(r"^(\d{4})[./]([\d?]{2})[./]([\d?]{2})$", r"\1-\2-\3", regex=True).str.replace("??", "01")
    is_unknown = texts.str.startswith("????")
    dates = pd.to_datetime(iso.mask(is_unknown), format="ISO8601", utc=True, errors="coerce")
    if (is_odd := np.append(dates.isna() & ~is_unknown, False)[column.codes]).any():
        row = int(is_odd.argmax())
        raise DataError(
            f"{name!r} holds {column.levels[column.codes[row]]!r} in {table.locate(row)}, which is no time. "
            "Write numbers, or dates as 2020-12-31."
        )
    days = (dates - pd.Timestamp("1970-01-01", tz="UTC")) / pd.Timedelta(days=1)
    return np.append(days.to_numpy(float), np.nan)[column.codes] / _DAYS_IN_A_YEAR, True


def as_dates(years: Array) -> pd.DatetimeIndex:
    return pd.to_datetime(np.rint(years * _DAYS_IN_A_YEAR * 86_400_000).astype(np.int64), unit="ms")
