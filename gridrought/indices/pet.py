"""Potential evapotranspiration from weather."""

import numbers
import re
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.grid import find_lat_lon
from gridrought.cube.stretches import map_stretches
from gridrought.errors import InputError, OptionError, choose, warn
from gridrought.indices.pet_methods import METHODS, USUAL_WIND, calibration_months, sun_of
from gridrought.records.inputs import Data, as_xarray, pick, public
from gridrought.records.periods import Period, PeriodLike, check_calibration
from gridrought.records.provenance import provenance
from gridrought.records.record import Record, read_record
from gridrought.records.units import conversion
from gridrought.records.variables import VARIABLES

_SPELLINGS = {"penman": "penman-monteith", "fao56": "penman-monteith", "fao-56": "penman-monteith"}
_DRIEST_AIR = 1.5  # percent; a cell that is mostly below holds fractions


def read_method(method: str) -> str:
    name = re.sub("[_ ]", "-", str(method).lower())
    return choose("method", _SPELLINGS.get(name, name), METHODS)


def _as_dataset(data: Data) -> xr.Dataset:
    if isinstance(data, xr.Dataset):
        return data
    array = pick(data)
    return array.to_dataset(name=array.name if array.name in VARIABLES else "tas")


def _for_cells(option: str, given: Any, data: xr.Dataset, series: Record) -> xr.DataArray:
    """A number, or an array over some of the data's cell dimensions, on the data's labels."""
    if isinstance(given, numbers.Real):
        return xr.DataArray(float(given))
    if not isinstance(given, xr.DataArray):
        raise OptionError(f"{option}={given!r} is not allowed. Use a number or a DataArray.")
    given = as_xarray(given)
    if series.dim in given.dims:  # as ERA5 repeats its orography
        given = given.isel({series.dim: 0}, drop=True)
    try:
        if set(given.dims) <= set(data.dims):
            return xr.align(given, data, join="exact", copy=False)[0]
    except ValueError:
        pass
    raise InputError(
        f"{option} has sizes {dict(given.sizes)} and is not on the data's cells. "
        "Put it on them with gd.regrid."
    )


def _latitude(data: xr.Dataset, lat: Any, series: Record) -> xr.DataArray:
    if lat is None:
        named = [data[name] for name in ("lat", "latitude") if name in data.variables]
        lat = next(iter(find_lat_lon(data) or named), None)
    if lat is None:
        raise InputError("PET needs the latitude, and the data has none. Pass lat=, in degrees.")
    return _for_cells("lat", lat, data, series)


def _elevation(data: xr.Dataset, elevation: Any, series: Record) -> dict[str, xr.DataArray]:
    elevation = data.get("orog") if elevation is None else elevation
    if elevation is None:
        if "ps" in data:
            return {}
        raise InputError(
            "This method needs the air pressure, and the data has neither ps nor orog. "
            "Pass elevation=, in metres."
        )
    low, high = VARIABLES["orog"].valid
    if isinstance(elevation, numbers.Real) and not low <= float(elevation) <= high:
        raise OptionError(f"elevation={elevation!r} is not allowed. Give metres above sea level.")
    elevation = _for_cells("elevation", elevation, data, series)
    return {"orog": elevation * conversion(elevation.attrs.get("units", "m"), "orog").factor}


def _wind_height(data: xr.Dataset, height: float | None) -> float:
    if "sfcWind" not in data:
        warn(f"The data has no sfcWind, so the wind is taken as {USUAL_WIND:g} m/s, after FAO-56.")
        return 2.0
    stated: Any = data["sfcWind"].attrs.get("height") if height is None else height
    level = data.coords.get("height")
    if stated is None and level is not None and level.size == 1 and level.item() > 2:
        stated = level.item()  # one of 1.5 or 2 m may have come with the temperature
    number = re.fullmatch(r"(\d+\.?\d*) ?m?", str(stated).strip())
    if not number or not 0.5 <= float(number[1]) <= 200:
        raise OptionError(
            f"The height of the wind is {'not stated' if stated is None else repr(stated)}. Pass "
            "wind_height= in metres: usually 10 for models and airports, 2 for farm networks."
        )
    return float(number[1])


def check_whole_year(series: Record, calibration: Period, purpose: str) -> str:
    """The last day of the data in the `calibration` period, if that holds every calendar month."""
    steps = series.steps[series.position]
    months = calibration_months(steps, calibration)
    if len(lacking := np.setdiff1d(np.arange(12), months)):
        raise InputError(
            f"{purpose} needs all twelve calendar months, and the data lacks month "
            f"{lacking[0] + 1}. Pass at least one whole year."
        )
    return steps.last_day(np.flatnonzero(months >= 0)[-1])


