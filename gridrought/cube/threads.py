"""The threads of this process: for a list of jobs, or for the tasks of a Dask graph."""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from dask.callbacks import Callback
    from dask.typing import Graph, Key

Job = TypeVar("Job")
Result = TypeVar("Result")

_is_in_pool = contextvars.ContextVar("is_in_pool", default=False)


def allowed_threads() -> int:
    """The CPUs that this process was given, or Dask's `num_workers` setting."""
    import dask.system

    return int(dask.config.get("num_workers", None) or dask.system.cpu_count())


def thread_count() -> int:
    """The `allowed_threads`, or 1 in work that is already spread over threads."""
    if _is_in_pool.get() or threading.current_thread() is not threading.main_thread():
        return 1  # whoever started this thread, usually Dask, is already filling the CPUs
    return allowed_threads()


def _pool(threads: int) -> ThreadPoolExecutor:
    """Unlike Dask's own, it is left after each use. That waits, so no job outlasts a failure."""
    return ThreadPoolExecutor(threads, thread_name_prefix="gridrought")


def graph_in_threads(graph: "Graph", keys: list["Key"], threads: int, order: "Callback") -> Any:
    """The results of `keys`. `order` acts on this run alone, beside the active callbacks."""
    import dask.threaded
    from dask.callbacks import Callback, normalize_callback

    with _pool(threads) as pool:
        callbacks = [*Callback.active, normalize_callback(order)]
        return dask.threaded.get(graph, keys, pool=pool, callbacks=callbacks)


def in_threads(
    function: Callable[[Job], Result], jobs: Iterable[Job], threads: int | None = None
) -> list[Result]:
    """The result of each job, in their order. After an error or an interrupt no job is begun."""
    waiting = deque(enumerate(jobs))
    results: list[Any] = [None] * len(waiting)
    threads = min(threads or thread_count(), len(waiting))
    if threads < 2:
        return [function(job) for _, job in waiting]

    def work() -> None:
        _is_in_pool.set(True)
        try:
            while True:
                try:
                    number, job = waiting.popleft()
                except IndexError:
                    return
                results[number] = function(job)
        finally:
            waiting.clear()

    # The caller works as well. It has a CPU already, where a new thread may wait to be given one.
    with _pool(threads - 1) as pool:
        others = [pool.submit(contextvars.copy_context().run, work) for _ in range(threads - 1)]
        contextvars.copy_context().run(work)
        for other in others:
            other.result()
    return results
