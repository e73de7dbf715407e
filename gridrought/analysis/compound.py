"""How often it is dry and hot at once, against how often chance would have it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from gridrought.analysis.results import described, record_attrs, with_provenance
from gridrought.analysis.series import OwnSteps, in_months, read_series
from gridrought.analysis.significance import significant
from gridrought.analysis.thresholds import (
    Threshold,
    ThresholdLike,
    dry_sign,
    known_scheme,
    read_threshold,
    refuse_unused,
)
from gridrought.cube.bridge import Tiles, map_cells
from gridrought.errors import InputError, OptionError, advice
from gridrought.indices.classes import Scheme, SchemeLike, Screen
from gridrought.indices.seasons import Seasons
from gridrought.kernels import coincidence, runs, tiles
from gridrought.kernels.simd import LANES
from gridrought.records.inputs import Data, public
from gridrought.records.options import check_number
from gridrought.records.periods import MIN_YEARS, PeriodLike
from gridrought.records.record import over_shared_steps
from gridrought.records.signs import may_be_negated


@dataclass(frozen=True)
class _Condition:
    """It holds where `sign` times the input called `name` is below that times the threshold."""

    name: str
    screen: Screen
    source: np.ndarray
    threshold: Threshold
    sign: float

    def excess(self, raw: Tiles) -> np.ndarray:
        """Above zero where it holds, with a row for every step."""
        values = tiles.empty((len(raw[self.name]), len(self.source), LANES))
        runs.centred_means(self.screen.of_series(raw[self.name]), self.source, 1, values)
        table = self.threshold.table(raw, values)
        levels, rows = self.threshold.by_step(table, values, np.arange(len(self.source)))
        levels = levels[:, rows] if len(rows) else levels
        high, low = (levels, values) if self.sign > 0 else (values, levels)
        return np.subtract(high, low, out=values)


@dataclass(frozen=True)
class _Coincidence:
    dry: _Condition
    hot: _Condition
    slots: np.ndarray

    @np.errstate(all="ignore")  # cells that are never dry or never hot
    def __call__(self, raw: Tiles) -> Tiles:
        from scipy.special import stdtr

        totals = np.empty((len(coincidence.TOTALS), len(raw["dry"]), LANES))
        coincidence.coincide(self.dry.excess(raw), self.hot.excess(raw), self.slots, totals)
        total = dict(zip(coincidence.TOTALS, totals, strict=True))
        n, both, expected = total["n_valid"], total["n_both"], total["expected"]
        years = self.slots.shape[1]
        # Small counts are skewed, and their roots are not.
        error = np.sqrt(total["variance"] / (4 * expected))
        t = (np.sqrt(np.maximum(both - 0.25, 0)) - np.sqrt(expected)) / error
        return {
            "frequency": both / n,
            "expected": expected / n,
            "ratio": both / expected,
            "hot_when_dry": both / total["n_dry"],
            "dry_frequency": total["n_dry"] / n,
            "hot_frequency": total["n_hot"] / n,
            "p_value": stdtr(years - 2, -t),
            "n_both": np.where(n > 0, both, np.nan),
            "n_valid": n,
        }


def _on_hot_side(threshold: Threshold, is_reversed: bool) -> Threshold:
    """A percentile is the hottest share also where heat is negative, which `is_reversed` says."""
    if threshold.share is None:
        if is_reversed and (threshold.number or 0) > 0:
            negated = advice(hot_threshold=-float(threshold.label))
            raise OptionError(f"Heat is negative in this index. Use {negated}.")
        return threshold
    return replace(threshold, share=1 - threshold.share) if is_reversed else threshold


@public("dry", "hot", each_along="variable")
def compound_events(
    dry: Data,
    hot: Data,
    *,
    threshold: ThresholdLike | None = None,
    hot_threshold: ThresholdLike = "Q20",
    months: int | Sequence[int] | None = None,
    seasons: str = "month",
    calibration: PeriodLike | None = None,
    scheme: SchemeLike | None = None,
    false_discovery: float = 0.05,
) -> xr.Dataset:
    """How often each cell is dry and hot in the same step, against chance.

    Parameters
    ----------
    dry : DataArray or Dataset
        A drought index, or any variable that is low when dry, with a `threshold`.
    hot : DataArray or Dataset
        Temperature or an index of it, with the same step. High is hot, unless it comes from
        `gd.standardize` with dry="high", which makes it negative.
    threshold : float, str or DataArray, optional
        Where drought begins, as in `gd.drought_events`. By default that of the index's scheme.
    hot_threshold : float, str or DataArray
        Where heat begins. "Q20" is the hottest 20 % of each calendar month.
    months : list of int, optional
        Count only these calendar months, such as [6, 7, 8].
    calibration : period, optional
        The years, months or dates to which a percentile is fitted. By default the whole record.
    false_discovery : float
        The share of false findings allowed among the `significant` cells of a map.

    Returns
    -------
    Dataset
        For each cell: `frequency`, the share of steps that are both; that `expected` by chance in
        the same seasons; their `ratio`; `hot_when_dry`, `dry_frequency`, `hot_frequency`, `n_both`
        and `n_valid`; and a one-sided `p_value` that allows for persistence, with `significant`.
        It is lazy if an input is.

    References
    ----------
    Zscheischler and Seneviratne (2017), Science Advances 3, e1700263, who call the ratio the
    likelihood multiplication factor.

    Examples
    --------
    >>> import gridrought as gd
    >>> spi = gd.spi(gd.sample().pr)
    >>> result = gd.compound_events(spi, 20 - spi.drop_attrs())
    >>> round(float(result.expected.median()), 2), round(float(result.ratio.median()))
    (0.03, 5)
    """
    rate = check_number("false_discovery", false_discovery, 0, 1)
    records = {"dry": read_series(dry), "hot": read_series(hot)}
    freqs = [record.steps.freq for record in records.values()]
    if freqs[0] != freqs[1]:
        raise InputError(f"`dry` has {freqs[0]}s and `hot` {freqs[1]}s. Resample to the same step.")
    refuse_unused([threshold, hot_threshold], seasons, calibration)
    shared = over_shared_steps(records)
    steps, (index, heat) = shared.steps, shared.arrays.values()
    by_season = Seasons(steps)
    if len(by_season.years) < MIN_YEARS:
        raise InputError(
            f"The inputs share {len(by_season.years)} years. Give {MIN_YEARS} or more."
        )
    classes, is_reversed = known_scheme(index, scheme), heat.attrs.get("dry") == "high"
    if (is_reversed or heat.attrs.get("scheme") == "eddi") and may_be_negated(records["hot"].data):
        raise InputError(
            "`hot` has been through arithmetic, a mask or concat, which may have negated it. If "
            "high is hot now, pass `hot.drop_attrs()`; if low is, `(-hot).drop_attrs()`."
        )
    inputs, core = dict(shared.arrays), [shared.dim]

    def condition(
        name: str, option: str, level: ThresholdLike | None, own_scheme: Scheme | None, sign: float
    ) -> _Condition:
        record = replace(shared, arrays={name: shared.arrays[name]})
        own = OwnSteps(steps, shared.stamps, shared.cleaners[name].source, 1)
        side = "dry" if name == "dry" else "wet"  # heat lies above its threshold
        found, given = read_threshold(
            level,
            record,
            own,
            own_scheme,
            side=side,
            seasons=seasons,
            calibration=calibration,
            name=option,
        )
        inputs.update(given.inputs)
        core.extend(given.core)
        return _Condition(name, Screen.of(record.data, own_scheme), own.source, found, sign)

    is_dry = condition("dry", "threshold", threshold, classes, dry_sign(classes))
    is_hot = condition("hot", "hot_threshold", hot_threshold, None, 1 if is_reversed else -1)
    is_hot = replace(is_hot, threshold=_on_hot_side(is_hot.threshold, is_reversed))
    slots = np.full((by_season.count, len(by_season.years)), -1)
    slots.flat[by_season.slot] = np.where(in_months(steps, months), np.arange(len(steps)), -1)
    outputs = {
        "frequency": described("Share of the steps that are dry and hot"),
        "expected": described("Share that would be dry and hot by chance"),
        "ratio": described("How many times as often as by chance it is dry and hot"),
        "hot_when_dry": described("Share of the dry steps that are hot"),
        "dry_frequency": described("Share of the steps that are dry"),
        "hot_frequency": described("Share of the steps that are hot"),
        "p_value": described("One-sided p-value of the ratio", dtype="float64"),
        "n_both": described("Steps that are dry and hot"),
        "n_valid": described("Steps that have both values", dtype="int32", fill=0),
    }
    shared.reserve([*outputs, "significant"])
    compute = _Coincidence(is_dry, is_hot, slots[(slots >= 0).any(axis=1)])
    result = map_cells(compute, inputs, outputs, core=core)
    result["significant"] = significant(result["p_value"], rate).variable
    attrs = record_attrs(shared) | {c.threshold.name: c.threshold.label for c in (is_dry, is_hot)}
    attrs["hot"] = str(heat.name or "hot")
    attrs |= {} if months is None else {"months": np.ravel(months)}
    fitted = is_dry.threshold.fitted or is_hot.threshold.fitted
    return with_provenance(result, attrs, *inputs.values(), fitted=fitted)
