"""`forecast`, and the forecaster that is fitted once and used as new steps arrive."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.analysis.results import described, with_provenance
from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.loading import kept
from gridrought.cube.progress import shows_progress
from gridrought.display import Part, Summary
from gridrought.errors import InputError, UnitsError, listed
from gridrought.forecasting.calibration import SKILL_DIMS
from gridrought.forecasting.choices import for_each_choice, read_call, settings_of
from gridrought.forecasting.folds import (
    TRAINING_STEP,
    Fold,
    make_fold,
    make_trainer,
)
from gridrought.forecasting.inputs import (
    DEMAND,
    NEIGHBOURS,
    OWN,
    Inputs,
    read_forecast_inputs,
)
from gridrought.forecasting.layout import dated, finish, forecast_outputs
from gridrought.forecasting.options import ForecastOptions
from gridrought.forecasting.outlook import Outlook
from gridrought.forecasting.pooling import Pool
from gridrought.forecasting.predictors import Predictors
from gridrought.forecasting.runs import Ensembles, ModelRuns
from gridrought.forecasting.settings import Model, Settings
from gridrought.forecasting.sharing import trained_on_all
from gridrought.indices.normals import check_series
from gridrought.kernels.normals import seasonal_moments
from gridrought.kernels.ordering import grouped
from gridrought.learning.input_settings import (
    InputSettings,
    check_input_settings,
    input_settings_of,
)
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale
from gridrought.records.provenance import provenance

_HISTORY = "history_"
_FITTED_DIMS = (TRAINING_STEP, "lead", "candidate", "feature", "term")


def _with_history(series: Tiles, raw: Tiles) -> Tiles:
    """The series that a saved forecaster was trained on. They also fill the gaps of `series`."""
    past = {}
    for name, values in series.items():
        if (history := raw.get(_HISTORY + name)) is not None:
            past[name] = np.full_like(values, np.nan)
            past[name][:, : history.shape[1]] = history
            np.copyto(values, past[name], where=np.isnan(values))
    return past


def _check_new_steps(fold: Fold, raw: Tiles) -> None:
    """The steps since a forecaster's training, against the climate of its history."""
    timeline, history = fold.timeline, raw[_HISTORY + OWN]
    new, months = slice(history.shape[1], timeline.last + 1), timeline.steps.month - 1
    if new.start >= new.stop:
        return
    demand = raw.get(_HISTORY + DEMAND, np.zeros(1))  # which was taken from the rain
    for name, cleaner in timeline.inputs.items():
        past = demand if name == DEMAND else history + demand
        normals = np.empty((2, len(history), 12, history.shape[2]))
        seasonal_moments(past, grouped(months[: new.start], 12), normals)
        own, steps = cleaner.rows(new, cleaner.source[new]), timeline.steps[new]
        check_series(name, own, raw[name], normals.swapaxes(0, 1), steps, np.ones(len(steps), bool))


def _forecast_tiles(fold: Fold, check: bool, raw: Tiles) -> Tiles:
    if check:
        _check_new_steps(fold, raw)
    now = fold.timeline.read(raw)
    past = _with_history(now.series, raw) if _HISTORY + OWN in raw else None
    outlook, origin = Outlook(fold, now, raw, past), np.array(fold.origins)
    if fold.timeline.runs:
        fold.timeline.runs.tell_of_empty(now.series, fold.origins[0] + 1)
    leads = [outlook.issue(position, origin) for position in range(len(fold.settings.leads))]
    found = {name: np.concatenate([lead[name] for lead in leads], axis=1) for name in leads[0]}
    if fold.settings.blends:
        found["learned_weight"] = outlook.learned["weights"].sum(axis=2)
    return found


