"""Zarr. Each chunk appears whole or not at all, so the chunks present are the record of a run."""

import json
import os
import posixpath
import uuid
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
import zarr
from dask.base import tokenize
from zarr.codecs import BloscCodec
from zarr.storage import MemoryStore, StorePath

from gridrought.cube.tally import judged_now
from gridrought.errors import InputError, OptionError, OutputError, warn
from gridrought.io.writing.computing import store_chunks
from gridrought.io.writing.conventions import Groups
from gridrought.io.writing.layout import Earlier, OutputBlock, Shape, lay_out, skeletons
from gridrought.io.writing.target import Target, link_or_copy

CHUNK_BYTES = 2**21
CODEC: Any = "lz4"
LEVEL = 5
RUN_ATTR = "gridrought_run"
_METADATA = "zarr.json"


def _chunk_key(name: str, index: Shape) -> str:
    return "/".join([name, "c", *map(str, index)])


@dataclass
class _StoreSink:
    """`arrays` has the metadata of each variable that is written block by block."""

    target: Target
    scratch: str
    arrays: dict[str, Any]
    present: set[str] = field(default_factory=set)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"present": set()}

    def encode(self, block: OutputBlock, values: np.ndarray) -> Iterator[tuple[Shape, bytes]]:
        """Zarr makes each file in memory: its own stores may leave half of one after a kill."""
        files: dict[str, Any] = {}
        metadata, place = self.arrays[block.name], StorePath(MemoryStore(files))
        array = zarr.Array(zarr.AsyncArray(metadata, place, {"write_empty_chunks": True}))
        array[tuple(map(slice, block.start, np.add(block.start, block.size).tolist()))] = values
        for index, _ in block.chunks():
            yield index, files.pop(array.metadata.encode_chunk_key(index)).to_bytes()

    def is_reachable(self) -> bool:
        try:
            return self.target.fs.exists(f"{self.scratch}/open")
        except Exception:  # such as a worker without the credentials
            return False

    def has(self, name: str, index: Shape) -> bool:
        return _chunk_key(name, index) in self.present

    def store(self, name: str, index: Shape, data: bytes) -> None:
        self.put(_chunk_key(name, index), data)

    def put(self, key: str, data: bytes) -> None:
        fs, path = self.target.fs, f"{self.target.new}/{key}"
        if fs.async_impl:  # object stores take an object whole, and have no folders
            fs.pipe_file(path, data)
            return
        unfinished = f"{self.scratch}/{uuid.uuid4().hex}"
        fs.pipe_file(unfinished, data)
        fs.makedirs(posixpath.dirname(path), exist_ok=True)
        (os.replace if self.target.is_local else fs.mv)(unfinished, path)


def _everything_else(
    groups: Groups, chunked: Mapping[str, xr.Variable], shapes: Mapping[str, Shape]
) -> dict[str, bytes]:
    """The metadata and the small variables, by key."""
    codec = BloscCodec(cname=CODEC, clevel=LEVEL, shuffle="shuffle")
    encodings = {name: {"chunks": shapes[name], "compressors": [codec]} for name in chunked}
    files: dict[str, Any] = {}
    options: Any = {"compute": False, "zarr_format": 3, "consolidated": True, "safe_chunks": False}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        for group, skeleton in skeletons(groups, chunked, encodings):
            skeleton.to_zarr(MemoryStore(files), group=group, **options)
    return {key: buffer.to_bytes() for key, buffer in files.items()}


def _fingerprint(groups: Groups) -> str:
    """Dask's names stand for the input files, with their sizes and dates, and for every option."""
    parts: list[object] = []
    for group, dataset in groups.items():
        parts += [group, {k: v for k, v in dataset.attrs.items() if k not in ("history", RUN_ATTR)}]
        for name, variable in sorted(dataset.variables.items()):
            values = variable.values if variable.chunks is None else variable.data.name
            if variable.chunks is None and variable.dtype.kind == "O":
                values = repr(values.tolist())
            parts.append((name, variable.dims, values, variable.attrs))
    return tokenize(parts)


