"""A straight line through each season of a series, with the part of its slope that exceeds chance.

Series are (tiles, steps, LANES), `time` is in years, and `lines` are (tiles, FIELDS, seasons,
LANES). A season's line lies `SLOPE * time + START` above its `MEAN`. `DEVIATION` is the standard
deviation about the mean, and `INVERSE` is 1 over that about the line, or 0 if nothing varies.
"""

import math
from typing import Any

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.simd import (
    LANES,
    any_lane,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    where,
)
from gridrought.kernels.tiles import aligned

COUNT, MEAN, DEVIATION, SLOPE, START, INVERSE, FIELDS = range(7)
_N, _T, _TT, _X, _XX, _TX, _FIRST = range(7)  # sums, which become means and central moments

_CHANCE = 2.2  # standard errors: a slope within them is dropped, and one twice as steep keeps 94 %
_WAVES_BY_CHANCE = 11.0  # the same 3 % for four waves together, as a chi-square
_MOST_PERSISTENCE = 0.9
_MOST_GROWTH = 4.0  # the factor by which a straight line may change the rain


@inline
def ratio(above: Any, below: Any) -> Any:
    """Zero where there is nothing to divide by."""
    return where(below > 0, above / below, 0)


@inline
def add(value: Any, sums: np.ndarray, row: int, column: int) -> None:
    store(load(sums, row, column) + value, sums, row, column)


@inline
def _moments(values: np.ndarray, season: np.ndarray, time: np.ndarray, sums: np.ndarray) -> None:
    """Values are summed less their season's first, so that a constant has no variance.

    Time is the same in every lane, so a lane only takes away that of its gaps.
    """
    of_all = np.zeros((len(sums), 3))
    for s in range(len(sums)):
        for field in range(sums.shape[1]):
            store(splat(np.nan if field == _FIRST else 0), sums, s, field)
    for row in range(len(time)):
        value, s, t = load(values, row), season[row], time[row]
        first = load(sums, s, _FIRST)
        x = value - first
        if any_lane(x != x):
            store(where(first == first, first, value), sums, s, _FIRST)
            x, gap = where(x == x, x, 0), where(value == value, splat(0), -1)
            add(gap, sums, s, _N)
            add(gap * t, sums, s, _T)
            add(gap * (t * t), sums, s, _TT)
        of_all[s, _N] += 1
        of_all[s, _T] += t
        of_all[s, _TT] += t * t
        add(x, sums, s, _X)
        add(x * x, sums, s, _XX)
        add(x * t, sums, s, _TX)
    for s in range(len(sums)):
        for field in (_N, _T, _TT):
            add(splat(of_all[s, field]), sums, s, field)
        share = ratio(splat(1), load(sums, s, _N))
        t, x = load(sums, s, _T) * share, load(sums, s, _X) * share
        store(t, sums, s, _T)
        store(x + load(sums, s, _FIRST), sums, s, _X)
        store(load(sums, s, _TT) * share - t * t, sums, s, _TT)
        store(maximum(load(sums, s, _XX) * share - x * x, 0), sums, s, _XX)
        store(load(sums, s, _TX) * share - t * x, sums, s, _TX)


@inline
def _share_kept(size: Any, chance: Any) -> Any:
    """The share kept of an effect of squared `size`: none up to `chance`, and soon nearly all."""
    lost = chance / size
    return where(size > chance, 1 - lost * lost, 0)


