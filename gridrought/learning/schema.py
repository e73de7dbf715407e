"""What a model's features are called and measured in, so that new data can be held to it."""

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.errors import InputError, UnitsError, suggestion
from gridrought.learning.input_settings import (
    InputSettings,
    check_input_settings,
    input_settings_of,
)
from gridrought.learning.sites import leading
from gridrought.records.cleaning import Cleaner
from gridrought.records.missing import OWN_CODES, blank_codes, codes_of, without_codes
from gridrought.records.provenance import FITTED_THROUGH, LOOKS_AHEAD
from gridrought.records.quality import without_flagged
from gridrought.records.record import read_record, refuse_contradicted_units
from gridrought.records.timeaxis import read_time, time_dim
from gridrought.records.units import are_same_units, conversion, find_conversion
from gridrought.records.variables import VARIABLES

Features: TypeAlias = pd.DataFrame | pd.Series | xr.Dataset | xr.DataArray | np.ndarray
_OF_EVERY_FEATURE = (FITTED_THROUGH, LOOKS_AHEAD, "calibration", OWN_CODES)  # of a stack
_UNITS = "feature_units"  # in the attributes of a table that was made from xarray
_BATCH_VALUES = 2**18  # of all features together, so that they stay in cache


def find_name(name: Hashable, among: Collection[Hashable], what: str) -> Hashable:
    """The column or variable called `name`, in any letter case."""
    found = [n for n in among if n == name] or [
        n for n in among if str(n).casefold() == str(name).casefold()
    ]
    if len(found) != 1:
        problem = "occurs more than once. Rename one." if found else "is not in the data."
        raise InputError(f"The {what} {name!r} {problem} {suggestion(name, among)}")
    return found[0]


def numbers_of(column: pd.Series) -> np.ndarray:
    """A numeric column as floats, with NaN for each code."""
    values = column.to_numpy(np.float64, na_value=np.nan)
    return blank_codes(values, codes_of(column.attrs), column.name)


def as_frame(x: Features) -> pd.DataFrame:
    if isinstance(x, xr.DataArray) and x.ndim == 1 and x.name not in (None, *x.coords):
        x = x.to_dataset()
    if isinstance(x, xr.Dataset):
        # A table has one list of codes, so each variable's own are removed first.
        numeric = {name: without_codes(a) for name, a in x.items() if a.dtype.kind == "f"}
        frame = x.assign(numeric).to_dataframe()[list(x.data_vars)]
        frame.attrs = {OWN_CODES: []} if len(numeric) == len(x) else {}
        frame.attrs[_UNITS] = {name: str(a.attrs.get("units") or "") for name, a in x.items()}
        return frame
    if isinstance(x, xr.DataArray) and x.ndim <= 2:
        x = x.to_pandas()
    if isinstance(x, pd.DataFrame | pd.Series | dict):
        frame = pd.DataFrame(x)
        frame.attrs = dict(getattr(x, "attrs", {}))
        return frame
    if np.ndim(x) != 2:
        raise InputError(
            f"The features are a {type(x).__name__} of shape {np.shape(x)}. Give a DataFrame, a "
            "Dataset, or an array with a row for each case and a column for each feature."
        )
    return pd.DataFrame(np.asanyarray(x))  # what is masked becomes NaN


