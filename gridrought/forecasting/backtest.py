"""Forecasts of a held-out period, scored against the outcome and against three baselines."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Unpack

import numpy as np
import xarray as xr

from gridrought.analysis.results import described
from gridrought.analysis.scores import score_attrs, scores
from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.progress import shows_progress
from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError, choose
from gridrought.forecasting.choices import for_each_choice
from gridrought.forecasting.climate import Members
from gridrought.forecasting.folds import (
    Fold,
    check_training,
    make_fold,
    make_trainer,
    refuse_inputs_that_saw,
)
from gridrought.forecasting.inputs import OWN, Inputs
from gridrought.forecasting.layout import finish, forecast_outputs, index_attrs
from gridrought.forecasting.options import ForecastOptions
from gridrought.forecasting.outlook import Outlook
from gridrought.forecasting.pooling import Pooling
from gridrought.forecasting.runs import ModelRuns
from gridrought.forecasting.settings import Model, Settings
from gridrought.forecasting.sharing import with_shared
from gridrought.kernels import ensembles
from gridrought.kernels.status import Status
from gridrought.records.arrays import missing_with, ratio_or_nan
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale, check_count, plain
from gridrought.records.periods import Train, training_ends

BASELINES = ("climatology", "persistence", "conditional")
DETERMINISTIC = ("n", "mbe", "mae", "mse", "rmse", "r", "r2")
# What a forecast and its baselines are compared by.
COMPARED = ("predicted", "step_crps", "drought_probability")
SKILLS = {"mse": "skill", "crps": "crps_skill", "brier": "brier_skill"}
LEAVE_YEAR_OUT = "leave-year-out"
TRAIN = 0.8


def _origins(
    validation: str, first: int, last: int, folds: int | None, refit: int | None, per_year: int
) -> list[int]:
    """The origin at which each fold is fitted, then `last`."""
    if validation == "rolling":
        every = check_count("refit", per_year if refit is None else refit, 1)
        return [*range(first, last, every), last]
    usual = 1 if validation == "holdout" else min(4, last - first)
    blocks = check_count("folds", usual if folds is None else folds, 1, last - first)
    return [first + block * (last - first) // blocks for block in range(blocks + 1)]


def _compared(members: Members, threshold: float, observed: np.ndarray) -> np.ndarray:
    """The mean, CRPS and drought probability, as (origins, 3)."""
    summary = members.summary((), [threshold], observed)
    return summary[:, :, [ensembles.MEAN, ensembles.CRPS, ensembles.FIRST_QUANTILE]]


def _with_baselines(
    outlook: Outlook, index: np.ndarray, origins: np.ndarray, lead: int, own: Tiles
) -> np.ndarray:
    """The `own` forecast and then each baseline, as (origins, forecasts, 3)."""
    climate, threshold = outlook.climate, outlook.settings.classes.threshold
    observed = index[:, origins + lead]
    latest = index[:, origins]
    in_drought = missing_with(latest <= threshold, latest)
    persistence = np.stack([latest, abs(latest - observed), in_drought], axis=2)
    forecast = conditional = np.stack([own[name] for name in COMPARED], axis=2)
    if outlook.settings.learns or outlook.by_runs:
        unknown = climate.unknown(origins + lead, lead)
        members = climate.index_members(outlook.now.series[OWN], origins, lead, unknown)
        members.count[climate.status(origins + lead) > Status.OFTEN_ZERO] = 0
        conditional = _compared(members, threshold, observed)
    climatology = _compared(climate.climatology(origins + lead), threshold, observed)
    return np.stack([forecast, climatology, persistence, conditional], axis=2)


def _score(found: Tiles, threshold: float) -> Tiles:
    """Scores over time, the second axis. Skill compares only the steps that both forecast."""
    observed, quantiles, forecasts = found["observed"], found["quantiles"], found["compared"]
    result = scores(found["predicted"], observed, axis=1, names=DETERMINISTIC)
    inside = (observed >= quantiles[:, :, :, 0]) & (observed <= quantiles[:, :, :, -1])
    result["coverage"] = ratio_or_nan(inside.sum(axis=1), result["n"])
    # The baseline's mean loss and then ours, on the steps that both forecast.
    losses = np.empty((2, len(forecasts), *forecasts.shape[2:]))
    ensembles.mean_losses(forecasts, observed, threshold, losses)
    for k, (name, skill) in enumerate(SKILLS.items()):
        result.setdefault(name, losses[0, :, :, 0, k])
        theirs, ours = losses[:, :, :, 1:, k]
        result[f"baseline_{name}"] = theirs
        result[skill] = 1 - ratio_or_nan(ours, theirs)
    return result | {"baseline_rmse": np.sqrt(result["baseline_mse"])}


def _by_year(fold: Fold, lead: int) -> list[np.ndarray]:
    """The fold's origins whose target is in the record, a year of targets at a time."""
    origins = np.arange(fold.origins.start, min(fold.origins.stop, fold.timeline.last - lead + 1))
    years = fold.timeline.steps.year[origins + lead]
    wanted = fold.timeline.steps.year[fold.left_out[-1:]] if fold.left_out else np.unique(years)
    return [origins[years == year] for year in wanted if year in years]


