"""Dates as people type them. An order that the file does not settle is never guessed."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gridrought.errors import InputError, advice
from gridrought.io.tables.names import month_number, words
from gridrought.io.tables.options import tell
from gridrought.records.steps import days_in_year

NAT = np.datetime64("NaT", "s")
_CLOCK = re.compile(
    r"(?:^|[ T,_]+)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([ap]\.?m\.?)?"
    r" ?(?:z|utc|gmt)? ?(?:[+-]\d\d(?::?\d\d)?)?$",
    re.I,
)
_ISO = re.compile(r"(?:\d{4}-\d\d(?:-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?)?\n)++", re.ASCII)
_YEAR_LAST = re.compile(r"(?:\d\d?[-/.]\d\d?[-/.]\d{4}\n)+")
_NUMERIC = re.compile(
    r"\d{1,4}([-/._])\d{1,2}\1\d{1,4}\.?|\d{4}[-/_m]\d\d?|\d\d?[-/]\d{4}|\d{4}-\d\d[-_ ]?d[123]"
    r"|(0?[1-9]|1[012])[-/]\d\d|\d\d[-/](0[1-9]|1[012])",
    re.I,
)
_TWO_NUMBERS = re.compile(r"^(\d\d?)[-/](\d\d)$", re.M)
_DECIMAL_YEAR = re.compile(r"(1[789]|2[012])\d\d([.,]\d*)?")
_DIGITS = re.compile(r"-?\d{4,14}(\.\d+)?")
_FILLER = re.compile(r"st|nd|rd|th|of|de|m|[年月日]|(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_ORDERS = {"dmy": [2, 1, 0], "mdy": [2, 0, 1], "ymd": [0, 1, 2]}
_SAMPLE = 40  # dates that settle how a column of digits is read, so that a later typo cannot


def looks_like_date(text: str) -> bool:
    """Whether `text` can only be a date. Plain numbers, such as 19900101, do not count."""
    if len(text) > 48:
        return False
    text = _CLOCK.sub("", text.strip())
    if _NUMERIC.fullmatch(text.replace(". ", ".")):
        return True
    named = any(part.isalpha() and not _FILLER.fullmatch(part) for part in words(text))
    return (named or "年" in text) and _fields(text) is not None


def from_parts(year: np.ndarray, month: np.ndarray | int, day: np.ndarray | int) -> np.ndarray:
    """Dates in seconds; NaT where there is no such day."""
    year, month, day = np.broadcast_arrays(year, month, day)
    real = (year >= 1000) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    real &= (year % 1 == 0) & (month % 1 == 0) & (day % 1 == 0)
    months = np.where(real, (year - 1970) * 12 + month - 1, 0).astype(int).astype("M8[M]")
    dates = months.astype("M8[D]") + np.where(real, day - 1, 0).astype("m8[D]")
    real &= dates.astype("M8[M]") == months
    return np.where(real, dates.astype("M8[s]"), NAT)


def from_day_of_year(year: np.ndarray, day: np.ndarray) -> np.ndarray:
    first = from_parts(year, 1, 1)
    later = first + np.nan_to_num(day - 1, nan=-1).clip(-1, 400).astype(int).astype("m8[D]")
    return np.where(later.astype("M8[Y]") == first.astype("M8[Y]"), later, NAT)


def full_years(year: np.ndarray, where: str = "") -> np.ndarray:
    """A year of two digits is the latest such year that is not in the future."""
    now = np.datetime64("now", "Y").astype(int) + 1970
    full = np.where((year >= 0) & (year < 100), now - (now - year) % 100, year)
    if where and (short := full[full > year]).size:
        span = f"{where} has two-digit years, read as {short.min():.0f} to {short.max():.0f}"
        tell(1, "{example}. Write all four digits.", span)
    return full


def clock_seconds(text: str) -> int | None:
    """The time of day at the end of `text`, as written: a time zone is ignored."""
    found = _CLOCK.search(text) if ":" in text else None
    if not found:
        return None
    hour, minute, second = (int(part or 0) for part in found.groups()[:3])
    if found[4]:
        hour = hour % 12 + 12 * (found[4][0].lower() == "p")
    return hour * 3600 + minute * 60 + second


def from_start_of_step(seconds: np.ndarray) -> np.ndarray:
    """Times of day that run to 24:00, and are never 0:00, are named for the ends of their steps."""
    are_ends = (seconds == 86400).any() and not (seconds == 0).any()
    return seconds - np.nanmin(seconds) if are_ends else seconds


def parse_dates(texts: Sequence[str], *, day_first: bool | None, where: str) -> np.ndarray:
    """The dates of one column, given its distinct texts; NaT for a text that is not a date.

    >>> parse_dates(["2001011", "2001012", "2001013"], day_first=None, where="dekads")[-1]
    np.datetime64('2001-01-21T00:00:00')
    """
    joined = "\n".join(texts) + "\n"
    if _ISO.fullmatch(joined):
        try:
            return np.array(texts, "M8[s]")
        except ValueError:
            pass  # 30 February or 24:00: the long way tells which
    if _YEAR_LAST.fullmatch(joined):
        fields = np.array(re.findall(r"\d+", joined)).astype(int).reshape(-1, 3)
        return _in_order(fields, np.ones(len(texts), bool), texts, day_first, where)
    if (decimal := from_decimal_years(texts, where)) is not None:
        return decimal
    if 2 * len(_TWO_NUMBERS.findall(joined)) > len(texts):
        return _short_months(texts, where)
    texts = [re.sub(r"^(\d{4})-(\d{3})$", r"\1\2", text.strip()[:64]) for text in texts]
    if re.search(r"^\d{4}\.0\d$", joined, re.M):  # beside 1990.09, 1990.1 has lost its zero
        texts = [text + "0" if re.fullmatch(r"\d{4}\.1", text) else text for text in texts]
    dates = np.full(len(texts), NAT)
    is_digits = np.array([bool(_DIGITS.fullmatch(t)) and t[4:5] != "." for t in texts], bool)
    if is_digits.any():
        digits = [text for text, flag in zip(texts, is_digits, strict=True) if flag]
        dates[is_digits] = _from_digits(digits, day_first, where)
    spelled = [text for text, flag in zip(texts, is_digits, strict=True) if not flag]
    found = [_fields(_CLOCK.sub("", text) if ":" in text else text) for text in spelled]
    fields = np.array([item[0] if item else (-1, 0, 0) for item in found], int).reshape(-1, 3)
    is_open = np.array([bool(item and item[1]) for item in found], bool)
    clock = from_start_of_step(np.array([clock_seconds(text) for text in spelled], float))
    days = _in_order(fields, is_open, spelled, day_first, where)
    dates[~is_digits] = days + np.nan_to_num(clock).astype("m8[s]")
    return dates


def from_decimal_years(texts: Sequence[str], where: str = "") -> np.ndarray | None:
    """Years, months, dekads or days, by how far apart they are. Each marks its start or middle.

    >>> from_decimal_years(["1990.958", "1991.042"]).astype("M8[M]").astype(str).tolist()
    ['1990-12', '1991-01']
    """
    if not any(map(_DECIMAL_YEAR.fullmatch, texts[:3])):
        return None
    spelled = (text.replace(",", ".") if _DECIMAL_YEAR.fullmatch(text) else "nan" for text in texts)
    year, part = np.divmod(number := np.array(list(spelled), float), 1)
    apart = np.diff(np.unique(number[~np.isnan(number)]))
    is_month_number = np.nanmax(part) < 0.125 and np.allclose(part, part.round(2), equal_nan=True)
    if not apart.size or is_month_number:  # 1990.01 to 1990.12
        return None
    usual = apart[apart < 1.5 * np.median(apart)].mean()
    per_year = next((n for n in (1, 12, 36, 365) if abs(n * usual - 1) < 0.1), None)
    if per_year is None:
        return None
    if per_year == 365:
        dates = from_day_of_year(year, np.floor(part * days_in_year(year, "standard") + 1.25))
    else:
        step = np.floor(part * per_year + 0.2).clip(max=per_year - 1)
        in_month = max(per_year // 12, 1)
        dates = from_parts(year, step // in_month + 1, step % in_month * 10 + 1)
    if len(np.unique(dates[~np.isnat(dates)])) <= len(apart):
        return None
    first, last = int(np.nanargmin(number)), int(np.nanargmax(number))
    if where and per_year > 1 and not part[last] and round(part[first] * per_year) == 1:
        raise InputError(
            f"{where}: from {texts[first]} to {texts[last]}, each date could be the start of its "
            "step or the end. Give the year and month in columns of their own."
        )
    return dates


def days_without_year(texts: Sequence[str], day_first: bool | None) -> np.ndarray | None:
    """`31-Jan` or `31/01` as days of a leap year, if each row mostly is the day after the last."""
    if len(texts) < 20 or not all(len(words(text)) == 2 and len(text) < 13 for text in texts[:9]):
        return None
    dated = [re.sub(r"\W+", "/", text).strip("/") + "/2000" for text in texts]
    try:
        dates = parse_dates(dated, day_first=day_first, where="")
    except InputError:
        return None
    return dates if np.mean(np.diff(dates) == np.timedelta64(1, "D")) > 0.8 else None


def unswapped(dates: np.ndarray, where: str) -> np.ndarray:
    """A spreadsheet swaps the days up to 12 with their months, which only the rows' order shows."""
    if len(dates) < 60 or not (dates[1:] < dates[:-1]).any():
        return dates
    own = pd.DatetimeIndex(dates)
    other = from_parts(*(part.to_numpy(float) for part in (own.year, own.day, own.month)))
    other = np.where(own.day <= 12, other + (dates - dates.astype("M8[D]")), dates)
    if not (other[1:] > other[:-1]).all():
        return dates
    text = "Dates whose day and month were swapped, as the order of the rows shows, were put right"
    tell((other != dates).sum(), f"{text}: {{n}} ({{example}}).", where)
    return other


