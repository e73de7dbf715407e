"""The standardized index of any variable: flow, head, storage, snow, heat or a water balance."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.errors import choose
from gridrought.indices.fitting import Timing, compute_index
from gridrought.indices.seasons import Sample
from gridrought.indices.standardizing import CLIP, ZERO_SHARE, Standardized
from gridrought.records.inputs import Data, one_variable, public
from gridrought.records.options import Scale
from gridrought.records.periods import PeriodLike
from gridrought.records.record import Record


@dataclass(frozen=True)
class STANDARDIZE(Standardized):
    name, long_name = "standardize", "Standardized index"
    reference = "McKee, Doesken and Kleist (1993); Farahmand and AghaKouchak (2015)"
    inputs = ()
    takes_any_values = True
    dry: str = "low"
    variable: str = field(default="", init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        choose("dry", self.dry, ["low", "high"])

    def select(self, *data: Data | None) -> dict[str, xr.DataArray]:
        array = one_variable(next(item for item in data if item is not None))
        name = str(array.name or "value")
        # A parameter and an input cross the bridge side by side.
        is_taken = name in (*self.parameters([], 1), "status", "n_invalid", self.name)
        return {f"{name}_value" if is_taken else name: array}

    def prepared(self, series: Record, calibration: tuple[int, int]) -> "STANDARDIZE":
        index, data = replace(self), series.data
        object.__setattr__(index, "variable", str(data.attrs.get("long_name") or data.name or ""))
        return index

    @property
    def attrs(self) -> dict[str, Any]:
        label = f"Standardized index of {self.variable}" if self.variable else self.long_name
        if self.is_reversed:
            label += ", with its sign reversed"
        return super().attrs | {"long_name": label}

    @property
    def is_reversed(self) -> bool:
        return self.dry == "high"

    @property
    def _finds_zeros(self) -> bool:
        """Whether zeros are a mass of their own only where they are the lowest values."""
        return not (self.has_zeros or self.is_empirical)

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        own = {"zero_share": ZERO_SHARE} if self._finds_zeros else {}
        return super().parameters(variables, years) | own

    def fit(self, sample: Sample) -> Tiles:
        if not self._finds_zeros:
            return super().fit(sample)
        known = sample.values[:, sample.first : sample.last]
        zeros = (known == 0).sum(axis=1)
        runs_dry = (zeros > 1) & ~(known < 0).any(axis=1)
        with np.errstate(invalid="ignore"):
            share = {"zero_share": np.where(runs_dry, zeros / np.sum(~np.isnan(known), axis=1), 0)}
        if not runs_dry.any():
            return super().fit(sample) | share
        plain, flowing = super().fit(sample), self.fit_above(sample, 0.0)
        return {n: np.where(runs_dry, flowing[n], values) for n, values in plain.items()} | share

    def zero_mass(self, values: np.ndarray, parameters: Tiles) -> tuple[np.ndarray, Any]:
        if not self._finds_zeros:
            return super().zero_mass(values, parameters)
        share = parameters["zero_share"]
        if not (share > 0).any():
            return values, None
        return np.where((share > 0)[:, None], values, 1.0), share


@public("data", each_along="variable")
def standardize(
    data: Data,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    distribution: str | Sequence[str] = "empirical",
    method: str | None = None,
    dry: str = "low",
    clip: float | None = CLIP,
    freq: str = "month",
    max_missing: int = 0,
    pool: str | None = None,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The standardized index of any variable, such as streamflow, groundwater or a water balance.

    No value is impossible, and the units do not matter. Where the lowest values are zeros, as in a
    river that runs dry, they are a mass of their own, like the rainless months of SPI.

    Parameters
    ----------
    data : DataArray or Dataset
        The variable. Finer data is averaged to `freq`, or summed if it is a total.
    dry : str
        Whether "low" or "high" values mean drought. With "high", as for heat or the depth to
        groundwater, the sign is reversed.

    Returns
    -------
    DataArray
        A standard normal score that is negative when dry, with a `long_name` that names the
        variable. It has the dimensions of the input, and is lazy if that is.

    References
    ----------
    McKee, Doesken and Kleist (1993), Eighth Conference on Applied Climatology, 179-184; Farahmand
    and AghaKouchak (2015), Advances in Water Resources 76, 140-145.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.standardize(gd.sample().tas, scale=3, dry="high").attrs["long_name"]
    'Standardized index of Air temperature, with its sign reversed'
    """
    timing = Timing(scale, calibration, freq, max_missing, pool)
    index = STANDARDIZE(clip, distribution, method, dry)
    return compute_index(index, data, timing=timing, dtype=dtype)
