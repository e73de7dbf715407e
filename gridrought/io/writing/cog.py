"""The layout of a Cloud-Optimized GeoTIFF: directories, then overviews, then the tiles of each map.

GDAL describes the raster, and tasks compress the maps. Its own COG driver needs a finished raster
to copy from, holds every band of a tile at once, and is several times slower.
"""

import itertools
import math
import struct
import threading
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

from gridrought.io.writing.layout import OutputBlock, Shape

LARGEST_CLASSIC = 2**32 - 1  # bytes; a larger file is a BigTIFF
_LARGEST_OVERVIEW = 512
_SUBFILE, _WIDTH, _HEIGHT, _OFFSETS, _SIZES = 254, 256, 257, 324, 325
_OF_THE_MAP_ALONE = {33550, 33922, 34264, 34735, 34736, 34737, 42112}  # its place and metadata
_LONG, _LONG8 = 4, 16
_TYPE_BYTES = {1: 1, 2: 1, 3: 2, _LONG: 4, 5: 8, 12: 8}
# By this GDAL knows the layout, and that each tile has its size before it and its end repeated.
_STRUCTURE = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_FRAME_BYTES = 8

Tags = dict[int, tuple[int, int, bytes]]  # by number: the type, the count and the values


def tile_side(height: int, width: int) -> int:
    """The largest usual side whose padding adds little."""
    for side in (512, 256):
        if math.ceil(height / side) * math.ceil(width / side) * side**2 < 1.25 * height * width:
            return side
    return min(128, math.ceil(max(height, width) / 16) * 16)


def _levels(height: int, width: int) -> list[tuple[int, int]]:
    """The shape of a map, and those of its overviews."""
    if max(height, width) <= _LARGEST_OVERVIEW:
        return [(height, width)]
    return [(height, width), *_levels(math.ceil(height / 2), math.ceil(width / 2))]


