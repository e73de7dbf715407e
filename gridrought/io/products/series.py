"""One stored variable across its files, at its own time step."""

import re
from dataclasses import dataclass, replace

import dask.array as da
import numpy as np
import xarray as xr

from gridrought.cube.tally import count
from gridrought.errors import InputError, UnitsError, advice
from gridrought.io.products import era5
from gridrought.io.products.blocks import Packing, Scaling
from gridrought.io.products.cells import CellSelection
from gridrought.io.products.dates import how_to_date
from gridrought.io.products.header import MONTH, YEAR, FileDates, Header, files_named
from gridrought.io.products.recipes import Product, Recipe
from gridrought.io.products.stack import FAULTY, FileVariable, Rows, stack
from gridrought.records.periods import Period
from gridrought.records.resample import steps_covered
from gridrought.records.steps import STEPS_PER_YEAR, Steps, later, month_starts
from gridrought.records.timeaxis import (
    SHORTEST_MONTH,
    TimeAxis,
    date_label,
    may_stamp_a_month,
    usual_spacing,
)
from gridrought.records.units import Conversion, are_same_units, find_conversion
from gridrought.records.variables import VARIABLES

# More than packing noise, in the units of ECMWF's files.
_RUNNING_TOTAL_NOISE = {"pr": 3e-4, "rsds": 5e4}
_STEADY_BY_DAY = ("sm", "sm_storage", "ps")  # so that one hour can stand for its day
_MODEL_NAMES = {"model_id", "source_id"}


class UnusableError(InputError):
    """One variable cannot be read. The others can."""


class UnsettledUnitsError(UnusableError, UnitsError):
    """Only the user can say what the units of one variable are."""


@dataclass(frozen=True)
class ReadOptions:
    """The options of `open_product`. `is_named` says that the user named the product."""

    product: Product
    is_named: bool
    selection: CellSelection
    period: Period
    freq: str
    max_missing: int
    units: dict[str, str]
    keep_faulty: bool


@dataclass(frozen=True)
class StoredSeries:
    """`values` has the day numbers of `axis` as its time. `steps` are those that are wanted."""

    values: xr.DataArray
    axis: TimeAxis
    steps: Steps
    notes: tuple[str, ...] = ()
    faulty_months: int = 0
    is_converted: bool = False  # the values are in standard units, not the stated ones
    accumulation: era5.Accumulation | None = None
    preliminary_from: str | None = None


Holders = list[tuple[Header, str]]  # the files that hold a variable, and its name in each


def conversion_of(units: str | None, name: str) -> Conversion | None:
    """None without units, for wrong ones, and for a variable that is not one of ours."""
    return find_conversion(units, name) if units and name in VARIABLES else None


def spacing_of(files: list[FileDates]) -> float:
    """The days between the rows of some files together. NaN for a lone date that may be a month."""
    stated = next((dates.step_days for dates in files if dates.step_days > 0), np.nan)
    # Overlapping files may stamp one month on different days, so a long file speaks first.
    longest = max((dates.day for dates in files), key=len)
    day = np.sort(longest if len(longest) > 2 else np.concatenate([dates.day for dates in files]))
    is_lone = day[0] == day[-1]
    if stated in (MONTH, YEAR) or (stated > 0 and len(longest) == 1 and (stated >= 1 or is_lone)):
        return stated
    if is_lone:
        is_month = may_stamp_a_month(day[0], files[0].calendar) and not files[0].names_a_day
        return np.nan if is_month else 1.0
    between_days = usual_spacing(np.floor(day))  # means by hour of day are monthly too
    if between_days >= SHORTEST_MONTH:
        return between_days if between_days >= 360 and len(day) > 2 else MONTH
    return usual_spacing(day)


def check_one_calendar(headers: list[Header]) -> None:
    labels = {header.dates.calendar: header.label for header in headers if header.dates}
    if len(labels) > 1:
        first, other, *_ = labels
        raise InputError(
            f"{labels[other]} has the {other} calendar and {labels[first]} the {first} one. "
            "Open them apart."
        )


