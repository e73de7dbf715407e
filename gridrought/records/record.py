"""A record: one or more variables on one regular time axis, ready to cross the bridge.

`read_record` is for functions that need a quantity, such as rain, and knows its units and limits.
`read_variable` is for functions of any variable, anomalies included, and removes only codes.
Both leave out readings that quality control found wrong, and the first its filled values too.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from gridrought.cube.tally import count
from gridrought.errors import InputError, UnitsError, choose
from gridrought.records.cell_methods import time_method, units_by_cell_methods
from gridrought.records.cleaning import Cleaner
from gridrought.records.inputs import Data, one_variable
from gridrought.records.missing import codes_of, possible_levels
from gridrought.records.options import check_count
from gridrought.records.plausibility import UnitsCheck
from gridrought.records.quality import without_flagged
from gridrought.records.raw_era5 import check_raw_era5
from gridrought.records.resample import aggregate, source_intervals
from gridrought.records.steps import STEPS_PER_YEAR, Steps
from gridrought.records.timeaxis import TimeAxis, is_made_by_xarray, may_stamp_a_month, read_time
from gridrought.records.units import IN_DOUBT, Conversion, conversion, find_conversion
from gridrought.records.variables import UNLIMITED, VARIABLES, Variable

TRACE = 0.05  # mm in a step: half of what a gauge can read
_DAYS_OF = {"day": 1, "month": 30}


@dataclass(frozen=True)
class Record:
    """`arrays` go to `map_cells`; inside, `cleaners` give each a row for every one of `steps`.

    The first array's stamps sit at `position` among the steps. `ends_early` is whether finer data
    stops within the last step.
    """

    arrays: dict[str, xr.DataArray]
    cleaners: dict[str, Cleaner]
    steps: Steps
    position: np.ndarray
    dim: Hashable
    ends_early: bool = False

    @property
    def data(self) -> xr.DataArray:
        """The first array, in time order."""
        return next(iter(self.arrays.values()))

    @property
    def cleaner(self) -> Cleaner:
        """That of the first array."""
        return next(iter(self.cleaners.values()))

    @property
    def stamps(self) -> np.ndarray:
        """The stamp of each step. An absent step has that of the step before it."""
        before = np.searchsorted(self.position, np.arange(len(self.steps)), side="right") - 1
        return self.data[self.dim].values[before]

    @property
    def longest_run(self) -> int:
        """The most steps in a row that every input has."""
        absent = np.any([cleaner.source < 0 for cleaner in self.cleaners.values()], axis=0)
        if not absent.any():
            return len(absent)
        return int(np.diff(np.flatnonzero(absent), prepend=-1, append=len(absent)).max()) - 1

    def cleaners_on(self, steps: Steps) -> dict[str, Cleaner]:
        """Cleaners that give a row for each of other `steps`, of the same length."""
        rows = np.minimum(np.searchsorted(self.steps.key, steps.key), len(self.steps) - 1)
        is_own = self.steps.key[rows] == steps.key
        return {
            name: cleaner.rows(rows, np.where(is_own, cleaner.source[rows], -1))
            for name, cleaner in self.cleaners.items()
        }

    def reserve(self, names: Iterable[Hashable]) -> None:
        """Refuse data with a dimension that the result needs for something else."""
        dims = {dim for array in self.arrays.values() for dim in array.dims} - {self.dim}
        if taken := dims & set(names):
            raise InputError(
                f"The data has a dimension {taken.pop()!r}, which the result needs. Rename it."
            )


def refuse_contradicted_units(data: xr.DataArray, name: str, step_days: float) -> None:
    """Refuse a total whose `cell_methods` and units disagree by the length of a step."""
    units = find_conversion(str(data.attrs.get("units")), name)
    if units and units.basis == "month" and step_days >= 360 and time_method(data.attrs) != "mean":
        raise UnitsError(
            f"{VARIABLES[name].long_name} has a value a year, marked {data.attrs['units']!r}, and "
            "the result depends on what that means. If they are sums of months, set "
            "attrs['units'] = 'mm'; if means, set attrs['cell_methods'] = 'time: mean'."
        )
    if (implied := units_by_cell_methods(data.attrs, name, step_days)) is None:
        return
    method = time_method(data.attrs)
    kind, other = ("rates", "mean") if method == "sum" else ("totals", "sum")
    raise UnitsError(
        f"{VARIABLES[name].long_name} is marked {data.attrs['units']!r}, but its cell_methods say "
        f"that each value is a {method} over time, and the result depends on which is true. If "
        f"they are {method}s of days, set attrs['units'] = {implied!r}; if they are {kind}, set "
        f"attrs['cell_methods'] = 'time: {other}'."
    )


def _refuse_lone_day(axis: TimeAxis) -> None:
    """One day's rain would read as a drought."""
    if not may_stamp_a_month(axis.day[0], axis.calendar):
        raise InputError(
            f"The only date, {str(axis.stamps[0])[:10]}, looks like a day and not a month. Pass "
            "the whole month, or stamp its value on the 1st."
        )


