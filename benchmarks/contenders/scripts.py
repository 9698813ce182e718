"""Contenders that are timed from the start of a new process to its end."""

import os
import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from io import StringIO
from tempfile import mkdtemp

import pandas as pd

from benchmarks.clock import Clock
from benchmarks.job import Answer, Case, Contender


def output_of(*command: object, env: Mapping[str, str] | None = None) -> str:
    words, variables = list(map(str, command)), {**os.environ, **(env or {})}
    return subprocess.run(words, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout


def answer_in(csv: str) -> Answer:
    """From a table of names, estimates and perhaps standard errors."""
    table = pd.read_csv(StringIO(csv))
    return Answer.of(*(table[column] for column in table.columns[:3]))


def python_script(library: str, code: str, *, first_run: bool = False) -> Contender:
    """`code` gets the CSV file and the formula as arguments, and prints a table for `answer_in`.

    On a `first_run` the compilers' caches are empty.
    """

    def run(case: Case, clock: Clock) -> Answer:
        if not find_spec(library):
            raise ModuleNotFoundError(name=library)

        def call() -> str:
            env = empty_caches(mkdtemp(dir=case.folder)) if first_run else None
            return output_of(sys.executable, "-c", code, case.file("csv"), case.model.formula, env=env)

        return answer_in(clock(call, elsewhere=True))

    return Contender(library, run, ("csv",), compiles=not first_run)


def empty_caches(folder: str) -> dict[str, str]:
    return {"NUMBA_CACHE_DIR": folder, "XDG_CACHE_HOME": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
