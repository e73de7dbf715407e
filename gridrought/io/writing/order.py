"""The order in which Dask's threads take the tasks of a graph that stages its input.

Left alone, they take the newest ready task first. They would then compute every block of one
staged input, and hold them all, before starting on another input that those blocks wait for.
"""

import bisect
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from dask.callbacks import Callback
from dask.sizeof import sizeof
from dask.task_spec import Alias, DataNode, Task
from dask.typing import Key

from gridrought.cube.staging import is_barrier

_SMALL_RESULT_BYTES = 2**16
_URGENT = 1  # the highest priority; that of other tasks is minus their place in the order


def _depth_first(starts: Iterable[Key], links: Mapping[Key, set[Key]]) -> dict[Key, int]:
    """Numbers all that `starts` lead to, each after what it links to."""
    places: dict[Key, int] = {}
    stack = [(key, False) for key in reversed(list(starts))]
    while stack:
        key, is_expanded = stack.pop()
        if is_expanded:
            places.setdefault(key, len(places))
        elif key not in places:
            linked = sorted((k for k in links.get(key, ()) if k not in places), key=_sortable)
            stack += [(key, True), *((other, False) for other in reversed(linked))]
    return places


def _sortable(key: Key) -> tuple:
    name, *index = key if isinstance(key, tuple) else (key,)
    return [at for at in index if isinstance(at, int)], str(name)


def join_reads(graph: dict[Key, Any]) -> None:
    """Make one task of each slab that is staged and of the reads that only it needs. On a cluster,
    the maps would otherwise travel between workers, and Dask's sorting of many reads takes memory.
    """

    def is_read(key: Key) -> bool:
        return all(isinstance(graph[need], DataNode) for need in graph[key].dependencies)

    users = Counter(key for task in graph.values() for key in task.dependencies)
    slabs = [key for name, task in graph.items() if is_barrier(name) for key in task.dependencies]
    for key in slabs:
        while isinstance(graph[key], Alias):
            key = graph[key].target
        reads = [k for k in graph[key].dependencies if users[k] == 1 and is_read(k)]
        if reads:
            graph[key] = Task.fuse(*map(graph.pop, reads), graph[key], key=key)


class BlockByBlock(Callback):
    """Finishes `keys` in their order. Whatever uses a block that is in memory goes first.

    A key that needs every block, such as a sum over the map, would else keep them all waiting.
    """

    def __init__(self, keys: list[Key]) -> None:
        self.keys, self.sorted_count = keys, 0
        self.priority: dict[Key, int] = {}

    def _start_state(self, graph: Any, state: dict[str, Any]) -> None:
        barriers = [key for key in graph if is_barrier(key)]
        # Should Dask rename these, the results are the same and only take more memory.
        if barriers and state.keys() >= {"ready", "dependents", "dependencies"}:
            paced = {*state["ready"], *_depth_first(barriers, state["dependents"])}
            places = _depth_first(self.keys, state["dependencies"])
            self.priority = {key: -at if key in paced else _URGENT for key, at in places.items()}
            state["ready"].sort(key=self.priority.__getitem__)

    def _pretask(self, key: Key, graph: Any, state: dict[str, Any]) -> None:
        self.sorted_count = len(state["ready"]) if self.priority else 0

    def _posttask(self, key: Key, result: Any, graph: Any, state: dict, worker: Any) -> None:
        if self.priority:
            ready = state["ready"]
            added = ready[self.sorted_count :]
            del ready[self.sorted_count :]
            # A small step in a chain may be all that keeps a block from its last use.
            has_one_user = len(state["dependents"][key]) == 1
            goes_on = self.priority[key] == _URGENT and has_one_user and not is_barrier(key)
            for task in added:
                held = (state["cache"][need] for need in state["dependencies"][task])
                if goes_on or any(sizeof(value) > _SMALL_RESULT_BYTES for value in held):
                    self.priority[task] = _URGENT
                bisect.insort(ready, task, key=self.priority.__getitem__)
            self.sorted_count = len(ready)
