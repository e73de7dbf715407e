"""The European Drought Observatory's Combined Drought Indicator."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.tally import count
from gridrought.errors import OptionError, choose
from gridrought.indices.classes import read_scheme
from gridrought.indices.definition import Index
from gridrought.indices.effective import Anomaly
from gridrought.indices.fitting import Timing, compute_index
from gridrought.indices.pipeline import Pipeline, Recursive
from gridrought.indices.standardized import RAIN, SOIL, SPI
from gridrought.kernels import combined, tiles
from gridrought.kernels.simd import LANES
from gridrought.kernels.status import Status
from gridrought.records.flags import flag_attrs
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale
from gridrought.records.periods import PeriodLike

CLASSES = (
    "no_drought",
    "watch",
    "warning",
    "alert",
    "recovery",
    "temporary_soil_moisture_recovery",
    "temporary_vegetation_recovery",
)
_MOST_HOLDS = {"dekad": 4, "month": 1}  # steps in a row that a class is kept while its signal eases
# Each signal's index, the place of its input, and its window in months, or 0 for one step.
_SIGNALS: dict[str, tuple[Index, int, int]] = {
    "spi1": (SPI(), 0, 1),
    "spi3": (SPI(), 0, 3),
    "soil": (Anomaly(), 1, 0),
    "vegetation": (Anomaly(), 2, 0),
}


@dataclass(frozen=True)
class CDI(Recursive):
    name, long_name, scheme = "cdi", "Combined Drought Indicator", None
    reference = "Sepulcre-Canto et al. (2012); Cammalleri et al. (2021)"
    inputs = (RAIN, SOIL, ("ndvi", "fapar"))

    def any_values(self, variables: list[str]) -> list[str]:
        return variables[1:]

    def scale_and_freq(self, scale: Scale | None, freq: str | None) -> tuple[Scale, str]:
        scale, freq = super().scale_and_freq(scale, freq)
        if np.ndim(scale) or scale != 1:
            raise OptionError("The Combined Drought Indicator has no scale. Leave it out.")
        return scale, choose("For cdi, freq", freq, _MOST_HOLDS)

    def results(self, usual: Output) -> dict[str, Output]:
        flags = flag_attrs(self.long_name, CLASSES, dtype=usual.dtype)
        return {self.name: replace(usual, attrs={**usual.attrs, **flags, "class_scheme": "cdi"})}

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        return {
            f"{signal}_{name}": output
            for signal, (index, _, _) in _SIGNALS.items()
            for name, output in index.parameters(variables, years).items()
        }

    def run(self, pipeline: Pipeline, series: Tiles, given: Tiles) -> Tiles:
        seasons, names = pipeline.seasons, list(series)
        shape = (len(series["pr"]), len(seasons.steps), LANES)
        signals = tiles.empty((len(_SIGNALS), *shape), np.float32)
        fitted: Tiles = {}
        for out, (signal, (index, place, months)) in zip(signals, _SIGNALS.items(), strict=True):
            part, name = replace(pipeline, index=index), names[place]
            sample = part.sample({name: series[name]}, max(months * seasons.count // 12, 1))
            if given:
                own = {n: given[f"{signal}_{n}"] for n in index.parameters(names, 1)}
                parameters = part.at_scale(own, 0)
            else:
                parameters = part.fit(sample)
                fitted |= {
                    f"{signal}_{n}": v.reshape(shape[0], -1, LANES) for n, v in parameters.items()
                }
            scores = index.transform(sample, parameters, np.float32)
            out[:] = scores.reshape(shape[0], -1, LANES)[:, seasons.slot]
            if signal == "spi3":  # a season that is never wet has no SPI, but its rain is known
                is_known = ~np.isnan(sample.values.reshape(shape[0], -1, LANES)[:, seasons.slot])
        is_unknown = np.isnan(signals)
        is_known &= ~is_unknown.all(axis=0)
        count(
            np.count_nonzero(is_known & is_unknown.any(axis=0)),
            "Steps of the Combined Drought Indicator were classed without one of their signals, "
            "which then triggers nothing: {n} over all cells.",
        )
        classes, state = tiles.empty(shape, np.float32), np.zeros((2, shape[0], LANES), np.float32)
        holds = float(_MOST_HOLDS[seasons.steps.freq])
        combined.combine(
            signals, np.ascontiguousarray(is_known).view(np.uint8), holds, state, classes
        )
        if fitted:
            statuses = np.array([fitted[f"{signal}_status"] for signal in _SIGNALS])
            is_usable = (statuses <= Status.OFTEN_ZERO).any(axis=0)
            fitted["status"] = np.where(is_usable, Status.OK, statuses.max(axis=0))
        return fitted | {self.name: classes[:, pipeline.position]}


def as_index(classes: xr.DataArray) -> xr.DataArray:
    """The indicator on a scale for areas and events: -1 to -3 in drought, 1 to 3 in recovery."""
    names = [*CLASSES[3:0:-1], "normal", *CLASSES[4:]]
    levels = dict(zip(names, (-2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5), strict=True))
    attrs = {k: v for k, v in classes.attrs.items() if not k.startswith(("flag_", "class_"))}
    index = classes.copy(data=xr.where(classes > 3, classes - 3, -classes).data)
    index.attrs = attrs | {"scheme": read_scheme(levels).name}
    return index


@public("pr", "sm", "vegetation")
def cdi(
    pr: Data,
    sm: Data | None = None,
    vegetation: Data | None = None,
    *,
    calibration: PeriodLike | None = None,
    freq: str = "month",
    max_missing: int = 0,
) -> xr.DataArray:
    """The European Drought Observatory's Combined Drought Indicator, version 4.

    A shortage of rain (SPI-1 or SPI-3) is a watch, dry soil a warning, and stressed vegetation an
    alert. A step's class also depends on the one before it.

    Parameters
    ----------
    pr : DataArray or Dataset
        Precipitation; or a Dataset that holds `pr`, `sm`, and `ndvi` or `fapar`.
    sm : DataArray, optional
        Soil moisture or its anomalies, in any units.
    vegetation : DataArray, optional
        fAPAR or NDVI, or their anomalies.
    freq : str
        "month", or "dekad" as at the Observatory.

    Returns
    -------
    DataArray
        Classes as CF flags: 0 no drought, 1 watch, 2 warning, 3 alert, 4 recovery, 5 and 6
        temporary recovery of soil and of vegetation. It has the dimensions of the input, and is
        lazy if that is.

    References
    ----------
    Sepulcre-Canto et al. (2012), Natural Hazards and Earth System Sciences 12, 3519-3531;
    Cammalleri et al. (2021), Natural Hazards and Earth System Sciences 21, 481-495.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.cdi(gd.sample()).attrs["flag_meanings"].split()[:4]
    ['no_drought', 'watch', 'warning', 'alert']
    """
    timing = Timing(1, calibration, freq, max_missing)
    return compute_index(CDI(), pr, sm, vegetation, timing=timing, dtype="float32")
