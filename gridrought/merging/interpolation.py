"""Carrying what is known at gauges to other places: kriging with drifts, tuned on the gauges.

With K the kriging weights, the estimate of a residual r at a distance d from the nearest gauge is

    K r + sum over drifts D of  c (D - K D) / (1 + (d / reach)^4)

so a drift acts only through the detail that the gauges miss, and not at all far from them.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridrought.kernels import kriging
from gridrought.merging.places import GaugeFinder, NearGauges, by_lane, for_kernel

NEIGHBOURS = 16
_SEARCHED = 160  # gauges among which to look for neighbours that report
_CASES, _CASES_AT_ONCE = 3072, 1 << 15
# Cells are often further from a gauge than gauges are from each other, so half of the trials hide
# a gauge's nearest neighbours as well.
_HIDDEN = (0, 0, 3, 10)
_LENGTHS = (0.7, 1.8, 4.5, 11.0, 28.0, 70.0)  # times the spacing
_NUGGETS = (0.0005, 0.03, 0.15, 0.6, 2.5)  # times the semivariance at the spacing
_BROAD = (0.0, 1.0, 10.0)
# Changes to a choice of (length, nugget, smooth, broad).
_MOVES = [
    *((1, 0, 0, 0), (-1, 0, 0, 0), (0, -1, 0, 0), (0, 1, 0, 0), (0, 0, 0, 1), (0, 0, 0, -1)),
    *((-1, 0, 1, 0), (-1, 1, 1, 0), (1, 0, -1, 0)),  # a smooth field needs a shorter length
]
_REACHES = (2.0, 4.0, 8.0)  # times the spacing
_USUAL_KM, _LONGEST_KM = 200.0, 1500.0
_SLOPE_SPREAD, _RELATED_SLOPE_SPREAD = 0.5, 0.3  # prior standard deviations of c
_MISSED = 0.8  # what kriging misses of a field without noise, over the semivariance at the spacing
_USUAL_SLOPE = -0.5  # of the products' own drift: some of their fine detail is noise


@dataclass(frozen=True)
class Covariance:
    """A local part with a sill of 1, a `broad` part that spans the network, and each nugget."""

    length: float
    smooth: int
    broad: float
    far: float
    noise: np.ndarray

    def weights(self, gauges: GaugeFinder, near: NearGauges) -> np.ndarray:
        out = np.empty(near.index.shape)
        places, known, noise = map(for_kernel, (near.positions, gauges.positions, self.noise))
        model = tuple(map(float, (self.length, self.smooth, self.broad, self.far)))
        kriging.kriging_weights(places, near.index, known, noise, model, out)
        return out


def _nearness(near: NearGauges, reach: float) -> np.ndarray:
    return 1 / (1 + (near.distance[:, 0] / reach) ** 4)


class _GaugeFields:
    """`fields` is (gauges, rows, the residual and then the drifts). `ranked` lists neighbours."""

    def __init__(self, gauges: GaugeFinder, ranked: np.ndarray, fields: np.ndarray) -> None:
        self.gauges, self.ranked, self.fields = gauges, ranked, np.ascontiguousarray(fields)
        self.reported = np.ascontiguousarray(~np.isnan(fields[..., 0]).T)


class _Cases:
    """Pairs of a gauge and a row, as flat indices, each to be estimated from the other gauges."""

    def __init__(self, known: _GaugeFields, pairs: np.ndarray, hidden: np.ndarray | int) -> None:
        gauges, fields = known.gauges, known.fields
        gauge, row = np.divmod(pairs, fields.shape[1])
        hidden = np.zeros_like(row) + hidden
        index = np.empty((len(pairs), min(NEIGHBOURS, len(gauges))), np.int64)
        kriging.nearest_reporting(known.ranked, known.reported, gauge, row, hidden, index)
        places = gauges.positions[gauge]
        distance = np.linalg.norm(places - gauges.positions[index[:, 0]], axis=1)
        distance[index[:, 0] < 0] = np.inf
        self.gauges, self.near = gauges, NearGauges(places, index, distance[:, None])
        self.own = np.nan_to_num(fields[gauge, row])
        self.around = fields.reshape(-1, fields.shape[2]).take(
            index.clip(0) * fields.shape[1] + row[:, None], axis=0
        )
        self.around[index < 0] = 0

    def missed(self, covariance: Covariance) -> np.ndarray:
        """What kriging misses of each field, as (cases, fields)."""
        weights = covariance.weights(self.gauges, self.near)
        return self.own - (weights[:, None] @ self.around)[:, 0]


@dataclass(frozen=True)
class Tuning:
    """`choice` places the covariance among the candidates. `error` is the variance left out."""

    choice: tuple[int, ...]
    covariance: Covariance
    reach: float
    slopes: np.ndarray
    error: float
    loss: float

    @property
    def noise(self) -> float:
        """The variance of a gauge's own errors: its share of what kriging misses."""
        nugget = _NUGGETS[self.choice[1]]
        return self.error * nugget / (nugget + _MISSED)

    @property
    def numbers(self) -> np.ndarray:
        """All that kriging needs of a tuning with one nugget for every gauge."""
        own = self.covariance
        shape = own.length, own.smooth, own.broad, own.far, own.noise[0]
        return np.array([*shape, self.reach, *self.slopes])

    @classmethod
    def of(cls, numbers: np.ndarray, gauges: int) -> "Tuning":
        length, smooth, broad, far, nugget, reach, *slopes = numbers
        covariance = Covariance(length, int(smooth), broad, far, np.full(gauges, nugget))
        return cls((), covariance, reach, np.array(slopes), np.nan, np.nan)