def _heat_index_period(series: Record, calibration: PeriodLike | None) -> Period:
    if calibration is None:  # one year will do
        return Period((int(series.steps.year[0]),), (int(series.steps.year[-1]),))
    return check_calibration(calibration, series.steps, series.position)


@public("data")
def pet(
    data: Data,
    *,
    method: str = "hargreaves",
    freq: str = "month",
    max_missing: int = 0,
    calibration: PeriodLike | None = None,
    lat: float | xr.DataArray | None = None,
    elevation: float | xr.DataArray | None = None,
    wind_height: float | None = None,
    soil_heat: str = "backward",
) -> xr.DataArray:
    """Potential evapotranspiration in mm per step. Lazy if the data is.

    Parameters
    ----------
    data : Dataset or DataArray
        A Dataset whose variables have units; for Thornthwaite, `tas` alone will do.
    method : str
        "hargreaves" needs `tasmin` and `tasmax`; "droogers-allen" these and `pr`; "thornthwaite"
        `tas` or the two extremes. "penman-monteith" (FAO-56) needs temperature, `rsds` or `sund`,
        and `ps` or an elevation; it uses `tdps` or `hurs`, and `sfcWind`, if they are there.
        "priestley-taylor" needs the same but for wind; "makkink" temperature, `rsds`, and `ps` or
        an elevation; "oudin" only temperature.
    freq : str
        The step: "month", "dekad", "week", "pentad" or "day". Finer weather is averaged first.
    calibration : period, optional
        The years of Thornthwaite's heat index; by default all. Other methods fit nothing.
    lat : float or DataArray, optional
        Degrees north, in place of the data's coordinates.
    elevation : float or DataArray, optional
        Metres above sea level, in place of the data's `orog`.
    wind_height : float, optional
        Metres above the ground, in place of the `height` attribute of `sfcWind`.
    soil_heat : str
        For monthly net radiation: "backward" uses the month before, so that no value depends on
        the future; "centered" also uses the one after, as R's SPEI does; "none" neglects the flux.

    Returns
    -------
    DataArray
        Millimetres in each step, with the dimensions of the data.

    References
    ----------
    Thornthwaite (1948), Geographical Review 38, 55-94; Hargreaves and Samani (1985), Applied
    Engineering in Agriculture 1; Allen et al. (1998), FAO Irrigation and Drainage Paper 56;
    Droogers and Allen (2002), Irrigation and Drainage Systems 16, 33-45; Priestley and Taylor
    (1972), Monthly Weather Review 100; Makkink (1957), Journal of the Institution of Water
    Engineers 11, 277-288; Oudin et al. (2005), Journal of Hydrology 303, 290-306.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.pet(gd.sample(), method="thornthwaite", calibration=(1991, 2020)).attrs["units"]
    'mm'
    """
    method, data = read_method(method), _as_dataset(data)
    choose("soil_heat", soil_heat, ["centered", "backward", "none"])
    finer = [] if method == "droogers-allen" else ["dekad", "week", "pentad", "day"]
    choose(f"For PET by {method}, freq", freq, ["month", *finer])
    names = METHODS[method].variables(method, list(data.data_vars))
    series = read_record({name: data[name] for name in names}, freq, max_missing=max_missing)
    cleaners, inputs = dict(series.cleaners), series.arrays | {"lat": _latitude(data, lat, series)}
    choices: dict[str, Any] = {}
    fitted = None
    if method == "thornthwaite":
        choices = {"calibration": _heat_index_period(series, calibration)}
        fitted = check_whole_year(series, choices["calibration"], "Thornthwaite's heat index")
    if METHODS[method].needs_pressure:
        inputs |= _elevation(data, elevation, series)
    if method == "penman-monteith":
        choices = {"wind_height": _wind_height(data, wind_height)}
    if method in ("penman-monteith", "priestley-taylor"):
        choices["soil_heat"] = soil_heat if freq == "month" else "none"
        if choices["soil_heat"] == "centered":  # each month reads the next
            fitted = series.steps.last_day(-1)
    if "hurs" in cleaners:
        percent = replace(VARIABLES["hurs"], typical=(_DRIEST_AIR, VARIABLES["hurs"].valid[1]))
        units_check = replace(cleaners["hurs"].units_check, variable=percent)  # type: ignore[type-var]
        cleaners["hurs"] = replace(cleaners["hurs"], variable=percent, units_check=units_check)
    kind = METHODS[method]
    compute = kind(cleaners, series.steps, series.position, sun_of(series.steps), **choices)
    result = map_stretches(compute, inputs, series.dim, compute.reach)
    if "calibration" in choices:
        choices["calibration"] = str(choices["calibration"])
    described = {"method": method, "inputs": ", ".join(inputs), "references": kind.reference}
    labels = provenance(data, *series.arrays.values(), fitted=fitted)
    return result.rename("pet").assign_attrs(VARIABLES["pet"].attrs | described | choices | labels)
