"""The parametric distributions, each declared once. Parameters are as in Hosking and Wallis (1997).

To add one: write its tails kernel, give its L-moments in terms of its shape, and list it below.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridrought.kernels import distributions as kernels
from gridrought.kernels import gamma
from gridrought.kernels.incomplete_gamma import MIN_SHAPE
from gridrought.kernels.lmoments import RATIO_NODES, look_up, sample_lmoments
from gridrought.kernels.simd import LANES

# (values, first year, last year, bottom) -> parameters; values up to `bottom` are left out.
Fit = Callable[[np.ndarray, int, int, float], np.ndarray]


@dataclass(frozen=True)
class Distribution:
    """`fits` maps each method to its function; the first is the default."""

    parameters: Mapping[str, str]
    fits: Mapping[str, Fit]
    tails: Callable[[np.ndarray, np.ndarray, np.ndarray], None]
    positive: bool = False


# Each gives l1, l2 and t3 at location 0 and scale 1, for a shape that is not exactly 0.
def _glo(k: Any, _special: Any) -> Any:
    return 1 / k - np.pi / np.sin(k * np.pi), 1 / np.sinc(k), -k


def _gev(k: Any, special: Any) -> Any:
    two, three, moment = -np.expm1(-k * np.log(2)), -np.expm1(-k * np.log(3)), special.gamma(1 + k)
    return (1 - moment) / k, two * moment / k, 2 * three / two - 3


def _gno(k: Any, special: Any) -> Any:
    spread = special.erf(k / 2)
    t3 = (12 * special.owens_t(k / 2**0.5, 3**-0.5) - 1) / spread
    return -np.expm1(k * k / 2) / k, np.exp(k * k / 2) * spread / k, t3


def _gpa(k: Any, _special: Any) -> Any:
    return 1 / (1 + k), 1 / ((1 + k) * (2 + k)), (1 - k) / (3 + k)


def _pe3(skew: Any, special: Any) -> Any:
    a = 4 / skew**2
    t3 = np.sign(skew) * (6 * special.betainc(a, 2 * a, 1 / 3) - 3)
    return 0 * a, special.poch(a, 0.5) / np.sqrt(np.pi * a), t3


def _gamma(variation: Any, special: Any) -> Any:
    """With mean 1, by its coefficient of variation. Its ratio is l2 / l1, continued below 0."""
    one = np.ones_like(variation)
    return 0 * one, one, variation * _pe3(2 * variation, special)[1]


_MAX_VARIATION = MIN_SHAPE**-0.5
_LMOMENTS = {  # with the range of the shape, lopsided so that bisection never lands on 0
    "glo": (_glo, -1, 0.9999),
    "gev": (_gev, -1, 13),
    "gno": (_gno, -6, 6.1),
    "gpa": (_gpa, -1, 4100),
    "pe3": (_pe3, -1.999 * _MAX_VARIATION, 2 * _MAX_VARIATION),
    "gamma": (_gamma, -1, _MAX_VARIATION),
}


@functools.cache
def _table(name: str) -> np.ndarray:
    """Location, scale and shape for l1 = 0 and l2 = 1, solved at each of the RATIO_NODES."""
    from scipy import special

    lmoments, *limits = _LMOMENTS[name]
    low, high = (np.full(len(RATIO_NODES), float(limit)) for limit in limits)
    rising = lmoments(0.5, special)[2] > lmoments(0.25, special)[2]
    for _ in range(56):
        shape = (low + high) / 2
        is_low = (lmoments(shape, special)[2] < RATIO_NODES) == rising
        low, high = np.where(is_low, shape, low), np.where(is_low, high, shape)
    l1, l2, ratio = lmoments(shape, special)
    table = np.stack([-l1 / l2, 1 / l2, shape], axis=1)
    table[abs(ratio - RATIO_NODES) > 1e-6] = np.nan
    return table


def from_lmoments(name: str, l1: Any, l2: Any, t3: Any = np.nan) -> np.ndarray:
    """The parameters, on a new first axis, of `name` with these L-moments. NaN if none fit."""
    l1, l2, t3 = np.broadcast_arrays(*(np.asarray(value, np.float64) for value in (l1, l2, t3)))
    with np.errstate(divide="ignore", invalid="ignore"):
        l2 = np.where(l2 > 0, l2, np.nan)
        ratios = np.zeros((-(-l1.size // LANES), LANES))
        ratios.ravel()[: l1.size] = (l2 / l1 if name == "gamma" else t3).ravel()
        found = np.empty((3, *ratios.shape))
        look_up(_table(name), ratios, found)
        location, scale, shape = found.reshape(3, -1)[:, : l1.size].reshape(3, *l1.shape)
        if name == "gamma":
            variance = np.where(l1 > 0, shape**2, np.nan)
            return np.stack([1 / variance, l1 * variance])
        return np.stack([l1 + l2 * location, l2 * scale, shape + 0 * l2])  # NaN where l2 is


def draw(
    name: str, shape: float | np.ndarray, size: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Random values of a distribution of three parameters, at location 0 and scale 1."""
    if name == "pe3":
        return shape / 2 * (rng.standard_gamma(4 / shape**2, size) - 4 / shape**2)
    parent = {"glo": "logistic", "gev": "gumbel", "gno": "normal", "gpa": "exponential"}[name]
    return -np.expm1(-shape * getattr(rng, parent)(size=size)) / shape


