"""NetCDF-4. Tasks compress the chunks; only the process that called `write` touches the file."""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping

import h5py
import numpy as np
import xarray as xr
from isal import isal_zlib

from gridrought.io.writing.computing import store_chunks
from gridrought.io.writing.conventions import Groups
from gridrought.io.writing.layout import Earlier, OutputBlock, Shape, lay_out, skeletons

CHUNK_BYTES = 2**18
_CACHE_BYTES = 2**24
# Deflate is the one filter that every build of the NetCDF library has.
_FILTERS = {"zlib": True, "complevel": 1, "shuffle": True}


def _corner(index: Shape, sides: Shape) -> Shape:
    return tuple(at * side for at, side in zip(index, sides, strict=True))


class _FileSink:
    def __init__(self, arrays: dict[str, tuple[h5py.Dataset, Shape]] | None = None) -> None:
        self.arrays, self.lock = arrays, threading.Lock()
        self.present: set[tuple[str, Shape]] = set()

    def __reduce__(self) -> tuple[type, tuple]:
        return _FileSink, ()

    def encode(self, block: OutputBlock, values: np.ndarray) -> Iterator[tuple[Shape, bytes]]:
        return ((index, self._deflated(chunk)) for index, chunk in block.cut(values))

    def _deflated(self, chunk: np.ndarray) -> bytes:
        if not chunk.ndim:
            return chunk.tobytes()
        planes = chunk.reshape(-1, 1).view(np.uint8).T
        shuffled = np.empty(planes.shape, np.uint8)
        for row, plane in zip(shuffled, planes, strict=True):
            row[:] = plane
        return isal_zlib.compress(shuffled.reshape(-1), 1)

    def is_reachable(self) -> bool:
        return self.arrays is not None

    def has(self, name: str, index: Shape) -> bool:
        return (name, index) in self.present

    def store(self, name: str, index: Shape, data: bytes) -> None:
        assert self.arrays is not None
        array, sides = self.arrays[name]
        with self.lock:
            if index:
                array.id.write_direct_chunk(_corner(index, sides), data)
            else:
                array[()] = np.frombuffer(data, array.dtype)[0]


def _stored(file: h5py.File, path: str) -> h5py.Dataset:
    """NetCDF renames a variable that has the name of a dimension without being its coordinate."""
    group, _, name = path.rpartition("/")
    return file.get(f"{group}/_nc4_non_coord_{name}") or file[path]


def _reuse(sink: _FileSink, source: str, earlier: Mapping[str, Earlier]) -> None:
    """Copy the unchanged chunks of the earlier file without decompressing them."""
    with h5py.File(source, "r") as file:
        for name, (new, sides) in (sink.arrays or {}).items():
            traits = ("dtype", "chunks", "compression", "shuffle", "fletcher32", "scaleoffset")
            old = _stored(file, name) if name in earlier else None
            if old is None or any(getattr(old, trait) != getattr(new, trait) for trait in traits):
                continue
            for index in earlier[name].reusable(new.shape):
                with contextlib.suppress(RuntimeError):  # another program may leave chunks out
                    skipped_filters, data = old.id.read_direct_chunk(_corner(index, sides))
                    if not skipped_filters:
                        sink.store(name, index, data)
                        sink.present.add((name, index))


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    """Both libraries report a full disk as an error of their own, so ask the disk."""
    try:
        yield
    except (RuntimeError, OSError):
        with open(path, "ab") as file:
            file.write(bytes(4 * CHUNK_BYTES))
        raise


def write_netcdf(
    groups: Groups, path: str, source: str = "", earlier: Mapping[str, Earlier] | None = None
) -> None:
    """Write the file at `path`. An update says what is unchanged from the `earlier` `source`."""
    chunked, shapes = lay_out(groups, CHUNK_BYTES, earlier or {})
    encodings = {
        n: _FILTERS | {"chunksizes": shape} if shape else {} for n, shape in shapes.items()
    }
    with _explained(path):
        for group, skeleton in skeletons(groups, chunked, encodings):
            # Unlike `to_netcdf(compute=False)`, this leaves no file open.
            store = xr.backends.NetCDF4DataStore.open(path, "a" if group else "w", group=group)
            with contextlib.closing(store):
                skeleton.dump_to_store(store)
        with h5py.File(path, "r+") as file:
            sink = _FileSink({name: (_stored(file, name), shapes[name]) for name in chunked})
            if earlier:
                _reuse(sink, source, earlier)
            store_chunks(sink, chunked, shapes)


@contextlib.contextmanager
def computed(dataset: xr.Dataset, path: str) -> Iterator[xr.Dataset]:
    """`dataset` with its lazy numbers in a file at `path`, to be read in any order at no cost."""
    lazy = {
        name: variable
        for name, variable in dataset.variables.items()
        if variable.chunks and variable.dtype.kind in ("fiuMb" if variable.ndim == 1 else "fiu")
    }
    if not lazy:
        yield dataset
        return
    bare = {
        f"v{i}": (v.dims, v.data if v.dtype.kind in "fiu" else v.data.view(f"i{v.dtype.itemsize}"))
        for i, v in enumerate(lazy.values())
    }
    write_netcdf({"": xr.Dataset(bare)}, path)
    file = xr.backends.NetCDF4DataStore.open(path)
    for own in file.ds.variables.values():  # by default each has a large cache to itself
        own.set_var_chunk_cache(size=_CACHE_BYTES // len(bare))
    with xr.open_dataset(file, decode_cf=False, cache=False) as stored:
        read = {name: stored.variables[key] for name, key in zip(lazy, bare, strict=True)}
        for name, variable in read.items():
            variable.attrs = (own := lazy[name]).attrs
            if own.dtype.kind in "Mb":  # the dates and truth values of a table
                read[name] = own.copy(data=variable.chunk(own.chunksizes).data.view(own.dtype))
        yield dataset.assign(read)
    os.remove(path)
