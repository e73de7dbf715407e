"""Rechunking of a large array: through scratch space, or between the workers of a cluster."""

import itertools
import math
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.rechunk import old_to_new
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer
from dask.task_spec import Alias, Task, TaskRef

from gridrought.cube.budget import active_client
from gridrought.cube.loading import Chunks, boxes
from gridrought.cube.scratch import Scratch, scratch_for


def is_barrier(key: Any) -> bool:
    """Whether this is the task that waits until an input is staged."""
    return isinstance(key, str) and key.startswith("staged-")


@dataclass(frozen=True)
class StagedBlock:
    """A block that is read only when `np.asarray` asks, so that waiting costs no memory."""

    offset: int
    dtype: np.dtype
    cuts: Chunks  # the lengths of its pieces along each axis
    scratch: Scratch

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        shape, offset = tuple(map(sum, self.cuts)), self.offset
        if all(len(lengths) == 1 for lengths in self.cuts[1:]):  # its pieces lie in its own order
            return self.scratch.read(offset, shape, self.dtype)
        out = np.empty(shape, self.dtype)
        for box in boxes(self.cuts):
            piece = out[box]
            piece[...] = self.scratch.read(offset, piece.shape, self.dtype)
            offset += piece.nbytes
        return out


@dataclass(frozen=True)
class _Share:
    """Along one axis, what a chunk gives to a block: `part` of it, at `start` of `length`."""

    block: int
    part: slice
    start: int
    length: int


def _stage(
    shares: tuple[list[_Share], ...],
    offsets: dict[tuple[int, ...], int],
    dtype: np.dtype,
    token: str,
    nbytes: int,
    chunk: np.ndarray,
) -> Scratch:
    """Each block's pieces lie end to end in C order, so that it is read back in one sweep."""
    scratch = scratch_for(token, nbytes)
    chunk = np.asarray(chunk, dtype)
    for along in itertools.product(*shares):
        if (offset := offsets.get(tuple(share.block for share in along))) is None:
            continue
        piece, before, thickness = chunk[tuple(share.part for share in along)], 0, 1
        for share, size in zip(along, piece.shape, strict=True):
            before = before * share.length + thickness * share.start
            thickness *= size
        scratch.write(offset + before * dtype.itemsize, piece)
    return scratch


def _first(first: Any, *_: Any) -> Any:
    return first