def _for_step(variable: Variable, freq: str) -> Variable:
    """With the limits for a step of `freq`."""
    if not variable.is_total:
        return variable
    months = 12 / STEPS_PER_YEAR[freq]
    usual = max(months, 0.15)
    valid = (variable.valid[0] * max(months, 1), variable.most_in(30.5 * months))
    low = max(variable.typical[0] * usual, variable.valid[0]) if variable.name != "pr" else valid[0]
    return replace(variable, valid=valid, typical=(low, variable.typical[1] * usual))


@dataclass(frozen=True)
class _Meaning:
    """What the values of an array are taken for. Only a quantity has limits."""

    variable: Variable
    units: Conversion
    stated: str | None
    is_quantity: bool = False
    needs_scale: bool = False
    may_be_resampled: bool = False


def _as_any_variable(data: xr.DataArray, name: str, convert: bool) -> _Meaning:
    stated, known = data.attrs.get("units") or None, VARIABLES.get(name)
    units = find_conversion(str(stated), name) if known and stated and convert else None
    if known and (units or not stated):
        return _Meaning(known.unlimited, units or Conversion(), stated)
    is_total = time_method(data.attrs) == "sum"
    variable = Variable(name, name, str(stated or "1"), UNLIMITED, UNLIMITED, is_total=is_total)
    return _Meaning(variable, Conversion(), stated)


def _may_be_resampled(data: xr.DataArray, axis: TimeAxis, units: Conversion) -> bool:
    """Whether each step may be a user's sum or mean of days, which has kept the units of those."""
    if units.basis not in ("step", "day"):
        return False
    if units.basis == "day" and time_method(data.attrs) == "sum":
        return True
    if "source_step" not in data.attrs:
        time = data.coords.variables[axis.dim]
        return is_made_by_xarray(time.encoding.get("units"), axis.calendar, axis.day[0])
    # One of our readers has been over it, and may have made the steps itself.
    if data.attrs.get("freq", axis.freq) != axis.freq:
        return True
    stored = find_conversion(str(data.attrs.get("source_units")), "pr")
    return data.attrs["source_step"] > 27 and stored is not None and stored.basis == "step"


def _as_quantity(data: xr.DataArray, axis: TimeAxis, name: str, scale_free: bool) -> _Meaning:
    variable, stated = VARIABLES[name], data.attrs.get("units") or None
    if stated is None and variable.units == "1" and name != "ndvi":
        stated = "1"
    is_in_doubt = stated is None and IN_DOUBT in data.attrs
    if is_in_doubt and not scale_free:
        raise UnitsError(data.attrs[IN_DOUBT])
    if is_in_doubt:
        stated = variable.units
    if stated is None and scale_free:
        limits = (-1.0, np.inf) if name == "pr" else UNLIMITED
        variable = replace(variable, valid=limits, typical=limits)
        return _Meaning(variable, Conversion(), None, is_quantity=name == "pr")
    units = conversion(stated, name)
    if variable.is_total:
        check_raw_era5(data, axis)
    times = axis.spacing / _DAYS_OF.get("day" if is_in_doubt else units.basis, np.inf)
    if not scale_free:
        refuse_contradicted_units(data, name, axis.spacing)
    elif times > 1.1:
        # Sums that are still marked as rates give nearly the same index, so are not cut off.
        valid, typical = ((a, b * times) for a, b in (variable.valid, variable.typical))
        variable = replace(variable, valid=valid, typical=typical)
    return _Meaning(
        variable,
        units,
        stated,
        is_quantity=True,
        needs_scale=not scale_free,
        may_be_resampled=variable.is_total and _may_be_resampled(data, axis, units),
    )


