"""Splits that keep time in order. Drought is persistent, so shuffled rows would leak."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import TypeGuard

import numpy as np
import numpy.typing as npt

from gridrought.errors import InputError, OptionError
from gridrought.records.periods import read_period, training_size


def earliest(time: np.ndarray, train: float) -> np.ndarray:
    """Mark the rows in the first `train` of the distinct times; one time is never divided.

    >>> earliest(np.array([2001, 2002, 2003, 2001, 2002, 2003]), 0.67).tolist()
    [True, True, False, True, True, False]
    """
    steps, step = np.unique(time, return_inverse=True)
    return step < training_size(len(steps), train)


def is_share(train: float | str) -> TypeGuard[float]:
    """Whether `train` is a share, and not the last year, month or day of training."""
    return isinstance(train, Real) and train <= 1


def up_to(days: np.ndarray, train: float | str) -> np.ndarray:
    """Mark the `days`, written as 1990-12-31, that are not after the year, month or day `train`.

    >>> up_to(np.array(["2011-12-01", "2012-06-01", "2012-07-01"]), "2012-06").tolist()
    [True, True, False]
    """
    last = str(read_period("train", (None, train))).lstrip("/-")
    trains = days.astype(f"U{len(last)}") <= last
    if trains.all() or not trains.any():
        raise OptionError(
            f"train={train!r} leaves nothing to {'test' if trains.all() else 'train'} on: the data "
            f"runs from {min(days)} to {max(days)}. Give a date between, or a share such as 0.8."
        )
    return trains


def some_stations(station: np.ndarray, train: float | str, seed: int) -> np.ndarray:
    """Mark all rows of a seeded draw of `train` of the stations."""
    names, code = np.unique(station, return_inverse=True)
    if not is_share(train):
        raise OptionError(f"train={train!r} cannot divide stations. Give a share, such as 0.8.")
    size = training_size(len(names), train, what="stations")
    return np.random.default_rng(seed).permutation(len(names))[code] < size


def thin(count: int, limit: int | None, seed: int | None) -> np.ndarray:
    """A seeded draw of at most `limit` of `count` positions, in their order."""
    if limit is None or count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, limit, replace=False))


@dataclass(frozen=True)
class BlockedSplit:
    """Cross-validation over blocks of consecutive times, for scikit-learn's `cv=`.

    Parameters
    ----------
    n_splits : int
        The number of test blocks.
    gap : int
        The times next to a test block that are left out of training.
    forward : bool
        Train only on earlier blocks, as a forecast must. Otherwise on all the other blocks.

    Examples
    --------
    >>> from gridrought.learning.splits import BlockedSplit
    >>> [(a.tolist(), b.tolist()) for a, b in BlockedSplit(2, gap=1).split(range(6))]
    [([0], [2, 3]), ([0, 1, 2], [4, 5])]
    """

    n_splits: int = 3
    gap: int = 0
    forward: bool = True

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """Count the folds.

        Parameters
        ----------
        X, y, groups : array, optional
            Not used.

        Returns
        -------
        int
            `n_splits`.
        """
        return self.n_splits

    def split(
        self, X: Sized, y: object = None, groups: npt.ArrayLike | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Divide the rows for each fold.

        Parameters
        ----------
        X : array of shape (rows, features)
            The features.
        y : array, optional
            Not used.
        groups : array, optional
            Each row's time. Without it, the rows are taken to be in time order.

        Yields
        ------
        tuple of ndarray
            The positions of the training rows and of the test rows.
        """
        blocks = self.n_splits + self.forward
        if blocks < 2 or self.gap < 0:
            raise OptionError(f"{self} has no training block. Raise n_splits; keep gap >= 0.")
        times, step = np.unique(range(len(X)) if groups is None else groups, return_inverse=True)
        needed = blocks * (self.gap + 1)
        if len(times) < needed:
            raise InputError(
                f"{self.n_splits} folds with a gap of {self.gap} need {needed} distinct times, "
                f"and there are {len(times)}. Give a longer record."
            )
        edges = np.arange(blocks + 1) * len(times) // blocks
        for start, stop in pairwise(edges[int(self.forward) :]):
            train = step < start - self.gap
            if not self.forward:
                train |= step >= stop + self.gap
            yield np.flatnonzero(train), np.flatnonzero((step >= start) & (step < stop))