def _common_step(held: Holders) -> float:
    """The days between rows, on which all files have to agree, as on the calendar."""
    files: list[FileDates] = []
    for header, name in held:
        dates, stored = header.dates, header.variables[name]
        if dates is None or (len(dates.day) > 1 and dates.dim not in stored.dims):
            raise UnusableError(f"{name} in {header.label} has no dates. {how_to_date(header)}")
        files.append(dates)
    check_one_calendar([header for header, _ in held])
    step_days = spacing_of(files)
    if 45 < files[0].step_days < 360 and not usual_spacing(np.sort(files[0].day)) < 45:
        raise UnusableError(
            f"Each value of {held[0][1]} in {held[0][0].label} covers {files[0].step_days:.0f} "
            "days, as its time bounds say. Use months or finer data."
        )
    for (header, name), dates in zip(held, files, strict=True):
        own = spacing_of([dates]) if len(dates.day) > 2 else dates.step_days
        if own < 0.6 * step_days or own > 1.7 * step_days:
            raise InputError(
                f"{name} has a step of {own:.3g} days in {header.label} but of {step_days:.3g} in "
                "the other files. Open them apart and join the results with xr.concat."
            )
    return step_days


def _pieces(held: Holders, recipe: Recipe, options: ReadOptions) -> list[FileVariable]:
    """Old CDS files keep final and preliminary values in two slices along `expver`."""
    pieces: list[FileVariable] = []
    for header, name in held:
        stored = header.variables[name]
        cells = options.selection.cells(header, stored)
        if pieces and cells.keys() != pieces[0].cells.keys():
            raise InputError(
                f"{name} is on {tuple(cells)} in {header.label} but on {tuple(pieces[0].cells)} in "
                f"{pieces[0].header.label}. Open them apart."
            )
        packing = Packing.of(name, stored, recipe.factor, options.product.missing)
        packing = replace(packing, valid=None) if options.keep_faulty else packing
        slices: list[dict[str, int]] = [{}]
        if "expver" in stored.dims:
            order = np.argsort(np.asarray(header.coords["expver"].values))
            slices = [{"expver": at} for at in order.tolist()]
        pieces += [FileVariable(header, name, stored, cells, packing, fixed) for fixed in slices]
    return pieces


def _rows(pieces: list[FileVariable], step_days: float) -> Rows:
    """One table of floats holds all fields, since a record may have thousands of files."""
    columns = []
    for number, piece in enumerate(pieces):
        header = piece.header
        assert header.dates is not None
        day = header.dates.day
        column = np.empty((5, len(day)))
        column[0], column[1], column[2], column[3] = day, number, range(len(day)), header.rank
        column[4] = header.is_preliminary
        if piece.fixed:
            version = np.asarray(header.coords["expver"].values)[piece.fixed["expver"]]
            column[4] = version not in (1, "0001")
        if header.span:
            column = column[:, (day >= header.span[0]) & (day < header.span[1])]
        columns.append(column)
    table = np.concatenate(columns, axis=1)
    assert header.dates is not None
    numbers, positions, ranks = table[1:4].astype(np.int64)
    is_preliminary, calendar = table[4] > 0, header.dates.calendar
    ranks = np.where(is_preliminary, 2 * ranks - 1, 2 * ranks)  # just below the final ones
    return Rows(table[0], numbers, positions, ranks, is_preliminary, calendar, step_days)


def _convert_alike(one: str, other: str, name: str) -> bool:
    if change := conversion_of(one, name):
        return change == conversion_of(other, name)
    return are_same_units(one, other)


def _stated_units(held: Holders, name: str, recipe: Recipe, options: ReadOptions) -> str | None:
    if name in options.units and not recipe.formula:
        return options.units[name]
    stated = {h.variables[n].attrs.get("units", recipe.default_units): h for h, n in held}
    (first, header), *others = stated.items()
    are_replaced = recipe.units and not recipe.formula  # those of a formula are of its result
    for units, other in others:
        if not are_replaced and not _convert_alike(str(first), str(units), name):
            raise UnitsError(
                f"{held[0][1]} is in {first!r} in {header.label} but in {units!r} in "
                f"{other.label}. Open them apart and join the results with xr.concat."
            )
    if first == "unknown":  # as R writes none
        return recipe.default_units
    if first == "" and name in ("hurs", "ndvi", "vci", "sm"):
        return "1"
    return recipe.default_units if first is None else str(first)


