"""A quick look at what was read: its gaps, and whether its values are believable."""

from dataclasses import dataclass

import dask
import numpy as np
import xarray as xr

from gridrought.errors import span
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import read_time
from gridrought.records.variables import UNLIMITED, VARIABLES, Variable

# A look should take seconds, so of a large record only the latest years are read.
MOST_VALUES = 50_000_000
MOST_TASKS = 10_000
_LOADED_VALUES = 2**22  # up to here, Dask's graph costs more than the sums
_DRIEST_YEAR_MM = 1.0  # if no cell gets this much, metres were taken for millimetres
_ANY_OTHER = Variable("", "", "", UNLIMITED, UNLIMITED)


@dataclass(frozen=True)
class Overview:
    """One variable over `years`. `spread` is the least, median and greatest of the cells' means."""

    years: tuple[int, int] | None
    spread: tuple[float, float, float]
    per: str | None  # the time that the spread of a total refers to
    cells_with_data: int
    cells: int
    missing_share: float  # at the cells with data; an absent step is missing too
    invalid: int
    empty_steps: list[str]
    is_plausible: bool


def spans(steps: Steps, positions: np.ndarray) -> list[tuple[str, str]]:
    """The first and last date of each run of consecutive `positions`, which are sorted."""
    groups = np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1)
    return [(steps.label(group[0]), steps.label(group[-1])) for group in groups if len(group)]


def _in_words(steps: Steps, positions: np.ndarray) -> list[str]:
    """Those spans as text: '2022-09 to 2024-02'."""
    return [span(*ends) for ends in spans(steps, positions)]


def period_and_gaps(data: xr.Dataset, freq: str) -> tuple[str, list[str]]:
    """The first and last step, and the steps between them that are absent."""
    steps, position = read_time(data.time)[1].locate(freq)
    every = np.arange(len(steps))
    return _in_words(steps, every)[0], _in_words(steps, np.setdiff1d(every, position))


def _latest_years(values: xr.DataArray) -> xr.DataArray:
    tasks = len(values.data.dask) if values.chunks else 0
    share = min(MOST_VALUES / values.size, MOST_TASKS / max(tasks, 1))
    if share >= 1:
        return values
    year = values.time.dt.year.values
    per_year = np.bincount(year - year.min()).max()
    return values.isel(time=slice(-per_year * max(int(share * len(year) / per_year), 1), None))


def overview(values: xr.DataArray, freq: str) -> Overview:
    """Summarise a variable in standard units, as `open_product` or `read_gauges` return it."""
    variable = VARIABLES.get(str(values.name), _ANY_OTHER)
    is_dated = "time" in values.dims
    values = _latest_years(values) if is_dated else values.expand_dims("time")
    values = values.compute() if values.size <= _LOADED_VALUES else values
    is_invalid = (values < variable.valid[0]) | (values > variable.valid[1])
    valid, others = values.where(~is_invalid), [dim for dim in values.dims if dim != "time"]
    per, means = freq if variable.is_total else None, valid.mean("time")
    if per == "month" and len(set(month := values.time.dt.month.values)) == 12:
        normals = [valid.isel(time=month == number).mean("time") for number in range(1, 13)]
        per, means = "year", sum(normals[1:], normals[0])
    counts = values.notnull().sum(others), values.notnull().any("time").sum(), is_invalid.sum()
    found, filled, with_data, invalid = dask.compute(means.data, *(count.data for count in counts))
    found = np.ravel(found)[np.isfinite(np.ravel(found))]
    low, median, high = np.percentile(found, [0, 50, 100]).tolist() if found.size else [np.nan] * 3
    times = 12 if per == "year" else 1
    is_plausible = invalid <= 0.1 * filled.sum() and not (
        median > variable.typical[1] * times
        or median < variable.typical[0] * times
        or (per == "year" and high < _DRIEST_YEAR_MM)
    )
    years, empty, length = None, [], 1
    if is_dated:
        axis = read_time(values)[1]
        steps, position = axis.locate(freq)
        years, empty, length = axis.years, _in_words(steps, position[filled == 0]), len(steps)
    return Overview(
        years=years,
        spread=(low, median, high),
        per=per,
        cells_with_data=int(with_data),
        cells=values.size // len(filled),
        missing_share=float(1 - filled.sum() / max(with_data * length, 1)),
        invalid=int(invalid),
        empty_steps=empty,
        is_plausible=bool(is_plausible),
    )
