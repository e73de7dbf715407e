"""The one bridge from xarray and Dask to a computation on each cell."""

import functools
import math
import operator
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.batches import Compute, Output, Tiles, run_batches
from gridrought.cube.pairing import at_selected_cell, check_same_places, match_labels
from gridrought.cube.progress import shows_progress
from gridrought.errors import InputError

__all__ = ["Output", "Tiles", "map_cells"]


def _cell_sizes(inputs: Mapping[str, xr.DataArray], core: Collection[Hashable]) -> dict[Any, int]:
    """The first input's cell dimensions, after those that only others have (ensemble members)."""
    reference, *others = inputs.values()
    sizes = {dim: size for dim, size in reference.sizes.items() if dim not in core}
    for name, array in zip(list(inputs)[1:], others, strict=True):
        extra = {d: n for d, n in array.sizes.items() if d not in core and d not in sizes}
        if extra and any(dim not in array.dims for dim in sizes):
            raise InputError(
                f"{name!r} has dimensions {array.dims} and the data has {reference.dims}. "
                "Rename them to agree, or put both on one grid with gd.regrid."
            )
        sizes = extra | sizes
    return sizes


def block_arrays(names: list[str], blocks: Iterable[Any]) -> Tiles:
    """The arguments that `each_block` gives its function, as NumPy arrays."""
    arrays = {}
    for name, block in zip(names, blocks, strict=True):
        while isinstance(block, list):  # Dask nests a block once for each dimension that it drops
            block = block[0]
        arrays[name] = np.asarray(block)
    return arrays


def _run_block(run: Callable[[Tiles], Tiles], names: list[str], *blocks: Any) -> Tiles:
    return run(block_arrays(names, blocks))


def _cell_axes(cell_ndim: int) -> tuple[str, ...]:
    return tuple(f"cell{axis}" for axis in range(cell_ndim))


def each_block(
    run: Callable[..., object],
    arrays: Mapping[str, Any],
    cell_ndim: int,
    result_bytes: int,
    in_order: bool = False,
) -> Any:
    """A Dask array of what `run` returns for each block of cells with their whole series."""
    import dask.array as da

    from gridrought.cube.rechunking import whole_series

    cells = _cell_axes(cell_ndim)
    arguments: list[Any] = []
    rechunked = whole_series(list(arrays.values()), cell_ndim, result_bytes, in_order)
    for n, array in enumerate(rechunked):
        arguments += [array, (*(f"{n}.{axis}" for axis in range(array.ndim - cell_ndim)), *cells)]
    meta = np.empty((0,) * cell_ndim, object)
    return da.blockwise(run, cells, *arguments, meta=meta, token="gridrought", concatenate=False)


def _run_lazily(
    run: Callable[[Tiles], Tiles],
    arrays: Mapping[str, Any],
    outputs: Mapping[str, Output],
    cell_ndim: int,
) -> dict[str, Any]:
    import dask.array as da

    result_bytes = sum(
        math.prod(output.dims.values()) * np.dtype(output.dtype).itemsize
        for output in outputs.values()
    )
    of_block = functools.partial(_run_block, run, list(arrays))
    blocks, cells = each_block(of_block, arrays, cell_ndim, result_bytes), _cell_axes(cell_ndim)
    results = {}
    for name, output in outputs.items():
        own = {f"own{axis}": size for axis, size in enumerate(output.dims.values())}
        meta = np.empty((0,) * (len(own) + cell_ndim), output.dtype)
        pick = operator.itemgetter(name)
        results[name] = da.blockwise(
            pick, (*own, *cells), blocks, cells, new_axes=own, meta=meta, token=name
        )
    return results


def copy_grid_mapping(source: xr.DataArray, target: xr.DataArray | xr.Variable) -> None:
    """Link `target` to the coordinate that holds the CRS of `source`, in the same way."""
    for given, copied in [(source.attrs, target.attrs), (source.encoding, target.encoding)]:
        if given.get("grid_mapping") in source.coords:
            copied["grid_mapping"] = given["grid_mapping"]


