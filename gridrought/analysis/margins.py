"""How often events reach a size: counted among the smaller ones, and exponential among the rest."""

from dataclasses import dataclass

import numpy as np

from gridrought.kernels import pairs
from gridrought.records.arrays import missing_with

FEWEST_EVENTS = 10


@dataclass(frozen=True)
class Margin:
    """Of one measure, for each cell. Sizes are (cells, events), and the rest are (cells, 1).

    `survival[i]` is the share of the `n` events that reach `ordered[i]`, after Kaplan and Meier.
    From the size `start` on, it falls by e for each `scale`, as `n_tail` events show. Events that
    come more evenly than by chance fix their rate better: as `n_effective` random ones would.
    """

    ordered: np.ndarray
    survival: np.ndarray
    n: np.ndarray
    start: np.ndarray
    scale: np.ndarray
    n_tail: np.ndarray
    n_effective: np.ndarray
    is_whole: bool

    @classmethod
    def fit(
        cls,
        sizes: np.ndarray,
        times: np.ndarray,
        cut_start: np.ndarray,
        cut_end: np.ndarray,
        is_whole: bool = False,
        tail: float = 1 / 3,
    ) -> "Margin":
        """An event that is cut is at least as large as it seems. `is_whole` is for counts of steps.

        The `tail` is that share of the events, but never fewer than `FEWEST_EVENTS`.
        One whose start was not seen may be the rest of another. It is not counted as an event, but
        since the tail has no memory, what was seen of it there is evidence like any other.
        """
        begun = np.where(cut_start, np.nan, sizes)
        # A cut event leaves before its equals end. NumPy sorts NaN several times as slowly as inf.
        order = np.argsort(np.fmin(begun * (1 - 1e-12 * cut_end), np.inf))
        order += sizes.shape[1] * np.arange(len(sizes))[:, None]
        ordered = begun.take(order)
        n = np.count_nonzero(~np.isnan(ordered), axis=1, keepdims=True)
        has_ended = ~cut_end.take(order) & ~np.isnan(ordered)
        hazard = has_ended / np.maximum(n - np.arange(sizes.shape[1]), 1)
        survival = np.cumprod(np.column_stack([np.ones(len(n)), 1 - hazard]), axis=1)
        top = np.maximum(np.round(tail * n).astype(np.intp), FEWEST_EVENTS)
        start = np.take_along_axis(ordered, np.maximum(n - top - 1, 0), 1)
        if is_whole:  # ties would stretch the tail down among the short events, which are unlike it
            n_longer = np.count_nonzero(ordered > start, axis=1, keepdims=True)
            start = start + (n_longer >= top // 2)
        excess = np.nansum(np.maximum(sizes - start, 0), axis=1, keepdims=True)
        in_tail = sizes >= start if is_whole else sizes > start
        n_tail = np.count_nonzero(in_tail & ~cut_end, axis=1, keepdims=True)
        ends = n_tail - 1 / 3  # which makes the scale as often too large as too small
        scale = 1 / np.log1p(ends / excess) if is_whole else excess / ends
        is_fitted = (n >= FEWEST_EVENTS) & (n_tail > 2) & (excess > 0)
        scale = np.where(is_fitted, scale, np.nan)
        n_effective = n / pairs.dispersion(times, in_tail)
        return cls(ordered, survival, n, start, scale, n_tail, n_effective, is_whole)

    @property
    def _skew(self) -> np.ndarray:
        """The correction for the scale's skewed (gamma) error, for each `scale` beyond the start.

        Bounds on whole steps miss as often on each side without it.
        """
        return (0 if self.is_whole else 1) / (3 * self.n_tail)

    def _counted(self, sizes: np.ndarray) -> np.ndarray:
        below = np.empty(sizes.shape, np.intp)
        pairs.count_below(self.ordered, np.ascontiguousarray(sizes), below)
        return np.take_along_axis(self.survival, below, 1)

    def chance(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The share of events that reach `sizes`, and the standard error and skew of its log.

        Both bounds at z standard errors lie lower by z squared times the skew.
        """
        sizes = np.ceil(sizes) if self.is_whole else sizes
        counted = self._counted(np.minimum(sizes, self.start))
        beyond = np.maximum(sizes - self.start, 0) / self.scale
        variance = 1 / (self.n_effective * counted) + beyond**2 / self.n_tail
        return counted * np.exp(-beyond), np.sqrt(variance), beyond * self._skew

    def levels(self, chance: np.ndarray, z: float) -> list[np.ndarray]:
        """The size that a share `chance` of events reach, and its bounds at `z` standard errors.

        It is 0 where that is more than all of them.
        """
        at_start = self._counted(self.start)
        drop = np.log(at_start / chance)
        stretch = 1 + z**2 * self._skew
        a, b = (z / stretch) ** 2 / self.n_tail, z**2 / (self.n_effective * at_start)
        # In the tail, a bound times `stretch` solves (x - drop)^2 = b + a x^2, as in `chance`.
        root = np.sqrt(a * drop**2 + b * (1 - a))
        in_tail = [(drop**2 - b) / (drop + root), np.where(a < 1, (drop + root) / (1 - a), np.inf)]
        reach = z / np.sqrt(self.n_effective * chance)
        low = np.where(drop > np.sqrt(b), in_tail[0] / stretch, np.minimum(drop - reach, 0))
        high = np.where(drop > -np.sqrt(b), in_tail[1] / stretch, np.minimum(drop + reach, 0))
        return np.split(self._size(at_start, np.hstack([drop, low, high])), 3, axis=1)

    def _size(self, at_start: np.ndarray, drop: np.ndarray) -> np.ndarray:
        """That whose chance is below the one at `start` by a factor of e to the `drop`."""
        found = self.start + self.scale * drop
        cells, asked = np.nonzero(drop < 0)  # below the tail, where the events are counted
        chance, place = at_start * np.exp(-drop), np.empty(drop.shape, np.intp)
        pairs.count_below(-self.survival, -chance, place)
        counted = self.ordered[cells, (place[cells, asked] - 1).clip(0, self.n[cells, 0] - 1)]
        is_too_often = chance[cells, asked] > 1 + 1e-9  # not every such period has an event
        found[cells, asked] = missing_with(np.where(is_too_often, 0, counted), self.scale[cells, 0])
        return found
