"""The annex's trend and data quality."""

from dataclasses import dataclass

import dask
import numpy as np
import xarray as xr

import gridrought as gd
from gridrought.cube.tally import uncounted
from gridrought.errors import InputError, warn
from gridrought.io.overview import spans
from gridrought.kernels.status import Status
from gridrought.records.timeaxis import read_time
from gridrought.report.history import History
from gridrought.report.present import is_too_dry


@dataclass(frozen=True)
class RegionTrend:
    """`signs` is by cell: -1 for a significant drying, 1 for a wetting. Shares have the rows."""

    signs: np.ndarray
    drying: np.ndarray
    wetting: np.ndarray


@dataclass(frozen=True)
class DataQuality:
    """`complete` has the region's rows, and `gaps` the first and last of steps without any data.

    Without the inputs, `complete` is None and `gaps` are those of the index.
    """

    complete: np.ndarray | None
    gaps: list[tuple[str, str]]
    impossible: int
    too_dry: float
    unfitted: float
    calibration_years: int


def trend_of(history: History) -> RegionTrend | None:
    """Only the region's cells are tested, so that others do not sway the false discoveries."""
    subject, region = history.subject, history.subject.region
    if not (history.is_whole and subject.has_values):
        return None
    index = subject.record(subject.scales[0], history.rows.stop).where(region.is_inside)
    try:
        with uncounted():
            found = gd.trend(index)[["z", "significant"]].compute()
    except InputError as error:
        warn(f"The bulletin goes without its trend. {error}")
        return None
    wetting = np.sign(region.flat(found["z"])) * subject.scheme.sign
    signs = wetting * (region.flat(found["significant"]) > 0)
    if np.isnan(signs).all():
        return None
    return RegionTrend(signs, region.mean((-signs).clip(0)), region.mean(signs.clip(0)))


def _presence(history: History, inputs: xr.Dataset) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """Of the input's own steps, which may be days, up to the bulletin's date."""
    region, steps = history.subject.region, history.timeline
    timed = [array.notnull() for array in inputs.values() if array.ndim > region.cells.ndim]
    present, axis = read_time(xr.concat(timed, "input", join="inner").all("input"))
    is_past = (axis.day >= steps.first_day[0]) & (axis.day < steps.first_day[-1] + steps.days[-1])
    first, last = np.flatnonzero(is_past)[[0, -1]]
    present = present.isel({axis.dim: slice(first, last + 1)}) & region.is_inside
    by_cell, anywhere = dask.compute(present.mean([axis.dim]), present.any(region.cells.dims))
    held = steps.holding(axis.day[is_past])
    complete = region.flat(by_cell) * len(np.unique(held)) / len(steps)
    empty = np.setdiff1d(np.arange(len(steps)), held[anywhere.values])
    return region.mean(np.where(complete > 0, complete, np.nan)), spans(steps, empty)


def _without_index(history: History) -> list[tuple[str, str]]:
    """Steps after the first value that have none anywhere, in seasons that can have one."""
    steps = history.timeline
    is_known = np.isfinite(history.shares(min(history.reached))[:, 0])
    is_due = (is_known.cumsum() > 0) & np.isin(steps.season, steps.season[is_known])
    return spans(steps, np.flatnonzero(is_due & ~is_known))


def quality_of(history: History) -> DataQuality:
    subject, region = history.subject, history.subject.region
    if subject.inputs is not None and history.is_whole:
        complete, gaps = _presence(history, subject.inputs)
    else:
        complete, gaps = None, _without_index(history)
    impossible, too_dry, unfitted = 0, 0.0, 0.0
    if "n_invalid" in subject.fitted:
        invalid = region.flat(subject.fitted["n_invalid"])
        impossible = int(np.nansum(invalid[region.own_weights > 0]))
    if (status := subject.status(subject.scales[0])) is not None:
        is_dry = is_too_dry(status)
        is_unfit = ~is_dry & (status > Status.NO_DATA.value)
        too_dry, unfitted = (
            region.share(mask.sum(axis=0, dtype=np.int16) / len(mask))[0]
            for mask in (is_dry, is_unfit)
        )
    span = subject.calibration_years
    years = span[1] - span[0] + 1 if span else 0
    return DataQuality(complete, gaps, impossible, too_dry, unfitted, years)
