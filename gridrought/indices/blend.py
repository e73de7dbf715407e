"""A weighted blend of the percentiles of several indices, ranked again against its own history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.errors import InputError, OptionError, advice, choose, listed
from gridrought.indices.fitting import Timing, compute_index
from gridrought.indices.seasons import Sample
from gridrought.indices.standardizing import CLIP, NormalScore, calibration_sample, empirical_tails
from gridrought.records.inputs import Data, as_xarray, one_variable, public, variables_over_time
from gridrought.records.options import check_number
from gridrought.records.periods import PeriodLike
from gridrought.records.record import Record
from gridrought.records.signs import may_be_negated
from gridrought.records.timeaxis import read_time


def _high_when_dry(indices: Mapping[str, xr.DataArray]) -> list[str]:
    high = [name for name, index in indices.items() if index.attrs.get("scheme") == "eddi"]
    if unsure := [name for name in high if may_be_negated(indices[name])]:
        raise OptionError(
            f"{listed(unsure)} was high when dry, but has been through arithmetic or a mask, "
            f"which may have negated it. Pass {advice(dry_high=high)} if high is still dry, or "
            "else list only the indices in which it is."
        )
    return high


@dataclass(frozen=True)
class BLEND(NormalScore):
    """`weights` are by the name of each input, and add up to 1.

    The inputs in `dry_high` are reversed. None leaves that to their attributes.
    """

    name, long_name, scheme = "blend", "Blend of drought indices", "usdm"
    reference = "Svoboda et al. (2002)"
    inputs = ()
    takes_any_values = True
    weights: Mapping[str, float] = field(default_factory=dict)
    dry_high: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        shares = {n: check_number(f"weights[{n!r}]", w, 0) for n, w in dict(self.weights).items()}
        if len(shares) < 2 or not sum(shares.values()):
            raise OptionError(
                f"weights={self.weights!r} is not allowed. Give two indices or more, by name, and "
                "a weight above 0 to one at least."
            )
        if self.name in shares:  # whose own history is stored under that name
            raise OptionError("An index of a blend cannot be called 'blend'. Rename it.")
        total = sum(shares.values())
        if abs(total - 1) > 1e-12:  # those that were saved must keep their last bit
            shares = {name: share / total for name, share in shares.items()}
        object.__setattr__(self, "weights", shares)
        if self.dry_high is not None:
            names = [self.dry_high] if isinstance(self.dry_high, str) else self.dry_high
            object.__setattr__(self, "dry_high", [choose("dry_high", n, shares) for n in names])

    def freq_of(self, arrays: Mapping[str, xr.DataArray]) -> str:
        steps = {name: read_time(array)[1].freq for name, array in arrays.items()}
        if len(set(steps.values())) > 1 or None in steps.values():
            raise InputError(f"The indices have the steps {steps}. Compute all with one freq.")
        return str(next(iter(steps.values())))

    def prepared(self, series: Record, calibration: tuple[int, int]) -> "BLEND":
        if self.dry_high is not None:
            return self
        return replace(self, dry_high=_high_when_dry(series.arrays))

    @property
    def attrs(self) -> dict[str, Any]:
        return super().attrs | {"dry_high": listed(self.dry_high or ()) or "none"}

    def select(self, *data: Any) -> dict[str, xr.DataArray]:
        given = data[0] if isinstance(data[0], dict) else as_xarray(data[0])
        if not isinstance(given, Mapping) or not self.weights.keys() <= given.keys():
            raise InputError(f"The blend needs {listed(self.weights)}. Pass them by those names.")
        arrays = {name: one_variable(given[name]) for name in self.weights}
        for name, array in arrays.items():
            if "scale" in array.dims or "flag_meanings" in array.attrs:
                raise InputError(
                    f"{name!r} holds classes, or several scales. Pass the index itself, and each "
                    "scale under a name of its own."
                )
        return {name: array.drop_vars("scale", errors="ignore") for name, array in arrays.items()}

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        return {f"{name}_sample": calibration_sample(years, name) for name in [*variables, "blend"]}

    def _mean_percentile(self, windows: Tiles, parameters: Tiles) -> np.ndarray:
        mean = np.zeros(next(iter(windows.values())).shape)
        for name, weight in self.weights.items():
            tails = empirical_tails(windows[name], parameters[f"{name}_sample"], np.float64)
            below = tails + (tails < 0)
            mean += weight * (1 - below if name in self.dry_high else below)
        return mean

    def fit(self, sample: Sample) -> Tiles:
        years = slice(sample.first, sample.last)
        known = {name: np.ascontiguousarray(x[:, years]) for name, x in sample.windows.items()}
        fitted = {f"{name}_sample": values.astype(np.float32) for name, values in known.items()}
        mean = self._mean_percentile(known, fitted)
        status = Sample({"": mean}, sample.seasons, 1, 0, mean.shape[1]).screen(mean, -np.inf)[0]
        return fitted | {"blend_sample": mean.astype(np.float32), "status": status}

    def transform(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        mean = self._mean_percentile(sample.windows, parameters)
        return self.score(mean, empirical_tails(mean, parameters["blend_sample"], dtype), None)


def blend_of(
    indices: Mapping[str, Data] | xr.Dataset,
    weights: Mapping[str, float] | None,
    dry_high: Sequence[str] | None,
    clip: float | None,
) -> tuple[BLEND, dict[str, xr.DataArray], str]:
    """The blend of `indices`, its inputs, and their step."""
    if not isinstance(indices, Mapping):
        raise InputError("Pass the indices by name, as in {'spi3': spi, 'ssi': ssi}.")
    names = variables_over_time(indices) if isinstance(indices, xr.Dataset) else list(indices)
    arrays = {str(name): one_variable(indices[name]) for name in names}  # type: ignore[index]
    weights = dict.fromkeys(arrays, 1.0) if weights is None else weights
    if set(weights) != set(arrays):
        raise OptionError(
            f"The weights are for {listed(weights)} and the indices are {listed(arrays)}. Give one "
            "weight to each."
        )
    blend = BLEND(clip, weights, dry_high)
    return blend, arrays, blend.freq_of(arrays)


@public("indices", several="indices")
def blend_indices(
    indices: Mapping[str, Data] | xr.Dataset,
    *,
    weights: Mapping[str, float] | None = None,
    dry_high: Sequence[str] | None = None,
    calibration: PeriodLike | None = None,
    clip: float | None = CLIP,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """A weighted blend of indices, made as the objective blends behind the US Drought Monitor are.

    Each index becomes its percentile for the cell and time of year. Their weighted mean is ranked
    again against its own history, since a mean of percentiles seldom reaches the extremes.

    Parameters
    ----------
    indices : dict or Dataset
        Two or more by name, on one grid and step.
    weights : dict, optional
        By the same names, in any proportion. By default equal.
    dry_high : list of str, optional
        The names of the indices that are high when dry. By default any EDDI.

    Returns
    -------
    DataArray
        The normal score of the blend's percentile, with the classes D0 to D4. It is missing where
        any index is. It has the dimensions of the first, and is lazy if any is.

    References
    ----------
    Svoboda et al. (2002), Bulletin of the American Meteorological Society 83, 1181-1190.

    Examples
    --------
    >>> import gridrought as gd
    >>> ds = gd.sample()
    >>> parts = {"spi3": gd.spi(ds, scale=3), "ssi": gd.ssi(ds)}
    >>> gd.blend_indices(parts, weights={"spi3": 2, "ssi": 1}).attrs["scheme"]
    'usdm'
    """
    index, arrays, freq = blend_of(indices, weights, dry_high, clip)
    return compute_index(index, arrays, timing=Timing(1, calibration, freq, 0), dtype=dtype)  # type: ignore[arg-type]