def _backtest_tiles(folds: list[Fold], tested: slice, raw: Tiles) -> Tiles:
    timeline, settings = folds[0].timeline, folds[0].settings
    batch, first, parts = timeline.read(raw), tested.start, defaultdict(list)
    for fold in folds:
        outlook = Outlook(fold, batch, raw)
        index = outlook.climate.index(batch.series[OWN])
        if fold is folds[0]:  # the first steps have no forecast at the longer leads
            observed = index[:, tested, None].repeat(len(settings.leads), axis=2)
        for position, lead in enumerate(settings.leads):
            for origins in _by_year(fold, lead):
                rows = slice(origins[0] + lead - first, origins[-1] + lead - first + 1)
                outcome = observed[:, rows, position] = index.take(origins + lead, axis=1)
                own = outlook.issue(position, origins, outcome)
                own["compared"] = _with_baselines(outlook, index, origins, lead, own)
                for name, values in own.items():
                    parts[name].append((rows, position, values))
    found = {"observed": observed}
    unreached = Status.GAP_BEFORE_ORIGIN if folds[0].left_out else Status.ORIGIN_IN_TRAINING
    for name, pieces in parts.items():
        blank = np.int8(unreached) if name == "status" else np.float32(np.nan)
        found[name] = np.full((*observed.shape[:3], *pieces[0][2].shape[2:]), blank)
        for rows, position, values in pieces:
            found[name][:, rows, position] = values
    for position, name in enumerate(COMPARED):
        found[f"baseline_{name}"] = found["compared"][:, :, :, 1:, position]
    return found | _score(found, settings.classes.threshold)


def _outputs(fold: Fold, time: dict[Any, int]) -> dict[str, Output]:
    settings = fold.settings
    lead, threshold = {"lead": len(settings.leads)}, settings.classes.threshold
    against = lead | {"baseline": len(BASELINES)}
    low, high = settings.quantiles[0], settings.quantiles[-1]
    texts = {
        "baseline_predicted": (time | against, "Forecast mean of the baseline"),
        "baseline_drought_probability": (time | against, "Drought probability of the baseline"),
        "baseline_step_crps": (time | against, "CRPS of each forecast of the baseline"),
        "step_crps": (time | lead, "CRPS of each forecast"),
        "rank": (time | lead, "Place of the outcome among the members, from 0 to 1"),
        "crps": (lead, "Continuous ranked probability score"),
        "brier": (lead, f"Brier score for an index of {threshold} or less"),
        "coverage": (lead, f"Share of outcomes between the quantiles {low} and {high}"),
        "skill": (against, "1 - MSE / MSE of the baseline"),
        "crps_skill": (against, "1 - CRPS / CRPS of the baseline"),
        "brier_skill": (against, "1 - Brier score / Brier score of the baseline"),
        "baseline_rmse": (against, "Root mean squared error of the baseline"),
        "baseline_crps": (against, "CRPS of the baseline"),
        "baseline_brier": (against, "Brier score of the baseline"),
    }
    return {
        **forecast_outputs(fold, time | lead),
        "observed": Output(time | lead, attrs=index_attrs(fold, "observed")),
        **{name: Output(lead, attrs=score_attrs(name, "1")) for name in DETERMINISTIC},
        "n": Output(lead, np.int32, 0, score_attrs("n", "1")),
        **{name: described(text, dims=dims) for name, (dims, text) in texts.items()},
    }