def _accumulation(
    held: Holders, name: str, units: str | None, rows: Rows, options: ReadOptions
) -> tuple[era5.Accumulation, str | None]:
    """How ECMWF accumulated a variable, and its units with that time in them."""
    conversion, step_days = conversion_of(units, name), rows.step_days
    is_amount = conversion and conversion.basis == ("accumulated" if name == "rsds" else "step")
    if (name in VARIABLES and not is_amount) or (name in options.units and not step_days < 1):
        return era5.Accumulation("step", step_days if round(step_days * 24, 3) == 1 else 0), units
    on_the_first = (
        not step_days < MONTH and (rows.day - month_starts(rows.day, rows.calendar) < 1).all()
    )
    evidence = {"is_named": options.is_named, "on_the_first": bool(on_the_first)}
    found: list[era5.Accumulation] = []
    for header, stored_name in held:
        one = era5.accumulation(options.product, header, stored_name, step_days, **evidence)
        if one is None or (found and one.per != found[0].per):
            raise _ambiguous(header.label, stored_name, name, units, step_days)
        found.append(one)
    how = replace(found[0], midnight_only=any(one.midnight_only for one in found))
    return how, units if how.per == "step" or name not in VARIABLES else f"{units} {how.per}-1"


def _ambiguous(
    label: str, stored: str, name: str, units: str | None, step_days: float
) -> UnitsError:
    fix = (
        f"If it is a day's amount, pass {advice(units={name: f'{units}/day'})}; if it is each "
        f"step's total, {advice(units={name: units})}."
    )
    if np.isnan(step_days):
        fix += f" For a monthly mean, name the product, as in {advice(product='era5')}."
    elif step_days < 1:
        fix = f"It has one hour in {step_days * 24:.0f}: download them all."
    return UnsettledUnitsError(
        f"{stored} in {label} is in {units!r}, but the file does not settle over what time. {fix}"
    )


def _mark_faulty(rows: Rows, pieces: list[FileVariable], options: ReadOptions) -> Rows:
    """Files of means by hour of day are sound, and replace the faulty months if given."""
    fault = options.product.fault
    if fault is None or rows.step_days != MONTH:
        return rows
    start, stop = fault.period.days(rows.calendar)
    is_sound = np.array([era5.stream(piece.header) == "mnth" for piece in pieces])
    is_faulty = (rows.day >= start) & (rows.day < stop) & ~is_sound[rows.piece]
    rank = FAULTY + 1 if options.keep_faulty else FAULTY  # if kept, they are the last choice
    return replace(rows, rank=np.where(is_faulty, rank, rows.rank))


def _yield_to_next_file(rows: Rows, pieces: list[FileVariable], period: Period) -> Rows:
    """Some models' files end with the first date of the next, and with other values for it."""
    if len(pieces) < 2 or not all(piece.header.attrs.keys() & _MODEL_NAMES for piece in pieces):
        return rows
    days = [rows.day[rows.piece == number] for number in range(len(pieces))]
    firsts = {day.min(): piece for day, piece in zip(days, pieces, strict=True) if len(day) > 1}
    rank, (start, stop) = rows.rank.copy(), period.days(rows.calendar)
    for number, day in enumerate(days):
        if len(day) > 1 and (last := day.max()) in firsts and start <= last < stop:
            rank[(rows.piece == number) & (rows.day == last)] -= 1
            count(
                1,
                f"{pieces[number].header.name} ends with "
                f"{date_label(last, rows.calendar, rows.step_days)}, where "
                f"{firsts[last].header.name} begins. The later file's values are used.",
            )
    return replace(rows, rank=rank)


def _how_to_complete(axis: TimeAxis, freq: str, absent: int) -> str:
    """What would give a step, of which the best covered lacks `absent` rows."""
    finer = "day" if axis.spacing < 1 else axis.freq
    fixes = ["Add more files"]
    if finer and finer != freq and not steps_covered(axis, finer)[1].all():
        fixes.append(f"pass {advice(freq=finer)}")
    if absent * axis.spacing <= 0.2 * 366 / STEPS_PER_YEAR[freq]:
        fixes.append(f"allow for what is absent with {advice(max_missing=absent)}")
    return ", or ".join(fixes)


