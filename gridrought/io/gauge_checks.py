"""Wrong readings at gauges, found by reference series: neighbours, and products at the gauge.

Series are (gauges, steps). Amounts such as rain are compared as square roots and by ratio, so no
verdict depends on the units; other variables are compared by difference.
"""

import numpy as np
from scipy.spatial import KDTree

from gridrought.kernels.gauge_faults import DOUBTED, judge, scatter_of
from gridrought.kernels.reference_series import (
    CYCLE,
    FEWEST_NEIGHBOURS,
    expected_readings,
    mark_repeats,
)
from gridrought.kernels.status import Quality

_SEARCHED = 3  # times as many gauges as are wanted, since some do not report
_BY_CHANCE = 1e-5  # a run of repeats that is less likely than this was copied
_BEYOND_RECORD = 5.0  # times the wettest hundredth of a gauge's own readings


def _mean(values: np.ndarray) -> np.ndarray:
    """Over the steps that have a value."""
    known = ~np.isnan(values)
    return np.where(known, values, 0).sum(-1, keepdims=True) / known.sum(-1, keepdims=True)


def _nearest(positions: np.ndarray, count: int) -> np.ndarray:
    """The nearest other gauges, as (gauges, count). Those without a position have none."""
    placed = np.flatnonzero(np.isfinite(positions).all(axis=1))
    count = max(min(count, len(placed) - 1), 0)
    nearest = np.full((len(positions), count), -1)
    if count:
        found = KDTree(positions[placed]).query(positions[placed], count + 1)[1]
        others = np.argsort(found == np.arange(len(placed))[:, None], axis=1, kind="stable")
        nearest[placed] = placed[np.take_along_axis(found, others[:, :count], 1)]
    return nearest


def _repeats(values: np.ndarray) -> np.ndarray:
    """Runs of readings that equal those a month or a year before them, too long to be chance."""
    lowest, highest = (limit.reduce(values, 1, keepdims=True) for limit in (np.fmin, np.fmax))
    is_bound = (values == 0) | (values == lowest) | (values == highest)  # as of dry or full soil
    values, is_copy = np.where(is_bound, np.nan, values), np.zeros(values.shape, bool)
    mark_repeats(values, 1, (11, 13), _BY_CHANCE, is_copy)
    mark_repeats(values, 12, (24, 36), _BY_CHANCE, is_copy)
    return is_copy


def _beyond_the_record(values: np.ndarray) -> np.ndarray:
    """For want of reference series. Deserts are spared: there one storm can dwarf all others."""
    known = (~np.isnan(values)).sum(axis=1, keepdims=True)
    rank = (known - 1 - np.maximum(known // 100, 3)).clip(0)
    wettest = np.take_along_axis(np.sort(values, axis=1), rank, 1)
    is_wet = (known >= 120) & (_mean(np.minimum(values, wettest)) > wettest / 8)
    return is_wet & (values > _BEYOND_RECORD * wettest)


def _by_references(
    own: np.ndarray,
    is_copy: np.ndarray,
    nearest: np.ndarray,
    products: np.ndarray,
    wanted: int,
    is_amount: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The verdict on each reading, and whether it had no reference series.

    Readings are compared with their reference series twice: the second time without those in doubt.
    """
    trusted = np.where(is_copy, np.nan, own)
    expected, is_backed = expected_readings(own, trusted, nearest, products, wanted, is_amount)
    is_doubted = abs(own - expected) > DOUBTED * scatter_of(trusted, expected, is_amount)
    trusted[is_doubted & ~is_backed] = np.nan
    expected, is_backed = expected_readings(own, trusted, nearest, products, wanted, is_amount)
    scatter = scatter_of(trusted, expected, is_amount)
    around = _mean(np.append(scatter.mean(axis=1), np.nan)[nearest])[:, 0]
    return judge(own, trusted, expected, is_backed, scatter, around, is_amount), np.isnan(expected)


def _padded(series: np.ndarray) -> np.ndarray:
    """With missing steps at the end, as the kernels need."""
    steps = series.shape[-1]
    padded = np.full((*series.shape[:-1], steps + -steps % CYCLE), np.nan)
    padded[..., :steps] = series
    return padded


def judge_readings(
    values: np.ndarray,
    positions: np.ndarray,
    products: np.ndarray,
    *,
    neighbours: int,
    is_amount: bool,
) -> np.ndarray:
    """The `Quality` of consecutive months: a fault, CONFIRMED if reference series agree, or KEPT.

    `positions` are unit vectors, or NaN. `products` is (products, gauges, steps).
    """
    steps, values, products = values.shape[1], _padded(values), _padded(products)
    is_copy, nearest = _repeats(values), _nearest(positions, _SEARCHED * neighbours)
    verdicts, is_alone = np.full(values.shape, Quality.KEPT, np.int8), np.ones(values.shape, bool)
    with np.errstate(divide="ignore", invalid="ignore"):
        if nearest.shape[1] >= FEWEST_NEIGHBOURS or len(products):
            own, grids = (np.sqrt(x.clip(0)) if is_amount else x for x in (values, products))
            verdicts, is_alone = _by_references(own, is_copy, nearest, grids, neighbours, is_amount)
        if is_amount:
            gauges = (is_alone & ~np.isnan(values)).any(axis=1)
            is_wrong = is_alone[gauges] & _beyond_the_record(values[gauges])
            verdicts[gauges] = np.where(is_wrong, Quality.CONTRADICTED, verdicts[gauges])
    verdicts[is_copy] = Quality.REPEATED
    return verdicts[:, :steps]
