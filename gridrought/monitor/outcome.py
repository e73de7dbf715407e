"""What an update is asked for, and what it did and still waits for, in words and as JSON."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import xarray as xr

from gridrought.errors import advice, listed, span
from gridrought.monitor.recipe import StoreRecipe
from gridrought.records.inputs import Data
from gridrought.records.periods import within

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Request:
    """The options of `gd.update`."""

    params: xr.Dataset | None
    since: str | int | None
    look_back: int | None
    allow_gaps: bool
    refit: bool | None
    check: bool
    reading: Mapping[str, Any]
    changes: Mapping[str, Any]
    gauges: Any

    @property
    def for_this_run(self) -> dict[str, Any]:
        """The options for reading that no store remembers: a period, and a table in memory."""
        items = self.reading.items()
        return {n: value for n, value in items if n == "period" or isinstance(value, pd.DataFrame)}

    def selected(self, data: Data) -> Data:
        """Data that is open already, in the period to which files would be read."""
        period = self.reading.get("period")
        return data if period is None else within(data, period)  # type: ignore[type-var]


def _span(labels: Sequence[str]) -> str:
    return span(labels[0], labels[-1])


@dataclass(frozen=True)
class Update:
    """What `gd.update` did, and still waits for. Steps are named by their start, as "2024-06".

    Attributes
    ----------
    changed
        Whether the store was written.
    added, replaced
        The steps of the result that have values for the first time, and those with other values.
    late, revised
        The earlier steps of the inputs that gained values, and those whose values changed.
    waiting
        For each incomplete step, the stations or inputs that it lacks, wholly or in part.
    preliminary
        The steps that their provider has yet to make final.
    new_stations, unfitted
        The stations that joined the store, and those with data but too little for a fit.
    refitted
        How many cells were fitted again, because data of the calibration period changed.
    kept
        How many stored values stay although the data no longer gives them.
    warnings
        What was left out or doubted on the way.
    """

    changed: bool = False
    added: Labels = ()
    replaced: Labels = ()
    late: Labels = ()
    revised: Labels = ()
    waiting: dict[str, Labels] = field(default_factory=dict)
    preliminary: Labels = ()
    new_stations: Labels = ()
    unfitted: Labels = ()
    refitted: int = 0
    kept: int = 0
    warnings: Labels = ()

    def __str__(self) -> str:
        spans = [
            f"{verb} {_span(steps)}"
            for verb in ("added", "replaced")
            if (steps := vars(self)[verb])
        ]
        nothing = "No new values." if self.changed else "Already up to date."
        lines = [f"{', '.join(spans).capitalize()}." if spans else nothing]
        details = {
            "Late data": self.late,
            "Revised data": self.revised,
            "New stations": self.new_stations,
            "Too little data in the calibration period for a fit": self.unfitted,
            "Preliminary": self.preliminary,
        }
        lines += [f"{what}: {listed(names)}." for what, names in details.items() if names]
        if self.refitted:
            lines.append(
                f"Cells fitted again, as their calibration data changed: {self.refitted:,}."
            )
        if self.kept:
            lines.append(
                f"Stored values kept, which the data no longer gives: {self.kept:,}. "
                f"{advice(allow_gaps=True)} removes them."
            )
        steps_by_lack: dict[Labels, list[str]] = {}
        for step, names in self.waiting.items():
            steps_by_lack.setdefault(names, []).append(step)
        lines += [f"Waiting for {listed(s)}: {listed(n)}." for n, s in steps_by_lack.items()]
        return "\n".join(lines)

    def to_json(self) -> str:
        """The report for a program to read.

        Returns
        -------
        str
            One line of JSON, with every attribute.
        """
        return json.dumps(dataclasses.asdict(self))


@dataclass(frozen=True)
class Outcome:
    """A store's new content, whose first `unchanged` steps are as they were."""

    dataset: xr.Dataset
    unchanged: int
    recipe: StoreRecipe
    report: Update
