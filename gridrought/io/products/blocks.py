"""The task that reads one block of values, and the size of such blocks."""

import functools
import itertools
import math
import sys
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from gridrought.cube.budget import largest_block
from gridrought.cube.positions import compact
from gridrought.cube.tally import gather, tallied
from gridrought.errors import InputError, advice
from gridrought.io.products.header import Array, StoredVariable
from gridrought.io.products.sources import reading
from gridrought.records.missing import OWN_CODES, Codes, blank_codes, codes_of
from gridrought.records.timeaxis import date_label

BLOCK_VALUES = 2**23  # 32 MB of float32
_MOST_RUNS = 4  # scattered positions beyond this are cheaper to read as one range
_NO_LIMIT = 1e15  # as MERRA-2 writes none

Indexer = slice | np.ndarray


@functools.lru_cache(maxsize=64)
def _conventional_codes(units: str) -> Codes:
    return codes_of({"units": units})


@dataclass(frozen=True)
class ValidRange:
    """The limits that a file declares, unpacked. Those of floats may have outlived their units."""

    name: str
    low: float
    high: float
    is_of_floats: bool

    @classmethod
    def of(
        cls, name: str, stored: StoredVariable, scale: float, offset: float
    ) -> "ValidRange | None":
        attrs = stored.attrs
        pair = np.ravel(attrs.get("valid_range", ()))
        ends = pair if len(pair) == 2 else [attrs.get("valid_min"), attrs.get("valid_max")]
        given = [np.asarray(end).dtype for end in ends if end is not None]
        if not given or any(dtype.kind not in "fiu" for dtype in given):
            return None
        low, high = (
            limit if end is None else float(np.ravel(end)[0])
            for end, limit in zip(ends, (-np.inf, np.inf), strict=True)
        )
        is_of_floats = np.dtype(stored.dtype).kind == "f" and not stored.was_packed
        is_left_from_packing = is_of_floats and given[0].kind != "f" and given[0].itemsize <= 2
        if is_left_from_packing or not low < high or min(-low, high) >= _NO_LIMIT * 0.99:
            return None
        scale, offset = stored.was_packed or (scale, offset)
        if given[0].kind != "f":  # else it is of the unpacked values, as at NCEP
            low, high = sorted([low * scale + offset, high * scale + offset])
        slack = 0 if is_of_floats else abs(scale) / 2
        low, high = low - slack - 1e-6 * abs(low), high + slack + 1e-6 * abs(high)
        return cls(name, float(low), float(high), is_of_floats)

    def apply(self, values: np.ndarray) -> np.ndarray:
        outside = (values < self.low) | (values > self.high)
        if not outside.any():
            return values
        number, known = np.count_nonzero(outside), np.count_nonzero(values == values)
        gather(self, number, number if np.ptp(values[outside]) else 0, known)
        return np.where(outside, np.nan, values)

    def __call__(self, sums: np.ndarray, is_whole: bool) -> str:
        number, varied, known = sums
        text = f"of {self.name!r} outside the file's valid range, {self.low:.4g} to {self.high:.4g}"
        keep = advice(keep_faulty=True)
        if self.is_of_floats and varied > max(0.05 * known, 30 if is_whole else 3000):
            raise InputError(
                f"There are {number:,.0f} values {text}: too many for errors. If the range is left "
                f"from other units or shorter steps, pass {keep}. If not, mask them first."
            )
        return f"Values {text}, were taken as missing: {number:,.0f}. {keep} keeps them."


@dataclass(frozen=True)
class Packing:
    """value = (stored * scale + offset) * factor.

    It is missing where the stored number is one of the declared `fills`, or where the number that
    the file means, before `factor`, is one of `codes` or is not `valid`.
    """

    name: str
    fills: tuple[float, ...]
    codes: Codes
    scale: float
    offset: float
    factor: float
    is_unsigned: bool
    resolution: float
    valid: ValidRange | None

    @classmethod
    def of(
        cls, name: str, stored: StoredVariable, factor: float, missing: float | None
    ) -> "Packing":
        attrs, dtype = stored.attrs, np.dtype(stored.dtype)
        stated = [attrs.get("_FillValue"), attrs.get("missing_value"), missing]
        fills = {f for v in stated if v is not None for f in np.ravel(v).tolist()}
        numbers = tuple(sorted(f for f in fills if not isinstance(f, str) and f == f))
        codes = _conventional_codes(str(attrs.get("units")))
        if OWN_CODES in attrs:
            codes = codes_of({OWN_CODES: attrs[OWN_CODES]})
        scale = float(np.ravel(attrs.get("scale_factor", 1))[0])
        offset = float(np.ravel(attrs.get("add_offset", 0))[0])
        is_unsigned = dtype.kind == "i" and str(attrs.get("_Unsigned")).lower() == "true"
        resolution = abs(scale * factor) if dtype.kind in "iu" and scale != 1 else 0
        valid = ValidRange.of(name, stored, scale, offset)
        return cls(name, numbers, codes, scale, offset, factor, is_unsigned, resolution, valid)

    def unpack(self, stored: np.ndarray, dtype: npt.DTypeLike) -> np.ndarray:
        """The values, with NaN for missing ones. Never writes to `stored`."""
        values = stored
        if self.is_unsigned:
            values = stored.view(stored.dtype.str.replace("i", "u"))
        if self.offset:  # in float32, a packed zero would come out as drizzle
            values = np.multiply(values, self.scale, dtype=np.float64)
            values += self.offset
        elif self.scale != 1:
            values = np.multiply(values, self.scale, dtype=dtype)
        values = values.astype(dtype, copy=False)
        for fill in self.fills:
            with np.errstate(over="ignore"):
                is_fill = stored == fill
            if is_fill.any():
                values = np.where(is_fill, np.nan, values)
        with tallied(is_whole=False):
            values = blank_codes(values, self.codes, self.name)
            values = self.valid.apply(values) if self.valid else values
        return values if self.factor == 1 else values * self.factor


