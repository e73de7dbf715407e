"""Which cells of a map of p-values count as findings, at a false discovery rate."""

import functools

import numpy as np
import xarray as xr


def false_discovery_limit(p_values: np.ndarray, rate: float) -> float:
    """The largest p-value that Benjamini and Hochberg's rule accepts, or -1.

    >>> false_discovery_limit(np.array([0.01, 0.03, 0.5, np.nan]), 0.05)
    0.03
    """
    p_values = np.ravel(p_values)
    small = np.sort(p_values[p_values <= rate])
    passes = small <= rate * np.arange(1, len(small) + 1) / np.count_nonzero(~np.isnan(p_values))
    return float(small[passes].max(initial=-1))


def significant(p_value: xr.DataArray, rate: float) -> xr.DataArray:
    """Each scale is a map of its own; all other dimensions count as one map."""
    dims = [dim for dim in p_value.dims if dim != "scale"]
    whole = p_value.variable.chunk(dict.fromkeys(dims, -1)) if p_value.chunks else p_value.variable
    limit = xr.apply_ufunc(
        functools.partial(false_discovery_limit, rate=rate),
        whole,
        input_core_dims=[dims],
        vectorize=True,
        dask="parallelized",
        output_dtypes=[np.float64],
    )
    marks = p_value.copy(data=(p_value.variable <= limit).transpose(*p_value.dims).data)
    return marks.assign_attrs(long_name=f"Found at a false discovery rate of {rate:g} over the map")
