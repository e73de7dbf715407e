"""Sums and means over the square of cells around each cell of a grid."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from gridrought.analysis.patches import neighbour_order
from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.grid import grid_of
from gridrought.cube.tally import uncounted
from gridrought.errors import OptionError
from gridrought.records.cleaning import Cleaner
from gridrought.records.record import Record


def _sum_around(maps: np.ndarray, radius: int) -> np.ndarray:
    maps = np.asarray(maps)  # it may still be on disk
    for axis in (-2, -1):
        alone, maps = np.moveaxis(maps, axis, 0), maps.copy()
        total = np.moveaxis(maps, axis, 0)
        for shift in range(1, radius + 1):
            total[shift:] += alone[:-shift]
            total[:-shift] += alone[shift:]
    return maps


def _mean_around(maps: np.ndarray, radius: int) -> np.ndarray:
    maps = np.asarray(maps)
    is_known = ~np.isnan(maps)
    number = _sum_around(is_known.astype(np.float32), radius)
    means = _sum_around(np.where(is_known, maps, 0), radius)
    means /= np.where(number > 0, number, np.nan)
    return means


def _on_maps(
    compute: Callable[..., np.ndarray], array: xr.DataArray, dims: Sequence[Hashable], radius: int
) -> xr.DataArray:
    """On whole maps, since overlapping blocks of series would stay in memory a row at a time."""
    order = neighbour_order(grid_of(array))
    maps = array.isel(order).transpose(..., *dims)
    if array.chunks:
        from gridrought.cube.rechunking import whole_maps

        found = whole_maps(maps.data).map_blocks(compute, radius, dtype=array.dtype)
    else:
        found = compute(maps.values, radius)
    back = {dim: np.argsort(rows) for dim, rows in order.items()}
    return maps.copy(deep=False, data=found).isel(back).transpose(*array.dims)


def sum_around(array: xr.DataArray, dims: Sequence[Hashable], radius: int) -> xr.DataArray:
    """The sum over the square of cells within `radius` of each. `array` has no NaN."""
    return _on_maps(_sum_around, array, dims, radius) if dims and radius else array


def _cleaned(cleaner: Cleaner, raw: Tiles) -> Tiles:
    with uncounted():
        return {name: cleaner(values) for name, values in raw.items()}


def mean_of_neighbours(record: Record, radius: int) -> Record:
    """The mean of the first input over the square of cells around each."""
    name, cleaner, dims = next(iter(record.arrays)), record.cleaner, grid_of(record.data).dims
    if len(dims) != 2:
        raise OptionError(
            f"neighbours={radius} needs a grid, and the cells run along {dims}. For stations, pass "
            "a regional mean in predictors."
        )
    clean = functools.partial(
        _cleaned, cleaner.rows(record.position, np.arange(len(record.position)))
    )
    output = Output({record.dim: len(record.position)}, "float64")
    values = map_cells(clean, {name: record.data}, {name: output}, core=[record.dim])[name]
    mean = _on_maps(_mean_around, values, dims, radius)
    factor = np.ones(len(cleaner.source))
    as_it_is = Cleaner(cleaner.variable.unlimited, cleaner.stated, cleaner.source, factor)
    return replace(record, arrays={name: mean.drop_attrs(deep=False)}, cleaners={name: as_it_is})
