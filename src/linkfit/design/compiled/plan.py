"""Describe a pass to the compiled sweep in integer tables, and run it on threads."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from linkfit.design.compiled.products import BLOCK, STRIP
from linkfit.design.compiled.sweep import (
    CELLS,
    PANELS,
    SLOT_PANEL,
    SLOT_VECTOR,
    TRIANGLES,
    VECTORS,
    Plan,
    sweep_chunks,
    sweep_segments,
    workspace,
)
from linkfit.design.kernel import Kernel
from linkfit.design.matrix import Column, ColumnPanel, Matrix, Slot
from linkfit.design.products import ONES, Product
from linkfit.numerics.compiled.jit import CHECKS_BOUNDS
from linkfit.numerics.threads import in_parallel, thread_count
from linkfit.numerics.types import Array

_CACHED_NUMBERS = 100_000  # what a block's registers and columns may take: most of a core's L2 cache
_TRIANGLE_BLOCK = 256  # rows; a strip of products then stays in L1, however many weights there are
_CHUNK_ROWS = 4_096
_MOST_CHUNKS = 64
_SHARED_FROM = 8, 3  # the columns and the predictors from which a panel is read once for them all


class CompiledPass:
    """A kernel's pass over a design, run by the compiled sweep."""

    def __init__(self, kernel: Kernel, matrices: Sequence[Matrix], products: Sequence[Product]):
        self.kernel, self.rows = kernel, matrices[0].rows
        self._uniform = [matrix.is_uniform for matrix in matrices]
        self._columns: list[Column] = []
        self._first_column: dict[int, int] = {}
        self._positions: dict[int, int] = {}
        slots: list[tuple[int, int]] = []
        predictors, start = list[tuple[int, ...]](), 0
        for matrix in matrices:
            panel = self._register(matrix.panel)
            predictors.append((start, panel, matrix.panel.size, len(slots), len(slots) + len(matrix.slots)))
            slots += [(self._register(slot), slot.start) for slot in matrix.slots]
            start += matrix.width
        self._size = start
        self._shapes = [(p.left.part.size,) if p.right.part is ONES else p.shape for p in products]
        self._shapes[: kernel.totals] = [()] * kernel.totals
        table = _with_shared_panels([self._describe(product) for product in products], self._register(ONES))
        self._triangles = [p for p, row in enumerate(table) if row[0] == TRIANGLES]
        self._symmetric = [p for p, row in enumerate(table) if row[0] == PANELS and row[2] == row[4] and row[5] > 1]
        for p in self._triangles:
            self._shapes[p] = (math.comb(table[p][3] + 1, 2),)
        self.edges = np.cumsum([0, *map(math.prod, self._shapes)]).tolist()
        predictors, sharing = _shared_predictions(predictors, kernel.tape.reads, self._uniform)
        self._tables = (_table(predictors, 5), _table(sharing, 10), _table(slots, 2), *_merged(table, self.edges))
        self._buffers = tuple(map(_buffer, self._columns))
        self._fixed = self._addresses(self._columns)
        self._placed = np.array([self._positions.get(c, 0) for c in range(len(self._columns))], np.int64)

    def __call__(
        self, parameters: Array, offsets: Sequence[Column], data: Sequence[Column]
    ) -> tuple[list[Array], list[Array]]:
        """Each product's value, and the outputs that are kept by row."""
        kept = [np.empty(self.rows) for _ in self.kernel.tape.outputs[self.kernel.summed :]]
        plan = self.plan([*offsets, *data], kept)
        parameters = np.array(parameters, np.float64)
        if len(parameters) < self._size:
            raise IndexError(f"The design has {self._size} columns, but there are {len(parameters)} parameters.")
        # Chunks depend on the data alone and are added in order, so threads never change a result.
        affordable = self.rows * len(self._columns) // (16 * self.edges[-1] + 1)
        chunks = 2 ** int(math.log2(max(2, min(_MOST_CHUNKS, self.rows // _CHUNK_ROWS, affordable))))
        sums = np.zeros((chunks, self.edges[-1] + 8))  # the gap keeps threads off each other's cache lines
        threads = min(thread_count(), chunks)

        def share(first: int) -> None:
            sweep_chunks(plan, parameters, sums, first, threads, *workspace(plan))

        in_parallel(share, range(threads))
        if CHECKS_BOUNDS and sums[:, self.edges[-1] :].any():
            raise IndexError("A pass wrote beyond its sums.")
        flat = sums[0]
        for more in sums[1:]:
            flat += more
        return self._unpacked(flat), kept

    def by_segment(self, parameters: Array, given: Sequence[Column], starts: Array, stops: Array) -> list[Array]:
        """Each product's value in each of some runs of rows (last axis), which have a row of `parameters` each."""
        plan, sums = self.plan(given), np.zeros((len(starts), self.edges[-1]))
        parameters = np.ascontiguousarray(parameters, np.float64)
        if (
            parameters.shape != (len(starts), self._size)
            or starts.min(initial=0) < 0
            or stops.max(initial=0) > self.rows
        ):
            raise IndexError("The segments or their parameters do not suit the design.")
        count = min(int((stops - starts).sum()) // (16 * _CHUNK_ROWS) + 1, _MOST_CHUNKS)
        shares = [slice(len(starts) * i // count, len(starts) * (i + 1) // count) for i in range(count)]
        in_parallel(
            lambda at: sweep_segments(plan, parameters[at], starts[at], stops[at], sums[at], *workspace(plan)), shares
        )
        return self._unpacked(np.ascontiguousarray(sums.T))

    def _unpacked(self, sums: Array) -> list[Array]:
        """The products, from their numbers along the first axis. A symmetric one was summed above its diagonal only."""
        spans = zip(self.edges, self.edges[1:], self._shapes, strict=False)
        values = [sums[start:stop].reshape(shape + sums.shape[1:]) for start, stop, shape in spans]
        for p in self._symmetric:
            is_upper = np.tri(len(values[p]), dtype=bool).T.reshape(values[p].shape[:2] + (1,) * (sums.ndim - 1))
            values[p] = np.where(is_upper, values[p], values[p].swapaxes(0, 1))
        for p in self._triangles:
            values[p] = values[p][_triangle_places(len(values[p]))]
        return values

    def plan(self, given: Sequence[Column], kept: Sequence[Array] = ()) -> Plan:
        """`given` is the offsets and then the data, and `kept` receives the outputs that are not summed."""
        given = [pinned(column) for column in given]
        constant = [not isinstance(column, np.ndarray) for column in given]
        uniform = [a and b for a, b in zip(self._uniform, constant, strict=False)] + constant[len(self._uniform) :]
        uniform = [same or not read for same, read in zip(uniform, self.kernel.tape.reads, strict=True)]
        program = self.kernel.tape.program(uniform)
        columns = np.concatenate([self._fixed, self._addresses([*given, *kept])])
        # A wide panel cannot stay in cache whatever the block, and its products want long ones.
        block = _CACHED_NUMBERS // (program.registers + min(len(self._columns), STRIP)) // 32 * 32
        block = _TRIANGLE_BLOCK if self._triangles else block
        block = min(max(block, 32), BLOCK, -(-max(self.rows, 1) // 8) * 8)
        sizes = (self.rows, block, len(self._fixed), len(kept))
        plan = Plan(columns, self._placed, *self._tables, np.array(uniform), program, *sizes)
        plan.buffers = self._buffers + tuple(map(_buffer, (*given, *kept)))
        return plan

    def _addresses(self, columns: Sequence[Column]) -> Array:
        """Each column's address, and the bytes from one row to the next, which are 0 for a constant."""
        for column in columns:
            if isinstance(column, np.ndarray) and column.shape != (self.rows,):
                raise IndexError(f"A column of shape {column.shape} was given for a design of {self.rows} rows.")
        steps = [column.itemsize if isinstance(column, np.ndarray) else 0 for column in columns]
        return _table([(_buffer(column).ctypes.data, step) for column, step in zip(columns, steps, strict=True)], 2)

    def _register(self, part: ColumnPanel | Slot) -> int:
        """The index of a part's first column. A slot's two are its codes and its values."""
        if id(part) not in self._first_column:
            first = self._first_column[id(part)] = len(self._columns)
            if isinstance(part, Slot):
                self._columns += [_codes(part.codes, part.size), pinned(part.values)]
            else:
                self._columns += map(pinned, part.columns)
                self._positions.update(enumerate(part.positions.tolist(), first))
        return self._first_column[id(part)]

    def _describe(self, product: Product) -> tuple[int, ...]:
        """A product's row in the plan's table, but for its start in the sums."""
        left, right = product.left.part, product.right.part
        first, second = self._register(left), self._register(right)
        if product.cells is None:
            kind = PANELS if isinstance(left, ColumnPanel) else SLOT_VECTOR if right is ONES else SLOT_PANEL
            return kind, product.output, first, left.size, second, right.size
        if product.cells.is_grid:
            return CELLS, product.output, first, first, second, right.size
        self._columns.append(_codes(product.cells.codes, product.cells.count))
        return CELLS, product.output, first, len(self._columns) - 1, second, 0


def _shared_predictions(
    predictors: list[tuple[int, ...]], reads: Sequence[bool], uniform: Sequence[bool]
) -> tuple[list[tuple[int, ...]], list[tuple[int, ...]]]:
    """The plan's tables of predictors and of their sharing, which serves categories and the folds of a fit."""
    by_panel: dict[tuple[int, ...], list[int]] = {}
    for j, row in enumerate(predictors):
        if reads[j] and not uniform[j] and row[2] >= _SHARED_FROM[0]:
            by_panel.setdefault(row[1:3], []).append(j)
    alone, sharing = list(predictors), []
    for panel, members in by_panel.items():
        for first in range(0, len(members), 4) if len(members) >= _SHARED_FROM[1] else ():
            four = (members[first : first + 4] + members[-1:] * 3)[:4]
            sharing.append((*panel, *four, *(predictors[j][0] for j in four)))
            for j in four:
                alone[j] = (*predictors[j][:2], 0, *predictors[j][3:])
    return alone, sharing


def _with_shared_panels(table: Sequence[tuple[int, ...]], ones: int) -> list[tuple[int, ...]]:
    """The same rows, in which a product that several outputs have with one panel is of the kind that serves all."""
    uses = Counter(row[2:] for row in table if row[0] == PANELS)

    def kind(row: tuple[int, ...]) -> int:
        _, _, left, size, right, _ = row
        if row[0] == PANELS and uses[row[2:]] >= _SHARED_FROM[1] and size >= _SHARED_FROM[0]:
            return VECTORS if right == ones else TRIANGLES if right == left else PANELS
        return row[0]

    return [(kind(row), *row[1:]) for row in table]


def _merged(table: Sequence[tuple[int, ...]], edges: Sequence[int]) -> tuple[Array, Array]:
    """The plan's products, with one row for all the outputs that share a panel, and the members of those rows."""
    products, shared = [], dict[tuple[int, ...], list[tuple[int, int]]]()
    for (kind, output, *sides), start in zip(table, edges, strict=False):
        if kind in (VECTORS, TRIANGLES):
            shared.setdefault((kind, *sides[:2]), []).append((output, start))
        else:
            products.append((kind, output, start, *sides))
    members: list[tuple[int, int]] = []
    for (kind, *panel), some in shared.items():
        products.append((kind, 0, 0, *panel, len(members), len(some)))
        members += some
    return _table(products, 7), np.ascontiguousarray(_table(members, 2).T)


@lru_cache(maxsize=16)
def _triangle_places(length: int) -> Array:
    """For each entry of a symmetric matrix, its place in an upper triangle of this length that lies row after row."""
    places = np.zeros((size := math.isqrt(2 * length),) * 2, np.intp)
    places[np.triu_indices(size)] = np.arange(length)
    return np.maximum(places, places.T)


def _table(rows: Sequence[Sequence[int]], width: int) -> Array:
    return np.array(rows, np.int64).reshape(-1, width)


def _codes(codes: Array, size: int) -> Array:
    """Codes as the sweep reads them. It uses them as offsets from an address, where Numba can check nothing."""
    if CHECKS_BOUNDS and len(codes) and not 0 <= codes.min() <= codes.max() < size:
        raise IndexError(f"Codes run from {codes.min()} to {codes.max()}, in a factor of {size} levels.")
    return np.ascontiguousarray(codes, np.int32)


def pinned(column: Column) -> Column:
    """An array as the sweep reads it. A number becomes a short array that every block reads from its start."""
    if isinstance(column, np.ndarray) and column.ndim:
        return np.ascontiguousarray(column, np.float64)
    return _Constant(column)


class _Constant(float):
    """A number, with a block of rows that is filled with it."""

    __slots__ = ("block",)

    def __init__(self, value: Column):
        self.block = _filled(float(value))


@lru_cache(maxsize=16)
def _filled(value: float) -> Array:
    return np.full(BLOCK, value)


def _buffer(column: Column) -> Array:
    """The array that a pinned column is read from."""
    if isinstance(column, np.ndarray):
        return column
    assert isinstance(column, _Constant)
    return column.block
