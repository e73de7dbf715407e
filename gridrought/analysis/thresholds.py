"""Where drought begins in a series: at a number, on a map, by season or at a percentile."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from gridrought.analysis.series import OwnSteps, read_series
from gridrought.cube.bridge import Tiles
from gridrought.cube.rows import by_rows
from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError, UnitsError, advice, choose, listed
from gridrought.indices.classes import Scheme, SchemeLike, scheme_of
from gridrought.indices.seasons import Seasons
from gridrought.kernels.ordering import group_quantiles
from gridrought.kernels.simd import LANES
from gridrought.records.flags import flag_attrs
from gridrought.records.inputs import as_xarray
from gridrought.records.missing import without_codes
from gridrought.records.options import check_number
from gridrought.records.periods import PeriodLike, check_calibration
from gridrought.records.record import Record
from gridrought.records.steps import Steps, day_number
from gridrought.records.units import are_same_units

ThresholdLike: TypeAlias = float | str | xr.DataArray
SEASONS = ("month", "smooth", "none")
FEWEST_FOR_PERCENTILE = 8


def known_scheme(index: xr.DataArray, scheme: SchemeLike | None = None) -> Scheme | None:
    """As `scheme_of`, but None for data that has no classes."""
    return scheme_of(index, scheme) if scheme or "scheme" in index.attrs else None


def dry_sign(scheme: Scheme | None) -> float:
    """The factor that makes an index low when it is dry."""
    return 1.0 if scheme is None else float(scheme.sign)


def _in_units_of(data: xr.DataArray, threshold: Any, name: str = "threshold") -> Any:
    """`threshold` as a number or a plain array. Any units that it states must be the data's."""
    if hasattr(threshold, "magnitude"):  # a pint quantity
        threshold = xr.DataArray(threshold.magnitude, attrs={"units": f"{threshold.units:~C}"})
    threshold = as_xarray(threshold)
    units = getattr(threshold, "attrs", {}).get("units"), data.attrs.get("units")
    if all(units) and not are_same_units(*map(str, units)):
        raise UnitsError(
            f"The {name} is in {units[0]!r} and the data in {units[1]!r}. Convert one of them."
        )
    return threshold


def drought_threshold(
    index: xr.DataArray, scheme: Scheme | None, threshold: object, side: str = "dry"
) -> float:
    """`threshold` as a number, or else the scheme's, which is mirrored for the wet `side`."""
    threshold = _in_units_of(index, threshold)
    if scheme is None and threshold is None:
        raise OptionError(
            f"The attributes of {index.name or 'the index'!r} do not say where drought begins. "
            "Give a threshold, or name a scheme such as 'mckee' (SPI, SPEI) or 'vhi'."
        )
    if scheme is None:
        return check_number("threshold", threshold)
    usual = scheme.threshold if side == "dry" else round(2 * scheme.neutral - scheme.threshold, 9)
    level = check_number("threshold", usual if threshold is None else threshold)
    # A threshold under 1 % was meant for the same index from 0 to 1.
    lowest = 1 if scheme.top and scheme.top > 1 else 0
    if scheme.top and not lowest < level < scheme.top:
        raise OptionError(
            f"threshold={threshold!r} does not suit this index's range of 0 to {scheme.top:g}. "
            f"The usual one is {usual:g}."
        )
    is_other_side = (level - scheme.neutral) * (usual - scheme.neutral) < 0
    if is_other_side and (scheme.dry_is_high or side == "wet"):
        raise OptionError(
            f"threshold={threshold!r} is not on the {side} side of this index, which is "
            f"{'high' if scheme.dry_is_high else 'low'} when it is dry. "
            f"Use {2 * scheme.neutral - level:g}."
        )
    return level


def as_stored(level: float, index: xr.DataArray) -> float:
    """`level` in the precision of the index, so that float32(0.35) is not below 0.35."""
    return float(np.float32(level)) if index.dtype == np.float32 else float(level)


def class_column(scheme: Scheme, peak: np.ndarray) -> xr.Variable:
    """The class of each event's most extreme value."""
    attrs = flag_attrs("Drought class of the peak", scheme.names, -len(scheme.dry))
    codes = by_rows(scheme, peak).astype(np.int8)
    return xr.Variable("event", codes, attrs | {"class_scheme": scheme.name})


