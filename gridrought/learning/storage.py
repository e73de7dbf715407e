"""Trained models on disk, in a form that holds data and no code.

A model file is a zip archive: `model.json` describes the object, arrays are `.npy` members, and
scikit-learn estimators share one skops member. A large array has a Blosc member for each block of
cells. Nothing is pickled.
"""

import dataclasses
import functools
import io
import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import cftime
import dask
import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.budget import require
from gridrought.cube.loading import Chunks, fits_in_memory
from gridrought.errors import GridroughtError, InputError, OutputError, import_extra
from gridrought.learning import stored_classes
from gridrought.learning.storage_limits import Budget, checked_array
from gridrought.learning.stored_blocks import StoredArray, in_blocks, packed_blocks

FORMAT = "gridrought-model"
VERSION = 3

# Containers of numbers that skops leaves to the caller, since it cannot check their content.
_TRUSTED_PARTS = (
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn._loss._loss.CyHalfMultinomialLoss",  # which scikit-learn 1.6 names otherwise
    "numpy.dtype",
)
_BLOCKS = "blocks/"
_LABELLED = xr.Dataset | xr.DataArray | xr.Variable
_OURS = "gridrought"  # stands as the module of our classes inside the skops member


def save_model(model: object, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Write a trained model to one file, which holds data and no code.

    Parameters
    ----------
    model : trained model
        A classifier, rules, an integrated index, a forecaster or a scikit-learn estimator.
    path : str or Path
        The file to write. Its folder is made if need be.
    overwrite : bool
        Replace a file that is there. It is replaced only once the new one is whole.

    Returns
    -------
    Path
        The file, for `load_model`.

    Examples
    --------
    >>> import gridrought as gd, pandas as pd, tempfile
    >>> rain = pd.DataFrame({"total": range(100)})
    >>> rules = gd.decision_rules(rain, rain.total % 50 < 20)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     again = gd.load_model(gd.save_model(rules, f"{folder}/rules.model"))
    >>> again.rules == rules.rules
    True
    """
    path = Path(path).expanduser()
    if not stored_classes.stored_name(type(model)) and not _is_estimator(model):
        raise InputError(
            f"A {type(model).__name__} is not a trained model. Save the result of "
            "train_classifier, decision_rules, integrated_index or fit_forecaster; "
            "write data with gd.write."
        )
    if path.exists() and not overwrite:
        raise OutputError(
            f"{path} exists. Choose another name, or replace it with --overwrite "
            "(overwrite=True in Python)."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".gridrought-") as folder:
            draft = Path(folder, "model")
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                _Writer(archive).write(model)
            draft.replace(path)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}. Give another path.") from error
    return path


def load_model(path: str | os.PathLike[str]) -> Any:
    """Read a file written by `save_model`, in this release or an earlier one.

    No code in the file is run. A forecaster that is too large for the memory budget is read as it
    is used, so its file must stay in place.

    Parameters
    ----------
    path : str or Path
        The model file.

    Returns
    -------
    trained model
        As it was saved.

    Examples
    --------
    >>> import gridrought as gd, tempfile
    >>> forecaster = gd.fit_forecaster(gd.sample().pr[:, 10, 20], scale=3, model="conditional")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     again = gd.load_model(gd.save_model(forecaster, f"{folder}/spi3.model"))
    >>> again.settings.scale
    3
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            return _Reader(archive).read()
    except GridroughtError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
        MemoryError,  # an array that claims more values than it has
        RuntimeError,  # nested too deeply, or encrypted
    ) as error:
        raise InputError(
            f"{path} is damaged or is not a gridrought model ({error}). "
            "Give a file written by save_model."
        ) from error


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and hasattr(value, "fit") and not isinstance(value, type)


def _copy_renamed(packed: Path | IO[bytes], out: IO[bytes], names: Mapping[str, str]) -> None:
    """Copy a skops archive, and give each class in `names` the new module and name given there."""

    def rename(node: dict[str, Any]) -> dict[str, Any]:
        if new := names.get(f"{node.get('__module__')}.{node.get('__class__')}"):
            node["__module__"], _, node["__class__"] = new.rpartition(".")
        return node

    with zipfile.ZipFile(packed) as old, zipfile.ZipFile(out, "w") as renamed:
        for name in old.namelist():
            content = old.read(name)
            if name == "schema.json":
                content = json.dumps(json.loads(content, object_hook=rename)).encode()
            renamed.writestr(name, content)


def _trusted_types(packed: Path | IO[bytes]) -> list[str]:
    """The types in a skops archive that skops does not know, provided that we know them all."""
    names = import_extra("skops.io", "learn").get_untrusted_types(file=packed)
    foreign = [n for n in names if n not in (*_TRUSTED_PARTS, *stored_classes.CLASSES.values())]
    if foreign:
        raise InputError(
            f"The model holds {', '.join(foreign)}, which could not be loaded without running "
            "outside code. Model files take the estimators of scikit-learn and gridrought only."
        )
    return names


