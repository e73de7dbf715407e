"""Move a cube to another grid."""

import functools
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from gridrought.cube.axes import CELL_TOLERANCE, Axis
from gridrought.cube.grid import EARTH_RADIUS_KM, Grid, SameKind, crs_name, degrees_of, grid_of
from gridrought.errors import InputError, OptionError, choose
from gridrought.records.inputs import public
from gridrought.records.units import find_conversion
from gridrought.spatial.locate import bilinear_weights, containing_cell, nearest_weights
from gridrought.spatial.remap import NewCells, Weights, is_class, remap

if TYPE_CHECKING:
    from scipy.sparse import csr_array

METHODS = ("auto", "conservative", "bilinear", "nearest")
MAX_CELLS = 200_000_000  # a global grid of 0.02 degrees has 162 million
_SAMPLES_ACROSS_A_CELL = 6
_SAMPLES_AT_ONCE = 2**20


@public("data")
def regrid(
    data: SameKind,
    grid: xr.DataArray | xr.Dataset | float,
    *,
    method: str = "auto",
    min_coverage: float = 0.0,
) -> SameKind:
    """Put `data` on the grid of another cube, or on a regular grid of `grid` degrees.

    Missing cells, such as the sea, are left out of every mean, so a coast keeps the values of its
    land. Longitudes may run from 0 or from -180 on either side.

    Parameters
    ----------
    data : DataArray or Dataset
        Any variables on a grid.
    grid : DataArray, Dataset or float
        Anything on the new grid, or the size of its cells in degrees.
    method : str
        "conservative" (area-weighted mean), "bilinear" or "nearest". "auto" decides for each
        variable: nearest for classes and other integers; conservative for rain and evaporation,
        and whenever the new cells are larger; else bilinear.
    min_coverage : float
        A new cell is missing unless this share of its weight lies on cells with values.

    Returns
    -------
    DataArray or Dataset
        The data on the new grid, and lazy if the data is.

    Examples
    --------
    >>> import gridrought as gd, xarray as xr
    >>> coords = {"lat": [-0.5, 0.5], "lon": [0.5, 1.5]}
    >>> rain = xr.DataArray([[10.0, 20.0], [30.0, float("nan")]], coords, name="pr")
    >>> gd.regrid(rain, xr.Dataset(coords={"lat": [0, 2], "lon": [1, 3]})).values.round(1)
    array([[20., nan],
           [nan, nan]])
    """
    choose("method", method, METHODS)
    source = grid_of(data)
    like = grid if isinstance(grid, xr.DataArray | xr.Dataset) else _regular(data, source, grid)
    new = grid_of(like)
    if new.kind == "points":
        raise InputError("The new grid is a set of points. Use gd.at_stations for those.")

    @functools.cache
    def weights(name: str) -> Weights:
        if name == "conservative":
            matrix = overlap_weights(source, new)
        else:
            build = bilinear_weights if name == "bilinear" else nearest_weights
            matrix = build(source, new.lat, new.lon)
        if not matrix.nnz:
            raise InputError(
                f"The data ({source.extent()}) and the new grid ({new.extent()}) do not overlap."
            )
        return Weights(matrix, name == "nearest", min_coverage)

    def method_for(array: xr.DataArray) -> str:
        return _suited(array, source, new) if method == "auto" else method

    crs = crs_name(like)
    coords = new.coords | ({crs: like[crs].variable} if crs else {})
    target = NewCells(new.dims, new.shape, coords)
    result = remap(data, source, target, lambda array: weights(method_for(array)))
    if isinstance(result, xr.DataArray):
        return result.assign_attrs(regrid_method=method_for(data))
    for name, array in result.data_vars.items():
        if set(new.dims) <= set(array.dims):
            array.attrs["regrid_method"] = method_for(data[name])
    return result


def _suited(array: xr.DataArray, source: Grid, new: Grid) -> str:
    is_water = find_conversion(str(array.attrs.get("units")), "pr") is not None
    if is_water or array.name in ("pr", "pet"):
        return "conservative"
    if is_class(array):
        return "nearest"
    return "conservative" if cell_size(new) > 1.05 * cell_size(source) else "bilinear"


def cell_size(grid: Grid) -> float:
    """The size of a usual cell, in degrees."""
    if grid.kind == "rectilinear":
        return float(np.sqrt(np.prod([np.median(np.diff(axis.edges)) for axis in grid.axes])))
    on_equator = grid.areas() / np.cos(np.radians(grid.lat))
    return float(np.degrees(np.sqrt(np.median(on_equator)) / EARTH_RADIUS_KM))


