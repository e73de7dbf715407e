"""Flash droughts: a quick fall of soil moisture, or a quick rise of evaporative demand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from gridrought.analysis.results import (
    described,
    event_rows,
    record_attrs,
    row_coords,
    table_columns,
    with_provenance,
)
from gridrought.analysis.series import held_seasons, in_months, read_series, steps_per_year
from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.rows import CELL, at_rows, map_rows
from gridrought.errors import InputError, OptionError, UnitsError, advice, choose
from gridrought.indices.standardized import DEMAND, eddi, ssi
from gridrought.kernels import flash, tiles
from gridrought.kernels.simd import LANES
from gridrought.records.arrays import missing_with
from gridrought.records.cleaning import Cleaner
from gridrought.records.flags import flag_attrs
from gridrought.records.inputs import Data, one_variable, public
from gridrought.records.periods import PeriodLike
from gridrought.records.record import Record
from gridrought.records.signs import may_be_negated
from gridrought.records.timeaxis import read_time

RULES = {"yuan": "Yuan et al. (2019, 2023)", "eddi": "Pendergrass et al. (2020)"}
_FORTNIGHT = {"day": 14, "pentad": 3, "week": 2}
_SHORTEST = 4  # steps, under either rule


@dataclass(frozen=True)
class _Flashes:
    """For tiles. The data's own steps lie at `position`.

    `fortnight` is the steps in two weeks under the rule "eddi", and 0 under Yuan's.
    """

    clean: Cleaner
    in_season: np.ndarray
    position: np.ndarray
    season: np.ndarray
    per_year: float
    are_percentiles: bool
    fortnight: int

    def _check_percentiles(self, values: np.ndarray) -> None:
        lowest, highest = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
        if lowest < 0 or highest > 100:
            raise UnitsError("percentiles=True needs values from 0 to 100. Drop it for other data.")
        if 0 < highest <= 1 and len(self.position) >= self.per_year:
            raise UnitsError("The percentiles are never above 1. Multiply shares by 100.")

    def _find(self, raw: Tiles) -> tuple[np.ndarray, np.ndarray]:
        """The stages (cells, steps), and the events (cells, events, FIELDS) padded with NaN."""
        values = self.clean(raw["data"])
        values[:, ~self.in_season] = np.nan
        if not self.are_percentiles:
            flash.to_percentiles(values)
        else:
            self._check_percentiles(values)
        series = tiles.to_series(100 - values if self.fortnight else values)
        stages = np.empty(series.shape, np.float32)
        room = series.shape[1] // _SHORTEST + 1
        table = np.full((len(series), room, len(flash.FIELDS)), np.nan, np.float32)
        flash.find_flashes(series, self.fortnight, stages, table)
        most = np.count_nonzero(~np.isnan(table[..., 0]), axis=1).max()
        return stages, table[:, :most]

    def maps(self, raw: Tiles) -> Tiles:
        stages, table = self._find(raw)
        assessed = np.count_nonzero(~np.isnan(stages), axis=1)
        assessed = np.where(assessed, assessed, np.nan)
        per_year = self.per_year * held_seasons(~np.isnan(stages), self.season).mean(axis=1)
        total = dict(zip(flash.FIELDS, np.nansum(table.astype(float), axis=1).T, strict=True))
        number = missing_with(np.count_nonzero(~np.isnan(table[..., 0]), axis=1), assessed)
        events = np.where(number > 0, number, np.nan)
        found = {
            "stage": stages[:, self.position] if len(self.position) < stages.shape[1] else stages,
            "n_events": number,
            "events_per_decade": number / assessed * 10 * per_year,
            "frequency": total["duration"] / assessed,
            "mean_duration": total["duration"] / events,
            **{name: total[name] / events for name in ("severity", "speed")},
        }
        return {name: tiles.from_series(values) for name, values in found.items()}

    def rows(self, raw: Tiles) -> tuple[np.ndarray, Tiles]:
        table = self._find(raw)[1]
        by_tile = table.reshape(len(table) // LANES, LANES, *table.shape[1:])
        return event_rows(by_tile, flash.FIELDS)


def _scores(
    data: xr.DataArray, rule: str, calibration: PeriodLike | None, max_missing: int
) -> xr.DataArray:
    """Normal scores on the steps of the rule: the index that `data` is, or one made from it."""
    name = data.attrs.get("index", data.name)
    if rule == "yuan" and name in ("eddi", *DEMAND):
        raise OptionError(f"{name!r} is high when it is dry. Pass {advice(rule='eddi')}.")
    if rule == "eddi" and name == "sm":
        raise OptionError(f"{name!r} is low when it is dry. Pass {advice(rule='yuan')}.")
    if "index" in data.attrs:
        if rule == "eddi" and (name != "eddi" or may_be_negated(data)):
            raise InputError(
                f"rule='eddi' needs an EDDI as gd.eddi made it, and {name!r} is another index or "
                "may have been negated. Pass that or PET, and mask the result instead."
            )
        if data.attrs.get("scheme") not in ("mckee", "usdm", "eddi"):
            raise InputError(f"{name!r} is no standardized index. Pass one, or soil moisture.")
        if calibration is not None or max_missing:
            raise OptionError(f"{name!r} is fitted already. Drop `calibration` and `max_missing`.")
        return data
    freq = read_time(data)[1].freq
    if freq in ("dekad", "month", "year"):
        raise InputError(f"A flash drought is over within {freq}s. Give daily data, or pentads.")
    if rule == "yuan":
        return ssi(data, freq="pentad", calibration=calibration, max_missing=max_missing)
    freq = "pentad" if freq == "pentad" else "week"
    scale = _FORTNIGHT[freq]
    return eddi(data, freq=freq, scale=scale, calibration=calibration, max_missing=max_missing)


def _table(found: _Flashes, record: Record) -> xr.Dataset:
    data, step = record.data, record.steps.freq
    field = map_rows(found.rows, {"data": data}, flash.FIELDS, core=[record.dim])
    first, onset, length = (field[name].astype(np.int32) for name in flash.FIELDS[:3])
    peak = 100 - field["peak"] if found.fortnight else field["peak"]
    columns = {
        "start": (at_rows(record.stamps, first), "First step of the onset", None),
        "end": (at_rows(record.stamps, first + length - 1), "Last step", None),
        "onset_duration": (onset, "Steps of the onset", step),
        "duration": (length, "Steps from start to end", step),
        "severity": (field["severity"], "Sum of the percentile points lost", step),
        "speed": (field["speed"], "Percentile points lost in a step of the onset", f"{step}-1"),
        "peak": (peak, "Driest percentile", "1"),
        "cut_end": (field["cut_end"] > 0, "May have gone on after a gap, season or record", None),
    }
    record.reserve(["event", *columns])
    coords = row_coords(data, [dim for dim in data.dims if dim != record.dim], field[CELL], "event")
    return xr.Dataset(table_columns("event", columns), coords)


def _maps(found: _Flashes, record: Record) -> xr.Dataset:
    step, stages = record.steps.freq, ["none", "onset", "held" if found.fortnight else "recovery"]
    attrs = flag_attrs("Stage of a flash drought", stages, dtype=np.float32)
    outputs = {
        "stage": Output({record.dim: len(record.position)}, attrs=attrs),
        "n_events": described("Number of flash droughts"),
        "events_per_decade": described("Flash droughts in ten years"),
        "frequency": described("Share of the assessed steps that are in a flash drought"),
        "mean_duration": described("Mean duration", step),
        "severity": described("Mean sum of the percentile points lost", step),
        "speed": described("Mean percentile points lost in a step of the onset", f"{step}-1"),
    }
    record.reserve(outputs)
    return map_cells(found.maps, {"data": record.data}, outputs, core=[record.dim])


@public("data", each_along="variable")
def flash_droughts(
    data: Data,
    *,
    rule: str = "yuan",
    months: int | Sequence[int] | None = None,
    events: bool = False,
    percentiles: bool = False,
    calibration: PeriodLike | None = None,
    max_missing: int = 0,
) -> xr.Dataset:
    """Droughts that set in within weeks: their stages over time, and how often they come.

    Parameters
    ----------
    data : DataArray or Dataset
        Soil moisture, or PET for the rule "eddi", by day or pentad. Or their index, as
        `gd.ssi(sm, freq="pentad")` or `gd.eddi(pet, freq="week", scale=2)` make it.
    rule : str
        "yuan": soil moisture falls from the 40th percentile to the 20th, by 5 points a pentad or
        more, and the event lasts four pentads. "eddi": EDDI rises by 50 percentile points within
        two weeks, and stays there for two more.
    months : list of int, optional
        The growing season, such as [4, 5, 6, 7, 8, 9]. By default the whole year.
    events : bool
        Give a table of the events, along `event`, in place of maps.
    percentiles : bool
        The data is already percentiles, from 0 to 100.

    Returns
    -------
    Dataset
        `stage` by time and cell (0 none, 1 onset, 2 after the onset), and each cell's `n_events`,
        `events_per_decade`, `frequency`, `mean_duration`, `severity` and `speed`; lazy if the data
        is. Or each event's `start`, `end`, `onset_duration`, `duration`, `severity`, `speed`,
        `peak` and `cut_end`.

    References
    ----------
    Yuan et al. (2019, 2023), Nature Communications 10, 4661, and Science,
    doi:10.1126/science.abn6301; Pendergrass et al. (2020), Nature Climate Change 10, 191-199,
    doi:10.1038/s41558-020-0709-0.

    Examples
    --------
    >>> import gridrought as gd, pandas as pd, xarray as xr
    >>> time = pd.to_datetime([f"2020-07-{day:02d}" for day in range(1, 27, 5)])
    >>> soil = xr.DataArray([60, 33, 18, 9, 15, 30], {"time": time})
    >>> gd.flash_droughts(soil, percentiles=True).stage.values.tolist()
    [0.0, 1.0, 1.0, 1.0, 2.0, 0.0]
    """
    choose("rule", rule, RULES)
    data = one_variable(data)
    if percentiles and (calibration is not None or max_missing):
        raise OptionError("Percentiles are fitted already. Drop `calibration` and `max_missing`.")
    record = read_series(data if percentiles else _scores(data, rule, calibration, max_missing))
    steps, allowed = record.steps, _FORTNIGHT if rule == "eddi" else ["pentad"]
    if steps.freq not in allowed:
        raise InputError(
            f"rule={rule!r} needs a step of a {' or '.join(allowed)}, and the data has "
            f"{steps.freq}s. Compute it again with freq='pentad', or from means of pentads."
        )
    in_season = in_months(steps, months)
    fortnight = _FORTNIGHT[steps.freq] if rule == "eddi" else 0
    found = _Flashes(
        record.cleaner,
        in_season,
        record.position,
        steps.season,
        steps_per_year(steps),
        percentiles,
        fortnight,
    )
    result = _table(found, record) if events else _maps(found, record)
    attrs = record_attrs(record) | {"rule": rule, "references": RULES[rule]}
    attrs |= {} if months is None else {"months": np.ravel(months)}
    return with_provenance(result, attrs, record.data)
