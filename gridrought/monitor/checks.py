"""What an update refuses, since it would spoil the record."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from gridrought.errors import InputError, UnitsError, advice, listed
from gridrought.indices.fitting import restore
from gridrought.indices.normals import check_climate
from gridrought.monitor.index_store import IndexStore, parameters_in
from gridrought.monitor.joining import Joined, by_step
from gridrought.monitor.recent import cleaned, without_limits
from gridrought.monitor.window import Arrays, Window, with_following, with_preceding
from gridrought.records.step_status import in_steps, numbered
from gridrought.records.timeaxis import read_time

_ALL_REVISED_MONTHS = 6  # providers revise the last three or so
_LONGEST_BLANK_MONTHS = 1
_FEWEST_CELLS = 4  # fewer may be stray codes
_LARGEST_REVISION = 5.0  # a factor, on the total of all cells


def check_time(store: IndexStore, arrays: Arrays, facts: dict[str, dict[str, Any]]) -> None:
    steps, axes = store.steps, {name: read_time(array)[1] for name, array in arrays.items()}
    if len(calendars := {steps.calendar, *(axis.calendar for axis in axes.values())}) > 1:
        raise InputError(
            f"The data and the store have the calendars {listed(sorted(calendars))}. "
            "Use convert_calendar on the data."
        )
    for name, axis in axes.items():
        if axis.day[-1] < steps.first_day[0]:
            raise InputError(f"The data ends before the store begins, in {steps.label(0)}.")
        if "step" not in facts[name]:
            days = store.recipe.inputs.get(name, {}).get("step", np.inf)
            steps.refuse_lone_date(repr(name), f"the date {str(axis.stamps[0])[:10]}", days)


def check_units(store: IndexStore, arrays: Arrays) -> None:
    """Without units of its own, new data could be in any."""
    for name, array in arrays.items():
        stated = re.search(rf"\b{re.escape(name)} \((.*?)\)", store.dataset.attrs["inputs"])
        if stated and stated[1] not in ("no units", "1") and not array.attrs.get("units"):
            raise UnitsError(
                f"The store's {name!r} is in {stated[1]}, and the data has no units. State them "
                f"once, as in {advice(units={name: stated[1]})}, or set attrs['units']."
            )


def check_product(store: IndexStore, facts: dict[str, dict[str, Any]]) -> None:
    for name, now in facts.items():
        before = store.recipe.inputs.get(name, {})
        if len({one["product"] for one in (before, now) if "product" in one}) > 1:
            raise InputError(
                f"The store's {name!r} is from {before['product']}, and this is {now['product']}. "
                f"A fit holds for one product. If they are the same, pass {advice(check=False)}."
            )


def check_coverage(window: Window, changed: np.ndarray) -> None:
    """A forgotten file must not leave a gap in the record, or a revision half applied."""
    store, steps = window.store, window.steps
    is_new = steps.key > store.steps.key[-1]
    skipped = is_new & ~window.is_given
    is_unbroken = len(read_time(store.array)[1].locate(steps.freq)[0]) == len(store.steps)
    given = window.given
    # With `max_missing`, the store's last step may have been scaled up from a part.
    is_last_cut = given.is_empty[0] and given.inputs.numbers[0] == numbered(store.steps)[-1]
    if is_last_cut and store.max_missing:
        raise InputError(f"The data begins within {store.steps.label(-1)}. Give all its days.")
    if given.is_first_cut and given.inputs.numbers[0] in window.numbers[skipped]:
        raise InputError(
            f"The PET of {steps[skipped].label(-1)} depends on the month before. Add its files."
        )
    # A table has no way to skip a date but by leaving it blank.
    has_values = np.isin(window.numbers, given.inputs.numbers[~given.is_empty])
    is_blank = is_new & ~has_values & with_preceding(has_values, len(steps))
    is_long = ~with_following(~is_blank, in_steps(_LONGEST_BLANK_MONTHS, steps))
    if is_long.any() and not (skipped.any() or window.allow_gaps) and is_unbroken:
        after = steps[has_values & with_following(is_long, len(steps))]
        raise InputError(
            f"The data has nothing from {steps[is_blank].label(0)} until {after.label(0)}. Is that "
            f"date mistyped? If it is right, leave the gap: {advice(allow_gaps=True)}."
        )
    if skipped.any() and is_unbroken and not window.allow_gaps:
        raise InputError(
            f"The data lacks all or part of {steps[skipped].label(0)}, and the store ends in "
            f"{store.steps.label(-1)}. Add the files, or leave a gap: {advice(allow_gaps=True)}."
        )
    is_needed = with_preceding(with_following(changed, store.lead_in), store.lead_in)
    if len(lacking := steps[is_needed & window.is_unknown]):
        why = "its windows need"
        if store.index.is_recursive:
            why = f"each value of {store.index.name} depends on all before it, and so it needs"
        raise InputError(
            f"The data lacks all or part of {lacking.label(0)}. {steps[changed].label(0)} is new "
            f"or has changed; {why} every {steps.freq} from {lacking.label(0)} to "
            f"{lacking.label(-1)} too. Add the files."
        )


def check_possible(window: Window) -> None:
    """A new step of only impossible values has not failed to arrive: it is in other units."""
    given, series = window.given, window.given.series
    is_new = given.is_empty & (given.inputs.numbers >= numbered(window.store.steps)[-1])
    if not is_new.any():
        return
    unlimited = replace(series, cleaners=without_limits(series.cleaners))
    for name, values in cleaned(unlimited, window.dim, is_counted=False).items():
        valid, every = by_step(window.dim, [given.inputs.variables[name].notnull(), values > 0])
        if (is_wrong := is_new & (valid == 0) & (every >= _FEWEST_CELLS)).any():
            step = series.steps[series.position][is_wrong].label(0)
            raise UnitsError(
                f"In {step}, every value of {name!r} is impossible. Correct the data or its units. "
                f"To take it as missing, pass {advice(check=False)}."
            )


def check_new_values(window: Window, joined: Joined) -> None:
    """Steps that are mostly new, against the fitted climate. The others passed when they came."""
    is_fresh = window.spread(joined.altered + joined.filled > 0.5 * joined.stored)
    is_fresh = window.is_given & ~window.is_cached & (is_fresh | ~window.is_stored)
    for found in window.comparisons.values():
        is_fresh |= found.revised + found.late > 0.5 * (found.shared + found.withdrawn)
    if is_fresh.any():
        params = parameters_in(window.store.dataset)
        check_climate(*restore(window.data, params)[:2], params, is_fresh)


def check_same_scale(window: Window) -> None:
    """A revision by a large factor must be towards the usual amounts, as a correction is."""
    for name, found in window.comparisons.items():
        old, new = found.old_sum.sum(), found.new_sum.sum()
        if not (window.given.series.cleaners[name].variable.is_total and min(old, new) > 0):
            continue
        usual = found.usual * found.shared.sum()
        is_away = abs(np.log(new / usual)) > abs(np.log(old / usual))
        if is_away and abs(np.log(new / old)) > np.log(_LARGEST_REVISION):
            raise UnitsError(
                f"From {window.steps[found.shared > 0].label(0)} on, {name!r} is {new / old:.3g} "
                "times what the store has for the same steps. Correct its units. If it is right, "
                f"pass {advice(check=False)}."
            )


def check_same_record(window: Window, joined: Joined) -> None:
    """Providers revise a few steps, and networks a few gauges. More than that is other data."""
    store, steps = window.store, window.steps
    counts = {
        repr(name): (found.revised, found.shared)
        for name, found in window.comparisons.items()
        if "calibration" not in window.arrays[name].attrs  # such PET changes with its own fit
    }
    if not window.comparisons:
        counts["the index"] = (
            window.spread(joined.altered),
            window.spread(joined.stored - joined.kept),
        )
    was_final = ~np.isin(window.numbers, store.preliminary)
    for name, (differing, shared) in counts.items():
        rows = (shared > 0) & was_final
        is_all = (differing[rows] > 0).all() and differing[rows].sum() > 0.5 * shared[rows].sum()
        if is_all and rows.sum() >= in_steps(_ALL_REVISED_MONTHS, steps):
            raise InputError(
                f"In every {steps.freq} from {steps[rows].label(0)} on, {name} differs from the "
                "store's in most cells, as with another product, version or unit. If this data is "
                f"to replace the old, say from when, as in {advice(since=steps[rows].label(0))}."
            )
