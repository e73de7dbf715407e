"""A stored index with its parameters and recipe, and how a first run makes one."""

import functools
import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output
from gridrought.cube.tally import uncounted
from gridrought.errors import InputError
from gridrought.indices.definition import Index
from gridrought.indices.fitting import saved_index
from gridrought.indices.pipeline import read_inputs
from gridrought.io.writing.conventions import plain_attribute
from gridrought.monitor import recent
from gridrought.monitor.cells import on_grid, on_stations, station_dim
from gridrought.monitor.joining import load_if_small, steps_of
from gridrought.monitor.recipe import StoreRecipe
from gridrought.monitor.search import from_day, marked_preliminary
from gridrought.records.inputs import Data
from gridrought.records.periods import Period, read_period
from gridrought.records.provenance import FITTED_THROUGH, fitted_through
from gridrought.records.record import Record
from gridrought.records.step_status import (
    REWRITES,
    STATUS,
    awaited_anywhere,
    in_steps,
    incomplete_steps,
    listing_incomplete,
    numbered,
    preliminary_steps,
    step_status,
)
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import dated_dims, source_days, time_dim

_CHOICES = ("freq", "calibration", "inputs", "scale", "pet_method")
_WHOLE_RECORD = 10**9
_OF_THE_FILE = ("history", "source", "Conventions", "gridrought_recipe", "gridrought_run")


@dataclass(frozen=True)
class IndexStore:
    """`dataset` holds the index and its parameters. It has `steps`, which may skip some."""

    dataset: xr.Dataset
    index: Index
    recipe: StoreRecipe

    @functools.cached_property
    def array(self) -> xr.DataArray:
        return main_series(self.dataset, self.index)

    @functools.cached_property
    def dim(self) -> Hashable:
        return time_dim(self.array)

    @functools.cached_property
    def steps(self) -> Steps:
        return steps_of(self.array, self.dataset.attrs["freq"])

    @property
    def cell_dims(self) -> list[Hashable]:
        return [dim for dim in self.array.dims if dim not in (self.dim, "scale")]

    @property
    def stations(self) -> Hashable | None:
        return station_dim(self.array, self.cell_dims)

    @property
    def scale(self) -> int | list[int]:
        return _scale(self.array)

    @property
    def max_missing(self) -> int:
        return int(self.dataset.attrs.get("max_missing", 0))

    @property
    def lead_in(self) -> int:
        """How many steps before its own a value depends on."""
        return _WHOLE_RECORD if self.index.is_recursive else int(np.max(self.scale)) - 1

    @property
    def cached_steps(self) -> int:
        """Of how many steps it caches the inputs."""
        return self.look_back + self.lead_in

    @property
    def look_back(self) -> int:
        return in_steps(self.recipe.look_back, self.steps)

    @property
    def preliminary(self) -> np.ndarray:
        """The numbers of the steps that it has as preliminary."""
        return marked_preliminary(self.dataset, self.steps)

    @property
    def calibration(self) -> Period:
        """Its period, up to the last step that the fit saw. Later ones never join it."""
        period = read_period("calibration", self.dataset.attrs["calibration"])
        last = self.steps[numbered(self.steps) <= (self.recipe.fitted_step or 0)]
        if len(last) and last.first_day[-1] + last.days[-1] < period.days(last.calendar)[1]:
            return replace(period, last=read_period("calibration", last.last_day(-1)).last)
        return period


def main_series(dataset: xr.Dataset, index: Index) -> xr.DataArray:
    """The index in `dataset`, or the first of its series, such as Palmer's `pdsi`."""
    name, *_ = index.results(Output())
    if name not in dataset:
        raise InputError(
            f"The store holds no {name!r} to extend. If it holds only parameters, pass it as "
            "params (--params), and name the index's own store as the one to update."
        )
    return dataset[name]


def read_from(store: IndexStore, data: xr.Dataset) -> Record:
    """The record of the store's inputs in `data`."""
    return read_inputs(store.index, store.index.select(data), store.steps.freq, store.max_missing)


