"""Places in tiles, their nearest gauges, and sums and means over values with gaps."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from gridrought.cube.grid import EARTH_RADIUS_KM, unit_vectors
from gridrought.kernels import kriging, tiles
from gridrought.kernels.simd import LANES
from gridrought.records.arrays import ratio_or_nan

_LONE_SPACING_KM = 100.0


@dataclass(frozen=True)
class Places:
    """Cells or stations, with one row of `table` each: x, y, z, cell, zone and elevation."""

    table: np.ndarray

    @classmethod
    def at(
        cls, lat: np.ndarray, lon: np.ndarray, cell: np.ndarray, elevation: np.ndarray | float
    ) -> "Places":
        others = np.broadcast_arrays(cell, -1, elevation)
        return cls(np.column_stack([unit_vectors(lat, lon) * EARTH_RADIUS_KM, *others]))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> "Places":
        return Places(self.table[rows])

    @property
    def positions(self) -> np.ndarray:
        """In km from the centre of the Earth."""
        return np.ascontiguousarray(self.table[:, :3])

    @property
    def cell(self) -> np.ndarray:
        return self.table[:, 3].astype(np.int64)

    @property
    def zone(self) -> np.ndarray:
        """From 0, or -1 outside every zone."""
        return self.table[:, 4].astype(np.int64)

    @property
    def elevation(self) -> np.ndarray:
        return self.table[:, 5]

    def in_zones(self, zone: np.ndarray) -> "Places":
        return Places(np.column_stack([self.table[:, :4], zone, self.elevation]))

    def filling_tiles(self) -> "Places":
        """One place for each lane: the spare lanes repeat the last."""
        return self[np.arange(-(-len(self) // LANES) * LANES).clip(max=len(self) - 1)]


@dataclass(frozen=True)
class NearGauges:
    """For each of `positions`, the numbers of some gauges and their distances, nearest first."""

    positions: np.ndarray
    index: np.ndarray
    distance: np.ndarray

    def sums(self, weights: np.ndarray, table: np.ndarray) -> np.ndarray:
        return weighted_sums(self.index, weights, table)


class GaugeFinder:
    """Finds the gauges nearest to any place. `spacing` is the usual gap between them, in km."""

    def __init__(self, positions: np.ndarray) -> None:
        self.positions, self._tree = positions, KDTree(positions)
        gaps = self.nearest(positions, 3).distance[:, 1:]
        self.spacing = max(float(np.median(gaps)), 0.1) if gaps.size else _LONE_SPACING_KM

    def __len__(self) -> int:
        return len(self.positions)

    def nearest(self, positions: np.ndarray, count: int) -> NearGauges:
        count = min(count, len(self))
        distance, index = self._tree.query(positions, count)
        return NearGauges(positions, index.reshape(-1, count), distance.reshape(-1, count))


def for_kernel(array: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """The one kind of array that a kernel is compiled for. Workers may get read-only ones."""
    return np.require(array, dtype, ["C", "W"])


def weighted_sums(index: np.ndarray, weights: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Float32 tiles in which each place has the weighted sum of the rows `index` of `table`."""
    out = tiles.empty((len(index) // LANES, table.shape[1], LANES), np.float32)
    index, table = for_kernel(index, np.int64), for_kernel(table, np.float32)
    kriging.weighted_sums(index, for_kernel(weights), table, out)
    return out


def as_tiles(series: np.ndarray) -> np.ndarray:
    """Float64 tiles of an array with the places first."""
    rows = series.reshape(len(series), -1)
    spare = np.full((-len(rows) % LANES, rows.shape[1]), np.nan)
    return tiles.from_series(np.concatenate([rows, spare])).reshape(-1, *series.shape[1:], LANES)


def as_series(tiled: np.ndarray, count: int) -> np.ndarray:
    """The reverse of `as_tiles`, for `count` places."""
    rows = np.ascontiguousarray(tiled).reshape(len(tiled), -1, LANES)
    return tiles.to_series(rows)[:count].reshape(count, *tiled.shape[1:-1])


def by_lane(values: np.ndarray) -> np.ndarray:
    """One number for each place, shaped to broadcast against tiles."""
    return values.reshape(-1, 1, LANES)


def mean_of_present(values: np.ndarray, axis: int | None, weights: object = 1.0) -> np.ndarray:
    """The weighted mean of the values that are not NaN; quietly NaN if there are none."""
    present = ~np.isnan(values)
    total = (present * weights).sum(axis)
    return ratio_or_nan((np.where(present, values, 0) * weights).sum(axis), total)
