"""Whether the values of a cell can be the quantity that they are given as, in the stated units.

Each cell is judged alone, so that no verdict depends on the chunks. A cell that cannot be is left
missing. If most cells cannot be, the fault is the variable's, and that is an error.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridrought.errors import UnitsError, advice
from gridrought.kernels.plausibility import yearly_changes
from gridrought.kernels.simd import LANES
from gridrought.kernels.tiles import from_series
from gridrought.records.cell_methods import amount_of_rate
from gridrought.records.units import Conversion
from gridrought.records.variables import FOR_ANY_VARIABLE, Variable

_MIN_EVIDENCE = 4  # values of one cell
_MIN_YEARS = 9  # of every calendar month
_MIN_BLOCK_CELLS = 100  # for one block of a cluster to speak for the variable
_TOO_LITTLE = 0.5  # mm in the wettest month of ten years; the Antarctic plateau has several
_ANOMALY_SHARE = 0.2  # of values below zero; anomalies have about half
WET_RATE = 20.0  # mm a day on average: a few hills have more, and no region
_DRY_MONTH = 5.0  # mm on average: 150 if it is really a day's
# In mm, the `storm_size` of real months is from 4 in the Arctic to 85 in the monsoon. Sums that are
# taken for rates have 30 times as much, and means that are taken for sums a thirtieth.
LARGEST_STORM, _SMALLEST_STORM = 100.0, 2.0
_MIN_PAIRS = 24  # of months a year apart
_WARM = 12.0  # degC: no monthly anomaly reaches it in most cells

# What a cell may show. The first four make it unbelievable.
_TOO_HIGH, _TOO_LOW, _ANOMALIES, _TINY, _SUMMED, _AVERAGED, _NO_SEASONS = range(7)
# A batch's numbers are its cells, those that show each of the seven, and for the first four the sum
# of the cells' mean offending values.
_CELLS_AT, _VALUES_AT = 1, 8
NOTHING_FOUND = (0,) * (7 + 4)
_SUSPICIONS = {
    _TOO_HIGH: "Is it already converted, or summed?",
    _TOO_LOW: "Is it already converted, or is the sign reversed?",
    _ANOMALIES: "Are these anomalies? This needs the amounts themselves. " + FOR_ANY_VARIABLE,
    _TINY: "Is it in metres, or a rate per second or per day?",
}


@dataclass(frozen=True)
class UnitsCheck:
    """What the cells of one variable are judged for, and what is said of the outcome.

    A step lasts about `days`. `needs_scale` is whether the result would change with a factor or an
    offset; `is_daily_rate` whether a total is stated per day, or less, for a longer step.
    `may_be_resampled` is whether its steps may be sums or means of days that kept their units.
    """

    variable: Variable
    stated: str
    days: float
    needs_scale: bool
    is_daily_rate: bool
    may_be_resampled: bool

    @property
    def may_be_summed(self) -> bool:
        """Whether rates are judged for being sums. That alters even an index such as SPI."""
        return self.is_daily_rate and (self.needs_scale or self.may_be_resampled)

    def passes_at_once(self, largest: np.ndarray) -> bool:
        """Whether cells with these largest values, and none out of range, need no closer look."""
        if self.variable.is_total:
            least = 2 * WET_RATE if self.needs_scale and self.may_be_resampled else _TOO_LITTLE
        else:
            least = _WARM if self.needs_scale else -np.inf
        return not self.may_be_summed and largest.min(initial=least) >= least

    def __call__(self, sums: np.ndarray, is_whole: bool) -> str | None:
        cells, found, values = sums[0], sums[_CELLS_AT:_VALUES_AT], sums[_VALUES_AT:]
        most = cells / 2 if is_whole else max(cells / 2, _MIN_BLOCK_CELLS)
        marked = f"{self.variable.long_name} is marked {self.stated!r}"
        odd, kind = found[:4].sum(), int(found[:4].argmax())
        usual = f"{values[kind] / max(found[kind], 1):.4g} {self.variable.units}"
        if odd > most:
            raise UnitsError(
                f"{marked}, but that gives most cells values such as {usual}, which is not "
                f"believable. {_SUSPICIONS[kind]} Correct the values or attrs['units'], or read "
                "the file with gd.open_product."
            )
        told = []
        if found[_SUMMED] + found[_TOO_HIGH] > most:
            told.append(
                f"{marked}, which makes over {WET_RATE * 365:,.0f} mm a year in most cells, or "
                "months that vary more than any climate's. If the values are sums over each step, "
                "as resample().sum() leaves them, set attrs['units'] = 'mm'. If they are true "
                "rates, multiply them by the days first."
            )
            if self.needs_scale:
                raise UnitsError(*told)
            told.append("They were taken as rates, which gives long steps more weight.")
        if found[_NO_SEASONS] > most:
            raise UnitsError(
                f"{marked}, and is near zero in every season, as anomalies are. This needs the "
                "temperatures themselves. If these are, give them in K."
            )
        if found[_AVERAGED] > most:
            raise UnitsError(
                f"{marked}, which is not believable: most cells would be as dry as a desert, but "
                "far more steady. If the values are means of days, as resample().mean() leaves "
                "them, set attrs['units'] = 'mm/day'; if inches or metres, those units. If they "
                "are the true totals of months, set attrs['units'] = 'mm/month'."
            )
        if odd:
            told.append(
                f"{marked}, but {odd:,.0f} of {cells:,.0f} cells then have values such as {usual}, "
                "which is not believable. They are left missing, with the status "
                f"unbelievable_values. {_SUSPICIONS[kind]}"
            )
        return " ".join(told) or None


def _series(tiles: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The values of a mask of cells, one cell in each row."""
    return tiles.transpose(0, 2, 1)[cells]


