"""Time linkfit beside its fastest peers, and print a Markdown table.

The ratio is the peer's time over linkfit's; for samplers, time per effective draw of the worst parameter.
Python peers come from the `bench` dependency group. One that is not importable (PyMC with nutpie, adelie and arena-rank
need environments of their own) is tried in the interpreter LINKFIT_BENCH_PYTHON. R is `Rscript` on PATH, or
LINKFIT_BENCH_RSCRIPT, with the packages betareg, data.table, emmeans, fixest, glmmTMB, glmnet, lme4, metafor, mgcv,
ordinal, pscl, sandwich, survey and survival.
The exit status is 1 if linkfit fails a job or disagrees with a peer.
"""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.jobs import JOBS
from benchmarks.runner import run_job
from benchmarks.table import HEADER, Row


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="WORD", help="run the jobs whose group/name holds any of these")
    parser.add_argument("--list", action="store_true", help="name the jobs, and run nothing")
    parser.add_argument("--ours", action="store_true", help="run linkfit alone")
    parser.add_argument("--scale", type=float, default=1, metavar="F", help="take this share of the rows")
    parser.add_argument("--limit", type=float, default=300, metavar="SECONDS", help="for each contender (default 300)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every contender's measurements here")
    options = parser.parse_args()

    jobs = [job for name, job in JOBS.items() if any(word in name for word in options.words or [""])]
    if not jobs:
        parser.error(f"no job's name holds {' or '.join(options.words)}; --list names them all")
    if options.list:
        print(*(job.name for job in jobs), sep="\n")
        return 0

    print(HEADER, flush=True)
    rows = []
    for job in jobs:
        ours, *peers = run_job(replace(job, peers=()) if options.ours else job, options.scale, options.limit)
        rows.append(Row(job, job.model.scaled(options.scale), ours, peers))
        print(rows[-1].line(), flush=True)
        if options.json:
            options.json.write_text(json.dumps([row.record() for row in rows], indent=1))
    return int(any(row.ours.problem or row.disagreements for row in rows))


if __name__ == "__main__":
    sys.exit(main())
