"""Lazy results that are computed once and then kept: in memory, or in a scratch file."""

import copy
import functools
import itertools
import math
import threading
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any, Self, TypeAlias

import dask
import numpy as np
import xarray as xr
from dask.base import get_scheduler

from gridrought.cube.budget import active_client, require, reserved, room_for_results
from gridrought.cube.scratch import InFile

_ZERO_FILL_BYTES = 2**22
_WORKING_BYTES = 100e6  # the blocks were sized for the whole budget, before this was known

Box: TypeAlias = tuple[slice, ...]
Chunks: TypeAlias = tuple[tuple[int, ...], ...]


def boxes(chunks: Chunks) -> Iterator[Box]:
    """Where each block lies, with the last axis running fastest."""
    edges = (itertools.pairwise([0, *itertools.accumulate(lengths)]) for lengths in chunks)
    return itertools.product(*([slice(*ends) for ends in along] for along in edges))


def lazy_blocks(read: Callable[[Box], np.ndarray], chunks: Chunks, dtype: Any, name: str) -> Any:
    """A Dask array that asks `read` for whole blocks only. `name` stands for its values."""
    import dask.array as da

    places = zip(np.ndindex(*map(len, chunks)), boxes(chunks), strict=True)
    graph = {(f"kept-{name}", *at): (functools.partial(read, box),) for at, box in places}
    return da.Array(graph, f"kept-{name}", chunks, meta=np.empty((0,) * len(chunks), dtype))


class OnDisk:
    """An array in a scratch file. It is mapped for each access, so that none stays resident."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype, self.scratch = shape, dtype, InFile()
        # A full disk is an error here. Through the map it would kill the process.
        size = math.prod(shape) * dtype.itemsize
        for start in range(0, size, _ZERO_FILL_BYTES):
            self.scratch.write(start, np.zeros(min(_ZERO_FILL_BYTES, size - start), np.uint8))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _mapped(self) -> np.ndarray:
        with self.scratch.lock:
            return np.memmap(self.scratch.file, self.dtype, "r+", shape=self.shape)

    def __getitem__(self, box: Any) -> np.ndarray:
        return np.array(self._mapped()[box])

    def __setitem__(self, box: Any, values: np.ndarray) -> None:
        self._mapped()[box] = values

    def reshape(self, shape: tuple[int, ...]) -> Self:
        other = copy.copy(self)
        other.shape = shape
        return other

    def lazy(self, chunks: Any, name: str) -> Any:
        """As a Dask array. `name` stands for its values, so that a run can resume."""
        import dask.array as da

        return da.from_array(self, chunks, f"kept-{name}", meta=np.empty(0, self.dtype))


class _Blocks:
    """An array in a scratch file, to be read in the blocks in which it was written."""

    def __init__(self, _shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.dtype, self.scratch, self.lock = dtype, InFile(), threading.Lock()
        self.size, self.offsets = 0, dict[tuple[int, ...], int]()

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        block = np.asarray(block, self.dtype)
        with self.lock:
            offset, self.size = self.size, self.size + block.nbytes
        self.offsets[tuple(part.start for part in box)] = offset
        self.scratch.write(offset, block)

    def read(self, box: Box) -> np.ndarray:
        offset = self.offsets[tuple(part.start for part in box)]
        return self.scratch.read(offset, tuple(part.stop - part.start for part in box), self.dtype)


def working_array(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray | OnDisk:
    """An array to fill and read in parts: on disk, if it would take much of the budget."""
    size = math.prod(shape) * dtype.itemsize
    return np.empty(shape, dtype) if fits_in_memory(2 * size) else OnDisk(shape, dtype)


class _Target:
    """Dask would hash a plain array, and take two that are still empty for the same."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        self.array[box] = block

    def __dask_tokenize__(self) -> int:
        return id(self)


def _is_computed_in_threads(data: xr.Dataset) -> bool:
    return dask.is_dask_collection(data) and get_scheduler() in (None, dask.threaded.get)


def _stored(data: xr.Dataset, empty: Callable[..., Any]) -> list[tuple[xr.Variable, Any]]:
    """Each lazy variable, with its values in what `empty` makes."""
    import dask.array as da

    lazy = [variable for variable in data.variables.values() if variable.chunks is not None]
    arrays = [empty(variable.shape, variable.dtype) for variable in lazy]
    targets: list[Any] = [_Target(array) for array in arrays]
    da.store([variable.data for variable in lazy], targets, lock=False)
    return list(zip(lazy, arrays, strict=True))


def loaded(data: xr.Dataset, what: str) -> xr.Dataset:
    """As `data.compute()`, but that holds all blocks and their join at once.

    It refuses at once if the result, which it calls `what`, exceeds the memory budget.
    """
    if not _is_computed_in_threads(data):
        return data.compute()
    with reserved(data.nbytes + min(data.nbytes, _WORKING_BYTES), what):
        for variable, array in _stored(data := data.copy(), np.empty):
            variable.data = array
    return data


def fits_in_memory(size: int) -> bool:
    """Whether `size` bytes may be held while other work goes on. Dask copies what it is given."""
    return 2 * size <= room_for_results(2 * size)


def kept(data: xr.Dataset) -> xr.Dataset:
    """`data` computed now. If it is large it stays in its chunks, on disk or with the workers."""
    if fits_in_memory(data.nbytes):
        return loaded(data, "The result")
    if not _is_computed_in_threads(data):
        return data.compute() if active_client() is None else data.persist()
    for variable, blocks in _stored(data := data.copy(), _Blocks):
        lazy = variable.data
        variable.data = lazy_blocks(blocks.read, lazy.chunks, lazy.dtype, lazy.name)
    return data


def computed_once(data: xr.Dataset, cells: Collection[Hashable], copies: float) -> xr.Dataset:
    """`data` in memory if `copies` of it fit. Else it is read from disk, in maps of `cells`."""
    if not _is_computed_in_threads(data):
        if dask.is_dask_collection(data):  # workers could not read a scratch file of this process
            require(copies * data.nbytes, "With worker processes, what is known of every cell")
        return data.compute()
    if copies * data.nbytes <= room_for_results(data.nbytes):
        return data.compute()
    for variable, array in _stored(data := data.copy(), OnDisk):
        chunks = [-1 if dim in cells else 1 for dim in variable.dims]
        variable.data = array.lazy(tuple(chunks), variable.data.name)
    return data
