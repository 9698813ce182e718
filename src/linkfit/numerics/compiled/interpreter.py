"""Run any tape on a block of rows.

Each step is one vectorised loop over registers that stay in cache. This one function serves every family
and every derivative, so a new model compiles nothing.
"""

import math
import re
from typing import Any

import llvmlite.binding
from numba import types
from numba.extending import get_cython_function_address
from scipy.special import cython_special

from linkfit.numerics.compiled.elementary import erfcx, exp, expm1, log, log1p
from linkfit.numerics.compiled.jit import floats_at, inner
from linkfit.numerics.compiled.jumps import jump_series
from linkfit.numerics.tape import OPCODES, Program
from linkfit.numerics.types import Array


def _from_scipy(name: str, arguments: int) -> Any:
    """A function of scipy.special, linked by name: an address would keep its callers out of the disk cache."""
    versions = {key: repr(capsule) for key, capsule in vars(cython_special)["__pyx_capi__"].items()}
    wanted = re.compile(rf"(__pyx_fuse_\d+)?{name}")
    exported = next(key for key, text in versions.items() if wanted.fullmatch(key) and '"double (double' in text)
    llvmlite.binding.add_symbol(f"linkfit_{name}", get_cython_function_address(cython_special.__name__, exported))
    return types.ExternalFunction(f"linkfit_{name}", types.float64(*[types.float64] * arguments, types.intc))


_ndtri, _betainc = _from_scipy("ndtri", 1), _from_scipy("betainc", 3)

(
    ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATIVE, ABSOLUTE, MAXIMUM, LESS, EQUAL, WHERE,
    EXP, EXPM1, LOG, LOG1P, SQRT, ARCTAN, ERFCX, NDTRI, BETAINC, JUMP_SERIES,
) = OPCODES.values()  # fmt: skip


@inner
def fill(address: int, value: float, rows: int) -> None:
    out = floats_at(address)
    for i in range(rows):
        out[i] = value


@inner
def lay_out(program: Program, registers: Array, address: int, rows: int) -> int:
    """Give each register room for `rows` numbers from this address on, and return the first address left."""
    for r in range(program.registers):
        registers[r] = address + 8 * rows * r
    for c in range(len(program.constants)):
        fill(registers[program.inputs + c], program.constants[c], rows)
    return address + 8 * rows * program.registers


@inner
def run(steps: Array, registers: Array, rows: int) -> None:
    """`registers` holds addresses, so an input can be read where it lies."""
    for s in range(len(steps)):
        operation, out = steps[s, 0], floats_at(registers[steps[s, 1]])
        x, y = floats_at(registers[steps[s, 2]]), floats_at(registers[steps[s, 3]])
        z = floats_at(registers[steps[s, 4]])
        if operation == ADD:
            for i in range(rows):
                out[i] = x[i] + y[i]
        elif operation == SUBTRACT:
            for i in range(rows):
                out[i] = x[i] - y[i]
        elif operation == MULTIPLY:
            for i in range(rows):
                out[i] = x[i] * y[i]
        elif operation == DIVIDE:
            for i in range(rows):
                out[i] = x[i] / y[i]
        elif operation == NEGATIVE:
            for i in range(rows):
                out[i] = -x[i]
        elif operation == ABSOLUTE:
            for i in range(rows):
                out[i] = abs(x[i])
        elif operation == MAXIMUM:
            for i in range(rows):
                first, second = x[i], y[i]
                out[i] = first if (first > second) | (first != first) else second
        elif operation == LESS:
            for i in range(rows):
                out[i] = 1.0 if x[i] < y[i] else 0.0
        elif operation == EQUAL:
            for i in range(rows):
                out[i] = 1.0 if x[i] == y[i] else 0.0
        elif operation == WHERE:
            for i in range(rows):
                first, second = y[i], z[i]
                out[i] = first if x[i] != 0.0 else second
        elif operation == EXP:
            for i in range(rows):
                out[i] = exp(x[i])
        elif operation == EXPM1:
            for i in range(rows):
                out[i] = expm1(x[i])
        elif operation == LOG:
            for i in range(rows):
                out[i] = log(x[i])
        elif operation == LOG1P:
            for i in range(rows):
                out[i] = log1p(x[i])
        elif operation == SQRT:
            for i in range(rows):
                out[i] = math.sqrt(x[i])
        elif operation == ARCTAN:
            for i in range(rows):
                out[i] = math.atan(x[i])
        elif operation == ERFCX:
            for i in range(rows):
                out[i] = erfcx(x[i])
        elif operation == NDTRI:
            for i in range(rows):
                out[i] = _ndtri(x[i], 0)
        elif operation == BETAINC:
            for i in range(rows):
                out[i] = _betainc(x[i], y[i], z[i], 0)
        elif operation == JUMP_SERIES:
            jump_series(x, y, int(z[0]), out, rows)
