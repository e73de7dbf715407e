"""The bridge for results that need no whole series, and so can keep Dask's chunks of time."""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.batches import Output, Tiles, run_batches
from gridrought.cube.bridge import copy_grid_mapping, map_cells, paired_arrays

_FEWEST_STEPS = 12  # so that each cell shows enough values for wrong units to be recognised
_BLOCK_BYTES = 2**25


def _run_block(compute: Any, names: list[str], timed: int, rows: np.ndarray, *blocks: Any) -> Any:
    arrays = {
        name: np.asarray(block if number < timed else block[0])
        for number, (name, block) in enumerate(zip(names, blocks, strict=True))
    }
    stretch = functools.partial(compute, rows=slice(int(rows.flat[0]), int(rows.flat[-1]) + 1))
    outputs = {"result": Output({"time": len(rows)})}
    results = run_batches(
        lambda raw: {"result": stretch(raw)}, arrays, outputs, rows.ndim - 1, False
    )
    return results["result"]


def _long_enough(array: Any) -> Any:
    """`array` with short chunks of time joined, and split in space if that makes them large."""
    lengths = [0]
    for length in array.chunks[0]:
        if lengths[-1] >= _FEWEST_STEPS:
            lengths.append(0)
        lengths[-1] += length
    if lengths[-1] < _FEWEST_STEPS:
        lengths[-2:] = [sum(lengths[-2:])]
    if tuple(lengths) == array.chunks[0]:
        return array
    fits = max(lengths) * np.prod(array.chunksize[1:]) * array.itemsize <= _BLOCK_BYTES
    across = array.chunks[1:] if fits else ("auto",) * (array.ndim - 1)
    return array.rechunk((tuple(lengths), *across), block_size_limit=_BLOCK_BYTES)


def _as_dict(compute: Any, count: int, raw: Tiles) -> Tiles:
    return {"result": compute(raw, rows=slice(0, count))}


def map_stretches(
    compute: Callable[..., np.ndarray],
    inputs: Mapping[str, xr.DataArray],
    dim: Hashable,
    reach: int | None,
) -> xr.DataArray:
    """Like `map_cells` with one float32 result along `dim`, but keeping Dask's chunks of time.

    `compute(tiles, rows=slice)` is told which rows it has. A result needs the `reach` rows on
    either side of its own, or with None all. The inputs are aligned; those with `dim` come first.
    """
    reference = next(iter(inputs.values()))
    count = reference.sizes[dim]
    cut_in_time = len(reference.variable.chunksizes.get(dim, ())) > 1
    spans_all = all(set(array.dims) <= set(reference.dims) for array in inputs.values())
    if reach is None or not (cut_in_time and spans_all):
        whole = functools.partial(_as_dict, compute, count)
        return map_cells(whole, inputs, {"result": Output({dim: count})}, core=[dim])["result"]

    import dask.array as da

    paired_arrays(inputs, [dim])  # for its checks
    dims = [dim, *(other for other in reference.dims if other != dim)]
    chunks = _long_enough(reference.variable.transpose(*dims).data).chunks
    rows = xr.Variable([dim], np.arange(count))
    arrays = []
    for variable in [rows, *(array.variable for array in inputs.values())]:
        own = tuple(c if d in variable.dims else -1 for d, c in zip(dims, chunks, strict=True))
        array = da.asarray(variable.set_dims(dims).data).rechunk(own)
        overlaps = reach and dim in variable.dims
        arrays.append(da.overlap.overlap(array, {0: reach}, "none") if overlaps else array)
    timed = sum(dim in array.dims for array in inputs.values())
    run = functools.partial(_run_block, compute, list(inputs), timed)
    meta = np.empty((0,) * len(dims), np.float32)
    values = da.map_blocks(run, *arrays, chunks=arrays[1].chunks, meta=meta, token="gridrought")
    values = da.overlap.trim_internal(values, {0: reach}, "none") if reach else values
    result = xr.DataArray(values, reference.coords, dims).transpose(*reference.dims)
    copy_grid_mapping(reference, result)
    return result
