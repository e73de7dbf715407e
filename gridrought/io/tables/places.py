"""Where gauges stand: from the table itself, or from a table of locations."""

import os
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from gridrought.errors import InputError, OptionError, advice, listed
from gridrought.io.tables.cells import Table, find_column, same_text
from gridrought.io.tables.files import one_table
from gridrought.io.tables.header import place_row
from gridrought.io.tables.names import PLACE_ROLES, column_for, plain, role_of, words
from gridrought.io.tables.numbers import AMBIGUOUS, MISSING_WORDS, to_number
from gridrought.io.tables.options import TableOptions, tell
from gridrought.records.missing import CODES, Codes, blank_codes

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_ANGLE = re.compile(
    rf"([NSEW+-]?) ?{_NUMBER}(?:[°º:d ]+{_NUMBER}(?:['\u2032\u2019:m ]+{_NUMBER})?)?"
    r"[°º'\"\u2032\u2033\u2019\u201d ]*([NSEW]?)",
    re.I,
)
_IN_TITLE = {
    "lat": "lat|latitude?|lintang",
    "lon": "long?|longitude?|bujur",
    "orog": "elev\\w*|altitude?",
}
_DECIMAL = r"-?\d+(?:[.,]\d+)?"
_WITH_MINUTES = r"-?\d+(?:[°º:'\u2032\u2019 ]+\d\d?(?:[.,]\d+)?){1,2}"
_WORD_AFTER = r"(?![-/\d]|\.\d)[°º'\"\u2032\u2033\u2019\u201d, ]*(?:deg\w* ?)?([a-z]*)"
_POSSIBLE = {"lat": (-90, 90), "lon": (-360, 360), "orog": (-430, 8900)}
_METRES = {"km": 1000, "ft": 0.3048, "feet": 0.3048, "m": 1}  # m last, since a.m.s.l. has one too
_NEGATIVE_HEMISPHERE = {
    "lat": ["s", "south", "sur", "sul", "sud"],
    "lon": ["w", "west", "oeste", "ouest"],
}
_XY_METRES = "xy_metres"  # a column beside x and y: their unit, where their names state one


def angle(text: str) -> float | None:
    """Degrees from `-34.72`, `34,72 S` or `34°43'12"S`."""
    if "," not in text and (number := to_number(text)) is not None:
        return number
    found = _ANGLE.fullmatch(text.strip().replace("\u2212", "-"))
    if not found:
        return None
    degrees, minutes, seconds = (float((p or "0").replace(",", ".")) for p in found.groups()[1:4])
    sign = -1 if set((found[1] + found[5]).upper()) & set("-SW") else 1
    return sign * (degrees + minutes / 60 + seconds / 3600) if max(minutes, seconds) <= 60 else None


def place_codes(role: str) -> Codes:
    """The conventional codes that cannot be real in this role, as a longitude of -99 can."""
    low, high = _POSSIBLE.get(role, (-430, np.inf))
    return tuple(code for code in CODES if not low <= code <= high)


def _metres_in(label: str) -> float:
    """The unit in a name such as `Elevation (ft)` or `x_km`, or NaN if it has none."""
    parts = re.findall(r"[^\W\d_]+", label.lower())
    return next((metres for unit, metres in _METRES.items() if unit in parts), np.nan)


def as_labelled(role: str, label: str, values: np.ndarray) -> np.ndarray:
    """Without codes; elevations in metres, and `Lat (S)` or `lon_W` below zero.

    Under such a label, a value below zero shows that the signs are there already.
    """
    values = blank_codes(values, place_codes(role), label)
    if role == "orog":
        return values * np.nan_to_num(_metres_in(label), nan=1)
    if hemisphere := "|".join(_NEGATIVE_HEMISPHERE.get(role, ())):
        form = rf"[a-z]+[ _(\[,.]+(deg(rees?)?|[°º])?[ _.]*({hemisphere})[)\]]?:?"
        if re.fullmatch(form, " ".join(label.split()), re.I) and not (values < 0).any():
            return -values
    return values


def place_values(table: Table, role: str, column: str) -> np.ndarray:
    """One column that describes stations, row by row."""
    if role == "station_name":
        rows, names = table.labels(column)
        return np.array([*names, None], object)[rows]
    if role not in ("lat", "lon"):
        return as_labelled(role, column, table.numbers([column])[:, 0])
    rows, texts = table.texts(column)
    angles = [np.nan if text.casefold() in MISSING_WORDS else angle(text) for text in texts]
    if None in angles:
        wrong = angles.index(None)
        place = table.describe_cell(column, int(np.argmax(rows == wrong)))
        raise InputError(f"{place}: {texts[wrong]!r} is not an angle. Write it as -34.72.")
    return as_labelled(role, column, np.r_[angles, np.nan])[rows]


