"""Cloud-Optimized GeoTIFF: a band for each map, north up, with longitudes from -180 to 180."""

import itertools
import math
import tempfile
from collections.abc import Hashable
from typing import Any

import numpy as np
import rioxarray  # noqa: F401  (for .rio)
import xarray as xr
from rasterio import Env
from rasterio.crs import CRS
from rasterio.io import MemoryFile
from rasterio.transform import Affine

from gridrought.cube.grid import crs_name, find_lat_lon, projected_axes
from gridrought.cube.rechunking import whole_maps
from gridrought.cube.tally import count
from gridrought.errors import InputError, listed
from gridrought.io.writing import cog
from gridrought.io.writing.computing import store_chunks
from gridrought.records.colours import colours_of
from gridrought.records.flags import flags_of
from gridrought.records.timeaxis import holds_dates

MAX_BANDS = 10_000  # GDAL takes long to open more

Colours = dict[int, tuple[int, ...]]


def _map_dims(dataset: xr.Dataset) -> tuple[Hashable, Hashable]:
    crs = dataset.rio.crs
    # With a geographic CRS, y and x may be only the rows and columns of a curvilinear grid.
    if crs is not None and not crs.is_geographic and {"y", "x"} <= dataset.indexes.keys():
        return "y", "x"
    found = find_lat_lon(dataset)
    if found is None or not all(coord.name in dataset.indexes for coord in found):
        raise InputError(
            f"A GeoTIFF needs a regular grid, and the result is on {tuple(dataset.dims)}. "
            "Write .nc or .csv, or use gd.regrid first."
        )
    return found[0].name, found[1].name


def _step(axis: xr.DataArray, other: xr.DataArray) -> float:
    values = axis.values.astype(np.float64)
    if len(values) == other.size == 1:
        raise InputError(
            "A GeoTIFF states the size of its cells, which one cell alone does not show. Write "
            ".nc or .csv, or select a larger area."
        )
    if len(values) == 1:
        return abs(_step(other, axis))
    step = (values[-1] - values[0]) / (len(values) - 1)
    if not np.abs(values - values[0] - step * np.arange(len(values))).max() < abs(step) / 20:
        raise InputError(
            f"A GeoTIFF needs evenly spaced cells, and {axis.name!r} is not. Write .nc, or use "
            "gd.regrid first."
        )
    return step


def _is_even(values: np.ndarray) -> bool:
    gaps = np.diff(np.sort(values))
    return not len(gaps) or np.ptp(gaps) < gaps.min() / 10


def _columns(x: xr.DataArray, is_degrees: bool) -> tuple[np.ndarray, xr.DataArray]:
    """The columns from west to east, and their coordinates. A grid across 180 runs on past it."""
    values = x.values.astype(np.float64)
    if is_degrees:
        even = list(filter(_is_even, [(values + 180) % 360 - 180, values % 360]))
        # Two columns are even in either convention, but neighbours in only one.
        values = min(even, key=lambda lon: round(np.ptp(lon), 3), default=values)
    order = np.argsort(values)
    return order, xr.DataArray(values[order], name=x.name)


def _date(stamp: object) -> str:
    return str(stamp).replace(" ", "T")[:19].removesuffix("T00:00:00")


def _labels(array: xr.DataArray, dims: list[Hashable], is_named: bool) -> list[str]:
    """A lone time axis gives plain dates, from which `open_product` reads it back."""
    along = []
    for dim in dims:
        if holds_dates(array[dim].variable):
            along.append(list(map(_date, array[dim].values)))
            continue
        texts = [f"{dim}={label}" for label in array[dim].values]
        for key, own in array.coords.variables.items():  # as a forecast's leads have
            if own.dims == (dim,) and holds_dates(own):
                texts = [f"{a} {key}={_date(b)}" for a, b in zip(texts, own.values, strict=True)]
        along.append(texts)
    name = [str(array.name)] if is_named or not dims else []
    return [" ".join([*name, *parts]) for parts in itertools.product(*along)]


def _maps(dataset: xr.Dataset, y: Hashable, x: Hashable) -> xr.Dataset:
    """The index alone if it comes with its parameters, else every variable that is a map."""
    names = [name for name, array in dataset.items() if {y, x} <= set(array.dims)]
    if dataset.attrs.get("index") in names and "status" in names:
        names = [dataset.attrs["index"]]
    else:
        links = {variable.encoding.get("bounds") for variable in dataset.variables.values()}
        left_out = [name for name in dataset if name not in {*names, *links, crs_name(dataset)}]
        count(
            len(left_out), f"Variables that are not maps were left out ({listed(left_out)}): {{n}}."
        )
    others = [name for name in names if dataset[name].dtype.kind not in "fiub"]
    if others or not names:
        raise InputError(
            f"A GeoTIFF holds maps of numbers, and {others or list(dataset)} are not. "
            "Leave them out, or write .nc."
        )
    bands = sum(dataset[name].size for name in names) // (dataset.sizes[y] * dataset.sizes[x] or 1)
    if not 0 < bands <= MAX_BANDS:
        raise InputError(
            f"The result has {bands} maps, and a GeoTIFF takes 1 to {MAX_BANDS}. "
            "Select a period, or write .nc or .zarr."
        )
    return dataset[names]


def _tags(attrs: dict[Hashable, Any]) -> dict[str, str]:
    skipped = ("_FillValue", "Conventions", "ns", "bidx")
    plain = {key: value for key, value in attrs.items() if key not in skipped}
    return {str(key): " ".join(map(str, np.ravel(value))) for key, value in plain.items()}


