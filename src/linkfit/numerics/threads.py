"""The threads that large fits and samplers share."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import islice
from threading import Lock
from typing import TypeVar

import numpy as np

from linkfit.errors import OptionError
from linkfit.numerics.blas import single_threaded_blas

_THREADED_MATRIX = 1_500

Item = TypeVar("Item")
Result = TypeVar("Result")

_requested: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The caller's choice, else LINKFIT_THREADS, else every core that this process may use."""
    if count := _requested.get():
        return count
    if setting := os.environ.get("LINKFIT_THREADS"):
        return _checked(int(setting) if setting.isdigit() else setting, "LINKFIT_THREADS")
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    token = _requested.set(_requested.get() if count is None else _checked(count, "threads"))
    try:
        with single_threaded_blas:
            yield
    finally:
        _requested.reset(token)


def blas_threads_for(size: int) -> AbstractContextManager[None]:
    """Let BLAS have the threads if a square matrix of this size is worth them."""
    return single_threaded_blas.eased(thread_count()) if size >= _THREADED_MATRIX else nullcontext()


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map over threads, the caller's among them. Work that is already on a thread stays there."""
    count = min(thread_count(), len(items))
    if count <= 1:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    queue = iter(list(enumerate(items)))

    def work() -> None:
        _requested.set(1)
        for i, item in queue:
            results[i] = function(item)

    helpers = [_pool(os.getpid()).submit(copy_context().run, work) for _ in range(count - 1)]
    try:
        copy_context().run(work)
    finally:
        list(queue)  # after an error, the others take nothing more
        running = [helper for helper in helpers if not helper.cancel()]
        wait(running)
    for helper in running:
        helper.result()
    return [results[i] for i in range(len(items))]


def in_waves(function: Callable[[Item], Result], items: Iterator[Item], size: int = 8) -> Iterator[Result]:
    """`in_parallel` for items that are too large to hold: each thread takes the next only when it is free."""
    numbered, lock = enumerate(items), Lock()

    def next_result(_: int) -> dict[int, Result]:
        with lock:
            taken = list(islice(numbered, 1))
        return {number: function(item) for number, item in taken}

    while wave := {number: result for each in in_parallel(next_result, range(size)) for number, result in each.items()}:
        yield from map(wave.pop, sorted(wave))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork. It starts them only as needed."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="linkfit")


def _checked(count: object, source: str) -> int:
    if not isinstance(count, int | np.integer) or count < 1:
        raise OptionError(f"{source} must be a whole number of at least 1, not {count!r}.")
    return int(count)
