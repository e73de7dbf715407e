"""The outlines of the cells that share a label, as polygons in degrees."""

from typing import TYPE_CHECKING

import numpy as np

from gridrought.cube.grid import Grid, degrees_of
from gridrought.errors import InputError, import_extra

if TYPE_CHECKING:
    from shapely import Geometry


def _corners(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The longitudes, unbroken, and latitudes of the corners of a curvilinear grid's cells."""
    padded = np.pad(grid.frames[0], [(1, 1), (1, 1), (0, 0)], "reflect", reflect_type="odd")
    lat, lon = degrees_of(padded[1:, 1:] + padded[1:, :-1] + padded[:-1, 1:] + padded[:-1, :-1])
    lon = np.unwrap(np.unwrap(lon, period=360), period=360, axis=0)
    if np.ptp(lon) > 350:
        raise InputError("A grid around a pole has no outlines in degrees. Use gd.regrid first.")
    return lon, lat


def _within_180(shape: "Geometry") -> "Geometry":
    import shapely

    west, _, east, _ = shape.bounds
    if west >= -180 and east <= 180:
        return shape
    parts = [
        shapely.transform(shape, lambda points, turn=turn: points + np.array([turn, 0]))
        & shapely.box(-180, -90, 180, 90)
        for turn in (-360, 0, 360)
    ]
    pieces = shapely.get_parts(parts)
    return shapely.union_all(pieces[shapely.area(pieces) > 0])


def outlines(labels: np.ndarray, grid: Grid) -> dict[int, "Geometry"]:
    """A shape for each of `labels`, whole numbers on the grid. Negative ones have none."""
    from rasterio.features import shapes

    shapely = import_extra("shapely", "zones")
    if grid.kind == "rectilinear":
        rows, columns = grid.axes
        labels = np.pad(labels, (0, 1), constant_values=-1)[np.ix_(rows.index, columns.index)]
        lon, lat = np.broadcast_arrays(columns.edges, np.clip(rows.edges, -90, 90)[:, None])
    else:
        lon, lat = _corners(grid)

    def in_degrees(points: np.ndarray) -> np.ndarray:
        column, row = np.rint(points).astype(int).T
        return np.column_stack([lon[row, column], lat[row, column]])

    parts: dict[int, list[Geometry]] = {}
    for part, label in shapes(np.ascontiguousarray(labels, np.int32), labels >= 0):
        parts.setdefault(int(label), []).append(shapely.geometry.shape(part))
    found = {}
    for label in sorted(parts):
        shape = shapely.multipolygons(parts[label])
        # A straight run of cells is bent on a curvilinear grid, so it needs all its corners.
        shape = shape if grid.kind == "rectilinear" else shapely.segmentize(shape, 1)
        found[label] = _within_180(shapely.transform(shape, in_degrees))
    return found
