"""The mean and standard deviation of each season, and how far new values lie from them."""

import numpy as np

from gridrought.kernels.compile import kernel
from gridrought.kernels.elementary import exp, log
from gridrought.kernels.ordering import Groups
from gridrought.kernels.simd import (
    FEW_LANES,
    LANES,
    like,
    load,
    load_few,
    maximum,
    minimum,
    single,
    sqrt,
    store,
    where,
)
from gridrought.kernels.tiles import aligned

PER_DAY, METRES = 30.0, 1000.0  # the factors by which a total may be too small
# What is summed over the cells of each step.
CELLS, SCORE, VALUE, NORMAL, FLOOR, NONZERO, MISFIT_PER_DAY, MISFIT_METRES, REPEATS = range(9)
_LARGEST_SCORE = 30.0


@kernel
def seasonal_moments(values: np.ndarray, seasons: Groups, out: np.ndarray) -> None:
    """The mean and the standard deviation in each of `seasons`, into (2, tiles, seasons, LANES)."""
    rows, starts = seasons
    for tile in range(len(values)):
        for season in range(len(starts) - 1):
            for first in range(0, LANES, FEW_LANES):
                count = total = squares = like(0, load_few(values, 0, 0))
                for place in range(np.uintp(starts[season]), np.uintp(starts[season + 1])):
                    value = load_few(values, tile, rows[place], first)
                    count += where(value == value, 1, 0)
                    value = where(value == value, value, 0)
                    total, squares = total + value, squares + value * value
                mean = total / count
                spread = maximum(0, squares - total * mean) / (count - 1)
                store(mean, out, 0, tile, season, first)
                store(sqrt(spread), out, 1, tile, season, first)


@kernel
def add_departures(
    values: np.ndarray,
    normals: tuple[np.ndarray, np.ndarray, np.ndarray],
    seasons: Groups,
    is_total: bool,
    out: np.ndarray,
) -> None:
    """Add each step's terms to `out` (steps, terms, FEW_LANES), whose lanes are yet to be summed.

    `normals` are the mean and deviation by season, and a floor: a departure that is too small to
    mean anything. The cube root of a total is nearly normal (Wilson and Hilferty, 1931).
    """
    (means, stds, floors), (rows, starts) = normals, seasons
    roots = aligned((len(rows), LANES), np.float32)
    for tile in range(len(values)):
        if is_total:
            for step in range(len(rows)):
                store(exp(log(maximum(single(load(values, tile, step)), 0)) * (1 / 3)), roots, step)
        for season in range(len(starts) - 1):
            for first in range(0, LANES, FEW_LANES):
                mean, std = (
                    load_few(means, tile, season, first),
                    load_few(stds, tile, season, first),
                )
                mean, std, floor = single(mean), single(std), single(load_few(floors, tile, first))
                usual = maximum(mean, floor / 2)
                spread = minimum(maximum(std, maximum(0.1 * usual, floor)) / usual, 2) / 3
                weight = exp(log(usual) / -3) / spread if is_total else 1 / maximum(std, floor)
                shift, one = spread - 1 / spread, like(1, mean)
                for place in range(np.uintp(starts[season]), np.uintp(starts[season + 1])):
                    step = rows[place]
                    value = single(load_few(values, tile, step, first))
                    root = load_few(roots, step, first) * weight if is_total else 0 * one
                    score = root + shift if is_total else (value - mean) * weight
                    is_known = abs(score + value + mean + std) < np.inf
                    per_day = PER_DAY ** (1 / 3) * root + shift
                    metres = METRES ** (1 / 3) * root + shift
                    terms = (
                        one,
                        maximum(minimum(score, _LARGEST_SCORE), -_LARGEST_SCORE),
                        value,
                        mean,
                        5 * floor,
                        where(value == 0, 0, one),
                        per_day * per_day,
                        metres * metres,
                    )
                    for term in range(len(terms)):
                        total = load_few(out, step, term) + where(is_known, terms[term], 0)
                        store(total, out, step, term)
        for step in range(len(rows)):  # values that equal those of the cell before
            same = 0
            for cell in range(1, LANES):
                same += values[tile, step, cell] == values[tile, step, cell - 1]
            out[step, REPEATS, 0] += same
