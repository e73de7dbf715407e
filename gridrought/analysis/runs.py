"""What an event is: its options, checked, and the finding of events in tiles."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypedDict

import numpy as np
import xarray as xr

from gridrought.analysis.results import record_attrs
from gridrought.analysis.series import OwnSteps, held_seasons, read_series
from gridrought.analysis.thresholds import (
    Threshold,
    ThresholdLike,
    as_stored,
    dry_sign,
    known_scheme,
    read_threshold,
    refuse_unused,
)
from gridrought.cube.bridge import Tiles
from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError, advice, choose
from gridrought.indices.classes import Scheme, SchemeLike, Screen
from gridrought.kernels import runs, tiles
from gridrought.kernels.simd import LANES
from gridrought.records.arrays import missing_with
from gridrought.records.cell_methods import time_method
from gridrought.records.inputs import Data
from gridrought.records.options import check_count, check_number, plain
from gridrought.records.periods import PeriodLike
from gridrought.records.record import Record

RULES, SIDES, SEQUENT_PEAK = ("threshold", "mckee"), ("dry", "wet"), "sequent-peak"
_THREE_MONTHS = {"day": 90, "pentad": 18, "week": 13, "dekad": 9, "month": 3, "year": 1}
_PER_DAY = {"s": 86400, "sec": 86400, "second": 86400, "h": 24, "hr": 24, "hour": 24}
_PER_DAY |= {"d": 1, "day": 1}
_RATE = re.compile(r"(.+?)\s*(?:(?:/|\bper )\s*([a-z]+)|[ .*]([a-z]+)(?:\*\*|\^)?[-⁻][1¹])")
_NAMED_RATES = {"cfs": "ft3/s", "cms": "m3/s", "cumec": "m3/s", "cumecs": "m3/s"}


class EventOptions(TypedDict, total=False):
    """What an event is, with the defaults. `public` spells these out in each signature."""

    threshold: Annotated[ThresholdLike | None, None]
    min_duration: Annotated[int | None, None]
    rule: Annotated[str, "threshold"]
    recovery: Annotated[float | None, None]
    pool: Annotated[int | str, 0]
    pool_volume: Annotated[float | None, None]
    smooth: Annotated[int, 1]
    side: Annotated[str, "dry"]
    seasons: Annotated[str, "month"]
    calibration: Annotated[PeriodLike | None, None]
    scheme: Annotated[SchemeLike | None, None]


class Rule(NamedTuple):
    """As `find_runs` takes it. `sign` makes the series low in an event.

    An event must reach `trigger`. It goes on through a pause of up to `longest_pause` steps, while
    their surplus is under `surplus_ratio` times its volume.
    """

    sign: float
    trigger: float
    longest_pause: float
    surplus_ratio: float
    is_sequent: bool


class Series(NamedTuple):
    """Step t is row `source[t]` of `values`, if any, and has row `level_rows[t]` of `levels`."""

    values: np.ndarray
    source: np.ndarray
    levels: np.ndarray
    level_rows: np.ndarray
    shortest: np.ndarray

    def known(self, cells: np.ndarray) -> np.ndarray:
        """Which steps have a value, with a row for each cell of a mask."""
        own = self.values.transpose(0, 2, 1)[cells][:, self.source]
        return ~np.isnan(own) & (self.source >= 0)


@dataclass(frozen=True)
class Runs:
    """The definition of an event on one time axis. Its methods work on tiles.

    `weights` turn each step's deficit into a volume, if one is kept.
    """

    screen: Screen
    source: np.ndarray
    smooth: int
    threshold: Threshold
    shortest: int
    rule: Rule
    weights: np.ndarray | None
    steps_per_year: float
    season: np.ndarray

    def series(self, raw: Tiles) -> tuple[Series, np.ndarray]:
        """What the kernels take, and the table that the levels were drawn from."""
        values, source = raw["index"], self.source
        if not self.screen.passes(*runs.extremes(values)):
            values = self.screen.of_series(values)
        if self.smooth > 1 or self.threshold.share is not None:
            smoothed = tiles.empty((len(values), len(source), LANES))
            runs.centred_means(values, source, self.smooth, smoothed)
            values, source = smoothed, np.arange(len(source))
        table = self.threshold.table(raw, values)
        shortest = raw.get("shortest", np.full((len(values), LANES), float(self.shortest)))
        levels, rows = self.threshold.by_step(table, values, source)
        return Series(values, source, levels, rows, shortest), table

    def _find(self, series: Series, room: int) -> tuple[Tiles, np.ndarray]:
        totals = np.empty((len(runs.TOTALS), len(series.values), LANES))
        table = np.full((len(series.values), LANES, room, len(runs.FIELDS)), np.nan, np.float32)
        runs.find_runs(tuple(series), self.weights, tuple(self.rule), totals, table)
        return dict(zip(runs.TOTALS, totals, strict=True)), table

    def _totals(self, series: Series) -> Tiles:
        """TOTALS, the calendar `years` behind them, and each cell's `share_of_year` with values.

        A cell `is_sparse` if most of its readings stand alone among short steps, as a well's do
        among days. Those cells are counted, and others that are too gappy for an event.
        """
        total, size = self._find(series, 0)[0], len(series.source)
        total["years"] = total["assessed"] / self.steps_per_year
        total["share_of_year"] = np.ones_like(total["years"])
        total["is_sparse"] = np.zeros(total["years"].shape, bool)
        # Only with a gap in about every year can a season be left out.
        is_gappy = (total["assessed"] > 0) & (
            size - total["assessed"] > size / self.steps_per_year - 2
        )
        if not is_gappy.any():
            return total
        is_known = series.known(is_gappy)
        total["share_of_year"][is_gappy] = held_seasons(is_known, self.season).mean(axis=1)
        total["years"] /= total["share_of_year"]
        pairs = np.count_nonzero(is_known[:, 1:] & is_known[:, :-1], axis=1)
        is_sparse = (pairs < is_known.sum(axis=1) / 2) & (self.steps_per_year > 12)
        total["is_sparse"][is_gappy] = is_sparse
        count(
            is_sparse.sum(),
            "Series in which most readings stand alone, so that gaps cut their events: {n}. "
            f"Average them to longer steps, as a reader does with {advice(freq='month')}.",
        )
        if (has_none := (total["count"][is_gappy] == 0) & ~is_sparse).any():
            last_gap = np.where(is_known[has_none], -1, np.arange(size))
            longest = (np.arange(size) - np.maximum.accumulate(last_gap, axis=1)).max(axis=1)
            count(
                np.count_nonzero(longest < series.shortest[is_gappy][has_none]),
                "Cells in which no stretch of values is as long as the shortest event can have "
                "none: {n}. Select steps instead of masking them, or pass "
                f"{advice(min_duration=1)}.",
            )
        return total

    def events(self, series: Series) -> tuple[Tiles, np.ndarray]:
        """Each cell's TOTALS, and its events as (tiles, LANES, events, FIELDS) padded with NaN."""
        total = self._totals(series)
        return total, self._find(series, max(int(total["count"].max()), 1))[1]

    def statistics(self, series: Series) -> Tiles:
        total = self._totals(series)
        assessed = np.where(total["assessed"] > 0, total["assessed"], np.nan)
        number = missing_with(total["count"], assessed)
        events = np.where(number > 0, number, np.nan)
        means = ("severity", "intensity", "magnitude", "volume")
        return {
            "n_events": number,
            "events_per_decade": 10 * number / missing_with(total["years"], assessed),
            "mean_duration": total["duration"] / events,
            "max_duration": missing_with(total["longest"], assessed),
            "frequency": total["duration"] / assessed,
            **{name: total[name] / events for name in means},
            "max_severity": missing_with(total["worst"], assessed),
            "max_volume": missing_with(total["largest"], assessed),
            "peak": missing_with(self.rule.sign * total["peak"], events),
            "assessed": assessed / len(self.source),
        }


