"""Lagged correlation across lanes, within groups of steps, over the pairs that have both values."""

from typing import Any

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.ordering import Groups, mid_ranks
from gridrought.kernels.simd import (
    FEW_LANES,
    LANES,
    any_lane,
    double,
    like,
    load,
    load_few,
    maximum,
    minimum,
    single,
    splat,
    sqrt,
    store,
    where,
)
from gridrought.kernels.tiles import aligned

_CONSTANT = 1e-10  # a variance below this share of the sum of squares is rounding
_EXACT_ROWS = 16  # float32 sums so many products of ranks exactly, in up to 512 steps
_MOST_CHANGES = 16  # of rows from one lag to the next; with more, sorting afresh is quicker


@kernel
def centre(values: np.ndarray) -> None:
    """Subtract each cell's mean, so that sums of squares lose no digits."""
    for tile in range(len(values)):
        for first in range(0, LANES, FEW_LANES):
            count = total = like(0, load_few(values, tile, 0, first))
            for row in range(values.shape[1]):
                value = load_few(values, tile, row, first)
                count += where(value == value, 1, 0)
                total += where(value == value, value, 0)
            mean = total / count
            for row in range(values.shape[1]):
                store(load_few(values, tile, row, first) - mean, values, tile, row, first)


@inline
def _coefficient(sums: tuple, xy: Any, sizes: tuple) -> Any:
    """NaN where a variance is mere rounding beside the sum of squares that it came from."""
    n, sum_x, sum_y, xx, yy = sums
    share = 1 / n
    of_x, of_y = xx - sum_x * sum_x * share, yy - sum_y * sum_y * share
    varies = (of_x > _CONSTANT * sizes[0]) & (of_y > _CONSTANT * sizes[1])
    found = where(varies, (xy - sum_x * sum_y * share) / sqrt(of_x * of_y), np.nan)
    return minimum(1, maximum(-1, found))


@inline
def _pearson(
    x: np.ndarray, y: np.ndarray, lag: int, groups: Groups, r: np.ndarray, pairs: np.ndarray
) -> None:
    """A few lanes at a time, so that the six sums stay in the processor's registers."""
    rows, starts = groups
    for group in range(len(starts) - 1):
        start, stop = starts[group], starts[group + 1]
        while start < stop and rows[start] < lag:
            start += 1
        while start < stop and rows[stop - 1] - lag >= len(x):
            stop -= 1
        for first in range(0, LANES, FEW_LANES):
            n = sum_x = sum_y = xx = xy = yy = like(0, load_few(r, 0))
            for place in range(np.uintp(start), np.uintp(stop)):
                row = rows[place]
                a, b = double(load_few(x, row - lag, first)), double(load_few(y, row, first))
                is_pair = (a == a) & (b == b)
                a, b = where(is_pair, a, 0), where(is_pair, b, 0)
                n, sum_x, sum_y = n + where(is_pair, 1, 0), sum_x + a, sum_y + b
                xx, xy, yy = xx + a * a, xy + a * b, yy + b * b
            store(_coefficient((n, sum_x, sum_y, xx, yy), xy, (xx, yy)), r, group, first)
            store(n, pairs, group, first)


@kernel
def correlate(
    x: np.ndarray, y: np.ndarray, lags: np.ndarray, groups: Groups, r: np.ndarray, pairs: np.ndarray
) -> None:
    """Pearson's r of y with x a lag earlier, into (tiles, lags, groups, LANES)."""
    for tile in range(len(x)):
        for place, lag in enumerate(lags):
            _pearson(x[tile], y[tile], lag, groups, r[tile, place], pairs[tile, place])


@inline
def _fill_gaps(values: np.ndarray, first: int, filled: np.ndarray, has_gap: np.ndarray) -> tuple:
    """A few lanes of a tile with zeros in their gaps; and their count, sum and sum of squares."""
    n = total = squares = like(0, load_few(filled, 0))
    for row in range(len(values)):
        value = load_few(values, row, first)
        has_gap[row] = any_lane(value != value)
        n, value = n + where(value == value, 1, 0), where(value == value, value, 0)
        total, squares = total + value, squares + value * value
        store(value, filled, row)
    return n, total, squares


@inline
def _without_unpaired(
    sums: tuple, own: np.ndarray, other: np.ndarray, gaps: np.ndarray, shift: int, first: int
) -> tuple:
    """Those sums without the values whose partner, `shift` rows on, is in `gaps` or past an end."""
    (n, total, squares), size = sums, len(own)
    for place in range(-abs(shift), len(gaps)):
        if place >= 0:
            row = gaps[place] - shift
        elif shift > 0:  # the partners of the last rows lie past the end
            row = size + place
        else:
            row = -1 - place
        if 0 <= row < size:
            value = load_few(own, row, first)
            partner = load_few(other, row + shift, first) if place >= 0 else like(np.nan, value)
            is_unpaired = (value == value) & (partner != partner)
            n, value = n - where(is_unpaired, 1, 0), where(is_unpaired, value, 0)
            total, squares = total - value, squares - value * value
    return n, total, squares


