"""The one route from raw tiles to an index: clean, sum over windows, fit, transform."""

import functools
from abc import abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.tally import gather, uncounted
from gridrought.errors import OptionError
from gridrought.indices.definition import Index
from gridrought.indices.seasons import Sample, Seasons
from gridrought.kernels import tiles, windows
from gridrought.kernels.normals import seasonal_moments
from gridrought.kernels.ordering import Groups, grouped
from gridrought.kernels.simd import LANES
from gridrought.kernels.status import OF_A_FIT, Status
from gridrought.records.cleaning import Cleaner
from gridrought.records.flags import STATUS_WORDS, status_attrs
from gridrought.records.options import Scale, check_scales
from gridrought.records.periods import Period, PeriodLike, read_period
from gridrought.records.record import TRACE, Record, read_record
from gridrought.records.steps import LEAP_DAY

STATUS_ATTRS = status_attrs("Outcome of the fit", OF_A_FIT)
_INVALID_ATTRS = {"long_name": "Impossible input values treated as missing", "units": "1"}
_MOST_CLIPPED = 0.2  # a right fit has 0.2 % of its values at the usual clip


def normal_names(variable: str) -> tuple[str, str]:
    """What the mean and the standard deviation of an input are called among the parameters."""
    return f"mean_{variable}", f"std_{variable}"


def read_inputs(
    index: Index, arrays: Mapping[str, xr.DataArray], freq: str, max_missing: int = 0
) -> Record:
    """The record of the `arrays` that `index.select` chose."""
    return read_record(
        arrays,
        freq,
        scale_free=index.scale_free,
        any_values=index.any_values(list(arrays)),
        trace=getattr(index, "trace", TRACE),
        max_missing=max_missing,
    )


def _members_as_tiles(values: np.ndarray) -> np.ndarray:
    """From (tiles, time, members, LANES) to (tiles x members, time, LANES), if it has members."""
    if values.ndim == 3:
        return values
    return values.swapaxes(1, 2).reshape(-1, values.shape[1], LANES).copy()


def _mark_unbelievable(status: np.ndarray, is_unbelievable: np.ndarray) -> None:
    """In every season of `status`, (tiles, seasons, LANES)."""
    np.copyto(status, Status.UNBELIEVABLE_VALUES, "unsafe", where=is_unbelievable[:, None])


@dataclass(frozen=True)
class _EmptyOrClipped:
    """Says why an index is all missing, or largely at its clip. `steps` is its length in time."""

    name: str
    scale: int
    steps: int
    is_fitted_here: bool

    def __call__(self, sums: np.ndarray, is_whole: bool) -> str | None:
        known, clipped, *outcomes = sums
        if known and clipped > _MOST_CLIPPED * known and self.steps >= 12:
            return (
                f"{clipped / known:.0%} of the values of {self.name} are held at the clip, far "
                "outside the fitted climate. Check that the data has the units and the source of "
                "the calibration. If the climate has changed that much, clip=None shows how far."
            )
        if known or not is_whole or self.steps < self.scale:
            return None
        cause = Status(int(np.argmax(outcomes)))
        gaps = (
            f"no window of {self.scale} steps is free of gaps. Fill them, allow for absent days "
            "with max_missing, or use a shorter scale"
        )
        if not self.is_fitted_here:
            why = f"the parameters are missing in these cells, or {gaps}"
        elif cause in (Status.OK, Status.NO_DATA):
            why = gaps
        else:
            why = f"its fits mostly ended as {STATUS_WORDS[cause]!r}. gd.fit gives each `status`"
        return f"Every value of {self.name} at scale {self.scale} is missing: {why}."


