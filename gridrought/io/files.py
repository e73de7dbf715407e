"""Files named in a command or a study, opened by whichever reader suits them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import xarray as xr

from gridrought.cube.grid import SameKind
from gridrought.errors import InputError, OptionError, OutputError, advice, listed, warn
from gridrought.io.products.sources import expand_path
from gridrought.io.results import open_result
from gridrought.io.tables import is_table
from gridrought.records.inputs import pick
from gridrought.records.options import Scale
from gridrought.records.periods import PeriodLike, within
from gridrought.records.provenance import scales_of
from gridrought.records.timeaxis import time_dim
from gridrought.signatures import Option, signature_of

Files: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
# For each input that is needed, the variables that can serve.
Needs: TypeAlias = Sequence[Sequence[str]]


def is_files(data: object) -> TypeGuard[Files]:
    """Whether `data` has yet to be read."""
    return isinstance(data, str | os.PathLike | list | tuple)


def file_names(files: Files) -> list[str]:
    several = [files] if isinstance(files, str | os.PathLike) else files
    return [os.fspath(file) for file in several]


def reader_of(files: Files) -> str:
    """The name of the function that reads `files`."""
    tables = [is_table(file) for file in file_names(files)]
    if any(tables) and not all(tables):
        raise InputError(f"{listed(file_names(files))} mix tables and grids. Give one kind.")
    return "read_gauges" if any(tables) else "open_product"


def options_for(files: Files, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that bear on `files`, where tables and grids are read side by side."""
    known = signature_of(reader_of(files)).options
    return {name: value for name, value in options.items() if name in known}


def _wanted(variables: Any, needs: Needs) -> Any:
    """Only what is needed is read, unless several variables could serve and none is named."""
    if variables and not isinstance(variables, Mapping):
        return variables
    named = dict(variables or {})
    if named or all(len(names) == 1 for names in needs):
        named |= {names[0]: None for names in needs if not named.keys() & set(names)}
    return named or None


def open_files(files: Files, needs: Needs = (), **options: Any) -> xr.Dataset:
    """Provider files by `gd.open_product`, or tables by `gd.read_gauges`, with their options."""
    import gridrought as gd

    reader, own = reader_of(files), options_for(files, options)
    if unused := sorted(options.keys() - own.keys()):
        kind, other = ("tables", "grids") if reader == "open_product" else ("grids", "tables")
        spelled = advice(**{name: options[name] for name in unused})
        message = f"{spelled} is for {kind}, and these are {other}."
        if {"bbox", "product"} & set(unused):
            raise OptionError(f"{message} Leave it out.")
        warn(f"{message} It is not used.")
    own["variables"] = _wanted(own.get("variables"), needs)
    if needs and reader == "open_product" and isinstance(own["variables"], Mapping):
        own["variables"] = [own["variables"]]  # only these: names alone would keep the rest
    data = getattr(gd, reader)(file_names(files), **own)
    data.encoding.setdefault("sources", file_names(files))
    return data


def _own_result(files: Files) -> xr.Dataset | None:
    first, *others = file_names(files)
    if others or is_table(first):
        return None
    try:
        stored = open_result(first, with_dask=False)
    except InputError:  # a pattern or another format, or a fault that the reader will name
        return None
    sources = [str(item.attrs.get("source")) for item in [stored, *stored.values()]]
    if any(source.startswith("gridrought") for source in sources):
        return stored
    stored.close()
    return None


def is_result(files: Files) -> bool:
    """Whether `files` is one NetCDF file or Zarr store that gridrought wrote."""
    if (stored := _own_result(files)) is not None:
        stored.close()
    return stored is not None


def open_stored_index(files: Files) -> xr.Dataset | None:
    """The result that `files` name, if it is one that holds an index. It is not in Dask."""
    stored = _own_result(files)
    if stored is None or any("index" in array.attrs for array in stored.values()):
        return stored
    stored.close()
    return None


def main_variable(
    stored: xr.Dataset, path: str, variable: str | None = None, flag: str = "--variable"
) -> xr.DataArray:
    """The index in a result, or else its one measurement; or its variable of that name."""
    measured = [name for name, array in stored.items() if "flag_meanings" not in array.attrs]
    names = [n for n, array in stored.items() if "index" in array.attrs] or measured or list(stored)
    if variable is None and len(names) != 1:
        raise InputError(f"{path} holds {listed(names)}. Choose one with {flag}.")
    return pick(stored, variable or str(names[0]))


def select_stored(result: SameKind, period: PeriodLike | None, scale: Scale | None) -> SameKind:
    """Some steps and scales of a result. `period` may be "last"."""
    if period is not None:
        is_last = isinstance(period, str) and period == "last"
        result = result.isel({time_dim(result): [-1]}) if is_last else within(result, period)
    if scale is None:
        return result
    known = scales_of(result)
    if not set(np.ravel(scale).tolist()) <= set(known):
        raise OptionError(
            f"scale={scale!r} is not in the data, which has {listed(known) or 'none'}."
        )
    return result.sel(scale=scale) if "scale" in result.dims else result


def open_option(option: Option, path: str) -> Any:
    """The table, array or Dataset that an option takes, from the file that is named for it."""
    import gridrought as gd

    if is_table(path) and option.takes("table"):
        from gridrought.io.tables.covariates import read_covariates

        return read_covariates(path)
    if option.name == "elevation":
        return gd.open_product(path, variables=["orog"])["orog"]
    if is_table(path) and option.name in ("outlook", "backtest", "trigger"):
        raise InputError(f"{path} is only a table of the {option.name}. Write it to .nc or .zarr.")
    if is_table(path):
        opened = open_files(path)
    else:
        try:
            opened = open_result(path)
        except InputError:  # a pattern or another format, or a fault that the reader will name
            opened = gd.open_product(path)
    return opened if option.takes("dataset") else main_variable(opened, path)


def _read_for(text: str) -> list[str]:
    """The files that a path, folder or pattern may stand for."""
    try:
        return [text, *expand_path(text)]
    except InputError:  # no grids, but a folder may hold tables
        folder = os.path.expanduser(text)
        return [entry.path for entry in os.scandir(folder)] if os.path.isdir(folder) else []


def refuse_replacing(inputs: Iterable[str], outputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse outputs that are among what `inputs` stand for, or that are stores around one."""
    existing = {Path(path).expanduser().resolve(): path for path in outputs}
    # A URL is compared as if it were a path, which finds the same name and the stores around it.
    existing = {
        real: path for real, path in existing.items() if real.exists() or "://" in str(path)
    }
    read = (file for text in inputs for file in _read_for(text)) if existing else ()
    for file in read:
        real = Path(file).expanduser().resolve()
        if taken := [existing[path] for path in (real, *real.parents) if path in existing]:
            raise OutputError(
                f"{taken[0]} is an input as well as an output, and an input is never replaced. "
                "Give the output another name, outside any folder or pattern that is read."
            )
