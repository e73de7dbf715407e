"""Where the cells of any cube are, and how large."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
import xarray as xr

from gridrought.cube.axes import Axis, build_axes
from gridrought.errors import InputError

# Spelled out, since loading pyproj would take longer than writing a small file.
WGS84 = {
    "grid_mapping_name": "latitude_longitude",
    "semi_major_axis": 6378137.0,
    "inverse_flattening": 298.257223563,
    "longitude_of_prime_meridian": 0.0,
    "crs_wkt": 'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433],AXIS["Latitude",NORTH],'
    'AXIS["Longitude",EAST],AUTHORITY["EPSG","4326"]]',
}
SameKind = TypeVar("SameKind", xr.DataArray, xr.Dataset)  # what goes in also comes out
EARTH_RADIUS_KM = 6371.0072  # the sphere with the area of the WGS 84 ellipsoid

_NAMES = {
    "latitude": ("lat", "latitude", "lats", "nav_lat", "xlat"),
    "longitude": ("lon", "longitude", "lons", "long", "nav_lon", "xlong"),
}
_UNITS = {
    "latitude": ("degrees_north", "degree_north", "degrees_n", "degree_n"),
    "longitude": ("degrees_east", "degree_east", "degrees_e", "degree_e"),
}
_KILOMETRES = ("km", "kilometer", "kilometers", "kilometre", "kilometres")
_RADIANS = ("rad", "radian", "radians")


@dataclass(frozen=True)
class Grid:
    """The places of a cube. `lat` and `lon` are degrees that broadcast to `shape` on `dims`."""

    kind: Literal["rectilinear", "curvilinear", "points"]
    dims: tuple[str, ...]
    lat: np.ndarray
    lon: np.ndarray
    coords: dict[Any, xr.Variable]

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.lat.shape, self.lon.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @cached_property
    def axes(self) -> tuple[Axis, Axis]:
        """Rows and columns of a rectilinear grid."""
        return build_axes(self.lat.ravel(), self.lon.ravel())

    @cached_property
    def frames(self) -> tuple[np.ndarray, ...]:
        """Centres of a curvilinear grid on the unit sphere, and their steps by row and column."""
        if min(self.shape) < 2:
            raise InputError(f"A curvilinear grid of shape {self.shape} is too small. Select more.")
        centres = unit_vectors(self.lat, self.lon)
        return centres, *np.gradient(centres, axis=(0, 1))

    def flat(self) -> tuple[np.ndarray, np.ndarray]:
        """Latitude and longitude of every place, in the order of `values.ravel()` on `dims`."""
        lat, lon = np.broadcast_arrays(self.lat, self.lon)
        return lat.ravel(), lon.ravel()

    def areas(self) -> np.ndarray:
        """Cell areas in km2."""
        if self.kind == "points":
            raise InputError("These data are at points, such as stations, which have no area.")
        if self.kind == "rectilinear":
            return np.outer(self.axes[0].widths, self.axes[1].widths) * EARTH_RADIUS_KM**2
        _, down, across = self.frames
        return np.linalg.norm(np.cross(down, across), axis=-1) * EARTH_RADIUS_KM**2

    def weights(self) -> np.ndarray:
        """What each place counts for in a mean: its area, or 1 for a point or a lone cell."""
        return np.ones(self.shape) if self.kind == "points" or self.size == 1 else self.areas()

    def wrap(self, values: np.ndarray, name: str, **attrs: Any) -> xr.DataArray:
        """Label one value per place."""
        values = values.reshape(self.shape)
        return xr.DataArray(values, self.coords, self.dims, name=name, attrs=attrs)

    def extent(self) -> str:
        """For messages."""
        if np.isnan(self.lat).all():
            return "which have no positions"
        return (
            f"latitude {np.nanmin(self.lat):g} to {np.nanmax(self.lat):g}, "
            f"longitude {np.nanmin(self.lon):g} to {np.nanmax(self.lon):g}"
        )


def find_lat_lon(data: xr.DataArray | xr.Dataset) -> tuple[xr.DataArray, xr.DataArray] | None:
    """Latitude and longitude in degrees, by name, CF attribute or the CRS of x and y; else None."""
    return stored_lat_lon(data) or _from_crs(data)


def stored_lat_lon(data: xr.DataArray | xr.Dataset) -> tuple[xr.DataArray, xr.DataArray] | None:
    """As `find_lat_lon`, without working them out from a CRS."""
    lat, lon = _named(data, "latitude"), _named(data, "longitude")
    return None if lat is None or lon is None else (lat, lon)


def lat_lon(data: xr.DataArray | xr.Dataset) -> tuple[xr.DataArray, xr.DataArray]:
    """As `find_lat_lon`, with an error if the data have no places."""
    found = find_lat_lon(data)
    if found is None:
        raise InputError(
            "The data have no latitude and longitude among their coordinates "
            f"({', '.join(map(str, data.coords)) or 'none'}). Name them lat and lon, give x and y "
            "a CRS with rio.write_crs(), or pass locations= when reading gauges."
        )
    return found


def grid_of(data: xr.DataArray | xr.Dataset) -> Grid:
    """The grid, or the set of points, that `data` is on."""
    if not isinstance(data, xr.DataArray | xr.Dataset):
        raise InputError(f"Expected an xarray DataArray or Dataset, not {type(data).__name__}.")
    lat, lon = lat_lon(data)
    dims = tuple(dict.fromkeys(map(str, lat.dims + lon.dims)))
    if len(dims) > 2:
        raise InputError(f"Latitude and longitude vary along {dims}; select one grid with isel().")
    y, x = (np.asarray(c.variable.set_dims(dims).values, float) for c in (lat, lon))
    if not y.size or not x.size:
        raise InputError("The data have no cells. Is a slice of latitude the wrong way round?")
    if np.any(np.abs(y) > 90.001):
        raise InputError(
            f"A latitude of {y.flat[np.nanargmax(np.abs(y))]:g} is not in degrees. Are latitude "
            "and longitude swapped, or projected? Projected x and y need a CRS."
        )
    coords = {k: c.variable for k, c in data.coords.items() if c.dims and set(c.dims) <= set(dims)}
    coords |= {c.name: data[c.name].variable for c in (lat, lon) if c.name in _candidates(data)}
    if len(dims) < 2:
        y, x = np.broadcast_arrays(y, x)
        return Grid("points", dims, y, x, coords)
    if not (np.isfinite(y).all() and np.isfinite(x).all()):
        raise InputError("Some cells of the grid have no latitude or longitude. Crop them away.")
    if (y == y[:, :1]).all() and (x == x[:1]).all():
        return Grid("rectilinear", dims, y[:, :1], x[:1], coords)
    y, x = np.broadcast_arrays(y, x)
    return Grid("curvilinear", dims, y, x, coords)


def cell_area(data: xr.DataArray | xr.Dataset) -> xr.DataArray:
    """The area of each cell of a grid, on a sphere as large as the WGS 84 ellipsoid.

    Parameters
    ----------
    data : DataArray or Dataset
        Anything on a grid: regular, Gaussian, curvilinear, or projected with a CRS.

    Returns
    -------
    DataArray
        Areas in km2, on the grid's two dimensions.

    Examples
    --------
    >>> import numpy as np
    >>> import xarray as xr
    >>> from gridrought.cube.grid import cell_area
    >>> globe = xr.Dataset(coords={"lat": np.arange(-89.5, 90), "lon": np.arange(360.0)})
    >>> round(float(cell_area(globe).sum()) / 1e6)
    510
    """
    grid = grid_of(data)
    return grid.wrap(grid.areas(), "cell_area", units="km2", standard_name="cell_area")


def unit_vectors(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Places on the unit sphere, x, y and z last: distances there know no seam or pole."""
    lat, lon = np.broadcast_arrays(np.radians(lat), np.radians(lon))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def crs_name(data: xr.DataArray | xr.Dataset) -> str | None:
    """The name of the coordinate that holds the CRS."""
    marks = {"crs_wkt", "spatial_ref", "grid_mapping_name"}
    return next((str(k) for k, c in _candidates(data).items() if marks & c.attrs.keys()), None)


