"""One variable from many files as one Dask array: in time order, each date once."""

import functools
import hashlib
import itertools
from dataclasses import dataclass

import dask.array as da
import numpy as np

from gridrought.cube.positions import compact
from gridrought.cube.tally import uncounted
from gridrought.errors import InputError
from gridrought.io.products.blocks import (
    Block,
    FilePart,
    Indexer,
    Packing,
    Scaling,
    block_lengths,
    cuts,
)
from gridrought.io.products.cells import Cells
from gridrought.io.products.header import Header, StoredVariable, XarrayArray
from gridrought.records.timeaxis import TimeAxis, date_label

FAULTY = -100  # the rank of a row that is known to be wrong, and is never read


@dataclass(frozen=True)
class FileVariable:
    """A variable in one file. `fixed` picks a position along dimensions that the result lacks."""

    header: Header
    name: str
    stored: StoredVariable
    cells: Cells
    packing: Packing
    fixed: dict[str, int]

    @property
    def time_dim(self) -> str | None:
        return self.header.dates.dim if self.header.dates else None

    @property
    def axes(self) -> tuple[int, ...]:
        """The transposition to time first, then the result's order."""
        order = [self.time_dim, *(stored for stored, _ in self.cells.values())]
        places = [order.index(dim) if dim in order else -1 for dim in self.stored.dims]
        return tuple(sorted(range(len(places)), key=places.__getitem__))

    def index(self, rows: np.ndarray, window: tuple[slice, ...] = ()) -> tuple[Indexer, ...]:
        """Where `rows` are stored, for all selected cells or for a `window` of them."""
        found: dict[str | None, Indexer] = {
            dim: slice(at, at + 1) for dim, at in self.fixed.items()
        }
        found[self.time_dim] = compact(rows)
        for number, (dim, positions) in enumerate(self.cells.values()):
            found[dim] = compact(positions[window[number]] if window else positions)
        return tuple(found.get(dim, slice(0, 1)) for dim in self.stored.dims)

    def block_lengths(self, rows: int) -> dict[str | None, int]:
        wanted = {dim: len(at) for dim, at in self.cells.values()} | {self.time_dim or "": rows}
        dims = self.stored.dims
        chunks = list(self.stored.chunks or [1] * len(dims))
        lengths = block_lengths([wanted.get(dim, 1) for dim in dims], chunks)
        return dict(zip(dims, lengths, strict=True))


@dataclass(frozen=True)
class Rows:
    """The rows of a list of `FileVariable`s, the pieces of one record.

    Each has its day number, the number of its piece, its position there and its rank.
    """

    day: np.ndarray
    piece: np.ndarray
    position: np.ndarray
    rank: np.ndarray
    is_preliminary: np.ndarray
    calendar: str
    step_days: float
    skipped_day: tuple[int, int] | None = None

    def __getitem__(self, which: np.ndarray | slice | list[int]) -> "Rows":
        fields = (self.day, self.piece, self.position, self.rank, self.is_preliminary)
        day, piece, position, rank, is_preliminary = (values[which] for values in fields)
        return Rows(
            day,
            piece,
            position,
            rank,
            is_preliminary,
            self.calendar,
            self.step_days,
            self.skipped_day,
        )

    def axis(self) -> TimeAxis:
        """Their distinct dates. `np.unique` is far slower on a million that are nearly in order."""
        day = np.sort(self.day, kind="stable")
        day = day[np.diff(day, prepend=-np.inf) > 0]
        return TimeAxis(
            "time", self.calendar, day, stated_spacing=self.step_days, stated_skip=self.skipped_day
        )

    def label(self, row: int | np.integer) -> str:
        return date_label(self.day[row], self.calendar, self.step_days)


def stack(pieces: list[FileVariable], rows: Rows, scaling: Scaling | None = None) -> da.Array:
    """The values at the distinct dates, time first. One task reads one block of one file."""
    rows = rows[np.lexsort((rows.piece, -rows.rank, rows.day))]
    is_open = pieces[0].header.kind == "dataset"
    is_one_source = (np.diff(rows.piece) == 0) | (is_open and not pieces[0].fixed)
    repeats = np.flatnonzero((np.diff(rows.day) == 0) & is_one_source)
    if len(repeats):
        piece = pieces[rows.piece[repeats[0]]]
        raise InputError(
            f"{piece.header.label} holds {piece.name} more than once for "
            f"{rows.label(repeats[0])}. Keep one of the copies; if this was merged from several "
            "files, open those instead."
        )
    is_double = any(np.dtype(p.stored.dtype).str[1:] == "f8" for p in pieces)
    dtype = "float64" if is_double else "float32"
    if is_open:
        return _select(pieces, rows, dtype)

    # Of the rows of one date, the preferred one comes first.
    firsts = np.flatnonzero(np.diff(rows.day, prepend=rows.day[0] - 1))
    _compare_first_overlaps(pieces, rows, firsts, dtype)
    cell_cuts, spans = _plan(pieces, rows[firsts])
    edges = np.append(firsts, len(rows.day))
    blocks = {}
    for number, span in enumerate(spans):
        here = rows[edges[span.start] : edges[span.stop]]
        own = scaling and Scaling(scaling.factors[span], scaling.offset)
        for place in itertools.product(*(range(len(along)) for along in cell_cuts)):
            window = tuple(along[at] for along, at in zip(cell_cuts, place, strict=True))
            blocks[number, *place] = _block(pieces, here, window, dtype, own)
    chunks = tuple(tuple(s.stop - s.start for s in along) for along in [spans, *cell_cuts])
    name = f"read-{pieces[0].name}-{_token(pieces, rows, chunks, scaling)}"
    graph = {(name, *place): (block,) for place, block in blocks.items()}
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _token(pieces: list[FileVariable], rows: Rows, *settings: object) -> str:
    """The same in every process, for as long as the files and the selection are."""
    packings = {piece.packing: None for piece in pieces}  # which most files share
    files = [(p.header.source, p.header.label, p.name, p.fixed) for p in pieces]
    text = repr([files, list(packings), settings])
    arrays = [rows.day, rows.piece, rows.position, rows.rank]
    arrays += [positions for _, positions in pieces[0].cells.values()]
    digest = hashlib.sha256(text.encode(errors="replace"))
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:32]


