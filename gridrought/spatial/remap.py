"""Apply a sparse matrix of weights to every map of a cube.

Regridding, sampling at stations and means over zones differ only in their matrix.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from gridrought.cube.grid import Grid, SameKind, crs_name
from gridrought.cube.tally import Emptiness, count, gather, tallied
from gridrought.cube.threads import in_threads
from gridrought.errors import InputError, listed
from gridrought.records.missing import Codes, codes_of, count_codes, find_codes
from gridrought.records.options import check_number
from gridrought.records.provenance import provenance
from gridrought.records.quality import without_flagged
from gridrought.records.signs import may_be_negated, unlabelled_stacks, vouch_for_sign
from gridrought.records.timeaxis import in_own_steps
from gridrought.records.units import find_conversion
from gridrought.records.variables import VARIABLES

if TYPE_CHECKING:
    from dask.array import Array
    from scipy.sparse import csr_array

Shape = tuple[int, ...]
Chunks = tuple[Shape, ...]

_BATCH_VALUES = 2**20
_OUTPUT_CHUNK_BYTES = 2**25
_NOT_HELD, _NO_CELLS = np.empty((0, 0)), np.empty(0, np.int32)
_SOURCE_GRID_ATTRS = ("grid_mapping", "coordinates", "cell_measures", "actual_range", "dimensions")


@dataclass(frozen=True)
class Weights:
    """One row per target and one column per source cell. A full target's row sums to 1.

    With `pick`, a target takes the heaviest cell that has a value, instead of the weighted mean.
    """

    matrix: "csr_array"
    pick: bool = False
    min_coverage: float = 0.0

    def __post_init__(self) -> None:
        check_number("min_coverage", self.min_coverage, 0, 1)

    @property
    def least(self) -> float:
        """The weight that a target's values must exceed: `min_coverage`, less rounding."""
        return 0.0 if self.pick else max(self.min_coverage - 1e-6, 0.0)

    @property
    def reached(self) -> np.ndarray:
        """Which targets have any cell."""
        return np.diff(self.matrix.indptr) > 0


@dataclass(frozen=True)
class NewCells:
    """The dimensions and coordinates that take the place of the grid's."""

    dims: tuple[str, ...]
    shape: Shape
    coords: dict[Any, xr.Variable]


class _Missing(NamedTuple):
    """The codes of a variable, and its name. Labels that keep their type have none."""

    codes: Codes
    name: str


@dataclass(frozen=True)
class _Uncovered:
    """Says so if there are values, and yet no result has enough of them."""

    name: str

    def __call__(self, sums: np.ndarray, is_whole: bool) -> str | None:
        has_input, has_result = sums
        if not is_whole or has_result or not has_input:
            return None
        return (
            f"The result is missing everywhere, since the values of {self.name!r} never cover as "
            "much as min_coverage asks. The sea counts as not covered. Lower it."
        )


@dataclass(frozen=True)
class _Job:
    """The weights as the kernels take them, which is by compressed rows.

    Codes in the `shared` cells are counted by another job, so that none counts twice.
    """

    starts: np.ndarray
    cells: np.ndarray
    weights: np.ndarray
    pick: bool
    least: float
    missing: _Missing
    shared: np.ndarray

    @functools.cached_property
    def _counted(self) -> np.ndarray:
        """One entry for each cell in which this job counts codes."""
        used, entries = np.unique(self.cells, return_index=True)
        return entries[~np.isin(used, self.shared)]

    def batches(self, maps: np.ndarray) -> list[slice]:
        """Groups of four maps or more, with about as many values to read or copy in each."""
        size = math.prod(maps.shape[1:])
        size = size if _needs_copy(maps) else min(size, len(self.cells))
        step = 4 * math.ceil(_BATCH_VALUES / 4 / max(size, len(self.starts)))
        return [slice(start, start + step) for start in range(0, len(maps), step)]

    def run(self, maps: np.ndarray, out: np.ndarray, held: np.ndarray = _NOT_HELD) -> None:
        """Fill `out`, and `held` with the weight of the cells that have values, if it is given."""
        from gridrought.kernels import spatial
        from gridrought.records.cleaning import kernel_codes

        n, cells = len(maps), self.cells
        if _needs_copy(maps) and 16 * len(cells) < maps.size / n:  # copy only the cells in use
            in_use: Any = (slice(None), *np.unravel_index(cells, maps.shape[1:]))
            maps = maps[in_use]
            cells = np.arange(len(cells), dtype=cells.dtype)
        flat = np.ascontiguousarray(maps, _float_type(maps.dtype)).reshape(n, -1).view()
        flat.flags.writeable = False  # one compiled signature serves both kinds of array
        function = spatial.first_valid if self.pick else spatial.weighted_mean
        matrix, (codes, name) = (self.starts, cells, self.weights), self.missing
        is_suspect = function(flat, *matrix, kernel_codes(codes), self.least, out, held)
        for t in np.flatnonzero(is_suspect):
            one = slice(t, t + 1)
            if (found := find_codes(flat[one], codes)) is not None:
                count_codes(found[0, cells[self._counted]].sum(), name)
                cleaned = np.where(found, np.nan, flat[one])
                cleaned.flags.writeable = False
                function(cleaned, *matrix, kernel_codes(()), self.least, out[one], held[one])
        has_result = any(not np.isnan(one).all() for one in out)
        has_input = has_result or bool(self.least and not np.isnan(flat[:, cells]).all())
        gather(Emptiness(name), has_input)
        if self.least:
            gather(_Uncovered(name), has_input, has_result)


