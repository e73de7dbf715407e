"""Gridded products, opened as they were downloaded."""

import datetime
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from gridrought.cube.tally import count, uncounted
from gridrought.errors import (
    GridroughtError,
    InputError,
    OptionError,
    UnitsError,
    advice,
    advised,
    choose,
    listed,
)
from gridrought.io.overview import period_and_gaps
from gridrought.io.products import catalog, era5
from gridrought.io.products.cells import CRS_NAME, CellSelection
from gridrought.io.products.dates import date_by_name, date_from_start
from gridrought.io.products.derive import derive
from gridrought.io.products.formats import read_headers
from gridrought.io.products.header import Header
from gridrought.io.products.matching import (
    find_variables,
    tell_of_other_names,
    tell_of_unused_files,
    unused_variables,
)
from gridrought.io.products.recipes import Product
from gridrought.io.products.registry import product_named
from gridrought.io.products.series import (
    ReadOptions,
    UnusableError,
    check_one_calendar,
    conversion_of,
)
from gridrought.io.products.sources import Paths
from gridrought.records.inputs import public
from gridrought.records.options import check_count
from gridrought.records.periods import Period, PeriodLike, read_period
from gridrought.records.steps import STEPS_PER_YEAR
from gridrought.records.variables import VARIABLES

_KEPT_ATTRS = ("title", "source", "comment", "synthetic")
_MOST_PROBLEMS = 4  # that one error looks ahead for

_VariableNames = str | Mapping[str, str | None] | Iterable[str | Mapping[str, str | None]]


@public()
def open_product(
    source: Paths | xr.Dataset | xr.DataArray | xr.DataTree,
    *,
    product: str | None = None,
    bbox: Sequence[float] | None = None,
    period: PeriodLike | None = None,
    freq: str = "month",
    max_missing: int = 0,
    variables: str | Iterable[str] | Mapping[str, str | None] | None = None,
    units: Mapping[str, str] | None = None,
    start: str | int | datetime.date | None = None,
    keep_faulty: bool = False,
) -> xr.Dataset:
    """Open a provider's files as one lazy Dataset, with gridrought's names and units.

    Parameters
    ----------
    source : path, list of paths, Dataset, DataArray or DataTree
        A path, pattern or folder of NetCDF, GRIB, GeoTIFF, Zarr, zip or gzip files, or the URL of
        a Zarr store.
    product : str, optional
        The product, if it is not recognised: "era5", "era5-land", "gldas", "gleam", "cru-ts",
        "terraclimate", "merra2", "noaa-vhp", "chirps", "chelsa", "gridmet", "daymet", "imerg",
        "cf", or one added by `register_product`.
    bbox : four floats, optional
        Only the cells within west, south, east and north, in degrees. The box may cross the 0 or
        180 degree meridian.
    period : period, optional
        Only the steps from a first to a last year, month or day, such as 1991-2020.
    variables : str, list of str or dict, optional
        The names of variables in the files, such as {"pr": "RR"}, or a list of the only ones to
        read. One that gridrought does not know, such as "runoff", is passed on in its own units.
    units : dict, optional
        The true units where the files state none or wrong ones, such as {"pr": "mm/day"}.
    start : str, optional
        The date of the first map in a stack without dates: a month such as 2001-01 for monthly
        maps, a dekad such as 2001-01-D1, or a day such as 2001-01-01. Several files follow one
        another if their names differ only by a number that counts up by one.
    keep_faulty : bool
        Keep what the provider marks as wrong: faulty months, and values outside a file's valid
        range. By default they are missing.

    Returns
    -------
    Dataset
        Variables on (time, lat, lon), backed by Dask, with each step stamped at its start. The
        attribute `conversion` says how each was made, and `encoding["sources"]` lists the files.
        `attrs["left_out"]` lists the variables of the files that were not used.

    Examples
    --------
    >>> import pandas as pd
    >>> import xarray as xr
    >>> import gridrought as gd
    >>> time = pd.date_range("2001-01-01", "2001-02-28")
    >>> daily = xr.Dataset({"precip": ("time", [2.0] * 59, {"units": "mm/day"})}, {"time": time})
    >>> gd.open_product(daily).pr.values.tolist()
    [62.0, 56.0]
    """
    selection, dates = CellSelection(bbox), read_period("period", period)
    choose("freq", freq, STEPS_PER_YEAR)
    max_missing = check_count("max_missing", max_missing, 0)
    wanted = _wanted_variables(variables)
    is_selection = bool(wanted) and (not isinstance(variables, Mapping) or None in wanted.values())
    adjustable: dict[str, Any] = {  # the options that an error may advise
        "product": product,
        "variables": wanted,
        "units": _stated_units(units, wanted),
        "start": start,
        "freq": freq,
        "max_missing": max_missing,
    }
    if product is not None:
        product_named(product)  # before the files, which may be many
    attempt = functools.partial(
        _open, read_headers(source), selection, dates, keep_faulty, is_selection
    )
    try:
        return attempt(**adjustable)
    except InputError as error:
        error.args = (_with_later_problems(str(error), attempt, adjustable),)
        raise


def _with_later_problems(
    message: str, attempt: Callable[..., xr.Dataset], given: dict[str, Any]
) -> str:
    """`message` with the errors that its advice would run into, so that one retry is enough."""
    messages, fixes = [message], dict[str, Any]()
    while len(messages) < _MOST_PROBLEMS and (advice_given := advised(messages[-1])):
        if not advice_given[0].keys() <= given.keys():
            break
        for key, value in advice_given[0].items():
            for options in (given, fixes):
                options[key] = options.get(key, {}) | value if isinstance(value, dict) else value
        try:
            with uncounted():
                attempt(**given)
        except GridroughtError as later:
            if str(later) not in messages:
                messages.append(str(later))
                continue
        break
    if len(messages) == 1:
        return message
    reasons = " ".join(f"({number}) {text}" for number, text in enumerate(messages, 1))
    if not advised(messages[-1]):
        return reasons
    return f"Several things need settling, perhaps as {advice(**fixes)}. {reasons}"


