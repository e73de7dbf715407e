"""From a path, pattern, folder or archive to the files in it."""

import atexit
import contextlib
import errno
import functools
import glob
import gzip
import hashlib
import os
import re
import shutil
import tempfile
import threading
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gridrought.errors import GridroughtError, InputError
from gridrought.io.writing.target import STORE_MARKS, file_system, refuse_unpublished, unreachable

# Uncompressed climate files shrink up to about 50 times; a run of zeros shrinks 1,000 times.
MAX_UNPACK_RATIO = 200
ALWAYS_UNPACK_BYTES = 100 * 2**20
MAX_MEMBERS = 50_000
MAX_LISTED = 200_000  # objects of a store at a URL; S3 lists a thousand a request

_DATA_NAME = re.compile(r"[^.].*\.(nc4?|h(df)?5|(net)?cdf|gri?b2?|tiff?|zip|gz)", re.IGNORECASE)
_MACHINE_ERRORS = {errno.EACCES, errno.ENOSPC, errno.EMFILE}
_SIDECAR_SUFFIXES = (".idx", ".xml", ".ovr", ".md5", ".partial")
_MAGIC = {
    "netcdf": (b"CDF", b"\x89HDF"),
    "grib": (b"GRIB",),
    "geotiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "zip": (b"PK\3\4",),
    "gzip": (b"\x1f\x8b",),
}
_UNPACKING = threading.Lock()

Paths = str | os.PathLike | Iterable[str | os.PathLike]


@dataclass(frozen=True)
class Source:
    """A file, a Zarr store, or a member of an archive. `stamp` changes when the file does."""

    path: str
    kind: str
    stamp: tuple[int, int] = (0, 0)
    member: str | None = None
    archive: str | None = None

    def __str__(self) -> str:
        return f"{self.path} ({self.member})" if self.archive == "zip" else self.path

    @property
    def name(self) -> str:
        return os.path.basename(self.member or self.path.rstrip("/"))

    def local_path(self) -> str:
        """A path to open. Each process unpacks a member for itself, so workers share no folder."""
        if self.archive is None:
            return self.path
        with _UNPACKING:
            return _unpack(replace(self, kind=""))


@contextlib.contextmanager
def reading(source: object) -> Iterator[None]:
    """Name the file in whatever a format library raises, which is of no common type."""
    try:
        yield
    except (GridroughtError, MemoryError):
        raise
    except Exception as error:
        is_absent = isinstance(error, FileNotFoundError | ImportError)
        if is_absent or getattr(error, "errno", None) in _MACHINE_ERRORS:
            raise InputError(f"Cannot open {source}: {error}.") from error
        if isinstance(error, ValueError | LookupError | TypeError):  # of its layout, not its bytes
            raise InputError(f"Cannot make sense of {source}: {error}.") from error
        raise InputError(
            f"Cannot read {source} ({getattr(error, 'strerror', None) or error}). It may be "
            "truncated or damaged: download it again."
        ) from error


def find_sources(source: Paths) -> list[Source]:
    """Every file that a path, pattern or folder stands for, or a list of these."""
    many = isinstance(source, Iterable) and not isinstance(source, str)
    paths: list[str] = []
    for item in source if many else [source]:  # type: ignore[union-attr]
        if not isinstance(item, str | os.PathLike):
            raise InputError(
                f"Cannot open a {type(item).__name__}. Pass a path, a pattern, a folder, a list "
                "of these, or one xarray Dataset."
            )
        paths += expand_path(os.fspath(item))
    if not paths:
        raise InputError("The list of files is empty. Check the pattern that made it.")
    return [found for path in dict.fromkeys(paths) for found in _sources_in(path)]


def expand_path(text: str) -> list[str]:
    if "://" in text:
        return [text]
    path = os.path.abspath(os.path.expanduser(text))
    if text and os.path.exists(path):
        return _files_under(path)
    # Not `path`: the name of the working folder is no pattern.
    matches = sorted(map(os.path.abspath, glob.glob(os.path.expanduser(text), recursive=True)))
    matches = [match for match in matches if not match.endswith(_SIDECAR_SUFFIXES)]
    if not matches:
        refuse_unpublished(path)
        raise InputError(f"No file matches {text!r}. Check the path.")
    return [found for match in matches for found in _files_under(match)]


def _is_zarr(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in STORE_MARKS)


def _is_data(name: str) -> bool:
    return bool(_DATA_NAME.fullmatch(os.path.basename(name)))


