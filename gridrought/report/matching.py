"""Whether an outlook, a backtest or a trigger is that of the bulletin's index and places."""

import numpy as np
import xarray as xr

from gridrought.cube.grid import find_lat_lon, grid_of
from gridrought.errors import InputError, advice, warn
from gridrought.records.options import plain
from gridrought.records.periods import read_period
from gridrought.records.provenance import made_with, scales_of
from gridrought.report.history import History
from gridrought.report.subject import Subject

_RESULTS = {  # the function that makes each, and what is read of it
    "outlook": ("forecast", {"lead", "origin", "drought_probability"}),
    "backtest": ("backtest", {"lead", "brier", "baseline_brier"}),
    "trigger": ("trigger", {"lead", "threshold", "has_skill"}),
}


def by_lead(result: xr.Dataset, subject: Subject, what: str) -> xr.Dataset:
    """A result at the leading scale, with a `lead` dimension. One of another index is refused."""
    (function, parts), scale, freq = _RESULTS[what], subject.scales[0], subject.steps.freq
    if not isinstance(result, xr.Dataset) or not parts <= result.variables.keys():
        raise InputError(
            f"The {what} is not a result of gd.{function}. Give a whole one, as a Dataset: "
            "xr.load_dataset opens a saved one."
        )
    if (
        result.attrs.get("index") != subject.attrs["index"]
        or result.attrs.get("freq", freq) != freq
        or scale not in scales_of(result)
    ):
        raise InputError(
            f"The {what} is not one of {subject.label(scale)} by {freq}. Make it for that index."
        )
    result = result.sel(scale=scale) if "scale" in result.dims else result
    return result if "lead" in result.dims else result.expand_dims("lead")


def check_given_outlook(subject: Subject, forecast: xr.Dataset, date: str) -> None:
    """It must start from `date`, and mean by drought what the rest of the page does."""
    if (made := str(forecast["origin"].values)[: len(date)]) != date:
        raise InputError(
            f"The outlook starts from {made}, and the bulletin is for {date}. Make it anew."
        )
    if (scheme := forecast.attrs.get("scheme", subject.scheme.name)) != subject.scheme.name:
        raise InputError(
            "The outlook has the chances of other classes than the bulletin. "
            f"Give it {advice(scheme=scheme)} too."
        )
    fit = forecast["predicted"].attrs if "predicted" in forecast else {}
    names = [name for name in ("distribution", "mean", "spread") if name in subject.attrs]
    differing: list[str] = [
        name for name in names if name in fit and fit[name] != subject.attrs[name]
    ]
    if "calibration" in fit and subject.calibration_years:
        allowed = subject.calibration_years, subject.calibration_until(date).years
        if read_period("calibration", fit["calibration"]).years not in allowed:
            differing.append("calibration")
    if differing:
        name = differing[0]
        raise InputError(
            f"The outlook's index has the {name} {fit[name]}, and the bulletin's "
            f"{subject.attrs[name]}. Make both with the same."
        )


def matching_part(
    result: xr.Dataset, what: str, forecast: xr.Dataset, subject: Subject
) -> xr.Dataset | None:
    """The part of a backtest or trigger that speaks of `forecast`, if any does."""
    result = by_lead(result, subject, what)
    wanted = {
        name: plain(made_with(forecast, name)) for name in ("model", "ensemble", "predictors")
    }
    for name, own in {**wanted, "scheme": subject.scheme.name, "baseline": "climatology"}.items():
        stated = plain(made_with(result, name))
        if stated is not None and own not in np.ravel(stated).tolist():
            warn(f"The bulletin goes without its {what}, whose {name} is {stated!r}, not {own!r}.")
            return None
        result = result.sel({name: own}) if name in result.dims else result
    if not np.isin(forecast["lead"], result["lead"]).any():
        warn(f"The bulletin goes without its {what}, which has none of the outlook's leads.")
        return None
    return result


def _is_of_region(trigger: xr.Dataset, history: History) -> bool:
    """Whether a trigger without zones, which is of all its cells together, is of the region's."""
    region = history.subject.region
    if region.kind == "single" or find_lat_lon(region.cells) is None:
        return True
    extent = grid_of(region.cells).extent()
    has_all = bool(region.own_weights[history.has_data].all())
    return has_all and trigger.attrs.get("extent", extent) == extent


def given_trigger(history: History, trigger: xr.Dataset, forecast: xr.Dataset) -> xr.Dataset | None:
    """With a dimension of seasons, and of zones if it names any."""
    found = matching_part(trigger, "trigger", forecast, history.subject)
    if found is None:
        return None
    if "zone" not in found.coords and not _is_of_region(found, history):
        warn(
            "The bulletin goes without its trigger, which is for other cells than the region's. "
            "Make it with the same data and zones."
        )
        return None
    selected = {"zone", history.subject.season_dim} & (found.coords.keys() - found.sizes.keys())
    return found.expand_dims(list(selected))