def remap(
    data: SameKind, grid: Grid, target: NewCells, weights_for: Callable[[xr.DataArray], Weights]
) -> SameKind:
    """Move each variable that lies on `grid` to `target`. Dask in gives Dask out."""
    clash = (set(target.dims) & set(data.dims)) - set(grid.dims)
    if clash:
        raise InputError(f"The data already have a dimension {clash.pop()!r}. Rename it first.")
    data, crs = in_own_steps(data), crs_name(data)
    # A column of a table of stations must not displace the data's variable or axis of that name.
    taken = {*data.dims, *getattr(data, "data_vars", ())}
    taken -= {*grid.dims, *grid.coords, *target.dims, crs}
    coords = {
        name: variable
        for name, variable in data.coords.variables.items()
        if not set(variable.dims) & set(grid.dims) and name != crs and name not in grid.coords
    } | {name: variable for name, variable in target.coords.items() if name not in taken}
    if isinstance(data, xr.DataArray):
        moved = _remap_array(data, grid, target, weights_for(data))
        result = xr.DataArray(moved, coords, name=data.name)
        result.encoding = moved.encoding
        return result
    variables, left_out = {}, []
    bounds = {(c.attrs | c.encoding).get("bounds") for c in data.coords.variables.values()}
    for name, array in data.data_vars.items():
        if name == crs or name in grid.coords:
            continue
        if name in target.dims:
            count(1, f"{name!r} was left out, as the result has a dimension of that name.")
        elif not set(grid.dims) & set(array.dims):
            variables[name] = array.variable
        elif set(grid.dims) <= set(array.dims) and array.dtype.kind in "biuf":
            variables[name] = _remap_array(array, grid, target, weights_for(array))
        elif name not in bounds:
            left_out.append(name)
    count(
        len(left_out), f"Variables that are no maps of numbers were left out: {listed(left_out)}."
    )
    return xr.Dataset(variables, coords, provenance(data) | data.attrs)


def is_weather(array: xr.DataArray) -> bool:
    """Whether it has a known name, or the units of rain or temperature. Metres may be depth."""
    units = str(array.attrs.get("units", "1"))
    are_usual = units not in ("1", "m") and any(find_conversion(units, n) for n in ("pr", "tas"))
    return array.name in VARIABLES or are_usual


def is_class(array: xr.DataArray) -> bool:
    """Whether the values are labels, which must not be averaged."""
    is_whole = array.dtype.kind != "f" and not is_weather(array)
    return is_whole or bool({"flag_values", "flag_masks"} & array.attrs.keys())


def _float_type(dtype: np.dtype) -> np.dtype:
    return np.result_type(dtype, np.float32)


def _needs_copy(maps: np.ndarray) -> bool:
    """The kernels read only contiguous floats."""
    return not maps.flags.c_contiguous or maps.dtype != _float_type(maps.dtype)


def _remap_array(
    array: xr.DataArray, grid: Grid, target: NewCells, weights: Weights
) -> xr.Variable:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{array.name or 'The array'} holds {array.dtype} values, not numbers.")
    if "class_scheme" in array.attrs and not weights.pick:
        count(
            1,
            f"{array.name!r} holds classes, and the mean of their codes is no class. "
            "gd.drought_area gives the share of each.",
        )
    array = without_flagged(array)  # the flags cannot follow, to warn what comes later
    source, weights = _cropped(array.variable, grid, weights)
    attrs = {key: value for key, value in array.attrs.items() if key not in _SOURCE_GRID_ATTRS}
    keeps_type = weights.pick and is_class(array) and weights.reached.all()
    missing = _Missing(() if keeps_type else codes_of(attrs), str(array.name or "the data"))
    if not keeps_type:
        attrs = {k: v for k, v in attrs.items() if k not in ("_FillValue", "missing_value")}
    values = source.transpose(..., *grid.dims).data
    others = [dim for dim in array.dims if dim not in grid.dims]
    apply = _in_memory if source.chunks is None else _lazily
    result = apply(values, len(others), target.shape, weights, missing)
    if keeps_type:
        result = result.astype(array.dtype)
    place = min((array.dims.index(dim) for dim in grid.dims), default=len(others))
    moved = xr.Variable([*others, *target.dims], result, provenance(array) | attrs)
    _pass_on_sign(array, moved)
    if crs := crs_name(xr.Dataset(coords=target.coords)):
        moved.encoding["grid_mapping"] = crs
    return moved.transpose(*others[:place], *target.dims, *others[place:])