class _Writer:
    """Describes each value as JSON: plain values as they are, the rest as [kind, parts...]."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.estimators: list[Any] = []

    def write(self, model: Any) -> None:
        header = {"format": FORMAT, "version": VERSION, "model": self.encode(model)}
        self.archive.writestr("model.json", json.dumps(header))
        if self.estimators:
            self._write_estimators()
        Budget().spend_on_members(_whole_members(self.archive), zipfile.ZIP_DEFLATED)

    def _write_estimators(self) -> None:
        """Through files beside the draft, since a forest is too large to copy often."""
        packed, renamed = (Path(f"{self.archive.filename}.{n}") for n in ("packed", "renamed"))
        import_extra("skops.io", "learn").dump(self.estimators, packed)
        _trusted_types(packed)  # refuse now what could never be loaded
        with zipfile.ZipFile(packed) as parts:
            if any(name.endswith(".npz") for name in parts.namelist()):
                raise InputError("The model holds a sparse matrix. Train it on dense arrays.")
        names = {path: f"{_OURS}.{name}" for name, path in stored_classes.CLASSES.items()}
        with renamed.open("wb") as out:
            _copy_renamed(packed, out, names)
        self.archive.write(renamed, "estimators.skops")

    def node(self, kind: str, *parts: Any) -> list[Any]:
        return [kind, *map(self.encode, parts)]

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return self.node("scalar", np.asarray(value))
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            return self.array(value)
        if dask.is_dask_collection(value) and not isinstance(value, _LABELLED):
            return self.blocks(value)
        if _is_estimator(value):
            self.estimators.append(value)
            return self.node("estimator", len(self.estimators) - 1)
        if dataclasses.is_dataclass(value) and (name := stored_classes.stored_name(type(value))):
            fields = [f for f in dataclasses.fields(value) if f.metadata.get("stored", f.init)]
            state = {field.name: getattr(value, field.name) for field in fields}
            for field in fields:
                if "whole" in field.metadata:
                    state[field.name] = in_blocks(state[field.name], field.metadata["whole"])
            return self.node("object", name, state)
        for container in (list, tuple):
            if isinstance(value, container):
                return self.node(container.__name__, *value)
        return self.node(*_labelled_parts(value))

    def array(self, values: np.ndarray) -> list[Any]:
        if values.dtype.kind in "OT":
            return self.node("objects", values.shape, *values.ravel().tolist())
        name = f"arrays/{len(self.archive.filelist)}.npy"
        with self.archive.open(name, "w", force_zip64=True) as member:
            np.save(member, values, allow_pickle=False)
        return self.node("array", name)

    def blocks(self, array: Any) -> list[Any]:
        if array.dtype.kind not in "fiub" or not (array.ndim and array.size):
            return self.array(array.compute())
        folder = f"{_BLOCKS}{len(self.archive.filelist)}"
        for name, content in packed_blocks(folder, array):
            self.archive.writestr(name, content, zipfile.ZIP_STORED)
        return self.node("blocks", folder, array.dtype.str, array.chunks)


def _whole_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Those that are unpacked on loading, whatever their size."""
    return [
        member
        for member in archive.infolist()
        if not (member.filename.startswith(_BLOCKS) and member.compress_type == zipfile.ZIP_STORED)
    ]


def _labelled_parts(value: Any) -> tuple[Any, ...]:
    """The kind of a mapping, date, pandas or xarray object, and what `_BUILDERS` makes it from."""
    match value:
        case xr.Dataset():
            variables = {name: array.variable for name, array in value.data_vars.items()}
            return "dataset", variables, dict(value.coords.variables), value.attrs
        case xr.DataArray():
            return "dataarray", value.variable, dict(value.coords.variables), value.name
        case xr.Variable():
            values = value.values if value.chunks is None else value.data
            return "variable", value.dims, values, value.attrs, _grid_mapping(value)
        case pd.DataFrame():
            columns = [column.to_numpy() for _, column in value.items()]
            return "frame", columns, value.index, value.columns
        case pd.Series():
            return "series", value.to_numpy(), value.index, value.name
        case pd.Index():
            levels = [value.get_level_values(n).to_numpy() for n in range(value.nlevels)]
            return "index", levels, list(value.names)
        case pd.Timestamp():
            return "timestamp", value.isoformat()
        case cftime.datetime():
            return "cftime", value.calendar, *value.timetuple()[:6]
        case Mapping():
            return "dict", *value.items()
    raise InputError(
        f"The model holds a {type(value).__name__}, which a model file cannot store. "
        "Use numbers, text, arrays, tables and scikit-learn estimators."
    )


def _grid_mapping(variable: xr.Variable) -> dict[str, str]:
    return {key: name for key, name in variable.encoding.items() if key == "grid_mapping"}


