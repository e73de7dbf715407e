"""Where a result came from, and the last date that anything fitted on the way to it saw."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from gridrought import __version__
from gridrought.errors import InputError, OptionError
from gridrought.records.periods import last_day_of, read_period

FITTED_THROUGH = "fitted_through"
LOOKS_AHEAD = "looks_ahead"  # marks a series that later steps revise, and says what to use instead
_STORED_PERIODS = ("calibration", "merge_calibration")  # all that outputs of version 1 say of it


def fitted_through(attrs: Mapping[Any, Any]) -> str | None:
    """The last day of the data in any fit behind a result, such as "2010-12-31"."""
    if FITTED_THROUGH in attrs:
        return str(attrs[FITTED_THROUGH])
    ends = []
    for name in attrs.keys() & _STORED_PERIODS:
        try:
            last = read_period(name, str(attrs[name])).last
        except OptionError:  # another program's attribute of the same name
            continue
        if last:
            year, month, day = last_day_of(last, "standard")
            ends.append(f"{year:04d}-{month:02d}-{day:02d}")
    return max(ends, default=None)


def provenance(*inputs: xr.DataArray | xr.Dataset, fitted: str | None = None) -> dict[str, str]:
    """The attributes that a result takes over from `inputs`, which every result must carry.

    `fitted` is the last day that the result's own fit saw, from `Steps.last_day`.
    """
    attrs = {"source": f"gridrought {__version__}"}
    if labels := [data.attrs["synthetic"] for data in inputs if "synthetic" in data.attrs]:
        attrs["synthetic"] = labels[0]
    if days := [day for day in (fitted, *(fitted_through(x.attrs) for x in inputs)) if day]:
        attrs[FITTED_THROUGH] = max(days)
    return attrs


def refuse_revised(inputs: Mapping[Any, Mapping[Any, Any]]) -> None:
    """Refuse predictors, given by their attributes, whose past was not known at the time."""
    for name, attrs in inputs.items():
        if LOOKS_AHEAD in attrs:
            raise InputError(
                f"{name!r} knows the future, so a model cannot learn from it. {attrs[LOOKS_AHEAD]}"
            )


def refuse_foresight(
    inputs: Mapping[Any, Mapping[Any, Any]], first_held: str, otherwise: str = ""
) -> None:
    """Refuse inputs, given by their attributes, that saw `first_held`: a year, month or day.

    `otherwise` names another way out, for the end of the message.
    """
    refuse_revised(inputs)
    for name, attrs in inputs.items():
        seen = fitted_through(attrs)
        if seen and seen >= first_held:
            fix = f"a calibration that ends before {first_held}"
            if attrs.get("soil_heat") == "centered":
                fix = "soil_heat='backward'"
            elif "quality_control" in attrs:
                fix = "its gaps left unfilled"
            raise InputError(
                f"{name!r} was made from data up to {seen}, but the data is held out from "
                f"{first_held} on, so it knows the future. Make it again with {fix}"
                + (f", or {otherwise}." if otherwise else ".")
            )


def made_with(result: xr.DataArray | xr.Dataset, option: str) -> Any:
    """The value or values of an option behind a result: a coordinate, an attribute, or None."""
    return result.coords.get(option, result.attrs.get(option))


def scales_of(result: xr.DataArray | xr.Dataset) -> list[int]:
    """The scales of an index, or of what was made from it."""
    stated = made_with(result, "scale")
    return [] if stated is None else np.ravel(stated).tolist()
