"""A few lines on a forecast or a backtest, for the terminal."""

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.kernels.status import Status


def _by_lead(table: xr.Dataset) -> xr.Dataset:
    return table if "lead" in table.dims else table.expand_dims("lead")


def _medians(columns: dict[str, xr.DataArray]) -> str:
    """A row for each scale and lead, with the median over the cells."""
    table = _by_lead(xr.Dataset(columns).compute())
    rows = [dim for dim in ("model", "scale", "lead") if dim in table.dims]
    labels = pd.MultiIndex.from_product([table[dim].values for dim in rows], names=rows)
    medians = {
        name: pd.DataFrame(array.transpose(..., *rows).values.reshape(-1, len(labels))).median()
        for name, array in table.items()
    }
    frame = pd.DataFrame(medians).set_axis(labels).reset_index()
    return frame.to_string(index=False, float_format="{:.3f}".format, na_rep="-")


def _status_counts(status: xr.DataArray) -> str:
    counts = np.bincount(np.nan_to_num(status.values, nan=Status.NO_DATA).astype(np.int8).ravel())
    pairs = zip(status.attrs["flag_meanings"].split(), counts, strict=False)
    return "Status: " + ", ".join(f"{count:,} {name}" for name, count in pairs if count)


def _model(result: xr.Dataset) -> str:
    name = f"model {result.attrs['model']}" if "model" in result.attrs else "several models"
    runs = result.attrs.get("ensemble", "none")
    return name if runs == "none" else f"{name}, with {runs}"


def _tested(result: xr.Dataset) -> str:
    text = f"{_model(result)}, tested on {result.attrs['test_period']}"
    if result.attrs.get("uses_later_years") == "yes":
        text += ", each year by a fit that uses later years"
    return text


def describe_forecast(result: xr.Dataset) -> str:
    a = result.attrs
    title = f"{a['index'].upper()} from {str(result['origin'].values)[:10]}, {_model(result)}"
    columns = {name: result[name] for name in ("predicted", "drought_probability")}
    lines = [f"{title}. Median cell:", _medians(columns), _status_counts(result["status"])]
    if np.isnan(result["predicted"].values).all():
        lines.append(
            "No cell has a forecast. If the record ends in empty steps, set --origin to the last "
            "one with data; if the window reaches back over a gap, use a shorter --scale."
        )
    return "\n".join(lines)


def describe_backtest(result: xr.Dataset) -> str:
    a = result.attrs
    columns = {name: result[name] for name in ("rmse", "r2", "crps", "brier", "coverage")}
    for baseline in result["baseline"].values:
        columns[f"vs {baseline}"] = result["skill"].sel(baseline=baseline, drop=True)
    title = f"{a['index'].upper()}, {_tested(result)}"
    return f"{title}. Median cell; 'vs' is the share of squared error saved:\n{_medians(columns)}"


def describe_rain_needed(result: xr.Dataset) -> str:
    origin, target = str(result["origin"].values)[:10], result.attrs["target"]
    title = f"Rain needed after {origin} for an SPI of {target:g}, {_model(result)}"
    columns = {name: result[name] for name in ("needed", "probability", "usual_probability")}
    return "\n".join(
        [f"{title}. Median cell:", _medians(columns), _status_counts(result["status"])]
    )


def describe_verification(result: xr.Dataset) -> str:
    year = result.sel(season="all", baseline="conditional", drop=True)
    names = ("crps", "brier", "roc_area", "crps_skill", "crps_skill_lower", "crps_skill_upper")
    columns = {name.removeprefix("crps_skill_"): year[name] for name in names}
    place = "Median zone" if "zone" in result.dims else "All cells"
    return (
        f"{result.attrs['index'].upper()}, {_tested(result)}. {place}, all seasons; the skill is "
        f"against conditional, with its {result.attrs['confidence_level']:.0%} interval:\n"
        f"{_medians(columns)}"
    )


def describe_triggers(result: xr.Dataset) -> str:
    counts = result[["has_skill", "hits", "misses", "false_alarms"]].assign(
        triggers=result["years"] > 0
    )
    counts = counts.sum([dim for dim in counts.dims if dim not in ("model", "scale", "lead")])
    table = _by_lead(counts).reset_coords(drop=True)
    frame = table.to_dataframe()[["triggers", "has_skill", "hits", "misses", "false_alarms"]]
    return (
        f"{result.attrs['index'].upper()}, {_tested(result)}. Acting once in "
        f"{result.attrs['return_period']:g} years; bad years are {result.attrs['bad_years']}:\n"
        f"{frame.reset_index().to_string(index=False)}"
    )


def describe_actions(result: xr.Dataset) -> str:
    """The triggers with skill that an outlook passes."""
    actions = _by_lead(result[["act", "outlook_probability", "outlook_threshold"]])
    for dim in {"model", "scale"}.intersection(actions.dims):  # the outlook may be of only one
        actions = actions.dropna(dim, how="all")
    frame = actions.reset_coords(drop=True).to_dataframe().reset_index()
    passed = frame[frame["act"] == 1].drop(columns="act")
    title = f"The forecast from {result.attrs['outlook_origin']} passes"
    if frame["act"].isna().any():
        title = f"{frame['act'].isna().sum()} triggers lack a forecast, and are not judged. {title}"
    if passed.empty:
        return f"{title} no trigger that has skill."
    return f"{title} these:\n{passed.to_string(index=False, float_format='{:.2f}'.format)}"
