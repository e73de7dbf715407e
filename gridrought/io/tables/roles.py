"""The columns that say whose a row is: its station, that station's place, its variable."""

import numpy as np
import pandas as pd

from gridrought.io.tables.cells import Table, find_column
from gridrought.io.tables.names import (
    PLACE_ROLES,
    ROLES,
    TIME_ROLES,
    column_for,
    plain,
    role_of,
    words,
)
from gridrought.io.tables.places import place_values, station_in_title
from gridrought.io.tables.quantities import quantity_of

_PAIRS = {"lat": "lon", "lon": "lat", "x": "y", "y": "x"}
# Names that mean a station and nothing else: those before "location", which may be a country too.
ONLY_A_STATION = ROLES["station"].partition(" location ")[0].split()


def given_roles(table: Table) -> dict[str, str]:
    """The column for each role that the format or the user names."""
    declared = {role: find_column(c, table.columns) for role, c in table.format.columns.items()}
    own = {  # a position may be in the table of locations instead
        role: find_column(name, table.columns, None if role in PLACE_ROLES else table.name)
        for role, name in table.options.columns.items()
        if name != "*"
    }
    return {role: column for role, column in (declared | own).items() if column}


def find_roles(table: Table, free: list[str], given: dict[str, str], most: int) -> dict[str, str]:
    """The column for each role but time. Its cells must bear out its name: Basin may be a station.

    `most` is the greatest number of rows that share a date.
    """
    roles = {role: column for role, column in given.items() if role not in TIME_ROLES}
    named = [column for column in free if role_of(column)]

    def fits(role: str, column: str) -> bool:
        values = table.plain_numbers(column)
        is_label = role in ("station", "station_name", "variable", "units")
        if table.kind(column) != "number":
            return table.kind(column) == "text" and (is_label or role in ("lat", "lon"))
        if is_label:
            is_code = plain(column) in ONLY_A_STATION and not (values % 1 > 0).any()
            return is_code or len(pd.unique(values)) <= most
        if role == "depth":
            return any(known and known.name == "sm" for known in map(quantity_of, free))
        if role in _PAIRS and column_for(_PAIRS[role], named) and (most > 1 or len(role) > 1):
            return True
        if role == "orog" and "station" in roles and plain(column) not in ("z", "height"):
            return True
        owners = table.texts(roles["station"])[0] if "station" in roles else np.zeros(len(table))
        return len(table) > 2 and pd.Series(values).groupby(owners).nunique().max() == 1

    if table.options.columns.get("station") == "*":
        return roles
    for role in [role for role in ROLES if role not in (*TIME_ROLES, "value", *roles)]:
        candidates = (c for c in column_for(role, named) if c not in roles.values())
        if column := next((column for column in candidates if fits(role, column)), None):
            roles[role] = column
    if "station" not in roles and "station" not in table.options.columns:
        spelled = (c for c in free[:20] if c not in roles.values() and "station" in words(c))
        if column := next((c for c in spelled if table.kind(c) == "text"), None):
            roles["station"] = column
    return roles


def stations_of_rows(table: Table, roles: dict[str, str]) -> tuple[np.ndarray, list[str]]:
    """Which station each row has (-1: none), and their names."""
    if "station" in roles:
        return table.labels(roles["station"], are_merged=True)
    if "lat" in roles and "lon" in roles:
        lat, lon = (place_values(table, role, roles[role]) for role in ("lat", "lon"))
        rows, places = pd.factorize(lat + 1j * lon)
        return rows, [_name_of_place(place.real, place.imag) for place in places]
    return np.zeros(len(table), int), [station_in_title(table)]


def _name_of_place(lat: float, lon: float) -> str:
    return f"{abs(lat):.10g}{'S' if lat < 0 else 'N'} {abs(lon):.10g}{'W' if lon < 0 else 'E'}"
