"""The colours of drought classes, alike in figures, bulletins and files for GIS."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from gridrought.records.flags import flags_of

# ColorBrewer's BrBG (Cynthia Brewer), which stays readable in every common colour blindness.
_DRY = [bytes.fromhex(colour) for colour in ("dfc27d", "bf812d", "8c510a", "543005")]
_WET = [bytes.fromhex(colour) for colour in ("80cdc1", "35978f", "01665e", "003c30")]
NORMAL_COLOUR, MISSING_COLOUR = "#f7f5ee", "#c9ccd1"
NORMAL_BAR_COLOUR = "#d9d6cc"  # darker, to show on white


def class_colours(codes: Iterable[int]) -> list[str]:
    """For drought classes: ever darker brown below 0, and ever darker teal above.

    >>> class_colours([-1, 0, 1])
    ['#bf812d', '#f7f5ee', '#35978f']
    """
    codes = list(codes)
    colours = []
    for code in codes:
        ramp, last = (_DRY, min(codes)) if code < 0 else (_WET, max(codes))
        shade = (code / last - 1 / abs(last)) / (1 - 1 / abs(last)) if abs(last) > 1 else 1 / 3
        parts = (np.interp(3 * shade, range(4), channel) for channel in zip(*ramp, strict=True))
        colours.append("#" + bytes(round(part) for part in parts).hex() if code else NORMAL_COLOUR)
    return colours


def colours_of(classes: xr.DataArray) -> list[str]:
    """For each flag of drought classes. The Combined Drought Indicator counts its droughts up."""
    codes = list(flags_of(classes))
    if classes.attrs["class_scheme"] == "cdi":
        codes = [-code if code <= 3 else code - 3 for code in codes]
    return class_colours(codes)
