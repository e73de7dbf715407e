"""The climate that a fit saw, and the check of new data against it.

A fit keeps the mean and standard deviation of each input in each cell and season. New data is
compared with these, not with the index, which stops at its clip whatever the cause.

No threshold parts a drought from a fault: real records have months with a thousandth of the usual
rain. So dry data is refused only if it is exactly zero everywhere, or if one known slip of the
units would make it an ordinary month in every cell. The limits come from the driest and wettest
months of real records.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from gridrought.cube.batches import Compute
from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.tally import gather, uncounted
from gridrought.errors import UnitsError, advice, span
from gridrought.indices.pipeline import Pipeline, normal_names
from gridrought.kernels.normals import (
    CELLS,
    FLOOR,
    METRES,
    MISFIT_METRES,
    MISFIT_PER_DAY,
    NONZERO,
    NORMAL,
    PER_DAY,
    REPEATS,
    SCORE,
    VALUE,
    add_departures,
)
from gridrought.kernels.ordering import Groups, grouped
from gridrought.kernels.simd import FEW_LANES, LANES
from gridrought.records.cleaning import Cleaner
from gridrought.records.record import Record
from gridrought.records.steps import Steps
from gridrought.records.variables import Variable

SAMPLE_CELLS = 2048  # a fault of the units is in every cell, so this many speak for any grid
_FEW_STEPS = 120  # of a longer record a quarter of them is read, or the check would slow it
_RUN_MONTHS = (1, 3, 6, 12)
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


def _run_sums(sums: np.ndarray, length: int) -> np.ndarray:
    """The sums of every `length` steps in a row."""
    stop = sums.shape[-1] - length + 1
    return functools.reduce(np.add, (sums[..., k : stop + k] for k in range(length)))


@dataclass(frozen=True)
class _Departure:
    """Judges one input by sums for each step. A value stands for a window of `scale` steps."""

    variable: Variable
    steps: Steps
    scale: int
    calibration: tuple[int, int] | None  # its steps, if the data has them all

    def __call__(self, sums: np.ndarray, is_whole: bool) -> str | None:
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.calibration and self.variable.is_total:
                fitted = sums[:, slice(*self.calibration)].sum(axis=1)
                if abs(fitted[VALUE] / fitted[NORMAL] - 1) < 0.1:  # the fit's own data
                    sums = sums.copy()
                    sums[:, slice(*self.calibration)] = 0
            lengths = {max(round(months * self.steps.per_year / 12), 1) for months in _RUN_MONTHS}
            # One block of a cluster is too small a place to speak for a single step of the grid.
            lengths = lengths | {1} if is_whole else {max(lengths)}
            for length in sorted(lengths, reverse=True):
                if length <= len(self.steps):
                    is_unbroken = _run_sums(np.sign(sums[CELLS]), length) == length
                    self._refuse_faults(_run_sums(sums, length) * is_unbroken, length)
            return (self._bias(sums) or self._extreme_step(sums)) if is_whole else None

    def _described(self, runs: np.ndarray, where: np.ndarray, length: int = 1) -> str:
        """The last of the runs `where` something is wrong, in words."""
        at = np.flatnonzero(where)[-1]
        when = span(self.steps.label(at), self.steps.label(at + length - 1))
        value, normal = runs[[VALUE, NORMAL], at] / runs[CELLS, at]
        window = f" over {self.scale} steps" if self.scale > 1 else ""
        return (
            f"In {when}, {self.variable.name!r} averages {value:.3g}{window} where the fitted "
            f"climate has {normal:.3g}"
        )

    def _looks_divided(self, runs: np.ndarray, factor: float, misfit: int) -> np.ndarray:
        """Where multiplying by `factor` would make every cell ordinary."""
        ratio = factor * runs[VALUE] / runs[NORMAL]
        # Droughts come close to a thirtieth of the usual, so there the likeness must be closer.
        (low, high), most = ((0.1, 4), 6) if factor == METRES else ((0.25, 3), 2)
        return (ratio > low) & (ratio < high) & (runs[misfit] / runs[CELLS] < most)

    def _refuse_faults(self, runs: np.ndarray, length: int) -> None:
        cells, score = runs[CELLS] / length, runs[SCORE] / runs[CELLS]
        months = length * 12 / self.steps.per_year / self.scale
        # The mean score in its own standard errors, were the months independent.
        evidence = score * math.sqrt(max(months, 1))
        is_broad = (cells >= 5) | (months >= 3)
        is_zero = (runs[NONZERO] == 0) & (
            evidence < np.select([cells >= 50, cells >= 10], [-2.5, -4.2], -7)
        )
        faults = {"It is zero in every cell: is the file empty, or not yet filled?": is_zero}
        if self.variable.is_total:
            ratio = runs[VALUE] / (runs[NORMAL] + runs[FLOOR])
            is_lasting = ((months >= 3) & (evidence < -4)) | (score < -7.5)
            faults |= {
                "Is it in metres?": self._looks_divided(runs, METRES, MISFIT_METRES)
                & (evidence < np.where(is_broad, -2.2, -5))
                # A product's smallest amount, over and over, is no scaled rain.
                & (runs[NONZERO] - runs[REPEATS] > 0.5 * runs[CELLS]),
                "Is it a rate per day, a single day, or in inches?": is_lasting
                & self._looks_divided(runs, PER_DAY, MISFIT_PER_DAY),
                "Is it a total that is marked as a rate, or in tenths?": (ratio > 8)
                & (evidence > np.where(is_broad, 5.5, 9)),
            }
        else:
            faults["Is it in other units, or another variable?"] = is_broad & (abs(score) > 20)
        for question, where in faults.items():
            if where.any():
                raise UnitsError(
                    f"{self._described(runs, where, length)}, which no weather explains. "
                    f"{question} Correct the data or its units. If it is right, pass "
                    f"{advice(check=False)}."
                )

    def _bias(self, sums: np.ndarray) -> str | None:
        """Weather evens out over the years, and the difference between two products does not."""
        total, years = sums.sum(axis=1), np.count_nonzero(sums[CELLS]) / self.steps.per_year
        score, ratio = total[SCORE] / total[CELLS], total[VALUE] / total[NORMAL]
        is_biased = abs(score) > 3
        if self.variable.is_total:
            is_biased = abs(score) > 1 and not 0.55 < ratio < 1.8
            if self.calibration:  # there the means would be the fitted ones
                fitted = sums[:, slice(*self.calibration)].sum(axis=1)
                is_biased |= fitted[CELLS] > 0
        if not (is_biased and years >= 2):
            return None
        value, normal = total[[VALUE, NORMAL]] / total[CELLS]
        return (
            f"Over {years:.0f} years, {self.variable.name!r} averages {value:.3g} where the fitted "
            f"climate has {normal:.3g}. Unless the climate has changed that much, the parameters "
            "are those of another product, and the index is biased: fit them to this one."
        )

    def _extreme_step(self, sums: np.ndarray) -> str | None:
        """One step that could be a fault, but that has been seen in real records too."""
        score = sums[SCORE] / sums[CELLS]
        if self.variable.is_total:
            where = (score < -2.2) & (sums[VALUE] < sums[NORMAL] / 15)
            where |= (score > 4) & (sums[VALUE] > 5 * (sums[NORMAL] + sums[FLOOR]))
        else:
            where = abs(score) > 8
        where[: -self.steps.per_year] = False  # in a long record, some step is extreme
        if not where.any():
            return None
        return (
            f"{self._described(sums, where)}. That is a record, or else in other units. It was "
            "used as it is."
        )


@dataclass(frozen=True)
class _Checked:
    """`compute`, after a sample of the tiles has been compared with the normals among them."""

    compute: Compute
    inputs: dict[str, tuple[Cleaner, _Departure]]
    seasons: Groups
    is_judged: np.ndarray
    stride: int

    def __call__(self, raw: Tiles) -> Mapping[str, np.ndarray]:
        for name, (cleaner, departure) in self.inputs.items():
            mean, std = (raw.pop(key) for key in normal_names(name))
            # The sample is drawn by the bits of the normals, as no tile knows its place.
            hashes = (mean[:, 0, 0].view(np.uint64) * _HASH_FACTOR) >> np.uint64(40)
            lots = hashes % np.uint64(self.stride)
            chosen = np.flatnonzero(lots == 0)
            if not len(chosen):  # or an island in a large sea might give no tile at all
                chosen = lots.argmin(0, keepdims=True)
            with uncounted():
                values = cleaner(raw[name][chosen])
            gather(departure, *self._sums(cleaner, departure, values, mean[chosen], std[chosen]))
        return self.compute(raw)

    def _sums(
        self,
        cleaner: Cleaner,
        departure: _Departure,
        values: np.ndarray,
        mean: np.ndarray,
        std: np.ndarray,
    ) -> np.ndarray:
        variable, scale = cleaner.variable, departure.scale
        if scale > 1:
            padded = np.pad(values, [(0, 0), (scale - 1, 0), (0, 0)], constant_values=np.nan)
            values = np.ascontiguousarray(_run_sums(padded.swapaxes(1, 2), scale).swapaxes(1, 2))
        floor = 0.02 * np.nan_to_num(abs(mean)).mean(axis=1)
        if cleaner.stated and variable.units == "degC":
            floor = np.ones_like(floor)
        elif cleaner.stated and variable.is_total:
            floor = np.maximum(floor, 12 * scale / departure.steps.per_year)  # a millimetre a month
        sums = np.zeros((len(self.is_judged), REPEATS + 1, FEW_LANES), np.float32)
        add_departures(values, (mean, std, floor), self.seasons, variable.is_total, sums)
        return np.einsum("stl->ts", sums) * self.is_judged


def _as_given(cleaner: Cleaner) -> Cleaner:
    """Without the trace rule, which would take rain in metres for none, and without its checks."""
    return replace(cleaner, trace=-np.inf, units_check=None)


def _normals_in(params: xr.Dataset, pipeline: Pipeline) -> tuple[dict[str, xr.DataArray], int]:
    """The normals by name, and the steps that each is a sum of.

    Parameters without any, such as a region's, imply them if they are a gamma's.
    """
    wanted = [key for name in pipeline.cleaners for key in normal_names(name)]
    if set(wanted) <= params.keys():
        return {key: params[key] for key in wanted}, 1
    if pipeline.index.name != "spi" or getattr(pipeline.index, "distribution", "") != "gamma":
        return {}, 1
    scale = min(pipeline.scales)
    gamma = params.sel(scale=scale, drop=True) if pipeline.has_scale_dim else params
    mean = (1 - gamma["zero_share"]) * gamma["alpha"] * gamma["beta"]
    std = (mean * (gamma["alpha"] + 1) * gamma["beta"] - mean**2) ** 0.5
    return dict(zip(wanted, (mean, std), strict=True)), scale


def checked(
    compute: Compute,
    pipeline: Pipeline,
    series: Record,
    params: xr.Dataset,
    is_judged: np.ndarray | None = None,
) -> tuple[Compute, dict[str, xr.DataArray]]:
    """`compute` with a check of the steps that are judged, and the inputs that this adds."""
    steps, (normals, scale) = series.steps, _normals_in(pipeline.in_order(params), pipeline)
    if not normals:
        return compute, {}
    is_judged = np.ones(len(steps), bool) if is_judged is None else is_judged
    inside = np.flatnonzero(pipeline.period.holds(steps) & is_judged)
    start, stop = pipeline.period.days(steps.calendar)
    is_covered = steps.days[inside].sum() > max(stop - start - 2 * 366, 0)
    calibration = (int(inside[0]), int(inside[-1]) + 1) if is_covered else None
    inputs = {}
    for name, cleaner in pipeline.cleaners.items():
        inputs[name] = _as_given(cleaner), _Departure(cleaner.variable, steps, scale, calibration)
    sample = SAMPLE_CELLS if len(steps) <= _FEW_STEPS else SAMPLE_CELLS // 4
    stride = max(series.data.size // len(series.position) // sample, 1)
    return _Checked(compute, inputs, grouped(steps.season), is_judged, stride), normals


def check_series(
    name: str,
    cleaner: Cleaner,
    tiles: np.ndarray,
    normals: np.ndarray,
    steps: Steps,
    is_judged: np.ndarray,
) -> None:
    """Check tiles in memory. `normals` are tiles of each month's mean and deviation."""
    departure = _Departure(replace(cleaner.variable, name=name), steps, 1, None)
    inputs = {name: (_as_given(cleaner), departure)}
    mean, std = np.ascontiguousarray(normals.swapaxes(0, 1))
    raw = {name: tiles, **dict(zip(normal_names(name), (mean, std), strict=True))}
    _Checked(_nothing, inputs, grouped(steps.month - 1), is_judged, 1)(raw)


def _nothing(raw: Tiles) -> Tiles:
    return {"nothing": np.zeros((len(next(iter(raw.values()))), LANES))}


def check_climate(
    pipeline: Pipeline, series: Record, params: xr.Dataset, is_judged: np.ndarray
) -> None:
    """Check some of the steps now, without computing the index."""
    compute, normals = checked(_nothing, pipeline, series, params, is_judged)
    if normals:
        inputs = series.arrays | {str(n): a for n, a in xr.Dataset(normals).compute().items()}
        map_cells(
            compute, inputs, {"nothing": Output()}, core=[series.dim, pipeline.seasons.dim]
        ).compute()  # type: ignore[arg-type]
