"""Operations on arrays in which NaN is a missing value."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt


def missing_with(values: npt.ArrayLike, other: np.ndarray) -> np.ndarray:
    """`values`, but missing wherever `other` is.

    >>> missing_with([1, 2], np.array([np.nan, 7])).tolist()
    [nan, 2.0]
    """
    return np.where(np.isnan(other), other, values)


def ratio_or_nan(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Missing where `whole` is not above zero.

    >>> ratio_or_nan(np.array([1, 1]), np.array([4, 0])).tolist()
    [0.25, nan]
    """
    return part / np.where(whole > 0, whole, np.nan)


def quantiles(samples: np.ndarray, shares: Sequence[float], weibull: bool = False) -> np.ndarray:
    """Along the last axis, which `shares` replace. `np.nanquantile` goes row by row.

    With `weibull`, value j of n is at j / (n + 1), the chance that a new value falls below it.

    >>> quantiles(np.array([[4, np.nan, 0, 2]]), [0.25, 1]).tolist()
    [[1.0, 4.0]]
    >>> quantiles(np.array([[4, np.nan, 0, 2]]), [0.25, 1], weibull=True).tolist()
    [[0.0, 4.0]]
    """
    ordered = np.array(samples, order="C")
    ordered.sort()
    known = np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True)
    last, wanted = np.maximum(known - 1, 0), np.asarray(shares)
    place = (wanted * (known + 1) - 1).clip(0, last) if weibull else last * wanted
    low, high = (
        np.take_along_axis(ordered, f(place).astype(np.intp), -1) for f in (np.floor, np.ceil)
    )
    return low + (high - low) * (place % 1)
