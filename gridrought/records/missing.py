"""The one list of codes that stand for a missing value."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.tally import count, tallied
from gridrought.errors import InputError

CODES = (
    *(-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999),
    *(-777, -888, -888.8, -7777, -8888, -32767, -32768, -9.99e8),
    *(999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 32767, 65535, 1e15),
)
HUGE = 1e19  # any larger size is a code too: 1e20, NetCDF's 9.97e36, infinity
TOLERANCE = 1.2e-7  # relative: a code may have passed through float32 or a scale factor
OWN_CODES = "missing_codes"  # the attribute that replaces the conventional codes

Codes = tuple[float, ...]
_PRESSURES = {"pa", "hpa", "mb", "mbar", "millibar", "millibars"}


def codes_of(attrs: Mapping[Any, Any]) -> Codes:
    """What is missing in a variable with these attributes: what they declare, and `CODES`."""
    usual: Any = attrs.get(OWN_CODES, CODES)
    if OWN_CODES not in attrs and str(attrs.get("units")).lower() in _PRESSURES:
        usual = [code for code in CODES if not 0 < code < 2e5]  # 999.9 hPa is weather
    declared = [attrs[name] for name in ("_FillValue", "missing_value") if name in attrs]
    try:
        codes = np.concatenate([np.ravel(part).astype(np.float64) for part in (usual, *declared)])
    except ValueError:
        raise InputError(
            f"The missing values {[attrs.get(OWN_CODES), *declared]} are not all numbers. Correct "
            "the attributes that declare them."
        ) from None
    return tuple(np.unique(codes[np.isfinite(codes)]).tolist())


def declared_codes(attrs: Mapping[Any, Any]) -> Codes:
    """Only what these attributes declare, without the conventional codes."""
    return codes_of({OWN_CODES: [], **attrs})


def possible_levels(attrs: Mapping[Any, Any]) -> Codes:
    """The codes that an anomaly, or a level below a datum, may meet by chance. None is declared."""
    declared = declared_codes(attrs)
    return tuple(code for code in codes_of(attrs) if code < 0 and code not in declared)


def free_of_codes(codes: Codes) -> tuple[float, float]:
    """The limits between which, around zero, no value is a code. Both are 0 if 0 is one."""
    low = max((code for code in codes if code <= 0), default=-HUGE)
    high = min((code for code in codes if code >= 0), default=HUGE)
    return low * (1 - 2 * TOLERANCE), high * (1 - 2 * TOLERANCE)


def find_codes(values: np.ndarray, codes: Codes = CODES) -> np.ndarray | None:
    """Where `values` are codes, or None if nowhere.

    >>> find_codes(np.array([-99.9, -98.0, 1e20], "float32")).tolist()
    [True, False, True]
    """
    low, high = free_of_codes(codes)
    if not values.size or values.dtype.kind not in "fiu":
        return None
    smallest, largest = (float(f.reduce(values, axis=None)) for f in (np.fmin, np.fmax))
    if not (smallest <= low or largest >= high):
        return None
    found = np.zeros(values.shape, bool)
    suspect = np.asarray((values <= low) | (values >= high))
    suspects = values[suspect].astype(np.float64)
    is_code = abs(suspects) >= HUGE
    for code in codes:
        if smallest - 1 <= code + TOLERANCE * abs(code) and code - TOLERANCE * abs(code) <= largest:
            is_code |= abs(suspects - code) <= TOLERANCE * abs(code)
    found[suspect] = is_code
    return found if is_code.any() else None


def are_levels(stated: np.ndarray, real: np.ndarray, levels: Codes) -> np.ndarray:
    """Where series along axis 1 meet a code by chance, as a well's -99 cm between -98 and -104.

    `real` is `stated` without its codes.
    """
    is_level = np.zeros(stated.shape, bool)
    for code in levels:
        if (is_code := abs(stated - code) <= TOLERANCE * abs(code)).any():
            below = ((real < code) & (real > 1.5 * code)).any(axis=1, keepdims=True)
            above = ((real > code) & (real < 0.5 * code)).any(axis=1, keepdims=True)
            is_level |= is_code & below & above
    return is_level


def find_levels(stated: np.ndarray, real: np.ndarray, levels: Codes, name: object) -> np.ndarray:
    """As `are_levels`, and counted."""
    is_level = are_levels(stated, real, levels)
    count(
        is_level.sum(),
        f"Values of {name!r} that equal a code such as -99 lie among its other values, and were "
        f"kept: {{n}}. If they are codes, list them in attrs[{OWN_CODES!r}].",
    )
    return is_level


def impossible_text(name: object, number: str) -> str:
    return f"Values that {name!r} cannot have were taken as missing: {number}."


def count_impossible(number: float, name: object) -> None:
    count(number, impossible_text(name, "{n}"))


def count_codes(number: Any, name: object) -> None:
    """Tell the user of codes that were taken as missing."""
    count(
        number,
        f"Codes such as -99 or 999.9 in {str(name or 'the data')!r} were taken as missing: {{n}}. "
        f"If they are real values, list the true codes, if any, in attrs[{OWN_CODES!r}].",
    )


def blank_codes(values: np.ndarray, codes: Codes, name: object) -> np.ndarray:
    """`values` with NaN for each code, which is counted. It is copied only if it holds any."""
    found = find_codes(values, codes)
    if found is None:
        return values
    count_codes(np.count_nonzero(found), name)
    return np.where(found, np.nan, values).astype(np.result_type(values.dtype, np.float32))


def _blank_block(values: np.ndarray, codes: Codes, name: object) -> np.ndarray:
    with tallied(is_whole=False):
        return blank_codes(np.asarray(values), codes, name)


def without_codes(array: xr.DataArray) -> xr.DataArray:
    """`array` as floats with NaN for each code, lazily if it is lazy."""
    blank = functools.partial(_blank_block, codes=codes_of(array.attrs), name=array.name)
    values = array.data.astype(np.result_type(array.dtype, np.float32), copy=False)
    values = values.map_blocks(blank, dtype=values.dtype) if array.chunks else blank(values)
    result = array.copy(deep=False, data=values)
    result.attrs = {
        k: v for k, v in array.attrs.items() if k not in ("_FillValue", "missing_value")
    }
    return result