def _open(
    read: list[Header],
    selection: CellSelection,
    period: Period,
    keep_faulty: bool,
    is_selection: bool,
    *,
    product: str | None,
    variables: dict[str, str | None],
    units: dict[str, str],
    start: str | int | datetime.date | None,
    freq: str,
    max_missing: int,
) -> xr.Dataset:
    headers = [replace(header, withheld={}) for header in read]  # each attempt starts afresh
    if start is not None:
        date_from_start(headers, start, freq)
    entry = _prepare(headers, product, freq)
    is_named = product is not None
    options = ReadOptions(entry, is_named, selection, period, freq, max_missing, units, keep_faulty)
    found = find_variables(headers, entry, variables, units, is_selection)
    arrays, problems = {}, {}
    for name, inputs in found.items():
        try:
            arrays[name] = derive(name, inputs, options)
        except InputError as error:
            if name in variables or not (variables or isinstance(error, UnusableError)):
                raise
            problems[name] = error
    if problems and not variables and not arrays.keys() - {"orog"}:
        raise next(iter(problems.values()))
    for name, problem in problems.items():
        count(1, f"{name} is left out. {problem}")
    check_one_calendar([h for n in arrays if "time" in arrays[n].dims for h in found[n].headers])
    used = [header for name in arrays for header in found[name].headers]
    tell_of_other_names(headers, used, [name for name in arrays if not variables.get(name)], entry)
    dataset = _dataset(arrays, entry, used)
    if dataset.sizes.get("time", 0) > 1 and (gaps := period_and_gaps(dataset, freq)[1]):
        count(1, f"The input has nothing for {listed(gaps, 5)}. Is a file missing?")
    if not is_selection and (unused := unused_variables(headers, found)):
        dataset.attrs["left_out"] = listed(unused, 30)
    tell_of_unused_files(headers, found, entry)
    return dataset


def _prepare(headers: list[Header], product: str | None, freq: str) -> Product:
    """The product of the files, whose headers are then corrected as it requires."""
    for header in headers:
        if header.dates is None:
            date_by_name(header, freq)
    entry = _common_product(headers) if product is None else product_named(product)
    if entry.prepare:
        for header in headers:
            entry.prepare(header)
    if entry.accumulation:
        era5.keep_one_stream(headers, freq)
    return entry


def _common_product(headers: list[Header]) -> Product:
    recognised = [(catalog.recognise(header), header) for header in headers]
    products = {p.name: (p, header) for p, header in recognised if p is not catalog.CF}
    if len(products) > 1:
        a, b = (f"{header.label} is {p.title}" for p, header in list(products.values())[:2])
        raise InputError(f"{a}, but {b}. Open each by itself, or name one product for all.")
    return next(iter(products.values()))[0] if products else catalog.CF


def _wanted_variables(variables: _VariableNames | None) -> dict[str, str | None]:
    """Each variable's name in the files, or None where it is to be found."""
    wanted: dict[str, str | None] = {}
    for item in [variables] if isinstance(variables, str | Mapping) else variables or []:
        wanted |= item if isinstance(item, Mapping) else {item: None}
    if not all(
        isinstance(name, str) and isinstance(text, str | None) for name, text in wanted.items()
    ):
        raise OptionError(f"variables={variables!r} is not allowed. Give names, as text.")
    return wanted


def _stated_units(units: Mapping[str, str] | None, wanted: Iterable[str]) -> dict[str, str]:
    if not isinstance(units, Mapping | None):
        raise OptionError(f"units={units!r} names no variable. Give {advice(units={'pr': units})}.")
    if units and "*" in units:  # a command's unit without a name, which a table may take
        fix = advice(units={"pr": units["*"]})
        raise OptionError(f"The unit {units['*']} lacks a name. Write it in the form {fix}.")
    for name, text in (units or {}).items():
        choose("units", name, [*VARIABLES, *wanted])
        if name in VARIABLES and not conversion_of(text, name):
            raise UnitsError(
                f"{text!r} is not a known unit of {VARIABLES[name].long_name.lower()}, such as "
                f"{VARIABLES[name].units!r}."
            )
    return dict(units or {})


def _dataset(arrays: dict[str, xr.DataArray], product: Product, used: list[Header]) -> xr.Dataset:
    attrs = {"product": product.name, "source": product.title}
    aligned = xr.align(*arrays.values(), join="outer", copy=False)
    coords = {key: c.variable for array in aligned for key, c in array.coords.items()}
    variables = {name: array.variable for name, array in zip(arrays, aligned, strict=True)}
    dataset = xr.Dataset(variables, coords, attrs)
    if used[0].kind == "dataset" or product is catalog.CF:
        dataset.attrs |= {k: v for k, v in used[0].attrs.items() if k in _KEPT_ATTRS}
    if "time" in dataset.coords:
        dataset["time"].attrs = {"standard_name": "time", "long_name": "time", "axis": "T"}
    if CRS_NAME in dataset.coords:
        for array in dataset.data_vars.values():
            array.encoding["grid_mapping"] = CRS_NAME
    paths = (header.source.path for header in used if header.source)
    dataset.encoding["sources"] = sorted(set(paths))
    return dataset
