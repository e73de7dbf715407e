"""Features from several files as one Dataset."""

import xarray as xr

from gridrought.cube.tally import count
from gridrought.errors import InputError, listed
from gridrought.learning.sites import leading, span_of
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import dated_dims, read_time, time_dim


def _on_one_grid(parts: list[xr.Dataset]) -> list[xr.Dataset]:
    for dim, labels in parts[0].indexes.items():  # providers differ in the order of latitudes
        parts = [
            part.isel({dim: slice(None, None, -1)})
            if dim in part.indexes and part.indexes[dim][::-1].equals(labels)
            else part
            for part in parts
        ]
    try:
        return list(xr.align(*parts, join="exact", exclude=["time"]))
    except ValueError:
        raise InputError("The features are on different grids. Use `gridrought regrid`.") from None


def _stamped_at_starts(part: xr.Dataset) -> tuple[xr.Dataset, Steps]:
    """One file stamps a month on its 1st, and another on its 16th."""
    part = part.sortby(dim := time_dim(part)).rename({dim: "time"})
    axis = read_time(leading(part))[1]
    steps, position = axis.locate()
    return part.assign_coords(time=steps[position].stamps(axis.stamps)), steps


def joined_features(parts: list[xr.Dataset]) -> xr.Dataset:
    """Over the steps that all have. Parts without time, such as soil maps, hold for every step."""
    names = [name for part in parts for name in part.data_vars]
    if len(set(names)) < len(names):
        raise InputError(f"A name occurs twice among the features {listed(names)}. Rename one.")
    parts, spans = list(parts), []
    dated = [position for position, part in enumerate(parts) if dated_dims(part)]
    if len(dated) > 1:
        for position in dated:
            parts[position], steps = _stamped_at_starts(parts[position])
            spans.append(steps)
    if len(kinds := {f"{steps.freq}s of the {steps.calendar} calendar" for steps in spans}) > 1:
        raise InputError(f"The features come in {' and in '.join(sorted(kinds))}. Use one.")
    joined = xr.merge(
        _on_one_grid(parts), join="inner", compat="override", combine_attrs="override"
    )
    if spans:
        periods = listed(dict.fromkeys(map(span_of, spans)))
        if not joined.sizes["time"]:
            raise InputError(f"The features share no time ({periods}). Give a common period.")
        every = set().union(*(parts[position].indexes["time"] for position in dated))
        count(
            len(every) - joined.sizes["time"],
            f"Steps that only some of the features have ({periods}) were left out: {{n}}.",
        )
    return joined
