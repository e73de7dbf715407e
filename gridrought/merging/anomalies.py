"""Products as a climate and standardized anomalies, and the weights that average them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridrought.kernels import merging, tiles
from gridrought.kernels.simd import LANES
from gridrought.merging.places import GaugeFinder, mean_of_present
from gridrought.records.arrays import ratio_or_nan
from gridrought.records.steps import Steps

_YEARS_FOR_SEASONS = 4
_POOLED_GAUGES = 8
_NETWORK_PRIOR = 300.0  # pairs' worth of weight that local errors give to the whole network's
_FEWEST_TRIPLES = 30.0  # steps at which collocation counts as much as equal weights


@dataclass(frozen=True)
class AnomalyScaling:
    """How series become anomalies: by `season`, fitted to the steps `fitted`, rain by its root.

    Products are matched in `order`, each to those before it.
    """

    is_rain: bool
    season: np.ndarray
    seasons: int
    fitted: np.ndarray
    per_year: int
    order: tuple[int, ...]

    @classmethod
    def over(
        cls, variable: str, steps: Steps, is_fitted: np.ndarray, covered: np.ndarray
    ) -> "AnomalyScaling":
        """`covered` marks the steps of each product. Under four years make a single season."""
        covered = covered & is_fitted
        seasonal = covered.sum(axis=1).max() >= _YEARS_FOR_SEASONS * steps.per_year
        season = steps.month - 1 if seasonal else np.zeros_like(steps.month)
        order = tuple(np.argsort(-covered.sum(axis=1), kind="stable").tolist())
        fitted, seasons = np.flatnonzero(is_fitted), int(season.max()) + 1
        return cls(variable == "pr", season, seasons, fitted, steps.per_year, order)

    @classmethod
    def of_saved(cls, variable: str, steps: Steps, seasons: int) -> "AnomalyScaling":
        """For steps of which none is fitted."""
        season = steps.month - 1 if seasons > 1 else np.zeros_like(steps.month)
        return cls(variable == "pr", season, seasons, np.empty(0, np.int64), steps.per_year, ())

    @property
    def is_fitted(self) -> np.ndarray:
        return np.bincount(self.fitted, minlength=len(self.season)) > 0

    def match(
        self,
        values: np.ndarray,
        reference: np.ndarray,
        their_climate: np.ndarray,
        climate: np.ndarray,
        anomalies: np.ndarray,
    ) -> None:
        """Fill `climate` and `anomalies` for tiles of `values`, which are overwritten."""
        season, fitted = self.season.copy(), self.fitted.copy()  # writable, as on any worker
        options = self.is_rain, season, fitted, self.per_year
        merging.match_anomalies(values, *options, reference, their_climate, climate, anomalies)

    def split(self, products: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Climates (products, 2, tiles, seasons, LANES) and anomalies (products, *tiles)."""
        shape = products[0].shape
        climates = np.empty((len(products), 2, shape[0], self.seasons, LANES))
        anomalies = tiles.empty((len(products), *shape), np.float32)
        reference, their_climate = tiles.empty(shape, np.float32), np.full_like(climates[0], np.nan)
        reference.fill(np.nan)
        for i in self.order:
            self.match(products[i], reference, their_climate, climates[i], anomalies[i])
        return climates, anomalies

    def standardize(self, series: Sequence[np.ndarray], climates: np.ndarray) -> np.ndarray:
        """The anomalies of `split`, to the bit, under `climates` that were fitted before."""
        anomalies = tiles.empty((len(series), *series[0].shape), np.float32)
        for values, (mean, spread), out in zip(series, climates, anomalies, strict=True):
            values = np.sqrt(values.astype(np.float32)) if self.is_rain else values
            scale = 1 / np.where(spread[:, :1] > 0, spread, np.inf)
            out[:] = (values - mean[:, self.season]) * scale[:, self.season]
        return anomalies

    def average(
        self, anomalies: np.ndarray, weights: np.ndarray, noise: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean anomaly, a bit for each product in it, and the products' share of noise.

        `weights` has a row for each product. `noise` is needed where no step is fitted.
        """
        out, used = (tiles.empty(anomalies.shape[1:], dtype) for dtype in (np.float32, np.int32))
        noise = np.array(
            np.zeros(out[:, 0].shape) if noise is None else noise, np.float32, order="C"
        )
        weights = np.ascontiguousarray(weights, np.float32)
        merging.average_anomalies(anomalies, weights, self.is_fitted, noise, out, used)
        return out, used, noise

    def power(self, anomalies: np.ndarray) -> np.ndarray:
        """The sum of squares over the fitted steps."""
        return self._overlap(anomalies, anomalies)[1]

    def _overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        out = np.empty((4, len(first), LANES), np.float32)
        merging.overlap_sums(first, second, self.fitted.copy(), out)
        return out

    def join(self, climate: np.ndarray, anomalies: np.ndarray) -> np.ndarray:
        """The reverse of `split` for one series, in place of `anomalies`."""
        (mean, spread), rows = climate, tiles.empty(anomalies.shape, np.float32)
        anomalies *= spread.clip(0).astype(np.float32).take(self.season, 1, rows, "clip")
        anomalies += mean.astype(np.float32).take(self.season, 1, rows, "clip")
        if self.is_rain:
            np.square(np.maximum(anomalies, 0, out=anomalies), out=anomalies)
        return anomalies

    def collocate(self, anomalies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each product's weight and its correlation with the unknown truth, by triple collocation.

        Both are (products, tiles, LANES). With more than three products, the triplets are combined
        by least squares. Where there is no triplet, products count equally.
        """
        count = len(anomalies)
        r, pairs = np.zeros((2, count, count, anomalies.shape[1], LANES))
        for i, j in itertools.combinations(range(count), 2):
            n, own, theirs, cross = self._overlap(anomalies[i], anomalies[j]).astype(np.float64)
            r[i, j] = r[j, i] = cross / np.sqrt(own * theirs).clip(1e-30)
            pairs[i, j] = pairs[j, i] = n
        top, bottom, most = np.zeros((3, *r.shape[1:]))
        for i, j, k in itertools.permutations(range(count), 3):
            if j < k:
                n = np.minimum(np.minimum(pairs[i, j], pairs[i, k]), pairs[j, k])
                top[i] += n * r[i, j] * r[i, k] * r[j, k]
                bottom[i] += n * r[j, k] ** 2
                most[i] = np.maximum(most[i], n)
        signal = ratio_or_nan(top, bottom).clip(0.01, 1)
        usual = np.nan_to_num(mean_of_present(signal, 0), nan=1)
        trust = most**2 / (most**2 + _FEWEST_TRIPLES**2)
        signal = usual + trust * np.nan_to_num(signal - usual)
        return np.sqrt(signal) / (1.02 - signal), np.sqrt(signal)


def _error_sums(errors: np.ndarray, nearest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sums of products of errors and their counts, as (gauges, products, products).

    Kriging removes the errors that a gauge shares with its neighbour, so the rest count again.
    """
    both = np.concatenate([errors, errors - errors[:, nearest]], axis=2).transpose(1, 0, 2)
    present = ~np.isnan(both)
    both, present = np.where(present, both, 0).astype(np.float64), present.astype(np.float32)
    return both @ both.transpose(0, 2, 1), present @ present.transpose(0, 2, 1)


def _least_error(covariance: np.ndarray, loading: float) -> np.ndarray:
    """The positive weights, summing to 1, that give the mean with the least error variance."""
    variance = np.einsum("...ii->...i", covariance)
    identity = np.eye(variance.shape[-1])
    # Errors measured over different periods need not make a valid covariance.
    values, vectors = np.linalg.eigh(covariance)
    covariance = (vectors * values.clip(0)[..., None, :]) @ vectors.swapaxes(-1, -2)
    covariance = covariance + loading * variance[..., None] * identity
    active = np.ones(variance.shape, bool)
    for _ in identity:
        kept = np.where(active[..., None] & active[..., None, :], covariance, identity)
        weights = np.linalg.solve(kept, active[..., None].astype(float))[..., 0]
        if (weights >= 0).all():
            break
        active &= weights > 0
    # A product that adds nothing to the others must still count when they are absent.
    alone = 1 / variance / (1 / variance).sum(-1, keepdims=True)
    return 0.99 * weights / weights.sum(-1, keepdims=True) + 0.01 * alone


def error_weights(
    gauges: GaugeFinder, errors: np.ndarray, evidence: float, *, local: bool
) -> np.ndarray:
    """Weights for products with `errors` (products, gauges, rows): one set, or one for each gauge.

    Products with related errors, such as two reanalyses, share a weight between them.
    """
    near = gauges.nearest(gauges.positions, _POOLED_GAUGES).index
    sums, counts = _error_sums(errors, near[:, min(1, len(gauges) - 1)])
    overall = ratio_or_nan(sums.sum(0), counts.sum(0))
    worst = np.nan_to_num(np.diag(overall)).max()
    variance = np.nan_to_num(np.diag(overall), nan=worst) + 1e-6 * worst + 1e-30
    overall = np.where(np.isnan(overall), 0.5 * np.sqrt(np.outer(variance, variance)), overall)
    np.fill_diagonal(overall, variance)
    if local:
        overall = (sums[near].sum(1) + _NETWORK_PRIOR * overall) / (
            counts[near].sum(1) + _NETWORK_PRIOR
        )
    return _least_error(overall, 0.01 + len(errors) / evidence)
