"""Several products at one cell: put on one scale, then averaged or chosen among.

Series are tiles (tiles, steps, LANES). `season` gives each step's row in a climate, which is
(2, tiles, seasons, LANES): means, then spreads. Only the steps listed in `fitted` shape a fit.
"""

from typing import Any

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.simd import (
    LANES,
    integer,
    load,
    maximum,
    minimum,
    single,
    splat,
    sqrt,
    store,
    where,
)

_COUNT, _MEAN, _SQUARES, _THEIR_MEAN, _THEIR_SQUARES = range(5)
_PRIOR = 3.0  # values' worth of weight that a season's spread gives to that of the whole year
_YEARS_ALONE, _YEARS_SHARED = 5, 3


@inline
def _stands_alone(values: np.ndarray, reference: np.ndarray, fitted: Any, per_year: int) -> Any:
    """Where a long record of its own says more than a brief overlap with the reference."""
    own = shared = single(0)
    for step in fitted:
        value, theirs = single(load(values, step)), load(reference, step)
        own += where(value == value, single(1), 0)
        shared += where(value + theirs == value + theirs, single(1), 0)
    return (own >= _YEARS_ALONE * per_year) & (shared < _YEARS_SHARED * per_year), own > 0


@inline
def _seasonal_sums(
    values: np.ndarray,
    reference: np.ndarray,
    alone: Any,
    season: np.ndarray,
    fitted: Any,
    sums: np.ndarray,
) -> None:
    """Counts, means and sums of squared departures, over the steps that both have."""
    sums[:] = 0
    for step in fitted:
        at, value = season[step], load(values, step)
        theirs = where(alone, 0, splat(load(reference, step)))
        paired = value + theirs == value + theirs
        value, theirs = where(paired, value, 0), where(paired, theirs, 0)
        store(load(sums, at, _COUNT) + where(paired, 1.0, 0.0), sums, at, _COUNT)
        store(load(sums, at, _MEAN) + value, sums, at, _MEAN)
        store(load(sums, at, _SQUARES) + value * value, sums, at, _SQUARES)
        store(load(sums, at, _THEIR_MEAN) + theirs, sums, at, _THEIR_MEAN)
        store(load(sums, at, _THEIR_SQUARES) + theirs * theirs, sums, at, _THEIR_SQUARES)
    for at in range(len(sums)):
        count = maximum(load(sums, at, _COUNT), 1)
        for first in (_MEAN, _THEIR_MEAN):
            mean, raw = load(sums, at, first) / count, load(sums, at, first + 1)
            squares = raw - count * mean * mean
            store(mean, sums, at, first)
            store(where(squares > 1e-12 * raw, squares, 0), sums, at, first + 1)
        store(where(alone, count - 1, load(sums, at, _THEIR_SQUARES)), sums, at, _THEIR_SQUARES)


@inline
def _between_seasons(sums: np.ndarray) -> Any:
    """The variance of the seasonal means."""
    count = total = squares = splat(0)
    for at in range(len(sums)):
        weight, mean = load(sums, at, _COUNT), load(sums, at, _MEAN)
        count, total, squares = (
            count + weight,
            total + weight * mean,
            squares + weight * mean * mean,
        )
    return maximum(squares - total * total / count, 0) / count


@inline
def _fit_spreads(
    sums: np.ndarray,
    is_first: Any,
    by_ratio: bool,
    their_mean: np.ndarray,
    their_spread: np.ndarray,
    spread: np.ndarray,
) -> None:
    """Each season's spread, drawn towards the reference's times one gain for the whole year."""
    own = theirs = usual = splat(0)
    for at in range(len(sums)):
        shape = load(their_spread, at)
        if by_ratio:  # a season that is too wet is too variable in the same measure
            level = load(their_mean, at) + shape * load(sums, at, _THEIR_MEAN)
            ratio = (load(sums, at, _MEAN) + 1) / (maximum(level, 0) + 1)
            shape *= where(load(sums, at, _COUNT) > 0, ratio, 1)
        shape = where(is_first, 1, shape * shape)
        store(shape, spread, at)
        own += load(sums, at, _SQUARES)
        theirs += load(sums, at, _THEIR_SQUARES) * shape
        usual += where(is_first, 0, shape / len(sums))
    # A few values can agree by chance. The first product is steadied by its seasonal cycle.
    steadying = where(is_first & (own > 0), _between_seasons(sums), _PRIOR * usual)
    gain = (own + steadying) / maximum(theirs + _PRIOR * usual, 1e-300)
    for at in range(len(sums)):
        squares = load(sums, at, _SQUARES) + _PRIOR * gain * load(spread, at)
        store(sqrt(squares / (load(sums, at, _THEIR_SQUARES) + _PRIOR)), spread, at)


@inline
def _fit_means(
    sums: np.ndarray,
    is_first: Any,
    by_ratio: bool,
    theirs: np.ndarray,
    spread: np.ndarray,
    mean: np.ndarray,
) -> None:
    """A season without values takes the reference's mean, with the bias of the other seasons."""
    count = own_total = their_total = splat(0)
    for at in range(len(sums)):
        own = load(sums, at, _MEAN) - load(spread, at) * load(sums, at, _THEIR_MEAN)
        store(own, mean, at)
        count += load(sums, at, _COUNT)
        own_total += load(sums, at, _COUNT) * own
        their_total += load(sums, at, _COUNT) * where(is_first, 0, load(theirs, at))
    offset = (own_total - their_total) / maximum(count, 1)
    ratio = (maximum(own_total, 0) + 1) / (maximum(their_total, 0) + 1)
    for at in range(len(sums)):
        guess = load(theirs, at) * ratio if by_ratio else load(theirs, at) + offset
        guess = where(is_first, offset, guess)
        store(where(load(sums, at, _COUNT) > 0, load(mean, at), guess), mean, at)


