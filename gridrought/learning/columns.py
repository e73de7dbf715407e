"""A table's target, station and time: pairing them with its rows, and reading their dates."""

from collections.abc import Callable, Hashable
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.errors import InputError
from gridrought.io.tables.dates import parse_dates
from gridrought.io.tables.names import column_for
from gridrought.learning.schema import Schema, find_name
from gridrought.records.steps import days_in_month

Column: TypeAlias = str | pd.Series | np.ndarray  # a column's name, or a value for each row
_REMEDY = "Give both the same index, or pass .to_numpy() to pair them by position."


def as_column(frame: pd.DataFrame, values: Column, what: str) -> pd.Series:
    """A column by its name, or given values as one. Values that have labels pair by them."""
    if isinstance(values, str):
        return frame[find_name(values, frame.columns, f"{what} column")]
    attrs = dict(getattr(values, "attrs", {}))
    if isinstance(values, xr.DataArray) and values.ndim in (1, frame.index.nlevels):
        values = values.to_series()
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series) and _pairs_by_label(values.index, frame.index, what):
        column = _at_labels(values, frame.index, what)
    elif np.shape(values) == (len(frame),):
        column = pd.Series(values).set_axis(frame.index)
    else:
        raise InputError(
            f"The features have {len(frame):,} rows, and the {what} has shape {np.shape(values)}. "
            "Give one value for each row."
        )
    column.attrs = attrs
    return column


def without_labels(values: Column | xr.DataArray) -> Column | xr.DataArray:
    if isinstance(values, xr.DataArray):
        return values.drop_vars(list(values.coords))
    return values.reset_index(drop=True) if isinstance(values, pd.Series) else values


def _counts_from_0(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _pairs_by_label(given: pd.Index, rows: pd.Index, what: str) -> bool:
    """An index that counts from 0 may have been reset, so it pairs by label only if it fits."""
    if given.equals(rows):
        return False
    if not (_counts_from_0(given) or _counts_from_0(rows)):
        return True
    given, rows = given.to_flat_index(), rows.to_flat_index()
    has_row, has_value = given.isin(rows), rows.isin(given)
    if len(given) != len(rows):
        rows_were_filtered = has_value.all() and not _counts_from_0(rows)
        return bool(rows_were_filtered or (given.is_unique and has_row.all()))
    if has_row.any() and not (has_row.all() and has_value.all()):
        raise InputError(
            f"The features and the {what} have as many rows, but share only some labels of their "
            f"index, as after filtering, joining or resetting one of them. {_REMEDY}"
        )
    return bool(has_row.any())


def _at_labels(values: pd.Series, rows: pd.Index, what: str) -> pd.Series:
    if len(set(rows.names)) > 1 and set(rows.names) == set(values.index.names):
        values = values.reorder_levels(rows.names)
    values = values.set_axis(values.index.to_flat_index())
    labels = rows.to_flat_index()
    if not labels.isin(values.index).any():
        raise InputError(f"The features and the {what} share no label of their index. {_REMEDY}")
    if values.index.has_duplicates:
        if (values.groupby(level=0).nunique(dropna=False) > 1).any():
            raise InputError(
                f"The {what} has several values for one label of its index, which is not that of "
                f"the features. {_REMEDY}"
            )
        values = values[~values.index.duplicated()]
    return values.reindex(labels).set_axis(rows)


def row_times(
    frame: pd.DataFrame, time: Column | None, dated: list[Hashable], texts: list[str]
) -> tuple[np.ndarray | None, Callable[[np.ndarray], np.ndarray] | None]:
    """Something that sorts the rows in time, and its days; either may be unknown."""
    years, months = column_for("year", texts), column_for("month", texts)
    if time is None and not dated:
        if not years:
            return None, None
        year = Schema.of_columns(years[:1]).rows(frame)[:, 0]
        for month in (frame[name] for name in months):
            # A column "mm" may as well be rain.
            if month.dtype.kind in "iuf" and month.dropna().isin(range(1, 13)).all():
                return year * 100 + month.to_numpy(), _days_of_months
        return year, _days_of_years
    column = frame[dated[0]] if time is None else as_column(frame, time, "time")
    if column.dtype.kind in "iuf":
        return column.to_numpy(), _days_of_years if column.name in years else None
    codes, cells = pd.factorize(column)
    if len(cells) and not isinstance(cells[0], str):
        return column.to_numpy(), _days_of_dates
    dates = parse_dates(list(map(str, cells)), day_first=None, where=f"column {column.name!r}")
    if np.isnat(dates).any():
        wrong = str(cells[np.isnat(dates).argmax()])[:60]
        raise InputError(f"The time {wrong!r} is not a date. Write dates as 1990-12-31.")
    return np.r_[dates, np.datetime64("NaT", "D")][codes], _days_of_dates


def _days_of_years(years: np.ndarray) -> np.ndarray:
    return np.array([[f"{year:04d}-01-01", f"{year:04d}-12-31"] for year in years.astype(int)])


def _days_of_months(numbers: np.ndarray) -> np.ndarray:
    """Of months written as 199012."""
    months = [
        (f"{n // 100:04d}-{n % 100:02d}", days_in_month(n // 100, n % 100, "standard"))
        for n in numbers.astype(int)
    ]
    return np.array([[f"{month}-01", f"{month}-{last}"] for month, last in months])


def _days_of_dates(dates: np.ndarray) -> np.ndarray:
    """Dates that are at least a month, or a year, apart stand for their months or years."""
    index = pd.Index(dates)
    if isinstance(index, pd.PeriodIndex):
        ends = [index.asfreq("D", how).astype(str) for how in ("start", "end")]
        return np.column_stack(ends).astype(str)
    shortest = min(index[1:] - index[:-1], default=pd.Timedelta(0))
    if len(index) > 2 and shortest >= pd.Timedelta(days=365):
        return _days_of_years(np.array([date.year for date in index]))
    if shortest >= pd.Timedelta(days=28):
        return _days_of_months(np.array([100 * date.year + date.month for date in index]))
    return np.array([[f"{d.year:04d}-{d.month:02d}-{d.day:02d}"] * 2 for d in index])
