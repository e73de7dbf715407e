"""The labels, status and provenance of the maps and tables that the analyses return."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.rows import at_rows
from gridrought.cube.tally import count
from gridrought.kernels.status import Status
from gridrought.records.flags import status_attrs
from gridrought.records.provenance import provenance
from gridrought.records.record import Record

# The values, long name and units of each column of a table.
Columns: TypeAlias = Mapping[str, tuple[npt.ArrayLike, str, str | None]]


def described(long_name: str, units: str = "1", **output: Any) -> Output:
    return Output(attrs={"long_name": long_name, "units": units}, **output)


def status_output(long_name: str, *codes: Status) -> Output:
    """For a `status` that is OK, NO_DATA or one of `codes`."""
    attrs = status_attrs(long_name, sorted({Status.OK, Status.NO_DATA, *codes}))
    return Output(dtype=np.int8, fill=Status.NO_DATA, attrs=attrs)


def first_status(*cases: tuple[Status, np.ndarray], counted: Mapping[Status, str]) -> np.ndarray:
    """The first status whose mask holds, or OK. Cells with those in `counted` are warned of."""
    status = np.select([mask for _, mask in cases], [code for code, _ in cases], Status.OK)
    for code, text in counted.items():
        count(np.count_nonzero(status == code), f"{text}: {{n}}. See `status`.")
    return status


def record_attrs(record: Record) -> dict[str, Any]:
    """What a result says about the data that it describes."""
    own, steps = record.data.attrs, record.steps
    return {
        "variable": str(record.data.name or "index"),
        **{f"index_{name}": own[name] for name in ("scale", "calibration") if name in own},
        "freq": steps.freq,
        "period": f"{steps.label(0)} to {steps.label(-1)}",
    }


def with_provenance(
    result: xr.Dataset,
    attrs: Mapping[str, Any],
    *inputs: xr.DataArray | xr.Dataset,
    fitted: str | None = None,
) -> xr.Dataset:
    """`result` with `attrs`. Provenance is on each variable too, which may be taken out alone."""
    inherited = provenance(*inputs, fitted=fitted)
    for name in result.data_vars:
        result.variables[name].attrs |= inherited
    return result.assign_attrs({**attrs, **inherited})


def event_rows(table: np.ndarray, fields: Sequence[str]) -> tuple[np.ndarray, Tiles]:
    """A table (tiles, LANES, events, fields) that is padded with NaN, as `map_rows` takes it."""
    is_event = ~np.isnan(table[..., 0])
    return is_event.sum(axis=-1), dict(zip(fields, table[is_event].T, strict=True))


def table_columns(dim: str, columns: Columns) -> dict[str, xr.Variable]:
    return {
        name: xr.Variable(dim, values, {"long_name": text} | ({"units": units} if units else {}))
        for name, (values, text, units) in columns.items()
    }


def row_coords(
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
