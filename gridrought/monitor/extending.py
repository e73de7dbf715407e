"""A stored index brought up to date with the data."""

from dataclasses import replace

import numpy as np
import xarray as xr

from gridrought.cube.tally import gather, judged_now, uncounted
from gridrought.monitor import checks, recent
from gridrought.monitor.cells import with_new_stations
from gridrought.monitor.index_store import (
    IndexStore,
    described,
    is_fitted,
    marked_waiting,
    with_parameters,
    with_status,
)
from gridrought.monitor.joining import Joined, labels_of, load_if_small
from gridrought.monitor.outcome import Outcome, Request, Update
from gridrought.monitor.refitting import needs_refit, refitted
from gridrought.monitor.search import search_start
from gridrought.monitor.window import Arrays, Window
from gridrought.records.inputs import Data
from gridrought.records.periods import read_period
from gridrought.records.step_status import (
    INCOMPLETE,
    REWRITES,
    STATUS,
    incomplete_steps,
    numbered,
    preliminary_steps,
)
from gridrought.records.steps import Steps, steps_of_years
from gridrought.records.timeaxis import read_time


def _timeline(store: IndexStore, arrays: Arrays) -> tuple[Steps, int, int]:
    """Every step from the store's first on, and the rows of the data's first and last."""
    old, axes = store.steps, [read_time(array)[1] for array in arrays.values()]
    last_year = max(int(old.year[-1]), *(axis.years[1] for axis in axes))
    steps = steps_of_years(old.freq, old.calendar, int(old.year[0]), last_year)
    days = np.array([max(axis.day[0] for axis in axes), min(axis.day[-1] for axis in axes)])
    steps = steps[(steps.key >= old.key[0]) & (steps.first_day <= max(old.first_day[-1], days[1]))]
    first, last = np.maximum(steps.holding(days), 0).tolist()
    return steps, first, last


def _with_rewrites(request: Request, store: IndexStore, arrays: Arrays) -> Request:
    """The search goes as far back as a merge has been rewritten since the last update."""
    starts = [] if request.since is None else [request.since]
    for name, array in arrays.items():
        seen = store.recipe.inputs.get(name, {}).get(REWRITES, "")
        starts += array.attrs.get(REWRITES, "").removeprefix(seen).split()

    def first_day(start: str | int) -> float:
        return read_period("since", (start, None)).days(store.steps.calendar)[0]

    return replace(request, since=min(starts, key=first_day, default=None))


def _compared(store: IndexStore, arrays: Arrays, request: Request) -> tuple[Window, Joined]:
    """The window that holds every change, and the index in it under the stored fit."""
    steps, data_first, data_last = _timeline(store, arrays)
    start = search_start(store.dataset, store.steps, steps, store.recipe.look_back, request.since)
    if store.stations is not None or data_last < start:  # a network is quick to compare whole
        start = min(start, data_first)

    def from_row(start: int, trusts_cache: bool = False) -> tuple[Window, Joined]:
        first = max(start - store.lead_in, 0)
        window = Window(
            store, arrays, steps[first:], start - first, request.allow_gaps, trusts_cache
        )
        with uncounted():  # the data is counted once, in `window.given`
            return window, window.joined(store.dataset)

    if store.index.is_recursive:
        start, whole = 0, Window(store, arrays, steps, 0, request.allow_gaps)
        if len(whole.cached.numbers) < len(store.steps):
            checks.check_coverage(whole, whole.is_given)
    # Other things than its inputs may change an index: covariates, or a new station's parameters.
    follows_inputs = not (store.index.is_recursive or store.index.options.get("covariates"))
    window, joined = from_row(start, follows_inputs and store.stations is None)
    if request.check:
        with uncounted():
            checks.check_possible(window)
        with judged_now():
            checks.check_new_values(window, joined)
        checks.check_same_scale(window)
        if request.since is None:
            checks.check_same_record(window, joined)
    # A revision that reaches the edge of what was compared may go on beyond it.
    is_at_edge = window.changed(joined)[: window.start + (request.since is None)].any()
    is_refit_due = needs_refit(window, joined).any()
    if ((is_at_edge or is_refit_due) and data_first < start) or (
        is_refit_due and window.trusts_cache
    ):
        return from_row(min(data_first, start))
    return window, joined


def _waiting(store: IndexStore, inputs: recent.StepInputs) -> dict[str, tuple[str, ...]]:
    """For each incomplete step, the stations that it lacks, or else the inputs."""
    found: dict[str, tuple[str, ...]] = {}
    steps = store.steps[store.dataset[STATUS].values & INCOMPLETE > 0]
    dim, stations = store.dim, store.stations
    awaited = inputs.awaited(store.steps) if len(steps) else {}
    for name, lack in awaited.items():
        rows = np.searchsorted(inputs.numbers, numbered(steps))
        lack = load_if_small(lack.isel({dim: rows}))
        for row, label in enumerate(labels_of(steps)):
            cells = lack.isel({dim: row})
            has_some = inputs.variables[name].isel({dim: rows[row]}).notnull()
            if cells.all() and not has_some.any():
                names = [f"all of {name}"]
            elif has_some.sum() > 1 and (cells | ~has_some).all():
                names = [f"the rest of {name}"]
            elif stations is not None and stations in cells.dims:
                cells = cells.any([other for other in cells.dims if other != stations])
                names = list(map(str, store.array[stations].values[cells.values]))
            else:
                names = [f"{name} in {int(cells.sum()):,} cells"] if cells.any() else []
            found[label] = tuple(dict.fromkeys([*found.get(label, ()), *names]))
    for label in labels_of(store.steps[marked_waiting(store, store.steps)]):
        found[label] = found.get(label) or ("the inputs of the merge",)
    return found


