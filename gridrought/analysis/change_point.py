"""A shift in the level of a series: where it lies by Pettitt's rule, and whether it is real."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from gridrought.analysis import memory
from gridrought.analysis.results import (
    described,
    first_status,
    record_attrs,
    status_output,
    with_provenance,
)
from gridrought.analysis.series import read_series
from gridrought.analysis.significance import significant
from gridrought.analysis.trend import TOO_SHORT, fewest_values
from gridrought.cube.bridge import Tiles, map_cells
from gridrought.errors import choose
from gridrought.kernels import shifts, tiles
from gridrought.kernels.ordering import Groups, grouped
from gridrought.kernels.simd import LANES
from gridrought.kernels.status import Status
from gridrought.records.arrays import missing_with
from gridrought.records.cleaning import Cleaner
from gridrought.records.inputs import Data, public
from gridrought.records.options import check_number
from gridrought.records.steps import Steps

METHODS = ("robust", "original")
# In a short record of a moving sum, p-values far under 0.05 come nearly twice as often as they say.
_TAIL, _WIDENING = 0.05, 0.88


@dataclass(frozen=True)
class _Pettitt:
    """The test on one time axis, for tiles. `years` dates each step."""

    clean: Cleaner
    whole: Groups
    seasons: Groups
    years: np.ndarray
    is_robust: bool
    fewest: int

    def __call__(self, raw: Tiles) -> Tiles:
        values = self.clean(raw["data"])
        scores, out = tiles.empty(values.shape), np.empty((len(values), len(shifts.FIELDS), LANES))
        shifts.locate_shifts(values, self.whole, self.seasons, scores, out)
        fields = dict(zip(shifts.FIELDS, out.swapaxes(0, 1), strict=True))
        n = fields["n_valid"]
        found = {name: np.where(n < self.fewest, np.nan, x) for name, x in fields.items()}
        found |= {"n_valid": n, "statistic": np.rint(2 * n * found["farthest"])}
        row = found["row"]
        if self.is_robust:
            p_value = np.empty(n.shape)
            shifts.judge_shifts(scores, found["n_before"], memory.table("shift"), p_value)
            p_value = np.maximum(p_value, _TAIL * (p_value / _TAIL) ** _WIDENING)
            found["p_value"] = memory.floored(p_value, n)
        else:
            exponent = 6 * found["statistic"] ** 2 / np.maximum(n**3 + n**2, 1)
            found["p_value"] = missing_with(np.minimum(2 * np.exp(-exponent), 1), row)
        found["change_year"] = missing_with(self.years[np.nan_to_num(row).astype(np.intp)], row)
        found["shift"] = found["after"] - found["before"]
        found["status"] = first_status(
            (Status.NO_DATA, n == 0),
            (Status.CONSTANT, np.isnan(row) & ~np.isnan(found["statistic"])),
            (Status.TOO_FEW_VALUES, np.isnan(found["p_value"])),
            counted=TOO_SHORT,
        )
        return found


def _years(steps: Steps) -> np.ndarray:
    """The start of each step, with months as twelfths of a year."""
    return steps.year + (steps.month - 1 + (steps.day - 1) / steps.lengths[1]) / 12


@public("data", each_along="variable")
def change_point(
    data: Data, *, method: str = "robust", false_discovery: float = 0.05
) -> xr.Dataset:
    """Find the step at which each cell's level shifted, and test whether the shift is real.

    A steady trend is found too, as a shift near the middle of the record.

    Parameters
    ----------
    data : DataArray or Dataset
        Any variable, on its own regular steps. Gaps are allowed.
    method : str
        "robust" allows for persistence and a seasonal cycle, as the default trend test does.
        "original" is Pettitt's own p-value, for independent values.
    false_discovery : float
        The share of false findings allowed among the `significant` cells of a map. Each `scale` is
        one map.

    Returns
    -------
    Dataset
        For each cell: `change_year`, the start of the first step after the shift, so that 1995.25
        is April 1995; the means `before` and `after` it, and their `shift`; Pettitt's K as
        `statistic`; `p_value`, `significant`, `n_before`, `n_valid`, `seasonal` and `status`. It is
        lazy if the data is.

    References
    ----------
    Pettitt (1979), Applied Statistics 28, 126-135; Benjamini and Hochberg (1995), Journal of the
    Royal Statistical Society B 57, 289-300.

    Examples
    --------
    >>> import gridrought as gd, numpy as np, pandas as pd, xarray as xr
    >>> flow = np.random.default_rng(0).normal(10, 1, 40) - 3 * (np.arange(40) >= 25)
    >>> time = pd.date_range("1971", periods=40, freq="YS")
    >>> result = gd.change_point(xr.DataArray(flow, {"time": time}))
    >>> float(result.change_year), bool(result.significant)
    (1996.0, True)
    """
    is_robust = choose("method", method, METHODS) == "robust"
    rate = check_number("false_discovery", false_discovery, 0, 1)
    record = read_series(data)
    steps, units = record.steps, record.data.attrs.get("units") or "1"
    whole = grouped(np.zeros(len(steps), np.intp))
    seasons, fewest = grouped(steps.season) if is_robust else whole, fewest_values(record, method)
    test = _Pettitt(record.cleaner, whole, seasons, _years(steps), is_robust, fewest)
    names = {
        "change_year": ("Start of the first step after the shift, in years", "1"),
        "before": ("Mean before the shift", units),
        "after": ("Mean after the shift", units),
        "shift": ("Mean after the shift, less that before it", units),
        "statistic": ("Pettitt's K", "1"),
        "p_value": ("Two-sided p-value of the shift", "1"),
    }
    outputs = {name: described(*text, dtype="float64") for name, text in names.items()} | {
        "n_before": described("Values before the shift"),
        "n_valid": described("Steps that have a value", dtype="int32", fill=0),
        "seasonal": described("1 where values were compared only within their season"),
        "status": status_output("Outcome of the test", Status.CONSTANT, *TOO_SHORT),
    }
    record.reserve([*outputs, "significant"])
    result = map_cells(test, {"data": record.data}, outputs, core=[record.dim])
    result["significant"] = significant(result["p_value"], rate).variable
    attrs = {"method": method, "false_discovery": rate, "references": "Pettitt (1979)"}
    return with_provenance(result, record_attrs(record) | attrs, record.data)
