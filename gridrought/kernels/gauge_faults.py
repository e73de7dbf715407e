"""The verdict on each reading, given what its reference series lead one to expect.

Arrays are (gauges, steps), padded as in `reference_series`. Amounts are square roots.
"""

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.reference_series import CYCLE, mean_miss, seasonal_means
from gridrought.kernels.status import Quality

_KEPT, _CONFIRMED = Quality.KEPT.value, Quality.CONFIRMED.value
_FALSE_ZERO, _CONTRADICTED = Quality.FALSE_ZERO.value, Quality.CONTRADICTED.value
_SLIPPED = Quality.SLIPPED_DECIMAL.value
# The limits are in standard deviations of a gauge about what is expected.
DOUBTED, _GROSS = 4.0, 8.0
_ZERO = 2.7
_LOG_ODDS = 4.0  # for "a tenth of the truth" against "true"
_TEN = 10**0.5


@kernel
def _by_season(values: np.ndarray, prior: float) -> np.ndarray:
    """`seasonal_means` at each step."""
    means, season = np.empty(len(values)), np.empty((3, CYCLE))
    seasonal_means(values, values, prior, season)
    for first in range(0, len(values), CYCLE):
        for t in range(CYCLE):
            means[first + t] = season[0, t]
    return means


@kernel
def scatter_of(trusted: np.ndarray, expected: np.ndarray, is_amount: bool) -> np.ndarray:
    """The standard deviation of a right reading about what is expected."""
    scatter, steps = np.empty(trusted.shape), trusted.shape[1]
    misses, zeros = np.empty(steps), np.zeros(steps)
    for gauge in range(len(trusted)):
        own, estimate = trusted[gauge], expected[gauge]
        for t in range(steps):
            # That all are dry says nothing of how well they agree when it rains.
            is_dry = is_amount & (own[t] == 0) & (estimate[t] == 0)
            misses[t] = np.nan if is_dry else abs(own[t] - estimate[t])
        most = 4 * mean_miss(misses, zeros)
        for t in range(steps):
            misses[t] = most if misses[t] > most else misses[t]
        usual, least = _by_season(misses, 5.0), 0.1 * mean_miss(own, _by_season(own, 0.1))
        for t in range(steps):
            scatter[gauge, t] = least if 1.25 * usual[t] < least else 1.25 * usual[t]
    return scatter


@inline
def _fault_of_amount(own: float, expected: float, scatter: float, mean: float) -> int:
    """Each needs a reading that is out by a large factor, as well as by many deviations."""
    off = (own - expected) / scatter
    if_tenfold, if_a_tenth = (own / _TEN - expected) / scatter, (own * _TEN - expected) / scatter
    is_high, is_low = own**2 > 4 * expected**2, 3 * own**2 < expected**2
    is_tenfold = is_high & (off > DOUBTED) & (abs(if_tenfold) < 3)
    is_wet = own * _TEN > 0.9 * mean  # a small total is too often truly a tenth of others
    is_a_tenth = is_low & (off**2 - if_a_tenth**2 / 1.5 > 2 * _LOG_ODDS) & is_wet
    if is_tenfold | is_a_tenth:
        return _SLIPPED
    return _CONTRADICTED if (is_high | is_low) & (abs(off) > _GROSS) else _KEPT


@inline
def _fault_of_state(own: float, expected: float, scatter: float) -> int:
    if not abs(own - expected) > 1.5 * _GROSS * scatter:  # valleys have weather of their own
        return _KEPT
    if own == 0:
        return _FALSE_ZERO
    slipped = min(abs(own * 10 - expected), abs(own / 10 - expected))
    return _SLIPPED if slipped < 3 * scatter else _CONTRADICTED


@inline
def _is_too_wet_for_zero(expected: float, scatter: float, around: float) -> bool:
    """Mostly by the scatter of the gauges `around`: one with many false zeros has a wide one."""
    return expected > _ZERO * (scatter if np.isnan(around) else scatter**0.3 * around**0.7)


@kernel
def judge(
    own: np.ndarray,
    trusted: np.ndarray,
    expected: np.ndarray,
    is_backed: np.ndarray,
    scatter: np.ndarray,
    around: np.ndarray,
    is_amount: bool,
) -> np.ndarray:
    """A fault, CONFIRMED if the reference series agree, or KEPT. `around` is one per gauge."""
    verdicts, zeros = np.empty(own.shape, np.int8), np.zeros(own.shape[1])
    for gauge in range(len(own)):
        normal, mean = _by_season(trusted[gauge], 0.1), mean_miss(own[gauge], zeros)
        for t in range(own.shape[1]):
            value, estimate, spread = own[gauge, t], expected[gauge, t], scatter[gauge, t]
            if not is_amount:
                fault = _fault_of_state(value, estimate, spread)
            elif value == 0 and _is_too_wet_for_zero(estimate, spread, around[gauge]):
                fault = _FALSE_ZERO
            else:
                fault = _fault_of_amount(value, estimate, spread, mean)
            is_shared = (fault == _KEPT) & (abs(value - estimate) < abs(value - normal[t]) / 2)
            verdicts[gauge, t] = _CONFIRMED if is_backed[gauge, t] | is_shared else fault
    return verdicts
