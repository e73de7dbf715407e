"""Zones, given as polygons or as a raster of labels: which cells they hold, and their means."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.grid import Grid, SameKind, find_lat_lon, grid_of
from gridrought.cube.tally import count
from gridrought.errors import InputError, listed
from gridrought.records.inputs import public
from gridrought.records.missing import CODES, OWN_CODES, Codes, blank_codes, codes_of, find_codes
from gridrought.spatial import polygons
from gridrought.spatial.locate import containing_cell
from gridrought.spatial.outlines import outlines
from gridrought.spatial.regrid import cell_size, near_cells, overlap_weights
from gridrought.spatial.remap import NewCells, Weights, remap

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Zones: TypeAlias = (
    str | os.PathLike | xr.DataArray | xr.Dataset | pd.DataFrame | pd.Series | Mapping
)
Raster: TypeAlias = str | os.PathLike | xr.DataArray | xr.Dataset

MAX_ZONES = 1_000_000
_RASTER_SUFFIXES = (".nc", ".nc4", ".tif", ".tiff", ".zarr")
_MOSTLY_COVERED = 0.9
# A cell may well hold 9,999 people, and a zone have that number, so only these codes are missing.
_NEGATIVE_CODES = [code for code in CODES if code < 0]
_IN_A_KM2 = {  # how many of each unit of area, by the spellings of its name
    "km|kilomet(?:er|re)s?": 1,
    "m|met(?:er|re)s?": 1e6,
    "ha|hectares?": 100,
    "mi|miles?": 1 / 1.609344**2,
    "acres?": 640 / 1.609344**2,
}


@public("data")
def zonal_mean(
    data: SameKind,
    zones: Zones | None = None,
    *,
    name_column: str | None = None,
    min_coverage: float = 0.0,
) -> SameKind:
    """The area-weighted mean of `data` over each zone, along a `zone` dimension.

    Parameters
    ----------
    data : DataArray or Dataset
        Any variables, on a grid or at stations, which count equally. Missing cells are left out.
    zones : path, GeoDataFrame, dict or DataArray, optional
        Polygons (a Shapefile, GeoJSON or GeoPackage, a GeoDataFrame, or `{name: geometry}`), or a
        raster of labels on any grid (a DataArray, GeoTIFF or NetCDF). By default the whole cube,
        without a `zone` dimension. A cell on a border counts by its share inside the zone.
    name_column : str, optional
        The column that names the polygons, or the variable of a raster file. Polygons with the
        same name form one zone.
    min_coverage : float
        A mean is missing unless this share of the zone has values.

    Returns
    -------
    DataArray or Dataset
        The data with `zone` in place of its grid, and lazy if the data is.

    Examples
    --------
    >>> import gridrought as gd, xarray as xr
    >>> cube = xr.DataArray([[1.0, 2.0], [3.0, 8.0]], {"lat": [-1, 1], "lon": [10, 12]})
    >>> zones = cube.copy(data=[["west", "east"], ["west", "east"]])
    >>> gd.zonal_mean(cube, zones).to_series().to_dict()
    {'east': 5.0, 'west': 2.0}
    """
    from scipy import sparse

    zones = None if zones is None else open_zones(zones, name_column)
    grid = _grid_for(data, zones)
    if zones is None:
        areas = grid.weights().reshape(1, -1)
        whole = Weights(sparse.csr_array(areas / areas.sum()), min_coverage=min_coverage)
        return remap(data, grid, NewCells((), (), {}), lambda _: whole)
    areas, sizes, names = zone_weights(zones, data)
    matrix = sparse.csr_array(sparse.diags_array(1 / np.where(sizes > 0, sizes, 1)) @ areas)
    weights = Weights(matrix, min_coverage=min_coverage)
    target = NewCells(("zone",), (len(names),), {"zone": xr.Variable("zone", names)})
    return remap(data, grid, target, lambda _: weights)


def zone_weights(
    zones: Zones, like: xr.DataArray | xr.Dataset, *, name_column: str | None = None
) -> tuple["csr_array", np.ndarray, np.ndarray]:
    """The km2 of each cell of `like` in each zone, the zones' whole areas, and their names.

    The matrix has a row per zone and a column per cell, in the order of `Grid.flat`. For stations
    it holds ones, and the areas are their counts.
    """
    from scipy import sparse

    zones = open_zones(zones, name_column)
    grid = _grid_for(like, zones)
    if not isinstance(zones, xr.DataArray):
        names = zones.index.to_numpy()
        areas, sizes = polygons.cell_areas(zones.to_numpy(), grid)
    elif grid.kind == "points" or _is_on(zones, grid):
        numbers, names = zone_labels(zones, like)
        areas = _by_zone(numbers.values.ravel(), grid.weights().ravel(), len(names))
        sizes = areas.sum(axis=1)
    else:
        own, (numbers, names) = grid_of(zones), _numbered(zones)
        labelled = _by_zone(_flat(numbers, own), own.areas().ravel(), len(names))
        areas, sizes = labelled @ overlap_weights(grid, own), labelled.sum(axis=1)
    _check_cover(areas.sum(axis=1) / np.where(sizes > 0, sizes, 1), names, grid)
    return sparse.csr_array(areas), sizes, _objects_as_text(names)


def amount_weights(
    weights: Raster,
    zones: Zones | None,
    like: xr.DataArray | xr.Dataset,
    *,
    name_column: str | None = None,
) -> tuple["csr_array", np.ndarray | None, str]:
    """How much of `weights`, such as people, each zone has in each cell of `like`.

    The matrix is laid out as in `zone_weights`, with one row if there are no zones. The zones'
    names and the units follow. Each amount is spread evenly over its own cell.
    """
    from scipy import sparse

    raster = _raster_of_amounts(weights)
    grid = own = _grid_for(like, raster)
    if not _is_on(raster, grid):
        if grid.kind == "points":
            raise InputError("The data is at stations. Give weights with one value for each.")
        raster = raster.isel(near_cells(grid_of(raster), grid))
        own = grid_of(raster)
    amounts, units = _amounts(raster, own)
    spread = sparse.eye_array(own.size) if own is grid else overlap_weights(grid, own)
    matrix, names = sparse.csr_array(amounts[None]) @ spread, None
    if zones is not None:  # borders are drawn on the finer of the two grids
        is_finer = own is not grid and cell_size(own) < cell_size(grid)
        areas, _, names = zone_weights(zones, raster if is_finer else like, name_column=name_column)
        if is_finer:
            matrix = areas @ sparse.diags_array(amounts / own.weights().ravel()) @ spread
        else:
            matrix = areas @ sparse.diags_array(matrix.toarray()[0] / grid.weights().ravel())
    if not matrix.sum():
        raise InputError(f"The weights are all zero or missing on the data ({grid.extent()}).")
    return sparse.csr_array(matrix), names, units


def _raster_of_amounts(weights: Raster) -> xr.DataArray:
    raster: Any = weights
    if isinstance(weights, str | os.PathLike):
        raster = _read_raster(Path(weights).expanduser(), "weights")
    if isinstance(raster, xr.Dataset):
        maps = [array for array in raster.values() if array.ndim]
        raster = maps[0] if len(maps) == 1 else raster
    if isinstance(raster, xr.DataArray):
        raster = _one_map(raster)
    if not isinstance(raster, xr.DataArray) or raster.ndim > 2:
        raise InputError("The weights must be one map, as a DataArray or a file. Select one.")
    return raster


def _amounts(raster: xr.DataArray, grid: Grid) -> tuple[np.ndarray, str]:
    """What each cell holds, and its units. Densities and shares are multiplied by the area."""
    values = np.nan_to_num(_flat(raster.compute(), grid).astype(np.float64))
    values = np.nan_to_num(blank_codes(values, _codes_of(raster), "weights"))
    if values.min() < 0:
        raise InputError(
            f"The weights hold {values.min():g}, which is no amount. Mask it, or declare it in "
            "attrs['missing_value']."
        )
    units = str(raster.attrs.get("units") or "1")
    if (
        units in ("%", "percent", "fraction")
        or raster.attrs.get("standard_name") == "area_fraction"
    ):
        return values * grid.areas().ravel() / (100 if units in ("%", "percent") else 1), "km2"
    for area, in_a_km2 in _IN_A_KM2.items():
        as_divisor = rf"(?:/|\bper\b)\s*(?:sq(?:uare|\.)?\s*)?(?:{area})\W*(?:2|²|squared)?"
        as_power = rf"\b(?:{area})\W*(?:-[12]|⁻[¹²])"
        if density := re.fullmatch(rf"(.*?)\s*(?:{as_divisor}|{as_power})", units, re.IGNORECASE):
            return values * grid.areas().ravel() * in_a_km2, density[1] or "1"
    return values, units


def _codes_of(raster: xr.DataArray) -> Codes:
    return codes_of({OWN_CODES: _NEGATIVE_CODES} | raster.attrs)


def zone_labels(
    zones: Zones, like: xr.DataArray | xr.Dataset, *, name_column: str | None = None
) -> tuple[xr.DataArray, np.ndarray]:
    """The zone that holds each cell centre or station of `like`, and the zones' names.

    The first is an index into the second, or -1 outside every zone. Of overlapping polygons, the
    first counts.
    """
    zones = open_zones(zones, name_column)
    grid = _grid_for(like, zones)
    if not isinstance(zones, xr.DataArray):
        names, labels = zones.index.to_numpy(), np.full(grid.size, -1)
        inside = polygons.centres_inside(zones.to_numpy(), grid)
        for number, cells in reversed(list(enumerate(inside))):
            labels[cells] = number
    elif _is_on(zones, grid):
        numbers, names = _numbered(zones)
        labels = _flat(numbers, grid)
    else:
        own, (numbers, names) = _grid_for(zones, zones), _numbered(zones)
        if own.kind == "points":
            labels = _by_name(numbers, grid)
        else:
            labels = np.r_[_flat(numbers, own), -1][containing_cell(own, grid.lat, grid.lon)]
    if (labels < 0).all():
        raise _no_overlap(grid)
    return grid.wrap(labels.astype(np.int32), "zone"), _objects_as_text(names)


def zone_shapes(zones: Zones, name_column: str | None = None) -> pd.Series:
    """Each zone's shape in degrees, by name. For a raster of labels, the outlines of its cells."""
    opened = open_zones(zones, name_column)
    if not isinstance(opened, xr.DataArray):
        return opened
    if (grid := _grid_for(opened, opened)).kind == "points":
        raise InputError("Zones that are lists of stations have no shapes. Give polygons.")
    numbers, names = _numbered(opened)
    shapes = outlines(_flat(numbers, grid).reshape(grid.shape), grid)
    return pd.Series(list(shapes.values()), _objects_as_text(names)[list(shapes)], dtype=object)