def _forecast(
    fold: Fold, inputs: Inputs, extra: Mapping[str, xr.DataArray], check: bool = False
) -> xr.Dataset:
    settings, steps, last = fold.settings, fold.timeline.steps, fold.timeline.last
    if fold.timeline.runs:
        fold.timeline.runs.check_origin(steps, last, settings.unknown_windows)
    dims = {"lead": len(settings.leads)}
    outputs = forecast_outputs(fold, dims)
    if settings.blends:
        text = "Weight of the learned models against the conditional"
        outputs["learned_weight"] = described(text, dims=dims)
    core = _FITTED_DIMS if _HISTORY + OWN in extra else ()
    compute = functools.partial(_forecast_tiles, fold, check)
    result = fold.map_cells(compute, inputs, outputs, extra, core)
    if not any(array.chunks for array in inputs.arrays.values()):
        result = result.compute()  # only a large forecaster was lazy
    return finish(dated(result, inputs, fold, "predicted"), inputs, [fold])


@public("data")
@shows_progress
def forecast(
    data: Data,
    *,
    index: str = "spi",
    scale: Scale = 1,
    lead: int | Sequence[int] = (1, 2, 3),
    model: Model | Sequence[Model] = "auto",
    origin: str | None = None,
    **options: Unpack[ForecastOptions],
) -> xr.Dataset:
    """Forecast an index in every cell: its mean, quantiles and the chance of each class.

    Parameters
    ----------
    data : DataArray or Dataset
        The raw inputs of the index, such as `pr`, and any predictors.
    index : str
        "spi", "nspi", "spei" or "ssi".
    zones : path, GeoDataFrame, DataArray or bool, optional
        Train one model for each zone, given as for `gd.zonal_mean`, or for all cells if True.
    calibration : period, optional
        The years, months or dates of the index's fit. By default the whole training period.
    scheme : str
        The classes whose probabilities are given: "mckee" or "usdm".
    origin : str, optional
        The last step to use, such as "2015-06". By default the last complete one.

    Returns
    -------
    Dataset
        `predicted`, `quantiles` (by `level`), `probability` (by `drought_class`),
        `drought_probability` and `status`, along `lead` with its `valid_time`. With an ensemble,
        also `tercile_probability` and `ensemble_weight`. Lazy if `data` is.

    References
    ----------
    The conditional forecast is after Lyon et al. (2012), doi:10.1175/JAMC-D-11-0132.1.

    Examples
    --------
    >>> import gridrought as gd
    >>> outlook = gd.forecast(gd.sample().pr, scale=6, lead=[1, 2, 3])
    >>> outlook.probability.dims
    ('lead', 'drought_class', 'lat', 'lon')
    """

    def run(settings: Settings, inputs: Inputs, _: Inputs) -> xr.Dataset:
        fold, extra = trained_on_all(settings, inputs, options["zones"])
        return _forecast(fold, inputs, extra)

    return for_each_choice(run, data, scale, model, origin, index=index, lead=lead, **options)


