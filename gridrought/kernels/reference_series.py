"""What neighbours and products lead one to expect of a gauge, and runs of repeated readings.

Each is a reference series, which gives an estimate once it is brought to the gauge's level.
Series are rows of consecutive months. Lanes hold successive months, so all but `mark_repeats`
need rows that are padded with NaN to a multiple of `CYCLE`.
"""

import numpy as np

from gridrought.kernels.compile import kernel
from gridrought.kernels.simd import (
    FEW_LANES,
    any_lane,
    lane,
    like,
    load_few,
    maximum,
    minimum,
    store,
    where,
)

CYCLE = 24  # months after which each lane holds the same calendar month again
FEWEST_NEIGHBOURS, _FEWEST_PAIRS = 3, 12


@kernel
def seasonal_means(values: np.ndarray, other: np.ndarray, prior: float, out: np.ndarray) -> float:
    """The mean around each month of a cycle, drawn by `prior` steps to the mean of the year.

    Only steps at which `other` has a value count. Returns their number. `out` is (3, CYCLE): the
    first row gets the result, and the others are worked in.
    """
    for first in range(0, CYCLE, FEW_LANES):
        sums = counts = like(0, load_few(values, 0))
        for t in range(first, len(values), CYCLE):
            value, partner = load_few(values, t), load_few(other, t)
            is_paired = (value == value) & (partner == partner)
            sums += where(is_paired, value, 0)
            counts += where(is_paired, 1, 0)
        store(sums, out, 1, first)
        store(counts, out, 2, first)
    total = pairs = 0.0
    for month in range(12):
        out[1, month] = out[1, month + 12] = out[1, month] + out[1, month + 12]
        out[2, month] = out[2, month + 12] = out[2, month] + out[2, month + 12]
        total, pairs = total + out[1, month], pairs + out[2, month]
    for month in range(2, 14):
        near, weight = prior * total / pairs, prior
        for apart in range(-2, 3):
            near += (1 - abs(apart) / 2.5) * out[1, month + apart]
            weight += (1 - abs(apart) / 2.5) * out[2, month + apart]
        out[0, month] = out[0, (month + 12) % CYCLE] = near / weight
    return pairs


@kernel
def _match_level(
    reference: np.ndarray, gauge: np.ndarray, is_amount: bool, seasons: np.ndarray, out: np.ndarray
) -> None:
    """Bring a reference series to the gauge's level in each season: by ratio or by difference."""
    pairs = seasonal_means(gauge, reference, 2.0, seasons[0])
    seasonal_means(reference, gauge, 2.0, seasons[1])
    for first in range(0, CYCLE, FEW_LANES):
        ours, theirs = load_few(seasons, 0, 0, first), load_few(seasons, 1, 0, first)
        factor = ours / theirs if is_amount else like(1, ours)
        offset = like(0, ours) if is_amount else ours - theirs
        offset += 0.0 if pairs >= _FEWEST_PAIRS else np.nan
        for t in range(first, len(gauge), CYCLE):
            value = load_few(reference, t) * factor + offset
            store(where(abs(value) < np.inf, value, np.nan), out, t)


@kernel
def mean_miss(estimates: np.ndarray, gauge: np.ndarray) -> float:
    """The mean distance between two series, where both have a value."""
    sums = counts = like(0, load_few(gauge, 0))
    for t in range(0, len(gauge), FEW_LANES):
        miss = abs(load_few(estimates, t) - load_few(gauge, t))
        sums += where(miss == miss, miss, 0)
        counts += where(miss == miss, 1, 0)
    total = count = 0.0
    for i in range(FEW_LANES):
        total, count = total + lane(sums, i), count + lane(counts, i)
    return total / count


@kernel
def _from_neighbours(
    own: np.ndarray,
    gauge: int,
    trusted: np.ndarray,
    nearest: np.ndarray,
    wanted: int,
    is_amount: bool,
    seasons: np.ndarray,
    estimates: np.ndarray,
) -> int:
    """Fill and count rows of `estimates`, until each reading has `wanted` neighbours."""
    counts, rows, is_short = np.empty(len(own)), 0, True
    for t in range(len(own)):
        counts[t] = 0 if own[t] == own[t] else wanted
    while is_short and rows < len(nearest) and nearest[rows] >= 0:
        _match_level(trusted[nearest[rows]], trusted[gauge], is_amount, seasons, estimates[rows])
        is_short = False
        for t in range(0, len(own), FEW_LANES):
            value, count = load_few(estimates, rows, t), load_few(counts, t)
            is_used = (value == value) & (count < wanted)
            count += where(is_used, 1, 0)
            store(where(is_used, value, np.nan), estimates, rows, t)
            store(count, counts, t)
            is_short |= any_lane(count < wanted)
        rows += 1
    for t in range(len(own)):
        if counts[t] < FEWEST_NEIGHBOURS:
            for row in range(rows):
                estimates[row, t] = np.nan
    return rows


