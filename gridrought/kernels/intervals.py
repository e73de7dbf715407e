"""Bounds on a normal score. `bounds` is float32 (3, groups, years, LANES): lower, middle, upper."""

from typing import Any

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.elementary import log, log_tail_score, normal_cdf
from gridrought.kernels.simd import (
    LANES,
    any_lane,
    copysign,
    lane,
    load,
    load_few,
    maximum,
    minimum,
    single,
    sqrt,
    store,
    where,
)


@inline
def _score(p: Any) -> Any:
    return copysign(log_tail_score(log(maximum(1e-30, minimum(p, 1 - p)))), p - 0.5)


@kernel
def normal_theory(
    z: np.ndarray, size: np.ndarray, stretch: np.ndarray, width: float, bounds: np.ndarray
) -> None:
    """For scores `z` under a location and a scale that were fitted to `size` values.

    The true score is z S + N / sqrt(n), where n S^2 is chi-squared and N is normal. That is all but
    normal itself, and the bounds lie `width` deviations from its mean. `stretch` is (4, groups,
    LANES): a cubic in z by which that deviation is multiplied.
    """
    for group in range(len(z)):
        per_value = 1 / single(load(size, group))
        shrink = 1 - 0.75 * per_value
        a, b = width * load(stretch, 0, group), width * load(stretch, 1, group)
        c, d = width * load(stretch, 2, group), width * load(stretch, 3, group)
        for year in range(z.shape[1]):
            score = load(z, group, year)
            middle, near = score * shrink, minimum(3, maximum(-3, score))
            half = sqrt((1 + 0.5 * score * score) * per_value) * (
                a + near * (b + near * (c + near * d))
            )
            store(middle - half, bounds, 0, group, year)
            store(middle, bounds, 1, group, year)
            store(middle + half, bounds, 2, group, year)


@kernel
def place_on_nodes(
    values: np.ndarray, parameters: np.ndarray, reach: float, density: float, out: np.ndarray
) -> None:
    """Nodes are even in the inverse hyperbolic sine of the distance from a location, in scales."""
    for group in range(len(values)):
        location, per_scale = load(parameters, 0, group), 1 / load(parameters, 1, group)
        for year in range(values.shape[1]):
            distance = single((load(values, group, year) - location) * per_scale)
            size = log(abs(distance) + sqrt(1 + distance * distance))
            store((copysign(size, distance) + reach) * density, out, group, year)


@kernel
def look_up(
    position: np.ndarray,
    row: np.ndarray,
    table: np.ndarray,
    fitted: tuple[int, int],
    bounds: np.ndarray,
    likely: np.ndarray,
) -> None:
    """Read `table` (rows, 2, nodes, FEW_LANES) between nodes, in each cell's `row` if not -1.

    Its first half is for the `fitted` years. Three columns are `bounds`, and two are `likely`.
    """
    last = table.shape[2] - 1.001
    for group in range(len(position)):
        for i in range(LANES):
            if row[group, i] < 0:
                continue
            own = np.uintp(row[group, i])
            for year in range(position.shape[1]):
                at, half = position[group, year, i], np.uintp(not fitted[0] <= year < fitted[1])
                blank, at = at - at, np.float32(min(at, last) if at > 0 else 0)
                node = np.uintp(at)
                part = at - np.float32(node) + blank
                left = load_few(table, own, half, node)
                found = left + part * (load_few(table, own, half, node + np.uintp(1)) - left)
                for side in range(3):
                    bounds[side, group, year, i] = lane(found, side)
                for side in range(2):
                    likely[side, group, year, i] = lane(found, 3 + side)


@kernel
def mix_in_zeros(values: np.ndarray, shares: np.ndarray, place: float, bounds: np.ndarray) -> None:
    """From bounds among the wet totals to bounds among all. `shares` bounds the share of zeros.

    The errors of the two estimates are independent, so their effects add as squares.
    """
    for group in range(len(values)):
        q = load(shares, 1, group)
        if not any_lane(q > 0):
            continue
        less, more = q - load(shares, 0, group), load(shares, 2, group) - q
        for year in range(values.shape[1]):
            lower, middle = load(bounds, 0, group, year), load(bounds, 1, group, year)
            upper, wet = load(bounds, 2, group, year), normal_cdf(middle)
            is_zero = load(values, group, year) <= 0
            by_share, by_fit = where(is_zero, place, 1 - wet), where(is_zero, 0, 1 - q)
            down = where(is_zero, 0, by_fit * (wet - normal_cdf(lower)))
            up = where(is_zero, 0, by_fit * (normal_cdf(upper) - wet))
            p = where(is_zero, q * place, q + by_fit * wet)
            down = sqrt(down * down + (by_share * less) * (by_share * less))
            up = sqrt(up * up + (by_share * more) * (by_share * more))
            store(where(q > 0, _score(p - down), lower), bounds, 0, group, year)
            store(where(q > 0, _score(p), middle), bounds, 1, group, year)
            store(where(q > 0, _score(p + up), upper), bounds, 2, group, year)


@kernel
def finish(
    index: np.ndarray,
    fitted: tuple[int, int],
    limits: np.ndarray,
    sign: float,
    width: float,
    clip: float,
    likely: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Clip the bounds, and replace the middle by the chance of a class as dry as that of `index`.

    `limits` part the classes, falling, for `sign` times the index. The true score is taken to be
    normal on each side of the middle, with the bound `width` deviations away. Outside the `fitted`
    years it is drawn towards zero: a total that looks extreme is more often a common one under a
    poor fit than the reverse, and only the fit's own totals have already pulled it their way.
    Where there is a `likely` mean and deviation of the true score, those are used instead.
    """
    for group in range(len(index)):
        for year in range(index.shape[1]):
            shown, middle = sign * load(index, group, year), load(bounds, 1, group, year)
            lower, upper = load(bounds, 0, group, year), load(bounds, 2, group, year)
            limit = single(1e3)
            for between in limits:
                limit = where(shown <= between, between, limit)
            usual = minimum(upper - middle, middle - lower) / width  # the other may be open
            shrink = single(1) if fitted[0] <= year < fitted[1] else 1 / (1 + usual * usual)
            gap = limit - sign * middle * shrink
            reach = where(sign * gap > 0, upper - middle, middle - lower) * sqrt(shrink)
            blank, distance = shown - shown, width * gap / maximum(1e-6, reach)
            if likely.size:
                mean, deviation = load(likely, 0, group, year), load(likely, 1, group, year)
                distance = where(mean == mean, (limit - sign * mean) / deviation, distance)
            store(normal_cdf(distance) + blank, bounds, 1, group, year)
            # An index at its clip stands for anything beyond, so that side is open too.
            lower = minimum(maximum(-clip, lower), sign * shown)
            upper = maximum(minimum(clip, upper), sign * shown)
            store(lower + blank, bounds, 0, group, year)
            store(upper + blank, bounds, 2, group, year)
