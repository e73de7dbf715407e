"""Whether an index is as normal as it claims: Kolmogorov-Smirnov and Shapiro-Wilk in each cell."""

import functools
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.polynomial.polynomial import polyval

from gridrought.analysis.results import described, record_attrs, with_provenance
from gridrought.analysis.series import read_series
from gridrought.cube.bridge import Tiles, map_cells
from gridrought.indices.seasons import Seasons
from gridrought.kernels import tiles
from gridrought.records.cleaning import Cleaner
from gridrought.records.inputs import Data, public
from gridrought.records.options import check_alpha

FEWEST_VALUES = 8
# Royston (1992), Statistics and Computing 2, 117-119. Polynomials, constant term first.
_OUTER_WEIGHTS = (
    (0, 0.221157, -0.147981, -2.071190, 4.434685, -2.706056),
    (0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633),
)
_SMALL_BOUND = (-2.273, 0.459)
_SMALL_MEAN = (0.5440, -0.39978, 0.025054, -0.0006714)
_SMALL_LOG_SPREAD = (1.3822, -0.77857, 0.062767, -0.0020322)
_MEAN, _LOG_SPREAD = (-1.5861, -0.31082, -0.083751, 0.0038915), (-0.4803, -0.082676, 0.0030302)


@functools.lru_cache(maxsize=256)
def _shapiro_weights(n: int) -> np.ndarray:
    from scipy.special import ndtri

    scores = ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    outer = scores[:-3:-1] / np.linalg.norm(scores) + [polyval(n**-0.5, c) for c in _OUTER_WEIGHTS]
    weights = scores * np.sqrt((1 - 2 * outer @ outer) / (scores[2:-2] @ scores[2:-2]))
    weights[:2], weights[:-3:-1] = -outer, outer
    return weights


def _shapiro_wilk(ordered: np.ndarray) -> Tiles:
    from scipy.special import ndtr

    n = ordered.shape[1]
    centred = ordered - ordered.mean(axis=1, keepdims=True)
    statistic = np.vecdot(centred, _shapiro_weights(n)) ** 2 / np.vecdot(centred, centred)
    shortfall = np.log(np.maximum(1 - statistic, 1e-300))
    if n < 12:
        shortfall = -np.log(np.maximum(polyval(n, _SMALL_BOUND) - shortfall, 1e-300))
        z = (shortfall - polyval(n, _SMALL_MEAN)) / np.exp(polyval(n, _SMALL_LOG_SPREAD))
    else:
        z = (shortfall - polyval(np.log(n), _MEAN)) / np.exp(polyval(np.log(n), _LOG_SPREAD))
    return {"shapiro_statistic": statistic, "shapiro_p_value": ndtr(-z)}


def _kolmogorov_smirnov(ordered: np.ndarray) -> Tiles:
    from scipy.special import kolmogorov, ndtr

    n = ordered.shape[1]
    statistic = np.abs(ndtr(ordered) - (np.arange(n) + 0.5) / n).max(axis=1) + 0.5 / n
    x = np.sqrt(n) * statistic
    corrected = x + 1 / (6 * np.sqrt(n)) + (x - 1) / (4 * n)  # Vrbik (2018), for small samples
    return {"ks_statistic": statistic, "ks_p_value": kolmogorov(corrected)}


def _test(samples: np.ndarray, with_ks: bool = True) -> Tiles:
    """Along the last axis, which is sorted in place. Samples of one size go together."""
    samples.sort(axis=-1)
    flat = samples.reshape(-1, samples.shape[-1])
    sizes = flat.shape[1] - np.count_nonzero(np.isnan(flat), axis=1)
    varies = flat[:, 0] < flat[np.arange(len(flat)), sizes - 1]
    names = ("ks_statistic", "ks_p_value", "shapiro_statistic", "shapiro_p_value")
    found = {name: np.full(len(flat), np.nan) for name in names}
    for size in np.unique(sizes[varies & (sizes >= FEWEST_VALUES)]):
        rows = np.flatnonzero(varies & (sizes == size))
        ordered = flat[rows, :size]
        results = _shapiro_wilk(ordered) | (_kolmogorov_smirnov(ordered) if with_ks else {})
        for name, values in results.items():
            found[name][rows] = values
    return {k: v.reshape(samples.shape[:-1]) for k, v in (found | {"n_valid": sizes}).items()}


