"""From the arguments of a public function to a result for each of its models and scales."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import xarray as xr

from gridrought.errors import OptionError, choose, warn
from gridrought.forecasting.inputs import Inputs, read_forecast_inputs
from gridrought.forecasting.options import IndexOptions, ModelOptions
from gridrought.forecasting.settings import SETUPS, Model, Settings
from gridrought.records.inputs import Data
from gridrought.records.options import Scale, check_scales, plain
from gridrought.records.periods import Period
from gridrought.signatures import keywords_of

_OF_LEARNING = (
    *("tune", "tuning_folds", "lags", "running_means", "season", "trend"),
    *("predictor_lags", "neighbours", "anomalies", "outliers", "select", "k"),
)


def settings_of(**options: Any) -> Settings:
    """From the options of a public function. None takes the setup's value or the default."""
    setup = options.get("setup")
    preset = {} if setup is None else SETUPS[choose("setup", setup, SETUPS)]
    given = preset | {name: value for name, value in options.items() if value is not None}
    own = {field.name: given[field.name] for field in fields(Settings) if field.name in given}
    changed = {
        option.name: plain(options[option.name])
        for option in keywords_of(IndexOptions)
        if plain(options.get(option.name, option.default)) != option.default
    }
    return Settings(**own, index_options=changed)


def _warn_unused(choices: Sequence[Settings], options: Mapping[str, Any], inputs: Inputs) -> None:
    """Of each option that is not at its default, and bears on none of `choices`."""
    learned, needs = [own for own in choices if own.learns], {}
    if options["ensemble"] is None:
        needs["ensemble_neighbours"] = "an ensemble"
    if not inputs.predictors:
        needs |= dict.fromkeys(["predictor_lags", "anomalies"], "predictors")
    if not isinstance(options["select"], str):
        needs["k"] = "the name of a selector as `select`"
    if all(own.model == "linear" for own in learned):
        needs["tune"] = "a model that has settings, such as 'ridge'"
    if not learned:
        needs |= dict.fromkeys(_OF_LEARNING, "a learned model, such as 'auto'")
    defaults = {option.name: option.default for option in keywords_of(ModelOptions)}
    for name, need in needs.items():
        if plain(options[name]) not in (None, defaults[name]):
            warn(f"{name}={options[name]!r} has no effect without {need}.")


def read_call(
    data: Data,
    choices: Sequence[Settings],
    options: Mapping[str, Any],
    origin: str | Period | None,
    in_mm: bool = False,
) -> Inputs:
    """`data` and the inputs among `options`, each of which must be of use to one of `choices`."""
    predictors, ensemble, first = options["predictors"], options["ensemble"], choices[0]
    if predictors is None and options.get("setup"):
        predictors = SETUPS[options["setup"]]["predictors"]
    if ensemble is None and any(not own.learns and own.takes_runs for own in choices):
        raise OptionError("model='ensemble' needs the runs of a model. Give them as ensemble.")
    if ensemble is not None and not any(own.takes_runs for own in choices):
        raise OptionError(
            "An ensemble forecasts the unknown steps, so it is of no use to model='conditional' "
            "or target='index'. Use model='auto' or 'ensemble', or drop it."
        )
    inputs = read_forecast_inputs(data, predictors, ensemble, first, origin, in_mm=in_mm)
    _warn_unused(choices, options, inputs)
    if not any(own.learns for own in choices):
        if inputs.predictors:
            raise OptionError(
                f"model={first.model!r} takes no predictors. Use 'auto', or drop them."
            )
        if options["zones"] is not None and options["zones"] is not False:
            raise OptionError("zones pool a learned model over many cells. Here, leave them out.")
    return inputs


def _along(dim: str, labels: xr.Variable, parts: list[xr.Dataset]) -> xr.Dataset:
    """`parts` joined, without the attributes in which they differ."""
    options: Any = {"coords": "minimal", "compat": "override", "combine_attrs": "drop_conflicts"}
    result = xr.concat(parts, dim, data_vars="all", **options)
    for attrs in (result.attrs, *(variable.attrs for variable in result.variables.values())):
        attrs.pop(dim, None)
    return result.assign_coords({dim: labels})


def for_each_choice(
    run: Callable[[Settings, Inputs, Inputs], xr.Dataset],
    data: Data,
    scale: Scale,
    model: Model | Sequence[Model],
    origin: str | Period | None = None,
    *,
    in_mm: bool = False,
    **options: Any,
) -> xr.Dataset:
    """The results for a public function's arguments. A list of scales or models adds a dimension.

    `run` gets the settings of each, the inputs that these use, and all the inputs.
    """
    scales, has_models = check_scales(scale, 366), isinstance(model, list | tuple)
    models = list(model) if isinstance(model, list | tuple) else [model]
    names = [own.lower() if isinstance(own, str) else " ".join(repr(own).split()) for own in models]
    if not names or len(set(names)) < len(names):
        raise OptionError(f"model={model!r} is empty or repeats a model. List each one once.")
    choices = []
    for name, own in zip(names, models, strict=True):
        blended = {"candidates": ()} if "auto" in names and name != "auto" else {}
        choices.append(settings_of(**options | blended, scale=scales[0], model=own))
    inputs, results = read_call(data, choices, options, origin, in_mm), []
    inputs.record.reserve(["model"] if has_models else [])
    for settings in choices:
        parts = []
        for window in scales:
            used = inputs.only(predictors=settings.learns, runs=settings.takes_runs)
            parts.append(run(replace(settings, scale=window), used, inputs))
            inputs = inputs.already_counted(used.arrays)
        label = xr.Variable("scale", np.array(scales, "i4"), {"long_name": "Length of the window"})
        results.append(_along("scale", label, parts) if np.ndim(scale) else parts[0])
    return _along("model", xr.Variable("model", names), results) if has_models else results[0]
