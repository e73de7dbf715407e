"""`regrid`, `at-stations` and `zonal-mean`."""

from typing import Annotated, Any

import typer

import gridrought as gd
from gridrought.cli.declaring import DATA, Keywords, Options, OptionsOf, command
from gridrought.cli.inputs import Files, Reading, StoredScale
from gridrought.cli.outputs import Destination
from gridrought.errors import OptionError
from gridrought.signatures import signature_of


@command(DATA)
def regrid(
    files: Files,
    options: Options,
    destination: Destination,
    reading: Reading,
    like: Annotated[str | None, typer.Option(help="A file on the grid to move to.")] = None,
    resolution: Annotated[float | None, typer.Option(help="Or a cell size in degrees.")] = None,
    scale: StoredScale = None,
) -> None:
    from gridrought.io.files import open_option

    if (like is None) == (resolution is None):
        raise OptionError("Give either --like FILE or --resolution DEGREES.")
    option = signature_of("regrid").inputs["grid"]
    grid: Any = resolution if like is None else open_option(option, like)
    destination.write(gd.regrid(reading.open_any(files, scale), grid, **options))


@command(DATA)
def at_stations(
    files: Files,
    options: Options,
    destination: Destination,
    reading: Reading,
    scale: StoredScale = None,
) -> None:
    """Sample products or results at the stations in the table given with --locations."""
    from gridrought.io.tables.places import read_stations

    if "locations" not in reading.given:
        raise OptionError("Give the stations with --locations FILE: a name, lat and lon for each.")
    spelling: Keywords = {"columns": {}} | reading.only(
        "columns", "crs", "sheet", "decimal", "encoding"
    )
    stations = read_stations(reading.given["locations"], **spelling)
    own = reading.suiting(files)
    reading.check_used({"locations", *spelling, *own.given})
    data = own.open_any(files, scale)
    destination.write(gd.at_stations(data, stations, **options))


@command(DATA)
def zonal_mean(
    files: Files,
    zones: Annotated[Keywords, OptionsOf(only=["zones"])],
    options: Options,
    destination: Destination,
    reading: Reading,
    scale: StoredScale = None,
) -> None:
    options |= zones
    destination.write(gd.zonal_mean(reading.open_any(files, scale), **options), options)
