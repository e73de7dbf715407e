"""The classes of the European Drought Observatory's Combined Drought Indicator, version 4."""

from typing import Any

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.simd import load, single, store, where

_NONE, _WATCH, _WARNING, _ALERT, _RECOVERY, _SOIL_RECOVERY, _VEGETATION_RECOVERY = map(
    float, range(7)
)


@inline
def _next_class(
    spi1: Any, spi3: Any, soil: Any, plants: Any, before: Any, held: Any, most_holds: float
) -> Any:
    """The class, and how often it has now been held. Later rules here override earlier ones."""
    lacks_rain = (spi1 <= -2) | (spi3 <= -1)
    was_normal = (before == _NONE) | (before == _RECOVERY)
    was_warning = (before == _WARNING) | (before == _SOIL_RECOVERY)
    was_alert = (before == _ALERT) | (before == _VEGETATION_RECOVERY)
    holds_soil = was_warning & (soil <= 0) & (soil > -1) & (held < most_holds) & ~(plants <= -1)
    holds_plants = was_alert & (plants <= 0) & (plants > -1) & (held < most_holds)

    now = where(lacks_rain, _WATCH, where(was_normal, single(_NONE), _RECOVERY))
    now = where(holds_soil, where(soil <= -0.5, single(_WARNING), _SOIL_RECOVERY), now)
    is_wet_again = was_normal & (spi3 > 0) & (spi1 > 0.5)
    now = where(soil <= -1, where(is_wet_again, single(_NONE), _WARNING), now)
    now = where(holds_plants, where(plants <= -0.5, single(_ALERT), _VEGETATION_RECOVERY), now)
    has_other_cause = was_normal & ~lacks_rain & ~(soil <= -1)
    now = where(plants <= -1, where(has_other_cause, single(_NONE), _ALERT), now)
    return now, where(holds_soil | holds_plants, held + 1, 0)


@kernel
def combine(
    signals: np.ndarray, is_known: np.ndarray, most_holds: float, state: np.ndarray, out: np.ndarray
) -> None:
    """Classes from float32 `signals`, (4, tiles, rows, LANES): SPI-1, SPI-3, soil and vegetation.

    `state` is (2, tiles, LANES): the class before the first row, and how often it was held. A
    missing signal triggers nothing. A row that is not `is_known` has no class and changes no state.
    """
    for tile in range(len(out)):
        before, held = load(state, 0, tile), load(state, 1, tile)
        for row in range(out.shape[1]):
            spi1, spi3 = load(signals, 0, tile, row), load(signals, 1, tile, row)
            soil, plants = load(signals, 2, tile, row), load(signals, 3, tile, row)
            now, holds = _next_class(spi1, spi3, soil, plants, before, held, most_holds)
            has_class = load(is_known, tile, row) != 0
            before, held = where(has_class, now, before), where(has_class, holds, held)
            store(where(has_class, now, np.nan), out, tile, row)
