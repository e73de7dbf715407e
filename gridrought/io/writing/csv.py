"""Write a Dataset as a tidy CSV table, a block at a time."""

import math
import os
import re
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from pyarrow import csv

from gridrought.cube.budget import largest_block
from gridrought.cube.grid import find_lat_lon
from gridrought.errors import OutputError, listed, warn
from gridrought.records.variables import VARIABLES

MAX_ROWS = 200_000_000
_ROWS_AT_ONCE = 2**16
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def _in_one_pass(data: xr.Dataset, scratch: str | None) -> AbstractContextManager[xr.Dataset]:
    """Rows go by date, and each slab of dates would compute every cell's whole series again."""
    if scratch is None or not any(array.chunks for array in data.values()):
        return nullcontext(data)
    from gridrought.io.writing.netcdf import computed

    return computed(data, scratch)


def write_csv(
    dataset: xr.Dataset | xr.DataArray, path: str | os.PathLike[str], scratch: str | None = None
) -> None:
    """One row for each combination of coordinates, and a column for each variable and scale.

    Rows of a grid in which every variable is missing, such as the sea, are left out. Classes are
    written by name, and text that a spreadsheet would run as a formula gets a leading quote.
    """
    if isinstance(dataset, xr.DataArray):
        dataset = dataset.to_dataset(name=dataset.name or "value")
    data, dims = _tabular(dataset)
    n_rows = math.prod(data.sizes[dim] for dim in dims)
    if n_rows > MAX_ROWS:
        raise OutputError(
            f"As CSV, this result has {n_rows:,} rows, over the limit of {MAX_ROWS:,}. Write .nc "
            "or .zarr, or first reduce it with gd.zonal_mean or gd.at_stations."
        )
    places = find_lat_lon(data)
    is_grid = places is not None and len({*places[0].dims, *places[1].dims}) == 2
    names = [*dims, *(name for name in data.coords if name not in dims)]
    # Lazy numbers and dates, such as the places of events, come with their block, as do positions.
    labels = {
        name: None if _comes_with_block(data, name, dims) else _column(data[name].variable)
        for name in names
    }
    header = [_header(name, data) for name in [*names, *data.data_vars]]
    with _in_one_pass(data, scratch) as data, open(path, "wb") as file:
        # The mark makes Excel read the names of stations as UTF-8.
        texts = [pa.array(header), *(column for column in labels.values() if column is not None)]
        needs_mark = not all(map(_is_ascii, texts))
        file.write(
            (",".join(map(_quoted, header)) + "\n").encode("utf-8-sig" if needs_mark else "utf-8")
        )
        if not n_rows:
            return
        for start, block in _blocks(data, dims):
            for table in _tables(data, block, start, dims, labels, is_grid):
                csv.write_csv(table, file, csv.WriteOptions(include_header=False, batch_size=2**14))
            del block  # before the next is computed
            pa.default_memory_pool().release_unused()


def _comes_with_block(data: xr.Dataset, name: Hashable, dims: list[Hashable]) -> bool:
    if (label := data.variables.get(name)) is None:
        return True
    return label.chunks is not None and label.dims == tuple(dims) and label.dtype.kind in "fiuM"


def _tabular(dataset: xr.Dataset) -> tuple[xr.Dataset, list[Hashable]]:
    """What fits one table, with scales as columns; and the dimensions of its rows, time first."""
    variables = {
        name: array
        for name, array in dataset.data_vars.items()
        if "grid_mapping_name" not in array.attrs
    }
    if not variables:
        raise OutputError("The result has no variables to write.")
    main = max(variables.values(), key=lambda array: ("time" in array.dims, array.ndim, array.size))
    main = variables.get(dataset.attrs.get("main_variable"), main)  # of a result with many tables
    others = [name for name, array in variables.items() if not set(array.dims) <= set(main.dims)]
    if others:
        warn(f"A CSV file holds one table, so it leaves out {listed(others)}. Use .nc to keep all.")
    columns = {}
    for array in (array for name, array in variables.items() if name not in others):
        for title, variable in _titled_columns(array):
            if title in columns:
                raise OutputError(f"Two columns would be named {title!r}. Rename one variable.")
            columns[title] = variable
    dims = sorted((dim for dim in main.dims if dim != "scale"), key=lambda dim: dim != "time")
    coords = {
        name: coordinate.variable
        for name, coordinate in dataset.coords.items()
        if set(coordinate.dims) <= set(dims)
        and (coordinate.dims or name in ("time", "station", "zone", "lat", "lon"))
    }
    return xr.Dataset(columns, coords), dims


def _titled_columns(array: xr.DataArray) -> list[tuple[str, xr.Variable]]:
    """A table has no attributes to say which variable was standardized, so its column does."""
    title = str(array.name)
    if title == "standardize" and "inputs" in array.attrs:
        title = f"{array.attrs['inputs'].partition(' (')[0]}_index"
    if "scale" not in array.dims:
        return [(title, array.variable)]
    scales = enumerate(array["scale"].values)
    return [(f"{title}_{scale}", array.variable.isel(scale=at)) for at, scale in scales]


