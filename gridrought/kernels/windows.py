"""From rows to window totals grouped by season, and back."""

from typing import Any

import numpy as np

from gridrought.kernels.compile import kernel
from gridrought.kernels.simd import LANES, lane, like, load, single, splat, store, where
from gridrought.kernels.tiles import aligned


@kernel
def accumulate(
    tiles: np.ndarray,
    scale: int,
    weight: float,
    phase: int,
    slot: np.ndarray,
    unused: Any,
    out: np.ndarray,
) -> None:
    """Row `slot[t]` of `out` is `weight` times the sum of the `scale` rows that end at t.

    A window is the tail of one block of `scale` rows plus the head of the next. Nothing is ever
    subtracted, so zeros sum to exactly 0, a gap spoils only its own windows, and the cost does not
    grow with the scale. Blocks start where (t + phase) divides by the scale: with a phase tied to
    the date, a total is the same to the last bit wherever the record starts.
    """
    tails = np.empty((scale, LANES))
    for tile in range(len(tiles)):
        for row in unused:
            store(splat(np.nan), out, tile, row)
        for start in range(-(phase % scale), len(slot), scale):
            total = splat(0)
            for back in range(scale):
                store(total, tails, scale - 1 - back)
                if back < scale - 1:
                    total += load(tiles, tile, start - 1 - back) if back < start else splat(np.nan)
            total = splat(0 if start >= 0 else np.nan)
            for row in range(max(start, 0), min(start + scale, len(slot))):
                total += load(tiles, tile, row)
                store((total + load(tails, row - start)) * weight, out, tile, slot[row])


@kernel
def take_rows(
    tiles: np.ndarray, rows: np.ndarray, column: int, limit: float, out: np.ndarray
) -> tuple[float, float]:
    """out[:, t, column] = tiles[:, rows[t]]. Counts the numbers, and those at `limit`."""
    known, clipped = like(0, tiles), like(0, tiles)
    for tile in range(len(tiles)):
        for row in range(len(rows)):
            value = load(tiles, tile, rows[row])
            known = where(value == value, known + 1, known)
            clipped = where(abs(value) >= limit, clipped + 1, clipped)
            store(value, out, tile, row, column)
    n_known = n_clipped = 0.0
    for position in range(LANES):
        n_known, n_clipped = n_known + lane(known, position), n_clipped + lane(clipped, position)
    return n_known, n_clipped


@kernel
def convolve(tiles: np.ndarray, weights: np.ndarray, slot: np.ndarray, out: np.ndarray) -> None:
    """Row `slot[t]` of `out` is the sum of the rows that end at t, times `weights`, in float32.

    Two rows share each load. A row's sum has one order, so it is the same wherever the record
    starts.
    """
    length, rows = len(weights), tiles.shape[1]
    padded = aligned((rows + 1, LANES), np.float32)
    for tile in range(len(tiles)):
        padded[rows] = 0
        for row in range(rows):
            store(load(tiles, tile, row), padded, row)
        for row in range(min(length - 1, rows)):
            store(single(np.nan), out, tile, slot[row])
        for row in range(length - 1, rows, 2):
            weight, first = weights[0], row - length + 1
            this, following = single(0) + load(padded, first) * weight, single(0)
            for place in range(1, length):
                value = load(padded, first + place)
                following += value * weight
                weight = weights[np.uintp(place)]
                this += value * weight
            store(this, out, tile, slot[row])
            if row + 1 < rows:
                store(following + load(padded, row + 1) * weight, out, tile, slot[row + 1])