def _regular(data: xr.DataArray | xr.Dataset, source: Grid, step: object) -> xr.Dataset:
    """A grid that covers `source`, with its edges on multiples of `step`."""
    if not isinstance(step, int | float | np.number) or not 0 < step <= 90:
        raise OptionError(f"grid={step!r} is neither a cube nor a cell size of 0 to 90 degrees.")
    if source.kind == "rectilinear":
        lat, lon = (axis.edges for axis in source.axes)
    else:
        middle = source.lon.flat[source.size // 2]
        lat, lon = source.lat, middle + (source.lon - middle + 180) % 360 - 180
    if np.ptp(lon) > 360 - step:
        lon = np.array([0, 360] if source.lon.max() > 180 else [-180, 180])
    spans = [
        (np.floor(c.min() / step + CELL_TOLERANCE), np.ceil(c.max() / step - CELL_TOLERANCE))
        for c in (lat, lon)
    ]
    n_cells = np.prod(np.diff(spans))
    if n_cells > MAX_CELLS:
        raise OptionError(
            f"grid={step} makes {n_cells:.3g} cells, over the limit of {MAX_CELLS:,}."
        )
    lat, lon = (np.round((np.arange(a, max(b, a + 2)) + 0.5) * step, 10) for a, b in spans)
    coords: dict[str, object] = {
        "lat": ("lat", lat[np.abs(lat) <= 90], {"units": "degrees_north"}),
        "lon": ("lon", lon + 360 * (lon[0] < -180), {"units": "degrees_east"}),
    }
    crs = crs_name(data)
    if crs and data[crs].attrs.get("grid_mapping_name") == "latitude_longitude":
        coords[crs] = ((), 0, {k: v for k, v in data[crs].attrs.items() if k != "GeoTransform"})
    return xr.Dataset(coords=coords)


def overlap_weights(source: Grid, new: Grid) -> "csr_array":
    """The share of each new cell (a row) that each source cell (a column) covers."""
    from scipy import sparse

    if source.kind == new.kind == "rectilinear":
        rows, columns = (_overlap(*pair) for pair in zip(source.axes, new.axes, strict=True))
        return sparse.kron(rows, columns, format="csr")
    return _sampled_overlap(source, new)


def near_cells(source: Grid, other: Grid) -> dict[str, slice]:
    """The box of `source` that holds all that overlaps `other`, so that no more is read."""
    if not source.kind == other.kind == "rectilinear":
        return {}
    box = {}
    for dim, own, axis in zip(source.dims, source.axes, other.axes, strict=True):
        used = _overlap(own, axis).indices
        if not len(used):
            raise InputError(f"The grids ({source.extent()}; {other.extent()}) do not overlap.")
        box[dim] = slice(max(used.min() - 1, 0), used.max() + 2)  # a lone cell has no size
    return box


def _overlap(source: Axis, new: Axis) -> "csr_array":
    from scipy.sparse import csr_array

    edges, index = source.edges, source.index
    if source.is_longitude:  # three turns of the source cover the new axis, wherever it starts
        edges = edges + 360 * np.round((new.edges.mean() - edges.mean()) / 360)
        edges = np.maximum.accumulate(np.r_[edges - 360, edges, edges + 360])
        index = np.r_[index, -1, index, -1, index]
    cuts = np.union1d(edges, new.edges)
    middles = (cuts[1:] + cuts[:-1]) / 2
    cell = np.r_[-1, index, -1][np.searchsorted(edges, middles)]
    row = np.searchsorted(new.edges, middles) - 1
    # Rounded coordinates leave slivers, through which the land would leak into the next sea cell.
    sliver = CELL_TOLERANCE * min(np.diff(source.edges).min(), np.diff(new.edges).min())
    real = (row >= 0) & (row < len(new.centres)) & (np.diff(cuts) > sliver)
    row, cell, size = row[real], cell[real], np.diff(new.measure(cuts))[real]
    share = size / np.bincount(row, size)[row]
    entries = share[cell >= 0], (row[cell >= 0], cell[cell >= 0])
    matrix = csr_array(entries, shape=(len(new.centres), source.size))
    return matrix[new.place]


def _sampled_overlap(source: Grid, new: Grid) -> "csr_array":
    """With a curvilinear grid, overlaps are counted from points spread over each new cell."""
    from scipy import sparse

    n = int(np.ceil(_SAMPLES_ACROSS_A_CELL * max(cell_size(new) / cell_size(source), 1)))
    offsets = (np.arange(n) + 0.5) / n - 0.5
    parts = []
    step = max(_SAMPLES_AT_ONCE // n**2, 1)
    for start in range(0, new.size, step):
        targets = np.arange(start, min(start + step, new.size))
        lat, lon, weight = _spread(new, targets, offsets)
        cells = containing_cell(source, lat, lon)
        rows = np.broadcast_to(np.arange(len(targets))[:, None, None], cells.shape)
        weight = np.broadcast_to(weight, cells.shape)
        weight = weight / weight.sum(axis=(1, 2), keepdims=True)
        entries = weight[cells >= 0], (rows[cells >= 0], cells[cells >= 0])
        parts.append(sparse.csr_array(entries, shape=(len(targets), source.size)))
    return sparse.vstack(parts, format="csr")


def _spread(grid: Grid, cells: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Latitude, longitude and relative area of a lattice of points in each of `cells`."""
    at = np.unravel_index(cells, grid.shape)
    if grid.kind == "rectilinear":
        lat, lon = (
            np.interp(axis.place[i, None] + 0.5 + offsets, np.arange(len(axis.edges)), axis.edges)
            for axis, i in zip(grid.axes, at, strict=True)
        )
        return lat[:, :, None], lon[:, None, :], np.cos(np.radians(lat))[:, :, None]
    centre, down, across = (vectors[at][:, None, None] for vectors in grid.frames)
    points = centre + down * offsets[:, None, None] + across * offsets[:, None]
    return *degrees_of(points), np.ones(1)
