"""Write a job's data once, then run each contender on it in a process of its own."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.job import Answer, Case, Job, Run

ROOT = Path(__file__).parent.parent
ROWS_PER_PARQUET_FILE = 1_000_000


def run_job(job: Job, scale: float, limit: float) -> list[Run]:
    """Our run, then each peer's."""
    contenders = [job.ours, *job.peers]
    with TemporaryDirectory(prefix="linkfit-bench-") as folder:
        case = Case(job.model.scaled(scale), Path(folder))
        write_data(case, {suffix for contender in contenders for suffix in contender.reads})
        runs = []
        for index, contender in enumerate(contenders):
            worker = ["-m", "benchmarks.worker", job.name, str(index), str(scale), folder]
            run = run_worker(contender.name, [sys.executable, *worker], case.folder, limit)
            other_python = os.environ.get("LINKFIT_BENCH_PYTHON")
            if other_python and index > 0 and (run.problem or "").startswith("missing"):
                run = run_worker(contender.name, [other_python, *worker], case.folder, limit)
            runs.append(run)
    return runs


def write_data(case: Case, suffixes: set[str]) -> None:
    frame = case.model.data()
    if "arrow" in suffixes:
        frame.to_feather(case.file("arrow"), compression="uncompressed")
    if "csv" in suffixes:
        pl.from_pandas(frame).write_csv(case.file("csv"))
    if "parquet" in suffixes:
        case.file("parquet").mkdir()
        # At least two files, so that a job can read half of them.
        step = min(ROWS_PER_PARQUET_FILE, (len(frame) + 1) // 2)
        for part, start in enumerate(range(0, len(frame), step)):
            pl.from_pandas(frame[start : start + step]).write_parquet(case.file("parquet") / f"{part:03}.parquet")


def run_worker(name: str, command: list[str], folder: Path, limit: float) -> Run:
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as worker:
        try:
            _, errors = worker.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            return Run(name, problem=f"not done in {limit:g} s")
        finally:
            # The worker's own group: it may have started R or a cluster.
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
    if worker.returncode:
        print(f"{name} failed with status {worker.returncode}:\n{errors[-2000:]}", file=sys.stderr)
        return Run(name, problem="failed")
    found = json.loads((folder / "run.json").read_text())
    answer = found.pop("answer")
    return Run(name, answer=answer and Answer(*answer), **found)
