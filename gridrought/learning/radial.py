"""Support vector regression with a Gaussian kernel: the usual kind, and by least squares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from gridrought.errors import InputError, OptionError, choose
from gridrought.kernels import support_vectors, tiles
from gridrought.kernels.radial import radial_sums, variance_where_known
from gridrought.kernels.simd import LANES
from gridrought.records.options import check_number

MAX_ROWS = 20_000  # the kernel matrix of least squares then takes 3 GB
TABLE_BYTES = 2**27  # beyond this, rows of the kernel are computed again when they are needed
WIDTHS = (0.02, 0.08, 0.3)  # gamma times the number of standardized features
COSTS = {"svr": (1.0, 10.0), "lssvr": (1.0, 10.0, 100.0)}  # what tuning tries, for each kind
EPSILON = 0.1  # in standard deviations of the target
_SINGLE_ERROR = 2e-6  # of a sum in float32, over the root of its squared weights


def _doubles(values: np.ndarray) -> np.ndarray:
    """As the kernels take them. A read-only array would need a compilation of its own."""
    return np.array(values, np.float64, order="C", copy=None if values.flags.writeable else True)


def radial_values(
    queries: np.ndarray,
    support: np.ndarray,
    gamma: float,
    weights: np.ndarray,
    dtype: npt.DTypeLike = np.float32,
) -> np.ndarray:
    """(models, queries), without intercepts. `weights` is (models, the first rows of `support`)."""
    if queries.shape[1] != support.shape[1] or weights.shape[1] > len(support):
        raise InputError("The model's arrays do not fit together. Train or save it again.")
    out = np.empty((len(weights), len(queries)), dtype)
    for own, sums in zip(_doubles(weights), out, strict=True):
        radial_sums(_doubles(queries.T), _doubles(support), float(gamma), own, sums)
    return out


@dataclass(frozen=True, eq=False)
class RadialModel:
    """intercept + the sum of weights times exp(-|(x - centre) * stretch - support|^2)."""

    centre: np.ndarray
    stretch: np.ndarray
    support: np.ndarray
    weights: np.ndarray
    intercept: float

    def predict(self, x: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
        """The sums are made in float32, at twice the speed, if that stays within `tolerance`."""
        scaled = (x - self.centre) * self.stretch
        is_single = _SINGLE_ERROR * np.linalg.norm(self.weights) < tolerance
        dtype = np.float32 if is_single else np.float64
        sums = radial_values(scaled, self.support, 1, self.weights[None], dtype)
        return sums[0] + self.intercept


@dataclass(frozen=True)
class SVRSettings:
    """Those of scikit-learn's SVR, with its meanings and defaults."""

    gamma: float | str = "scale"
    C: float = 1.0
    epsilon: float = 0.1

    def __post_init__(self) -> None:
        if isinstance(self.gamma, str):
            choose("gamma", self.gamma, ["scale"])
        else:
            check_number("gamma", self.gamma, 0)
        if not check_number("C", self.C) > 0:
            raise OptionError(f"C={self.C!r} is not allowed. Use a number above 0.")
        check_number("epsilon", self.epsilon, 0)

    def fit(self, x: np.ndarray, y: np.ndarray) -> RadialModel:
        gamma = gamma_for(self.gamma, x, y)
        (weights,), (intercept,) = KernelTable(x).solve(y, gamma, [self])
        used, stretch = weights != 0, np.full(x.shape[1], np.sqrt(gamma))
        return RadialModel(0 * stretch, stretch, x[used] * stretch, weights[used], intercept)


def gamma_for(gamma: float | str, x: np.ndarray, y: np.ndarray) -> float:
    """`gamma` as a number. "scale" follows from the first rows of `x` that have a target `y`."""
    if not isinstance(gamma, str):
        return float(gamma)
    variance = variance_where_known(_doubles(x), _doubles(y))
    return 1 / (x.shape[1] * variance) if variance > 0 else 1.0


