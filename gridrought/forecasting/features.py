"""What the learned models see at each origin, and what they are to predict."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gridrought.cube.bridge import Tiles
from gridrought.errors import OptionError
from gridrought.forecasting.anomalies import Scaler
from gridrought.forecasting.climate import Climate
from gridrought.forecasting.inputs import OWN, Timeline, predictor_key
from gridrought.forecasting.settings import Settings
from gridrought.kernels import hindcasts, lagging, tiles
from gridrought.kernels.simd import LANES
from gridrought.records.steps import Steps

MAX_FEATURES = 100


@dataclass(frozen=True)
class Task:
    """Features `x` (origins, features) and targets `y` (leads, origins).

    A target is NaN where the row cannot be learned from.
    """

    x: np.ndarray
    y: np.ndarray
    leads: tuple[int, ...]

    @property
    def needed(self) -> int:
        """The fewest rows for a fit."""
        return max(12, 2 * self.x.shape[2])

    def stops(self, cut: int | np.ndarray) -> np.ndarray:
        """For each lead, the first origin whose outcome is not yet known at step `cut`."""
        return np.maximum(np.add.outer(-np.array(self.leads), cut) + 1, 0)

    def for_lead(self, position: int, kept: np.ndarray) -> "Task":
        """One lead, with the features not `kept` set to zero."""
        y = np.ascontiguousarray(self.y[:, position : position + 1])
        return Task(self.x * kept[:, None], y, self.leads[position : position + 1])


@dataclass(frozen=True)
class FeatureSet:
    """The columns, in order: lags, predictors, running means, trend, season.

    `rainy` names the series whose square root is taken, to tame their skew.
    """

    settings: Settings
    predictors: tuple[str, ...]
    rainy: tuple[str, ...]
    steps: Steps

    @classmethod
    def of(cls, settings: Settings, timeline: Timeline, predictors: Iterable[str]) -> "FeatureSet":
        rainy = [key for key, own in timeline.predictors.items() if own.variable.name == "pr"]
        rainy += [OWN] if timeline.is_rain else []
        return cls(settings, tuple(predictors), tuple(rainy), timeline.steps)

    def __post_init__(self) -> None:
        if not 0 < self.unseasonal <= MAX_FEATURES:
            raise OptionError(
                f"The model would have {len(self.names)} features. Choose lags, running_means and "
                f"predictors that give from 1 to {MAX_FEATURES}, besides the season."
            )

    @property
    def names(self) -> list[str]:
        s = self.settings
        own = "anomaly" if s.target == "unknown" else s.index
        names = [f"{own}_lag{lag + 1}" for lag in range(s.lags)]
        names += [f"{n}_lag{lag + 1}" for n in self.predictors for lag in range(s.predictor_lags)]
        names += [f"anomaly_mean{width}" for width in s.running_means]
        names += ["trend"] if s.trend else []
        return [*names, "season_cos", "season_sin"] if s.season else names

    @property
    def unseasonal(self) -> int:
        """The number of columns before the two of the season."""
        return len(self.names) - (2 if self.settings.season else 0)

    @property
    def leading(self) -> int:
        """The number of columns that are lags and predictors."""
        return self.settings.lags + len(self.predictors) * self.settings.predictor_lags

    def design(
        self, climate: Climate, series: Tiles, scaler: Scaler
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features (origins, features), and whether a gap was filled at each origin.

        Those marks begin with an axis for the lags, the predictors and the running means.
        """
        s, count, rows = self.settings, len(series[OWN]), len(self.steps)
        x = tiles.empty((count, rows, len(self.names), LANES))
        gaps = np.zeros((3, count, rows, LANES), np.int8)
        columns = []  # values, fill, lags, and which gaps they count as
        anomaly = None
        if s.running_means or s.target == "unknown":
            anomaly = scaler.anomaly(OWN, series[OWN], OWN in self.rainy)
        if s.lags:
            own = anomaly if s.target == "unknown" else climate.index(series[OWN])
            columns.append((*scaler.scaled("lags", np.asarray(own, np.float64), True), s.lags, 0))
        for key in map(predictor_key, self.predictors):
            values = series[key]
            values = scaler.anomaly(key, values, key in self.rainy) if s.anomalies else values
            columns.append((*scaler.scaled(key, values, s.anomalies), s.predictor_lags, 1))
        for width in s.running_means:
            mean = tiles.empty((count, rows, LANES))
            lagging.running_mean(anomaly, width, mean)
            columns.append((*scaler.scaled(f"mean{width}", mean, False), 1, 2))
        column = 0
        for values, fill, lags, kind in columns:
            lagging.put_lags(values, lags, fill, column, x, gaps[kind])
            column += lags
        x[:, :, column:] = self._calendar(climate.cut)[..., None]
        return x, gaps

    def _calendar(self, cut: int) -> np.ndarray:
        elapsed = np.arange(len(self.steps)) / cut
        angle = 2 * np.pi * self.steps.season / self.steps.per_year
        trend = elapsed if self.settings.scaling == "minmax" else (elapsed - 0.5) * 12**0.5
        wanted = [self.settings.trend, self.settings.season, self.settings.season]
        return np.stack([trend, np.cos(angle), np.sin(angle)], axis=1)[:, np.array(wanted, bool)]

    def task(
        self,
        climate: Climate,
        x: np.ndarray,
        gaps: np.ndarray,
        known: int,
        by_runs: list[np.ndarray],
    ) -> Task:
        """The rows whose outcome is there by step `known`, less what is expected `by_runs`."""
        s, y = self.settings, tiles.empty((len(x), len(self.settings.leads), x.shape[1], LANES))
        unusable = np.where(gaps[0], np.nan, 0)
        outcomes: dict[int, np.ndarray] = {}
        for position, lead in enumerate(s.leads):
            steps = s.unknown_steps(lead) if s.target == "unknown" else 0
            if steps not in outcomes:
                found = climate.unknown_scores(steps) if steps else climate.index(climate.past)
                outcomes[steps] = found
            stop = max(known - lead + 1, 0)
            np.add(outcomes[steps][:, lead : known + 1], unusable[:, :stop], y[:, position, :stop])
            y[:, position, stop:] = np.nan
            if by_runs:
                y[:, position] -= by_runs[position][hindcasts.MEAN]
                y[:, position] /= by_runs[position][hindcasts.SPREAD]
        task = Task(x, y, s.leads)
        return task if s.outliers is None else _without_outliers(task, climate.cut, s.outliers)


def _without_outliers(task: Task, cut: int, limit: float) -> Task:
    known = task.x[:, : cut + 1]
    gap = np.abs(task.x - known.mean(axis=1, keepdims=True))
    is_far = (gap > limit * known.std(axis=1, keepdims=True) + 1e-9).any(axis=2)
    return replace(task, y=np.where(is_far[:, None] | (np.abs(task.y) > limit), np.nan, task.y))
