"""Pettitt's test for a shift in level."""

import numpy as np

from gridrought.kernels import persistence
from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.ordering import Groups, has_seasons, rank_scores
from gridrought.kernels.simd import (
    FEW_LANES,
    LANES,
    any_lane,
    like,
    load,
    load_few,
    splat,
    store,
    where,
)
from gridrought.kernels.tiles import aligned

FIELDS = ("n_valid", "farthest", "n_before", "row", "before", "after", "seasonal")
_BY_SEASON = FIELDS.index("seasonal")


@inline
def _level_seasons(values: np.ndarray, seasons: Groups, is_seasonal: np.ndarray) -> None:
    """Give every season the same mean, so that a part of a year does not bias the shift."""
    (rows, starts), n, whole = seasons, splat(0), splat(0)
    for season in range(len(starts) - 1):
        own, count, total = rows[starts[season] : starts[season + 1]], splat(0), splat(0)
        for row in own:
            value = load(values, row)
            count += where(value == value, 1, 0)
            total += where(value == value, value, 0)
        n, whole, mean = n + count, whole + total, where(is_seasonal, total / count, 0)
        for row in own:
            store(load(values, row) - mean, values, row)
    mean = where(is_seasonal, whole / n, 0)
    for row in range(len(values)):
        store(load(values, row) + mean, values, row)


@inline
def _locate(values: np.ndarray, scores: np.ndarray, out: np.ndarray) -> None:
    """The first step after the one at which the running sum of `scores` is farthest from zero."""
    for first in range(0, LANES, FEW_LANES):
        summed = farthest = total = n = like(0, load_few(values, 0))
        before = n_before = first_after = like(np.nan, n)
        for row in range(len(values)):
            score = load_few(scores, row, first)
            is_known = score == score
            is_farther = is_known & (abs(summed) > farthest + 1e-9)  # the first of equals
            farthest = where(is_farther, abs(summed), farthest)
            before, n_before = where(is_farther, total, before), where(is_farther, n, n_before)
            first_after = where(is_farther, row, first_after)
            summed, n = summed + where(is_known, score, 0), n + where(is_known, 1, 0)
            total += where(is_known, load_few(values, row, first), 0)
        means = before / n_before, (total - before) / (n - n_before)
        for place, field in enumerate((n, farthest, n_before, first_after, *means)):
            store(field, out, place, first)


@kernel
def locate_shifts(
    values: np.ndarray, whole: Groups, seasons: Groups, scores: np.ndarray, out: np.ndarray
) -> None:
    """Fill `scores` with ranks, and `out` (tiles, FIELDS, LANES). `values` are overwritten.

    `whole` is one group of all the rows. A cell that has `seasons` is ranked within them.
    """
    by_season = aligned(values.shape[1:], np.float64)
    for tile in range(len(values)):
        own = scores[tile]
        rank_scores(values[tile], whole, own)
        is_seasonal = has_seasons(own, seasons)
        if any_lane(is_seasonal):
            rank_scores(values[tile], seasons, by_season)
            for row in range(len(own)):
                store(where(is_seasonal, load(by_season, row), load(own, row)), own, row)
            _level_seasons(values[tile], seasons, is_seasonal)
        _locate(values[tile], own, out[tile])
        store(is_seasonal, out, tile, _BY_SEASON)


@kernel
def judge_shifts(
    scores: np.ndarray, n_before: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    """The p-value of each cell's shift. The `table` of `persistence` allows for the search.

    `scores` are tiles, and the others (tiles, LANES). A cell without `n_before` is passed over.
    """
    size = scores.shape[1]
    series, step = np.empty((FEW_LANES, size)), np.empty(size)
    changes, fits = np.empty(size + LANES, np.float32), np.empty((3, LANES))
    models, whitened = persistence.noise_models(size, table), persistence.room_to_whiten()
    for cell in range(len(scores) * LANES):
        tile, i = divmod(cell, LANES)
        if i % FEW_LANES == 0:  # the next few cells are copied together
            for row in range(size):
                for j in range(FEW_LANES):
                    series[j, row] = scores[tile, row, np.uintp(i + j)]
        own, out[tile, i] = series[i % FEW_LANES], np.nan
        if np.isnan(n_before[tile, i]):
            continue
        window = persistence.find_window(own, own, changes)
        n = persistence.compact(own, own, step)
        if persistence.is_testable(n, window):
            step[:], step[: int(n_before[tile, i])] = 1, 0
            persistence.prepare(n, window, models)
            persistence.whiten(own, step, models, whitened)
            persistence.regress(whitened[0], whitened[1], models, fits)
            out[tile, i] = persistence.p_value(fits, models, 0.0)
