"""The dates of a file's rows, decoded from its time coordinate, its name or `start`."""

import datetime
import functools
import itertools
import os
import re
from collections.abc import Mapping
from typing import Any

import cftime
import numpy as np

from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError, advice
from gridrought.io.products.header import (
    MONTH,
    YEAR,
    FileDates,
    Header,
    StoredVariable,
    files_named,
)
from gridrought.io.products.labels import LONE_YEAR, dates_of, day_of, read_label
from gridrought.records.periods import read_date
from gridrought.records.steps import SECONDS_PER_DAY, day_number, days_in_month, later
from gridrought.records.timeaxis import (
    MAX_YEARS,
    date_label,
    day_numbers,
    needs_its_bounds,
    span_a_month,
)

_CALENDARS = {
    "gregorian": "standard",
    "proleptic_gregorian": "standard",
    "365_day": "noleap",
    "366_day": "all_leap",
}
_TIME_NAMES = ("valid_time", "time", "date", "t", "year")
_STACK_DIMS = {"time", "t", "z", "band", "layer", "lyr", "month", "day", "date"}
_MAP_DIMS = {"lat", "latitude", "lon", "longitude", "x", "y", "rlat", "rlon", "easting", "northing"}
_UTC_OFFSET = re.compile(r"(?<=:\d\d)(\.0*)? ?\+\d\d?(:?\d\d)?$")  # east of Greenwich
_JULIAN_DAY_OF_2000 = 2_451_544.5


@functools.lru_cache(maxsize=2048)
def _origin_and_unit(units: str, calendar: str) -> tuple[int, float]:
    """In seconds. cftime knows that a standard calendar is Julian before 1582."""
    epoch = cftime.datetime(1970, 1, 1, calendar=calendar)
    dates = [epoch, epoch + datetime.timedelta(days=365)]
    at_epoch, later_on = cftime.date2num(dates, units, calendar).tolist()
    unit = 365 * SECONDS_PER_DAY / round(later_on - at_epoch)
    return int(day_number(1970, 1, 1, calendar)) * SECONDS_PER_DAY - round(at_epoch * unit), unit


