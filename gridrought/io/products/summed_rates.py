"""Months that were summed from days often keep the units of a rate, and read 30 times too wet.

Only their values give them away, so some are read when the files are opened.
"""

import math
import re

import dask.array as da
import numpy as np

from gridrought.cube.tally import uncounted
from gridrought.errors import UnitsError
from gridrought.io.products.catalog import CF
from gridrought.io.products.header import MONTH, Header
from gridrought.io.products.matching import RecipeInputs
from gridrought.io.products.series import ReadOptions, StoredSeries, UnsettledUnitsError
from gridrought.records.plausibility import (
    doubt_of_monthly_rates,
)
from gridrought.records.timeaxis import is_made_by_xarray
from gridrought.records.units import conversion

_MOST_VALUES = 2e7  # that are read, unless that is under three years
_CELLS_ALONG = 40  # each side of the block


def _may_be_resampled(header: Header, name: str) -> bool:
    """Whether nothing in a file shows that its months are those of its provider."""
    assert header.dates is not None
    if re.search(r"\bmonsum\b", str(header.attrs.get("history"))):
        return True
    if str(header.variables[name].attrs.get("GRIB_stepType")).startswith("avg"):
        return False
    time = header.coords.get(header.dates.dim or "")
    units = time.attrs.get("units") if time else None
    return is_made_by_xarray(units, header.dates.calendar, header.dates.day[0])


def _cells_of_a_block(months: da.Array, most: int) -> np.ndarray:
    """Some cells of the middle block, as rows of up to `most` months: the first, else the last."""
    block = months.blocks[(slice(None), *(n // 2 for n in months.numblocks[1:]))]
    length = min(most, max(int(_MOST_VALUES / math.prod(block.shape[1:])), 36))
    thinned = [slice(None, None, size // _CELLS_ALONG + 1) for size in block.shape[1:]]
    for rows in (slice(length), slice(-length, None)):
        with uncounted():
            values = block[(rows, *thinned)].compute()
        cells = values.reshape(len(values), -1).T
        if len(cells := cells[np.isfinite(cells).sum(axis=1) >= 10]):
            break
    return cells


def doubt_of_rates(
    name: str, units: str, found: RecipeInputs, series: StoredSeries, options: ReadOptions
) -> str | None:
    """The question to ask of monthly rates that vary as sums do. Too wet for rates is an error."""
    change, files = conversion(units, name), [header.dates for header in found.headers]
    is_monthly_rate = change.basis == "day" and series.axis.spacing == MONTH
    is_as_shipped = options.product is not CF and all(d and len(d.day) == 1 for d in files)
    if not is_monthly_rate or len(series.axis.day) < 12 or is_as_shipped:
        return None
    is_suspect = name == "pr" and _may_be_resampled(*found.inputs[0][0])
    months = _cells_of_a_block(series.values.data, 360 if is_suspect else 12).astype(np.float64)
    months *= 1 if series.is_converted else change.factor * 365 / 12
    try:
        return doubt_of_monthly_rates(months, str(found), name, units, change)
    except UnitsError as error:
        raise UnsettledUnitsError(str(error)) from None