def _pass_on_sign(array: xr.DataArray, moved: xr.Variable) -> None:
    """Leave `moved` as sure of its sign as `array` was, and as plainly a join of several."""
    if stacks := [dim for dim in unlabelled_stacks(array) if dim in moved.dims]:
        first = moved.isel(dict.fromkeys(stacks, 0))
        vouch_for_sign(first)
        moved.encoding = first.encoding
    elif array.encoding and not may_be_negated(array):
        vouch_for_sign(moved)


def _cropped(source: xr.Variable, grid: Grid, weights: Weights) -> tuple[xr.Variable, Weights]:
    """Cut to the box of cells in use, so that the rest of a file is never read."""
    matrix = weights.matrix
    if not matrix.nnz or not grid.dims:
        return source, weights
    used = np.zeros(grid.shape, bool)
    used.reshape(-1)[matrix.indices] = True
    box = []
    for axis in range(used.ndim):
        hits = np.flatnonzero(used.any(axis=tuple(set(range(used.ndim)) - {axis})))
        box.append(slice(hits[0], hits[-1] + 1))
    if 2 * used[tuple(box)].size > used.size:
        return source, weights
    inside = np.ravel_multi_index(np.mgrid[tuple(box)], grid.shape).ravel()  # type: ignore[call-overload]
    cut = source.isel(dict(zip(grid.dims, box, strict=True)))
    return cut, replace(weights, matrix=matrix[:, inside])


def _job(
    weights: Weights, matrix: "csr_array", missing: _Missing, shared: np.ndarray = _NO_CELLS
) -> _Job:
    starts, cells = matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32)
    shares = matrix.data.astype(float, copy=False)
    if weights.pick and (lengths := np.diff(matrix.indptr)).max(initial=0) > 1:
        rows = np.repeat(np.arange(len(lengths)), lengths)
        order = np.argsort(2 * rows - shares, kind="stable")  # no weight exceeds 1
        cells, shares = cells[order], shares[order]
    return _Job(starts, cells, shares, weights.pick, weights.least, missing, shared)


def _as_maps(values: np.ndarray, n_other: int) -> np.ndarray:
    return values.reshape(math.prod(values.shape[:n_other]), *values.shape[n_other:] or (1,))


def _in_memory(
    values: np.ndarray,
    n_other: int,
    shape: Shape,
    weights: Weights,
    missing: _Missing,
) -> np.ndarray:
    job, maps = _job(weights, weights.matrix, missing), _as_maps(values, n_other)
    out = np.empty((len(maps), math.prod(shape)), _float_type(values.dtype))
    in_threads(lambda rows: job.run(maps[rows], out[rows]), job.batches(maps))
    return out.reshape(values.shape[:n_other] + shape)