def _counted_days(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    origin, unit = _origin_and_unit(units, calendar)
    return (origin + np.rint(values.astype(np.float64) * unit)) / SECONDS_PER_DAY


def decode_dates(values: np.ndarray, attrs: Mapping[str, Any]) -> tuple[np.ndarray, str] | None:
    """Day numbers and their calendar, or None if these are not dates."""
    units = str(attrs.get("units", "")).strip()
    calendar = str(attrs.get("calendar", "standard")).lower()
    if values.dtype.kind == "M" or isinstance(values.flat[0], cftime.datetime):
        day, calendar = day_numbers(values)
    elif values.dtype.kind not in "fiu":
        dates = dates_of([read_label(str(text)) for text in values], None)
        return (dates.day, dates.calendar) if dates else None
    elif since := re.match(r"(month|year)s? since (\d+)(?:-(\d+))?", units, re.IGNORECASE):
        passed = np.floor(values * (12 if since[1].lower() == "year" else 1) + 1e-3)
        months = int(since[2]) * 12 + int(since[3] or 1) - 1 + passed.astype(np.int64)
        calendar = "standard" if calendar.startswith("360") else calendar  # only a way to count
        day = day_number(months // 12, months % 12 + 1, 1, calendar).astype(np.float64)
    elif " since " in units:
        day = _counted_days(values, local := _UTC_OFFSET.sub("", units), calendar)
        if local != units and (day % 1).any():  # local midnights stay: in UTC they are a day early
            day = _counted_days(values, units, calendar)
    elif re.fullmatch("julian[ _]days?", units, re.IGNORECASE) and values.min() > 1e6:
        passed = values.astype(np.float64) - _JULIAN_DAY_OF_2000
        return later(passed, day_of(2000, 1, 1)[0]), "standard"
    else:
        return _decode_digits(values, calendar)
    return day, _CALENDARS.get(calendar, calendar)


def _decode_digits(values: np.ndarray, calendar: str) -> tuple[np.ndarray, str] | None:
    """19790101 as the CDS and CDO may write it, 197901, 1979, or Earth Engine's milliseconds."""
    whole = values.astype(np.int64)
    if 1e11 < np.abs(whole).max() < 1e13 and not (whole % 1_800_000).any():
        return later(whole / (1000 * SECONDS_PER_DAY), day_of(1970, 1, 1)[0]), "standard"
    if ((whole > 1000_00_00) & (whole < 3000_00_00)).all():
        year, month, day = whole // 10_000, whole // 100 % 100, whole % 100
    elif ((whole > 1700_00) & (whole < 2400_00)).all():
        year, month, day = whole // 100, whole % 100, np.ones_like(whole)
    elif ((whole > 1700) & (whole < 2400) & (whole == values)).all():
        year, month, day, values = whole, np.ones_like(whole), np.ones_like(whole), whole
    else:
        return None
    if not ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
        return None
    calendar = _CALENDARS.get(calendar, calendar)
    if (is_beyond := day > days_in_month(year, month, calendar)).any():
        raise ValueError(f"{whole[is_beyond][0]} is no day of the {calendar} calendar")
    return later(day_number(year, month, day, calendar) + (values - whole), 0), calendar


def _is_time(name: str, stored: StoredVariable) -> bool:
    units = str(stored.attrs.get("units"))
    is_dated = " since " in units or "julian" in units or np.dtype(stored.dtype).kind == "M"
    return len(stored.dims) < 2 and (name.lower() in _TIME_NAMES or is_dated)


def read_dates(header: Header) -> FileDates | None:
    """The dates of a file, from its time coordinate."""
    if "valid_time" in header.coords and len(header.coords["valid_time"].dims) > 1:
        raise InputError(
            f"{header.label} is laid out by forecast start and step. Pass its GRIB file's path."
        )
    if {"year", "month"} <= header.sizes.keys():
        raise InputError(
            f"{header.label} has years and months as two dimensions. Stack them into one time "
            "axis with xarray, and pass that Dataset."
        )
    names = [name for name, stored in header.coords.items() if _is_time(name, stored)]
    names.sort(
        key=lambda name: (not header.coords[name].dims, name != "valid_time", name == "year")
    )
    for name in names:
        stored = header.coords[name]
        values = np.atleast_1d(np.asarray(stored.values))
        try:
            if not values.size or (values != values).any():
                raise ValueError("it is empty or has missing dates")
            decoded = decode_dates(values, stored.attrs)
            if decoded and np.abs(decoded[0]).max() > MAX_YEARS * 366:
                raise ValueError("it has fill values")
        except (ValueError, IndexError, OverflowError) as error:
            raise InputError(
                f"The time axis {name!r} of {header.label} cannot be read (units "
                f"{stored.attrs.get('units')!r}: {error}). Correct it in the file."
            ) from error
        if decoded:
            dates = FileDates(stored.dims[0] if stored.dims else None, *decoded)
            return _with_bounds(dates, header.coords.get(stored.attrs.get("bounds", "")), stored)
    return None


def _with_bounds(
    dates: FileDates, bounds: StoredVariable | None, time: StoredVariable
) -> FileDates:
    if bounds is None or bounds.values is None or bounds.values.size != 2 * len(dates.day):
        return dates
    if (bounds.values != bounds.values).any():
        return dates
    decoded = decode_dates(bounds.values.ravel(), {**time.attrs, **bounds.attrs})
    if decoded is None:
        return dates
    start, end = decoded[0].reshape(-1, 2).T
    if not ((start < end) & (start <= dates.day) & (dates.day <= end + 1)).all():
        return dates
    length = round((end[0] - start[0]) * SECONDS_PER_DAY) / SECONDS_PER_DAY
    if span_a_month(start[0], end[0]):
        return FileDates(
            dates.dim, (start + end) // 2, dates.calendar, MONTH if length < 32 else length
        )
    is_moved = needs_its_bounds(dates.day[0], start[0], end[0], dates.calendar)
    return FileDates(
        dates.dim, start if is_moved else dates.day, dates.calendar, length, is_moved=is_moved
    )


def stack_dim(header: Header) -> str | None:
    """The dimension along which an undated file holds its maps, if one alone can be that."""
    others = [
        dim for dim, size in header.sizes.items() if dim.lower() not in _MAP_DIMS and size > 1
    ]
    named = [dim for dim in others if dim.lower() in _STACK_DIMS] or others
    return named[0] if len(named) == 1 else None


def _positions(header: Header, dim: str | None) -> np.ndarray:
    """Of each map in its stack, from 0."""
    return np.arange(header.sizes[dim] if dim else 1) if header.layers is None else header.layers


def date_by_name(header: Header, freq: str) -> None:
    """Date one map by the name of its file, or twelve by the year there."""
    stem, dim = os.path.splitext(header.name)[0], stack_dim(header)
    years = [int(year) for year in LONE_YEAR.findall(stem)]
    if dim is not None and dim.lower() in _STACK_DIMS:
        if len(years) == 1 and sorted(positions := _positions(header, dim)) == list(range(12)):
            header.dates = FileDates(dim, day_of(years[0], positions + 1, 1), step_days=MONTH)
    elif header.layers is None:
        header.dates = dates_of([read_label(stem)], None)
        if header.dates is None and len(years) == 1 and freq == "year":
            header.dates = FileDates(None, day_of(years[0], 1, 1), step_days=YEAR)


def how_to_date(header: Header) -> str:
    """Advice for a file without dates. Its examples are as near as the file's name allows."""
    years, dim = LONE_YEAR.findall(header.name), stack_dim(header)
    if header.dates is None and (dim or header.layers is not None):
        month = f"{years[0] if years else 2001}-01"
        if dim and header.sizes[dim] in (365, 366):
            return f"Give the day of its first map, as in {advice(start=f'{month}-01')}."
        return (
            f"Give the month of its first map, as in {advice(start=month)}, or the day if the maps "
            "are daily."
        )
    fix = "It needs a time coordinate, or a date such as 2001-02 in the name of its file."
    return (
        f"{fix} If it is of a whole year, pass {advice(freq='year')}." if len(years) == 1 else fix
    )


def _in_turn(name: str, headers: list[Header]) -> list[Header]:
    """Files whose names differ only by a number that counts up by one, in that order."""
    is_alike = len({re.sub(r"\d+", "#", header.name) for header in headers}) == 1
    numbers = zip(*(re.findall(r"\d+", h.name) for h in headers), strict=True) if is_alike else ()
    counters = [list(map(int, own)) for own in numbers if len(set(own)) > 1]
    if len(counters) != 1 or (np.diff(np.sort(counters[0])) != 1).any():
        raise InputError(
            f"{headers[0].label} and {headers[1].label} both hold {name} without dates, and one "
            "start cannot tell their order. Number the files 1, 2, 3 without a gap, or put a date "
            "such as 2001-02 in each name."
        )
    return [headers[at] for at in np.argsort(counters[0])]


def _steps_passed(undated: list[Header]) -> dict[int, np.ndarray]:
    """For each file by its id, how many steps its maps lie after the first of their variable."""
    passed = {id(header): _positions(header, stack_dim(header)) for header in undated}
    by_first_map: dict[tuple[str, int], list[Header]] = {}
    for header in undated:
        by_first_map.setdefault((min(header.variables), passed[id(header)][0]), []).append(header)
    for (name, _), headers in by_first_map.items():
        if len(headers) > 1:
            headers = _in_turn(name, headers)
            for before, header in itertools.pairwise(headers):
                passed[id(header)] = passed[id(header)] + passed[id(before)].max() + 1
            order = f"{headers[0].name} to {headers[-1].name}"
            count(1, f"The files were taken to follow one another, from {order}.")
    return passed


def date_from_start(headers: list[Header], start: str | int | datetime.date, freq: str) -> None:
    """Date stacks that state no dates: as days, dekads, months or years, as `start` is one."""
    dekad = re.fullmatch(r"(\d{4}-\d\d)-?d([123])", str(start), re.I)
    first = read_date("start", start, dekad[1] if dekad else start) or ()
    undated = [header for header in headers if header.dates is None and header.variables]
    if not first or not undated:
        raise OptionError(
            f"The start {start!r} is for files without dates, and {files_named(headers)} has its "
            "own. Leave it out; period selects a part of the record."
        )
    year, month, day = (*first, 1, 1)[:3]
    steps_passed = _steps_passed(undated)
    for header in undated:
        passed, dim = steps_passed[id(header)], stack_dim(header)
        if len(first) == 3:
            header.dates = FileDates(dim, day_of(year, month, day) + passed, step_days=1)
        elif dekad:
            months, nth = np.divmod(3 * (year * 12 + month - 1) + int(dekad[2]) - 1 + passed, 3)
            days = day_of(months // 12, months % 12 + 1, 10 * nth + 1)
            header.dates = FileDates(dim, days, step_days=MONTH / 3)
        else:
            is_yearly = len(first) == 1 and freq == "year"
            months = year * 12 + month - 1 + passed * (12 if is_yearly else 1)
            days = day_of(months // 12, months % 12 + 1, 1)
            header.dates = FileDates(dim, days, step_days=YEAR if is_yearly else MONTH)
    if len(first) == 3 and day == 1:
        last = max(header.dates.day.max() for header in undated if header.dates)
        count(
            1,
            f"The start is a day, so the maps are taken as days, up to "
            f"{date_label(last, 'standard', 1)}. If they are months, pass "
            f"{advice(start=f'{year:04d}-{month:02d}')}.",
        )
