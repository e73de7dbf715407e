"""How derived inputs were made, so that a model is not applied to other ones of the same name."""

from collections.abc import Hashable, Mapping
from typing import Any

import xarray as xr

from gridrought.errors import InputError

InputSettings = dict[Hashable, dict[str, str]]

_OF_INDEX = ("index", "scale", "pet_method")  # its calibration may grow with the record
_OF_PET = ("method", "calibration")


def input_settings_of(arrays: Mapping[Any, xr.DataArray]) -> InputSettings:
    """What the attributes say of each index and each computed PET among `arrays`."""
    found = {}
    for name, array in arrays.items():
        keys = _OF_INDEX if "index" in array.attrs else _OF_PET if name == "pet" else ()
        attrs = dict(array.attrs)
        if "scale" in array.coords and not array["scale"].ndim:  # one of several was selected
            attrs.setdefault("scale", array["scale"].item())
        found[name] = {key: str(attrs[key]) for key in keys if key in attrs}
    return {name: settings for name, settings in found.items() if settings}


def check_input_settings(trained: InputSettings, arrays: Mapping[Any, xr.DataArray]) -> None:
    """Refuse a contradiction. Attributes that one side lacks prove nothing."""
    for name, now in input_settings_of(arrays).items():
        for key, in_training in trained.get(name, {}).items():
            if now.get(key, in_training) != in_training:
                raise InputError(
                    f"The model was trained on {name!r} with {key} {in_training}, but this has "
                    f"{now[key]}. Compute it as for training, or train again."
                )