class KernelTable:
    """The kernel between the rows of `x`, which serves every fit for as long as gamma stays."""

    def __init__(self, x: np.ndarray, share: float = 1.0) -> None:
        """The table takes no more than `share` of `TABLE_BYTES`."""
        width = max(-(-len(x) // LANES), 1) * LANES
        self.columns = np.zeros((x.shape[1], width), np.float32)
        self.columns[:, : len(x)] = x.T
        places = max(min(int(share * TABLE_BYTES) // (4 * width), len(x)), 2)
        self.table, self.gamma = tiles.empty((places, width), np.float32), np.nan

    def solve(
        self, y: np.ndarray, gamma: float, settings: Sequence[SVRSettings]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weights (settings, rows) and intercepts for `y`: the targets of the first rows, or NaN.

        Each setting starts from the weights of the next lower cost, scaled up to its own.
        """
        if gamma != self.gamma:
            self.gamma, self.contents = gamma, support_vectors.empty_contents(self.table.shape[1])
        weights, intercepts = np.empty((len(settings), len(y))), np.empty(len(settings))
        y, shares = _doubles(y), np.zeros(len(y))
        for n in sorted(range(len(settings)), key=lambda n: settings[n].C):
            cost, epsilon = float(settings[n].C), float(settings[n].epsilon)
            weights[n] = shares * cost
            intercepts[n] = support_vectors.solve(
                self.columns, y, gamma, cost, epsilon, self.table, self.contents, weights[n]
            )
            if math.isnan(intercepts[n]):
                raise OptionError(f"SVR does not converge with C={cost:g}. Use a lower cost.")
            shares = weights[n] / cost
        return weights, intercepts


def _least_squares(
    x: np.ndarray, y: np.ndarray, costs: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Suykens' system, (K + I / C) a + b = y with the a summing to zero, by two solves a cost."""
    from scipy import linalg

    lengths = np.vecdot(x, x)
    gram = np.exp(-np.maximum(lengths[:, None] + lengths - 2 * x @ x.T, 0))
    weights, intercepts = np.empty((len(costs), len(y))), np.empty(len(costs))
    for n, cost in enumerate(costs):
        factor = linalg.cho_factor(
            gram + np.eye(len(y)) / cost, overwrite_a=True, check_finite=False
        )
        for_y, for_ones = linalg.cho_solve(factor, np.column_stack([y, np.ones(len(y))])).T
        intercepts[n] = for_y.sum() / for_ones.sum()
        weights[n] = for_y - intercepts[n] * for_ones
    return weights, intercepts


def _spread(values: np.ndarray) -> np.ndarray:
    deviation = values.std(axis=0)
    return np.where(deviation > 1e-12, deviation, 1)


def fit_radial(
    kind: str, x: np.ndarray, y: np.ndarray, width: float, costs: Sequence[float]
) -> list[RadialModel]:
    """A model for each cost, fitted on standardized values. It works in their own units."""
    centre, stretch = x.mean(axis=0), np.sqrt(width / x.shape[1]) / _spread(x)
    scaled, mean, spread = (x - centre) * stretch, y.mean(), _spread(y)
    if kind == "svr":
        settings = [SVRSettings(1.0, cost, EPSILON) for cost in costs]
        weights, intercepts = KernelTable(scaled).solve((y - mean) / spread, 1.0, settings)
    else:
        weights, intercepts = _least_squares(scaled, (y - mean) / spread, costs)
    return [
        RadialModel(centre, stretch, scaled[own != 0], own[own != 0] * spread, float(intercept))
        for own, intercept in zip(weights, intercepts * spread + mean, strict=True)
    ]


def tune_radial(
    kind: str, x: np.ndarray, y: np.ndarray, check_x: np.ndarray, check_y: np.ndarray
) -> tuple[float, float, float]:
    """The least mean squared error on the check rows, and the width and cost that give it."""
    return min(
        (float(np.square(model.predict(check_x) - check_y).mean()), width, cost)
        for width in WIDTHS
        for cost, model in zip(COSTS[kind], fit_radial(kind, x, y, width, COSTS[kind]), strict=True)
    )