def _read_json(target: Target, path: str) -> dict[str, Any]:
    try:
        return json.loads(target.fs.cat_file(path))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}


def _start(target: Target, run: dict[str, Any], resume: bool) -> None:
    earlier = _read_json(target, f"{target.work}/run")
    if resume and earlier and earlier != run:
        raise OutputError(
            f"Cannot resume {target.label}: the inputs or options are not those of the run that "
            "was cut short. Restore them, or leave out --resume to start again."
        )
    if earlier and not resume:
        warn(f"Starting {target.label} again. With --resume, a run that was cut short continues.")
    target.clear(*(("run", "new") if resume and earlier else ()))


def _present(target: Target) -> set[str]:
    """After a power cut, a file may have its name and no content."""
    found = target.fs.find(target.new, detail=True)
    return {posixpath.relpath(path, target.new) for path, info in found.items() if info["size"]}


def _reused(target: Target, arrays: dict[str, Any], earlier: Mapping[str, Earlier]) -> set[str]:
    """Take over the unchanged chunks from the earlier store, by hard link if possible."""
    keys = set()
    for name in arrays.keys() & earlier.keys():
        old, new = _read_json(target, f"{target.path}/{name}/{_METADATA}"), arrays[name]
        traits = ("codecs", "chunk_grid", "chunk_key_encoding", "data_type")
        if all(old.get(trait) == new[trait] for trait in traits):
            keys |= {_chunk_key(name, index) for index in earlier[name].reusable(new["shape"])}
    for folder in set(map(posixpath.dirname, keys)):
        target.make_folder(f"{target.new}/{folder}")
    copy = link_or_copy if target.is_local else target.fs.cp_file
    for key in sorted(keys):
        try:
            copy(f"{target.path}/{key}", f"{target.new}/{key}")
        except FileNotFoundError:  # another program may leave chunks out
            keys.remove(key)
    return keys


def is_finished(groups: Groups, target: Target) -> bool:
    """Whether the store at `target` is the outcome of this very run."""
    attrs = _read_json(target, f"{target.path}/{_METADATA}").get("attributes", {})
    return attrs.get(RUN_ATTR) == _fingerprint(groups)


def write_zarr(
    groups: Groups, target: Target, resume: bool, earlier: Mapping[str, Earlier] | None
) -> None:
    """Build the store at `target.new`. Only an update has an `earlier` one; it never resumes."""
    is_update, earlier = earlier is not None, earlier or {}
    chunked, shapes = lay_out(groups, CHUNK_BYTES, earlier)
    is_resumable = not is_update and any(v.chunks is not None for v in chunked.values())
    attrs = {key: value for key, value in groups[""].attrs.items() if key != RUN_ATTR}
    if is_resumable or resume:
        attrs[RUN_ATTR] = _fingerprint(groups)
    root = groups[""].drop_attrs(deep=False).assign_attrs(attrs)
    files = _everything_else(groups | {"": root}, chunked, shapes)
    run = {"fingerprint": attrs.get(RUN_ATTR), "layout": tokenize(shapes, CODEC)}
    _start(target, run, resume)
    arrays = {name: json.loads(files[f"{name}/{_METADATA}"]) for name in chunked}
    store = _StoreSink(target, f"{target.work}/scratch/{uuid.uuid4().hex}", arrays)
    target.make_folder(store.scratch)
    target.fs.pipe_file(f"{store.scratch}/open", b"")
    if is_resumable:
        target.fs.pipe_file(f"{target.work}/run", json.dumps(run).encode())
    store.present = _reused(target, arrays, earlier) if is_update else _present(target)
    try:
        with judged_now():
            store_chunks(store, chunked, shapes)
    except (InputError, OptionError):  # a second try would end the same way
        target.clear()
        raise
    for key in sorted(files, key=lambda key: key == _METADATA):
        store.put(key, files[key])
