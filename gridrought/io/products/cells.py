"""The cells to read: one grid for all files, cut to a box, with its CRS."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.grid import WGS84, find_lat_lon
from gridrought.errors import InputError, OptionError
from gridrought.io.products.header import Header, StoredVariable

CRS_NAME = "spatial_ref"  # where rioxarray looks, even after attributes are lost
_DEGREES_TOLERANCE = 1e-4  # float32 longitudes are off by up to 3e-5
_AXIS_ATTRS = {
    "lat": {"standard_name": "latitude", "long_name": "latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "long_name": "longitude", "units": "degrees_east"},
}
_KEPT_ATTRS = ("standard_name", "long_name", "units", "axis", "positive", "cf_role")

BoundingBox = tuple[float, float, float, float]
Cells = dict[str, tuple[str, np.ndarray]]  # {dim of the result: (dim in the file, positions)}


@dataclass(frozen=True)
class _FileGrid:
    """Coordinates under the result's names; `stored_dims` gives each dimension's name on disk."""

    coords: xr.Dataset
    sizes: dict[str, int]
    stored_dims: dict[str, str]

    @property
    def is_rectilinear(self) -> bool:
        return {"lat", "lon"} <= self.sizes.keys()

    def __str__(self) -> str:
        text = " x ".join(f"{size} {dim}" for dim, size in self.sizes.items()) or "one series"
        for name in _AXIS_ATTRS.keys() & self.coords.variables.keys():
            values = self.coords[name].values
            text += f", {name} {np.nanmin(values):g} to {np.nanmax(values):g}"
        return text


class CellSelection:
    """The first variable asked about sets the grid; every later one has to be on it."""

    def __init__(self, bbox: Sequence[float] | None = None) -> None:
        self.bbox = None if bbox is None else _checked_box(bbox)
        self.coords = xr.Dataset()
        self._first: tuple[str, _FileGrid, dict[str, np.ndarray]] | None = None
        self._known: dict[Hashable, Cells] = {}

    def cells(self, header: Header, stored: StoredVariable) -> Cells:
        skipped = ("expver", header.dates.dim if header.dates else None)
        dims = zip(stored.dims, stored.shape, strict=True)
        sizes = {dim: size for dim, size in dims if dim not in skipped}
        coords = {
            name: coordinate
            for name, coordinate in header.coords.items()
            if set(coordinate.dims) <= sizes.keys()
            and (coordinate.dims or name.lower()[:3] in _AXIS_ATTRS)
        }
        key = (
            *sizes.items(),
            *((n, _fingerprint(np.asarray(c.values))) for n, c in coords.items()),
        )
        if key not in self._known:
            mapping = header.coords.get(str(stored.attrs.get("grid_mapping", CRS_NAME)))
            grid = _file_grid(coords, sizes, mapping)
            if self._first is None:
                index = _cut(grid, self.bbox, header.label)
                self._first = header.label, grid, index
                self.coords = _cut_coords(grid, index, self.bbox)
            else:
                index = self._match(grid, header.label)
            self._known[key] = {dim: (grid.stored_dims[dim], at) for dim, at in index.items()}
        return self._known[key]

    def _match(self, grid: _FileGrid, label: str) -> dict[str, np.ndarray]:
        assert self._first is not None
        first_label, first, first_index = self._first
        index = {dim: at for dim, at in first_index.items() if dim in grid.sizes}
        fits = grid.sizes.keys() <= first.sizes.keys() and bool(grid.sizes) == bool(first.sizes)
        looked_up = ["lat", "lon"] if grid.is_rectilinear and first.is_rectilinear else []
        for dim in looked_up:
            index[dim] = _positions(self.coords[dim].values, grid.coords[dim].values)
            fits &= bool((index[dim] >= 0).all())
        # A box can be read from files of different extents, as long as each covers it.
        free = looked_up if self.bbox else []
        fits &= all(first.sizes.get(d) == n for d, n in grid.sizes.items() if d not in free)
        for name in grid.coords.variables.keys() & first.coords.variables.keys() - {*looked_up}:
            fits &= are_same_coordinates(grid.coords[name].values, first.coords[name].values)
        if not fits:
            raise InputError(
                f"{label} ({grid}) is not on the grid of {first_label} ({first}). Open them apart "
                "and use gd.regrid, or cut them to a bbox that both cover."
            )
        return index


def _fingerprint(values: np.ndarray) -> Hashable:
    return tuple(values.flat) if values.dtype.kind == "O" else values.tobytes()


def are_same_coordinates(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape == b.shape and a.dtype.kind == b.dtype.kind == "f":
        return np.allclose(a, b, rtol=0, atol=_DEGREES_TOLERANCE, equal_nan=True)
    return np.array_equal(a, b)


def _positions(wanted: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Where each of `wanted` is among `degrees`, in any order and convention; -1 if absent."""
    origin = wanted.min() - 10 * _DEGREES_TOLERANCE
    turned = (degrees - origin) % 360
    order = np.argsort(turned)
    wanted = (wanted - origin) % 360
    found = order[np.searchsorted(turned[order], wanted - _DEGREES_TOLERANCE) % len(order)]
    return np.where(np.abs(turned[found] - wanted) <= _DEGREES_TOLERANCE, found, -1)


def _without_rounding_noise(degrees: np.ndarray) -> np.ndarray:
    """10.6 for the float32 10.600000381 and the float64 10.599999999999998."""
    if degrees.dtype == np.float32 and degrees.ndim < 2:
        return degrees.astype(str).astype(np.float64)
    rounded = degrees.astype(np.float64).round(6) + 0.0
    return np.where(np.abs(rounded - degrees) < 1e-9, rounded, degrees)


