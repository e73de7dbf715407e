"""All that a bulletin has found out, before any of it is put into words."""

from dataclasses import dataclass

import numpy as np

from gridrought.cube.budget import require
from gridrought.errors import InputError, OptionError
from gridrought.kernels.status import Status
from gridrought.records.periods import last_step
from gridrought.records.step_status import (
    INCOMPLETE,
    PRELIMINARY,
    STATUS,
    incomplete_steps,
    preliminary_steps,
)
from gridrought.report.annex import DataQuality, RegionTrend, quality_of, trend_of
from gridrought.report.history import History
from gridrought.report.outlook import OutlookRequest, ShownOutlook, outlook_of
from gridrought.report.present import Change, State
from gridrought.report.rain import Rain, rain_of
from gridrought.report.subject import Subject

LARGE_STORE = 20_000_000  # values at one scale, in the region
_BYTES_PER_CELL, _CELLS_IN_ANY_BUDGET = 300, 500_000  # for a bulletin of the whole record
RECENT_YEARS = 2


@dataclass(frozen=True)
class Findings:
    """The bulletin is for `row` of the record, which `runs_on` if later rows are too empty.

    `dry_season` has the normal rain if the season is that, even where the `rain` is not known.
    """

    subject: Subject
    row: int
    runs_on: bool
    states: list[State]
    change: Change | None
    rain: Rain | None
    dry_season: Rain | None
    outlook: ShownOutlook | None
    history: History
    trend: RegionTrend | None
    quality: DataQuality

    @property
    def date(self) -> str:
        return self.subject.steps.label(self.row)

    @property
    def marks(self) -> list[str]:
        """Whether the step is "preliminary" or "incomplete"."""
        subject, step = self.subject, self.subject.steps[[self.row]]
        stored = subject.fitted.get(STATUS)
        bits = 0 if stored is None else int(np.nan_to_num(stored[self.row].values).max())
        inputs = [] if subject.inputs is None else subject.inputs.values()
        if preliminary_steps([subject.fitted[subject.variable], *inputs], step)[0]:
            bits |= PRELIMINARY
        if incomplete_steps(inputs, step)[0]:
            bits |= INCOMPLETE
        names = {PRELIMINARY: "preliminary", INCOMPLETE: "incomplete"}
        return [name for bit, name in names.items() if bits & bit]

    @property
    def driest_first(self) -> list[int]:
        """The rows of the places."""
        state, sign = self.states[0], self.subject.scheme.sign
        keys = sign * state.mean, -state.in_drought.round(6), state.typical, state.typical < 0
        return [int(row) for row in np.lexsort(keys) if row]


def _row_at(subject: Subject, time: str | int) -> int:
    steps, position = subject.timeline
    rows = np.flatnonzero(position == last_step("time", time, steps))
    if not len(rows):
        raise OptionError(f"time={time!r} is absent from the data. Choose another step.")
    return int(rows[0])


def _history(subject: Subject, time: str | int | None, whole_record: bool) -> History:
    """Up to `time`, or else to the latest step that can be assessed."""
    length = len(subject.steps) if whole_record else RECENT_YEARS * subject.steps.per_year
    if time is not None:
        stop = _row_at(subject, time) + 1
        return History.read(subject, slice(max(stop - length, 0), stop))
    for stop in range(len(subject.steps), 0, -length):
        history = History.read(subject, slice(max(stop - length, 0), stop))
        if (row := history.latest_row()) is not None:
            return history.until(row)
    raise InputError("The index has no values in the region. Check the area and the period.")


def findings_of(
    subject: Subject, time: str | int | None, whole_record: bool | None, asked: OutlookRequest
) -> Findings:
    if whole_record is None:
        whole_record = not subject.is_stored or subject.index(subject.scales[0]).size <= LARGE_STORE
    if whole_record:
        cells = subject.region.cells.size - _CELLS_IN_ANY_BUDGET
        require(_BYTES_PER_CELL * cells, "The set of a bulletin's maps")
    history, status = _history(subject, time, whole_record), subject.status(subject.scales[0])
    has_data = history.has_data if status is None else (status != Status.NO_DATA.value).any(axis=0)
    if not has_data.any():
        raise InputError("The input has no values. Check the area and the period.")
    subject.region, row = subject.region.without_sea(has_data), history.rows.stop - 1
    states = [State.of(subject, n, row, history.maps[n][-1]) for n in subject.scales]
    maps, change = history.maps[states[0].scale], None
    if len(maps) > 1 and np.diff(subject.timeline[1])[row - 1] == 1:
        change = Change.of(State.of(subject, states[0].scale, row - 1, maps[-2]), states[0])
    quality = quality_of(history)  # it reads the input, so it goes before more maps are held
    rain = rain_of(subject, row)
    return Findings(
        subject,
        row,
        time is None and row + 1 < len(subject.steps),
        states,
        change,
        rain if rain and rain.is_known else None,
        rain if rain and rain.is_dry_season else None,
        outlook_of(history, states[0], asked),
        history,
        trend_of(history),
        quality,
    )
