"""The runs of seasonal models, as ensemble means on the cells and the timeline of a forecast."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Tiles
from gridrought.cube.grid import find_lat_lon, grid_of
from gridrought.cube.tally import count, tallied
from gridrought.cube.threads import in_threads
from gridrought.errors import InputError, OptionError, listed
from gridrought.io.ensembles.opening import EnsembleSource, in_own_layout
from gridrought.kernels import hindcasts, tiles
from gridrought.records.missing import OWN_CODES, Codes, blank_codes, codes_of, free_of_codes
from gridrought.records.periods import MIN_YEARS
from gridrought.records.provenance import provenance
from gridrought.records.record import Record
from gridrought.records.steps import Steps
from gridrought.spatial.regrid import regrid
from gridrought.spatial.stations import at_stations

Ensembles: TypeAlias = EnsembleSource | Mapping[str, EnsembleSource]

RUN_DIMS = ("run_start", "run_lead", "run_moment")
_SAME_PLACE = 2.0  # degrees between a model's one point and the data's


def run_keys(source: str, lead: int) -> tuple[str, str]:
    """The names of two series: the mean of the members, and their variance."""
    return f"run_{source}_{lead}", f"run_{source}_{lead}_variance"


@dataclass(frozen=True)
class ModelRuns:
    """A source is one variable of one model, by the name that messages use: "seas5's pr".

    Each has `leads`, and `starts` among the steps. A run serves for `delay` months after the first.
    """

    leads: dict[str, list[int]]
    starts: dict[str, np.ndarray]
    delay: int

    @property
    def keys(self) -> list[str]:
        return [k for source, own in self.leads.items() for n in own for k in run_keys(source, n)]

    def read(self, raw: Tiles, like: np.ndarray) -> Tiles:
        """The series of each source and lead, by the step of the start. Rain is its square root."""
        series: Tiles = {}
        for source, leads in self.leads.items():
            starts = self.starts.get(source, np.empty(0, int))
            placed = tiles.empty((len(leads), 2, *like.shape))
            placed[:, :, :, np.bincount(starts, minlength=like.shape[1]) == 0] = np.nan
            if len(starts):
                placed[:, :, :, starts] = raw[source].transpose(2, 3, 0, 1, 4)
            for lead, moments in zip(leads, placed, strict=True):
                series.update(zip(run_keys(source, lead), moments, strict=True))
        return series

    def cover(self, origins: np.ndarray, ahead: range) -> np.ndarray:
        """Whether each origin has a run for any of the months `ahead` of it."""
        found = np.zeros(len(origins), bool)
        for source, starts in self.starts.items():
            for delay in range(self.delay + 1):
                if any(lead - delay in ahead for lead in self.leads[source]):
                    found |= np.isin(origins + 1 - delay, starts)
        return found

    def tell_of_empty(self, series: Tiles, start: int) -> None:
        """Tell of cells that have hindcasts, and no value in the run from step `start`."""
        for source, starts in self.starts.items():
            if start in starts:
                means = [series[run_keys(source, lead)[0]] for lead in self.leads[source]]
                tile, lane = np.nonzero(np.isnan([own[:, start] for own in means]).all(axis=0))
                count(
                    any(np.isfinite(own[tile, :, lane]).any() for own in means),
                    f"The latest run of {source} is empty in some or all cells. There the forecast "
                    "uses other models, the run before, or none.",
                )

    def check_hindcasts(self, steps: Steps, cut: int) -> None:
        for source, starts in self.starts.items():
            years = np.bincount(steps.season[starts[starts <= cut]], minlength=1).max()
            if years < MIN_YEARS:
                raise InputError(
                    f"There are {years} years of runs of {source} in the training period, "
                    f"{steps.label(0)} to {steps.label(cut)}, and its calibration needs "
                    f"{MIN_YEARS}. Give its hindcasts too. In a backtest, end the training later "
                    "or use validation='leave-year-out'."
                )

    def check_origin(self, steps: Steps, origin: int, windows: list[range]) -> None:
        """Refuse a forecast that no run reaches, and tell of models and months that lack one."""
        wanted = steps.label(origin + 1)
        if not any(self.cover(np.array([origin]), ahead)[0] for ahead in windows):
            raise InputError(
                f"No run of the ensemble reaches the months after {steps.label(origin)}, the "
                f"origin. Add the run that starts in {wanted}, or set origin to the month before "
                "a run. The observations must reach that month."
            )
        if lacking := [source for source, leads in self.leads.items() if 1 not in leads]:
            count(1, f"There is no lead 1 in {listed(lacking)}, which holds most of a run's skill.")
        late = [source for source in self.leads if origin + 1 not in self.starts.get(source, ())]
        count(
            len(late),
            f"There is no run from {wanted} for {listed(late)}. The forecast uses the latest start "
            "that any model has.",
        )


def _moments(values: np.ndarray, codes: Codes, name: str) -> np.ndarray:
    """From (starts, leads, members, ...) to (starts, leads, 2, ...)."""
    out = np.empty((*values.shape[:2], 2, *values.shape[3:]), np.float32)

    def of_run(start: int) -> None:
        run = np.ascontiguousarray(values[start], np.float32).reshape(*values.shape[1:3], -1)
        own, is_rain = out[start].reshape(len(run), 2, -1), name == "pr"
        if hindcasts.member_moments(run, is_rain, *free_of_codes(codes), own):
            run = blank_codes(run, codes, f"{name} of the ensemble")
            hindcasts.member_moments(run, is_rain, -np.inf, np.inf, own)

    with tallied(is_whole=False):
        in_threads(of_run, range(len(values)))
    return out


def _summarised(array: xr.DataArray) -> xr.DataArray:
    """With the mean and the variance in place of the members, which are read this once."""
    moments = functools.partial(_moments, codes=codes_of(array.attrs), name=str(array.name))
    if array.chunks:
        values = array.data.rechunk({0: "auto", 2: -1}) if len(array.chunks[2]) > 1 else array.data
        chunks = (*values.chunks[:2], (2,), *values.chunks[3:])
        values = values.map_blocks(moments, chunks=chunks, meta=np.empty((0,) * values.ndim, "f4"))
    else:
        values = moments(array.values)
    coords = {name: own for name, own in array.coords.items() if "member" not in own.dims}
    dims = ["run_moment" if dim == "member" else dim for dim in array.dims]
    attrs = provenance(array) | {OWN_CODES: np.empty(0)}  # what it holds now is no code
    return xr.DataArray(values, coords, dims, "ensemble", attrs)


def _on_cells(mean: xr.DataArray, cells: xr.DataArray) -> xr.DataArray:
    """`mean` at the places of `cells`. Stations and zones without a grid pair by their labels."""
    if find_lat_lon(mean) is None or find_lat_lon(cells) is None:
        return mean
    own, wanted = grid_of(mean), grid_of(cells)
    if own.size == 1:
        across = abs((wanted.lon - own.lon.item() + 180) % 360 - 180)
        if np.nanmin(np.hypot(wanted.lat - own.lat.item(), across)) > _SAME_PLACE:
            raise InputError(
                f"The ensemble is at {own.extent()}, far from the data at {wanted.extent()}. Give "
                "the runs for that place."
            )
        return mean.squeeze(own.dims).drop_vars(own.coords, errors="ignore")
    pairs = [(own.lat, wanted.lat), (own.lon, wanted.lon)]
    if own.kind == "points" or (own.dims == wanted.dims and all(np.array_equal(*p) for p in pairs)):
        return mean
    if wanted.kind != "points":
        return regrid(mean, cells)
    if wanted.dims:
        return at_stations(mean, cells, method="bilinear")
    place = {"site": (wanted.lat.item(), wanted.lon.item())}
    return at_stations(mean, place, method="bilinear").isel(station=0, drop=True)


def _sources(ensemble: Ensembles, variables: list[str]) -> dict[str, xr.DataArray]:
    is_named = isinstance(ensemble, Mapping) and not isinstance(ensemble, xr.Dataset)
    given: Any = ensemble if is_named else {"the ensemble": ensemble}
    sources: dict[str, xr.DataArray] = {}
    for label, source in given.items():
        runs = in_own_layout(source)
        if not runs.keys() & variables:
            raise InputError(
                f"The runs of {label} hold {listed(runs)}, and this index is forecast from "
                f"{' or '.join(variables)}. Give runs of that."
            )
        models = [(label, runs)]
        if "model" in runs.dims:
            models = [
                (n, runs.isel(model=i, drop=True)) for i, n in enumerate(runs["model"].values)
            ]
        for name, own in models:
            found = {f"{name}'s {v}": own[v] for v in variables if v in own}
            if found.keys() & sources.keys():
                raise InputError(f"Two models of the ensemble are called {name}. Rename one.")
            sources |= found
    if not sources:
        raise OptionError("ensemble is empty. Give at least one model, or leave it out.")
    return sources


def _months(array: xr.DataArray) -> np.ndarray:
    """The key of each start's step."""
    return array["start"].values.astype("datetime64[M]").astype(np.int64) + 1970 * 12


