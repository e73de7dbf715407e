"""The variables, coordinates and attributes of a forecast."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from gridrought.analysis.results import described, with_provenance
from gridrought.cube.bridge import Output
from gridrought.cube.tally import count
from gridrought.forecasting.folds import Fold
from gridrought.forecasting.inputs import Inputs
from gridrought.kernels.status import Status
from gridrought.records.flags import status_attrs
from gridrought.records.timeaxis import dated_dims

STATUS_ATTRS = status_attrs("Outcome of the forecast", Status)
FORMAT_VERSION = 1
TERCILES = ("below_normal", "normal", "above_normal")
_COLUMN_DIMS = ("level", "drought_class", "tercile", "baseline")


def index_attrs(fold: Fold, role: str) -> dict[str, Any]:
    attrs = fold.pipeline.index.attrs | fold.pipeline.attrs | {"scheme": fold.settings.scheme}
    return attrs | {"long_name": f"{attrs['long_name']}, {role}"}


def forecast_outputs(fold: Fold, dims: Mapping[Any, int]) -> dict[str, Output]:
    settings, classes = fold.settings, fold.settings.classes

    def output(long_name: str, **own: int) -> Output:
        return described(long_name, dims={**dims, **own})

    of_runs = {
        "tercile_probability": output(
            "Probability of each third of the training years, for the total of the unknown months",
            tercile=len(TERCILES),
        ),
        "ensemble_weight": output("Share of that total's variance that the ensemble explains"),
    }
    return {
        "predicted": Output(dims, attrs=index_attrs(fold, "forecast mean")),
        "quantiles": output("Quantiles of the forecast", level=len(settings.quantiles)),
        "probability": output("Probability of each class", drought_class=len(classes.names)),
        "drought_probability": output(f"Probability of an index of {classes.threshold} or less"),
        "status": Output(dims, np.int8, Status.NO_DATA, STATUS_ATTRS),
    } | (of_runs if fold.timeline.runs else {})


def dated(result: xr.Dataset, inputs: Inputs, fold: Fold, main: str) -> xr.Dataset:
    """With the `origin` and each `valid_time`. The user is told if `main` is all missing."""
    steps, origin = fold.timeline.steps, fold.origins[0]
    like = inputs.record.data[inputs.record.dim].values
    stamps = steps[origin + np.array([0, *fold.settings.leads])].stamps(like)
    result = result.drop_vars(["valid_time", "origin"], errors="ignore")
    result.coords["valid_time"] = "lead", stamps[1:], {"long_name": "Step forecast"}
    result.coords["origin"] = xr.Variable("one", stamps, {"long_name": "Last step known"})[0]
    count(
        result[main].chunks is None and np.isnan(result[main].values).all(),
        f"No cell has a forecast from {steps.label(origin)}; `status` says why. If the record ends "
        "in empty steps, set origin to the last one with data.",
    )
    return result


def finish(result: xr.Dataset, inputs: Inputs, folds: list[Fold]) -> xr.Dataset:
    """Label the dimensions that `result` has, and drop that of a single lead."""
    fold, settings = folds[0], folds[0].settings
    labels = {
        "lead": (np.array(settings.leads, np.int32), f"Lead in {settings.freq}s"),
        "level": (np.array(settings.quantiles), "Probability below the quantile"),
        "drought_class": (np.array(settings.classes.names), "Class, driest first"),
        "tercile": (np.array(TERCILES), "Third of the training years"),
    }
    for dim, (values, long_name) in labels.items():
        if dim in result.dims:
            result.coords[dim] = dim, values, {"long_name": long_name}
    result.attrs = {
        "gridrought_forecast_version": FORMAT_VERSION,
        **settings.attrs,
        "predictors": ", ".join(inputs.predictors) or "none",
        "ensemble": ", ".join(inputs.means) or "none",
        "pooling": "cell" if fold.pool is None else "zone",
        "training_period": fold.training_period,
    }
    fitted = max(own.fitted_through for own in folds)
    result = with_provenance(result, {}, *inputs.arrays.values(), fitted=fitted)
    return result if settings.has_lead_dim else result.isel(lead=0)


def as_columns(result: xr.Dataset) -> xr.Dataset:
    """A variable for each quantile, class and baseline, so that one table holds them all."""
    columns, result = {}, result.copy()
    if "lead" not in result.dims:
        result = result.expand_dims("lead")
    for name in {"origin", "valid_time"}.intersection(result.coords):
        result.coords[name] = result[name].variable.set_dims({"lead": result.sizes["lead"]})
    for name, at_sea in [("status", Status.NO_DATA), ("n", 0)]:
        if name in result:  # so that the sea has no rows
            result[name] = result[name].where(result[name] != at_sea)
    for key, array in result.items():
        dim = next((dim for dim in _COLUMN_DIMS if dim in array.dims), None)
        if dim is None:
            columns[str(key)] = array
            continue
        for label in result[dim].values:
            columns[f"{key}_{label}"] = array.sel({dim: label}, drop=True)
    return xr.Dataset(columns, attrs=result.attrs)


def as_table(result: xr.Dataset) -> xr.Dataset:
    """`as_columns` of the scores alone: without curves, single years or single forecasts."""
    if "act" in result:  # an outlook bears on one month's trigger
        (season,) = set(result["threshold"].dims) - set(result["act"].dims)
        now = result[["act", "outlook_probability", "outlook_threshold"]]
        now = now.where(result["outlook_season"] == result[season])
        result = result.drop_vars("outlook_season").assign(now.transpose(*result["threshold"].dims))
    too_long = {"bin", "rank", "threshold"} if "roc_area" in result else {"year"}
    too_long.update(map(str, dated_dims(result)))
    return as_columns(result.drop_dims(too_long & set(result.dims)))