class _Tuner:
    """Finds the covariance, reach and slopes under which gauges best predict each other.

    The loss is a log likelihood worth `evidence` independent cases, with priors that decide where
    gauges are few. They centre on `like`, the tuning of a related field, if there is one.
    """

    def __init__(
        self,
        cases: _Cases,
        group: np.ndarray,
        evidence: float,
        extra_nugget: np.ndarray | float,
        like: Tuning | None,
    ) -> None:
        self.cases, self.group, self.evidence = cases, group, evidence
        self.extra_nugget = extra_nugget
        self.like, self.size = like, np.bincount(group).clip(1)
        self.expected = np.zeros(cases.own.shape[1] - 1)
        self.prior = np.full(len(self.expected), _SLOPE_SPREAD**-2)
        self.expected[:1] = _USUAL_SLOPE
        if like:
            self.expected[0], self.prior[0] = like.slopes[0], _RELATED_SLOPE_SPREAD**-2
        self.expected *= max(1 - 2 / len(cases.gauges), 0)  # two gauges cannot overrule a product
        # A small network cannot show that its residuals hold far beyond it.
        extent = float(np.linalg.norm(np.ptp(cases.gauges.positions, axis=0)))
        self.longest = min(max(3 * extent, _USUAL_KM), _LONGEST_KM)

    def best(self) -> Tuning:
        """Step through (length, nugget, smooth, broad) for as long as the loss falls."""
        best, before = self._trial(self.like.choice if self.like else (2, 2, 0, 1)), None
        tried, sizes = {best.choice}, (len(_LENGTHS), len(_NUGGETS), 2, len(_BROAD))
        while best is not before:
            before = best
            for move in _MOVES:
                choice = tuple(at + by for at, by in zip(best.choice, move, strict=True))
                is_allowed = all(0 <= at < size for at, size in zip(choice, sizes, strict=True))
                if is_allowed and choice not in tried:
                    tried.add(choice)
                    best = min(best, self._trial(choice), key=operator.attrgetter("loss"))
        return best

    def _trial(self, choice: tuple[int, ...]) -> Tuning:
        gauges, (_, nugget_index, smooth, broad_index) = self.cases.gauges, choice
        length = min(_LENGTHS[choice[0]] * gauges.spacing, self.longest / (1 + 2 * smooth))
        lag = gauges.spacing / length
        nugget = _NUGGETS[nugget_index] * (1 - (1 + smooth * lag) * np.exp(-lag))
        noise = np.full(len(gauges), max(nugget, 1e-7)) + self.extra_nugget
        covariance = Covariance(length, smooth, _BROAD[broad_index], self.longest, noise)
        prior = np.log(length / _USUAL_KM) ** 2 / 2 + (nugget_index - 1.5) ** 2 / 2
        prior += smooth + (broad_index - 1) ** 2
        if self.like:
            prior += 2 * np.sum(np.subtract(choice, self.like.choice) ** 2)
        missed, options = self.cases.missed(covariance), []
        reaches = _REACHES if len(self.prior) else _REACHES[:1]  # only a drift has a reach
        for reach in np.multiply(reaches, gauges.spacing):
            slopes, error, loss = self._regress(missed, _nearness(self.cases.near, reach))
            options.append(Tuning(choice, covariance, reach, slopes, error, loss + prior))
        return min(options, key=operator.attrgetter("loss"))

    def _regress(self, missed: np.ndarray, nearness: np.ndarray) -> tuple[np.ndarray, float, float]:
        """Ridge regression in which each group of cases counts alike, however large its errors."""
        drifts = missed[:, 1:] * nearness[:, None]
        target, slopes = missed[:, 0] - drifts @ self.expected, np.zeros_like(self.expected)
        floor = 1e-8 * np.mean(missed**2) + 1e-30

        def variances() -> np.ndarray:
            return np.bincount(self.group, (target - drifts @ slopes) ** 2) / self.size + floor

        for _ in range((4 if self.like else 2) if len(slopes) else 0):
            weighted = drifts.T * (self.evidence / len(target) / variances()[self.group])
            slopes = np.linalg.solve(weighted @ drifts + np.diag(self.prior), weighted @ target)
        left = variances()
        misfit = self.evidence * (np.log(left) @ self.size) / self.size.sum()
        return self.expected + slopes, float(left[0]), float(misfit + self.prior @ slopes**2)