def _means(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    return np.where(used, values, 0).sum(axis=1) / np.maximum(used.sum(axis=1), 1)


def _mean_and_storm_size(months: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each cell in tiles."""
    mean, squares, pairs = found = np.empty((3, len(months), LANES))
    yearly_changes(months, found)
    return mean, squares / np.where((pairs >= _MIN_PAIRS) & (mean > 0), 2 * mean, np.nan)


def storm_size(months: np.ndarray) -> np.ndarray:
    """The variance of each row's months about the season, over their mean. NaN if it is short.

    If rain came in falls of one size at random times, this would be that size. So it differs little
    between climates, and by 30 times between a month's total and its mean day.
    """
    filled = np.pad(months.astype(np.float64), [(0, -len(months) % LANES), (0, 0)])
    return _mean_and_storm_size(from_series(filled))[1].ravel()[: len(months)]


def doubt_of_monthly_rates(
    months: np.ndarray, what: str, name: str, units: str, rate: Conversion
) -> str | None:
    """A reader's question about rates that vary as sums do. Too wet for rates is an error.

    Each row of `months` has the totals, in mm, that the stated `units` give one place.
    """
    months = months[np.isfinite(months).sum(axis=1) >= 10]
    if not len(months):
        return None
    daily = float(np.median(np.nanmean(months, axis=1))) * 12 / 365
    # Rates per second that were summed are still small numbers; those turned into mm are not.
    is_rate_summed = daily / rate.factor < 1 or rate.factor < 2000
    totals = amount_of_rate(rate) if is_rate_summed else "mm"
    marked = f"{what} is marked {units!r}, which makes {daily * 365:,.0f} mm a year in most cells"
    question = (
        f"If the values are the totals of months, pass {advice(units={name: totals})}; if the "
        f"units are true, {advice(units={name: units})}."
    )
    if daily > WET_RATE:
        raise UnitsError(f"{marked}. {question}")
    if name == "pr" and np.mean(storm_size(months) > LARGEST_STORM) > 0.5:
        return f"{marked}, with months that vary more than any climate's. {question}"
    return None


def _out_of_range(variable: Variable, values: np.ndarray) -> dict[int, np.ndarray]:
    """For each verdict, the values that bear it out in each cell."""
    low, high = variable.typical
    below, above, known = values < low, values > high, np.isfinite(values).sum(axis=1)

    def holds(outside: np.ndarray, share: float) -> np.ndarray:
        number = outside.sum(axis=1)
        return outside & ((number >= _MIN_EVIDENCE) & (number > share * known))[:, None]

    # One negative number over and over is somebody's code.
    lowest, highest = (f.reduce(np.where(below, values, np.nan), 1) for f in (np.fmin, np.fmax))
    varied = below & (highest - lowest > 0.2 * abs(highest))[:, None]
    has_both_signs = ((values > 0).sum(axis=1) > _ANOMALY_SHARE * known)[:, None]
    anomalies = holds(varied & has_both_signs & variable.is_amount, _ANOMALY_SHARE)
    too_low = holds(varied if variable.is_amount else below, 0.5)
    return {_ANOMALIES: anomalies, _TOO_HIGH: holds(above, 0.5), _TOO_LOW: too_low}


def _tiny(variable: Variable, values: np.ndarray) -> np.ndarray:
    """Deserts are dry by fits and starts; a tiny, steady, varying total is in other units."""
    known = (values >= variable.valid[0]) & (values < _TOO_LITTLE)
    values, number = np.where(known, values, np.nan), known.sum(axis=1)
    # A record of the dry season alone may well be tiny.
    years = np.min([known[:, month::12].sum(axis=1) for month in range(12)], axis=0)
    usual, wet = np.nanmedian(values, axis=1), (values > 0).sum(axis=1)
    steady = (wet > 0.9 * number) & (usual > 1e-6) & (usual > np.nanmax(values, axis=1) / 8)
    repeats = np.isclose(values[:, 12:], values[:, :-12], 1e-6, 0).sum(axis=1)
    return known & (steady & (years >= _MIN_YEARS) & (repeats < 0.1 * number))[:, None]


def _scale_suspects(
    check: UnitsCheck, converted: Callable[[], np.ndarray], largest: np.ndarray
) -> dict[int, int]:
    """How many cells look like a mistake that no single cell can prove."""
    variable, is_monthly = check.variable, 28 < check.days < 32
    has_storms = variable.name == "pr" and is_monthly and check.may_be_resampled
    if check.is_daily_rate:
        cells = largest > (2 * LARGEST_STORM if has_storms else WET_RATE * check.days)
        mean, sizes = _mean_and_storm_size(converted())
        is_summed = (mean > WET_RATE * check.days) | has_storms & (sizes > LARGEST_STORM)
        return {_SUMMED: is_summed[cells].sum()}
    if variable.is_total and is_monthly and check.may_be_resampled:
        values = _series(converted(), (largest > 0) & (largest < 2 * WET_RATE))
        known = np.isfinite(values).sum(axis=1)
        is_steady = ((values > 0.05).sum(axis=1) > 0.85 * known) & (known >= 12 * _MIN_YEARS)
        is_steady &= _means(values, np.isfinite(values)) < _DRY_MONTH
        sizes = storm_size(values)  # a climatology that is repeated has none
        is_even = has_storms & (sizes > 0) & (sizes < _SMALLEST_STORM)
        return {_AVERAGED: (is_steady | is_even).sum()}
    if variable.units == "degC" and is_monthly and check.stated.lower() not in ("k", "kelvin"):
        values = _series(converted(), abs(largest) < _WARM)
        if not len(values):
            return {}
        known = np.isfinite(values)
        normals = np.array([_means(values[:, m::12], known[:, m::12]) for m in range(12)])
        is_flat = (abs(normals) < 2).all(axis=0) & (known.sum(axis=1) >= 36)
        return {_NO_SEASONS: is_flat.sum()}
    return {}


def judge_cells(
    check: UnitsCheck,
    converted: Callable[[], np.ndarray],
    untypical: np.ndarray,
    largest: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The unbelievable cells of a batch, and its numbers for `check` to judge.

    `converted()` gives its tiles in standard units, with their impossible values. That takes a
    pass over them, which a batch with only a stray code does not need.
    """
    odd, sums = np.zeros(largest.shape, bool), np.zeros(1 + len(NOTHING_FOUND))
    sums[0] = np.count_nonzero((largest > -np.inf) | (untypical > 0))

    def rule_out(cells: np.ndarray, values: np.ndarray, verdicts: dict[int, np.ndarray]) -> None:
        for kind, evidence in verdicts.items():
            is_new = evidence.any(axis=1) & ~odd[cells]
            odd[cells] |= is_new
            sums[_CELLS_AT + kind] += is_new.sum()
            sums[_VALUES_AT + kind] += _means(values, evidence)[is_new].sum()

    if (cells := untypical >= _MIN_EVIDENCE).any():
        values = _series(converted(), cells)
        rule_out(cells, values, _out_of_range(check.variable, values))
    is_monthly_total = check.variable.is_total and 28 < check.days < 32
    if is_monthly_total and (cells := (largest > 0) & (largest < _TOO_LITTLE)).any():
        values = _series(converted(), cells)
        rule_out(cells, values, {_TINY: _tiny(check.variable, values)})
    if check.needs_scale or check.may_be_summed:
        believed = np.where(odd, np.nan, largest)
        for kind, number in _scale_suspects(check, converted, believed).items():
            sums[_CELLS_AT + kind] = number
    return odd, sums
