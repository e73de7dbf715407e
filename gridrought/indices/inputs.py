"""From files and options to an index: the one route of commands, studies and reports."""

import inspect
from collections.abc import Mapping
from typing import Any

import xarray as xr

from gridrought.cube.tally import count
from gridrought.errors import AbsentVariableError, InputError, OptionError, advice
from gridrought.indices.definition import Index, make_index
from gridrought.indices.fitting import fit_transform
from gridrought.indices.pet import pet as compute_pet
from gridrought.indices.pet_methods import METHODS
from gridrought.io.files import Files, Needs, open_files
from gridrought.records.periods import PeriodLike
from gridrought.signatures import signature_of


def split_options(name: str, options: Mapping[str, Any]) -> tuple[Index, dict[str, Any]]:
    """The options of an index's function, as the index and the keywords of `fit_transform`."""
    of_fit = inspect.signature(fit_transform).parameters.keys()
    index = make_index(name, **{key: options[key] for key in options.keys() - of_fit})
    given = signature_of(index.name).defaults | dict(options)
    if given.get("scale", 1) is None:  # as for EDI, whose usual window depends on the step
        given["scale"] = index.scale_and_freq(given["scale"], given["freq"])[0]
    return index, {key: value for key, value in given.items() if key in of_fit}


def uses_pet(needs: Needs) -> bool:
    return any("pet" in names for names in needs)


def with_pet(
    data: xr.Dataset, pet: str | Mapping[str, Any], freq: str, calibration: PeriodLike | None
) -> xr.Dataset:
    """`data` with PET, by a method or by options of `gd.pet`.

    Unless those say otherwise it is fitted to `calibration`, the index's own. Fitted to all the
    data, Thornthwaite's would change in the past with each new month.
    """
    options = {"method": pet} if isinstance(pet, str) else dict(pet)
    options = {"freq": freq, "calibration": calibration} | options
    return data.assign(pet=compute_pet(data, **options))


def with_early_pet(data: xr.Dataset, method: str | None) -> xr.Dataset:
    """`data` with PET, if it has none, fitted to its first ten years, which no test holds out."""
    if method is None or "pet" in data:
        return data
    first, last = (int(year) for year in data["time"].dt.year[[0, -1]])
    return with_pet(data, method, "month", (first, min(first + 9, last)))


def open_inputs(
    needs: Needs,
    files: Files,
    *,
    pet: str | None = None,
    pet_method: str | None = None,
    calibration: PeriodLike | None = None,
    freq: str = "month",
    **reading: Any,
) -> xr.Dataset:
    """What an index `needs`, as in its `inputs`, with PET computed by method `pet` if named.

    `pet_method` is that of a saved fit, and serves if the files turn out to hold no PET.
    """
    if pet is not None:
        if not uses_pet(needs):
            raise OptionError(f"This index does not use PET. Leave out {advice(pet=pet)}.")
        return with_pet(open_files(files, freq=freq, **reading), pet, freq, calibration)
    try:
        return open_files(files, needs, freq=freq, **reading)
    except AbsentVariableError as error:
        if not (uses_pet(needs) and "pet" in error.names):
            raise
        if pet_method not in METHODS:
            usual, simple = advice(pet="hargreaves"), advice(pet="thornthwaite")
            fix = f"To compute PET, add {usual}, or {simple} with only tas."
            raise InputError(f"{error} {fix}") from error
    count(1, f"The files hold no PET, so it is computed by {pet_method}, as for the fit.")
    return with_pet(open_files(files, freq=freq, **reading), pet_method, freq, calibration)


def variables_used(index: Index, data: xr.Dataset) -> list[str]:
    """The variables of `data` that `index` reads."""
    return [str(array.name) for array in index.select(data).values()]