def _candidates(data: xr.DataArray | xr.Dataset) -> Any:
    return data.variables if isinstance(data, xr.Dataset) else data.coords.variables


def _named(data: xr.DataArray | xr.Dataset, which: str) -> xr.DataArray | None:
    variables = _candidates(data)
    names = [name for name in variables if str(name).lower() in _NAMES[which]]
    names += [
        name
        for name, variable in variables.items()
        if variable.attrs.get("standard_name") == which
        or str(variable.attrs.get("units")).lower() in _UNITS[which]
    ]
    if not names:
        return None
    found = data[names[0]]
    if str(found.attrs.get("units")).strip().lower() in _RADIANS:  # as on ICON's grid
        return found.copy(data=np.degrees(found.values)).assign_attrs(units=_UNITS[which][0])
    return found


def _labelled_axes(data: xr.DataArray | xr.Dataset) -> tuple[xr.DataArray, xr.DataArray] | None:
    pairs = [pair for pair in (("y", "x"), ("rlat", "rlon")) if set(pair) <= data.coords.keys()]
    return (data[pairs[0][0]], data[pairs[0][1]]) if pairs and crs_name(data) else None


def projected_axes(
    data: xr.DataArray | xr.Dataset,
) -> tuple[xr.DataArray, xr.DataArray, Any, float] | None:
    """Of a projected or rotated grid: y, x, their pyproj CRS, and the factor to its units."""
    if (axes := _labelled_axes(data)) is None:
        return None
    import pyproj

    mapping = data[crs_name(data)].attrs
    crs = pyproj.CRS.from_cf(mapping)
    if crs.is_geographic and not crs.is_derived:
        return None
    units = str(axes[1].attrs.get("units")).strip().lower()
    if units in _KILOMETRES:
        return *axes, crs, 1000 / crs.axis_info[0].unit_conversion_factor
    if units in _RADIANS and "perspective_point_height" in mapping:  # geostationary scan angles
        return *axes, crs, float(mapping["perspective_point_height"])
    return *axes, crs, 1


def _from_crs(data: xr.DataArray | xr.Dataset) -> tuple[xr.DataArray, xr.DataArray] | None:
    if (projected := projected_axes(data)) is None:
        return _labelled_axes(data)
    import pyproj

    y, x, crs, factor = projected
    y, x = xr.broadcast(y, x)
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    lon, lat = to_degrees.transform(x.values * factor, y.values * factor)
    return y.copy(data=lat).rename("lat"), y.copy(data=lon).rename("lon")


def degrees_of(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Latitude and longitude of vectors of any length: the inverse of `unit_vectors`."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))
