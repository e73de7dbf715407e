"""A table in any layout, read so that every column has a role or is named as left out."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from gridrought.errors import InputError, advice, listed
from gridrought.io.tables.arrays import Contents, Field, Readings, RowKeys
from gridrought.io.tables.cells import ALL, Table, find_column
from gridrought.io.tables.flags import unknown_flags
from gridrought.io.tables.header import NotATableError
from gridrought.io.tables.meanings import Meanings, find_meanings, is_nameless, with_units
from gridrought.io.tables.names import (
    FLAG_WORD,
    OF_THE_CALENDAR,
    SUMMARY,
    bracketed,
    is_remark,
    plain,
)
from gridrought.io.tables.options import tell
from gridrought.io.tables.places import places_of_table
from gridrought.io.tables.quantities import Quantity, depth_in_cm, quantity_of
from gridrought.io.tables.roles import ONLY_A_STATION, find_roles, given_roles, stations_of_rows
from gridrought.io.tables.times import find_times
from gridrought.records.variables import VARIABLES

LEFT_OUT = "left out"
WITH_RAIN = ("pr_days", "pr_over_days")


def read_contents(table: Table, *, keeps_names: bool = False) -> Contents:
    """With `keeps_names`, each column is a series of its own, whatever its name."""
    layout = _Layout(table)
    fields = layout.fields()
    if not fields:
        raise NotATableError(f"{table.name} has no column of numbers: {listed(table.columns)}.")
    if keeps_names and not table.format.variables:
        meanings = {label: Quantity(label or table.own_name) for label in fields}
    else:
        meanings = find_meanings(layout.table, list(fields), layout.has_stations)
    return layout.contents(fields, meanings)


class _Layout:
    """The date and station of each row. `account` has the role of each column that is settled."""

    def __init__(self, table: Table) -> None:
        if not len(table):
            raise NotATableError(f"{table.name} has no rows of data.")
        options, given = table.options, given_roles(table)
        must_have = None if options.is_one_of_several else table.name
        skipped = (find_column(name, table.columns, must_have) for name in options.skip_columns)
        self.account = dict.fromkeys(filter(None, skipped), "skipped")
        names = [name for name in options.named.values() if name != "*"]
        self.named = {find_column(name, table.columns) for name in names}
        taken = {*self.account, *given.values(), *self.named}
        free = [column for column in table.columns if column not in taken]
        table, times, of_time, most = find_times(table, free, given)
        spread = {column for group in times.spread.groups.values() for column in group}
        free = [column for column in free if column not in of_time and column not in spread]
        self.roles = find_roles(table, free, given, most)
        if not times.parts and free and not self.roles.keys() & {"station", "lat", "variable"}:
            self.roles["station"] = free[0]  # time runs along the header, so rows are places
        self.account |= of_time | {c: role for role, c in self.roles.items() if role != "value"}
        station_of, self.stations = stations_of_rows(table, self.roles)
        if not self.stations:
            raise InputError(f"{table.name} names no station in the column for them.")
        self.table = table.leave_out(station_of < 0, "that name no station")
        self.times, self.station_of = times.only(station_of >= 0), station_of[station_of >= 0]

    @property
    def has_stations(self) -> bool:
        """Whether the rows say whose they are. One country or basin throughout does not."""
        is_named = plain(self.roles.get("station", "")) in ONLY_A_STATION
        is_given = self.table.options.columns.get("station", "*") != "*"
        is_long = "variable" in self.roles or {"lat", "lon"} <= self.roles.keys()
        return is_named or is_given or is_long or len(self.stations) > 1

    def fields(self) -> dict[str, Field]:
        """Each thing that may have been measured, by the label that says what it is."""
        table, groups = self.table, self.times.spread.groups
        fields = {label: Field([*group], [*group.values()]) for label, group in groups.items()}
        spread = {column for group in groups.values() for column in group}
        single = [c for c in table.columns if c not in self.account and c not in spread]
        fields |= {column: Field([column]) for column in single}
        asked = self.named | {find_column(name, single) for name in table.options.wanted}
        is_unused = re.compile(table.format.skip, re.I).fullmatch
        for label, own in list(fields.items()):
            reason = "not used" if is_unused(own.columns[0]) else self._reason_to_leave(own, single)
            if reason and label not in asked:
                self.account |= dict.fromkeys(fields.pop(label).columns, reason)
        return self._by_row(fields) if "variable" in self.roles else fields

    def _reason_to_leave(self, own: Field, single: list[str]) -> str | None:
        table, column = self.table, own.columns[0]
        if is_remark(column):
            is_understood = table.sample(column) and not unknown_flags(table, column)
            return "flags" if is_understood else f"{LEFT_OUT}: flags or notes"
        if own.across:
            return None
        if OF_THE_CALENDAR.fullmatch(plain(column)):
            return "repeats the date"
        if " (column " in column:
            return f"{LEFT_OUT}: its name repeats"
        if self.times.spread.groups:
            return f"{LEFT_OUT}: time runs along other columns"
        if not table.has_numbers(column) and table.sample(column):
            return f"{LEFT_OUT}: no numbers"
        is_last = column == table.columns[-1] and len(table) > 24 and not quantity_of(column)
        if (column == table.columns[0] or is_last) and len(single) > 1 and len(table) > 3:
            values = np.sort(table.plain_numbers(column))
            if values[0] in (0, 1) and (np.diff(values) == 1).all():
                return f"{LEFT_OUT}: row numbers" if is_last else "row numbers"
        if column.startswith("column_") and not all(c.startswith("column_") for c in single):
            return f"{LEFT_OUT}: no name"
        if SUMMARY.fullmatch(column) and _is_summary(table, column, single):
            return f"{LEFT_OUT}: made of the other columns"
        return None

    def _by_row(self, fields: dict[str, Field]) -> dict[str, Field]:
        """Where a column names the variable of each row."""
        values = [label for label in fields if is_nameless(plain(label))] or list(fields)
        values = [self.roles["value"]] if "value" in self.roles else values
        if len(values) != 1:
            fix = f" Choose, as with {advice(columns={'value': values[0]})}." if values else ""
            name = self.table.name
            raise InputError(f"{name} needs one column of values, and has: {listed(values)}.{fix}")
        value = fields.get(values[0], Field(values))
        self.account |= {column: LEFT_OUT for own in fields.values() for column in own.columns}
        self.account |= dict.fromkeys(value.columns, "values")
        rows, labels = self.table.labels(self.roles["variable"], are_merged=True)
        self.table.count_left_out(rows < 0, "that name no variable")
        return {label: value._replace(rows=rows == i) for i, label in enumerate(labels)}

    def _units_in_rows(self, own: Field, name: str) -> str | None:
        if "units" not in self.roles:
            return None
        rows, texts = self.table.labels(self.roles["units"])
        units = [texts[i] for i in pd.unique(rows[own.rows]) if i >= 0]
        if len(units) > 1:
            raise InputError(f"{self.table.name} gives {name} in {listed(units)}. Split the file.")
        return units[0] if units else None

    def _account_for(self, fields: dict[str, Field], role: str) -> None:
        columns = (column for own in fields.values() for column in own.columns)
        self.account |= dict.fromkeys(fields if "variable" in self.roles else columns, role)

    def contents(self, fields: dict[str, Field], meanings: Meanings) -> Contents:
        table, wanted = self.table, self.table.options.wanted
        groups: dict[Quantity, dict[str, Field]] = {}  # the stations of each quantity
        for label, known in meanings.items():
            members = groups.setdefault(known._replace(rest=""), {})
            members[label] = fields[label]._replace(station=known.rest)
        others = {label: own for label, own in fields.items() if label not in meanings}
        self._account_for(
            others, "not asked for" if wanted and table.format.variables else LEFT_OUT
        )
        named = {label for label, q in meanings.items() if q.name in VARIABLES and not q.is_assumed}
        spare = [
            c for c in table.columns[:20] if self.account.get(c, LEFT_OUT).startswith(LEFT_OUT)
        ]
        spare = [column for column in spare if column not in named]
        version = self.roles.get("version")
        keys = RowKeys(table, self.times, self.station_of, self.stations, version, spare)
        readings = []
        for quantity, members in groups.items():
            name = quantity.name or table.own_name.partition(".")[0]
            if wanted and ("pr" if name in WITH_RAIN else name) not in wanted:
                column = next(iter(members.values())).columns[0]
                is_code = name not in VARIABLES and len(table.sample(column)) < min(len(table), 6)
                self._account_for(members, "codes" if is_code else f"{name}, not asked for")
            elif len(groups) > 1 and self._is_extra_with_words(name, members):
                self._account_for(members, f"{LEFT_OUT}: words among its numbers")
            else:
                readings += self._read(keys, quantity._replace(name=name), members)
        wide = {label: known.rest for label, known in meanings.items() if known.rest}
        if wide and "station" in self.roles:
            self.account[self.roles["station"]] = LEFT_OUT
        left_out = [column for column, role in self.account.items() if role.startswith(LEFT_OUT)]
        tell(bool(left_out), f"Columns were left out: {listed(left_out, 12)}.{self._hint(wide)}")
        places = places_of_table(table, self.roles, self.station_of, self.stations, wide)
        account = dict.fromkeys(table.columns, LEFT_OUT) | self.account
        readings = _in_declared_tenths(table, _with_days_of_totals(readings))
        return Contents(readings, places, account, table.format.provider)

    def _hint(self, wide: dict[str, str]) -> str:
        """A column that is left out may tell stations apart, or good values from bad."""
        is_lone = not wide and len(self.stations) == 1
        texts = [c for c, role in self.account.items() if is_lone and role.endswith("no numbers")]
        for column in texts:
            rows, names = self.table.texts(column)
            is_in_runs = rows.min() == 0 and np.count_nonzero(np.diff(rows)) == len(names) - 1
            if is_in_runs and 1 < len(names) < len(rows) / 2:
                fix = advice(columns={"station": column})
                return f" {column!r} holds {listed(names, 3)}: if these are stations, pass {fix}."
        if self.table.options.bad_flags:
            return ""
        for column in self.account:
            is_flag = re.search(FLAG_WORD, plain(column)) and self.account[column].endswith("notes")
            if is_flag and (flags := unknown_flags(self.table, column)):
                fix = f"name it, in the form {advice(bad_flags=['FLAG'])}"
                return f" {column!r} holds {listed(flags)}: if one marks wrong values, {fix}."
        return ""

    def _is_extra_with_words(self, name: str, members: dict[str, Field]) -> bool:
        """A column that nobody asked for must not stop the reading of the others."""
        (label, first), options = next(iter(members.items())), self.table.options
        is_extra = name not in (*VARIABLES, *options.named, *WITH_RAIN) and not options.wanted
        is_column = len(members) == 1 and not first.across and first.rows is ALL
        return is_extra and is_column and self.table.has_words(label)

    def _read(self, keys: RowKeys, known: Quantity, members: dict[str, Field]) -> list[Readings]:
        label, first = next(iter(members.items()))
        in_rows = self._units_in_rows(first, known.name)
        known = with_units(self.table, label if len(members) == 1 else "", known, in_rows)
        role = f"a station's {known.name}" if len(members) > 1 else known.name
        self._account_for(members, f"{role} ({known.units})" if known.units else role)
        if known.name == "sm" and "depth" in self.roles:
            return self._read_probes(keys, known, first)
        return [keys.readings(known, list(members.values()))]

    def _read_probes(self, keys: RowKeys, known: Quantity, own: Field) -> list[Readings]:
        """Soil moisture at each of the depths that a column gives."""
        table, column = self.table, self.roles["depth"]
        depths = np.full(len(table), np.nan)
        depths[own.rows] = table.plain_numbers(column)[own.rows]
        has_value = np.zeros(len(table), bool)
        has_value[own.rows] = table.cells.is_number[table.block(own.columns, own.rows)].any(axis=1)
        table.count_left_out(has_value & np.isnan(depths), "of soil moisture without a depth")
        units = (bracketed(column) or [""])[0]
        return [
            keys.readings(
                known._replace(depth_cm=depth_in_cm(depth, units)),
                [own._replace(rows=depths == depth)],
            )
            for depth in np.unique(depths[~np.isnan(depths)])
        ]


def _is_summary(table: Table, column: str, columns: list[str]) -> bool:
    """Whether a column named Total is that of the others, and not a station of that name."""
    others = [c for c in columns if not SUMMARY.fullmatch(c) and table.has_numbers(c)]
    if len(others) < 2:
        return False
    own, values = table.plain_numbers(column), table.cells.values.take(table.block(others))
    is_whole = (own > 0) & (values >= 0).all(axis=1)
    summaries = (f(values[is_whole], axis=1) for f in (np.sum, np.mean, np.median, np.max, np.min))
    return bool(is_whole.any()) and any(
        np.allclose(own[is_whole], x, 0.02, 0.51) for x in summaries
    )


def _with_days_of_totals(readings: list[Readings]) -> list[Readings]:
    """Rain, with the days that each total covers, and the totals that stand in their own column."""
    by_name = {own.quantity.name: own for own in readings}
    if "pr" in by_name and "pr_days" in by_name:
        frames = {name: pd.DataFrame(own.values, own.time) for name, own in by_name.items()}
        rain, days = frames["pr"], frames["pr_days"]
        if "pr_over_days" in frames:
            totals = frames["pr_over_days"].where(days > 0)
            rain, days = totals.combine_first(rain), days.where(totals.notna())
        values, covered = rain.to_numpy(copy=True), days.reindex(rain.index).to_numpy()
        joined = replace(by_name["pr"], time=rain.index.to_numpy(), values=values, days=covered)
        readings = [joined if own is by_name["pr"] else own for own in readings]
    return [own for own in readings if own.quantity.name not in WITH_RAIN]


def _in_declared_tenths(table: Table, readings: list[Readings]) -> list[Readings]:
    """A format's tenths are whole numbers. A file with decimals has been converted since."""
    tenths = {meaning[1] for meaning in table.format.variables.values() if "0.1" in str(meaning)}
    scaled = [i for i, own in enumerate(readings) if own.quantity.units in tenths]
    if any((readings[i].values % 1 > 0).any() for i in scaled):
        doubt = "{example} has decimals where its format has tenths, so its units are unstated."
        tell(not table.options.units, doubt, table.name)
        for i in scaled:
            readings[i] = replace(readings[i], quantity=readings[i].quantity._replace(units=None))
    return readings
