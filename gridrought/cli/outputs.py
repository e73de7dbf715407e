"""Where a command's result goes."""

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from gridrought.cli.cluster import Computing
from gridrought.errors import listed

COMMAND_LINE: ContextVar[str | None] = ContextVar("command line", default=None)
NOTHING_NEW, ONLY_REVISED = 3, 4  # what `--exit-status` exits with

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]


def output_option(text: str) -> Any:
    return typer.Option("--output", "-o", metavar="FILE", help=text)


def write(result: Any, path: str, overwrite: bool, **options: Any) -> None:
    from gridrought.io.writing.write import write_unless_finished

    if write_unless_finished(result, path, overwrite, history=COMMAND_LINE.get(), **options):
        print(f"Wrote {path}")
    else:
        print(f"Nothing to resume: {path} is already complete.")


def refuse_existing(overwrite: bool, *paths: str | None) -> None:
    """As `Destination` does, for files of other formats."""
    from gridrought.io.writing.target import Target

    for path in filter(None, paths):
        Target.of_file(path).refuse_existing(overwrite)


@dataclass(frozen=True)
class Destination:
    """The file of a result, and where it is computed."""

    output: Annotated[str, output_option("A .zarr, .nc, .tif, .csv, .gpkg or .geojson.")]
    computing: Computing
    overwrite: Overwrite = False
    resume: Annotated[bool, typer.Option("--resume", help="Finish a killed Zarr run.")] = False

    @contextlib.contextmanager
    def around_command(self) -> Iterator[None]:
        """A bad output is refused before any work."""
        from gridrought.io.writing.write import check_target

        check_target(self.output, self.overwrite, self.resume)
        yield

    def ends_in(self, *endings: str) -> bool:
        return self.output.rstrip("/").lower().endswith(endings)

    @property
    def is_cube(self) -> bool:
        """Whether it has room for any variables and dimensions, unlike a table or an image."""
        return self.ends_in(".zarr", ".nc", ".nc4")

    def write(self, result: Any, options: Mapping[str, Any] | None = None) -> None:
        """A result by zone takes its shapes from the zones among the function's `options`."""
        zoning = {n: value for n, value in (options or {}).items() if n in ("zones", "name_column")}
        write(result, self.output, self.overwrite, resume=self.resume, **zoning)

    def without(self, result: Any, dims: Iterable[Hashable]) -> Any:
        """`result` less what varies along `dims`, if only a cube has room for it, which is told."""
        if self.is_cube:
            return result
        kept = result.drop_dims(list(dims), errors="ignore")
        if left := [name for name in result if name not in kept]:
            print(f"Left out {listed(left)}: write a .nc or .zarr to have everything.")
        return kept

    def write_for_summary(self, result: Any, options: Mapping[str, Any] | None = None) -> Any:
        """Write `result`, and return it in a form that a summary need not compute again."""
        from gridrought.io.results import open_result

        result = result if self.is_cube else result.compute()
        self.write(result, options)
        return open_result(self.output) if self.is_cube else result

    def write_index(self, fitted: Any, name: str | None) -> None:
        """Write an index with its parameters, where they fit, and say how its fits went."""
        from gridrought.indices.summary import describe_fits, describe_in_passing
        from gridrought.records.timeaxis import dated_dims

        if self.is_cube:
            print(describe_fits(self.write_for_summary(fitted)))
            return
        series = [str(n) for n in fitted if set(dated_dims(fitted)) & set(fitted[n].dims)]

        def write_series(result: Any) -> None:  # there is no room for `status`
            self.write(result[name] if name in series else result[series or list(result)])

        if series and fitted[series[0]].chunks:
            print(describe_in_passing(fitted, name if name in series else series[0], write_series))
        else:
            fitted = fitted.compute()
            write_series(fitted)
            print(describe_fits(fitted))
