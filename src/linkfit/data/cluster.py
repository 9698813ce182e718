"""The partitions of a Dask frame. Functions go to the rows, and only their results come back."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeVar

import dask
import numpy as np
import pandas as pd

from linkfit.data.fingerprints import Fingerprint
from linkfit.data.partitions import Partitions, Steps, applied
from linkfit.data.table import Table, from_frame, stacked
from linkfit.errors import DataError
from linkfit.numerics.threads import using_threads
from linkfit.progress import progress

Part = TypeVar("Part")
Result = TypeVar("Result")

_BRANCHES = 8  # of the tree in which results are combined
_FETCHED_TOGETHER = 16  # partitions, when their results are wanted one by one


@dataclass
class DelayedFrame:
    """A frame's delayed partitions, and what the first pass found in each."""

    parts: Sequence[Any]
    wanted: Sequence[str]
    first: list[Fingerprint] | None = None
    passes: int = 0

    @property
    def lengths(self) -> list[int]:
        """0 until a pass has been made."""
        return [each.rows for each in self.first] if self.first else [0] * len(self.parts)

    def check(self, start: int, found: list[Fingerprint]) -> None:
        self.first = self.first or found
        for number, fingerprint in enumerate(found, start):
            if fingerprint != self.first[number]:
                raise DataError(
                    f"Partition {number} of the Dask frame holds other rows than when it was first computed: a file "
                    "under it has changed, or it has a step that varies from run to run. Call persist() on it first."
                )


class Distributed(Partitions[Part]):
    """Partitions on a Dask cluster. A pass is a graph of pure tasks, so Dask can redo those of a lost worker."""

    def __init__(self, frame: DelayedFrame, steps: Steps = ()):
        self.frame, self.steps = frame, steps

    @staticmethod
    def of(frame: Any, wanted: Sequence[str]) -> "Distributed[Table]":
        return Distributed(DelayedFrame(frame.to_delayed(), wanted))

    def map(self, function: Callable[[Part], Result]) -> "Distributed[Result]":
        return Distributed(self.frame, (*self.steps, function))

    def reduce(
        self, function: Callable[[Part], Result], combine: Callable[[Any, Any], Result] = operator.add
    ) -> Result:
        level, combined = self.map(function)._tasks(), dask.delayed(partial(_combined, combine), name="linkfit-combine")
        while len(level) > 1:
            level = [combined(*level[at : at + _BRANCHES]) for at in range(0, len(level), _BRANCHES)]
        with self._pass(None):
            result, fingerprints = level[0].compute(optimize_graph=False)
        self.frame.check(0, fingerprints)
        return result

    def __iter__(self) -> Iterator[Part]:
        if self.frame.first is None:  # rows are labelled by position, which takes every partition's length
            Distributed(self.frame).reduce(operator.attrgetter("rows"))
        tasks = self._tasks()
        with self._pass(len(tasks)) as advance:
            for start in range(0, len(tasks), _FETCHED_TOGETHER):
                fetched = dask.compute(*tasks[start : start + _FETCHED_TOGETHER], optimize_graph=False)
                self.frame.check(start, [fingerprint for _, (fingerprint,) in fetched])
                yield from (result for result, _ in fetched)
                advance(len(fetched))

    def held(self: "Distributed[pd.DataFrame]") -> "Distributed[Table]":
        """Compute these frames once, and keep them on the cluster as one partition, so that a pass is one task."""
        joined = dask.delayed(stacked)([dask.delayed(operator.getitem)(task, 0) for task in self._tasks()])
        return Distributed(DelayedFrame(dask.persist(joined, optimize_graph=False), self.frame.wanted))

    def _pass(self, total: int | None) -> AbstractContextManager[Callable[[int], object]]:
        self.frame.passes += 1
        return progress(f"Pass {self.frame.passes} over the Dask frame", total)

    def _tasks(self) -> list[Any]:
        parts, lengths = self.frame.parts, self.frame.lengths
        # As a node of its own, the job reaches each worker once rather than once for every partition.
        job = dask.delayed(PassJob(self.frame.wanted, self.steps, np.geterr()), traverse=False, pure=False)
        run = dask.delayed(PassJob.run, name="linkfit-pass")
        return [run(job, *place) for place in zip(parts, range(len(parts)), accumulate([0, *lengths]), strict=False)]


class PassJob:
    """All that is sent to a worker for one pass."""

    def __init__(self, wanted: Sequence[str], steps: Steps, float_errors: Any):
        self.wanted, self.steps, self.float_errors = wanted, steps, float_errors

    def run(self, frame: pd.DataFrame, number: int, start: int) -> tuple[Any, list[Fingerprint]]:
        # Dask gives each core a partition already.
        with using_threads(1), np.errstate(**self.float_errors):
            table = from_frame(frame, self.wanted, partial(_partition_row, number))
            table.index = pd.RangeIndex(start, start + table.rows)
            return applied(self.steps, table), [Fingerprint.of(table)]


def _partition_row(number: int, position: int) -> str:
    return f"row {position} of partition {number}"


def _combined(combine: Callable[[Any, Any], Any], *branches: tuple[Any, list[Fingerprint]]) -> Any:
    results, fingerprints = zip(*branches, strict=True)
    return reduce(combine, results), [each for branch in fingerprints for each in branch]
