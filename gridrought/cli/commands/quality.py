"""`quality-control`."""

from typing import Annotated

import typer

import gridrought as gd
from gridrought.cli.declaring import DATA, Keywords, OptionsOf, command
from gridrought.cli.inputs import Files, Reading
from gridrought.cli.outputs import Destination
from gridrought.cli.values import named_files

_ROWS_SHOWN = 20


@command(DATA)
def quality_control(
    files: Files,
    options: Annotated[Keywords, OptionsOf(without=["products"])],
    destination: Destination,
    reading: Reading,
    products: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILES", help="A product to check the gauges against."),
    ] = None,
) -> None:
    from gridrought.io.quality import quality_report

    data = reading.open(files)
    opened = {name: gd.open_product(own) for name, own in named_files(products or []).items()}
    checked = gd.quality_control(data, products=opened, **options)
    destination.write(checked)
    # A cube would be computed twice; its flags are in the output.
    if not any(array.chunks for array in checked.values()):
        report = quality_report(data, checked)
        for (name, action), count in report.groupby(["variable", "action"]).size().items():
            print(f"{name}: {count:,} {action}")
        changes = report[~report.action.isin(["outlier", "confirmed"])]
        if changes.empty:
            print("No value was changed or found wrong.")
        else:
            print(
                changes.to_string(index=False, max_rows=_ROWS_SHOWN, float_format="{:.1f}".format)
            )
