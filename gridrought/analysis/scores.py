"""Deterministic scores of an estimate against observations, on plain arrays."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gridrought.errors import InputError, choose
from gridrought.kernels import agreement

_ROUNDING = 1e-12  # a spread this small beside the mean is that of a constant series


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom == 0, np.nan, bottom)


@dataclass(frozen=True)
class Moments:
    """The number of pairs, and their means, mean errors, variances and covariance."""

    n: np.ndarray
    estimate: np.ndarray
    observed: np.ndarray
    absolute: np.ndarray
    squared: np.ndarray
    var_e: np.ndarray
    var_o: np.ndarray
    covariance: np.ndarray

    @property
    def r(self) -> np.ndarray:
        return np.clip(_ratio(self.covariance, np.sqrt(self.var_e * self.var_o)), -1, 1)

    @property
    def kge(self) -> np.ndarray:
        spread, bias = np.sqrt(_ratio(self.var_e, self.var_o)), _ratio(self.estimate, self.observed)
        return 1 - np.sqrt((self.r - 1) ** 2 + (spread - 1) ** 2 + (bias - 1) ** 2)


@dataclass(frozen=True)
class Score:
    """`power` is that of the data's units in the score's own."""

    long_name: str
    power: int
    of: Callable[[Moments], np.ndarray]


SCORES = {
    "n": Score("number of pairs", 0, lambda m: m.n),
    "mbe": Score("mean bias error, estimate minus observed", 1, lambda m: m.estimate - m.observed),
    "mae": Score("mean absolute error", 1, lambda m: m.absolute),
    "mse": Score("mean squared error", 2, lambda m: m.squared),
    "rmse": Score("root mean squared error", 1, lambda m: np.sqrt(m.squared)),
    "nrmse": Score(
        "RMSE over the size of the observed mean",
        0,
        lambda m: _ratio(np.sqrt(m.squared), np.abs(m.observed)),
    ),
    "r": Score("Pearson correlation", 0, lambda m: m.r),
    "r_squared": Score("squared Pearson correlation", 0, lambda m: m.r**2),
    "r2": Score("1 - SSE/SST (Nash-Sutcliffe)", 0, lambda m: 1 - _ratio(m.squared, m.var_o)),
    "kge": Score("Kling-Gupta efficiency (2009)", 0, lambda m: m.kge),
    "mean_estimate": Score("mean of the estimate", 1, lambda m: m.estimate),
    "mean_observed": Score("mean of the observations", 1, lambda m: m.observed),
    "std_estimate": Score("standard deviation of the estimate", 1, lambda m: np.sqrt(m.var_e)),
    "std_observed": Score("standard deviation of the observations", 1, lambda m: np.sqrt(m.var_o)),
    "centered_rmse": Score(
        "RMSE after removing both means",
        1,
        lambda m: np.sqrt(np.maximum(m.squared - (m.estimate - m.observed) ** 2, 0)),
    ),
    "variance_ratio": Score(
        "variance of the estimate over that of the observations",
        0,
        lambda m: _ratio(m.var_e, m.var_o),
    ),
}


def moments(estimate: ArrayLike, observed: ArrayLike, *, axis: int | None = 0) -> Moments:
    """The moments along `axis` (None: over everything) of the pairs in which both are finite."""
    pair = [np.ma.filled(np.asanyarray(a, np.float64), np.nan) for a in (estimate, observed)]
    try:
        shape = np.broadcast_shapes(*(array.shape for array in pair))
    except ValueError:
        raise InputError(
            f"An estimate of shape {pair[0].shape} cannot be scored against observations of shape "
            f"{pair[1].shape}. Give one observation for each estimate."
        ) from None
    if axis is None:
        before, rows, after = (), math.prod(shape), ()
    else:
        axis = range(len(shape))[axis]
        before, rows, after = shape[:axis], shape[axis], shape[axis + 1 :]
    blocks = []
    for array in pair:
        block = np.ascontiguousarray(np.broadcast_to(array, shape))
        blocks.append(block.reshape(math.prod(before), rows, math.prod(after)))
        blocks[-1].flags.writeable = False  # one compiled signature
    out = np.empty((len(agreement.MOMENTS), math.prod(before), math.prod(after)))
    agreement.paired_moments(*blocks, out)
    means, variances = out[1:3], out[5:7]
    variances[variances <= (_ROUNDING * means) ** 2] = 0
    return Moments(*out.reshape(len(out), *before, *after))


def scores(
    estimate: ArrayLike,
    observed: ArrayLike,
    *,
    axis: int | None = 0,
    names: Iterable[str] = tuple(SCORES),
) -> dict[str, np.ndarray]:
    """The `names` of `SCORES` along `axis`, in float64, over the pairs in which both are finite.

    The inputs broadcast. `axis=None` pools everything; tiles use `axis=-2`. A score that is not
    defined (no pairs, a constant series, a mean of zero) is NaN, quietly. Standard deviations
    divide by n, so that they close the triangle of a Taylor diagram with `r` and `centered_rmse`.

    >>> found = scores([1.0, 2.0, 5.0, 9.0], [1.0, 3.0, 3.0, np.nan], names=["n", "mae"])
    >>> {name: float(value) for name, value in found.items()}
    {'n': 3.0, 'mae': 1.0}
    """
    wanted = {name: SCORES[choose("score", name, SCORES)] for name in names}
    found = moments(estimate, observed, axis=axis)
    return {name: score.of(found) for name, score in wanted.items()}


def score_attrs(name: str, units: str | None) -> dict[str, str]:
    """The CF attributes of a score of data in `units`."""
    score = SCORES[name]
    squared = f"({units})^2" if units and units != "1" else units
    own = {0: "1", 1: units, 2: squared}[score.power]
    return {"long_name": score.long_name} | ({"units": own} if own else {})
