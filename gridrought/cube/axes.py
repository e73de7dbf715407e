"""One axis of a latitude-longitude grid: its order, cell edges and seam."""

from dataclasses import dataclass

import numpy as np

from gridrought.errors import InputError

# Coordinates stored as float32 are off by up to 3e-5 degrees; a thousandth of a cell absorbs that.
CELL_TOLERANCE = 1e-3
_MOST_HOLES_PER_CELL = 100
_STEP_TOLERANCE = 0.02  # float32, or rounding to a few decimals, makes a regular axis this uneven
_FINE_DEGREES = 1e-3  # about 100 m


@dataclass(frozen=True)
class Axis:
    """Cells in ascending order, unbroken across the 0 and 180 degree seams.

    `index` says where each is stored in the data: -1 for one that was dropped from a regular axis.
    `place` is the reverse: the cell of each stored coordinate.
    """

    centres: np.ndarray
    edges: np.ndarray
    index: np.ndarray
    place: np.ndarray
    is_longitude: bool
    periodic: bool

    @property
    def size(self) -> int:
        return len(self.place)

    def position(self, degrees: np.ndarray) -> np.ndarray:
        """Positions counted in cells, whole at centres; NaN beyond the outer edges."""
        first, last = self.edges[[0, -1]]
        slack = CELL_TOLERANCE * (self.edges[1] - first)
        if self.is_longitude:
            degrees = (degrees - first + slack) % 360 + first - slack
        n = self.centres.size
        inner = (self.centres > first) & (self.centres < last)  # a centre on a pole is its edge
        knots = np.r_[first, self.centres[inner], last]
        ends = (-0.5 if inner[0] else 0), (n - 0.5 if inner[-1] else n - 1)
        position = np.interp(degrees, knots, np.r_[ends[0], np.flatnonzero(inner), ends[1]])
        return np.where((degrees >= first - slack) & (degrees <= last + slack), position, np.nan)

    def measure(self, degrees: np.ndarray) -> np.ndarray:
        """The coordinate in which equal lengths are equal areas."""
        radians = np.radians(degrees)
        return radians if self.is_longitude else np.sin(radians)

    def stored(self, values: np.ndarray) -> np.ndarray:
        """Put one value per cell into the data's order; a repeated meridian gets zero."""
        result = np.zeros(self.size)
        result[self.index[self.index >= 0]] = values[self.index >= 0]
        return result

    @property
    def widths(self) -> np.ndarray:
        return self.stored(np.diff(self.measure(self.edges)))


def build_axes(lat: np.ndarray, lon: np.ndarray) -> tuple[Axis, Axis]:
    """The two axes of a grid. One that has a single cell borrows the other's spacing."""
    rows, row_index = np.unique(lat, return_index=True)
    if rows.size < lat.size:
        twice = np.delete(lat, row_index)[0]
        raise InputError(f"Latitude {twice:g} occurs twice. Drop one with drop_duplicates().")
    columns, column_index = _unbroken(lon)
    steps = np.r_[np.diff(rows), np.diff(columns)]
    if not steps.size:
        raise InputError(
            f"The grid has one cell, at {lat[0]:g}, {lon[0]:g}, so its size is unknown. "
            "Select a larger area."
        )
    return (
        _axis(rows, row_index, lat, steps.min(), is_longitude=False),
        _axis(columns, column_index, lon, steps.min(), is_longitude=True),
    )


def _unbroken(lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distinct longitudes in eastward order, starting after the widest gap."""
    west, steps = lon.min(), np.diff(np.unique(lon))
    # Four decimals find a repeated meridian in float32, but would join the columns of a fine grid.
    decimals = 8 if steps.size and np.quantile(steps, 0.75) < _FINE_DEGREES else 4
    _, index = np.unique(np.round((lon - west) % 360, decimals) % 360, return_index=True)
    centres = west + (lon[index] - west) % 360
    gaps = np.diff(centres, append=west + 360)
    if gaps.max() > 1.5 * gaps[-1] and gaps.max() > 1.5 * np.median(gaps[:-1]):
        start = gaps.argmax() + 1
        return np.r_[centres[start:] - 360, centres[:start]], np.roll(index, -start)
    return centres, index


def _axis(
    centres: np.ndarray, index: np.ndarray, stored: np.ndarray, step: float, *, is_longitude: bool
) -> Axis:
    centres, index = _with_holes(centres, index)
    gaps = np.diff(centres) if centres.size > 1 else np.array([step])
    seam = centres[0] + 360 - centres[-1]
    periodic = bool(is_longitude and seam < 1.5 * max(gaps[0], gaps[-1]))
    before, after = (seam, seam) if periodic else (gaps[0], gaps[-1])
    middles = (centres[1:] + centres[:-1]) / 2
    edges = np.r_[centres[0] - before / 2, middles, centres[-1] + after / 2]
    if is_longitude:
        stored = edges[0] + (stored - edges[0]) % 360
    else:  # a Gaussian grid stops a little short of the poles, and is meant to reach them
        edges[0] = -90 if edges[0] < before / 3 - 90 else edges[0]
        edges[-1] = 90 if edges[-1] > 90 - after / 3 else edges[-1]
    place = np.searchsorted(edges[1:-1], stored)
    return Axis(centres, edges, index, place, is_longitude, periodic)


def _with_holes(centres: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Restore the rows that `where(drop=True)` removes, or their neighbours would swell."""
    if centres.size < 3:
        return centres, index
    gaps = np.diff(centres)
    cells = gaps / gaps[gaps < 1.5 * gaps.min()].mean()
    whole = np.rint(cells)
    regular = np.allclose(cells, whole, rtol=_STEP_TOLERANCE)
    is_sparse = whole.sum() > _MOST_HOLES_PER_CELL * centres.size
    if not regular or whole.max() == 1 or (is_sparse and np.median(whole) > 1):
        return centres, index
    places = np.r_[0, np.cumsum(whole)].astype(int)
    if is_sparse:  # a row on each side of a hole is enough, and all might not fit in memory
        restored = np.unique(np.r_[places, places[:-1] + 1, places[1:] - 1])
    else:
        restored = np.arange(places[-1] + 1)
    filled = np.full(restored.size, -1)
    filled[np.searchsorted(restored, places)] = index
    return np.interp(restored, places, centres), filled
