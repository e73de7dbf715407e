"""Calendars, and the regular steps (months, dekads, weeks, ...) into which they divide."""

import functools
from dataclasses import dataclass
from typing import Any, TypeAlias

import cftime
import numpy as np

from gridrought.errors import InputError

Numbers: TypeAlias = int | np.ndarray

# Pentads and dekads divide each month, as in CHIRPS. Week w starts on day 7w - 6 of the year, as
# at NOAA. The last of each takes the days left over.
STEPS_PER_YEAR = {"day": 366, "pentad": 72, "week": 52, "dekad": 36, "month": 12, "year": 1}
SECONDS_PER_DAY = 86_400
LEAP_DAY = 59  # the season of 29 February
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def _leap_years_before(year: Numbers, calendar: str) -> Numbers:
    if calendar in ("noleap", "365_day", "360_day"):
        return 0 * year
    if calendar in ("all_leap", "366_day"):
        return year
    julian = (year + 3) // 4
    return julian if calendar == "julian" else julian - (year + 99) // 100 + (year + 399) // 400


def day_number(year: Numbers, month: Numbers, day: Numbers, calendar: str) -> np.ndarray:
    """Days since the start of year 0. `month` may be 13, the next January."""
    if calendar == "360_day":
        return np.asarray(360 * year + 30 * (month - 1) + day - 1)
    before_month = _DAYS_BEFORE_MONTH[month - 1]
    leap_days = _leap_years_before(year + (month > 2), calendar)
    return np.asarray(365 * year + leap_days + before_month + day - 1)


def days_in_month(year: Numbers, month: Numbers, calendar: str) -> np.ndarray:
    return day_number(year, month + 1, 1, calendar) - day_number(year, month, 1, calendar)


def days_in_year(year: Numbers, calendar: str) -> np.ndarray:
    return day_number(year + 1, 1, 1, calendar) - day_number(year, 1, 1, calendar)


def years_spanned(day: np.ndarray, calendar: str) -> tuple[int, int]:
    """The years of the earliest and the latest of some day numbers."""
    years, mean_length = [], int(day_number(400, 1, 1, calendar)) / 400
    for end in (float(day.min()), float(day.max())):
        year = int(end // mean_length) + 1  # which is right to within one
        while day_number(year, 1, 1, calendar) > end:
            year -= 1
        years.append(year)
    return years[0], years[1]


def later(day: np.ndarray, days: float) -> np.ndarray:
    """Day numbers moved on, and kept to whole seconds so that equal moments compare equal."""
    return np.rint((day + days) * SECONDS_PER_DAY) / SECONDS_PER_DAY


@dataclass(frozen=True)
class Steps:
    """Consecutive steps, none absent. A step's `season` is its place in the year, from 0."""

    freq: str
    calendar: str
    year: np.ndarray
    month: np.ndarray
    day: np.ndarray
    season: np.ndarray
    days: np.ndarray

    def __len__(self) -> int:
        return len(self.year)

    @property
    def season_dim(self) -> str:
        """The name of the dimension along which fitted parameters have their seasons."""
        return {"day": "dayofyear", "year": "season"}.get(self.freq, self.freq)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Steps):
            return False
        is_alike = (self.freq, self.calendar) == (other.freq, other.calendar)
        return is_alike and (self is other or np.array_equal(self.key, other.key))

    def __hash__(self) -> int:
        return hash((self.freq, len(self)))

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> "Steps":
        fields = (self.year, self.month, self.day, self.season, self.days)
        return Steps(self.freq, self.calendar, *(field[rows] for field in fields))

    @property
    def per_year(self) -> int:
        is_short = self.freq == "day" and self.calendar == "360_day"
        return 360 if is_short else STEPS_PER_YEAR[self.freq]

    @property
    def key(self) -> np.ndarray:
        """An increasing number that is the same for one step in two inputs."""
        return self.year * self.per_year + self.season

    @functools.cached_property
    def first_day(self) -> np.ndarray:
        return day_number(self.year, self.month, self.day, self.calendar)

    @property
    def lengths(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The days in each step, in its month and in its year, for `Conversion.factors`."""
        month_days = days_in_month(self.year, self.month, self.calendar)
        return self.days, month_days, days_in_year(self.year, self.calendar)

    def holding(self, day: np.ndarray) -> np.ndarray:
        """The position of the step that holds each day number."""
        return np.searchsorted(self.first_day, day, side="right") - 1

    def refuse_lone_date(self, what: str, date: str, days: float) -> None:
        """Refuse one row of an input that came in shorter steps, each of `days`.

        One day of rain, dated the 1st, would read as a month of drought.
        """
        if days < 0.6 * self.days.min():
            raise InputError(
                f"{what} has only {date}, and came in steps of {days:.3g} days, so this is not a "
                f"whole {self.freq}. Give all of it, or the {self.freq} before it as well."
            )

    def label(self, position: int) -> str:
        text = f"{self.year[position]:04d}-{self.month[position]:02d}-{self.day[position]:02d}"
        return text[: {"year": 4, "month": 7}.get(self.freq, 10)]

    def last_day(self, position: int) -> str:
        """The last day of a step, such as "2010-12-31"."""
        year, month = int(self.year[position]), int(self.month[position])
        day = int(self.day[position] + self.days[position]) - 1
        while day > (length := int(days_in_month(year, month, self.calendar))):
            month, day = month + 1, day - length
        return f"{year:04d}-{month:02d}-{day:02d}"

    def stamps(self, like: np.ndarray) -> np.ndarray:
        """The start of each step, as the same kind of date as `like`."""
        if like.dtype.kind == "M":
            months = ((self.year - 1970) * 12 + self.month - 1).astype("datetime64[M]")
            return (months.astype("datetime64[D]") + (self.day - 1)).astype(like.dtype)
        kind: Any = type(like.flat[0])
        if kind is cftime.datetime:
            kind = functools.partial(kind, calendar=self.calendar)
        return np.array([kind(*date) for date in zip(self.year, self.month, self.day, strict=True)])


@functools.lru_cache(maxsize=64)
def steps_of_years(freq: str, calendar: str, first_year: int, last_year: int) -> Steps:
    """Every step from the start of `first_year` to the end of `last_year`."""
    months = np.arange(first_year * 12, (last_year + 1) * 12)
    lengths = days_in_month(months // 12, months % 12 + 1, calendar)
    year, month = np.repeat(months // 12, lengths), np.repeat(months % 12 + 1, lengths)
    day = np.arange(len(year)) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
    if freq == "day":
        season = day_number(0, month, day, "360_day" if calendar == "360_day" else "all_leap")
    elif freq == "week":
        in_year = day_number(year, month, day, calendar) - day_number(year, 1, 1, calendar)
        season = np.minimum(in_year // 7, 51)
    elif freq == "year":
        season = 0 * year
    else:
        in_month = STEPS_PER_YEAR[freq] // 12
        season = (month - 1) * in_month + np.minimum((day - 1) // (30 // in_month), in_month - 1)
    starts = np.flatnonzero(np.diff(year * 366 + season, prepend=-1))
    days = np.diff(starts, append=len(year))
    return Steps(freq, calendar, year[starts], month[starts], day[starts], season[starts], days)


def month_starts(day: np.ndarray, calendar: str) -> np.ndarray:
    """The day number of the 1st of the month that holds each day number."""
    months = steps_of_years("month", calendar, *years_spanned(day, calendar))
    return months.first_day[months.holding(day)].astype(np.float64)
