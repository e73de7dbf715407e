"""The inputs of the latest steps, which a store caches beside its index.

They are an exact fingerprint of each step, down to the cell. They also fill the windows of the
next steps, so that an update needs only the new files.
"""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.tally import uncounted
from gridrought.monitor.joining import by_step, load_if_small, on_steps, steps_of
from gridrought.records.cleaning import Cleaner
from gridrought.records.quality import flags_by_step
from gridrought.records.record import Record
from gridrought.records.step_status import NUMBER_ATTRS, awaited, numbered
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import time_dim

RECENT_DIM, _VALUES, _FLAGS = "recent_step", "recent_", "flags_of_recent_"
_PACKING = 2.0**-15  # of the largest value: two downloads of the same data differ by this much

Variables = dict[str, xr.Variable]


@dataclass(frozen=True)
class StepInputs:
    """Values in standard units, with a row along `dim` for each step that `numbers` names.

    An input that has quality `flags` has them in the same shape, as floats.
    """

    variables: Variables
    numbers: np.ndarray
    dim: Hashable
    flags: Variables = field(default_factory=dict)

    def on(self, numbers: np.ndarray) -> "StepInputs":
        """For other steps, with gaps for those that it lacks."""
        if not len(numbers):
            return StepInputs({}, numbers, self.dim)
        variables, flags = (
            {name: on_steps(one, self.dim, self.numbers, numbers) for name, one in own.items()}
            for own in (self.variables, self.flags)
        )
        return StepInputs(variables, numbers, self.dim, flags)

    def awaited(self, steps: Steps) -> Variables:
        items = self.variables.items()
        return {name: awaited(v, self.flags.get(name), self.dim, steps) for name, v in items}


def without_limits(cleaners: dict[str, Cleaner]) -> dict[str, Cleaner]:
    """Cleaners that convert units, but take no value for impossible."""
    return {
        name: replace(cleaner, variable=cleaner.variable.unlimited, units_check=None)
        for name, cleaner in cleaners.items()
    }


def _clean(cleaner: Cleaner, rows: np.ndarray, is_counted: bool, raw: Tiles) -> Tiles:
    (values,) = raw.values()
    if is_counted:
        return {"values": cleaner(values)[:, rows]}
    with uncounted():
        return {"values": cleaner(values)[:, rows]}


def cleaned(series: Record, dim: Hashable, is_counted: bool = True) -> Variables:
    """The inputs in standard units, to the last bit as an index sees them, but for the trace."""
    arrays = {}
    for name, cleaner in series.cleaners.items():
        array = series.arrays[name]
        is_converted = cleaner.offset or (cleaner.factor != 1).any()
        dtype = np.float32 if array.dtype == np.float32 and not is_converted else np.float64
        attrs = {"units": cleaner.variable.units} if cleaner.stated else {}
        attrs |= {"cell_methods": "time: sum"} if cleaner.variable.is_total else {}
        output = Output({series.dim: len(series.position)}, dtype, attrs=attrs)
        run = functools.partial(
            _clean, replace(cleaner, trace=-np.inf), series.position, is_counted
        )
        values = map_cells(run, {name: array}, {"values": output}, core=[series.dim])["values"]
        dims = [dim if other == series.dim else other for other in values.dims]
        arrays[name] = xr.Variable(dims, values.data, attrs)
    return arrays


def inputs_of(
    series: Record, data: xr.Dataset, dim: Hashable, max_missing: int, is_counted: bool = True
) -> StepInputs:
    """The steps of `series`, which was read from `data`. PET has the flags of its weather."""
    numbers, freq = numbered(series.steps[series.position]), series.steps.freq
    variables = cleaned(series, dim, is_counted)
    flags: Variables = {}
    for name, values in variables.items():
        for source in [name, *data[name].attrs.get("inputs", "").split(", ")]:
            found = flags_by_step(data[name].rename(source), freq, max_missing * (source == name))
            if found is not None:
                have, found = numbered(steps_of(found, freq)), found.rename({time_dim(found): dim})
                own = on_steps(found.variable.astype(np.float32), dim, have, numbers)
                own, before = own.transpose(*values.dims), flags.get(name, 0)
                flags[name] = own.where(own > before, before)
    return StepInputs(variables, numbers, dim, flags)


