"""A gamma whose log mean and log coefficient of variation are linear in given terms.

Samples are (groups, years, LANES) and coefficients (groups, terms, LANES). A design is (seasons,
terms, years); group g uses its row g modulo the number of seasons, which may be one.

With shape a, ratio r of a value y to its mean and deviance D = r - 1 - log r, the log-likelihood
of y is a log a - a - log Gamma(a) - a D - log y.
"""

import math
from typing import Any

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.elementary import exp, expm1, fitted, log, log1p
from gridrought.kernels.incomplete_gamma import MIN_SHAPE
from gridrought.kernels.simd import (
    LANES,
    any_lane,
    load,
    minimum,
    polynomial,
    single,
    splat,
    sqrt,
    store,
    where,
)
from gridrought.kernels.tiles import aligned

_MAX_STEPS = 60
_CONVERGED = 2e-5  # twice the gain in log-likelihood that the last Newton step may promise
_RIDGE = 1e-5  # keeps a system solvable when a cell's years do not reach every term
_PIVOT = 0.7
_WIDEST = (_PIVOT - MIN_SHAPE**0.5) / (_PIVOT + MIN_SHAPE**0.5)
_MEAN_CURVE, _MEAN_SLOPE, _SPREAD_CURVE, _SPREAD_SLOPE = range(4)
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)


def _expected_deviance(v: Any) -> Any:
    """The mean of a D, which is a (log a - digamma a), at v = (_PIVOT - √a) / (_PIVOT + √a)."""
    from scipy import special

    shape = (_PIVOT * (1 - v) / (1 + v)) ** 2
    return shape * (np.log(shape) - special.digamma(shape))


def _expected_deviance_fall(v: Any) -> Any:
    """Minus its derivative by log a."""
    from scipy import special

    shape = (_PIVOT * (1 - v) / (1 + v)) ** 2
    return shape * (shape * special.polygamma(1, shape) - 1) - _expected_deviance(v)


_deviance_terms = fitted(_expected_deviance, -1, _WIDEST, (18, 18))
_fall_terms = fitted(_expected_deviance_fall, -1, _WIDEST, (7, 7))


@inline
def predict(coefficients: np.ndarray, design: np.ndarray, first: int, last: int, year: int) -> Any:
    """The sum of terms `first` to `last`, of which the first is the constant."""
    total = load(coefficients, first)
    if last > first + 1:  # the usual straight line never enters the loop
        total += load(coefficients, first + 1) * design[np.uintp(first + 1), year]
    for term in range(first + 2, last):
        total += load(coefficients, term) * design[np.uintp(term), year]
    return total


@inline
def _differentiate(
    logs: np.ndarray,
    design: np.ndarray,
    split: int,
    theta: np.ndarray,
    steady: bool,
    parts: np.ndarray,
) -> None:
    """Each year's slopes and negated curvatures of the log-likelihood, by both predictors.

    If the shape is `steady`, what depends on it alone is worked out for the first year only.
    """
    shapes = 1 if steady else len(logs)
    for year in range(shapes):
        store(exp(-predict(theta, design, split, len(theta), year)), parts, _MEAN_CURVE, year)
    for year in range(shapes):
        v = minimum(_WIDEST, 2 * _PIVOT / (_PIVOT + load(parts, _MEAN_CURVE, year)) - 1)
        store(polynomial(v, _deviance_terms(v)), parts, _SPREAD_SLOPE, year)
        store(abs(polynomial(v, _fall_terms(v))), parts, _SPREAD_CURVE, year)
    for year in range(len(logs) - 1, -1, -1):  # backwards, so that the first year is read last
        log_ratio = load(logs, year) - predict(theta, design, 0, split, year)
        excess, row = expm1(log_ratio), 0 if steady else year
        is_wet, root = excess == excess, load(parts, _MEAN_CURVE, row)
        slope, deviance = root * root * excess, root * root * (excess - log_ratio)
        expected, fall = load(parts, _SPREAD_SLOPE, row), load(parts, _SPREAD_CURVE, row)
        store(where(is_wet, slope, 0), parts, _MEAN_SLOPE, year)
        store(where(is_wet, slope + root * root, 0), parts, _MEAN_CURVE, year)
        store(where(is_wet, 2 * (deviance - expected), 0), parts, _SPREAD_SLOPE, year)
        store(where(is_wet, 4 * (deviance + fall), 0), parts, _SPREAD_CURVE, year)


