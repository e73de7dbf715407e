"""The rain of a bulletin's window, against the normal for those steps and for the year."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from gridrought.cube.tally import judged_now, uncounted
from gridrought.errors import UnitsError, warn
from gridrought.records.arrays import ratio_or_nan
from gridrought.records.steps import Steps
from gridrought.report.stored_rain import window_rain
from gridrought.report.subject import Subject

DRY_SEASON = 0.5  # of what the window would bring if the year's rain fell evenly


@dataclass(frozen=True)
class Rain:
    """For each row of the region. Without `is_in_mm`, only their ratios mean anything."""

    fallen: np.ndarray
    normal: np.ndarray
    yearly: np.ndarray
    share_of_year: float
    is_in_mm: bool

    @property
    def is_known(self) -> bool:
        return not np.isnan(self.fallen[0])

    @property
    def of_normal(self) -> np.ndarray:
        """NaN where the normal is too small for a percentage to mean much."""
        least = 1 if self.is_in_mm else 0
        return ratio_or_nan(self.fallen, np.where(self.normal >= least, self.normal, 0))

    @property
    def is_dry_season(self) -> bool:
        return bool(self.normal[0] < DRY_SEASON * self.share_of_year * self.yearly[0])


def _totals(
    cleaner: Callable[[np.ndarray], np.ndarray],
    window: np.ndarray,
    seasons: list[np.ndarray],
    raw: dict[str, np.ndarray],
) -> dict[str, np.ndarray]:
    values = cleaner(raw["pr"])
    by_season = (values[:, rows] for rows in seasons)
    normals = [ratio_or_nan(np.nansum(v, axis=1), np.isfinite(v).sum(axis=1)) for v in by_season]
    return {"fallen": values[:, window].sum(axis=1), "normals": np.stack(normals, axis=1)}


def _measured(
    subject: Subject, pr: xr.DataArray, window: Steps, needs_mm: bool
) -> xr.Dataset | None:
    """By cell: what has `fallen`, and the `normals` of the calibration period by season."""
    from gridrought.cube.bridge import Output, map_cells  # with numba, which a store does without
    from gridrought.records.record import read_record

    options = {"max_missing": subject.options.get("max_missing", 0), "scale_free": not needs_mm}
    with uncounted():
        record = read_record({"pr": pr}, window.freq, **options)
    steps = record.steps
    if not np.isin(window.key, steps.key).all():
        return None
    used = subject.calibration.holds(steps)
    seasons = [np.flatnonzero(used & (steps.season == n)) for n in range(steps.per_year)]
    compute = functools.partial(_totals, record.cleaner, np.isin(steps.key, window.key), seasons)
    outputs = {"fallen": Output(), "normals": Output({subject.season_dim: steps.per_year})}
    with judged_now(is_told=False):
        return map_cells(compute, record.arrays, outputs, core=[record.dim]).compute()


def rain_of(subject: Subject, row: int) -> Rain | None:
    """That of the leading scale's window. None if not even its normal is at hand."""
    (steps, position), scale, region = subject.timeline, subject.scales[0], subject.region
    if position[row] + 1 < scale:
        return None
    window = steps[position[row] + 1 - scale : position[row] + 1]
    if subject.inputs is not None and "pr" in subject.inputs:
        pr = subject.inputs["pr"]
        is_in_mm = bool(pr.attrs.get("units"))
        try:
            found = _measured(subject, pr, window, is_in_mm)
        except UnitsError as error:  # which does not touch an index that is free of the scale
            warn(f"The bulletin gives rain only as a share of normal. {error}")
            found, is_in_mm = _measured(subject, pr, window, False), False
        if found is None:
            return None
        fallen, by_season = region.flat(found["fallen"]), found["normals"]
    elif "mean_pr" in subject.fitted:
        fallen, by_season = window_rain(subject, window, row), subject.fitted["mean_pr"]
        is_in_mm = "units" in by_season.attrs
    else:
        return None
    normals = by_season.variable.compute().transpose(subject.season_dim, *region.cells.dims).values
    normals = normals.reshape(len(normals), -1)
    parts = fallen, normals[window.season].sum(axis=0), normals.sum(axis=0)
    is_known = np.isfinite(parts[0] + parts[1])  # a silent gauge must not lower the normal's mean
    if not is_known.any():  # the normal alone still tells a dry season
        is_known[:] = True
    fallen, normal, yearly = (region.mean(np.where(is_known, part, np.nan)) for part in parts)
    return Rain(fallen, normal, yearly, scale / steps.per_year, is_in_mm)
