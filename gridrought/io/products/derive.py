"""From stored variables to one of gridrought's: the recipe, the formula, the step and the units."""

import functools
import math
import re
from dataclasses import replace

import dask.array as da
import numpy as np
import xarray as xr

from gridrought.cube.tally import count
from gridrought.errors import InputError, UnitsError, advice
from gridrought.io.products.catalog import CF
from gridrought.io.products.dates import stack_dim
from gridrought.io.products.header import Header
from gridrought.io.products.matching import RecipeInputs, find
from gridrought.io.products.series import (
    ReadOptions,
    StoredSeries,
    UnsettledUnitsError,
    UnusableError,
    conversion_of,
    read_series,
    read_static,
)
from gridrought.io.products.summed_rates import doubt_of_rates
from gridrought.kernels.status import Quality
from gridrought.records.cell_methods import contradiction, time_method
from gridrought.records.missing import OWN_CODES
from gridrought.records.provenance import FITTED_THROUGH
from gridrought.records.quality import (
    PARTIAL,
    SHARE,
    SUFFIX,
    are_flags,
    is_rejected,
    with_flags,
    without_flagged,
)
from gridrought.records.resample import at_step, steps_covered
from gridrought.records.step_status import INCOMPLETE_STEPS, REWRITES
from gridrought.records.steps import STEPS_PER_YEAR
from gridrought.records.timeaxis import TimeAxis
from gridrought.records.units import IN_DOUBT, Conversion, conversion
from gridrought.records.variables import UNLIMITED, VARIABLES, Variable

_DAILY_EXTREMES = {"tasmin": np.minimum, "tasmax": np.maximum}
_KEPT_ATTRS = ("depth", "merge_calibration", REWRITES)
_DESCRIPTIVE_ATTRS = ("long_name", "standard_name", "cell_methods", "positive", OWN_CODES)


def derive(name: str, found: RecipeInputs, options: ReadOptions) -> xr.DataArray:
    """Variable `name` at the requested step, with how it was made.

    One of ours is in its standard units. Any other keeps its own, and its description.
    """
    _check_one_version(found, options)
    if found.recipe.if_converted and _is_in_own_units(name, found, options):
        found = replace(found, recipe=found.recipe.if_converted)
    header, first_name = found.inputs[0][0]
    stored = header.variables[first_name]
    is_static = name == "orog" or (name not in VARIABLES and _is_static(found))
    values, notes = (_static if is_static else _over_time)(name, found, options)
    own, with_global = stored.attrs, {**header.attrs, **stored.attrs}
    if name not in VARIABLES:
        described = {
            k: own[k] for k in _DESCRIPTIVE_ATTRS if str(own.get(k, "unknown")) != "unknown"
        }
        values.attrs = described | values.attrs
    elif OWN_CODES in own:
        values.attrs[OWN_CODES] = own[OWN_CODES]
    values.attrs |= {**found.recipe.attrs, "conversion": "; ".join(notes)}
    values.attrs |= {key: with_global[key] for key in _KEPT_ATTRS if key in with_global}
    values.attrs |= _of_all_files(found)
    if name == "pet" and str(with_global.get("source")).startswith("gridrought"):
        # How it was computed tells whether it has seen the future, and whether it fits a model.
        values.attrs |= {k: own[k] for k in ("method", "calibration", "soil_heat") if k in own}
    if name == "sfcWind" and (height := _wind_height(header, first_name)):
        values.attrs.setdefault("height", height)
    return values


def _of_all_files(found: RecipeInputs) -> dict[str, str]:
    """The attributes that hold for the whole record if any one file has them."""
    held = [one for holders in found.inputs for one in holders]

    def stated(key: str) -> list[str]:
        return sorted({str(h.variables[n].attrs.get(key, h.attrs.get(key, ""))) for h, n in held})

    attrs = {
        "synthetic": max(stated("synthetic")),
        FITTED_THROUGH: max(stated(FITTED_THROUGH)),
        INCOMPLETE_STEPS: " ".join(stated(INCOMPLETE_STEPS)).strip(),
    }
    return {key: text for key, text in attrs.items() if text}


def _is_in_own_units(name: str, found: RecipeInputs, options: ReadOptions) -> bool:
    """Whether the user or a file says that the stored values are in a unit of variable `name`."""
    stated = {str(h.variables[n].attrs.get("units", "")) for held in found.inputs for h, n in held}
    return name in options.units or any(conversion_of(units, name) for units in stated)


