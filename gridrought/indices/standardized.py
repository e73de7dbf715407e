"""SPI, SPEI, SSI, EDDI and MSDI."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.errors import OptionError
from gridrought.indices.fitting import Timing, compute_index
from gridrought.indices.seasons import Sample
from gridrought.indices.standardizing import (
    CLIP,
    GRINGORTEN,
    NormalScore,
    Standardized,
    calibration_sample,
)
from gridrought.kernels import ranks, tiles
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale
from gridrought.records.periods import PeriodLike
from gridrought.records.record import TRACE

RAIN, DEMAND, SOIL = ("pr",), ("pet", "pet_open_water"), ("sm", "sm_storage")


@dataclass(frozen=True)
class SPI(Standardized):
    name, long_name = "spi", "Standardized Precipitation Index"
    reference = "McKee, Doesken and Kleist (1993); zeros after Stagge et al. (2015)"
    inputs = (RAIN,)
    transform_options = ("clip", "zeros")
    distribution: Any = "gamma"
    zeros: str = "center"
    trace: float = TRACE


@dataclass(frozen=True)
class SPEI(Standardized):
    name, long_name = "spei", "Standardized Precipitation Evapotranspiration Index"
    reference = "Vicente-Serrano, Begueria and Lopez-Moreno (2010); Begueria et al. (2014)"
    inputs = (RAIN, ("pet",))
    scale_free = False
    distribution: Any = "glo"
    trace: float = TRACE

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.has_zeros:
            raise OptionError(
                f"distribution={self.distribution!r} has no negative values, and a water balance "
                "does. Use 'pe3' for a shifted gamma or 'gno' for a shifted lognormal."
            )

    def combine(self, series: Tiles) -> Tiles:
        return {"pr": np.subtract(series["pr"], series["pet"], out=series["pr"])}


@dataclass(frozen=True)
class SSI(Standardized):
    name, long_name = "ssi", "Standardized Soil moisture Index"
    reference = "Hao and AghaKouchak (2013); Farahmand and AghaKouchak (2015)"
    inputs = (SOIL,)
    takes_any_values = True


@dataclass(frozen=True)
class EDDI(Standardized):
    name, long_name = "eddi", "Evaporative Demand Drought Index (positive is dry)"
    reference = "Hobbins et al. (2016)"
    inputs = (DEMAND,)
    scheme = "eddi"
    plotting_offset = 1 / 3  # Tukey's


@dataclass(frozen=True)
class MSDI(NormalScore):
    name, long_name = "msdi", "Multivariate Standardized Drought Index"
    reference = "Hao and AghaKouchak (2014)"
    inputs = (RAIN, SOIL)
    scheme = "usdm"
    trace: float = TRACE

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        return {f"{name}_sample": calibration_sample(years, name) for name in variables}

    def fit(self, sample: Sample) -> Tiles:
        rain, soil = sample.windows.values()
        # A year that lacks either is NaN in both.
        paired = {name: x + 0 * (rain + soil) for name, x in sample.windows.items()}
        rain, soil = paired.values()
        status, zero_share = sample.screen(rain, 0.0)
        status = np.maximum(status, sample.screen(soil, -np.inf)[0])
        return {
            f"{name}_sample": values[:, sample.first : sample.last].astype(np.float32)
            for name, values in paired.items()
        } | {"status": self.judge(status, zero_share, zero_share[None])}

    def transform(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        known = (parameters[f"{n}_sample"].astype(np.float32, copy=False) for n in sample.windows)
        tails = tiles.empty(sample.values.shape, dtype)
        ranks.joint_tails(*sample.windows.values(), *known, GRINGORTEN, tails)
        return self.score(sample.values, tails, None)


@public("pr")
def spi(
    pr: Data,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    distribution: str | Sequence[str] = "gamma",
    method: str | None = None,
    zeros: str = "center",
    trace: float = TRACE,
    clip: float | None = CLIP,
    freq: str = "month",
    max_missing: int = 0,
    pool: str | None = None,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Standardized Precipitation Index.

    Parameters
    ----------
    pr : DataArray or Dataset
        Precipitation in any common units, hourly to monthly; or a Dataset that holds `pr`.

    Returns
    -------
    DataArray
        A standard normal score, negative when dry. It has the dimensions of the input, and is lazy
        if that is.

    References
    ----------
    McKee, Doesken and Kleist (1993), Eighth Conference on Applied Climatology, 179-184; Stagge et
    al. (2015), International Journal of Climatology 35, 4027-4040, for zeros.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.spi(gd.sample().pr, scale=[1, 3, 12], calibration=(1991, 2020)).dims
    ('time', 'scale', 'lat', 'lon')
    """
    timing = Timing(scale, calibration, freq, max_missing, pool)
    return compute_index(
        SPI(clip, distribution, method, zeros, trace), pr, timing=timing, dtype=dtype
    )


