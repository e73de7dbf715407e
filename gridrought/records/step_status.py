"""Whether the steps of a store may yet change: they are preliminary, or still wait for data."""

import math
from collections.abc import Hashable, Iterable

import numpy as np
import xarray as xr

from gridrought.records.flags import flag_attrs
from gridrought.records.periods import read_period
from gridrought.records.quality import PARTIAL, is_rejected
from gridrought.records.steps import Steps

STATUS = "step_status"
INCOMPLETE_STEPS = "incomplete_steps"  # an attribute: the first days of steps that wait for data
REWRITES = "rewritten_from"  # an attribute: the first step of each update that replaced old ones
PRELIMINARY, INCOMPLETE = 1, 2  # bits: a step can be both
NUMBER_ATTRS = {"long_name": "First day of the step, as YYYYMMDD"}
_SILENT_MONTHS = 3  # after which a station is taken to have closed


def numbered(steps: Steps) -> np.ndarray:
    """The first day of each step as a number, such as 20240601."""
    return (steps.year * 10_000 + steps.month * 100 + steps.day).astype(np.int32)


def in_steps(months: int, steps: Steps) -> int:
    """How many of such steps cover a number of months."""
    return math.ceil(months * steps.per_year / 12)


def step_status(is_incomplete: xr.Variable, is_preliminary: np.ndarray) -> xr.Variable:
    """The variable `STATUS` of a store."""
    bits = (is_incomplete * INCOMPLETE + is_preliminary * PRELIMINARY).astype(np.int8)
    meanings = ["final", "preliminary", "incomplete", "preliminary and incomplete"]
    return xr.Variable(bits.dims, bits.data, flag_attrs("Whether a step may yet change", meanings))


def preliminary_steps(arrays: Iterable[xr.DataArray], steps: Steps) -> np.ndarray:
    """Which of `steps` hold data that an input's attribute `preliminary_from` covers."""
    marked = np.zeros(len(steps), bool)
    for array in arrays:
        if first := array.attrs.get("preliminary_from"):
            marked |= read_period("preliminary_from", (first, None)).holds(steps)
    return marked


def preliminary_mark(arrays: Iterable[xr.DataArray]) -> dict[str, str]:
    """The attribute `preliminary_from` of what is made from `arrays`, if any has it."""
    firsts = [str(first) for array in arrays if (first := array.attrs.get("preliminary_from"))]
    return {"preliminary_from": min(firsts)} if firsts else {}


def incomplete_steps(arrays: Iterable[xr.DataArray], steps: Steps) -> np.ndarray:
    """Which of `steps` hold one that an input's attribute `incomplete_steps` lists."""
    days = [int(day) for array in arrays for day in array.attrs.get(INCOMPLETE_STEPS, "").split()]
    if not days:
        return np.zeros(len(steps), bool)
    end = int(steps.last_day(-1).replace("-", ""))
    rows = np.searchsorted(numbered(steps), [day for day in days if day <= end], side="right") - 1
    return np.isin(np.arange(len(steps)), rows)


def listing_incomplete(steps: Steps, is_incomplete: np.ndarray) -> dict[str, str]:
    """The attribute that `incomplete_steps` reads, if any step is."""
    days = " ".join(map(str, numbered(steps)[is_incomplete]))
    return {INCOMPLETE_STEPS: days} if days else {}


def _lacking_and_empty(
    values: xr.Variable, flags: xr.Variable | None, dim: Hashable, steps: Steps
) -> tuple[xr.Variable, xr.Variable]:
    has = values.notnull() if flags is None else values.notnull() | is_rejected(flags)
    latest = slice(-1 - in_steps(_SILENT_MONTHS, steps), None)
    lacks = ~has & has.isel({dim: latest}).any(dim)
    if lacks.chunks or lacks.any():  # seldom on a grid, and the sum is slow
        lacks = lacks & (has.astype(np.int16).cumsum(dim, skipna=False) > 0)
    if flags is not None:
        lacks = lacks | ((flags == PARTIAL) & values.notnull())
    return lacks, ~has.any([other for other in has.dims if other != dim])


def awaited(
    values: xr.Variable, flags: xr.Variable | None, dim: Hashable, steps: Steps
) -> xr.Variable:
    """Where a cell that has reported before, and still does, lacks a value or a part of one.

    A reading that was rejected has arrived. A step without any value is awaited everywhere.
    """
    lacks, is_empty = _lacking_and_empty(values, flags, dim, steps)
    return lacks | is_empty


def awaited_anywhere(
    values: xr.Variable, flags: xr.Variable | None, dim: Hashable, steps: Steps
) -> xr.Variable:
    """The steps that any cell awaits. Unlike in `awaited`, no lazy block waits for all others."""
    lacks, is_empty = _lacking_and_empty(values, flags, dim, steps)
    return lacks.any([other for other in lacks.dims if other != dim]) | is_empty
