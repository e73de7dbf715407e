"""The Effective Drought Index: rain that counts for less as it ages."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.errors import choose
from gridrought.indices.definition import Index, parameter
from gridrought.indices.fitting import Timing, compute_index
from gridrought.indices.seasons import Sample, Seasons
from gridrought.indices.standardized import RAIN
from gridrought.kernels import ranges, tiles
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale
from gridrought.records.periods import PeriodLike
from gridrought.records.steps import STEPS_PER_YEAR


@dataclass(frozen=True)
class Anomaly(Index):
    """The distance from the mean of the cell and season, in standard deviations."""

    name = "anomaly"

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        return {"mu": parameter("Mean"), "sigma": parameter("Standard deviation")}

    def fit(self, sample: Sample) -> Tiles:
        mu, sigma, status = sample.moments()
        return {"mu": mu, "sigma": sigma, "status": status}

    def transform(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        out = tiles.empty(sample.values.shape, dtype)
        ranges.anomalies(sample.values, parameters["mu"], parameters["sigma"], out)
        return out


@dataclass(frozen=True)
class EDI(Anomaly):
    name, long_name = "edi", "Effective Drought Index"
    reference = "Byun and Wilhite (1999)"
    inputs = (RAIN,)
    trace = 0.0  # every drop counts, and a dry day is no special case

    def scale_and_freq(self, scale: Scale | None, freq: str | None) -> tuple[Scale, str]:
        freq = choose("freq", freq or "day", STEPS_PER_YEAR)
        return min(STEPS_PER_YEAR[freq], 365) if scale is None else scale, freq

    def windows(
        self, seasons: Seasons, series: Tiles, scale: int, totals: Collection[str]
    ) -> Tiles:
        # The sum of the means of the last 1, 2, ..., `scale` steps, as weights from the oldest on.
        weights = np.cumsum(1 / np.arange(scale, 0, -1))
        return {"pr": seasons.weighted_windows(series["pr"], weights)}


@public("pr")
def edi(
    pr: Data,
    *,
    scale: Scale | None = None,
    calibration: PeriodLike | None = None,
    freq: str = "day",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Effective Drought Index of daily rain.

    Effective precipitation is the sum, for each n up to `scale`, of the mean rain of the last n
    days. The index is its distance from the mean of the calendar day, in standard deviations.

    Parameters
    ----------
    pr : DataArray or Dataset
        Precipitation in any common units; or a Dataset that holds `pr`.
    scale : int or list of int, optional
        The steps for which rain is remembered. By default a year of them.

    Returns
    -------
    DataArray
        Negative when dry, and not clipped. It has the dimensions of the input, and is lazy if that
        is.

    References
    ----------
    Byun and Wilhite (1999), Journal of Climate 12, 2747-2756.

    Examples
    --------
    >>> import gridrought as gd
    >>> round(float(gd.edi(gd.sample().pr, freq="month").std()), 2)
    1.0
    """
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(EDI(), pr, timing=timing, dtype=dtype)
