"""Each command in a new process. It may take twice as long as one that imports pandas and SciPy and reads the file."""

import shlex
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

from benchmarks.contenders.ours import LINKFIT
from benchmarks.contenders.scripts import output_of
from benchmarks.data import Model, games, simulate
from benchmarks.jobs.leagues import races
from benchmarks.jobs.reviews import arms, effects
from benchmarks.sweep.subjects import trials

READ = "import sys, pandas, scipy.linalg, scipy.special; pandas.read_csv(sys.argv[1])"
FIT = "'y ~ x1 + x2 + a' {rows} --family poisson"
COMMANDS = {
    "--help": "",
    "fit": FIT + " --save {model}",
    "predict": "{model} {rows} --interval confidence",
    "effects": "{model} --data {rows}",
    "gini": "{model} --data {rows}",
    "pairs": "{model} a",
    "anova": "{model}",
    "relativities": "{model}",
    "table": "{model}",
    "paired": "{games} --first first --second second --result result",
    "rankings": "{races}",
    "meta": "{effects} --estimate y --variance v --method reml",
    "network": "{arms} --study study --treatment treatment --arm events total --method reml",
    "accuracy": "{trials} --tp b --fn a --fp c --tn d --method ml",
    "sample": "'y ~ x1' {few} --family poisson",
    "example": "",
}


def best_seconds(*command: object) -> float:
    times = []
    for _ in range(2):
        start = perf_counter()
        output_of(*command)
        times.append(perf_counter() - start)
    return min(times)


def time_commands(folder: Path, rows: int) -> Iterator[tuple[str, float, float]]:
    """Each command's name, its time and its bound. Only those that read the rows are run on a large file."""
    sized, studies = partial(Model, rows=rows, factors={"a": 6, "player": 200}), Model("gaussian", 50)
    frames = {
        "rows": simulate(sized("poisson", factors={"a": 6})),
        "games": games(sized("davidson")),
        "races": races(sized("plackett_luce")),
        "few": simulate(Model("poisson", 200)),
        **{source.__name__: source(studies) for source in (effects, arms, trials)},
    }
    files = {name: folder / f"{name}.csv" for name in frames} | {"model": folder / "model.lf"}
    for name, frame in frames.items():
        frame.to_csv(files[name], index=False)
    bound = 2 * best_seconds(sys.executable, "-c", READ, files["rows"])
    for name, words in COMMANDS.items():
        if rows <= 1_000 or any(f"{{{each}}}" in words for each in ("rows", "games", "races")):
            yield name, best_seconds(LINKFIT, name, *(word.format(**files) for word in shlex.split(words))), bound
