"""When each value of a table was measured: from its row, its column's name, or both."""

import datetime
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridrought.cube.tally import uncounted
from gridrought.errors import InputError, advice, listed
from gridrought.io.tables.cells import Table, filled_down
from gridrought.io.tables.dates import (
    NAT,
    clock_seconds,
    days_without_year,
    from_day_of_year,
    from_decimal_years,
    from_parts,
    from_start_of_step,
    full_years,
    parse_dates,
    unswapped,
)
from gridrought.io.tables.header import NotATableError
from gridrought.io.tables.names import TIME_ROLES, column_for, plain, role_of, words
from gridrought.io.tables.options import tell
from gridrought.io.tables.spread import (
    NEXT_JANUARY,
    YEARS,
    Spread,
    dates_across,
    find_spread,
    is_monthly,
    month_of,
)

_RANGES = {
    "year": YEARS,
    "month": (1, 12),
    "day": (1, 31),
    "dayofyear": (1, 366),
    "week": (1, 53),
    "dekad": (1, 36),
    "pentad": (1, 73),
    "hour": (0, 2400),
    "minute": (0, 59),
}
_DIGITS_OF_DATE = re.compile(r"-?\d{5,14}(\.\d+)?|\d{4}[-.]\d{2,}|\d\d?(\.\d{4}|/\d\d)")
_YEAR = re.compile(r"(?<![\d.])(?:18|19|20)\d\d(?![\d.])")
_GROUPED_YEAR = re.compile(r"^([12])[,.\s](\d{3})$")  # as a spreadsheet formats thousands
_YEAR_SPAN = re.compile(r"(\d\d|\d{4}) ?[-/\u2013] ?(\d\d|\d{4})")

Parts = dict[str, np.ndarray]  # by role, such as "year" or "time": one column, with a row each


