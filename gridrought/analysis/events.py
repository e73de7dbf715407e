"""Events by run theory: maps of their statistics, and a table of each one."""

import functools
from typing import Unpack

import numpy as np
import xarray as xr

from gridrought.analysis.results import (
    described,
    event_rows,
    row_coords,
    table_columns,
    with_provenance,
)
from gridrought.analysis.runs import SEQUENT_PEAK, EventOptions, EventSearch, Runs, search_for
from gridrought.analysis.thresholds import class_column
from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.rows import CELL, at_rows, map_rows
from gridrought.cube.tally import count
from gridrought.errors import advice
from gridrought.kernels.runs import FIELDS
from gridrought.records.inputs import Data, public

_SEVERITY = "the sum of the distances beyond the run level (Yevjevich)"
_INTENSITY = "severity divided by duration"
_MAGNITUDE = "the absolute sum of the values beyond the run level"
_VOLUME = "the amount beyond the run level, less any on its other side"


def statistics_of(search: EventSearch) -> dict[str, Output]:
    """The outputs of `Runs.statistics`."""
    step, units, summed = (search.units[name] for name in ("duration", "value", "severity"))
    outputs = {
        "n_events": described("Number of events"),
        "events_per_decade": described("Events in ten years of assessed steps"),
        "mean_duration": described("Mean duration of events", step),
        "max_duration": described("Duration of the longest event", step),
        "frequency": described("Share of the assessed steps that are in an event"),
        "severity": described(f"Mean severity of events: {_SEVERITY}", summed),
        "max_severity": described("Severity of the most severe event", summed),
        "intensity": described(f"Mean intensity of events: {_INTENSITY}", units),
        "magnitude": described(f"Mean magnitude of events: {_MAGNITUDE}", summed),
        "peak": described("Most extreme value in any event", units),
        "assessed": described("Share of the steps that have a value"),
    }
    if volume := search.units.get("volume"):
        outputs["volume"] = described(f"Mean volume of events: {_VOLUME}", volume)
        outputs["max_volume"] = described("Volume of the largest event", volume)
    return outputs


def _statistics(runs: Runs, raw: Tiles) -> Tiles:
    series, levels = runs.series(raw)
    return runs.statistics(series) | {"threshold": levels}


@public("index", each_along="variable")
def drought_stats(
    index: Data,
    **options: Unpack[EventOptions],
) -> xr.Dataset:
    """Maps of how many droughts each cell had, and of how long and how bad they were.

    Parameters
    ----------
    index : DataArray or Dataset
        An index, or any other variable with a `threshold`, such as a flow. A gap ends an event.
    threshold : float, str or DataArray, optional
        Where drought begins: a number; a percentile such as "Q80", which is exceeded 80 % of the
        time; or a map, which may vary by `month`, `dayofyear` or time. By default that of the
        index's scheme: -1 for SPI, 0.4 for VHI.
    pool : int or str
        Runs that are at most this many steps apart are joined, before their length is judged.
        "sequent-peak" joins them until the deficit is made good.
    calibration : period, optional
        The years, months or dates to which a percentile is fitted. By default the whole record.

    Returns
    -------
    Dataset
        For each cell: `n_events`, `events_per_decade`, `mean_duration`, `max_duration`,
        `frequency`, `severity`, `max_severity`, `intensity`, `magnitude`, `peak` and `assessed`.
        Data that is no index adds `volume` and `max_volume`, and a percentile adds its `threshold`.
        Means are missing in a cell without events. It is lazy if the data is.

    References
    ----------
    Yevjevich (1967), Hydrology Paper 23, Colorado State University; McKee, Doesken and Kleist
    (1993), Eighth Conference on Applied Climatology, 179-184; Tallaksen, Madsen and Clausen (1997),
    Hydrological Sciences Journal 42, 15-33.

    Examples
    --------
    >>> import gridrought as gd, pandas as pd, xarray as xr
    >>> time = pd.date_range("2000-01", periods=6, freq="MS")
    >>> index = xr.DataArray([0, -2, -3, -2, 0, 0], {"time": time})
    >>> stats = gd.drought_stats(index, threshold=-1)
    >>> float(stats.n_events), float(stats.severity), float(stats.frequency)
    (1.0, 4.0, 0.5)
    """
    search = search_for(index, options)
    outputs, fit = statistics_of(search), search.runs.threshold
    months = {"month": 12} if len(fit.groups) > 1 else {}
    if fit.groups:
        text = f"The level {fit.label}"
        outputs["threshold"] = described(text, search.units["value"], dims=months, dtype="float64")
    search.record.reserve([*outputs, *months])
    compute = functools.partial(_statistics, search.runs)
    result = map_cells(compute, search.inputs, outputs, core=search.core)
    if months:
        result.coords["month"] = np.arange(1, 13, dtype=np.int32)
    return with_provenance(result, search.attrs, *search.inputs.values(), fitted=fit.fitted)


