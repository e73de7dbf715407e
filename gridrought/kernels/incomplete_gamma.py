"""The gamma distribution function, at one fixed cost for every shape and in both tails.

For shape a and x = a r, with deviance D = r - 1 - log r, the tail on x's side of the mean is
exp(-a D) G. The exponential carries all the decay, as in Temme's uniform expansion, and G is a
gentle function: a short polynomial in a bounded measure of the distance from the mean. Its
coefficients change slowly with the shape, and come from a table fitted to SciPy while compiling.
"""

import functools
import math
from typing import Any

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.elementary import LN2, exp, log, log1p_shortfall, split
from gridrought.kernels.simd import (
    LANES,
    by_precision,
    copysign,
    floor,
    load,
    maximum,
    minimum,
    single,
    sqrt,
    store,
    where,
)

MIN_SHAPE = 0.002
TERMS = 10
_PIECES = 96
_PIECES_PER_UNIT = _PIECES / math.log1p(MIN_SHAPE**-0.5)  # of log(1 + a^-1/2)
_STRETCH, _KNEE = 0.3, 3.5  # found by search, for the smallest error with ten terms
_ROW = -(-2 * TERMS // LANES) * LANES


def fit_smooth_factor(
    design: np.ndarray, shape: np.ndarray, ratio: np.ndarray, tail: np.ndarray
) -> np.ndarray:
    """The coefficients of the columns of `design` that give G, with the least error in z."""
    from scipy import special

    decay, score = np.exp(-shape * (ratio - 1 - np.log(ratio))), special.ndtri(tail)
    weight = decay * np.exp(score**2 / 2) * np.where(abs(score) < 5.2, 1, 0.2)
    # The ridge keeps coefficients small, so that float32 can evaluate them.
    ridge = 3e-7 * np.eye(design.shape[1])
    target = np.pad(tail / decay * weight, (0, len(ridge)))
    return np.linalg.lstsq(np.vstack([design * weight[:, None], ridge]), target)[0]


def _fit_piece(piece: int, is_upper: bool) -> np.ndarray:
    """G's coefficients as quadratics in the place within one piece of the shape axis."""
    from scipy import special

    place, reach = ((1 + np.polynomial.chebyshev.chebpts1(n)) / 2 for n in (6, 40))
    place, reach = (grid.ravel() for grid in np.meshgrid(place, reach))
    # SciPy's tails lose accuracy above a shape of about 1e5, so the fit stays below that.
    place = 0.1 + 0.9 * place if piece == 0 else place
    shape = np.expm1((piece + place) / _PIECES_PER_UNIT) ** -2
    stretch = np.sqrt(shape) + _STRETCH
    if is_upper:
        farthest = 2 * stretch * (np.sqrt(1 + (9 * np.sqrt(shape) + 40) / shape) - 1)
    else:
        farthest = np.minimum(stretch, 9 + _STRETCH)
    bounded = reach * farthest / (farthest + _KNEE)
    distance = _KNEE * bounded / (1 - bounded) / stretch
    ratio = (1 + distance / 2) ** 2 if is_upper else 1 - distance
    tail = (special.gammaincc if is_upper else special.gammainc)(shape, shape * ratio)
    design = np.polynomial.polynomial.polyvander2d(place, 2 * bounded - 1, (2, TERMS - 1))
    return fit_smooth_factor(design, shape, ratio, tail).reshape(3, TERMS)


@functools.cache
def _fit_table() -> np.ndarray:
    table = np.zeros((_PIECES, 3, _ROW), np.float32)
    for piece in range(_PIECES):
        table[piece, :, : 2 * TERMS] = np.hstack(
            [_fit_piece(piece, side) for side in (False, True)]
        )
    return table


_table = by_precision(_fit_table, _fit_table)


@inline
def workspace() -> Any:
    """Memory for `prepare`: (2 TERMS, LANES) of coefficients, and room to transpose them."""
    return np.empty((2 * TERMS, LANES), np.float32), np.empty((LANES, _ROW), np.float32)


@inline
def prepare(shape: Any, work: Any) -> Any:
    """Look up G for each lane's shape. Returns what `gamma_tail` needs besides `work`."""
    terms, by_lane = work
    table = _table(shape)
    root = sqrt(single(shape))
    position = minimum(maximum(log(1 + 1 / root) * _PIECES_PER_UNIT, 0), _PIECES - 1e-3)
    piece = floor(position)
    store(piece, terms, 0)
    store(position - piece, terms, 1)
    for i in range(LANES):
        row, place = int(terms[0, i]), terms[1, i]
        for j in range(0, _ROW, LANES):
            curve = load(table, row, 2, j) * place + load(table, row, 1, j)
            store(curve * place + load(table, row, 0, j), by_lane, i, j)
    for j in range(2 * TERMS):
        for i in range(LANES):
            terms[j, i] = by_lane[i, j]
    return single(shape), (root + _STRETCH) * (2 / _KNEE)


@inline
def _deviance_parts(ratio: Any) -> Any:
    power, fraction = split(ratio)
    return single(ratio - fraction - power * LN2), single(fraction - 1)


@inline
def deviance(ratio: Any) -> Any:
    """ratio - 1 - log(ratio) in float32, keeping its relative accuracy near 1."""
    whole, rest = _deviance_parts(ratio)
    return whole + log1p_shortfall(rest)


@inline
def _bounded_distance(excess: Any, stretch: Any) -> Any:
    near, far = stretch * abs(excess), maximum(1 + sqrt(1 + excess), 2)
    return (near - far) / (near + far)


@inline
def _signed_tail(excess: Any, x: Any, decay: Any, terms: np.ndarray) -> Any:
    is_upper = excess > 0
    smooth = where(is_upper, load(terms, 2 * TERMS - 1), load(terms, TERMS - 1))
    for j in range(TERMS - 2, -1, -1):
        smooth = smooth * x + where(is_upper, load(terms, TERMS + j), load(terms, j))
    tail = maximum(1e-30, decay * smooth)
    return where(is_upper, -tail, tail)


@inline
def gamma_tail(ratio: Any, prepared: Any, work: Any) -> Any:
    """The signed tail, in float32, at a positive float64 `ratio` of a value to the mean."""
    shape, stretch = prepared
    excess, decay = single(ratio - 1), exp(-shape * deviance(ratio))
    return _signed_tail(excess, _bounded_distance(excess, stretch), decay, work[0])


@kernel
def shifted_gamma_tails(
    values: np.ndarray,
    shapes: np.ndarray,
    origins: np.ndarray,
    slopes: np.ndarray,
    tails: np.ndarray,
) -> None:
    """`gamma_tail` at (value - origin) * slope, for (groups, years, LANES).

    A negative slope mirrors the distribution. The work is split over several short loops, because
    the processor overlaps their rounds better than those of one long loop.
    """
    work, years = workspace(), values.shape[1]
    stage = np.empty((years, 3, LANES), np.float32)
    for group in range(len(values)):
        shape, stretch = prepare(load(shapes, group), work)
        origin, slope = load(origins, group), load(slopes, group)
        mirror = single(copysign(1, slope))
        for year in range(years):
            ratio = maximum(0, (load(values, group, year) - origin) * slope)
            whole, rest = _deviance_parts(ratio)
            excess = minimum(1e9, single(ratio - 1))
            is_beyond = (whole > 707) & (excess < 0)  # the ratio is 0
            store(where(is_beyond, 1e20, whole), stage, year, 0)
            store(rest, stage, year, 1)
            store(excess, stage, year, 2)
        for year in range(years):
            whole, rest, excess = load(stage, year, 0), load(stage, year, 1), load(stage, year, 2)
            store(-shape * (whole + log1p_shortfall(rest)), stage, year, 0)
            store(_bounded_distance(excess, stretch), stage, year, 1)
        for year in range(years):
            store(exp(load(stage, year, 0)), stage, year, 0)
        for year in range(years):
            decay, x, excess = load(stage, year, 0), load(stage, year, 1), load(stage, year, 2)
            store(_signed_tail(excess, x, decay, work[0]) * mirror, tails, group, year)