def _scale(holder: xr.DataArray | xr.Dataset) -> Any:
    return holder["scale"].values.tolist() if "scale" in holder.dims else holder.attrs.get("scale")


def parameters_in(dataset: xr.Dataset) -> xr.Dataset:
    """`dataset` without its steps, if it has any."""
    return dataset.drop_dims([*dated_dims(dataset), recent.RECENT_DIM], errors="ignore")


def _check_alike(stored: xr.DataArray, index: Index, params: xr.Dataset) -> None:
    """A record that changes its definition midway would show a drought that never was."""
    ours = index.attrs | params.attrs | {"scale": _scale(params)}
    theirs = stored.attrs | {"scale": _scale(stored)}
    for name in (name for name in (*_CHOICES, *index.options) if name != "covariates"):
        new, old = (np.ravel(plain_attribute(attrs.get(name))).tolist() for attrs in (ours, theirs))
        if new != old and not (name == "pet_method" and name not in params.attrs):
            raise InputError(
                f"The stored index has {name}={theirs.get(name)!r} and the update would have "
                f"{ours.get(name)!r}. Use the parameters and options that it was made with."
            )


def is_fitted(params: xr.Dataset, cell_dims: list[Hashable]) -> xr.Variable:
    """The cells with a fit for some season."""
    status = params.variables["status"]
    return load_if_small(status <= 1).any([dim for dim in status.dims if dim not in cell_dims])


def with_parameters(dataset: xr.Dataset, index: Index, params: xr.Dataset) -> xr.Dataset:
    """`dataset` with `params` for its cells. Any that it has must be the same."""
    stored, params = main_series(dataset, index), parameters_in(params)
    dims = [dim for dim in stored.dims if dim in params["status"].dims and dim != "scale"]
    for dim in params.dims:  # a cell that was selected from the grid
        if dim in stored.coords and not stored[dim].ndim and dim != "scale":
            params = on_grid("The fit", params, stored.expand_dims(dim), [dim]).squeeze(dim)
    if (stations := station_dim(stored, dims)) is not None and stations in params.indexes:
        params = on_stations(params, stations, stored.get_index(stations))
    params = on_grid("The fit", params, stored, dims)
    variables = {key: array.variable for key, array in params.items()}
    if "status" in dataset:
        has_fit, has_other = is_fitted(dataset, dims), is_fitted(params, dims)
        for key in variables.keys() & dataset.keys() - {"n_invalid"}:
            old, new = load_if_small(dataset.variables[key]), load_if_small(variables[key])
            if ((abs(old - new) > 1e-6 * abs(old)) & has_fit & has_other).any():
                raise InputError(
                    f"The store's parameters have other values of {key!r} than those given. Leave "
                    "out params (--params), or make a new store with them."
                )
        if not (has_other & ~has_fit).any():
            return dataset
        names = variables.keys() & dataset.keys()
        variables = {key: dataset.variables[key].where(has_fit, variables[key]) for key in names}
    labels = {dim: params[dim].variable for dim in params.indexes if dim not in dataset.dims}
    return _with_attrs_of(params, dataset.assign_coords(labels).assign(variables))


def _with_attrs_of(params: xr.Dataset, dataset: xr.Dataset) -> xr.Dataset:
    attrs = {key: value for key, value in params.attrs.items() if key not in _OF_THE_FILE}
    return dataset.assign_attrs(attrs | dataset.attrs)


def open_index(
    dataset: xr.Dataset, recipe: StoreRecipe, params: xr.Dataset | None, changes: Mapping[str, Any]
) -> IndexStore:
    """The store that `dataset` is, if `params` and `changes` agree with it."""
    if params is None and "status" not in dataset:
        raise InputError(
            "The store holds no parameters. Pass those of gd.fit as params (--params), once."
        )
    fit = dataset if params is None else params
    index, freq = saved_index(fit, **changes), fit.attrs.get("freq")
    stored = main_series(dataset, index)
    if "freq" not in stored.attrs or not stored.indexes[time_dim(stored)].is_monotonic_increasing:
        raise InputError(
            f"The stored {index.name} is not as gridrought writes it for these parameters: "
            f"{freq} by {freq}, with its attributes. Compute it again."
        )
    _check_alike(stored, index, fit)
    store = IndexStore(with_options(_with_attrs_of(fit, dataset), index), index, recipe)
    if store.recipe.fitted_step is None:  # an empty step at the end was not in the fit
        last = len(store.steps) - 1
        if read_period("calibration", fit.attrs["calibration"]).holds(store.steps)[-1]:
            while last and not stored.variable.isel({store.dim: last}).notnull().any():
                last -= 1
        recipe = replace(store.recipe, fitted_step=int(numbered(store.steps)[last]))
        store = replace(store, recipe=recipe)
    return store


