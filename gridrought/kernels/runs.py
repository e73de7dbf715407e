"""Run theory across lanes.

A `series` is (values, source, levels, level_rows, shortest). Step t is row `source[t]` of `values`,
or a gap if that is -1, and its threshold is row `level_rows[t]` of `levels`, or the first if there
are no `level_rows`. Times `sign`, both are low in an event.
"""

from typing import Any

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.simd import (
    FEW_LANES,
    LANES,
    any_lane,
    like,
    load,
    load_few,
    maximum,
    minimum,
    splat,
    store,
    where,
)

# Sums and extremes over the events of a cell.
TOTALS = ("count", "duration", "severity", "intensity", "magnitude", "volume")
TOTALS += ("longest", "worst", "largest", "peak", "assessed")  # type: ignore[assignment]
# One event. Times are steps from 0, and `last` is the last one before it was over.
FIELDS = ("start", "duration", "severity", "magnitude", "volume", "peak", "peak_row", "last")
FIELDS += ("cut_start", "cut_end")  # type: ignore[assignment]
_FIELD_COUNT = len(FIELDS)


@inline
def _append(table: np.ndarray, place: Any, fields: tuple, scratch: np.ndarray) -> None:
    """Write `fields` as event number `place` of each lane where that is not negative."""
    store(place, scratch, _FIELD_COUNT)
    for field in range(_FIELD_COUNT):
        store(fields[field], scratch, field)
    for i in range(FEW_LANES):
        if scratch[_FIELD_COUNT, i] >= 0:
            event = int(scratch[_FIELD_COUNT, i])
            for field in range(_FIELD_COUNT):
                table[i, event, field] = scratch[field, i]


