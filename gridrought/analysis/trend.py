"""Monotonic trends: a test that allows for persistence, the Mann-Kendall family, Sen's slope."""

from dataclasses import dataclass
from typing import Any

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
from gridrought.analysis.series import read_series, steps_per_year
from gridrought.analysis.significance import significant
from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.errors import GridroughtError, InputError, OptionError, advice, choose
from gridrought.indices.classes import scheme_of
from gridrought.kernels import tiles, trends
from gridrought.kernels.ordering import find_seasonal, grouped
from gridrought.kernels.status import Status
from gridrought.records.cleaning import Cleaner
from gridrought.records.inputs import Data, public
from gridrought.records.options import check_alpha, check_count, check_number
from gridrought.records.record import Record

METHODS = {
    "robust": "Elliott, Mueller and Watson (2015), on the slowest cosines of the ranks",
    "original": "Mann (1945); Kendall (1975)",
    "hamed_rao": "Hamed and Rao (1998)",
    "yue_wang": "Yue and Wang (2004)",
    "seasonal": "Hirsch, Slack and Smith (1982)",
}
_FEWEST_YEARS = 5  # of the default test: in less, one drought would pass for a trend
TOO_SHORT = {
    Status.TOO_FEW_VALUES: "Cells whose record is too short to test, or too sparse until it is "
    "averaged to longer steps, have no p-value"
}
_UNTESTED = TOO_SHORT | {
    Status.FIT_FAILED: "Cells whose corrected variance is negative have no p-value, and need "
    f"{advice(method='robust')}",
}


@np.errstate(divide="ignore", invalid="ignore")
def _agree_on_zero(found: Tiles, critical: float) -> None:
    """Move the end of the interval that faces zero, so that it leaves zero out if the test does.

    The interval comes from the residuals, and for a slope of zero the test itself knows better.
    """
    slope, z = found["slope"], np.abs(found["z"])
    for name, sign in (("slope_low", 1), ("slope_high", -1)):
        end, implied = sign * found[name], sign * slope * (1 - critical / z)
        end = np.where(z > critical, np.maximum(end, implied), np.minimum(end, 0))
        found[name] = np.where(sign * slope > 0, sign * end, found[name])


@dataclass(frozen=True)
class _Test:
    """One test on one time axis, for tiles."""

    clean: Cleaner
    season: np.ndarray
    method: str
    per_year: int
    max_lag: int
    fewest: int
    alpha: float
    steps_per_decade: float

    def __call__(self, raw: Tiles) -> Tiles:
        from scipy import special

        values, method = self.clean(raw["data"]), self.method
        series, is_robust = tiles.to_series(values), method == "robust"
        is_seasonal = np.full(values[:, 0].shape, method == "seasonal", np.uint8)
        if is_robust and self.season.any():
            whole = grouped(np.zeros_like(self.season))
            find_seasonal(values, whole, grouped(self.season), is_seasonal)
        level = self.alpha, special.ndtri(1 - self.alpha / 2)
        out, table = np.full((len(series), len(trends.FIELDS)), np.nan), memory.table("trend")
        options = trends.METHODS.index(method), self.per_year, self.max_lag, self.fewest
        trends.mann_kendall(series, self.season, is_seasonal.ravel(), options, table, level, out)
        found = dict(zip(trends.FIELDS, out.T, strict=True))
        z = found["statistic"]
        if is_robust:
            z = np.copysign(special.ndtri(memory.floored(z, found["n_valid"]) / 2), found["s"])
        found |= {"z": z, "p_value": 2 * special.ndtr(-np.abs(z))}
        if is_robust:
            _agree_on_zero(found, level[1])
        no_variance = Status.TOO_FEW_VALUES if is_robust else Status.FIT_FAILED
        found["status"] = first_status(
            (Status.NO_DATA, found["n_valid"] == 0),
            (Status.TOO_FEW_VALUES, np.isnan(found["s"])),
            (Status.CONSTANT, np.isnan(found["tau"])),
            (no_variance, np.isnan(z)),
            counted=_UNTESTED,
        )
        for name in ("slope", "slope_low", "slope_high"):
            found[name] = found[name] * self.steps_per_decade
        return {name: tiles.from_series(values) for name, values in found.items()}


def _outputs(record: Record, alpha: float) -> dict[str, Output]:
    units = record.data.attrs.get("units") or "1"
    rate = "(10 year)-1" if units == "1" else f"{units} (10 year)-1"
    interval = f"end of the {100 * (1 - alpha):g} % interval of the slope"
    names = {
        "slope": ("Sen's slope per decade", rate),
        "slope_low": (f"Lower {interval}", rate),
        "slope_high": (f"Upper {interval}", rate),
        "median_value": ("Median, through which Sen's line passes at the median time", units),
        "p_value": ("Two-sided p-value of the trend", "1"),
        "z": ("Normal score of the p-value, with the sign of the trend", "1"),
        "tau": ("Kendall's tau-b", "1"),
        "s": ("Kendall's S", "1"),
        "var_s": ("Variance of S, corrected as the method does", "1"),
    }
    return {name: described(*text, dtype="float64") for name, text in names.items()} | {
        "n_valid": described("Steps that have a value", dtype="int32", fill=0),
        "seasonal": described("1 where values were compared only within their season"),
        "status": status_output("Outcome of the test", Status.CONSTANT, *_UNTESTED),
    }


