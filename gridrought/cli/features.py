"""How the learning commands get their features and target."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from gridrought.cli.declaring import Keywords
from gridrought.cli.inputs import Reading
from gridrought.errors import InputError, OptionError, listed

_OF_A_TABLE = ("sheet", "day_first", "decimal", "encoding", "missing")


def _added(path: str) -> Any:
    """The indices in a file, named with their scale; all its variables if it has none."""
    from gridrought.io.results import open_result
    from gridrought.learning.schema import as_cubes

    stored = open_result(path)
    indices = [name for name, array in stored.items() if "index" in array.attrs]
    scaled = {n: f"{n}_{stored[n].attrs['scale']}" for n in indices if "scale" in stored[n].attrs}
    return as_cubes(stored[indices].rename(scaled)) if indices else stored


def open_target(path: str) -> Any:
    """The classes or the index in a file, or its only variable."""
    from gridrought.io.results import open_result

    stored = open_result(path)
    arrays = [array for array in stored.values() if "time" in array.dims]
    arrays = [array for array in arrays if "index" in array.attrs] or arrays
    if len(arrays) != 1:
        raise InputError(f"{path} holds {listed(stored.data_vars)}. Give a file with one series.")
    return arrays[0]


@dataclass(frozen=True)
class FeatureFiles:
    """One table, or provider files and added cubes."""

    reading: Reading
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILES", help="One table with a row a case, or provider files."),
    ] = None
    add: Annotated[
        list[str] | None,
        typer.Option(help="A NetCDF or Zarr of more features, such as indices or soil maps."),
    ] = None

    def open(self, also_used: Collection[str] = ()) -> Any:
        """`also_used` are the reading options that the command passes on itself."""
        from gridrought.io.tables import is_table
        from gridrought.io.tables.plain_table import read_table

        files, added = self.files or [], self.add or []
        if not files and not added:
            raise OptionError("There are no features. Name a table, provider files, or --add FILE.")
        if not any(map(is_table, files)):
            from gridrought.learning.joining import joined_features

            if not files:
                self.reading.check_used(also_used, "what is given with --add is read as it is")
            parts = [self.reading.open(files)] if files else []
            return joined_features([*parts, *map(_added, added)])
        if added or files[1:] or self.reading.only("period", "bbox"):
            raise OptionError("A table must stand alone, without --add, --period or --bbox.")
        used = {*_OF_A_TABLE, *also_used} - {"max_missing"}  # its rows are not summed to steps
        self.reading.check_used(used, f"{files[0]} is read as a plain table, with a row a case")
        return read_table(files[0], **self.reading.only(*_OF_A_TABLE))


@dataclass(frozen=True)
class Examples:
    """Features, and the target that goes with them."""

    features: FeatureFiles
    target: Annotated[
        str | None, typer.Option(help="The target's column; for cubes, its file.")
    ] = None
    shares: Annotated[
        str | None,
        typer.Option(help="Or columns of cumulative percent of area, such as D0,D1,D2,D3,D4."),
    ] = None

    def call(self, function: Any, options: Keywords) -> Any:
        """Call `select_features`, `train_classifier` or the like."""
        if (self.target is None) == (self.shares is None):
            raise OptionError("Give either --target or --shares.")
        columns = self.features.reading.keywords().get("columns", {})
        roles = {role: name for role, name in columns.items() if role in ("time", "station")}
        used = [*options, "columns"] if roles == columns else options
        x, y = self.features.open(used), self.target
        if self.shares is not None:
            from gridrought.learning.labels import class_from_shares

            if "features" not in options:  # the share without drought would tell the answer
                raise OptionError("With --shares, list the features with --features.")
            y = class_from_shares(x, [name.strip() for name in self.shares.split(",")])
        elif not hasattr(x, "columns") and y not in x:
            y = open_target(str(y))
        return function(x, y, **options | roles)
