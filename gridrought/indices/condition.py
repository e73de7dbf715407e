"""Condition indices, from 0 (the driest of the calibration years) to 1, and percent of normal."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.indices.definition import Index, parameter
from gridrought.indices.fitting import Timing, compute_index
from gridrought.indices.seasons import Sample
from gridrought.indices.standardized import DEMAND, RAIN, SOIL
from gridrought.kernels import ranges, tiles
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale
from gridrought.records.periods import PeriodLike

HEAT = ("lst", "tas", "tasmax")
_READY_MADE = ("pci", "tci", "smci", "vci")  # inputs that are condition indices already
_DRY_WHEN_HIGH = HEAT + DEMAND


@dataclass(frozen=True)
class Condition(Index):
    """Each input is placed between its extremes for the cell and season."""

    scheme = "vhi"
    reference = "Kogan (1995)"

    def needs_calibration(self, variables: list[str]) -> bool:
        return bool(self.parameters(variables, 1))

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        return {
            f"{name}_{end}": parameter(f"{word} {name}")
            for name in variables
            if name not in _READY_MADE
            for end, word in (("min", "Lowest"), ("max", "Highest"))
        }

    def fit(self, sample: Sample) -> Tiles:
        fitted: Tiles = {"status": np.zeros(sample.values[:, 0].shape, np.int8)}
        for name, values in sample.windows.items():
            if name not in _READY_MADE:
                low, high = np.empty((2, *fitted["status"].shape))
                ranges.extremes(values, sample.first, sample.last, low, high)
                status = np.maximum(fitted["status"], sample.screen(values, -np.inf)[0])
                fitted |= {f"{name}_min": low, f"{name}_max": high, "status": status}
        return fitted

    def conditions(
        self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike
    ) -> list[np.ndarray]:
        """The condition index of each input."""
        results = []
        for name, values in sample.windows.items():
            if name in _READY_MADE:
                low, high = (np.full(values[:, 0].shape, end) for end in (0.0, 1.0))
            else:
                low, high = parameters[f"{name}_min"], parameters[f"{name}_max"]
            dry, wet = (high, low) if name in _DRY_WHEN_HIGH else (low, high)
            results.append(tiles.empty(values.shape, dtype))
            ranges.rescale(values, dry, wet, results[-1])
        return results

    def transform(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        return self.conditions(sample, parameters, dtype)[0]


class PCI(Condition):
    name, long_name, inputs = "pci", "Precipitation Condition Index", (RAIN,)


class TCI(Condition):
    name, long_name, inputs = "tci", "Temperature Condition Index", (HEAT,)


class PETCI(Condition):
    name, long_name, inputs = "petci", "Potential Evapotranspiration Condition Index", (DEMAND,)


class SMCI(Condition):
    name, long_name, inputs = "smci", "Soil Moisture Condition Index", (SOIL,)


class VCI(Condition):
    name, long_name, inputs = "vci", "Vegetation Condition Index", (("ndvi", "vci"),)


@dataclass(frozen=True)
class PNP(Index):
    name, long_name, inputs = "pnp", "Percent of normal precipitation", (RAIN,)
    reference = "WMO and GWP (2016), Handbook of Drought Indicators and Indices"
    scheme, units = None, "%"

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        return {"normal": parameter("Mean total")}

    def fit(self, sample: Sample) -> Tiles:
        normal, _, status = sample.moments()
        return {"normal": normal, "status": status}

    def transform(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        out = tiles.empty(sample.values.shape, dtype)
        return np.multiply(sample.values, 100 / parameters["normal"][:, None], out=out)


@public("data")
def pci(
    data: Data,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Precipitation Condition Index.

    Parameters
    ----------
    data : DataArray or Dataset
        Precipitation; or a Dataset that holds `pr`.

    Returns
    -------
    DataArray
        (x - min) / (max - min) of the cell and calendar month in the calibration period, held
        within 0 (dry) to 1. It has the dimensions of the input, and is lazy if that is.

    References
    ----------
    Kogan (1995), Advances in Space Research 15(11), 91-100.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.pci(gd.sample(), scale=3).name
    'pci'
    """
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(PCI(), data, timing=timing, dtype=dtype)


@public("data")
def smci(
    data: Data,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Soil Moisture Condition Index.

    Parameters
    ----------
    data : DataArray or Dataset
        Soil moisture; or a Dataset that holds `sm` or `sm_storage`.

    Returns
    -------
    DataArray
        (x - min) / (max - min) of the cell and calendar month in the calibration period, held
        within 0 (dry) to 1. It has the dimensions of the input, and is lazy if that is.

    References
    ----------
    Kogan (1995), Advances in Space Research 15(11), 91-100.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.smci(gd.sample(), scale=3).name
    'smci'
    """
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(SMCI(), data, timing=timing, dtype=dtype)


@public("data")
def vci(
    data: Data,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Vegetation Condition Index.

    Parameters
    ----------
    data : DataArray or Dataset
        A vegetation index; or a Dataset that holds `ndvi`.

    Returns
    -------
    DataArray
        (x - min) / (max - min) of the cell and calendar month in the calibration period, held
        within 0 (dry) to 1. It has the dimensions of the input, and is lazy if that is.

    References
    ----------
    Kogan (1995), Advances in Space Research 15(11), 91-100.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.vci(gd.sample(), scale=3).name
    'vci'
    """
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(VCI(), data, timing=timing, dtype=dtype)


@public("data")
def tci(
    data: Data,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Temperature Condition Index.

    Parameters
    ----------
    data : DataArray or Dataset
        Temperature; or a Dataset that holds `lst`, `tas` or `tasmax`.

    Returns
    -------
    DataArray
        (max - x) / (max - min) of the cell and calendar month in the calibration period, held
        within 0 (dry) to 1. It has the dimensions of the input, and is lazy if that is.

    References
    ----------
    Kogan (1995), Advances in Space Research 15(11), 91-100.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.tci(gd.sample(), scale=3).name
    'tci'
    """
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(TCI(), data, timing=timing, dtype=dtype)


@public("data")
def petci(
    data: Data,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Potential Evapotranspiration Condition Index.

    Parameters
    ----------
    data : DataArray or Dataset
        Potential evapotranspiration; or a Dataset that holds `pet`.

    Returns
    -------
    DataArray
        (max - x) / (max - min) of the cell and calendar month in the calibration period, held
        within 0 (dry) to 1. It has the dimensions of the input, and is lazy if that is.

    References
    ----------
    Kogan (1995), Advances in Space Research 15(11), 91-100.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.petci(gd.sample(), scale=3).name
    'petci'
    """
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(PETCI(), data, timing=timing, dtype=dtype)


@public("data")
def pnp(
    data: Data,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Percent of Normal Precipitation.

    Parameters
    ----------
    data : DataArray or Dataset
        Precipitation; or a Dataset that holds `pr`.

    Returns
    -------
    DataArray
        100 x / mean of the cell and calendar month in the calibration period. It has the dimensions
        of the input, and is lazy if that is.

    References
    ----------
    WMO and GWP (2016), Handbook of Drought Indicators and Indices.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.pnp(gd.sample(), scale=3).name
    'pnp'
    """
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(PNP(), data, timing=timing, dtype=dtype)