@kernel
def find_runs(
    series: tuple, weights: np.ndarray | None, rule: tuple, totals: np.ndarray, table: np.ndarray
) -> None:
    """Fill `totals` (TOTALS, tiles, LANES), and `table` (tiles, LANES, events, FIELDS) if any.

    A run is the steps below the threshold. It goes on through a pause of up to `pool` known steps,
    while their surplus is under `ratio` times its volume. It is an event if it lasts `shortest`
    steps and reaches `trigger`. A sequent run lasts only up to its largest volume. Volumes are kept
    if there are `weights`, one for each step. A table needs room for every event.
    """
    values, source, levels, level_rows, shortest_of = series
    sign, trigger, pool, ratio, is_sequent = rule
    scratch = np.empty((_FIELD_COUNT + 1, FEW_LANES))
    for part in range(len(values) * LANES // FEW_LANES):  # so that a run's state fits in registers
        tile, first = divmod(part * FEW_LANES, LANES)
        shortest = load_few(shortest_of, tile, first)
        zero, gap = like(0, shortest), like(np.nan, shortest)
        count = steps = severity = intensity = magnitude = volumes = zero
        longest = worst = largest = assessed = zero
        length = pause = deficit = total = peak_row = peak_row_so_far = zero
        volume = balance = deficit_so_far = total_so_far = zero
        peak = lowest = peak_so_far = like(np.inf, shortest)
        last_gap = like(-1, shortest)
        for row in range(len(source) + 1):  # the end of the record acts as a gap
            is_stored = row < len(source) and source[row] >= 0
            value = load_few(values, tile, source[row], first) * sign if is_stored else gap
            level = load_few(
                levels, tile, level_rows[row] if is_stored and len(level_rows) else 0, first
            )
            short = level * sign - value
            is_gap, is_dry = short != short, short > 0
            ends, grows = ~is_dry & (is_gap | (pause >= pool)), is_dry
            if weights is not None:
                balance += short * weights[min(row, len(weights) - 1)]
                if ratio < np.inf:
                    ends |= ~is_dry & (volume - balance >= ratio * volume)
                if is_sequent:
                    grows = balance > volume
            is_event = ends & (length >= shortest) & (peak <= trigger)
            if any_lane(is_event):
                if table.shape[2]:
                    start = row - pause - length
                    near = 1 if is_sequent else pool + 1
                    cut = where(start - last_gap <= near, 1, 0), where(is_gap, 1, 0)
                    sizes = (length, deficit, abs(total), volume)
                    fields = (start, *sizes, peak, peak_row, like(row - 1, shortest), *cut)
                    _append(table[tile, first:], where(is_event, count, -1), fields, scratch)
                count += where(is_event, 1, 0)
                steps += where(is_event, length, 0)
                severity += where(is_event, deficit, 0)
                intensity += where(is_event, deficit / length, 0)
                magnitude += where(is_event, abs(total), 0)
                longest = maximum(where(is_event, length, 0), longest)
                worst = maximum(where(is_event, deficit, 0), worst)
                lowest = minimum(where(is_event, peak, np.inf), lowest)
                if weights is not None:
                    volumes += where(is_event, volume, 0)
                    largest = maximum(where(is_event, volume, 0), largest)
            length = where(grows, length + pause + 1, where(ends, 0, length))
            pause = where(grows | (length == 0), 0, pause + 1)
            if weights is not None:
                balance = where(length == 0, 0, balance)
                volume = where(grows | ends, balance, volume)
            if weights is not None and is_sequent:
                deficit_so_far = where(
                    is_dry, deficit_so_far + short, where(ends, 0, deficit_so_far)
                )
                total_so_far = where(is_dry, total_so_far + value, where(ends, 0, total_so_far))
                deficit = where(grows, deficit_so_far, deficit)
                total = where(grows, total_so_far, total)
            else:
                deficit = where(is_dry, deficit + short, where(ends, 0, deficit))
                total = where(is_dry, total + value, where(ends, 0, total))
            is_peak = is_dry & (value < peak_so_far)
            peak_row_so_far = where(is_peak, row, peak_row_so_far)
            peak_so_far = where(is_peak, value, where(ends, np.inf, peak_so_far))
            if weights is not None and is_sequent:
                peak_row = where(grows, peak_row_so_far, peak_row)
                peak = where(grows | ends, peak_so_far, peak)
            else:
                peak, peak_row = peak_so_far, peak_row_so_far
            last_gap = where(is_gap, row, last_gap)
            assessed += where(is_gap, 0, 1)
        sums = (count, steps, severity, intensity, magnitude, volumes)
        found = (*sums, longest, worst, largest, lowest, assessed)
        for place in range(len(found)):
            store(found[place], totals, place, tile, first)


@kernel
def extremes(values: np.ndarray) -> tuple[float, float]:
    """The smallest and the largest number in tiles."""
    low, high, found = splat(np.inf), splat(-np.inf), np.empty((2, LANES))
    for tile in range(len(values)):
        for row in range(values.shape[1]):
            value = load(values, tile, row)
            low, high = minimum(value, low), maximum(value, high)
    store(low, found, 0)
    store(high, found, 1)
    return found[0].min(), found[1].max()


@kernel
def centred_means(values: np.ndarray, source: np.ndarray, width: int, out: np.ndarray) -> None:
    """The mean of an odd `width` of steps around each, or NaN if any is a gap."""
    for tile in range(len(values)):
        for row in range(len(source)):
            total = splat(0)
            for near in range(row - width // 2, row + width // 2 + 1):
                is_stored = 0 <= near < len(source) and source[near] >= 0
                total += load(values, tile, source[near]) if is_stored else splat(np.nan)
            store(total / width, out, tile, row)


@kernel
def worst_stretches(
    series: tuple,
    weights: np.ndarray | None,
    sign: float,
    table: np.ndarray,
    lengths: np.ndarray,
    out: np.ndarray,
) -> None:
    """The largest deficit that each event of `table` gathers within each of `lengths` steps.

    It is a volume if there are `weights`, and else a severity. `out` is (lengths, *the events).
    """
    values, source, levels, level_rows, _ = series
    steps = len(source)
    summed = np.zeros((steps + 1, LANES))
    for tile in range(len(table)):
        for row in range(steps):
            value = load(values, tile, source[row]) if source[row] >= 0 else splat(np.nan)
            short = (load(levels, tile, level_rows[row] if len(level_rows) else 0) - value) * sign
            short = where(short == short, short, 0)
            gain = maximum(short, 0) if weights is None else short * weights[row]
            store(load(summed, row) + gain, summed, row + 1)
        for i in range(LANES):
            for event in range(table.shape[2]):
                if np.isnan(table[tile, i, event, 0]):
                    break
                start = int(table[tile, i, event, 0])
                stop = start + int(table[tile, i, event, 1])
                for place, length in enumerate(lengths):
                    worst = -np.inf
                    for first in range(start, max(stop - length, start) + 1):
                        worst = max(worst, summed[min(first + length, stop), i] - summed[first, i])
                    out[place, tile, i, event] = worst
