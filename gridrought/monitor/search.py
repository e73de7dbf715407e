"""How far back an update searches for late and revised data, in an index or a merge alike."""

import numpy as np
import xarray as xr

from gridrought.records.periods import read_period
from gridrought.records.step_status import PRELIMINARY, STATUS, in_steps, numbered
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import read_time


def marked_preliminary(store: xr.Dataset, steps: Steps) -> np.ndarray:
    """The numbers of those of its `steps` that `store` has as preliminary."""
    if STATUS not in store:
        return np.zeros(0, np.int32)
    return numbered(steps)[store[STATUS].values.astype(int) & PRELIMINARY > 0]


def search_start(
    store: xr.Dataset, stored: Steps, steps: Steps, look_back: int, since: str | int | None
) -> int:
    """The first of `steps` to compare with `store`, which has the steps `stored`.

    The search covers its last `look_back` months, all that is preliminary, and all from `since`.
    """
    recent = numbered(stored)[-in_steps(look_back, stored) :]
    is_searched = np.isin(numbered(steps), np.r_[recent, marked_preliminary(store, stored)])
    if since is not None:
        is_searched |= read_period("since", (since, None)).holds(steps)
    return int(is_searched.argmax())


def from_day(array: xr.DataArray, day: float, freq: str) -> xr.DataArray:
    """The rows from which the steps of `freq` from `day` on are made, and perhaps earlier ones."""
    array, axis = read_time(array)
    first = int(np.searchsorted(axis.day, day))
    if axis.freq not in (freq, "day") and day not in axis.day:  # a week may reach into that day
        first -= 1
    fewest = 1 if axis.freq == freq else 2  # one row would not show its spacing
    part = array.isel({axis.dim: slice(max(min(first, len(axis.day) - fewest), 0), None)})
    # A year or two of ISO weeks look like the weeks from 1 January, which cover other days.
    return array if axis.freq is None and read_time(part)[1].freq is not None else part