def _tuned(
    known: _GaugeFields, independent: float, extra_nugget: np.ndarray | float, like: Tuning | None
) -> Tuning:
    pairs, size = np.flatnonzero(known.reported.T), len(known.gauges)
    evidence = min(len(pairs) / 2, independent * size, _CASES) if size > 2 else 0.0
    trials = len(pairs) * len(_HIDDEN)
    drawn = np.random.default_rng(0).choice(trials, min(trials, _CASES), replace=False)
    pair, group = np.divmod(drawn, len(_HIDDEN))
    cases = _Cases(known, pairs[pair], np.minimum(_HIDDEN, size // 4)[group])
    return _Tuner(cases, group, evidence, extra_nugget, like).best()


class Field:
    """A residual known at gauges as (gauges, rows), with gaps, ready to be estimated anywhere.

    `drifts` broadcast against it, and are scaled so that a slope of 0.5 would be no surprise. Only
    the rows `fitted` tune the kriging; they hold `independent` rows' worth of information.
    `extra_nugget` is for each gauge. With a `tuning`, none is sought.
    """

    def __init__(
        self,
        gauges: GaugeFinder,
        residual: np.ndarray,
        drifts: Sequence[np.ndarray] = (),
        *,
        fitted: np.ndarray | slice = slice(None),
        independent: float = np.inf,
        extra_nugget: np.ndarray | float = 0.0,
        like: Tuning | None = None,
        tuning: Tuning | None = None,
    ) -> None:
        self.gauges, self.drifts = gauges, [np.nan_to_num(d).astype(np.float32) for d in drifts]
        fields = np.stack(np.broadcast_arrays(residual, *self.drifts), axis=-1, dtype=np.float64)
        ranked = gauges.nearest(gauges.positions, _SEARCHED).index
        self.tuning = tuning or _tuned(
            _GaugeFields(gauges, ranked, fields[:, fitted]), independent, extra_nugget, like
        )
        self.residual = self._filled(_GaugeFields(gauges, ranked, fields))

    def _filled(self, known: _GaugeFields) -> np.ndarray:
        """Kriging from all gauges, with their gaps kriged first, is kriging from those that report.

        So a cell needs one set of weights for the whole record.
        """
        filled = known.fields[..., 0].astype(np.float32, order="C")
        gaps = np.flatnonzero(np.isnan(filled))
        for start in range(0, len(gaps), _CASES_AT_ONCE):
            pairs = gaps[start : start + _CASES_AT_ONCE]
            cases = _Cases(known, pairs, 0)
            missed = cases.missed(self.tuning.covariance)
            detail = missed[:, 1:] @ self.tuning.slopes * _nearness(cases.near, self.tuning.reach)
            filled.flat[pairs] = detail - missed[:, 0]
        return filled

    def weights(self, near: NearGauges) -> np.ndarray:
        return self.tuning.covariance.weights(self.gauges, near)

    def estimate(
        self, near: NearGauges, weights: np.ndarray, drifts: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        """Float32 tiles of the residual, at places whose own `drifts` are given as tiles."""
        estimate, nearness = near.sums(weights, self.residual), _nearness(near, self.tuning.reach)
        for slope, at_gauges, own in zip(self.tuning.slopes, self.drifts, drifts, strict=True):
            detail = near.sums(weights, at_gauges)
            np.subtract(own, detail, out=detail, casting="same_kind")
            detail *= by_lane(slope * nearness).astype(np.float32)
            if detail.shape[1] == 1:  # a place without an elevation does without that drift
                detail = np.nan_to_num(detail)
            estimate += detail
        return estimate