def _build_index(levels: list[np.ndarray], names: list[Any]) -> pd.Index:
    if len(levels) == 1:
        return pd.Index(levels[0], name=names[0])
    return pd.MultiIndex.from_arrays(levels, names=names)


def _require_all(kind: type, values: Any) -> None:
    """xarray and pandas would spread anything else over the labels, however many there are."""
    if not all(isinstance(value, kind) for value in values):
        raise ValueError(f"a part is not a {kind.__name__}")


def _build_dataset(variables: dict[Any, Any], coords: dict[Any, Any], attrs: Any) -> xr.Dataset:
    _require_all(xr.Variable, [*variables.values(), *coords.values()])
    return xr.Dataset(variables, coords, attrs)


def _build_dataarray(variable: xr.Variable, coords: dict[Any, Any], name: Any) -> xr.DataArray:
    _require_all(xr.Variable, [variable, *coords.values()])
    return xr.DataArray(variable, coords, name=name)


def _build_frame(columns: list[np.ndarray], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    if not all(isinstance(c, np.ndarray) and c.shape == (len(index),) for c in columns):
        raise ValueError("a table's columns do not fit its rows")
    return pd.DataFrame(dict(enumerate(columns)), index=index).set_axis(names, axis=1)


def _build_date(calendar: str, *fields: int) -> cftime.datetime:
    # xarray wants the calendar's own subclass, which num2date returns.
    origin = "{:04d}-{}-{} {}:{}:{}".format(*fields)
    return cftime.num2date(0, f"seconds since {origin}", calendar)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "dict": lambda *items: dict(items),
    "scalar": lambda array: array[()],
    "objects": lambda shape, *items: np.fromiter(items, object, len(items)).reshape(shape),
    "dataset": _build_dataset,
    "dataarray": _build_dataarray,
    "variable": xr.Variable,
    "frame": _build_frame,
    "series": lambda values, index, name: pd.Series(values, index, name=name),
    "index": _build_index,
    "timestamp": pd.Timestamp,
    "cftime": _build_date,
}


class _Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.estimators: list[Any] = []
        self.unread = {member.filename for member in _whole_members(archive)}
        self.budget, self.blocked_bytes = Budget(), 0
        self.builders: dict[str, Any] = _BUILDERS | {
            "array": self.array,
            "blocks": self.blocks,
            "estimator": self.estimators.__getitem__,
        }

    def read(self) -> Any:
        budget = self.budget
        budget.spend_on_members(_whole_members(self.archive), zipfile.ZIP_DEFLATED)
        header = budget.parse(self.content("model.json"))
        if header["format"] != FORMAT:
            raise ValueError(f"its format is {header['format']!r}")
        version = header["version"]
        if version not in range(1, VERSION + 1):
            raise InputError(
                f"The model file has format version {version!r}, and this gridrought reads "
                f"versions 1 to {VERSION}. Use the release that wrote it, or train again."
            )
        self.builders["object"] = functools.partial(stored_classes.rebuild, version=version)
        if "estimators.skops" in self.archive.namelist():
            packed = self.content("estimators.skops")
            budget.spend_on_estimators(zipfile.ZipFile(io.BytesIO(packed)))
            stored = {f"{_OURS}.{name}": name for name in stored_classes.CLASSES}
            if version == 1:
                stored = stored_classes.FORMAT_1_NAMES
            today = {old: stored_classes.CLASSES.get(name, old) for old, name in stored.items()}
            _copy_renamed(io.BytesIO(packed), renamed := io.BytesIO(), today)
            packed, trusted = renamed.getvalue(), _trusted_types(renamed)
            self.estimators += import_extra("skops.io", "learn").loads(packed, trusted=trusted)
        require(2 * budget.spent, "The model")  # Dask copies what it is given
        return self.decode(header["model"])

    def decode(self, node: Any) -> Any:
        if not isinstance(node, list):
            return node
        return self.builders[node[0]](*map(self.decode, node[1:]))

    def content(self, name: str) -> bytes:
        with self.archive.open(name) as member:  # without a size, far more may be unpacked
            return member.read(self.archive.getinfo(name).file_size)

    def array(self, name: str) -> np.ndarray:
        if name not in self.unread:  # the budget counts each member once
            raise ValueError(f"{name} is absent, or used twice")
        self.unread.remove(name)
        with self.archive.open(name) as member:
            return checked_array(np.lib.format.read_array(member, allow_pickle=False))

    def blocks(self, folder: str, dtype: str, chunks: Chunks) -> Any:
        """In memory for as long as there is room, and from then on lazy."""
        stored = StoredArray.of(self.archive, folder, dtype, chunks)
        self.budget.spend(stored.block_bytes)
        self.blocked_bytes += stored.nbytes
        return stored.loaded() if fits_in_memory(self.blocked_bytes) else stored.lazy()