@kernel
def correlate_whole(
    x: np.ndarray, y: np.ndarray, lags: np.ndarray, r: np.ndarray, pairs: np.ndarray
) -> None:
    """As `correlate` for one group, and quicker for many lags: each needs only its products."""
    size = x.shape[1]
    filled, has_gap = aligned((2, size, FEW_LANES), np.float64), np.empty((2, size), np.bool_)
    for tile in range(len(x)):
        a, b = x[tile], y[tile]
        for first in range(0, LANES, FEW_LANES):
            of_a = _fill_gaps(a, first, filled[0], has_gap[0])
            of_b = _fill_gaps(b, first, filled[1], has_gap[1])
            gaps = np.flatnonzero(has_gap[0]), np.flatnonzero(has_gap[1])
            for place, lag in enumerate(lags):
                n, sum_x, xx = _without_unpaired(of_a, a, b, gaps[1], lag, first)
                _, sum_y, yy = _without_unpaired(of_b, b, a, gaps[0], -lag, first)
                xy = later = like(0, n)  # two sums, so that neither waits for the other
                for row in range(max(lag, 0), size + min(lag, 0)):
                    xy, later = (
                        later,
                        xy + load_few(filled, 0, row - lag) * load_few(filled, 1, row),
                    )
                found = _coefficient((n, sum_x, sum_y, xx, yy), xy + later, (of_a[2], of_b[2]))
                store(found, r, tile, place, 0, first)
                store(n, pairs, tile, place, 0, first)


@inline
def _exchange(paired: np.ndarray, row: int, new: Any, ranks: np.ndarray) -> None:
    """Let one row of `paired` enter or leave in each lane, and update the `ranks` of them all.

    `paired` are ranks themselves, so any two that differ do so by 1 or more.
    """
    old = load(paired, row)
    enters, leaves = (new == new) & (old != old), (old == old) & (new != new)
    value, sign, below = where(enters, new, old), single(enters) - single(leaves), single(0.5)
    for other in range(len(paired)):
        above = load(paired, other) - value
        store(load(ranks, other) + sign * minimum(maximum(above + 0.5, 0), 1), ranks, other)
        below += minimum(maximum(0.5 - above, 0), 1)
    store(where(enters, below, load(ranks, row) + 0 * new), ranks, row)
    store(new, paired, row)


@inline
def _spearman(
    x: np.ndarray, y: np.ndarray, lag: int, groups: Groups, r: np.ndarray, pairs: np.ndarray
) -> None:
    """As `_pearson`, for ranks from 0.5 that are NaN unless they have a partner."""
    rows, starts = groups
    for group in range(len(starts) - 1):
        n, xx, xy, yy = single(0), splat(0), splat(0), splat(0)
        for first in range(starts[group], starts[group + 1], _EXACT_ROWS):
            aa = ab = bb = single(0)
            for place in range(first, min(first + _EXACT_ROWS, starts[group + 1])):
                row = rows[np.uintp(place)]
                if 0 <= row - lag < len(x):
                    a, b = maximum(load(x, row - lag), 0), maximum(load(y, row), 0)
                    n, aa, ab, bb = n + minimum(a + a, 1), aa + a * a, ab + a * b, bb + b * b
            xx, xy, yy = xx + double(aa), xy + double(ab), yy + double(bb)
        total = double(n) * double(n) / 2
        store(_coefficient((double(n), total, total, xx, yy), xy, (1e3 * xx, 1e3 * yy)), r, group)
        store(n, pairs, group)


@kernel
def correlate_ranks(
    x: np.ndarray, y: np.ndarray, lags: np.ndarray, groups: Groups, r: np.ndarray, pairs: np.ndarray
) -> None:
    """Likewise Spearman's, with the ranks among each lag's own pairs."""
    size = x.shape[1]
    whole, changed = (np.arange(size), np.array([0, size])), np.empty(size, np.intp)
    # The ranks in the whole series; those of them that have a partner; their ranks among these.
    room = aligned((3, 2, size, LANES), np.float32)
    ranked, paired, ranks = room[0], room[1], room[2]
    # Bit i of a row says whether lane i has a value, and whether it has one that is `paired`.
    is_known, is_paired = np.zeros((2, size), np.int64), np.zeros((2, size), np.int64)
    for tile in range(len(x)):
        mid_ranks(x[tile], whole, 0, ranked[0])
        mid_ranks(y[tile], whole, 0, ranked[1])
        for side in range(2):
            for row in range(size):
                own, bits = load(ranked, side, row), 2**LANES - 1
                store(own, paired, side, row)
                store(own, ranks, side, row)
                if any_lane(own != own):
                    for i in range(LANES):
                        bits -= np.isnan(ranked[side, row, i]) << i
                is_known[side, row] = is_paired[side, row] = bits
        for place, lag in enumerate(lags):
            for side, shift in enumerate((lag, -lag)):
                count = 0
                for row in range(size):
                    is_inside = 0 <= row + shift < size
                    bits = is_known[side, row] & is_known[1 - side, row + shift] if is_inside else 0
                    changed[count], count = row, count + (bits != is_paired[side, row])
                    is_paired[side, row] = bits
                is_updated = count <= _MOST_CHANGES and len(groups[1]) == 2
                for row in changed[:count]:
                    new = single(np.nan)
                    if is_paired[side, row]:
                        new = load(ranked, side, row) + 0 * load(ranked, 1 - side, row + shift)
                    if is_updated:
                        _exchange(paired[side], row, new, ranks[side])
                    else:
                        store(new, paired, side, row)
                        store(single(np.nan), ranks, side, row)
                if not is_updated:
                    mid_ranks(paired[side], groups, 0 if side else -lag, ranks[side])
            _spearman(ranks[0], ranks[1], lag, groups, r[tile, place], pairs[tile, place])