def _short_months(texts: Sequence[str], where: str) -> np.ndarray:
    """01/81 or 81/01: the order in which one row mostly follows another by a month."""
    found = (_TWO_NUMBERS.fullmatch(text) for text in texts)
    pairs = np.array([own.groups() if own else (-1, -1) for own in found], int).T
    for month, year in (pairs, pairs[::-1]):
        dates = from_parts(full_years(year), month, 1)
        if 2 * np.sum(abs(np.diff(dates.astype("M8[M]")).astype(float)) == 1) >= len(texts):
            return from_parts(full_years(year, where), month, 1)
    return np.full(len(texts), NAT)


def _fields(text: str) -> tuple[tuple[int, ...], bool] | None:
    """(year, month, day), or three numbers as written and True if their order is still open."""
    if dekad := re.fullmatch(r"(\d{4})-(\d\d)[-_ ]?d([123])", text, re.I):
        return (int(dekad[1]), int(dekad[2]), 10 * int(dekad[3]) - 9), False
    if re.fullmatch(r"\d{4}-\d\d/.*", text):  # a season
        return None
    if re.fullmatch(r"\d{8}", text):  # before a time of day
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    parts = [p for p in words(text) if p.isdigit() or month_number(p) or not _FILLER.fullmatch(p)]
    digits = [part for part in parts if part.isdecimal() and len(part) <= 4]
    names = [month_number(part) for part in parts if not part.isdigit()]
    numbers = [int(part) for part in digits]
    if len(digits) + len(names) != len(parts) or not 2 <= len(parts) <= 3 or len(names) > 1:
        return None
    year_first = len(digits[0]) == 4
    if names:
        if names[0] is None or len(digits[0 if year_first else -1]) not in (2, 4):
            return None
        year, *day = numbers if year_first else numbers[::-1]
        return (year, names[0], *(day or [1])), False
    if len(digits) == 3:
        return tuple(numbers), not year_first
    if year_first and not re.fullmatch(r"\d{4}\.\d", text):  # 1990.1 may be October
        return (*numbers, 1), False
    return ((numbers[1], numbers[0], 1), False) if len(digits[1]) == 4 else None


