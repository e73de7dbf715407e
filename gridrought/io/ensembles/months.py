"""Each provider's way of dating its runs, turned into true months by start and lead."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xarray as xr

from gridrought.cube.tally import count
from gridrought.errors import InputError, UnitsError, advice
from gridrought.io.products.dates import decode_dates
from gridrought.records.missing import OWN_CODES, without_codes
from gridrought.records.provenance import provenance
from gridrought.records.record import refuse_contradicted_units
from gridrought.records.timeaxis import stamps_of
from gridrought.records.units import Conversion, conversion
from gridrought.records.variables import VARIABLES

# Names of coordinates, best first. A lagged ensemble is filed under its `indexing_time`.
_STARTS = ("start", "indexing_time", "forecast_reference_time", "initial_time", "S")
_LEADS = ("lead", "forecastMonth", "L", "target")
_PERIODS = ("forecast_period", "step")
_LONGEST_RUN = 13  # months
_DAY = np.timedelta64(1, "D")
_SECONDS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1, "nanosecond": 1e-9}


@dataclass(frozen=True)
class Dating:
    """What the user says of files that do not record their starts, and whether one `has_rain`."""

    first_lead: int | None = None
    lead: int | None = None
    has_rain: bool = False


def _dates(coordinate: xr.DataArray) -> np.ndarray:
    """As datetime64, whatever their calendar."""
    values, units = np.atleast_1d(coordinate.values), str(coordinate.attrs.get("units"))
    is_counted = values.dtype.kind in "fiu" and " since " in units and np.isfinite(values).all()
    if is_counted and (decoded := decode_dates(values, coordinate.attrs)):
        values = stamps_of(*decoded)
    if values.dtype.kind == "O" and hasattr(values[0], "isoformat"):
        values = np.array([date.isoformat() for date in values], "datetime64[s]")
    if values.dtype.kind != "M" or np.isnat(values).any():
        raise InputError(f"The ensemble's {coordinate.name!r} does not hold dates. Give it some.")
    return values.astype("datetime64[s]")


def _durations(coordinate: xr.DataArray) -> np.ndarray:
    if coordinate.dtype.kind == "m":
        return coordinate.values.astype("timedelta64[s]")
    unit = str(coordinate.attrs.get("units")).removesuffix("s")
    if unit not in _SECONDS:
        raise InputError(f"The ensemble's {coordinate.name!r} needs units, such as 'hours'.")
    return np.round(coordinate.values * float(_SECONDS[unit])).astype("timedelta64[s]")


def _month(dates: np.ndarray) -> np.ndarray:
    return dates.astype("datetime64[M]")


def _along(array: xr.DataArray, name: str, dim: str) -> xr.DataArray:
    """With the coordinate `name`, which may be a scalar, as the dimension `dim`, unlabelled."""
    own = array[name].dims
    if len(own) > 1:
        raise InputError(f"The ensemble's {name!r} varies along {own}. Give it one dimension.")
    others = [
        key for key, values in array.coords.items() if key == name or set(own) & set(values.dims)
    ]
    array = array.drop_vars(others)
    return array.rename({own[0]: dim} if own[0] != dim else {}) if own else array.expand_dims(dim)


def _labelled(array: xr.DataArray, starts: np.ndarray, leads: np.ndarray) -> xr.DataArray:
    return array.assign_coords(start=starts.astype("datetime64[ns]"), lead=leads.astype(np.int32))


def _in_standard_units(array: xr.DataArray, name: str, units: Conversion) -> xr.DataArray:
    """Of values by start and lead. A rate lasts for the days of its own month."""
    attrs = {key: value for key, value in array.attrs.items() if not key.startswith("GRIB_")}
    if units != Conversion():
        months = _month(array["start"].values)[:, None] + (array["lead"].values - 1).astype("m8[M]")
        days = ((months + np.timedelta64(1, "M")).astype("M8[D]") - months.astype("M8[D]")) / _DAY
        factors = xr.Variable(("start", "lead"), units.factors(days, days, 365.25).astype("f4"))
        attrs = provenance(array) | {OWN_CODES: np.empty(0)}  # a true total may look like a code
        array = without_codes(array.rename(name)) * factors + units.offset
        array = array.astype(np.float32, copy=False)
    array = array.copy(deep=False).rename(name)  # drop_attrs would copy every member
    array.attrs = attrs | VARIABLES[name].attrs
    return array


def _is_running_total(run: xr.DataArray) -> bool:
    """Amounts of single days fall as often as they rise. Packing makes a total fall by a hair."""
    values = without_codes(run.isel(member=slice(5))).transpose("stamp", ...).values
    return not (np.diff(values, axis=0) < -0.02 * np.fmax.reduce(values, axis=None)).any()


def _months_of_run(
    run: xr.DataArray, name: str, units: Conversion, start: np.datetime64, stamps: np.ndarray
) -> xr.DataArray:
    """A run along `stamp`, each value being of the time up to its stamp, by whole months.

    One that starts within a month is filed under the next, as lagged ensembles are.
    """
    first = _month(np.array(start - np.timedelta64(1, "s"))) + np.timedelta64(1, "M")
    edges = np.arange(first, _month(stamps[-1:])[0] + np.timedelta64(1, "M")).astype("M8[s]")
    is_amount = name == "pr" and units.basis == "step"
    is_running = is_amount and _is_running_total(run)
    times, months, used = np.r_[start, stamps], {}, 0
    run = without_codes(run.rename(name))
    for lead, (begin, end) in enumerate(pairwise(edges), 1):
        low, high = np.searchsorted(times, [begin, end]).clip(max=len(times) - 1)
        gaps = np.diff(times[low : high + 1])
        is_even = len(gaps) and (gaps == gaps[0]).all()
        if times[low] != begin or times[high] != end or not (is_running or is_even):
            continue
        used += high - low
        if is_running:
            before = run.isel(stamp=low - 1) if low else 0
            months[lead] = (run.isel(stamp=high - 1) - before).clip(min=0)
        else:
            part = run.isel(stamp=slice(low, high))
            months[lead] = (part.sum if is_amount else part.mean)("stamp", skipna=False)
    if not months:
        raise InputError(
            f"The run from {str(start)[:10]} covers no whole month at even steps. If these are "
            "monthly means from GRIB, give the path of the file, and not an open Dataset."
        )
    count(
        len(stamps) - used,
        f"Steps of {name!r} outside the whole months of a run were left out: {{n}}.",
    )
    if name == "tas" and len(stamps) > 1 and np.diff(stamps).min() == _DAY:
        count(1, "The runs have one temperature a day, so `tas` is the mean at that hour.")
    whole = xr.concat(list(months.values()), "lead").expand_dims("start").assign_attrs(run.attrs)
    return _labelled(whole, first[None], np.array(list(months)))


def _by_lead(array: xr.DataArray, start: str, lead: str) -> xr.DataArray:
    starts, leads = _dates(array[start]), np.atleast_1d(array[lead].values)
    if (is_late := starts.astype("M8[D]") != _month(starts)).any():
        raise InputError(
            f"A run starts on {str(starts[is_late][0])[:10]}, so "
            "it is not plain which month lead 1 is. Date each start on the 1st of that month."
        )
    if lead == "target":
        if len(starts) > 1:
            raise InputError("The file has targets for several starts. Give a file for each start.")
        leads = (_month(_dates(array[lead])) - _month(starts)).astype(int) + 1
    elif leads.dtype.kind == "f" and (leads % 1 == 0.5).all():  # the middle of each month
        leads = leads + 0.5
    in_months = re.match("month|1$", str(array[lead].attrs.get("units", "1")))
    if leads.dtype.kind not in "fiu" or not in_months or ((leads % 1 != 0) | (leads < 1)).any():
        raise InputError(
            f"The ensemble's {lead!r} is {leads[:4].tolist()}, and not plainly months. Number them "
            "as `lead`, with 1 for the month of the start."
        )
    return _labelled(_along(_along(array, start, "start"), lead, "lead"), _month(starts), leads)


def _undated_months(
    array: xr.DataArray, stamps: np.ndarray, dating: Dating
) -> Iterator[xr.DataArray]:
    """Monthly values along `stamp` alone, as the old CDS wrote them."""
    months, one = _month(stamps), np.timedelta64(1, "M")
    if dating.lead is not None:
        runs = array.rename(stamp="start").expand_dims("lead")
        yield _labelled(runs, months - (dating.lead - 1) * one, np.array([dating.lead]))
        return
    groups = np.split(np.arange(len(months)), np.flatnonzero(np.diff(months) != one) + 1)
    if dating.first_lead is None or max(map(len, groups)) > _LONGEST_RUN:
        raise InputError(
            f"The file dates its months ({months[0]} to {months[-1]}) but not the start of their "
            f"runs. If consecutive months are one run, pass {advice(first_lead=1)} with the lead "
            "of the first, 1 being the month of the start. If all have one lead, pass "
            f"{advice(lead=1)} with that."
        )
    for rows in groups:
        run = array.isel(stamp=rows).rename(stamp="lead").expand_dims("start")
        start = months[rows[:1]] - (dating.first_lead - 1) * one
        yield _labelled(run, start, dating.first_lead + np.arange(len(rows)))


def _undated_start(
    run: xr.DataArray, name: str, stamps: np.ndarray, dating: Dating
) -> np.datetime64:
    """The start of a daily run along `stamp` alone: one step before its first value.

    Only a running total of rain can show that no earlier steps were cut off.
    """
    before = stamps[0] - (stamps[1] - stamps[0])
    if dating.first_lead is not None:
        return (_month(stamps[:1])[0] - np.timedelta64(dating.first_lead - 1, "M")).astype("M8[s]")
    is_unsure = name == "pr" or not dating.has_rain
    if name == "pr" and _is_running_total(run):  # a first step that holds weeks of rain
        first, last = (float(without_codes(run.isel(stamp=row)).mean()) for row in (0, -1))
        is_unsure = first > 10 * (last - first) / len(stamps) * max(_DAY / (stamps[0] - before), 1)
    if is_unsure or before != _month(np.array(before)):
        raise InputError(
            f"The file begins on {str(stamps[0])[:10]}, and does not say when its run started. "
            f"Pass {advice(first_lead=1)} with the lead of that month, 1 being that of the start."
        )
    return before


def _runs(
    array: xr.DataArray, name: str, units: Conversion, dating: Dating
) -> Iterator[xr.DataArray]:
    def find(names: tuple[str, ...]) -> str | None:
        return next((own for own in names if own in array.coords), None)

    lead, period = find(_LEADS), find(_PERIODS)
    start = find((*_STARTS, "time") if lead or period else _STARTS)
    if start and (lead or period) and (dating.lead or dating.first_lead):
        count(1, "The lead that was given is not used for runs that record their own start.")
    if start and lead:
        _check_monthly_units(array, name)
        yield _by_lead(array, start, lead)
    elif start and period:
        starts, durations = _dates(array[start]), np.atleast_1d(_durations(array[period]))
        runs = _along(_along(array, start, "start"), period, "stamp")
        runs, durations = runs.isel(stamp=durations > 0 * _DAY), durations[durations > 0 * _DAY]
        for row, begin in enumerate(starts):
            yield _months_of_run(runs.isel(start=row), name, units, begin, begin + durations)
    elif "time" in array.dims and not lead and start not in array.dims:
        stamps, runs = _dates(array["time"]), _along(array, "time", "stamp")
        gaps = np.diff(stamps)
        if (gaps <= 0 * _DAY).any():
            raise InputError("The file's times repeat or go back. Give a file for each start.")
        if not len(gaps) or gaps.min() > 27 * _DAY:
            _check_monthly_units(array, name)
            yield from _undated_months(runs, stamps, dating)
            return
        for rows in np.split(np.arange(len(stamps)), np.flatnonzero(gaps > 27 * _DAY) + 1):
            run = runs.isel(stamp=slice(rows[0], rows[-1] + 1))
            if not _DAY <= np.ptp(stamps[rows]) <= 31 * _LONGEST_RUN * _DAY:
                raise InputError(
                    f"The times from {str(stamps[rows[0]])[:10]} to {str(stamps[rows[-1]])[:10]} "
                    "are not one run. Give a file for each start."
                )
            begin = _undated_start(run, name, stamps[rows], dating)
            yield _months_of_run(run, name, units, begin, stamps[rows])
    else:
        raise InputError(
            f"{array.name!r} runs along {array.dims}, which are not the starts and leads of a "
            "known layout. Name them `start` and `lead`, with lead 1 for the month of the start."
        )


def _check_monthly_units(array: xr.DataArray, name: str) -> None:
    refuse_contradicted_units(array, name, 30)
    if name == "pr" and array.attrs["units"] == "m":
        raise UnitsError(
            f"{array.name!r} is in 'm', which monthly files use both for a day's mean and for the "
            f"month's total. Pass {advice(units={'pr': 'm/day'})} or "
            f"{advice(units={'pr': 'm/month'})}."
        )


def _as_one_ensemble(lagged: list[xr.DataArray]) -> xr.DataArray:
    """Lagged starts of one month number their members alike, or leave each other's empty."""
    joined = xr.concat([run.drop_vars("member") for run in lagged], "member", join="outer")
    return joined.assign_coords(member=np.arange(joined.sizes["member"]))


def monthly_runs(array: xr.DataArray, name: str, dating: Dating) -> list[xr.DataArray]:
    """The variable `name` in standard units, as arrays by `start`, `lead` and `member`."""
    units = conversion(array.attrs.get("units"), name)
    runs = [_in_standard_units(run, name, units) for run in _runs(array, name, units, dating)]
    by_start: dict[bytes, list[xr.DataArray]] = {}
    for run in runs:
        by_start.setdefault(run["start"].values.tobytes(), []).append(run)
    return [same[0] if len(same) == 1 else _as_one_ensemble(same) for same in by_start.values()]