@dataclass(frozen=True)
class Times:
    """The parts of each row's date, as columns.

    The year begins in month `start`. With `counts_from_start`, that month has the number 1. With
    `is_named_for_end`, a year has the number of the calendar year in which it ends.
    """

    parts: Parts
    spread: Spread
    start: int = 1
    counts_from_start: bool = False
    is_named_for_end: bool = False

    def only(self, rows: np.ndarray) -> "Times":
        if rows.all():
            return self
        return replace(self, parts={role: part[rows] for role, part in self.parts.items()})

    def stamps(self, across: list[float] | None = None) -> np.ndarray:
        """For each row, and each of some spread columns. NaT where there is no such date."""
        parts = self.parts | ({self.spread.role: np.array([across], float)} if across else {})
        if "time" not in parts:
            stamps = self._from_parts(parts)
        elif parts["time"].dtype.kind == "f":
            return parts["time"].astype(np.int64).astype("M8[s]")
        elif parts.keys() & {"day", "dekad", "pentad"}:
            months = parts["time"].astype("M8[M]").astype(int)
            stamps = self._from_parts(
                parts | {"year": months // 12 + 1970, "month": months % 12 + 1}
            )
        else:
            stamps = parts["time"]
        if "hour" in parts:
            seconds = parts["hour"] + 60 * parts.get("minute", 0)
            later = stamps + np.nan_to_num(seconds).astype("m8[s]")
            stamps = np.where(np.isnan(seconds), stamps, later)
        return stamps

    def _from_parts(self, parts: Parts) -> np.ndarray:
        year, month, day = parts["year"], parts.get("month", 1), parts.get("day", 1)
        for role, in_month in (("dekad", 3), ("pentad", 6)):
            if role in parts and "day" not in parts:
                number = parts[role] - 1
                if role == "pentad" and "month" not in parts and np.nanmax(number) == 72:
                    return from_day_of_year(year, 5 * number + 1)
                month = parts.get("month", number // in_month + 1)
                day = number % in_month * (30 // in_month) + 1
        if "dayofyear" in parts and not parts.keys() >= {"month", "day"} and self.start == 1:
            return from_day_of_year(year, parts["dayofyear"])
        if "month" not in parts and "week" in parts:
            return _from_weeks(year, parts["week"])
        if self.counts_from_start:
            month = np.where(month <= 12, (month + self.start - 2) % 12 + 1, 0)
        ends_next_year = month == NEXT_JANUARY
        year = year + ((month < self.start) | ends_next_year) - self.is_named_for_end
        return from_parts(year, np.where(ends_next_year, 1, month), day)


def _from_weeks(year: np.ndarray, week: np.ndarray) -> np.ndarray:
    """Weeks count from 1 January, unless a 53rd in only a few of the years shows ISO's."""
    years, weeks = np.broadcast_arrays(year, week)
    long, whole = (np.unique(years[(weeks == last) & np.isfinite(years)]) for last in (53, 52))
    if not 0 < len(long) < len(whole) / 2:
        return from_day_of_year(year, 7 * week - 6)
    if any(datetime.date(int(one), 12, 28).isocalendar().week != 53 for one in long):
        raise InputError(
            f"Only {listed(long.astype(int))} have a week 53, so the weeks are neither ISO's nor "
            "counted from 1 January. Add a column with the first day of each."
        )
    fourth = from_day_of_year(year, np.full_like(year, 4)).astype("M8[D]")  # in ISO's first week
    monday = np.busday_offset(fourth, 0, roll="backward", weekmask="Mon")
    return (monday + (7 * (week - 1)).astype("m8[D]")).astype("M8[s]")


class DatedRows(NamedTuple):
    """The rows that have a date. `account` has the role of each column that tells the time."""

    table: Table
    times: Times
    account: dict[str, str]
    most_of_one_date: int


def _holds(table: Table, column: str, low: float, high: float) -> bool:
    """Whether its numbers are all whole and within limits."""
    values = pd.unique(table.plain_numbers(column))
    values = values[~np.isnan(values)]
    return bool(values.size and ((values >= low) & (values <= high) & (values % 1 == 0)).all())


def _is_span(text: str) -> bool:
    found = _YEAR_SPAN.fullmatch(text)
    return bool(found and (int(found[2]) - int(found[1])) % 100 == 1)


def _true_role(table: Table, role: str, column: str) -> str | None:
    """The role that a column with a fitting name has by its cells. A station may be called Mes."""
    texts = table.sample(column)
    if not texts:
        return None
    if role == "year" and all(_is_span(t) or _GROUPED_YEAR.fullmatch(t) for t in texts[:3]):
        return role
    if role in ("time", "year") and from_decimal_years(texts) is not None:
        return "time"
    if re.match(r"\d\d?:", texts[0]) and clock_seconds(texts[0]) is not None:
        return "hour"
    if table.kind(column) == "date":
        return "hour" if role == "hour" else "time"
    if role == "time":
        small = (r for r in ("day", "year") if _holds(table, column, *_RANGES[r]))
        is_digits = any(map(_DIGITS_OF_DATE.fullmatch, texts))
        return next(small, role if is_digits else None)
    if role == "month" and month_of(texts[0]):
        return role
    if role == "hour":
        is_clock = not (table.plain_numbers(column) % 100 >= 60).any()
        return role if is_clock and re.match(r"\d+( ?(utc|z|h))?$", texts[0], re.I) else None
    is_plain = plain(column) in (role, "doy") and texts[0].isdecimal()
    if is_plain or _holds(table, column, *_RANGES[role]):
        return role
    if role == "month" and _holds(table, column, 170001, 230012):
        return "time"
    return role if role == "year" and plain(column) in ("yr", "yy") else None


def _agree(table: Table, columns: list[str]) -> bool:
    """Whether these columns of dates all have the same month in each row."""
    with uncounted():
        first, *others = (_part(table, "time", c, False).astype("M8[M]") for c in columns)
    return all(((own == first) | np.isnat(own)).all() for own in others)


def _time_roles(table: Table, free: list[str], given: dict[str, str]) -> dict[str, str]:
    """The role of each column that tells the time: as given, else by name, else by its cells."""
    roles = {column: role for role, column in given.items() if role in TIME_ROLES}
    named = [column for column in free if role_of(column) in TIME_ROLES]
    for role in TIME_ROLES:
        for column in column_for(role, named):
            if column not in roles and (true_role := _true_role(table, role, column)):
                roles[column] = true_role
    if "time" in roles.values() or given.keys() & {"year", "month"}:
        return roles
    others = [column for column in free[:20] if column not in roles]
    if dated := [column for column in others if table.kind(column) == "date"]:
        if len(dated) > 1 and not _agree(table, dated):
            raise InputError(
                f"{table.name} has dates in {listed(dated)}. Name the column that has the start of "
                f"each value's time, in the form {advice(columns={'time': 'COLUMN'})}."
            )
        return {dated[0]: "time"} | roles
    if "year" in roles.values() or not others or others[0] != table.columns[0]:
        return roles
    texts = table.sample(others[0])
    if _holds(table, others[0], *_RANGES["year"]):
        for column, role in zip(others[:-1], ("year", "month", "day"), strict=False):
            if not _holds(table, column, *_RANGES[role]):
                break
            roles[column] = role
    elif from_decimal_years(texts) is not None:
        roles[others[0]] = "time"
    elif len(table) > 1 and texts and len(texts[0]) >= (5 if others[0] == "column_1" else 6):
        dates = parse_dates(texts, day_first=True, where="") if texts[0].isdecimal() else [NAT]
        if not np.isnat(dates).any() and not dates_across(table, others[1:]).groups:
            roles[others[0]] = "time"
    return roles


def _part(table: Table, role: str, column: str, is_merged: bool) -> np.ndarray:
    """One part of the date, for each row."""
    rows, texts = table.texts(column)
    rows, where = filled_down(rows) if is_merged else rows, f"{table.name}, column {column!r}"
    if role == "time":
        dates = parse_dates(texts, day_first=table.day_first, where=where)
        return np.r_[unswapped(dates, where), NAT][rows]
    texts = [_GROUPED_YEAR.sub(r"\1\2", text) for text in texts] if role == "year" else texts
    digits = [re.fullmatch(r"(\d{1,4})(\.0*| ?utc| ?[zh])?", text, re.I) for text in texts]
    values = np.array([*(found[1] if found else np.nan for found in digits), np.nan], float)
    if role == "hour":
        is_hhmm = (values > 24).any()
        values = values // 100 * 3600 + values % 100 * 60 if is_hhmm else values * 3600
    for i in np.flatnonzero(np.isnan(values[:-1])):
        start = int(words(texts[i])[0]) if _is_span(texts[i]) else None
        word = {"year": start, "month": month_of(texts[i]), "hour": clock_seconds(texts[i])}
        values[i] = np.nan if word.get(role) is None else word[role]
    if role in ("month", "dayofyear") and 0 in values and _RANGES[role][1] not in values:
        raise InputError(f"{where} counts from 0. Add 1 to it, so that January begins with 1.")
    if role == "hour":
        values = from_start_of_step(values)
    return (full_years(values, where) if role == "year" else values)[rows]


def _yearless(table: Table, column: str) -> Parts:
    """The month and day of each row, if that is all that its date has."""
    if len(words("".join(table.sample(column)[:1]))) != 2:
        return {}
    rows, texts = table.texts(column)
    if (dates := days_without_year(texts, table.day_first)) is None:
        return {}
    days = pd.DatetimeIndex(np.r_[dates, NAT][rows])
    return {role: getattr(days, role).to_numpy(float)[:, None] for role in ("month", "day")}


def _first_month_shown(times: Times, has_year_column: bool) -> int | None:
    """The month in which each year starts, if the order of the months shows that it is not 1."""
    if times.spread.role == "month":
        months = np.array([*next(iter(times.spread.groups.values())).values()])
    elif has_year_column:
        month, next_year = times.parts["month"][:, 0], np.diff(times.parts["year"][:, 0]) == 1
        starts = month[1:][next_year & np.isin(np.diff(month), [1, -11])]
        is_steady = len(starts) > 1 and np.ptp(starts) == 0 and starts[0] > 1
        return int(starts[0]) if is_steady else None
    else:
        months = pd.Series(times.parts["month"][:, 0]).dropna().unique()
    is_run = len(months) > 1 and np.isin(np.diff(months), [1, -11]).all()
    return int(months[0]) if is_run and months[-1] < months[0] else None


def _with_year_start(table: Table, times: Times, roles: dict[str, str]) -> Times:
    """Years that do not start in January, as their labels or the order of their months show."""
    options, spread = table.options, times.spread
    held, across = {*times.parts, spread.role}, [*next(iter(spread.groups.values()), [""])]
    given = options.year_start or (options.year_end and options.year_end % 12 + 1)
    if "time" in held or not held & {"month", "dayofyear", "week", "dekad", "pentad"}:
        text = "{example} has no months to put in a water year, so its dates stand as they are."
        tell(given not in (None, 1), text, table.name)
        return times
    label = table.sample(roles["year"])[0] if "year" in roles else table.year or across[0]
    is_water_year = _is_span(label) or re.match("wat|hyd|wy", plain(roles.get("year", "")))
    if "month" not in held:
        if (given or is_water_year) and given != 1:
            raise InputError(
                f"{table.name} counts steps in years that do not start in January: {label!r}. Add "
                "a column of dates, or of months."
            )
        return times
    shown = _first_month_shown(times, "year" in roles)
    start = given or (shown if _is_span(label) else None)
    if not start and (shown or is_water_year):
        first = shown or 10
        fix = f"If they start in month {first}, pass {advice(year_start=first)}"
        if not _is_span(label):
            fix += f"; if each is named for the year it ends in, {advice(year_end=first - 1)}"
        raise InputError(f"{table.name} has years that do not start in January: {label!r}. {fix}.")
    if not start or start == 1:
        return times
    names = table.sample(roles["month"]) if "month" in roles else across
    is_counted = not shown and not month_of(names[0]) and "day" not in held
    tell(is_counted, f"Months are numbered from the start of the year, so 1 is month {start}.")
    is_named_for_end = bool(options.year_end) and not _is_span(label)
    return Times(times.parts, spread, start, is_counted, is_named_for_end)


def _refuse_tables_side_by_side(table: Table, dates: str, free: list[str]) -> None:
    numbered = [c for c in free[:40] if re.fullmatch(r"(date|time|fecha|data)\d+", plain(c))]
    others = [column for column in numbered if table.kind(column) == "date"]
    if others and not _agree(table, [dates, *others]):
        raise InputError(
            f"{table.name} has other dates in {listed(others)}, as if tables stood side by side. "
            "Give each a file of its own."
        )


def _columns_to_read(
    table: Table, found: dict[str, str], free: list[str]
) -> tuple[dict[str, str], Parts]:
    """One column for each role, without those that repeat the date.

    A date without a year, such as 31-Jan, is returned beside them as a month and a day.
    """
    columns = {role: column for column, role in reversed(found.items())}
    has_date_twice = columns.keys() >= {"time", "year", "month"}
    if has_date_twice and from_decimal_years(table.sample(columns["time"])) is not None:
        del columns["time"]  # whole numbers are more exact
    if "time" not in columns:
        return columns, {}
    month_and_day = _yearless(table, columns["time"])
    if not month_and_day:
        _refuse_tables_side_by_side(table, columns["time"], free)
    repeats = ("time", "month", "day") if month_and_day else ("year", "month", "dayofyear", "week")
    return {role: c for role, c in columns.items() if role not in repeats}, month_and_day


def _read_parts(table: Table, columns: dict[str, str], finest: str | None) -> Parts:
    """Any part but the `finest` may be written once for several rows, as in merged cells."""
    parts = {
        role: _part(table, role, column, is_merged=role not in (finest, "time"))[:, None]
        for role, column in columns.items()
    }
    if "time" in parts and not is_monthly(parts["time"]):
        parts = {role: part for role, part in parts.items() if role in ("time", "hour", "minute")}
    if "hour" in parts and "time" in parts:
        parts["time"] = parts["time"].astype("M8[D]").astype("M8[s]")
    return parts


def _with_named_year(table: Table, parts: Parts) -> tuple[Table, Parts]:
    """For a sheet, block or file of one year, which only its name or title gives."""
    years = set(_YEAR.findall(table.own_name)) or set(_YEAR.findall(table.title))
    if len(years) != 1:
        return table, parts
    tell(1, "The year was taken from a name or title: {example}.", table.name)
    year = years.pop()
    return replace(table, year=year), parts | {"year": np.full((len(table), 1), float(year))}


def _dated_rows(table: Table, times: Times, account: dict[str, str]) -> DatedRows:
    stamps = times.stamps(list(next(iter(times.spread.groups.values()), {}).values()))
    is_undated = np.broadcast_to(np.isnat(stamps).all(axis=1), len(table))
    if 2 * is_undated.sum() > len(table):
        example = table.describe_row(is_undated.argmax())
        raise NotATableError(
            f"Most rows have no date that can be read ({example}). Write dates as 1990-12-31."
        )
    first = np.broadcast_to(stamps[:, 0], len(table))
    most = np.bincount(pd.factorize(first)[0] + 1)[1:].max(initial=1)
    dated = table.leave_out(is_undated, "without a valid date")
    return DatedRows(dated, times.only(~is_undated), account, int(most))


def find_times(table: Table, free: list[str], given: dict[str, str]) -> DatedRows:
    """Date the rows by the roles that the user has `given`, and by the columns that are `free`."""
    # What the rows say.
    found = _time_roles(table, free, given)
    columns, month_and_day = _columns_to_read(table, found, free)
    finest = "day" if month_and_day else max(columns, key=TIME_ROLES.index, default=None)
    parts = month_and_day | _read_parts(table, columns, finest)

    # What the header, or else the table's name, adds to that.
    others = [column for column in free if column not in found]
    spread = find_spread(table, others, parts)
    if parts and not spread.groups and not parts.keys() & {"time", "year"}:
        table, parts = _with_named_year(table, parts)
        spread = find_spread(table, others, parts)
    if not spread.groups and not parts.keys() & {"time", "year"}:
        raise NotATableError(
            f"{table.name} has no dates, nor a year, among {listed(table.columns, 15)}. Name the "
            f"column that has, in the form {advice(columns={'time': 'COLUMN'})}."
        )
    if spread.groups and finest == "year" and len(columns) > 1:  # the header has a finer part
        parts["year"] = _part(table, "year", columns["year"], is_merged=True)[:, None]
    if "day" in parts and not {"time", "month"} & {*parts, spread.role}:
        parts["dayofyear"] = parts.pop("day")

    used = {column for role, column in columns.items() if role in parts or "dayofyear" in parts}
    used |= {column for column, role in found.items() if role == "time" and finest == "day"}
    account = {c: role if c in used else "repeats the date" for c, role in found.items()}
    return _dated_rows(table, _with_year_start(table, Times(parts, spread), columns), account)
