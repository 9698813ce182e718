"""Fitting straight from a CSV file."""

from dataclasses import replace

from benchmarks.clock import Clock
from benchmarks.contenders import ours, peers
from benchmarks.data import Model
from benchmarks.job import Answer, Case, Job, times_the_columns


@peers.peer("1.5 × Polars' read + the fit + start-up", reads=("arrow", "csv"), compiles=True)
def allowance(case: Case, clock: Clock) -> Answer:
    import polars as pl

    clock(lambda: pl.read_csv(case.file("csv")), weight=1.5)
    # Start-up is the same command on a file too small to take any time.
    small = case.folder / "small.csv"
    case.frame.head(1000).to_csv(small, index=False)
    clock(lambda: ours.fit_command(case.model, small, "--json"), elsewhere=True)
    return ours.fit.run(case, clock)


WIDE = Model("binomial", 1_000_000, 50)
NARROW = replace(WIDE, written="y ~ x1 + x2")
UNUSED_STAY_ON_DISK = times_the_columns(0.5)._replace(text="half the whole table")

JOBS = [
    Job("csv-command", WIDE, ours.command_line, [allowance], 1),
    Job(
        "csv-3-of-51-columns",
        NARROW,
        ours.fit_from(lambda case: case.file("csv"), "csv"),
        [],
        None,
        UNUSED_STAY_ON_DISK,
    ),
]