@kernel
def match_anomalies(
    values: np.ndarray,
    is_rain: bool,
    season: np.ndarray,
    fitted: Any,
    per_year: int,
    reference: np.ndarray,
    their_climate: np.ndarray,
    climate: np.ndarray,
    anomalies: np.ndarray,
) -> None:
    """Standardize `values` to have the mean and variance of `reference` where the two overlap.

    `climate` gets the means and spreads that do so. The gaps of `reference` and `their_climate`,
    which start as NaN, are then filled, ready for the next product. Rain is first replaced by
    its square root.
    """
    sums, scale = np.empty((climate.shape[2], 5, LANES)), np.empty((climate.shape[2], LANES))
    for tile in range(len(values)):
        if is_rain:
            for step in range(len(season)):
                store(sqrt(single(load(values, tile, step))), values, tile, step)
        mean, spread = climate[0, tile], climate[1, tile]
        their_mean, their_spread = their_climate[0, tile], their_climate[1, tile]
        is_first = ~(load(their_spread, 0) > 0)
        alone, present = _stands_alone(values[tile], reference[tile], fitted, per_year)
        _seasonal_sums(values[tile], reference[tile], alone | is_first, season, fitted, sums)
        _fit_spreads(sums, is_first, is_rain, their_mean, their_spread, spread)
        _fit_means(sums, is_first, is_rain, their_mean, spread, mean)
        varies = load(spread, 0) > 0
        for at in range(len(sums)):
            store(where(varies, 1 / load(spread, at), 0), scale, at)
            for own, theirs in ((mean, their_mean), (spread, their_spread)):
                store(where(present, load(own, at), np.nan), own, at)
                store(where(is_first, load(own, at), load(theirs, at)), theirs, at)
        for step in range(len(season)):
            at, theirs = season[step], load(reference, tile, step)
            anomaly = single((load(values, tile, step) - load(mean, at)) * load(scale, at))
            store(anomaly, anomalies, tile, step)
            store(where((theirs != theirs) & varies, anomaly, theirs), reference, tile, step)


@kernel
def average_anomalies(
    anomalies: np.ndarray,
    weights: np.ndarray,
    is_fitted: np.ndarray,
    noise: np.ndarray,
    out: np.ndarray,
    used: np.ndarray,
) -> None:
    """The weighted mean of float32 (products, tiles, steps, LANES), with a steady variance.

    A mean of many noisy products varies less than a mean of few, so each step is scaled by what
    its own products would lose. `used` gets one bit for each product that had a value. `noise`,
    one minus the products' correlation, is found from the fitted steps; with none, it is given.
    """
    spreading = np.empty((out.shape[1], LANES), np.float32)
    for tile in range(len(out)):
        seen = possible = single(0)
        for step in range(out.shape[1]):
            weighed = squared = total = power = single(0)
            bits = integer(0)
            for product in range(len(anomalies)):
                value = load(anomalies, product, tile, step)
                has_value = value == value
                weight = where(has_value, load(weights, tile, product), 0)
                value = where(has_value, value, 0)
                weighed, squared = weighed + weight, squared + weight * weight
                total, power = total + weight * value, power + weight * value * value
                bits |= where(has_value, integer(1 << product), 0)
            mean, power = total / weighed, power / weighed
            shared = 1 - squared / (weighed * weighed)
            if is_fitted[step]:
                seen += where(weighed > 0, power - mean * mean, 0)
                possible += where(weighed > 0, power * shared, 0)
            store(mean, out, tile, step)
            store(shared, spreading, step)
            store(bits, used, tile, step)
        if is_fitted.any():
            store(minimum(maximum(seen / possible, 0), 0.8), noise, tile)
        own = load(noise, tile)
        for step in range(out.shape[1]):
            store(load(out, tile, step) / sqrt(1 - own * load(spreading, step)), out, tile, step)


@kernel
def overlap_sums(first: np.ndarray, second: np.ndarray, fitted: Any, out: np.ndarray) -> None:
    """The count, and the sums of both squares and of the product, where both have a value."""
    for tile in range(len(first)):
        count = own = theirs = cross = single(0)
        for step in fitted:
            a, b = load(first, tile, step), load(second, tile, step)
            paired = a + b == a + b
            a, b = where(paired, a, 0), where(paired, b, 0)
            count += where(paired, single(1), 0)
            own, theirs, cross = own + a * a, theirs + b * b, cross + a * b
        for i, total in enumerate((count, own, theirs, cross)):
            store(total, out, i, tile)


@kernel
def take_cheapest(
    products: np.ndarray, cost: np.ndarray, row: np.ndarray, values: np.ndarray, used: np.ndarray
) -> None:
    """The value and the bit of the product that has one and the least `cost[:, :, row[step]]`."""
    for tile in range(len(values)):
        for step in range(len(row)):
            least, chosen, bit = single(np.inf), single(np.nan), integer(0)
            for product in range(len(products)):
                value, own = (
                    load(products, product, tile, step),
                    load(cost, product, tile, row[step]),
                )
                better = (value == value) & (own < least)
                least, chosen = where(better, own, least), where(better, value, chosen)
                bit = where(better, integer(1 << product), bit)
            store(chosen, values, tile, step)
            store(bit, used, tile, step)
