"""Where an output goes. It is built in `<name>.partial` and takes its name only when whole."""

import contextlib
import glob
import os
import posixpath
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

import fsspec
from fsspec.implementations.local import LocalFileSystem

from gridrought.errors import GridroughtError, InputError, OutputError, import_extra

FORMATS = {
    ".zarr": "zarr",
    ".nc": "netcdf",
    ".nc4": "netcdf",
    ".tif": "geotiff",
    ".tiff": "geotiff",
    ".csv": "csv",
    ".gpkg": "vectors",
    ".geojson": "vectors",
}
STORE_MARKS = ("zarr.json", ".zmetadata", ".zgroup")
_S3 = ("s3://", "s3a://")
_WORK_ENTRIES = {"lock", "run", "new", "whole", "old", "scratch"}


def _take_permissions(model: str, path: str) -> None:
    """Owner, group, mode and access lists, as far as this user may set them."""
    status = os.stat(model)
    for owner in (status.st_uid, -1):  # failing the owner, the group alone
        with contextlib.suppress(OSError, AttributeError):  # Windows has no chown
            os.chown(path, owner, status.st_gid)
            break
    with contextlib.suppress(OSError):
        shutil.copystat(model, path)
        os.utime(path)


def _copy_permissions(old: str, new: str) -> None:
    """Each file and folder as its namesake in the old output, or else as the old one's first."""
    if os.path.isdir(old) != os.path.isdir(new):
        return
    first = next(filter(os.path.isfile, (f"{old}/{mark}" for mark in STORE_MARKS)), None)
    for folder, subfolders, files in os.walk(new, topdown=False):
        for name in (*files, *subfolders):
            path = os.path.join(folder, name)
            is_file, namesake = os.path.isfile(path), old + path[len(new) :]
            if os.path.islink(path) or (is_file and os.stat(path).st_nlink > 1):
                continue
            if is_file:
                model = namesake if os.path.isfile(namesake) else first
            else:
                model = namesake if os.path.isdir(namesake) else old
            if model:
                _take_permissions(model, path)
    if os.path.isfile(old) or os.access(old, os.W_OK):  # a folder is renamed only if writable
        _take_permissions(old, new)


def link_or_copy(source: str, copy: str) -> None:
    """A hard link takes no time or room, but not every file system has them."""
    try:
        os.link(source, copy)
    except OSError:
        shutil.copyfile(source, copy)
        with contextlib.suppress(OSError):  # nor permissions
            shutil.copystat(source, copy)


def refuse_unpublished(path: str) -> None:
    """For a reader of a local output, or of its work folder, after a kill between two renames."""
    name = path.rstrip("/").removesuffix(".partial")
    if os.path.exists(f"{name}.partial/whole") and not os.path.exists(name):
        raise InputError(
            f"A run was stopped while it renamed {name}, and {name}.partial holds the only copy. "
            "Do not remove it: run that command again, and it completes the renaming."
        )


