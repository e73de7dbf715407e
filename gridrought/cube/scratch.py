"""Scratch space for large arrays: in memory if the budget allows, or else in a file."""

import contextlib
import math
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import NoReturn

import dask
import numpy as np

from gridrought.cube.budget import staging_room
from gridrought.errors import OptionError, OutputError


class Scratch:
    """Bytes that the threads of one process share. They are freed with the last task's result."""

    bytes_in_memory = 0

    def write(self, offset: int, values: np.ndarray) -> None:
        raise NotImplementedError

    def read(self, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        raise NotImplementedError

    def __reduce__(self) -> NoReturn:
        raise OptionError(
            "A result of this size needs Dask's threads or the default distributed Client. "
            "Leave out scheduler='processes' and set_as_default=False."
        )


class InMemory(Scratch):
    def __init__(self, size: int) -> None:
        self.bytes_in_memory, self.buffer = size, np.empty(size, np.uint8)

    def write(self, offset: int, values: np.ndarray) -> None:
        self.read(offset, values.shape, values.dtype)[...] = values

    def read(self, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return np.frombuffer(self.buffer, dtype, math.prod(shape), offset).reshape(shape)


class InFile(Scratch):
    """The file has no name, so the system frees it even if the process is killed."""

    def __init__(self) -> None:
        self.folder = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
        self.lock = threading.Lock()
        with self._locked():
            self.file = tempfile.TemporaryFile(dir=self.folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with self.lock:
                yield
        except OSError as error:
            raise OutputError(
                f"Cannot stage the input in {self.folder}: {error.strerror}. Set the environment "
                "variable DASK_TEMPORARY_DIRECTORY to a folder with room for it, uncompressed."
            ) from error

    def write(self, offset: int, values: np.ndarray) -> None:
        left = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        with self._locked():
            self.file.seek(offset)
            while len(left):
                left = left[self.file.write(left.data) :]

    def read(self, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        values = np.empty(shape, dtype)
        left = values.reshape(-1).view(np.uint8)
        with self._locked():
            self.file.seek(offset)
            while len(left):
                if not (count := self.file.readinto(left.data)):
                    raise OSError(0, "a scratch file was cut short")
                left = left[count:]
        return values


_in_use: weakref.WeakValueDictionary[str, Scratch] = weakref.WeakValueDictionary()
_opening = threading.Lock()


def scratch_for(token: str, size: int) -> Scratch:
    """The same for every task that names `token`. All that are in use share one budget."""
    with _opening:
        if (scratch := _in_use.get(token)) is None:
            taken = sum(other.bytes_in_memory for other in _in_use.values())
            scratch = InMemory(size) if taken + size <= staging_room() else InFile()
            _in_use[token] = scratch
        return scratch
