"""The time and peak memory of a call. Memory is read from /proc, so it is measured on Linux only."""

import gc
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import pyarrow as pa

LONGEST_REPEATED = 3.0
REPEAT_BUDGET = 1.5
# A few repeats settle a long call, but one of a millisecond needs many.
FEWEST_REPEATS, SHORTEST_SPELL = 3, 0.2
PROCESS = Path("/proc/self")


@dataclass
class Clock:
    """Calling it times a call and returns the call's result. The times of several calls add up."""

    compiles: bool = False
    seconds: float = 0.0
    peak_bytes: int | None = None
    extra_bytes: int | None = None

    def __call__(
        self,
        call: Callable[..., Any],
        *,
        fresh: Callable[[], Any] | None = None,
        weight: float = 1,
        elsewhere: bool = False,
    ) -> Any:
        """Take the best of a few calls; the first is the only one if it is slow and compiles nothing.

        `fresh` makes the call's argument anew each time, off the clock, so that no cached result is timed.
        `elsewhere` says that the work is done in other processes, whose memory is not measured.
        """

        def once(watch_memory: bool) -> tuple[float, Any]:
            arguments = [fresh()] if fresh else []
            watching = watch_memory and not elsewhere and PROCESS.exists()
            held = reset_peak() if watching else 0
            start = perf_counter()
            result = call(*arguments)
            seconds = perf_counter() - start
            if watching:
                self.peak_bytes = memory("VmHWM")
                self.extra_bytes = self.peak_bytes - held
            return seconds, result

        start = perf_counter()
        best, result = once(watch_memory=True)
        if self.compiles or perf_counter() - start < LONGEST_REPEATED:
            times: list[float] = []
            start = perf_counter()
            while not times or wants_another(len(times), perf_counter() - start):
                del result
                seconds, result = once(watch_memory=not times)
                times.append(seconds)
            best = min(best, *times)
        self.seconds += weight * best
        return result


def wants_another(repeats: int, spent: float) -> bool:
    return spent < (REPEAT_BUDGET if repeats < FEWEST_REPEATS else SHORTEST_SPELL)


def reset_peak() -> int:
    """Start the peak afresh, and return the bytes in use."""
    # Freed memory that an allocator keeps would be used again unseen.
    gc.collect()
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
    (PROCESS / "clear_refs").write_text("5")
    return memory("VmRSS")


def memory(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", (PROCESS / "status").read_text())[0])