@inline
def _harmonic(number: int, season: int, seasons: int) -> float:
    angle = 2 * math.pi * (number // 2 + 1) * season / seasons
    return math.sin(angle) if number % 2 else math.cos(angle)


@inline
def _noise(yearly: np.ndarray, freedom: Any) -> Any:
    """The variance of the years' residuals, raised for their persistence."""
    scatter, lagged, before = splat(0), splat(0), splat(0)
    for year in range(yearly.shape[1]):
        own = load(yearly, 0, year)
        scatter, lagged, before = scatter + own * own, lagged + own * before, own
    persistence = ratio(lagged, scatter) + 2 / freedom  # a fitted line lowers it
    persistence = minimum(maximum(persistence, 0), _MOST_PERSISTENCE)
    return scatter / freedom * (1 + persistence) / (1 - persistence)


@kernel
def _slopes(
    values: np.ndarray,
    season: np.ndarray,
    time: np.ndarray,
    sums: np.ndarray,
    fewest: int,
    out: np.ndarray,
) -> None:
    """Seasons share one slope, in their own standard deviations, which is judged against the
    scatter of whole years. Two harmonics of the year may vary it, and are judged alike.
    """
    seasons = len(sums)
    work = np.empty((3, seasons, LANES))
    slope, inverse, span = work[0], work[1], work[2]
    common, whole, widest, most = splat(0), splat(0), splat(0), splat(0)
    for s in range(seasons):
        number, mean, variance = load(sums, s, _N), load(sums, s, _X), load(sums, s, _XX)
        is_used = (number >= fewest) & (variance > 1e-10 * mean * mean)
        store(where(is_used, load(sums, s, _TX) / load(sums, s, _TT), 0), slope, s)
        store(where(is_used, 1 / sqrt(variance), 0), inverse, s)
        store(where(is_used, load(sums, s, _TT) * number, 0), span, s)
        common += load(slope, s) * load(inverse, s) * load(span, s)
        whole += load(span, s)
        widest, most = maximum(widest, load(span, s)), maximum(most, number)
    common = ratio(common, whole)

    yearly = np.zeros((1, int(time[-1]) + 1, LANES))
    for row in range(len(time)):
        s = season[row]
        line = load(sums, s, _X) + load(slope, s) * (time[row] - load(sums, s, _T))
        gap = (load(values, row) - line) * load(inverse, s)
        add(where(gap == gap, gap, 0), yearly, 0, int(time[row]))
    error = ratio(_noise(yearly, maximum(most - 2, 1)) * widest, whole * whole)

    sizes, power = np.empty((4, LANES)), splat(0)
    for wave in range(4):
        size = splat(0)
        for s in range(seasons):
            apart = load(slope, s) * load(inverse, s) - common
            size += apart * load(span, s) * _harmonic(wave, s, seasons)
        size = ratio(2 * size, whole)
        power += size * size
        store(size, sizes, wave)
    share = _share_kept(power, 2 * _WAVES_BY_CHANCE * error)
    common *= maximum(_share_kept(common * common, _CHANCE**2 * error), share)
    for s in range(seasons):
        kept = common
        for wave in range(4):
            kept += load(sizes, wave) * share * _harmonic(wave, s, seasons)
        store(ratio(kept, load(inverse, s)), out, s)


@kernel
def fit_lines(
    values: np.ndarray, season: np.ndarray, time: np.ndarray, fewest: int, lines: np.ndarray
) -> None:
    """From as many rows as `time` has. A slope takes `fewest` years; with 0, there is none."""
    sums = aligned((lines.shape[2], 7, LANES), np.float64)
    for tile in range(len(values)):
        _moments(values[tile], season, time, sums)
        if fewest:
            _slopes(values[tile], season, time, sums, fewest, lines[tile, SLOPE])
        for s in range(len(sums)):
            slope = load(lines, tile, SLOPE, s) if fewest else splat(0)
            mean, deviation = load(sums, s, _X), sqrt(load(sums, s, _XX))
            explained = slope * (2 * load(sums, s, _TX) - slope * load(sums, s, _TT))
            left, rounding = sqrt(load(sums, s, _XX) - explained), 1e-6 * (abs(mean) + deviation)
            store(load(sums, s, _N), lines, tile, COUNT, s)
            store(mean, lines, tile, MEAN, s)
            store(where(deviation > rounding, deviation, 0), lines, tile, DEVIATION, s)
            store(slope, lines, tile, SLOPE, s)
            store(-slope * load(sums, s, _T), lines, tile, START, s)
            store(where(left > rounding, 1 / left, 0), lines, tile, INVERSE, s)


@kernel
def departures(
    values: np.ndarray,
    season: np.ndarray,
    time: np.ndarray,
    lines: np.ndarray,
    limit: float,
    out: np.ndarray,
) -> None:
    """How far each value is from its line, times `INVERSE`, and at most `limit`."""
    for tile in range(len(out)):
        for row in range(out.shape[1]):
            s = season[row]
            rise = load(lines, tile, SLOPE, s) * time[row] + load(lines, tile, START, s)
            gap = load(values, tile, row) - load(lines, tile, MEAN, s) - rise
            scaled = gap * load(lines, tile, INVERSE, s)
            store(minimum(limit, maximum(-limit, scaled)), out, tile, row)


@kernel
def change_of_totals(
    lines: np.ndarray, width: int, seasons: np.ndarray, first: int, is_factor: bool, out: np.ndarray
) -> None:
    """What the lines add to totals of `width` steps, or the factor by which they multiply them.

    `out` is (tiles, the `seasons` in which the totals end, years from `first` on, LANES).
    """
    per_year = lines.shape[2]
    for tile in range(len(lines)):
        for row, season in enumerate(seasons):
            mean, slope, start = splat(0), splat(0), splat(0)
            for back in range(width):
                s = (season - back) % per_year
                own = load(lines, tile, SLOPE, s)
                mean, slope = mean + load(lines, tile, MEAN, s), slope + own
                start += load(lines, tile, START, s) + own * ((season - back) / per_year)
            if is_factor:
                slope, start = ratio(slope, mean), 1 + ratio(start, mean)
            for year in range(out.shape[2]):
                change = start + slope * (first + year)
                if is_factor:
                    change = minimum(maximum(change, 1 / _MOST_GROWTH), _MOST_GROWTH)
                store(change, out, tile, row, year)