def _steps_to_read(rows: Rows, lag: float, options: ReadOptions, what: str) -> tuple[Steps, Rows]:
    """The steps of the result, and the rows that they need."""
    axis, freq = rows.axis(), options.freq
    ends = dict.fromkeys([rows.label(rows.day.argmin()), rows.label(rows.day.argmax())])
    covers = f"{what} covers {' to '.join(ends)}"
    try:
        steps, absent = steps_covered(axis, freq)
    except InputError as error:
        raise UnusableError(f"{what}: {error}") from None
    is_wanted, is_whole = options.period.holds(steps), absent <= options.max_missing
    if not is_wanted.any():
        raise UnusableError(f"{covers}, none of it in the period {options.period}. Choose another.")
    if lag and absent[0] and later(axis.day[0], lag) >= steps.first_day[0] + steps.days[0]:
        is_wanted[0] = False  # the first stamp only closes the step before the download
    if not (is_wanted & is_whole).any():
        absent_rows = int(absent[options.period.holds(steps)].min())
        fix = _how_to_complete(axis, freq, absent_rows)
        raise UnusableError(f"{covers}, without one complete {freq}. {fix}.")
    steps = steps[is_wanted]
    # Weeks and composites straddle the ends of the period.
    overhang = 1.5 * rows.step_days if 1 < rows.step_days < MONTH else 0
    first, stop = steps.first_day[0] - overhang, steps.first_day[-1] + steps.days[-1] + overhang
    return steps, rows[(rows.day >= first) & (rows.day < stop)]


def _monthly_scaling(axis: TimeAxis, name: str, units: str | None) -> Scaling | None:
    """Converting months while they are read saves tasks, and a copy of all the values."""
    conversion = conversion_of(units, name)
    if conversion is None:
        return None
    months = steps_covered(axis, "month")[0]
    return Scaling(tuple(conversion.factors(*months.lengths).tolist()), conversion.offset)


def _closing_totals(
    closing: np.ndarray, earlier: np.ndarray, noise: float, what: str
) -> np.ndarray:
    if (earlier - closing > noise).any():
        raise UnitsError(
            f"{what} falls during the day, so it is not ERA5-Land's running total. If it holds "
            f"hourly amounts, pass {advice(product='era5-land-deaccumulated')}."
        )
    return closing


def _check_running(
    array: da.Array, pieces: list[FileVariable], every: Rows, closing: Rows, noise: float, what: str
) -> da.Array:
    """Midnight holds a whole day only if the total runs on: compare it with the noon before."""
    noons = closing.axis().day + 0.5
    noons = np.where(np.isin(noons, every.day), noons, noons + 0.5)
    earlier = stack(pieces, every[np.isin(every.day, noons)]).rechunk(array.chunks)
    return da.map_blocks(_closing_totals, array, earlier, noise, what, meta=array._meta)


def _labelled(
    array: da.Array, piece: FileVariable, options: ReadOptions, units: str | None
) -> xr.DataArray:
    dims = ("time", *piece.cells)[-array.ndim :] if array.ndim else ()
    coords = {
        n: c.variable
        for n, c in options.selection.coords.coords.items()
        if set(c.dims) <= set(dims)
    }
    return xr.DataArray(array, coords, dims, attrs={"units": units})


def read_static(held: Holders, name: str, recipe: Recipe, options: ReadOptions) -> xr.DataArray:
    """A field that does not change, from the first row of the first file."""
    piece = _pieces(held[:1], recipe, options)[0]
    zero = np.zeros(1, np.int64)
    array = stack([piece], Rows(zero, zero, zero, zero, zero > 0, "standard", np.nan))[0]
    units = _stated_units(held[:1], name, recipe, options)
    return _labelled(array, piece, options, units)


def _refuse_single_hours(
    held: Holders, name: str, recipe: Recipe, step_days: float, what: str
) -> None:
    """What follows the sun takes four hours of each day to know, and an extreme takes them all."""
    header, stored_name = held[0]
    if name not in VARIABLES or name in _STEADY_BY_DAY:
        return
    methods = str(header.variables[stored_name].attrs.get("cell_methods"))
    is_known = all(header.single_hours for header, _ in held)
    is_said = (
        name in ("tas", "tdps", "sfcWind") and step_days == 1 and methods.endswith("time: point")
    )
    longest_step = 1.01 / 24 if name in ("tasmin", "tasmax") else 0.26
    if not (is_known or is_said) or step_days < longest_step:
        return
    problem = f"{what} holds too few hours of each day to give {VARIABLES[name].long_name.lower()}"
    if recipe.is_named:
        count(1, f"{problem}, it seems. It is read because it was named.")
        return
    fix = "Download every hour, or daily or monthly statistics."
    if not is_known:
        fix += f" If its cell_methods are wrong, pass {advice(variables={name: stored_name})}."
    raise UnusableError(f"{problem}. {fix}")


