"""What the analyses share: reading their series, and labelling their maps and tables."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.cube.bridge import Output
from gridrought.cube.rows import at_rows
from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError
from gridrought.indices.combined import as_index
from gridrought.kernels.status import Status
from gridrought.records.flags import status_attrs
from gridrought.records.inputs import Data, one_variable
from gridrought.records.options import check_list
from gridrought.records.provenance import provenance
from gridrought.records.record import Record, read_variable
from gridrought.records.steps import Steps

# The values, long name and units of each column of a table.
Columns: TypeAlias = Mapping[str, tuple[npt.ArrayLike, str, str | None]]


def read_series(data: Data) -> Record:
    """Any variable on its own steps, but for the classes of an index, which are no values."""
    array = one_variable(data)
    record = read_variable(as_index(array) if array.attrs.get("class_scheme") == "cdi" else array)
    if "class_scheme" in record.data.attrs:
        raise InputError(
            f"{record.data.name!r} holds drought classes, which are no measurements. Pass the "
            "index itself, if there is one, or use gd.drought_area for the share of each class."
        )
    return record


def steps_per_year(steps: Steps) -> float:
    """With leap days counted as often as they occur."""
    return float(steps.lengths[2].mean()) if steps.freq == "day" else steps.per_year


@dataclass(frozen=True)
class OwnSteps:
    """The steps that a series can have: every one, or every `stride`th, as one value a season is.

    Step t is row `source[t]` of the data, or absent if that is -1.
    """

    steps: Steps
    stamps: np.ndarray
    source: np.ndarray
    stride: int

    @classmethod
    def of(cls, record: Record) -> "OwnSteps":
        apart = np.diff(record.position)
        is_regular = len(apart) > 2 and not np.any(apart % apart.min())
        stride = int(apart.min()) if is_regular and not record.steps.per_year % apart.min() else 1
        rows = slice(None, None, stride)
        return cls(record.steps[rows], record.stamps[rows], record.cleaner.source[rows], stride)

    @property
    def per_year(self) -> float:
        return steps_per_year(self.steps) / self.stride

    @property
    def units(self) -> str:
        """Of a duration. Not "days", which xarray would decode from a file as a time difference."""
        return self.steps.freq if self.stride == 1 else f"{self.stride} {self.steps.freq}"


def known_steps(values: np.ndarray, source: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Which steps have a value, with a row for each cell in a mask of tiles.

    Step t is row `source[t]` of `values`, or absent if that is -1.
    """
    return ~np.isnan(values.transpose(0, 2, 1)[cells][:, source]) & (source >= 0)


def held_seasons(is_known: np.ndarray, season: np.ndarray) -> np.ndarray:
    """In which of the distinct seasons each of (cells, steps) ever has a value.

    In under two years a gap cannot be told from a season that is left out, so all count.
    """
    order = np.argsort(season, kind="stable")
    starts = np.flatnonzero(np.diff(season[order], prepend=-1))
    if len(season) < 2 * len(starts):
        return np.ones((len(is_known), len(starts)), bool)
    return np.logical_or.reduceat(is_known[:, order], starts, axis=1)


def in_months(steps: Steps, months: int | Sequence[int] | None) -> np.ndarray:
    """Which of `steps` lie in these calendar months, or all if there are none."""
    if months is not None and steps.freq == "year":
        raise OptionError("`months` needs months or shorter steps, and these are years. Drop it.")
    return np.isin(
        steps.month, check_list("months", range(1, 13) if months is None else months, 1, 12, True)
    )


def quantiles(samples: np.ndarray, shares: Sequence[float], fewest: int = 1) -> np.ndarray:
    """Along the last axis, which `shares` replace. `np.nanquantile` goes row by row.

    >>> quantiles(np.array([[4, np.nan, 0, 2]]), [0.25, 1]).tolist()
    [[1.0, 4.0]]
    """
    if not samples.shape[-1]:
        return np.full((*samples.shape[:-1], len(shares)), np.nan)
    ordered = np.array(samples, order="C")
    ordered.sort()
    known = np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True)
    place = np.maximum(known - 1, 0) * np.asarray(shares)
    low, high = (
        np.take_along_axis(ordered, f(place).astype(np.intp), -1) for f in (np.floor, np.ceil)
    )
    return np.where(known < fewest, np.nan, low + (high - low) * (place % 1))


def described(long_name: str, units: str = "1", **output: Any) -> Output:
    return Output(attrs={"long_name": long_name, "units": units}, **output)


def status_output(long_name: str, *codes: Status) -> Output:
    """For a `status` that is OK, NO_DATA or one of `codes`."""
    attrs = status_attrs(long_name, sorted({Status.OK, Status.NO_DATA, *codes}))
    return Output(dtype=np.int8, fill=Status.NO_DATA, attrs=attrs)


def judged(*cases: tuple[Status, np.ndarray], told: Mapping[Status, str]) -> np.ndarray:
    """The first status whose mask holds, or OK. Cells with those in `told` are counted."""
    status = np.select([mask for _, mask in cases], [code for code, _ in cases], Status.OK)
    for code, text in told.items():
        count(np.count_nonzero(status == code), f"{text}: {{n}}. See `status`.")
    return status


def about(record: Record) -> dict[str, Any]:
    """What a result says about the data that it describes."""
    own, steps = record.data.attrs, record.steps
    return {
        "variable": str(record.data.name or "index"),
        **{f"index_{name}": own[name] for name in ("scale", "calibration") if name in own},
        "freq": steps.freq,
        "period": f"{steps.label(0)} to {steps.label(-1)}",
    }


def signed(
    result: xr.Dataset, attrs: Mapping[str, Any], *inputs: xr.DataArray, fitted: str | None = None
) -> xr.Dataset:
    """`result` with `attrs`. Provenance is on each variable too, which may be taken out alone."""
    origin = provenance(*inputs, fitted=fitted)
    for name in result.data_vars:
        result.variables[name].attrs |= origin
    return result.assign_attrs({**attrs, **origin})


def table_columns(dim: str, columns: Columns) -> dict[str, xr.Variable]:
    return {
        name: xr.Variable(dim, values, {"long_name": text} | ({"units": units} if units else {}))
        for name, (values, text, units) in columns.items()
    }


def places(
    data: xr.DataArray, dims: Sequence[Hashable], cells: np.ndarray, along: str
) -> dict[Hashable, xr.Variable]:
    """The coordinates of `data` on `dims`, for a table whose rows are in these flat `cells`."""
    sizes = {dim: data.sizes[dim] for dim in dims}
    own = {dim: xr.Variable(dim, np.arange(size)) for dim, size in sizes.items()}
    own |= {k: c for k, c in data.coords.variables.items() if set(c.dims) <= set(dims)}
    coords = {}
    for name, variable in own.items():
        if not variable.dims:
            coords[name] = variable
        elif not isinstance(variable.values.flat[0], tuple):  # a stacked index has its levels too
            everywhere = variable.to_base_variable().set_dims(sizes).values
            attrs = {k: v for k, v in variable.attrs.items() if k not in ("axis", "bounds")}
            coords[name] = xr.Variable(along, at_rows(everywhere.ravel(), cells), attrs)
    return coords
