"""The bridge for a computation that gives any number of table rows for each cell."""

import functools
import math
import operator
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from gridrought.cube.batches import Tiles, run_batches
from gridrought.cube.bridge import block_arrays, each_block, paired_arrays
from gridrought.cube.progress import shows_progress
from gridrought.cube.tally import uncounted

# Gives the rows that each cell has, as (tiles, LANES), and the columns, in the order of the cells.
Find: TypeAlias = Callable[[Tiles], tuple[np.ndarray, Tiles]]
CELL = "cell"
# Sorting, labelling and writing a table takes this many times the bytes of its bare columns.
_COPIES = 6


def _tables(find: Find, arrays: Tiles, cell_ndim: int, threaded: bool) -> list[Tiles]:
    tables = []

    def keep(raw: Tiles) -> Tiles:
        counts, columns = find(raw)
        tables.append(columns | {CELL: np.repeat(raw[CELL], counts.ravel()).astype(np.intp)})
        return {}

    run_batches(keep, arrays, {}, cell_ndim, threaded)
    return tables


def _joined(tables: list[Tiles], types: Mapping[str, np.dtype]) -> Tiles:
    """One table in the order of the cells. `tables` are emptied."""
    if not tables:
        return {name: np.empty(0, dtype) for name, dtype in types.items()}
    order = np.argsort(np.concatenate([table[CELL] for table in tables]), kind="stable")
    return {n: np.concatenate([table.pop(n) for table in tables])[order] for n in types}


def _first_pass(
    find: Find, names: list[str], cell_ndim: int, room_per_cell: float, *blocks: Any
) -> tuple[list[Tiles], np.ndarray, np.ndarray]:
    """A block's tables, cut to no rows if they are too large; its cells with rows, and how many."""
    arrays = block_arrays(names, blocks)
    tables = _tables(find, arrays, cell_ndim, threaded=False)
    cells = np.concatenate([np.empty(0, np.intp), *(table[CELL] for table in tables)])
    nbytes = sum(column.nbytes for table in tables for column in table.values())
    if nbytes * _COPIES > room_per_cell * arrays[CELL].size:
        tables = [{name: column[:0].copy() for name, column in tables[0].items()}]
    return tables, *np.unique(cells, return_counts=True)


def _block_table(
    find: Find, names: list[str], cell_ndim: int, types: Mapping[str, np.dtype], *blocks: Any
) -> Tiles:
    with uncounted():  # the first pass has counted what is left out
        return _joined(_tables(find, block_arrays(names, blocks), cell_ndim, False), types)


def _lazy_table(
    find: Find, arrays: Tiles, counts: np.ndarray, types: Mapping[str, np.dtype]
) -> dict[str, Any]:
    """Columns with a chunk for each run of cells, whose numbers of rows are known by now."""
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Alias

    from gridrought.cube.loading import boxes

    run = functools.partial(_block_table, find, list(arrays), counts.ndim, types)
    row_bytes = _COPIES * sum(dtype.itemsize for dtype in types.values())
    cell_bytes = math.ceil(row_bytes * counts[counts > 0].mean())
    blocks = each_block(run, arrays, counts.ndim, cell_bytes, in_order=True)
    places = zip(np.ndindex(blocks.numblocks), boxes(blocks.chunks), strict=True)
    lengths = {at: length for at, box in places if (length := int(counts[box].sum()))}
    name = f"rows-{blocks.name}"
    links: dict = {(name, n): Alias((name, n), (blocks.name, *at)) for n, at in enumerate(lengths)}
    graph = HighLevelGraph.from_collections(name, links, [blocks])
    tables = da.Array(graph, name, (tuple(lengths.values()),), meta=np.empty(0, object))
    return {
        column: tables.map_blocks(operator.itemgetter(column), meta=np.empty(0, dtype))
        for column, dtype in types.items()
    }


@shows_progress
def map_rows(
    find: Find,
    inputs: Mapping[str, xr.DataArray],
    columns: Collection[str],
    *,
    core: Collection[Hashable],
) -> dict[str, Any]:
    """As `map_cells`, but computed at the call. The column `CELL` is each row's flat cell.

    If the input is lazy and the table too large for the memory budget, only its rows are counted
    at the call, and its columns are lazy.
    """
    arrays, cells = paired_arrays(inputs, core)[1:]
    shape = tuple(cells.values())
    arrays[CELL] = np.arange(math.prod(shape), dtype=float).reshape(shape)
    types = dict.fromkeys(columns, np.dtype(np.float32)) | {CELL: np.dtype(np.intp)}
    if all(isinstance(array, np.ndarray) for array in arrays.values()):
        return _joined(_tables(find, arrays, len(shape), threaded=True), types)

    import dask

    from gridrought.cube.budget import room_for_results

    room = room_for_results(sum(array.nbytes for array in arrays.values()))
    run = functools.partial(
        _first_pass, find, list(arrays), len(shape), room / max(arrays[CELL].size, 1)
    )
    blocks = each_block(run, arrays, len(shape), result_bytes=0).to_delayed()
    tables, counts = [], np.zeros(shape, np.intp)
    for own, places, numbers in dask.compute(*blocks.ravel()):
        tables += own
        counts.flat[places] = numbers
    if sum(len(table[CELL]) for table in tables) == counts.sum():
        return _joined(tables, types)
    return _lazy_table(find, arrays, counts, {name: tables[0][name].dtype for name in types})


def by_rows(function: Callable[[np.ndarray], np.ndarray], column: Any) -> Any:
    """`function` of each value in a column of `map_rows`, which may be lazy."""
    if isinstance(column, np.ndarray):
        return function(column)
    return column.map_blocks(function, meta=function(np.empty(0, column.dtype)), token="column")


def at_rows(values: np.ndarray, positions: Any) -> Any:
    """`values[positions]` for such a column."""
    return by_rows(functools.partial(np.take, values), positions)
