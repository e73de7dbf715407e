"""`report`: from data or a store, through the findings, to one page."""

import datetime
import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from gridrought.cube.grid import find_lat_lon
from gridrought.cube.progress import shows_progress
from gridrought.errors import InputError, OptionError, advice, listed
from gridrought.io.files import Files, file_names, is_files, open_stored_index, refuse_replacing
from gridrought.io.workspace import workspace
from gridrought.io.writing.write import check_file, check_target, write, write_file
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale, plain
from gridrought.records.periods import PeriodLike
from gridrought.report.findings import findings_of
from gridrought.report.outlook import LEADS, OutlookRequest, check_outlook_options
from gridrought.report.page import Page
from gridrought.report.region import ReportedRegion, region_of
from gridrought.report.subject import as_dataset, cells_of, from_store, stored_indices
from gridrought.report.table import table_of
from gridrought.spatial.zones import Zones

_TABLES = (".csv", ".gpkg", ".geojson")


def stored_variable(store: xr.Dataset, index: str | None) -> Hashable | None:
    """The index that `store` holds, unless it is only an input of the `index` that is asked for."""
    names = stored_indices(store)
    if index is None and len(names) > 1 and "index" not in store.attrs:
        raise InputError(
            f"The data holds {listed(names)}. Choose one with {advice(index=names[0])}."
        )
    if index is None or index.lower() == store.attrs.get("index"):
        return names[0] if names else None
    return next((n for n in names if index.lower() in (n, store[n].attrs["index"])), None)


def check_page(path: str | os.PathLike[str], overwrite: bool) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"{path} is not a page. End the name in .html.")
    check_file(path, overwrite)


def check_tables(region: ReportedRegion, tables: list[str]) -> None:
    for name in tables:
        if (ending := Path(name).suffix.lower()) not in _TABLES:
            raise OptionError(f"table={name!r} must end in one of {listed(_TABLES)}.")
        if not region.names:
            raise OptionError(
                "A table has a row for each district or station. "
                f"Give {advice(zones='districts.gpkg')}."
            )
        has_places = region.shapes is not None if region.has_zones else find_lat_lon(region.cells)
        if ending != ".csv" and not has_places:
            raise OptionError(f"The places have no positions to put in {name}. Write a .csv file.")