def _plan(pieces: list[FileVariable], preferred: Rows) -> tuple[list[list[slice]], list[slice]]:
    """Cuts along each other dimension, which all files share, and along time."""

    def stored_rows(piece: FileVariable) -> int:
        chunks = dict(zip(piece.stored.dims, piece.stored.chunks or (), strict=False))
        return chunks.get(piece.time_dim or "", 1)

    used = np.bincount(preferred.piece, minlength=len(pieces))
    template = max(np.flatnonzero(used), key=lambda number: stored_rows(pieces[number]))
    lengths = pieces[template].block_lengths(used.max())
    cell_cuts = [
        cuts(positions, lengths[dim]) for dim, positions in pieces[template].cells.values()
    ]
    room = lengths.get(pieces[template].time_dim, 1)
    # A block ends where the file changes, and where its faulty rows begin or end.
    owner = np.where(preferred.rank == FAULTY, -1 - preferred.piece, preferred.piece)
    edges = [0, *(np.flatnonzero(np.diff(owner)) + 1).tolist(), len(owner)]
    spans = []
    for start, stop in itertools.pairwise(edges):
        chunk = stored_rows(pieces[preferred.piece[start]])
        within = cuts(preferred.position[start:stop], max(room // chunk, 1) * chunk)
        spans += [slice(start + cut.start, start + cut.stop) for cut in within]
    return cell_cuts, spans


def _block(
    pieces: list[FileVariable],
    rows: Rows,
    window: tuple[slice, ...],
    dtype: str,
    scaling: Scaling | None = None,
) -> Block:
    """The block of sorted `rows`, whose dates all have the same preferred piece."""
    if len(rows.day) == 1:
        dates, first, slot = rows.day, np.zeros(1, int), np.zeros(1, int)
    else:
        dates, first, slot = np.unique(rows.day, return_index=True, return_inverse=True)
    # Equal ranks have to agree; a lower rank only fills gaps.
    must_agree = rows.rank == rows.rank[first][slot]
    group = 2 * rows.piece + must_agree  # one read for each pair of these
    reads = []
    is_sound = rows.rank != FAULTY
    for key in dict.fromkeys(group[is_sound].tolist()):
        own = (group == key) & is_sound
        number, is_compared = divmod(key, 2)
        piece = pieces[number]
        assert piece.stored.array is not None
        index, into = piece.index(rows.position[own], window), compact(slot[own])
        label, array = piece.header.label, piece.stored.array
        reads.append(
            FilePart(label, array, index, piece.axes, piece.packing, into, bool(is_compared))
        )
    shape = (len(dates), *(s.stop - s.start for s in window))
    about = (dates, rows.calendar, rows.step_days) if len(reads) > 1 else None
    return Block(tuple(reads), shape, dtype, about, scaling)


def _compare_first_overlaps(
    pieces: list[FileVariable], rows: Rows, firsts: np.ndarray, dtype: str
) -> None:
    """Fail at once on files that plainly differ. All shared dates are compared when computed."""
    first = firsts[np.searchsorted(firsts, np.arange(len(rows.day)), side="right") - 1]
    is_repeat = first != np.arange(len(first))
    must_agree = is_repeat & (rows.rank == rows.rank[first]) & (rows.rank != FAULTY)
    if must_agree.any():
        row = int(must_agree.argmax())
        whole = tuple(slice(0, len(at)) for _, at in pieces[rows.piece[row]].cells.values())
        with uncounted():
            _block(pieces, rows[[first[row], row]], whole, dtype)()


def _select(pieces: list[FileVariable], rows: Rows, dtype: str) -> da.Array:
    """From an open Dataset, whose own Dask graph has to stay part of ours."""
    arrays = []
    for number, piece in enumerate(pieces):
        own = rows[rows.piece == number]
        if not len(own.day):
            continue
        assert isinstance(piece.stored.array, XarrayArray)
        variable = piece.stored.array.variable[piece.index(own.position)]
        if variable.chunks is None:
            variable = variable.chunk(
                {dim: "auto" if dim == piece.time_dim else -1 for dim in variable.dims}
            )
        shape = (len(own.day), *(len(at) for _, at in piece.cells.values()))
        array = variable.data.transpose(piece.axes).reshape(shape)
        array = array.map_blocks(
            piece.packing.unpack, dtype, meta=np.empty((0,) * len(shape), dtype)
        )
        if (is_faulty := own.rank == FAULTY).any():
            array = da.where(is_faulty.reshape(-1, *[1] * (len(shape) - 1)), np.nan, array)
        arrays.append(array)
    if pieces[0].fixed:  # final values, then preliminary ones for their gaps
        return functools.reduce(lambda a, b: da.where(da.isnan(a), b, a), arrays)
    if len(arrays) == 1:
        return arrays[0]
    return da.concatenate(arrays)[np.argsort(np.argsort(rows.piece, kind="stable"))]