@public("pr", "pet")
def spei(
    pr: Data,
    pet: Data | None = None,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    distribution: str | Sequence[str] = "glo",
    method: str | None = None,
    trace: float = TRACE,
    clip: float | None = CLIP,
    freq: str = "month",
    max_missing: int = 0,
    pool: str | None = None,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Standardized Precipitation Evapotranspiration Index: that of `pr` less `pet`.

    Parameters
    ----------
    pr : DataArray or Dataset
        Precipitation, with units; or a Dataset that holds `pr` and `pet`.
    pet : DataArray, optional
        Potential evapotranspiration, with units. The two pair over the period that they share.
    distribution : str or list of str
        "glo", "pe3", "gev", "gno", "gpa", "normal" or "empirical". "best", or a list, chooses for
        each cell and calendar month by goodness of fit.
    method : str, optional
        Each of these distributions has one method of fitting, which is the default.

    Returns
    -------
    DataArray
        A standard normal score, negative when dry. It has the dimensions of the input, and is lazy
        if that is.

    References
    ----------
    Vicente-Serrano, Begueria and Lopez-Moreno (2010), Journal of Climate 23, 1696-1718; Begueria et
    al. (2014), International Journal of Climatology 34, 3001-3023.

    Examples
    --------
    >>> import gridrought as gd
    >>> ds = gd.sample()
    >>> gd.spei(ds.pr, ds.pet, scale=6).name
    'spei'
    """
    timing = Timing(scale, calibration, freq, max_missing, pool)
    return compute_index(
        SPEI(clip, distribution, method, trace), pr, pet, timing=timing, dtype=dtype
    )


@public("sm")
def ssi(
    sm: Data,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    distribution: str | Sequence[str] = "empirical",
    method: str | None = None,
    clip: float | None = CLIP,
    freq: str = "month",
    max_missing: int = 0,
    pool: str | None = None,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Standardized Soil moisture Index.

    Parameters
    ----------
    sm : DataArray or Dataset
        Soil moisture, volumetric or stored, or its anomalies, in any units; or a Dataset that holds
        `sm` or `sm_storage`.

    Returns
    -------
    DataArray
        A standard normal score, negative when dry. It has the dimensions of the input, and is lazy
        if that is.

    References
    ----------
    Hao and AghaKouchak (2013), Advances in Water Resources 57, 12-18; Farahmand and AghaKouchak
    (2015), Advances in Water Resources 76, 140-145.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.ssi(gd.sample().sm).attrs["distribution"]
    'empirical'
    """
    timing = Timing(scale, calibration, freq, max_missing, pool)
    return compute_index(SSI(clip, distribution, method), sm, timing=timing, dtype=dtype)


@public("pet")
def eddi(
    pet: Data,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    distribution: str | Sequence[str] = "empirical",
    method: str | None = None,
    clip: float | None = CLIP,
    freq: str = "month",
    max_missing: int = 0,
    pool: str | None = None,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Evaporative Demand Drought Index.

    Parameters
    ----------
    pet : DataArray or Dataset
        Potential evapotranspiration; or a Dataset that holds `pet` or `pet_open_water`.

    Returns
    -------
    DataArray
        A standard normal score, positive when dry. It has the dimensions of the input, and is lazy
        if that is.

    References
    ----------
    Hobbins et al. (2016), Journal of Hydrometeorology 17, 1745-1761.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.eddi(gd.sample().pet).attrs["scheme"]
    'eddi'
    """
    timing = Timing(scale, calibration, freq, max_missing, pool)
    return compute_index(EDDI(clip, distribution, method), pet, timing=timing, dtype=dtype)


@public("pr", "sm")
def msdi(
    pr: Data,
    sm: Data | None = None,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    trace: float = TRACE,
    clip: float | None = CLIP,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Multivariate Standardized Drought Index of precipitation and soil moisture.

    It is never above either one's own index, so its mean is negative.

    Parameters
    ----------
    pr : DataArray or Dataset
        Precipitation; or a Dataset that holds `pr` and `sm`.
    sm : DataArray, optional
        Soil moisture, volumetric or stored.

    Returns
    -------
    DataArray
        The normal score of the joint empirical probability. It has the dimensions of the input, and
        is lazy if that is.

    References
    ----------
    Hao and AghaKouchak (2014), Journal of Hydrometeorology 15, 89-101.

    Examples
    --------
    >>> import gridrought as gd
    >>> bool(gd.msdi(gd.sample(), scale=3).mean() < 0)
    True
    """
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(MSDI(clip, trace), pr, sm, timing=timing, dtype=dtype)