class _RechunkLayer(Layer):
    """Picks its tasks at compute time, since a Client may start or close after the call."""

    has_legacy_tasks = False

    def __init__(self, name: str, source: da.Array, chunks: Chunks) -> None:
        super().__init__()
        self.name, self.chunks = name, chunks
        self.source, self.source_chunks, self.dtype = source.name, source.chunks, source.dtype
        self.was_sent = False
        self._graphs: dict[bool, dict] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"was_sent": active_client() is not None, "_graphs": {}}

    def _is_on_cluster(self) -> bool:
        """A graph is finished by a client, or else in a thread of the scheduler it was sent to."""
        is_side_thread = threading.current_thread() is not threading.main_thread()
        is_at_scheduler = (
            self.was_sent and is_side_thread and not dask.config.get("scheduler", None)
        )
        return is_at_scheduler or active_client() is not None

    def get_output_keys(self) -> set:
        return {(self.name, *block) for block in np.ndindex(*map(len, self.chunks))}

    def is_materialized(self) -> bool:
        return False

    def _tasks(self, keys: Collection) -> dict:
        blocks = sorted(key[1:] for key in self.get_output_keys().intersection(keys))
        if not blocks:
            return {}
        if self._is_on_cluster():
            return self._between_workers(blocks)
        return self._through_scratch(blocks)

    def cull(self, keys: set, all_hlg_keys: Collection) -> tuple[Layer, dict]:
        tasks = self._tasks(keys)
        layer = MaterializedLayer(tasks, annotations=self.annotations)
        return layer, {key: set(task.dependencies) for key, task in tasks.items()}

    @property
    def _graph(self) -> dict:
        if (mode := self._is_on_cluster()) not in self._graphs:
            self._graphs = {mode: self._tasks(self.get_output_keys())}
        return self._graphs[mode]

    def __getitem__(self, key: Any) -> Any:
        return self._graph[key]

    def __iter__(self) -> Iterator:
        return iter(self._graph)

    def __len__(self) -> int:
        return len(self._graph)

    def _between_workers(self, blocks: list[tuple[int, ...]]) -> dict:
        """Dask's peer-to-peer rechunking uses each worker's own disk, and restarts if one dies."""
        nothing = HighLevelGraph({self.source: {}}, {self.source: set()})
        source = da.Array(nothing, self.source, self.source_chunks, self.dtype)
        limit = math.prod(source.chunksize) * self.dtype.itemsize
        rechunked = source.rechunk(self.chunks, method="p2p", block_size_limit=limit)
        tasks = dict(rechunked.dask.cull({(rechunked.name, *block) for block in blocks}))
        links = [Alias((self.name, *block), (rechunked.name, *block)) for block in blocks]
        return tasks | {link.key: link for link in links}

    def _through_scratch(self, blocks: list[tuple[int, ...]]) -> dict:
        pieces = old_to_new(self.source_chunks, self.chunks)
        shares: list[list[list[_Share]]] = [[[] for _ in along] for along in self.source_chunks]
        groups = []  # along each axis, blocks that share chunks have the same number
        for axis, along in enumerate(pieces):
            for block, parts in enumerate(along):
                start = 0
                for chunk, part in parts:
                    shares[axis][chunk].append(_Share(block, part, start, self.chunks[axis][block]))
                    start += part.stop - part.start
            apart = [a[-1][0] != b[0][0] for a, b in itertools.pairwise(along)]
            groups.append([0, *itertools.accumulate(apart)])
        members: dict[tuple, list] = {}
        for index in blocks:
            members.setdefault(_pick(groups, index), []).append(index)
        tasks = (t for group in members.values() for t in self._group_tasks(group, pieces, shares))
        return {task.key: task for task in tasks}

    def _group_tasks(self, blocks: list, pieces: list, shares: list) -> Iterator[Task]:
        sizes = [math.prod(_pick(self.chunks, block)) * self.dtype.itemsize for block in blocks]
        offsets = dict(zip(blocks, [0, *itertools.accumulate(sizes)], strict=False))
        token = tokenize(self.name, blocks)
        needed = [
            sorted({chunk for at in set(places) for chunk, _ in along[at]})
            for along, places in zip(pieces, zip(*blocks, strict=True), strict=True)
        ]
        stages = []
        for at in itertools.product(*needed):
            plan = _pick(shares, at), offsets, self.dtype, token, sum(sizes)
            stages.append(Task((f"stage-{token}", *at), _stage, *plan, TaskRef((self.source, *at))))
        yield from stages
        yield (staged := Task(f"staged-{token}", _first, *(t.ref() for t in stages)))
        for block, offset in offsets.items():
            cuts = tuple(tuple(p.stop - p.start for _, p in on) for on in _pick(pieces, block))
            yield Task((self.name, *block), StagedBlock, offset, self.dtype, cuts, staged.ref())


def _pick(by_axis: Any, index: tuple[int, ...]) -> tuple:
    return tuple(along[at] for along, at in zip(by_axis, index, strict=True))


def staged_rechunk(array: da.Array, chunks: Chunks) -> da.Array:
    """`array` in new chunks, with a task for each old and each new one. Blocks may be staged."""
    name = f"turn-{tokenize(array.name, chunks)}"
    sources: list[Any] = [array]
    graph = HighLevelGraph.from_collections(name, _RechunkLayer(name, array, chunks), sources)
    return da.Array(graph, name, chunks, meta=array._meta)
