"""The shape of stored chunks, and Dask blocks that are made of whole ones."""

import itertools
import math
import uuid
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from gridrought.cube.loading import lazy_blocks
from gridrought.io.writing.conventions import Groups
from gridrought.records.timeaxis import holds_dates

_TILE_CELLS = 2**14
_BLOCK_BYTES = 2**25

Shape = tuple[int, ...]


def _is_written_by_chunk(variable: xr.Variable) -> bool:
    """Whether the values go through our own chunks. xarray writes labels, text and small arrays."""
    if isinstance(variable, xr.IndexVariable) or not variable.size:
        return False
    return variable.dtype.kind in "fiubMm" and (variable.chunks is not None or variable.size > 64)


def _as_numbers(name: Hashable, variable: xr.Variable) -> xr.Variable:
    """Dates, durations and truth values as the numbers that are stored."""
    if variable.dtype.kind in "fiu":
        native = variable.dtype.newbyteorder("=") if variable.dtype != "float16" else "float32"
        converted = variable.astype(native, copy=False)
    else:
        converted = xr.conventions.encode_cf_variable(variable, name=name)
    converted = converted.copy(deep=False)
    stated = {"units", "dtype", *converted.attrs}
    converted.encoding = {k: v for k, v in variable.encoding.items() if k not in stated}
    return converted


def _even(length: int, most: int) -> int:
    """The side of the fewest equal parts, of at most `most`, that cover `length`."""
    parts = math.ceil(length / max(most, 1))
    return math.ceil(length / parts)


def _fitted(blocks: Shape, most: int) -> int:
    """A length of at most `most` that divides the blocks, if one that is not much less does."""
    longest = max(blocks)
    if len(blocks) > 1:
        for length in range(min(longest, most), min(longest, most) // 2, -1):
            if longest % length == 0:
                return length
    return _even(longest, most)


def chunk_shape(variable: xr.Variable, dataset: xr.Dataset, nbytes: int) -> Shape:
    """A tile of the map by as many dates as fit, so that maps, series and updates are all cheap."""
    blocks = variable.chunks or tuple((length,) for length in variable.shape)
    room = max(nbytes // variable.dtype.itemsize, 1)
    dated = [
        a
        for a, dim in enumerate(variable.dims)
        if dim in dataset.coords and holds_dates(dataset.variables[dim])
    ]
    others = [axis for axis in range(variable.ndim) if axis not in dated]
    tile = sorted(others, key=lambda axis: (variable.shape[axis], axis))[-2:]
    shape, cells = [1] * variable.ndim, min(_TILE_CELLS, room) if dated else room
    for done, axis in enumerate(sorted(tile, key=lambda a: max(blocks[a]))):
        side = (cells // math.prod(shape)) ** (1 / (len(tile) - done))
        shape[axis] = _fitted(blocks[axis], int(side))
    for axis in [*dated, *(axis for axis in reversed(others) if axis not in tile)]:
        most = max(room // math.prod(shape), 1)
        if axis in dated:  # thin slabs are joined, for as long as a block stays small
            step_bytes = math.prod(map(max, blocks)) // max(blocks[axis]) * variable.dtype.itemsize
            thickest = max(max(blocks[axis]), _BLOCK_BYTES // step_bytes)
            shape[axis] = _even(variable.shape[axis], min(most, thickest))
        else:
            shape[axis] = _fitted(blocks[axis], most)
    return tuple(shape)


@dataclass(frozen=True)
class OutputBlock:
    """A part of the variable `name` that is made of whole stored chunks, of the shape `chunk`."""

    name: str
    start: Shape
    size: Shape
    chunk: Shape

    def chunks(self) -> Iterator[tuple[Shape, tuple[Any, ...]]]:
        """Each stored chunk's index, and its place in the block."""
        for corner in itertools.product(*map(range, [0] * len(self.size), self.size, self.chunk)):
            axes = list(zip(self.start, corner, self.chunk, strict=True))
            index = tuple((start + at) // side for start, at, side in axes)
            yield index, tuple(slice(at, at + side) for _, at, side in axes)

    def cut(self, values: np.ndarray) -> Iterator[tuple[Shape, np.ndarray]]:
        """Each chunk's index and values, padded at the edges. All chunks share one buffer."""
        chunk = np.empty(self.chunk, values.dtype)
        for index, place in self.chunks():
            part = values[(*place, ...)]
            if part.shape != chunk.shape:
                chunk[...] = 0
            filled: Any = (*map(slice, part.shape), ...)
            chunk[filled] = part
            yield index, chunk


@dataclass(frozen=True)
class Earlier:
    """For an update: a variable's stored chunks, and how far along each axis it is unchanged."""

    chunk: Shape
    unchanged: Shape

    def reusable(self, shape: Shape) -> Iterator[Shape]:
        axes = zip(self.unchanged, self.chunk, shape, strict=True)
        counts = (
            math.ceil(kept / side) if kept == whole else kept // side for kept, side, whole in axes
        )
        return np.ndindex(*counts)


def lay_out(
    groups: Groups, nbytes: int, earlier: Mapping[str, Earlier]
) -> tuple[dict[str, xr.Variable], dict[str, Shape]]:
    """The variables that are written chunk by chunk, and the shapes of their chunks, by path."""
    chunked, shapes = {}, {}
    for group, dataset in groups.items():
        for name, variable in dataset.variables.items():
            if _is_written_by_chunk(variable):
                path = f"{group}{name}"
                chunked[path] = _as_numbers(name, variable)
                known = earlier.get(path)
                shapes[path] = known.chunk if known else chunk_shape(chunked[path], dataset, nbytes)
    return chunked, shapes


def in_whole_chunks(variable: xr.Variable, shape: Shape) -> da.Array:
    """The values in blocks that share no stored chunk, so that tasks need no lock."""
    if variable.chunks is None:
        limit = min(max(variable.nbytes // 16, 2**20), _BLOCK_BYTES)
        values = np.asarray(variable.values)
        sides = da.core.normalize_chunks("auto", values.shape, limit, values.dtype, shape)
        # Dask's `from_array` would copy it all first.
        array = lazy_blocks(values.__getitem__, sides, values.dtype, uuid.uuid4().hex)
    else:
        array = variable.data
    chunks = []
    for lengths, side in zip(array.chunks, shape, strict=True):
        total = sum(lengths)
        cuts = {min(round(cut / side) * side, total) for cut in itertools.accumulate(lengths[:-1])}
        chunks.append(tuple(b - a for a, b in itertools.pairwise(sorted({0, total, *cuts}))))
    return array.rechunk(tuple(chunks), method="tasks") if array.ndim else array


def skeletons(
    groups: Groups, chunked: Mapping[str, xr.Variable], encodings: Mapping[str, dict[str, Any]]
) -> Iterator[tuple[str | None, xr.Dataset]]:
    """Each group's name and content, with empty stand-ins for `chunked`, for xarray to write."""
    for group, dataset in groups.items():
        variables = dict(dataset.variables)
        for name in variables:
            if (like := chunked.get(path := f"{group}{name}")) is not None:
                empty = da.empty(like.shape, dtype=like.dtype, chunks=-1)
                encoding = like.encoding | encodings[path]
                variables[name] = xr.Variable(like.dims, empty, like.attrs, encoding)
        coords = {name: variables.pop(name) for name in dataset.coords}
        yield group.rstrip("/") or None, xr.Dataset(variables, coords, dataset.attrs)
