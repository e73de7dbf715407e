"""A table that does not say what it holds is one of rain, unless its values contradict that."""

import numpy as np

from gridrought.errors import InputError, advice
from gridrought.io.tables.arrays import Readings

_STATIONS, _ROWS = 25, 4000  # are enough to judge by
_MOST_CODES = 3  # distinct negative values
_FEWEST_DAYS, _FEWEST_PAIRS = 90, 12
# Each limit lies beyond every real record of rain that was tried, from the Arctic to the monsoon.
_LEAST_DRY_SHARE = 0.1
_LEAST_CHANGE = 0.25  # from a month to the same month of the next year, as a share of their mean
_MOST_AUTOCORRELATION = 0.65  # the correlation of one step with the next


def _autocorrelation(values: np.ndarray) -> float:
    """The usual correlation of a step with the next, less what chance could add to it."""
    found = []
    for series in values.T:
        pairs = np.array([series[:-1], series[1:]])
        pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
        if pairs.shape[1] >= _FEWEST_PAIRS and np.ptp(pairs, axis=1).all():
            found.append(np.corrcoef(pairs)[0, 1] - 1 / np.sqrt(pairs.shape[1]))
    return float(np.median(found)) if found else 0.0


def _of_days(values: np.ndarray, days: float) -> str | None:
    known = np.count_nonzero(~np.isnan(values))
    if len(values) * days < _FEWEST_DAYS or 2 * known < values.size:  # as in a list of wet days
        return None
    means = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    if np.count_nonzero(values <= means / 10) < _LEAST_DRY_SHARE * known:
        return "it is hardly ever dry"
    is_smooth = days > 0.9 and _autocorrelation(values) > _MOST_AUTOCORRELATION
    return "each day is much like the day before" if is_smooth else None


def _of_seasons(values: np.ndarray, days: float) -> str | None:
    year = 12 if days > 27 else 36 if days > 9 else round(365 / days)
    before, after = values[:-year], values[year:]
    differ = abs(after - before) > 0
    change = 2 * abs(after - before)[differ] / (after + before)[differ]
    if len(change) < _FEWEST_PAIRS:
        return None
    if np.median(change) < _LEAST_CHANGE - 0.5 / np.sqrt(len(change)):
        return "each year is much like the year before"
    is_slow = _autocorrelation(np.sqrt(after) - np.sqrt(before)) > _MOST_AUTOCORRELATION
    return "its departures from the season last for months" if is_slow else None


def refuse_unlike_rain(readings: Readings, days: float) -> None:
    """Ask what a table holds, if rain does not behave so. Its rows are `days` apart."""
    negative = np.unique(readings.values[readings.values < 0])
    values = readings.values[:_ROWS, :: len(readings.stations) // _STATIONS + 1]
    values = np.where(values >= 0, values, np.nan)
    if len(negative) > _MOST_CODES:
        reason: str | None = f"it goes down to {negative[0]:g}"
    elif days < 1.5:
        reason = _of_days(values, days)
    else:
        reason = _of_seasons(values, days) if days < 32 else None
    if reason:
        raise InputError(
            f"{readings.source} does not say what it holds, and it is not like rain: {reason}. "
            f"Name its variable in the form {advice(variables={'NAME': '*'})}, with pr for rain, "
            "or each variable with its column in place of *."
        )