def _is_static(found: RecipeInputs) -> bool:
    """Whether it is one map without a date, or one that lacks the time of its file."""
    (header, name), *others = found.inputs[0]
    if header.dates is None:
        alone = replace(header, variables={name: header.variables[name]})
        return not others and header.layers is None and stack_dim(alone) is None
    return len(header.dates.day) > 1 and header.dates.dim not in header.variables[name].dims


def _origin(found: RecipeInputs, units: str | None) -> list[str]:
    notes = [f"{found.recipe.how} {found.names} [{units or 'no units'}]".strip()]
    return notes if found.recipe.factor == 1 else [*notes, f"times {found.recipe.factor:.6g}"]


def _static(name: str, found: RecipeInputs, options: ReadOptions) -> tuple[xr.DataArray, list[str]]:
    values = read_static(found.inputs[0], name, found.recipe, options)
    notes = _origin(found, stated := values.attrs["units"])
    if name not in VARIABLES:
        values.attrs = {"units": stated} if stated else {}
        return values, notes
    factor = conversion(_units([values], name, found, options), name).factor
    values = values if factor == 1 else values * factor
    values.attrs = VARIABLES[name].attrs
    return values, notes


def _other_variable(
    name: str, series: StoredSeries, found: RecipeInputs
) -> tuple[Variable, Conversion]:
    """Sums are summed, and all else is averaged. ECMWF's amounts become totals of each step."""
    header, stored_name = found.inputs[0][0]
    units, how = series.values.attrs["units"] or "", series.accumulation
    is_sum = time_method(header.variables[stored_name].attrs) == "sum"
    is_rate = re.search(r"/(s|h|d)|\b(s|h|d|day)\W*-1", units)
    is_total = (is_sum or how is not None) and not is_rate
    change = Conversion()
    if how and how.per != "step":
        change = Conversion(24 if how.per == "h" else 1, basis="day")
    return Variable(name, name, units, UNLIMITED, UNLIMITED, is_total=is_total), change


def _meaning(
    name: str, series: list[StoredSeries], found: RecipeInputs, options: ReadOptions
) -> tuple[Variable, Conversion, dict[str, str]]:
    """What the values are, how they become that, and the attributes that say so."""
    first = series[0]
    if name not in VARIABLES:
        variable, change = _other_variable(name, first, found)
        attrs = {k: v for k, v in variable.attrs.items() if v and k != "long_name"}
        if not variable.is_total and first.axis.freq != options.freq:
            attrs["cell_methods"] = "time: mean"
        return variable, change, attrs
    variable = VARIABLES[name]
    if name == "pr" and not (first.values.attrs["units"] or found.recipe.units):
        count(
            1,
            f"{found} has no units. SPI needs none; for what does, state them, as in "
            f"{advice(units={name: variable.units})}.",
        )
        unscaled = replace(variable, units="", valid=(variable.valid[0], np.inf))
        return unscaled, Conversion(), {"long_name": variable.long_name}
    units = _units([one.values for one in series], name, found, options)
    attrs = variable.attrs
    if options.product is CF and variable.is_total:
        attrs["source_units"] = units
    if name not in options.units:
        _refuse_contradiction(name, units, found, first.axis.spacing)
        if doubt := doubt_of_rates(name, units, found, first, options):
            count(1, f"{doubt} Until then it has no units, which SPI does not need.")
            attrs = {"long_name": variable.long_name, IN_DOUBT: doubt}
    return variable, conversion(units, name), attrs


