"""Processes that read the headers of many files while a command is still importing its libraries.

Threads cannot: the NetCDF library serves one at a time. This module imports little, so that the
processes can start first.
"""

import contextlib
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import TYPE_CHECKING

from gridrought.io.products.sources import Source, find_sources

if TYPE_CHECKING:
    from gridrought.io.products.header import Header

_BATCH = 16

Headers = dict[Source, list["Header"]]
_pending: dict[str, Future[Headers]] = {}


def _start() -> None:
    """A helper process ends with its command, however that ends, and prints nothing."""

    def exit_with_command() -> None:
        if command := multiprocessing.parent_process():
            command.join()
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("error", UserWarning)  # the command then reads that file, and warns
    threading.Thread(target=exit_with_command, daemon=True).start()


def _read(paths: list[str]) -> Headers:
    """Other formats count what they leave out, or keep files open."""
    headers = {}
    for source in find_sources(paths):
        if source.kind == "netcdf":
            from gridrought.io.products.netcdf import netcdf_headers

            headers[source] = netcdf_headers(source, has_threads=False)
        elif source.kind == "geotiff":
            from gridrought.io.products.geotiff import geotiff_headers

            headers[source] = geotiff_headers(source)
    return headers


@contextlib.contextmanager
def reading_ahead(paths: Sequence[str], helpers: int) -> Iterator[None]:
    """Read `paths` from the last, so as to meet the caller, who starts from the first.

    Enter it before any thread starts.
    """
    try:
        pool = ProcessPoolExecutor(helpers, initializer=_start)
    except (OSError, NotImplementedError):  # some containers have no semaphores
        yield
        return
    for first in reversed(range(0, len(paths), _BATCH)):
        batch = list(paths[first : first + _BATCH])
        _pending.update(dict.fromkeys(batch, pool.submit(_read, batch)))
    futures = set(_pending.values())

    def shut_down() -> None:  # as soon as possible, for the sake of their memory
        for future in futures:
            with contextlib.suppress(Exception):
                future.result()
        futures.clear()
        pool.shutdown()

    closer = threading.Thread(target=shut_down, daemon=True)
    closer.start()
    try:
        yield
    finally:
        for future in _pending.values():
            future.cancel()
        _pending.clear()
        closer.join()


def read_ahead(source: Source) -> list["Header"] | None:
    """None if no helper has begun on it, or if one failed: the caller then meets the fault."""
    future = _pending.pop(source.path, None)
    if future is None or future.cancel() or future.exception():
        return None
    return future.result().get(source)
