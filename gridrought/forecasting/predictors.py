"""Predictors as users give them: names in the data, arrays, Series, tables or files."""

import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.tally import uncounted
from gridrought.errors import InputError
from gridrought.forecasting.settings import Settings
from gridrought.records.inputs import Data, as_xarray, pick
from gridrought.records.provenance import refuse_revised
from gridrought.records.record import Record, read_record, read_variable
from gridrought.records.timeaxis import dated_dims, read_time

Predictor: TypeAlias = str | os.PathLike[str] | xr.DataArray | pd.Series
Predictors: TypeAlias = (
    Predictor | Sequence[Predictor] | Mapping[str, Predictor] | xr.Dataset | pd.DataFrame
)


def _in_file(path: str) -> list[tuple[Hashable, pd.Series | xr.DataArray]]:
    from gridrought.io.results import open_result
    from gridrought.io.tables import is_table
    from gridrought.io.tables.covariates import read_covariates

    if is_table(path):
        return list(read_covariates(path).items())
    found: list[Any] = [(name, v) for name, v in open_result(path).items() if dated_dims(v)]
    if not found:
        raise InputError(f"{path} has no series in time. Give a predictor that has dates.")
    return found


def named_predictors(predictors: Predictors | None, data: Data) -> dict[str, xr.DataArray]:
    """Predictors by name, from any of the forms that users give."""
    if predictors is None:
        return {}
    variables = data if isinstance(data, xr.Dataset) else xr.Dataset({data.name: data})
    if isinstance(predictors, pd.DataFrame | Mapping):
        given: list[tuple[Any, Any]] = list(as_xarray(predictors).items())
    else:
        items = predictors if isinstance(predictors, list | tuple) else [predictors]
        given = [(None, item) for item in items]
    pairs = []
    for name, item in given:
        is_name = isinstance(item, str) and (item in variables or not Path(item).suffix)
        if is_name or not isinstance(item, str | os.PathLike):
            item = pick(variables, item) if is_name else as_xarray(item)
            pairs.append((name or getattr(item, "name", None), item))
            continue
        found = _in_file(os.fspath(item))
        for own, series in found:
            label = own if name is None else name if len(found) == 1 else f"{name}_{own}"
            pairs.append((label, as_xarray(series)))
    named: dict[str, xr.DataArray] = {}
    for number, (name, item) in enumerate(pairs, 1):
        name = str(name or f"predictor{number}")
        if not isinstance(item, xr.DataArray) or name in named:
            raise InputError(
                f"The predictor {name!r} is a {type(item).__name__}, or is given twice. Give "
                "variables of the data by name, or {'enso': series} with dated arrays or Series."
            )
        scales = _by_scale(name, item)
        if twice := scales.keys() & named.keys():
            raise InputError(f"The predictor {min(twice)!r} is given twice. Rename one.")
        named |= scales
    refuse_revised({name: array.attrs for name, array in named.items()})
    return named


def _by_scale(name: str, item: xr.DataArray) -> dict[str, xr.DataArray]:
    """Each scale of an index is a predictor, and none may pass for the scale of the forecast."""
    if "scale" not in item.coords:
        return {name: item}
    scales = np.ravel(item["scale"]).tolist()
    if "scale" not in item.dims:
        return {name: item.drop_vars("scale").assign_attrs(scale=scales[0])}
    return {f"{name}_{s}": item.sel(scale=s, drop=True).assign_attrs(scale=s) for s in scales}


def read_predictor(name: str, data: xr.DataArray, settings: Settings) -> Record:
    freq, max_missing = settings.freq, settings.max_missing
    with uncounted():
        days = np.diff(read_time(data)[1].day)
    if len(days) > 2 and days.min() > 58 and freq != "year":
        raise InputError(
            f"The predictor {name!r} has a value every {np.median(days):.0f} days, and a season's "
            f"total stamped at its start knows the future. Give it for every {freq}, with each "
            "value at the last step that it covers."
        )
    if "index" in data.attrs:
        return read_variable(data.rename(name), freq, max_missing=max_missing)
    return read_record({name: data}, freq, any_values=[name], max_missing=max_missing)
