"""Stations in NetCDF: (time, station) arrays, or CF's ragged and incomplete time series."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.grid import find_lat_lon
from gridrought.errors import InputError, UnitsError, advice, listed
from gridrought.io.tables.arrays import Contents, Readings, blank, flagged_cells
from gridrought.io.tables.names import column_for
from gridrought.io.tables.numbers import to_number
from gridrought.io.tables.options import TableOptions, tell
from gridrought.io.tables.places import as_labelled
from gridrought.io.tables.quantities import WITH_TRACES, Quantity, quantity_of
from gridrought.records.cell_methods import contradiction
from gridrought.records.inputs import as_xarray
from gridrought.records.missing import (
    TOLERANCE,
    codes_of,
    count_codes,
    declared_codes,
    find_codes,
    find_levels,
    possible_levels,
)
from gridrought.records.provenance import FITTED_THROUGH
from gridrought.records.quality import quality_of, without_flagged
from gridrought.records.timeaxis import plain_dates, read_time, time_dim
from gridrought.records.variables import VARIABLES

_STANDARD_NAMES = {v.standard_name: k for k, v in reversed(VARIABLES.items()) if v.standard_name}
_STANDARD_NAMES |= dict.fromkeys(["precipitation_amount", "precipitation_flux"], "pr")
_KEPT_ATTRS = ("height", "synthetic", FITTED_THROUGH)


def netcdf_contents(data: xr.Dataset, source: str, options: TableOptions) -> Contents:
    """What a station Dataset holds, and what it says of its stations."""
    data = _rectangular(plain_dates(as_xarray(data)), source)
    time = time_dim(data)
    series = {
        str(name): array
        for name, array in data.data_vars.items()
        if time in array.dims and array.dtype.kind in "iuf"
        if not str(name).endswith(("bnds", "bounds"))
    }
    dims = {dim for array in series.values() for dim in array.dims if dim != time}
    dims = {dim for dim in dims if data.sizes[dim] > 1} or set(sorted(dims, key=str)[-1:])
    if len(dims) > 1:
        raise InputError(
            f"{source} varies along {listed(sorted(map(str, dims)))}, not along one dimension of "
            "stations. Read a grid with gd.open_product, and sample it with gd.at_stations."
        )
    dim = dims.pop() if dims else None
    given = {role: name for role, name in options.columns.items() if name in data.variables}
    stations = _station_names(data, dim, source, given)
    readings, account = [], dict.fromkeys(series, "not asked for")
    account |= {given[role]: role for role in ("station", "lat", "lon", "orog") if role in given}
    for name in options.skip_columns:
        if series.pop(name, None) is not None:
            account[name] = "skipped"
    for name, quantity in _quantities(series, options, source).items():
        if series[name].size != data.sizes[time] * len(stations):
            account[name] = "left out: not for each station"
            tell(1, f"{name} was left out, since it has no value for each station.")
            continue
        array, axis = read_time(series[name].transpose(time, ...))
        if not options.units.keys() & {quantity.name, "*"}:
            _refuse_contradicted_units(array, quantity.name, axis.spacing, source)
        flags, flagged = quality_of(array), None
        if flags is not None and not options.keep_faulty:
            codes = flags.values.reshape(-1, len(stations))
            array = without_flagged(array)
            flagged = flagged_cells(axis.stamps[:, None], np.array(stations, object), codes)
        values = _without_codes(array, quantity.name, options)
        own = Readings(quantity, axis.stamps, stations, values, source, is_clean=True)
        attrs = {key: array.attrs[key] for key in _KEPT_ATTRS if key in array.attrs}
        readings.append(replace(own, flagged=flagged, attrs=attrs))
        account[name] = quantity.name
    return Contents(readings, _places(data, stations, given), account)


def _refuse_contradicted_units(array: xr.DataArray, name: str, days: float, source: str) -> None:
    if name in VARIABLES and (text := contradiction(array.attrs, name, days)):
        raise UnitsError(f"{array.name} in {source} {text}")


def _without_codes(array: xr.DataArray, name: str, options: TableOptions) -> np.ndarray:
    """Its values as (time, station). The options about codes count as they do in a table."""
    values = array.values.astype(float, order="C").reshape(len(array), -1)
    traces = options.trace_codes if name in WITH_TRACES else ()
    for given, value in ((traces, 0), (options.missing, np.nan)):
        for code in given:
            if (number := to_number(str(code))) is not None:
                values[abs(values - number) <= TOLERANCE * abs(number)] = value
    codes = declared_codes(array.attrs) if options.keep_codes else codes_of(array.attrs)
    if (found := find_codes(values, codes)) is not None:
        if name not in VARIABLES and not options.keep_codes:
            real = np.where(found, np.nan, values)
            found &= ~find_levels(values.T, real.T, possible_levels(array.attrs), array.name).T
        count_codes(found.sum(), array.name)
        values[found] = np.nan
    return values


def _quantities(
    series: dict[str, xr.DataArray], options: TableOptions, source: str
) -> dict[str, Quantity]:
    found = {name: quantity_of(name) or Quantity(name) for name in series}
    found = {name: q for name, q in found.items() if q.name in VARIABLES and not q.rest}
    for name, array in series.items():
        variable = _STANDARD_NAMES.get(array.attrs.get("standard_name", ""))
        if variable and name not in found and variable not in [q.name for q in found.values()]:
            found[name] = Quantity(variable)
    for variable, label in options.named.items():
        if label in series:
            found = {k: q for k, q in found.items() if q.name != variable}
            found[label] = Quantity(variable)
        elif not options.is_one_of_several:
            raise InputError(f"{source} has no variable {label!r}; it has {listed(series, 25)}.")
    taken = [known.name for known in found.values()]
    for variable in options.wanted or taken:
        rivals = [name for name, q in found.items() if q.name == variable and q.depth_cm is None]
        if len(rivals) > 1:
            raise InputError(
                f"{source}: {listed(map(repr, rivals))} could each be {variable}. Choose, as with "
                f"{advice(variables={variable: rivals[0]})}."
            )
    others = [name for name in series if name not in found]
    found |= {name: Quantity(f"{name}_" if name in taken else name) for name in others}
    return {
        name: known._replace(units=series[name].attrs.get("units") or None)
        for name, known in found.items()
        if not options.wanted or known.name in options.wanted
    }


def _texts(variable: xr.Variable) -> pd.Index:
    labels = variable.values.ravel().tolist()
    texts = [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in labels]
    return pd.Index(texts).str.strip()


def _station_names(data: xr.Dataset, dim: object, source: str, given: dict[str, str]) -> list[str]:
    size = data.sizes.get(dim, 1)
    about = {
        str(k): v for k, v in data.variables.items() if set(v.dims) <= {dim} and v.size == size
    }
    names = [key for key in about if key == given.get("station")]
    names += [k for k, v in about.items() if v.attrs.get("cf_role") == "timeseries_id"]
    names += column_for("station", list(about)) + [key for key in about if key == dim]
    if not names:
        return [str(i) for i in range(size)] if size > 1 else [source.rpartition(".")[0] or source]
    stations = _texts(about[names[0]])
    if stations.has_duplicates:
        twice = stations[stations.duplicated()][0]
        raise InputError(f"{source} has several stations named {twice!r}. Rename one.")
    return list(stations)


def _is_above_ground(name: object, variable: xr.Variable) -> bool:
    """CMIP's `height` is that of the thermometer, and no elevation."""
    return name == "height" == variable.attrs.get("standard_name") and not variable.ndim


