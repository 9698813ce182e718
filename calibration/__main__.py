"""Run the scenarios, print their rates, and rewrite the tables of docs/calibration.md."""

import argparse
import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from calibration.scenario import Rate, Scenario, rates
from calibration.scenarios import GROUPS

PAGE = Path(__file__).parents[1] / "docs" / "calibration.md"
MARK = "<!-- `make calibrate` writes everything below. -->"
_AT_A_TIME = 100  # replicates


def _rows(scenario: Scenario, count: int, found: Sequence[Rate]) -> list[str]:
    lines = []
    for test, rate, passed, note in found:
        name, sets = ("", "") if lines else (scenario.name.replace("|", "\\|"), f"{count:,}")
        verdict = "" if passed else "**fails**"
        lines.append(f"| {name} | {sets} | {test} | {rate:.1%} | {f'{verdict} {note}'.strip()} |")
    return lines


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m calibration", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"by default all: {', '.join(GROUPS)}")
    parser.add_argument("-k", default="", metavar="WORD", help="only the scenarios whose name holds it")
    parser.add_argument("--replicates", type=int, help="in place of each scenario's own number")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    given = parser.parse_args()
    if unknown := set(given.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()!r}")
    os.environ |= {"LINKFIT_THREADS": "1", "OMP_NUM_THREADS": "1"}  # the workers read these as they start
    page, failures = [], 0
    with ProcessPoolExecutor(given.processes, multiprocessing.get_context("spawn")) as pool:
        for group in given.groups or GROUPS:
            heading = GROUPS[group].__doc__.partition("\n")[0].rstrip(".")
            page += ["", f"## {heading}", "", "| scenario | data sets | test | false alarms | |"]
            page.append("| --- | ---: | --- | ---: | --- |")
            for scenario in GROUPS[group].SCENARIOS:
                if given.k not in scenario.name:
                    continue
                every = range(given.replicates or scenario.replicates)
                futures = [pool.submit(scenario.timed, every[at : at + _AT_A_TIME]) for at in every[::_AT_A_TIME]]
                parts, seconds = zip(*(future.result() for future in futures), strict=True)
                found = rates(scenario, [trial for part in parts for trial in part])
                failures += sum(not rate.passed for rate in found)
                page += _rows(scenario, len(every), found)
                shown = ", ".join(f"{rate.test} {rate.rate:.1%}{' FAILS' * (not rate.passed)}" for rate in found)
                print(f"{group}: {scenario.name} ({sum(seconds):.0f} s): {shown}", flush=True)
    if not (given.groups or given.k or given.replicates):
        PAGE.write_text("\n".join([PAGE.read_text("utf-8").partition(MARK)[0] + MARK, *page, ""]), "utf-8")
    print(f"Rates out of bounds: {failures}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
