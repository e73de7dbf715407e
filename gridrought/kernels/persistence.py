"""A regression of ranks on one term, such as time, that allows for their unknown memory.

Ranks and term are reduced to their slowest cosines. The noise is taken to be a moving sum, whose
window is read from the series, of a first-order autoregression, whose memory is not known. Each
lane fits one memory by generalized least squares. The test is the ratio of the likelihoods without
and with the term, each summed over the memories. The weights of the first sum are the least
favourable ones of Elliott, Mueller and Watson (2015), so that the level holds under every memory.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.elementary import exp, log
from gridrought.kernels.simd import (
    LANES,
    double,
    lane,
    largest,
    load,
    single,
    splat,
    sqrt,
    store,
)
from gridrought.kernels.tiles import aligned

# The noise models of the lanes, as a tuple:
#   0  the number of values, the window and the number of cosines that they were made for
#   1  the cosines
#   2  Cholesky's factor of their covariance
#   3  minus the log of that factor's determinant
#   4  the factor in float32
#   5  their row of the table
#   6  the table
Models: TypeAlias = tuple[np.ndarray, ...]
MAX_TERMS, FEWEST_WINDOWS, FEWEST_VALUES = 2 * LANES, 3, 10
# Each lane's memory, in half periods of the fastest cosine. The first has none, and the last eight
# lie under as much white noise.
MEMORY = np.r_[1e-9, np.geomspace(0.15, 100, LANES - 9), np.geomspace(0.5, 16, 8)]
NOISE = np.repeat([0.0, 1.0], [LANES - 8, 8])
PRIOR = np.r_[0.5, np.full(LANES - 1, 0.5 / (LANES - 1))]  # of each memory, if there is a change
_SIZES = 3.0, 20.0  # of that change, in standard errors
# A table is (single steps or moving sums, rows, columns). A row has the weight of each memory if
# there is no change, the log likelihood ratios whose p-values are `LEVELS`, and the number of
# `usable_cosines` that it is for.
LEVELS = np.array([0.001, 0.05, 0.2, 0.5, 0.9])
COEFFICIENT, SPREAD, LIKELIHOOD = range(3)  # the rows of `fits`
_SIGNIFICANT = 3.2  # standard errors
_FEWEST_SMOOTHINGS = 15  # in a record, so that it keeps the cosines to tell any memory


@inline
def noise_models(size: int, table: np.ndarray) -> Models:
    """Room for `prepare`, for series of up to `size` values."""
    factor = aligned((MAX_TERMS, MAX_TERMS // 2 + 1, LANES), np.float64)
    rounded = aligned((MAX_TERMS * (MAX_TERMS + 2) // 4, LANES), np.float32)
    cosines = aligned((2, (size + 1) // 2, LANES), np.float32)
    row = np.empty(table.shape[2])
    return np.zeros(3, np.intp), cosines, factor, np.empty(LANES), rounded, row, table


@inline
def room_to_whiten() -> np.ndarray:
    return aligned((2, MAX_TERMS, LANES), np.float32)


@kernel
def compact(values: np.ndarray, scores: np.ndarray, times: np.ndarray) -> int:
    """Close the gaps in `scores`, note each one's row in `times`, and fill the rest with zeros."""
    n = np.uintp(0)
    for row in range(len(values)):
        is_known = values[row] == values[row]
        scores[n], times[n] = scores[row], row
        n += np.uintp(is_known)
    scores[n:] = 0
    return np.intp(n)  # type: ignore[return-value]


@inline
def _total(values: Any) -> float:
    total = 0.0
    for i in range(LANES):
        total += lane(values, i)
    return total


@inline
def _products(padded: np.ndarray, size: int, lag: int) -> float:
    """The sum of the products of values that lie `lag` apart."""
    total = single(0)
    for row in range(0, size, LANES):
        total += load(padded, row) * load(padded, row + lag)
    return _total(total)


