"""What a study makes of each index: analyses, outlooks, a map, files for GIS and the bulletin."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import gridrought as gd
from gridrought.cube.grid import grid_of, lat_lon, projected_axes
from gridrought.errors import OptionError, choose, import_extra, listed, warn
from gridrought.forecasting.settings import INDICES as FORECAST_INDICES
from gridrought.indices.definition import Index
from gridrought.indices.inputs import split_options, uses_pet
from gridrought.io.files import file_names, select_stored
from gridrought.report.outlook import OF_THE_BULLETIN
from gridrought.report.subject import cells_of, with_classes
from gridrought.signatures import signature_of
from gridrought.study.schema import Keys, Study

OF_BACKTEST = ("verify", "trigger")


@dataclass
class StudyIndex:
    """One [index.*] section. `results` has what has been made of it, the "index" first."""

    index: Index
    fit: Keys
    options: Keys
    inputs: xr.Dataset = field(default_factory=xr.Dataset)
    results: dict[str, xr.Dataset] = field(default_factory=dict)

    @classmethod
    def of(cls, study: Study, name: str) -> "StudyIndex":
        with study.within(f"index.{name}"):
            keys = study.keys("index", name)
            keys |= {"freq": study.freq} if "freq" in signature_of(name).options else {}
            index, fit = split_options(name, keys)
        return cls(index, fit, {key: value for key, value in keys.items() if key not in fit})

    @property
    def series(self) -> xr.DataArray:
        """The index itself or, of Palmer's, the first."""
        return next(array for array in self.results["index"].values() if "index" in array.attrs)

    def scales(self, asked: Any) -> list[int]:
        own = np.ravel(self.fit.get("scale", 1)).tolist()
        return [choose("scale", n, own) for n in dict.fromkeys(np.ravel(asked or own).tolist())]

    def call(self, function: Callable[..., xr.Dataset], keys: Keys) -> xr.Dataset:
        """A function of the raw inputs, with those of the index's options that it takes."""
        given = {"index": self.index.name} | self.fit | self.options | keys
        known = signature_of(function.__name__).options
        return function(self.inputs, **{n: value for n, value in given.items() if n in known})


def analyses(study: Study, name: str) -> list[str]:
    """The results that index `name` gets, in the order in which they are made."""
    asked = set(study.sections)
    asked |= {"stats"} if "events" in asked else set()
    asked |= {"backtest"} if asked & set(OF_BACKTEST) else set()
    possible = ["events", "stats", "trend"]
    possible += ["forecast", "backtest", *OF_BACKTEST] if name in FORECAST_INDICES else []
    possible += ["rain_needed"] if name == "spi" else []
    return [kind for kind in possible if kind in asked]


def analyse(study: Study, own: StudyIndex, kind: str, **changes: Any) -> xr.Dataset:
    keys = study.keys("events" if kind == "stats" else kind) | changes
    of_index = {"events": gd.drought_events, "stats": gd.drought_stats, "trend": gd.trend}
    if kind in of_index:
        return of_index[kind](own.series, **keys)  # type: ignore[operator]
    if kind in OF_BACKTEST:
        return getattr(gd, kind)(own.results["backtest"], **keys)
    inherited = study.keys("forecast")
    if kind == "backtest":  # the index's own calibration would see the years that are held out
        inherited |= {
            "lead": inherited.get("lead", signature_of("forecast").defaults["lead"]),
            "calibration": None,
        }
    elif kind == "rain_needed":  # its chance is the forecast's, and its `target` another thing
        inherited = {name: value for name, value in inherited.items() if name != "target"}
    return own.call(getattr(gd, kind), inherited | keys)


def shown(study: Study, indices: dict[str, StudyIndex], section: str) -> StudyIndex:
    """The index that a section names, as that of the map may. By default the first."""
    name = study.sections[section].get("index", next(iter(indices)))
    return indices[choose("index", name, indices)]


def map_field(study: Study, own: StudyIndex) -> xr.DataArray:
    from gridrought.plot.style import select

    keys = study.sections["map"]
    one = select(own.series, time=keys.get("time"), scale=own.scales(keys.get("scale"))[0])
    lat_lon(one)
    with_classes(one, keys.get("scheme"))
    return one


def draw_map(study: Study, own: StudyIndex) -> bytes:
    """Without pyplot, which would open a window toolkit and hold on to the figure."""
    from matplotlib.figure import Figure

    look = {n: v for n, v in study.keys("map").items() if n not in ("index", "scale", "time")}
    figure = Figure((7.5, 4.8), layout="compressed")
    gd.plot.class_map(map_field(study, own), ax=figure.add_subplot(), **look)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=150, bbox_inches="tight")
    return picture.getvalue()