def _along(values: xr.Variable, old: Hashable, new: Hashable) -> xr.Variable:
    dims = [new if dim == old else dim for dim in values.dims]
    return xr.Variable(dims, values.data, values.attrs)


def cached_inputs(store: xr.Dataset, names: list[str], dim: Hashable, old: Steps) -> StepInputs:
    """What `store` has cached, of the steps that it still has."""
    if RECENT_DIM not in store.dims or any(_VALUES + name not in store for name in names):
        return StepInputs({}, np.zeros(0, np.int32), dim)
    variables, flags = (
        {
            n: _along(load_if_small(store.variables[p + n]), RECENT_DIM, dim)
            for n in names
            if p + n in store
        }
        for p in (_VALUES, _FLAGS)
    )
    flags = {name: codes.astype(np.float32) for name, codes in flags.items()}
    numbers = store[RECENT_DIM].values
    return StepInputs(variables, numbers, dim, flags).on(numbers[np.isin(numbers, numbered(old))])


def with_inputs(store: xr.Dataset, inputs: StepInputs) -> xr.Dataset:
    """`store` with `inputs` in place of those that it had cached."""
    variables = {}
    for name, values in inputs.variables.items():
        cached = variables[_VALUES + name] = _along(values, inputs.dim, RECENT_DIM)
        cached.attrs["long_name"] = f"The latest steps of {name}, for updates"
        if name in inputs.flags:
            codes = _along(inputs.flags[name], inputs.dim, RECENT_DIM).fillna(0).astype(np.int8)
            about = {"long_name": f"The quality flags of the latest steps of {name}"}
            variables[_FLAGS + name] = xr.Variable(codes.dims, codes.data, about)
    labels = {RECENT_DIM: (RECENT_DIM, inputs.numbers, NUMBER_ATTRS)}
    return store.drop_dims(RECENT_DIM, errors="ignore").assign_coords(labels).assign(variables)


@dataclass(frozen=True)
class Comparison:
    """One input's new values against the cached ones. `usual` is the mean of all that are cached.

    For each step, the cells are counted that have a value in both (`shared`), another one now
    (`revised`), their first (`late`) and none now (`withdrawn`). The sums are of the shared.
    """

    usual: float
    shared: np.ndarray
    revised: np.ndarray
    late: np.ndarray
    withdrawn: np.ndarray
    old_sum: np.ndarray
    new_sum: np.ndarray

    @classmethod
    def of(
        cls,
        old: xr.Variable,
        new: xr.Variable,
        offered: xr.Variable,
        is_rejected: xr.Variable,
        dim: Hashable,
    ) -> "Comparison":
        """Only what is `offered` is compared. To reject a reading is to revise it."""
        rows = {dim: offered.any([other for other in offered.dims if other != dim]).values}
        before, now = old.isel(rows), new.isel(rows)
        if not (now.chunks or before.chunks) and before.transpose(*now.dims).equals(now):
            return cls(0.0, *np.zeros((6, new.sizes[dim])))  # as in most months
        has_old, has_new = old.notnull(), new.notnull()
        filled, both = old.where(has_old, 0), has_old & has_new
        before, now = old.where(both, 0), new.where(both, 0)
        is_revised = abs(now - before) > _PACKING * abs(filled).max(skipna=False)
        late, is_gone = has_new & ~has_old & offered, has_old & ~has_new & offered
        is_revised, withdrawn = is_revised | (is_gone & is_rejected), is_gone & ~is_rejected
        *sums, total, cells = by_step(
            dim, [both, is_revised, late, withdrawn, before, now, filled, has_old]
        )
        return cls(total.sum() / max(cells.sum(), 1), *sums)
