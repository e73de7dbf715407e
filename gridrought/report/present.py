"""The state of a region and its places at one step, and how it has changed since the last."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gridrought.indices.classes import Scheme
from gridrought.kernels.status import Status
from gridrought.records.arrays import ratio_or_nan
from gridrought.report.region import ReportedRegion
from gridrought.report.subject import Subject


def is_too_dry(status: np.ndarray) -> np.ndarray:
    dry = Status.NEVER_WET, Status.TOO_FEW_WET_VALUES, Status.OFTEN_ZERO
    return np.logical_or.reduce([status == code.value for code in dry])


def drought_classes(scheme: Scheme) -> int:
    """How many classes, from the driest on, count as drought."""
    return sum(
        scheme.sign * limit <= scheme.sign * scheme.threshold for limit in scheme.dry.values()
    )


def _by_class(weights: sparse.csr_array, codes: np.ndarray, count: int) -> np.ndarray:
    """The sums of each row over the cells of each code below `count`."""
    parts = weights.data, codes[weights.indices], weights.indptr
    return sparse.csr_array(parts, (weights.shape[0], count + 1)).toarray()[:, :count]


@dataclass(frozen=True)
class State:
    """One scale at one step. But for `classes`, which is by cell, each has the region's rows.

    `classes` count from 0, the driest, and are NaN where nothing is assessed. `weights` and
    `people` have a column for each class.
    """

    region: ReportedRegion
    scale: int
    classes: np.ndarray
    mean: np.ndarray
    weights: np.ndarray
    people: np.ndarray | None
    droughts: int
    too_dry: np.ndarray

    @classmethod
    def of(cls, subject: Subject, scale: int, row: int, values: np.ndarray) -> "State":
        """`values` are the index at `row`."""
        region, scheme, status = subject.region, subject.scheme, subject.status(scale)
        classes, count = scheme(values) + len(scheme.dry), len(scheme.names)
        codes = np.where(np.isnan(classes), count, classes).astype(np.int8)
        weights = _by_class(region.weights, codes, count)
        people = None if region.people is None else _by_class(region.people, codes, count)
        too_dry = np.zeros(len(weights))
        if status is not None:
            too_dry = region.share(is_too_dry(status[subject.steps.season[row]]))
        mean, droughts = region.mean(values), drought_classes(scheme)
        return cls(region, scale, classes, mean, weights, people, droughts, too_dry)

    @cached_property
    def assessed(self) -> np.ndarray:
        return ratio_or_nan(self.weights.sum(axis=1), self.region.sizes)

    @cached_property
    def shares(self) -> np.ndarray:
        """Of what is assessed."""
        return ratio_or_nan(self.weights, self.weights.sum(axis=1, keepdims=True))

    @cached_property
    def in_drought(self) -> np.ndarray:
        return self.shares[:, : self.droughts].sum(axis=1)

    @cached_property
    def people_in_drought(self) -> np.ndarray | None:
        if self.people is None:
            return None
        return np.where(self.assessed > 0, self.people[:, : self.droughts].sum(axis=1), np.nan)

    @cached_property
    def people_not_assessed(self) -> np.ndarray | None:
        """Such as those of a coastal town that the grid has as sea."""
        if self.people is None:
            return None
        return (self.region.all_people - self.people.sum(axis=1)).clip(0)

    @cached_property
    def typical(self) -> np.ndarray:
        """The driest class that half of each place has reached, or -1."""
        reached = self.shares.cumsum(axis=1) >= 0.5 - 1e-9
        return np.where(reached.any(axis=1), reached.argmax(axis=1), -1)


@dataclass(frozen=True)
class Change:
    """Since `before`: the shares of the region whose drought has worsened, and has eased."""

    before: State
    worse: float
    better: float

    @classmethod
    def of(cls, before: State, now: State) -> "Change | None":
        step = np.minimum(now.classes, now.droughts) - np.minimum(before.classes, now.droughts)
        worse, better = (now.region.mean(np.sign(x * step).clip(0))[0] for x in (-1, 1))
        return None if np.isnan(worse) else cls(before, worse, better)