def _from_digits(texts: list[str], day_first: bool | None, where: str) -> np.ndarray:
    """The first reading that fits best: all of a column's numbers are of one kind."""
    number = np.array(texts, float)
    whole = np.where(number % 1 == 0, number, -1).astype(np.int64)

    def likely(year: np.ndarray) -> np.ndarray:
        return np.where(abs(year - 2000) <= 300, year, 0)

    def calendar(value: np.ndarray, day: np.ndarray | int) -> np.ndarray:
        return from_parts(likely(value // 100), value % 100, day)

    def counted(origin: str, seconds: np.ndarray, fits: np.ndarray) -> np.ndarray:
        return np.where(
            fits, np.datetime64(origin, "s") + (seconds * fits).round().astype("m8[s]"), NAT
        )

    def clocked(size: int) -> np.ndarray:
        clock = whole % size * (10**6 // size)
        seconds = clock // 10**4 * 3600 + clock // 100 % 100 * 60 + clock % 100
        day = calendar(whole // size // 100, whole // size % 100)
        return np.where(seconds <= 86400, day + from_start_of_step(seconds).astype("m8[s]"), NAT)

    part, year_size = whole % 10, 10**4 if number.max() > 999_999 else 100
    fields = np.c_[whole // year_size // 100, whole // year_size % 100, whole % year_size]
    readings = [
        calendar(whole * 100 + 1, 1),  # yyyy
        calendar(whole, 1),  # yyyymm
        *map(clocked, (1, 100, 10**4, 10**6)),  # yyyymmdd, then with hh, mm and ss
        calendar(whole // 10, np.where(part <= 3, 10 * part - 9, 0)),  # yyyymm and dekad
        calendar(whole // 10, np.where(part <= 6, 5 * part - 4, 0)),  # yyyymm and pentad
        from_day_of_year(likely(whole // 1000), whole % 1000),
        counted("2000-01-01T12", (number - 2451545) * 86400, abs(number - 2.45e6) < 1e5),  # Julian
        counted("1899-12-30", number * 86400, (number > 2300) & (number < 80_000)),  # spreadsheets
        counted("1970", number, (abs(number) < 5e9) & (abs(number) > 1e5) & (number % 60 == 0)),
        counted("1970", number / 1000, (abs(number) > 5e9) & (number % 1000 == 0)),
    ]
    fits = [np.count_nonzero(~np.isnat(dates[:_SAMPLE])) for dates in readings]
    # ddmmyyyy and ddmmyy, with the day and month in either order
    is_open = (fields[:, :2].min(axis=1) > 0) & (fields[:, :2].max(axis=1) <= 31)
    is_open &= (fields[:, 2] < 100) | (likely(fields[:, 2]) > 0)
    if np.count_nonzero(is_open[:_SAMPLE]) > max(fits):
        return _in_order(np.where(is_open[:, None], fields, -1), is_open, texts, day_first, where)
    return readings[int(np.argmax(fits))]


def _in_order(
    fields: np.ndarray,
    is_open: np.ndarray,
    texts: Sequence[str],
    day_first: bool | None,
    where: str,
) -> np.ndarray:
    """Dates from three numbers each. Those that are open take the order that they all allow."""
    orders = ["dmy", "mdy", "ymd"] if (fields[is_open, 2] < 100).all() else ["dmy", "mdy"]
    parts = {o: np.where(is_open[:, None], fields[:, _ORDERS[o]], fields).T for o in orders}
    dates = {o: from_parts(full_years(year), *rest) for o, (year, *rest) in parts.items()}
    failures = {order: np.isnat(dates[order]).sum() for order in orders}
    possible = [order for order in orders if failures[order] == min(failures.values())]
    if day_first is not None:
        possible = ["dmy" if day_first else "mdy"]
    elif len(possible) > 1 and is_open.sum() > 12:
        # The first of every month, read the other way, is twelve days of each January.
        breaks = {order: _breaks(dates[order]) for order in possible}
        possible = [order for order in possible if breaks[order] == min(breaks.values())]
    first, last = dates[possible[0]], dates[possible[-1]]
    if (differ := np.flatnonzero((first != last) & ~np.isnat(first) & ~np.isnat(last))).size:
        i = differ[0]
        raise InputError(
            f"{where}: {texts[i]!r} could be {first[i]!s:.10} or {last[i]!s:.10}, and the other "
            f"dates do not settle it. Pass {advice(day_first=True)} or {advice(day_first=False)}."
        )
    swapped = dates["mdy" if possible[0] == "dmy" else "dmy"]
    mixed = np.flatnonzero(np.isnat(first) & ~np.isnat(swapped))
    if mixed.size and possible[0] != "ymd":
        fix = "Correct it." if day_first is None else f"Is it {advice(day_first=not day_first)}?"
        raise InputError(f"{where}: {texts[mixed[0]]!r} has day and month the other way. {fix}")
    full_years(parts[possible[0]][0][~np.isnat(first)], where)
    return first


def _breaks(dates: np.ndarray) -> int:
    """How often the dates fail to follow on, as days, dekads or months."""
    gaps = np.diff(np.unique(dates[~np.isnat(dates)])) / np.timedelta64(1, "D")
    steps = [(1, 1), (8, 11), (28, 31)]
    return min(int(((gaps < low) | (gaps > high)).sum()) for low, high in steps)