def places_in_rows(
    table: Table, roles: dict[str, str], rows: np.ndarray, stations: list[str]
) -> pd.DataFrame:
    """The last position, elevation and name given for each station."""
    known = {role: place_values(table, role, roles[role]) for role in PLACE_ROLES if role in roles}
    if not known:
        return pd.DataFrame(index=stations)
    places = pd.DataFrame(known).groupby(rows).last()
    if "x" in roles:
        places[_XY_METRES] = _metres_in(roles["x"])
    return places.reindex(range(len(stations))).set_axis(stations)


def station_in_title(table: Table) -> str:
    """A station named above the header, alone or after `Station:`; else the file's name."""
    named = re.search(r"^#? ?station(?: name| id)? ?[:=,][ ,]*([^,\n]+)", table.title, re.I | re.M)
    codes = re.findall(r'^"?(\w*\d\w*)"?$', table.title, re.M)
    return table.in_title("station") or (
        named[1] if named else codes[-1] if codes else table.own_name
    )


def places_of_table(
    table: Table, roles: dict[str, str], rows: np.ndarray, stations: list[str], wide: dict[str, str]
) -> pd.DataFrame:
    """From its columns, its title, or rows beside the header. `wide` has each column's station."""
    places = places_in_rows(table, roles, rows, stations)
    if wide and wide.keys() <= {*table.columns} and (beside := _beside_header(table, list(wide))):
        return pd.DataFrame(beside, list(wide.values()))
    if len(set(wide.values()) or stations) > 1:
        return pd.DataFrame() if wide else places
    for role in _IN_TITLE:
        if role not in places and (value := _place_in_title(table, role)) is not None:
            places[role] = value
    return places.set_axis(list(set(wide.values())) or stations)


def _beside_header(table: Table, columns: list[str]) -> dict[str, np.ndarray]:
    """What rows such as `LAT, 34.7, 33.9` say of the stations in `columns`."""
    in_file = {name: i for i, name in enumerate(table.columns_in_file or table.columns)}
    codes = [to_number(str(code)) for code in table.missing_codes]
    found = {}
    for row in table.above:
        if (role := place_row(row)) and len(row) > in_file[table.columns[-1]]:
            read = table.number if role == "orog" else angle
            values = np.array([read(row[in_file[column]]) for column in columns], float)
            if role == "orog":  # a declared -99 is still a longitude
                values[np.isin(values, np.array(codes, float))] = np.nan
            found[role] = as_labelled(role, next(filter(None, row)), values)
    return found


def _place_in_title(table: Table, role: str) -> float | None:
    """The latitude, longitude or elevation that stands above a table of one station."""
    label, text = role, table.in_title(role)
    name = rf"\b((?:{_IN_TITLE[role]})\b(?: *\(°?\w+\))?)[ :=,]*"
    number = _DECIMAL if role == "orog" else f"{_WITH_MINUTES}|{_DECIMAL}"
    if not text and (found := re.search(rf"{name}({number}){_WORD_AFTER}", table.title, re.I)):
        label, text, word = found.groups()
        if word.lower() == "o":  # Ost or oeste
            return None
        if word.lower() in (_METRES if role == "orog" else _NEGATIVE_HEMISPHERE[role]):
            label = f"{role} ({word})"
    if not text or (role == "orog" and re.match(AMBIGUOUS, text)):
        return None
    return as_labelled(role, label, np.array([angle(text)], float))[0]


