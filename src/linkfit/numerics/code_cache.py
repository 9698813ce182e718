"""Numba's cache of compiled code, which here can only ever save time."""

from contextlib import suppress
from functools import cache
from typing import Any

from numba.core.caching import FunctionCache

from linkfit.progress import tell


class ForgivingCache(FunctionCache):
    """A cache that compiles the function in memory if its files are damaged or the disk is full."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            if (compiled := super().load_overload(signature, context)) is not None:
                return compiled
        except Exception:  # unpickling damaged bytes raises errors of every type
            with suppress(OSError):
                self.flush()
        _explain_the_wait()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


@cache
def _explain_the_wait() -> None:
    tell("Compiling the inner loops for this machine, once. It takes some seconds; `linkfit compile` does it ahead.")
