"""BLAS's own threads, held to one while linkfit works and put back afterwards.

They spin between calls, which takes cores from the passes over the rows and makes the many small
factorizations of a fit far slower on a busy machine.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from threading import Lock
from typing import Any


class _Hold:
    """A context that holds BLAS to one thread.

    The setting belongs to the process, so the first of several threads' fits takes it and the last restores it.
    """

    def __init__(self) -> None:
        self._lock, self._holders, self._before = Lock(), 0, list[int]()

    @cached_property
    def _libraries(self) -> list[Any]:
        import scipy.linalg  # noqa: F401  (it loads a BLAS of its own)
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas").lib_controllers

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self._libraries, counts, strict=True):
            library.set_num_threads(count)

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._before = [library.get_num_threads() for library in self._libraries]
                self._set([1] * len(self._before))
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._set(self._before)

    @contextmanager
    def eased(self, threads: int) -> Iterator[None]:
        """For one large factorization, within the caller's own setting."""
        with self._lock:
            if self._holders:
                self._set([min(threads, count) for count in self._before])
        try:
            yield
        finally:
            with self._lock:
                if self._holders:
                    self._set([1] * len(self._before))

    def forget_other_threads(self) -> None:
        self._lock = Lock()


single_threaded_blas = _Hold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.forget_other_threads)
