"""The options that the forecasting functions share, each with its type and default.

`public` spells them out in each function's signature, and `gridrought.docstrings` describes them.
"""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from gridrought.forecasting.pooling import Pooling
from gridrought.forecasting.predictors import Predictors
from gridrought.forecasting.runs import Ensembles
from gridrought.forecasting.settings import QUANTILES, Grid, Model
from gridrought.indices.standardizing import CLIP
from gridrought.records.periods import PeriodLike
from gridrought.records.record import TRACE


class ModelOptions(TypedDict, total=False):
    """What the unknown steps are forecast from, and how."""

    ensemble: Annotated[Ensembles | None, None]
    predictors: Annotated[Predictors | None, None]
    zones: Annotated[Pooling | None, None]
    follow_trend: Annotated[bool, True]
    ensemble_neighbours: Annotated[int, 2]
    candidates: Annotated[Sequence[Model], ()]
    tune: Annotated[bool | Grid, False]
    tuning_folds: Annotated[int | None, None]
    seed: Annotated[int, 0]
    lags: Annotated[int | None, None]
    running_means: Annotated[Sequence[int] | None, None]
    season: Annotated[bool | None, None]
    trend: Annotated[bool, False]
    predictor_lags: Annotated[int, 1]
    neighbours: Annotated[int, 0]
    anomalies: Annotated[bool | None, None]
    scaling: Annotated[str | None, None]
    outliers: Annotated[float | None, None]
    select: Annotated[Model | None, None]
    k: Annotated[int, 5]
    calibration: Annotated[PeriodLike | None, None]
    freq: Annotated[str, "month"]
    max_missing: Annotated[int, 0]


class FitOptions(TypedDict, total=False):
    """Those of an index's fit. At its default, an option leaves the choice to the index."""

    distribution: Annotated[str | Sequence[str] | None, None]
    method: Annotated[str | None, None]
    zeros: Annotated[str, "center"]
    trace: Annotated[float, TRACE]
    clip: Annotated[float | None, CLIP]


class IndexOptions(FitOptions, total=False):
    """The same, with those of NSPI."""

    mean: Annotated[str | Sequence[str] | None, None]
    spread: Annotated[str | Sequence[str] | None, None]
    criterion: Annotated[str, "aic"]
    extrapolate: Annotated[bool, False]
    spline_df: Annotated[int, 3]


class RainOptions(ModelOptions, FitOptions):
    """Those of `rain_needed`."""


class ForecastOptions(ModelOptions, IndexOptions, total=False):
    """Those of `forecast`, `backtest` and `fit_forecaster`."""

    quantiles: Annotated[Sequence[float], QUANTILES]
    scheme: Annotated[str, "mckee"]
    setup: Annotated[str | None, None]
    target: Annotated[str | None, None]
