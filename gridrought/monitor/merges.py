"""A saved merge brought up to date. Its fit stays, so a step changes only if its own data does."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.grid import grid_of
from gridrought.cube.tally import count, judged_now, uncounted
from gridrought.errors import InputError, OptionError, UnitsError, advice, listed
from gridrought.indices.normals import SAMPLE_CELLS, check_series
from gridrought.io.files import is_files
from gridrought.merging import saved
from gridrought.merging.network import GaugeReadings
from gridrought.merging.places import as_tiles, mean_of_present
from gridrought.merging.products import Products
from gridrought.merging.recent import RecentReadings
from gridrought.monitor.joining import join_steps, labels_of, load_if_small, steps_of
from gridrought.monitor.outcome import Outcome, Request, Update
from gridrought.monitor.recipe import StoreRecipe
from gridrought.monitor.search import from_day, marked_preliminary, search_start
from gridrought.records.arrays import missing_with
from gridrought.records.cleaning import Cleaner
from gridrought.records.inputs import Data, as_xarray, pick
from gridrought.records.step_status import (
    REWRITES,
    STATUS,
    in_steps,
    numbered,
    preliminary_steps,
)
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import read_time, source_days
from gridrought.records.variables import VARIABLES

_OF_THE_GAUGES = ("variables", "units")
_FAR_DRIER, _WET_MM_A_YEAR = 15.0, 240.0


def with_reading(
    merged: xr.Dataset, reading: Mapping[str, Any], of_products: Mapping[str, Mapping[str, Any]]
) -> xr.Dataset:
    """A saved merge that remembers how its files were read: all of them, and each product's."""
    inputs = json.loads(json.dumps({name: {"reading": own} for name, own in of_products.items()}))
    return merged.assign_attrs(StoreRecipe(inputs=inputs).read_with(reading).attrs)


def _opened(
    data: Any, product: str | None, store: xr.Dataset, recipe: StoreRecipe, request: Request
) -> Data:
    """A product or else the gauges. Files are read as in the first run."""
    from gridrought.io.files import open_files, options_for

    if not is_files(data):
        return request.selected(as_xarray(data))
    options = {name: store.attrs[name] for name in ("freq", "max_missing")} | recipe.reading
    options |= request.for_this_run
    if product is None:
        options.pop("bbox", None)
    else:
        options = {name: value for name, value in options.items() if name not in _OF_THE_GAUGES}
        options |= recipe.inputs.get(product, {}).get("reading", {})
    return open_files(data, [[store.attrs["variable"]]], **options_for(data, options))


def _searched(array: xr.DataArray, day: float, freq: str) -> xr.DataArray | None:
    """What a product has for the steps from `day` on. None if it ended before."""
    if read_time(array)[1].day[-1] < day:
        return None
    days = source_days(array)  # which one row would not show
    return from_day(array, day, freq).assign_attrs({} if np.isnan(days) else {"source_step": days})


def _lacking(
    store: xr.Dataset, new: xr.Dataset, read: Products, is_partly_given: np.ndarray
) -> tuple[xr.Variable, xr.Variable]:
    """Where a stored value was made from more than was given now.

    First where a product's step, some of its days or the readings were not given at all. Then where
    a product has the step, but no longer a value in that cell.
    """
    old, bits = steps_of(store["source"], read.steps.freq), 1 << np.arange(len(read.records))
    rows = np.searchsorted(numbered(old), numbered(read.steps)).clip(max=len(old) - 1)
    is_stored = xr.Variable("time", numbered(old)[rows] == numbered(read.steps))
    used = (load_if_small(store.variables["source"].isel(time=rows)) & bits.sum()) * is_stored
    given = xr.Variable("time", np.where(is_partly_given, 0, bits @ read.covered))
    is_absent = used & ~given > 0
    return is_absent, ~is_absent & (used & ~new.variables["source"] > 0)


