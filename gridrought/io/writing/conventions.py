"""A result as a Dataset that follows the CF conventions and that every format can hold."""

import datetime
import json
import re
import sys
from collections.abc import Collection, Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from gridrought import __version__
from gridrought.cube.grid import WGS84, find_lat_lon
from gridrought.errors import InputError
from gridrought.records.inputs import as_xarray
from gridrought.records.provenance import FITTED_THROUGH, provenance
from gridrought.records.timeaxis import holds_dates, plain_dates

Result: TypeAlias = xr.DataArray | xr.Dataset | xr.DataTree | pd.DataFrame | pd.Series
# The groups of a file by the start of their variables' paths: "" for the root, else as "a/b/".
Groups: TypeAlias = dict[str, xr.Dataset]

FORMAT_VERSION = 1
VERSION_ATTR = "gridrought_format_version"

_LATITUDE = {"standard_name": "latitude", "units": "degrees_north"}
_LONGITUDE = {"standard_name": "longitude", "units": "degrees_east"}
# Readers mask by these, and those of a packed input are in packed numbers.
_PACKED_RANGES = ("valid_range", "valid_min", "valid_max")


def plain_attribute(value: Any) -> Any:
    """An attribute as text, a number, or a row of numbers or of texts."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool_) or value is None:
        return str(value).lower()
    is_flat = not isinstance(value, list | tuple) or all(np.isscalar(v) for v in value)
    if is_flat and np.ndim(value) <= 1 and np.asarray(value).dtype.kind in "fiu":
        return value
    if isinstance(value, Mapping | list | tuple | np.ndarray):
        return json.dumps(value, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    return str(value)


def _time_encoding(variable: xr.Variable) -> dict[str, Any]:
    """Whole numbers in float64 are exact, and every tool reads them."""
    if variable.dtype.kind == "m":
        return {"units": "seconds", "dtype": "float64"}
    if variable.chunks is None and variable.size:
        dates = xr.DataArray(variable.values.ravel()).dt
        is_daily = not ((dates.hour > 0) | (dates.minute > 0) | (dates.second > 0)).any()
    else:
        is_daily = False
    return {"units": f"{'days' if is_daily else 'seconds'} since 1970-01-01", "dtype": "float64"}


def _flags_like(variable: xr.Variable) -> dict[str, np.ndarray]:
    """CF wants the codes of flags in the type in which the variable is stored."""
    stored = {"bool": "int8", "float16": "float32"}.get(variable.dtype.name, variable.dtype.name)
    found = {}
    for name in {"flag_values", "flag_masks"} & variable.attrs.keys():
        codes = np.atleast_1d(variable.attrs[name])
        if {codes.dtype.kind, variable.dtype.kind} <= set("fiub"):
            typed = codes.astype(stored)
            found[name] = typed if np.allclose(typed, codes) else codes
    return found


def _clean(variable: xr.Variable, names: Collection[Hashable], is_coord: bool) -> xr.Variable:
    """Without the encoding of the file that it came from, or links to variables that are gone."""
    attrs = {str(key): plain_attribute(value) for key, value in variable.attrs.items()}
    attrs |= _flags_like(variable)
    old, encoding = variable.encoding, {}
    attrs.pop("coordinates", None)
    for link in ("grid_mapping", "bounds"):
        if (name := attrs.pop(link, old.get(link))) in names:
            encoding[link] = name
    if "scale_factor" in old or "add_offset" in old:
        attrs = {key: value for key, value in attrs.items() if key not in _PACKED_RANGES}
    if holds_dates(variable) or variable.dtype.kind == "m":
        attrs = {key: value for key, value in attrs.items() if key not in ("units", "calendar")}
        encoding |= _time_encoding(variable)
    elif (
        variable.dtype.kind == "O" and pd.api.types.infer_dtype(variable.values.ravel()) == "string"
    ):
        variable = variable.to_base_variable().copy(data=np.where(variable.isnull(), "", variable))
    elif variable.dtype.kind in "UT":
        variable = variable.astype(object)
    elif variable.dtype.kind in "iu" and old.get("_FillValue") is not None:
        attrs.setdefault("_FillValue", old["_FillValue"])
    if is_coord and variable.chunks is None and not variable.isnull().any():
        attrs.pop("_FillValue", None)
        encoding["_FillValue"] = None
    variable = variable.copy(deep=False)
    variable.attrs, variable.encoding = attrs, encoding
    return variable


def _label_axes(dataset: xr.Dataset) -> None:
    for dim, variable in dataset.variables.items():
        if variable.dims == (dim,) and holds_dates(variable):
            variable.attrs = {"standard_name": "time", "axis": "T"} | variable.attrs
            if (bounds := variable.encoding.get("bounds")) is not None:
                dataset.variables[bounds].encoding["units"] = variable.encoding["units"]
    found = find_lat_lon(dataset)
    if found is None:
        return
    for coord, attrs in zip(found, (_LATITUDE, _LONGITUDE), strict=True):
        stored = dataset.variables.get(coord.name)  # unless it was worked out from x and y
        if stored is not None and stored.attrs.get("units") == coord.attrs.get("units"):
            stored.attrs.update(attrs)  # radians keep their own units
    mappings = [
        n for n, v in dataset.variables.items() if {"grid_mapping_name", "crs_wkt"} & {*v.attrs}
    ]
    if not mappings and "spatial_ref" not in dataset.variables:
        dataset.coords["spatial_ref"] = (), np.int32(0), WGS84
        mappings = ["spatial_ref"]
    place_dims = {*found[0].dims, *found[1].dims}
    for variable in (dataset.variables[name] for name in dataset.data_vars):
        if mappings and variable.dims and place_dims <= set(variable.dims):
            variable.encoding.setdefault("grid_mapping", mappings[0])


def _from_table(table: pd.DataFrame) -> xr.Dataset:
    """Its columns along `row`, after its index unless that only numbers the rows."""
    index = table.index
    is_numbered = index.names == [None] and (index.empty or pd.api.types.is_integer_dtype(index))
    table = table.reset_index(drop=is_numbered).rename(columns=str)
    if len(repeated := table.columns[table.columns.duplicated()]):
        raise InputError(f"The table has several columns named {repeated[0]!r}. Rename them.")
    return xr.Dataset({name: ("row", column.to_numpy()) for name, column in table.items()})


def as_dataset(result: Result) -> xr.Dataset:
    """Time bounds and a `year` axis stay as they are: a file holds what it was given."""
    if isinstance(result, xr.DataTree):
        result, *others = [n.to_dataset() for n in result.subtree if n.data_vars] or [xr.Dataset()]
        if others:
            raise InputError("This format has no groups. Write one group, or write .nc or .zarr.")
    if isinstance(result, pd.Series):
        result = as_xarray(result)
    if isinstance(result, pd.DataFrame):
        result = _from_table(result)
    if isinstance(result, xr.DataArray):
        name = "value" if result.name is None or result.name in result.coords else result.name
        result = result.to_dataset(name=name)
    if not isinstance(result, xr.Dataset):
        fix = "Pass a DataArray or Dataset, or save a trained model with gd.save_model."
        if hasattr(result, "to_dataset"):
            fix = "Pass its .to_dataset()."
        raise InputError(f"Cannot write a {type(result).__name__}. {fix}")
    stacked = [dim for dim in result.dims if getattr(result.indexes.get(dim), "nlevels", 1) > 1]
    result = plain_dates(result.reset_index(stacked) if stacked else result)
    if "pint" not in sys.modules:  # then no variable can be a quantity
        return result.copy()
    return result.assign({name: as_xarray(array).variable for name, array in result.items()})


def _check_names(dataset: xr.Dataset) -> None:
    for name in (*dataset.variables, *dataset.dims):
        if not isinstance(name, str) or not re.fullmatch(r"\w[^/\\\x00-\x1f]*(?<! )", name):
            raise InputError(
                f"{name!r} cannot name a variable in a file. Rename it to text that starts with "
                "a letter or digit and holds no slash."
            )


def check_version(dataset: xr.Dataset, label: str) -> None:
    if (version := dataset.attrs.get(VERSION_ATTR, FORMAT_VERSION)) > FORMAT_VERSION:
        raise InputError(
            f"{label} has format version {version}; this gridrought knows up to "
            f"{FORMAT_VERSION}. Upgrade it."
        )


def conform(result: Result, history: str | None = None) -> xr.Dataset:
    """`result` with CF attributes, a CRS and provenance. Its values are not touched."""
    given = as_dataset(result)
    _check_names(given)
    text = [n for n, v in given.variables.items() if v.chunks and v.dtype.kind not in "fiubMm"]
    if text:  # neither format can be laid out before it is known
        given = given.merge(given[text].compute(), compat="override", overwrite_vars=text)
    names = set(given.variables)
    cleaned = {n: _clean(v, names, n in given.coords) for n, v in given.variables.items()}
    dataset = xr.Dataset(
        {n: cleaned[n] for n in given.data_vars}, {n: cleaned[n] for n in given.coords}
    )
    _label_axes(dataset)
    labels = provenance(given, *given.data_vars.values())
    attrs = {
        str(key): plain_attribute(value)
        for key, value in given.attrs.items()
        if key != "coordinates"
    }
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    entry = f"{now}: {history or 'written'} (gridrought {__version__})"
    dataset.attrs = labels | attrs
    if FITTED_THROUGH in labels:  # the latest of any variable, whatever the Dataset said
        dataset.attrs[FITTED_THROUGH] = labels[FITTED_THROUGH]
    dataset.attrs["history"] = "\n".join(filter(None, [str(attrs.get("history", "")), entry]))
    dataset.attrs |= {"Conventions": "CF-1.10", VERSION_ATTR: FORMAT_VERSION}
    return dataset


def conform_groups(result: Result, history: str | None = None) -> Groups:
    """Each group has the coordinates that it inherits too, so that it can be opened alone."""
    if not isinstance(result, xr.DataTree):
        return {"": conform(result, history)}
    return {
        f"{path}/".removeprefix("./"): conform(node.to_dataset(), history)
        for path, node in result.subtree_with_keys
    }
