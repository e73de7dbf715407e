"""The index that a bulletin shows, and how parts of it are read."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from gridrought.errors import InputError, OptionError, choose, listed
from gridrought.indices.classes import Scheme, Screen, scheme_of
from gridrought.kernels.status import Status
from gridrought.records.options import Scale, plain
from gridrought.records.periods import Period, read_period
from gridrought.records.provenance import scales_of
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import dated_dims, read_time, time_dim
from gridrought.records.variables import VARIABLES
from gridrought.report.region import ReportedRegion
from gridrought.signatures import index_names

SCALES = (3, 12)
_VALUES_AT_ONCE = 2**21


def as_dataset(data: object, name: str) -> xr.Dataset:
    if isinstance(data, xr.Dataset):
        return data
    if not isinstance(data, xr.DataArray):
        raise InputError(
            f"A bulletin needs files, a Dataset or a DataArray, not a {type(data).__name__}."
        )
    dataset = data.to_dataset(
        name=data.name if data.name in VARIABLES or "index" in data.attrs else name
    )
    dataset.encoding["sources"] = [data.encoding["source"]] if "source" in data.encoding else []
    return dataset


def stored_indices(data: xr.Dataset) -> list[Hashable]:
    return [name for name, array in data.items() if "index" in array.attrs and dated_dims(array)]


def cells_of(array: xr.DataArray) -> xr.DataArray:
    """An empty map of `array`. A lone series counts as one station."""
    dims = [dim for dim in array.dims if dim not in (time_dim(array), "scale")]
    if len(dims) > 2:
        raise OptionError(f"A bulletin shows one cube, not {listed(array.dims)}. Select one.")
    if not dims:
        return xr.DataArray([False], dims="station")
    own = {name: c.variable for name, c in array.coords.items() if set(c.dims) <= set(dims)}
    own.pop("scale", None)
    empty = np.zeros([array.sizes[dim] for dim in dims], bool)
    return xr.DataArray(empty, own, dims).compute()


def with_classes(index: xr.DataArray, scheme: str | None) -> tuple[xr.DataArray, Scheme]:
    """`index` as numbers that thresholds sort into classes, and those thresholds."""
    if index.attrs.get("class_scheme") == "cdi":
        from gridrought.indices.combined import as_index

        if scheme is not None:
            raise OptionError("The Combined Drought Indicator has its own classes. Drop scheme.")
        index = as_index(index if index.chunks else index.chunk(_stored_chunks(index)))
    if scheme is None and "scheme" not in index.attrs:
        raise OptionError(
            f"{index.name} has no drought classes, which a bulletin shows. Give your own as "
            "scheme, or use another index, such as spi."
        )
    return index, scheme_of(index, scheme)


def _stored_chunks(array: xr.DataArray) -> dict[Hashable, int]:
    stored = array.encoding.get("preferred_chunks", {})
    stored = stored | {dim: max(sizes) for dim, sizes in array.chunksizes.items()}
    return {dim: size for dim, size in stored.items() if dim in array.dims}


def _cut(start: int, stop: int, every: int) -> list[slice]:
    cuts = [start, *range(start - start % every + every, stop, every), stop]
    return list(itertools.starmap(slice, itertools.pairwise(cuts)))


@dataclass
class Subject:
    """`fitted` holds the index `variable`, and its parameters if there are any.

    The first of `scales` leads the page. `inputs` is the raw data, if it is at hand, and `options`
    are those with which the index's function makes the index of it.
    """

    fitted: xr.Dataset
    variable: Hashable
    scales: list[int]
    scheme: Scheme
    region: ReportedRegion
    is_stored: bool
    inputs: xr.Dataset | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def attrs(self) -> dict[Hashable, Any]:
        return self.fitted[self.variable].attrs

    @cached_property
    def dim(self) -> Hashable:
        return time_dim(self.fitted[self.variable])

    @cached_property
    def timeline(self) -> tuple[Steps, np.ndarray]:
        """Every step from the first to the last, and the position of each row among them."""
        return read_time(self.fitted[self.variable])[1].locate(self.attrs.get("freq"))

    @cached_property
    def steps(self) -> Steps:
        """That of each row."""
        return self.timeline[0][self.timeline[1]]

    @cached_property
    def calibration(self) -> Period:
        return read_period("calibration", self.attrs.get("calibration"))

    @property
    def calibration_years(self) -> tuple[int, int] | None:
        """The first and the last, if the index states them."""
        period = self.calibration
        return period.years if period.first and period.last else None

    def calibration_until(self, date: str) -> Period:
        """The index's own, but for any part that a bulletin of that date could not have known."""
        own, now, calendar = self.calibration, read_period("time", date), self.steps.calendar
        return Period(own.first, min(own, now, key=lambda period: period.days(calendar)[1]).last)

    @property
    def season_dim(self) -> str:
        return self.steps.season_dim

    @property
    def has_values(self) -> bool:
        """False for the Combined Drought Indicator, whose numbers only stand for classes."""
        return self.attrs["index"] != "cdi"

    @property
    def has_window(self) -> bool:
        """Palmer's indices, for example, have none, and a blend has several."""
        return self.has_values and self.attrs["index"] in set(index_names()) - {"palmer"}

    @property
    def class_names(self) -> list[str]:
        """Driest first."""
        own = {} if self.has_values else {"normal": "no_drought"}
        return [own.get(name, name) for name in self.scheme.names]

    def label(self, scale: int) -> str:
        name = "SI" if self.attrs["index"] == "standardize" else str(self.variable).upper()
        name = name.replace("_", " ")
        return f"{name}-{scale}" if self.has_window else name

    def index(self, scale: int) -> xr.DataArray:
        index = self.fitted[self.variable]
        return index.sel(scale=scale) if "scale" in index.dims else index

    def record(self, scale: int, stop: int) -> xr.DataArray:
        """The rows before `stop`, for an analysis of each cell's series."""
        index = self.index(scale).isel({self.dim: slice(stop)})
        if self.is_stored and index.size > 2 * _VALUES_AT_ONCE and not index.chunks:
            return index.chunk(_stored_chunks(index) or "auto")
        return index

    def blocks(self, rows: slice) -> list[tuple[slice, slice]]:
        """Rows, and bands across the map, in which to read `rows` and no chunk twice."""
        cells, stored = self.region.cells, _stored_chunks(self.fitted[self.variable])
        steps, band = stored.get(self.dim, len(self.steps)), stored.get(cells.dims[0], 1)
        lines = _VALUES_AT_ONCE * cells.shape[0] // cells.size
        band *= max(lines // (band * min(steps, rows.stop - rows.start)), 1)
        steps *= max(lines // (steps * min(band, cells.shape[0])), 1)
        bands = _cut(0, cells.shape[0], band)
        return list(itertools.product(_cut(rows.start, rows.stop, steps), bands))

    def read(self, scale: int, rows: slice, band: slice = slice(None)) -> np.ndarray:
        """Time first. Missing where it cannot reach drought: "normal" would be false comfort."""
        index, cells = self.index(scale), self.region.cells
        part = index.variable[{self.dim: rows, cells.dims[0]: band}].compute()
        values = Screen.of(index, self.scheme)(part.transpose(self.dim, *cells.dims).values)
        if (status := self.status(scale)) is None:
            return values
        is_often_zero = status.reshape(-1, *cells.shape)[:, band] == Status.OFTEN_ZERO.value
        if not is_often_zero.any():
            return values
        return np.where(is_often_zero[self.steps.season[rows]], np.nan, values)

    def status(self, scale: int) -> np.ndarray | None:
        """The outcome of each season's fit, with a column for each cell."""
        return self._statuses.get(scale)

    @cached_property
    def _statuses(self) -> dict[int, np.ndarray]:
        status = self.fitted.get("status")
        if status is None or self.season_dim not in status.dims:
            return {}
        status = status.sel(scale=self.scales) if "scale" in status.dims else status
        dims = "scale", self.season_dim, *self.region.cells.dims
        codes = status.variable.compute().set_dims(dims).values
        codes = np.nan_to_num(codes, nan=Status.NO_DATA) if codes.dtype.kind == "f" else codes
        codes = codes.astype(np.int8, copy=False).reshape(*codes.shape[:2], -1)
        return dict(zip(self.scales, np.ascontiguousarray(codes), strict=True))


def from_store(
    store: xr.Dataset,
    variable: Hashable,
    scale: Scale | None,
    scheme: str | None,
    region: ReportedRegion,
) -> Subject:
    """Nothing is read yet."""
    index, dim = store[variable], time_dim(store[variable])
    have = scales_of(index) or [1]
    usual = [n for n in SCALES if n in have] if SCALES[0] in have else have[:2]
    asked = usual if scale is None else np.ravel(plain(scale)).tolist()
    scales = [choose("scale", one, have) for one in dict.fromkeys(asked)]
    options = {name: index.attrs[name] for name in ("calibration", "freq") if name in index.attrs}
    index, classes = with_classes(index, scheme)
    store = store.assign({variable: index})
    store = store if store.indexes[dim].is_monotonic_increasing else store.sortby(dim)
    return Subject(region.select(store), variable, scales, classes, region, True, None, options)
