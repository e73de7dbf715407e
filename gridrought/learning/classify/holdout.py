"""Which rows train a class model, and which are held out to score it."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridrought.errors import InputError, OptionError, choose, span
from gridrought.learning.classify.model import ClassModel
from gridrought.learning.classify.scores import ClassReport
from gridrought.learning.samples import Samples
from gridrought.learning.splits import earliest, is_share, some_stations, up_to
from gridrought.records.provenance import refuse_foresight


@dataclass(frozen=True)
class HeldOut:
    """Samples, and which of them train."""

    samples: Samples
    trains: np.ndarray
    text: str

    @functools.cached_property
    def training(self) -> Samples:
        return self.samples[self.trains]

    @property
    def test(self) -> Samples:
        return self.samples[~self.trains]

    @property
    def description(self) -> dict[str, Any]:
        """The fields of a `ClassModel` that come from the data."""
        rows = self.training
        text = f"Trained on {len(rows.y):,} rows"
        if self.samples.draw:
            text += f", from {self.samples.draw} that max_rows allows"
        return {
            "schema": rows.schema,
            "labels": rows.classes,
            "majority": int(np.bincount(rows.y).argmax()),
            "training": f"{text}.",
            "fitted_through": rows.fitted_through,
        }

    def report(self, model: ClassModel) -> ClassReport | None:
        if self.trains.all():
            return None
        return model._score(self.text, self.test, model.classes)


def hold_out(samples: Samples, train: float | str, split: str, seed: int) -> HeldOut:
    """Hold out the last steps, or some of the stations; nothing if `train` is 1."""
    by_station = choose("split", split, ["time", "station"]) == "station"
    if train == 1:
        trains, which = np.ones(len(samples.y), bool), ""
    elif by_station:
        trains = some_stations(samples.station, train, seed)
        which = f"{len(np.unique(samples.station[~trains]))} stations"
    else:
        trains, which = _earlier(samples, train)
    held = HeldOut(samples, trains, f"{(~trains).sum():,} held-out rows ({which})")
    if len(np.unique(held.training.y)) < 2:
        assert samples.classes is not None
        raise InputError(
            f"Every training row is of the class {samples.classes.names[held.training.y[0]]!r}. "
            "Give a record with at least two classes in its training part."
        )
    return held


def _earlier(samples: Samples, train: float | str) -> tuple[np.ndarray, str]:
    """Which rows come before the held-out times, and those times in words."""
    days = samples.days
    if is_share(train):
        trains = earliest(samples.step, train)
    elif days is None:
        raise OptionError(f"train={train!r} needs rows with dates. Give a share, such as 0.8.")
    else:
        trains = up_to(days[:, 0], train)[samples.step]
    later = samples.step[~trains]
    if days is not None:
        first_held = str(days[later.min(), 0])
        refuse_foresight(samples.attributes, first_held, "hold out none (train=1)")
    if samples.times is None:
        return trains, "the last of the table, which has no times"
    return trains, span(samples.times[later.min()], samples.times[later.max()])
