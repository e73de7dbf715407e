"""From the cells of one quantity to its (time, station) array."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridrought.errors import InputError, advice, listed
from gridrought.io.tables.cells import ALL, Rows, Table
from gridrought.io.tables.flags import quality_codes
from gridrought.io.tables.options import tell
from gridrought.io.tables.quantities import WITH_TRACES, Quantity
from gridrought.io.tables.times import Times
from gridrought.kernels.status import Quality
from gridrought.records.quality import UNUSED

MAX_VALUES = 1_000_000_000


@dataclass(frozen=True)
class Readings:
    """The values of one quantity, in time order at the step of their source.

    A total may cover several `days`. `is_clean` is whether codes are blank already. `flagged` has
    the time, station and flag of the few values that have one. `attrs` pass on to the result.
    """

    quantity: Quantity
    time: np.ndarray
    stations: list[str]
    values: np.ndarray
    source: str
    days: np.ndarray | None = None
    is_clean: bool = False
    flagged: pd.DataFrame | None = None
    attrs: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Contents:
    """What a table holds. `account` gives the role of each column, and of each row's variable."""

    readings: list[Readings]
    places: pd.DataFrame
    account: dict[str, str] = field(default_factory=dict)
    provider: str = ""


class Field(NamedTuple):
    """The cells of one measured thing, perhaps only in some `rows`.

    They are one column, or several that stand for the months, days or dates in `across`. `station`
    is set if the column's name gives it, and not the rows.
    """

    columns: list[str]
    across: list[float] | None = None
    rows: Rows = ALL
    station: str = ""


def blank(n_times: int, n_stations: int, source: str) -> np.ndarray:
    if n_times * n_stations > MAX_VALUES:
        raise InputError(
            f"{source} has {n_times:,} dates and {n_stations:,} stations, over the limit of "
            f"{MAX_VALUES:,} values. Check the station column, or read it in parts."
        )
    return np.full((n_times, n_stations), np.nan)


def flagged_cells(time: np.ndarray, stations: np.ndarray, codes: np.ndarray) -> pd.DataFrame:
    """As `Readings.flagged`, from arrays that broadcast."""
    time, stations, codes = np.broadcast_arrays(time, stations, codes)
    at = (codes > 0) & (codes != Quality.MISSING) & ~pd.isna(time)
    return pd.DataFrame({"time": time[at], "station": stations[at], "flag": codes[at]})


@dataclass(frozen=True)
class RowKeys:
    """The date, station and version of each row. `spare` columns may tell rows apart too."""

    table: Table
    times: Times
    station_of: np.ndarray
    stations: list[str]
    version: str | None
    spare: list[str]

    def readings(self, quantity: Quantity, fields: list[Field]) -> Readings:
        """Of one field, or of one for each station."""
        table, across, rows = self.table, fields[0].across, fields[0].rows
        is_wide = bool(fields[0].station)
        stamps = self.times.stamps([part for own in fields for part in own.across or ()])
        stamps = stamps[rows] if len(stamps) == len(table) else stamps
        columns = [column for own in fields for column in own.columns]
        values = _values(table, quantity.name, columns, rows, np.isnat(stamps))
        date_of, dates = pd.factorize(stamps.ravel(), sort=True)
        stations, station_of = self.stations, self.station_of[rows, None]
        if is_wide:
            stations = [own.station for own in fields]
            station_of = np.repeat(np.arange(len(fields)), [len(own.columns) for own in fields])
            if len(set(stations)) < len(stations):
                raise InputError(f"{table.name} has two columns for one station. Remove one.")
        flagged = None
        if (codes := quality_codes(table, columns, rows)) is not None:
            flagged = flagged_cells(stamps, np.array(stations, object)[station_of], codes)
            _blank_unsound(quantity.name, values, codes)
        if is_wide and not across and np.array_equal(date_of, np.arange(len(values))):
            return Readings(quantity, dates, stations, values, table.name, flagged=flagged)
        array, known = blank(len(dates), len(stations), table.name), ~np.isnan(values)
        cells = date_of.reshape(stamps.shape) * len(stations) + station_of
        row_of = np.arange(len(table))[rows, None]
        readings = Readings(quantity, dates, stations, array, table.name, flagged=flagged)
        self._fill(readings, *(a[known] for a in np.broadcast_arrays(cells, values, row_of)))
        return readings

    def _fill(
        self, into: Readings, cells: np.ndarray, values: np.ndarray, rows: np.ndarray
    ) -> None:
        """Of two values for one cell, that of the higher version counts. Else neither does."""
        flat, name = into.values.reshape(-1), into.quantity.name
        if self.version:
            version = pd.Series(self.table.numbers([self.version])[rows, 0]).fillna(-np.inf)
            is_last = (version == version.groupby(cells).transform("max")).to_numpy()
            tell((~is_last).sum(), "Values that a later version replaces were left out: {n}.")
            cells, values, rows = cells[is_last], values[is_last], rows[is_last]
        flat[cells] = values
        if not (clash := np.flatnonzero(flat[cells] != values)).size:
            return
        date, station = divmod(cells[clash[0]], len(into.stations))
        example = (
            f"{into.source} gives station {into.stations[station]!r} both {values[clash[0]]:g} and "
            f"{into.values[date, station]:g} for {name} on {into.time[date]!s:.10}"
        )
        fix = self._way_to_tell_apart(cells, rows)
        if 10 * clash.size > values.size:
            raise InputError(f"{example}, and so for {clash.size:,} values. {fix}")
        flat[cells[clash]] = np.nan
        text = "Values that are given twice and differ were left out: {n} ({example})."
        tell(clash.size, f"{text} {fix}", example)

    def _way_to_tell_apart(self, cells: np.ndarray, rows: np.ndarray) -> str:
        for column in self.spare:
            labels = self.table.block([column])[rows, 0]
            is_label = labels.all() and not (self.table.plain_numbers(column) % 1 > 0).any()
            is_label = is_label and len(pd.unique(labels)) < len(pd.unique(rows))
            if is_label and pd.MultiIndex.from_arrays([cells, labels]).is_unique:
                fix = f"If {column!r} names the station, pass {advice(columns={'station': column})}"
                latest = f"; if its highest counts, {advice(columns={'version': column})}"
                return f"{fix}{latest if self.table.has_numbers(column) else ''}."
        return "Remove one of each, or add a column that names the station."


def _values(
    table: Table, name: str, columns: list[str], rows: Rows, is_padding: np.ndarray
) -> np.ndarray:
    """Without what pads a short month."""
    values = table.numbers(columns, rows, has_traces=name in WITH_TRACES, unused=is_padding)
    if is_padding.any():
        padding = values[is_padding & (values > 0)]
        text = "Values on days that do not exist were left out: {n} ({example})."
        tell(padding.size, text, f"{table.name}: {listed(np.unique(padding), 3)}")
        values = np.where(is_padding, np.nan, values)
    return values


def _blank_unsound(name: str, values: np.ndarray, codes: np.ndarray) -> None:
    is_unsound = np.isin(codes, [*UNUSED, Quality.REMOVED])
    tell(
        np.count_nonzero(is_unsound & ~np.isnan(values)),
        f"Values of {name} that the table's flags mark as unsound were left out: {{n}}. "
        f"{advice(keep_faulty=True)} keeps them.",
    )
    values[is_unsound] = np.nan