@inline
def _add_up(parts: np.ndarray, products: np.ndarray, split: int, system: np.ndarray) -> None:
    """The lower triangle of the observed information, with the gradient as an extra row."""
    size = len(products)
    for i in range(size + 1):
        for j in range(min(i + 1, size)):
            if i == size:
                part = _MEAN_SLOPE if j < split else _SPREAD_SLOPE
            else:
                part = _MEAN_CURVE if i < split else _MEAN_SLOPE if j < split else _SPREAD_CURVE
            weights, even, odd = products[i if i < size else 0, j], single(0), single(0)
            for pair in range(len(weights) // 2):  # two chains of sums hide each other's latency
                even += load(parts, part, 2 * pair) * weights[2 * pair]
                odd += load(parts, part, 2 * pair + 1) * weights[2 * pair + 1]
            if len(weights) % 2:
                even += load(parts, part, len(weights) - 1) * weights[-1]
            store((even + odd) * (2 if j < split <= i < size else 1), system, i, j)


@inline
def _solve(system: np.ndarray, split: int, coupling: Any, factor: np.ndarray) -> Any:
    """Leave Newton's step in the last row of `factor`. Returns where it surely leads uphill.

    `coupling` scales the cross terms of mean and spread. Without them it always does.
    """
    size = system.shape[1]
    uphill = coupling == coupling
    for j in range(size):
        inverse = single(0)
        for i in range(j, size + 1):
            entry = load(system, i, j)
            if j < split <= i < size:
                entry *= coupling
            for k in range(j):
                entry -= load(factor, i, k) * load(factor, j, k)
            if i == j:
                entry += _RIDGE * load(system, j, j)
                uphill &= entry > 0
                inverse = 1 / sqrt(entry)
            store(inverse if i == j else entry * inverse, factor, i, j)
    for j in range(size - 1, -1, -1):
        entry = load(factor, size, j)
        for i in range(j + 1, size):
            entry -= load(factor, i, j) * load(factor, size, i)
        store(entry * load(factor, j, j), factor, size, j)
    return uphill


@inline
def _dot(one: np.ndarray, other: np.ndarray) -> Any:
    total = single(0)
    for term in range(len(one)):
        total += load(one, term) * load(other, term)
    return total


@inline
def _maximize(
    logs: np.ndarray, products: np.ndarray, split: int, theta: np.ndarray, work: Any
) -> Any:
    """Move `theta` to the maximum by damped Newton steps. Returns the lanes that converged.

    A lane stops as soon as it converges, so that its result does not depend on its neighbours.
    """
    parts, system, factor, step = work
    gradient, proposal = system[-1], factor[-1]
    step[:] = 0
    active, rise = load(theta, split) == load(theta, split), single(0)
    for count in range(_MAX_STEPS):
        if not any_lane(active):
            break
        _differentiate(
            logs, products[0], split, theta, count == 0 or split + 1 == len(theta), parts
        )
        _add_up(parts, products, split, system)
        coupling = single(min(count, 1))  # far from the top, the cross terms mislead
        for attempt in range(2):
            uphill = _solve(system, split, coupling, factor)
            if attempt or not any_lane(active & ~uphill):
                break
            coupling *= single(uphill)
        # Falling faster than it rose, the last step went too far: take half of it back.
        overshot = ~(_dot(gradient, step) >= -rise - _CONVERGED)
        promise, damping = _dot(gradient, proposal), minimum(1 / sqrt(_dot(proposal, proposal)), 1)
        for term in range(len(theta)):
            move = where(overshot, 0.5 * load(step, term), damping * load(proposal, term))
            store(move, step, term)
            store(load(theta, term) + where(active, where(overshot, -move, move), 0), theta, term)
        rise = where(overshot, 0.5 * rise, damping * promise)
        active &= overshot | (coupling == 0) | ~(promise < _CONVERGED)
    return ~active


@kernel
def fit_varying(
    values: np.ndarray,
    first: int,
    products: np.ndarray,
    split: int,
    start: np.ndarray,
    out: np.ndarray,
) -> None:
    """Maximum likelihood for the positive values of the years from `first` that a design spans.

    `products` is (seasons, terms, terms, years): each of its terms times each. Those before `split`
    are the mean's and the rest the spread's; each set is orthonormal and begins with ones. `start`
    is the stationary fit: measured from that, float32 is precise enough. Where `start` is NaN or
    no maximum is found, `out` is NaN.
    """
    _, _, size, years = products.shape
    logs, theta = aligned((years, LANES), np.float32), aligned((size, LANES), np.float32)
    by_year, by_term = aligned((4, years, LANES), np.float32), aligned((size, LANES), np.float32)
    systems = aligned((2, size + 1, size, LANES), np.float32)
    work = by_year, systems[0], systems[1], by_term
    for group in range(len(values)):
        mean = load(start, 0, group) * load(start, 1, group)
        per_mean = 1 / mean
        for year in range(years):
            ratio = load(values, group, first + year) * per_mean
            store(where(ratio > 0, log1p(single(ratio - 1), single(ratio)), np.nan), logs, year)
        theta[:] = 0
        store(-0.5 * log(single(load(start, 0, group))), theta, split)
        converged = _maximize(logs, products[group % len(products)], split, theta, work)
        for term in range(size):
            store(where(converged & (mean > 0), load(theta, term), np.nan), out, group, term)
        store(load(out, group, 0) + log(mean), out, group, 0)


@kernel
def log_likelihood(
    values: np.ndarray,
    first: int,
    design: np.ndarray,
    split: int,
    coefficients: np.ndarray,
    out: np.ndarray,
) -> None:
    """Of the positive values of the years from `first` that `design` spans, in float64."""
    for group in range(len(values)):
        terms, theta, total = design[group % len(design)], coefficients[group], splat(0)
        for year in range(design.shape[2]):
            value = load(values, group, first + year)
            log_value, log_shape = log(value), -2 * predict(theta, terms, split, len(theta), year)
            log_ratio, a = log_value - predict(theta, terms, 0, split, year), exp(log_shape)
            # log Gamma(a) by Stirling's series, six steps further on.
            far, middle = a + 6, a * (a + 5)
            series = polynomial(1 / (far * far), _STIRLING) / far + 0.5 * math.log(2 * math.pi)
            density = log(middle * (middle + 4) * (middle + 6)) - 5.5 * log_shape + 6 - series
            density -= (a + 5.5) * log1p(6 / a, far / a) + a * (expm1(log_ratio) - log_ratio)
            total += where(value > 0, density - log_value, 0)
        store(total + 0 * load(theta, 0), out, group)
