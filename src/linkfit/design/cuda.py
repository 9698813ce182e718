"""The array pass on an NVIDIA GPU, through CuPy, in float64."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from linkfit.design.arrays import ArrayPass
from linkfit.design.matrix import Column, ColumnPanel
from linkfit.errors import FitError, OptionError, check_choice
from linkfit.numerics.threads import in_parallel, thread_count
from linkfit.numerics.types import Array

_STAGED_NUMBERS = 2**20  # of a column, copied through page-locked memory at a time
_UPLOADERS = 8


class Device:
    """Holds the dense columns, which are most of the data, from pass to pass."""

    def __init__(self) -> None:
        try:
            import cupy

            self.number = cupy.cuda.Device().id
        except (ImportError, RuntimeError) as error:
            raise OptionError(
                f"device='cuda' needs an NVIDIA GPU and CuPy ({error}). Install it with: pip install 'linkfit[cuda]'"
            ) from None
        self.cupy = cupy
        self.panels: WeakKeyDictionary[ColumnPanel, Any] = WeakKeyDictionary()

    def upload(self, panel: ColumnPanel) -> Any:
        cupy = self.cupy
        array = cupy.empty((panel.size, panel.rows))
        cupy.cuda.get_current_stream().synchronize()  # the pool may have reused memory that a kernel still reads
        threads = min(thread_count(), _UPLOADERS) if array.size > 8 * _STAGED_NUMBERS else 1

        def share(first: int) -> None:
            # The bus is several times as fast as one thread's copy into page-locked memory.
            staging = np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * _STAGED_NUMBERS), np.float64, _STAGED_NUMBERS)
            with cupy.cuda.Device(self.number), cupy.cuda.Stream(non_blocking=True) as stream:
                for j in range(first, panel.size, threads):
                    column = np.broadcast_to(panel.columns[j], panel.rows)
                    for start in range(0, panel.rows, _STAGED_NUMBERS):
                        part = column[start : start + _STAGED_NUMBERS]
                        staging[: len(part)] = part
                        array[j, start : start + len(part)].set(staging[: len(part)], stream)
                        stream.synchronize()

        in_parallel(share, range(threads))
        return array


current_device: ContextVar[Device | None] = ContextVar("device", default=None)


@contextmanager
def using_device(name: str) -> Iterator[None]:
    """Passes inside run on this device. Its memory is given back at the end, and later passes use the CPU."""
    check_choice("device", name, ("cpu", "cuda"))
    if name == "cpu":
        yield
        return
    device = Device()
    token = current_device.set(device)
    try:
        yield
    except device.cupy.cuda.memory.OutOfMemoryError:
        raise FitError("The GPU's memory is too small for these data. Fit a Parquet file with stream=True.") from None
    finally:
        current_device.reset(token)
        device.panels.clear()
        device.cupy.get_default_memory_pool().free_all_blocks()


class CudaPass(ArrayPass):
    """The array pass with its columns on the GPU. Only the sums and any kept rows come back."""

    def __call__(
        self, parameters: Array, offsets: Sequence[Column], data: Sequence[Column]
    ) -> tuple[list[Array], list[Array]]:
        device = current_device.get()
        assert device is not None
        self._device, self._fetched = device, dict[int, tuple[Array, Any]]()
        try:
            values, rows = super().__call__(parameters, offsets, data)
            return list(map(device.cupy.asnumpy, values)), list(map(device.cupy.asnumpy, rows))
        finally:
            del self._device, self._fetched

    def fetch(self, column: Column) -> Any:
        if not isinstance(column, np.ndarray):
            return column
        if id(column) not in self._fetched:
            self._fetched[id(column)] = column, self._device.cupy.asarray(column)
        return self._fetched[id(column)][1]

    def stacked(self, panel: ColumnPanel) -> Any:
        if panel not in self._device.panels:
            self._device.panels[panel] = self._device.upload(panel)
        return self._device.panels[panel]

    def repeated(self, value: float) -> Any:
        return self._device.cupy.full(self.matrices[0].rows, float(value))

    def cross_product(self, left: Any, right: Any, weights: Any) -> Any:
        return left @ (right * weights).T

    def totals_by_level(self, codes: Any, levels: int, panel: ColumnPanel, weights: Any) -> Any:
        return self.counted_by_level(codes, levels, panel, weights)
