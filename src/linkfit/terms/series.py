"""Terms such as `ar1(time | group)`: an effect for each time in each group, linked to the one before."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from linkfit.data.columns import Factor
from linkfit.data.labels import Label
from linkfit.data.text import Spellings
from linkfit.errors import DataError
from linkfit.formula.evaluation import Variable
from linkfit.formula.functions import SERIES
from linkfit.numerics.types import Array
from linkfit.terms.coding import INTERCEPT
from linkfit.terms.grouping import GroupColumns, Grouping, Neighbours, refuse_twins
from linkfit.terms.markov import LevelLinks, Markov
from linkfit.terms.penalty import Correlation, Spread


class SeriesPenalty(Markov):
    """A subclass becomes a function of formulas, `function(time | group)` or `function(time)`."""

    function: ClassVar[str]
    whole_times: ClassVar[bool] = False  # whether a time with a fraction is refused

    def __init_subclass__(cls, **options: Any):
        super().__init_subclass__(**options)
        SERIES[cls.function] = cls

    @classmethod
    def declare(cls, label: str) -> tuple[Spread | Correlation, ...]:
        """The parameters, named for a label such as "mare: ar1(visit)"."""
        return (Spread(f"sd({label})"),)


@dataclass(frozen=True)
class Series(Grouping):
    """A group-level term with an effect for each time in each group.

    Its levels are the pairs of a group and a time that occur, spelled "group:time", or else the times alone.
    """

    series: Array  # of each level, as a label
    times: Array

    @classmethod
    def of(cls, function: str, name: str, label: str, factor: str, levels: Sequence[Label], predictor: int) -> "Series":
        kind: type[SeriesPenalty] = SERIES[function]
        series, times = split_levels(levels, name, kind.whole_times)
        links = LevelLinks.along(pd.factorize(series)[0], times)
        if not links.follows.any():
            raise DataError(
                f"{name} has no series with more than one time, so no effect follows another. Write (1 | group)."
            )
        penalty = kind(kind.declare(label), links)
        return cls(name, factor, tuple(levels), (), (INTERCEPT,), (), (predictor,), penalty, False, series, times)

    def grouped(self, factor: Factor | None, variables: Mapping[str, Variable], rows: int) -> GroupColumns:
        codes = np.full(rows, -1, np.int32) if factor is None else factor.recoded(self.levels).codes
        neighbours = None
        if codes.min(initial=0) < 0:
            if factor is not None and isinstance(self.penalty, SeriesPenalty):
                split_levels(factor.levels, self.name, self.penalty.whole_times)  # refuses a time that cannot be
            neighbours = Neighbours.none(rows) if factor is None else self.neighbours(factor.levels).take(factor.codes)
        return GroupColumns(codes, len(self.levels), self.predictors, [1.0], self.penalty, None, neighbours)

    def neighbours(self, levels: Sequence[Label]) -> Neighbours:
        """For each of these, the fitted levels of its series that come just before and just after it."""
        assert isinstance(self.penalty, Markov)
        series, times = split_levels(levels, self.name, False)
        codes = pd.factorize(np.concatenate([self.series, series]))[0]
        known, wanted, order = codes[: len(self.series)], codes[len(self.series) :], self.penalty.links.order
        # Complex numbers sort by their real part first, as the links' order does by series.
        places = np.searchsorted((known + 1j * self.times)[order], wanted + 1j * times)
        found = []
        for at in (places - 1, places):
            level = order[np.clip(at, 0, len(order) - 1)]
            exists = (at >= 0) & (at < len(order)) & (known[level] == wanted)
            gaps = abs(self.times[level] - times)  # 0 for a fitted level, which needs no neighbours
            found += [np.where(exists, level, -1), np.where(exists & (gaps > 0), gaps, 1.0)]
        return Neighbours(*found)

    def check_new(self, given: Factor, is_new: Array, locate: Callable[[int], str]) -> None:
        series = split_levels(given.levels, self.name, False)[0]
        is_unknown = np.array([label not in self._known_series for label in series])
        refuse_twins(self.name, self._spellings, series, given.codes, is_new & is_unknown[given.codes], locate)

    @cached_property
    def _known_series(self) -> set[Label]:
        return set(self.series)

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(list(self._known_series))


def split_levels(levels: Sequence[Label], name: str, whole: bool) -> tuple[Array, Array]:
    """Each level's series and time. A time is a number, so it has no colon of its own."""
    parts = [str(level).rpartition(":") for level in levels]
    times = np.array([part[2] for part in parts], float)
    if whole and len(odd := times[times % 1 != 0]):
        raise DataError(
            f"{name} needs times that are whole numbers, not {odd[0]:g}. Count them in smaller units, "
            "as in round(12 * time)."
        )
    return np.array([part[0] for part in parts], object), times
