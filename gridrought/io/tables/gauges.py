"""Read the records of gauges, from one source or many."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import xarray as xr

from gridrought.errors import AbsentVariableError, InputError, OptionError, advice, choose, listed
from gridrought.io.products.netcdf import open_with_xarray
from gridrought.io.products.sources import find_sources, reading
from gridrought.io.tables import WORKBOOK_SUFFIXES, is_table, visible_files
from gridrought.io.tables.arrays import Contents, Readings
from gridrought.io.tables.cells import find_column
from gridrought.io.tables.files import one_table, sheet_of, tables_of
from gridrought.io.tables.header import NotATableError
from gridrought.io.tables.joining import end_to_end, joined, placed
from gridrought.io.tables.layouts import WITH_RAIN, read_contents
from gridrought.io.tables.netcdf import netcdf_contents
from gridrought.io.tables.options import TableOptions, tell
from gridrought.io.tables.places import read_locations
from gridrought.io.tables.quantities import quantity_of, stated_units
from gridrought.io.tables.splitting import from_frame
from gridrought.io.tables.values import in_standard_units
from gridrought.records.inputs import public
from gridrought.records.options import check_count, check_number
from gridrought.records.periods import PeriodLike, within
from gridrought.records.soil import ROOT_ZONE_CM
from gridrought.records.steps import STEPS_PER_YEAR
from gridrought.records.variables import VARIABLES

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series | xr.Dataset
_NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf", ".zarr")


@public()
def read_gauges(
    source: Source | Sequence[Source],
    *,
    locations: str | os.PathLike[str] | pd.DataFrame | None = None,
    freq: str = "month",
    max_missing: int = 0,
    period: PeriodLike | None = None,
    variables: str | Sequence[str | Mapping[str, str]] | Mapping[str, str | None] | None = None,
    units: str | Mapping[str, str] | None = None,
    format: str | os.PathLike[str] | Mapping[str, object] | None = None,
    columns: Mapping[str, str] | None = None,
    skip_columns: Sequence[str] = (),
    lat: float | None = None,
    lon: float | None = None,
    crs: str | int | None = None,
    root_depth: float = ROOT_ZONE_CM,
    sheet: str | None = None,
    day_first: bool | None = None,
    year_start: int | None = None,
    year_end: int | None = None,
    decimal: str | None = None,
    missing: Sequence[str | float] = (),
    trace_codes: Sequence[str | float] = (),
    bad_flags: Sequence[str | int] = (),
    keep_codes: bool = False,
    keep_faulty: bool = False,
    encoding: str = "utf-8-sig",
) -> xr.Dataset:
    """Read gauge records into a Dataset of (time, station), in standard units at steps of `freq`.

    A provider's format is known by its header. Any other table may be long, have a column for each
    station, or have time along its header. Whatever is left out is named in one warning, and what
    a file leaves ambiguous is an error that gives the option to settle it.

    Parameters
    ----------
    source : path, DataFrame, Dataset or list
        A CSV, text, Excel, zip, gzip or station NetCDF file, a pattern or a folder.
    locations : path or DataFrame, optional
        A table of the stations, with latitude and longitude, or with x and y in `crs`.
    period : period, optional
        The years, months or dates to keep, such as 1981-2020 or 1981-06/2020-05.
    variables : str, list or dict, optional
        The column of a variable, such as pr=Lluvia; the others are still read. pr=* says that all
        the values are rain. Names alone choose which variables to read.
    units : str or dict, optional
        The true units of a variable, such as pr=inches. They replace what the file says.
    format : str, path or dict, optional
        A table format that is not recognised: its name, such as rclimdex, or your own .toml file.
    columns : dict, optional
        The column for a role, such as station=Code or time=Fecha.
    skip_columns : list of str
        Columns to do without.
    lat, lon : float, optional
        The position of a lone station, in degrees.
    crs : str or int, optional
        The coordinate system of projected positions, such as EPSG:23030.
    root_depth : float
        Soil probes are averaged by depth down to this many cm.
    sheet : str, optional
        The sheet of a workbook, or * for all.
    day_first : bool, optional
        Whether 01/02/1990 is in February, where the other dates do not settle it.
    year_start : int, optional
        The first month of a water year that is named for the year in which it starts.
    year_end : int, optional
        The last month of a water year that is named for the year in which it ends.
    decimal : str, optional
        The decimal mark, where no number settles it.
    missing : list of str or float
        More codes for a missing value.
    trace_codes : list of str or float
        Codes for a trace of rain, which counts as none.
    bad_flags : list of str or int
        What marks a wrong value in a column of flags, besides words such as suspect or bad.
    keep_codes : bool
        Take numbers such as -99 and 999.9 as they are. Only declared codes are then missing.
    keep_faulty : bool
        Keep values that their flags mark as wrong or filled, and ignore all flags.
    encoding : str
        The encoding of a text file, such as cp1252 or utf-16.

    Returns
    -------
    xarray.Dataset
        A variable of (time, station) for each thing measured, with `lat`, `lon`, `orog` and
        `station_name` where they are known. A variable has no `units` if nothing states them.
        If values were flagged, or made from part of a step, the coordinate `<name>_quality` says
        which, as after `gd.quality_control`. `encoding["columns"]` gives the role of each
        column of each table.

    Examples
    --------
    >>> import gridrought as gd
    >>> import pandas as pd
    >>> table = pd.DataFrame({"Date": ["Jan 1990", "Feb 1990"], "Sfax (in)": [1.0, None]})
    >>> gd.read_gauges(table, variables="pr").pr.sel(station="Sfax").values
    array([25.4,  nan])
    """
    choose("freq", freq, STEPS_PER_YEAR)
    check_count("max_missing", max_missing, 0)
    sources = _expanded(source)
    options = TableOptions(
        variables=variables,
        units={"*": units} if isinstance(units, str) else units or {},
        columns=columns or {},
        skip_columns=skip_columns,
        format=format,
        sheet=sheet,
        day_first=day_first,
        year_start=year_start,
        year_end=year_end,
        decimal=decimal,
        missing=missing,
        trace_codes=trace_codes,
        bad_flags=bad_flags,
        keep_codes=keep_codes,
        keep_faulty=keep_faulty,
        encoding=encoding,
        is_one_of_several=len(sources) > 1 or sheet == "*",
    )
    tables = dict(_each_table(sources, options))
    readings = [own for contents in tables.values() for own in contents.readings]
    _settle_variables(readings, tables, options)
    arrays = [
        (own, in_standard_units(own, freq, max_missing, options)) for own in end_to_end(readings)
    ]
    data = joined(arrays, freq, root_depth, "sm" in options.wanted)
    data = data if period is None else within(data, period)
    stations = data.station.values.tolist()
    places = [_given_place(stations, lat, lon), *(contents.places for contents in tables.values())]
    seen = [column for contents in tables.values() for column in contents.account]
    if locations is not None:
        of_locations = TableOptions(decimal=decimal, encoding=encoding)
        table = (
            from_frame(locations, of_locations)
            if isinstance(locations, pd.DataFrame)
            else one_table(locations, of_locations)
        )
        places.insert(1, read_locations(table, stations, options.columns))
        seen += table.columns
    unused = [
        name for name in options.columns.values() if name != "*" and not find_column(name, seen)
    ]
    tell(len(unused), f"These were given a role, but no such column was read: {listed(unused)}.")
    data = placed(data, places, crs)
    if lon is not None and "lat" not in data.coords:
        raise OptionError(
            f"A longitude is no position. Add the latitude, in the form {advice(lat=11.2)}."
        )
    data.encoding["columns"] = {name: contents.account for name, contents in tables.items()}
    data.encoding["formats"] = sorted({contents.provider for contents in tables.values()} - {""})
    return data


def _expanded(source: Source | Sequence[Source]) -> list[Source]:
    sources: list[Source] = []
    for item in source if isinstance(source, list | tuple) else [source]:
        if isinstance(item, pd.DataFrame | pd.Series | xr.Dataset):
            sources.append(item)
        elif not isinstance(item, str | os.PathLike):
            raise InputError(f"Gauges cannot be read from a {type(item).__name__}. Give a file.")
        elif (path := Path(item).expanduser()).is_dir() and path.suffix != ".zarr":
            sources += _tables_in(path)
        else:
            matches = [] if path.exists() else sorted(glob.glob(str(path)))
            sources += list(map(Path, matches)) or [path]
    if not sources:
        raise InputError(f"There are no tables in {source!r}.")
    return sources


def _tables_in(folder: Path) -> list[Path]:
    paths = sorted(visible_files(folder))
    unread = [path.name for path in paths if path.suffix.lower() in _NETCDF_SUFFIXES]
    text = "Only the tables of a folder are read, and not {example}. Name those files to read them."
    tell(len(unread), text, listed(unread, 4))
    return [path for path in paths if path.is_file() and is_table(path)]


def _each_table(sources: list[Source], options: TableOptions) -> Iterator[tuple[str, Contents]]:
    """Beside tables of dated values, a sheet of notes or a list of stations is only left out."""
    others: dict[str, NotATableError] = {}
    n_tables = 0
    for n, source in enumerate(sources, 1):
        found = {}
        if isinstance(source, xr.Dataset):
            found[f"dataset {n}"] = netcdf_contents(source, "The dataset", options)
        elif not isinstance(source, Path):
            found[f"table {n}"] = read_contents(from_frame(pd.DataFrame(source), options))
        elif source.suffix.lower() in _NETCDF_SUFFIXES:
            with reading(source):
                data = open_with_xarray(find_sources(source)[0], decode_timedelta=False)
            with data:
                found[str(source)] = netcdf_contents(data, source.name, options)
        else:
            sheets = []
            for name, tables in tables_of(source, options).items():
                try:
                    for table in tables():
                        is_whole = table.name == source.name and not found
                        contents = read_contents(table)
                        key = f"{source}: {table.name}, from line {table.lines[0]}"
                        found[str(source) if is_whole else key] = contents
                    sheets.append(sheet_of(name))
                except NotATableError as error:
                    others[name] = error
            if len(sheets) > 1 and source.suffix.lower() in WORKBOOK_SUFFIXES and not options.sheet:
                raise InputError(
                    f"{source.name} has the sheets {listed(sheets)}. Pass {advice(sheet='*')} if "
                    f"each is a station or a variable, or name one, as {advice(sheet=sheets[0])}."
                )
        n_tables += len(found)
        yield from found.items()
    if not n_tables:
        raise next(iter(others.values()))
    tell(len(others), f"These hold no dated values, and were left out: {listed(others)}.")


def _settle_variables(
    readings: list[Readings], tables: dict[str, Contents], options: TableOptions
) -> None:
    """Check that what was asked for was found, and give units without a name to their variable."""
    held = list(dict.fromkeys(own.quantity.name for own in readings))
    known = [name for name in held if name in VARIABLES]
    for name in options.units.keys() - {"*"}:
        choose("units", name, [*VARIABLES, *held])
    if "*" in options.units and len(known := known or held) > 1:
        raise OptionError(
            f"The units do not say which of {listed(known)} they are for. Write them as "
            f"{advice(units={known[0]: options.units['*']})}."
        )
    if "*" in options.units and known:
        options.units = {known[0]: options.units["*"], **options.units}
    absent = [name for name in [*options.wanted, *options.named] if name not in (*held, *WITH_RAIN)]
    if held and not absent:
        _tell_of_unused(tables, held[0])
        return
    account = {c: role for contents in tables.values() for c, role in contents.account.items()}
    name = (absent or ["pr"])[0]
    spare = _unknown_columns(account)
    fitting = [column for column in spare if stated_units(column, name)]
    message = f"No column is known as {name} among {listed(account, 25)}."
    if fitting or (len(spare) == 1 and name == "pr"):
        column = (fitting or spare)[0]
        message += f" If {column!r} is, pass {advice(variables={name: column})}."
    elif spare:
        message += f" If one is, name it, in the form {advice(variables={name: 'COLUMN'})}."
    if not held or isinstance(options.variables, Mapping):
        raise AbsentVariableError(message, absent)
    tell(1, message)


def _tell_of_unused(tables: dict[str, Contents], name: str) -> None:
    """A lone column of an unknown name is taken for another variable, but may be a station."""
    unused = [
        Path(source).name
        for source, contents in tables.items()
        if not contents.readings and _unknown_columns(contents.account)
    ]
    tell(
        len(unused),
        f"These have no column that is known as {name}, and were left out: {listed(unused)}. If "
        f"their columns are stations, pass {advice(variables={name: '*'})}.",
    )


def _unknown_columns(account: Mapping[str, str]) -> list[str]:
    unread = [column for column, role in account.items() if role.endswith(", not asked for")]
    return [column for column in unread if not quantity_of(column)]


def _given_place(stations: list[str], lat: float | None, lon: float | None) -> pd.DataFrame:
    given = {
        name: check_number(name, x) for name, x in (("lat", lat), ("lon", lon)) if x is not None
    }
    if given and len(stations) > 1:
        raise OptionError(
            f"One position cannot be that of {len(stations):,} stations. Give a table of them, in "
            f"the form {advice(locations='stations.csv')}."
        )
    return pd.DataFrame(given, stations[:1])
