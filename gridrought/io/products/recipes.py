"""The terms in which a product is declared."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import xarray as xr

from gridrought.io.products.header import Header
from gridrought.records.periods import Period
from gridrought.records.soil import root_zone_mean
from gridrought.records.units import conversion


@dataclass(frozen=True)
class Recipe:
    """One way to get a variable from what a file stores.

    Each of `inputs` is a regular expression for the whole name of a stored variable, in any
    letter case. Several inputs are joined by `formula`. `units` replace those of the file, and
    `default_units` stand in where it states none. `accepts` has the last word on a stored variable.
    `is_named` says that the user named the input. A recipe that turns another quantity into the
    variable gives way to `if_converted` where the files are in the variable's units already.
    """

    inputs: tuple[str, ...]
    units: str | None = None
    default_units: str | None = None
    factor: float = 1.0
    formula: Callable[..., xr.DataArray] | None = None
    how: str = ""  # the formula in words
    standard_names: tuple[str, ...] = ()
    is_accumulated: bool = False
    needs_hours: bool = False
    needs_days: bool = False
    accepts: Callable[[Header, str], bool] | None = None
    is_named: bool = False
    if_converted: "Recipe | None" = None
    attrs: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Fault:
    """Months in which a provider's monthly accumulations are wrong."""

    period: Period
    notice: str


@dataclass(frozen=True)
class Product:
    """How a provider writes files. A variable's recipes are tried in order, then those for CF.

    `match` and `version` are regular expressions, sought in `Header.text`. Files of different
    versions are not one record. `identify` tells apart products with the same `match`, and
    `prepare` corrects a header. Variables whose names match `past_means` are, within a day, of the
    step that ends at their stamp.
    """

    name: str
    title: str
    variables: Mapping[str, list[Recipe]]
    match: str | None = None
    version: str | None = None
    first_version: str | None = None  # of files that state none, where that is known
    missing: float | None = None
    accumulation: Literal["hour", "since midnight"] | None = None
    past_means: str | None = None
    skipped_day: tuple[int, int] | None = None  # the month and day that leap years lack
    fault: Fault | None = None
    identify: Callable[[Header], str] | None = None
    prepare: Callable[[Header], None] | None = None


def stored(*inputs: str, **options: Any) -> Recipe:
    return Recipe(inputs, **options)


def other_quantity(names: str, *, factor: float, units: str, **options: Any) -> Recipe:
    """One that is proportional to the variable, as geopotential is to height."""
    as_it_is = stored(names, **options)
    return replace(as_it_is, factor=factor, units=units, if_converted=as_it_is)


def find_input(header: Header, recipe: Recipe, number: int = 0) -> str | None:
    """The stored variable that is a recipe's input: by its name, else by a unique standard name."""
    pattern = recipe.inputs[number]
    spellings, standard_names = header.all_names
    if not _matches(pattern, spellings) and standard_names.isdisjoint(recipe.standard_names):
        return None  # as for most recipes, in each of many files
    names = tuple(header.variables)
    if header.withheld and not recipe.is_named:
        names = tuple(name for name in names if name not in header.withheld)
    for name in _matches(pattern, names):
        if not recipe.accepts or recipe.accepts(header, name):
            return name
    named = [
        name
        for name in names
        if header.variables[name].attrs.get("standard_name") in recipe.standard_names
        or _matches(pattern, (header.variables[name].former_name,))
    ]
    named = [name for name in named if not recipe.accepts or recipe.accepts(header, name)]
    return named[0] if len(named) == 1 else None


@functools.lru_cache(maxsize=4096)
def _matches(pattern: str, names: tuple[str, ...]) -> tuple[str, ...]:
    """In the order of the pattern's alternatives."""
    spellings = re.split(r"(?<!\\)\|", pattern)
    return tuple(n for p in spellings for n in names if re.fullmatch(p, n, re.IGNORECASE))


def description(header: Header, name: str) -> str:
    """What a variable's attributes say that it is, in lower case."""
    attrs = header.variables[name].attrs
    keys = ("long_name", "standard_name", "description")
    return " ".join(str(attrs[key]) for key in keys if key in attrs).lower()


def soil_layers(layers: Mapping[float, str], *, are_masses: bool = False, **options: Any) -> Recipe:
    """Root-zone moisture from `{bottom of the layer in cm: name}`, given from the top down.

    Layers are volume fractions, or masses of water in kg m-2.
    """
    options = {**options, "units": "m3 m-3"} if are_masses else options
    bottoms = list(layers)
    millimetres = (10 * np.diff(bottoms, prepend=0)).tolist()

    def formula(*values: xr.DataArray) -> xr.DataArray:
        if are_masses:
            values = tuple(v / thickness for v, thickness in zip(values, millimetres, strict=True))
        return root_zone_mean(dict(zip(bottoms, values, strict=True)))

    return Recipe(
        tuple(layers.values()),
        formula=formula,
        how="depth-weighted mean of",
        attrs={"depth": "0-100 cm"},
        **options,
    )


def wind_speed(eastward: str, northward: str, *, height: float | None = None) -> Recipe:
    """Components cancel where the wind turns, so those of more than a day give too little."""
    attrs = {} if height is None else {"height": height}
    return stored(
        eastward,
        northward,
        formula=np.hypot,
        how="length of the vector",
        needs_days=True,
        attrs=attrs,
    )


def midrange(minimum: str, maximum: str, **options: Any) -> Recipe:
    return stored(minimum, maximum, formula=lambda a, b: (a + b) / 2, how="mean of", **options)


def _pascals(pressure: xr.DataArray) -> xr.DataArray:
    return pressure * conversion(pressure.attrs.get("units"), "ps").factor


def _dew_point(vapour_pascals: xr.DataArray) -> xr.DataArray:
    """FAO-56 equation 14 solved for the temperature. Rounding can leave no vapour at all."""
    ratio = xr.apply_ufunc(
        np.log, vapour_pascals.where(vapour_pascals >= 0).clip(min=0.1) / 610.8, dask="allowed"
    )
    return 237.3 * ratio / (17.27 - ratio)


def dew_point_of_vapour(name: str, **options: Any) -> Recipe:
    def formula(vapour: xr.DataArray) -> xr.DataArray:
        return _dew_point(_pascals(vapour))

    return stored(name, formula=formula, how="dew point from", units="degC", **options)


def dew_point_of_humidity(specific_humidity: str, pressure: str) -> Recipe:
    def formula(q: xr.DataArray, p: xr.DataArray) -> xr.DataArray:
        q = q / 1000 if re.match(r"g\b", str(q.attrs.get("units"))) else q
        return _dew_point(q * _pascals(p) / (0.622 + 0.378 * q))

    return stored(specific_humidity, pressure, formula=formula, how="dew point from", units="degC")
