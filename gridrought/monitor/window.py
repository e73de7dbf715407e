"""The steps that an update looks at: the data laid over the cached inputs, and its index."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.positions import compact
from gridrought.cube.tally import Sums, judged_now, uncounted
from gridrought.errors import InputError, listed
from gridrought.indices.fitting import map_pipeline, restore
from gridrought.monitor import recent
from gridrought.monitor.cells import on_grid, on_stations
from gridrought.monitor.index_store import IndexStore, parameters_in, read_from
from gridrought.monitor.joining import Joined, by_step, join_steps, load_if_small, on_steps
from gridrought.monitor.recent import Comparison, StepInputs
from gridrought.monitor.search import from_day
from gridrought.records.provenance import provenance
from gridrought.records.quality import PARTIAL, is_rejected
from gridrought.records.record import Record
from gridrought.records.step_status import numbered
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import read_time

Arrays = dict[str, xr.DataArray]


def with_following(rows: np.ndarray, steps: int) -> np.ndarray:
    """`rows`, and the `steps` rows after each.

    >>> with_following(np.array([False, True, False, False]), 1).tolist()
    [False, True, True, False]
    """
    at = np.arange(len(rows))
    return at - np.maximum.accumulate(np.where(rows, at, -steps - 1)) <= steps


def with_preceding(rows: np.ndarray, steps: int) -> np.ndarray:
    """`rows`, and the `steps` rows before each."""
    return with_following(rows[::-1], steps)[::-1]


def _what_is_awaited(flags: xr.Variable) -> xr.Variable:
    """1 for the rest of a partial step, 2 for a rejected reading's correction, and else 0."""
    return (flags == PARTIAL) + 2 * is_rejected(flags)


def _on_cells(store: IndexStore, data: xr.Dataset) -> xr.Dataset:
    grid = [dim for dim in store.cell_dims if dim != store.stations]
    data = on_grid("The data", data, store.array, grid)
    if store.stations is not None:
        data = on_stations(data, store.stations, store.array.get_index(store.stations))
    return data


@dataclass(frozen=True)
class _Given:
    series: Record
    inputs: StepInputs
    is_empty: np.ndarray  # for each of its steps, whether some input has no value at all
    is_first_cut: bool  # its first step is only a part, and is not used
    counts: Sums


