"""`open_ensemble`: find the rain and temperature of each file, and join the files."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import xarray as xr

from gridrought.cube.grid import find_lat_lon
from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError, advice, choose, import_extra, listed
from gridrought.io.ensembles.months import Dating, monthly_runs
from gridrought.io.products.cells import are_same_coordinates
from gridrought.io.products.formats import open_zarr
from gridrought.io.products.netcdf import open_with_xarray
from gridrought.io.products.sources import Source, find_sources, reading
from gridrought.records.inputs import as_xarray, public
from gridrought.records.missing import without_codes
from gridrought.records.options import check_count
from gridrought.records.provenance import provenance

_One: TypeAlias = str | os.PathLike[str] | xr.Dataset | xr.DataArray
EnsembleSource: TypeAlias = _One | Sequence[_One]

_NAMES = {
    "pr": ("pr", "tprate", "tp", "prec", "prate", "precip", "precipitation"),
    "tas": ("tas", "t2m", "tref", "tmp2m"),
}
_MEMBERS = ("member", "number", "M", "ensmem", "realization")
_RUN_DIMS = ("start", "lead", "member")
_UNDECODED = {"decode_times": False, "decode_timedelta": False, "cache": False}
_SLAB_BYTES = 2**25


def _grib_datasets(path: str) -> Iterator[xr.Dataset]:
    """One for each parameter. Monthly means go by the month that each message says it is of."""
    cfgrib, dims, parameters = import_extra("cfgrib", "grib"), ("time", "step"), set()
    for _, message in cfgrib.FileStream(path, errors="raise").items():
        parameters.add(message["paramId"])
        if valid := message.get("verifyingMonth"):
            filed = message.get("indexingDate")
            dims = ("indexing_time" if filed else "time", "forecastMonth")
            year, month = divmod((filed or message["dataDate"]) // 100, 100)
            if (valid // 100 - year) * 12 + valid % 100 - month + 1 != message["forecastMonth"]:
                raise InputError(
                    f"{path} has a forecast for {valid} whose forecastMonth does not count from "
                    "its start. Open it with xarray, and give it `start` and `lead` yourself."
                )
    for number in sorted(parameters):
        options = {"indexpath": "", "time_dims": dims, "filter_by_keys": {"paramId": number}}
        yield xr.open_dataset(path, engine="cfgrib", **options, **_UNDECODED)  # type: ignore[arg-type]


def _opened(source: Source) -> list[xr.Dataset]:
    with reading(source):
        if source.kind == "grib":
            return list(_grib_datasets(source.local_path()))
        if source.kind == "zarr":
            return [open_zarr(source, **_UNDECODED)]
        if source.kind != "netcdf":
            raise InputError(f"{source} cannot hold an ensemble. Give NetCDF, GRIB or Zarr.")
        return [open_with_xarray(source, **_UNDECODED)]


def _datasets(source: EnsembleSource) -> Iterator[tuple[str, xr.Dataset]]:
    """Each with a label for messages."""
    for item in source if isinstance(source, list | tuple) else [source]:
        item = as_xarray(item)
        if isinstance(item, xr.DataArray):
            item = item.to_dataset(name=item.name or "pr")
        if isinstance(item, xr.Dataset):
            yield "the Dataset", item
        else:
            for found in find_sources(item):
                yield from ((found.name, _in_slabs(dataset)) for dataset in _opened(found))


def _in_slabs(dataset: xr.Dataset) -> xr.Dataset:
    """In the file's own chunks, or else in slabs of whole members and maps."""
    for name, array in list(dataset.items()):
        chunks = dict(array.encoding.get("preferred_chunks", {}))
        is_whole = all(size >= array.sizes.get(dim, 0) for dim, size in chunks.items())
        if is_whole and array.ndim > 2 and array.nbytes > _SLAB_BYTES:
            dims = [dim for dim in array.dims[:-2] if dim not in _MEMBERS] or [array.dims[0]]
            dim = max(dims, key=array.sizes.__getitem__)
            chunks = {dim: max(array.sizes[dim] * _SLAB_BYTES // array.nbytes, 1)}
        dataset[name] = array.chunk({dim: n for dim, n in chunks.items() if dim in array.dims})
    return dataset


def _quantity(array: xr.DataArray) -> str | None:
    """CPC calls every variable `fcst`, and says in its long name what it is."""
    words = [str(array.name).lower()]
    if words == ["fcst"]:
        words = re.findall(r"\w+", str(array.attrs.get("long_name")).lower())
    return next((name for name, known in _NAMES.items() if set(known) & set(words)), None)


def _with_plain_names(array: xr.DataArray) -> xr.DataArray:
    """With `member`, `lat` and `lon`. An ensemble mean is one member."""
    member = next((name for name in _MEMBERS if name in array.dims), None)
    if member is None:
        own = next((name for name in _MEMBERS if name in array.coords), None)
        array = array.expand_dims(member := own or "member")
    names = {member: "member"}
    for place, name in zip(find_lat_lon(array) or (), ("lat", "lon"), strict=False):
        if place.name in array.coords:
            names[str(place.name)] = name
    array = array.rename({old: new for old, new in names.items() if old != new})
    if "lon" in array.indexes and (array["lon"] > 180).all():
        array = array.assign_coords(lon=array["lon"].copy(data=array["lon"].values - 360))
    if "lat" in array.indexes and array.indexes["lat"].is_monotonic_decreasing:
        array = array.isel(lat=slice(None, None, -1))
    return array if "member" in array.coords else array.assign_coords(member=array["member"].values)


def _found(
    label: str, dataset: xr.Dataset, variables: Mapping[str, str], units: Mapping[str, str]
) -> Iterator[tuple[str, xr.DataArray]]:
    named = {own: name for name, own in variables.items()}
    # CPC gives the start a dimension of its own, which no variable has.
    used = {dim for array in dataset.values() for dim in array.dims}
    dataset = dataset.squeeze([d for d, n in dataset.sizes.items() if n == 1 and d not in used])
    for own, array in dataset.items():
        name = named.get(str(own)) or _quantity(array)
        if name is None or (name in variables and own not in named):
            if array.ndim > 1:
                count(1, f"The ensemble's {own!r} was left out: it is not rain or temperature.")
            continue
        if "anom" in str(array.attrs.get("long_name")).lower():
            raise InputError(
                f"{own!r} in {label} holds anomalies. Give the full values: they are calibrated "
                "against their own hindcasts."
            )
        if name in units:
            array = array.assign_attrs(units=units[name], cell_methods="")
        yield name, _with_plain_names(array.assign_attrs(provenance(dataset, array)))


def _check_one_grid(parts: list[tuple[str, xr.DataArray]]) -> None:
    (first_label, first), *others = parts
    dims = [dim for dim in first.dims if dim not in _RUN_DIMS]
    for label, part in others:
        names = {*dims, *({"lat", "lon"} & first.coords.keys() & part.coords.keys())}
        are_same = (are_same_coordinates(first[n].values, part[n].values) for n in names)
        if set(part.dims) != set(first.dims) or not all(are_same):
            raise InputError(
                f"{label} and {first_label} are on different grids. Open each, put them on one "
                "with gd.regrid or gd.at_stations, and pass the list of Datasets."
            )


def _joined(parts: list[tuple[str, xr.DataArray]], grid: xr.DataArray) -> xr.DataArray:
    """The runs of several files as one array. Members and leads that a run lacks are missing."""
    cells = {dim: grid[dim].variable for dim in grid.indexes if dim not in _RUN_DIMS}
    arrays = [array.assign_coords(cells) for _, array in parts]
    first = arrays[0]
    starts = np.concatenate([array["start"].values for array in arrays])
    if len(np.unique(starts)) < len(starts):  # a start whose leads or members are in several files
        by_start: dict[np.datetime64, list[tuple[str, xr.DataArray]]] = defaultdict(list)
        for (label, _), array in zip(parts, arrays, strict=True):
            for row, start in enumerate(array["start"].values):
                run = array.isel(start=[row])
                for other_label, other in by_start[start]:
                    if all(np.isin(run[dim], other[dim]).any() for dim in ("lead", "member")):
                        raise InputError(
                            f"The run of {str(start)[:7]} is in both {other_label} and {label}. "
                            "Keep one. If they are different models, open each apart and give "
                            "them to a forecast by name."
                        )
                by_start[start].append((label, run))
        arrays = [
            functools.reduce(xr.DataArray.combine_first, (run for _, run in runs))
            for runs in by_start.values()
        ]
    if len(arrays) > 1:
        whole = xr.concat(arrays, "start", join="outer", coords="minimal", compat="override")
        first = whole.assign_attrs(first.attrs | provenance(*arrays))
    unsorted = [dim for dim in ("start", "lead") if not first.indexes[dim].is_monotonic_increasing]
    return first.sortby(unsorted) if unsorted else first


def in_own_layout(
    source: EnsembleSource,
    variables: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    dating: Dating | None = None,
) -> xr.Dataset:
    """As `open_ensemble`. Data that has that layout already is not copied, and keeps its codes."""
    parts: dict[str, list[tuple[str, xr.DataArray]]] = defaultdict(list)
    held: list[str] = []
    centres: set[str] = set()
    for label, dataset in _datasets(source):
        held += list(map(str, dataset))
        if "GRIB_centre" in dataset.attrs:
            centres.add(dataset.attrs["GRIB_centre"])
        found = list(_found(label, dataset, variables or {}, units or {}))
        dated = replace(dating or Dating(), has_rain="pr" in dict(found))
        for name, array in found:
            parts[name] += [(label, run) for run in monthly_runs(array, name, dated)]
    if not parts or (variables or {}).keys() - parts.keys():
        raise InputError(
            f"The ensemble holds {listed(dict.fromkeys(held)) or 'nothing'}, and not the rain or "
            f"temperature sought. Name it, as in {advice(variables={'pr': (held or ['rain'])[0]})}."
        )
    if len(centres) > 1:
        raise InputError(
            f"The files are from different models ({listed(sorted(centres))}). Open each apart, "
            "and give them to a forecast by name."
        )
    every = [part for own in parts.values() for part in own]
    _check_one_grid(every)
    arrays = [_joined(own, grid=every[0][1]).transpose(*_RUN_DIMS, ...) for own in parts.values()]
    runs = xr.merge(arrays, join="outer", compat="override", combine_attrs="override")
    return runs.drop_attrs(deep=False).assign_attrs(provenance(*arrays))


@public()
def open_ensemble(
    source: EnsembleSource,
    *,
    variables: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    first_lead: int | None = None,
    lead: int | None = None,
) -> xr.Dataset:
    """Read the hindcasts and real-time runs of one seasonal model as monthly rain and temperature.

    It reads C3S from the new and old Climate Data Store (monthly or daily, NetCDF or GRIB), NMME
    from CPC and IRI, and its own layout.

    Parameters
    ----------
    source : path, pattern, Dataset or a list of these
        The files. They may differ in their leads and in their number of members.
    variables : dict, optional
        The files' names for "pr" and "tas", where they are not the usual ones.
    units : dict, optional
        The true units of "pr" or "tas", in place of what the files say.
    first_lead : int, optional
        For files that do not record the start, as those of the old CDS: consecutive months are
        one run, and this is the lead of the first.
    lead : int, optional
        For such files: the lead that every month has.

    Returns
    -------
    Dataset
        `pr` in mm and `tas` in degC, by `start`, `lead`, `member` and place. Lead 1 is the month
        of the start. Members and leads that a run lacks are missing. Files are read lazily.

    Examples
    --------
    >>> import gridrought as gd, numpy as np, xarray as xr
    >>> times = {"forecast_reference_time": [np.datetime64("2023-01-01")], "forecastMonth": [1, 2]}
    >>> rate = xr.DataArray([[2.0, 2.0]], times, name="tprate", attrs={"units": "mm/day"})
    >>> gd.open_ensemble(rate).pr.values.ravel().tolist()
    [62.0, 56.0]
    """
    for option, given in {"variables": variables, "units": units}.items():
        if not isinstance(given, Mapping | None):
            raise OptionError(f"{option}={given!r} is not a dict. Give one with 'pr' or 'tas'.")
        for name in given or {}:
            choose("A variable of an ensemble", name, _NAMES)
    for option, value in {"first_lead": first_lead, "lead": lead}.items():
        if value is not None:
            check_count(option, value, 1, 24)
    if first_lead is not None and lead is not None:
        raise OptionError("first_lead and lead date the same months in two ways. Give one of them.")
    runs = in_own_layout(source, variables, units, Dating(first_lead, lead))
    runs = runs.assign({name: without_codes(array) for name, array in runs.items()})
    runs["start"].attrs = {"long_name": "Start of the run"}
    runs["lead"].attrs = {"long_name": "Month of the run; 1 is that of the start"}
    return runs