def _rows(runs: Runs, raw: Tiles) -> tuple[np.ndarray, Tiles]:
    return event_rows(runs.events(runs.series(raw)[0])[1], FIELDS)


def event_table(search: EventSearch, field: Tiles) -> xr.Dataset:
    """The labelled table of the FIELDS that `map_rows` found."""
    rows = ("start", "duration", "peak_row", "last")
    first, length, peak_row, last = (field[name].astype(np.int32) for name in rows)
    stamps, peak = search.own.stamps, np.float32(search.runs.rule.sign) * field["peak"]
    step, units, summed = (search.units[name] for name in ("duration", "value", "severity"))
    columns = {
        "start": (at_rows(stamps, first), "First step", None),
        "end": (at_rows(stamps, first + length - 1), "Last step", None),
        "duration": (length, "Steps from start to end", step),
        "severity": (field["severity"], f"Severity: {_SEVERITY}", summed),
        "intensity": (field["severity"] / field["duration"], f"Intensity: {_INTENSITY}", units),
        "magnitude": (field["magnitude"], f"Magnitude: {_MAGNITUDE}", summed),
        "peak": (peak, "Most extreme value", units),
        "peak_time": (at_rows(stamps, peak_row), "First step with the most extreme value", None),
        "cut_start": (field["cut_start"] > 0, "May have begun in a gap or before the record", None),
        "cut_end": (field["cut_end"] > 0, "May have gone on in a gap or after the record", None),
    }
    if volume := search.units.get("volume"):
        count(
            int((field["volume"] < 0).sum()),
            "Pooled events whose surplus outweighs their deficit have a negative volume: {n}. "
            f"{advice(pool_volume=0.1)} would part them.",
        )
        columns["volume"] = field["volume"], f"Volume: {_VOLUME}", volume
    if search.attrs["pool"] == SEQUENT_PEAK:
        columns["recovered"] = (
            at_rows(stamps, last),
            "Last step before the volume was made good",
            None,
        )
    search.record.reserve(["event", "drought_class", *columns])
    variables, data = table_columns("event", columns), search.record.data
    if search.scheme is not None:
        variables["drought_class"] = class_column(search.scheme, peak)
    coords = row_coords(
        data, [d for d in data.dims if d != search.record.dim], field[CELL], "event"
    )
    return xr.Dataset(variables, {k: c for k, c in coords.items() if k not in variables})


@public("index", each_along="event")
def drought_events(
    index: Data,
    **options: Unpack[EventOptions],
) -> xr.Dataset:
    """A table of every drought in every cell, along `event`.

    Parameters
    ----------
    index : DataArray or Dataset
        An index, or any other variable with a `threshold`, such as a flow. A gap ends an event.
    threshold : float, str or DataArray, optional
        Where drought begins: a number; a percentile such as "Q80", which is exceeded 80 % of the
        time; or a map, which may vary by `month`, `dayofyear` or time. By default that of the
        index's scheme: -1 for SPI, 0.4 for VHI.
    pool : int or str
        Runs that are at most this many steps apart are joined, before their length is judged.
        "sequent-peak" joins them until the deficit is made good.
    calibration : period, optional
        The years, months or dates to which a percentile is fitted. By default the whole record.

    Returns
    -------
    Dataset
        `start` and `end` (the first and the last dry step), `duration`, `severity`, `intensity`,
        `magnitude`, `peak` and `peak_time`; `drought_class` for an index, and else `volume`, such
        as m3 for a flow in m3/s. `cut_start` and `cut_end` mark events that may be longer than a
        gap or the record lets them seem. The cell's coordinates come along. It is computed at the
        call, block by block; from lazy data, a table too large for the memory budget is lazy.

    References
    ----------
    Yevjevich (1967), Hydrology Paper 23, Colorado State University; McKee, Doesken and Kleist
    (1993), Eighth Conference on Applied Climatology, 179-184; Tallaksen, Madsen and Clausen (1997),
    Hydrological Sciences Journal 42, 15-33.

    Examples
    --------
    >>> import gridrought as gd, pandas as pd, xarray as xr
    >>> time = pd.date_range("2000-01", periods=5, freq="D")
    >>> flow = xr.DataArray([9, 8, 5, 4, 6], {"time": time}, attrs={"units": "m3/s"})
    >>> events = gd.drought_events(flow, threshold=7)
    >>> events.duration.item(), events.volume.item(), events.volume.units, events.cut_end.item()
    (3, 518400.0, 'm3', True)
    """
    search = search_for(index, options)
    field = map_rows(functools.partial(_rows, search.runs), search.inputs, FIELDS, core=search.core)
    table, fitted = event_table(search, field), search.runs.threshold.fitted
    return with_provenance(table, search.attrs, *search.inputs.values(), fitted=fitted)
