"""Hosking's (1994) four-parameter kappa distribution, the parent of simulated regions."""

import math
from typing import Any

import numpy as np

_NEAR_ZERO = 1e-4  # a shape of 0 is a limit; this close, rounding and the gap to it both vanish
_SMALLEST_MOMENT = 1e-9  # below this, location and scale cancel each other's digits
_OUT_OF_REACH = 0.2  # the lowest part of the possible kurtoses, where that happens
_STEP = 1e-4


def logistic_kurtosis(t3: Any) -> Any:
    """The generalized logistic's L-kurtosis, which bounds the kappa's from above."""
    return (1 + 5 * t3**2) / 6


def _off_zero(shape: float) -> float:
    return math.copysign(max(abs(shape), _NEAR_ZERO), shape)


def _moments(k: float, h: float) -> list[float]:
    """g1 to g4 of Hosking and Wallis (1997, A.10). NaN where the L-moments do not exist."""
    if k <= -1 or (k * h <= -1 and h < 0) or h < -1:
        return [math.nan] * 4
    common = math.lgamma(1 + k) - (1 + k) * math.log(abs(h))
    starts = [r / h if h > 0 else -k - r / h for r in (1, 2, 3, 4)]
    logs = [common + math.lgamma(start) - math.lgamma(start + 1 + k) for start in starts]
    if abs(logs[0]) > -math.log(_SMALLEST_MOMENT):
        return [math.nan] * 4
    return [r * math.exp(value) for r, value in enumerate(logs, 1)]


def _ratios(k: float, h: float) -> tuple[float, float]:
    g1, g2, g3, g4 = _moments(_off_zero(k), _off_zero(h))
    spread = (g1 - g2) or math.nan
    return (3 * g2 - g1 - 2 * g3) / spread, (g1 - 6 * g2 + 10 * g3 - 5 * g4) / spread


def _solve(t3: float, t4: float) -> tuple[float, float]:
    """Damped Newton steps from the generalized Pareto."""

    def residuals(k: float, h: float) -> tuple[float, float]:
        skewness, kurtosis = _ratios(k, h)
        return skewness - t3, kurtosis - t4

    k, h = _off_zero(min((1 - 3 * t3) / (1 + t3), 20)), 1.0
    a, b = residuals(k, h)
    for _ in range(60):
        if math.hypot(a, b) < 1e-10:
            break
        # Differences are taken away from 0, where the shapes are held.
        dk, dh = math.copysign(_STEP, k), math.copysign(_STEP, h)
        (a_k, b_k), (a_h, b_h) = residuals(k + dk, h), residuals(k, h + dh)
        determinant = ((a_k - a) * (b_h - b) - (a_h - a) * (b_k - b)) or math.nan
        move_k = dk * (b * a_h - a * b_h) / determinant
        move_h = dh * (a * b_k - b * a_k) / determinant
        if not math.isfinite(move_k + move_h):
            break
        for part in (0.5**halvings for halvings in range(20)):
            trial = _off_zero(k + part * move_k), _off_zero(max(h + part * move_h, -1 + 2 * _STEP))
            found = residuals(*trial)
            if math.hypot(*found) < math.hypot(a, b):
                (k, h), (a, b) = trial, found
                break
        else:
            break
    return k, h


def fit_kappa(l1: float, l2: float, t3: float, t4: float) -> np.ndarray:
    """xi, alpha, k and h. From the logistic's kurtosis up, that distribution, which has h = -1."""
    lowest, highest = (5 * t3**2 - 1) / 4, logistic_kurtosis(t3)
    reachable = max(t4, lowest + _OUT_OF_REACH * (highest - lowest))
    k, h = (-t3, -1.0) if t4 >= highest else _solve(t3, reachable)
    k, h = _off_zero(k), _off_zero(h)
    g1, g2, *_ = _moments(k, h)
    alpha = l2 * k / (g1 - g2)
    return np.array([l1 - alpha * (1 - g1) / k, alpha, k, h])


def kappa_kurtosis(parameters: np.ndarray) -> float:
    """The L-kurtosis that a fit reached."""
    return _ratios(*parameters[2:])[1]