def _places(data: xr.Dataset, stations: list[str], given: dict[str, str]) -> pd.DataFrame:
    known = dict(zip(("lat", "lon"), find_lat_lon(data) or (), strict=False))
    names = [str(name) for name, v in data.variables.items() if not _is_above_ground(name, v)]
    if heights := column_for("orog", names):
        known["orog"] = data[heights[0]]
    known |= {role: data[given[role]] for role in ("lat", "lon", "orog") if role in given}
    columns = {}
    for role, array in known.items():
        if array.size == len(stations):
            label = (
                f"{array.name} ({array.attrs['units']})" if "units" in array.attrs else array.name
            )
            columns[role] = as_labelled(role, str(label), array.values.ravel().astype(float))
    if "station_name" in data and data["station_name"].size == len(stations):
        columns["station_name"] = _texts(data["station_name"].variable).to_numpy()
    return pd.DataFrame(columns, stations)


def _rectangular(data: xr.Dataset, source: str) -> xr.Dataset:
    """Lay out stations that each have their own dates on one time axis."""
    clock = next((k for k, v in data.variables.items() if str(k).lower() == "time"), None)
    if clock is None or data[clock].dtype.kind != "M" or not data[clock].ndim:
        return data
    time = data[clock].variable
    station = None
    for variable in data.variables.values():
        if "sample_dimension" in variable.attrs:
            dim = variable.dims[0]
            station = np.repeat(np.arange(variable.size), variable.values.astype(int))
        elif "instance_dimension" in variable.attrs:
            dim, station = variable.attrs["instance_dimension"], variable.values.astype(int)
    if station is None and time.ndim == 2:
        dim, station = time.dims[0], np.repeat(np.arange(time.shape[0]), time.shape[1])
    if station is None:
        return data if time.dims == (clock,) else data.swap_dims({time.dims[0]: clock})
    is_dated = ~np.isnat(time.values.ravel())
    dates, row = np.unique(time.values.ravel()[is_dated], return_inverse=True)
    cells = row * data.sizes[dim] + station[is_dated]
    result = data.drop_dims([d for d in time.dims if d != dim]).assign_coords(time=dates)
    for name, array in data.data_vars.items():
        is_index = "instance_dimension" in array.attrs
        if array.dims != time.dims or array.dtype.kind not in "iuf" or is_index:
            continue
        given, where = array.values.ravel(), f"{name} in {source}"
        if given.dtype.kind == "f":  # integers cannot be padded with NaN
            undated = np.count_nonzero(~np.isnan(given[~is_dated]))
            tell(undated, "Values without a date were left out: {n} ({example}).", where)
        values = blank(len(dates), data.sizes[dim], source)
        _fill(values.reshape(-1), cells, given[is_dated], where)
        result[name] = ("time", dim), values, array.attrs
    return result


def _fill(flat: np.ndarray, cells: np.ndarray, values: np.ndarray, where: str) -> None:
    """As in a table, two values for one cell that differ are both left out."""
    is_known = ~np.isnan(values)
    cells, values = cells[is_known], values[is_known]
    flat[cells] = values
    clash = cells[flat[cells] != values]
    flat[clash] = np.nan
    text = "Values that are given twice and differ were left out: {n} ({example})."
    tell(clash.size, f"{text} Remove one of each.", where)