def _kept_values(window: Window, joined: Joined) -> int:
    """How many values the data has withdrawn, and the store has kept."""
    if window.allow_gaps:
        return 0
    kept = sum(found.withdrawn.sum() for found in window.comparisons.values())
    rows = (window.is_whole & ~window.is_cached)[window.is_compared]
    if joined.kept[rows].any():
        kept += (joined.stays & window.offered(rows)).sum().values
    return int(kept)


def _marked(window: Window, store: IndexStore) -> tuple[IndexStore, Update]:
    """`store`, whose index is up to date, with its latest inputs; and what it waits for."""
    numbers = numbered(store.steps)
    is_given = np.isin(numbers, window.numbers[window.is_given])
    was_waiting = marked_waiting(window.store, store.steps)
    is_waiting = np.where(
        is_given, incomplete_steps(window.arrays.values(), store.steps), was_waiting
    )
    is_preliminary = np.where(
        is_given,
        preliminary_steps(window.arrays.values(), store.steps),
        np.isin(numbers, window.store.preliminary),
    )
    is_recent = np.isin(window.numbers, numbers[-store.cached_steps :])
    inputs = window.known.on(window.numbers[is_recent & (window.is_given | window.is_cached)])
    if not len(inputs.numbers):
        return store, Update()
    dataset = with_status(store, inputs, is_preliminary, is_waiting)
    store = replace(store, dataset=dataset.assign({STATUS: dataset[STATUS].compute()}))
    is_changed = not np.array_equal(numbers[is_preliminary], window.store.preliminary)
    is_changed |= window.has_other_flags
    is_changed |= not np.array_equal(was_waiting, marked_waiting(store, store.steps))
    preliminary = labels_of(store.steps[is_preliminary])
    return store, Update(is_changed, waiting=_waiting(store, inputs), preliminary=preliminary)


def _new_stations(before: xr.Dataset, store: IndexStore) -> dict[str, tuple[str, ...]]:
    if (dim := store.stations) is None or before.sizes[dim] == store.dataset.sizes[dim]:
        return {}
    new = slice(before.sizes[dim], None)
    names, has_fit = store.array[dim].values[new].astype(str), is_fitted(store.dataset, [dim])[new]
    unfitted = names[~has_fit.values]
    return {"new_stations": tuple(names.tolist()), "unfitted": tuple(unfitted.tolist())}


def extend_index(store: IndexStore, data: Data, request: Request) -> Outcome:
    """The store as a full run on the data, laid over what the store had of it, would make it."""
    arrays = {name: read_time(array)[0] for name, array in store.index.select(data).items()}
    before, facts = store.dataset, described(arrays, data)
    checks.check_time(store, arrays, facts)
    checks.check_units(store, arrays)
    if request.check:
        checks.check_product(store, facts)
    dataset, request = before, _with_rewrites(request, store, arrays)
    if store.stations is not None:
        places = next(iter(arrays.values())).coords.to_dataset()
        dataset = with_new_stations(dataset, places, store.stations)
    if request.params is not None:
        dataset = with_parameters(dataset, store.index, request.params)
    inputs = {name: store.recipe.inputs.get(name, {}) | now for name, now in facts.items()}
    store = IndexStore(dataset, store.index, replace(store.recipe, inputs=inputs))
    window, joined = _compared(store, arrays, request)
    for finding, numbers in window.given.counts.items():
        gather(finding, *numbers)
    with uncounted():
        changed = window.changed(joined)
        checks.check_coverage(window, changed)
        fitted, cells = refitted(window, joined)
        joined = joined if fitted is None else window.joined(fitted)
        store, marks = _marked(window, replace(store, dataset=joined.dataset))
        is_late = window.with_any("late") & ~window.spread(joined.is_added)
        is_other = changed.any() or joined.differs.any() or fitted is not None
        report = replace(
            marks,
            changed=bool(marks.changed or is_other or dataset is not before),
            added=joined.added,
            replaced=joined.replaced,
            late=labels_of(window.steps[is_late]),
            revised=labels_of(window.steps[window.is_revised]),
            refitted=cells,
            kept=_kept_values(window, joined),
            **_new_stations(before, store),  # type: ignore[arg-type]
        )
    if report.kept > store.recipe.kept:  # to be told once, so the store has to note it
        report = replace(report, changed=True)
    return Outcome(store.dataset, joined.unchanged, store.recipe, report)