def as_cubes(x: object) -> xr.Dataset | None:
    """`x` as a Dataset, if it is xarray data with dates. Each scale of an index is a feature."""
    if not isinstance(x, xr.DataArray | xr.Dataset):
        return None
    if "time" in x.coords and not x["time"].ndim:
        x = x.expand_dims("time")
    try:
        time_dim(x)
    except InputError:
        return None
    if isinstance(x, xr.DataArray):
        along = [dim for dim in ("feature", "variable") if dim in x.dims]
        shared = {key: x.attrs[key] for key in _OF_EVERY_FEATURE if key in x.attrs}
        x = x.to_dataset(dim=along[0]) if along else x.to_dataset(name=x.name or "x")
        x = x.assign({name: array.assign_attrs(shared) for name, array in x.items()})
    if "scale" not in x.dims:
        return x.drop_vars([name for name in x.data_vars if not x.variables[name].ndim])
    arrays: dict[Hashable, xr.DataArray] = {}
    for name, array in x.data_vars.items():
        if "scale" in array.dims:
            arrays |= {f"{name}_{s}": array.sel(scale=s, drop=True) for s in x["scale"].values}
        elif array.ndim:
            arrays[name] = array
    return xr.Dataset(arrays, attrs=x.attrs)


@dataclass(frozen=True)
class Schema:
    """Units are "" and `freq` is None where they are not known, as for a table.

    `fixed` names the features that did not vary in time, such as soil maps.
    """

    names: tuple[Hashable, ...]
    units: tuple[str, ...]
    freq: str | None = None
    fixed: tuple[Hashable, ...] = ()
    input_settings: InputSettings = field(default_factory=dict)
    max_missing: int = 0

    @classmethod
    def _from_format_1(cls, making: InputSettings, **fields: Any) -> Self:
        return cls(**fields, input_settings=making)

    @classmethod
    def of_columns(cls, names: Sequence[Hashable]) -> Self:
        return cls(tuple(names), ("",) * len(names))

    @classmethod
    def of_cubes(
        cls, cubes: xr.Dataset, names: Sequence[Hashable], freq: str | None, max_missing: int
    ) -> Self:
        """The features' own units, unless they must be summed or averaged to steps of `freq`."""
        resampled = freq is not None and read_time(leading(cubes))[1].freq != freq
        dim, units = time_dim(cubes), []
        for name in names:
            own = str(cubes[name].attrs.get("units", ""))
            is_converted = resampled and name in VARIABLES and dim in cubes[name].dims
            # Kelvin stay kelvin, since they may be anomalies, which have no offset.
            if is_converted and not conversion(own, str(name)).offset:
                own = VARIABLES[str(name)].units
            units.append(own)
        fixed = tuple(name for name in names if dim not in cubes[name].dims)
        settings = input_settings_of({name: cubes[name] for name in names})
        return cls(tuple(names), tuple(units), freq, fixed, settings, max_missing)

    def rows(self, x: Features) -> np.ndarray:
        """The features of a table as floats, NaN where they are missing."""
        frame = as_frame(x)
        if frame.columns.equals(pd.RangeIndex(len(self.names))) and 0 not in self.names:
            frame = frame.set_axis(list(self.names), axis=1)
        columns = []
        for name, units in zip(self.names, self.units, strict=True):
            cells = frame[find_name(name, frame.columns, "feature")]
            own = frame.attrs.get(_UNITS, {}).get(cells.name)
            if own and units and not are_same_units(own, units):
                raise _other_units(name, own, units)
            numbers = pd.to_numeric(cells, errors="coerce")
            wrong = cells[(numbers.isna() | (cells.dtype.kind == "M")) & cells.notna()]
            if len(wrong):
                raise InputError(
                    f"The feature {name!r} holds {str(wrong.iloc[0])[:60]!r}, which is not a "
                    "number. Correct it, or list the columns to use in features=."
                )
            numbers.attrs = cells.attrs
            columns.append(numbers_of(numbers))
        return np.column_stack(columns)

    def cubes(self, data: xr.Dataset) -> xr.Dataset:
        """The features of `data` in time order and without codes, at the model's step and units."""
        found = [find_name(name, data.data_vars, "feature") for name in self.names]
        arrays = {name: data[own] for name, own in zip(self.names, found, strict=True)}
        check_input_settings(self.input_settings, arrays)
        dim, axis = time_dim(data), read_time(leading(data[found]))[1]
        if axis.freq:
            axis.locate()  # refuses a month that occurs twice
        other_step = self.freq is not None and len(axis.day) > 1 and axis.freq != self.freq
        for (name, array), units in zip(arrays.items(), self.units, strict=True):
            own, varies = str(array.attrs.get("units") or ""), dim in array.dims
            if array.dtype.kind not in "fiub":
                raise InputError(f"{name!r} holds {array.dtype} values. Convert them to numbers.")
            if not (other_step and varies) and (not own or not units or are_same_units(own, units)):
                array = without_flagged(array)
                arrays[name] = without_codes(read_time(array)[0] if varies else array)
            elif varies and self.freq and name in VARIABLES and find_conversion(units, str(name)):
                arrays[name] = _converted(array, str(name), units, self.freq, self.max_missing)
            elif other_step and varies:
                raise InputError(
                    f"The feature {name!r} has a step of {axis.spacing:.3g} days, and the model "
                    f"works by {self.freq}. Resample it to that step."
                )
            else:
                raise _other_units(name, own, units)
        return xr.Dataset(arrays, attrs=data.attrs)

    def map_rows(
        self, cubes: xr.Dataset, compute: Callable[[np.ndarray], Tiles], outputs: dict[str, Output]
    ) -> xr.Dataset:
        """Run `compute` on batches of `self.cubes(...)`, given as (tiles, time, LANES, feature)."""
        first = leading(cubes)
        weather = [cubes[name].ndim == first.ndim and name not in self.fixed for name in self.names]
        run = functools.partial(_on_rows, compute, self.names, weather)
        inputs: dict[Any, xr.DataArray] = {name: cubes[name] for name in [first.name, *self.names]}
        batch = _BATCH_VALUES // (cubes.sizes[time_dim(cubes)] * len(self.names)) + 1
        return map_cells(run, inputs, outputs, core=[time_dim(cubes)], batch=batch)


