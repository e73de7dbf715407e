"""The cells of the data, matched to those of a store. Stations may open and close; grids not."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.pairing import match_labels
from gridrought.errors import InputError, listed
from gridrought.indices.choice import NO_CHOICE
from gridrought.kernels.status import Status

_NOT_FITTED = {"status": int(Status.NO_DATA), "n_invalid": 0, "distribution": NO_CHOICE}


def station_dim(array: xr.DataArray, cell_dims: Iterable[Hashable]) -> Hashable | None:
    """The dimension of named places, if it has one."""
    dims = [dim for dim in cell_dims if dim in array.indexes]
    if "station" in dims:
        return "station"
    return dims[0] if len(dims) == 1 and array[dims[0]].dtype.kind in "OUST" else None


def on_grid(
    what: str, data: xr.Dataset, like: xr.DataArray, dims: Iterable[Hashable]
) -> xr.Dataset:
    """`data` may cover more than `like` along `dims`, in any order."""
    for dim in dims:
        try:
            if dim not in data.dims:
                raise InputError(dim)
            data = match_labels("", data, like, dim)  # type: ignore[arg-type, assignment]
        except InputError:
            raise InputError(
                f"{what} does not cover the stored index along {dim!r}. Read it as for the first "
                "run: the same product, and the same bbox if there was one."
            ) from None
    return data


def on_stations(data: xr.Dataset, dim: Hashable, names: pd.Index) -> xr.Dataset:
    """`data` at the stations `names`, with no values and no fit for those that it lacks."""
    if data.get_index(dim).equals(names):
        return data
    fills = _NOT_FITTED | {
        str(name): "" if variable.dtype.kind in "OUT" else variable.attrs["_FillValue"]
        for name, variable in data.variables.items()
        if variable.dtype.kind in "OUT" or "_FillValue" in variable.attrs
    }
    return data.reindex({dim: names.to_numpy()}, fill_value=fills)


def with_new_stations(store: xr.Dataset, data: xr.Dataset, dim: Hashable) -> xr.Dataset:
    """`store` with the stations of `data` after its own, and what is known of their places."""
    if dim not in data.indexes:
        raise InputError(f"The store is on stations, and the data names none along {dim!r}.")
    old, given = store.get_index(dim), data.get_index(dim)
    if not given.is_unique:
        raise InputError(f"The data repeats the stations {listed(given[given.duplicated()])}.")
    new = given[~given.isin(old)]
    if len(new) == len(given):
        raise InputError(
            f"None of the data's stations ({listed(given, 3)}) is in the store ({listed(old, 3)}). "
            "Give them the same names. A new station can join in a run with some of the others."
        )
    if not len(new):
        return store
    store = on_stations(store, dim, old.append(new))
    for name, label in store.coords.items():
        if name != dim and label.dims == (dim,) and name in data.coords:
            values = np.concatenate([label.values[: len(old)], data[name].sel({dim: new}).values])
            store = store.assign_coords({name: (dim, values, label.attrs)})
    return store
