"""What a job declares, and what a contender's run gives back."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd

from benchmarks.clock import Clock
from benchmarks.data import Model


@dataclass(frozen=True)
class Case:
    """A model, and the folder that holds its data as `data.arrow`, `data.csv` or `data.parquet/`."""

    model: Model
    folder: Path

    def file(self, suffix: str) -> Path:
        return self.folder / f"data.{suffix}"

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.read_feather(self.file("arrow"))


class Answer(NamedTuple):
    """Estimates and their standard errors (or posterior means and deviations), under names that all libraries share."""

    estimate: dict[str, float]
    se: dict[str, float] | None = None
    effective_draws: float | None = None

    @classmethod
    def of(cls, names: Iterable[object], estimate: Iterable[float], se: Iterable[float] | None = None) -> Self:
        # Without punctuation, `g[T.b]` meets R's `gb`, and the pair ("zero", "x") meets `zero_x`.
        keys = [re.sub(r"\[T\.|[\W_]", "", str(name)) for name in names]

        def keyed(values: Iterable[float]) -> dict[str, float]:
            # Libraries number a spline's columns differently; the other coefficients check its span.
            return {key: float(value) for key, value in zip(keys, values, strict=True) if not key.startswith("bsx")}

        return cls(keyed(estimate), None if se is None else keyed(se))

    @classmethod
    def of_posterior(cls, table: pd.DataFrame) -> Self:
        return cls.of(table.index, table["mean"], table["sd"])._replace(effective_draws=float(table["ess_bulk"].min()))


@dataclass(frozen=True)
class Contender:
    """`run` sets up, hands the call that counts to the clock, and returns the answer if there is one to compare."""

    name: str
    run: Callable[[Case, Clock], Answer | None]
    reads: tuple[str, ...] = ("arrow",)
    compiles: bool = False  # its first call is only a warm-up, however long it takes


@dataclass(frozen=True)
class Run:
    """One contender's measurements, or the problem that left it without any."""

    name: str
    seconds: float | None = None
    peak_bytes: int | None = None  # of the whole process
    extra_bytes: int | None = None  # beyond what the process held before the call
    answer: Answer | None = None
    problem: str | None = None


class Tolerance(NamedTuple):
    estimate: float = 0.02  # in standard errors
    se: float = 0.02  # as a share of itself
    plain: float = 1e-4  # for an estimate with no standard error, as a share of 1 + its size


SAME_MAXIMUM = Tolerance()
# Some libraries' standard errors take the variances as known, and some stop their search early.
MULTILEVEL = Tolerance(estimate=0.05, se=0.05)
# Three and a half Monte Carlo errors of the difference between two runs of 400 effective draws.
MONTE_CARLO = Tolerance(estimate=0.25, se=0.2)


class Memory(NamedTuple):
    """A memory target: its wording, and whether our run meets it, given the model and the fastest peer's run."""

    text: str
    met: Callable[[Run, Model, Run | None], bool | None]


def under_gigabytes(limit: float) -> Memory:
    return Memory(f"under {limit:g} GB", lambda ours, model, peer: ours.peak_bytes < limit * 1e9)


def times_the_columns(multiple: float, categories: bool = False) -> Memory:
    """Memory in the call, against the used columns as float64 or 32-bit codes, plus one for each category if asked."""

    def met(ours: Run, model: Model, peer: Run | None) -> bool:
        floats = 1 + model.numbers + categories * model.categories
        return ours.extra_bytes <= multiple * model.rows * (8 * floats + 4 * len(model.factors))

    return Memory(f"{multiple:g} × the columns{' and categories' if categories else ''}", met)


@dataclass(frozen=True)
class Job:
    name: str
    model: Model
    ours: Contender
    peers: Sequence[Contender] = ()
    speedup: float | None = None  # the target for the fastest peer's time over ours
    memory: Memory | None = None
    tolerance: Tolerance = SAME_MAXIMUM
