"""Rechunking from whole maps to blocks of whole series and back, in bounded memory."""

import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.array.rechunk import old_to_new

from gridrought.cube.budget import largest_block
from gridrought.cube.loading import Chunks
from gridrought.cube.staging import staged_rechunk

_FEWEST_BLOCKS = 16  # so that a mid-sized job keeps the threads busy
_SMALL_BLOCK_BYTES = 2**23  # below this, the cost of a task shows


def _split(length: int, most: int) -> tuple[int, ...]:
    return (most,) * (length // most) + ((length % most,) if length % most else ())


def _merged(lengths: Sequence[int], most: int) -> tuple[int, ...]:
    """Neighbours joined for as long as they stay within `most`."""
    merged = [lengths[0]]
    for length in lengths[1:]:
        if merged[-1] + length <= most or not (length and merged[-1]):
            merged[-1] += length
        else:
            merged.append(length)
    return tuple(merged)


def _block_chunks(given: Chunks, cells: int) -> Chunks:
    """Squarish blocks of at most `cells`, each within one of the `given` chunks or made of them."""
    longest = [max(lengths) for lengths in given]
    sides, parts = list(longest), [1] * len(given)
    while math.prod(sides) > cells:
        axis = int(np.argmax(sides))
        parts[axis] = max(parts[axis] + 1, -(-longest[axis] // (sides[axis] - 1)))
        sides[axis] = -(-longest[axis] // parts[axis])
    return tuple(
        tuple(part for length in lengths for part in _split(length, side))
        for lengths, side in zip(given, sides, strict=True)
    )


def _grown(chunks: Chunks, cells: int) -> Chunks:
    """Chunks joined up to `cells`, along the last axis first."""
    grown = [_merged(lengths, 0) for lengths in chunks]
    for axis in reversed(range(len(grown))):
        others = math.prod(max(lengths) for lengths in grown[:axis] + grown[axis + 1 :])
        grown[axis] = _merged(grown[axis], cells // others)
    return tuple(grown)


def _regular(chunks: Chunks) -> Chunks:
    return tuple(_split(sum(lengths), max(lengths)) for lengths in chunks)


def _rechunk(
    array: da.Array, chunks: Chunks, core_ndim: int, largest: int, is_offset: bool = False
) -> da.Array:
    """If the new chunks are offset from the old, a whole row of those would wait in memory."""
    if array.chunks == chunks:
        return array
    counts, spans = [], []  # of the chunks that one block draws on, along each axis
    for old, along in zip(array.chunks, old_to_new(array.chunks, chunks), strict=True):
        counts.append(max(map(len, along)))
        spans.append(max(sum(old[chunk] for chunk, _ in parts) for parts in along))
    drawn_on = array.nbytes if is_offset else math.prod(spans) * array.dtype.itemsize
    if math.prod(counts) == 1 or drawn_on <= 2 * largest:
        series = array.rechunk((-1,) * core_ndim + array.chunks[core_ndim:], method="tasks")
        return series.rechunk(chunks, method="tasks", threshold=math.inf)
    # Thicker slabs make fewer and larger pieces.
    step_bytes = math.prod(array.chunksize[core_ndim:]) * array.dtype.itemsize
    slabs = _grown(array.chunks[:core_ndim], largest // 4 // step_bytes) + array.chunks[core_ndim:]
    return staged_rechunk(array.rechunk(slabs, method="tasks"), chunks)


def whole_maps(array: da.Array) -> da.Array:
    """The reverse of `whole_series`: `array` with one chunk along its last two dimensions."""
    largest = largest_block(int(array.nbytes))
    maps = max(largest // 4 // (math.prod(array.shape[-2:]) * array.itemsize), 1)
    slabs = _block_chunks(_grown(array.chunks[:-2], maps), maps)
    return _rechunk(array, (*slabs, *((length,) for length in array.shape[-2:])), 0, largest)


def whole_series(
    arrays: Sequence[Any], cell_ndim: int, result_bytes_per_cell: int, in_order: bool = False
) -> list[Any]:
    """Dask arrays with one chunk along their leading dimensions and equal chunks along the cells.

    `arrays` are NumPy or Dask. Their last `cell_ndim` dimensions are the cells, each of full size
    or of size 1. Pass each block through `np.asarray`: it may still be on disk. With
    `in_order`, each block is one run of the flattened cells.
    """
    shape = np.broadcast_shapes(*(a.shape[a.ndim - cell_ndim :] for a in arrays))
    if not all(array.size for array in arrays):
        return [da.asarray(array).rechunk(-1) for array in arrays]
    per_cell = result_bytes_per_cell + sum(
        math.prod(a.shape[: a.ndim - cell_ndim]) * a.dtype.itemsize for a in arrays
    )
    total = per_cell * math.prod(shape)
    largest = largest_block(total)
    size = min(max(total // _FEWEST_BLOCKS, _SMALL_BLOCK_BYTES), largest)
    biggest = max((a for a in arrays if isinstance(a, da.Array)), key=lambda array: array.nbytes)
    given = tuple(
        lengths if sum(lengths) == length else (length,)
        for lengths, length in zip(biggest.chunks[biggest.ndim - cell_ndim :], shape, strict=True)
    )
    cells = max(size // per_cell, 1)
    if in_order:
        blocks = _grown(tuple((1,) * length for length in shape), cells)
    else:
        blocks = _block_chunks(_grown(given, cells), cells)
    # A file's chunks are all alike, so large results in uneven blocks would wait for each other.
    is_large = result_bytes_per_cell * math.prod(shape) > 4 * largest
    is_offset = is_large and blocks != _regular(blocks)
    if is_offset:
        blocks = _regular(blocks)
    rechunked = []
    for array in arrays:
        core_ndim = array.ndim - cell_ndim
        chunks = tuple((length,) for length in array.shape[:core_ndim]) + tuple(
            lengths if sum(lengths) == length else (length,)
            for lengths, length in zip(blocks, array.shape[core_ndim:], strict=True)
        )
        if isinstance(array, da.Array):
            rechunked.append(_rechunk(array, chunks, core_ndim, largest, is_offset))
        else:
            rechunked.append(da.from_array(array, chunks))
    return rechunked