@dataclass(frozen=True)
class Recursive(Index):
    """An index that carries a state from each step to the next, and so needs its whole record."""

    is_recursive = True

    @abstractmethod
    def run(self, pipeline: "Pipeline", series: Tiles, given: Tiles) -> Tiles:
        """The `results` at the data's stamps, from clean `series` and the static inputs in `given`.

        Unless `given` holds the parameters as well, they are fitted, and returned with `status`.
        """

    def fit(self, sample: Sample) -> Tiles:
        raise TypeError(f"{self.name} is fitted as it runs")

    def transform(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        raise TypeError(f"{self.name} has no windows to transform")


@dataclass(frozen=True)
class Pipeline:
    """An index on one time axis. Its methods work on tiles, inside `map_cells`."""

    index: Index
    cleaners: dict[str, Cleaner]
    seasons: Seasons
    position: np.ndarray
    scales: tuple[int, ...]
    has_scale_dim: bool
    period: Period
    dtype: np.dtype
    members: int = 1  # of an ensemble, if all of them are one sample for the fit

    @classmethod
    def of(
        cls,
        index: Index,
        series: Record,
        scale: Scale,
        calibration: PeriodLike,
        dtype: npt.DTypeLike = "float32",
    ) -> "Pipeline":
        if dtype not in ("float32", "float64", np.float32, np.float64):
            raise OptionError(f"dtype={dtype!r} is not allowed. Use 'float32' or 'float64'.")
        scales, seasons = check_scales(scale, series.steps.per_year), Seasons(series.steps)
        period = read_period("calibration", calibration)
        return cls(
            index.prepared(series, period.years),
            series.cleaners,
            seasons,
            series.position,
            scales,
            has_scale_dim=np.ndim(scale) == 1,
            period=period,
            dtype=np.dtype(dtype),
        )

    @property
    def calibration(self) -> tuple[int, int]:
        """The first and last year that the calibration period touches."""
        return self.period.years

    @functools.cached_property
    def is_calibrating(self) -> np.ndarray:
        """Which steps lie in the calibration period."""
        return self.period.holds(self.seasons.steps)

    @property
    def fitted_through(self) -> str | None:
        """The last day that a fit sees."""
        seen = self.position[self.is_calibrating[self.position]]
        is_fitted = len(seen) and self.index.needs_calibration(list(self.cleaners))
        return self.seasons.steps.last_day(seen[-1]) if is_fitted else None

    @functools.cached_property
    def _calibrating_seasons(self) -> Groups:
        seasons = np.where(self.is_calibrating, self.seasons.steps.season, -1)
        return grouped(seasons, self.seasons.count)

    def clean(
        self, raw: Tiles, normals: Tiles | None = None
    ) -> tuple[Tiles, np.ndarray, np.ndarray]:
        """The index's series by step, each cell's `n_invalid`, and whether it is unbelievable.

        `normals` gains the `normal_outputs`, if it is given. The members of a pooled ensemble
        become neighbouring tiles of the series.
        """
        cleaned = (
            cleaner.inspect(_members_as_tiles(raw[name])) for name, cleaner in self.cleaners.items()
        )
        values, invalid, unbelievable = zip(*cleaned, strict=True)
        series = dict(zip(self.cleaners, values, strict=True))
        if normals is not None:
            for name, own in series.items():
                moments = np.empty((2, len(own), self.seasons.count, LANES))
                seasonal_moments(own, self._calibrating_seasons, moments)
                normals |= zip(normal_names(name), moments, strict=True)
        n_invalid = functools.reduce(np.add, invalid)
        is_unbelievable = functools.reduce(np.logical_or, unbelievable)
        if self.members > 1:
            n_invalid = n_invalid.reshape(-1, self.members, LANES).sum(axis=1)
            is_unbelievable = np.logical_and.reduce(
                is_unbelievable.reshape(-1, self.members, LANES), axis=1
            )
        return self.index.combine(series), n_invalid, is_unbelievable

    def sample(self, series: Tiles, scale: int) -> Sample:
        summed = [name for name, cleaner in self.cleaners.items() if cleaner.variable.is_total]
        totals = self.index.windows(self.seasons, series, scale, summed)
        first, last = (int(year - self.seasons.years[0]) for year in self.calibration)
        return Sample(totals, self.seasons, scale, first, last + 1)

    def calibrating(self, sample: Sample) -> Sample:
        """`sample` without the seasons that a period of part years leaves out of its years."""
        if self.period.is_of_years:
            return sample
        is_out = np.zeros((self.seasons.count, len(self.seasons.years), 1), bool)
        is_out.flat[self.seasons.slot] = ~self.is_calibrating
        is_out = np.tile(is_out, (len(sample.values) // len(is_out), 1, 1))
        kept = {name: np.where(is_out, np.nan, values) for name, values in sample.windows.items()}
        return replace(sample, windows=kept)

    def to_fit(self, sample: Sample) -> Sample:
        """What a fit sees: the calibration period, with the years of all members side by side."""
        sample = self.calibrating(sample)
        if self.members == 1:
            return sample
        years, windows = sample.last - sample.first, {}
        for name, values in sample.windows.items():
            values = values[:, sample.first : sample.last]
            values = values.reshape(-1, self.members, self.seasons.count, years, LANES)
            windows[name] = values.swapaxes(1, 2).reshape(-1, self.members * years, LANES)
        return replace(sample, windows=windows, first=0, last=self.members * years)

    def fit(self, sample: Sample) -> Tiles:
        """The index's parameters, all NaN where `status` says that the fit failed."""
        parameters = self.index.fit(self.to_fit(sample))
        status = parameters["status"]
        failed = status > Status.OFTEN_ZERO
        if failed.any():
            for values in parameters.values():
                if values.dtype.kind == "f":
                    np.moveaxis(values, -1, 1)[failed] = np.nan
        if self.seasons.count == 366:  # too rare to fit, 29 February borrows from the day before
            for values in parameters.values():
                values[LEAP_DAY::366] = values[LEAP_DAY - 1 :: 366]
        return parameters

    def _scale_dim(self) -> dict[str, int]:
        return {"scale": len(self.scales)} if self.has_scale_dim else {}

    def index_output(self, time_dim: Hashable) -> Output:
        attrs = self.index.attrs | self.attrs
        return Output({time_dim: len(self.position), **self._scale_dim()}, self.dtype, attrs=attrs)

    def index_outputs(self, time_dim: Hashable) -> dict[str, Output]:
        return self.index.results(self.index_output(time_dim))

    def parameter_outputs(self) -> dict[str, Output]:
        dims = {self.seasons.dim: self.seasons.count, **self._scale_dim()}
        years = (self.calibration[1] - self.calibration[0] + 1) * self.members
        own = self.index.parameters(list(self.cleaners), years)
        outputs = {n: Output({**dims, **o.dims}, o.dtype, o.fill, o.attrs) for n, o in own.items()}
        outputs |= self.index.cell_parameters()
        return outputs | {
            "status": Output(dims, np.int8, Status.NO_DATA, STATUS_ATTRS),
            "n_invalid": Output({}, np.int32, 0, _INVALID_ATTRS),
        }

    def normal_outputs(self) -> dict[str, Output]:
        """The climate of each input, which a fit keeps so that new data can be checked."""
        dims, outputs = {self.seasons.dim: self.seasons.count}, {}
        for name, cleaner in self.cleaners.items():
            units = {"units": cleaner.variable.units} if cleaner.stated else {}
            for key, what in zip(normal_names(name), ("Mean", "Standard deviation"), strict=True):
                attrs = {"long_name": f"{what} of {name} in the calibration period"}
                outputs[key] = Output(dims, attrs=attrs | units)
        return outputs

    @property
    def attrs(self) -> dict[str, Any]:
        """The choices that are not the index's own options."""
        inputs = (
            f"{name} ({cleaner.variable.units if cleaner.stated else 'no units'})"
            for name, cleaner in self.cleaners.items()
        )
        return ({} if self.has_scale_dim else {"scale": self.scales[0]}) | {
            "freq": self.seasons.steps.freq,
            "calibration": str(self.period),
            "inputs": ", ".join(inputs),
            **({"first_step": self.seasons.steps.label(0)} if self.index.is_recursive else {}),
        }

    def run(self, raw: Tiles, wanted: tuple[str, ...]) -> Tiles:
        """The `wanted` outputs. The index is fitted unless `raw` holds its parameters."""
        results: Tiles = {}
        has_normals = normal_names(next(iter(self.cleaners)))[0] in wanted
        series, n_invalid, is_unbelievable = self.clean(raw, results if has_normals else None)
        results["n_invalid"] = n_invalid
        n_tiles, given = len(n_invalid), self.given(raw)
        if isinstance(self.index, Recursive):
            results |= self.index.run(self, series, given)
            if "status" in results:
                _mark_unbelievable(results["status"], is_unbelievable)
            return results
        by_scale = (n_tiles, self.seasons.count, len(self.scales))
        if self.index.name in wanted:
            shape = (n_tiles, len(self.position), len(self.scales), LANES)
            results[self.index.name] = tiles.empty(shape, self.dtype)
        for column, scale in enumerate(self.scales):
            sample = self.sample(series, scale)
            parameters = self.at_scale(given, column) if given else self.fit(sample)
            if not given and is_unbelievable.any():
                by_cell = parameters["status"].reshape(n_tiles, -1, LANES)
                _mark_unbelievable(by_cell, is_unbelievable)
            for name in parameters.keys() & wanted:
                values = parameters[name]
                if column == 0:
                    results[name] = np.empty((*by_scale, *values.shape[1:]), values.dtype)
                results[name][:, :, column] = values.reshape(*by_scale[:2], *values.shape[1:])
            if self.index.name in wanted:
                scores = self.index.transform(sample, parameters, self.dtype)
                self._put_in_time_order(
                    scores, parameters.get("status"), column, results[self.index.name]
                )
        return results

    def rerun(self, raw: Tiles) -> Tiles:
        """The index of data that a fit has counted. Only what became of the index is told."""
        with uncounted() as sums:
            results = self.run(raw, (self.index.name,))
        for finding, numbers in sums.items():
            if isinstance(finding, _EmptyOrClipped):
                gather(finding, *numbers)
        return results

    def _put_in_time_order(
        self, scores: np.ndarray, status: np.ndarray | None, column: int, out: np.ndarray
    ) -> None:
        """Put the `scores` of one scale in time order, and count what became of them."""
        rows, clip = self.seasons.slot[self.position], getattr(self.index, "clip", None)
        limit = clip * (1 - 1e-6) if clip and clip >= 2 else np.inf  # a low clip is meant to hold
        scores = scores.reshape(len(out), -1, LANES)
        known, clipped = windows.take_rows(scores, rows, column, limit, out)
        outcomes: Any = (0,) * len(Status)
        if not known and status is not None:
            outcomes = np.bincount(status.ravel(), minlength=len(Status))
            outcomes[Status.NO_DATA] = 0  # spare lanes have it too
        is_fitted_here = status is not None
        finding = _EmptyOrClipped(self.index.name, self.scales[column], len(rows), is_fitted_here)
        gather(finding, known, clipped, *outcomes)

    def in_order(self, params: xr.Dataset) -> xr.Dataset:
        """`params` with January first, as tiles take them, however the user has sorted them."""
        seasons = params.indexes.get(self.seasons.dim)
        is_sorted = seasons is None or seasons.is_monotonic_increasing
        return params if is_sorted else params.sortby(self.seasons.dim)

    def given(self, raw: Tiles) -> Tiles:
        """Whatever `raw` holds besides the inputs, which is parameters."""
        return {name: values for name, values in raw.items() if name not in self.cleaners}

    def at_scale(self, given: Tiles, column: int) -> Tiles:
        """The parameters of one scale, by group as those of a `Sample` are."""
        chosen = {n: v[:, :, column] if self.has_scale_dim else v for n, v in given.items()}
        return {n: np.ascontiguousarray(v).reshape(-1, *v.shape[2:]) for n, v in chosen.items()}
