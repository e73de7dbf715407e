"""Polygons against a grid. Needs the `zones` extra."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gridrought.cube.axes import CELL_TOLERANCE, Axis
from gridrought.cube.grid import EARTH_RADIUS_KM, Grid
from gridrought.errors import InputError, choose, import_extra
from gridrought.spatial.locate import containing_cell

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LONGEST_SIDE = 0.25  # degrees: so short a side stays straight in another projection


def read(path: Path) -> pd.DataFrame:
    geopandas = import_extra("geopandas", "zones")
    try:
        return geopandas.read_file(path)
    except (RuntimeError, ValueError) as error:
        raise InputError(f"The zones file {path} cannot be read as polygons: {error}") from error


def named(zones: Any, name_column: str | None) -> pd.Series:
    """One valid geometry for each name, in degrees of longitude and latitude."""
    geopandas, shapely = import_extra("geopandas", "zones"), import_extra("shapely", "zones")
    if isinstance(zones, pd.DataFrame):
        if not isinstance(zones, geopandas.GeoDataFrame):
            raise InputError("The table of zones has no polygons. Give a GeoDataFrame.")
        zones = zones.geometry.set_axis(_names(zones, name_column))
    elif not isinstance(zones, pd.Series):
        zones = pd.Series(dict(zones) if isinstance(zones, Mapping) else {0: zones}, dtype=object)
    for name, shape in zones.items():
        kind = getattr(shape, "geom_type", type(shape).__name__)
        if kind not in ("Polygon", "MultiPolygon", "GeometryCollection"):
            raise InputError(f"Zone {name!r} is a {kind}, not a polygon. Drop it, or buffer it.")
    zones = geopandas.GeoSeries(zones)
    if zones.crs is not None and not zones.crs.equals("EPSG:4326", ignore_axis_order=True):
        zones = _unprojected(zones) if zones.crs.is_projected else zones.to_crs("EPSG:4326")
    if not len(zones) or np.abs(zones.total_bounds[[1, 3]]).max() > 90.001:
        raise InputError(
            f"The zones' bounds are {zones.total_bounds.round(1).tolist()}, not degrees. Give them "
            "their CRS (a Shapefile's .prj file, or set_crs())."
        )
    shapes = zones.to_numpy().copy()
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    series = pd.Series(shapes, zones.index, dtype=object)
    if series.index.is_unique:
        return series
    return series.groupby(level=0, sort=False, dropna=False).agg(shapely.union_all)


def _unprojected(zones: Any) -> Any:
    """Projected shapes in degrees. One that crosses 180 degrees runs on beyond it."""
    import shapely

    def eastward(points: np.ndarray) -> np.ndarray:
        return np.column_stack([points[:, 0] % 360, points[:, 1]])

    degrees = zones.to_crs("EPSG:4326")
    for number in np.flatnonzero(degrees.bounds.eval("maxx - minx") > 180):
        # Corners alone do not tell which way round the globe a side runs.
        shape = zones.iloc[[number]]
        outline = shape.segmentize(shape.length.item() / 100).to_crs("EPSG:4326").get_coordinates()
        if np.ptp(outline["x"] % 360) < 180:
            degrees.iloc[number] = shapely.transform(degrees.iloc[number], eastward)
    return degrees


def _names(table: pd.DataFrame, name_column: str | None) -> pd.Index:
    columns = [column for column in table.columns if column != table.geometry.name]
    if name_column is not None:
        return pd.Index(table[choose("name_column", name_column, columns)])
    if table.index.name is None:
        plain = [c for c in columns if table[c].map(np.isscalar).all()]  # GeoJSON may nest values
        distinct = [c for c in plain if table[c].is_unique and table[c].notna().all()]
        called_name = [c for c in distinct if str(c).lower() in ("name", "zone")]
        text = [c for c in distinct if pd.api.types.is_string_dtype(table[c])]
        if candidates := called_name + [c for c in text if "name" in str(c).lower()] + text:
            return pd.Index(table[candidates[0]])
    return table.index


def centres_inside(shapes: np.ndarray, grid: Grid) -> Iterator[np.ndarray]:
    """For each shape, the cells or stations whose centre it holds."""
    import shapely

    lat, lon = grid.flat()
    order = np.argsort(lat, kind="stable")
    lat, lon = lat[order], lon[order]
    for shape in shapes:
        west, south, east, north = shapely.bounds(shape)
        band = slice(np.searchsorted(lat, south), np.searchsorted(lat, north, side="right"))
        turned = lon[band] - 360 * np.floor((lon[band] - west) / 360)
        near = np.flatnonzero(turned <= east)
        shapely.prepare(shape)
        yield order[band][near[shapely.intersects_xy(shape, turned[near], lat[band][near])]]


def cell_areas(shapes: np.ndarray, grid: Grid) -> tuple["csr_array", np.ndarray]:
    """The km2 of each cell (a column) in each shape (a row), and each shape's whole area."""
    import shapely
    from scipy.sparse import csr_array

    weights = grid.weights().ravel()
    if grid.kind == "rectilinear":
        rows, cells, shares = _exact_shares(shapes, grid)
    else:
        held = list(centres_inside(shapes, grid))
        rows = np.repeat(np.arange(len(shapes)), [len(cells) for cells in held])
        cells, shares = np.concatenate(held), np.ones(len(rows))
    areas = shares * weights[cells]
    covered = np.bincount(rows, areas, len(shapes))
    if grid.kind == "points":
        return csr_array((areas, (rows, cells)), (len(shapes), grid.size)), covered
    flattened = shapely.transform(shapely.segmentize(shapes, _LONGEST_SIDE), _equal_area)
    sizes = shapely.area(flattened) * EARTH_RADIUS_KM**2
    if grid.kind == "curvilinear":  # a zone that holds no centre takes the cell that holds it
        small = np.flatnonzero((covered == 0) & (sizes > 0))
        lon, lat = shapely.get_coordinates(shapely.point_on_surface(shapes[small])).T
        around = containing_cell(grid, lat, lon)
        small, around = small[around >= 0], around[around >= 0]
        rows, cells, areas = np.r_[rows, small], np.r_[cells, around], np.r_[areas, sizes[small]]
    matrix = csr_array((areas, (rows, cells)), (len(shapes), grid.size))
    # A zone that the grid covers must count as whole, despite the small error of either area.
    covered = matrix.sum(axis=1)
    return matrix, np.where(covered > 0.98 * sizes, covered, sizes)


