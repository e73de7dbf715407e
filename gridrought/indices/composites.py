"""Indices that combine condition indices: VHI, SDCI, MIDI and IDMI."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.errors import OptionError
from gridrought.indices.condition import HEAT, Condition
from gridrought.indices.definition import parameter
from gridrought.indices.fitting import Timing, compute_index
from gridrought.indices.seasons import Sample
from gridrought.indices.standardized import RAIN, SOIL
from gridrought.kernels import components
from gridrought.kernels.simd import LANES
from gridrought.kernels.status import Status
from gridrought.kernels.tiles import to_series
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale
from gridrought.records.periods import MIN_YEARS, PeriodLike

# The variables that give each component, which may also be passed ready-made under its own name.
_SOURCES = {"pci": RAIN, "smci": SOIL, "tci": HEAT, "vci": ("ndvi",)}


def _inputs(*names: str) -> tuple[tuple[str, ...], ...]:
    return tuple((*_SOURCES[name], name) for name in names)


@dataclass(frozen=True)
class WeightedMean(Condition):
    weights: Mapping[str, float] | None = None
    usual_weights: ClassVar[dict[str, float]]
    transform_options = ("weights",)

    def __post_init__(self) -> None:
        given = self.usual_weights if self.weights is None else self.weights
        is_complete = isinstance(given, Mapping) and set(given) == set(self.usual_weights)
        shares = list(given.values()) if is_complete else []
        are_shares = all(isinstance(share, numbers.Real) and share >= 0 for share in shares)
        if not (are_shares and abs(sum(shares) - 1) < 1e-6):
            raise OptionError(
                f"weights={given!r} is not allowed. Give each component a share, adding up to 1, "
                f"as in {self.usual_weights}."
            )
        object.__setattr__(self, "weights", {n: float(given[n]) for n in self.usual_weights})

    def transform(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        parts = self.conditions(sample, parameters, dtype)
        for part, weight in zip(parts, dict(self.weights or {}).values(), strict=True):
            part *= weight
        total, *others = parts
        for part in others:
            total += part
        return np.clip(total, 0, 1, out=total)


class VHI(WeightedMean):
    name, long_name, reference = "vhi", "Vegetation Health Index", "Kogan (1995)"
    usual_weights: ClassVar = {"vci": 0.5, "tci": 0.5}
    inputs = _inputs(*usual_weights)


class SDCI(WeightedMean):
    name, long_name, scheme = "sdci", "Scaled Drought Condition Index", "sdci"
    reference = "Rhee, Im and Carbone (2010)"
    usual_weights: ClassVar = {"pci": 0.5, "tci": 0.25, "vci": 0.25}
    inputs = _inputs(*usual_weights)


class MIDI(WeightedMean):
    name, long_name, scheme = "midi", "Microwave Integrated Drought Index", "midi"
    reference = "Zhang and Jia (2013)"
    usual_weights: ClassVar = {"pci": 0.5, "smci": 0.3, "tci": 0.2}
    inputs = _inputs(*usual_weights)


def _first_component(sums: np.ndarray) -> np.ndarray:
    """Weights and offset of a leading component of variance 1, from each cell's cross products."""
    count = sums[:, -1, -1:]
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = sums[:, -1, :-1] / count
        covariance = sums[:, :-1, :-1] / count[..., None] - mean[:, :, None] * mean[:, None]
        spread = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        usable = (spread > 1e-6).all(axis=1, keepdims=True) & (count >= MIN_YEARS)
        correlation = covariance / spread[:, :, None] / spread[:, None]
        variances, vectors = np.linalg.eigh(np.where(usable[..., None], correlation, 1), "L")
        leading = vectors[..., -1] / np.sqrt(variances[:, -1:])
        weights = np.where(leading.sum(axis=1, keepdims=True) < 0, -leading, leading) / spread
        weights = np.where(usable, weights, np.nan)
    return np.column_stack([weights, -(weights * mean).sum(axis=1)])