def _check_climate(
    store: xr.Dataset, read: Products, readings: GaugeReadings | None, is_judged: np.ndarray
) -> None:
    """Each input against its own normals, in a sample of the cells."""
    grid, steps = grid_of(store["source"]), read.steps
    stride = int(np.ceil((grid.size / SAMPLE_CELLS) ** (1 / max(len(grid.dims), 1))))
    sample = dict.fromkeys(grid.dims, slice(None, None, stride))
    normals = (
        store["product_normal"]
        .isel(sample)
        .transpose("product", ..., *grid.dims, "statistic", "month")
    )
    inputs = {}
    for (name, one), own in zip(read.records.items(), normals.values, strict=True):
        if one.covered.any():
            with uncounted():
                series = one.array.isel(sample).transpose(..., *grid.dims, one.dim).values
            tiles = as_tiles(series.reshape(-1, series.shape[-1]))
            inputs[name] = one.cleaner, tiles, as_tiles(own.reshape(-1, 2, 12))
    if readings is not None:
        variable = VARIABLES[read.variable].unlimited  # they were cleaned as they were read
        as_read = Cleaner(variable, variable.units, np.arange(len(steps)), np.ones(len(steps)))
        inputs["gauges"] = (
            as_read,
            as_tiles(readings.values),
            as_tiles(store["gauge_normal"].values),
        )
    with judged_now():
        for name, parts in inputs.items():
            check_series(name, *parts, steps, is_judged)
    if VARIABLES[read.variable].is_total and len(inputs) > 1:
        _check_agreement(inputs, steps, is_judged)


def _check_agreement(
    inputs: dict[str, tuple[Cleaner, np.ndarray, np.ndarray]], steps: Steps, is_judged: np.ndarray
) -> None:
    """By its own normals an input may be in drought. It is not, if all the others had rain."""
    means = np.empty((2, len(inputs), len(steps)))
    for row, (cleaner, tiles, normals) in enumerate(inputs.values()):
        with uncounted():
            values, usual = cleaner(tiles), normals[:, 0, steps.month - 1]
        for side, part in enumerate([missing_with(values, usual), missing_with(usual, values)]):
            means[side, row] = mean_of_present(np.hstack(list(part)), 1)
    shares = means[0] / means[1].clip(1e-9)
    for row, name in enumerate(inputs):
        amount, share = (np.fmin.reduce(np.delete(x, row, 0)) for x in (means[0], shares))
        is_wet = amount > _WET_MM_A_YEAR / steps.per_year
        if (is_off := is_judged & is_wet & (_FAR_DRIER * shares[row] < share)).any():
            at = int(is_off.argmax())
            raise UnitsError(
                f"In {steps.label(at)}, {name!r} averages {shares[row, at]:.2%} of its normal, and "
                f"every other input at least {share[at]:.0%}. Is it in metres, a rate per day or a "
                f"single day? Correct it. If it is right, pass {advice(check=False)}."
            )


def _check_unbroken(old: Steps, read: Products, request: Request) -> None:
    steps = read.steps
    is_skipped = (steps.key > old.key[-1]) & ~read.covered.any(axis=0)
    if (
        is_skipped.any() or steps.first_day[0] > old.first_day[-1] + old.days[-1]
    ) and not request.allow_gaps:
        raise InputError(
            f"The store ends in {old.label(-1)}, and the products lack steps after that "
            f"({read.spans}). Add the files, or leave a gap: {advice(allow_gaps=True)}."
        )


def _refuse_unapplied(
    gauges: Data | None, store: xr.Dataset, read: Products, cached: RecentReadings
) -> None:
    """A late or revised reading can be merged only if the products of its step are given too."""
    before = cached.steps[~np.isin(cached.steps.key, read.steps.key)]
    if not len(before) or (old := cached.on(before).gauges) is None:
        return
    with uncounted():
        offered = saved.saved_readings(gauges, replace(read, steps=before), store)
    assert offered is not None
    is_same = np.isclose(offered.over(old).values, old.values, equal_nan=True).all(axis=0)
    if not is_same.all():
        raise InputError(
            f"The gauges have late or revised readings in {listed(labels_of(before[~is_same]))}, "
            f"which the products do not cover ({read.spans}). Add their files for those steps."
        )