@kernel
def find_window(values: np.ndarray, scores: np.ndarray, work: np.ndarray) -> int:
    """The length of the moving sum that `scores` are, or 1. They count where `values` are known.

    What enters a moving sum leaves it one window later, so its changes have a negative
    autocorrelation at that lag. Without one, a series whose changes persist gets the window that
    smooths as much.
    """
    size, pairs, known = len(values), 0, 0
    work[size:] = 0
    for row in range(size):
        is_known = values[row] == values[row]
        work[row], known = scores[row] if is_known else 0, known + is_known
    squares, work[0] = _products(work, size, 0), 0
    for row in range(np.uintp(size - 1)):
        later = row + np.uintp(1)
        is_pair = (values[row] == values[row]) & (values[later] == values[later])
        work[later], pairs = scores[later] - scores[row] if is_pair else 0, pairs + is_pair
    jumps = _products(work, size, 0)
    if not jumps:
        return 1
    apparent = (2 * squares / known) / (jumps / pairs)  # the window that has this lag-1 correlation
    longest = int(min(3 * apparent + 2, 0.75 * size))
    lag_1, error = _products(work, size, 1) / jumps, _SIGNIFICANT / math.sqrt(pairs)
    widening = math.sqrt((1 + lag_1**2) / (1 - lag_1**2)) if lag_1 > 0 else 1.0  # Bartlett's
    window, lowest = 1, -max(0.2, error * widening) * jumps
    for first in range(max(int(0.6 * apparent), 2), longest + 1, LANES):
        by_lag = later = single(0)  # two sums, so that neither waits for the other
        for row in range(np.uintp(size - first)):
            by_lag, later = later, by_lag + load(work, np.intp(row) + first) * work[row]
        by_lag += later
        for lag in range(first, min(first + LANES, longest + 1)):
            if lane(by_lag, lag - first) < lowest:
                window, lowest = lag, lane(by_lag, lag - first)
    if window == 1 and lag_1 > max(0.2, error):
        window = max(round(min((1 + lag_1) / (1 - lag_1), known / _FEWEST_SMOOTHINGS)), 1)
    if known == size or window == 1:
        return window
    inside = total = 0  # gaps will be closed up, so the window is the known values that it holds
    for row in range(size):
        inside += int(values[row] == values[row])
        inside -= int(row >= window and not np.isnan(values[np.uintp(row - window)]))
        total += inside if values[row] == values[row] else 0
    return min(round(total / (known - (window - 1) / 2)), window)


@kernel
def _correlations(n: int, window: int, terms: int) -> np.ndarray:
    """Of the ranks of each lane's noise, by lag."""
    coefficient = exp(-(terms + 1) / n / load(MEMORY, 0))
    plain, out = np.empty((n + window, LANES)), np.empty((n, LANES))
    power = splat(1)
    for lag in range(n + window):
        store(power, plain, lag)
        power = power * coefficient + 1e-30  # which keeps it from slow, denormal numbers
    store(1 + load(NOISE, 0), plain, 0)
    variance = splat(1)
    for lag in range(n):
        total = splat(0)
        for shift in range(1 - window, window):
            total += load(plain, abs(lag + shift)) * (window - abs(shift))
        variance = variance if lag else total
        r = total / variance
        store(r * (0.955 + 0.045 * r * r), out, lag)  # 6 / pi * asin(r / 2)
    return out


