"""Computes all variables in one pass, and hands their chunks to a format as they are ready."""

import contextlib
import pickle
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.typing import Graph, Key

from gridrought.cube.budget import active_client, local_threads
from gridrought.cube.loading import boxes
from gridrought.cube.tally import Sums, gather, uncounted
from gridrought.cube.threads import graph_in_threads
from gridrought.errors import OutputError
from gridrought.io.writing.layout import OutputBlock, Shape, in_whole_chunks
from gridrought.io.writing.order import BlockByBlock, join_reads

if TYPE_CHECKING:
    from distributed import Client

Encoded = list[tuple[str, Shape, bytes]]


class Sink(Protocol):
    """What encodes and stores the chunks of one format. A copy of it travels to each worker."""

    def encode(self, block: OutputBlock, values: np.ndarray) -> Iterator[tuple[Shape, bytes]]:
        """The index and the stored form of each chunk of the block."""

    def is_reachable(self) -> bool:
        """Whether this process can write to the output."""

    def has(self, name: str, index: Shape) -> bool: ...

    def store(self, name: str, index: Shape, data: bytes) -> None: ...


def _write_block(sink: Sink, block: OutputBlock, dtype: np.dtype, values: np.ndarray) -> Encoded:
    """What cannot be stored from here is returned, for the process that called `write`."""
    values = np.asarray(values, dtype)
    if values.shape != block.size:
        raise OutputError(f"A block of {block.name!r} has shape {values.shape}, not {block.size}.")
    chunks = ((block.name, *chunk) for chunk in sink.encode(block, values))
    if not sink.is_reachable():
        return list(chunks)
    for chunk in chunks:
        sink.store(*chunk)
    return []


def _graph(
    sink: Sink, variables: Mapping[str, xr.Variable], shapes: Mapping[str, Shape]
) -> tuple[Graph, list[Key]]:
    """A task for each block that the sink lacks, and their keys by place, across variables."""
    arrays: dict[str, Any] = {}
    for name, variable in variables.items():
        whole = OutputBlock(name, (0,) * variable.ndim, variable.shape, shapes[name])
        if not all(sink.has(name, index) for index, _ in whole.chunks()):
            arrays[name] = in_whole_chunks(variable, shapes[name])
    dims = Counter(dim for variable in variables.values() for dim in variable.dims).most_common()
    label = f"write-{uuid.uuid4().hex}"
    places: dict[Key, list[int]] = {}
    tasks: dict[Key, Task] = {}
    for name, array in arrays.items():
        for at, box in zip(np.ndindex(array.numblocks), boxes(array.chunks), strict=True):
            start, size = tuple(s.start for s in box), tuple(s.stop - s.start for s in box)
            block = OutputBlock(name, start, size, shapes[name])
            if not all(sink.has(name, index) for index, _ in block.chunks()):
                key, values = (label, len(tasks)), TaskRef((array.name, *at))
                tasks[key] = Task(key, _write_block, sink, block, array.dtype, values)
                corner = dict(zip(variables[name].dims, start, strict=True))
                places[key] = [corner.get(dim, 0) for dim, _ in dims]
    if not tasks:
        return {}, []
    graph = HighLevelGraph.from_collections(label, tasks, list(arrays.values()))
    optimized = da.optimization.optimize(graph, list(tasks))
    if isinstance(optimized, dict):  # unless fusing is switched off
        join_reads(optimized)
    return optimized, sorted(tasks, key=places.__getitem__)


@dataclass(frozen=True)
class _Counting:
    """Runs `task` on the values of `needs`, and sends what it counted to the client."""

    topic: str
    task: Task
    needs: tuple[Key, ...]

    def __call__(self, *values: object, **_: object) -> object:
        from distributed import get_worker

        with uncounted() as sums:
            result = self.task(dict(zip(self.needs, values, strict=True)))
        if sums:
            get_worker().log_event(self.topic, pickle.dumps((self.task.key, sums)))
        return result


@contextlib.contextmanager
def _counts_collected(client: "Client", graph: Graph) -> Iterator[Graph]:
    """`graph` with tasks that send what they count here, where it is judged as a whole.

    An event travels ahead of the news that its task is done, so none is late. A task that runs
    twice, as after a worker's death, counts once.
    """
    topic = f"gridrought-{uuid.uuid4().hex}"
    by_task: dict[Key, Sums] = {}
    sending = dict(graph)
    for key, task in sending.items():
        if type(task) is Task:
            needs = tuple(task.dependencies)
            run, reads = _Counting(topic, task, needs), getattr(task, "data_producer", False)
            # The scheduler holds back tasks that read, so that they do not fill the memory.
            sending[key] = Task(key, run, *map(TaskRef, needs), _data_producer=reads)
    client.subscribe_topic(topic, lambda event: by_task.update([pickle.loads(event[1])]))
    try:
        yield sending
    finally:
        with contextlib.suppress(Exception):  # a lost cluster has its own error
            client.unsubscribe_topic(topic)
    for sums in by_task.values():
        for finding, numbers in sums.items():
            gather(finding, *numbers)


def _on_cluster(client: "Client", graph: Graph, keys: list[Key]) -> Iterator[Encoded]:
    from distributed import KilledWorker, as_completed

    futures = client.get(graph, keys, sync=False)
    try:
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
            future.release()
    except KilledWorker as error:
        raise OutputError(
            f"Workers kept dying on the task {error.task}, most often for lack of memory. "
            "Give each thread at least 1 GB."
        ) from error
    finally:
        for future in futures:
            future.release()


def _run(
    sink: Sink,
    variables: Mapping[str, xr.Variable],
    shapes: Mapping[str, Shape],
    get: Callable[..., Iterator[Encoded]] | None,
) -> None:
    client = active_client() if get else None
    with contextlib.ExitStack() as stack:
        graph, keys = _graph(sink, variables, shapes)
        if not keys:
            return
        if client is not None:
            graph = stack.enter_context(_counts_collected(client, graph))
            results = _on_cluster(client, graph, keys)
        elif get is None or get is dask.threaded.get:
            threads = local_threads(sum(variable.nbytes for variable in variables.values()))
            results = graph_in_threads(graph, keys, threads, BlockByBlock(keys))
        else:
            results = get(graph, keys)
        for encoded in results:
            for name, index, data in encoded:
                sink.store(name, index, data)


def store_chunks(
    sink: Sink, variables: Mapping[str, xr.Variable], shapes: Mapping[str, Shape]
) -> None:
    """Store every chunk that `sink` lacks. Values in memory are never sent to a cluster."""
    lazy = {name: variable for name, variable in variables.items() if variable.chunks is not None}
    _run(sink, {name: v for name, v in variables.items() if name not in lazy}, shapes, None)
    if lazy:
        _run(sink, lazy, shapes, get_scheduler())