def _other_units(name: Hashable, own: str, wanted: str) -> UnitsError:
    return UnitsError(f"The feature {name!r} is in {own!r}. Convert it to {wanted!r}.")


def _converted(
    array: xr.DataArray, name: str, units: str, freq: str, max_missing: int
) -> xr.DataArray:
    """A known variable in `units` and at steps of `freq`."""
    given, wanted = conversion(array.attrs.get("units"), name), conversion(units, name)
    axis = read_time(array)[1]
    refuse_contradicted_units(array, name, axis.spacing)
    if axis.freq == freq:
        read_record({name: array}, freq)  # refuses units that are known to mislead
    # Another zero is right only for the quantity itself. A factor suits its anomalies too.
    any_values = [name] if given.offset == wanted.offset else []
    record = read_record({name: array}, freq, any_values=any_values, max_missing=max_missing)
    factors = wanted.factors(*record.steps[record.position].lengths)
    run = functools.partial(_in_units, record.cleaner, record.position, factors, wanted.offset)
    dtype = np.result_type(array.dtype, np.float32)
    output = Output({record.dim: len(record.position)}, dtype, attrs=array.attrs | {"units": units})
    return map_cells(run, {"x": record.data}, {"x": output}, core=[record.dim])["x"]


def _in_units(
    cleaner: Cleaner, position: np.ndarray, factors: np.ndarray, offset: float, tiles: Tiles
) -> Tiles:
    return {"x": (cleaner(tiles["x"])[:, position] - offset) / factors[:, None]}


def _on_rows(
    compute: Callable[[np.ndarray], Tiles], names: Sequence[Any], weather: list[bool], tiles: Tiles
) -> Tiles:
    arrays = (tiles[name] if tiles[name].ndim == 3 else tiles[name][:, None] for name in names)
    x = np.stack(np.broadcast_arrays(*arrays))
    x[:, np.isnan(x)[weather].all(axis=0)] = np.nan  # soil alone says nothing about one month
    return compute(np.moveaxis(x, 0, -1))  # features apart in memory: NumPy reduces them faster