def _dry_side(data: xr.DataArray) -> dict[str, str]:
    """For the colours of a map: nothing unless the index's own scheme says so."""
    try:
        return {"dry_side": "above" if scheme_of(data).dry_is_high else "below"}
    except GridroughtError:
        return {}


def fewest_values(record: Record, method: str) -> int:
    """The values that a cell needs for the test. A record with fewer steps is refused."""
    years = {"robust": _FEWEST_YEARS, "seasonal": 3}.get(method, 0)
    seasons = len(np.unique(record.steps.season[record.position]))  # a record may hold summers only
    fewest = max(int(0.8 * years * seasons), trends.FEWEST_VALUES)  # a window costs the first rows
    if len(record.position) < fewest:
        needed = f"about {years} years" if fewest > trends.FEWEST_VALUES else "a longer one"
        raise InputError(
            f"The record has {len(record.position)} {record.steps.freq}s, and the {method} "
            f"test needs {fewest}. Give {needed}."
        )
    return fewest


@public("data", each_along="variable")
def trend(
    data: Data,
    *,
    method: str = "robust",
    alpha: float = 0.05,
    false_discovery: float | None = None,
    max_lag: int | None = None,
) -> xr.Dataset:
    """Test each cell for a monotonic trend, and measure it by Sen's slope per decade.

    Parameters
    ----------
    data : DataArray or Dataset
        Any variable, on its own regular steps. Gaps are allowed.
    method : str
        "robust" keeps its level on persistent series, such as SPI-12 and soil moisture, and on raw
        data with a seasonal cycle. The Mann-Kendall tests "original", "seasonal", "hamed_rao" and
        "yue_wang" find too many trends in persistent series.
    alpha : float
        The slope's interval has confidence 1 - alpha.
    false_discovery : float, optional
        The share of false findings allowed among the `significant` cells of a map, by default
        `alpha`. Each `scale` is one map.
    max_lag : int, optional
        For "hamed_rao" and "yue_wang": the longest lag of autocorrelation, by default all.

    Returns
    -------
    Dataset
        For each cell: `slope` with its interval `slope_low` to `slope_high`, `p_value`, `z`,
        `tau`, `s`, `var_s`, `median_value`, `n_valid`, `seasonal`, `significant`, and a `status`
        that says why a cell has no p-value. It is lazy if the data is.
        Several variables lie along `variable`.

    References
    ----------
    Sen (1968), Journal of the American Statistical Association 63; Mueller and Watson (2008),
    Econometrica 76, 979-1016; Elliott, Mueller and Watson (2015), Econometrica 83, 771-811;
    Benjamini and Hochberg (1995), Journal of the Royal Statistical Society B 57, 289-300.

    Examples
    --------
    >>> import gridrought as gd, numpy as np, pandas as pd, xarray as xr
    >>> time = pd.date_range("1981", periods=480, freq="MS")
    >>> noise = np.random.default_rng(0).normal(size=480)
    >>> result = gd.trend(xr.DataArray(noise - np.arange(480) / 240, {"time": time}))
    >>> round(float(result.slope), 1), bool(result.significant)
    (-0.5, True)
    """
    choose("method", method, METHODS)
    alpha = check_alpha(alpha)
    rate = alpha if false_discovery is None else false_discovery
    check_number("false_discovery", rate, 0, 1)
    if max_lag is not None and method not in ("hamed_rao", "yue_wang"):
        raise OptionError(f"max_lag={max_lag!r} belongs to 'hamed_rao' and 'yue_wang'. Drop it.")
    record = read_series(data)
    steps = record.steps
    lag = len(steps) if max_lag is None else check_count("max_lag", max_lag, 1)
    fewest = fewest_values(record, method)
    season, per_decade = steps.season.astype(np.intp), 10 * steps_per_year(steps)
    test = _Test(record.cleaner, season, method, steps.per_year, lag, fewest, alpha, per_decade)
    outputs = _outputs(record, alpha)
    record.reserve([*outputs, "significant"])
    result = map_cells(test, {"data": record.data}, outputs, core=[record.dim])
    result["significant"] = significant(result["p_value"], rate).variable
    attrs: dict[str, Any] = {"method": method, "alpha": alpha, "false_discovery": rate}
    attrs |= {} if max_lag is None else {"max_lag": max_lag}
    attrs |= _dry_side(record.data)
    attrs["references"] = f"{METHODS[method]}; Sen (1968)"
    return with_provenance(result, record_attrs(record) | attrs, record.data)
