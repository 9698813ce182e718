"""Streamed files, a Dask cluster, huge factors and many cores."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from benchmarks.clock import Clock
from benchmarks.contenders import ours, peers, r
from benchmarks.data import Model
from benchmarks.job import Answer, Case, Contender, Job, Memory, under_gigabytes

CORES = min(os.cpu_count() or 1, 16)

streamed = ours.fit_from(lambda case: str(case.file("parquet") / "*.parquet"), "parquet", stream=True)


@peers.peer("3 × the fit in memory + one read", reads=("parquet",), compiles=True)
def allowance(case: Case, clock: Clock) -> Answer:
    import polars as pl

    frame = clock(lambda: pl.read_parquet(case.file("parquet")))
    return ours.estimates(clock(ours.fitter(case.model, frame), weight=3))


@peers.peer("linkfit on half the files", reads=("parquet",), compiles=True)
def half_streamed(case: Case, clock: Clock) -> None:
    clock(ours.fitter(case.model, str(case.file("parquet") / "*[02468].parquet"), stream=True))


@contextmanager
def on_cluster(case: Case) -> Iterator[Any]:
    """The data as a Dask frame, held by one local worker process for each core."""
    import dask.dataframe as dd
    from distributed import Client, wait

    with Client(n_workers=CORES, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        frame = dd.from_pandas(case.frame, npartitions=4 * CORES).persist()
        wait(frame)
        yield frame


@ours.linkfit
def distributed(case: Case, clock: Clock) -> Answer:
    with on_cluster(case) as frame:
        return ours.estimates(clock(ours.fitter(case.model, frame), elsewhere=True))


def dask_glm(solver: str, tol: float) -> Contender:
    """It gives no standard errors."""

    def run(case: Case, clock: Clock) -> Answer:
        from dask_glm import algorithms

        names = ["Intercept", *case.model.numeric]
        with on_cluster(case) as frame:

            def call() -> Any:
                x, y = (
                    part.to_dask_array(lengths=True).persist()
                    for part in (frame.assign(Intercept=1.0)[names], frame["y"])
                )
                return getattr(algorithms, solver)(x, y, tol=tol, normalize=False)

            return Answer.of(names, clock(call, elsewhere=True))

    return Contender(f"dask-glm ({solver})", run)


def on_threads(threads: int) -> Contender:
    return replace(ours.fit_from(lambda case: case.frame, threads=threads), name=f"linkfit, threads={threads}")


CLAIMS = Model("binomial", 20_000_000, 20, factors={"region": 20})
FIRMS = Model("poisson", 2_000_000, factors={"firm": 100_000}, intercept=1)
FIRMS_AND_DAYS = replace(FIRMS, factors={"firm": 100_000, "day": 1_000})
NO_GROWTH = Memory(
    "within 10% of half the files'", lambda ours, model, half: half and ours.peak_bytes <= 1.1 * half.peak_bytes
)

JOBS = [
    Job("stream", CLAIMS, streamed, [allowance], 1, under_gigabytes(1)),
    Job("stream-doubled", replace(CLAIMS, rows=8_000_000), streamed, [half_streamed], memory=NO_GROWTH),
    Job("dask", Model("binomial", 4_000_000, 20), distributed, [dask_glm("newton", 1e-4), dask_glm("lbfgs", 1e-4)], 3),
    Job("huge-factor", FIRMS, ours.fit, [peers.pyfixest, r.fixest], 2, under_gigabytes(2)),
    Job("huge-factors", FIRMS_AND_DAYS, ours.fit, [peers.pyfixest, r.fixest], 2, under_gigabytes(2)),
    # The target is for 16 cores; with fewer, the ratio is only shown.
    Job(
        f"cores-{CORES}",
        Model("binomial", 2_000_000, 100),
        on_threads(CORES),
        [on_threads(1)],
        10 if CORES == 16 else None,
    ),
]
