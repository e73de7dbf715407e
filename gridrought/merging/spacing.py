"""The time between the rows that an input came in. An index's update uses it too."""

import numpy as np
import xarray as xr

from gridrought.records.timeaxis import read_time


def source_days(array: xr.DataArray) -> float:
    """In days: as its reader found them before any summing, or else as they are. NaN if unknown."""
    return float(np.fmin(array.attrs.get("source_step", np.nan), read_time(array)[1].spacing))