@dataclass(frozen=True)
class EventSearch:
    """A record and its `runs`, the `inputs` and `core` for `map_cells`, and a result's `attrs`.

    `units` are those of "duration", "value", "severity" and, if it is kept, "volume".
    """

    record: Record
    own: OwnSteps
    scheme: Scheme | None
    runs: Runs
    inputs: dict[str, xr.DataArray]
    core: list[Hashable]
    units: dict[str, str]
    attrs: dict[str, Any]


def shortest_event(data: xr.DataArray, own: OwnSteps, min_duration: int | None) -> xr.DataArray:
    """`min_duration`, or else one window of the index, from three steps up to three months."""
    steps = xr.DataArray(check_count("min_duration", 1 if min_duration is None else min_duration))
    if min_duration is None:
        window = data.coords.get("scale", data.attrs.get("scale", 1))
        window = xr.DataArray(window if np.asarray(window).dtype.kind in "iu" else 1)
        steps = -(-window.clip(3).clip(max=_THREE_MONTHS[own.steps.freq]) // own.stride)
    held = np.flatnonzero(own.source >= 0)
    if steps.min() > 1 and len(held) > 12 and np.diff(held).min() > 1:
        raise InputError(
            f"No two steps of the index are adjacent, so no event can last {int(steps.min())}. "
            f"Give every {own.steps.freq}, or pass {advice(min_duration=1)}."
        )
    return steps


def _volume_weights(data: xr.DataArray, own: OwnSteps, summed: str) -> tuple[np.ndarray, str]:
    """The weight of each step in a volume, and its units. A rate is multiplied by time."""
    units, ones = str(data.attrs.get("units") or "1").strip(), np.ones(len(own.source))
    rate = _RATE.fullmatch(_NAMED_RATES.get(units, units))
    days, month_days, year_days = own.steps.lengths
    per_day = _PER_DAY | {"month": 1 / month_days, "year": 1 / year_days, "yr": 1 / year_days}
    if rate is None or (rate[2] or rate[3]) not in per_day:
        return ones, units if time_method(data.attrs) == "sum" else summed
    weights = days * own.stride * per_day[rate[2] or rate[3]] * ones
    if time_method(data.attrs) == "sum" and (weights != 1).any():
        count(
            1,
            f"The units {units!r} are a rate, but cell_methods say that each value is a sum, so "
            "`volume` is a plain sum. Correct either attribute.",
        )
        return ones, summed
    return weights, rate[1]


def _pooling(options: EventOptions) -> tuple[float, float, bool]:
    """The longest pause in an event, the surplus that ends it, and whether only that counts."""
    pool, pool_volume = options["pool"], options["pool_volume"]
    if is_sequent := isinstance(pool, str):
        choose("pool", pool, [SEQUENT_PEAK])
    pause = np.inf if is_sequent else float(check_count("pool", pool, 0))
    if pool_volume is None:
        return pause, 1.0 if is_sequent else np.inf, is_sequent
    if is_sequent or not pause:
        raise OptionError(
            f"pool_volume={pool_volume!r} narrows pooling by time. Add the longest pause, "
            f"such as {advice(pool=5)}."
        )
    return pause, check_number("pool_volume", pool_volume, 0), False


def _recovery_level(
    options: EventOptions, trigger: Threshold, scheme: Scheme | None, sign: float
) -> float | None:
    """The level at which an event ends under McKee's rule, or None under the other."""
    recovery = options["recovery"]
    if choose("rule", options["rule"], RULES) != "mckee":
        if recovery is not None:
            raise OptionError(
                f"recovery={recovery!r} belongs to rule='mckee'. Add that, or drop it."
            )
        return None
    if trigger.number is None:
        raise OptionError("rule='mckee' needs a threshold that is one number. Give one.")
    level = check_number(
        "recovery", (scheme.neutral if scheme else 0) if recovery is None else recovery
    )
    if sign * level < sign * float(trigger.label):
        raise OptionError(
            f"An event cannot end at {level:g}, beyond its threshold of {trigger.label:g}. "
            "Give a recovery level that is nearer to normal."
        )
    return level


def search_for(index: Data, options: EventOptions) -> EventSearch:
    """Read `index`, and check `options` against it."""
    record = read_series(index)
    data, own, side = record.data, OwnSteps.of(record), choose("side", options["side"], SIDES)
    scheme = known_scheme(data, options["scheme"])
    sign = dry_sign(scheme) * (1 if side == "dry" else -1)
    fit: dict[str, Any] = {"seasons": options["seasons"], "calibration": options["calibration"]}
    refuse_unused([options["threshold"]], **fit)
    threshold, given = read_threshold(options["threshold"], record, own, scheme, side=side, **fit)
    level, trigger, min_duration = threshold, np.inf, options["min_duration"]
    if (recovery := _recovery_level(options, threshold, scheme, sign)) is not None:
        level = Threshold(recovery, number=as_stored(recovery, data))
        trigger = sign * as_stored(float(threshold.label), data)
        min_duration = 1 if min_duration is None else min_duration
    shortest = shortest_event(data, own, min_duration)
    rule = Rule(sign, trigger, *_pooling(options))
    smooth = check_count("smooth", options["smooth"], 1, len(own.source))
    if smooth % 2 == 0:
        raise OptionError(f"smooth={smooth} has no middle step. Use an odd number.")
    value = str(data.attrs.get("units") or "1")
    summed = own.units if value == "1" else f"{value} {own.units}"
    units, weights = {"duration": own.units, "value": value, "severity": summed}, None
    if scheme is None or math.isfinite(rule.surplus_ratio):
        weights, units["volume"] = _volume_weights(data, own, summed)
    found = Runs(
        screen=Screen.of(data, scheme),
        source=own.source,
        smooth=smooth,
        threshold=level,
        shortest=int(shortest.min()),
        rule=rule,
        weights=weights,
        steps_per_year=own.per_year,
        season=own.steps.season,
    )
    inputs = {"index": data, **given.inputs} | ({"shortest": shortest} if shortest.ndim else {})
    attrs = record_attrs(record) | {
        "rule": options["rule"],
        "threshold": threshold.label,
        "run_level": level.label,
        "dry_side": "above" if dry_sign(scheme) < 0 else "below",
        "side": side,
        "min_duration": plain(shortest),
        "pool": plain(options["pool"]),
    }
    attrs |= {"seasons": options["seasons"]} if threshold.share is not None else {}
    attrs |= {"smooth": smooth} if smooth > 1 else {}
    attrs |= {} if options["pool_volume"] is None else {"pool_volume": options["pool_volume"]}
    return EventSearch(record, own, scheme, found, inputs, [record.dim, *given.core], units, attrs)