def _read_at(array: Array, index: tuple[Indexer, ...]) -> np.ndarray:
    """Read any positions by slices only: each side of a seam is one."""
    for axis, at in enumerate(index):
        if isinstance(at, slice):
            continue
        read = np.unique(at)
        runs = np.split(read, np.flatnonzero(np.diff(read) > 1) + 1)
        if len(runs) > _MOST_RUNS:
            read = np.arange(read[0], read[-1] + 1)
            runs = [read]
        parts = [_read_at(array, (*index[:axis], compact(r), *index[axis + 1 :])) for r in runs]
        return np.concatenate(parts, axis).take(np.searchsorted(read, at), axis)
    return array.read(index)  # type: ignore[arg-type]


@dataclass(frozen=True)
class FilePart:
    """Part of one file, which belongs at `rows` of a block."""

    label: str
    array: Array
    index: tuple[Indexer, ...]
    axes: tuple[int, ...]
    packing: Packing
    rows: Indexer
    must_agree: bool

    def values(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> np.ndarray:
        with reading(self.label):
            stored = _read_at(self.array, self.index)
        return self.packing.unpack(stored, dtype).transpose(self.axes).reshape(-1, *shape[1:])


@dataclass(frozen=True)
class Scaling:
    """A change of units, with a factor for each row."""

    factors: tuple[float, ...]
    offset: float

    def apply(self, values: np.ndarray) -> None:
        for row, factor in enumerate(self.factors):
            if factor != 1:
                values[row] *= factor
        if self.offset:
            values += self.offset


@dataclass(frozen=True)
class Block:
    """The first read fills the block. Later ones, from overlapping files, fill its gaps."""

    reads: tuple[FilePart, ...]
    shape: tuple[int, ...]
    dtype: str
    dates: tuple[np.ndarray, str, float] | None = None  # for the message on a disagreement
    scaling: Scaling | None = None

    def __call__(self) -> np.ndarray:
        if not self.reads:
            return np.full(self.shape, np.nan, self.dtype)
        first, *others = self.reads
        values = np.require(first.values(self.shape, self.dtype), requirements=["C", "W"])
        for other in others:
            have = values[other.rows]
            gaps = np.isnan(have)
            if other.must_agree or gaps.any():
                offered = other.values(self.shape, self.dtype)
                if other.must_agree:
                    self._compare(first, other, have, offered)
                values[other.rows] = np.where(gaps, offered, have)
        if self.scaling:
            self.scaling.apply(values)
        return values

    def _compare(self, first: FilePart, other: FilePart, a: np.ndarray, b: np.ndarray) -> None:
        """Two downloads of the same data differ by their packing, GRIB's 16 bits included."""
        largest = np.fmax.reduce(np.abs(a), axis=None, initial=0)
        differs = (
            np.abs(a - b) > first.packing.resolution + other.packing.resolution + largest / 2**15
        )
        if differs.any() and self.dates:
            at = np.unravel_index(differs.argmax(), differs.shape)
            day, calendar, step = self.dates
            raise InputError(
                f"{first.label} and {other.label} both hold "
                f"{date_label(day[other.rows][at[0]], calendar, step)} and disagree "
                f"({a[at]:.6g} against {b[at]:.6g}). Leave one of them out."
            )


def block_lengths(wanted: list[int], chunks: list[int]) -> list[int]:
    """Lengths of a block along dimensions in stored order, given how much of each is wanted.

    Blocks are made of whole stored chunks, so that none is decompressed twice.
    """
    # A small box in large chunks still costs their decompression, so it counts for more.
    lengths = [max(min(n, c), c // 4) for n, c in zip(wanted, chunks, strict=True)]
    result = list(chunks)
    is_memory_short = largest_block(sys.maxsize) < 8 * BLOCK_VALUES
    most = BLOCK_VALUES // 4 if is_memory_short else BLOCK_VALUES
    for axis in reversed(range(len(wanted))):
        room = most // math.prod(lengths[:axis] + lengths[axis + 1 :])
        result[axis] = max(room // chunks[axis], 1) * chunks[axis]
        lengths[axis] = max(lengths[axis], min(result[axis], wanted[axis]))
    return result


def cuts(positions: np.ndarray, length: int) -> list[slice]:
    """Split stored `positions` into blocks of at most `length`, at multiples of it."""
    if len(positions) <= length:
        return [slice(0, len(positions))]
    edges = (np.flatnonzero(np.diff(positions // length)) + 1).tolist()
    return [slice(a, b) for a, b in itertools.pairwise([0, *edges, len(positions)])]
