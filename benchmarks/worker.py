"""One contender on one job, in a process of its own: `python -m benchmarks.worker JOB INDEX SCALE FOLDER`."""

import json
import sys
from pathlib import Path

from benchmarks.clock import Clock
from benchmarks.job import Case
from benchmarks.jobs import JOBS


def main(name: str, index: str, scale: str, folder: str) -> None:
    job = JOBS[name]
    contender = [job.ours, *job.peers][int(index)]
    clock = Clock(contender.compiles)
    case = Case(job.model.scaled(float(scale)), Path(folder))
    if "arrow" in contender.reads:
        _ = case.frame  # loaded off the clock
    try:
        answer = contender.run(case, clock)
        found = {"seconds": clock.seconds, "peak_bytes": clock.peak_bytes, "extra_bytes": clock.extra_bytes}
    except ModuleNotFoundError as error:
        answer, found = None, {"problem": f"missing {error.name}"}
    Path(folder, "run.json").write_text(json.dumps({**found, "answer": answer}))


if __name__ == "__main__":
    main(*sys.argv[1:])
