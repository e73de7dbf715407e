"""Reading the series of an analysis: its own steps, and the seasons in which it has values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridrought.errors import InputError, OptionError
from gridrought.indices.combined import as_index
from gridrought.records.inputs import Data, one_variable
from gridrought.records.options import check_list
from gridrought.records.record import Record, read_variable
from gridrought.records.steps import Steps


def read_series(data: Data) -> Record:
    """Any variable on its own steps, but for the classes of an index, which are no values."""
    array = one_variable(data)
    record = read_variable(as_index(array) if array.attrs.get("class_scheme") == "cdi" else array)
    if "class_scheme" in record.data.attrs:
        raise InputError(
            f"{record.data.name!r} holds drought classes, which are no measurements. Pass the "
            "index itself, if there is one, or use gd.drought_area for the share of each class."
        )
    return record


def steps_per_year(steps: Steps) -> float:
    """With leap days counted as often as they occur."""
    return float(steps.lengths[2].mean()) if steps.freq == "day" else steps.per_year


@dataclass(frozen=True)
class OwnSteps:
    """The steps that a series can have: every one, or every `stride`th, as one value a season is.

    Step t is row `source[t]` of the data, or absent if that is -1.
    """

    steps: Steps
    stamps: np.ndarray
    source: np.ndarray
    stride: int

    @classmethod
    def of(cls, record: Record) -> "OwnSteps":
        apart = np.diff(record.position)
        is_regular = len(apart) > 2 and not np.any(apart % apart.min())
        stride = int(apart.min()) if is_regular and not record.steps.per_year % apart.min() else 1
        rows = slice(None, None, stride)
        return cls(record.steps[rows], record.stamps[rows], record.cleaner.source[rows], stride)

    @property
    def per_year(self) -> float:
        return steps_per_year(self.steps) / self.stride

    @property
    def units(self) -> str:
        """Of a duration. Not "days", which xarray would decode from a file as a time difference."""
        return self.steps.freq if self.stride == 1 else f"{self.stride} {self.steps.freq}"


def held_seasons(is_known: np.ndarray, season: np.ndarray) -> np.ndarray:
    """In which of the distinct seasons each of (cells, steps) ever has a value.

    In under two years a gap cannot be told from a season that is left out, so all count.
    """
    order = np.argsort(season, kind="stable")
    starts = np.flatnonzero(np.diff(season[order], prepend=-1))
    if len(season) < 2 * len(starts):
        return np.ones((len(is_known), len(starts)), bool)
    return np.logical_or.reduceat(is_known[:, order], starts, axis=1)


def in_months(steps: Steps, months: int | Sequence[int] | None) -> np.ndarray:
    """Which of `steps` lie in these calendar months, or all if there are none."""
    if months is None:
        return np.ones(len(steps), bool)
    if steps.freq == "year":
        raise OptionError("`months` needs months or shorter steps, and these are years. Drop it.")
    return np.isin(steps.month, check_list("months", months, 1, 12, is_whole=True))