def _header(name: Hashable, data: xr.Dataset) -> str:
    units = data[name].attrs.get("units", "1") if name in VARIABLES else "1"
    return _without_formula(str(name) if units == "1" else f"{name} [{units}]")


def _without_formula(text: str) -> str:
    return "'" + text if _FORMULA.match(text.lstrip(" ")) else text


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\r\n\t]', text) else text


def _is_ascii(column: pa.Array) -> bool:
    return not pa.types.is_string(column.type) or all(map(str.isascii, column.drop_null().tolist()))


def _column(variable: xr.Variable) -> pa.Array:
    """The values in the order of `ravel`, as they are to be written."""
    values, attrs = np.asarray(variable.values).ravel(), variable.attrs
    meanings = str(attrs.get("flag_meanings", "")).split()
    if meanings and len(meanings) == np.size(attrs.get("flag_values", [])):
        return _class_names(
            values,
            dict(zip(np.ravel(attrs["flag_values"]), meanings, strict=True)),
            attrs.get("_FillValue"),
        )
    if values.dtype.kind == "M":
        days = values.astype("M8[D]")
        is_daily = np.array_equal(days, values, equal_nan=True)
        return pa.array(days if is_daily else values.astype("M8[s]"), from_pandas=True)
    if values.dtype.kind == "m":
        return pa.array(values / np.timedelta64(1, "D"), from_pandas=True)
    if values.dtype.kind in "biuf":
        has_fill = values.dtype.kind in "iu" and "_FillValue" in attrs
        is_fill = values == attrs["_FillValue"] if has_fill else None
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        return pa.array(values, mask=is_fill, from_pandas=True)
    return pa.array([_text(value) for value in values.tolist()], pa.string())


def _class_names(codes: np.ndarray, names: dict[Any, str], fill: Any) -> pa.Array:
    """A code without a name, such as a mean of two classes, is written as its number."""
    position = np.full(codes.shape, -1)
    for i, code in enumerate(names):
        position[codes == code] = i
    is_other = (position < 0) & (codes == codes) & (codes != fill)
    others, place = np.unique(codes[is_other], return_inverse=True)
    position[is_other] = len(names) + place
    texts = [
        *map(_without_formula, names.values()),
        *(str(code).removesuffix(".0") for code in others),
    ]
    return pa.array(texts).take(pa.array(position, mask=position < 0))


def _text(value: Any) -> str | None:
    if value is None or value is pd.NA or value != value:
        return None
    if hasattr(value, "calendar"):
        return str(value).removesuffix(" 00:00:00")
    return _without_formula(
        value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    )


def _blocks(data: xr.Dataset, dims: list[Hashable]) -> Iterator[tuple[int, xr.Dataset]]:
    """Computed slices along the first dimension, each with the position at which it starts."""
    if not dims:
        yield 0, data.compute()
        return
    length = data.sizes[dims[0]]
    step = max(int(largest_block(data.nbytes) / 2 * length / max(data.nbytes, 1)), 1)
    for start in range(0, length, step):
        yield start, data.isel({dims[0]: slice(start, start + step)}).compute()


def _tables(
    data: xr.Dataset,
    block: xr.Dataset,
    offset: int,
    dims: list[Hashable],
    labels: dict[Hashable, pa.Array | None],
    is_grid: bool,
) -> Iterator[pa.Table]:
    sizes = {dim: block.sizes[dim] for dim in dims}
    shape = tuple(sizes.values()) or (1,)
    variables = [
        array.variable.set_dims(sizes).stack(row=dims) if dims else array.variable.set_dims("row")
        for array in block.data_vars.values()
    ]
    for start in range(0, math.prod(shape), _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, math.prod(shape)))
        values = [_column(variable[start : start + _ROWS_AT_ONCE]) for variable in variables]
        if is_grid:
            # Counts and flags have a value at sea too, so measured variables decide.
            measured = [c for c, v in zip(values, variables, strict=True) if v.dtype.kind == "f"]
            known = [c.is_valid().to_numpy(zero_copy_only=False) for c in measured or values]
            keep = np.any(known, axis=0)
            rows, values = rows[keep], [column.filter(keep) for column in values]
        first, *rest = np.unravel_index(rows, shape)
        index = dict(zip(dims, [first + offset, *rest], strict=False))
        columns = []
        for name, column in labels.items():
            if (own := data.variables.get(name)) is None:  # a dimension without labels
                columns.append(pa.array(index[name]))
                continue
            if column is None:
                columns.append(_column(block[name].variable.stack(row=dims)[rows]))
                continue
            at = (
                np.ravel_multi_index([index[dim] for dim in own.dims], own.shape)
                if own.dims
                else 0 * rows
            )
            columns.append(column.take(at))
        yield pa.table([*columns, *values], [str(i) for i in range(len(columns) + len(values))])
