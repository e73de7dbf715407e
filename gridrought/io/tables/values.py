"""From readings as their source has them to standard units at the step that was asked for."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.tally import uncounted
from gridrought.errors import InputError, UnitsError, advice, listed
from gridrought.io.tables.arrays import Readings, blank
from gridrought.io.tables.options import TableOptions, tell, told_in_errors
from gridrought.io.tables.quantities import conversion_of, split_factor
from gridrought.io.tables.unlike_rain import refuse_unlike_rain
from gridrought.records.missing import OWN_CODES, are_levels, codes_of, find_codes, possible_levels
from gridrought.records.plausibility import doubt_of_monthly_rates
from gridrought.records.quality import flags_by_step, with_flags
from gridrought.records.resample import at_step
from gridrought.records.steps import steps_of_years
from gridrought.records.timeaxis import TimeAxis, read_time
from gridrought.records.units import IN_DOUBT, Conversion
from gridrought.records.variables import UNLIMITED, VARIABLES, Variable

_LONGEST_GAP_YEARS = 150
# Networks' own codes. One is such only where it towers over all other values.
_LIKELY_CODES = [99.9, 99.99, 888, 888.8, 999, 7777, 8888, 8888.8, 9998, 88888, 32700, 32744, 32766]
# In Fahrenheit or in tenths, a record that stays below these would be of permanent frost.
_WARMEST = {"tas": 40, "tasmax": 50, "tasmin": 33, "tdps": 30, "lst": 55}
_ONLY_UNITS: dict[str, list[tuple[float, float, str]]] = {
    "sm": [(0, 1, "m3 m-3")],
    "ndvi": [(-1, 1, "1")],
    "vci": [(0, 1, "1"), (2, 100, "%")],
    "hurs": [(0, 1.05, "1"), (10, 110, "%")],
    "ps": [(50, 110, "kPa"), (500, 1100, "hPa"), (5e4, 11e4, "Pa")],
}


@told_in_errors()
def in_standard_units(
    readings: Readings, freq: str, max_missing: int, options: TableOptions
) -> xr.DataArray:
    """A (time, station) array. A quantity that is not one of `VARIABLES` is averaged."""
    name = readings.quantity.name
    stated = options.units.get(name)
    readings = _on_one_axis(_shared_out(_without_codes(readings, stated, options)))
    values, quantity = readings.values, readings.quantity
    data, axis = read_time(
        xr.DataArray(values, {"time": readings.time, "station": readings.stations})
    )
    readings = replace(readings, time=axis.stamps, values=data.values)
    days = 30.4 if np.isnan(axis.spacing) else axis.spacing
    if axis.is_coarser_than(freq):
        are_twelve = axis.freq == "year" and len(readings.stations) in (12, 13)
        months = "If its columns are months, name them Jan to Dec. If not: " if are_twelve else ""
        own = axis.freq or "month"
        fix = f"Give a value for each {freq}" if own == freq else f"Pass {advice(freq=own)}"
        raise InputError(
            f"{readings.source} has {name} about every {days:.0f} days, too seldom for steps of a "
            f"{freq}. {months}{fix}."
        )
    change, variable = Conversion(), Variable(name, name, "", UNLIMITED, UNLIMITED)
    is_finer = not axis.is_at(freq)
    attrs: dict[str, object] = {"units": stated or quantity.units}
    if name in VARIABLES:
        units, change = _units(readings, stated, days)
        _refuse_running_totals(readings)
        if name == "pr" and quantity.is_assumed:
            refuse_unlike_rain(readings, days)
        doubt = None if stated else _doubt_of_rates(readings, axis, units, change)
        _drop_impossible(readings, units, change, days)
        variable = VARIABLES[name].unlimited
        attrs = {**variable.attrs, "units": units and variable.units, "source_units": units}
        if doubt:
            tell(1, "{example} Until then it has no units, which SPI does not need.", doubt)
            attrs |= {"units": None, IN_DOUBT: doubt}
        attrs["freq"] = freq if variable.is_total and freq != "month" else None
    elif is_finer:
        attrs["cell_methods"] = "time: mean"
    data.attrs[OWN_CODES] = []
    with uncounted():  # the gaps are told below, with their remedy
        result = at_step(data, axis, freq, variable, change, max_missing).rename(name)
        is_occasional = is_finer and name not in VARIABLES and result.isnull().all()
        if is_occasional:  # as the spot readings of a well
            result = at_step(data, axis, freq, variable, change, len(axis.day)).rename(name)
    if is_occasional or axis.is_irregular:
        tell(1, f"No {freq} has all of {name}, so each is the mean of the readings that it has.")
    elif is_finer:
        _tell_of_gaps(readings, axis, result, freq, max_missing)
    flags = flags_by_step(_with_own_flags(data.rename(name), readings), freq, max_missing)
    if flags is not None and not is_occasional:
        result = with_flags(result, flags.variable)
    attrs |= {"height": quantity.height, "source_step": days if len(axis.day) > 1 else None}
    result.attrs = readings.attrs | {key: value for key, value in attrs.items() if value}
    if options.keep_codes:
        result.attrs[OWN_CODES] = np.array([])
    return result


def _with_own_flags(data: xr.DataArray, readings: Readings) -> xr.DataArray:
    if (flagged := readings.flagged) is None:
        return data
    codes = np.zeros(data.shape, np.int8)
    rows = np.searchsorted(readings.time, flagged.time.to_numpy(), side="right") - 1
    codes[rows, pd.Index(readings.stations).get_indexer(flagged.station)] = flagged.flag
    return with_flags(data, xr.Variable(data.dims, codes))


def _where(readings: Readings, found: np.ndarray) -> str:
    time, station = np.unravel_index(found.argmax(), found.shape)
    value, date = readings.values[time, station], str(readings.time[time])[:10]
    return f"{value:g} for {readings.quantity.name} at {readings.stations[station]} on {date}"


def _without_codes(readings: Readings, stated: str | None, options: TableOptions) -> Readings:
    name, values = readings.quantity.name, readings.values
    if options.keep_codes or readings.is_clean:
        return readings
    units = stated or readings.quantity.units
    codes = codes_of({"units": "hPa" if name == "ps" else units})
    factor = split_factor(units or "")[0]
    if factor != 1 and name in VARIABLES:  # -99 tenths of a degree is weather
        codes = tuple(code for code in codes if not VARIABLES[name].valid[0] < code * factor < 0)
    keep = f"If they are real, pass {advice(keep_codes=True)}."
    if (found := find_codes(values, codes)) is not None:
        if name not in VARIABLES:  # a well passes through -99 cm
            real = np.where(found, np.nan, values)
            found &= ~are_levels(values.T, real.T, possible_levels({})).T
        text = f"Codes were taken as missing: {{n}}, such as {{example}}. {keep}"
        tell(found.sum(), text, _where(readings, found))
        values[found] = np.nan
    top = np.fmax.reduce(values, axis=None, initial=0)
    if name in VARIABLES and top in _LIKELY_CODES:
        usual = np.max(values[~np.isin(values, _LIKELY_CODES) & (values > 0)], initial=0)
        found = np.isin(values, [code for code in _LIKELY_CODES if code > 2 * usual > 0])
        if found.sum() >= (2 if top < 7777 else 1):  # a lone 999 may be real
            _leave_out(readings, found, "look like codes", keep)
    return readings


def _leave_out(readings: Readings, found: np.ndarray, why: str, more: str = "") -> None:
    name, codes = readings.quantity.name, np.unique(readings.values[found]).tolist()
    if name == "pr" and len(codes) <= 3:
        codes = [int(code) if code % 1 == 0 else code for code in codes]
        more = f"If they mark a trace, pass {advice(trace_codes=codes)}. {more}"
    text = f"Cells that {why} were left out: {{n}}, such as {{example}}. {more}"
    tell(found.sum(), text.strip(), _where(readings, found))
    readings.values[found] = np.nan


def _shared_out(readings: Readings) -> Readings:
    """A total over several days, in equal parts on its last day and the blank ones before it."""
    if readings.days is None:
        return readings
    ends = np.argwhere((readings.days > 1) & (readings.days <= 366) & (readings.values >= 0))
    if not ends.size:
        return readings
    day = readings.time
    lengths = readings.days[tuple(ends.T)].astype(int)
    covered = [
        day[row] - np.arange(length).astype("m8[D]")
        for (row, _), length in zip(ends, lengths, strict=True)
    ]
    every = np.unique(np.concatenate([day, *covered]))
    values = blank(len(every), len(readings.stations), readings.source)
    values[np.searchsorted(every, day)] = readings.values
    for (row, station), days in zip(ends, covered, strict=True):
        rows = np.searchsorted(every, days)
        rows = rows[np.isnan(values[rows, station]) | (days == days[0])]
        values[rows, station] = readings.values[row, station] / len(rows)
    tell(len(ends), "Totals over several days were shared out equally among their days: {n}.")
    return replace(readings, time=every, values=values, days=None)


def _on_one_axis(readings: Readings) -> Readings:
    """Stations read at different hours, or stamped on different days, share one time axis."""
    time, values = readings.time, readings.values
    if time.dtype.kind != "M" or len(time) < 2:
        return readings
    gaps = np.diff(time) / np.timedelta64(1, "D")
    if gaps.max() > 365 * _LONGEST_GAP_YEARS:
        before, after = time[gaps.argmax() :][:2].astype("M8[D]")
        raise InputError(
            f"{readings.source} has no date between {before} and {after}. Is one mistyped?"
        )
    _doubt_dates(readings, gaps)
    if (gaps == 1).all() and len(time) > 62:
        return readings
    for unit, most in (("M8[M]", 27), ("M8[D]", np.inf)):
        steps, starts, stamps = np.unique(time.astype(unit), return_index=True, return_counts=True)
        if not 1 < stamps.max() <= most:
            continue
        if np.add.reduceat(~np.isnan(values), starts, dtype=int).max() <= 1:
            time, values = steps.astype(time.dtype), np.fmax.reduceat(values, starts)
    day = time.astype("M8[D]")
    gaps = np.diff(day).astype(int)
    if gaps.size and gaps.min() in (1, 2) and np.median(gaps) > 1 and np.mean(gaps >= 7) < 0.9:
        # A list of rainy days must not pass for totals over several days.
        time = np.arange(day[0], day[-1] + np.timedelta64(1, "D")).astype(time.dtype)
        values, listed_days = blank(len(time), values.shape[1], readings.source), values
        values[(day - day[0]).astype(int)] = listed_days
    return replace(readings, time=time, values=values)


def _doubt_dates(readings: Readings, gaps: np.ndarray) -> None:
    first = pd.DatetimeIndex(readings.time[:50])
    tell(
        2400 < first.year[0] < 2650,
        "The dates begin in {example}. If the years are Buddhist, subtract 543.",
        f"{first.year[0]} in {readings.source}",
    )
    is_late = (first.hour > 20) | (first.is_month_end & (first.hour > 12) & (gaps.min() > 27))
    tell(
        gaps.min() > 0.9 and (is_late & (first.minute % 30 == 0)).all(),
        "{example} was taken as it is written. If it is a local midnight in UTC, each value "
        "belongs to the step after: write the local dates.",
        f"{readings.source}: {first[0]}",
    )


def _units(readings: Readings, given: str | None, days: float) -> tuple[str | None, Conversion]:
    """The units that are stated or evident, if any, and the conversion from them."""
    name, per = readings.quantity.name, readings.quantity.per
    units = given or readings.quantity.units or _evident_units(readings.values, name, days)
    change = conversion_of(units or "", name)
    if units and change is None:
        doubt = f"{readings.source}: {units!r} is not a known unit of {name}"
        fix = f"Give the right one, in the form {advice(units={name: VARIABLES[name].units})}."
        if given:
            raise UnitsError(f"{doubt}. {fix}")
        tell(1, f"{{example}}, so its units are unstated. {fix}", doubt)
        units = None
    if per and (change is None or change.basis == "step"):
        change = conversion_of(f"{units or 'mm'}/{per}", name)
    return units, change or Conversion()


def _evident_units(values: np.ndarray, name: str, days: float) -> str | None:
    """Units that a source does not state, where only one is possible. For totals that is never."""
    if VARIABLES[name].is_total:
        return None
    sample = values.reshape(-1)[:: values.size // 100_003 + 1]
    sample = sample[~np.isnan(sample)]
    if not sample.size:
        return VARIABLES[name].units
    (low, top), has_decimals = np.quantile(sample, [0.01, 0.99]), (sample % 1).any()
    choices = _ONLY_UNITS.get(name, [])
    if name in _WARMEST:  # whole numbers about 280 may be tenths of a degree
        choices = [(200, 340, "K") if has_decimals and low > 170 else (-95, _WARMEST[name], "degC")]
    elif name == "sund":
        choices = [(0, 24, "h/day" if days >= 1 else "h")]
        if has_decimals:  # and so are not tenths
            choices.append((24, 24 * days, "h"))
    return next((units for lowest, highest, units in choices if lowest <= top <= highest), None)


def _doubt_of_rates(
    readings: Readings, axis: TimeAxis, units: str | None, change: Conversion
) -> str | None:
    """Months that were summed from days often keep the units of a rate."""
    if not units or change.basis != "day" or axis.freq != "month":
        return None
    name, months = readings.quantity.name, readings.values.T * (change.factor * 365 / 12)
    return doubt_of_monthly_rates(months, f"{name} in {readings.source}", name, units, change)


def _refuse_running_totals(readings: Readings) -> None:
    """Rain falls from one step to the next about as often as it rises."""
    if readings.quantity.name != "pr":
        return
    changes = np.diff(readings.values[:4000, :5], axis=0)
    rises, falls = (changes > 0).sum(), (changes < 0).sum()
    is_even = np.unique(changes[changes > 0].round(6)).size < 5
    if rises > 8 * falls + 30 and not is_even:
        raise InputError(
            f"The rain in {readings.source} hardly ever falls from one date to the next, so it is "
            "a running total. Give the amount for each date, which is the difference."
        )


def _drop_impossible(
    readings: Readings, units: str | None, change: Conversion, days: float
) -> None:
    """Before any sum hides them. A gauge's -1 is a code, where a model's -0.01 is rounding."""
    name, values = readings.quantity.name, readings.values
    variable, (low, high) = VARIABLES[name], VARIABLES[name].valid
    if variable.is_total:  # the limits are for a month
        low, high = low * max(days / 31, 1), variable.most_in(days)
    factor = float(change.factors(days, 30.4, 365.25))
    low, high = ((limit - change.offset) / factor for limit in (low, high))
    if not units:  # no unit is smaller than a tenth of a millimetre
        low, high = (-0.5, 10 * high) if name == "pr" else UNLIMITED
    low = max(low / 2, -0.5) if name == "pr" else low
    smallest, largest = (f.reduce(values, axis=None) for f in (np.fmin, np.fmax))
    if smallest < low or largest > high:
        wrong = (values < low) | (values > high)
        is_most = 2 * wrong.sum() > np.count_nonzero(~np.isnan(values))
        if is_most and len(set(values[wrong])) > 1:
            raise UnitsError(
                f"{readings.source}: most values cannot be {name} in {units or 'any units'}, as "
                f"{_where(readings, wrong)}. Check which variable the table holds, or give the "
                f"true units, in the form {advice(units={name: variable.units})}."
            )
        _leave_out(readings, wrong, "are impossible")
    if name == "pr" and smallest < 0:
        tell(np.count_nonzero(values < 0), "Values of pr just below zero were taken as 0: {n}.")
        np.maximum(values, 0, out=values)


def _tell_of_gaps(
    readings: Readings, axis: TimeAxis, result: xr.DataArray, freq: str, allowed: int
) -> None:
    """Count the steps that have some values and are missing for want of others."""
    is_lost, name = np.isnan(result.values), readings.quantity.name
    if not is_lost.any() and not allowed:
        return
    steps = steps_of_years(freq, axis.calendar, axis.years[0], axis.years[1] + 1)
    held, starts = np.unique(steps.holding(axis.day), return_index=True)
    have = np.add.reduceat(~np.isnan(readings.values), starts, dtype=int)
    expected = (steps.days[held] / axis.spacing)[:, None]
    is_lost = is_lost[np.searchsorted(steps.holding(read_time(result)[1].day), held)]
    absent = np.floor(expected - have + 1e-6)
    title = f"{freq.capitalize()}s of {name}" if name == "pr" else f"{freq.capitalize()}s"
    if (is_scaled := ~is_lost & (absent > 0)).any() and allowed:
        text = f"{title} that were made from part of their values: {{n}} ({{example}})."
        tell(is_scaled.sum(), text, name)
    if not (is_lost := is_lost & (have > 0)).any():
        return
    lacks = absent[is_lost & (absent <= expected / 5)]
    few = int(lacks.max(initial=0))
    is_of_wet_days = (
        name == "pr" and axis.spacing < 1.5 and len(lacks) > 2 and not (readings.values == 0).any()
    )
    is_remedy = few > allowed and 4 * len(lacks) >= is_lost.sum() and not is_of_wet_days
    fix = f" To allow for {few} in each, pass {advice(max_missing=few)}." if is_remedy else ""
    if name == "pr" and np.isnan(result.values).all():
        raise InputError(
            f"{readings.source} has no complete {freq} of pr at {listed(readings.stations)}. It "
            f"needs a value for every day, with 0 on dry days.{fix}"
        )
    step, station = np.argwhere(is_lost)[0]
    place = f" at {readings.stations[station]}" if readings.stations != [name] else ""
    example = f"{name}{place} in {steps.label(held[step])}.{fix}"
    text = f"{title} that lack some of their values are missing: {{n}}, such as {{example}}"
    tell(is_lost.sum(), text, example)
