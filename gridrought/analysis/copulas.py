"""Copulas of the duration and severity of events, on arrays (cells, ...) of probabilities.

Each formula keeps its digits at the very strong dependence that droughts have.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from gridrought.kernels import pairs
from gridrought.records.arrays import missing_with

Formula: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
TAU_RANGE = 0.01, 0.98
# A long drought is bound to be severe, so upper tail dependence is favoured.
_UPPER_TAIL_PRIOR = 0.5  # in log likelihood
# Logs of the factors on 1 - tau that are tried, and how far from 0 they are expected to lie.
_TAU_STEPS, _TAU_STEP_SD = (0, 0.25, 0.5, 0.75), 0.3
# No family is the true one, so more events than these make the choice among them no surer.
_MOST_EVENTS = 60


def _gumbel_exponent(u: np.ndarray, v: np.ndarray, theta: np.ndarray) -> np.ndarray:
    large, small = -np.log(np.minimum(u, v)), -np.log(np.maximum(u, v))
    return large * (1 + (small / large) ** theta) ** (1 / theta)


def _gumbel(u: np.ndarray, v: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return np.exp(-_gumbel_exponent(u, v, theta))


def _gumbel_given(u: np.ndarray, v: np.ndarray, theta: np.ndarray) -> np.ndarray:
    exponent = _gumbel_exponent(u, v, theta)
    return np.exp(-exponent) / v * (-np.log(v) / exponent) ** (theta - 1)


def _clayton(u: np.ndarray, v: np.ndarray, theta: np.ndarray) -> np.ndarray:
    low, high = np.minimum(u, v), np.maximum(u, v)
    return low * (1 + (low / high) ** theta - low**theta) ** (-1 / theta)


def _clayton_given(u: np.ndarray, v: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return (_clayton(u, v, theta) / v) ** (theta + 1)


def _survival_clayton(u: np.ndarray, v: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return u + v - 1 + _clayton(1 - u, 1 - v, theta)


def _survival_clayton_given(u: np.ndarray, v: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return 1 - _clayton_given(1 - u, 1 - v, theta)


def _frank(u: np.ndarray, v: np.ndarray, theta: np.ndarray) -> np.ndarray:
    low, high = np.minimum(u, v), np.maximum(u, v)
    inner = -np.expm1(-theta * high) - np.exp(theta * (low - high)) * np.expm1(theta * (high - 1))
    return low - np.log(inner / -np.expm1(-theta)) / theta


def _frank_given(u: np.ndarray, v: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return np.exp(theta * (_frank(u, v, theta) - v)) * np.expm1(-theta * u) / np.expm1(-theta)


def _gumbel_theta(tau: np.ndarray) -> np.ndarray:
    return 1 / (1 - tau)


def _clayton_theta(tau: np.ndarray) -> np.ndarray:
    return 2 * tau / (1 - tau)


@functools.cache
def _frank_table() -> tuple[np.ndarray, np.ndarray]:
    from scipy.special import spence

    theta = np.geomspace(0.05, 400, 8000)
    rest = -np.expm1(-theta)
    debye = (np.pi**2 / 6 + theta * np.log(rest) - spence(rest)) / theta
    return 1 - 4 / theta * (1 - debye), theta


def _frank_theta(tau: np.ndarray) -> np.ndarray:
    return np.interp(tau, *_frank_table())


@dataclass(frozen=True)
class Copula:
    """C(u, v); the chance of at most u `given` v; and the parameter that has a Kendall's tau.

    `has_upper_tail` is whether the largest values of the two stay dependent.
    """

    joint: Formula
    given: Formula
    theta: Callable[[np.ndarray], np.ndarray]
    has_upper_tail: bool


# Stored results number these from 0, so add new ones at the end.
COPULAS = {
    "gumbel": Copula(_gumbel, _gumbel_given, _gumbel_theta, True),
    "clayton": Copula(_clayton, _clayton_given, _clayton_theta, False),
    "frank": Copula(_frank, _frank_given, _frank_theta, False),
    "survival_clayton": Copula(_survival_clayton, _survival_clayton_given, _clayton_theta, True),
}


@dataclass(frozen=True)
class CopulaFit:
    """Each cell's copula, by its place in `COPULAS`, and that copula's Kendall's `tau`.

    `sample_tau` is that of the cell's `n` events. If the family was chosen, `family_taus` has the
    best tau of each family, and `odds` how likely that family is.
    """

    family: np.ndarray
    tau: np.ndarray
    sample_tau: np.ndarray
    n: np.ndarray
    family_taus: np.ndarray | None = None
    odds: np.ndarray | None = None

    @classmethod
    def fit(cls, duration: np.ndarray, severity: np.ndarray, name: str) -> "CopulaFit":
        """The copula called `name`, with the events' own tau. Or the "best" for the rare events.

        That is the family and tau under which the durations of the most severe quarter are
        likeliest. Being whole steps, each has the chance of its range of ranks.
        """
        tau, ranks = np.empty(len(duration)), np.empty((3, *duration.shape))
        pairs.concordance(duration, severity, tau, ranks)
        n = np.count_nonzero(~np.isnan(duration), axis=1)
        if name != "best":
            return cls(missing_with(list(COPULAS).index(name), tau), tau, tau, n)
        cells, events = np.nonzero(ranks[2] >= (n - np.maximum(n / 4, 10))[:, None])
        low, high, v = ((ranks[:, cells, events] + 0.5) / (n[cells] + 1)).astype(np.float32)
        ends = np.stack([low, high])
        taus = (1 - np.outer(np.exp(_TAU_STEPS), 1 - tau)).clip(*TAU_RANGE)
        scores = np.empty((len(COPULAS), *taus.shape))
        for family, copula in enumerate(COPULAS.values()):
            for place, step in enumerate(_TAU_STEPS):
                theta = copula.theta(taus[place]).astype(np.float32)[cells]
                below, within = copula.given(ends, v, theta)
                likelihood = np.bincount(cells, np.log((within - below).clip(1e-5)), len(n))
                prior = _UPPER_TAIL_PRIOR * copula.has_upper_tail - (step / _TAU_STEP_SD) ** 2 / 2
                scores[family, place] = prior + likelihood
        family_taus = np.take_along_axis(taus, scores.argmax(axis=1), axis=0)
        family_scores = scores.max(axis=1)
        best, tempering = family_scores.argmax(axis=0), np.minimum(_MOST_EVENTS / n.clip(1), 1)
        odds = np.exp((family_scores - family_scores.max(axis=0)) * tempering)
        best_tau = family_taus[best, np.arange(len(n))]
        return cls(missing_with(best, tau), best_tau, tau, n, family_taus, odds / sum(odds))

    def others(self) -> Iterator[tuple[np.ndarray, "CopulaFit"]]:
        """Each family that might have been chosen: its probability as (cells, 1), and its fit."""
        if self.family_taus is not None and self.odds is not None:
            for place, (odds, tau) in enumerate(zip(self.odds, self.family_taus, strict=True)):
                yield odds[:, None], replace(self, family=missing_with(place, self.tau), tau=tau)

    @property
    def theta(self) -> np.ndarray:
        thetas = [copula.theta(self.tau.clip(*TAU_RANGE)) for copula in COPULAS.values()]
        return np.select([self.family == place for place in range(len(thetas))], thetas, np.nan)

    def both(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The chance that an event reaches both levels, of which `a` and `b` reach each."""
        found, theta = np.full(a.shape, np.nan), self.theta[:, None]
        for place, copula in enumerate(COPULAS.values()):
            own = self.family == place
            u, v = (np.clip(1 - chance[own], 1e-12, 1 - 1e-12) for chance in (a, b))
            found[own] = 1 - u - v + copula.joint(u, v, theta[own])
        return np.clip(found, a * b, np.minimum(a, b))  # which rounding would pass, far out