def _forward_folds(
    settings: Settings,
    inputs: Inputs,
    train: Train,
    validation: str,
    folds: int | None,
    refit: int | None,
) -> list[Fold]:
    """Fits that each see only what came before their origins."""
    steps, last = inputs.timeline.steps, inputs.timeline.last
    trainer, (cut, known) = make_trainer(settings, inputs), training_ends(train, steps[: last + 1])
    if known > cut and settings.tuning_folds is not None:
        count(1, f"tuning_folds has no effect, since train={train!r} sets steps aside for tuning.")
    if last - known < max(settings.leads):
        raise OptionError(
            f"train={train!r} leaves {last - known} steps to test on, too few for "
            f"lead={max(settings.leads)}. End the training earlier."
        )
    edges = _origins(validation, known, last, folds, refit, steps.per_year)
    check_training(settings, inputs, cut)
    return [
        make_fold(settings, inputs, trainer, start - known + cut, start, range(start, stop))
        for start, stop in pairwise(edges)
    ]


def _folds_by_year(settings: Settings, inputs: Inputs, runs: ModelRuns | None) -> list[Fold]:
    """A fit without each year, and without the steps between it and its first origins."""
    steps, last, longest = inputs.timeline.steps, inputs.timeline.last, max(settings.leads)
    trainer, years = make_trainer(settings, inputs), steps.year[: last + 1]
    tested = years
    if runs is not None:  # the years that the runs cover, whichever model is being tested
        ends = [
            (own[0] + runs.leads[n][0], own[-1] + runs.leads[n][-1])
            for n, own in runs.starts.items()
        ]
        tested = years[min(np.min(ends) - 1, last) : np.max(ends)]
    check_training(settings, inputs, last)
    refuse_inputs_that_saw(inputs, int(np.searchsorted(years, tested[0])))
    whole, folds = make_fold(settings, inputs, trainer, last, last, range(0)), []
    for year in np.unique(tested):
        first, stop = np.searchsorted(years, [year, year + 1]).tolist()
        origins = range(max(first - longest, 0), max(stop - 1, 1))
        folds.append(
            replace(whole, origins=origins, left_out=range(max(first - longest + 1, 0), stop))
        )
    return folds


def _tell_of_origins_without_runs(folds: list[Fold], runs: ModelRuns) -> None:
    settings, covered = folds[0].settings, []
    for lead, ahead in zip(settings.leads, settings.unknown_windows, strict=True):
        covered += [runs.cover(own, ahead) for fold in folds for own in _by_year(fold, lead)]
    has_run = np.concatenate(covered)
    if not has_run.any():
        raise InputError(
            "No run of the ensemble reaches the months that are tested. End the training earlier, "
            f"or use validation={LEAVE_YEAR_OUT!r}."
        )
    count(
        not has_run.all(),
        f"At scale {settings.scale}, {np.sum(~has_run):,} of {len(has_run):,} forecasts have no "
        "run of the ensemble. They are made and scored without it, and have no `ensemble_weight`.",
    )


