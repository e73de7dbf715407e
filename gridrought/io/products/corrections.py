"""What each provider's headers leave out or get wrong, put right before they are used."""

import re
from dataclasses import replace

import numpy as np

from gridrought.errors import InputError
from gridrought.io.products.header import FileDates, Header, StoredVariable
from gridrought.io.products.labels import day_of
from gridrought.records.steps import day_number


def prefer_reprocessed(header: Header) -> None:
    """MERRA-2's stream 401 replaces months of stream 400."""
    if number := re.search(r"MERRA2_\d0(\d)\.", header.text):
        header.rank = int(number[1])


def place_and_date_vhp(header: Header) -> None:
    """Weekly files have no time axis, and no coordinates before 2018."""
    named = re.search(r"\.P(\d{4})(\d{3})\.", header.name)
    attrs = header.attrs
    year, week = named.groups() if named else (attrs.get("YEAR"), attrs.get("PERIOD_OF_YEAR"))
    if year and week and header.dates is None:
        first_day = day_of(int(year), 1, 7 * int(week) - 6)
        header.dates = FileDates(None, first_day, step_days=7)
    fields = [v for v in header.variables.values() if v.dims == ("HEIGHT", "WIDTH")]
    if not fields or header.coords.keys() >= {"latitude", "longitude"}:
        return
    edges = {
        "latitude": [
            attrs.get("START_LATITUDE_RANGE", attrs.get("geospatial_lat_max", 75.024)),
            attrs.get("END_LATITUDE_RANGE", attrs.get("geospatial_lat_min", -55.152)),
        ],
        "longitude": [
            attrs.get("START_LONGITUDE_RANGE", attrs.get("geospatial_lon_min", -180)),
            attrs.get("END_LONGITUDE_RANGE", attrs.get("geospatial_lon_max", 180)),
        ],
    }
    for name, dim, size in zip(edges, fields[0].dims, fields[0].shape, strict=True):
        start, end = (round(float(edge), 4) for edge in edges[name])
        centres = start + (np.arange(size) + 0.5) * (end - start) / size
        header.coords[name] = StoredVariable.coordinate((dim,), centres)


def prepare_chirps(header: Header) -> None:
    """chirps-v2.0.2001.02.3.tif is a third pentad or dekad; only its folder says which."""
    header.is_preliminary = bool(re.search(r"\bprelim\b", header.label))
    if re.search(r"\.\d{4}\.(\d{4}|\d{6})\.tif", header.name):
        raise InputError(f"{header.label} is a total of several months. Download single ones.")
    if named := re.search(r"(\d{4})\.(\d\d)\.([1-6])(?!\d).*\.tif", header.name):
        steps = re.findall("pentad|dekad", header.label.lower())
        if not steps:
            raise InputError(
                f"{header.label} may be a pentad or a dekad. Put such files in a folder with "
                "'pentad' or 'dekad' in its name."
            )
        days = 5 if steps[-1] == "pentad" else 10
        first_day = day_of(int(named[1]), int(named[2]), (int(named[3]) - 1) * days + 1)
        header.dates = FileDates("band", first_day, step_days=days)


def note_gldas_hours(header: Header) -> None:
    header.single_hours = bool(re.search(r"_3H\.A\d{8}\.\d{4}\.", header.name))


def correct_imerg_calendar(header: Header) -> None:
    """Its files say "julian" of ordinary dates."""
    if header.dates and header.dates.calendar == "julian":
        shift = day_number(2000, 1, 1, "standard") - day_number(2000, 1, 1, "julian")
        header.dates = replace(header.dates, day=header.dates.day + shift, calendar="standard")


def unpack_chelsa(header: Header) -> None:
    """Its months are whole hundredths of a mm and tenths of a kelvin, which the files may not say.

    Floats have been through another program, and may or may not have been scaled there.
    """
    for name, variable in header.variables.items():
        attrs, is_rain = variable.attrs, "_pr_" in name.lower()
        if np.dtype(variable.dtype).kind != "f":
            if attrs.get("scale_factor", 1) == 1:
                attrs["scale_factor"] = 0.01 if is_rain else 0.1
            attrs.setdefault(
                "units", "mm" if is_rain else "degC" if attrs.get("add_offset") else "K"
            )
