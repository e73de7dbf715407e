"""`gridrought update`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gridrought as gd
from gridrought.cli.cluster import Computing
from gridrought.cli.declaring import DATA, Keywords, Options, command
from gridrought.cli.inputs import Files, IndexChanges, Pet, Reading
from gridrought.cli.outputs import NOTHING_NEW, ONLY_REVISED, output_option
from gridrought.cli.values import for_command_line, named_files
from gridrought.errors import GridroughtError

if TYPE_CHECKING:
    from gridrought.monitor.outcome import Update

Covariates = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="A table of covariates. It is read again at each update."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the report, or the error, as JSON.")]
ExitStatus = Annotated[
    bool,
    typer.Option(
        "--exit-status",
        help="Exit with 0 only if a step was added: 3 means no new values, and 4 only revisions.",
    ),
]


def _reader_options(reading: Reading, output: str, params: Any) -> Keywords:
    """A name or unit on its own is meant for the only input of the store's index."""
    from gridrought.indices.fitting import saved_index
    from gridrought.io.results import open_result
    from gridrought.monitor.recipe import is_merge

    if all("=" in item for name in ("variables", "units") for item in reading.given.get(name, ())):
        return reading.keywords()
    if params is not None:
        return reading.keywords(saved_index(params).inputs)
    with open_result(output) as store:
        return reading.keywords(
            [[store.attrs["variable"]]] if is_merge(store) else saved_index(store).inputs
        )


def _data(files: list[str], output: str) -> list[str] | dict[str, list[str]]:
    """The products of a merge are given as NAME=FILES."""
    from gridrought.io.results import open_result
    from gridrought.io.writing.target import Target
    from gridrought.monitor.recipe import is_merge

    if not (all("=" in item for item in files) and Target.of(output).exists()):
        return files
    with open_result(output) as store:
        return named_files(files) if is_merge(store) else files


def _tell(report: "Update", as_json: bool) -> None:
    """Cron mails whatever is printed, so no news is told only to a terminal."""
    if as_json:
        print(report.to_json())
    elif report.changed or sys.stdout.isatty():
        print(for_command_line(str(report)))


@command(DATA, without=["freq", "reading"])
def update(
    files: Files,
    output: Annotated[str, output_option("The .zarr or .nc to bring up to date.")],
    options: Options,
    changes: IndexChanges,
    of_files: Reading,
    _computing: Computing,
    pet: Pet = None,
    covariates: Covariates = None,
    as_json: AsJson = False,
    exit_status: ExitStatus = False,
) -> None:
    """Add new months to a stored index, and redo those with late or revised data."""
    try:
        reading = _reader_options(of_files, output, options.get("params"))
        reading |= {"pet": pet, "covariates": covariates}
        report = gd.update(_data(files, output), output, reading=reading, **options | changes)
    except (GridroughtError, OSError) as error:
        if as_json:
            print(json.dumps({"changed": False, "error": for_command_line(str(error))}))
        raise
    _tell(report, as_json)
    if exit_status and not report.added:
        raise typer.Exit(ONLY_REVISED if report.replaced else NOTHING_NEW)
