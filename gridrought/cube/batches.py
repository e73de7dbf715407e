"""Runs a function of tiles over NumPy arrays: packs the cells that hold data, batch by batch."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from gridrought.cube.progress import counting
from gridrought.cube.tally import Emptiness, gather, tallied
from gridrought.cube.threads import in_threads, thread_count
from gridrought.kernels import tiles
from gridrought.kernels.simd import LANES

# Small enough to stay in cache between kernels, large enough to hide the Python between them.
_BATCH_VALUES = 370_000

Tiles = dict[str, np.ndarray]
Compute = Callable[[Tiles], Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class Output:
    """The declaration of one result of `map_cells`.

    Parameters
    ----------
    dims : dict, optional
        The dimensions that the result has for each cell, with their sizes. By default none.
    dtype : str or dtype
        The type of its values.
    fill : float
        Its value in cells without data, such as the sea.
    attrs : dict, optional
        Its attributes.

    Examples
    --------
    >>> from gridrought.cube.bridge import Output
    >>> wet_years = Output({"month": 12}, "int16", fill=-1, attrs={"long_name": "Wet years"})
    >>> wet_years.dims
    {'month': 12}
    """

    dims: Mapping[Any, int] = field(default_factory=dict)
    dtype: Any = "float32"
    fill: Any = np.nan
    attrs: Mapping[str, Any] = field(default_factory=dict)


class _Source:
    """An input as a 2-D array that the packing kernels accept, without a copy where possible."""

    def __init__(self, array: np.ndarray, cell_shape: tuple[int, ...]) -> None:
        self.core_shape = array.shape[: array.ndim - len(cell_shape)]
        if array.dtype not in (np.float32, np.float64):
            array = array.astype(np.float64)
        array = np.broadcast_to(array, self.core_shape + cell_shape)  # read-only: one signature
        flat = array.reshape(math.prod(self.core_shape), math.prod(cell_shape))
        self.by_cell = flat.flags.f_contiguous and not flat.flags.c_contiguous
        self.values = np.ascontiguousarray(flat.T if self.by_cell else flat)
        self.values.flags.writeable = False

    def present(self, start: int, stop: int) -> np.ndarray:
        present = np.zeros(stop - start, np.uint8)
        tiles.find_present(self.values, self.by_cell, start, present)
        return (start + np.flatnonzero(present)).astype(np.uintp)

    def pack(self, cells: np.ndarray) -> np.ndarray:
        count = -(-len(cells) // LANES)
        packed = tiles.empty((count, math.prod(self.core_shape), LANES))
        tiles.pack(self.values, self.by_cell, cells, packed)
        return packed.reshape(count, *self.core_shape, LANES)


def _run_in_threads(
    run_piece: Callable[[int, int], None],
    count: int,
    batch: int,
    threads: int,
    results: Iterable[np.ndarray],
) -> None:
    edges = [0]
    while edges[-1] < count:  # pieces shrink, so that all threads finish together
        batches = max((count - edges[-1]) // (2 * threads * batch), 1)
        edges.append(min(edges[-1] + batches * batch, count))
    # Every batch writes to every row, so all threads would queue for the same new pages.
    pages = [result.reshape(-1).view(np.uint8)[::4096] for result in results]
    shares = [share for page in pages for share in np.array_split(page, threads)]
    in_threads(lambda share: share.fill(0), shares, threads)
    in_threads(lambda piece: run_piece(*piece), pairwise(edges), threads)


def run_batches(
    compute: Compute,
    arrays: Mapping[str, np.ndarray],
    outputs: Mapping[str, Output],
    cell_ndim: int,
    threaded: bool,
    batch: int | None = None,
) -> Tiles:
    """Arrays and results have their own dimensions first, then the `cell_ndim` of the cells."""
    shape = np.broadcast_shapes(*(a.shape[a.ndim - cell_ndim :] for a in arrays.values()))
    count = math.prod(shape)
    sources = {name: _Source(array, shape) for name, array in arrays.items()}
    reference = next(iter(sources.values()))
    results = {
        name: np.empty((math.prod(output.dims.values()), count), output.dtype)
        for name, output in outputs.items()
    }
    rows = max(math.prod(source.core_shape) for source in sources.values())
    batch = max((batch or _BATCH_VALUES // max(rows, 16)) // LANES, 1) * LANES

    def run_piece(start: int, stop: int) -> None:
        cells = reference.present(start, stop)
        gather(Emptiness(next(iter(sources))), len(cells))
        if not len(cells):
            for name, result in results.items():
                result[:, start:stop] = outputs[name].fill
            advance(stop - start)
        for first in range(0, len(cells), batch):
            part = cells[first : first + batch]
            end = int(cells[first + batch]) if first + batch < len(cells) else stop
            computed = compute({name: source.pack(part) for name, source in sources.items()})
            for name, result in results.items():
                values = np.ascontiguousarray(computed[name], result.dtype)
                values = values.reshape(-(-len(part) // LANES), len(result), LANES)
                tiles.unpack(
                    values, part, start, end, result.dtype.type(outputs[name].fill), result
                )
            advance(end - start)
            start = end

    threads = thread_count() if threaded and count > batch else 1
    with tallied(is_whole=threaded), counting(count) as advance:
        if threads == 1:
            run_piece(0, count)
        else:
            _run_in_threads(run_piece, count, batch, threads, results.values())
    return {
        name: result.reshape((*outputs[name].dims.values(), *shape))
        for name, result in results.items()
    }
