"""The compiled pass: for each cache-sized block of rows, the predictors, then the tape, then the products."""

from typing import NamedTuple

import numpy as np

from linkfit.design.compiled.products import (
    PITCH,
    STRIP,
    add_cells,
    add_columns,
    add_panel_product,
    add_panel_triangles,
    add_panel_vector,
    add_panel_vectors,
    add_slot,
    add_slot_panel,
    add_slot_vector,
    add_to_four,
    copy,
)
from linkfit.numerics.compiled.interpreter import lay_out, run
from linkfit.numerics.compiled.jit import address, entry, inner
from linkfit.numerics.tape import Program
from linkfit.numerics.types import Array

PANELS, SLOT_PANEL, SLOT_VECTOR, CELLS, VECTORS, TRIANGLES = range(6)


class Tables(NamedTuple):
    """A pass, described in integers for the compiled sweep."""

    columns: Array  # (address, bytes per row): the design's, then offsets, data and the outputs kept by row
    positions: Array  # of each dense column in its matrix
    predictors: Array  # (first parameter, first dense column, dense columns, first slot, last slot + 1)
    # Four predictors that share their dense columns, which `predictors` then leaves out: (first dense column, dense
    # columns, the four, their first parameters). Where there are fewer, the last is repeated.
    sharing: Array
    slots: Array  # (its codes' column, which its values follow; its start in the matrix)
    # (kind, output, start in the sums, left column, left size, right column, right size). For two slots the
    # last three are the cells' column, the right column, and the grid's width if cells are two codes.
    # VECTORS and TRIANGLES serve several outputs with one panel, and end with a span of the members.
    products: Array
    members: Array  # (2, count): an output, and its start in the sums
    uniform: Array  # which of the tape's inputs are the same in every row
    program: Program
    rows: int
    block: int
    given: int  # the first offset's column
    kept: int


class Plan(Tables):
    """The tables, together with every array whose address they hold. Those live as long as the plan does."""

    buffers: tuple[Array, ...]


def workspace(plan: Plan) -> tuple[Array, Array]:
    """What one thread needs: room for numbers, and for the addresses of the registers, columns and spare rows."""
    numbers = plan.program.registers * plan.block + STRIP * (plan.block + 8) + 4 * PITCH + 8
    return np.empty(numbers), np.empty(plan.program.registers + len(plan.columns) + STRIP + plan.members.shape[1], int)


@entry
def sweep_chunks(
    plan: Plan, parameters: Array, sums: Array, first: int, step: int, numbers: Array, addresses: Array
) -> None:
    """Sweep every `step`th chunk of the rows from `first`, each into its row of `sums`."""
    for chunk in range(first, len(sums), step):
        start, stop = plan.rows * chunk // len(sums), plan.rows * (chunk + 1) // len(sums)
        sweep(plan, parameters, start, stop, sums[chunk], numbers, addresses)


@entry
def sweep_segments(
    plan: Plan, parameters: Array, starts: Array, stops: Array, sums: Array, numbers: Array, addresses: Array
) -> None:
    """Sweep runs of rows that each have their own row of `parameters` and of `sums`."""
    for segment in range(len(starts)):
        sweep(plan, parameters[segment], starts[segment], stops[segment], sums[segment], numbers, addresses)


@inner
def sweep(plan: Plan, parameters: Array, start: int, stop: int, sums: Array, numbers: Array, addresses: Array) -> None:
    """Add the products over these rows to `sums`."""
    program = plan.program
    registers, here = addresses[: program.registers], addresses[program.registers :][: len(plan.columns)]
    strip = addresses[program.registers + len(plan.columns) :]
    spare = lay_out(program, registers, (address(numbers) + 63) // 64 * 64, plan.block)
    for c in range(STRIP):
        strip[c] = spare + 8 * c * (plan.block + 8)
    for row in range(start, stop, plan.block):
        rows = min(plan.block, stop - row)
        for c in range(len(plan.columns)):
            here[c] = plan.columns[c, 0] + row * plan.columns[c, 1]
        for j in range(program.inputs):
            if j >= len(plan.predictors):
                registers[j] = here[plan.given + j]
            elif row == start or not plan.uniform[j]:
                _predict(plan, j, parameters, here, registers[j], rows)
        for group in range(len(plan.sharing)):
            _predict_together(plan, plan.sharing[group], parameters, here, registers, spare, rows)
        if row == start:
            run(program.setup, registers, rows)
        run(program.body, registers, rows)
        for p in range(len(plan.products)):
            _add_product(plan, plan.products[p], here, registers, address(sums), strip, rows)
        for k in range(1, plan.kept + 1):
            copy(registers[program.outputs[-k]], here[-k], rows)


@inner
def _predict(plan: Plan, j: int, parameters: Array, here: Array, out: int, rows: int) -> None:
    row = plan.predictors[j]
    coefficients, first, last = parameters[row[0] :], row[1], row[1] + row[2]
    copy(here[plan.given + j], out, rows)
    add_columns(here[first:last], coefficients, plan.positions[first:last], out, rows)
    for s in range(row[3], row[4]):
        column = plan.slots[s, 0]
        add_slot(here[column], here[column + 1], address(coefficients) + 8 * plan.slots[s, 1], out, rows)


@inner
def _predict_together(
    plan: Plan, group: Array, parameters: Array, here: Array, registers: Array, spare: int, rows: int
) -> None:
    first, last = group[0], group[0] + group[1]
    for k in range(4):
        copy(registers[group[2 + k]], spare + 8 * PITCH * k, rows)
    add_to_four(here[first:last], parameters, group[6:], plan.positions[first:last], spare, rows)
    for k in range(4):
        copy(spare + 8 * PITCH * k, registers[group[2 + k]], rows)


@inner
def _add_product(plan: Plan, product: Array, here: Array, registers: Array, sums: int, strip: Array, rows: int) -> None:
    kind, weights, out = product[0], registers[plan.program.outputs[product[1]]], sums + 8 * product[2]
    left, left_size, right, right_size = product[3], product[4], product[5], product[6]
    if kind == CELLS:
        add_cells(here[left_size], here[right], right_size, here[left + 1], here[right + 1], weights, out, rows)
    elif kind == SLOT_VECTOR:
        add_slot_vector(here[left], here[left + 1], weights, out, rows)
    elif kind == SLOT_PANEL:
        add_slot_panel(here[left], here[left + 1], here[right : right + right_size], weights, out, rows)
    elif kind == PANELS and right_size == 1:
        add_panel_vector(here[left : left + left_size], here[right], weights, out, strip[0], rows)
    elif kind == PANELS:
        first, second = here[left : left + left_size], here[right : right + right_size]
        add_panel_product(first, second, left == right, weights, out, strip, rows)
    else:
        outputs, starts = strip[STRIP : STRIP + right_size], plan.members[1, right : right + right_size]
        for k in range(right_size):
            outputs[k] = registers[plan.program.outputs[plan.members[0, right + k]]]
        if kind == VECTORS:
            add_panel_vectors(here[left : left + left_size], outputs, starts, sums, rows)
        else:
            add_panel_triangles(here[left : left + left_size], outputs, starts, sums, strip, rows)