@kernel
def _weighted_estimate(
    own: np.ndarray,
    trusted: np.ndarray,
    estimates: np.ndarray,
    neighbours: int,
    expected: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Weigh the estimates by how well each follows the gauge. The first rows are `neighbours`."""
    weights, least = np.empty(len(estimates)), np.inf
    for row in range(len(estimates)):
        weights[row] = mean_miss(estimates[row], trusted)
        least = weights[row] if weights[row] < least else least
    for row in range(len(estimates)):
        weight = 1 / (weights[row] / (least + 1e-30) + 1e-3) ** 4
        weights[row] = weight if weight == weight else 0.0
    for t in range(0, len(own), FEW_LANES):
        reading = load_few(own, t)
        lowest = low = like(np.inf, reading)
        highest = high = like(-np.inf, reading)
        count = total = weighed = backing = like(0, reading)
        for row in range(len(estimates)):
            value = load_few(estimates, row, t)
            low, lowest = minimum(maximum(lowest, value), low), minimum(value, lowest)
            high, highest = maximum(minimum(highest, value), high), maximum(value, highest)
            count += where(value == value, 1, 0)
        # A reference series may be wrong too, so the highest and lowest are clipped to the next.
        low, high = where(count < 3, lowest, low), where(count < 3, highest, high)
        for row in range(len(estimates)):
            value = load_few(estimates, row, t)
            total += where(value == value, minimum(maximum(value, low), high) * weights[row], 0)
            weighed += where(value == value, weights[row], 0)
        mean = total / weighed
        reach = abs(mean - reading) / 3
        for row in range(len(estimates)):
            is_near = abs(load_few(estimates, row, t) - reading) < reach
            backing += where(is_near, 1 if row < neighbours else 2, 0)
        store(mean, expected, t)
        store(backing, votes, t)


@kernel
def expected_readings(
    own: np.ndarray,
    trusted: np.ndarray,
    nearest: np.ndarray,
    products: np.ndarray,
    wanted: int,
    is_amount: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """What is expected of each reading, and whether enough reference series agree with it.

    `trusted` is `own` without doubted readings. `nearest` is (gauges, neighbours), with -1 for
    none, and `products` is (products, gauges, steps).
    """
    expected, is_backed = np.empty(own.shape), np.empty(own.shape, np.bool_)
    estimates = np.empty((nearest.shape[1] + len(products), own.shape[1]))
    seasons, votes = np.empty((2, 3, CYCLE)), np.empty(own.shape[1])
    for g in range(len(own)):
        readings, sound = own[g], trusted[g]
        near = _from_neighbours(
            readings, g, trusted, nearest[g], wanted, is_amount, seasons, estimates
        )
        for product in range(len(products)):
            _match_level(products[product, g], sound, is_amount, seasons, estimates[near + product])
        filled = estimates[: near + len(products)]
        _weighted_estimate(readings, sound, filled, near, expected[g], votes)
        # Two neighbours or one product are enough: a storm or a drought may reach only some.
        for t in range(len(votes)):
            is_backed[g, t] = votes[t] >= 2
    return expected, is_backed


@kernel
def mark_repeats(
    values: np.ndarray, lag: int, other_lags: tuple[int, int], limit: float, out: np.ndarray
) -> None:
    """Mark runs of readings that equal those `lag` steps before, if chance is under `limit`.

    How often a gauge's readings tie by chance, as coarse ones do, is counted at `other_lags`.
    """
    for gauge in range(len(values)):
        series, ties, pairs, run = values[gauge], 1, 1, 0
        for other in other_lags:
            later = series[other:]
            for t in range(len(later)):
                gap = later[t] - series[t]
                ties, pairs = ties + (gap == 0), pairs + (gap == gap)
        for t in range(lag, len(series) + 1):
            if t < len(series) and series[t] == series[t - lag]:
                run += 1
            elif run:
                if (ties / pairs) ** run < limit:
                    for copied in range(t - run, t):
                        out[gauge, copied] = True
                run = 0
