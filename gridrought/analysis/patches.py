"""Connected patches of drought on each map, and how they overlap from one step to the next."""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gridrought.cube.grid import Grid
from gridrought.cube.tally import tallied, uncounted
from gridrought.indices.classes import Screen
from gridrought.kernels import extent


class Patches(NamedTuple):
    """Those of consecutive maps, numbered from 0 in order of time."""

    counts: np.ndarray  # for each map, or -1 if it has no data
    fields: np.ndarray  # (patches, PATCH_FIELDS)
    overlaps: np.ndarray  # an earlier patch, a later one, and km2 that they share; pairs repeat


@dataclass(frozen=True)
class PatchFinder:
    """`cells` and `rule` are those of `find_patches`."""

    cells: np.ndarray
    rule: tuple[float, float, float, int, bool]
    screen: Screen

    def each_map(self, maps: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """The number of patches, the flat labels and the patches' fields."""
        size = len(self.cells)
        queue = np.empty(size, np.int32)
        fields = np.empty((size // 2 + 1, len(extent.PATCH_FIELDS)))
        for values in maps:
            dtype = np.float32 if values.dtype == np.float32 else np.float64
            flat = self.screen(np.require(values, dtype, ["C", "W"]).ravel())
            labels = np.empty(size, np.int32)
            count = extent.find_patches(flat, self.cells, self.rule, labels, queue, fields)
            yield count, labels, fields[: max(count, 0)].copy()

    def overlaps(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Between two maps of labels, with the patches of each numbered from 0."""
        return extent.overlaps(before, after, self.cells)

    @tallied(is_whole=False)
    def block(self, maps: np.ndarray) -> tuple[Patches, np.ndarray, np.ndarray]:
        """The patches of (time, rows, columns), and the labels of its first map and its last."""
        fields: list[np.ndarray] = []
        first = last = np.empty(0, np.int32)
        counts, overlaps, total = [], [np.empty((0, 3))], 0
        for count, labels, own in self.each_map(maps):
            if fields:
                first_numbers = np.array([total - len(fields[-1]), total, 0])
                overlaps.append(self.overlaps(last, labels) + first_numbers)
            else:
                first = labels
            last, total = labels, total + len(own)
            counts.append(count)
            fields.append(own)
        found = Patches(np.array(counts), np.concatenate(fields), np.concatenate(overlaps))
        return found, first, last

    @uncounted()
    def label(self, maps: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """`maps` with each patch replaced by its one of `numbers`, and the rest by 0."""
        labelled, total = np.empty(maps.shape, np.int32), 0
        for out, (_, labels, own) in zip(labelled, self.each_map(maps), strict=True):
            out[:] = np.r_[0, numbers[total : total + len(own)]][labels].reshape(out.shape)
            total += len(own)
        return labelled


def neighbour_order(grid: Grid) -> dict[Hashable, np.ndarray]:
    """Indexers that put neighbours side by side, as a grid cut across its seam does not."""
    if grid.kind != "rectilinear":
        return {}
    lat, lon = grid.lat.ravel(), grid.lon.ravel() % 360
    eastward = np.argsort(lon, kind="stable")
    gaps = np.diff(lon[eastward], append=lon[eastward[0]] + 360)
    orders = np.argsort(lat, kind="stable"), np.roll(eastward, -1 - int(np.argmax(gaps)))
    steps = np.diff(lat), np.diff(np.unwrap(lon, period=360))
    return {
        dim: order
        for dim, order, own in zip(grid.dims, orders, steps, strict=True)
        if not ((own > 0).all() or (own < 0).all())
    }


def stacked_maps(values: Any) -> Any:
    """(..., time, rows, columns) as one stack of maps; under Dask, in blocks of whole maps."""
    if isinstance(values, np.ndarray):
        return values.reshape(-1, *values.shape[-2:])
    import dask.array as da

    from gridrought.cube.rechunking import whole_maps

    if values.numblocks[-2:] != (1, 1):
        meta = np.empty((0,) * values.ndim, values.dtype)
        values = whole_maps(values).map_blocks(np.asarray, meta=meta)  # a block may be on disk
    return da.concatenate([values[place] for place in np.ndindex(values.shape[:-3])])


def find_all(finder: PatchFinder, maps: Any) -> Patches:
    """The patches of `stacked_maps`. Blocks are labelled apart, then joined at their ends."""
    if isinstance(maps, np.ndarray):
        return finder.block(maps)[0]
    import dask

    shared = dask.delayed(finder, traverse=False)
    blocks = [dask.delayed(PatchFinder.block)(shared, block) for block in maps.to_delayed().ravel()]
    seams = [
        dask.delayed(PatchFinder.overlaps)(shared, a[2], b[1])
        for a, b in itertools.pairwise(blocks)
    ]
    parts, seams = dask.compute([block[0] for block in blocks], seams)
    firsts = np.cumsum([0, *(len(part.fields) for part in parts)])
    overlaps = [part.overlaps + np.array([n, n, 0]) for part, n in zip(parts, firsts, strict=False)]
    for seam, before, first in zip(seams, parts, firsts[1:], strict=False):
        overlaps.append(seam + np.array([first - max(before.counts[-1], 0), first, 0]))
    counts = np.concatenate([part.counts for part in parts])
    fields = np.concatenate([part.fields for part in parts])
    return Patches(counts, fields, np.concatenate(overlaps))


def label_all(finder: PatchFinder, maps: Any, patches: Patches, numbers: np.ndarray) -> Any:
    """As `PatchFinder.label`, lazily for Dask."""
    if isinstance(maps, np.ndarray):
        return finder.label(maps, numbers)
    import dask
    import dask.array as da

    shared = dask.delayed(finder, traverse=False)
    ends = np.cumsum(np.maximum(patches.counts, 0))[np.cumsum(maps.chunks[0]) - 1]
    pieces = zip(maps.to_delayed().ravel(), np.split(numbers, ends), maps.chunks[0], strict=False)
    label = dask.delayed(PatchFinder.label)
    return da.concatenate(
        [da.from_delayed(label(shared, *piece), (n, *maps.shape[1:]), "i4") for *piece, n in pieces]
    )
