"""GeoTIFF files: a variable for each set of bands that share a name."""

import contextlib
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gridrought.errors import InputError
from gridrought.io.products.cells import CRS_NAME
from gridrought.io.products.header import Header, StoredVariable
from gridrought.io.products.labels import LONE_YEAR, Label, dates_of, read_label, read_labels
from gridrought.io.products.sources import Source
from gridrought.records.missing import OWN_CODES

if TYPE_CHECKING:
    import rasterio

_NUMERIC_TAGS = ("_FillValue", "missing_value", "valid_min", "valid_max", "valid_range", OWN_CODES)
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")


@contextlib.contextmanager
def _opened(source: Source) -> Iterator["rasterio.DatasetReader"]:
    """GDAL would list the folder for every file in it. It still finds their side files."""
    import rasterio

    with (
        rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"),
        rasterio.open(source.local_path(), driver="GTiff", sharing=False) as file,
    ):
        yield file


@dataclass(frozen=True)
class GeoTiffArray:
    """Keeps no file open, since a stack can have more files than a process may hold."""

    source: Source
    bands: range | tuple[int, ...]
    has_mask: bool  # which marks missing cells, in place of a value for them

    def read(self, slices: tuple[slice, ...]) -> np.ndarray:
        bands, rows, columns = slices
        window = (rows.start, rows.stop), (columns.start, columns.stop)
        with _opened(self.source) as file:
            values = file.read(list(self.bands[bands]), window=window)
            if not self.has_mask:
                return values
            return np.where(file.read_masks(1, window=window), values, np.nan)


@functools.lru_cache(maxsize=8)
def _crs_attrs(wkt: str) -> dict[str, Any]:
    import pyproj

    return pyproj.CRS.from_wkt(wkt).to_cf() | {"crs_wkt": wkt, "spatial_ref": wkt}


def _grid(file: "rasterio.DatasetReader", source: Source) -> dict[str, StoredVariable]:
    """The coordinates of rows and columns, and the CRS."""
    transform = file.transform
    if file.crs is None or transform.b or transform.d:
        raise InputError(f"{source} has no CRS, or a rotated grid. Warp it with gdalwarp.")
    y, x = ("lat", "lon") if file.crs.is_geographic else ("y", "x")
    rows, columns = np.arange(file.height) + 0.5, np.arange(file.width) + 0.5
    return {
        y: StoredVariable.coordinate((y,), transform.f + transform.e * rows),
        x: StoredVariable.coordinate((x,), transform.c + transform.a * columns),
        CRS_NAME: StoredVariable.coordinate((), 0, **_crs_attrs(file.crs.to_wkt())),
    }


def _numbers(tag: str) -> np.ndarray:
    return np.array([float(n[0]) if n[1] or n[2] else int(n[0]) for n in _NUMBER.finditer(tag)])


def _netcdf_time(tags: dict[str, str], bands: list[dict[str, str]]) -> dict[str, StoredVariable]:
    """GDAL keeps the time of a NetCDF file in a tag of each band, and its units in the file's."""
    for key, units in tags.items():
        dim = key.removesuffix("#units")
        if " since " in units and all(f"NETCDF_DIM_{dim}" in band for band in bands):
            values = [float(band[f"NETCDF_DIM_{dim}"]) for band in bands]
            attrs = {"units": units, "calendar": tags.get(f"{dim}#calendar", "standard")}
            return {"time": StoredVariable.coordinate(("band",), values, **attrs)}
    return {}


def geotiff_headers(source: Source) -> list[Header]:
    """A lone variable is named after the file, without its date. Several are after their bands."""
    from rasterio.enums import MaskFlags

    with _opened(source) as file:
        grid, tags = _grid(file, source), file.tags()
        has_mask = MaskFlags.per_dataset in file.mask_flag_enums[0]
        band_tags = [file.tags(number) for number in file.indexes]
        labels = read_labels([text or "" for text in file.descriptions])
        packings = list(zip(file.scales, file.offsets, file.units, strict=True))
        shape, dtype, chunks, nodata = file.shape, file.dtypes[0], file.block_shapes[0], file.nodata
    attrs = {k.removeprefix("NC_GLOBAL#"): v for k, v in tags.items()}
    attrs = {key: value for key, value in attrs.items() if "#" not in key}
    of_file = read_label(os.path.splitext(source.name)[0])
    file_name = LONE_YEAR.sub("", of_file.name).strip("-_. ") or "band"
    if of_file.day is None and all(label.day is None for label in labels):
        file_name = re.sub(r"[-_ ]\d+$", "", file_name)  # one of a numbered series of files
    if len(labels) == 1 and labels[0].day is None:
        labels = [Label(labels[0].name, of_file.day, of_file.step_days)]
    is_dated = all(label.day is not None for label in labels)
    groups = defaultdict(list)
    for at, label in enumerate(labels):
        # Dated bands may each be packed in their own way, as the files of a record may.
        groups[label.name, packings[at] if is_dated else None].append(at)
    is_lone = len({name for name, _ in groups}) == 1
    headers = []
    for (label_name, _), bands in groups.items():
        if len({packings[at] for at in bands}) > 1:
            raise InputError(f"{source} packs each band differently. Run gdal_translate -unscale.")
        own: dict[str, Any] = {**attrs, **band_tags[bands[0]], "origname": label_name}
        own |= {key: _numbers(own[key]) for key in _NUMERIC_TAGS if key in own}
        own["scale_factor"], own["add_offset"], units = packings[bands[0]]
        own |= {k: v for k, v in {"units": units, "_FillValue": nodata}.items() if v is not None}
        own.pop("grid_mapping", None)
        numbers = range(1, len(labels) + 1) if len(groups) == 1 else tuple(at + 1 for at in bands)
        stored = StoredVariable(("band", *list(grid)[:2]), (len(bands), *shape), dtype, own)
        stored.array, stored.chunks = GeoTiffArray(source, numbers, has_mask), (1, *chunks)
        name = own.get("NETCDF_VARNAME", file_name) if is_lone else label_name or file_name
        coords = grid | _netcdf_time(tags, [band_tags[at] for at in bands])
        header = Header(str(source), source.name, "geotiff", source, attrs, coords, {name: stored})
        header.dates = dates_of([labels[at] for at in bands], "band")
        if labels[0].number is not None:
            counted = np.array([label.number for label in labels])
            header.layers = counted[bands] - counted.min()
        headers.append(header)
    return headers
