"""Reading a time coordinate: its order, calendar, bounds and step.

A moment is a day number: days since the start of year 0 in the record's own calendar, with the time
as a fraction.
"""

import functools
import os
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.grid import SameKind
from gridrought.errors import InputError
from gridrought.records.steps import (
    SECONDS_PER_DAY,
    STEPS_PER_YEAR,
    Steps,
    day_number,
    days_in_month,
    month_starts,
    steps_of_years,
    years_spanned,
)

MAX_YEARS = 20_000  # a longer span is a mistyped date, and would fill the memory with gaps
SHORTEST_MONTH = 27.5  # days between stamps
_SHORTEST_BOUNDS = 26.5  # of a month: CDO ends them on the last day that it averaged
_MOST_UNEVEN = 0.1  # of the gaps between composites, which a leap day may stretch
_SPACING_DAYS = {"pentad": (3, 6), "week": (7, 9), "dekad": (8, 11)}


def day_numbers(stamps: np.ndarray) -> tuple[np.ndarray, str]:
    """The day numbers of NumPy's or cftime's dates, and their calendar."""
    if stamps.dtype.kind == "M":
        if np.isnat(stamps).any():
            raise InputError("The time axis has a missing date (NaT). Drop that step.")
        calendar, seconds = "standard", stamps.astype("datetime64[s]").astype(np.int64)
        day = day_number(1970, 1, 1, calendar)
    else:
        calendar = stamps[0].calendar
        parts = [(t.year, t.month, t.day, t.hour * 3600 + t.minute * 60 + t.second) for t in stamps]
        *date, seconds = np.array(parts, np.int64).T
        day = day_number(date[0], date[1], date[2], calendar)
    return (day * SECONDS_PER_DAY + seconds) / SECONDS_PER_DAY, calendar


def stamps_of(day: np.ndarray, calendar: str) -> np.ndarray:
    """Day numbers as the dates that xarray would hold."""
    seconds = np.rint((day - day_number(1970, 1, 1, calendar)) * SECONDS_PER_DAY).astype(np.int64)
    if calendar != "standard":
        return np.asarray(cftime.num2date(seconds, "seconds since 1970-01-01", calendar))
    stamps = seconds.astype("datetime64[s]")
    return stamps.astype("datetime64[ns]") if np.abs(seconds).max() < 9.1e9 else stamps


def date_label(day: float, calendar: str, spacing: float) -> str:
    """A month, a day or a minute, as suits the days between rows."""
    text = str(stamps_of(np.array([day]), calendar)[0]).replace("T", " ")
    return text[: 7 if spacing >= SHORTEST_MONTH else 16 if spacing < 1 else 10]