@dataclass(repr=False, eq=False)
class Forecaster(Summary):
    """A forecaster that is trained once, and used as new steps arrive.

    Attributes
    ----------
    settings : Settings
        The options of the training.
    fitted : Dataset
        The training series. For a model in each cell, also its `weights`, `spread`, `selected`
        features and coefficients. Lazy if it is too large for the memory budget.
    pool : Pool or None
        The models of the zones, if there are zones.
    predictors : list of str
        The names of the predictors.
    units : dict
        The units of each input, which new data must share.
    start, per_year : int
        The first step of training, counted from year 0, and the steps in a year.
    input_settings : dict
        How any PET or index among the inputs was made.
    run_leads : dict
        The leads of each model and variable of the ensemble.
    run_delay : int
        The months for which a run serves after its first.
    """

    settings: Settings
    fitted: xr.Dataset = field(metadata={"whole": (*_FITTED_DIMS, "fold", *SKILL_DIMS)})
    pool: Pool | None
    predictors: list[str]
    units: dict[str, str]
    start: int
    per_year: int
    input_settings: InputSettings = field(default_factory=dict)
    run_leads: dict[str, list[int]] = field(default_factory=dict)
    run_delay: int = 0

    @classmethod
    def _from_format_1(cls, making: InputSettings, **fields: Any) -> Self:
        return cls(**fields, input_settings=making)

    @public("data")
    def forecast(
        self,
        data: Data,
        *,
        ensemble: Ensembles | None = None,
        predictors: Predictors | None = None,
        origin: str | None = None,
        check: bool = True,
    ) -> xr.Dataset:
        """Forecast from the last step of `data`. Nothing is tuned again.

        Parameters
        ----------
        data : DataArray or Dataset
            The inputs of the index. Only the steps since training are needed.
        ensemble : Dataset, path or dict, optional
            The latest runs, if it was trained with an ensemble. The hindcasts are not needed.
        predictors : str, list, dict, Dataset or DataFrame, optional
            Those of the training. By default they are taken from `data` by name.
        origin : str, optional
            The last step to use, such as "2015-06". By default the last complete one.
        check : bool
            Refuse new data that the climate of the training rules out, as `gd.update` does.

        Returns
        -------
        Dataset
            As from `gd.forecast`.
        """
        predictors = self.predictors if predictors is None else predictors
        if (ensemble is None) == bool(self.run_leads):
            raise InputError(
                f"The forecaster was trained with {listed(self.run_leads)}. Give its "
                "latest run as ensemble."
                if self.run_leads
                else "The forecaster was trained without an ensemble. Fit it again with hindcasts."
            )
        trained = ModelRuns(self.run_leads, {}, self.run_delay)
        inputs = read_forecast_inputs(
            data, predictors, ensemble, self.settings, origin, self.start, trained
        )
        inputs = self._checked(inputs)
        trainer, last = make_trainer(self.settings, inputs), inputs.timeline.last
        fold = make_fold(
            self.settings, inputs, trainer, self._cut, self._cut, range(last, last + 1)
        )
        fold = replace(fold, pool=self.pool)
        self._check_fit(fold)
        fitted = {str(name): array for name, array in self.fitted.items()}
        has_climate = all(_HISTORY + name in fitted for name in inputs.timeline.names)
        result = _forecast(fold, inputs, fitted, check and has_climate)
        return with_provenance(result, {}, result, self.fitted)

    @property
    def _cut(self) -> int:
        return self.fitted.sizes[TRAINING_STEP] - 1

    def _check_fit(self, fold: Fold) -> None:
        """Kernels trust these sizes, and the settings may have been changed since the fit."""
        if fold.trainer is None or self.pool is not None:
            return
        for name, output in fold.trainer.outputs(self._cut).items():
            sizes = self.fitted[name].sizes if name in self.fitted else {}
            if any(sizes.get(dim) != size for dim, size in output.dims.items()):
                raise InputError(
                    f"The forecaster's {name} do not match its settings. Fit it again."
                )

    def _checked(self, inputs: Inputs) -> Inputs:
        """`inputs`, if they continue the training, with the predictors in the same order."""
        steps, last = inputs.timeline.steps, inputs.timeline.last
        trained = self.fitted.attrs["training_period"]
        if steps.per_year != self.per_year:
            raise InputError("The data is in another calendar than the training data. Convert it.")
        if last < self._cut:
            raise InputError(
                f"The forecaster was trained on {trained}, past the origin of this forecast. Give "
                "newer data, or use gd.forecast(origin=...) or gd.backtest for the past."
            )
        if inputs.units != self.units:
            raise (InputError if inputs.units.keys() != self.units.keys() else UnitsError)(
                f"The forecaster was trained on {self.units}, but got {inputs.units}. Pass the "
                "same variables and predictors, with units on both or neither."
            )
        check_input_settings(self.input_settings, inputs.by_name)
        first = int(np.searchsorted(steps.key, inputs.record.steps.key[0]))
        if first > self._cut + 1 and last - first + 1 < self.settings.reach:
            raise InputError(
                f"The forecaster was trained on {trained} and the data starts in "
                f"{steps.label(first)}. Give every step from {steps.label(self._cut + 1)} on."
            )
        names = [*self.predictors, NEIGHBOURS] if self.settings.neighbours else self.predictors
        return replace(inputs, predictors={name: inputs.predictors[name] for name in names})

    def _summary(self) -> list[Part]:
        s = self.settings
        parts: list[Part] = [
            f"Forecaster of {s.index.upper()}-{s.scale}, model {s.attrs['model']}, "
            f"lead {', '.join(map(str, s.leads))}",
            f"Trained on {self.fitted.attrs['training_period']}. "
            f"Predictors: {', '.join(self.predictors) or 'none'}. "
            f"Ensemble: {', '.join(self.run_leads) or 'none'}.",
        ]
        if "weights" in self.fitted or self.pool is not None:
            if self.pool is None:
                weights = self.fitted["weights"].transpose(..., "lead", "candidate").data
            else:
                weights = self.pool.weights[:-1]
            cells = tuple(range(weights.ndim - 2))
            mean = np.asarray(np.nansum(weights, cells) / np.isfinite(weights).sum(cells).clip(1))
            names, columns = self.fitted["candidate"].values, [f"lead {n}" for n in s.leads]
            parts += ["Mean weight of each candidate:", pd.DataFrame(mean.T, names, columns)]
        return parts


