"""The forecasts of one fold for one batch of cells: fit the index, learn, and draw the members."""

import numpy as np

from gridrought.cube.bridge import Tiles
from gridrought.forecasting.anomalies import Scaler
from gridrought.forecasting.calibration import CORRELATION, SAMPLE_SIZE, Hindcasts
from gridrought.forecasting.climate import Climate, Members, Shift
from gridrought.forecasting.features import Task
from gridrought.forecasting.folds import ZONE, Fold
from gridrought.forecasting.inputs import DEMAND, OWN, Batch
from gridrought.forecasting.training import Trainer
from gridrought.kernels import ensembles, hindcasts
from gridrought.kernels.status import Status
from gridrought.records.arrays import missing_with

_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Outlook:
    """Issued from the series of `now`, and trained on what the fold may see of them, or on `past`.

    `given` is what crossed the bridge, and may hold zones, the skill of runs or an earlier fit. The
    learned models predict only what an ensemble leaves unexplained.
    """

    def __init__(self, fold: Fold, now: Batch, given: Tiles, past: Tiles | None = None) -> None:
        self.fold, self.settings, self.now, self.given = fold, fold.settings, now, given
        self.past = fold.past(now.series) if past is None else past
        self.scaler = Scaler(fold.settings, fold.timeline.steps, fold.cut)
        self.climate = Climate(fold.pipeline, self.past[OWN], fold.cut, self._trend())
        self.by_runs = self._expected_by_runs()
        self._learned: Tiles = {}

    def _trend(self) -> np.ndarray | None:
        if not self.settings.follow_trend:
            return None
        if DEMAND not in self.past:
            return self.scaler.lines(self.past[OWN], sloping=True)
        # Apart, since the noise of the rain would hide a rise in demand that is plain alone.
        rain = self.scaler.lines(self.past[OWN] + self.past[DEMAND], sloping=True)
        return rain - self.scaler.lines(self.past[DEMAND], sloping=True)

    def _expected_by_runs(self) -> list[np.ndarray]:
        """What an ensemble expects at each lead, if there is one."""
        if self.fold.timeline.runs is None:
            return []
        skill = {name: self.given[name][:, self.fold.number] for name in (CORRELATION, SAMPLE_SIZE)}
        runs = Hindcasts(self.fold.timeline, self.scaler, self.past)
        return runs.expected(self.now.series, skill, self.settings.unknown_windows)

    def task(self) -> tuple[Task, np.ndarray]:
        """What there is to learn, and where its features had gaps."""
        assert self.fold.trainer is not None
        features = self.fold.trainer.features
        x, gaps = features.design(self.climate, self.past, self.scaler)
        return features.task(self.climate, x, gaps, self.fold.known, self.by_runs), gaps

    @property
    def learned(self) -> Tiles:
        """`mean` and `reason` (leads, origins), `spread` (leads), `weights` (leads, candidates)."""
        # Not a cached_property, which on Python 3.11 lets only one thread in at a time.
        if not self._learned and self.fold.trainer is not None:
            self._learned = self._learn(self.fold.trainer)
        return self._learned

    def _learn(self, trainer: Trainer) -> Tiles:
        fold, given, (task, gaps) = self.fold, self.given, self.task()
        x = task.x
        if self.now.series is not self.past:  # the scaler is fitted to the past by now
            x, gaps = trainer.features.design(self.climate, self.now.series, self.scaler)
        origins = slice(fold.origins.start, fold.origins.stop)
        if fold.pool is not None:
            mean, fitted = fold.pool.predict(x[:, origins], given[ZONE])
        else:
            fitted = given if "state" in given else trainer.fit(task, fold.cut, fold.known)
            mean = trainer.predict(task, fold.cut, fitted, x[:, origins])
        spread, weights, reason = fitted["spread"], fitted["weights"], np.zeros(mean.shape, np.int8)
        own_gap, other_gap = gaps[:2, :, None, origins] > 0
        reason[(own_gap | other_gap) & weights.any(axis=2, keepdims=True)] = Status.FEATURE_FILLED
        if self.settings.blends:  # whatever went wrong, the conditional forecast remains
            failed = np.isnan(spread) | ~np.isfinite(mean[:, :, 0])
            mean, spread = np.where(np.isfinite(mean), mean, 0), np.where(failed, 1, spread)
        else:
            reason[~np.isfinite(mean)] = Status.MODEL_FAILED
            if self.settings.target == "index":
                reason[np.broadcast_to(own_gap, reason.shape)] = Status.GAP_BEFORE_ORIGIN
            if (unfitted := np.isnan(spread)[:, :, None]).any():
                np.copyto(reason, self._why_unfitted(trainer, task)[:, :, None], "unsafe", unfitted)
        return {"mean": mean, "reason": reason, "spread": spread, "weights": weights}

    def _why_unfitted(self, trainer: Trainer, task: Task) -> np.ndarray:
        if self.fold.pool is not None:
            is_inside = self.given[ZONE][:, None] >= 0
            return np.where(is_inside, Status.TOO_FEW_TRAINING_ROWS, Status.OUTSIDE_ZONES)
        edge = trainer.edges(self.fold.cut, self.fold.known)[-2]
        before, after = (np.isfinite(y).sum(axis=2) for y in np.split(task.y, [edge], axis=2))
        has_rows = (before >= task.needed + max(task.leads)) & (after >= task.needed)
        return np.where(has_rows, Status.MODEL_FAILED, Status.TOO_FEW_TRAINING_ROWS)

    def _shift(self, position: int, origins: np.ndarray) -> Shift | None:
        """What is expected at one of the leads. None for the conditional forecast."""
        mean = np.zeros(self.now.series[OWN][:, origins].shape)
        spread = mean + 1
        if self.by_runs:
            mean, spread = self.by_runs[position][:, :, origins][[hindcasts.MEAN, hindcasts.SPREAD]]
        if not self.settings.learns:
            return (mean, spread) if self.by_runs else None
        mean = mean + spread * self.learned["mean"][:, position, origins - self.fold.origins.start]
        return mean, spread * self.learned["spread"][:, position, None]

    def draw(self, position: int, origins: np.ndarray) -> tuple[Members, Tiles]:
        """The members of the index at one of the leads, whose targets share a year.

        With them come the `status` and whatever else cannot be read from them.
        """
        climate, lead, found = self.climate, self.settings.leads[position], {}
        status, shift = climate.status(origins + lead), self._shift(position, origins)
        np.copyto(status, Status.UNBELIEVABLE_VALUES, "unsafe", self.now.is_unbelievable[:, None])
        reason = np.zeros_like(status)
        if self.settings.learns:
            reason = self.learned["reason"][:, position, origins - self.fold.origins.start]
        if shift is not None and self.settings.target == "index":
            members = climate.normal(*shift)
            found["predicted"] = shift[0].clip(-climate.limit, climate.limit)
        else:
            unknown = climate.unknown(origins + lead, lead, shift)
            if self.by_runs:
                found["tercile_probability"] = climate.terciles(unknown, origins + lead, lead)
                found["ensemble_weight"] = self.by_runs[position][hindcasts.EXPLAINED][:, origins]
            members = climate.index_members(self.now.series[OWN], origins, lead, unknown)
        is_fine = (reason == 0) | (reason == Status.FEATURE_FILLED)
        reason[is_fine & (members.count == 0)] = Status.GAP_BEFORE_ORIGIN
        status = np.where((status > Status.OFTEN_ZERO) | (reason == 0), status, reason)
        members.count[(status > Status.OFTEN_ZERO) & (status != Status.FEATURE_FILLED)] = 0
        for values in found.values():
            np.moveaxis(values, -1, 2)[members.count == 0] = np.nan
        return members, found | {"status": status}

    def issue(
        self, position: int, origins: np.ndarray, observed: np.ndarray | None = None
    ) -> Tiles:
        """The forecasts at one of the leads, each as (origins, ...), with scores if `observed`."""
        members, drawn = self.draw(position, origins)
        levels, classes = self.settings.quantiles, self.settings.classes
        summary = members.summary(levels, classes.limits, observed)
        first = ensembles.FIRST_QUANTILE
        below = summary[:, :, first + len(levels) :]
        probability = np.concatenate([below, missing_with(1, below[:, :, :1])], axis=2)
        probability[:, :, 1:] -= below
        found = {
            "predicted": summary[:, :, ensembles.MEAN],
            "quantiles": summary[:, :, first : first + len(levels)],
            "probability": np.maximum(probability, 0, out=probability),
            "drought_probability": below[:, :, classes.limits.index(classes.threshold)],
        }
        if observed is not None:
            found["step_crps"] = summary[:, :, ensembles.CRPS]
            found["rank"] = np.empty_like(observed)
            # Where the outcome lies among the members it equals is spread evenly over the origins.
            place = (origins + 1) * _GOLDEN_RATIO % 1
            ensembles.rank(members.nodes, members.count, observed, place, found["rank"])
        return found | drawn