def _files_under(path: str) -> list[str]:
    if path.endswith(".partial"):
        refuse_unpublished(path)
        raise InputError(f"{path} is left from a run that did not finish. Finish it or remove it.")
    if not os.path.isdir(path) or _is_zarr(path):
        return [path]
    found, visited = [], set()
    for folder, subfolders, names in os.walk(path, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # by another link, or in a circle
            subfolders.clear()
            continue
        visited.add(real)
        if _is_zarr(folder):
            found.append(folder)
            subfolders.clear()
        subfolders[:] = sorted(n for n in subfolders if not re.match(r"\.|.*\.partial$", n))
        found += [os.path.join(folder, name) for name in names if _is_data(name)]
    if not found:
        raise InputError(f"{path} holds no NetCDF, GRIB, GeoTIFF or Zarr data. Check the folder.")
    return sorted(found)


def file_kind(path: str | os.PathLike) -> str | None:
    """The gridded format or archive that a file's first bytes announce, if any."""
    with open(path, "rb", buffering=0) as file:
        start = file.read(4)
    return next((kind for kind, marks in _MAGIC.items() if start.startswith(marks)), None)


def _stamp(path: str) -> tuple[int, int]:
    """The size and latest change of a file, or of all in a store, whose chunks change in place."""
    tree = os.walk(path) if os.path.isdir(path) else ()
    inside = [os.path.join(folder, name) for folder, _, names in tree for name in names]
    found = [os.stat(file) for file in inside or [path]]
    return sum(status.st_size for status in found), max(status.st_mtime_ns for status in found)


def _at_url(url: str) -> Source:
    """A store's stamp comes from what the server says of each object, or of its metadata alone if
    the server gives no lists or the lists would take minutes."""
    import zarr

    if _is_data(url.partition("?")[0]):
        raise InputError(f"Only Zarr can be read from a URL, not {url}. Download it first.")
    try:
        fs, path = file_system(url)
        fs.invalidate_cache()
        with warnings.catch_warnings(action="ignore"):  # of files that are not Zarr's
            nodes = dict(zarr.open_group(url, mode="r").members(max_depth=None)).values()
        count = sum(node.nchunks for node in nodes if isinstance(node, zarr.Array))
        if count <= MAX_LISTED and not url.startswith("http"):
            found = list(fs.find(path, detail=True).values())
        else:
            marks = (f"{path.rstrip('/')}/{mark}" for mark in STORE_MARKS)
            found = [fs.info(mark) for mark in marks if fs.exists(mark)]
    except GridroughtError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"There is no Zarr store at {url}. Check the address.") from error
    except Exception as error:  # each file system has errors of its own, as for credentials
        raise InputError(unreachable(url, error)) from error
    facts = sorted(str(sorted(info.items())) for info in found)
    digest = hashlib.sha256("".join(facts).encode()).digest()
    return Source(url, "zarr", (len(found), int.from_bytes(digest[:8])))


def _what_it_is(source: Source) -> str:
    if source.kind:
        return "It is an archive within an archive: unpack it."
    with open(source.local_path(), "rb") as file:
        start = file.read(64)
    if not start.strip(b"\0") or start.lstrip().startswith((b"<", b"{")):
        return "A failed download can leave an empty file or a login page: download it again."
    if start.startswith(b"\x0e\x03\x13\x01"):
        return "It is HDF4: convert it with gdal_translate."
    return "Read a table with gd.read_gauges, and convert other grids with gdal_translate."


def _sources_in(path: str) -> list[Source]:
    if "://" in path:
        return [_at_url(path)]
    with reading(path):
        kind = "zarr" if os.path.isdir(path) else file_kind(path)
        source = Source(path, kind or "", _stamp(path))
        sources = _members(source) if kind in ("zip", "gzip") else [source]
    for source in sources:
        if source.kind in ("", "zip", "gzip"):
            raise InputError(
                f"{source} is not NetCDF, GRIB, GeoTIFF or Zarr. {_what_it_is(source)}"
            )
    return sources


def _unpack_limit(source: Source) -> int:
    return max(ALWAYS_UNPACK_BYTES, MAX_UNPACK_RATIO * source.stamp[0])


def _too_large(source: Source, what: str) -> InputError:
    return InputError(
        f"{source.path} has {source.stamp[0]:,} bytes and unpacks to {what}, which no download "
        "does. If you trust it, unpack it yourself."
    )


def _members(archive: Source) -> list[Source]:
    names = [archive.name.removesuffix(".gz")]
    if archive.kind == "zip":
        with zipfile.ZipFile(archive.path) as file:
            entries = file.infolist()
        size = sum(entry.file_size for entry in entries)
        if size > _unpack_limit(archive) or len(entries) > MAX_MEMBERS:
            raise _too_large(archive, f"{size:,} bytes in {len(entries):,} files")
        names = sorted({entry.filename for entry in entries if _is_data(entry.filename)})
        if not names:
            raise InputError(
                f"{archive} is a zip without NetCDF, GRIB or GeoTIFF files. Check the download; "
                "read a spreadsheet with gd.read_gauges."
            )
    members = [replace(archive, member=name, archive=archive.kind) for name in names]
    return [replace(member, kind=file_kind(member.local_path()) or "") for member in members]


@functools.cache
def _unpack(source: Source) -> str:
    folder = tempfile.mkdtemp(prefix="gridrought-")
    atexit.register(_remove, folder, os.getpid())
    target = Path(folder, source.name)
    try:
        with contextlib.ExitStack() as files:
            packed = (
                files.enter_context(zipfile.ZipFile(source.path)).open(str(source.member))
                if source.archive == "zip"
                else gzip.GzipFile(source.path)
            )
            files.enter_context(packed)
            unpacked = files.enter_context(target.open("wb"))
            while piece := packed.read(2**22):
                if unpacked.tell() > _unpack_limit(source):
                    raise _too_large(source, f"more than {_unpack_limit(source):,} bytes")
                unpacked.write(piece)
    except BaseException:
        shutil.rmtree(folder)
        raise
    return str(target)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # not a forked child, whose parent still reads the files
        shutil.rmtree(folder, ignore_errors=True)