def _equal_area(lon_lat: np.ndarray) -> np.ndarray:
    lon, lat = np.radians(lon_lat).T
    return np.column_stack([lon, np.sin(lat)])


def _in_cells(axis: Axis, degrees: np.ndarray) -> np.ndarray:
    """Degrees as a count of cells from the first edge, continued beyond both ends."""
    n, edges = len(axis.centres), axis.edges
    far = 1000 / np.diff(edges)[[0, -1]]
    knots = np.r_[edges[0] - 1000, edges, edges[-1] + 1000]
    count = np.interp(degrees, knots, np.r_[-far[0], np.arange(n + 1), n + far[1]])
    # A border drawn along a cell edge must not catch a sliver of the next cell.
    return np.where(np.abs(count - np.rint(count)) < CELL_TOLERANCE / 10, np.rint(count), count)


def _exact_shares(shapes: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(shape, cell, share of the cell) wherever they overlap, worked out in rows and columns."""
    import shapely

    lat, lon = grid.axes
    west, _, east, _ = shapely.bounds(shapes).T
    if any(np.ptp(np.diff(axis.edges)) > CELL_TOLERANCE for axis in grid.axes):
        shapes = shapely.segmentize(shapes, _LONGEST_SIDE)
    numbers, copies = [], []
    for turn in (-360, 0, 360):
        reach = np.flatnonzero((east + turn > lon.edges[0]) & (west + turn < lon.edges[-1]))
        numbers.append(reach)
        copies.append(
            shapely.transform(
                shapes[reach],
                lambda x, y, turn=turn: (_in_cells(lon, x + turn), -_in_cells(lat, y)),
                interleaved=False,
            )
        )
    number, height, width = np.concatenate(numbers), len(lat.centres), len(lon.centres)
    if not number.size:
        return number, number, np.ones(0)
    cells, shares = _coverage(np.concatenate(copies), height, width)
    number = np.repeat(number, [len(own) for own in cells])
    row, column = np.divmod(np.concatenate(cells).astype(int), width)
    row, column = lat.index[row], lon.index[column]
    stored = (row >= 0) & (column >= 0)
    return number[stored], (row * grid.shape[1] + column)[stored], np.concatenate(shares)[stored]


def _coverage(shapes: np.ndarray, height: int, width: int) -> tuple[list[Any], list[Any]]:
    """For each shape, the unit cells that it touches and its share of each."""
    exactextract = import_extra("exactextract", "zones")
    from exactextract.feature import FeatureSource, JSONFeature
    from exactextract.raster import NumPyRasterSource

    class Binary(JSONFeature):  # faster than the library's own route through GeoJSON
        def geometry(self) -> bytes:
            return self.feature["wkb"]

    class Shapes(FeatureSource):
        def count(self) -> int:
            return len(shapes)

        def __iter__(self) -> Iterator[Any]:
            return (Binary({"wkb": shape.wkb, "properties": {}}) for shape in shapes)

        def srs_wkt(self) -> None:  # exactextract asks for the CRS
            return None

    blank = NumPyRasterSource(np.broadcast_to(np.int8(0), (height, width)), 0, -height, width, 0)
    found = exactextract.exact_extract(blank, Shapes(), ["cell_id", "coverage"], output="pandas")
    return found["cell_id"].tolist(), found["coverage"].tolist()