def _file_grid(
    coords: dict[str, StoredVariable], sizes: dict[str, int], mapping: StoredVariable | None
) -> _FileGrid:
    variables: dict[Any, Any] = {}
    for name, stored in coords.items():
        values, attrs = np.asarray(stored.values), stored.attrs
        if "scale_factor" in attrs:
            values = values * attrs["scale_factor"] + attrs.get("add_offset", 0)
        if values.dtype.kind != "S" or values.dtype.itemsize > 1:
            variables[name] = stored.dims, values, {k: attrs[k] for k in _KEPT_ATTRS if k in attrs}
    grid, names = xr.Dataset(coords=variables), {}
    places = find_lat_lon(grid)
    if places:
        is_rectilinear = places[0].ndim == places[1].ndim == 1 and places[0].dims != places[1].dims
        grid = grid.drop_vars([place.name for place in places])
        for (name, attrs), place, axis in zip(_AXIS_ATTRS.items(), places, "YX", strict=True):
            if is_rectilinear:
                names[str(place.dims[0])], attrs = name, {**attrs, "axis": axis}
                grid = grid.drop_dims(place.dims, errors="ignore")
            dims = (name,) if is_rectilinear else place.dims
            grid = grid.assign_coords({name: (dims, _without_rounding_noise(place.values), attrs)})
    stated = {k: v for k, v in (mapping.attrs if mapping else {}).items() if k[0] != "_"}
    stated.pop("GeoTransform", None)  # wrong after a cut; rioxarray then uses the coordinates
    is_plain = stated.get("grid_mapping_name", "latitude_longitude") == "latitude_longitude"
    if crs := (WGS84 if places and is_plain and "crs_wkt" not in stated else stated):
        grid = grid.assign_coords({CRS_NAME: ((), 0, crs)})
    spatial = {dim for place in places or () for dim in place.dims} | {"x", "y", "rlat", "rlon"}
    kept = [dim for dim, size in sizes.items() if size > 1 or dim in spatial]
    grid = grid.drop_dims([dim for dim in sizes if dim not in kept], errors="ignore")
    order = {"lat": 2, "y": 2, "rlat": 2, "lon": 3, "x": 3, "rlon": 3}
    kept.sort(key=lambda dim: order.get(str(names.get(dim, dim)), int(dim in spatial)))
    stored_dims = {names.get(dim, dim): dim for dim in kept}
    return _FileGrid(grid, {new: sizes[dim] for new, dim in stored_dims.items()}, stored_dims)


def _checked_box(bbox: Sequence[float]) -> BoundingBox:
    """With an eastern edge that is east of the western one."""
    fix = "Give (west, south, east, north) in degrees."
    try:
        west, south, east, north = map(float, () if isinstance(bbox, str) else bbox)
    except (TypeError, ValueError):
        raise OptionError(f"bbox={bbox!r} is not four numbers. {fix}") from None
    if not (-90 <= south <= north <= 90 and abs(west) <= 360 and abs(east) <= 360):
        raise OptionError(f"bbox={bbox!r} is not a box on the globe. {fix}")
    return west, south, east if east >= west else west + (east - west) % 360, north


def _east_of(west: float, lon: np.ndarray) -> np.ndarray:
    turns = np.floor((lon - west + _DEGREES_TOLERANCE) / 360)
    return np.where(turns == 0, lon, (lon - 360 * turns).round(10))


def _cut(grid: _FileGrid, bbox: BoundingBox | None, label: str) -> dict[str, np.ndarray]:
    """The positions, along each dimension, of the cells whose centres are in the box."""
    index = {dim: np.arange(size) for dim, size in grid.sizes.items()}
    if bbox is None:
        return index
    places = find_lat_lon(grid.coords)
    if places is None:
        raise InputError(f"{label} has no latitude and longitude to cut by. Leave out the bbox.")
    west, south, east, north = bbox
    lat, lon = places[0].variable, places[1].variable.copy(data=_east_of(west, places[1].values))
    rows = (lat >= south - _DEGREES_TOLERANCE) & (lat <= north + _DEGREES_TOLERANCE)
    columns = lon <= east + _DEGREES_TOLERANCE
    if grid.is_rectilinear:
        eastward = np.unique(lon.values, return_index=True)[1]
        index["lat"], index["lon"] = np.flatnonzero(rows), eastward[columns.values[eastward]]
        is_empty = not (index["lat"].size and index["lon"].size)
    else:
        inside = rows & columns
        is_empty = not inside.any()
        for dim in inside.dims:
            used = np.flatnonzero(inside.any([other for other in inside.dims if other != dim]))
            if inside.ndim > 1 and used.size:  # a curvilinear grid is cut to a rectangle
                used = np.arange(used[0], used[-1] + 1)
            index[str(dim)] = used
    if is_empty:
        raise InputError(
            f"The box {west:g}, {south:g}, {east:g}, {north:g} holds no cell centre of {label} "
            f"({grid}). A bbox is west, south, east, north."
        )
    return index


def _cut_coords(
    grid: _FileGrid, index: dict[str, np.ndarray], bbox: BoundingBox | None
) -> xr.Dataset:
    coords = grid.coords.isel(index, missing_dims="ignore")
    if bbox is None or not grid.is_rectilinear:
        return coords
    return coords.assign_coords(lon=("lon", _east_of(bbox[0], coords.lon.values), coords.lon.attrs))
