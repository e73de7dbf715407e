"""Raw tiles to standard units, without codes, impossible values or cells in the wrong units."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gridrought.cube.tally import gather
from gridrought.kernels import cleaning, plausibility, tiles
from gridrought.kernels.simd import LANES
from gridrought.records.missing import (
    HUGE,
    TOLERANCE,
    Codes,
    count_codes,
    count_impossible,
    find_levels,
    free_of_codes,
)
from gridrought.records.plausibility import NOTHING_FOUND, UnitsCheck, judge_cells
from gridrought.records.variables import Variable


@functools.lru_cache(maxsize=32)
def kernel_codes(codes: Codes) -> cleaning.KernelCodes:
    """`codes` as the kernels of `kernels.cleaning` take them."""
    return np.array(codes, np.float64), TOLERANCE, HUGE, *free_of_codes(codes)


class Cleaned(NamedTuple):
    """Tiles with a row for every step; each cell's removed values; the cells removed whole."""

    values: np.ndarray
    n_invalid: np.ndarray
    is_unbelievable: np.ndarray


@dataclass(frozen=True)
class Cleaner:
    """Step t is row `source[t]` (-1 if absent) times `factor[t]` plus `offset`.

    The limits of `variable` are those for this length of step. `stated` is None without units.
    `codes` is None where finer data was summed, and its codes were counted then. `units_check` says
    what the values are to be judged for, if they stand for a known quantity. Those codes that are
    also `levels` stay in a series whose other values surround them. What a call removes is counted
    for the user; use `tally.uncounted` for a second pass.
    """

    variable: Variable
    stated: str | None
    source: np.ndarray
    factor: np.ndarray
    offset: float = 0.0
    trace: float = -np.inf
    codes: Codes | None = None
    units_check: UnitsCheck | None = None
    levels: Codes = ()

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        return self.inspect(raw).values

    def rows(self, rows: np.ndarray | slice, source: np.ndarray) -> "Cleaner":
        """The cleaner of some of the steps, which are to be found at `source`."""
        return replace(self, source=source, factor=self.factor[rows])

    @functools.cached_property
    def _limits(self) -> tuple[float, ...]:
        """For the kernel. The last two bound the values that are typical and cannot be codes."""
        free, factors = np.array(free_of_codes(self.codes or ())), self.factor
        low, high = free * (factors.min() if len(factors) else 1) + self.offset
        typical = self.variable.typical
        plain = max(typical[0], low), min(typical[1], high)
        return tuple(map(float, (self.offset, self.trace, *self.variable.valid, *typical, *plain)))

    def inspect(self, raw: np.ndarray) -> Cleaned:
        values = tiles.empty((len(raw), len(self.source), LANES))
        counts = np.empty((4, len(raw), LANES))
        codes = kernel_codes(self.codes or ())
        cleaning.clean(raw, self.source, self.factor, self._limits, codes, values, counts)
        coded, impossible, untypical, largest = counts
        odd = np.zeros(largest.shape, bool)
        if not counts[: cleaning.LARGEST].any():  # as in nearly every batch
            present = largest[largest > -np.inf]
            if self.units_check is None:
                return Cleaned(values, coded, odd)
            if self.units_check.passes_at_once(present):
                gather(self.units_check, len(present), *NOTHING_FOUND)
                return Cleaned(values, coded, odd)
        if self.levels and coded.any():
            coded[coded > 0] -= self._restore_levels(raw, values, coded > 0)
        if self.units_check is not None:
            converted = functools.cache(lambda: self._converted(raw))
            odd, numbers = judge_cells(self.units_check, converted, untypical, largest)
            gather(self.units_check, *numbers)
            values.transpose(0, 2, 1)[odd] = np.nan
        if self.codes is not None:
            count_codes(coded.sum(), self.variable.name)
        count_impossible(impossible[~odd].sum(), self.variable.name)
        return Cleaned(values, coded + impossible, odd)

    def _restore_levels(self, raw: np.ndarray, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Put back the codes that are levels. Returns each cell's number."""
        stated = np.where(self.source >= 0, raw.transpose(0, 2, 1)[cells][:, self.source], np.nan)
        kept = values.transpose(0, 2, 1)[cells]
        real = np.where(np.isnan(kept), np.nan, stated)
        is_level = find_levels(stated, real, self.levels, self.variable.name)
        restored = np.where(is_level, stated * self.factor + self.offset, kept)
        values.transpose(0, 2, 1)[cells] = restored
        return is_level.sum(axis=1)

    def _converted(self, raw: np.ndarray) -> np.ndarray:
        """Tiles with their impossible values, less any that look like codes."""
        values = tiles.empty((len(raw), len(self.source), LANES))
        codes = kernel_codes(self.codes or ())
        plausibility.convert(raw, self.source, self.factor, float(self.offset), codes, values)
        return values