def _label(
    results: Mapping[str, Any],
    inputs: Mapping[str, xr.DataArray],
    outputs: Mapping[str, Output],
    core: Collection[Hashable],
    cells: Mapping[Any, int],
) -> xr.Dataset:
    reference = next(iter(inputs.values()))
    order = [*(dim for dim in cells if dim not in reference.dims), *reference.dims]
    place = next((i for i, dim in enumerate(order) if dim in core), 0)
    sizes, variables = dict(cells), {}
    for name, output in outputs.items():
        dims = [*order[:place], *output.dims, *(dim for dim in order[place:] if dim not in core)]
        variable = xr.Variable((*output.dims, *cells), results[name], dict(output.attrs))
        variables[name] = variable = variable.transpose(*dims)
        copy_grid_mapping(reference, variable)
        sizes |= output.dims
    labels = reference.coords.to_dataset()
    changed = [dim for dim, size in labels.sizes.items() if sizes.get(dim) != size]
    result = labels.drop_dims(changed) if changed else labels
    if taken := [n for n in (*outputs, *sizes.keys() - reference.dims) if n in result.variables]:
        result = result.drop_vars(taken)
    for array in inputs.values():
        extra = [dim for dim in cells if dim in array.coords and dim not in result.coords]
        if extra:
            result = result.assign_coords({dim: array[dim].variable for dim in extra})
    result.update(variables)
    return result


def paired_arrays(
    inputs: Mapping[str, xr.DataArray], core: Collection[Hashable]
) -> tuple[dict[str, xr.DataArray], dict[str, Any], dict[Any, int]]:
    """The inputs, their values as (*core, *cells) on the first one's cells, and their sizes."""
    reference = next(iter(inputs.values()))
    inputs = {
        name: at_selected_cell(name, array, reference, core) for name, array in inputs.items()
    }
    cells = _cell_sizes(inputs, core)
    arrays, sets_order = {}, dict.fromkeys(reference.dims, reference)
    for name, array in inputs.items():
        if array.dtype.kind not in "fiub":
            raise InputError(f"{name!r} holds {array.dtype} values. Convert them to numbers.")
        if array is not reference:
            for dim in cells:
                if dim in array.dims:
                    array = match_labels(name, array, sets_order.setdefault(dim, array), dim)
                    if dim not in sets_order[dim].xindexes:  # then the first with labels sets it
                        sets_order[dim] = array
            check_same_places(name, array, reference, core)
        dims = [*(dim for dim in core if dim in array.dims), *cells]
        arrays[name] = array.variable.set_dims(dims).data
    return inputs, arrays, cells


@shows_progress
def map_cells(
    compute: Compute,
    inputs: Mapping[str, xr.DataArray],
    outputs: Mapping[str, Output],
    *,
    core: Collection[Hashable],
    batch: int | None = None,
) -> xr.Dataset:
    """Apply a function of tiles to every cell: at once for NumPy, and lazily for Dask.

    Parameters
    ----------
    compute : callable
        It gets a batch of cells as a dict that holds each input as a float64 array (tiles, core
        dimensions, 32), with a cell in each of the 32 lanes. It may overwrite these. Spare lanes
        are NaN. It returns a dict with each output as (tiles, the output's dimensions, 32). For a
        cluster it must pickle, so it should name kernels and not hold them.
    inputs : dict of DataArray
        The first sets the cells, and those in which it is all NaN are skipped. The others are
        matched to it by their labels, and broadcast. Cells without labels pair by position,
        unless their coordinates show another order or another grid.
    outputs : dict of Output
        The dimensions, type and attributes of each result.
    core : list of str
        The dimensions, such as time, that reach `compute` whole and in this order. Their lengths
        may differ between inputs. All other dimensions span the cells.
    batch : int, optional
        The cells in a batch. By default as many as keep the largest input in cache.

    Returns
    -------
    Dataset
        The outputs in the first input's order of dimensions, each with its own dimensions in place
        of the core, and with that input's coordinates and CRS wherever they still fit.

    Examples
    --------
    >>> import numpy as np
    >>> import xarray as xr
    >>> from gridrought.cube.bridge import Output, map_cells
    >>> def wettest(tiles):
    ...     return {"wettest": np.fmax.reduce(tiles["pr"], axis=1)}
    >>> pr = xr.DataArray([[5.0, 0.0], [2.0, 7.0], [9.0, 1.0]], dims=["time", "station"])
    >>> map_cells(wettest, {"pr": pr}, {"wettest": Output()}, core=["time"]).wettest.values.tolist()
    [9.0, 7.0]
    """
    inputs, arrays, cells = paired_arrays(inputs, core)
    run = functools.partial(
        run_batches, compute, outputs=outputs, cell_ndim=len(cells), batch=batch
    )
    if all(isinstance(array, np.ndarray) for array in arrays.values()):
        results = run(arrays, threaded=True)
    else:
        results = _run_lazily(functools.partial(run, threaded=False), arrays, outputs, len(cells))
    return _label(results, inputs, outputs, core, cells)
