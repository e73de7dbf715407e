"""How much of a region is in each drought class, step by step."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from gridrought.analysis.results import record_attrs, with_provenance
from gridrought.analysis.thresholds import drought_threshold, dry_sign, known_scheme
from gridrought.cube.grid import crs_name, find_lat_lon, grid_of
from gridrought.cube.tally import tallied
from gridrought.errors import InputError, OptionError
from gridrought.indices.classes import Scheme, SchemeLike, Screen, read_scheme
from gridrought.kernels import extent
from gridrought.records.flags import flags_of
from gridrought.records.inputs import Data, public
from gridrought.records.record import Record, read_variable
from gridrought.spatial.zones import Raster, Zones, amount_weights, zone_weights

_BATCH_VALUES = 2**17


class _Measure(NamedTuple):
    """What is summed: the variable by class, that of all classes, and how they are described."""

    by_class: str
    assessed: str
    what: str
    units: str


_AREA = _Measure("area", "assessed_area", "Area", "km2")
_STATIONS = _Measure("n_stations", "n_assessed", "Stations", "1")


@dataclass(frozen=True)
class _ClassSums:
    """Sums the weights of one block of cells by zone and class."""

    scheme: Scheme
    screen: Screen
    weights: tuple[np.ndarray, np.ndarray, np.ndarray]

    @classmethod
    def of(cls, scheme: Scheme, screen: Screen, matrix: Any) -> "_ClassSums":
        parts = matrix.indptr.astype(np.uintp), matrix.indices.astype(np.uint32)
        return cls(scheme, screen, (*parts, matrix.data.astype(np.float64)))

    @tallied(is_whole=False)
    def __call__(self, values: np.ndarray, other_ndim: int) -> np.ndarray:
        others, size = values.shape[:other_ndim], math.prod(values.shape[other_ndim:])
        maps = values.reshape(math.prod(others), *values.shape[other_ndim:])
        out = np.zeros((len(maps), len(self.weights[0]) - 1, len(self.scheme.names)))
        dtype = np.float32 if values.dtype == np.float32 else np.float64
        step = max(_BATCH_VALUES // size, 1)
        for first in range(0, len(maps), step):
            batch = np.require(maps[first : first + step], dtype, ["C", "W"]).reshape(-1, size)
            batch = self.screen(batch)
            classes = (self.scheme.whole_codes(batch) + len(self.scheme.dry)).view(np.uint8)
            extent.class_areas(batch, classes, self.weights, out[first : first + step])
        return out.reshape(*others, *out.shape[1:])


def _sum_block(values: np.ndarray, summers: np.ndarray) -> np.ndarray:
    """`summers` is a block of one element: the `_ClassSums` of these cells."""
    other_ndim = values.ndim - summers.ndim
    summed = summers.item()(np.asarray(values), other_ndim)
    return np.expand_dims(summed, tuple(range(other_ndim, values.ndim)))


def _sum_lazily(values: Any, ndim: int, sums_for: Any, matrix: Any, classes: int) -> Any:
    """Each chunk sums its own cells, so nothing is rechunked."""
    import dask.array as da
    from dask.base import tokenize

    cells = np.arange(matrix.shape[1]).reshape(values.shape[-ndim:])
    summers, by_cell = np.empty(values.numblocks[-ndim:], object), matrix.tocsc()
    boxes = da.core.slices_from_chunks(values.chunks[-ndim:])
    for place, box in zip(np.ndindex(summers.shape), boxes, strict=True):
        summers[place] = sums_for(by_cell[:, cells[box].ravel()].tocsr())
    token = tokenize(sums_for, values.chunks[-ndim:], matrix.indptr, matrix.indices, matrix.data)
    axes = tuple(f"axis{axis}" for axis in range(values.ndim))
    parts = da.blockwise(
        _sum_block,
        (*axes, "zone", "class"),
        *(values, axes, da.from_array(summers, 1, name=f"weights-{token}"), axes[-ndim:]),
        new_axes={"zone": matrix.shape[0], "class": classes},
        adjust_chunks=dict.fromkeys(axes[-ndim:], 1),
        align_arrays=False,
        meta=np.empty((0,) * (values.ndim + 2)),
        token="class-areas",
    )
    return parts.sum(axis=tuple(range(values.ndim)[-ndim:]))


def _cell_weights(record: Record, zones: Zones | None, name_column: str | None) -> tuple[Any, ...]:
    """The dimensions of the places, their weights by zone, the zones' names, and whether in km2."""
    from scipy import sparse

    data = record.data
    others = [dim for dim in data.dims if dim not in (record.dim, "scale")]
    if find_lat_lon(data) is None and len(others) == 1:  # stations or districts without positions
        dims, weights, is_area = others, np.ones(data.sizes[others[0]]), False
    else:
        grid = grid_of(data)
        dims, weights = list(grid.dims), grid.weights()
        is_area = grid.kind != "points" and grid.size > 1
    if not dims:
        raise InputError("The index is a single series, which has no area. Pass a map of cells.")
    if zones is None:
        return dims, sparse.csr_array(weights.reshape(1, -1)), None, is_area
    matrix, _, names = zone_weights(zones, data, name_column=name_column)
    return dims, matrix, names, is_area


def _in_drought(scheme: Scheme) -> list[str]:
    sign = dry_sign(scheme)
    return [name for name, limit in scheme.dry.items() if sign * limit <= sign * scheme.threshold]