@kernel
def _fill_covariance(n: int, window: int, terms: int, out: np.ndarray) -> None:
    """The lower triangle of the covariance of the cosines.

    Odd and even ones are independent, so that of i and j is kept at [i, j // 2].
    """
    by_lag, sines = _correlations(n, window, terms), np.empty((terms, LANES))
    for i in range(terms):
        angle = math.pi * (i + 1) / n
        turn, wave = complex(math.cos(angle), math.sin(angle)), 1 + 0j
        of_sine, of_cosine = splat(0), splat(n / 2)
        for lag in range(1, n):
            wave *= turn
            of_sine += load(by_lag, lag) * wave.imag
            of_cosine += load(by_lag, lag) * ((n - lag) * wave.real)
        store(of_sine, sines, i)
        store(of_cosine - of_sine / turn.imag, out, i, i // 2)
        for j in range(i % 2, i, 2):
            other, half = load(sines, j), math.pi / (2 * n)
            apart, together = math.sin((i - j) * half), math.sin((i + j + 2) * half)
            store(
                (other - of_sine) / (2 * apart) - (other + of_sine) / (2 * together), out, i, j // 2
            )


@inline
def is_testable(n: int, window: int) -> bool:
    return n >= max(FEWEST_WINDOWS * window, FEWEST_VALUES)


@kernel
def usable_cosines(n: int, window: int) -> int:
    """Near the frequency at which a moving sum has no power, any flaw of the model would decide."""
    return min(n - 1, int(1.5 * (n + window - 1) / window))


@inline
def _interpolate(rows: np.ndarray, usable: int, out: np.ndarray) -> None:
    place = 1
    while place < len(rows) - 1 and usable > rows[place, -1]:
        place += 1
    low, high = rows[place - 1], rows[place]
    share = min(max(math.log(usable / low[-1]) / math.log(high[-1] / low[-1]), 0), 1)
    for column in range(len(out)):
        out[column] = low[column] + share * (high[column] - low[column])


@kernel
def prepare(n: int, window: int, models: Models) -> int:
    """Make `models` those of `n` values, unless they are already. Returns the cosines in use."""
    made_for, cosines, factor, determinant, rounded, own_row, table = models
    if made_for[0] == n and made_for[1] == window:
        return made_for[2]
    terms = min(usable_cosines(n, window), MAX_TERMS)
    _interpolate(table[int(window > 1)], usable_cosines(n, window), own_row)
    if made_for[0] != n:
        for row in range((n + 1) // 2):  # the other half mirrors this one
            before, cosine = 1.0, math.cos(math.pi * (row + 0.5) / n)
            twice = 2 * cosine
            for j in range(MAX_TERMS):
                cosines[j % 2, row, j // 2] = cosine / (2 if 2 * row + 1 == n else 1)
                before, cosine = cosine, twice * cosine - before
    made_for[0], made_for[1], made_for[2] = n, window, terms
    _fill_covariance(n, window, terms, factor)
    weight, place = splat(0), 0
    for i in range(terms):  # Cholesky's factor, with its diagonal inverted
        for j in range(i % 2, i + 1, 2):
            rest = load(factor, i, j // 2)
            for k in range(i % 2, j, 2):
                rest -= load(factor, i, k // 2) * load(factor, j, k // 2)
            store(1 / sqrt(rest) if j == i else rest * load(factor, j, j // 2), factor, i, j // 2)
            store(load(factor, i, j // 2), rounded, place)  # in the order that `whiten` reads
            place += 1
        weight += log(load(factor, i, i // 2))
    store(weight, determinant, 0)
    return terms


@kernel
def whiten(one: np.ndarray, other: np.ndarray, models: Models, out: np.ndarray) -> None:
    """The cosines of two series, made independent under each lane's noise, into (2, terms, LANES).

    Two at once take hardly longer than one, since the time goes into loading the models.
    """
    (n, _, terms), cosines, factor = models[0], models[1], models[4]
    half = (n + 1) // 2
    waves, folded = np.empty((2, 2, LANES), np.float32), np.empty((2, 2, half), np.float32)
    for row in range(half):
        mirror = np.uintp(n - 1 - row)
        folded[0, 0, row], folded[1, 0, row] = one[row] - one[mirror], one[row] + one[mirror]
        folded[0, 1, row] = other[row] - other[mirror]
        folded[1, 1, row] = other[row] + other[mirror]
    a = b = c = d = single(0)
    for row in range(half):
        odd, even = load(cosines, 0, row), load(cosines, 1, row)
        a, b = a + odd * folded[0, 0, row], b + odd * folded[0, 1, row]
        c, d = c + even * folded[1, 0, row], d + even * folded[1, 1, row]
    for place, wave in enumerate((a, b, c, d)):
        store(wave, waves, place // 2, place % 2)
    place = 0
    for i in range(terms):
        a, b = single(waves[i % 2, 0, i // 2]), single(waves[i % 2, 1, i // 2])
        for j in range(i % 2, i, 2):
            entry, place = load(factor, place), place + 1
            a, b = a - entry * load(out, 0, j), b - entry * load(out, 1, j)
        entry, place = load(factor, place), place + 1
        store(a * entry, out, 0, i)
        store(b * entry, out, 1, i)


@kernel
def regress(y: np.ndarray, x: np.ndarray, models: Models, fits: np.ndarray) -> None:
    """Each lane's coefficient of whitened `y` on `x`, its `SPREAD` and its `LIKELIHOOD`."""
    terms = models[0][2]
    yy = xy = xx = single(0)
    for i in range(terms):
        a, b = load(x, i), load(y, i)
        yy, xy, xx = yy + b * b, xy + a * b, xx + a * a
    rest = abs(yy - xy / xx * xy) + 1e-7 * yy + 1e-30
    store(xy / xx, fits, COEFFICIENT)
    store(sqrt(rest) / sqrt(xx), fits, SPREAD)
    likelihood = load(models[3], 0) - 0.5 * terms * double(log(rest))
    store(likelihood - largest(likelihood), fits, LIKELIHOOD)


@inline
def likelihoods(fits: np.ndarray, terms: int, assumed: float) -> tuple:
    """Each lane's log likelihood if the coefficient is `assumed`, and the summed one if it is not.

    Both are relative to the best lane's with a change. That has a normal prior of each of `_SIZES`.
    """
    gap = single((load(fits, COEFFICIENT) - assumed) / load(fits, SPREAD))
    best, share = single(load(fits, LIKELIHOOD)), gap * gap
    variance = 1 + _SIZES[0] ** 2, 1 + _SIZES[1] ** 2
    small = best - 0.5 * (terms * log(1 + share / variance[0]) + math.log(variance[0]))
    large = best - 0.5 * (terms * log(1 + share / variance[1]) + math.log(variance[1]))
    top = max(largest(small), largest(large))
    changed = _total(load(PRIOR, 0) * double(exp(small - top) + exp(large - top))) / 2
    return double(best - 0.5 * terms * log(1 + share) - top), changed


@kernel
def p_value(fits: np.ndarray, models: Models, assumed: float) -> float:
    """Two-sided, that the coefficient is `assumed`: the likelihood ratio, read from its table."""
    row = models[5]
    steady, changed = likelihoods(fits, models[0][2], assumed)
    ratio = math.log(_total(load(row, 0) * exp(steady)) / changed)
    place = 1
    while place < len(LEVELS) - 1 and ratio > row[LANES + place]:
        place += 1
    low, high = row[LANES + place - 1], row[LANES + place]
    rise = LEVELS[place] / LEVELS[place - 1]
    return min(max(LEVELS[place - 1] * rise ** ((ratio - low) / (high - low)), 1e-300), 1)


@kernel
def reach(fits: np.ndarray, models: Models, alpha: float) -> float:
    """Half the width of the range of coefficients that the test does not reject at `alpha`."""
    best = np.argmax(fits[LIKELIHOOD])
    total = 0.0
    for side in (-1, 1):
        gap, factor = fits[SPREAD, best], 100.0
        for _ in range(9):  # bisection, to one per cent
            factor = math.sqrt(factor)
            is_rejected = p_value(fits, models, fits[COEFFICIENT, best] + side * gap) < alpha
            gap = gap / factor if is_rejected else gap * factor
        total += gap
    return math.hypot(total / 2, fits[COEFFICIENT, best])
