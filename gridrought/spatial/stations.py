"""Sample a cube at stations."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.grid import Grid, SameKind, grid_of
from gridrought.cube.tally import count
from gridrought.errors import InputError, choose, listed
from gridrought.records.inputs import public
from gridrought.spatial.locate import bilinear_weights, neighbour_weights
from gridrought.spatial.remap import NewCells, Weights, remap

METHODS = ("nearest", "bilinear")
Stations: TypeAlias = xr.DataArray | xr.Dataset | pd.DataFrame | Mapping[str, tuple[float, float]]


@public("data")
def at_stations(data: SameKind, stations: Stations, *, method: str = "nearest") -> SameKind:
    """The values of `data` at each station, along a station dimension in place of the grid.

    Stations off the grid, or with no position, are missing and named in a warning.

    Parameters
    ----------
    data : DataArray or Dataset
        Any variables on a grid.
    stations : DataArray, Dataset, DataFrame or dict
        Gauges from `read_gauges`, a DataFrame with `lat` and `lon` columns whose index or
        `station` column names the stations, or `{name: (lat, lon)}`.
    method : str
        "nearest" takes the station's own cell; where that is missing, as on a coast, the nearest
        of the eight around it that is not. "bilinear" weighs the four centres around the station,
        leaving out missing ones.

    Returns
    -------
    DataArray or Dataset
        The data at the stations, and lazy if the data is.

    Examples
    --------
    >>> import gridrought as gd, xarray as xr
    >>> cube = xr.DataArray([[1.0, 2.0], [3.0, 4.0]], {"lat": [34, 35], "lon": [10, 11]})
    >>> gd.at_stations(cube, {"Sfax": (34.72, 10.75)}).values
    array([4.])
    """
    choose("method", method, METHODS)
    grid, points = grid_of(data), points_of(stations)
    build = neighbour_weights if method == "nearest" else bilinear_weights
    weights = Weights(build(grid, *points.flat()), pick=method == "nearest")
    if not weights.reached.any():
        raise InputError(
            f"No station lies on the grid: the stations span {points.extent()}, and the grid "
            f"{grid.extent()}. Are latitude and longitude swapped?"
        )
    if not weights.reached.all():
        names = points.wrap(weights.reached, "reached")[points.dims[0]].values[~weights.reached]
        count(1, f"Stations off the grid or without a position are left missing: {listed(names)}.")
    return remap(data, grid, NewCells(points.dims, points.shape, points.coords), lambda _: weights)


def points_of(stations: Stations) -> Grid:
    """Stations, however they were given, as a set of points."""
    if isinstance(stations, Mapping) and not isinstance(stations, xr.Dataset):
        try:
            places = np.array(list(stations.values()), float).reshape(len(stations), 2)
        except (TypeError, ValueError):
            raise InputError(
                "Give stations as {name: (lat, lon)}, with two numbers for each."
            ) from None
        stations = pd.DataFrame(places, list(stations), ["lat", "lon"])
    if isinstance(stations, pd.DataFrame):
        table = stations.set_index("station") if "station" in stations else stations
        stations = xr.Dataset.from_dataframe(table.rename_axis("station"))
        stations = stations.set_coords(list(stations.data_vars))
    points = grid_of(stations)
    if points.kind != "points":
        raise InputError("The stations are a grid. Use gd.regrid for that.")
    # A code such as -9999 would wrap around the globe to a real longitude.
    points = replace(points, lon=np.where(abs(points.lon) > 360, np.nan, points.lon))
    if np.isnan(points.lat + points.lon).all():
        raise InputError("No station has a latitude and a longitude. Pass locations= on reading.")
    return points