def _over_time(
    name: str, found: RecipeInputs, options: ReadOptions
) -> tuple[xr.DataArray, list[str]]:
    series = [read_series(held, name, found.recipe, options) for held in found.inputs]
    first, step_days = series[0], series[0].axis.spacing
    values, axis = _combine(series, found)
    values, rejected = _without_flagged(values.rename(name), axis, found, options)
    if found.recipe.needs_days and not step_days < 1.1:
        raise UnusableError(
            f"{found} are means of more than a day, in which winds from opposite sides cancel, so "
            "they give too low a speed. Download the speed itself, or components by the hour."
        )
    variable, change, attrs = _meaning(name, series, found, options)
    notes = [*_origin(found, first.values.attrs["units"]), *first.notes]
    max_missing = options.max_missing
    if name in _DAILY_EXTREMES and step_days < 1:
        values, axis = _daily_extreme(values, axis, _DAILY_EXTREMES[name])
        max_missing = math.ceil(max_missing * step_days)
        notes.append(f"daily {_DAILY_EXTREMES[name].__name__}")
    remaining = Conversion() if first.is_converted else change
    values = values.rename(name).assign_attrs({OWN_CODES: ()})  # they went as the files were read
    values = at_step(values, axis, options.freq, variable, remaining, max_missing)
    # Rows beyond the period were read only to complete its first and last step.
    is_wanted = values.indexes["time"].isin(first.steps.stamps(values.time.values))
    values = values if is_wanted.all() else values.isel(time=is_wanted)
    values.attrs = attrs if np.isnan(step_days) else {**attrs, "source_step": step_days}
    if variable.is_total and options.freq != "month":
        values.attrs["freq"] = options.freq
    stated = [h.variables[n].attrs.get("preliminary_from") for h, n in found.inputs[0]]
    if firsts := list(filter(None, [*stated, *(one.preliminary_from for one in series)])):
        values.attrs["preliminary_from"] = min(firsts)
    flags = None if rejected is None else rejected.isel(time=is_wanted) * Quality.REMOVED.value
    if max_missing:
        absent = steps_covered(axis, options.freq)[1][is_wanted]
        if (is_partial := (absent > 0) & (absent <= max_missing)).any():
            partial = xr.Variable("time", np.where(is_partial, PARTIAL, Quality.KEPT.value))
            flags = partial if flags is None else flags.where(partial == 0, partial)
    values = values if flags is None else with_flags(values, flags)
    notes.append(_describe_conversion(variable, change, step_days, options.freq))
    if (fault := options.product.fault) and (months := first.faulty_months):
        notes.append(
            f"{months} faulty months ({str(fault.period).replace('/', ' to ')}) made missing"
        )
        count(
            months,
            f"{fault.notice}: {{n}} months of {name} are set to missing. To fill them, add the "
            f"00:00 field of the means by hour of day; {advice(keep_faulty=True)} keeps them.",
        )
    return values, notes


def _without_flagged(
    values: xr.DataArray, axis: TimeAxis, found: RecipeInputs, options: ReadOptions
) -> tuple[xr.DataArray, xr.Variable | None]:
    """In a file from quality control, what was filled or found wrong must not pass as data.

    With it come the steps that hold a rejected value, so that a monitor does not wait for them.
    """
    held = [(header, name + SUFFIX) for header, name in found.inputs[0]]
    held = [(h, n) for h, n in held if n in h.variables and are_flags(h.variables[n].attrs)]
    if not held or found.recipe.formula:
        return values, None
    name = f"{values.name}{SUFFIX}"
    flags = read_series(held, name, replace(found.recipe, factor=1), options).values
    flags = flags.reindex(time=values["time"])
    codes = flags.variable.fillna(0)
    is_wrong = flags.copy(deep=False, data=is_rejected(codes).data.astype(np.float32))
    is_wrong.attrs = {}
    rejected = at_step(is_wrong, axis, options.freq, SHARE, Conversion(), 10**6).variable > 0
    return without_flagged(with_flags(values, codes)), rejected


def _refuse_contradiction(name: str, units: str, found: RecipeInputs, step_days: float) -> None:
    methods = {str(h.variables[n].attrs.get("cell_methods")): h for h, n in found.inputs[0]}
    for method, header in methods.items():
        if text := contradiction({"units": units, "cell_methods": method}, name, step_days):
            raise UnsettledUnitsError(f"{found.names} in {header.label} {text}")


def _check_one_version(found: RecipeInputs, options: ReadOptions) -> None:
    if (pattern := options.product.version) is None:
        return
    marks = ((re.search(pattern, h.text, re.IGNORECASE | re.MULTILINE), h) for h in found.headers)
    versions = {mark[1] if mark else options.product.first_version: h for mark, h in marks}
    versions.pop(None, None)
    if len(versions) > 1:
        a, b = (f"{h.label} ({version})" for version, h in list(versions.items())[:2])
        message = (
            f"{a} and {b} are of different versions, and the join can pass for a change of climate."
        )
        if not options.is_named:
            fix = advice(product=options.product.name)
            raise InputError(f"{message} Keep to one, or pass {fix} to join them.")
        count(1, message)


def _combine(series: list[StoredSeries], found: RecipeInputs) -> tuple[xr.DataArray, TimeAxis]:
    if found.recipe.formula is None:
        return series[0].values, series[0].axis
    if len({round(one.axis.spacing, 3) for one in series if one.axis.spacing > 0}) > 1:
        raise UnusableError(f"{found} have different time steps. Download them at one.")
    inputs = xr.align(*(one.values for one in series), join="inner", copy=False)
    day = inputs[0].time.values
    if not len(day):
        raise UnusableError(f"{found} have no date in common. Download them for one period.")
    lost = max(len(one.axis.day) for one in series) - len(day)
    count(lost, f"Dates that only some of {found.names} have were left out: {{n}}.")
    try:
        return found.recipe.formula(*inputs), replace(series[0].axis, day=day)
    except UnitsError as error:
        raise UnusableError(f"{found}: {error}") from None