@shows_progress
@public("source", "data")
def report(
    source: Data | Files,
    path: str | os.PathLike[str] = "report.html",
    *,
    time: str | int | None = None,
    zones: Zones | None = None,
    name_column: str | None = None,
    whole_grid: bool = False,
    population: str | os.PathLike[str] | xr.DataArray | None = None,
    table: Files | None = None,
    language: str | os.PathLike[str] = "en",
    title: str | None = None,
    logo: str | os.PathLike[str] | None = None,
    issued: str | datetime.date | None = None,
    text: str | None = None,
    template: str | os.PathLike[str] | None = None,
    borders: bool = False,
    index: str | None = None,
    scale: Scale | None = None,
    scheme: str | None = None,
    calibration: PeriodLike | None = None,
    pet: str | None = None,
    data: Data | Files | None = None,
    whole_record: bool | None = None,
    lead: int | Sequence[int] | None = LEADS,
    model: str = "auto",
    outlook_options: Mapping[str, Any] | None = None,
    tested: bool = True,
    outlook: xr.Dataset | None = None,
    backtest: xr.Dataset | None = None,
    trigger: xr.Dataset | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Path:
    """Write a drought bulletin for a region and its districts, as one HTML page.

    Parameters
    ----------
    source : DataArray, Dataset or paths
        Raw data, such as rain; or an index, best as the store that an index's command wrote.
    path : str or path
        The page, ending in .html.
    time : str, optional
        The step to report on, such as "2025-03". By default the latest that most places have.
    zones : path, GeoDataFrame, dict or DataArray, optional
        The districts, as polygons or a raster of labels. Together they are the region.
    name_column : str, optional
        The column that names the polygons.
    whole_grid : bool
        Take all of the data as the region, even outside the zones.
    population : path or DataArray, optional
        A raster of people in each cell, on any grid.
    table : path or list of paths, optional
        Also write the figures of every district or station to these .csv, .gpkg or .geojson files.
    language : str or path
        "en", "fr", "es" or "pt", with a country if you like, as in "pt-BR"; or a .toml file of
        your own messages.
    title : str, optional
        The heading, such as the name of the service or the region.
    logo : path, optional
        A PNG, JPEG or SVG picture for the head of the page.
    issued : str or date, optional
        The day of issue, such as "2025-04-07". By default today.
    text : str, optional
        The service's own comment, for the first page. A blank line starts a paragraph.
    template : path, optional
        A Jinja template to use in place of the usual page, which it may extend.
    borders : bool
        Draw national borders on the maps.
    index : str, optional
        The index, such as "spei" or "vhi". By default the stored one, or else "spi".
    scale : int or list of int, optional
        Steps in a window. The first leads the page, and others follow. By default 3 and 12.
    scheme : str, optional
        The drought classes, as in `gd.classify`. By default the index's own.
    calibration : period, optional
        For raw data: the years that define normal, such as (1991, 2020). By default all.
    pet : str, optional
        Compute PET from the raw data by this method, such as "hargreaves".
    data : DataArray, Dataset or paths, optional
        For a store: the raw data that it was made from. The outlook is then that of
        `gd.forecast`, and earlier months have their rain too.
    whole_record : bool, optional
        Whether to read the whole history, which events, the trend and an outlook from the index
        alone need, or two years. By default the whole, but for over 20 million values of a store.
    lead : int or list of int or None
        The steps ahead in the outlook. None leaves it out.
    model : str
        The outlook's model, as in `gd.forecast`.
    outlook_options : dict, optional
        Further options of `gd.forecast`, such as `predictors` or `ensemble`.
    tested : bool
        Test the outlook's skill on past years. A large grid is tested on an even spread of its
        cells, as the page then says. To use them all, give a `backtest`.
    outlook : Dataset, optional
        A result of `gd.forecast` for the same index and calibration, in place of making one.
    backtest : Dataset, optional
        A result of `gd.backtest` with the outlook's model, for its skill.
    trigger : Dataset, optional
        A result of `gd.trigger`, to say for each zone and lead whether it is met.
    overwrite : bool
        Replace a page or table that exists.
    **options
        Those of the index's function, such as `distribution` or `freq`.

    Returns
    -------
    Path
        The page. It holds its own pictures, and has no scripts.

    Examples
    --------
    >>> import tempfile
    >>> import gridrought as gd
    >>> spi = gd.spi(gd.sample(shape=(6, 8)).pr, scale=3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = gd.report(spi, f"{folder}/bulletin.html", time="2003-10", language="fr")
    ...     "En octobre 2003" in page.read_text("utf-8")
    True
    """
    given = source, data, zones, population, logo, template, language
    tables = [] if table is None else file_names(table)
    refuse_replacing(
        [n for files in given if is_files(files) for n in file_names(files)], [path, *tables]
    )
    check_page(path, overwrite)
    for name in tables:
        check_target(name, overwrite)
    page = Page.of(language, title, logo, issued, text, template, borders)
    check_outlook_options(outlook_options or {})
    if misplaced := options.keys() & {"ensemble", "predictors"}:
        raise OptionError(f"Give {listed(sorted(misplaced))} among the outlook_options.")
    of_forecast = {"lead": plain(lead), "model": model, **(outlook_options or {})}
    options |= {} if calibration is None else {"calibration": calibration}

    def region_on(cells: xr.DataArray) -> ReportedRegion:
        region = region_of(cells, zones, name_column, population, whole_grid)
        check_tables(region, tables)
        return region

    opened = open_stored_index(source) if is_files(source) else as_dataset(source, "index")
    variable = None if opened is None else stored_variable(opened, index)
    if variable is None or data is not None:  # a store alone needs none of the slow imports
        from gridrought.indices.definition import make_index
        from gridrought.report import raw
    with workspace(path) as space:
        if opened is None or variable is None:
            if data is not None:
                raise OptionError(
                    "data is for a stored index, and the source is raw. Leave it out."
                )
            name = make_index(index or "spi").name
            opened = raw.open_raw(source, name, pet, options)
            region = region_on(raw.raw_cells(opened, name, options))
            has_predictors = of_forecast.keys() & {"predictors", "setup"}
            more = list(map(str, opened)) if has_predictors else ["pr"]
            options |= {"scale": scale}
            subject = raw.from_raw(opened, name, options, scheme, region, space, more)
        else:
            if unused := options | ({"pet": pet} if pet and data is None else {}):
                raise OptionError(
                    f"The stored index is fitted already. Leave out {advice(**unused)}."
                )
            region = region_on(cells_of(opened[variable]))
            subject = from_store(opened, variable, scale, scheme, region)
            if data is not None:
                name = opened.attrs.get("index", subject.attrs["index"])
                opened = raw.open_raw(data, name, pet, subject.options)
                subject = raw.with_inputs(subject, opened, space)
        asked = OutlookRequest(of_forecast, tested, outlook, backtest, trigger)
        found = findings_of(subject, time, whole_record, asked)
        content = page.render(found, opened)
        for name in tables:
            write(table_of(found), name, overwrite=overwrite, zones=region.shapes)
    write_file(path, content, overwrite)
    return Path(path).expanduser()