def _fit_tiles(fold: Fold, raw: Tiles) -> Tiles:
    now = fold.timeline.read(raw)
    found = {_HISTORY + name: series[:, : fold.cut + 1] for name, series in now.series.items()}
    if fold.trainer is None or fold.pool is not None:
        return found
    task, _ = Outlook(fold, now, raw).task()
    return found | fold.trainer.fit(task, fold.cut, fold.known)


@public("data")
@shows_progress
def fit_forecaster(
    data: Data,
    *,
    index: str = "spi",
    scale: int = 1,
    lead: int | Sequence[int] = (1, 2, 3),
    model: Model = "auto",
    origin: str | None = None,
    **options: Unpack[ForecastOptions],
) -> Forecaster:
    """Train a forecaster now, to forecast later from the new steps alone.

    Parameters
    ----------
    data : DataArray or Dataset
        The raw inputs of the index, such as `pr`, and any predictors.
    index : str
        "spi", "nspi", "spei" or "ssi".
    zones : path, GeoDataFrame, DataArray or bool, optional
        Train one model for each zone, given as for `gd.zonal_mean`, or for all cells if True.
    calibration : period, optional
        The years, months or dates of the index's fit. By default the whole training period.
    scheme : str
        The classes whose probabilities are given: "mckee" or "usdm".
    origin : str, optional
        The last step to use, such as "2015-06". By default the last complete one.
    scale : int
        Steps in a window, up to ten years.

    Returns
    -------
    Forecaster
        Keep it with `gd.save_model`, and call its `forecast`. The index stays calibrated as now.

    Examples
    --------
    >>> import gridrought as gd
    >>> pr = gd.sample().pr
    >>> forecaster = gd.fit_forecaster(pr[:-1], scale=6, lead=1)
    >>> str(forecaster.forecast(pr[-1:]).valid_time.values)[:7]
    '2021-01'
    """
    settings = settings_of(index=index, scale=scale, lead=lead, model=model, **options)
    inputs = read_call(data, [settings], options, origin)
    fold, extra = trained_on_all(settings, inputs, options["zones"])
    steps, trainer = fold.timeline.steps, fold.trainer
    history = Output({TRAINING_STEP: fold.cut + 1}, "float64")
    outputs = {_HISTORY + name: history for name in fold.timeline.names}
    if trainer is not None and fold.pool is None:
        outputs |= trainer.outputs(fold.cut)
    fitted = fold.map_cells(functools.partial(_fit_tiles, fold), inputs, outputs, extra)
    fitted = fitted.assign({name: array.variable for name, array in extra.items()})
    fitted = kept(fitted)
    if trainer is not None:
        names = {"candidate": trainer.labels, "feature": trainer.features.names}
        fitted = fitted.assign_coords(names | {"lead": list(settings.leads)})
    fitted.attrs = provenance(*inputs.arrays.values(), fitted=fold.fitted_through)
    fitted.attrs["training_period"] = fold.training_period
    own = [name for name in inputs.predictors if name != NEIGHBOURS or not settings.neighbours]
    runs = fold.timeline.runs or ModelRuns({}, {}, 0)
    return Forecaster(
        settings=settings,
        fitted=fitted,
        pool=fold.pool,
        predictors=own,
        units=inputs.units,
        start=int(steps.key[0]),
        per_year=steps.per_year,
        input_settings=input_settings_of(inputs.by_name),
        run_leads=runs.leads,
        run_delay=runs.delay,
    )