def _by_lmoments(name: str) -> Fit:
    orders = 2 if name == "gamma" else 3

    def fit(values: np.ndarray, first: int, last: int, bottom: float) -> np.ndarray:
        return from_lmoments(name, *sample_lmoments(values, first, last, bottom, orders))

    return fit


def _fit_gamma(values: np.ndarray, first: int, last: int, _: float, exact: bool) -> np.ndarray:
    parameters = np.empty((2, len(values), LANES))
    gamma.fit_gamma(values, first, last, exact, parameters)
    return parameters


def _normal(of_log: bool) -> Distribution:
    def fit(values: np.ndarray, first: int, last: int, bottom: float) -> np.ndarray:
        parameters = np.empty((2, len(values), LANES))
        kernels.fit_normal(values, first, last, bottom, of_log, parameters)
        return parameters

    def tails(values: np.ndarray, parameters: np.ndarray, out: np.ndarray) -> None:
        kernels.normal_tails(values, parameters, of_log, out)

    suffix = " of the logarithm" if of_log else ""
    names = {"mu": f"mean{suffix}", "sigma": f"standard deviation{suffix}"}
    return Distribution(names, {"mle": fit}, tails, positive=of_log)


def _generalized(name: str, tails: Callable[..., None]) -> Distribution:
    names = {"xi": "location", "alpha": "scale", "k": "shape; positive for an upper bound"}
    return Distribution(names, {"lmoments": _by_lmoments(name)}, tails)


DISTRIBUTIONS = {
    "gamma": Distribution(
        {"alpha": "shape", "beta": "scale"},
        {
            "mle": functools.partial(_fit_gamma, exact=True),
            "thom": functools.partial(_fit_gamma, exact=False),
            "lmoments": _by_lmoments("gamma"),
        },
        gamma.gamma_tails,
        positive=True,
    ),
    "pe3": Distribution(
        {"mu": "mean", "sigma": "standard deviation", "gamma": "skewness"},
        {"lmoments": _by_lmoments("pe3")},
        kernels.pe3_tails,
    ),
    "glo": _generalized("glo", kernels.glo_tails),
    "gev": _generalized("gev", kernels.gev_tails),
    "gno": _generalized("gno", kernels.gno_tails),
    "gpa": _generalized("gpa", kernels.gpa_tails),
    "lognormal": _normal(of_log=True),
    "normal": _normal(of_log=False),
}
