"""Growth curves: the quantile function and L-kurtosis of each regional distribution."""

import functools
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from gridrought.indices.distributions import from_lmoments
from gridrought.regional.kappa import fit_kappa, logistic_kurtosis

CANDIDATES = ("glo", "gev", "gno", "pe3", "gpa")
_SCORES = np.linspace(-8, 8, 65)  # the trapezoid rule is exact to 1e-7 on these
_NEARLY_NORMAL = 1e-5


def fit_curve(name: str, t: Any, t3: Any, t4: Any) -> np.ndarray:
    """The parameters, on a new first axis, of `name` with mean 1 and these L-moment ratios."""
    if name != "kappa":
        return from_lmoments(name, 1.0, t, t3)
    fits = np.vectorize(fit_kappa, signature="(),(),(),()->(n)")(1.0, t, t3, t4)
    return np.moveaxis(fits, -1, 0)


def _from_reduced(reduced: Any, shape: Any) -> Any:
    """(1 - exp(-shape reduced)) / shape, also at a shape of 0."""
    return reduced * special.exprel(-shape * reduced)


def _gamma_quantile(shape: Any, score: Any) -> np.ndarray:
    shape, score = np.broadcast_arrays(shape, score)
    tail, high, found = special.ndtr(-abs(score)), score > 0, np.empty(score.shape)
    found[high] = special.gammainccinv(shape[high], tail[high])
    found[~high] = special.gammaincinv(shape[~high], tail[~high])
    return found


def quantile(name: str, parameters: Any, score: Any) -> np.ndarray:
    """The quantile at a standard normal `score`, which keeps both tails precise."""
    if name == "gamma":
        return parameters[1] * _gamma_quantile(parameters[0], score)
    location, scale, shape = parameters[:3]
    if name == "pe3":
        skew = np.where(abs(shape) < _NEARLY_NORMAL, _NEARLY_NORMAL, shape)
        a = 4 / skew**2
        return location + scale * (_gamma_quantile(a, score * np.sign(skew)) - a) * skew / 2
    if name == "gno":
        reduced = score
    elif name == "gpa":
        reduced = -special.log_ndtr(-score)
    else:
        h = parameters[3] if name == "kappa" else {"glo": -1.0, "gev": 0.0}[name]
        reduced = -np.log(_from_reduced(-special.log_ndtr(score), h))
    return location + scale * _from_reduced(reduced, shape)


@functools.cache
def _legendre_weights() -> np.ndarray:
    u = 2 * special.ndtr(_SCORES) - 1
    return np.stack([u, (5 * u**3 - 3 * u) / 2]) * np.exp(-(_SCORES**2) / 2)


def kurtosis(name: str, shape: Any) -> np.ndarray:
    """The L-kurtosis of one of the CANDIDATES, from its third parameter."""
    k = np.asarray(shape)
    if name == "glo":
        return logistic_kurtosis(-k)
    if name == "gpa":
        return (1 - k) * (2 - k) / ((3 + k) * (4 + k))
    if name == "gev":
        two, three, four = (_from_reduced(np.log(r), k) for r in (2, 3, 4))
        return (5 * four - 10 * three + 6 * two) / two
    l2, l4 = _legendre_weights() @ quantile(name, (0, 1, k.ravel()), _SCORES[:, None])
    return (l4 / l2).reshape(k.shape)


def ratio_curves() -> xr.DataArray:
    """The line of each candidate in an L-moment ratio diagram."""
    tau3 = np.linspace(-0.5, 0.9, 141)
    lines = [kurtosis(name, from_lmoments(name, 0.0, 1.0, tau3)[2]) for name in CANDIDATES]
    coords = {"distribution": list(CANDIDATES), "tau3": tau3}
    return xr.DataArray(lines, coords, name="tau4", attrs={"long_name": "L-kurtosis"})