def _interpolated(table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The rows of `table` at `places`, which wrap. Beside a missing row, the nearest one stands."""
    before = np.floor(places).astype(np.intp)
    levels, rest = table.take(before, axis=1, mode="wrap"), (places - before)[:, None]
    if not rest.any():
        return levels
    after = table.take(before + 1, axis=1, mode="wrap")
    between = levels + rest * (after - levels)
    return np.where(np.isnan(between), np.where(rest < 0.5, levels, after), between)


@dataclass(frozen=True)
class Threshold:
    """Gives the threshold of tiles as (tiles, steps, LANES), or with one row for all steps.

    It starts from a table of levels: the `number`, the input called `name`, or the quantile `share`
    of the steps in each of `groups`. Step t takes row `rows[t]` of that table, which lies between
    two rows if it is not whole. `label` is what results call it, such as -1.0 or "Q80".
    """

    label: float | str
    name: str = "threshold"
    number: float | None = None
    share: float | None = None
    groups: tuple[np.ndarray, ...] = ()
    rows: np.ndarray | None = None
    fitted: str | None = None

    def table(self, raw: Tiles, values: np.ndarray) -> np.ndarray:
        """`values` need a row for every step if the threshold is a percentile."""
        if self.number is not None:
            return np.full((len(values), 1, LANES), self.number)
        if self.share is None:
            return raw[self.name].reshape(len(values), -1, LANES)
        levels = np.empty((len(values), len(self.groups), LANES))
        groups = np.concatenate(self.groups), np.cumsum([0, *map(len, self.groups)])
        group_quantiles(values, groups, self.share, FEWEST_FOR_PERCENTILE, levels)
        return levels

    def by_step(
        self, table: np.ndarray, values: np.ndarray, source: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Levels, and the row of them that each step takes. No rows mean the first for all.

        Step t is row `source[t]` of `values`. Cells with a value that has no level are counted.
        """
        levels, rows = table, np.empty(0, np.intp)
        if self.rows is not None:
            places, rows = np.unique(self.rows, return_inverse=True)
            levels = _interpolated(table, places)
        if (is_missing := np.isnan(levels)).any():
            each_row = rows if len(rows) else np.zeros_like(source)
            self._count_gaps(is_missing, each_row, values, source)
        return levels, rows

    def _count_gaps(
        self, is_missing: np.ndarray, rows: np.ndarray, values: np.ndarray, source: np.ndarray
    ) -> None:
        steps = np.take(is_missing.any(axis=(0, 2)), rows) & (source >= 0)
        is_gap = ~np.isnan(values.take(source[steps], axis=1))
        is_gap &= is_missing.take(rows[steps], axis=1)
        reason = ""
        if self.share is not None:
            reason = f" ({self.label} needs {FEWEST_FOR_PERCENTILE} values in the calibration)"
        count(
            is_gap.any(axis=1).sum(),
            f"Cells whose `{self.name}` is missing for some or all of their values{reason} have "
            "gaps there: {n}.",
        )


@dataclass(frozen=True)
class ThresholdInputs:
    """What a threshold adds to the inputs of `map_cells`, and to its core dimensions."""

    inputs: dict[str, xr.DataArray] = field(default_factory=dict)
    core: list[Hashable] = field(default_factory=list)


def _percentile(
    name: str, text: str, record: Record, steps: Steps, seasons: str, calibration: PeriodLike | None
) -> Threshold:
    found = re.fullmatch(r"[Qq](\d{1,2}(?:\.\d+)?)", text.strip())
    if found is None or not float(found[1]):
        raise OptionError(
            f"{name}={text!r} is not allowed. Use a number, a DataArray, or a level such as 'Q80', "
            "which is exceeded 80 % of the time."
        )
    period = check_calibration(calibration, record.steps, record.position)
    is_fitted = period.holds(steps)
    groups, rows = [np.flatnonzero(is_fitted)], None
    if choose("seasons", seasons, SEASONS) != "none" and steps.freq != "year":
        groups = [np.flatnonzero(is_fitted & (steps.month == month)) for month in range(1, 13)]
        rows = steps.month - 1.0
        if seasons == "smooth":  # each month's level lies at its middle
            rows += (steps.day - 1 + steps.days / 2) / steps.lengths[1] - 0.5
    fitted, share = steps.last_day(np.flatnonzero(is_fitted)[-1]), 1 - float(found[1]) / 100
    return Threshold(
        f"Q{found[1]}", name, share=share, groups=tuple(groups), rows=rows, fitted=fitted
    )


def _refuse_mirrored(percentile: Threshold, scheme: Scheme | None, side: str) -> None:
    """Refuse "Q80" where "Q20" was meant, and the reverse.

    A raw variable may lie below its threshold most of the time, as a river that runs dry does.
    """
    assert percentile.share is not None
    is_above = (dry_sign(scheme) < 0) == (side == "dry")
    in_events = 1 - percentile.share if is_above else percentile.share
    if in_events > 0.5 and (is_above or scheme is not None):
        mirrored = advice(**{percentile.name: f"Q{100 * percentile.share:g}"})
        raise OptionError(
            f"{percentile.label} makes most steps part of an event, since it is the level exceeded "
            f"{100 * (1 - percentile.share):g} % of the time. For extremes, pass {mirrored}."
        )


def _labels_of_steps(steps: Steps) -> dict[Hashable, np.ndarray]:
    """What each step is called along the dimensions that `groupby` and `gd.fit` leave."""
    day = steps.first_day - day_number(steps.year, 1, 1, steps.calendar) + 1
    return {Seasons(steps).dim: steps.season + 1, "month": steps.month, "dayofyear": day}


def _from_array(
    name: str, array: xr.DataArray, record: Record, steps: Steps
) -> tuple[Threshold, ThresholdInputs]:
    data, labels = record.data, _labels_of_steps(steps)
    own = [dim for dim in array.dims if dim == record.dim or dim not in data.dims]
    if len(own) > 1 or not set(own) <= {record.dim, *labels}:
        raise InputError(
            f"The {name} varies along {listed(own)}. Give it the cells of the data, and at most "
            f"one of {listed([record.dim, *labels])}. gd.regrid moves a map to another grid."
        )
    rows, core = None, []
    if own:
        core = [f"{name}_row"]
        if own == [record.dim]:
            series = read_series(array)
            array, have, wanted = series.data, series.steps.key[series.position], steps.key
            if series.steps.freq != steps.freq:
                raise InputError(f"The {name} has {series.steps.freq}s. Give it {steps.freq}s.")
        else:
            have, wanted = array[own[0]].values, labels[own[0]]
        if own[0] not in array.coords or not np.isin(wanted, have).all():
            raise InputError(
                f"The {name} lacks a label along {own[0]!r} for some steps of the data. Give it "
                "one for each, or select the steps that it covers."
            )
        order = np.argsort(have)
        rows = order[np.searchsorted(have[order], wanted)].astype(float)
        array = array.drop_vars(own).rename({own[0]: core[0]})
    array = without_codes(array.rename(name))
    array = array.astype(np.float32) if data.dtype == np.float32 else array
    label = f"by {own[0]}" if own else "by cell"
    return Threshold(label, name, rows=rows), ThresholdInputs({name: array}, [*core])


def read_threshold(
    threshold: ThresholdLike | None,
    record: Record,
    own: OwnSteps,
    scheme: Scheme | None,
    *,
    side: str = "dry",
    seasons: str = "month",
    calibration: PeriodLike | None = None,
    name: str = "threshold",
) -> tuple[Threshold, ThresholdInputs]:
    """The option called `name`, for the steps of `record`."""
    if isinstance(threshold, str):
        found = _percentile(name, threshold, record, own.steps, seasons, calibration)
        _refuse_mirrored(found, scheme, side)
        return found, ThresholdInputs()
    threshold = _in_units_of(record.data, threshold, name)
    if isinstance(threshold, xr.DataArray) and threshold.ndim:
        return _from_array(name, threshold, record, own.steps)
    level = drought_threshold(record.data, scheme, threshold, side)
    return Threshold(level, name, as_stored(level, record.data)), ThresholdInputs()


def refuse_unused(thresholds: list[object], seasons: str, calibration: PeriodLike | None) -> None:
    """Refuse the options of a percentile where there is none."""
    has_percentile = any(isinstance(threshold, str) for threshold in thresholds)
    if (seasons != "month" or calibration is not None) and not has_percentile:
        raise OptionError(
            f"`seasons` and `calibration` belong to a percentile. Pass one such as "
            f"{advice(threshold='Q80')}, or drop them."
        )
