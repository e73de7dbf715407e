"""Time along the header: columns that stand for months, days, years or dates."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gridrought.errors import InputError
from gridrought.io.tables.cells import Table
from gridrought.io.tables.dates import looks_like_date, parse_dates
from gridrought.io.tables.names import folded, month_number, words

# What numbered columns are, by how many they are: in a row for a year, and in one for a month.
_OF_YEAR = {12: "month", 36: "dekad", 52: "week", 53: "week", 365: "dayofyear", 366: "dayofyear"}
_OF_MONTH = {31: "day", 3: "dekad", 6: "pentad"}
_PREFIX = re.compile(r"x|m|mon(th)?|mes|d|dd|day|dia|jour|j|tag|dek(ad)?|dec|w|week|pentad")
_MOST_NUMBERED = 31 * 20  # columns beside a date: the days of many variables, with their flags
_HOUR = re.compile(r"(?:h|hr|hour|hora)[ _]?(\d\d?)|(\d\d?)(?::00|h)", re.I)
_ROMAN = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"]
_SEASONS = ["DJFMAMJJASONDJ"[i : i + 3] for i in range(12)]
_DATE_IN_NAME = re.compile(r"(?<!\d)(?:1[789]|2[012])\d\d(?:[-_./]?\d\d){1,2}(?!\d)")
NEXT_JANUARY = 12.5  # the last month of NDJ; no typed month has this number
YEARS = (1700, 2300)


@dataclass(frozen=True)
class Spread:
    """Columns that stand for months, days, years or dates: which each is, by what they hold."""

    role: str = ""
    groups: dict[str, dict[str, float]] = field(default_factory=dict)


def month_of(text: str) -> float | None:
    """A mean over three months, such as DJF, is known only in the last of them."""
    if text in _SEASONS:
        return min(_SEASONS.index(text) + 2, NEXT_JANUARY)
    if text in _ROMAN:
        return _ROMAN.index(text) + 1
    months = [month for part in words(text) if (month := month_number(part))]
    return months[0] if len(months) == 1 and len(words(text)) <= 4 else None


def _label(column: str, part: str) -> str:
    """What a column's name says beside its month, day or date."""
    rest = re.sub(re.escape(folded(part)), "", folded(column), count=1).strip(" _-.:")
    own = re.search(re.escape(rest), column, re.I)
    return "" if _PREFIX.fullmatch(rest) else own[0] if own else rest


def dates_across(table: Table, columns: list[str]) -> Spread:
    inside = {c: found[0] if (found := _DATE_IN_NAME.search(c)) else None for c in columns}
    texts = {c: c if looks_like_date(c) else inside[c] for c in columns}
    dated = {column: text for column, text in texts.items() if text}
    if len(dated) < 2:
        return Spread()
    where, day_first = f"The header of {table.name}", table.day_first
    dates = parse_dates(list(dated.values()), day_first=day_first, where=where)
    groups: dict[str, dict[str, float]] = defaultdict(dict)
    for (column, text), date in zip(dated.items(), dates, strict=True):
        if not np.isnat(date):
            groups[_label(column, text)][column] = float(date.astype(int))
    return Spread("time", groups)


def find_spread(table: Table, columns: list[str], parts: dict[str, np.ndarray]) -> Spread:
    """Whether time runs along the header, as in year x 12 months."""
    if len(columns) > _MOST_NUMBERED and "time" in parts:
        return Spread()
    hours = {c: 3600.0 * int(h[1] or h[2]) for c in columns if (h := _HOUR.fullmatch(c))}
    if len(hours) == 24 and "hour" not in parts and parts.keys() & {"time", "day", "dayofyear"}:
        return Spread("hour", {"": {c: s - min(hours.values()) for c, s in hours.items()}})
    has_months = "month" in parts or ("time" in parts and is_monthly(parts["time"]))
    if "time" in parts and not has_months:
        return Spread()
    if not parts.keys() & {"time", "year"} and (dated := dates_across(table, columns)).groups:
        return dated
    numbered: dict[str, dict[str, float]] = defaultdict(dict)
    for column in columns:
        if found := re.fullmatch(r"\D*(\d{1,4})(\D*|\s*[(\[].*)", column):
            numbered[column.replace(found[1], "#", 1)][column] = int(found[1])
    if not parts.keys() & {"time", "year"}:
        low, high = YEARS
        groups = {t: g for t, g in numbered.items() if low <= min(g.values()) <= high}
        return Spread("year", {_label(template, "#"): g for template, g in groups.items()})
    if parts.keys() & {"dayofyear", "week", "dekad", "pentad"}:
        return Spread()
    if not has_months and (named := _months_across(columns)):
        return Spread("month", named)
    are_nameless = len(columns) in (12, 13) and all(c.startswith("column_") for c in columns)
    if are_nameless and not has_months:
        values = table.cells.values[table.block(columns)]  # a total may stand first or last
        first = int(len(columns) == 13 and np.allclose(values[0, 0], values[0, 1:].sum(), 0.01))
        return Spread("month", {"": dict(zip(columns[first:], range(1, 13), strict=False))})
    for size, role in (_OF_MONTH if has_months else _OF_YEAR).items():
        groups = {
            _label(template, "#"): group
            for template, group in numbered.items()
            if sorted(group.values()) == list(range(1, size + 1))
            or (role == "day" and _are_days(table, group, parts))
            if size > 6 or template.lower().startswith((role[:3], "dec"))
        }
        if groups and size == 53:
            _refuse_iso_weeks(table, next(iter(groups.values())))
        if groups and (role != "day" or any(_are_days(table, g, parts) for g in groups.values())):
            return Spread(role, groups)
    return Spread()


def _refuse_iso_weeks(table: Table, weeks: dict[str, float]) -> None:
    """Weeks in columns count from 1 January, which gives every year a 53rd or none."""
    *_, whole, long = (
        np.sum(table.plain_numbers(c) >= 0) for c in sorted(weeks, key=weeks.__getitem__)
    )
    if 0 < long < whole / 2:
        raise InputError(
            f"Only some years of {table.name} have a week 53, as with ISO's weeks. Give a row for "
            "each week, with its year and number or its first day."
        )


def is_monthly(dates: np.ndarray) -> bool:
    """Whether all are the first of a month. The first few mostly tell."""
    distinct = (pd.unique(some.ravel()) for some in (dates[:50], dates))
    return all(((some.astype("M8[M]") == some) | np.isnat(some)).all() for some in distinct)


def _months_across(columns: list[str]) -> dict[str, dict[str, float]]:
    partial = {name for names in (_SEASONS, _ROMAN) if {*names} - {*columns} for name in names}
    groups: dict[str, dict[str, float]] = defaultdict(dict)
    for column in columns:
        if column not in partial and (month := month_of(column)):
            word = next((word for word in words(column) if month_number(word)), column)
            groups[_label(column, word)][column] = month
    return {label: g for label, g in groups.items() if len(set(g.values())) == len(g) >= 3}


def _are_days(table: Table, group: dict[str, float], parts: dict[str, np.ndarray]) -> bool:
    """Stations could be numbered to 31 too, but the last would have values in short months."""
    last = max(group, key=group.__getitem__)
    if len(group) < 28 or group[last] not in (30, 31):
        return False
    month = parts["month"] if "month" in parts else parts["time"].astype("M8[M]").view(int) % 12 + 1
    is_short = np.isin(month[:, 0], [2, 4, 6, 9, 11] if group[last] == 31 else [2])
    values = table.plain_numbers(last)[is_short]
    return len(np.unique(values[values > 0])) <= max(1, len(values) // 20)  # padding, or a slip
