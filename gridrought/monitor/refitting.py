"""A new fit for the cells whose calibration data has changed, and for new stations."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from gridrought.errors import InputError, advice
from gridrought.indices.fitting import fit_transform
from gridrought.monitor.index_store import IndexStore, is_fitted
from gridrought.monitor.joining import Joined, load_if_small
from gridrought.monitor.window import Window
from gridrought.records.step_status import numbered


def _can_fit(window: Window) -> bool:
    """A region's parameters are not those of one cell's data."""
    store = window.store
    return store.index.needs_calibration(list(window.arrays)) and "region" not in store.dataset


def needs_refit(window: Window, joined: Joined) -> np.ndarray:
    """The rows of the calibration period that have changed, if the fit is to follow them."""
    rows = window.spread(joined.differs) | window.is_revised
    if window.store.stations is None:  # a station that has no fit is given one in `refitted`
        rows |= window.with_any("late")
    is_followed = window.store.recipe.refit and _can_fit(window)
    return (
        rows & window.changed(joined) & window.store.calibration.holds(window.steps) & is_followed
    )


def _refit_error(store: IndexStore, step: str, lack: str) -> InputError:
    return InputError(
        f"The data of {step} has changed. That is in the calibration period, {store.calibration}, "
        f"so the fit changes too, and for that the data lacks {lack}. Give the whole record, or "
        f"keep the fit as it is from now on: {advice(refit=False)}."
    )


def refitted(window: Window, joined: Joined) -> tuple[xr.Dataset | None, int]:
    """The store's dataset with the new parameters, if any, and how many cells had others."""
    store, is_due = window.store, needs_refit(window, joined)
    dataset = store.dataset
    # Stations are few, so their fits are checked whenever the data allows.
    if not (is_due.any() or (store.stations is not None and _can_fit(window))):
        return None, 0
    is_known = np.isin(numbered(store.steps), window.numbers[window.is_given | window.is_cached])
    if not is_known.all() or window.start:
        if is_due.any():
            first = store.steps.label(int(is_known.argmin()))
            raise _refit_error(store, window.steps[is_due].label(0), f"steps from {first} on")
        return None, 0
    is_seen = xr.DataArray(window.numbers <= (store.recipe.fitted_step or 0), dims=[window.dim])
    options: Any = {
        name: dataset.attrs[name] for name in {"calibration", "freq", "pool"} & {*dataset.attrs}
    }
    data = window.data.where(is_seen)
    maps: Any = {
        name: dataset[name] for name, value in store.index.options.items() if str(value) == "map"
    }
    index = replace(store.index, **maps)
    fit = load_if_small(fit_transform(index, data, scale=store.scale, with_index=False, **options))
    has_fit = is_fitted(dataset, store.cell_dims)

    def in_cell(where: xr.Variable) -> xr.Variable:
        return load_if_small(where.any([dim for dim in where.dims if dim not in has_fit.dims]))

    names = [name for name in fit if name in dataset and name != "n_invalid"]
    old, differs = (
        {name: load_if_small(dataset.variables[name]) for name in names},
        xr.zeros_like(has_fit),
    )
    for name in (name for name in names if not str(name).startswith(("mean_", "std_"))):
        before, now = old[name], fit.variables[name]
        is_other = (abs(now - before) > 1e-7 * abs(before)) | (now.isnull() != before.isnull())
        differs = differs | in_cell(is_other)
    differs, is_lost = differs & (~has_fit | store.recipe.refit), in_cell(joined.stays)
    in_period = xr.Variable([window.dim], store.calibration.holds(joined.steps))
    if (differs & is_lost & in_cell(joined.changes & in_period)).any():
        raise _refit_error(store, window.steps[is_due].label(0), "values that the store has")
    if not (differs := differs & ~is_lost).any():
        return None, 0
    new = {}
    for name, values in old.items():
        new[name] = values.where(~differs, fit.variables[name]).transpose(*values.dims)
        new[name].attrs = values.attrs
    return dataset.assign(new), int((differs & has_fit).sum())
