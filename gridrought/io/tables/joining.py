"""The readings of several files, variables and soil probes as one Dataset."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.errors import InputError, UnitsError, advice, listed
from gridrought.io.tables.arrays import Readings, blank
from gridrought.io.tables.options import tell
from gridrought.io.tables.places import in_degrees
from gridrought.kernels.status import Quality
from gridrought.records.provenance import FITTED_THROUGH
from gridrought.records.quality import SUFFIX, is_rejected, quality_attrs
from gridrought.records.soil import root_zone_mean
from gridrought.records.timeaxis import read_time
from gridrought.records.units import IN_DOUBT
from gridrought.records.variables import VARIABLES

_PLACE_ATTRS = {
    "lat": {"standard_name": "latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "units": "degrees_east"},
    "orog": VARIABLES["orog"].attrs,
}


def _insert(into: np.ndarray, cells: tuple[np.ndarray, ...], new: Readings) -> None:
    """What two files both give must agree."""
    before = into[cells]
    if (clash := np.argwhere(np.abs(before - new.values) > 1e-6 * np.abs(new.values))).size:
        at = tuple(clash[0])
        raise InputError(
            f"{new.source} gives {new.values[at]:g} for {new.quantity.name} at "
            f"{new.stations[at[1]]!r} in {str(new.time[at[0]])[:10]}, where another file gives "
            f"{before[at]:g}. Remove one."
        )
    into[cells] = np.where(np.isnan(new.values), before, new.values)


def _step(own: Readings) -> np.timedelta64 | None:
    has_step = own.time.dtype.kind == "M" and len(own.time) > 1
    return np.diff(own.time[:50]).min() if has_step else None


def _as_day(own: Readings, readings: list[Readings]) -> Readings:
    """Beside daily files, a lone date is a day and not a month. A blank day beside it says so."""
    if len(own.time) > 1 or own.time.dtype.kind != "M" or own.days is not None:
        return own
    day, name = np.timedelta64(1, "D"), own.quantity.name
    steps = [_step(other) for other in readings if other.quantity.name == name]
    if {step == day for step in steps if step is not None} != {True}:
        return own
    row = int(own.time[0].astype("M8[D]") != own.time[0].astype("M8[M]"))  # within its month
    values = blank(2, len(own.stations), own.source)
    values[row] = own.values[0]
    return replace(own, time=own.time[0] + (np.arange(2) - row) * day, values=values)


def end_to_end(readings: list[Readings]) -> Iterator[Readings]:
    """Files that continue one daily record are joined first, since a month may lie in two."""
    records: dict[object, list[Readings]] = {}
    for own in (_as_day(own, readings) for own in readings):
        step = _step(own)
        is_fine = step is not None and step <= np.timedelta64(1, "D") and own.days is None
        key = (own.quantity, step, *own.stations) if is_fine else id(own)
        records.setdefault(key, []).append(own)
    for first, *others in records.values():
        if others:
            time = np.unique(np.concatenate([own.time for own in [first, *others]]))
            values = blank(len(time), len(first.stations), first.source)
            for own in [first, *others]:
                _insert(values, (np.searchsorted(time, own.time),), own)
            flagged = [own.flagged for own in [first, *others] if own.flagged is not None]
            flags = pd.concat(flagged) if flagged else None
            is_clean = all(own.is_clean for own in [first, *others])
            first = replace(first, time=time, values=values, is_clean=is_clean, flagged=flags)
        yield first


def joined(
    pieces: list[tuple[Readings, xr.DataArray]], freq: str, root_depth: float, needs_soil: bool
) -> xr.Dataset:
    """All pieces on one unbroken time axis and one list of stations."""
    stations = pd.Index(list(dict.fromkeys(s for own, _ in pieces for s in own.stations)))
    stamps = [array.time.values for _, array in pieces]
    if len({type(own[0]) for own in stamps}) > 1:
        raise InputError("The files have different calendars. Read them one at a time.")
    _, axis = read_time(xr.DataArray(time := np.unique(np.concatenate(stamps)), {"time": time}))
    time = axis.locate(freq)[0].stamps(time)
    arrays: dict[tuple[str, float | None], xr.Variable] = {}
    for (own, array), dates in zip(pieces, stamps, strict=True):
        name = own.quantity.name
        name = f"{name}_" if name in ("time", "station", "station_name", *_PLACE_ATTRS) else name
        key = name, own.quantity.depth_cm
        if key not in arrays and len(dates) == len(time) and own.stations == stations.tolist():
            arrays[key] = array.variable
            continue
        if key not in arrays:
            gaps = blank(len(time), len(stations), own.source)
            arrays[key] = xr.Variable(array.dims, gaps, array.attrs)
        if arrays[key].attrs.get("units") != array.attrs.get("units"):
            raise UnitsError(
                (arrays[key].attrs | array.attrs).get(IN_DOUBT)
                or f"The units of {name} are not stated alike everywhere (see {own.source}). If "
                f"they are the same, give them, in the form {advice(units={name: 'mm'})}."
            )
        if array.attrs.get(FITTED_THROUGH, "") > arrays[key].attrs.get(FITTED_THROUGH, ""):
            arrays[key].attrs[FITTED_THROUGH] = array.attrs[FITTED_THROUGH]
        cells = np.ix_(np.searchsorted(time, dates), stations.get_indexer(own.stations))
        _insert(arrays[key].values, cells, replace(own, time=dates, values=array.values))
    variables = {name: array for (name, depth), array in arrays.items() if depth is None}
    probes = {depth: array for (_, depth), array in arrays.items() if depth is not None}
    if probes and "sm" not in variables:
        variables |= _root_zone(probes, stations, root_depth, needs_soil or not variables)
    elif probes:
        tell(1, "The soil probes were left out, since a column already holds sm.")
    if time.dtype.kind == "M" and axis.years[0] > 1678 and axis.years[1] < 2262:
        time = time.astype("M8[ns]")
    data = xr.Dataset(variables, {"time": time, "station": stations.to_numpy(str)})
    for name in variables:
        if flagged := [a for _, a in pieces if a.name == name and f"{name}{SUFFIX}" in a.coords]:
            data = data.assign_coords(_flags(data[name], flagged))
    return data


def _flags(array: xr.DataArray, pieces: list[xr.DataArray]) -> dict[str, tuple]:
    """The flags of the pieces as a coordinate, where they hold for what `array` now has."""
    name, has_value = f"{array.name}{SUFFIX}", array.notnull().values
    codes = np.zeros(array.shape, np.int8)
    for piece in pieces:
        cells = np.ix_(*(array.get_index(d).get_indexer(piece.get_index(d)) for d in array.dims))
        own = piece[name].values
        still_holds = (is_rejected(own) != has_value[cells]) & (own != Quality.FILLED)
        codes[cells] = np.maximum(codes[cells], np.where(still_holds, own, 0))
    if not codes.any():
        return {}
    codes[(codes == Quality.KEPT) & ~has_value] = Quality.MISSING
    return {name: (array.dims, codes, quality_attrs(array.name))}


def _root_zone(
    probes: dict[float, xr.Variable], stations: pd.Index, root_depth: float, required: bool
) -> dict[str, xr.Variable]:
    """Each station's mean over the probes that it has."""
    depths = np.array(list(probes))
    has = np.array([probe.notnull().any("time").values for probe in probes.values()]).T
    deep = (has & (depths >= root_depth)).any(axis=1)
    if len({probe.attrs.get("units") for probe in probes.values()}) > 1:
        raise UnitsError(
            f"The soil probes differ in units. Give them: {advice(units={'sm': '%'})}."
        )
    if (shallow := has.any(axis=1) & ~deep).any():
        deepest = float(depths[has[shallow].any(0)].max())
        message = (
            f"The soil probes at {listed(stations[shallow])} do not reach {root_depth:g} cm, so "
            f"there is no sm for them. Pass {advice(root_depth=deepest)}."
        )
        if required and not deep.any():
            raise InputError(message)
        tell(1, message)
    first = probes[depths[0]]
    result = xr.full_like(first, np.nan)
    for present in np.unique(has[deep], axis=0):
        own = (has == present).all(axis=1)
        layers = {depth: probes[depth].values[:, own] for depth in depths[present]}
        result.values[:, own] = root_zone_mean(layers, root_depth=root_depth)
    result.attrs = first.attrs | {"root_depth_cm": root_depth}
    return {"sm": result} if deep.any() else {}


def placed(data: xr.Dataset, places: list[pd.DataFrame], crs: str | int | None) -> xr.Dataset:
    """Add what is known of the stations. The first table that says something counts."""
    places = [table for table in places if not table.empty]
    if not places:
        return data
    known = pd.concat(places).groupby(level=0, sort=False).first().reindex(data.station.values)
    for name, values in in_degrees(known, crs).items():
        own = values.fillna("").to_numpy(str) if name == "station_name" else values.to_numpy(float)
        data.coords[name] = "station", own, _PLACE_ATTRS.get(name)
    return data
