"""Pairing the cells of two inputs: by their labels, or by position if their places agree."""

import functools
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.grid import (
    EARTH_RADIUS_KM,
    crs_name,
    lat_lon,
    projected_axes,
    stored_lat_lon,
    unit_vectors,
)
from gridrought.cube.tally import count
from gridrought.errors import InputError

_LABEL_TOLERANCE = 1e-4  # degrees stored as float32 are off by up to 3e-5
_NEARBY_KM = 100  # a gauge may well take its weather from a station this near


def _nearest_labels(own: Any, wanted: Any) -> np.ndarray:
    """The position of each of `wanted` among the floats `own`, allowing for float32; or -1."""
    order = np.argsort(own.values)
    labels, tolerance = own[order].astype(np.float64), _LABEL_TOLERANCE
    if np.float32 in (own.dtype, wanted.dtype):  # projected metres lose far more than degrees
        tolerance = max(tolerance, np.spacing(np.float32(np.abs(labels.values).max(initial=0))))
    if len(labels) > 1:  # a neighbouring cell must never do
        tolerance = min(tolerance, np.median(np.diff(labels)) / 4)
    found = labels.get_indexer(wanted.astype(np.float64), "nearest", tolerance=tolerance)
    return np.where(found < 0, -1, order[found])


def match_labels(
    name: str, array: xr.DataArray, reference: xr.DataArray, dim: Hashable
) -> xr.DataArray:
    """`array` on the labels of `reference` along `dim`. It may hold more, and in another order."""
    own, wanted = array.indexes.get(dim), reference.indexes.get(dim)
    if own is None or wanted is None:
        if array.sizes[dim] == reference.sizes[dim]:
            return array
    elif own.equals(wanted):
        return array
    elif own.is_unique:
        are_floats = own.dtype.kind == "f" and wanted.dtype.kind in "fi"
        found = _nearest_labels(own, wanted) if are_floats else own.get_indexer(wanted)
        if (found >= 0).all():
            return array if np.array_equal(found, range(len(own))) else array.isel({dim: found})
    raise InputError(
        f"{name!r} does not cover the same cells as the data along {dim!r} ({array.sizes[dim]} "
        f"against {reference.sizes[dim]} labels). Put both on one grid first, with gd.regrid."
    )


def at_selected_cell(
    name: str, array: xr.DataArray, reference: xr.DataArray, core: Collection[Hashable]
) -> xr.DataArray:
    """`array` where `reference` was selected, as by `sel(lat=40)`, which leaves a scalar label."""
    for dim in array.dims:
        if dim not in core and dim in reference.coords and not reference.coords[dim].ndim:
            label = xr.DataArray([0], {dim: reference.coords[dim].values[None]})
            array = match_labels(name, array, label, dim).isel({dim: 0}, drop=True)
    return array


def _are_labelled(dims: Iterable[Hashable], *arrays: xr.DataArray) -> bool:
    return all(dim in array.xindexes for array in arrays for dim in dims)


def _refuse_reordered(
    name: str, array: xr.DataArray, reference: xr.DataArray, core: Collection[Hashable]
) -> None:
    """Cells without labels pair by position, which 2-D or station coordinates may contradict."""
    for label, own in array.coords.variables.items():
        other = reference.coords.variables.get(label)
        if other is None or not own.ndim or own.sizes != other.sizes:
            continue
        if _are_labelled(own.dims, array, reference) or any(d in core for d in own.dims):
            continue
        own = own.transpose(*other.dims)
        if own.equals(other):  # which computes nothing if both are the same lazy array
            continue
        are_floats = own.dtype.kind == other.dtype.kind == "f"
        one, two = (c.values.astype("f4" if are_floats else str).ravel() for c in (own, other))
        same = functools.partial(np.array_equal, equal_nan=are_floats)
        if not same(one, two) and same(np.sort(one), np.sort(two)):
            raise InputError(
                f"{name!r} has the data's cells in another order: its {label!r} differs along "
                f"{own.dims}. Put both in one order, or on one grid with gd.regrid."
            )