def _halved(values: np.ndarray, are_classes: bool) -> np.ndarray:
    """The mean of the known values among each four cells, or for classes the first of them."""
    if are_classes:
        return values[::2, ::2]
    corners = [values[row::2, column::2] for row in (0, 1) for column in (0, 1)]
    total, count = np.zeros((2, *corners[0].shape), values.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        for corner in corners:
            is_known, part = corner == corner, tuple(map(slice, corner.shape))
            total[part] += corner if is_known.all() else np.where(is_known, corner, 0)
            count[part] += is_known
        return total / count


def _predicted(tiles: np.ndarray) -> np.ndarray:
    """TIFF's predictor for floats: each row's bytes by significance, less the byte before."""
    size = tiles.itemsize
    planes = np.empty((*tiles.shape[:-1], size, tiles.shape[-1]), np.uint8)
    for plane in range(size):
        planes[..., plane, :] = tiles.view(np.uint8)[..., size - 1 - plane :: size]
    flat, steps = planes.reshape(-1), np.empty_like(planes)
    np.subtract(flat[1:], flat[:-1], out=steps.reshape(-1)[1:])
    steps[..., 0, 0] = planes[..., 0, 0]
    return steps


def _framed_tiles(values: np.ndarray, side: int) -> Iterator[bytes]:
    across = math.ceil(values.shape[1] / side)
    for top in range(0, len(values), side):
        strip = np.zeros((side, across * side), values.dtype.newbyteorder("<"))
        strip[: len(values) - top, : values.shape[1]] = values[top : top + side]
        tiles = strip.reshape(side, across, side).swapaxes(0, 1)
        for tile in _predicted(tiles) if values.dtype.kind == "f" else tiles:
            data = isal_zlib.compress(np.ascontiguousarray(tile).reshape(-1).view(np.uint8), 1)
            yield from (struct.pack("<I", len(data)), data, data[-4:])


def _tile_sizes(framed: bytes) -> list[int]:
    sizes: list[int] = []
    at = 0
    while at < len(framed):
        sizes += struct.unpack_from("<I", framed, at)
        at += sizes[-1] + _FRAME_BYTES
    return sizes


def read_tags(tiff: bytes) -> Tags:
    """Those of the first directory of a little-endian, classic TIFF."""
    (start,) = struct.unpack_from("<I", tiff, 4)
    tags = {}
    for entry in range(struct.unpack_from("<H", tiff, start)[0]):
        at = start + 2 + 12 * entry
        tag, kind, count, offset = struct.unpack_from("<HHII", tiff, at)
        size = count * _TYPE_BYTES[kind]
        offset = offset if size > 4 else at + 8
        tags[tag] = kind, count, tiff[offset : offset + size]
    return tags


def _numbers(values: list[int], kind: int = _LONG) -> tuple[int, int, bytes]:
    return kind, len(values), np.array(values, "<u4" if kind == _LONG else "<u8").tobytes()


def _head(directories: list[Tags], is_big: bool) -> bytes:
    """All that comes before the tiles. Values that are too long for a directory follow them all."""
    word, counter = ("Q", "Q") if is_big else ("I", "H")
    width = struct.calcsize(word)
    magic = b"II+\0\x08\0\0\0" if is_big else b"II*\0"
    structure = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s" % (len(_STRUCTURE), _STRUCTURE)
    structure += bytes(len(structure) % 2)
    sizes = [struct.calcsize(counter) + len(tags) * (4 + 2 * width) + width for tags in directories]
    *starts, end = itertools.accumulate([len(magic) + width + len(structure), *sizes])
    head = bytearray(magic + struct.pack(f"<{word}", starts[0]) + structure)
    long_values = bytearray()
    for tags, following in zip(directories, [*starts[1:], 0], strict=True):
        head += struct.pack(f"<{counter}", len(tags))
        for tag, (kind, count, values) in sorted(tags.items()):
            held = values if len(values) <= width else None
            place = struct.pack(f"<{word}", end + len(long_values))
            head += struct.pack(f"<HH{word}{width}s", tag, kind, count, held or place)
            long_values += b"" if held else values + bytes(len(values) % 2)
        head += struct.pack(f"<{word}", following)
    return bytes(head + long_values)


class MapSink:
    """A sink whose chunks are whole maps. They wait in `scratch`, for they come in any order.

    `rows` and `columns` put a map in the raster's order, and `bands` numbers each variable's maps.
    """

    # Not a dataclass: Dask would hash each field, the open file too.
    def __init__(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        are_classes: bool,
        bands: Mapping[str, np.ndarray],
        scratch: BinaryIO | None,
    ) -> None:
        self.rows, self.columns, self.are_classes = rows, columns, are_classes
        self.bands, self.scratch, self.lock = bands, scratch, threading.Lock()
        self.stored: dict[int, tuple[int, list[int]]] = {}

    def __reduce__(self) -> tuple[type, tuple]:
        return MapSink, (self.rows, self.columns, self.are_classes, {}, None)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def encode(self, block: OutputBlock, values: np.ndarray) -> Iterator[tuple[Shape, bytes]]:
        return ((index, self._tiles(chunk)) for index, chunk in block.cut(values))

    def _tiles(self, chunk: np.ndarray) -> bytes:
        levels = [chunk.reshape(self.shape).take(self.rows, 0).take(self.columns, 1, mode="clip")]
        for _ in _levels(*self.shape)[1:]:
            levels.append(_halved(levels[-1], self.are_classes))
        side = tile_side(*self.shape)
        return b"".join(part for level in levels for part in _framed_tiles(level, side))

    def is_reachable(self) -> bool:
        return self.scratch is not None

    def has(self, name: str, index: Shape) -> bool:
        return False

    def store(self, name: str, index: Shape, data: bytes) -> None:
        assert self.scratch is not None
        with self.lock:
            self.stored[int(self.bands[name][index[:-2]])] = self.scratch.tell(), _tile_sizes(data)
            self.scratch.write(data)

    def assemble(self, tags: Tags, file: BinaryIO) -> None:
        """Write the file. `tags` describe the raster, but for its size and its tiles' places."""
        assert self.scratch is not None
        levels, side = _levels(*self.shape), tile_side(*self.shape)
        counts = [math.ceil(height / side) * math.ceil(width / side) for height, width in levels]
        starts, listed = zip(*(self.stored[band] for band in range(len(self.stored))), strict=True)
        framed = np.array(listed) + _FRAME_BYTES
        ends = np.array(starts)[:, None] + framed.cumsum(axis=1)
        cuts = list(itertools.accumulate(counts))[:-1]
        framed_by_level, ends_by_level = (np.split(x, cuts, axis=1) for x in (framed, ends))

        def head(at: int, is_big: bool) -> bytes:
            directories: list[Tags] = []
            for (height, width), sizes in zip(levels[::-1], framed_by_level[::-1], strict=True):
                offsets = at + 4 + sizes.cumsum() - sizes.ravel()
                at += int(sizes.sum())
                own = {_WIDTH: _numbers([width]), _HEIGHT: _numbers([height])}
                own[_OFFSETS] = _numbers(offsets.tolist(), _LONG8 if is_big else _LONG)
                own[_SIZES] = _numbers((sizes.ravel() - _FRAME_BYTES).tolist())
                if (height, width) != self.shape:
                    shared = {tag: tags[tag] for tag in tags.keys() - _OF_THE_MAP_ALONE}
                    directories.insert(0, shared | own | {_SUBFILE: _numbers([1])})
                else:
                    directories.insert(0, tags | own)
            return _head(directories, is_big)

        is_big = len(head(0, True)) + int(framed.sum()) > LARGEST_CLASSIC
        file.write(head(len(head(0, is_big)), is_big))
        for sizes, stops in zip(framed_by_level[::-1], ends_by_level[::-1], strict=True):
            for size, stop in zip(sizes.sum(axis=1).tolist(), stops[:, -1].tolist(), strict=True):
                self.scratch.seek(stop - size)
                file.write(self.scratch.read(size))