def _units(inputs: list[xr.DataArray], name: str, found: RecipeInputs, options: ReadOptions) -> str:
    stated, recipe = [values.attrs["units"] for values in inputs], found.recipe
    if name in options.units and recipe.formula and recipe.units:
        if conversion_of(options.units[name], name) != conversion_of(recipe.units, name):
            raise UnsettledUnitsError(
                f"{name} is computed from {found}, in {recipe.units}. Leave it out of the units."
            )
        return recipe.units
    if name in options.units:  # a lone input has them already, with its time of accumulation
        units = options.units[name] if recipe.formula else stated[0]
    elif recipe.units or len({conversion_of(text, name) for text in stated}) == 1:
        units = recipe.units or stated[0]
    else:
        raise UnusableError(f"{found} are in different units ({stated}). Convert them to one.")
    if not units or conversion_of(units, name) is None:
        problem = f"is in {units!r}, not a known unit of {name}" if units else "has no units"
        fix = advice(units={name: VARIABLES[name].units})
        raise UnsettledUnitsError(f"{found} {problem}. State the true ones, as in {fix}.")
    return units


def _daily_extreme(
    values: xr.DataArray, axis: TimeAxis, extreme: np.ufunc
) -> tuple[xr.DataArray, TimeAxis]:
    """The extreme of each day. One with an hour absent is missing."""
    day = np.floor(axis.day)
    days, firsts = np.unique(day, return_index=True)
    # Chunks keep about their length, but are cut between days.
    starts = np.cumsum([0, *values.data.chunks[0][:-1]])
    edges = np.append(np.unique(np.searchsorted(firsts, starts, side="right") - 1), len(days))
    lengths = tuple(np.diff(np.append(firsts, len(day))[edges]).tolist())
    hourly, axes = values.data.rechunk({0: lengths}), tuple(range(values.ndim))
    array = da.blockwise(
        functools.partial(_reduce_days, extreme=extreme, per_day=round(1 / axis.spacing)),
        axes,
        *(hourly, axes, da.from_array(day, chunks=(lengths,)), axes[:1]),
        adjust_chunks={0: tuple(np.diff(edges).tolist())},
        meta=hourly._meta,
    )
    daily = xr.DataArray(array, values.isel(time=0, drop=True).coords, values.dims)
    return daily.assign_coords(time=days), replace(axis, day=days, stated_spacing=1)


def _reduce_days(block: np.ndarray, day: np.ndarray, extreme: np.ufunc, per_day: int) -> np.ndarray:
    days = np.split(block, np.flatnonzero(np.diff(day)) + 1)
    result = np.stack([extreme.reduce(rows) for rows in days])
    result[[len(rows) < per_day for rows in days]] = np.nan
    return result


def _describe_conversion(
    variable: Variable, change: Conversion, step_days: float, freq: str
) -> str:
    words = [] if change.factor == 1 else [f"times {change.factor:.6g}"]
    if change.offset:
        words.append(f"{change.offset:+g}")
    if change.basis == "day" and not step_days <= 1:
        words.append("times the days of each step")
    elif change.basis == "day" and step_days < 1:
        words.append("times the share of the day")
    elif change.basis == "accumulated":
        words.append("per day")
    elif change.basis not in ("step", "day", freq):
        words.append(f"times the share of the {change.basis}")
    if step_days < 0.6 * 366 / STEPS_PER_YEAR[freq]:
        rows = f"{step_days * 24:.3g} h" if step_days < 1 else f"{step_days:.3g} d"
        words.append(f"{'summed' if variable.is_total else 'averaged'} from steps of {rows}")
    units = variable.units or "unstated units"
    target = f"{units} per {freq}" if variable.is_total else units
    return f"{', '.join(words) or 'as it is'}, giving {target}"


def _wind_height(header: Header, name: str) -> float | None:
    """From an attribute, the long name or, as CF has it, a scalar coordinate."""
    attrs, level = header.variables[name].attrs, header.coords.get("height")
    stated = re.search(r"(\d+\.?\d*)", str(attrs.get("height", ""))) or re.search(
        r"(\d+\.?\d*)[ -]?(?:m|metres?|meters?)\b(?!/s| s-1)", str(attrs.get("long_name", ""))
    )
    if stated:
        return float(stated[1])
    if level is None or level.values is None or level.values.size != 1:
        return None
    screen_level = ("tas", "tasmin", "tasmax", "tdps", "hurs")
    is_shared = any(find([header], other, CF.variables[other]) for other in screen_level)
    return None if is_shared and level.values.item() == 2 else float(level.values.item())