def _places(array: xr.DataArray, core: Collection[Hashable]) -> list[xr.Variable]:
    """Latitude and longitude of stations or a curvilinear grid, where they are not the labels."""
    if all(name in array.dims or not c.ndim for name, c in array.coords.variables.items()):
        return []  # the usual grid, which needs no search
    found = stored_lat_lon(array) or ()
    if all(place.name in array.dims for place in found):
        return []
    first = dict.fromkeys(core, 0)  # WRF repeats them at every step
    return [place.variable.isel(first, missing_dims="ignore") for place in found]


def _km(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The distances between unit vectors, flat and without those that are unknown."""
    chords = np.linalg.norm(one - other, axis=-1)
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords[~np.isnan(chords)] / 2, 1))


def _check_places(
    name: str, array: xr.DataArray, reference: xr.DataArray, core: Collection[Hashable]
) -> None:
    """Refuse another grid of the same shape, and warn of stations that are paired far apart."""
    if not (own := _places(array, core)) or not (other := _places(reference, core)):
        return
    if all(map(xr.Variable.equals, own, other)):
        return
    sizes = {**other[0].sizes, **other[1].sizes}
    if not sizes or sizes != {**own[0].sizes, **own[1].sizes}:
        return
    here, there = (
        unit_vectors(*(place.set_dims(sizes).values.astype(float) for place in places))
        for places in (other, own)
    )
    apart = _km(here, there)
    if len(sizes) == 2 and apart.size and not _are_labelled(sizes, array, reference):
        steps = _km(here[1:], here[:-1]), _km(here[:, 1:], here[:, :-1])
        spacing = max((np.median(step) for step in steps if step.size), default=np.inf)
        if np.median(apart) > spacing / 2:
            raise InputError(
                f"{name!r} has the data's shape, but its cells lie about {np.median(apart):,.1f} "
                "km from the data's. Put both on one grid first, with gd.regrid."
            )
    elif far := np.count_nonzero(apart > _NEARBY_KM):
        count(  # once, however many inputs and passes have these places
            1,
            f"At {far:,} of {apart.size:,} places, the inputs that are paired lie over "
            f"{_NEARBY_KM} km apart, and up to {apart.max():,.0f} km. Check that they are the "
            "same places, in the same order.",
        )


def _refuse_other_crs(name: str, array: xr.DataArray, reference: xr.DataArray) -> None:
    """The same x and y are other places in another projection, such as the next UTM zone."""
    own, other = crs_name(array), crs_name(reference)
    if own is None or other is None or array[own].variable.identical(reference[other].variable):
        return
    if (axes := projected_axes(array)) is None or projected_axes(reference) is None:
        return
    corner = {dim: slice(1) for axis in axes[:2] for dim in axis.dims}
    here, there = (
        unit_vectors(*(place.values for place in lat_lon(data.isel(corner, missing_dims="ignore"))))
        for data in (reference, array)
    )
    if (_km(here, there) > _NEARBY_KM).any():
        raise InputError(
            f"{name!r} has the data's x and y, but in another projection. Put both on one grid "
            "first, with gd.regrid."
        )


def check_same_places(
    name: str, array: xr.DataArray, reference: xr.DataArray, core: Collection[Hashable]
) -> None:
    """After `match_labels`: refuse, or tell of, what the other coordinates contradict."""
    theirs = reference.coords.variables
    if all(
        label in theirs and own.identical(theirs[label])
        for label, own in array.coords.variables.items()
        if label not in array.dims and not (own.ndim and set(own.dims) <= set(core))
    ):
        return  # as is usual, and far quicker to see
    _refuse_reordered(name, array, reference, core)
    _check_places(name, array, reference, core)
    _refuse_other_crs(name, array, reference)