def read_stations(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str],
    crs: str | int | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Every station in a table of locations, by name, with `lat` and `lon` in degrees."""
    table = one_table(path, TableOptions(sheet=sheet, decimal=decimal, encoding=encoding))
    roles = _place_roles(table, columns)
    keys = list(filter(None, [find_column(columns.get("station", "?"), table.columns)]))
    named = column_for("station", table.columns)
    keys += [c for c in named if plain(c) in ("id", "code")] + named  # as gauge tables name them
    keys += [c for c in table.columns if table.kind(c) == "text" and c not in roles.values()]
    if not keys:
        raise InputError(f"{table.name} has no column of station names. Add one called station.")
    rows, stations = table.labels(keys[0])
    roles = {role: column for role, column in roles.items() if column != keys[0]}
    _check_one_place(table, roles, rows, stations)
    return in_degrees(places_in_rows(table, roles, rows, stations), crs)


def _place_roles(table: Table, columns: Mapping[str, str]) -> dict[str, str]:
    roles: dict[str, str] = {}
    for role in PLACE_ROLES:
        named = list(filter(None, [find_column(columns.get(role, "?"), table.columns)]))
        prefixed = [c for c in table.columns if words(c) and role_of(words(c)[0]) == role]
        prefixed = [] if role == "station_name" else prefixed
        if candidates := named + column_for(role, table.columns) + prefixed:
            roles[role] = candidates[0]
            if role in ("lat", "lon") and not named:
                _refuse_separate_minutes(table, role, candidates)
    if not ({"lat", "lon"} <= roles.keys() or {"x", "y"} <= roles.keys()):
        raise InputError(
            f"{table.name} has no latitude and longitude among {listed(table.columns, 15)}. Name "
            f"them, in the form {advice(columns={'lat': 'COLUMN', 'lon': 'COLUMN'})}."
        )
    return roles


def _refuse_separate_minutes(table: Table, role: str, candidates: list[str]) -> None:
    """The degrees alone would put a station up to 110 km from its place."""
    degrees, *others = candidates
    minutes = [c for c in others if re.search(r"(?<![a-z])min(s|ut\w*)?\b", c.lower())]
    if minutes and (table.plain_numbers(degrees) % 1 == 0).all():
        raise InputError(
            f"{table.name} has degrees in {degrees!r} and minutes in {minutes[0]!r}. Write each "
            "angle in one cell, as -34.72 or 34°43'S, or name a column that has it whole, in the "
            f"form {advice(columns={role: 'COLUMN'})}."
        )


def read_locations(table: Table, stations: list[str], columns: Mapping[str, str]) -> pd.DataFrame:
    """The rows of a table of locations for `stations`, matched by the column that names most."""
    roles = _place_roles(table, columns)
    measured = {column for role, column in roles.items() if role != "station_name"}
    matches = {c: _matching(table, c, stations) for c in table.columns if c not in measured}
    key = max(matches, key=lambda column: len(set(matches[column]) - {-1}), default=None)
    if key is None or (matches[key] < 0).all():
        if len(stations) == len(table) == 1:
            return places_in_rows(table, roles, np.zeros(1, int), stations)
        raise InputError(f"{table.name} names none of the stations ({listed(stations)}).")
    if roles.get("station_name") == key:
        del roles["station_name"]
    _check_one_place(table, roles, matches[key], stations)
    return places_in_rows(table, roles, matches[key], stations)


def _matching(table: Table, column: str, stations: list[str]) -> np.ndarray:
    """The station of each row. Spreadsheets drop leading zeros, and people vary the case."""
    rows, texts = table.labels(column)
    exact = {station: i for i, station in enumerate(stations)}
    loose = {same_text(station).lstrip("0"): i for i, station in enumerate(stations)}
    found = [exact.get(text, loose.get(same_text(text).lstrip("0"), -1)) for text in texts]
    return np.array([*found, -1])[rows]


def _check_one_place(
    table: Table, roles: dict[str, str], rows: np.ndarray, stations: list[str]
) -> None:
    axes = ("lat", "lon") if "lat" in roles and "lon" in roles else ("x", "y")
    places = pd.DataFrame({role: place_values(table, role, roles[role]) for role in axes})
    count = places[rows >= 0].groupby(rows[rows >= 0]).nunique().max(axis=1)
    if (count > 1).any():
        twice = stations[count.idxmax()]
        raise InputError(f"{table.name} gives station {twice!r} several positions. Keep one.")


def in_degrees(places: pd.DataFrame, crs: str | int | None) -> pd.DataFrame:
    """`places` with `lat` and `lon` checked, or worked out from `x` and `y`."""
    if {"x", "y"} <= set(places) and not {"lat", "lon"} <= set(places):
        if crs is None and (places.x.abs().max() > 360 or places.y.abs().max() > 90):
            raise InputError(
                f"The stations' positions are projected (x = {places.x.max():.0f}). Give their "
                f"coordinate system, in the form {advice(crs='EPSG:32630')}."
            )
        places = (
            places.assign(lat=places.y, lon=places.x) if crs is None else _unprojected(places, crs)
        )
    places = places.drop(columns=["x", "y", _XY_METRES], errors="ignore")
    if "lat" not in places:
        tell("lon" in places, "The longitudes were left out, since no latitudes are given.")
        return places.drop(columns=["lon"], errors="ignore")
    both = places.reindex(columns=["lat", "lon"]).astype(float)
    if len(wrong := both[(both.lat.abs() > 90) | (both.lon.abs() > 360)]):
        raise InputError(
            f"Station {wrong.index[0]!r} is at latitude {wrong.lat.iloc[0]:g}, longitude "
            f"{wrong.lon.iloc[0]:g}. Are they swapped, or not in degrees?"
        )
    unplaced = places.index[places.filter(["lat", "lon"]).isna().any(axis=1)]
    tell(len(unplaced), f"These stations have no position: {listed(unplaced)}.")
    return places


def _unprojected(places: pd.DataFrame, crs: str | int) -> pd.DataFrame:
    """With `lat` and `lon`. Unless their names say otherwise, x and y are in the units of `crs`."""
    import pyproj

    try:
        to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise OptionError(f"The CRS {crs!r} is not known. Give one like EPSG:32630.") from error
    unit = pyproj.CRS(crs).axis_info[0].unit_conversion_factor
    scale = (places[_XY_METRES] / unit).fillna(1)
    lon, lat = to_degrees.transform((places.x * scale).tolist(), (places.y * scale).tolist())
    return places.assign(lat=lat, lon=lon)
