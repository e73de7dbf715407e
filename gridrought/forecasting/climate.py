"""The index as fitted on the training period, and the ensembles drawn from that period."""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np

from gridrought.cube.bridge import Tiles
from gridrought.indices.inverse import solve
from gridrought.indices.nonstationary import NSPI
from gridrought.indices.pipeline import Pipeline
from gridrought.indices.seasons import Sample
from gridrought.indices.standardized import SSI
from gridrought.indices.standardizing import CLIP, WIDEST_CLIP
from gridrought.kernels import ensembles, lines, tiles
from gridrought.kernels.simd import LANES
from gridrought.kernels.status import Status
from gridrought.records.steps import LEAP_DAY

_BY_RANK = SSI(distribution="empirical")

# The mean and the spread of the unknown total, as normal scores among the training years.
Shift: TypeAlias = tuple[np.ndarray, np.ndarray]


@functools.lru_cache(maxsize=64)
def node_levels(most: int) -> np.ndarray:
    """Normal scores of the nodes of ensembles of up to `most` members.

    Member j of n has probability j / (n + 1), the chance that a new year falls below it. Other
    plotting positions give intervals that are too narrow with 30 years.
    """
    levels, score = np.zeros((most + 1, most + 2)), NormalDist().inv_cdf
    for n in range(1, most + 1):
        levels[n, 1 : n + 1] = [score(j / (n + 1)) for j in range(1, n + 1)]
        far = max(CLIP + 0.01, levels[n, n] + 0.5)
        levels[n, 0], levels[n, n + 1 :] = -far, far
    return levels


@functools.lru_cache(maxsize=64)
def _quantile_places(most: int, quantiles: tuple[float, ...]) -> np.ndarray:
    levels, scores = node_levels(most), [NormalDist().inv_cdf(q) for q in quantiles]
    places = np.zeros((most + 1, len(quantiles)))
    for n in range(1, most + 1):
        places[n] = np.interp(scores, levels[n, : n + 2], np.arange(n + 2))
    return places


@dataclass(frozen=True)
class Members:
    """Sorted `nodes` (rows, members + 2), the outer two being far tails, and each row's `count`."""

    nodes: np.ndarray
    count: np.ndarray

    @property
    def levels(self) -> np.ndarray:
        return node_levels(self.nodes.shape[2] - 2)

    def __getitem__(self, rows: np.ndarray) -> "Members":
        if np.array_equal(rows, np.arange(self.count.shape[1])):
            return self
        nodes = tiles.empty((len(self.nodes), len(rows), *self.nodes.shape[2:]), self.nodes.dtype)
        np.take(self.nodes, rows, axis=1, out=nodes, mode="clip")
        return Members(nodes, np.take(self.count, rows, axis=1))

    def summary(
        self,
        quantiles: tuple[float, ...],
        limits: Sequence[float],
        observed: np.ndarray | None = None,
    ) -> np.ndarray:
        """As `ensembles.summarize` lays it out. Its scores mean nothing without `observed`."""
        rows, width = self.count.shape[:2], ensembles.FIRST_QUANTILE + len(quantiles) + len(limits)
        out = np.empty((*rows, width, LANES), np.float32)
        places = _quantile_places(self.nodes.shape[2] - 2, quantiles)
        edges = np.array(limits, np.float32)
        nodes = self.nodes.astype(np.float32, copy=False)
        observed = np.ascontiguousarray(self.count if observed is None else observed, np.float32)
        ensembles.summarize(nodes, self.count, self.levels, places, edges, observed, out)
        return out

    def share_below(self, limit: np.ndarray) -> np.ndarray:
        """The probability up to a `limit` that differs by row and cell."""
        moved = Members(self.nodes - limit[:, :, None], self.count)
        return moved.summary((), [0])[:, :, ensembles.FIRST_QUANTILE]


