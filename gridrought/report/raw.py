"""A bulletin's raw data: the source of its index, or the companion of a stored one."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.tally import judged_now, uncounted
from gridrought.errors import InputError, OptionError, advice
from gridrought.indices.fitting import fit_transform, saved_index
from gridrought.indices.inputs import open_inputs, split_options, uses_pet, variables_used, with_pet
from gridrought.io.files import Files, is_files
from gridrought.io.workspace import Workspace
from gridrought.records.inputs import Data
from gridrought.records.options import plain
from gridrought.report.region import ReportedRegion
from gridrought.report.subject import (
    SCALES,
    Subject,
    as_dataset,
    cells_of,
    stored_indices,
    with_classes,
)


def open_raw(
    data: Data | Files, name: str, pet: str | None, options: Mapping[str, Any]
) -> xr.Dataset:
    """The inputs of index `name`."""
    needs = split_options(name, options)[0].inputs
    shared = {n: options[n] for n in ("calibration", "freq", "max_missing") if n in options}
    if is_files(data):
        return open_inputs(needs, data, pet=pet, **shared)
    dataset = as_dataset(data, needs[0][0] if needs else "value")
    if pet is None:
        return dataset
    if not uses_pet(needs):
        raise OptionError(f"This index does not use PET. Leave out {advice(pet=pet)}.")
    return with_pet(dataset, pet, shared.get("freq", "month"), shared.get("calibration"))


def raw_cells(data: xr.Dataset, name: str, options: Mapping[str, Any]) -> xr.DataArray:
    return cells_of(next(iter(split_options(name, options)[0].select(data).values())))


def from_raw(
    data: xr.Dataset,
    name: str,
    options: Mapping[str, Any],
    scheme: str | None,
    region: ReportedRegion,
    space: Workspace,
    more_inputs: list[str],
) -> Subject:
    """Fit index `name`. The input is read once, with the variables `more_inputs`."""
    options = dict(options)
    scale = options.pop("scale")
    usual = split_options(name, options)[1].get("scale")
    scale = (SCALES if usual == 1 else usual) if scale is None else scale
    scales = [1] if scale is None else list(dict.fromkeys(np.ravel(plain(scale)).tolist()))
    index, fit = split_options(name, options | ({} if scale is None else {"scale": scales}))
    names = [*variables_used(index, data), *(name for name in more_inputs if name in data)]
    inputs = region.select(data[list(dict.fromkeys(names))])
    if inputs.chunks:  # a mistake in the options should show before a long read
        with uncounted(), warnings.catch_warnings(action="ignore"):
            planned = fit_transform(index, inputs, **fit)
        first = planned[stored_indices(planned)[0]]
        with_classes(first, scheme or first.attrs.get("scheme"))
    inputs = space.keep(inputs)
    with judged_now():  # wrong units must stop the run before there is a page
        fitted = space.keep(fit_transform(index, inputs, **fit))
    variable = stored_indices(fitted)[0]
    own = fitted[variable]
    fitted[variable], classes = with_classes(own, scheme or own.attrs.get("scheme"))
    return Subject(fitted, variable, scales, classes, region, False, inputs, options)


def with_inputs(subject: Subject, data: xr.Dataset, space: Workspace) -> Subject:
    """A stored index, with the `data` that it was made from."""
    store = subject.fitted
    if "options" not in store.attrs:
        raise InputError(
            "The index comes without its parameters, so the data cannot be read as it was. "
            "Pass the raw data as the source, or a store that an index's command wrote."
        )
    options = saved_index(store).options | {"max_missing": store.attrs.get("max_missing", 0)}
    inputs = space.keep(subject.region.select(data))
    return replace(subject, inputs=inputs, options=subject.options | options)