def _on_steps(
    data: xr.DataArray,
    axis: TimeAxis,
    meaning: _Meaning,
    freq: str | None,
    trace: float,
    max_missing: int,
) -> Record:
    """One array at steps of `freq`, or at its own."""
    variable, units, codes = meaning.variable, meaning.units, codes_of(data.attrs)
    if data.dtype.kind not in "fiub":
        raise InputError(f"{variable.name!r} holds {data.dtype} values. Convert them to numbers.")
    if not data.size:
        raise InputError("The data has no cells. Is a slice of latitude the wrong way round?")
    if len(axis.day) == 1 and freq == "month":
        _refuse_lone_day(axis)
    is_daily_rate = variable.is_total and units.basis == "day" and axis.spacing > 1.1
    is_summed, stop = False, np.inf
    if freq is not None and not axis.is_at(freq):
        is_summed, stop = True, np.add(*source_intervals(axis))[-1]
        # Infinity marks a step that held a code, so that it is in `n_invalid`.
        summed = aggregate(
            data,
            axis,
            freq,
            variable,
            units,
            max_missing=max_missing,
            stray=-np.inf,
            must_cover=True,
        )
        data, axis = read_time(summed)
        units = Conversion()
    steps, position = axis.locate(freq)
    source = np.full(len(steps), -1)
    source[position] = np.arange(len(position))
    check = None
    if meaning.is_quantity:
        variable = _for_step(variable, steps.freq) if meaning.stated else variable
        stated, days = meaning.stated or "no units", 365.25 / steps.per_year
        may_be_resampled = meaning.may_be_resampled and not is_summed
        check = UnitsCheck(
            variable, stated, days, meaning.needs_scale, is_daily_rate, may_be_resampled
        )
    if not meaning.is_quantity or variable.name != "pr":
        trace = -np.inf
    cleaner = Cleaner(
        variable,
        meaning.stated,
        source,
        factor=units.factors(*steps.lengths),
        offset=units.offset,
        trace=trace * (1 + 1e-6) if meaning.stated else min(trace, 0),
        codes=None if is_summed else codes,
        units_check=check,
        levels=() if is_summed or meaning.is_quantity else possible_levels(data.attrs),
    )
    ends_early = bool(stop < steps.first_day[-1] + steps.days[-1] - 1e-4)
    name = variable.name
    return Record({name: data}, {name: cleaner}, steps, position, axis.dim, ends_early)


def over_shared_steps(records: Mapping[str, Record]) -> Record:
    """Records of one step as one, over the span that they share."""
    leader, *others = records.values()
    if not others:
        return leader
    spans, freq, dim = {n: r.steps for n, r in records.items()}, leader.steps.freq, leader.dim
    if len({span.per_year for span in spans.values()}) > 1:
        raise InputError("Days of a 360-day calendar cannot pair with others. Use freq='month'.")
    first, last = max(s.key[0] for s in spans.values()), min(s.key[-1] for s in spans.values())
    steps = leader.steps[(leader.steps.key >= first) & (leader.steps.key <= last)]
    ranges = "; ".join(f"{name} {s.label(0)} to {s.label(-1)}" for name, s in spans.items())
    arrays, cleaners = {}, {}
    for name, record in records.items():
        start, stop = np.searchsorted(record.steps.key[record.position], [first, last + 1])
        if start >= stop:
            raise InputError(f"The inputs share no {freq}: {ranges}. Select a common period.")
        data, cleaner = record.data, next(iter(record.cleaners_on(steps).values()))
        if stop - start < len(record.position):
            data = data.isel({record.dim: slice(start, stop)})
            count(
                len(record.position) - (stop - start),
                f"Only the period that the inputs share is used ({ranges}). "
                f"{freq.capitalize()}s left out: {{n}}.",
            )
        if record.dim != dim:
            data = data.drop_vars([dim], errors="ignore").rename({record.dim: dim})
        arrays[name] = data
        cleaners[name] = replace(cleaner, source=np.maximum(cleaner.source - start, -1))
    position = np.flatnonzero(next(iter(cleaners.values())).source >= 0)
    ends_early = any(r.ends_early and r.steps.key[-1] == last for r in records.values())
    return Record(arrays, cleaners, steps, position, dim, ends_early)


def read_record(
    arrays: Mapping[str, xr.DataArray],
    freq: str = "month",
    *,
    scale_free: bool = False,
    any_values: Collection[str] = (),
    trace: float = TRACE,
    max_missing: int = 0,
) -> Record:
    """Sort, convert, aggregate and pair `arrays`, keyed by variable, over the span they share.

    `scale_free` allows inputs without units. Those named in `any_values`, and those that are not
    known variables, have no limits and may have any units. Rain up to `trace` mm counts as none.
    """
    choose("freq", freq, STEPS_PER_YEAR)
    check_count("max_missing", max_missing, 0)
    records = {}
    for name, array in arrays.items():
        data, axis = read_time(without_flagged(array))
        if name in any_values or name not in VARIABLES:
            meaning = _as_any_variable(data, name, convert=True)
        else:
            meaning = _as_quantity(data, axis, name, scale_free)
        records[name] = _on_steps(data, axis, meaning, freq, trace, max_missing)
    return over_shared_steps(records)


def read_variable(data: Data, freq: str | None = None, *, max_missing: int = 0) -> Record:
    """Any variable in its own units: an array, or the one that a Dataset holds.

    It keeps its own step unless `freq` is given. Finer data is then summed if `cell_methods` says
    that it is sums, and else averaged.
    """
    array, axis = read_time(without_flagged(one_variable(data), keeps_filled=True))
    meaning = _as_any_variable(array, str(array.name or "the data"), convert=False)
    return _on_steps(array, axis, meaning, freq, -np.inf, max_missing)
