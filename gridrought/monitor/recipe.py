"""What a store remembers of how it was made, so that no option is given twice."""

import dataclasses
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import xarray as xr

from gridrought.errors import InputError

RECIPE_ATTR = "gridrought_recipe"
RECIPE_VERSION = 1
_FOR_ONE_RUN = ("period", "freq", "calibration")  # the store itself says these
_PATHS = ("locations", "covariates", "elevation")


@dataclass(frozen=True)
class StoreRecipe:
    """`reading` has the options for the files, `pet` among them. `inputs` has, for each input,
    what must not change: its `product` and its `step` in days; and, if it was itself fitted, as a
    merge is, its `fitted_through` and `rewritten_from`. A merge's products have their `reading`.

    `refit` is whether the parameters follow their data, which they saw up to the step numbered
    `fitted_step`. `look_back` is in months. `kept` and `warnings` are as told with the last
    change.
    """

    reading: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    refit: bool = False
    fitted_step: int | None = None
    look_back: int = 12
    kept: int = 0
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, store: xr.Dataset) -> "StoreRecipe":
        """The recipe of `store`, or one that says nothing."""
        try:
            fields = json.loads(store.attrs.get(RECIPE_ATTR, "{}"))
            if (version := fields.pop("version", RECIPE_VERSION)) <= RECIPE_VERSION:
                return cls(**fields)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"The store's attribute {RECIPE_ATTR} is damaged ({error}). Remove it, and give "
                "the options of the first run once more."
            ) from None
        raise InputError(
            f"The store's recipe has version {version}; this gridrought knows up to "
            f"{RECIPE_VERSION}. Upgrade it."
        )

    def read_with(self, options: Mapping[str, Any]) -> "StoreRecipe":
        """With `options` in place of those that it has. Paths are made absolute, for cron."""
        reading = dict(self.reading)
        for name, value in options.items():
            if name in _PATHS and isinstance(value, str | os.PathLike):
                reading[name] = os.path.abspath(os.path.expanduser(value))
            elif isinstance(value, Mapping) and isinstance(reading.get(name), Mapping):
                reading[name] = {**reading[name], **value}
            elif value is not None and name not in (*_FOR_ONE_RUN, *_PATHS):
                reading[name] = value
        return replace(self, reading=json.loads(json.dumps(reading, default=_plain)))

    @property
    def attrs(self) -> dict[str, str]:
        return {RECIPE_ATTR: json.dumps({"version": RECIPE_VERSION} | dataclasses.asdict(self))}


def is_merge(store: xr.Dataset) -> bool:
    return "gridrought_merge_version" in store.attrs


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)
