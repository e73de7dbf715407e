"""The inputs of a forecast on one timeline, which runs on past the data to the last lead."""

import contextlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Tiles
from gridrought.cube.tally import count, uncounted
from gridrought.errors import InputError
from gridrought.forecasting.neighbours import mean_of_neighbours
from gridrought.forecasting.predictors import Predictors, named_predictors, read_predictor
from gridrought.forecasting.runs import RUN_DIMS, Ensembles, ModelRuns, read_runs
from gridrought.forecasting.settings import MAX_LEAD_YEARS, Settings
from gridrought.indices.definition import Index
from gridrought.indices.pipeline import read_inputs
from gridrought.records.cleaning import Cleaner
from gridrought.records.inputs import Data
from gridrought.records.missing import without_codes
from gridrought.records.periods import Period, last_step
from gridrought.records.record import Record, read_record
from gridrought.records.steps import Steps, steps_of_years

OWN, DEMAND, NEIGHBOURS = "own", "pet", "neighbours"


def predictor_key(name: str) -> str:
    return f"predictor_{name}"


class Batch(NamedTuple):
    """The index's `OWN` series, any `DEMAND` in it, predictors and runs; the unbelievable cells."""

    series: Tiles
    is_unbelievable: np.ndarray


@dataclass(frozen=True)
class Timeline:
    """What crosses the bridge with the arrays. Nothing after step `last` is ever read.

    The cleaners give a row for each of `steps`. What those named in `counted` remove has
    been counted already, and is not told again.
    """

    index: Index
    inputs: dict[str, Cleaner]
    predictors: dict[str, Cleaner]
    steps: Steps
    last: int
    counted: frozenset[str]
    runs: ModelRuns | None

    @property
    def is_rain(self) -> bool:
        return list(self.inputs) == ["pr"]

    @property
    def names(self) -> list[str]:
        """Those of the series in a batch."""
        keys = self.runs.keys if self.runs else []
        return [OWN, *(name for name in self.inputs if name == DEMAND), *self.predictors, *keys]

    def read(self, raw: Tiles) -> Batch:
        cleaned = {}
        for name, cleaner in (self.inputs | self.predictors).items():
            with uncounted() if name in self.counted else contextlib.nullcontext():
                cleaned[name] = cleaner.inspect(raw[name])
        (own,) = self.index.combine({name: cleaned[name].values for name in self.inputs}).values()
        series = {OWN: own} | {name: cleaned[name].values for name in self.names if name in cleaned}
        series |= self.runs.read(raw, own) if self.runs else {}
        return Batch(series, np.any([cleaned[name].is_unbelievable for name in self.inputs], 0))


@dataclass(frozen=True)
class Inputs:
    """All that a forecast reads.

    The index's `record`, the `predictors` by the user's names, the `means` of an ensemble's runs,
    and the timeline of them all.
    """

    record: Record
    predictors: dict[str, Record]
    means: dict[str, xr.DataArray]
    timeline: Timeline

    @property
    def arrays(self) -> dict[str, xr.DataArray]:
        """For `map_cells`, by their keys in the timeline."""
        predictors = {predictor_key(name): own.data for name, own in self.predictors.items()}
        return self.record.arrays | predictors | self.means

    @property
    def by_name(self) -> dict[str, xr.DataArray]:
        """The arrays under the names that the user knows."""
        return (
            {name: own.data for name, own in self.predictors.items()}
            | self.means
            | self.record.arrays
        )

    @property
    def core(self) -> list[Hashable]:
        dims = dict.fromkeys(own.dim for own in (self.record, *self.predictors.values()))
        return [*dims, *RUN_DIMS]

    @property
    def units(self) -> dict[str, str]:
        """Each input's units, which must stay the same for a saved model."""
        cleaners = self.timeline.inputs | self.timeline.predictors
        return {key: c.variable.units if c.stated else "no units" for key, c in cleaners.items()}

    def already_counted(self, names: Iterable[str] | None = None) -> "Inputs":
        """For a later pass, after one that has counted what it removed from some arrays, or all."""
        counted = self.timeline.counted.union(self.arrays if names is None else names)
        return replace(self, timeline=replace(self.timeline, counted=counted))

    def only(self, *, predictors: bool, runs: bool) -> "Inputs":
        """Without the predictors or the runs, unless they are wanted."""
        timeline = replace(
            self.timeline,
            predictors=self.timeline.predictors if predictors else {},
            runs=self.timeline.runs if runs else None,
        )
        others, means = self.predictors if predictors else {}, self.means if runs else {}
        return Inputs(self.record, others, means, timeline)

    def stamps(self, rows: slice) -> np.ndarray:
        """The data's own stamps where it has them all, else the start of each step."""
        own, steps = self.record.data[self.record.dim].values, self.timeline.steps[rows]
        keys = self.record.steps.key[self.record.position]
        if np.isin(steps.key, keys).all():
            return own[np.searchsorted(keys, steps.key)]
        return steps.stamps(own)


