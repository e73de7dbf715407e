"""`evaluate` and `merge`: products against gauges."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

import gridrought as gd
from gridrought.cli.cluster import Computing
from gridrought.cli.declaring import DATA, Keywords, OptionsOf, command
from gridrought.cli.inputs import Reading
from gridrought.cli.outputs import Destination, Overwrite, output_option, write
from gridrought.cli.values import named_files, pairs
from gridrought.errors import OptionError, choose

_GAUGES_HELP = "A table of gauges. --variable, --units and the table options apply to it."
_SHOWN = ["n", "r", "r_squared", "mbe", "mae", "rmse", "nrmse", "kge"]


@dataclass(frozen=True)
class ProductFiles:
    """Several products of one variable, and how they and the gauges are read."""

    products: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME=FILES",
            help="Each product, as era5='era5_*.nc'. Repeat a name to give it further files.",
        ),
    ]
    reading: Reading
    of: Annotated[str, typer.Option(help="The variable: pr, tas, pet, sm, ...")] = "pr"
    product_variable: Annotated[
        list[str] | None, typer.Option(help="The variable's name in a product, as mine=RR.")
    ] = None
    product_units: Annotated[
        list[str] | None, typer.Option(help="The true units of a product, as mine=mm/day.")
    ] = None
    grid: Annotated[
        str | None, typer.Option(help="A product's name, or degrees.", show_default="the finest")
    ] = None

    def own_readings(self) -> dict[str, Reading]:
        """The options that are each product's alone."""
        files = named_files(self.products)
        names = pairs("--product-variable", self.product_variable)
        units = pairs("--product-units", self.product_units)
        if unknown := (names.keys() | units.keys()) - files.keys():
            raise OptionError(f"No product is named {unknown.pop()}. Use one of {list(files)}.")
        if "product" in self.reading.given:
            raise OptionError("--product cannot describe several. Use --product-variable instead.")
        bare = Reading({}, {})
        return {
            name: bare.changed(
                variables=[names[name]] if name in names else None,
                units=[units[name]] if name in units else None,
            )
            for name in files
        }

    def open(self, gauges: list[str] | None) -> tuple[dict[str, Any], Any]:
        """The products, and the gauges if there are any."""
        files, own, needs = named_files(self.products), self.own_readings(), [[self.of]]
        of_products = self.reading.changed(variables=None, units=None)
        shared = {name: of_products.suiting(paths) for name, paths in files.items()}
        of_gauges = self.reading.suiting(gauges).changed(bbox=None) if gauges else Reading({}, {})
        if not gauges and self.reading.given.keys() & {"variables", "units"}:
            raise OptionError(
                "--variable and --units describe the gauges, and there are none. For a product, "
                "use --product-variable or --product-units."
            )
        used = {option for one in (of_gauges, *shared.values()) for option in one.given}
        self.reading.check_used(used)
        opened = {n: shared[n].changed(**own[n].given).open(files[n], needs) for n in files}
        return opened, of_gauges.open(gauges, needs) if gauges else None

    def remembered_in(self, merged: Any) -> Any:
        """`merged` with the options for reading, which an update then need not be given."""
        from gridrought.monitor.merges import with_reading

        own = {name: one.keywords([[self.of]]) for name, one in self.own_readings().items()}
        return with_reading(merged, self.reading.keywords([[self.of]]), own)

    def keywords(self, opened: dict[str, Any]) -> Keywords:
        if self.grid is None or self.grid in opened:
            return {"variable": self.of, "grid": opened.get(str(self.grid))}
        if not self.grid.replace(".", "", 1).isdecimal():
            raise OptionError(f"--grid {self.grid} is not degrees or one of {list(opened)}.")
        return {"variable": self.of, "grid": float(self.grid)}


MergeOptions = Annotated[Keywords, OptionsOf(without=["variable", "with_parameters", "params"])]


def _print(table: Any) -> None:
    print(table.to_string(float_format="{:.3g}".format, formatters={"n": "{:,.0f}".format}))


@command(DATA, function="evaluate_products")
def evaluate(
    products: ProductFiles,
    gauges: Annotated[list[str], typer.Option(help=_GAUGES_HELP)],
    options: MergeOptions,
    _computing: Computing,
    by: Annotated[
        str, typer.Option(help="The table to show: overall, station, month, zone or zone_month.")
    ] = "overall",
    output: Annotated[str | None, output_option("A .csv of that table, or a .nc of all.")] = None,
    overwrite: Overwrite = False,
) -> None:
    from gridrought.io.writing.write import check_target

    choose("--by", by, ("overall", "station", "month", "zone", "zone_month"))
    if "zone" in by and "zones" not in options:
        raise OptionError(f"--by {by} needs zones. Give them with --zones.")
    if output:
        check_target(output, overwrite)
    opened, readings = products.open(gauges)
    options |= products.keywords(opened)
    result = gd.evaluate_products(opened, readings, **options)
    table = result[by if by == "overall" else f"by_{by}"].to_dataset("score")
    _print(table.to_dataframe()[[*_SHOWN, *(["kind"] if "merge" in options else [])]])
    if output:
        write(table if output.lower().endswith(".csv") else result, output, overwrite)


@command(DATA, function="merge_products")
def merge(
    products: ProductFiles,
    options: MergeOptions,
    destination: Destination,
    gauges: Annotated[list[str] | None, typer.Option(help=_GAUGES_HELP)] = None,
) -> None:
    opened, readings = products.open(gauges)
    options |= products.keywords(opened)
    result = gd.merge_products(opened, readings, with_parameters=destination.is_cube, **options)
    destination.write(products.remembered_in(result) if destination.is_cube else result)
    if "left_out_mae" in result.attrs:
        _report(result.attrs, options.get("method", "blend"), result[products.of].attrs["units"])


def _report(attrs: dict[str, Any], method: str, units: str) -> None:
    import pandas as pd

    rows = {"left_out": method, "best_product": "best product", "gauges_alone": "gauges alone"}
    rows["circular"] = "smt at its own gauges (circular)"
    columns = ["mae", "rmse", "mbe", "r", "spi3_rmse", "anomaly_variance_ratio"]
    cells = [[attrs.get(f"{row}_{column}") for column in columns] for row in rows]
    table = pd.DataFrame(cells, list(rows.values()), columns, float)
    print(f"At {attrs['gauges_used']:,} gauges, left out in {attrs['folds']} folds ({units}):")
    _print(table.dropna(how="all").dropna(how="all", axis=1))
