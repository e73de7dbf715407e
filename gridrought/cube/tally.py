"""Counts of what was left out, summed over batches and blocks, and told to the user once.

Code on tiles calls `count` or `gather`. The sums are told when the public call returns or, for lazy
data, when Dask's local scheduler finishes. On a cluster each block tells its own, unless
`gd.write` runs the graph and collects them.
"""

import contextlib
import contextvars
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from dask.callbacks import Callback

from gridrought.errors import LeftOutWarning, warn


class Finding(Protocol):
    """Hashable, and equal wherever its numbers are to be summed."""

    def __call__(self, sums: np.ndarray, is_whole: bool) -> str | None:
        """A warning, or None, or a raised error. `is_whole` is False for one block of a cluster."""


Sums = dict[Finding, np.ndarray]

_open: contextvars.ContextVar[Sums | None] = contextvars.ContextVar("tally", default=None)
_lock = threading.Lock()


@dataclass(frozen=True)
class _Count:
    text: str

    def __call__(self, sums: np.ndarray, is_whole: bool) -> str:
        return self.text.replace("{n}", f"{int(sums[0]):,}")


@dataclass(frozen=True)
class Emptiness:
    """Gathers how much of an input has values, to say so if that is nothing."""

    name: str

    def __call__(self, sums: np.ndarray, is_whole: bool) -> str | None:
        if not is_whole or sums[0]:
            return None
        return (
            f"{self.name!r} is missing at every step, and so is the result. Check the area and "
            "period that were selected, and any mask."
        )


class _LocalRuns(Callback):
    """Keeps the sums of tasks that run while a scheduler of this process is at work."""

    def __init__(self) -> None:
        self.running = 0
        self.sums: Sums = {}

    def _start(self, graph: Any) -> None:
        with _lock:
            self.running += 1

    def _finish(self, graph: Any, state: Any, failed: bool) -> None:
        with _lock:
            self.running -= 1
            sums, self.sums = self.sums, {}
        if not failed:
            _pass_on(sums, is_whole=True)


_local_runs = _LocalRuns()
_local_runs.register()


def _tell(message: str) -> None:
    distributed = sys.modules.get("distributed")
    if distributed is not None:
        with contextlib.suppress(ValueError):  # not on a worker
            distributed.get_worker()
            return distributed.warn(message, LeftOutWarning)
    return warn(LeftOutWarning(message))


def _pass_on(sums: Sums, is_whole: bool) -> None:
    """Add to the tally that is open around this one. If there is none, tell."""
    with _lock:
        outer = _open.get()
        if outer is None and not is_whole and _local_runs.running:
            outer = _local_runs.sums
        if outer is not None:
            for finding, numbers in sums.items():
                outer[finding] = outer.get(finding, 0) + numbers
            return
    messages = [finding(numbers, is_whole) for finding, numbers in sums.items()]
    if any(messages):
        _tell(" ".join(sorted(filter(None, messages))))


def gather(finding: Finding, *numbers: Any) -> None:
    """Add `numbers` to those that `finding` will judge."""
    _pass_on({finding: np.array(numbers, np.float64)}, is_whole=False)


def count(number: Any, text: str) -> None:
    """Add to a count that the user is to be told, in place of the "{n}" in `text`."""
    if number:
        gather(_Count(text), number)


@contextlib.contextmanager
def tallied(is_whole: bool = True) -> Iterator[None]:
    """Sum what is counted inside, which is a whole call or else one block of it."""
    with uncounted() as sums:
        yield
    _pass_on(sums, is_whole)


@contextlib.contextmanager
def uncounted() -> Iterator[Sums]:
    """For a second pass over data that has been counted."""
    sums: Sums = {}
    token = _open.set(sums)
    try:
        yield sums
    finally:
        _open.reset(token)


@contextlib.contextmanager
def counted_once() -> Iterator[None]:
    """For a second pass that reads further data too. Only what the first did not find is told."""
    with uncounted() as sums:
        yield
    found = _open.get() or {}
    _pass_on({one: numbers for one, numbers in sums.items() if one not in found}, is_whole=False)


@contextlib.contextmanager
def judged_now(is_told: bool = True) -> Iterator[None]:
    """Raise on leaving what would be an error at the end of the call, before more is built on it.

    Without `is_told` the counts are dropped, for data that a later pass will count.
    """
    with uncounted() as sums:
        yield
    for finding, numbers in sums.items():
        finding(numbers, is_whole=True)
    if is_told:
        _pass_on(sums, is_whole=False)