class IDMI(Condition):
    name, long_name, scheme = "idmi", "Integrated Drought Monitoring Index", "idmi"
    reference = "Arun Kumar et al. (2021)"
    inputs = _inputs(*_SOURCES)
    _TERMS = (*(f"{name}_weight" for name in _SOURCES), "offset")

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        terms = dict.fromkeys(self._TERMS, parameter("Term of the first principal component"))
        return super().parameters(variables, years) | terms

    def fit(self, sample: Sample) -> Tiles:
        fitted, seasons = super().fit(sample), sample.seasons.count
        status = fitted["status"]
        parts = tuple(self.conditions(sample, fitted, np.float64))
        # One component for each cell, from all its seasons.
        sums = np.zeros((len(status) // seasons, len(parts) + 1, len(parts) + 1, LANES))
        components.cross_products(parts, status.astype(np.float64), sample.first, sample.last, sums)
        terms = _first_component(to_series(sums))
        for name, term in zip(self._TERMS, terms.T, strict=True):
            fitted[name] = np.repeat(term.reshape(-1, LANES), seasons, axis=0)
        status[(status == Status.OK) & np.isnan(fitted["offset"])] = Status.FIT_FAILED
        return fitted

    def transform(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        *weights, total = (parameters[name][:, None] for name in self._TERMS)
        parts = self.conditions(sample, parameters, np.float64)
        for part, weight in zip(parts, weights, strict=True):
            part *= weight
            total = np.add(part, total, out=part)
        return total.astype(dtype)


@public("data")
def vhi(
    *data: Data,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    weights: Mapping[str, float] | None = None,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Vegetation Health Index.

    Parameters
    ----------
    *data : DataArray or Dataset
        One Dataset, or an array for each of `ndvi` and `lst`, in that order. A finished condition
        index may stand in for its variable.
    weights : dict, optional
        Each component's share, by default {"vci": 0.5, "tci": 0.5}.

    Returns
    -------
    DataArray
        The weighted mean of the condition indices, from 0 (dry) to 1. It has the dimensions of the
        input, and is lazy if that is.

    References
    ----------
    Kogan (1995), Advances in Space Research 15(11), 91-100.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.vhi(gd.sample(), scale=3).name
    'vhi'
    """
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(VHI(weights), *data, timing=timing, dtype=dtype)


@public("data")
def sdci(
    *data: Data,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    weights: Mapping[str, float] | None = None,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Scaled Drought Condition Index.

    Parameters
    ----------
    *data : DataArray or Dataset
        One Dataset, or an array for each of `pr`, `lst` and `ndvi`, in that order. A finished
        condition index may stand in for its variable.
    weights : dict, optional
        Each component's share, by default {"pci": 0.5, "tci": 0.25, "vci": 0.25}.

    Returns
    -------
    DataArray
        The weighted mean of the condition indices, from 0 (dry) to 1. It has the dimensions of the
        input, and is lazy if that is.

    References
    ----------
    Rhee, Im and Carbone (2010), Remote Sensing of Environment 114, 2875-2887.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.sdci(gd.sample(), scale=3).name
    'sdci'
    """
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(SDCI(weights), *data, timing=timing, dtype=dtype)


@public("data")
def midi(
    *data: Data,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    weights: Mapping[str, float] | None = None,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Microwave Integrated Drought Index.

    Parameters
    ----------
    *data : DataArray or Dataset
        One Dataset, or an array for each of `pr`, `sm` and `lst`, in that order. A finished
        condition index may stand in for its variable.
    weights : dict, optional
        Each component's share, by default {"pci": 0.5, "smci": 0.3, "tci": 0.2}.

    Returns
    -------
    DataArray
        The weighted mean of the condition indices, from 0 (dry) to 1. It has the dimensions of the
        input, and is lazy if that is.

    References
    ----------
    Zhang and Jia (2013), Remote Sensing of Environment 134, 12-23.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.midi(gd.sample(), scale=3).name
    'midi'
    """
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(MIDI(weights), *data, timing=timing, dtype=dtype)


@public("data")
def idmi(
    *data: Data,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Integrated Drought Monitoring Index.

    Parameters
    ----------
    *data : DataArray or Dataset
        One Dataset, or an array for each of `pr`, `sm`, `lst` and `ndvi`, in that order. A finished
        condition index may stand in for its variable.

    Returns
    -------
    DataArray
        Each cell's first principal component of PCI, SMCI, TCI and VCI, with variance 1, negative
        when dry. It has the dimensions of the input, and is lazy if that is.

    References
    ----------
    Arun Kumar et al. (2021), Advances in Space Research 67, 298-315.

    Examples
    --------
    >>> import gridrought as gd
    >>> round(float(gd.idmi(gd.sample()).std()), 2)
    1.0
    """
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(IDMI(), *data, timing=timing, dtype=dtype)
