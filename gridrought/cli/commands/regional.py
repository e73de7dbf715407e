"""`regional` and `regional-spi`."""

from typing import Annotated, Any

import typer

import gridrought as gd
from gridrought.cli.declaring import ANALYSIS, INDICES, Keywords, Options, OptionsOf, command
from gridrought.cli.inputs import Files, Reading
from gridrought.cli.outputs import Destination
from gridrought.cli.values import parse
from gridrought.errors import OptionError
from gridrought.signatures import Kind


def _moment_table(files: list[str], reading: Reading) -> Any:
    from gridrought.io.tables.plain_table import read_table

    if len(files) != 1:
        raise OptionError(f"--lmoments takes one table, not {len(files)}. Join them first.")
    spelling = reading.only("sheet", "decimal", "encoding", "missing")
    reading.check_used(spelling, f"{files[0]} is a table of L-moments")
    return read_table(files[0], **spelling)


def _stored(results: dict[str, Any], as_table: bool, probability: list[float], level: float) -> Any:
    import pandas as pd

    from gridrought.regional.result import stack_seasons

    method = "to_dataframe" if as_table else "to_dataset"
    parts = {name: getattr(r, method)(probability, level=level) for name, r in results.items()}
    if len(parts) == 1:
        return parts.popitem()[1]
    if as_table:
        return pd.concat(parts, names=["season"]).reset_index(0).reset_index(drop=True)
    return stack_seasons(parts)


@command(ANALYSIS, function="regional_analysis", without=["freq"])
def regional(
    files: Files,
    # Commas part seasons. The months of one are joined by a plus.
    options: Annotated[Keywords, OptionsOf(readers={"season": lambda text: text.split(",")})],
    destination: Destination,
    reading: Reading,
    lmoments: Annotated[
        bool, typer.Option("--lmoments", help="The file lists each site's n, mean, t, t3 and t4.")
    ] = False,
    probability: Annotated[
        str, typer.Option(help="Of the quantiles; 0.05 is the dry season of one year in 20.")
    ] = "0.01,0.02,0.05,0.1,0.2,0.5,0.8,0.9,0.95,0.98,0.99",
    level: Annotated[float, typer.Option(help="The coverage of the error bounds.")] = 0.9,
) -> None:
    try:
        chances = parse(probability, [Kind("list", (Kind("float"),))])
    except ValueError:
        raise OptionError(f"--probability {probability} is not numbers with commas.") from None
    if destination.ends_in(".tif", ".tiff"):
        raise OptionError(f"{destination.output} cannot hold regions. Write .nc, .zarr or .csv.")
    data = _moment_table(files, reading) if lmoments else reading.open(files, [["pr"]])
    found = gd.regional_analysis(data, **options)
    results = found if isinstance(found, dict) else {"": found}
    print(*results.values(), sep="\n\n")
    destination.write(_stored(results, not destination.is_cube, chances, level))


@command(INDICES, without=["with_parameters"])
def regional_spi(
    files: Files, options: Options, destination: Destination, reading: Reading
) -> None:
    result = gd.regional_spi(reading.open(files, [["pr"]]), with_parameters=True, **options)
    destination.write_index(result, "spi")