def gis_files(study: Study, own: StudyIndex) -> dict[str, str]:
    """The ending of each output of [gis]. A GeoTIFF needs rows and columns with a projection."""
    keys = study.sections["gis"]
    ending = choose("format", keys.get("format", "gpkg"), ["gpkg", "geojson"])
    if "population" in keys and "zones" not in keys:
        warn("population in [gis] has no effect: it is counted by zone. Add zones.")
    import_extra("geopandas", "zones")
    files = {"classes": ending}
    if grid_of(own.series).kind == "rectilinear" or projected_axes(own.series):
        files["class_raster"] = "tif"
    return files | ({"zones": ending} if "zones" in keys else {})


def gis_result(study: Study, own: StudyIndex, name: str) -> tuple[xr.DataArray | xr.Dataset, Keys]:
    """One of `gis_files`, and the further options of `gd.write` for it."""
    keys = study.keys("gis")
    first = own.scales(keys.get("scale"))[0]  # which refuses one that the index lacks
    scale = first if "scale" in own.series.dims else None
    index, scheme = select_stored(own.series, keys.get("period", "last"), scale), keys.get("scheme")
    if name != "zones":
        is_classed = "class_scheme" in index.attrs and scheme is None
        return index if is_classed else gd.classify(index, scheme=scheme), {}
    zoning: Keys = {n: keys[n] for n in ("zones", "name_column") if n in keys}
    return gd.drought_area(index, scheme=scheme, weights=keys.get("population"), **zoning), zoning


def report_tables(study: Study) -> dict[str, Path]:
    """The files of `table` in [report], by their names. They go among the results."""
    names = file_names(study.sections.get("report", {}).get("table", []))
    return {name: study.folder / name for name in names}


def check_report(study: Study, own: StudyIndex) -> None:
    from gridrought.report.bulletin import check_tables
    from gridrought.report.page import Page
    from gridrought.report.region import region_of

    keys = signature_of("report").defaults | study.keys("report")
    Page.of(*(keys[n] for n in ("language", "title", "logo", "issued", "text", "template")))
    own.scales(keys["scale"])
    with_classes(own.series, keys["scheme"])
    zoning = (keys[n] for n in ("zones", "name_column", "population", "whole_grid"))
    check_tables(region_of(cells_of(own.series), *zoning), list(report_tables(study)))
    if keys["time"] is not None:
        select_stored(own.series, keys["time"], None)


def write_report(
    study: Study, own: StudyIndex, sources: list[str], path: Path, overwrite: bool
) -> None:
    keys: Keys = {"whole_record": True} | study.keys("report")
    keys |= {"index": own.index.name, "scale": own.scales(keys.get("scale"))}
    keys |= {"table": list(report_tables(study).values())}
    ahead = {n: value for n, value in study.keys("forecast").items() if n not in OF_THE_BULLETIN}
    if own.index.name not in FORECAST_INDICES:
        ahead = {n: value for n, value in ahead.items() if n == "lead"}
    same_zones = study.sections.get("trigger", {}).get("zones") in (None, keys.get("zones"))
    made: Keys = {
        "backtest": own.results.get("backtest"),
        "trigger": own.results.get("trigger") if same_zones else None,
    }
    data = own.inputs.copy()
    data.encoding["sources"] = sources
    keys |= made | {"data": data, "outlook_options": ahead}
    gd.report(own.results["index"], path, overwrite=overwrite, **keys)


def refuse_idle_sections(study: Study) -> None:
    """A section that no index of the study can use would do nothing, in silence."""
    made = {kind for name in study.sections["index"] for kind in analyses(study, name)}
    asked = study.sections.keys() & {"forecast", "backtest", *OF_BACKTEST, "rain_needed"}
    for section in sorted(asked - made):
        with study.within(section):
            names = "spi" if section == "rain_needed" else listed(FORECAST_INDICES)
            raise OptionError(f"Only {names} can be forecast. Add one.")


def warn_of_other_fits(study: Study) -> None:
    """A forecast fits the index again, and cannot do so with every option."""
    for name, keys in study.sections["index"].items():
        if {"forecast", "backtest", "rain_needed"} & set(analyses(study, name)):
            stated = {key for key, value in keys.items() if value is not None} - {"dtype"}
            if lost := sorted(stated - signature_of("forecast").options.keys()):
                warn(f"Forecasts take no {listed(lost)}, so they are of {name} fitted without.")


def warn_of_idle_pet(study: Study, indices: dict[str, StudyIndex]) -> None:
    is_used = study.has_predictors or any(uses_pet(own.index.inputs) for own in indices.values())
    if "pet" in study.sections and not is_used:
        warn("No index of the study uses PET, so its [pet] section has no effect.")
