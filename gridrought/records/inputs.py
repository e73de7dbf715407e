"""The forms in which users bring a record, turned into xarray's plain ones."""

import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.tally import count, tallied
from gridrought.docstrings import with_shared_options
from gridrought.errors import InputError, listed, warn
from gridrought.records.quality import flag_names
from gridrought.records.timeaxis import dated_dims, time_dim, within_bounds
from gridrought.records.variables import FOR_ANY_VARIABLE, FOR_PET
from gridrought.signatures import spelled_out

Data: TypeAlias = xr.DataArray | xr.Dataset
Function = TypeVar("Function", bound=Callable[..., Any])


def _plain_numbers(array: xr.DataArray) -> xr.DataArray:
    """A pint quantity as numbers, with its units as an attribute."""
    pint = sys.modules.get("pint")
    if pint is None or "units" in array.attrs:
        return array
    # `array.data` would read a file's whole variable, and xarray has no public test that does not.
    held = getattr(array.variable, "_data", None)
    if not isinstance(array.data if held is None else held, pint.Quantity):
        return array
    units = f"{array.data.units:~C}" or "1"
    return array.copy(deep=False, data=array.data.magnitude).assign_attrs(units=units)


def _has_years(data: object) -> bool:
    """Whether the only time is a `year` axis of numbers, as `groupby("time.year")` leaves it."""
    if not isinstance(data, xr.DataArray | xr.Dataset) or "year" not in data.indexes:
        return False
    return data["year"].dtype.kind in "iu" and "time" not in data.dims and not dated_dims(data)


def _dated_years(data: Data) -> Data:
    dates = (data["year"].values - 1970).astype("datetime64[Y]").astype("datetime64[s]")
    return data.rename(year="time").assign_coords(time=dates)


def _numbered_years(result: Any) -> Any:
    if not isinstance(result, xr.DataArray | xr.Dataset) or "time" not in result.indexes:
        return result
    return result.assign_coords(time=result["time"].dt.year.values).rename(time="year")


def _time_index(index: pd.Index) -> pd.Index:
    """Dates, years, or the years and months of a `groupby`, under the name that they go by here."""
    if isinstance(index, pd.PeriodIndex | pd.DatetimeIndex):
        return index.rename(index.name or "time")
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    if not (len(index) and all(x.dtype.kind in "iu" for x in levels) and levels[0].min() > 1000):
        return index
    if len(levels) == 2 and set(levels[1]) == set(range(1, 13)):
        months = (np.asarray(levels[0]) - 1970) * 12 + np.asarray(levels[1]) - 1
        return pd.DatetimeIndex(months.astype("datetime64[M]").astype("datetime64[s]"), name="time")
    return index.rename("year") if len(levels) == 1 else index


def as_xarray(data: Any) -> Any:
    """A Series, pint quantities or stamps beyond their step made plain. The rest is unchanged."""
    if isinstance(data, pd.Series):
        data = data.set_axis(_time_index(data.index))
        if isinstance(data.dtype, pd.api.extensions.ExtensionDtype) and data.dtype.kind in "fiub":
            data = data.astype(np.float64)  # pandas' own missing value becomes NaN
        index = data.index
        values = data.to_xarray() if index.nlevels > 1 else xr.DataArray(data)
        return values.assign_attrs(data.attrs)
    if isinstance(data, xr.DataArray):
        return _plain_numbers(data)
    if isinstance(data, xr.Dataset):
        plain = {name: _plain_numbers(data[name]) for name in data if "pint" in sys.modules}
        changed = {n: a.variable for n, a in plain.items() if a.attrs != data.variables[n].attrs}
        data = data.assign(changed) if changed else data
        return within_bounds(data.set_coords(flag_names(data)))
    return data


def _not_xarray(data: object) -> InputError:
    return InputError(
        f"Expected an xarray DataArray or Dataset, or a pandas Series, not {type(data).__name__}. "
        "Wrap the values as xr.DataArray(values, coords={'time': dates})."
    )


def pick(data: Data, *names: str) -> xr.DataArray:
    """`data` itself if it is one array, else the first of `names` that the Dataset has."""
    data = as_xarray(data)
    if isinstance(data, xr.DataArray):
        return data
    if not isinstance(data, xr.Dataset):
        raise _not_xarray(data)
    for name in names:
        if name in data.data_vars:
            return data[name]
    raise InputError(
        f"The data has no variable {' or '.join(map(repr, names))}; it holds "
        f"{', '.join(map(str, data.data_vars)) or 'nothing'}. Rename the right one, or read the "
        f"file with gd.open_product. {FOR_PET if 'pet' in names else FOR_ANY_VARIABLE}"
    )


def variables_over_time(data: xr.Dataset) -> list[Hashable]:
    """What a Dataset is about: its indices, or else its measurements, or else its classes."""
    dims = dated_dims(data) or [time_dim(data)]
    timed = {n: a for n, a in data.items() if set(dims) & set(a.dims) and a.dtype.kind in "fiu"}
    measured = [name for name, array in timed.items() if "flag_meanings" not in array.attrs]
    return [name for name, array in timed.items() if "index" in array.attrs] or measured or [*timed]


