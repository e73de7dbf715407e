"""Tails of a gamma whose shape changes from each value to the next.

`incomplete_gamma` looks up its smooth factor G once per shape, which here would cost more than
all the rest. For all but very small shapes, G is instead one polynomial in distance and shape.
"""

import functools

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.elementary import exp
from gridrought.kernels.incomplete_gamma import (
    MIN_SHAPE,
    deviance,
    fit_smooth_factor,
    gamma_tail,
    prepare,
    workspace,
)
from gridrought.kernels.simd import (
    LANES,
    any_lane,
    by_precision,
    load,
    maximum,
    minimum,
    single,
    sqrt,
    store,
    where,
)
from gridrought.kernels.varying_gamma import predict

_SMALLEST_ROOT, _LARGEST_ROOT = 0.5, 1e6  # of the shapes that the polynomial covers
_DISTANCE_TERMS, _SHAPE_TERMS, _TOTAL_DEGREE = 9, 10, 12
_BEND, _STRETCH, _KNEE = 0.4, 0.3, 1.75


def _fit_side(is_upper: bool) -> np.ndarray:
    from scipy import special

    place, reach = ((1 + np.polynomial.chebyshev.chebpts1(n)) / 2 for n in (30, 40))
    place, reach = (grid.ravel() for grid in np.meshgrid(0.003 + 0.997 * place, reach))
    root = (_SMALLEST_ROOT + _BEND) / place - _BEND
    shape, of, inverse = root**2, special.gammainc, special.gammaincinv
    if is_upper:
        of, inverse = special.gammaincc, special.gammainccinv
    tail = of(shape, shape) * special.erfc(6 * reach**1.5)
    ratio = inverse(shape, tail) / shape
    near, far = (root + _STRETCH) * abs(ratio - 1), _KNEE * np.maximum(1 + np.sqrt(ratio), 2)
    degrees = (_DISTANCE_TERMS - 1, _SHAPE_TERMS - 1)
    terms = np.polynomial.polynomial.polyvander2d(
        (near - far) / (near + far), 2 * place - 1, degrees
    )
    terms *= np.add.outer(range(_DISTANCE_TERMS), range(_SHAPE_TERMS)).ravel() <= _TOTAL_DEGREE
    coefficients = fit_smooth_factor(terms, shape, ratio, tail)
    return coefficients.reshape(_DISTANCE_TERMS, _SHAPE_TERMS)[::-1, ::-1]


@functools.cache
def _fit_surface() -> np.ndarray:
    """G's coefficients, highest powers first, as (distance, shape, below or above the mean)."""
    return np.ascontiguousarray(np.stack([_fit_side(False), _fit_side(True)], -1), np.float32)


_surface = by_precision(_fit_surface, _fit_surface)


@inline
def _tails_on_surface(roots: np.ndarray, excesses: np.ndarray, tails: np.ndarray) -> None:
    """Multiply the decay in `tails` by G, with the sign of its side."""
    for year in range(len(tails)):
        root, excess = load(roots, year), load(excesses, year)
        surface, is_upper = _surface(root), excess > 0
        place = 2 * (_SMALLEST_ROOT + _BEND) / (root + _BEND) - 1
        near, far = (root + _STRETCH) * abs(excess), _KNEE * maximum(1 + sqrt(1 + excess), 2)
        distance, smooth = (near - far) / (near + far), single(0)
        for i in range(_DISTANCE_TERMS):
            top = max(_DISTANCE_TERMS + _SHAPE_TERMS - 2 - _TOTAL_DEGREE - i, 0)
            below, above = single(surface[i, top, 0]), single(surface[i, top, 1])
            for j in range(top + 1, _SHAPE_TERMS):
                below, above = below * place + surface[i, j, 0], above * place + surface[i, j, 1]
            smooth = smooth * distance + where(is_upper, above, below)
        tail = maximum(1e-30, load(tails, year) * smooth)
        store(where(is_upper, -tail, tail), tails, year)


@kernel
def varying_tails(
    values: np.ndarray, design: np.ndarray, split: int, coefficients: np.ndarray, tails: np.ndarray
) -> None:
    """Signed tails of each value under its own year's gamma. Arrays are as in `varying_gamma`."""
    work, size, years = workspace(), design.shape[1], values.shape[1]
    ratios, rows = np.empty((years, LANES)), np.empty((3, years, LANES), np.float32)
    roots, excesses, found = rows[0], rows[1], rows[2]
    for group in range(len(values)):
        terms, theta = design[group % len(design)], coefficients[group]
        for year in range(years):
            ratio = load(values, group, year) * exp(-predict(theta, terms, 0, split, year))
            store(minimum(1e9, maximum(0, ratio)), ratios, year)
        if size == split + 1:
            shape = exp(-2 * single(load(theta, split)))
            prepared = prepare(maximum(MIN_SHAPE, shape), work)
            for year in range(years):
                store(gamma_tail(load(ratios, year), prepared, work), tails, group, year)
            continue
        for year in range(years):
            root = exp(-single(predict(theta, terms, split, size, year)))
            store(minimum(_LARGEST_ROOT, maximum(MIN_SHAPE**0.5, root)), roots, year)
        for year in range(years):
            ratio, root = load(ratios, year), load(roots, year)
            store(ratio - 1, excesses, year)
            store(-root * root * deviance(ratio), found, year)
        for year in range(years):
            store(exp(load(found, year)), found, year)
        _tails_on_surface(roots, excesses, found)
        for year in range(years):
            root, tail = load(roots, year), load(found, year)
            if any_lane(root < _SMALLEST_ROOT):
                from_table = gamma_tail(load(ratios, year), prepare(root * root, work), work)
                tail = where(root < _SMALLEST_ROOT, from_table, tail)
            store(tail, tails, group, year)