@dataclass(frozen=True)
class _Tests:
    """`clean` gives a table of seasons by years."""

    clean: Cleaner
    seasons: int
    by_season: bool
    alpha: float

    def __call__(self, raw: Tiles) -> Tiles:
        series = tiles.to_series(self.clean(raw["index"]))
        found = _test(series.reshape(len(series), self.seasons, -1), with_ks=self.by_season)
        p_values = found["shapiro_p_value"]
        tested = np.count_nonzero(~np.isnan(p_values), axis=1)
        p_value = np.minimum(np.fmin.reduce(p_values, axis=1) * tested, 1)
        verdict = {"p_value": p_value, "normal": np.where(tested, p_value >= self.alpha, np.nan)}
        found = (found if self.by_season else _test(series)) | verdict
        return {name: tiles.from_series(values) for name, values in found.items()}


@public("index", each_along="variable")
def normality(index: Data, *, alpha: float = 0.05, by_season: bool = False) -> xr.Dataset:
    """Test in each cell whether an index is normal.

    Parameters
    ----------
    index : DataArray or Dataset
        An index, or any other variable.
    alpha : float
        The level of the verdict `normal`.
    by_season : bool
        Give every test by calendar month, or by whatever step the data has.

    Returns
    -------
    Dataset
        For each cell: `ks_statistic` and `ks_p_value` compare the series with the standard normal;
        `shapiro_statistic` and `shapiro_p_value` judge its shape alone. Those p-values take the
        steps to be independent. `p_value` and `normal` (1 or 0) do not: they come from Shapiro-Wilk
        on each calendar month, with Bonferroni's correction. It is lazy if the index is.

    References
    ----------
    Shapiro and Wilk (1965); Royston (1992), Statistics and Computing 2, 117-119; Vrbik (2018).

    Examples
    --------
    >>> import gridrought as gd, numpy as np, pandas as pd, xarray as xr
    >>> time = pd.date_range("1981", periods=480, freq="MS")
    >>> index = xr.DataArray(np.random.default_rng(0).normal(size=480), {"time": time})
    >>> float(gd.normality(index).normal), float(gd.normality(np.exp(index)).normal)
    (1.0, 0.0)
    """
    record = read_series(index)
    seasons = Seasons(record.steps)
    source = np.full(seasons.count * len(seasons.years), -1)
    source[seasons.slot] = record.cleaner.source
    by_year = record.cleaner.rows(np.maximum(source, 0), source)
    tests = _Tests(by_year, seasons.count, by_season, check_alpha(alpha))
    dims = {seasons.dim: seasons.count} if by_season else {}
    caveat = "p-value, for independent values"
    outputs = {
        "ks_statistic": described("Kolmogorov-Smirnov distance from N(0, 1)", dims=dims),
        "ks_p_value": described(f"Kolmogorov-Smirnov {caveat}", dims=dims),
        "shapiro_statistic": described("Shapiro-Wilk W", dims=dims),
        "shapiro_p_value": described(f"Shapiro-Wilk {caveat}", dims=dims),
        "n_valid": described("Steps that have a value", dims=dims, dtype="int32", fill=0),
        "p_value": described("Shapiro-Wilk p-value of the least normal season, after Bonferroni"),
        "normal": described(f"1 unless p_value is below {alpha:g}"),
    }
    record.reserve([*dims, *outputs])
    result = map_cells(tests, {"index": record.data}, outputs, core=[record.dim])
    if by_season:
        result.coords[seasons.dim] = np.arange(1, seasons.count + 1, dtype=np.int32)
    return with_provenance(result, record_attrs(record) | {"alpha": alpha}, record.data)