def _grid_for(data: xr.DataArray | xr.Dataset, zones: object) -> Grid:
    """Labels along the data's own dimensions need no latitude or longitude."""
    has_no_places = isinstance(data, xr.DataArray | xr.Dataset) and find_lat_lon(data) is None
    if has_no_places and isinstance(zones, xr.DataArray) and set(zones.dims) <= set(data.dims):
        dims = tuple(map(str, zones.dims))
        nowhere = np.full([data.sizes[dim] for dim in dims], np.nan)
        coords = {k: c.variable for k, c in data.coords.items() if c.dims and {*c.dims} <= {*dims}}
        return Grid("points", dims, nowhere, nowhere, coords)
    return grid_of(data)


def _is_on(labels: xr.DataArray, grid: Grid) -> bool:
    if not set(labels.sizes.items()) <= set(zip(grid.dims, grid.shape, strict=True)):
        return False
    shared = [name for name in labels.coords if name in grid.coords]
    return all(labels[name].variable.equals(grid.coords[name]) for name in shared)


def _by_name(numbers: xr.DataArray, grid: Grid) -> np.ndarray:
    """Labels of stations that come in another order, or of only some."""
    if numbers.dims != grid.dims or len(grid.dims) != 1 or grid.dims[0] not in grid.coords:
        raise InputError(
            f"The zone labels lie along {numbers.dims} and the data along {grid.dims}. Give labels "
            "on the data's own dimensions, on a grid with latitude and longitude, or polygons."
        )
    return numbers.reindex({grid.dims[0]: grid.coords[grid.dims[0]].values}, fill_value=-1).values