def _waiting(store: xr.Dataset, latest: RecentReadings) -> dict[str, tuple[str, ...]]:
    """For each recent step, the products and gauges that have yet to arrive, or to be whole."""
    products, gauges = latest.awaited(store)
    names, found = np.array(saved.product_names(store), object), {}
    for row, label in enumerate(labels_of(latest.steps)):
        parts = np.where(latest.products.is_silent[:, row], "all of ", "the rest of ")
        found[label] = list((parts.astype(object) + names)[products[:, row]])
        if latest.gauges is not None:
            late = store["gauge"].values[gauges[:, row]].tolist()
            found[label] += ["all gauges"] if latest.gauges.is_silent[:, row].all() else late
    return {label: tuple(names) for label, names in found.items() if names}


def _changes_of_readings(
    given: RecentReadings, now: RecentReadings, cached: RecentReadings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps of `given` without readings, given or cached; with late ones; with revised ones."""
    offered, readings, before = given.gauges, now.gauges, cached.on(given.steps).gauges
    if offered is None or readings is None or before is None:
        none = np.zeros(len(given.steps), bool)
        return none, none, none
    is_cached, is_empty = np.isin(given.steps.key, cached.steps.key), offered.is_silent.all(axis=0)
    count(
        (offered.is_silent & ~np.isnan(readings.values))[:, ~is_empty].sum(),
        "Stored readings that the gauges no longer give were used again: {n}. "
        f"{advice(allow_gaps=True)} removes them.",
    )
    had = ~np.isnan(before.values)
    is_late = is_cached & (~had & ~np.isnan(offered.values)).any(axis=0)
    is_revised = (had & ~np.isclose(before.values, readings.values)).any(axis=0)
    return ~is_cached & is_empty, is_late, is_revised


def _rewrites(stored: xr.DataArray, old: Steps, replaced: tuple[str, ...]) -> dict[str, str]:
    """The attribute by which an index of the merge finds changes beyond its own search."""
    beyond = labels_of(old[: -in_steps(StoreRecipe.look_back, old)])
    firsts = stored.attrs.get(REWRITES, "").split()
    if replaced and replaced[0] in beyond:
        firsts.append(replaced[0])
    return {REWRITES: " ".join(firsts)} if firsts else {}


def _given_products(
    products: Any, store: xr.Dataset, recipe: StoreRecipe, request: Request
) -> dict[str, xr.DataArray]:
    if isinstance(products, xr.DataTree):
        products = {node.path[1:]: node.to_dataset() for node in products.subtree if node.data_vars}
    if not isinstance(products, dict):
        names = listed(saved.product_names(store))
        raise InputError(f"The store is a merge of {names}. Give each under its name.")
    opened = {name: _opened(data, name, store, recipe, request) for name, data in products.items()}
    return {name: pick(data, store.attrs["variable"]) for name, data in opened.items()}


def _searched_products(
    given: dict[str, xr.DataArray],
    store: xr.Dataset,
    old: Steps,
    recipe: StoreRecipe,
    request: Request,
) -> tuple[Products, Data]:
    """As `saved_products`, for the steps that are searched and the new ones."""
    start = search_start(store, old, old, recipe.look_back, request.since)
    parts = {name: _searched(one, old.first_day[start], old.freq) for name, one in given.items()}
    arrays = {name: part for name, part in parts.items() if part is not None}
    if not arrays:
        raise InputError(
            f"The products end before the last {recipe.look_back} months of the store. To revise "
            f"earlier steps, say from when, as in {advice(since=old.label(0))}."
        )
    read, like = saved.saved_products(arrays, store, ended=given)
    return read.from_step(old.key[start]), like


def extend_merge(
    products: Any, store: xr.Dataset, recipe: StoreRecipe, request: Request
) -> Outcome:
    """Each of `products`, like the gauges of `request`, is data or files."""
    variable, freq = store.attrs["variable"], store.attrs["freq"]
    of_an_index = request.changes or any(map(request.reading.get, ("pet", "covariates")))
    if request.params is not None or request.refit or of_an_index:
        raise OptionError(
            "A merge keeps its own fit. Leave out params, refit, pet and an index's options."
        )
    if "gauge" not in store.dims and any(map(request.reading.get, _OF_THE_GAUGES)):
        raise OptionError(
            "The options for variables and units describe gauges. This merge has none."
        )
    old = steps_of(store[variable], freq)
    given = _given_products(products, store, recipe, request)
    read, like = _searched_products(given, store, old, recipe, request)
    _check_unbroken(old, read, request)
    gauges = None
    if request.gauges is not None:
        gauges = _opened(request.gauges, None, store, recipe, request)
    arrived = RecentReadings(
        read.steps, read.as_readings, saved.saved_readings(gauges, read, store)
    )
    cached = RecentReadings.of(store, old)
    now = arrived if request.allow_gaps else arrived.over(cached)
    lacks_readings, is_late, is_revised = _changes_of_readings(arrived, now, cached)
    with judged_now():
        origins = read.origins(*given.values(), gauges)
        new = load_if_small(saved.merge_again(read, like, now.gauges, store, origins))
    lacks_days = (arrived.products.flags > now.products.flags).any(axis=0)
    is_absent, is_withdrawn = _lacking(store, new, read, lacks_readings | lacks_days)
    if not request.allow_gaps:  # `join_steps` keeps what is stored where there is a gap
        # A blend names every product that it had; a choice only the one that it took.
        is_blend = store.attrs["method"] == "blend"
        new[variable] = new[variable].where(~(is_absent | (is_withdrawn & is_blend)))
    joined = join_steps(store, new, freq, request.allow_gaps)
    if request.check and joined.differs.any():
        _check_climate(store, read, arrived.gauges, joined.differs)
    steps = steps_of(joined.dataset[variable], freq)
    recent = steps[-in_steps(recipe.look_back, steps) :]
    _refuse_unapplied(
        gauges, store, read, cached.on(cached.steps[np.isin(cached.steps.key, recent.key)])
    )
    latest = now.on(recent).over(cached, only=~np.isin(recent.key, read.steps.key))
    # A step stays preliminary until it is merged again from all that it was made of.
    redone = numbered(read.steps)[joined.kept == 0]
    is_preliminary = np.isin(numbered(steps), np.setdiff1d(marked_preliminary(store, old), redone))
    is_preliminary |= preliminary_steps(given.values(), steps) & np.isin(steps.key, read.steps.key)
    dataset = latest.cached_in(joined.dataset, variable, steps, is_preliminary)
    dataset[variable].attrs |= _rewrites(store[variable], old, joined.replaced)
    is_marked_anew = not dataset.variables[STATUS].equals(store.variables[STATUS].astype(np.int8))
    waiting = _waiting(dataset, latest)
    is_other = is_marked_anew or waiting != _waiting(store, cached.on(recent))
    # To be told once, so the store has to note it.
    is_other |= joined.kept.sum() > recipe.kept and bool((joined.stays & is_withdrawn).any())
    report = Update(
        changed=bool(joined.dataset is not store or is_other or is_late.any() or is_revised.any()),
        added=joined.added,
        replaced=joined.replaced,
        late=labels_of(read.steps[is_late & ~joined.is_added]),
        revised=labels_of(read.steps[is_revised]),
        waiting=waiting,
        preliminary=labels_of(steps[is_preliminary]),
        kept=int(joined.kept.sum()),
    )
    return Outcome(dataset, joined.unchanged, recipe, report)
