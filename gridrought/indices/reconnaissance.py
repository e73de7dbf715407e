"""The Reconnaissance Drought Index: rain over PET."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.tally import count
from gridrought.errors import choose
from gridrought.indices.condition import PNP
from gridrought.indices.definition import parameter
from gridrought.indices.fitting import Timing, compute_index
from gridrought.indices.seasons import Sample, Seasons
from gridrought.indices.standardized import RAIN
from gridrought.indices.standardizing import CLIP, Standardized
from gridrought.kernels.screening import count_above
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale
from gridrought.records.periods import PeriodLike
from gridrought.records.record import TRACE


@dataclass(frozen=True)
class RDI(Standardized):
    name, long_name = "rdi", "Reconnaissance Drought Index"
    reference = "Tsakiris and Vangelis (2005)"
    inputs = (RAIN, ("pet",))
    scale_free = False
    transform_options = ("clip", "zeros")
    distribution: Any = "lognormal"
    zeros: str = "center"
    trace: float = TRACE
    normalized: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        choose("normalized", self.normalized, [False, True])

    @property
    def has_distribution(self) -> bool:
        return not self.normalized

    @property
    def attrs(self) -> dict[str, Any]:
        if not self.normalized:
            return super().attrs
        unused = ("scheme", "clip", "distribution", "method", "zeros")
        attrs = {name: value for name, value in super().attrs.items() if name not in unused}
        return attrs | {"long_name": f"Normalized {self.long_name}"}

    def windows(
        self, seasons: Seasons, series: Tiles, scale: int, totals: Collection[str]
    ) -> Tiles:
        rain, demand = super().windows(seasons, series, scale, totals).values()
        is_undefined = demand <= 0
        count(
            np.count_nonzero(is_undefined),
            "RDI is undefined, and missing, in windows without any PET: {n}. A longer scale helps.",
        )
        demand[is_undefined] = np.nan
        return {"pr": np.divide(rain, demand, out=rain)}

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        if self.normalized:
            return {"normal": parameter("Mean ratio")}
        return super().parameters(variables, years)

    def fit(self, sample: Sample) -> Tiles:
        if self.normalized:
            return PNP().fit(sample)
        fitted = super().fit(sample)
        if self.distribution == "lognormal":  # the index is defined by the sample's deviation
            wet = count_above(sample.values, sample.first, sample.last, 0.0)
            fitted["sigma"] *= np.sqrt(wet / np.maximum(wet - 1, 1))
        return fitted

    def transform(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        if self.normalized:
            return (sample.values / parameters["normal"][:, None] - 1).astype(dtype)
        return super().transform(sample, parameters, dtype)


@public("pr", "pet")
def rdi(
    pr: Data,
    pet: Data | None = None,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    distribution: str | Sequence[str] = "lognormal",
    method: str | None = None,
    normalized: bool = False,
    zeros: str = "center",
    trace: float = TRACE,
    clip: float | None = CLIP,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The Reconnaissance Drought Index: that of a window's rain divided by its PET.

    Parameters
    ----------
    pr : DataArray or Dataset
        Precipitation, with units; or a Dataset that holds `pr` and `pet`.
    pet : DataArray, optional
        Potential evapotranspiration, with units.
    normalized : bool
        Give the ratio over its mean, less 1, in place of the standardized index.

    Returns
    -------
    DataArray
        A standard normal score, negative when dry, and missing where a window has no PET. It has
        the dimensions of the input, and is lazy if that is.

    References
    ----------
    Tsakiris and Vangelis (2005), European Water 9/10, 3-11.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.rdi(gd.sample(), scale=12).attrs["distribution"]
    'lognormal'
    """
    index = RDI(clip, distribution, method, zeros, trace, normalized)
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(index, pr, pet, timing=timing, dtype=dtype)
