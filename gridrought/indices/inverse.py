"""From the value of an index back to the total that gives it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError
from gridrought.indices.fitting import saved_index
from gridrought.indices.standardizing import WIDEST_CLIP, Standardized
from gridrought.kernels.status import Status
from gridrought.records.inputs import public
from gridrought.records.missing import without_codes
from gridrought.records.provenance import provenance, scales_of
from gridrought.records.timeaxis import dated_dims, read_time

# Totals are sought as _UNIT * sinh(u), which is as fine for a soil's 0.3 as for a river's 1e9.
_UNIT, _REACH, _HALVINGS = 1e-6, 42.0, 48
_VALUE = "index_value"


def solve(
    index_of: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray, is_amount: bool | np.ndarray
) -> np.ndarray:
    """The least totals whose index is at least `wanted`, or NaN where there is none.

    Bisection on the index's own transform serves every distribution, and cannot disagree with it.
    """
    high = np.full(wanted.shape, _REACH)
    low = np.where(is_amount, 0.0, -high)
    lowest, highest = (index_of(_UNIT * np.sinh(end)) for end in (low, high))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_enough = index_of(_UNIT * np.sinh(middle)) >= wanted
        low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
    totals = np.where(lowest >= wanted, np.where(is_amount, 0, np.nan), _UNIT * np.sinh(high))
    totals[~(highest >= wanted)] = np.nan
    count(
        (np.isnan(totals) & np.isfinite(wanted + highest)).sum(),
        "Values of the index that no total can give, such as those beyond the ranks of an "
        "empirical index, are left missing: {n}.",
    )
    return totals


def _totals(index: Standardized, raw: Tiles) -> Tiles:
    def index_of(totals: np.ndarray) -> np.ndarray:
        zeros, share = index.zero_mass(totals, raw)
        return index.score(zeros, index.tails(totals, raw, np.float64), share)

    wanted = np.where(raw["status"] > Status.OFTEN_ZERO, np.nan, raw[_VALUE])
    if index.is_reversed:
        wanted = -wanted
    runs_dry = raw["zero_share"][:, None] > 0 if "zero_share" in raw else False
    return {"total": solve(index_of, wanted[:, None], index.has_zeros | runs_dry)[:, 0]}


def _as_array(value: float | Sequence[float] | xr.DataArray) -> xr.DataArray:
    if isinstance(value, xr.DataArray):
        return without_codes(value)
    numbers = np.asarray(value)
    if (
        numbers.dtype.kind not in "fiu"
        or numbers.ndim > 1
        or not (abs(numbers) < WIDEST_CLIP).all()
    ):
        raise OptionError(
            f"index_value={value!r} is not allowed. Give a number or a list between "
            f"-{WIDEST_CLIP} and {WIDEST_CLIP}, or a DataArray."
        )
    return xr.DataArray(numbers.astype(float), {_VALUE: numbers} if numbers.ndim else {})


@public(_VALUE)
def inverse(
    index_value: float | Sequence[float] | xr.DataArray, params: xr.Dataset
) -> xr.DataArray:
    """The total that gives a value of the index, in each cell and calendar month.

    Parameters
    ----------
    index_value : float, list of float or DataArray
        Such as -1. A list adds an `index_value` dimension. An array may vary by cell, and if it is
        a series in time, so is the result.
    params : Dataset
        The fit of SPI, SPEI or another index with one distribution, from `gd.fit`.

    Returns
    -------
    DataArray
        The least total over the index's window that reaches the value: mm of rain for SPI, mm of
        rain less PET for SPEI, rain over PET for RDI, and for a state such as soil moisture its
        mean. It is 0 where no rain at all is enough. Lazy if an input is.

    Examples
    --------
    >>> import gridrought as gd
    >>> params = gd.fit(gd.sample().pr, scale=3, calibration=(1991, 2020))
    >>> gd.inverse(-1, params).dims
    ('month', 'lat', 'lon')
    """
    index = saved_index(params)
    if not isinstance(index, Standardized) or not index.has_distribution:
        raise InputError(
            f"No one total belongs to a value of {index.name}. Give the parameters of an index "
            "with one distribution for each calendar month, such as spi, spei or ssi."
        )
    index, value = replace(index, clip=None), _as_array(index_value)
    if value.attrs.get("index", index.name) != index.name:
        raise InputError(
            f"The values are of {value.attrs['index']}, and the parameters of {index.name}. Give "
            "the fit that made them."
        )
    # The attribute reads "pr (mm), pet (mm)".
    units = params.attrs["inputs"].removesuffix(")").rpartition(" (")[2]
    outputs = index.parameters([], 0)
    fitted, freq = params[[*outputs, "status"]], params.attrs["freq"]
    if "scale" in value.coords or "scale" in value.attrs:
        scale = value["scale"] if "scale" in value.coords else value.attrs["scale"]
        fitted = _at_scale(fitted, scale)
    if dated_dims(value):
        value, axis = read_time(value)
        steps, position = axis.locate(freq)
        dim = steps.season_dim
        seasons = xr.DataArray(steps.season[position] + 1, {axis.dim: value[axis.dim]})
        fitted = fitted.sel({dim: seasons}).drop_vars(dim)
    core = [dim for output in outputs.values() for dim in output.dims]
    status = fitted["status"]
    # A scalar label, as `sel(lat=40)` leaves it, selects that cell of the parameters.
    dims = [dim for dim in status.dims if dim in value.dims or dim not in value.coords]
    lacking = {dim: status[dim] for dim in dims if dim not in value.dims}
    value = value.expand_dims(lacking).transpose(..., *dims)
    attrs = {"long_name": f"Total that gives the value of {index.name}"}
    units = "1" if index.name == "rdi" else units  # its total is rain over PET
    attrs |= {} if units == "no units" else {"units": units}
    arrays = {_VALUE: value} | {str(key): array for key, array in fitted.items()}
    output = Output({}, "float64", attrs=attrs | provenance(params, value))
    result = map_cells(functools.partial(_totals, index), arrays, {"total": output}, core=core)
    labels = {n: c for n, c in status.coords.items() if set(c.dims) <= set(dims)}
    return result["total"].assign_coords(
        {n: c for n, c in labels.items() if n not in result.coords}
    )


def _at_scale(fitted: xr.Dataset, scale: xr.DataArray | int) -> xr.Dataset:
    if not np.isin(scale, scales_of(fitted)).all():
        raise InputError(
            f"The values are of scale {np.ravel(scale).tolist()}, and the parameters of scale "
            f"{scales_of(fitted)}. Give the fit that made them."
        )
    return fitted.sel(scale=scale) if "scale" in fitted.dims else fitted
