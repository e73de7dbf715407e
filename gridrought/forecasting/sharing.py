"""What cells share, and so takes a pass of its own: the skill of runs, and the models of zones."""

import functools
from dataclasses import replace

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.tally import uncounted
from gridrought.forecasting.anomalies import Scaler
from gridrought.forecasting.calibration import Hindcasts, evidence_outputs, pooled_skill
from gridrought.forecasting.folds import (
    TRAINING_STEP,
    ZONE,
    Fold,
    check_training,
    make_fold,
    make_trainer,
)
from gridrought.forecasting.inputs import Inputs, Timeline
from gridrought.forecasting.outlook import Outlook
from gridrought.forecasting.pooling import Pooling, draw_cells, read_zones, train_pool
from gridrought.forecasting.settings import Settings

Shared = dict[str, xr.DataArray]


def with_shared(
    folds: list[Fold], inputs: Inputs, zones: Pooling | None
) -> tuple[list[Fold], Shared]:
    """The folds with any zones' models, and what must cross the bridge besides the inputs."""
    labels = read_zones(zones, inputs.record, folds[0].settings.learns)
    folds = [replace(fold, number=number) for number, fold in enumerate(folds)]
    skill = _measure_skill(folds, inputs) if inputs.timeline.runs else {}
    if labels is None:
        return folds, skill
    return [_pooled(fold, inputs, labels, skill) for fold in folds], skill | {ZONE: labels}


def trained_on_all(
    settings: Settings, inputs: Inputs, zones: Pooling | None, origin: int | None = None
) -> tuple[Fold, Shared]:
    """As `with_shared`, for one fit on the whole record. The `origin` is by default its end."""
    last, trainer = inputs.timeline.last, make_trainer(settings, inputs)
    origin = last if origin is None else origin
    check_training(settings, inputs, last)
    fold = make_fold(settings, inputs, trainer, last, last, range(origin, origin + 1))
    (fold,), shared = with_shared([fold], inputs, zones)
    return fold, shared


def _evidence(folds: list[Fold], timeline: Timeline, raw: Tiles) -> Tiles:
    series, found = timeline.read(raw).series, []
    for fold in folds:
        scaler = Scaler(fold.settings, timeline.steps, fold.cut)
        found.append(Hindcasts(timeline, scaler, fold.past(series)).evidence())
    return {name: np.stack([own[name] for own in found], axis=1) for name in found[0]}


def _measure_skill(folds: list[Fold], inputs: Inputs) -> Shared:
    inputs = inputs.only(predictors=False, runs=True).already_counted()
    compute = functools.partial(_evidence, folds, inputs.timeline)
    with uncounted():
        outputs = evidence_outputs(inputs.timeline, len(folds))
        evidence = folds[0].map_cells(compute, inputs, outputs, {})
    return pooled_skill(evidence, folds[0].settings.ensemble_neighbours)


def _training_rows(fold: Fold, timeline: Timeline, raw: Tiles) -> Tiles:
    task, _ = Outlook(fold, timeline.read(raw), raw).task()
    return {"x": task.x[:, : fold.known], "y": task.y[:, :, : fold.known]}


def _pooled(fold: Fold, inputs: Inputs, zones: xr.DataArray, skill: Shared) -> Fold:
    """`fold` with a model for each zone. Trains at the call."""
    assert fold.trainer is not None
    record, features = inputs.record, fold.trainer.features
    training = record.data.isel({record.dim: slice(np.sum(record.position <= fold.cut))})
    chosen = draw_cells(zones, training.notnull().any([record.dim]), fold.settings.seed)
    is_chosen = xr.Variable(zones.dims, np.isin(np.arange(zones.size), chosen).reshape(zones.shape))
    # Lazily, so that the features of the other cells never exist all at once.
    sampled = {next(iter(record.arrays)): record.data.chunk().where(is_chosen)}
    steps = {TRAINING_STEP: fold.known}
    outputs = {
        "x": Output(steps | {"feature": len(features.names)}, "float64"),
        "y": Output({"lead": len(fold.settings.leads)} | steps, "float64"),
    }
    compute = functools.partial(_training_rows, fold, inputs.already_counted().timeline)
    found = fold.map_cells(compute, inputs, outputs, sampled | skill)
    places = np.unravel_index(chosen, zones.shape)
    points = {dim: xr.Variable("sampled", at) for dim, at in zip(zones.dims, places, strict=True)}
    found = found.isel(points).compute().transpose(..., "sampled", "lead", TRAINING_STEP, "feature")
    x, y = (found[n].values.reshape(-1, *output.dims.values()) for n, output in outputs.items())
    labels = np.resize(zones.values.ravel()[chosen], len(x))
    by_zone = [(x[labels == zone], y[labels == zone]) for zone in range(int(zones.max()) + 1)]
    return replace(fold, pool=train_pool(fold.trainer, by_zone, fold.cut, fold.known))
