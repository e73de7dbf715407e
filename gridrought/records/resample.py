"""To a calendar step and standard units, lazily. A step that is not wholly covered is missing."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from gridrought.cube.tally import count, gather, tallied
from gridrought.cube.threads import in_threads
from gridrought.errors import InputError, UnitsError, advice, choose
from gridrought.records.missing import Codes, codes_of, count_codes, impossible_text, without_codes
from gridrought.records.options import check_count
from gridrought.records.steps import STEPS_PER_YEAR, Steps, month_starts, steps_of_years
from gridrought.records.timeaxis import TimeAxis, read_time
from gridrought.records.units import Conversion, conversion
from gridrought.records.variables import VARIABLES, Variable

if TYPE_CHECKING:
    import dask.array

_CHUNKS_PER_MERGE = 8
_SLACK = 1e-3  # days, for sums of hours
_THREADED_VALUES, _SUMS_IN_CACHE = 2**20, 2**15
# What some rows give to one step of a cell: their sum, the days that they lack, any stray value.
_PART = np.dtype([("total", "f8"), ("absent", "f4"), ("stray", "u1")])


@dataclass(frozen=True)
class _Terms:
    """Step `target[i]` takes `weight[i]` times row `source[i]`, for `days[i]`. Both are sorted."""

    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    days: np.ndarray

    def within(self, start: int, stop: int) -> "_Terms":
        rows = slice(*np.searchsorted(self.source, [start, stop]))
        return _Terms(
            self.source[rows] - start, self.target[rows], self.weight[rows], self.days[rows]
        )


@dataclass(frozen=True)
class _Impossible:
    """Impossible values among all that were summed. A few are counted, and many are an error."""

    variable: Variable

    def __call__(self, sums: np.ndarray, is_whole: bool) -> str | None:
        impossible, known = sums
        if impossible > max(0.2 * known, 30 if is_whole else 3000):
            raise UnitsError(
                f"{impossible / known:.0%} of the values are not believable as "
                f"{self.variable.long_name.lower()}. Are they anomalies, or in other units? If "
                "they are a code for a missing value, list it in attrs['missing_codes']."
            )
        return impossible_text(self.variable.name, f"{impossible:,.0f}") if impossible else None


@dataclass(frozen=True)
class _Summing:
    """How rows become steps. `days`, `lacking` and `whole` have an entry for each step.

    A step's rows should cover `days`, of which the time axis is `lacking` some. Its value is scaled
    to stand for `whole` days, if no more than `allowed` are absent.
    """

    variable: Variable
    freq: str
    codes: Codes
    limits: tuple[float, float, bool]
    days: np.ndarray
    lacking: np.ndarray
    whole: np.ndarray
    allowed: float
    offset: float
    stray: float
    dtype: np.dtype

    def _add(self, block: np.ndarray, terms: _Terms) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The fields of a `_PART` for each distinct target of `terms`."""
        from gridrought.kernels.cleaning import add_rows
        from gridrought.records.cleaning import kernel_codes

        rows = block[terms.source[0] : terms.source[-1] + 1]
        rows = np.ascontiguousarray(rows, self.dtype).reshape(len(rows), -1)
        rows.flags.writeable = False  # else numba would compile a second kernel for read-only input
        place = np.cumsum(np.diff(terms.target, prepend=terms.target[0]) > 0)
        total, absent = np.zeros((2, place[-1] + 1, rows.shape[1]))
        sums = total, absent, np.zeros(total.shape, np.uint8)
        coded, impossible = add_rows(
            rows,
            (terms.source - terms.source[0], place, terms.weight, terms.days),
            self.limits,
            kernel_codes(self.codes),
            *sums,
        )
        count_codes(coded, self.variable.name)
        known = len(place) * rows.shape[1] - absent.sum() / terms.days.mean() + impossible
        gather(_Impossible(self.variable), impossible, known)
        return sums

    def _finish(
        self, steps: np.ndarray, total: np.ndarray, absent: np.ndarray, stray: np.ndarray
    ) -> np.ndarray:
        """The values of `steps`, from their sums as (steps, cells)."""
        days, whole, lacking = (x[steps, None] for x in (self.days, self.whole, self.lacking))
        if not (lacking.any() or absent.any()):
            return total * (whole / days) + self.offset
        absent = np.where(absent < _SLACK, 0, absent) + lacking
        has_some = absent < days - _SLACK
        is_enough = has_some & (absent <= self.allowed + _SLACK)
        count(
            np.count_nonzero(has_some & ~is_enough & (stray == 0)),
            f"{self.freq.capitalize()}s of {self.variable.name!r} that lack part of their data are "
            "missing: {n} over all cells. max_missing allows for a few absent values in each. "
            "Occasional readings, as of a well, are better averaged with resample first.",
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            value = total * (whole / (days - absent)) + self.offset
        return np.where(is_enough, value, np.where(stray, self.stray, np.nan))

    def _keep(self, steps: np.ndarray, sums: tuple[np.ndarray, ...], out: np.ndarray) -> None:
        if out.dtype == _PART:
            out["total"], out["absent"], out["stray"] = sums
        else:
            out[:] = self._finish(steps, *sums)

    def add_up(self, block: np.ndarray, terms: _Terms, finish: bool) -> np.ndarray:
        """A row for each distinct target of `terms`: its values, or its `_PART`s."""
        steps, starts = np.unique(terms.target, return_index=True)
        edges, cells = np.append(starts, len(terms.target)), math.prod(block.shape[1:])
        out = np.empty((len(steps), cells), self.dtype if finish else _PART)
        at_once = max(_SUMS_IN_CACHE // cells, 1)

        def add_steps(first: int) -> None:
            rows, stop = slice(first, first + at_once), min(first + at_once, len(steps))
            own = _Terms(*(x[edges[first] : edges[stop]] for x in vars(terms).values()))
            self._keep(steps[rows], self._add(block, own), out[rows])

        threads = None if block.size > _THREADED_VALUES else 1
        in_threads(add_steps, range(0, len(steps), at_once), threads)
        return out.reshape(len(steps), *block.shape[1:])

    def merge(self, parts: np.ndarray, terms: _Terms, finish: bool) -> np.ndarray:
        """As `add_up`, for rows that are `_PART`s."""
        steps, starts = np.unique(terms.target, return_index=True)
        flat = parts.reshape(len(parts), -1)
        out = np.empty((len(steps), flat.shape[1]), self.dtype if finish else _PART)
        for row, own in enumerate(np.split(flat, starts[1:])):
            sums = own["total"].sum(axis=0), own["absent"].sum(axis=0), own["stray"].max(axis=0)
            self._keep(steps[row : row + 1], tuple(x[None] for x in sums), out[row : row + 1])
        return out.reshape(len(steps), *parts.shape[1:])


def source_intervals(axis: TimeAxis) -> tuple[np.ndarray, np.ndarray]:
    """The day number at which each row starts, and the days that it lasts."""
    if axis.freq is not None:
        steps, position = axis.locate()
        return steps.first_day[position], steps.days[position]
    if axis.spacing < 1:
        per_day = round(1 / axis.spacing)
        slot = np.floor(axis.day * per_day + 1e-4)
        if (np.diff(slot) == 0).any():
            stamp = axis.stamps[np.flatnonzero(np.diff(slot) == 0)[0]]
            raise InputError(f"The time step is uneven at {stamp}. Resample the data first.")
        return slot / per_day, np.full(len(slot), 1 / per_day)
    start, usual = np.floor(axis.day), round(axis.spacing)
    if axis.is_half_monthly:
        next_month = month_starts(month_starts(start, axis.calendar) + 31, axis.calendar)
        return start, np.where(next_month - start > 16, 15, next_month - start)
    # Composites such as MODIS's restart each January, so the last of a year is longer or shorter.
    gap = np.diff(start, append=start[-1] + usual)
    return start, np.where(gap < 1.5 * usual, gap, usual)


def _plan_readings(axis: TimeAxis, freq: str, units: Conversion) -> tuple[Steps, _Terms]:
    """The readings of a step share its days equally, since each stands for its moment alone."""
    steps = steps_of_years(freq, axis.calendar, *axis.years)
    target = steps.holding(axis.day)
    steps, target = steps[target[0] : target[-1] + 1], target - target[0]
    share = 1 / np.bincount(target)[target]
    weight = units.factors(*steps.lengths)[target] * share
    return steps, _Terms(np.arange(len(target)), target, weight, steps.days[target] * share)


def _plan(axis: TimeAxis, freq: str, units: Conversion, is_total: bool) -> tuple[Steps, _Terms]:
    if axis.is_coarser_than(freq):
        raise InputError(
            f"The data has a step of about {axis.spacing:.0f} days, too coarse for freq={freq!r}. "
            f"Use finer data or {advice(freq=axis.freq or 'month')}."
        )
    if axis.is_irregular and is_total:
        raise InputError(
            f"The totals are dated irregularly, about every {axis.spacing:.3g} days, so it is not "
            "known which days each one covers. Add the absent dates (dry days as 0), or give one "
            f"total for each {freq}."
        )
    if axis.is_irregular:
        return _plan_readings(axis, freq, units)
    start, days = source_intervals(axis)
    steps = steps_of_years(freq, axis.calendar, axis.years[0], axis.years[1] + 1)
    first, last = steps.holding(start + 1e-6), steps.holding(start + days - 1e-6)
    steps, first, last = steps[first[0] : last[-1] + 1], first - first[0], last - first[0]
    reach = last - first + 1
    source = np.repeat(np.arange(len(start)), reach)
    target = np.arange(len(source)) - np.repeat(np.cumsum(reach) - reach - first, reach)
    opens = steps.first_day[target]
    overlap = np.minimum((start + days)[source], opens + steps.days[target])
    overlap = overlap - np.maximum(start[source], opens)
    if axis.freq is None and axis.spacing < 1:
        overlap = days[source]  # exact, where the difference of two day numbers is not
    _, month_days, year_days = steps.lengths
    weight = units.factors(days[source], month_days[target], year_days[target])
    weight = weight * overlap / (days[source] if is_total else steps.days[target])
    return steps, _Terms(source, target, weight, overlap.astype(np.float64))


def _skipped_leap_days(axis: TimeAxis, steps: Steps) -> np.ndarray:
    """For each step, 1 if it holds the day that a record of 365-day years leaves out."""
    skipped = np.zeros(len(steps))
    if axis.skipped_day:
        extra = axis.in_leap_years(*axis.skipped_day)
        skipped[steps.holding(extra[~np.isin(extra, np.floor(axis.day))])] = 1
    return skipped


def _days_and_lacking(axis: TimeAxis, steps: Steps, terms: _Terms) -> tuple[np.ndarray, np.ndarray]:
    """The days that the rows of each step should cover, and how many of them they do not."""
    days = steps.days - _skipped_leap_days(axis, steps)
    lacking = days - np.bincount(terms.target, terms.days, len(steps))
    return days, np.where(lacking < _SLACK, 0, lacking)


def steps_covered(axis: TimeAxis, freq: str) -> tuple[Steps, np.ndarray]:
    """The steps that have any row, and the `max_missing` that each needs for its absent dates."""
    if axis.is_at(freq):
        steps, position = axis.locate(freq)
        return steps[position], np.zeros(len(position), int)
    steps, terms = _plan(axis, freq, Conversion(), is_total=False)
    touched, lacking = np.unique(terms.target), _days_and_lacking(axis, steps, terms)[1]
    return steps[touched], np.ceil((lacking[touched] - _SLACK) / terms.days.max()).astype(int)


def _raw_limits(variable: Variable, units: Conversion, days: float) -> tuple[float, float, bool]:
    """What one row of about `days` can hold, in its own units."""
    low, high = variable.valid
    if variable.is_total:
        is_rate = units.basis != "step"
        high = np.inf if is_rate and days < 1 else variable.most_in(days)
        high *= {"month": 31, "year": 366}.get(units.basis, 1)
    if units.basis == "accumulated":
        high = np.inf
    low, high = ((limit - units.offset) / units.factor for limit in (low, high))
    return float(low), float(high), variable.is_total


def _in_block(add: functools.partial, block: np.ndarray, terms: np.ndarray) -> np.ndarray:
    with tallied(is_whole=False):
        return add(np.asarray(block), terms.item())


def _add_up_lazily(array: "dask.array.Array", terms: _Terms, how: _Summing) -> "dask.array.Array":
    """Sum within each chunk, then merge the partial sums of steps that span several chunks."""
    import dask.array as da
    from dask.tokenize import tokenize

    add: Callable[..., np.ndarray] = how.add_up
    while True:
        edges = np.cumsum([0, *array.chunks[0]])
        parts = [terms.within(*pair) for pair in pairwise(edges)]
        targets = [np.unique(part.target) for part in parts]
        target = np.concatenate(targets)
        is_last = bool((np.diff(target) > 0).all())
        chunks = (tuple(map(len, targets)), *array.chunks[1:])
        meta = np.empty((0,) * array.ndim, how.dtype if is_last else _PART)
        # As an array of their own, so that each task gets its part and not the whole list.
        own = np.array(parts, object).reshape(-1, *[1] * (array.ndim - 1))
        own = da.from_array(own, chunks=1, name=f"terms-{tokenize(edges, *vars(terms).values())}")
        run = functools.partial(_in_block, functools.partial(add, finish=is_last))
        array = da.map_blocks(run, array, own, chunks=chunks, meta=meta, token="resample")
        if is_last:
            return array
        # Cut only between steps, unless one step has too many partial sums to hold at once.
        nth_of_step = np.arange(len(target)) - np.searchsorted(target, target)
        starts = np.cumsum([0, *chunks[0][:-1]])
        cuts = np.flatnonzero(nth_of_step % _CHUNKS_PER_MERGE == 0)
        cuts = np.unique(cuts[np.searchsorted(cuts, starts, side="right") - 1])
        array = array.rechunk({0: tuple(map(int, np.diff(cuts, append=len(target))))})
        ones = np.ones(len(target))
        terms, add = _Terms(np.arange(len(target)), target, ones, ones), how.merge


def aggregate(
    data: xr.DataArray,
    axis: TimeAxis,
    freq: str,
    variable: Variable,
    units: Conversion,
    *,
    max_missing: int = 0,
    stray: float = np.nan,
    must_cover: bool = False,
) -> xr.DataArray:
    """Sum or average sorted `data` to steps of `freq`, each of which may lack `max_missing` rows.

    A step that is missing for a code or an impossible value becomes `stray`. With `must_cover` it
    is an error if the dates leave every step incomplete.
    """
    steps, terms = _plan(axis, freq, units, variable.is_total)
    days, lacking = _days_and_lacking(axis, steps, terms)
    allowed = check_count("max_missing", max_missing, 0) * float(terms.days.max())
    if axis.is_irregular:
        allowed = np.inf
        text = f"The dates of {data.name or variable.name!r} are irregular"
        count(1, f"{text}, so each {freq} is the mean of the readings that it has.")
    if must_cover and len(steps) > 2 and (lacking > allowed + _SLACK).all():
        raise InputError(
            f"The data has a step of {axis.spacing:.3g} days, and covers no {freq} from "
            f"{steps.label(0)} to {steps.label(-1)} completely. Add the absent dates (dry days as "
            f"0), allow for some with max_missing, or give one value for each {freq}."
        )
    codes = codes_of(data.attrs)
    if variable.is_total and units.factor > 20 and units.basis == "step" and axis.spacing < 1.1:
        codes += (99.99,)  # in inches, no day has that much
    how = _Summing(
        replace(variable, name=str(data.name or variable.name)),
        freq,
        codes,
        _raw_limits(variable, units, axis.spacing),
        days,
        lacking,
        days if variable.is_total else steps.days,
        allowed,
        units.offset,
        stray,
        np.result_type(data.dtype, np.float32),
    )
    source = data.variable.transpose(axis.dim, ...)
    sums: np.ndarray | dask.array.Array
    with tallied():
        if source.chunks is None:
            sums = how.add_up(source.values, terms, finish=True)
        else:
            sums = _add_up_lazily(source.data, terms, how)
    values = xr.Variable(source.dims, sums).transpose(*data.dims)
    coords = data.coords.to_dataset().drop_dims([axis.dim]).coords
    result = xr.DataArray(values, coords, name=data.name, attrs=data.attrs)
    return result.assign_coords({axis.dim: steps[np.unique(terms.target)].stamps(axis.stamps)})


def at_step(
    data: xr.DataArray,
    axis: TimeAxis,
    freq: str,
    variable: Variable,
    units: Conversion,
    max_missing: int,
) -> xr.DataArray:
    """As `to_step`, for rows on `axis`. Rows that are steps already must be free of codes."""
    if not axis.is_at(freq):
        return aggregate(data, axis, freq, variable, units, max_missing=max_missing)
    steps, dtype = steps_covered(axis, freq)[0], np.result_type(data.dtype, np.float32)
    factors = units.factors(*steps.lengths).astype(dtype)
    values = data.variable.astype(dtype, copy=False)
    if (factors != 1).any():
        values = values * xr.Variable([axis.dim], factors)
    if units.offset:
        values = values + units.offset
    result = data.copy(deep=False, data=values.data)
    return result.assign_coords({axis.dim: steps.stamps(axis.stamps)})


def to_step(
    data: xr.DataArray, name: str, freq: str = "month", *, max_missing: int = 0
) -> xr.DataArray:
    """Variable `name` in standard units at steps of `freq`, each stamped at its start.

    Totals are summed and the rest averaged, by the days that each row shares with the step. A row
    covers the time that follows its stamp, or the calendar step that holds it. A step without any
    row is left out. A lone stamp is taken to be one step of `freq`.
    """
    choose("freq", freq, STEPS_PER_YEAR)
    variable, units = VARIABLES[name], conversion(data.attrs.get("units"), name)
    data, axis = read_time(data)
    if axis.is_at(freq) and units != Conversion():
        data = without_codes(data)  # a converted code could no longer be recognised
    result = at_step(data, axis, freq, variable, units, max_missing)
    result.attrs, result.encoding = {**data.attrs, **variable.attrs}, {}
    return result.rename(name)