def _classes_as_bytes(maps: xr.Dataset) -> tuple[xr.Dataset, Colours]:
    """Drought classes numbered in order from 1, with 0 for none; and their colours."""
    classes, *others = maps.values()
    flags = flags_of(classes)
    if others or "class_scheme" not in classes.attrs or not flags:
        return maps, {}
    numbers = sum((classes == code) * np.uint8(n) for n, code in enumerate(flags, 1))
    attrs: dict = {f"CLASS_{n}": name.replace("_", " ") for n, name in enumerate(flags.values(), 1)}
    attrs |= classes.attrs | {"flag_values": np.arange(1, len(flags) + 1), "_FillValue": 0}
    numbers = classes.copy(data=numbers.data.astype(np.uint8)).assign_attrs(attrs)  # type: ignore[union-attr]
    colours = {n: (*bytes.fromhex(c[1:]), 255) for n, c in enumerate(colours_of(classes), 1)}
    return maps.assign({classes.name: numbers}), {0: (0, 0, 0, 0)} | colours


def _storage(maps: xr.Dataset) -> dict[str, Any]:
    if all("CLASS_1" in array.attrs for array in maps.values()):
        return {"dtype": "uint8", "nodata": 0}
    dtypes = [array.dtype for array in maps.values()]
    dtype = np.result_type(np.int8, *dtypes)
    if dtype.kind != "f":
        fills = {array.attrs.get("_FillValue") for array in maps.values()}
        if len(fills) == 1:  # older GDAL reads int8 as unsigned
            return {"dtype": np.promote_types(dtype, np.int16), "nodata": fills.pop()}
    return {"dtype": np.result_type(np.float32, *dtypes), "nodata": np.nan}


def _placing(
    dataset: xr.Dataset, y: Hashable, x: Hashable, crs: CRS | None
) -> tuple[Affine, np.ndarray, np.ndarray]:
    """Where the raster lies, and the order of the rows and columns in it."""
    rows = np.argsort(-dataset[y].values.astype(np.float64))
    columns, east = _columns(dataset[x], crs is None or crs.is_geographic)
    width, height = _step(east, dataset[y]), abs(_step(dataset[y][rows], east))
    west, north = float(east[0]) - width / 2, float(dataset[y].max()) + height / 2
    projected = projected_axes(dataset)
    to_crs = projected[3] if projected else 1  # x and y may be in km
    return Affine(*np.multiply([width, 0, west, 0, -height, north], to_crs)), rows, columns


def _description(maps: xr.Dataset, colours: Colours, side: int, **profile: Any) -> cog.Tags:
    """The tags that GDAL gives such a raster. Each variable has its map as its last dimensions."""
    is_lone = len(maps) == 1
    bands = [
        (label, array.attrs)
        for array in maps.values()
        for label in _labels(array, list(array.dims[:-2]), not is_lone)
    ]
    profile |= {"count": len(bands), "height": 1, "width": 1, "sparse_ok": True}
    profile |= {"tiled": True, "blockxsize": side, "blockysize": side, "interleave": "band"}
    profile |= {"compress": "deflate", "bigtiff": "no", "endianness": "little"}
    profile["predictor"] = 3 if np.dtype(profile["dtype"]).kind == "f" else 1
    with Env(GDAL_PAM_ENABLED=False), MemoryFile() as memory:
        with memory.open(driver="GTiff", **profile) as raster:
            raster.update_tags(**_tags(maps.attrs | (bands[0][1] if is_lone else {})))
            if colours and len(bands) == 1:  # the format allows no more
                raster.write_colormap(1, colours)
            raster.scales = [attrs.get("scale_factor", 1) for _, attrs in bands]
            raster.offsets = [attrs.get("add_offset", 0) for _, attrs in bands]
            for number, (label, attrs) in enumerate(bands, 1):
                raster.set_band_description(number, label)
                raster.set_band_unit(number, str(attrs.get("units", "")))
                if not is_lone:
                    raster.update_tags(number, **_tags(attrs))
        return cog.read_tags(memory.read())


def _stored(variable: xr.Variable, dtype: np.dtype, nodata: float) -> xr.Variable:
    if (fill := variable.attrs.get("_FillValue")) is not None and nodata != fill:
        variable = variable.where(variable != fill)
    variable = variable.astype(dtype, copy=False)
    return xr.Variable(variable.dims, whole_maps(variable.data)) if variable.chunks else variable


def write_geotiff(dataset: xr.Dataset, path: str, work: str) -> None:
    """`work` is a folder with room for a second copy of the file."""
    (y, x), crs = _map_dims(dataset), dataset.rio.crs
    maps, colours = _classes_as_bytes(_maps(dataset, y, x))
    maps = maps.transpose(..., y, x)
    transform, rows, columns = _placing(dataset, y, x, crs)
    storage, side = _storage(maps), cog.tile_side(len(rows), len(columns))
    tags = _description(maps, colours, side, crs=crs, transform=transform, **storage)
    variables = {str(name): _stored(array.variable, **storage) for name, array in maps.items()}
    bands, first = {}, 0
    for name, variable in variables.items():
        bands[name] = first + np.arange(math.prod(variable.shape[:-2])).reshape(variable.shape[:-2])
        first += bands[name].size
    shapes = {name: (1,) * (v.ndim - 2) + v.shape[-2:] for name, v in variables.items()}
    are_classes = any(a.dtype.kind != "f" or "flag_values" in a.attrs for a in maps.values())
    with tempfile.TemporaryFile(dir=work) as scratch, open(path, "wb") as file:
        sink = cog.MapSink(rows, columns, are_classes, bands, scratch)
        store_chunks(sink, variables, shapes)
        sink.assemble(tags, file)
