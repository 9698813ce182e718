"""Jobs that need more than a laptop: `python -m benchmarks.hardware [cores] [gpu]`."""

import os
import sys
import time

import numpy as np
import pandas as pd

import linkfit as lf
from linkfit.numerics.threads import in_parallel


def logit_data(rows: int, columns: int) -> pd.DataFrame:
    values = in_parallel(lambda j: np.random.default_rng(j).standard_normal(rows), range(columns))
    rng, eta = np.random.default_rng(columns), np.zeros(rows)
    for column in values:
        eta += rng.normal(0, columns**-0.5) * column
    outcome = {"y": 1.0 * (rng.logistic(size=rows) < eta)}
    return pd.DataFrame({f"x{j}": column for j, column in enumerate(values)} | outcome, copy=False)


def timed(data: pd.DataFrame, repeats: int, **options: object) -> tuple[float, pd.DataFrame]:
    """The best time of the whole call, and its estimates and standard errors."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        table = lf.fit("y ~ .", data, "binomial", **options).tidy()[["estimate", "se"]]
        times.append(time.perf_counter() - start)
    return min(times), table


def cores() -> None:
    count = len(os.sched_getaffinity(0))
    for rows, columns in ((10_000_000, 50), (4_000_000, 200)):
        data = logit_data(rows, columns)
        (many, table), (one, same) = timed(data, 4, threads=count), timed(data, 2, threads=1)
        print(
            f"logit, {rows:,} × {columns}: 1 thread {one:.2f} s, {count} threads {many:.2f} s, {one / many:.1f} times"
        )
        print(f"  identical answers: {table.equals(same)}")


def gpu() -> None:
    data = logit_data(2_000_000, 1_000)
    (device, table), (host, other) = timed(data, 3, device="cuda"), timed(data, 2)
    print(f"logit, 2,000,000 × 1,000: GPU {device:.2f} s with the upload, CPU {host:.2f} s")
    print(f"  largest difference: {((table - other).abs().max(axis=1) / other['se']).max():.1e} standard errors")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["cores", "gpu"]:
        {"cores": cores, "gpu": gpu}[name]()
