"""Time every kind of model with every verb, and every command, and print Markdown tables in milliseconds.

A fit should be twice as quick as its peer, or within a multiple of a plain Poisson fit to as many rows. A verb should
be within a multiple of its own fit. `subjects.py` and `verbs.py` state the multiples. A time over both its bound and
50 ms is bold, and a dash marks a verb that the model refuses. The exit status is 1 if a peer's answer differs.
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import linkfit as lf
from benchmarks.contenders import ours
from benchmarks.contenders.scripts import output_of
from benchmarks.data import Model
from benchmarks.job import MULTILEVEL, Case
from benchmarks.runner import write_data
from benchmarks.sweep.commands import time_commands
from benchmarks.sweep.subjects import LARGE, SUBJECTS, Subject, model
from benchmarks.sweep.verbs import REGRESSION, REPORT
from benchmarks.table import differences, markdown

NOTICED = 0.05  # seconds
ROUNDS, REPEATED_FOR = 3, 1.0  # another round starts only within this many seconds of the first one's start
VERBS = [verb.name for verb in REGRESSION]
VERBS.insert(VERBS.index("report"), "tables")


class Stopwatch:
    """Like `Clock`, but with fewer repeats, and no measure of memory."""

    seconds = 0.0

    def __call__(self, call: Callable[[], Any], **_: Any) -> Any:
        times: list[float] = []
        while len(times) < ROUNDS and sum(times) < REPEATED_FOR:
            start, result = perf_counter(), call()
            times.append(perf_counter() - start)
        self.seconds = min(times)
        return result


def cell(seconds: float, bound: float = float("inf")) -> str:
    text = f"{1000 * seconds:,.0f}" if seconds >= 0.00995 else f"{1000 * seconds:.1f}"
    return f"**{text}**" if seconds > max(bound, NOTICED) else text


@cache
def plain_seconds(rows: int) -> float:
    plain, watch = model("poisson", rows=max(rows, 200)), Stopwatch()  # fewer could be separated
    watch(ours.fitter(plain, plain.data()))
    return watch.seconds


def time_verbs(subject: Subject, case: Case) -> tuple[Any, dict[str, float]]:
    """The result, and the best time of its fit and each verb. Every round fits anew, so nothing cached is timed."""
    best, spent = {}, 0.0
    for number in range(ROUNDS):
        start, result = perf_counter(), subject.call(case)
        times = {"fit": perf_counter() - start}
        for verb in (verb for verb in subject.verbs if not (number and verb is REPORT)):
            for call in verb.calls:
                with suppress(lf.LinkfitError):
                    start, _ = perf_counter(), call(result, case)
                    times[verb.name] = times.get(verb.name, 0.0) + perf_counter() - start
        best |= {name: min(seconds, best.get(name, seconds)) for name, seconds in times.items()}
        if (spent := spent + sum(times.values()) - times.get(REPORT.name, 0)) > REPEATED_FOR:
            break
    return result, best


def measure(subject: Subject, sized: Model, is_large: bool, with_peers: bool) -> tuple[list[str], list[str]]:
    """A row's cells, and how the peer's answer differs."""
    with TemporaryDirectory(prefix="linkfit-sweep-") as folder:
        case, peer = Case(sized, Path(folder)), dict(enumerate(subject.peers if with_peers else ())).get(is_large)
        write_data(case, {"arrow", *(peer.reads if peer else ())})
        (result, times), watch, disagreements = time_verbs(subject, case), Stopwatch(), []
        bound = subject.plain_fits * plain_seconds(sized.rows)
        against = f"{subject.plain_fits:,g} × plain: {cell(bound)}"
        try:
            with redirect_stdout(sys.stderr):
                answer = peer and peer.run(case, watch)
            if peer and answer:
                bound, against = watch.seconds / 2, f"{peer.name}: {cell(watch.seconds)}"
                disagreements = differences(ours.estimates(result), answer, MULTILEVEL) if subject.is_compared else []
        except ModuleNotFoundError as error:
            print(f"{subject.name} has no peer, for want of {error.name}", file=sys.stderr)
    bounds = {verb.name: verb.fits * times["fit"] + verb.seconds for verb in subject.verbs}
    after = [cell(times[name], bounds[name]) if name in times else "–" for name in VERBS]
    return [subject.name, f"{sized.rows:,}", cell(times["fit"], bound), against, *after], disagreements


def print_table(title: str, columns: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n### {title}\n\n{markdown(columns)}\n{markdown('---' for _ in columns)}")
    for row in rows:
        print(markdown(row), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="run the rows whose name holds one, or 'commands'")
    parser.add_argument("--ours", action="store_true", help="run linkfit alone")
    parser.add_argument("--size", choices=["small", "large"], help="run only this one")
    options = parser.parse_args()
    words, failures = options.words or [""], []
    subjects = [subject for subject in SUBJECTS if any(word in subject.name for word in words)]
    warnings.simplefilter("ignore")

    def row(subject: Subject, is_large: bool) -> list[str]:
        sized = subject.model if is_large else subject.small()
        cells, disagreements = measure(subject, sized, is_large, not options.ours)
        failures.extend(f"{subject.name}, {cells[1]} rows: {text}" for text in disagreements)
        return cells

    output_of(ours.LINKFIT, "compile")
    for first in subjects[:1]:  # loads the compiled code and Matplotlib
        measure(first, first.model, True, False)
    for size in [options.size] if options.size else ["small", "large"]:
        is_large = size == "large"
        if subjects:
            columns = ["model", "rows", "fit", "peer or bound", *VERBS]
            print_table(f"{size.title()} models", columns, (row(subject, is_large) for subject in subjects))
        if any(word in "commands" for word in words):
            with TemporaryDirectory(prefix="linkfit-sweep-") as folder:
                found = list(time_commands(Path(folder), LARGE if is_large else 1_000))
            columns = ["bound", *(f"`{name}`" for name, _, _ in found)]
            print_table(
                f"{size.title()} commands", columns, [[cell(found[0][2]), *(cell(*each[1:]) for each in found)]]
            )
    print(*failures, sep="\n", file=sys.stderr)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