def read_runs(
    ensemble: Ensembles, record: Record, steps: Steps, last: int, trained: ModelRuns | None = None
) -> tuple[ModelRuns, dict[str, xr.DataArray]]:
    """The runs that start by the end of step `last`, and their means for the bridge.

    With `trained`, the sources and leads are those of an earlier fit.
    """
    if steps.freq != "month":
        raise OptionError(f"Ensembles are monthly, so freq={steps.freq!r} cannot use one.")
    sources = _sources(ensemble, ["pr"] if list(record.arrays) == ["pr"] else ["pr", "tas"])
    if trained and (unknown := sources.keys() - trained.leads.keys()):
        raise InputError(
            f"The forecaster was trained on {listed(trained.leads)}, and not on "
            f"{listed(sorted(unknown))}. Give the models under the same names."
        )
    rows = {name: _months(array) - steps.key[0] for name, array in sources.items()}
    used = {name: np.flatnonzero((own >= 0) & (own <= last + 1)) for name, own in rows.items()}
    starts = {name: rows[name][own] for name, own in used.items()}
    gaps = np.diff(np.unique(np.concatenate(list(starts.values()))))
    usual = int(np.median(gaps)) if len(gaps) else 1
    delay = trained.delay if trained else min(max(usual - 1, 1), 11)  # a run may come a month late
    furthest = len(steps) - 1 - last + delay
    cells = record.data.isel({record.dim: 0}, drop=True)
    leads, means = dict(trained.leads) if trained else {}, {}
    for name, array in sources.items():
        has = array["lead"].values.tolist()
        leads.setdefault(name, [lead for lead in has if lead <= furthest])
        shared = [lead for lead in has if lead in leads[name]]
        if not shared or not len(used[name]):
            raise InputError(
                f"There is no run of {name} for these months: they start from "
                f"{str(array['start'].values[0])[:7]} to {str(array['start'].values[-1])[:7]} with "
                f"leads {listed(has)}, and the data runs from {steps.label(0)} to "
                f"{steps.label(last)}. A run is used from the end of the month before its start."
            )
        # Slices, since starts and leads are in order, and a list would copy every member.
        first = has.index(shared[0])
        array = array.isel(
            start=slice(used[name][0], used[name][-1] + 1),
            lead=slice(first, has.index(shared[-1]) + 1),
        )
        mean = _on_cells(_summarised(array).reindex(lead=leads[name]), cells)
        scalars = [label for label, coordinate in mean.coords.items() if not coordinate.ndim]
        mean = mean.drop_vars(["lead", "start", *scalars])
        mean = mean.rename(lead="run_lead", start="run_start")
        means[name] = mean if record.data.chunks else mean.compute()
    return ModelRuns(leads, starts, delay), means
