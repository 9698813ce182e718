"""Give tapes their memory, and join them to the arrays that they read and write."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linkfit.engines.mcmc.compiled.density import SPREAD, Stages
from linkfit.numerics.tape import Tape
from linkfit.numerics.types import Array


class Move(NamedTuple):
    kind: int  # COPY the rows, SPREAD one number over the target, or ADD the rows' total to its first number
    output: int
    target: Array


class Stage(NamedTuple):
    tape: Tape
    rows: int
    inputs: Sequence[Array]  # each read in place, from its start
    moves: Sequence[Move]


def link(stages: Sequence[Stage]) -> tuple[Stages, list[Array]]:
    """The stages as tables of addresses, and the arrays that must outlive those."""
    table, alive = [], list[Array]()
    steps, registers, moves = list[Array](), list[int](), list[tuple[int, int, int, int]]()
    for tape, rows, inputs, own_moves in stages:
        program = tape.program()
        memory = np.zeros((program.registers, rows))
        memory[program.inputs : program.inputs + len(program.constants)] = program.constants[:, None]
        addresses = memory.ctypes.data + memory.strides[0] * np.arange(program.registers)
        addresses[: len(inputs)] = [array.ctypes.data for array in inputs]
        first_step, first_move = sum(map(len, steps)), len(moves)
        for kind, output, target in own_moves:
            count = len(target) if kind == SPREAD else rows
            moves.append((kind, addresses[program.outputs[output]], target.ctypes.data, count))
        table.append((first_step, first_step + len(program.body), len(registers), rows, first_move, len(moves)))
        steps.append(program.body)
        registers += addresses.tolist()
        alive += [memory, *inputs]
    linked = Stages(
        np.array(table, np.int64), np.concatenate(steps), np.array(registers, np.int64), np.array(moves, np.int64)
    )
    return linked, alive
