"""Seasonal totals and their L-moments at every site, from one pass over the data."""

import calendar
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.loading import computed_once
from gridrought.errors import OptionError
from gridrought.indices.pipeline import Pipeline
from gridrought.io.tables.names import month_number
from gridrought.kernels.simd import LANES
from gridrought.kernels.status import Status
from gridrought.records.record import Record
from gridrought.regional.sites import MOMENT_OUTPUTS, site_moments

Season: TypeAlias = str | int | Sequence[int] | Sequence[str]

_INITIALS = "JFMAMJJASOND"
_OWN_DIMS = ("window", "year", "harmonic")


@dataclass(frozen=True)
class SeasonWindow:
    """`length` months that end in calendar month `end`, without those in `skipped`."""

    name: str
    end: int
    length: int
    skipped: tuple[int, ...] = ()


def _month(word: str) -> int:
    """0 for a word that is no month."""
    return int(word) if word.isdecimal() else month_number(word) or 0


def _months_from(first: int, length: int) -> list[int]:
    return [(first - 1 + step) % 12 + 1 for step in range(length)]


def _months(text: str) -> list[int]:
    """Empty if `text` is no season."""
    text = text.strip().lower()
    if text in ("year", "annual", "ann"):
        return list(range(1, 13))
    if 1 < len(text) <= 12 and text.upper() in _INITIALS * 2:
        return _months_from((_INITIALS * 2).index(text.upper()) + 1, len(text))
    months = []
    for part in re.split(r"\s*[+,]\s*", text):
        ends = [_month(word.strip()) for word in part.split("-", 1)]
        if not all(1 <= month <= 12 for month in ends):
            return []
        months += _months_from(ends[0], (ends[-1] - ends[0]) % 12 + 1)
    return months


def read_season(season: Season) -> SeasonWindow:
    """From "JFM", "year", "Oct-Mar", "10-3", "Jun+Aug" or month numbers in the season's order."""
    months = _months(season) if isinstance(season, str) else np.atleast_1d(season).tolist()
    whole = all(type(month) is int and 1 <= month <= 12 for month in months)
    offsets = [(month - months[0]) % 12 for month in months] if whole else []
    if not offsets or offsets != sorted(set(offsets)):
        raise OptionError(
            f"season={season!r} is not a season. Write 'year', initials such as 'JFM' or 'DJF', "
            "a range such as 'Oct-Mar', or months in order within a year, such as [11, 12, 1]."
        )
    length = offsets[-1] + 1
    skipped = tuple(month for month in _months_from(months[0], length) if month not in months)
    spelled = "+".join(calendar.month_abbr[month] for month in months)
    name = season if isinstance(season, str) else spelled
    return SeasonWindow(name, months[-1], length, skipped)


def read_seasons(season: Season | None) -> SeasonWindow | list[SeasonWindow]:
    """One season, or a list for several names. A list of single months is one season."""
    if not (isinstance(season, list | tuple) and any(isinstance(name, str) for name in season)):
        return read_season("year" if season is None else season)
    windows = [read_season(name) for name in season]
    if all(window.length == 1 for window in windows):
        return read_season([window.end for window in windows])
    return windows


def _climate(pipeline: Pipeline, rain: np.ndarray) -> np.ndarray:
    """Mean annual rain, its first harmonic's cosine and sine as shares, and the months known."""
    sample = pipeline.calibrating(pipeline.sample({"pr": rain}, 1))
    months = sample.values.reshape(len(rain), 12, -1, LANES)[:, :, sample.first : sample.last]
    years = np.isfinite(months).sum(axis=2)
    normals = np.nansum(months, axis=2) / np.maximum(years, 1)
    angle = np.arange(12) * np.pi / 6
    found = np.array([np.ones(12), np.cos(angle), np.sin(angle)]) @ normals
    found[:, 1:] /= np.where(found[:, :1] > 0, found[:, :1], np.nan)
    return np.concatenate([found, (years > 0).sum(axis=1, keepdims=True)], axis=1)


def _describe(pipeline: Pipeline, windows: Sequence[SeasonWindow], raw: Tiles) -> Tiles:
    series, invalid, is_odd = pipeline.clean(raw)
    rain, parts = series["pr"], []
    for window in windows:
        counted = rain.copy() if window.skipped else rain
        counted[:, np.isin(pipeline.seasons.steps.season + 1, window.skipped)] = 0
        sample = pipeline.sample({"pr": counted}, window.length)
        totals, fitted = (
            np.ascontiguousarray(one.values[window.end - 1 :: 12])
            for one in (sample, pipeline.calibrating(sample))
        )
        moments = site_moments(sample, fitted)
        moments["status"][is_odd] = Status.UNBELIEVABLE_VALUES
        parts.append(moments | {"totals": totals})
    stacked = {name: np.stack([part[name] for part in parts], axis=1) for name in parts[0]}
    return stacked | {"climate": _climate(pipeline, rain), "n_invalid": invalid}


def describe_sites(
    pipeline: Pipeline, series: Record, windows: Sequence[SeasonWindow]
) -> xr.Dataset:
    """MOMENT_OUTPUTS, `status` and `totals` along `window`, and each site's `climate`.

    A total belongs to the year in which its window ends. If memory is short, all is read from disk.
    """
    series.reserve(_OWN_DIMS)
    years, fitted = pipeline.seasons.years, pipeline.parameter_outputs()
    own = MOMENT_OUTPUTS | {
        "status": replace(fitted["status"], dims={}),
        "totals": Output({"year": len(years)}, "float64", attrs={"long_name": "Season's total"}),
    }
    outputs = {n: replace(o, dims={"window": len(windows), **o.dims}) for n, o in own.items()}
    outputs |= {"climate": Output({"harmonic": 4}, "float64"), "n_invalid": fitted["n_invalid"]}
    compute = functools.partial(_describe, pipeline, tuple(windows))
    found = map_cells(compute, series.arrays, outputs, core=[series.dim])
    found = computed_once(found, found["n_invalid"].dims, copies=6)
    if pipeline.cleaners["pr"].stated:
        found.totals.attrs["units"] = found.site_mean.attrs["units"] = "mm"
    return found.assign_coords(year=("year", years, {"long_name": "Year of the season's end"}))


def of_window(described: xr.Dataset, position: int) -> xr.Dataset:
    """One window of `describe_sites`, with all but its totals in memory."""
    one = described.isel(window=position).copy()
    for name in one.variables.keys() - {"totals"}:
        one.variables[name].load()
    return one


def calibrating(described: xr.Dataset, pipeline: Pipeline, window: SeasonWindow) -> xr.Dataset:
    """`described` in the years whose `window` ends within the calibration period."""
    steps = pipeline.seasons.steps
    return described.sel(
        year=steps.year[pipeline.period.holds(steps) & (steps.month == window.end)]
    )
