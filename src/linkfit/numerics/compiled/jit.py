"""How linkfit compiles, and the few machine-level operations that its loops need."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from linkfit.numerics.code_cache import ForgivingCache

Function = TypeVar("Function", bound=Callable[..., Any])

# With NUMBA_BOUNDSCHECK=1, Numba checks every index, and a pass checks what it will reach by address.
CHECKS_BOUNDS = bool(numba.core.config.BOUNDSCHECK)  # type: ignore[attr-defined]


@cache
def _digest(folder: Path) -> str:
    """A hash of a folder of compiled code, of the code that it may call, and of whether bounds are checked."""
    package = Path(__file__).parents[2]
    folders = sorted({package / "numerics" / "compiled", package / "design" / "compiled", folder})
    paths = [package / "numerics" / "jumps.py", *(path for each in folders for path in sorted(each.glob("*.py")))]
    source = b"".join(path.read_bytes() for path in paths)
    return hashlib.sha256(source + bytes([CHECKS_BOUNDS])).hexdigest()[:8]


def _compiler(cached: bool, **options: Any) -> Callable[[Function], Function]:
    def compile_(function: Function) -> Function:
        # Numba's cache misses an edit to a function that another file calls, unless the name changes with it.
        function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
        # Without reference counts a function cannot allocate, and a view of an array costs nothing.
        settings: Any = {"nogil": True, "error_model": "numpy", "_nrt": False, **options}
        dispatcher = numba.njit(**settings)(function)
        if cached:
            with suppress(RuntimeError):  # no folder can be written: compile in each process
                dispatcher._cache = ForgivingCache(function)  # where enable_caching puts Numba's own
        return dispatcher

    return compile_


_INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
entry = _compiler(cached=True, fastmath={"contract"}, no_cfunc_wrapper=True)
inner = _compiler(cached=False, fastmath={"contract"}, **_INTERNAL)
inlined = _compiler(cached=False, fastmath={"contract"}, forceinline=True, **_INTERNAL)
# Sums may be taken in any order, which lets them use vector instructions.
summing = _compiler(cached=False, fastmath={"contract", "reassoc", "nsz"}, **_INTERNAL)


def _cast(source: Any, target: Any, instruction: str) -> Any:
    def typer(context: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(arguments[0], context.get_value_type(target))

        return target(source), build

    return intrinsic(typer)


# Columns stay where the caller's frame holds them, so loops reach them by address.
floats_at = _cast(types.int64, types.CPointer(types.float64), "inttoptr")
codes_at = _cast(types.int64, types.CPointer(types.int32), "inttoptr")
to_bits = _cast(types.float64, types.int64, "bitcast")
from_bits = _cast(types.int64, types.float64, "bitcast")


def floats_on_stack(count: int) -> Any:
    """A compiled function that gives its caller room for this many numbers, until the caller returns."""

    def typer(context: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return cgutils.alloca_once(builder, context.get_value_type(types.float64), size=count)

        return types.CPointer(types.float64)(), build

    return intrinsic(typer)


@inlined
def address(array: Any) -> int:
    """Where an array's first number lies."""
    return numba.int64(array.ctypes.data)
