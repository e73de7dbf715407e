"""Lagged correlation between two indices, and the lag at which a drought arrives in the second."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from gridrought.analysis.results import described, record_attrs, with_provenance
from gridrought.analysis.series import OwnSteps, read_series
from gridrought.cube.bridge import Tiles, map_cells
from gridrought.errors import InputError, OptionError, choose
from gridrought.kernels import correlation
from gridrought.kernels.ordering import Groups, grouped
from gridrought.kernels.simd import LANES
from gridrought.records.arrays import missing_with
from gridrought.records.cleaning import Cleaner
from gridrought.records.inputs import Data, public
from gridrought.records.options import check_count
from gridrought.records.record import Record
from gridrought.records.steps import Steps, steps_of_years

Values = TypeVar("Values", np.ndarray, xr.DataArray)
FEWEST_PAIRS = 10
METHODS, SIGNS = ("pearson", "spearman"), ("both", "positive", "negative")


def _strength(r: Values, sign: str) -> Values:
    return abs(r) if sign == "both" else r if sign == "positive" else -r


@dataclass(frozen=True)
class _Correlate:
    """For tiles. The values of one of the `groups` lie `apart` steps from the next."""

    cleaners: tuple[Cleaner, ...]
    lags: np.ndarray
    groups: Groups
    apart: int
    by_rank: bool
    sign: str

    def _empty(self, count: int, lags: int) -> tuple[np.ndarray, np.ndarray]:
        shape = count, lags, len(self.groups[1]) - 1, LANES
        return np.empty(shape), np.empty(shape)

    def _autocorrelation(self, values: np.ndarray) -> np.ndarray:
        r, pairs = self._empty(len(values), 1)
        correlation.correlate(values, values, np.array([self.apart]), self.groups, r, pairs)
        return r[:, 0]

    def __call__(self, raw: Tiles) -> Tiles:
        from scipy.special import stdtr

        x, y = self.cleaners[0](raw["driver"]), self.cleaners[1](raw["response"])
        r, pairs = self._empty(len(x), len(self.lags))
        if self.by_rank:
            correlation.correlate_ranks(x, y, self.lags, self.groups, r, pairs)
        correlation.centre(x)
        correlation.centre(y)
        if not self.by_rank and r.shape[2] == 1:
            correlation.correlate_whole(x, y, self.lags, r, pairs)
        elif not self.by_rank:
            correlation.correlate(x, y, self.lags, self.groups, r, pairs)
        # A lag with few pairs would win by chance.
        r[pairs < np.maximum(pairs.max(axis=1, keepdims=True) / 2, FEWEST_PAIRS)] = np.nan
        best = np.fmax(_strength(r, self.sign), -2).argmax(axis=1, keepdims=True)
        strongest, n = (np.take_along_axis(values, best, 1)[:, 0] for values in (r, pairs))
        persistence = np.fmax(self._autocorrelation(x) * self._autocorrelation(y), 0)
        dof = np.maximum(n * (1 - persistence) / (1 + persistence) - 2, 1)
        t = _strength(strongest, self.sign) * np.sqrt(dof / np.maximum(1 - strongest**2, 1e-30))
        tries = len(self.lags) * (2 if self.sign == "both" else 1)
        return {
            "correlation": r,
            "best_lag": missing_with(self.lags[best[:, 0]], strongest),
            "best_correlation": strongest,
            "p_value": np.minimum(stdtr(dof, -t) * tries, 1),
            "n_pairs": n,
        }


def _shared_steps(driver: Record, response: Record, lags: tuple[int, int]) -> Steps:
    """The steps on which some lag pairs the two."""
    a, b = driver.steps, response.steps
    if (a.freq, a.per_year) != (b.freq, b.per_year):
        raise InputError(
            f"The driver has steps of a {a.freq} ({a.per_year} a year) and the response of a "
            f"{b.freq} ({b.per_year}). Compute both with the same freq."
        )
    first, last = max(a.key[0], b.key[0]), min(a.key[-1], b.key[-1])
    if last - first + 1 < FEWEST_PAIRS:
        raise InputError(
            f"The driver runs from {a.label(0)} to {a.label(-1)} and the response from "
            f"{b.label(0)} to {b.label(-1)}. They must share {FEWEST_PAIRS} {a.freq}s."
        )
    reach = int(last - first + 1) // 2
    check_count("min_lag", lags[0], -reach, reach)
    check_count("max_lag", lags[1], lags[0], reach)
    margin = max(map(abs, lags)) // a.per_year + 1
    years = max(int(first // a.per_year) - margin, 0), int(last // a.per_year) + margin
    steps = steps_of_years(a.freq, a.calendar, *years)
    return steps[(steps.key >= min(a.key[0], b.key[0])) & (steps.key <= max(a.key[-1], b.key[-1]))]


def _cell_dims(record: Record) -> list[Hashable]:
    return [dim for dim in record.data.dims if dim not in (record.dim, "scale")]


def _single_series_dims(record: Record) -> list[Hashable]:
    """The dimensions of a single series, which pairs with every cell whatever its label."""
    dims = _cell_dims(record)
    return dims if all(record.data.sizes[dim] == 1 for dim in dims) else []


def _paired(driver: Record, response: Record) -> dict[str, xr.DataArray]:
    """Both arrays, with every scale of one paired with every scale of the other."""
    x, y = driver.data, response.data
    if lone := _single_series_dims(driver):
        x = x.squeeze(lone, drop=True) if _cell_dims(response) else x
    elif _cell_dims(driver):
        y = y.squeeze(_single_series_dims(response), drop=True)
    if response.dim != driver.dim:
        y = y.drop_vars([driver.dim], errors="ignore").rename({response.dim: driver.dim})
    if "scale" in y.dims:
        y = y.rename(scale="response_scale")
        x = x.expand_dims(response_scale=y["response_scale"].values)
    if "scale" in x.dims and not set(_cell_dims(response)) & set(y.dims) <= set(x.dims):
        y = y.expand_dims(scale=x["scale"].values)  # the bridge broadcasts only one way
    return {"driver": x, "response": y}


def _strongest_scale(values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    best = scales[np.nan_to_num(values, nan=-2).argmax(axis=-1)]
    return np.where(np.isnan(values).all(axis=-1), np.nan, best).astype(np.float32)


def _best_scale(result: xr.Dataset, sign: str) -> xr.DataArray:
    strength = _strength(result["best_correlation"], sign)
    if strength.chunks:
        strength = strength.chunk(scale=-1)
    options: Any = {"dask": "parallelized", "output_dtypes": [np.float32]}
    scales = {"scales": result["scale"].values}
    best = xr.apply_ufunc(
        _strongest_scale, strength, input_core_dims=[["scale"]], kwargs=scales, **options
    )
    best.attrs = result["best_lag"].attrs | {"long_name": "Driver's scale that correlates best"}
    best.encoding = result["best_lag"].encoding
    return best


@public("driver", "response", each_along="variable")
def cross_correlation(
    driver: Data,
    response: Data,
    *,
    max_lag: int = 12,
    min_lag: int = 0,
    method: str = "pearson",
    sign: str = "both",
    by_month: bool = False,
) -> xr.Dataset:
    """Correlate `driver` with `response` some steps later, in each cell.

    Parameters
    ----------
    driver, response : DataArray or Dataset
        Indices or anomalies with the same step. They pair by date and may have gaps. A single
        series is set against every cell of the other.
    max_lag, min_lag : int
        The range of steps by which the response follows the driver.
    method : str
        "pearson", or "spearman" to correlate ranks.
    sign : str
        Whether the best lag is that of the strongest link of either sign ("both"), or of the most
        "positive" or "negative" one.
    by_month : bool
        Correlate each calendar month of the response apart, along a `month` dimension.

    Returns
    -------
    Dataset
        `correlation` by `lag` and cell, and `best_lag`, `best_correlation`, `n_pairs` and `p_value`
        for the strongest. The p-value allows for persistence and for the choice of lag and sign. If
        the driver has several scales, `best_scale` is the one that correlates best. It is lazy if
        an input is.

    References
    ----------
    Bretherton et al. (1999), Journal of Climate 12, 1990-2009, for the effective number of pairs.

    Examples
    --------
    >>> import gridrought as gd
    >>> spi = gd.spi(gd.sample().pr, scale=3)
    >>> float(gd.cross_correlation(spi, spi.shift(time=2)).best_lag.median())
    2.0
    """
    records = first, second = read_series(driver), read_series(response)
    steps = _shared_steps(first, second, (min_lag, max_lag))
    lags = np.arange(min_lag, max_lag + 1)
    by_rank, sign = choose("method", method, METHODS) == "spearman", choose("sign", sign, SIGNS)
    if by_month and steps.freq == "year":
        raise OptionError("by_month=True needs months or shorter steps, and these are years.")
    months = {"month": 12} if by_month else {}
    by_lag = {"lag": len(lags), **months}
    outputs = {
        "correlation": described("Correlation with the later response", dims=by_lag),
        "best_lag": described("Lag of the strongest correlation", steps.freq, dims=months),
        "best_correlation": described("Correlation at the best lag", dims=months),
        "p_value": described("P-value at the best lag, allowing for persistence", dims=months),
        "n_pairs": described("Pairs of values at the best lag", dims=months, dtype="int32", fill=0),
    }
    for record in records:
        record.reserve([*by_lag, "response_scale", *outputs])
    groups = grouped(steps.month - 1, 12) if by_month else grouped(np.zeros(len(steps), np.intp))
    apart = max(OwnSteps.of(record).stride for record in records)
    apart = 12 if by_month and steps.freq == "month" else apart
    cleaners = tuple(c for record in records for c in record.cleaners_on(steps).values())
    compute = _Correlate(cleaners, lags, groups, apart, by_rank, sign)
    result = map_cells(compute, _paired(first, second), outputs, core=[first.dim])
    if by_month:
        result.coords["month"] = np.arange(1, 13, dtype=np.int32)
    text = f"{steps.freq.capitalize()}s by which the response follows the driver"
    result.coords["lag"] = "lag", lags.astype(np.int32), {"long_name": text}
    if "scale" in result.dims:
        result["best_scale"] = _best_scale(result, sign).variable
    names = {
        "driver": record_attrs(first)["variable"],
        "response": record_attrs(second)["variable"],
    }
    attrs = names | {"freq": steps.freq, "method": method, "sign": sign}
    return with_provenance(result, attrs, first.data, second.data)
