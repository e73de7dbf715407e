"""log, exp and the normal distribution on lanes, to the precision of their type.

The polynomials are fitted to SciPy while compiling, and then live in the compiled code.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gridrought.kernels.compile import inline
from gridrought.kernels.simd import (
    by_precision,
    copysign,
    maximum,
    minimum,
    polynomial,
    reinterpret,
    sqrt,
    where,
)

LN2 = math.log(2)
LOG_SMALLEST_TAIL = math.log(1e-18)  # a normal score of 8.76, safely beyond the widest clip


def fitted(function: Callable[[Any], Any], low: float, high: float, terms: tuple[int, int]) -> Any:
    """Coefficients for `polynomial` that follow `function`, with `terms` for float32 and 64."""

    def fit(count: int) -> tuple[float, ...]:
        series = np.polynomial.Chebyshev.interpolate(function, count - 1, domain=(low, high))
        return tuple(map(float, series.convert(kind=np.polynomial.Polynomial).coef))

    return by_precision(lambda: fit(terms[0]), lambda: fit(terms[1]))


def _bits(of_single: float, of_double: float) -> Any:
    return by_precision(
        lambda: int(np.float32(of_single).view(np.int32)),
        lambda: int(np.float64(of_double).view(np.int64)),
    )


_fraction_bits = by_precision(lambda: 23, lambda: 52)
_bias = by_precision(lambda: 127, lambda: 1023)
_bits_of_one, _bits_of_root_half = _bits(1, 1), _bits(0.5**0.5, 0.5**0.5)
# Adding a whole number to 2^23 or 2^52 puts it in the low bits: a conversion that AVX2 lacks.
_shifter, _bits_of_shifter = by_precision(lambda: 2.0**23, lambda: 2.0**52), _bits(2**23, 2**52)
_largest_exponent = by_precision(lambda: 87.0, lambda: 708.0)


@inline
def split(x: Any) -> Any:
    """k and m with x = m 2^k and m between 0.707 and 1.414, for positive finite x."""
    bits = reinterpret(x) + (_bits_of_one(x) - _bits_of_root_half(x))
    power = reinterpret((bits >> _fraction_bits(x)) | _bits_of_shifter(x))
    fraction = (bits & ((1 << _fraction_bits(x)) - 1)) + _bits_of_root_half(x)
    return power - (_shifter(x) + _bias(x)), reinterpret(fraction)


_atanh_rest = fitted(lambda w: sum(2 * w**i / (2 * i + 3) for i in range(20)), 0, 0.0295, (3, 7))


@inline
def log1p_shortfall(f: Any) -> Any:
    """f - log(1 + f) without cancellation, for 1 + f between 0.707 and 1.414."""
    s = f / (2 + f)
    return s * (f - s * s * polynomial(s * s, _atanh_rest(f)))


@inline
def log(x: Any) -> Any:
    """For positive finite x, or NaN. Zero gives the log of the smallest normal number."""
    power, fraction = split(x)
    f = fraction - 1
    return power * LN2 + (f - log1p_shortfall(f)) + (x - x)


_expm1_ratio = fitted(
    lambda r: sum(r**i / math.factorial(i + 1) for i in range(20)), -0.347, 0.347, (6, 11)
)


@inline
def _exp_parts(x: Any) -> Any:
    x = minimum(_largest_exponent(x), maximum(-_largest_exponent(x), x))
    shift = 1.5 * _shifter(x) + _bias(x)
    shifted = x * (1 / LN2) + shift
    power = shifted - shift
    rest = (x - power * 0.693359375) - power * (LN2 - 0.693359375)  # the first product is exact
    scale = reinterpret(reinterpret(shifted) << _fraction_bits(x))
    return scale, rest * polynomial(rest, _expm1_ratio(x))


@inline
def exp(x: Any) -> Any:
    """Stays positive and finite, however large the argument."""
    scale, excess = _exp_parts(x)
    return scale + scale * excess


@inline
def expm1(x: Any) -> Any:
    scale, excess = _exp_parts(x)
    return (scale - 1) + scale * excess


@inline
def log1p(x: Any, one_plus_x: Any) -> Any:
    """For x above -1. The caller forms 1 + x, and may do so in higher precision."""
    power, fraction = split(one_plus_x)
    f = where(power == 0, x, fraction - 1)
    return power * LN2 + (f - log1p_shortfall(f)) + (x - x)


def _special() -> Any:
    import scipy.special

    return scipy.special


def _probit_gap(t: Any) -> Any:
    radius = 3 * (1 + t) / (1 - t)
    return radius + _special().ndtri_exp(-(radius**2) / 2)


_probit_terms = fitted(_probit_gap, -0.437, 0.505, (9, 17))


@inline
def log_tail_score(log_tail: Any) -> Any:
    """The z >= 0 beyond which a standard normal has this log of a probability, at most one half."""
    radius = sqrt(-2 * maximum(LOG_SMALLEST_TAIL, log_tail))
    return radius - polynomial((radius - 3) / (radius + 3), _probit_terms(radius))


def _scaled_tail(t: Any) -> Any:
    z = 4 * (1 + t) / (1 - t)
    return (z + 4) * _special().erfcx(z / 2**0.5) / 2


_normal_terms = fitted(_scaled_tail, -1, 0.4, (9, 18))


@inline
def normal_tail(z: Any) -> Any:
    """The signed tail (see `scores.standardize`) of a standard normal at z."""
    size = minimum(9, abs(z))
    inverse = 1 / (size + 4)
    ratio = polynomial((size - 4) * inverse, _normal_terms(z)) * inverse
    return copysign(exp(-0.5 * size * size) * ratio, -z)


@inline
def normal_cdf(z: Any) -> Any:
    """The probability that a standard normal lies below z."""
    tail = abs(normal_tail(z))
    return where(z > 0, 1 - tail, tail)