def _lazily(
    values: "Array", n_other: int, shape: Shape, weights: Weights, missing: _Missing
) -> "Array":
    """Each chunk adds its share to the targets that it touches: no rechunking, bounded memory."""
    import dask.array as da
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph

    dtype, other_chunks = _float_type(values.dtype), values.chunks[:n_other]
    largest = math.prod(max(sizes) for sizes in other_chunks)
    limit = max(_OUTPUT_CHUNK_BYTES // max(largest, 1), 1024 * dtype.itemsize)
    new_chunks = da.core.normalize_chunks("auto", shape, limit=limit, dtype=dtype)
    matrix = weights.matrix
    parts = matrix.indptr, matrix.indices, matrix.data, weights.pick, weights.min_coverage
    name = f"remap-{tokenize(values.name, shape, tuple(missing), *parts)}"
    graph: dict[Any, Any] = {}
    for new_block, new_shape, pieces in _pieces(matrix, values.chunks[n_other:], new_chunks):
        jobs = {block: (f"weights-{name}", *new_block, *block) for block in pieces}
        for block, (rows, part, shared) in pieces.items():
            graph[jobs[block]] = _Piece(rows, _job(weights, part, missing, shared))
        for other in np.ndindex(*values.numblocks[:n_other]):
            sizes = tuple(chunks[i] for chunks, i in zip(other_chunks, other, strict=True))
            output = _OutputChunk(
                sizes + new_shape, n_other, dtype, weights.pick, weights.least, missing.name
            )
            tasks = [((values.name, *other, *block), job) for block, job in jobs.items()]
            if len(tasks) == 1:
                graph[name, *other, *new_block] = (output.from_chunk, *tasks[0])
                continue
            keys = [(f"share-{name}", *other, *new_block, i) for i in range(len(tasks))]
            graph |= {k: (_share, *task, n_other) for k, task in zip(keys, tasks, strict=True)}
            graph[name, *other, *new_block] = (output.from_shares, keys)
    layers = HighLevelGraph.from_collections(name, graph, dependencies=[values])  # type: ignore[list-item]
    meta = np.empty((0,) * (n_other + len(shape)), dtype)
    return da.Array(layers, name, other_chunks + new_chunks, meta=meta)


@dataclass(frozen=True)
class _Piece:
    """The weights from one chunk to the targets `rows` of one output chunk."""

    rows: np.ndarray
    job: _Job


def _blocks(chunks: Chunks) -> Iterator[tuple[Shape, np.ndarray]]:
    """Each block's position, and the flat indices of its cells in its own shape."""
    flat = np.arange(math.prod(map(sum, chunks))).reshape([sum(sizes) for sizes in chunks])
    spans = [list(itertools.pairwise(np.cumsum([0, *sizes]))) for sizes in chunks]
    for block in np.ndindex(*map(len, chunks)):
        yield block, flat[tuple(slice(*span[i]) for span, i in zip(spans, block, strict=True))]


def _pieces(
    matrix: "csr_array", chunks: Chunks, new_chunks: Chunks
) -> Iterator[tuple[Shape, Shape, dict[Shape, tuple[np.ndarray, "csr_array", np.ndarray]]]]:
    """For each output chunk: its position, its shape, and what it takes from each source chunk.

    That is its targets, their weights, and those of their cells that an earlier one has used.
    """
    from scipy.sparse import csr_array

    blocks = list(_blocks(chunks))
    owner, local = np.empty((2, matrix.shape[1]), np.int32)
    for number, (_, cells) in enumerate(blocks):
        owner[cells.ravel()], local[cells.ravel()] = number, np.arange(cells.size)
    is_used = np.zeros(matrix.shape[1], bool)
    for new_block, targets in _blocks(new_chunks):
        entries = matrix[targets.ravel()].tocoo()
        owners = owner[entries.col]
        order = np.argsort(owners, kind="stable")
        pieces = {}
        for own in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            if own.size:
                block, cells = blocks[owners[own[0]]]
                rows = entries.row[own]
                starts = np.r_[np.flatnonzero(np.diff(rows, prepend=-1)), own.size]
                part = entries.data[own], local[entries.col[own]], starts
                weights = csr_array(part, (len(starts) - 1, cells.size))
                pieces[block] = rows[starts[:-1]], weights, part[1][is_used[entries.col[own]]]
        is_used[entries.col] = True
        yield new_block, np.shape(targets), pieces


@tallied(is_whole=False)
def _share(chunk: np.ndarray, piece: _Piece, n_other: int) -> tuple[np.ndarray, ...]:
    """The targets that a chunk touches, its value for each, and the weight behind that."""
    maps, job = _as_maps(np.asarray(chunk), n_other), replace(piece.job, least=0.0)
    values, held = np.empty((2, len(maps), len(piece.rows)))
    for rows in job.batches(maps):
        job.run(maps[rows], values[rows], held[rows])
    return piece.rows, values, held


@dataclass(frozen=True)
class _OutputChunk:
    """Makes one chunk of the result, from the one source chunk that it needs or from several."""

    shape: Shape
    n_other: int
    dtype: np.dtype
    pick: bool
    least: float
    name: str

    @tallied(is_whole=False)
    def from_chunk(self, chunk: np.ndarray, piece: _Piece) -> np.ndarray:
        n_targets = math.prod(self.shape[self.n_other :])
        starts = piece.job.starts[np.searchsorted(piece.rows, np.arange(n_targets + 1))]
        maps, job = _as_maps(np.asarray(chunk), self.n_other), replace(piece.job, starts=starts)
        out = np.empty((len(maps), n_targets), self.dtype)
        for rows in job.batches(maps):
            job.run(maps[rows], out[rows])
        return out.reshape(self.shape)

    @tallied(is_whole=False)
    def from_shares(self, shares: list[tuple[np.ndarray, ...]]) -> np.ndarray:
        from gridrought.kernels import spatial

        flat = math.prod(self.shape[: self.n_other]), math.prod(self.shape[self.n_other :])
        values, held = np.zeros((2, *flat))
        for share in shares:
            spatial.merge_share(*share, self.pick, values, held)
        values[held <= self.least] = np.nan
        gather(_Uncovered(self.name), held.any(), (held > self.least).any())
        return values.astype(self.dtype).reshape(self.shape)
