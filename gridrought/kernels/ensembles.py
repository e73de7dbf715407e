"""Forecast ensembles: their members, and what is read from them.

An ensemble of n members is a sorted column of n + 2 nodes: a far lower tail, the members, and a far
upper tail that also fills any spare rows. Node j stands at the normal score `levels[n, j]`.
"""

from typing import Any

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.elementary import normal_cdf
from gridrought.kernels.simd import (
    LANES,
    any_lane,
    double,
    integer,
    load,
    maximum,
    single,
    splat,
    store,
    where,
)

MEAN, CRPS, FIRST_QUANTILE = range(3)
_TIE = 1e-6
MIN_MEMBERS = 5


@inline
def _total_until(series: np.ndarray, end: int, steps: int) -> Any:
    total = splat(0 if end + 1 >= steps else np.nan)
    for back in range(min(steps, end + 1)):
        total += load(series, end - back)
    return total


@kernel
def totals_until(series: np.ndarray, ends: np.ndarray, steps: int, out: np.ndarray) -> None:
    """Row r of `out` is the sum of the `steps` values up to `ends[r]`, or NaN before the record."""
    for tile in range(len(out)):
        for row, end in enumerate(ends):
            store(_total_until(series[tile], end, steps), out, tile, row)


@kernel
def add_tails(
    ordered: np.ndarray, levels: np.ndarray, floor: float, nodes: np.ndarray, count: np.ndarray
) -> None:
    """Nodes from sorted members (tiles, seasons, years, LANES), with NaN last.

    Each tail continues the slope of the outer fifth of the members.
    """
    for tile in range(len(ordered)):
        for season in range(ordered.shape[1]):
            size = splat(0)
            for year in range(ordered.shape[2]):
                value = load(ordered, tile, season, year)
                size += where(value == value, 1, 0)
                store(value, nodes, tile, season, year + 1)
            store(where(size < MIN_MEMBERS, 0, size), count, tile, season)
            for i in range(LANES):
                n = count[tile, season, i]
                low = high = np.nan
                if n:
                    inward = max(n // 5, 1)
                    reach = (levels[n, 1] - levels[n, 0]) / (levels[n, 1 + inward] - levels[n, 1])
                    low, high = ordered[tile, season, 0, i], ordered[tile, season, n - 1, i]
                    low = max(low - reach * (ordered[tile, season, inward, i] - low), floor)
                    high += reach * (high - ordered[tile, season, n - 1 - inward, i])
                nodes[tile, season, 0, i] = low
                for row in range(n + 1, nodes.shape[2]):
                    nodes[tile, season, row, i] = high


@kernel
def shift(
    pool: np.ndarray,
    count: np.ndarray,
    levels: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    floor: float,
    out: np.ndarray,
) -> None:
    """Move each node from its normal score z to `mean + spread z`, along the pool's quantiles."""
    size, counted = pool.shape[2], integer(-1)
    level, edge, slope = np.empty((size, LANES)), np.empty((size, LANES)), np.empty((size, LANES))
    for tile in range(len(pool)):
        for row in range(pool.shape[1]):
            n = load(count, tile, row)
            if any_lane(n != counted):
                for node in range(size):
                    for i in range(LANES):
                        level[node, i] = levels[count[tile, row, i], node]
                    store(where(n >= node, load(level, node), np.inf), edge, node)
                counted = n
            for piece in range(size - 1):
                rise = load(pool, tile, row, piece + 1) - load(pool, tile, row, piece)
                store(rise / (load(level, piece + 1) - load(level, piece)), slope, piece)
            start, first = where(n > 0, load(mean, tile, row), np.nan), 0
            for node in range(size):
                z = start + load(spread, tile, row) * load(level, node)
                while first < size - 2 and not any_lane(z < load(edge, first + 1)):
                    first += 1  # scores rise, so no lane will need this piece again
                value = splat(np.nan)
                for piece in range(first, size - 1):
                    is_reached = (z >= load(edge, piece)) | (piece == first)
                    if not any_lane(is_reached):
                        break
                    along = (z - load(level, piece)) * load(slope, piece)
                    value = where(is_reached, load(pool, tile, row, piece) + along, value)
                store(maximum(floor, value), out, tile, row, node)


@kernel
def add_known(
    series: np.ndarray,
    origins: np.ndarray,
    steps: int,
    weight: float,
    nodes: np.ndarray,
    count: np.ndarray,
) -> None:
    """Add the `steps` values up to each origin to its nodes. With a gap there is no ensemble."""
    for tile in range(len(nodes)):
        for row in range(len(origins)):
            known = _total_until(series[tile], origins[row], steps)
            for node in range(nodes.shape[2]):
                store((known + load(nodes, tile, row, node)) * weight, nodes, tile, row, node)
            store(where(known == known, load(count, tile, row), 0), count, tile, row)


@inline
def _mean_and_crps(
    nodes: np.ndarray, tile: int, row: int, size: Any, observed: Any
) -> tuple[Any, Any]:
    """CRPS is the mean distance to the outcome less half the mean distance between members."""
    total, distance, between = splat(0), splat(0), splat(0)
    for node in range(1, nodes.shape[2] - 1):
        value = double(load(nodes, tile, row, node))
        total += where(size >= node, value, 0)
        distance += where(size >= node, abs(value - observed), 0)
        between += where(size >= node, value * ((2 * node - 1) - size), 0)
    return total / size, (distance - between / size) / size


@inline
def _share_below(
    nodes: np.ndarray,
    count: np.ndarray,
    levels: np.ndarray,
    at: tuple[int, int],
    limit: float,
    work: tuple[np.ndarray, np.ndarray],
) -> Any:
    tile, row = at
    passed, scores = work
    below = integer(0)
    for node in range(nodes.shape[2]):
        below += integer(load(nodes, tile, row, node) <= limit)
    store(below, passed)
    for i in range(LANES):
        n, node = count[tile, row, i], passed[i]
        if 0 < node < n + 2:
            low, high = nodes[tile, row, node - 1, i], nodes[tile, row, node, i]
            part = min(max((limit - low) / (high - low + 1e-30), 0.0), 1.0)
            scores[i] = levels[n, node - 1] + part * (levels[n, node] - levels[n, node - 1])
        else:
            scores[i] = 9 if node else -9
    score = load(scores)
    return where(abs(score) < 9, normal_cdf(score), single(score > 0))


@kernel
def summarize(
    nodes: np.ndarray,
    count: np.ndarray,
    levels: np.ndarray,
    places: np.ndarray,
    limits: np.ndarray,
    observed: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out` gets the mean, CRPS, quantiles, and the probability up to each of `limits`.

    Quantile q of n members lies at the fractional node `places[n, q]`.
    """
    work = np.empty(LANES, np.int32), np.empty(LANES, np.float32)
    for tile in range(len(nodes)):
        for row in range(nodes.shape[1]):
            size = double(load(count, tile, row))
            outcome = double(load(observed, tile, row))
            mean, crps = _mean_and_crps(nodes, tile, row, size, outcome)
            store(mean, out, tile, row, MEAN)
            store(crps, out, tile, row, CRPS)
            for q in range(places.shape[1]):
                for i in range(LANES):
                    n = count[tile, row, i]
                    node = min(int(places[n, q]), n)
                    low, high = nodes[tile, row, node, i], nodes[tile, row, node + 1, i]
                    value = low + (places[n, q] - node) * (high - low)
                    out[tile, row, FIRST_QUANTILE + q, i] = value if n else np.nan
            for j in range(len(limits)):
                share = double(_share_below(nodes, count, levels, (tile, row), limits[j], work))
                column = FIRST_QUANTILE + places.shape[1] + j
                store(where(size > 0, share, np.nan), out, tile, row, column)


@kernel
def rank(
    nodes: np.ndarray, count: np.ndarray, observed: np.ndarray, place: np.ndarray, out: np.ndarray
) -> None:
    """The share of the n + 1 that lie below each outcome. It takes its `place` among its equals."""
    for tile in range(len(nodes)):
        for row in range(nodes.shape[1]):
            size, outcome = single(load(count, tile, row)), single(load(observed, tile, row))
            below, tied = single(0), single(1)
            for node in range(1, nodes.shape[2] - 1):
                gap = where(size >= node, load(nodes, tile, row, node) - outcome, 1)
                below += single(gap < -_TIE)
                tied += single(abs(gap) <= _TIE)
            share = (below + place[row] * tied) / (size + 1)
            store(where((size > 0) & (outcome == outcome), share, np.nan), out, tile, row)


@kernel
def mean_losses(
    forecasts: np.ndarray, observed: np.ndarray, threshold: float, out: np.ndarray
) -> None:
    """The squared error, CRPS and Brier score of each forecast, over the steps it shares with 0.

    `forecasts` are (tiles, steps, leads, forecasts, 3): mean, CRPS and drought probability. `out`
    is (2, tiles, leads, forecasts, 3): their own losses, and those of forecast 0 on the same steps.
    """
    out[:] = 0
    for tile, lead, other in np.ndindex(out.shape[1:4]):
        number = splat(0)
        for row in range(observed.shape[1]):
            outcome = load(observed, tile, row, lead)
            first = load(forecasts, tile, row, lead, 0, 0)
            both = first + load(forecasts, tile, row, lead, other, 0)
            is_shared = both + outcome == both + outcome
            number += double(is_shared)
            for side in range(2):
                own = 0 if side else other
                error = load(forecasts, tile, row, lead, own, 0) - outcome
                miss = load(forecasts, tile, row, lead, own, 2) - single(outcome <= threshold)
                crps = load(forecasts, tile, row, lead, own, 1)
                for k, loss in enumerate((error * error, crps, miss * miss)):
                    counted = double(where(is_shared, loss, 0))
                    total = load(out, side, tile, lead, other, k) + counted
                    store(total, out, side, tile, lead, other, k)
        for side, k in np.ndindex(2, 3):
            store(load(out, side, tile, lead, other, k) / number, out, side, tile, lead, other, k)