def with_options(dataset: xr.Dataset, index: Index) -> xr.Dataset:
    """With parameters that say the options of `index`, such as its latest covariates."""
    options = json.dumps(index.options, default=lambda value: value.tolist())
    return dataset.assign_attrs(options=options)


def described(arrays: Mapping[str, xr.DataArray], data: Data) -> dict[str, dict[str, Any]]:
    """What `StoreRecipe.inputs` keeps of each input, where it is known."""
    found = {}
    for name, array in arrays.items():
        facts = {"product": data.attrs.get("product"), "step": source_days(array)}
        facts |= {FITTED_THROUGH: fitted_through(array.attrs), REWRITES: array.attrs.get(REWRITES)}
        found[name] = {k: v for k, v in facts.items() if v == v and v not in (None, "cf")}
    return found


def with_status(
    store: IndexStore, inputs: recent.StepInputs, is_preliminary: np.ndarray, is_waiting: np.ndarray
) -> xr.Dataset:
    """The dataset with its latest `inputs`, the status of each step, and its recipe.

    `is_waiting` marks the steps that an input says are incomplete, as a merge may.
    """
    numbers, dim = numbered(store.steps), store.dim
    inputs = inputs.on(np.intersect1d(inputs.numbers, numbers[-store.cached_steps :]))
    gaps = xr.Variable((), 0)
    for name, values in inputs.variables.items():
        gaps = gaps + awaited_anywhere(values, inputs.flags.get(name), inputs.dim, store.steps)
    is_watched = xr.Variable([dim], np.isin(numbers, inputs.numbers[-store.look_back :]))
    rows = np.minimum(np.searchsorted(inputs.numbers, numbers), len(inputs.numbers) - 1)
    if gaps.chunks:
        gaps = gaps.chunk(-1)
    is_waiting = is_waiting & is_watched.values
    status = {STATUS: step_status((gaps[rows] > 0) & is_watched | is_waiting, is_preliminary)}
    status[STATUS].attrs |= listing_incomplete(store.steps, is_waiting)
    return recent.with_inputs(store.dataset, inputs).assign(status).assign_attrs(store.recipe.attrs)


def with_recipe(
    result: xr.Dataset,
    data: Data,
    reading: Mapping[str, Any] | None = None,
    recipe: StoreRecipe | None = None,
) -> xr.Dataset:
    """An index with its parameters, as `fit_transform` makes it of `data`, ready for updates.

    `reading` has the options with which `data` was opened. Lazy data stays lazy.
    """
    index = saved_index(result)
    with uncounted():
        arrays = index.select(data)
        recipe = (recipe or StoreRecipe(refit=True)).read_with(reading or {})
        recipe = replace(recipe, inputs=described(arrays, data))
        store = IndexStore(result, index, recipe)
        first = store.steps.first_day[-store.cached_steps :][0]
        latest = xr.Dataset({n: from_day(a, first, store.steps.freq) for n, a in arrays.items()})
        series = read_from(store, latest)
        inputs = recent.inputs_of(series, latest, store.dim, store.max_missing, is_counted=False)
    marks = (of(arrays.values(), store.steps) for of in (preliminary_steps, incomplete_steps))
    return with_status(store, inputs, *marks)


def marked_waiting(store: IndexStore, steps: Steps) -> np.ndarray:
    """Which of `steps` the store has as incomplete because an input said so."""
    return incomplete_steps([store.dataset[STATUS]] if STATUS in store.dataset else [], steps)