def _flat(raster: xr.DataArray, grid: Grid) -> np.ndarray:
    """One value for each place of `grid`, in the order of `Grid.flat`."""
    return raster.variable.set_dims(dict(zip(grid.dims, grid.shape, strict=True))).values.ravel()


def _objects_as_text(names: np.ndarray) -> np.ndarray:
    return names.astype(str) if names.dtype.kind == "O" else names


def _numbered(labels: xr.DataArray) -> tuple[xr.DataArray, np.ndarray]:
    """Labels as numbers from 0, or -1 for none, and the name of each number."""
    values = labels.values.ravel()
    absent = [labels.attrs.get(key) for key in ("_FillValue", "missing_value", "nodata")]
    names = pd.Index(pd.unique(values)).dropna().difference(["", *absent], sort=False).sort_values()
    meanings = str(labels.attrs.get("flag_meanings", "")).split()
    flags = np.atleast_1d(labels.attrs.get("flag_values", []))
    is_named = bool(meanings) and len(meanings) == len(flags)
    if not is_named and names.dtype.kind in "fiu":
        names = _without_codes(names, labels)
    if names.dtype.kind == "f" and (names % 1 != 0).any():
        raise InputError(
            f"The zone labels hold {names[names % 1 != 0][0]:g}, which is not a whole number. "
            "Pass classes or zone numbers, not a measured field."
        )
    if len(names) > MAX_ZONES:
        raise InputError(f"The labels name {len(names):,} zones, over the limit of {MAX_ZONES:,}.")
    if is_named:
        if len(unnamed := names[~names.isin([*flags, -1])]):  # -1 is our own "none"
            count(1, f"Cells labelled {listed(unnamed)} are in no zone, as flag_values omits that.")
        names = names[names.isin(flags)]
        shown = np.array(meanings)[pd.Index(flags).get_indexer(names)]
    else:
        shown = names.to_numpy(int if names.dtype.kind == "f" else None)
    return labels.copy(data=names.get_indexer(values).reshape(labels.shape)), shown


