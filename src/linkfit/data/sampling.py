"""An even random sample of partitioned rows, drawn while a first pass is made over them."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
import pandas as pd

from linkfit.data.partitions import Partitions, Streamed, Whole
from linkfit.data.table import Table, from_frame, stacked
from linkfit.numerics.types import Array

if TYPE_CHECKING:
    from linkfit.data.cluster import Distributed

Result = TypeVar("Result")

# From a sample this large, Newton's method needs about three passes over all the rows.
_SAMPLE_NUMBERS = 8_000_000
_LARGEST_SHARE = 1 / 16
_WORTHWHILE_ROWS = 100_000


def reduce_and_sample(
    tables: Partitions[Table], function: Callable[[Table], Result]
) -> tuple[Result, Partitions[Table] | None]:
    """`tables.reduce(function)`, and a sample if there are many rows. A cluster's sample stays on its workers."""
    if isinstance(tables, Streamed):
        reservoir = Reservoir()
        return tables.map(reservoir.offer).reduce(function), reservoir.sample()
    result, cluster = tables.reduce(function), cast("Distributed[Table]", tables)
    if (rows := sum(cluster.frame.lengths)) < _WORTHWHILE_ROWS:
        return result, None
    return result, cluster.map(partial(_thinned, _share(rows, len(cluster.frame.wanted)))).held()


def _share(rows: int, columns: int) -> float:
    return min(_LARGEST_SHARE, _SAMPLE_NUMBERS / max(rows * columns, 1))


def _lots(table: Table) -> Array:
    """A uniform number for each row, which is the same whenever it is drawn."""
    return np.random.default_rng(table.index.start).random(table.rows)


def _thinned(share: float, table: Table) -> pd.DataFrame:
    return table.take(np.flatnonzero(_lots(table) < share)).frame()


class Reservoir:
    """Keeps the rows whose lots are lowest, so each has the same chance however the data are sorted."""

    def __init__(self) -> None:
        self.rows, self.share = 0, _LARGEST_SHARE
        self._kept: list[tuple[Array, pd.DataFrame]] = []

    def offer(self, table: Table) -> Table:
        self.rows += table.rows
        if (share := _share(self.rows, len(table.series))) < 0.8 * self.share:
            self.share = share
            for i, (lots, frame) in enumerate(self._kept):
                self._kept[i] = lots[lots < share], frame[lots < share]
        chosen = np.flatnonzero((lots := _lots(table)) < self.share)
        self._kept.append((lots[chosen], table.take(chosen).frame()))
        return table

    def sample(self) -> Whole[Table] | None:
        if self.rows < _WORTHWHILE_ROWS:
            return None
        frame = stacked([frame for _, frame in self._kept])
        return Whole(from_frame(frame, list(frame.columns)))