@dataclass(frozen=True)
class Window:
    """`steps` are unbroken. The index is compared from row `start`; earlier rows fill windows.

    A row may be stored (the store has its index), cached (and its inputs, see `recent`), and given
    (the data has it). With `trusts_cache`, the stored index is taken to be right up to the first
    row whose inputs differ from the cached ones.
    """

    store: IndexStore
    arrays: Arrays
    steps: Steps
    start: int
    allow_gaps: bool
    trusts_cache: bool = False

    @property
    def dim(self) -> Hashable:
        return self.store.dim

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        return numbered(self.steps)

    @functools.cached_property
    def given(self) -> _Given:
        store, dim = self.store, self.dim
        day, freq = self.steps.first_day[0], self.steps.freq
        parts = {name: from_day(array, day, freq) for name, array in self.arrays.items()}
        data = _on_cells(store, xr.Dataset(parts))
        with uncounted() as counts, judged_now():
            series = read_from(store, data)
            inputs = recent.inputs_of(series, data, dim, store.max_missing)
            values = {name: load_if_small(one) for name, one in inputs.variables.items()}
            flags = {name: load_if_small(one) for name, one in inputs.flags.items()}
            cells = by_step(dim, (one.notnull() for one in values.values()))
        if others := {d for one in values.values() for d in one.dims} - {dim, *store.cell_dims}:
            raise InputError(f"The data has {listed(others)}; the store is on {store.array.dims}.")
        inputs = replace(inputs, variables=values, flags=flags)
        # A download may begin within a step, and PET may need the month before its own.
        first, old = inputs.numbers[0], numbered(store.steps)
        is_empty = np.min(cells, axis=0) == 0
        is_cut = first <= old[-1] and is_empty[0]
        for array in self.arrays.values():
            is_first = read_time(array)[1].day[0] >= series.steps.first_day[0]
            is_cut |= is_first and array.attrs.get("soil_heat", "none") != "none"
        return _Given(series, inputs, is_empty, bool(is_cut and first > old[0]), counts)

    @functools.cached_property
    def cached(self) -> StepInputs:
        store = self.store
        return recent.cached_inputs(store.dataset, list(self.arrays), self.dim, store.steps)

    @functools.cached_property
    def is_stored(self) -> np.ndarray:
        return np.isin(self.numbers, numbered(self.store.steps))

    @functools.cached_property
    def is_cached(self) -> np.ndarray:
        return np.isin(self.numbers, self.cached.numbers)

    @functools.cached_property
    def is_given(self) -> np.ndarray:
        return np.isin(self.numbers, self.given.inputs.numbers[int(self.given.is_first_cut) :])

    @property
    def is_unknown(self) -> np.ndarray:
        return self.is_stored & ~self.is_given & ~self.is_cached

    def offered(self, rows: np.ndarray) -> xr.Variable:
        """What the data covers, if only with a gap: `rows`, and the stations that it has."""
        where = xr.Variable([self.dim], rows)
        if (dim := self.store.stations) is None:
            return where
        names = next(iter(self.arrays.values())).get_index(dim)
        return where & xr.Variable([dim], self.store.array.get_index(dim).isin(names))

    @functools.cached_property
    def _old(self) -> StepInputs:
        return self.cached.on(self.numbers if self.is_cached.any() else self.numbers[:0])

    @functools.cached_property
    def _new(self) -> StepInputs:
        """What is given. A part of a step does not replace the whole that the store has."""
        inputs = self.given.inputs
        if self.given.is_first_cut:
            inputs = replace(inputs, numbers=np.r_[0, inputs.numbers[1:]])  # 0 matches no step
        new, old = inputs.on(self.numbers), self._old
        if self.allow_gaps:
            return new
        for name in new.flags.keys() & old.variables.keys():
            was_whole = old.variables[name].notnull() & (old.flags.get(name, 0) != PARTIAL)
            is_less = was_whole & (new.flags[name] == PARTIAL)
            new.variables[name] = new.variables[name].where(~is_less)
        return new

    def _is_rejected(self, name: str) -> xr.Variable:
        return is_rejected(self._new.flags.get(name, xr.Variable((), 0)))

    @functools.cached_property
    def comparisons(self) -> dict[str, Comparison]:
        """For each input, if the store cached any."""
        offered, new = self.offered(self.is_given & self.is_cached), self._new.variables
        return {
            name: Comparison.of(old, new[name], offered, self._is_rejected(name), self.dim)
            for name, old in self._old.variables.items()
        }

    def with_any(self, what: str) -> np.ndarray:
        """The rows in which some input has values that are "revised", "late" or "withdrawn"."""
        counts = sum(getattr(found, what) for found in self.comparisons.values())
        return np.zeros(len(self.steps)) + counts > 0

    @property
    def is_revised(self) -> np.ndarray:
        return self.with_any("revised") | (self.with_any("withdrawn") & self.allow_gaps)

    @functools.cached_property
    def known(self) -> StepInputs:
        """The data as it now stands. A step that differs only by its packing stays as it was."""
        known, flags = dict(self._new.variables), dict(self._new.flags)
        for name, found in self.comparisons.items():
            new, old = known[name], self._old.variables[name]
            may_blank = self.offered(self.is_given & self.allow_gaps) | self._is_rejected(name)
            is_silent = new.isnull() & ~may_blank
            is_same = xr.Variable([self.dim], (found.revised + found.late == 0) & self.is_cached)
            known[name] = new.where(~(is_silent | (new.notnull() & is_same)), old)
            known[name].attrs = new.attrs
            if name in flags or name in self._old.flags:
                given = flags.get(name, xr.zeros_like(new))
                flags[name] = given.where(~is_silent, self._old.flags.get(name, 0))
        return StepInputs(known, self.numbers, self.dim, flags)

    @property
    def has_other_flags(self) -> bool:
        """Whether a flag changed, as when the last days of a month arrive and are dry."""
        is_cached = xr.Variable([self.dim], self.is_cached)
        for name, flags in self.known.flags.items():
            now, before = flags.fillna(0), self._old.flags.get(name, xr.Variable((), 0.0))
            if (is_cached & (_what_is_awaited(now) != _what_is_awaited(before))).any():
                return True
        return False

    def may_blank(self) -> xr.Variable:
        """Where the index may lose a value: if allowed, and in the windows of rejected readings."""
        where = self.offered(self.is_whole & self.allow_gaps)
        reach = {self.dim: min(self.store.lead_in + 1, len(self.steps))}
        for name, flags in self.known.flags.items():
            so_far = (is_rejected(flags) & self.known.variables[name].isnull()).cumsum(self.dim)
            where = where | (so_far > so_far.shift(reach, fill_value=0))
        return where

    @functools.cached_property
    def data(self) -> xr.Dataset:
        """`known`, as an index takes it."""
        arrays = {}
        for name, values in self.known.variables.items():
            source = self.arrays[name]
            method = {key: source.attrs[key] for key in source.attrs.keys() & {"method"}}
            attrs: dict[Any, object] = {**values.attrs, **provenance(source), **method}
            attrs |= {"missing_codes": []}
            arrays[name] = xr.Variable(values.dims, values.data, attrs)
        return xr.Dataset(arrays, {self.dim: self.steps.stamps(self.given.series.stamps)})

    @functools.cached_property
    def is_compared(self) -> np.ndarray:
        rows = (self.is_stored | self.is_given) & (np.arange(len(self.steps)) >= self.start)
        if self.trusts_cache:
            is_other = self.is_revised | self.with_any("late") | (self.is_given & ~self.is_cached)
            is_other[np.flatnonzero(rows)[-1]] = True
            rows &= with_following(is_other, len(rows))
        return rows

    @property
    def is_whole(self) -> np.ndarray:
        """The given rows whose windows are known in full."""
        return self.is_given & ~with_following(self.is_unknown, self.store.lead_in)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """`values` of the compared rows, for all rows."""
        found = np.zeros(len(self.steps), values.dtype)
        found[self.is_compared] = values
        return found

    def _labels(self) -> dict[Hashable, tuple[Hashable, np.ndarray]]:
        """The coordinates along time of the compared rows. New steps get those of the data."""
        series, rows = self.given.series, self.is_compared
        labels = {}
        for name, label in series.data.coords.variables.items():
            if label.dims == (series.dim,):
                taken = on_steps(label, series.dim, self.given.inputs.numbers, self.numbers[rows])
                labels[self.dim if name == series.dim else name] = taken.values
        starts = self.data[self.dim].values[rows]
        labels[self.dim] = np.where(self.is_given[rows], labels[self.dim], starts)
        return {name: (self.dim, values) for name, values in labels.items()}

    def joined(self, dataset: xr.Dataset) -> Joined:
        """`dataset`, which is the store's or has another fit, with its index computed again."""
        dim, dtype = self.dim, self.store.array.dtype
        rows = self.is_compared
        first = max(int(rows.argmax()) - self.store.lead_in, 0)
        data = self.data.isel({dim: slice(first, None)})
        pipeline, series, given = restore(data, parameters_in(dataset), dtype)
        # The values were checked as they were read.
        pipeline = replace(pipeline, cleaners=recent.without_limits(pipeline.cleaners))
        new = map_pipeline(pipeline, series, pipeline.index_outputs(dim), given)
        new = new.isel({dim: compact(np.flatnonzero(rows[first:]))})
        may_blank = self.may_blank().isel({dim: rows})
        return join_steps(
            dataset, load_if_small(new.assign_coords(self._labels())), self.steps.freq, may_blank
        )

    def changed(self, joined: Joined) -> np.ndarray:
        """The rows with new or other inputs. Where the store cached none, the index has to tell."""
        differs = self.spread(joined.differs) | ~self.is_stored
        return self.is_revised | self.with_any("late") | (self.is_given & ~self.is_cached & differs)
