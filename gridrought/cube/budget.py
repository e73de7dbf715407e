"""The scheduler in use, and the threads and block size that its memory allows."""

import contextlib
import functools
import gc
import importlib.util
import math
import runpy
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
from dask.base import get_scheduler
from dask.utils import parse_bytes

from gridrought.cube.threads import allowed_threads
from gridrought.errors import OptionError

LEAST_MEMORY = 500e6  # for Python, its libraries and one thread's blocks
_BLOCK_BYTES = 2**26  # inputs and results together; larger blocks are no faster
_LEAST_BLOCK_BYTES = 2**22
_BLOCKS_PER_THREAD = 4  # being read, computed and compressed, and one waiting
_BASE_BYTES = 350e6  # Python, the libraries and the compiled kernels
_NEGLIGIBLE_BYTES = 2**24  # the least budget has this to spare
_SHORT_SHARE, _WATCH_SECONDS = 0.8, 0.05  # of the budget, beyond which freed memory is handed back
TRIM_BYTES, MMAP_BYTES = 2**27, 2**25  # the C library keeps this much, in pieces up to this size
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def active_client() -> Any:
    """The `distributed.Client` on which Dask would compute now, or None."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, distributed.Client) else None


def _setting(name: str) -> int | None:
    value = dask.config.get(f"gridrought.{name}", None)
    return parse_bytes(value) if value else None


@functools.cache
def machine_memory() -> int:
    """The bytes that the machine or container has, as `distributed.system` finds them."""
    # That module is run alone, since its package takes a sixth of a second to import.
    package: Any = importlib.util.find_spec("distributed")
    return runpy.run_path(str(Path(package.origin).with_name("system.py")))["MEMORY_LIMIT"]


def _processes() -> int:
    """Those of a command on this machine, each of which may use `gridrought.memory`."""
    return dask.config.get("gridrought.processes", 1)


def _local_room() -> float:
    """The setting `gridrought.memory`, or half of the machine's."""
    return (_setting("memory") or machine_memory() // 2) - _BASE_BYTES


def local_threads(total_bytes: int) -> int:
    """A thread for each CPU, or as many as have room for their blocks of a job of this size."""
    threads = allowed_threads()
    if total_bytes <= _BLOCK_BYTES:
        return threads
    return max(min(threads, int(_local_room() // (_BLOCKS_PER_THREAD * _BLOCK_BYTES))), 1)


def require(size: float, what: str) -> None:
    """Refuse if a stated budget has no room for `what`, which has `size` bytes."""
    memory = _setting("memory")
    if memory is not None and size > _NEGLIGIBLE_BYTES and memory - size < LEAST_MEMORY:
        held = _setting("reserved") or 0
        needed = math.ceil((size + held + LEAST_MEMORY) / 1e8) * 100 * _processes()
        raise OptionError(
            f"{what} has to stay in memory, so this job needs {needed}MB and may use "
            f"{(memory + held) * _processes() / 1e6:.0f}MB. Give --memory {needed}MB (in Python, "
            "Dask's setting gridrought.memory), or work on a smaller region."
        )


@contextlib.contextmanager
def reserved(size: float, what: str) -> Iterator[None]:
    """`require`, and compute in what the budget then has left."""
    require(size, what)
    if (memory := _setting("memory")) is None or size <= _NEGLIGIBLE_BYTES:
        yield
        return
    held = (_setting("reserved") or 0) + int(size)
    with (
        dask.config.set({"gridrought.memory": int(memory - size), "gridrought.reserved": held}),
        dask.config.set(num_workers=local_threads(memory)),
    ):
        yield


def _libc_function(name: str) -> Any:
    """A function that steers the memory of Linux's C library, or None."""
    import ctypes

    return getattr(ctypes.CDLL(None), name, None) if sys.platform == "linux" else None


def keep_freed_memory() -> None:
    """From now on, blocks reuse the memory of earlier ones. Fresh pages cost as much as a copy."""
    if set_option := _libc_function("mallopt"):
        set_option(_M_TRIM_THRESHOLD, TRIM_BYTES)
        set_option(_M_MMAP_THRESHOLD, MMAP_BYTES)


@contextlib.contextmanager
def freed_when_short(memory: int) -> Iterator[None]:
    """Hand freed memory back to the system whenever this process comes near `memory` bytes.

    The C library of Linux keeps it for reuse. That is fast, but after blocks of many sizes it can
    come to more than all that is in use.
    """
    import psutil

    if (trim := _libc_function("malloc_trim")) is None:
        yield
        return
    process, done = psutil.Process(), threading.Event()

    def watch() -> None:
        after_collecting = 0
        while not done.wait(_WATCH_SECONDS):
            if process.memory_info().rss > _SHORT_SHARE * memory:
                trim(0)
            if process.memory_info().rss > max(_SHORT_SHARE * memory, 1.03 * after_collecting):
                gc.collect()  # cycles, as in a finished graph, may hold arrays
                trim(0)
                after_collecting = process.memory_info().rss

    threading.Thread(target=watch, name="gridrought-memory", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def room_for_results(input_bytes: int) -> float:
    """The bytes that a job on an input of this size may gather in memory, beside its blocks."""
    return _local_room() / 2 if input_bytes > _BLOCK_BYTES // 4 else float("inf")


def staging_room() -> float:
    """The bytes that rechunking may keep in memory: half of what the threads leave, if free."""
    import psutil

    blocks = local_threads(sys.maxsize) * _BLOCKS_PER_THREAD * _BLOCK_BYTES
    return min(_local_room() - blocks, psutil.virtual_memory().available) / 2


def _room_per_thread() -> float:
    client = active_client()
    if client is None:
        return _local_room()  # when this is short, so is the number of threads
    if _processes() > 1:
        return _local_room() / 2  # the rest is for what the workers exchange
    workers = client.scheduler_info().get("workers", {}).values()
    # Workers start to spill to disk at 60 % of their limit.
    rooms = [
        (0.6 * worker["memory_limit"] - _BASE_BYTES) / worker["nthreads"]
        for worker in workers
        if worker["memory_limit"]
    ]
    return min(rooms, default=float("inf"))


def largest_block(total_bytes: int) -> int:
    """The most bytes of a block. It is the same wherever memory is not short, so that a run can
    resume on another machine."""
    if (size := _setting("block-size")) is not None:
        return size
    size = _BLOCK_BYTES
    room = _room_per_thread() if total_bytes > _BLOCK_BYTES else float("inf")
    while size > _LEAST_BLOCK_BYTES and size * _BLOCKS_PER_THREAD > room:
        size //= 2
    return size