def _preliminary_from(rows: Rows) -> str | None:
    """The first date that has no final values."""
    if not rows.is_preliminary.any():
        return None
    days = np.setdiff1d(rows.day[rows.is_preliminary], rows.day[~rows.is_preliminary])
    return date_label(days[0], rows.calendar, 1) if len(days) else None


def _time_covered(
    held: Holders, name: str, recipe: Recipe, rows: Rows, options: ReadOptions, what: str
) -> tuple[era5.Accumulation, str | None]:
    """What time each value covers, and the units with that time in them."""
    product, (header, stored_name), step_days = options.product, held[0], rows.step_days
    units = _stated_units(held, name, recipe, options)
    may_accumulate = product.accumulation and recipe.is_accumulated
    if not (may_accumulate and era5.is_accumulated(stored_name, header.variables[stored_name])):
        _refuse_single_hours(held, name, recipe, step_days, what)
    if product.past_means and step_days < 1 and re.fullmatch(product.past_means, stored_name):
        is_moved = header.dates and header.dates.is_moved
        return era5.Accumulation("step", 0 if is_moved else step_days), units
    if may_accumulate:
        return _accumulation(held, name, units, rows, options)
    return era5.Accumulation("step"), units


def _restamped(
    rows: Rows, pieces: list[FileVariable], how: era5.Accumulation, what: str
) -> tuple[Rows, tuple[str, ...]]:
    """The rows that hold a whole step, each stamped at its start; and what was done, in words."""
    notes, step_days = [], rows.step_days
    if how.midnight_only:
        is_exempt = np.array([step_days > 1 and era5.stream(p.header) != "mnth" for p in pieces])
        rows = rows[(rows.day % 1 == 0) | is_exempt[rows.piece]]
        rows = replace(rows, step_days=max(step_days, 1))
        notes.append("running total, read at 00:00")
    if not len(rows.day):
        raise UnusableError(f"{what} is a running total without its 00:00 values. Download those.")
    if how.lag:
        rows = replace(rows, day=later(rows.day, -how.lag))
        notes.append(f"stamps moved back {how.lag * 24:.0f} h, to the start of each accumulation")
    if step_days == MONTH:
        rows = replace(rows, day=month_starts(rows.day, rows.calendar))
    return rows, tuple(notes)


def read_series(held: Holders, name: str, recipe: Recipe, options: ReadOptions) -> StoredSeries:
    """The input of a recipe for variable `name`, lazily, cut to the options."""
    what = f"{held[0][1]} in {files_named([header for header, _ in held])}"
    is_accumulated = options.product.accumulation and recipe.is_accumulated

    # List the rows of all files, and date each by the time that it covers.
    step_days, pieces = _common_step(held), _pieces(held, recipe, options)
    rows = stored_rows = _rows(pieces, step_days)
    how, units = _time_covered(held, name, recipe, rows, options, what)
    if is_accumulated and np.isnan(step_days) and name not in options.units:
        rows = replace(rows, step_days=MONTH)  # a lone stamp, which the file describes as a month's
    rows, notes = _restamped(rows, pieces, how, what)

    # Rank rows that share a date, and keep those of the wanted steps.
    if recipe.is_accumulated:
        rows = _mark_faulty(rows, pieces, options)
    rows = _yield_to_next_file(rows, pieces, options.period)
    if rows.step_days == 1:  # before the cut: a part of the record may be too short to show it
        rows = replace(rows, skipped_day=options.product.skipped_day or rows.axis().skipped_day)
    steps, rows = _steps_to_read(rows, how.lag, options, what)

    # Join them into one lazy array.
    axis, scaling = rows.axis(), None
    if rows.step_days == MONTH and not recipe.formula and held[0][0].kind != "dataset":
        true_units = units if name in options.units else recipe.units or units
        scaling = _monthly_scaling(axis, name, true_units)
    array = stack(pieces, rows, scaling)
    if how.midnight_only and step_days < 1 and name in _RUNNING_TOTAL_NOISE:
        array = _check_running(array, pieces, stored_rows, rows, _RUNNING_TOTAL_NOISE[name], what)
    return StoredSeries(
        _labelled(array, pieces[0], options, units).assign_coords(time=axis.day),
        axis,
        steps,
        notes,
        faulty_months=len(axis.day) - len(rows[rows.rank != FAULTY].axis().day),
        is_converted=scaling is not None,
        accumulation=how if is_accumulated else None,
        preliminary_from=_preliminary_from(rows),
    )