def file_system(url: str, **options: object) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system of a URL, and the path in it."""
    if url.startswith(_S3):
        import_extra("s3fs", "s3")
    return fsspec.url_to_fs(url, **options)


def unreachable(url: str, error: Exception) -> str:
    """A server often says no more than "Forbidden"."""
    if not (isinstance(error, PermissionError) and url.startswith(_S3)):
        return f"Cannot reach {url}: {error}"
    return (
        f"Cannot reach {url}: the server refuses access ({str(error).rstrip('.')}). Check the keys "
        "in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and their rights to this bucket."
    )


@dataclass(frozen=True)
class Target:
    label: str
    kind: str
    fs: fsspec.AbstractFileSystem
    path: str

    @classmethod
    def of(cls, path: str | os.PathLike, storage_options: dict | None = None) -> "Target":
        label = os.fspath(path)
        kind = FORMATS.get(os.path.splitext(label.rstrip("/\\"))[1].lower())
        if kind is None:
            raise OutputError(
                f"Cannot tell the format of {label!r}. End the name in .zarr, .nc, .tif, .csv, "
                ".gpkg or .geojson."
            )
        fs, place = LocalFileSystem(), os.path.expanduser(label)
        if "://" in label:
            try:
                fs, place = file_system(label, **(storage_options or {}))
            except GridroughtError:
                raise
            except (ImportError, ValueError) as error:
                raise OutputError(f"Cannot write to {label}: {error}") from error
        if isinstance(fs, LocalFileSystem):
            return cls(label, kind, LocalFileSystem(), os.path.realpath(place).replace(os.sep, "/"))
        if kind != "zarr":
            raise OutputError(f"Only Zarr can be written to a URL, not {label}. Use a local path.")
        return cls(label, kind, fs, place.rstrip("/"))

    @classmethod
    def of_file(cls, path: str | os.PathLike) -> "Target":
        """A local file of any other format."""
        place = os.path.realpath(os.path.expanduser(path)).replace(os.sep, "/")
        return cls(os.fspath(path), "file", LocalFileSystem(), place)

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def work(self) -> str:
        return f"{self.path}.partial"

    @property
    def new(self) -> str:
        return f"{self.work}/new"

    def entries(self, folder: str) -> set[str]:
        self.fs.invalidate_cache()
        if not self.fs.isdir(folder):
            return set()
        return {posixpath.basename(entry.rstrip("/")) for entry in self.fs.ls(folder, detail=False)}

    def make_folder(self, path: str) -> None:
        if not self.fs.async_impl:  # an object store has none, and would create a mistyped bucket
            self.fs.makedirs(path, exist_ok=True)

    def exists(self) -> bool:
        """An empty folder counts as nothing."""
        return bool(self.entries(self.path)) or self.fs.isfile(self.path)

    def refuse_existing(self, may_exist: bool) -> None:
        if not may_exist and self.exists():
            raise OutputError(
                f"{self.label} exists. Choose another name, or replace it with --overwrite "
                "(overwrite=True in Python)."
            )

    def check(self, may_exist: bool) -> None:
        try:
            is_taken = self.fs.isfile(self.work) or self.entries(self.work) - _WORK_ENTRIES
        except Exception as error:  # each file system has errors of its own, as for credentials
            raise OutputError(unreachable(self.label, error)) from error
        if is_taken:
            raise OutputError(
                f"{self.work} is in the way: {self.label} is built under that name. Move it."
            )
        entries = self.entries(self.path)
        is_ours = entries & set(STORE_MARKS) or "whole" in self.entries(self.work)
        if entries and not (self.kind == "zarr" and is_ours):
            raise OutputError(
                f"{self.label} is a folder that holds other things, so it will not be replaced. "
                "Choose another name."
            )
        self.refuse_existing(may_exist)
        if self.is_local:
            folder = os.path.dirname(self.path)
            while not os.path.exists(folder):
                folder = os.path.dirname(folder)
            if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
                raise OutputError(
                    f"Cannot write {self.label}: {folder} is not a folder that you may write to. "
                    "Choose another place."
                )

    def check_writable(self) -> None:
        """Renaming would replace an output that its owner has made read-only."""
        if self.is_local and not os.access(self.path, os.W_OK):
            raise OutputError(f"{self.label} is read-only. Allow writing, or update a copy.")

    def remove(self, path: str) -> None:
        """What makes a store look whole goes first."""
        for mark in self.entries(path) & {*STORE_MARKS, "whole", "run"}:
            self.fs.rm_file(f"{path}/{mark}")
        if self.fs.exists(path):
            self.fs.rm(self.literal(path), recursive=True)

    def literal(self, path: str) -> str:
        """fsspec reads a remote path as a pattern."""
        return path if self.is_local else glob.escape(path)

    def publish(self) -> None:
        """Give the finished output its name. If this is cut short, the next run completes it."""
        if self.is_local and os.path.exists(self.path) and os.path.exists(self.new):
            _copy_permissions(self.path, self.new)
        if self.is_local and os.path.isfile(self.new) and not os.path.isdir(self.path):
            os.replace(self.new, self.path)
            return
        self.fs.pipe_file(f"{self.work}/whole", b"")
        self.remove(f"{self.work}/run")
        if not self.is_local:
            self.remove(self.path)
            self.copy_store(self.new, self.path)
        elif os.path.exists(self.new):
            if os.path.exists(self.path):
                os.rename(self.path, f"{self.work}/old")
            os.rename(self.new, self.path)
        self.fs.rm_file(f"{self.work}/whole")

    def copy_store(self, source: str, destination: str) -> None:
        """Copy on the server, with what makes a store look whole last."""
        names = [posixpath.relpath(found, source) for found in self.fs.find(source)]
        for folder in {posixpath.dirname(f"{destination}/{name}") for name in names}:
            self.make_folder(folder)
        for group in (sorted(set(names) - set(STORE_MARKS)), set(names) & set(STORE_MARKS)):
            if group:
                self.fs.copy(*([f"{top}/{n}" for n in group] for top in (source, destination)))

    def clear(self, *keep: str) -> None:
        for entry in sorted(self.entries(self.work) - {"lock", *keep}, reverse=True):
            self.remove(f"{self.work}/{entry}")

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        import locket

        with contextlib.ExitStack() as stack:
            if self.is_local:
                try:
                    stack.enter_context(locket.lock_file(f"{self.work}/lock", timeout=0))
                except locket.LockError:
                    raise OutputError(
                        f"Another run is writing {self.label}. Wait for it, or choose another name."
                    ) from None
                except OSError:  # some parallel file systems have no locks
                    pass
            yield

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Hold the work folder. It outlives a failure only if a later run can use it."""
        with self._explained():
            self.make_folder(self.work)
            with self._locked():
                try:
                    if "whole" in self.entries(self.work):
                        self.publish()
                        self.clear()
                    yield
                finally:
                    entries = self.entries(self.work)
                    if "whole" not in entries and not entries >= {"run", "new"}:
                        self.clear()
                        with contextlib.suppress(OSError):
                            self.remove(self.work)

    def recover(self) -> None:
        """Complete the last step of a run that was killed while it published."""
        is_unreadable = not self.entries(self.path) & set(STORE_MARKS)
        if is_unreadable and "whole" in self.entries(self.work):
            with self.working():
                pass

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except GridroughtError:
            raise
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            where = f" ({error.filename})" if error.filename else ""
            can_resume = "run" in self.entries(self.work)
            raise OutputError(
                f"Could not write {self.label}: {reason}{where}. Any earlier output is unchanged. "
                f"Put that right and run again{' with --resume' if can_resume else ''}."
            ) from error
