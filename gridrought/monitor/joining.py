"""Steps that were computed again, joined to those of a store."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import dask
import numpy as np
import xarray as xr

from gridrought.cube.loading import fits_in_memory
from gridrought.cube.positions import compact
from gridrought.errors import InputError, listed
from gridrought.records.provenance import provenance
from gridrought.records.step_status import STATUS, numbered
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import read_time, time_dim

_HELD_BYTES = 2**28
_TOLERANCE = 2e-5  # another processor may round the last bits in another way

Values = TypeVar("Values", xr.Variable, xr.DataArray, xr.Dataset)


def is_small(values: xr.Variable | xr.DataArray | xr.Dataset) -> bool:
    return values.nbytes <= _HELD_BYTES and fits_in_memory(values.nbytes)


def load_if_small(values: Values) -> Values:
    """For values that are used more than once."""
    return values.compute() if is_small(values) else values


def steps_of(array: xr.DataArray, freq: str) -> Steps:
    """The step of each stamp, in time order."""
    steps, position = read_time(array)[1].locate(freq)
    return steps[position]


def labels_of(steps: Steps) -> tuple[str, ...]:
    return tuple(map(steps.label, range(len(steps))))


def on_steps(
    variable: xr.Variable, dim: Hashable, have: np.ndarray, wanted: np.ndarray
) -> xr.Variable:
    """The rows of the steps numbered `wanted`, from those that it `have`. Absent floats are NaN."""
    rows = np.minimum(np.searchsorted(have, wanted), len(have) - 1)
    is_there = have[rows] == wanted
    if variable.dtype.kind == "f" and not variable.chunks and not is_there.all():
        shape = tuple((dict(variable.sizes) | {dim: len(wanted)}).values())
        spread = xr.Variable(variable.dims, np.full(shape, np.nan, variable.dtype), variable.attrs)
        spread[{dim: compact(np.flatnonzero(is_there))}] = variable[{dim: compact(rows[is_there])}]
        return spread
    taken = variable.to_base_variable().isel({dim: compact(rows)})
    if is_there.all() or variable.dtype.kind != "f":
        return taken
    if not is_there.any():  # and then no stored chunk need be read
        return xr.full_like(taken, np.nan)
    return taken.where(xr.Variable([dim], is_there))


def by_step(dim: Hashable, variables: Iterable[xr.Variable]) -> list[np.ndarray]:
    """The sum of each variable over all cells, in one pass."""
    sums = (v.sum([d for d in v.dims if d != dim], skipna=False).data for v in variables)
    return list(dask.compute(*sums))


@dataclass(frozen=True)
class Joined:
    """`dataset` has the first `unchanged` steps of the store as they were.

    The arrays count cells for each of the new `steps`: with a value in the store, with another one
    now, with their first, and with one that stays only because the store has it. `changes` and
    `stays` say which cells these are.
    """

    dataset: xr.Dataset
    unchanged: int
    steps: Steps
    stored: np.ndarray
    altered: np.ndarray
    filled: np.ndarray
    kept: np.ndarray
    changes: xr.Variable
    stays: xr.Variable

    @property
    def differs(self) -> np.ndarray:
        return self.altered + self.filled > 0

    @property
    def is_added(self) -> np.ndarray:
        """The steps with their first values, if no later one had any."""
        is_past = np.logical_or.accumulate(self.stored[::-1] > 0)[::-1]
        return (self.filled > 0) & ~is_past

    @property
    def added(self) -> tuple[str, ...]:
        return labels_of(self.steps[self.is_added])

    @property
    def replaced(self) -> tuple[str, ...]:
        return labels_of(self.steps[self.differs & ~self.is_added])


def _refuse_others(store: xr.Dataset, new: xr.Dataset, dim: Hashable) -> None:
    others = [n for n, v in store.items() if dim in v.dims and n not in (*new, STATUS)]
    if others:
        raise InputError(
            f"The store also holds {listed(others)} along time, which an update cannot compute. "
            "Move that to a group or a file of its own."
        )


def _labels_along(
    store: xr.Dataset, new: xr.Dataset, dim: Hashable, rows: np.ndarray
) -> dict[Hashable, xr.Variable]:
    """The coordinates along time, for `rows` of the store's followed by the new ones."""
    coords = {}
    for name, label in store.coords.variables.items():
        if dim in label.dims:
            old = label.to_base_variable().compute()
            if name in new.coords:
                more = new.variables[name].to_base_variable()
            else:
                more = old.isel({dim: [0] * new.sizes[dim]}).where(False)
            coords[name] = xr.Variable.concat([old, more], dim).isel({dim: rows})
    return coords


def join_steps(
    store: xr.Dataset, new: xr.Dataset, freq: str, may_blank: xr.Variable | bool = False
) -> Joined:
    """`store` with the variables of `new`, which are on its cells, in place of its own steps.

    Where the first variable of `new` is missing, all keep their stored values, unless `may_blank`.
    """
    main, *_ = new
    dim = time_dim(store[main])
    _refuse_others(store, new, dim)
    new = new.rename({time_dim(new): dim}) if dim not in new.dims else new
    steps = steps_of(new[main], freq)
    have, coming = numbered(steps_of(store[main], freq)), numbered(steps)
    old = {name: load_if_small(on_steps(store.variables[name], dim, have, coming)) for name in new}
    fresh = {name: new.variables[name].transpose(*old[name].dims) for name in new}
    is_stored, is_new = old[main].notnull(), fresh[main].notnull()
    stays = is_stored & ~is_new & np.logical_not(may_blank)
    is_same = xr.Variable((), True)
    for name, values in fresh.items():
        is_close = abs(values - old[name]) <= _TOLERANCE * (1 + abs(values) / 16)
        is_same = is_same & (is_close | (values.isnull() & old[name].isnull()))
    altered, filled = is_stored & ~stays & ~is_same, is_new & ~is_stored
    n_stored, n_altered, n_filled, n_kept = by_step(dim, [is_stored, altered, filled, stays])
    counts = n_stored, n_altered, n_filled, n_kept
    joined = Joined(store, len(have), steps, *counts, altered | filled, stays)
    differs = joined.differs | ~np.isin(coming, have)
    if not differs.any():
        return joined
    every = np.union1d(have, coming)
    unchanged = int(np.searchsorted(every, coming[differs.argmax()]))
    rest = every[unchanged:]
    is_coming = xr.Variable([dim], np.isin(rest, coming))
    variables = {}
    for name, values in fresh.items():
        stored = store.variables[name]
        values = values.where(~stays, old[name]) if n_kept.any() else values
        values = on_steps(values, dim, coming, rest)
        if not is_coming.all():
            values = values.where(is_coming, on_steps(stored, dim, have, rest))
        values = values.astype(stored.dtype, copy=False)
        if stored.chunks:
            values = values.chunk({**stored.chunksizes, dim: -1} if not values.chunks else {})
        variables[name] = xr.Variable.concat([stored.isel({dim: slice(unchanged)}), values], dim)
        variables[name].attrs = stored.attrs | provenance(store[name], new[name])
        variables[name].encoding = stored.encoding
    rows = np.where(
        np.isin(every, have),
        np.searchsorted(have, every),
        len(have) + np.searchsorted(coming, every),
    )
    dataset = store.drop_dims([dim]).assign_coords(_labels_along(store, new, dim, rows))
    return replace(joined, dataset=dataset.assign(variables), unchanged=unchanged)
