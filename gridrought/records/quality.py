"""Flags on values, which travel with a variable as its coordinate `<name>_quality`.

Quality control sets most. The readers pass on a provider's, and mark steps made from a part.
"""

from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np
import xarray as xr

from gridrought.cube.tally import count, tallied, uncounted
from gridrought.errors import advice
from gridrought.kernels.status import Quality
from gridrought.records.flags import flag_attrs
from gridrought.records.missing import without_codes
from gridrought.records.resample import aggregate, steps_covered
from gridrought.records.timeaxis import read_time
from gridrought.records.units import Conversion
from gridrought.records.variables import UNLIMITED, Variable

SUFFIX = "_quality"
PARTIAL = len(Quality)  # made from part of its step, as `max_missing` allows
MEANINGS = (*(flag.name.lower() for flag in Quality), "partial")
SUSPECT = (Quality.FALSE_ZERO, Quality.SLIPPED_DECIMAL, Quality.REPEATED, Quality.CONTRADICTED)
UNUSED = (*SUSPECT, Quality.FILLED)  # values that are taken as gaps
SHARE = Variable("flags", "flags", "1", UNLIMITED, UNLIMITED)  # of a step's rows, as a mean

Flags = TypeVar("Flags", np.ndarray, xr.Variable)


def quality_attrs(name: Hashable) -> dict[str, object]:
    return flag_attrs(f"What quality control found in {name}", MEANINGS)


def is_rejected(flags: Flags) -> Flags:
    """Where a reading arrived, and was found wrong."""
    return (flags == Quality.REMOVED) | ((flags >= min(SUSPECT)) & (flags <= max(SUSPECT)))


def with_flags(array: xr.DataArray, flags: xr.Variable) -> xr.DataArray:
    coordinate = flags.dims, flags.data.astype(np.int8), quality_attrs(array.name)
    return array.assign_coords({f"{array.name}{SUFFIX}": coordinate})


def are_flags(attrs: Mapping) -> bool:
    """The first version of the flags had only five meanings."""
    return str(attrs.get("flag_meanings")).startswith(" ".join(MEANINGS[:5]))


def flag_names(data: xr.DataArray | xr.Dataset) -> list[Hashable]:
    """The variables or coordinates of `data` that are such flags."""
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords.variables
    return [name for name, variable in variables.items() if are_flags(variable.attrs)]


def quality_of(array: xr.DataArray) -> xr.Variable | None:
    """The flags of `array` itself, in its shape. It may carry those of other variables too."""
    own = {f"{array.name}{SUFFIX}", *str(array.attrs.get("ancillary_variables")).split()}
    names = [name for name in flag_names(array) if name in own]
    return array.coords.variables[names[0]].set_dims(array.sizes) if names else None


def flags_by_step(array: xr.DataArray, freq: str, max_missing: int) -> xr.DataArray | None:
    """The flags of `array` at steps of `freq`, if it can have any.

    Finer data gives PARTIAL where a row has not arrived, and else REMOVED where one was rejected.
    The first matters only if the step has a value, and the second only if it has none.
    """
    if quality_of(array) is None and not max_missing:
        return None
    array, axis = read_time(array)
    flags, bare = quality_of(array), array.drop_vars(flag_names(array)).drop_attrs(deep=False)
    if axis.is_at(freq):
        return None if flags is None else bare.copy(data=flags.data)
    is_wrong = xr.zeros_like(array.variable, bool) if flags is None else is_rejected(flags)
    with uncounted():
        is_absent = without_flagged(without_codes(array)).variable.isnull() & ~is_wrong
        # Any number of rows may be absent, so that a lazy sum counts no step as left out.
        absent, rejected = (
            aggregate(bare.copy(data=x.data), axis, freq, SHARE, Conversion(), max_missing=10**6)
            for x in (is_absent, is_wrong)
        )
    lacks_dates = xr.Variable([axis.dim], steps_covered(axis, freq)[1] > 0)
    return xr.where((absent > 0) | lacks_dates, PARTIAL, (rejected > 0) * Quality.REMOVED.value)


def _blank(values: np.ndarray, flags: np.ndarray, name: str, keeps_filled: bool) -> np.ndarray:
    has_value = values == values
    is_suspect = np.isin(flags, SUSPECT) & has_value
    is_filled = (flags == Quality.FILLED) & has_value & (not keeps_filled)
    with tallied(is_whole=False):
        count(
            is_suspect.sum(),
            f"Readings of {name!r} that quality control flagged as wrong were taken as missing: "
            "{n}.",
        )
        count(
            is_filled.sum(),
            f"Filled values of {name!r} were taken as missing, since they would hide a drought: "
            f"{{n}}. To use them, run quality control with {advice(use_filled=True)}.",
        )
    return np.where(is_suspect | is_filled, np.nan, values)


def without_flagged(array: xr.DataArray, *, keeps_filled: bool = False) -> xr.DataArray:
    """`array` with NaN for what was filled or found wrong, which is counted, and without flags."""
    if not (names := flag_names(array)):
        return array
    is_sound = not any(array[n].chunks or np.isin(array[n].values, UNUSED).any() for n in names)
    flags, array = quality_of(array), array.drop_vars(names)
    if flags is None or is_sound:
        return array
    values = array.variable.astype(np.result_type(array.dtype, np.float32))
    options = {"name": str(array.name), "keeps_filled": keeps_filled}
    flags = flags.chunk(array.chunksizes) if array.chunks else flags.compute()
    values = xr.apply_ufunc(
        _blank, values, flags, kwargs=options, dask="parallelized", output_dtypes=[values.dtype]
    )
    result = array.copy(deep=False, data=values.data)
    result.attrs.pop("ancillary_variables", None)
    return result
