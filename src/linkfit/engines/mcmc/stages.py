"""Give tapes their memory, and join them to the arrays that they read and write."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linkfit.engines.mcmc.compiled.density import SPREAD, Stages
from linkfit.numerics.tape import Tape
from linkfit.numerics.types import Array


class Move(NamedTuple):
    """COPY the rows, SPREAD one number over the target, ADD the rows' total to its first number, or run a loop."""

    kind: int
    source: int | Array  # the number of one of the tape's outputs, or an array
    target: Array


class Stage(NamedTuple):
    """A tape to run over some rows, with the moves that follow it and any that prepare its inputs."""

    tape: Tape
    rows: int
    inputs: Sequence[Array]  # each read in place, from its start
    moves: Sequence[Move]
    before: Sequence[Move] = ()


def link(stages: Sequence[Stage]) -> Stages:
    """The stages as tables of addresses."""
    table, buffers = [], list[Array]()
    steps, registers, listed = list[Array](), list[int](), list[tuple[int, int, int, int]]()
    for tape, rows, inputs, moves, before in stages:
        program = tape.program()
        memory = np.zeros((program.registers, rows))
        memory[program.inputs : program.inputs + len(program.constants)] = program.constants[:, None]
        arrays = [*inputs, *memory[len(inputs) :]]
        first_step, first_move = sum(map(len, steps)), len(listed)
        for kind, given, target in (*before, *moves):
            source = given if isinstance(given, np.ndarray) else arrays[program.outputs[given]]
            listed.append((kind, source.ctypes.data, target.ctypes.data, len(target) if kind == SPREAD else rows))
            buffers += [source, target]
        spans = (first_move, first_move + len(before), len(listed))
        table.append((first_step, first_step + len(program.body), len(registers), rows, *spans))
        steps.append(program.body)
        registers += [array.ctypes.data for array in arrays]
        buffers += [memory, *inputs]
    linked = Stages(
        np.array(table, np.int64), np.concatenate(steps), np.array(registers, np.int64), np.array(listed, np.int64)
    )
    linked.buffers = tuple(buffers)
    return linked