def _backtest(folds: list[Fold], inputs: Inputs, zones: Pooling | None) -> xr.Dataset:
    steps, dim = inputs.timeline.steps, inputs.record.dim
    tested = slice(folds[0].known + 1, inputs.timeline.last + 1)
    if folds[0].left_out:
        first = np.searchsorted(steps.year, steps.year[folds[0].left_out[-1]])
        tested = slice(int(first), folds[-1].left_out.stop)
    if inputs.timeline.runs:
        _tell_of_origins_without_runs(folds, inputs.timeline.runs)
    folds, shared = with_shared(folds, inputs, zones)
    compute = functools.partial(_backtest_tiles, folds, tested)
    outputs = _outputs(folds[0], {dim: tested.stop - tested.start})
    result = folds[0].map_cells(compute, inputs, outputs, shared)
    result.coords[dim] = dim, inputs.stamps(tested), inputs.record.data[dim].attrs
    result.coords["baseline"] = list(BASELINES)
    return finish(result, inputs, folds).assign_attrs(
        fits=len(folds),
        test_period=f"{steps.label(tested.start)} to {steps.label(tested.stop - 1)}",
        uses_later_years="yes" if folds[0].left_out else "no",
    )


@public("data")
@shows_progress
def backtest(
    data: Data,
    *,
    index: str = "spi",
    scale: Scale = 1,
    lead: int | Sequence[int] = 1,
    model: Model | Sequence[Model] = "auto",
    train: Train = TRAIN,
    validation: str = "holdout",
    folds: int | None = None,
    refit: int | None = None,
    **options: Unpack[ForecastOptions],
) -> xr.Dataset:
    """Forecast the end of the record from its beginning, and score each cell.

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
    train : float, str or a pair
        The share of the record that trains, or its last year, month or day. A pair such as
        (0.6, 0.2) sets the second part aside for tuning, which otherwise uses folds of the first.
    validation : str
        "holdout" fits once. "blocked" divides the rest into blocks, each forecast by a fit on all
        before it. "rolling" fits anew at regular intervals. "leave-year-out", for short hindcasts,
        forecasts each year from a fit on all the others, and so uses later years.
    folds : int, optional
        The number of blocks, for "blocked". By default 4.
    refit : int, optional
        The steps between fits, for "rolling". By default a year.

    Returns
    -------
    Dataset
        The variables of `gd.forecast` and `observed`, along the valid `time`. The scores `n`,
        `mbe`, `mae`, `mse`, `rmse`, `r`, `r2`, `crps`, `brier` and `coverage`. Along `baseline`,
        `skill`, `crps_skill`, `brier_skill` and the baselines' own forecasts and scores. For
        `gd.verify`, each forecast's `step_crps` and `rank`. Lazy if `data` is.

    Examples
    --------
    >>> import gridrought as gd
    >>> test = gd.backtest(gd.sample().pr, scale=6, lead=1, train=0.8)
    >>> bool(test.skill.sel(baseline="persistence").mean() > 0)
    True
    """
    choose("validation", validation, ["holdout", "blocked", "rolling", LEAVE_YEAR_OUT])
    for name, value, owner in [("folds", folds, "blocked"), ("refit", refit, "rolling")]:
        if value is not None and validation != owner:
            raise OptionError(
                f"{name}={value!r} is for validation={owner!r}. Set that, or drop it."
            )
    if validation == LEAVE_YEAR_OUT and plain(train) != TRAIN:
        raise OptionError(f"validation={validation!r} tests every year. Leave train out.")

    def run(settings: Settings, inputs: Inputs, everything: Inputs) -> xr.Dataset:
        if validation == LEAVE_YEAR_OUT:
            fits = _folds_by_year(settings, inputs, everything.timeline.runs)
        else:
            fits = _forward_folds(settings, inputs, train, validation, folds, refit)
        return _backtest(fits, inputs, options["zones"]).assign_attrs(validation=validation)

    return for_each_choice(run, data, scale, model, index=index, lead=lead, **options)