def one_variable(data: Data) -> xr.DataArray:
    """`data` itself if it is one array, else the one variable that the Dataset is about."""
    data = as_xarray(data)
    if isinstance(data, xr.DataArray):
        return data
    if not isinstance(data, xr.Dataset):
        raise _not_xarray(data)
    names = variables_over_time(data)
    if len(names) != 1:
        raise InputError(
            f"Expected one variable over time, and found: {listed(names) or 'none'}. Select one, "
            "as ds[name] or with --variable."
        )
    return data[names[0]]


def _joined(results: Mapping[Hashable, Any], along: str) -> xr.Dataset:
    """The results for several variables as one Dataset."""
    if all(isinstance(result, xr.DataArray) for result in results.values()):
        return xr.Dataset(results)
    if all("event" in result.dims for result in results.values()):  # tables, as with events=True
        along = "event"
    parts = [
        result.assign_coords(variable=(along, [str(name)] * result.sizes[along]))
        if along in result.dims
        else result.expand_dims(variable=[str(name)])
        for name, result in results.items()
    ]
    options: Any = {"join": "outer", "combine_attrs": "drop_conflicts", "compat": "override"}
    return xr.concat(parts, along, data_vars="all", coords="minimal", **options)


def _over_trees(call: Callable[[dict[str, Any]], Any], given: dict[str, Any], name: str) -> Any:
    """The result for each group of the tree `given[name]`. Other trees pair with it by path."""
    groups = {node.path: node for node in given[name].subtree if node.data_vars}
    timed = [path for path, node in groups.items() if dated_dims(node.to_dataset())]
    if not timed:
        raise InputError("No group of the DataTree holds a variable over time. Pass one that does.")
    undated = [path for path in groups if path not in timed]
    count(len(undated), f"Groups without dates were left out ({listed(undated)}): {{n}}.")
    trees = {key: value for key, value in given.items() if isinstance(value, xr.DataTree)}
    results = {
        path: call(given | {key: tree[path].to_dataset() for key, tree in trees.items()})
        for path in timed
    }
    if len(results) == 1:
        return results[timed[0]]
    if not all(isinstance(result, xr.DataArray | xr.Dataset) for result in results.values()):
        return results
    return xr.DataTree.from_dict(
        {p: r.to_dataset() if isinstance(r, xr.DataArray) else r for p, r in results.items()}
    )


def public(
    *records: str, each_along: str | None = None, several: str | None = None, tables: bool = False
) -> Callable[[Function], Function]:
    """Put a public function behind the door. `records` names its arguments that are records.

    Those may then be anything that `as_xarray` takes, have a `year` axis, or be a DataTree. What
    the call leaves out is told in one warning, and the docstring gains the shared options.

    With `each_along`, the function is one of a single variable, and a Dataset of several as its
    first record is taken one by one. Arrays then come back as a Dataset. Datasets are joined along
    that dimension, which is "variable" unless they are tables.

    `several` names an argument that is {name: record}. A DataTree there stands for its groups.
    With `tables` the function takes rows too: unless its first record is xarray's, all are kept.
    """

    def decorate(function: Function) -> Function:
        signature = spelled_out(function)

        def call(given: dict[str, Any]) -> Any:
            if tables and not isinstance(
                given[records[0]], xr.DataArray | xr.Dataset | xr.DataTree
            ):
                return run(given)
            names = [name for name in records if name in given]
            for name in names:
                value = given[name]
                value = value[0] if isinstance(value, tuple) and len(value) == 1 else value
                if isinstance(value, xr.DataTree):
                    return _over_trees(call, given | {name: value}, name)
            has_years = False

            def plain(data: Any) -> Any:
                nonlocal has_years
                data = as_xarray(data)
                has_years |= _has_years(data)
                return _dated_years(data) if _has_years(data) else data

            for name in names:
                value = given[name]
                if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
                    given[name] = tuple(map(plain, value if isinstance(value, tuple) else [value]))
                else:
                    given[name] = plain(value)
            if several and isinstance(named := given.get(several), Mapping):
                if isinstance(named, xr.DataTree):
                    named = {n.path[1:]: n.to_dataset() for n in named.subtree if n.data_vars}
                given[several] = {key: plain(value) for key, value in named.items()}
            if has_years and "freq" in signature.parameters:
                given.setdefault("freq", "year")
            result = for_each(given)
            return _numbered_years(result) if has_years else result

        def for_each(given: dict[str, Any]) -> Any:
            data = given.get(records[0]) if each_along else None
            names = variables_over_time(data) if isinstance(data, xr.Dataset) else []
            if data is None or len(names) < 2:
                return run(given)
            results = {name: run(given | {records[0]: data[name]}) for name in names}
            return _joined(results, str(each_along))

        def run(given: dict[str, Any]) -> Any:
            bound = inspect.BoundArguments(signature, given)  # type: ignore[arg-type]
            bound.apply_defaults()
            return function(*bound.args, **bound.kwargs)

        @functools.wraps(function)
        def through_door(*args: Any, **options: Any) -> Any:
            try:
                given = dict(signature.bind(*args, **options).arguments)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            if given.get("name_column") is not None and given.get("zones") is None:
                warn("name_column has no effect without zones.")
            with tallied():
                return call(given)

        through_door.__doc__ = with_shared_options(function.__doc__ or "", signature)
        through_door.__signature__ = signature  # type: ignore[attr-defined]
        return cast(Function, through_door)

    return decorate