def usual_spacing(day: np.ndarray) -> float:
    """The median of the days between sorted day numbers that differ, or NaN if none do."""
    gaps = np.diff(day)
    gaps = np.sort(gaps[gaps > 0])
    usual = gaps[(len(gaps) - 1) // 2] if len(gaps) else np.nan
    return float(np.rint(usual * SECONDS_PER_DAY) / SECONDS_PER_DAY)


def may_stamp_a_month(day: float, calendar: str) -> bool:
    """Months are stamped at their start, middle or end."""
    of_month = int(day - month_starts(np.array([day]), calendar)[0]) + 1
    return of_month in (1, 14, 15, 16, 17) or of_month >= 28


def span_a_month(start: float, end: float) -> bool:
    """Whether time bounds are those of a month or more."""
    return end - start >= _SHORTEST_BOUNDS


def needs_its_bounds(stamp: float, start: float, end: float, calendar: str) -> bool:
    """Whether a stamp alone would be taken for another time than that between its bounds.

    Some models stamp January on 1 February, and a composite of days may be stamped midway.
    """
    if span_a_month(start, end):
        return stamp == end and end - month_starts(np.array([end]), calendar)[0] < 1
    return start < stamp and (stamp == end or end - start > 1.5)


def holds_dates(coordinate: xr.Variable) -> bool:
    if coordinate.dtype.kind == "O" and coordinate.chunks is None and coordinate.size:
        return isinstance(coordinate.values.flat[0], cftime.datetime | pd.Period)
    return coordinate.dtype.kind == "M"


def dated_dims(data: xr.DataArray | xr.Dataset) -> list[Hashable]:
    """The dimensions whose coordinates hold dates."""
    coordinates = data.coords.variables
    return [dim for dim in data.dims if dim in coordinates and holds_dates(coordinates[dim])]


def time_dim(data: xr.DataArray | xr.Dataset) -> Hashable:
    """The name of the dimension whose coordinate holds dates."""
    coordinates, dated = data.coords.variables, dated_dims(data)
    if "time" in dated or len(dated) == 1:
        return "time" if "time" in dated else dated[0]
    fix = "Add one, for example with assign_coords(time=pd.date_range(...))."
    if dated:
        fix = "Rename the one to follow to 'time'."
    else:
        for name, coordinate in coordinates.items():
            if coordinate.ndim < 2 and holds_dates(coordinate):
                swap = dict.fromkeys(coordinate.dims, name)
                fix = f"Use .swap_dims({swap})." if swap else f"Use .expand_dims({name!r})."
    raise InputError(
        f"The data needs one dimension whose coordinate holds dates, and has {len(dated)} among "
        f"{tuple(data.dims)}. {fix}"
    )


def _local_time(index: pd.DatetimeIndex) -> pd.DatetimeIndex:
    local, universal = index.tz_localize(None), index.tz_convert(None)
    if local.normalize().is_unique:
        return local
    # Summer time would repeat one hour each year and skip another.
    return universal + (local - universal).min()


def plain_dates(data: SameKind) -> SameKind:
    """`data` with pandas periods as their first moment, and zoned dates as local time."""
    for dim in data.dims:
        index = data.get_index(dim)
        if isinstance(index, pd.PeriodIndex) or getattr(index, "tz", None):
            dates = _local_time(index) if index.dtype.kind == "M" else index.to_timestamp()
            data = data.assign_coords({dim: (dim, dates.values, data[dim].attrs)})
    return data


def _bounds_name(time: xr.Variable) -> str | None:
    return time.attrs.get("bounds", time.encoding.get("bounds"))


def _is_misleading(stamps: np.ndarray, edges: np.ndarray) -> bool:
    (stamp, start, end), calendar = day_numbers(np.append(stamps[:1], edges[0]))
    return needs_its_bounds(stamp, start, end, calendar)


def _starts(edges: np.ndarray) -> np.ndarray:
    """A model's first month may open some minutes before midnight."""
    is_monthly = span_a_month(*day_numbers(edges[0])[0])
    return xr.DataArray(edges[:, 0]).dt.round("D").values if is_monthly else edges[:, 0]


def _restamped(data: SameKind, dim: Hashable, stamps: np.ndarray) -> SameKind:
    """With stamps that lie in their steps, and so need no bounds."""
    time = data.coords.variables[dim].to_base_variable().copy(data=stamps)
    for notes in (time.attrs, time.encoding):
        notes.pop("bounds", None)
    return data.assign_coords({dim: time})


def within_bounds(data: xr.Dataset) -> xr.Dataset:
    """`data` with each stamp inside the time that its value covers, in place of time bounds."""
    for dim in dated_dims(data):
        time = data.coords.variables[dim]
        name = _bounds_name(time)
        if name not in data.variables or not time.size:
            continue
        bounds = data.variables[name].to_base_variable()
        if bounds.ndim != 2 or bounds.size != 2 * time.size or not holds_dates(bounds):
            continue
        edges = bounds.transpose(dim, ...).values
        stamps = _starts(edges) if _is_misleading(time.values, edges) else time.values
        data = _restamped(data.drop_vars([name]), dim, stamps)
    return data


def _delay_in_file(source: str, dim: Hashable, bounds: str) -> Any:
    """How long after the start of its `bounds` a file first stamps, if that misleads.

    Else 0, or None if the file cannot tell. Days are never a month late, even without their bounds.
    Only these two variables are read: to read text from a NetCDF-4 file that is open elsewhere can
    crash the process.
    """
    stores = xr.backends
    opener = stores.NetCDF4DataStore.open if os.path.isfile(source) else stores.ZarrStore.open_group
    try:
        with opener(source) as store:
            held = store.get_variables()
            if bounds not in held:
                stamps = xr.decode_cf(xr.Dataset({dim: held[dim][:2]}))[dim].values
                is_daily = len(stamps) > 1 and usual_spacing(day_numbers(stamps)[0]) <= 1
                return 0 if is_daily else None
            dim = held[bounds].dims[0]
            first = xr.decode_cf(xr.Dataset({bounds: held[bounds][:1], dim: held[dim][:1]}))
            stamps, edges = first[dim].values, first[bounds].values
    except (KeyError, OSError, ValueError):
        return None
    return stamps[0] - edges[0, 0] if _is_misleading(stamps, edges) else 0


def _are_own_months(data: xr.DataArray | xr.Dataset, dim: Hashable, bounds: str) -> bool:
    """Whether the stamps were made anew, from a file whose own were not a month late.

    Resampling keeps the name of the bounds. It drops the encoding of time, but not of the places.
    """
    if "units" in data.coords.variables[dim].encoding:
        return False
    sources = (place.encoding.get("source") for place in data.coords.variables.values())
    source = next(filter(None, sources), None)
    delay = source and _delay_in_file(source, dim, bounds)
    return delay is not None and (not delay or pd.Timedelta(delay).days < _SHORTEST_BOUNDS)


def _without_its_bounds(data: SameKind, dim: Hashable) -> SameKind:
    """A DataArray cannot hold the bounds that its time names. The file that it came from does."""
    time, index = data.coords.variables[dim], data.get_index(dim)
    bounds, source = _bounds_name(time), time.encoding.get("source")
    if bounds is None or not (index == index.floor("D")).all():
        return data
    is_monthly = bool((np.asarray(index.day) == 1).all())
    delay = source and _delay_in_file(source, dim, bounds)
    if delay:
        steps = round(pd.Timedelta(delay).days / 30.4)
        earlier = index.shift(-steps, "MS") if is_monthly and steps else index - delay
        return _restamped(data, dim, np.asarray(earlier))
    if delay is None and is_monthly and not _are_own_months(data, dim, bounds):
        raise InputError(
            f"The time axis names bounds, {bounds!r}, that did not come with it, and some models "
            "stamp each month on the 1st of the next. Pass the Dataset with its bounds or, if each "
            "stamp lies in its own month, as after resample() of days, remove 'bounds' from the "
            f"attrs and encoding of {dim!r}."
        )
    return _restamped(data, dim, time.values)


def is_made_by_xarray(units: str | None, calendar: str, first: float) -> bool:
    """Whether a time axis that is stored so, and begins on day `first`, may come from `resample`.

    That leaves it without units, and xarray then counts from its first stamp. Providers seldom do.
    """
    origin = re.fullmatch(r"\w+ since (\d+)-(\d+)-(\d+)( 00:00:00(\.0+)?)?", units or "")
    if origin is None:
        return not units
    year, month, day = map(int, origin.groups()[:3])
    return 1 <= month <= 12 and bool(abs(day_number(year, month, day, calendar) - first) < 31)


def in_own_steps(data: SameKind) -> SameKind:
    """`data` with no stamp beyond its step, for a function that has no other need to read time."""
    for dim in dated_dims(data):
        data = _without_its_bounds(data, dim)
    return data


def _stamps(data: xr.DataArray, dim: Hashable) -> np.ndarray:
    """GRIB's `time` is when a forecast began, which for a monthly mean is the month before."""
    time, valid = data.coords.variables[dim], data.coords.variables.get("valid_time")
    is_start = time.attrs.get("standard_name") == "forecast_reference_time"
    return (valid if is_start and valid is not None and valid.dims == (dim,) else time).values


@dataclass(frozen=True)
class TimeAxis:
    """Sorted day numbers without duplicates, and the stamps that they came from, if any.

    `stated_spacing` and `stated_skip` replace the `spacing` and `skipped_day` that these dates
    show, for a reader that has seen more of the record than they cover.
    """

    dim: Hashable
    calendar: str
    day: np.ndarray
    given_stamps: np.ndarray | None = None
    stated_spacing: float = np.nan
    stated_skip: tuple[int, int] | None = None

    @functools.cached_property
    def stamps(self) -> np.ndarray:
        given = self.given_stamps
        return stamps_of(self.day, self.calendar) if given is None else given

    @functools.cached_property
    def years(self) -> tuple[int, int]:
        return years_spanned(self.day, self.calendar)

    @functools.cached_property
    def spacing(self) -> float:
        """The usual number of days between stamps. A lone stamp has no spacing: NaN."""
        return self.stated_spacing if self.stated_spacing > 0 else usual_spacing(self.day)

    @functools.cached_property
    def freq(self) -> str | None:
        """The calendar step of the data, or None for one like an hour, 8 days or an ISO week."""
        spacing = self.spacing
        if self.stated_spacing >= SHORTEST_MONTH:
            return "year" if spacing >= 360 else "month"
        if not spacing < SHORTEST_MONTH:
            return "year" if len(self.day) > 2 and np.diff(self.day).min() >= 360 else "month"
        if 0.9 < spacing < 1.1:
            return "day"
        for freq, (shortest, longest) in _SPACING_DAYS.items():
            if shortest <= round(spacing) <= longest and self._sits_on(freq):
                return freq
        return None

    def is_at(self, freq: str) -> bool:
        """Whether each row is one step of `freq` already, as a lone stamp is taken to be."""
        return self.freq == freq or bool(np.isnan(self.spacing))

    def is_coarser_than(self, freq: str) -> bool:
        """Whether the rows lie too far apart to make steps of `freq`."""
        return self.spacing > 1.5 * 366 / STEPS_PER_YEAR[freq]

    @property
    def is_half_monthly(self) -> bool:
        """For an axis without a `freq`: whether each stamp is on the 1st or the 16th."""
        day = np.floor(self.day)
        return bool(np.isin(day - month_starts(day, self.calendar), (0, 15)).all())

    @functools.cached_property
    def is_irregular(self) -> bool:
        """Whether the dates are those of spot readings, as of a well, and not starts of periods.

        Composites follow each other evenly within a year, or are halves of months.
        """
        if self.freq is not None or self.spacing < 1.5 or self.is_half_monthly:
            return False
        day = np.floor(self.day)
        year = steps_of_years("year", self.calendar, *self.years).holding(day)
        is_uneven = (np.diff(day) % round(self.spacing) > 0) & (np.diff(year) == 0)
        return bool(is_uneven.sum() > _MOST_UNEVEN * len(is_uneven))

    @functools.cached_property
    def skipped_day(self) -> tuple[int, int] | None:
        """The month and day that a daily record of 365-day years leaves out of leap years.

        That is 29 February, or in Daymet 31 December, when every leap year lacks just that day.
        """
        if self.freq != "day":
            return None
        if self.stated_skip:
            return self.stated_skip
        for date in [(2, 29), (12, 31)]:
            extra = self.in_leap_years(*date)
            if len(extra) > 1 and not np.isin(extra, np.floor(self.day)).any():
                return date
        return None

    def in_leap_years(self, month: int, day: int) -> np.ndarray:
        """The day numbers of a date in those leap years that have a row for the day before."""
        years = np.arange(self.years[0], self.years[1] + 1)
        days = day_number(
            years[days_in_month(years, 2, self.calendar) == 29], month, day, self.calendar
        )
        return days[np.isin(days - 1, np.floor(self.day))]

    def _sits_on(self, freq: str) -> bool:
        """Whether the stamps keep one place in the steps of `freq`.

        Stamps that run on evenly, as ISO weeks do, keep one for a while by chance. So those must
        be at the very start, middle or end.
        """
        steps = steps_of_years(freq, self.calendar, *self.years)
        own, day = steps[steps.holding(self.day)], np.floor(self.day)
        offset = day - own.first_day
        if (np.diff(day) % round(self.spacing)).any():
            return any(np.ptp(offset - own.days * anchor) <= 1 for anchor in (0, 0.5, 1))
        return any(
            (abs(offset - (days - 1) * anchor) <= 0.5).all()
            for days in (own.days, steps.days[0])  # their true lengths, or the usual one
            for anchor in (0, 0.5, 1)
        )

    def locate(self, freq: str | None = None) -> tuple[Steps, np.ndarray]:
        """The steps from the first stamp to the last, and each stamp's position among them."""
        freq = freq or self.freq
        if freq is None:
            raise InputError(
                f"The data has a step of {self.spacing:.3g} days, which is none of the calendar's: "
                "a day, a month, a year, six pentads or three dekads in each month, or 52 weeks "
                "from each 1 January. Resample it to days or months, or let gd.standardize or a "
                "reader make such steps with `freq`."
            )
        steps = steps_of_years(freq, self.calendar, *self.years)
        position = steps.holding(self.day)
        repeated = np.flatnonzero(np.diff(position) == 0)
        if len(repeated):
            raise _duplicate(f"The {freq} {steps.label(position[repeated[0]])}")
        return steps[position[0] : position[-1] + 1], position - position[0]


def _duplicate(what: str) -> InputError:
    return InputError(f"{what} occurs more than once in the time axis. Keep one of the copies.")


def read_time(data: xr.DataArray) -> tuple[xr.DataArray, TimeAxis]:
    """`data` in time order, and its time axis."""
    if not isinstance(data, xr.DataArray):
        raise InputError(f"Expected an xarray DataArray, not {type(data).__name__}. Pass one.")
    if data.sizes.get("time") == 0 or not data.sizes[dim := time_dim(data)]:
        raise InputError("The time axis is empty. Check the period that was selected.")
    data = _without_its_bounds(plain_dates(data), dim)
    stamps = _stamps(data, dim)
    day, calendar = day_numbers(stamps)
    if not (np.diff(day) > 0).all():
        order = np.argsort(day, kind="stable")
        data, stamps, day = data.isel({dim: order}), stamps[order], day[order]
        repeated = np.flatnonzero(np.diff(day) == 0)
        if len(repeated):
            raise _duplicate(f"The date {str(stamps[repeated[0]])[:16].replace('T', ' ')}")
    axis = TimeAxis(dim, calendar, day, stamps)
    first, last = axis.years
    if last - first > MAX_YEARS:
        raise InputError(f"The dates run from {first} to {last}, over {MAX_YEARS} years: fix them.")
    return data, axis


def source_days(array: xr.DataArray) -> float:
    """The days between rows, as their reader found them before any summing. NaN if unknown."""
    return float(np.fmin(array.attrs.get("source_step", np.nan), read_time(array)[1].spacing))