def _classes(
    index: xr.DataArray, scheme: SchemeLike | None, threshold: float | None
) -> tuple[Scheme, Screen, list[str]]:
    """What sorts the values into classes, what screens them, and the classes that are drought."""
    if name := index.attrs.get("class_scheme"):
        if scheme is not None or threshold is not None:
            raise OptionError(f"{index.name!r} holds classes. Drop `scheme` and `threshold`.")
        first, *others = flags = sorted(flags_of(index).items())
        limits = {text: float(code) for code, text in others}
        reach = max(abs(code) for code, _ in flags)
        ready = Scheme(name, {}, limits, np.nan, normal=first[1], reach=reach)
        droughts = (
            ["watch", "warning", "alert"] if name == "cdi" else _in_drought(read_scheme(name))
        )
        return ready, Screen.of(index, ready), droughts
    classes = known = known_scheme(index, scheme)
    level = drought_threshold(index, known, threshold)
    if classes is None or threshold is not None:
        is_high = dry_sign(known) < 0
        classes = Scheme(
            "threshold", {"drought": level}, {}, level, strict=True, dry_is_high=is_high
        )
    return classes, Screen.of(index, known), _in_drought(classes)


@public("index", each_along="variable")
def drought_area(
    index: Data,
    *,
    zones: Zones | None = None,
    name_column: str | None = None,
    weights: Raster | None = None,
    scheme: SchemeLike | None = None,
    threshold: float | None = None,
) -> xr.Dataset:
    """The area in each drought class at each step, overall or by zone.

    Parameters
    ----------
    index : DataArray or Dataset
        An index or its classes, on a grid or at stations; or any other variable with a `threshold`.
    zones : path, GeoDataFrame, dict or DataArray, optional
        Polygons (a Shapefile, GeoJSON or GeoPackage, a GeoDataFrame, or `{name: geometry}`), or a
        raster of labels on any grid (a DataArray, GeoTIFF or NetCDF). By default the whole cube,
        without a `zone` dimension. A cell on a border counts by its share inside the zone.
    name_column : str, optional
        The column that names the polygons, or the variable of a raster file. Polygons with the
        same name form one zone.
    weights : path or DataArray, optional
        People, cropland or any other amount in each cell of a raster on any grid, or at each
        station. Shares are then of that amount. Units such as "km-2" or "%" mark a density.
    threshold : float, optional
        Replaces the classes by two: "drought" beyond it, and "no_drought".

    Returns
    -------
    Dataset
        By time and zone: `share` (of the area that has a value) and `area` (km2) for each
        `drought_class`, `in_drought` (the share in the classes that count as drought) and
        `assessed_area`. Stations count equally, and give `n_stations` and `n_assessed` in place of
        areas. With `weights`, also `weight` and `assessed_weight`. It is lazy if the index is.

    Examples
    --------
    >>> import gridrought as gd, pandas as pd, xarray as xr
    >>> coords = {"time": pd.to_datetime(["2020-07"]), "lat": [-1, 1], "lon": [10, 12]}
    >>> area = gd.drought_area(xr.DataArray([[[-2.5, 0], [0, 0]]], coords), scheme="mckee")
    >>> round(area.share.sel(drought_class="extremely_dry").item(), 6)
    0.25
    """
    from scipy import sparse

    record = read_variable(index)
    record.reserve(["drought_class"] if zones is None else ["drought_class", "zone"])
    data = record.data
    classes, screen, droughts = _classes(data, scheme, threshold)
    dims, matrix, names, is_area = _cell_weights(record, zones, name_column)
    measures = [_AREA if is_area else _STATIONS]
    if weights is not None:
        amounts, _, units = amount_weights(weights, zones, data, name_column=name_column)
        matrix = sparse.vstack([matrix, amounts], format="csr")
        measures.append(_Measure("weight", "assessed_weight", "Weight", units))
    values = data.variable.transpose(..., *dims).data
    sums_for = functools.partial(_ClassSums.of, classes, screen)
    if data.chunks:
        summed = _sum_lazily(values, len(dims), sums_for, matrix, len(classes.names))
    else:
        summed = sums_for(matrix)(values, values.ndim - len(dims))
    others = [dim for dim in data.dims if dim not in dims]
    sizes, rows = {}, 1 if names is None else len(names)
    for n, (part, whole, what, units) in enumerate(measures):
        if names is None:
            amount = xr.Variable([*others, "drought_class"], summed[..., n, :])
        else:
            own = summed[..., n * rows : (n + 1) * rows, :]
            amount = xr.Variable([*others, "zone", "drought_class"], own)
        assessed = amount.sum("drought_class", skipna=False)
        sizes[part] = amount.where(assessed > 0), f"{what} in the class", units
        sizes[whole] = assessed, f"{what} with a value", units
    # Shares are of the last measure, which is the weights if there are any.
    share = amount / assessed.where(assessed > 0)
    in_drought = share[..., np.isin(classes.names, droughts)].sum("drought_class", skipna=False)
    variables = {
        "share": (share, "Share of what has a value that is in the class", "1"),
        "in_drought": (in_drought, "Share of what has a value that is in drought", "1"),
        **sizes,
    }
    kept = {k: c for k, c in data.coords.variables.items() if set(c.dims) <= set(others)}
    kept.pop(crs_name(data), None)
    kept |= {"drought_class": xr.Variable("drought_class", classes.names)}
    kept |= {} if names is None else {"zone": xr.Variable("zone", names)}
    result = xr.Dataset(
        {n: (v.dims, v.data, {"long_name": t, "units": u}) for n, (v, t, u) in variables.items()},
        kept,
    )
    attrs = record_attrs(record) | {"class_scheme": classes.name, "threshold": classes.threshold}
    return with_provenance(result, attrs, data)
