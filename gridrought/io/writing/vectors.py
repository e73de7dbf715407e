"""GeoPackage and GeoJSON: results by zone or station, and the outlines of classes."""

import itertools
import os
from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.grid import find_lat_lon, grid_of
from gridrought.cube.tally import count
from gridrought.errors import InputError, OutputError, advice, import_extra, listed
from gridrought.records.colours import colours_of
from gridrought.records.flags import flags_of
from gridrought.records.timeaxis import dated_dims
from gridrought.spatial.outlines import outlines
from gridrought.spatial.zones import Zones, zone_shapes

MAX_POINTS = 20_000_000  # of all the shapes, each of which is repeated for every date
MAX_COLUMNS = 1900  # SQLite's limit is 2,000
MAX_MAPS = 1000
_SELECT = "Select a period (--period) or a scale (--scale), or write .nc or .csv."


def _plain(array: xr.DataArray) -> np.ndarray | pd.arrays.IntegerArray:
    """Classes by name, or else by number; and dates as text, which suits every calendar."""
    values = array.values.ravel()
    if flags := flags_of(array):
        known = values[(values == values) & (values != array.attrs.get("_FillValue"))]
        numbers = {code: str(code).removesuffix(".0") for code in np.unique(known)}
        return pd.Series(values).map(numbers | flags).to_numpy(object)
    if values.dtype.kind == "M" or hasattr(values[0], "calendar"):
        return array.dt.strftime("%Y-%m-%d").values.ravel()
    if values.dtype.kind in "iu" and "_FillValue" in array.attrs:
        return pd.arrays.IntegerArray(values, values == array.attrs["_FillValue"])
    return values


def _table(dataset: xr.Dataset, place: Hashable) -> pd.DataFrame:
    """A row for each place and date. Further dimensions, such as scales, become columns."""
    rows = {dim: dataset.sizes[dim] for dim in (place, *dated_dims(dataset))}
    others = [name for name, array in dataset.items() if place not in array.dims]
    count(
        len(others), f"Variables that are not by {place} were left out ({listed(others)}): {{n}}."
    )
    labels = [n for n, c in dataset.coords.items() if set(c.dims) <= set(rows) and n not in rows]
    columns = {}
    for name in (*rows, *labels, *dataset.drop_vars(others)):
        array = dataset[name]
        if "grid_mapping_name" in array.attrs:
            continue
        further = [dim for dim in array.dims if dim not in rows]
        for at in itertools.product(*(range(array.sizes[dim]) for dim in further)):
            part = array.isel(dict(zip(further, at, strict=True)))
            label = "_".join([str(name), *(str(part[dim].item()) for dim in further)])
            columns[label] = _plain(xr.DataArray(part.variable.set_dims(rows)))
            if len(columns) > MAX_COLUMNS:
                raise OutputError(f"The result needs over {MAX_COLUMNS:,} columns. {_SELECT}")
    return pd.DataFrame(columns)


def _by_place(dataset: xr.Dataset, place: Hashable, shapes: np.ndarray) -> pd.DataFrame:
    import shapely

    dates = int(np.prod([dataset.sizes[dim] for dim in dated_dims(dataset)]))
    if shapely.get_num_coordinates(shapes).sum() * dates > MAX_POINTS:
        raise OutputError(
            f"The shapes of {dates:,} dates have over {MAX_POINTS:,} points. {_SELECT}"
        )
    return _table(dataset.compute(), place).assign(geometry=np.repeat(shapes, dates))


def _class_outlines(dataset: xr.Dataset) -> pd.DataFrame:
    grid = grid_of(dataset)
    maps = [array for array in dataset.values() if set(grid.dims) <= set(array.dims)]
    if len(maps) != 1 or not (flags := flags_of(classes := maps[0])):
        raise InputError(
            "A grid has outlines only if it holds one variable of classes. Use gd.classify or "
            "gd.zonal_mean first, or write .tif."
        )
    further = [dim for dim in classes.dims if dim not in grid.dims]
    if (number := classes.size // grid.size) > MAX_MAPS:
        raise OutputError(
            f"The result has {number:,} maps, over the {MAX_MAPS:,} allowed. {_SELECT}"
        )
    codes, rows = list(flags), []
    colours = colours_of(classes) if "class_scheme" in classes.attrs else None
    classes = classes.compute()
    for at in np.ndindex(*(classes.sizes[dim] for dim in further)):
        one = classes.isel(dict(zip(further, at, strict=True))).transpose(*grid.dims)
        labels = {
            n: _plain(c)[0] for n, c in one.coords.items() if n in (*further, "time", "scale")
        }
        numbers = pd.Index(codes).get_indexer(one.values.ravel()).reshape(grid.shape)
        for n, shape in outlines(numbers, grid).items():
            row = labels | {classes.name: flags[codes[n]], "code": codes[n], "geometry": shape}
            rows.append(row | ({"colour": colours[n]} if colours else {}))
    return pd.DataFrame(rows, columns=None if rows else [classes.name, "code", "geometry"])


def _features(dataset: xr.Dataset, zones: Zones | None, name_column: str | None) -> pd.DataFrame:
    shapely = import_extra("shapely", "zones")
    if "zone" in dataset.dims or "zone" in dataset.coords:
        if zones is None:
            raise InputError(f"The result has no shapes. Pass {advice(zones='districts.gpkg')}.")
        dataset = dataset if "zone" in dataset.dims else dataset.expand_dims("zone")
        known = zone_shapes(zones, name_column)
        shapes = known.rename(str).reindex(dataset["zone"].values.astype(str))
        if shapes.isna().any():
            raise InputError(f"The zones given lack {listed(shapes.index[shapes.isna()])}.")
        return _by_place(dataset, "zone", shapes.to_numpy())
    if find_lat_lon(dataset) is None:
        raise InputError("The result has no zones, stations or grid to draw. Write .csv or .nc.")
    if (grid := grid_of(dataset)).kind != "points":
        return _class_outlines(dataset)
    if not grid.dims:
        dataset = dataset.expand_dims("station")
    lat, lon = grid.flat()
    points = shapely.points((lon + 180) % 360 - 180, lat)
    points[np.isnan(lat + lon)] = None
    return _by_place(dataset, grid.dims[0] if grid.dims else "station", points)


def write_vectors(
    dataset: xr.Dataset, name: str, path: str, zones: Zones | None, name_column: str | None
) -> None:
    """`name` is the file's final one, which gives the format and names the layer."""
    geopandas = import_extra("geopandas", "zones")
    layer, ending = os.path.splitext(os.path.basename(name))
    features = geopandas.GeoDataFrame(_features(dataset, zones, name_column), crs="EPSG:4326")
    os.makedirs(folder := os.path.join(os.path.dirname(path), "scratch"))
    # GDAL before 3.7.1 warns of a later version of GeoPackage.
    options = {"VERSION": "1.2"} if ending.lower() == ".gpkg" else {"RFC7946": "YES"}
    features.to_file(built := f"{folder}/features{ending.lower()}", layer=layer, **options)
    os.rename(built, path)
