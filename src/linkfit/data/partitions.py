"""Rows in partitions. Everything that a single-level fit needs from them is a sum, so they may be anywhere."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, Generic, TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")
Steps = tuple[Callable[[Any], Any], ...]


class Partitions(ABC, Generic[Part]):
    """Rows that are in memory, read in blocks, or spread over a cluster."""

    part: Part  # all the rows, which only `Whole` has; the models that ask for it always load theirs

    @abstractmethod
    def __iter__(self) -> Iterator[Part]: ...

    @abstractmethod
    def map(self, function: Callable[[Part], Result]) -> "Partitions[Result]": ...

    def reduce(
        self, function: Callable[[Part], Result], combine: Callable[[Any, Any], Result] = operator.add
    ) -> Result:
        """Apply a function to each partition where it is, and combine the results in the partitions' order."""
        return reduce(combine, self.map(function))


class Whole(Partitions[Part]):
    """One partition, in memory. Its maps are computed at once and kept."""

    def __init__(self, part: Part):
        self.part = part

    def __iter__(self) -> Iterator[Part]:
        yield self.part

    def map(self, function: Callable[[Part], Result]) -> "Whole[Result]":
        return Whole(function(self.part))

    def reduce(
        self, function: Callable[[Part], Result], combine: Callable[[Any, Any], Result] = operator.add
    ) -> Result:
        return function(self.part)


class Streamed(Partitions[Part]):
    """Partitions that are read afresh, one at a time, for every pass."""

    def __init__(self, read: Callable[[], Iterator[Any]], steps: Steps = ()):
        self.read, self.steps = read, steps

    def __iter__(self) -> Iterator[Part]:
        return (applied(self.steps, part) for part in self.read())

    def map(self, function: Callable[[Part], Result]) -> "Streamed[Result]":
        return Streamed(self.read, (*self.steps, function))


def applied(steps: Steps, value: Any) -> Any:
    for step in steps:
        value = step(value)
    return value