class Climate:
    """One batch of cells, of whose `past` only the steps up to `cut` are looked at.

    Each training year is moved to the climate of the target's year by the lines of `trend`. NSPI
    has its own.
    """

    def __init__(
        self, pipeline: Pipeline, past: np.ndarray, cut: int, trend: np.ndarray | None
    ) -> None:
        self.pipeline, self.past, self.cut = pipeline, past, cut
        self.seasons, self.scale = pipeline.seasons, pipeline.scales[0]
        self.name, cleaner = next(iter(pipeline.cleaners.items()))
        self.weight = 1.0 if cleaner.variable.is_total else 1 / self.scale
        self.is_rain = list(pipeline.cleaners) == ["pr"]
        self.limit = min(getattr(pipeline.index, "clip", None) or WIDEST_CLIP, WIDEST_CLIP)
        self.years = int(self.seasons.steps.year[cut] - self.seasons.years[0]) + 1
        self.training = pipeline.sample({self.name: past}, self.scale)
        self._training_only(self.training.values)
        self.parameters = pipeline.fit(self.training)
        self._members_by_season: dict[tuple[int | None, bool], Members] = {}
        self._step_of = np.full((self.seasons.count, len(self.seasons.years)), -1)
        self._step_of.flat[self.seasons.slot[: cut + 1]] = np.arange(cut + 1)
        self._step_of = self._step_of[:, : self.years].copy()  # by season and year
        self.trend = trend
        is_nspi = trend is not None and isinstance(pipeline.index, NSPI)
        self._growth = self._by_season(self._nspi_trend()) if is_nspi else None

    def _nspi_trend(self) -> np.ndarray:
        """The factor by which each year's climate is wetter, for an index that follows a trend.

        Unscaled, early years would stand for a climate that is gone. The fitted trend is shrunk by
        the share of it that chance would give, over all of a cell's seasons (James-Stein).
        """
        index, totals = self.pipeline.index, self.training.values
        assert isinstance(index, NSPI)
        design, terms = index.design(self.training)
        log_mean = sum(
            design[0, term, :, None] * self.parameters["mean_coefficients"][:, term, None]
            for term in range(terms)
        )
        log_mean, years = np.nan_to_num(log_mean), slice(self.training.first, self.training.last)
        errors = totals[:, years] / np.exp(log_mean[:, years]) - 1
        log_mean -= log_mean[:, years].mean(axis=1, keepdims=True)
        noise = np.nansum(errors**2, axis=1) / np.isfinite(errors).sum(axis=1).clip(1)
        evidence = (log_mean[:, years] ** 2).sum(axis=1) / noise.clip(1e-12)
        by_chance = (terms - 1) * max(self.scale / self.seasons.count, 1)
        kept = 1 - by_chance / self._by_season(evidence).mean(axis=1).clip(1e-12)
        kept = np.repeat(kept.clip(0), self.seasons.count, axis=0)
        return np.exp(log_mean * kept[:, None])

    def _change(self, steps: int, seasons: np.ndarray, first: int, years: int) -> np.ndarray:
        """What the trend does to totals of `steps`, by season and year: for rain, as a factor."""
        if self._growth is not None:
            return self._growth[:, seasons, first : first + years]
        out = tiles.empty((len(self.past), len(seasons), years, LANES))
        lines.change_of_totals(self.trend, steps, seasons.astype(int), first, self.is_rain, out)
        return out

    def _detrended(self, table: np.ndarray, steps: int, seasons: np.ndarray) -> np.ndarray:
        """Totals by season and year, with the trend taken out in place."""
        if self.trend is None:
            return table
        change = self._change(steps, seasons, 0, table.shape[2])
        return (np.divide if self.is_rain else np.subtract)(table, change, out=table)

    def _change_at(self, steps: int, targets: np.ndarray) -> np.ndarray:
        year = int(self.seasons.steps.year[targets[0]] - self.seasons.years[0])
        return self._change(steps, self.seasons.steps.season[targets], year, 1)

    def _detrended_totals(self, steps: int) -> np.ndarray:
        """Totals of `steps` by season and year, without any trend."""
        totals = self.seasons.windows(self.past, steps, True)
        self._detrended(self._by_season(totals), steps, np.arange(self.seasons.count))
        return totals

    def _training_only(self, table: np.ndarray) -> np.ndarray:
        """`table` with the steps after `cut` blanked in place."""
        table.reshape(len(self.past), -1, LANES)[:, self.seasons.slot[self.cut + 1 :]] = np.nan
        return table

    def _by_season(self, groups: np.ndarray) -> np.ndarray:
        return groups.reshape(len(self.past), self.seasons.count, *groups.shape[1:])

    def _in_time(self, table: np.ndarray) -> np.ndarray:
        return np.take(table.reshape(len(self.past), -1, LANES), self.seasons.slot, axis=1)

    def _season(self, rows: np.ndarray) -> np.ndarray:
        """That of each step. 29 February has too few years, and takes the day before."""
        season = self.seasons.steps.season[rows]
        return season - (season == LEAP_DAY) if self.seasons.count == 366 else season

    def status(self, targets: np.ndarray) -> np.ndarray:
        return self._by_season(self.parameters["status"])[:, self._season(targets)]

    def index(self, series: np.ndarray) -> np.ndarray:
        """The index of `series` at every step."""
        sample = self.pipeline.sample({self.name: series}, self.scale)
        return self._in_time(self.pipeline.index.transform(sample, self.parameters, np.float32))

    def unknown_scores(self, steps: int) -> np.ndarray:
        """Each total of `steps` as a normal score, by its rank among the training years'."""
        totals = self._detrended_totals(steps)
        sample = Sample({self.name: totals}, self.seasons, steps, 0, self.years)
        known = self._training_only(totals.astype(np.float32))
        fitted = _BY_RANK.fit(replace(sample, windows={self.name: known.astype(np.float64)}))
        scores = _BY_RANK.transform(sample, fitted, np.float32)
        np.copyto(scores, np.nan, where=(fitted["status"] > Status.OFTEN_ZERO)[:, None])
        return self._in_time(scores)

    def _training_members(
        self, steps: int | None, targets: np.ndarray, detrend: bool = False
    ) -> Members:
        """The training totals of `steps` that end in each target's season, or their index."""
        seasons = self._season(targets)
        if steps is not None and len(targets) == 1:  # one origin needs only its own season
            table = tiles.empty((len(self.past), self.years, LANES))
            ensembles.totals_until(self.past, self._step_of[seasons[0]], steps, table)
            return self._members(table[:, None], steps, seasons, detrend)
        if (steps, detrend) not in self._members_by_season:
            if steps is None:
                table = self.pipeline.index.transform(self.training, self.parameters, np.float32)
            else:
                table = self._training_only(self.seasons.windows(self.past, steps, True))
            table, every = self._by_season(table)[:, :, : self.years], np.arange(self.seasons.count)
            self._members_by_season[steps, detrend] = self._members(table, steps, every, detrend)
        return self._members_by_season[steps, detrend][seasons]

    def _members(
        self, table: np.ndarray, steps: int | None, seasons: np.ndarray, detrend: bool
    ) -> Members:
        table = self._detrended(table, steps, seasons) if steps and detrend else table
        table.sort(axis=2)
        nodes = tiles.empty((*table.shape[:2], self.years + 2, LANES))
        count, levels = np.empty((*table.shape[:2], LANES), np.int32), node_levels(self.years)
        floor = -self.limit if steps is None else self._floor
        ensembles.add_tails(np.ascontiguousarray(table, np.float64), levels, floor, nodes, count)
        return Members(nodes.astype(np.float32) if steps is None else nodes, count)

    @property
    def _floor(self) -> float:
        return 0.0 if self.is_rain else -np.inf

    def climatology(self, targets: np.ndarray) -> Members:
        return self._training_members(None, targets)

    def unknown(self, targets: np.ndarray, lead: int, shift: Shift | None = None) -> Members:
        """The total of the steps not yet known, from each training year. Targets share a year."""
        steps = min(lead, self.scale)
        training = self._training_members(steps, targets, detrend=True)
        nodes, totals = training.nodes, tiles.empty(training.nodes.shape)
        if shift is not None:
            moves = map(np.ascontiguousarray, shift)
            ensembles.shift(nodes, training.count, training.levels, *moves, self._floor, totals)
            nodes = totals
        no_change = 1.0 if self.is_rain else 0.0
        change = no_change if self.trend is None else self._change_at(steps, targets)
        (np.multiply if self.is_rain else np.add)(nodes, change, out=totals)
        return Members(totals, training.count.copy())

    def terciles(self, unknown: Members, targets: np.ndarray, lead: int) -> np.ndarray:
        """The chance that the `unknown` total is in each third of the training years'."""
        training = self._training_members(min(lead, self.scale), targets)
        edges = training.summary((1 / 3, 2 / 3), [])[:, :, ensembles.FIRST_QUANTILE :]
        low, high = (unknown.share_below(edges[:, :, third]) for third in range(2))
        return np.stack([low, high - low, 1 - high], axis=2)

    def index_members(
        self, series: np.ndarray, origins: np.ndarray, lead: int, unknown: Members
    ) -> Members:
        """The index at `lead`, from the known steps of `series` and `unknown`, which is used up."""
        known = self.scale - min(lead, self.scale)
        ensembles.add_known(series, origins, known, self.weight, unknown.nodes, unknown.count)
        index_of = self._index_at(origins + lead, self.parameters)
        return Members(index_of(unknown.nodes), unknown.count)

    def total_for(self, value: float, targets: np.ndarray) -> np.ndarray:
        """The total of rain that gives an index of `value` at each target."""
        wanted = np.full(self.status(targets)[:, :, None].shape, value)
        return solve(self._index_at(targets, self.parameters, exact=True), wanted, True)[:, :, 0]

    def usual_chance(self, total: np.ndarray, steps: int, targets: np.ndarray) -> np.ndarray:
        """Of at least a `total` of rain in `steps`, by the index's distribution fitted to such."""
        from scipy.special import ndtr

        totals = self._training_only(self.seasons.windows(self.past, steps, True))
        fitted = self.pipeline.fit(replace(self.training, windows={self.name: totals}, scale=steps))
        scores = self._index_at(targets, fitted, exact=True)(total[:, :, None].copy())
        return np.where(total == 0, 1, ndtr(-scores[:, :, 0]))

    def _index_at(
        self, targets: np.ndarray, parameters: Tiles, exact: bool = False
    ) -> Callable[[np.ndarray], np.ndarray]:
        """The index as a function of totals (targets, members); `exact` is float64, unclipped.

        Members take the place of years, all in the targets' year for an index with a trend.
        """
        index: Any = self.pipeline.index
        index, dtype = (replace(index, clip=None), np.float64) if exact else (index, np.float32)
        seasons, own = copy.copy(self.seasons), self._season(targets)
        seasons.count = len(targets)
        parameters = {
            name: self._by_season(values).take(own, axis=1).reshape(-1, *values.shape[1:])
            for name, values in parameters.items()
        }

        def index_of(totals: np.ndarray) -> np.ndarray:
            seasons.years = np.full(totals.shape[2], self.seasons.steps.year[targets[0]])
            windows = {self.name: totals.reshape(-1, *totals.shape[2:])}
            sample = replace(self.training, windows=windows, seasons=seasons)
            return index.transform(sample, parameters, dtype).reshape(totals.shape)

        return index_of

    def normal(self, mean: np.ndarray, spread: np.ndarray) -> Members:
        """An ensemble of the usual size around a forecast of the index itself."""
        levels = node_levels(self.years)[-1].astype(np.float32)
        nodes = (spread[:, :, None] * levels[:, None]).astype(np.float32)
        nodes = np.ascontiguousarray(nodes + mean[:, :, None].astype(np.float32))
        np.clip(nodes, -self.limit, self.limit, out=nodes)
        return Members(nodes, np.where(np.isnan(nodes[:, :, 0]), 0, self.years).astype(np.int32))