def _up_to(record: Record, steps: Steps, last: int) -> dict[str, Cleaner]:
    """Cleaners with a row for each of `steps`, which read none after `last`."""
    is_read = np.arange(len(steps)) <= last
    cleaners = record.cleaners_on(steps).items()
    return {name: replace(own, source=np.where(is_read, own.source, -1)) for name, own in cleaners}


def read_forecast_inputs(
    data: Data,
    predictors: Predictors | None,
    ensemble: Ensembles | None,
    settings: Settings,
    origin: str | Period | None = None,
    start: int | None = None,
    trained: ModelRuns | None = None,
    in_mm: bool = False,
) -> Inputs:
    """Everything up to `origin`, on a timeline that begins with the data or at the key `start`.

    An `origin` that is a period is read as far as the data goes. `in_mm` is for a result in
    millimetres, which unlike an index depends on the units being true.
    """
    index = settings.make_index()
    selected = index.select(data)
    if in_mm and selected["pr"].attrs.get("units"):
        trace, max_missing = index.options["trace"], settings.max_missing
        record = read_record(selected, settings.freq, trace=trace, max_missing=max_missing)
    else:
        record = read_inputs(index, selected, settings.freq, settings.max_missing)
    own, named = record.steps, named_predictors(predictors, data)
    last = len(own) - 1 - record.ends_early
    if isinstance(origin, Period):
        last = min(int(np.flatnonzero(origin.holds(own)).max(initial=0)), last)
    elif origin is not None:
        last = min(last_step("origin", origin, own), last)
    if last < 0:
        raise InputError(f"The data holds no complete {settings.freq}. Give at least one.")
    others = {}
    for name, array in named.items():
        is_shared = array.ndim < record.data.ndim  # its codes would be counted in every cell
        others[name] = read_predictor(
            name, without_codes(array.rename(name)) if is_shared else array, settings
        )
    for name, other in others.items():
        count(
            other.steps.key[-1] < own.key[last],
            f"The predictor {name!r} ends before {own.label(last)}. Its training mean stands in; "
            "shift it by its usual delay to make use of it.",
        )
    if settings.neighbours:
        if NEIGHBOURS in others:
            raise InputError(
                f"The option neighbours adds a predictor {NEIGHBOURS!r}. Rename the one you gave."
            )
        others[NEIGHBOURS] = mean_of_neighbours(record, settings.neighbours)
    start = int(own.key[0]) if start is None else start
    years = start // own.per_year, max(int(own.year[last]), start // own.per_year)
    steps = steps_of_years(own.freq, own.calendar, years[0], years[1] + MAX_LEAD_YEARS + 1)
    steps = steps[steps.key >= start]
    last = int(np.searchsorted(steps.key, own.key[last], side="right")) - 1
    steps = steps[: last + 1 + max(settings.leads)]
    cleaners = {
        predictor_key(name): cleaner
        for name, other in others.items()
        for cleaner in _up_to(other, steps, last).values()
    }
    counted = frozenset(
        predictor_key(name)
        for name, array in named.items()
        if any(array.data is used.data for used in selected.values())
    )
    runs: ModelRuns | None = None
    means: dict[str, xr.DataArray] = {}
    if ensemble is not None:
        runs, means = read_runs(ensemble, record, steps, last, trained)
    timeline = Timeline(index, _up_to(record, steps, last), cleaners, steps, last, counted, runs)
    return Inputs(record, others, means, timeline)
