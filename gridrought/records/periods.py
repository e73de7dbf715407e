"""Periods given as years, months or dates, and the split of a record into past and held out."""

import numbers
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from gridrought.cube.grid import SameKind
from gridrought.cube.positions import compact
from gridrought.errors import CalibrationError, InputError, OptionError, warn
from gridrought.records.options import plain
from gridrought.records.steps import Steps, day_number, days_in_month
from gridrought.records.timeaxis import in_own_steps, read_time, time_dim

MIN_YEARS, ADVISED_YEARS = 10, 30

# A year, a year and month, or a year, month and day.
Date: TypeAlias = tuple[int, ...]
Train: TypeAlias = float | int | str | Sequence[float | int | str]

_DATE = re.compile(r"(\d{1,5})(?:-(0?[1-9]|1[0-2])(?:-(0?[1-9]|[12]\d|3[01])(?:[T ].*)?)?)?")
# Two years, which may be a model's early ones, and not a year and a month.
_YEARS = re.compile(r"(\d{1,5})\s*[-,:\N{EN DASH}]\s*(\d{3,5}|(?<!\d{3}.)(?:1[3-9]|[2-9]\d))")
_EXAMPLE = "Give the first and last year, month or day, such as 1991-2020 or 1991-03/2020-02."


def _spelled(date: Date | None) -> str:
    return "-".join(f"{part:0{width}d}" for part, width in zip(date or (), (4, 2, 2), strict=False))


def last_day_of(date: Date, calendar: str) -> tuple[int, int, int]:
    """The last day of a year or a month, or the day itself.

    >>> last_day_of((2020,), "standard"), last_day_of((2020, 2), "noleap")
    ((2020, 12, 31), (2020, 2, 28))
    """
    year = date[0]
    month = date[1] if len(date) > 1 else 12
    day = date[2] if len(date) > 2 else 31
    return year, month, min(day, int(days_in_month(year, month, calendar)))


@dataclass(frozen=True)
class Period:
    """From the start of `first` to the end of `last`. None leaves that end open."""

    first: Date | None = None
    last: Date | None = None

    def __str__(self) -> str:
        return ("-" if self.is_of_years else "/").join(map(_spelled, [self.first, self.last]))

    @property
    def is_of_years(self) -> bool:
        return len(self.first or ()) == len(self.last or ()) == 1

    @property
    def years(self) -> tuple[int, int]:
        """The first and last year that a closed period touches."""
        assert self.first and self.last
        return self.first[0], self.last[0]

    def days(self, calendar: str) -> tuple[float, float]:
        """The day number of its first day, and of the day after its last."""
        start, stop = -np.inf, np.inf
        if self.first:
            year, month, day = (*self.first, 1, 1)[:3]
            day = min(day, int(days_in_month(year, month, calendar)))
            start = float(day_number(year, month, day, calendar))
        if self.last:
            stop = float(day_number(*last_day_of(self.last, calendar), calendar)) + 1
        return start, stop

    def holds(self, steps: Steps) -> np.ndarray:
        """Which of `steps` have a day in the period."""
        if self.is_of_years:
            return (steps.year >= self.years[0]) & (steps.year <= self.years[1])
        start, stop = self.days(steps.calendar)
        return (steps.first_day + steps.days > start) & (steps.first_day < stop)


PeriodLike: TypeAlias = Period | tuple[Any, Any] | list[Any] | slice | str | int


def read_date(option: str, period: Any, end: Any) -> Date | None:
    """One end of a period, as exact as it was given."""
    end = getattr(end, "values", end)  # as from `data.time[0]`
    end = end[()] if isinstance(end, np.ndarray) else end
    end = int(end) if isinstance(end, float) and end.is_integer() else end
    if end is None or (isinstance(end, str) and not end.strip()):
        return None
    found = _DATE.fullmatch(str(end).strip())
    if found is None:
        raise OptionError(f"{option}={period!r} holds {end!r}, which is not a date. {_EXAMPLE}")
    return tuple(int(part) for part in found.groups() if part)


def _ends(period: Any) -> list[Any]:
    if isinstance(period, range) and len(period) and period.step == 1:
        return [period[0], period[-1]]
    if isinstance(period, slice):
        return [period.start, period.stop]
    if isinstance(period, str):
        years = _YEARS.fullmatch(period.strip())
        ends = list(years.groups()) if years else re.split("/|,| to ", period)
        return ends * 2 if len(ends) == 1 else ends
    return list(period) if isinstance(period, tuple | list) or np.ndim(period) else [period] * 2