def _without_codes(names: pd.Index, labels: xr.DataArray) -> pd.Index:
    is_code = find_codes(names.to_numpy(), _codes_of(labels))
    if is_code is None:
        return names
    count(
        1,
        f"Cells labelled {listed(f'{code:g}' for code in names[is_code])} are in no zone, as that "
        f"is a code for missing. If it is a zone, set the labels' attrs[{OWN_CODES!r}] = [].",
    )
    return names[~is_code]


def _by_zone(numbers: np.ndarray, weights: np.ndarray, n_zones: int) -> "csr_array":
    from scipy.sparse import csr_array

    cells = np.flatnonzero(numbers >= 0)
    return csr_array((weights[cells], (numbers[cells], cells)), shape=(n_zones, numbers.size))


def _no_overlap(grid: Grid) -> InputError:
    return InputError(f"No zone holds any of the data ({grid.extent()}). Check their CRS.")


def _check_cover(covered: np.ndarray, names: np.ndarray, grid: Grid) -> None:
    if not (covered > 0).any():
        raise _no_overlap(grid)
    if (covered == 0).any():
        empty = listed(names[covered == 0])
        count(1, f"Zones that hold none of the data are left missing: {empty}.")
    partly = (covered > 0) & (covered < _MOSTLY_COVERED)
    if partly.any():
        shares = [f"{n} ({c:.0%})" for n, c in zip(names[partly], covered[partly], strict=True)]
        count(1, f"The grid covers only part of these zones: {listed(shares)}.")


def open_zones(zones: Zones, name_column: str | None) -> xr.DataArray | pd.Series:
    """A DataArray of labels, or a Series of polygons in degrees, indexed by name."""
    if isinstance(zones, str | os.PathLike):
        path = Path(zones).expanduser()
        if not path.exists():
            raise InputError(f"The zones file {path} does not exist.")
        is_raster = path.suffix.lower() in _RASTER_SUFFIXES
        zones = _read_raster(path, "zones").load() if is_raster else polygons.read(path)
    if isinstance(zones, xr.Dataset):
        maps = [str(name) for name, array in zones.data_vars.items() if array.ndim]
        if name_column not in maps and (name_column or len(maps) != 1):
            raise InputError(f"Choose the zone labels among {listed(maps)} with name_column=.")
        zones = zones[name_column or maps[0]]
    if isinstance(zones, xr.DataArray):
        zones = _one_map(zones)
        if zones.ndim > 2:
            raise InputError(f"The zone labels vary along {zones.dims}. Select one map of them.")
        return zones
    if isinstance(zones, Mapping | pd.DataFrame | pd.Series) or hasattr(zones, "geom_type"):
        return polygons.named(zones, name_column)
    raise InputError(
        f"Zones cannot be a {type(zones).__name__}. Give a file, a GeoDataFrame, "
        "{name: polygon}, or a DataArray of labels."
    )


def _one_map(raster: xr.DataArray) -> xr.DataArray:
    return raster.squeeze([d for d in ("band", "time") if raster.sizes.get(d) == 1], drop=True)


def _read_raster(path: Path, what: str) -> xr.Dataset:
    engine = "rasterio" if path.suffix.lower().startswith(".tif") else None
    try:
        if path.suffix.lower() in (".nc", ".nc4"):
            from gridrought.records.handles import open_dataset  # which loads netCDF4

            return open_dataset(str(path), decode_coords="all")
        return xr.open_dataset(path, engine=engine, decode_coords="all")
    except (OSError, ValueError) as error:
        raise InputError(f"The {what} file {path} cannot be read as a raster: {error}") from error
