"""How far a sample lies from its fitted distribution."""

import math
from typing import Any

import numpy as np

from gridrought.kernels.compile import kernel
from gridrought.kernels.elementary import exp, log
from gridrought.kernels.ordering import sort_rows
from gridrought.kernels.simd import (
    LANES,
    any_lane,
    double,
    load,
    maximum,
    minimum,
    single,
    splat,
    store,
    where,
)
from gridrought.kernels.tiles import aligned

_SMALLEST_TAIL = 1e-12  # what a value outside the fitted support counts as
_SAME = 3e-7  # values that differ by this share of the largest are tied, but for float32's rounding


@kernel
def _misfit(
    values: np.ndarray, tails: np.ndarray, first: int, bottom: float, work: np.ndarray
) -> Any:
    out = np.empty((3, len(values), LANES))
    for group in range(len(values)):
        count, total = splat(0), splat(0)
        for row in range(len(work)):
            tail = load(tails, group, first + row)
            counts, size = load(values, group, first + row) > bottom, abs(tail)
            near, far = log(maximum(_SMALLEST_TAIL, size)), log(maximum(_SMALLEST_TAIL, 1 - size))
            count += where(counts, 1, 0)
            total += double(where(counts, near + far, 0))
            store(where(counts, where(tail < 0, far - near, near - far), np.inf), work, row)
        sort_rows(work, len(work))
        # Split into a sum that needs no order and one of the sorted logits, A² sorts only once.
        per_value, gap = 1 / count, single(0)
        for row in range(len(work)):
            logit = load(work, row)
            total += where(row < count, ((2 * row + 1) * per_value - 1) * double(logit), 0)
            offset = abs(1 / (1 + exp(-logit)) - single((row + 0.5) * per_value))
            gap = maximum(where(row < count, offset, 0), gap)
        known = (count > 0) & (total == total)
        store(where(known, -count - total, np.nan), out, 0, group)
        store(where(known, double(gap) + 0.5 * per_value, np.nan), out, 1, group)
        store(where(known, count, 0), out, 2, group)
    return out


def misfit(
    values: np.ndarray, tails: np.ndarray, first: int, last: int, bottom: float
) -> np.ndarray:
    """Anderson and Darling's A², Kolmogorov's distance and the sample size, as (3, groups, LANES).

    The sample is the `values` above `bottom` in years `first` to `last`. Its `tails` are float32.
    """
    work = np.empty((last - first, LANES), np.float32)
    return _misfit(values, tails, first, bottom, work)


@kernel
def untie(
    values: np.ndarray, first: int, bottom: np.ndarray, dither: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Spread each sample that has ties over its rounding, into the copy `out`, and mark those.

    The sample is the `values` above `bottom` (groups, LANES), which is 0 or minus infinity, in the
    years from `first`. Each has a `dither` (seasons, years) between 0 and 1. The rounding is the
    smallest step between two of them.
    """
    years = dither.shape[1]
    rows, is_tied = aligned((years, LANES), np.float64), np.empty(bottom.shape, np.uint8)
    for group in range(len(values)):
        floor = load(bottom, group)
        size = n = total = squares = splat(0)
        for row in range(years):
            value = load(values, group, first + row)
            own = where(value > floor, value, 0)
            size, n = maximum(abs(own), size), n + where(value > floor, 1, 0)
            total, squares = total + own, squares + own * own
            store(where(value > floor, value, np.inf), rows, row)
        sort_rows(rows, years)
        step, ties = splat(np.inf), splat(0)
        for row in range(1, years):
            gap = load(rows, row) - load(rows, row - 1)
            ties += where(gap <= _SAME * size, 1, 0)
            step = minimum(where(gap > _SAME * size, gap, np.inf), step)
        has_ties = (ties > 0) & (step < np.inf)
        store(has_ties, is_tied, group)
        if not any_lane(has_ties):
            continue
        power = n * squares / (total * total) - 1  # one over a gamma's shape
        for row in range(years):
            value, share = load(values, group, first + row), dither[group % len(dither), row]
            # What was rounded to a zero is lost, so the lowest class stands for it too. It is
            # spread down to zero as a gamma is there.
            lowest = (value + step / 2) * exp(power * math.log(share))
            spread = where(value - floor < 1.25 * step, lowest, value + (share - 0.5) * step)
            store(where(has_ties & (value > floor), spread, value), out, group, first + row)
    return is_tied


@kernel
def select_lanes(chosen: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
    """Copy the lanes of each group in which `chosen` is not 0."""
    for group in range(len(source)):
        mask = load(chosen, group) != 0
        for row in range(source.shape[1]):
            store(
                where(mask, load(source, group, row), load(target, group, row)), target, group, row
            )
