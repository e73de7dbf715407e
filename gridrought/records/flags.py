"""Variables of codes, described as the CF conventions ask."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.kernels.status import Status

STATUS_WORDS = {
    Status.OK: "fitted",
    Status.OFTEN_ZERO: "fitted, but so often rainless that a zero cannot reach -1",
    Status.NO_DATA: "no data (ocean or masked)",
    Status.TOO_FEW_VALUES: "missing: too few years",
    Status.NEVER_WET: "missing: it never rains",
    Status.TOO_FEW_WET_VALUES: "missing: too few wet years",
    Status.CONSTANT: "missing: constant values",
    Status.FIT_FAILED: "missing: the fit failed",
    Status.UNBELIEVABLE_VALUES: "missing: the values contradict the units",
}


def flag_attrs(
    long_name: str, meanings: Iterable[str], first: int = 0, dtype: npt.DTypeLike = np.int8
) -> dict[str, Any]:
    """For codes that count up from `first`. `dtype` must be that of the data.

    >>> flag_attrs("Zone", ["arid", "not arid"], first=1)["flag_meanings"]
    'arid not_arid'
    """
    words = ["_".join(str(meaning).split()) for meaning in meanings]
    return {
        "long_name": long_name,
        "flag_values": np.arange(first, first + len(words)).astype(dtype),
        "flag_meanings": " ".join(words),
    }


def status_attrs(long_name: str, codes: Iterable[Status]) -> dict[str, Any]:
    """For an int8 variable that can hold `codes`."""
    codes = list(codes)
    attrs = flag_attrs(long_name, (code.name.lower() for code in codes))
    return attrs | {"flag_values": np.array(codes, np.int8)}


def flags_of(array: xr.DataArray) -> dict[int, str]:
    """The meaning of each code, or nothing for an array of measurements."""
    if not {"flag_values", "flag_meanings"} <= array.attrs.keys():
        return {}
    codes = np.ravel(array.attrs["flag_values"]).astype(int).tolist()
    return dict(zip(codes, str(array.attrs["flag_meanings"]).split(), strict=False))