def read_period(option: str, period: PeriodLike | None) -> Period:
    """One year, month or day, or a first and a last: as a pair, a slice or text.

    >>> [str(read_period("period", x)) for x in [(1991, 2020), "2025-08", ("1991-03", None)]]
    ['1991-2020', '2025-08/2025-08', '1991-03/']
    """
    if isinstance(period, Period):
        return period
    ends = _ends(period)
    if len(ends) != 2:
        raise OptionError(f"{option}={period!r} is not a pair. {_EXAMPLE}")
    first, last = (read_date(option, period, end) for end in ends)
    if first and last and first[: len(last)] > last[: len(first)]:
        raise OptionError(f"{option}={period!r} ends before it starts. Put the earlier date first.")
    # Whole years have one spelling, however they were given.
    first = first[:1] if first and first[1:] in [(1,), (1, 1)] else first
    last = last[:1] if last and last[1:] in [(12,), (12, 31)] else last
    return Period(first, last)


def check_calibration(calibration: PeriodLike | None, steps: Steps, position: np.ndarray) -> Period:
    """The closed period of a fit to data at `position` among `steps`. By default all of it."""
    have = int(steps.year[0]), int(steps.year[-1])
    given = read_period("calibration", calibration)
    period = Period(given.first or have[:1], given.last or have[1:])
    if period.years[0] < have[0] or period.years[1] > have[1]:
        raise CalibrationError(
            f"The calibration period {period} is not covered by the data, which runs from "
            f"{steps.label(0)} to {steps.label(-1)}. Choose years within {have[0]}-{have[1]}."
        )
    # Counted in the best-covered season, so that a record of summers only is not too short.
    length = np.bincount(steps.season[position[period.holds(steps)[position]]], minlength=1).max()
    described = f"The calibration period {period} holds {length} years of data"
    if length < MIN_YEARS:
        raise CalibrationError(
            f"{described}. Use at least {MIN_YEARS}, and {ADVISED_YEARS} if you can."
        )
    if length < ADVISED_YEARS:
        warn(f"{described}. With fewer than {ADVISED_YEARS}, extreme values are uncertain.")
    return period


def _outside(option: str, given: Any, steps: Steps, fix: str) -> OptionError:
    return OptionError(
        f"{option}={given!r} is outside the data, which runs from {steps.label(0)} to "
        f"{steps.label(-1)}. {fix}"
    )


def last_step(option: str, date: Any, steps: Steps) -> int:
    """The position of the last of `steps` that has a day in a given year, month or day."""
    period = read_period(option, (date, date))
    inside = np.flatnonzero(period.holds(steps))
    if not len(inside):
        raise _outside(option, date, steps, "Choose a date within it.")
    return int(inside[-1])


def training_size(count: int, train: float, *, what: str = "time steps") -> int:
    """How many of `count` items a share of `train` is, leaving at least one on each side.

    >>> training_size(480, 0.8)
    384
    """
    if not isinstance(train, numbers.Real) or not 0 < train < 1:
        raise OptionError(f"train={train!r} must be a share between 0 and 1, such as 0.8.")
    if count < 2:
        raise InputError(f"Holding some out needs at least 2 {what}; there is {count}.")
    return min(max(round(count * train), 1), count - 1)


def last_training_step(train: Any, steps: Steps) -> int:
    """Where training ends: `train` is a share of `steps`, or the last year, month or day."""
    if isinstance(share := plain(train), float) and not hasattr(train, "year"):
        return training_size(len(steps), share) - 1
    last = last_step("train", train, steps)
    if last == len(steps) - 1:
        raise OptionError(
            f"train={train!r} leaves nothing to test on: the data ends in {steps.label(-1)}. "
            "Give an earlier date, or a share such as 0.8."
        )
    return last


def within(data: SameKind, period: PeriodLike, option: str = "period") -> SameKind:
    """The steps of a DataArray or Dataset that have a day in `period`, in time order."""
    dim, span = time_dim(data), read_period(option, period)
    data = in_own_steps(data)
    stamps = xr.DataArray(np.arange(data.sizes[dim]), {dim: data[dim].variable}, [dim])
    rows, axis = read_time(stamps)
    steps, position = axis.locate(data.attrs.get("freq") if len(rows) == 1 else None)
    inside = rows.values[span.holds(steps)[position]]
    if not len(inside):
        raise _outside(option, period, steps, "Choose dates within it.")
    return data.isel({dim: compact(inside)})


def training_ends(train: Train, steps: Steps) -> tuple[int, int]:
    """The last step of training and that of validation, which are the same unless given apart."""
    parts: list[Any] = list(train) if isinstance(train, list | tuple) else [train]
    is_share = [isinstance(plain(part), float) for part in parts]
    if len(parts) not in (1, 2) or len(set(is_share)) > 1:
        raise OptionError(
            f"train={train!r} is not allowed. Give a share (0.8), a last date ('2010-12'), or two "
            "of either for training and validation, as in (0.6, 0.2)."
        )
    cut = last_training_step(parts[0], steps)
    known = last_training_step(sum(parts) if is_share[0] else parts[-1], steps)
    if known - cut < len(parts) - 1:
        raise OptionError(f"train={train!r} leaves nothing to validate on. End training earlier.")
    return cut, known
