"""Training sites: a bounded draw of the places of a target, each with its cell in the features."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.bridge import paired_arrays
from gridrought.cube.grid import SameKind, find_lat_lon, grid_of
from gridrought.cube.tally import count, uncounted
from gridrought.errors import InputError, listed
from gridrought.learning.splits import thin
from gridrought.records.missing import without_codes
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import read_time, time_dim
from gridrought.spatial.stations import at_stations

SITE = "site"


def read_steps(array: xr.DataArray) -> tuple[xr.DataArray, Steps]:
    """`array` in time order, and the step of each time: its day, if no longer step fits."""
    array, axis = read_time(array)
    steps, position = axis.locate(axis.freq or "day")
    return array, steps[position]


def span_of(steps: Steps) -> str:
    return f"{steps.label(0)} to {steps.label(-1)}"


def common_times(features: Steps, target: Steps) -> tuple[np.ndarray, np.ndarray]:
    """The positions in each of the times that both have."""
    _, in_features, in_target = np.intersect1d(features.key, target.key, return_indices=True)
    if not len(in_features):
        raise InputError(
            f"The features ({span_of(features)}) and the target ({span_of(target)}) share no "
            "time. Give a common period, stamped alike."
        )
    return in_features, in_target


def leading(data: xr.Dataset) -> xr.DataArray:
    """The first of the variables with the most dimensions, among those that vary in time."""
    dim = time_dim(data)
    varying = [array for array in data.data_vars.values() if dim in array.dims]
    if not varying:
        raise InputError("No variable varies in time. Add the weather to the fixed features.")
    return max(varying, key=lambda array: array.ndim)


def has_values(array: xr.DataArray) -> xr.DataArray:
    with uncounted():  # the codes at the sites that are drawn are counted when they are read
        known = without_codes(array) if array.dtype.kind in "fiu" else array
        return known.notnull().any([time_dim(array)]).compute()


def cells_under(target: xr.DataArray, features: xr.DataArray) -> xr.DataArray:
    """For each place of `target`, its position in `features.values.ravel()`, or -1.

    Both are maps that are true where there is data. Places pair by label, or else by position.
    """
    numbers = np.arange(features.size, dtype=float).reshape(features.shape)
    cells = features.copy(data=numbers).where(features)
    located = find_lat_lon(target) is not None and find_lat_lon(features) is not None
    if located and grid_of(features).kind != "points" and not _same_labels(target, features):
        grid = grid_of(target)
        if set(grid.dims) != set(target.dims) or features.ndim != 2:
            raise _unpaired(target, features)
        points = pd.DataFrame(dict(zip(["lat", "lon"], grid.flat(), strict=True)))
        if len(grid.dims) == 1:
            points.index = target[grid.dims[0]].values
        cells = grid.wrap(at_stations(cells, points).values, "cell")
    elif set(target.dims) == set(features.dims):
        if target.sizes == features.sizes and not (target.indexes and features.indexes):
            paired_arrays({"features": features, "target": target}, ())  # refuses another order
        try:
            cells = cells.reindex_like(target.reset_coords(drop=True))
        except ValueError as error:
            raise _unpaired(target, features) from error
    else:
        raise _unpaired(target, features)
    found = np.where(target.values, cells.transpose(*target.dims).fillna(-1).values, -1)
    if (found < 0).all():
        raise InputError(
            "At every place the features or the target are missing. Check the masks and the area."
        )
    return target.copy(data=found.astype(np.int64))


def count_stations(is_left_out: xr.DataArray, which: str) -> None:
    """Tell of the stations that are left out. A grid's cells, such as the sea, go unmentioned."""
    if is_left_out.ndim == 1:
        names = is_left_out[is_left_out.dims[0]].values[is_left_out.values]
        count(len(names), f"Stations {which} were left out ({listed(names)}): {{n}}.")


def _same_labels(a: xr.DataArray, b: xr.DataArray) -> bool:
    return a.sizes == b.sizes and all(a[dim].variable.equals(b[dim].variable) for dim in a.dims)


def _unpaired(target: xr.DataArray, features: xr.DataArray) -> InputError:
    return InputError(
        f"The target lies on {dict(target.sizes)} and the features on {dict(features.sizes)}. "
        "Give both the same dimensions, or latitudes and longitudes."
    )


def draw_sites(groups: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """Up to `limit` positions from each group; -1 is none."""
    order = np.argsort(groups, kind="stable")
    order = order[groups[order] >= 0]
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    return np.sort(np.concatenate([own[thin(len(own), limit, seed)] for own in members]))


def take_sites(data: SameKind, places: xr.DataArray, positions: np.ndarray) -> SameKind:
    """`data` in memory at `positions` in the flattened map `places`, along a last `SITE` axis."""
    where = np.unravel_index(positions, places.shape) if places.ndim else ()
    indexers: dict[Any, Any] = {
        dim: xr.Variable("_site", index) for dim, index in zip(places.dims, where, strict=True)
    }
    picked = data.isel(indexers) if indexers else data.expand_dims("_site")
    picked = picked.drop_vars(SITE, errors="ignore").rename({"_site": SITE})
    return picked.transpose(..., SITE).compute()
