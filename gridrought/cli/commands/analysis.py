"""Commands for events and their risk, the area in drought, change, trends and correlation."""

import itertools
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import typer

import gridrought as gd
from gridrought.cli.declaring import ANALYSIS, Keywords, Options, OptionsOf, command
from gridrought.cli.inputs import Reading, StoredIndex, StoredPeriod, StoredScale
from gridrought.cli.outputs import Destination, write
from gridrought.cli.plain import command_of_index
from gridrought.errors import OptionError

if TYPE_CHECKING:
    import xarray as xr

_OF_RESULTS = {"variables", "period", "freq", "max_missing"}


def _threshold(text: str) -> "float | str | xr.DataArray":
    """A number, a percentile, or a file: its `threshold`, or else its one variable."""
    from gridrought.io.files import main_variable
    from gridrought.io.results import open_result

    if re.fullmatch(r"[Qq][\d.]+", text):
        return text
    try:
        return float(text)
    except ValueError:
        stored = open_result(text)
        return main_variable(stored, text, "threshold" if "threshold" in stored else None)


WithThresholds = Annotated[
    Keywords, OptionsOf(readers={"threshold": _threshold, "hot_threshold": _threshold})
]


@dataclass(frozen=True)
class IndexOrRaw:
    """A stored index, or one variable of the files that the readers take."""

    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILES", help="An index, or with --of, provider files or gauge tables."
        ),
    ]
    reading: Reading
    of: Annotated[str | None, typer.Option(help="A raw variable, such as pr, sm or flow.")] = None
    scale: StoredScale = None

    def open(self, also_used: Collection[str] = ()) -> "xr.DataArray":
        """`also_used` are the options that the command's function takes itself."""
        given = self.reading.given
        if self.of is not None and self.scale is not None:
            raise OptionError("--scale selects from an index. Leave it out with --of.")
        if self.of is not None:
            return self.reading.open(self.files, [[self.of]])[self.of]
        if self.files[1:] or given.keys() - _OF_RESULTS:
            raise OptionError(
                "Several files and the reading options are for raw data. Name its variable, as in "
                "--of pr."
            )
        variable, *others = given.get("variables", [None])
        if others:
            raise OptionError("This command takes one variable. Give --variable once.")
        index = StoredIndex(self.files[0], variable, given.get("period"), self.scale).open()
        self.reading.check_result(index, self.files[0], also_used)
        return index

    def open_for_events(self, also_used: Collection[str] = ()) -> "xr.DataArray":
        """Raw days stay days unless --freq is given, since the events in months are other ones."""
        if self.of is None or "freq" in self.reading.given:
            return self.open(also_used)
        with warnings.catch_warnings(action="ignore"):
            days = self.open().attrs.get("source_step", 30)
        freq = "day" if days < 1.5 else "pentad" if 4.5 < days < 5.5 else "month"
        return replace(self, reading=self.reading.changed(freq=freq)).open()


def _write_events(events: "xr.Dataset", destination: Destination) -> None:
    if events["end"].chunks and destination.is_cube:
        events = destination.write_for_summary(events)
    else:
        destination.write(events)
    cut = int((events["cut_end"] | events.get("cut_start", False)).sum())
    print(f"{events.sizes['event']:,} events, of which {cut:,} are cut by a gap or an end.")


def _tell_significant(result: "xr.Dataset", sign: str) -> None:
    tested, signs = int(result["p_value"].count()), result[sign].where(result["significant"])
    rising, falling = int((signs > 0).sum()), int((signs < 0).sum())
    print(f"Of {tested:,} series, {rising:,} rise and {falling:,} fall significantly.")


def _each(values: "xr.DataArray", *dims: str) -> Iterator[tuple[str, "xr.DataArray"]]:
    """The parts of `values` along those of `dims` that it has, each with its label."""
    own = [dim for dim in dims if dim in values.dims]
    for labels in itertools.product(*(values[dim].values for dim in own)):
        place = dict(zip(own, labels, strict=True))
        text = ", ".join(f"{dim.replace('_', ' ')} {label:g}" for dim, label in place.items())
        yield f"At {text}: " if own else "", values.sel(place)


def _tell_change(change: "xr.DataArray") -> None:
    for label, own in _each(change.compute(), "scale", "warming_level"):
        if known := int(own.count()):
            print(
                f"{label}Of {known:,} series, {int((own > 0).sum()):,} spend more time in "
                f"events and {int((own < 0).sum()):,} less. The median change is "
                f"{100 * float(own.median()):+.1f} points."
            )


def _tell_area(share: "xr.DataArray") -> None:
    from gridrought.records.timeaxis import time_dim

    dim = time_dim(share)
    for label, own in _each(share.compute(), "scale"):
        own = own.dropna(dim, how="all")
        if own.size:
            last, date = 100 * own.isel({dim: -1}), str(own[dim].values[-1])[:10]
            low, high = (f"{float(end):.0f}" for end in (last.min(), last.max()))
            span = low if low == high else f"{low} to {high}"
            print(
                f"{label}In drought on {date}: {span} %, against {100 * float(own.mean()):.0f} % "
                "on average."
            )


command_of_index(ANALYSIS, "normality")


@command(ANALYSIS)
def drought_stats(data: IndexOrRaw, options: WithThresholds, destination: Destination) -> None:
    stats = gd.drought_stats(data.open_for_events(), **options)
    destination.write(destination.without(stats, ["month"]))


@command(ANALYSIS)
def drought_events(data: IndexOrRaw, options: WithThresholds, destination: Destination) -> None:
    _write_events(gd.drought_events(data.open_for_events(), **options), destination)


@command(ANALYSIS)
def return_periods(data: IndexOrRaw, options: WithThresholds, destination: Destination) -> None:
    result = gd.return_periods(data.open_for_events(), **options)
    if options.get("events"):
        return _write_events(result, destination)
    # A table or an image has room for one question.
    others = ["return_period", "length"] if "design" in result.dims else ["length"]
    return destination.write(destination.without(result, [] if "lengths" in options else others))


@command(ANALYSIS)
def flash_droughts(data: IndexOrRaw, options: Options, destination: Destination) -> None:
    from gridrought.records.timeaxis import time_dim

    result = gd.flash_droughts(data.open_for_events(options), **options)
    if options.get("events"):
        return _write_events(result, destination)
    return destination.write(destination.without(result, [time_dim(result)]))


@command(ANALYSIS)
def compound_events(
    dry: Annotated[str, typer.Argument(help="A drought index, such as SPI.")],
    hot: Annotated[str, typer.Argument(help="Temperature, or an index of it.")],
    options: WithThresholds,
    destination: Destination,
    variable: Annotated[str | None, typer.Option(help="Which, if DRY holds several.")] = None,
    hot_variable: Annotated[str | None, typer.Option(help="Likewise for HOT.")] = None,
    scale: StoredScale = None,
) -> None:
    index = StoredIndex(dry, variable, scale=scale).open()
    heat = StoredIndex(hot, hot_variable).open("--hot-variable")
    destination.write(gd.compound_events(index, heat, **options))


@command(ANALYSIS)
def change(data: IndexOrRaw, options: WithThresholds, destination: Destination) -> None:
    result = destination.write_for_summary(gd.change(data.open_for_events(), **options))
    _tell_change(result["frequency_change"])


@command(ANALYSIS)
def drought_area(index: StoredIndex, options: Options, destination: Destination) -> None:
    area = gd.drought_area(index.open(), **options)
    if destination.ends_in(".csv"):  # a column of shares for each class
        area = area["share"].to_dataset("drought_class").merge(area.drop_dims("drought_class"))
    _tell_area(destination.write_for_summary(area, options)["in_drought"])


@command(ANALYSIS)
def track_events(
    index: StoredIndex,
    options: Options,
    destination: Destination,
    paths: Annotated[str | None, typer.Option(help="Write the paths to this table too.")] = None,
) -> None:
    from gridrought.io.writing.write import check_target

    if options.get("labels") and not destination.is_cube:
        raise OptionError(f"--labels do not fit in {destination.output}. Write .nc or .zarr.")
    if paths == destination.output:
        raise OptionError(f"--paths {paths} is the output too. Give it another name.")
    if paths:
        check_target(paths, destination.overwrite)
    events = gd.track_events(index.open(), **options)
    if paths:
        destination.write(events if destination.is_cube else events.drop_dims("point"))
        points = events[[name for name in events if "point" in events[name].dims]]
        write(points, paths, destination.overwrite)
    else:
        destination.write(destination.without(events, ["point"]))
    print(f"{events.sizes['event']:,} events, of patches over {events.attrs['min_area']:,.0f} km2.")


@command(ANALYSIS)
def trend(data: IndexOrRaw, options: Options, destination: Destination) -> None:
    result = gd.trend(data.open(), **options).compute()
    destination.write(result)
    _tell_significant(result, "z")


@command(ANALYSIS)
def change_point(data: IndexOrRaw, options: Options, destination: Destination) -> None:
    result = gd.change_point(data.open(), **options).compute()
    destination.write(result)
    _tell_significant(result, "shift")


def _driver(stored: StoredIndex) -> "xr.DataArray":
    """A stored index, or a dated series in a table, such as an El Nino index."""
    from gridrought.io.files import main_variable, select_stored
    from gridrought.io.tables import is_table
    from gridrought.io.tables.covariates import read_covariates

    if not is_table(stored.index):
        return stored.open()
    series = main_variable(read_covariates(stored.index), stored.index, stored.variable)
    return select_stored(series, stored.period, None)


@command(ANALYSIS)
def cross_correlation(
    driver: Annotated[str, typer.Argument(help="The index that leads, or a table of one.")],
    response: Annotated[str, typer.Argument(help="The index that follows, such as SSI.")],
    options: Options,
    destination: Destination,
    variable: Annotated[str | None, typer.Option(help="Which, if DRIVER holds several.")] = None,
    response_variable: Annotated[str | None, typer.Option(help="Likewise for RESPONSE.")] = None,
    period: StoredPeriod = None,
    scale: StoredScale = None,
) -> None:
    from gridrought.io.tables import is_table

    leading = _driver(StoredIndex(driver, variable, period, scale))
    following = StoredIndex(response, response_variable, period).open("--response-variable")
    if "scale" in following.dims or is_table(driver):  # a table has no scale to select
        following = StoredIndex(response, response_variable, period, scale).open()
    result = gd.cross_correlation(leading, following, **options)
    is_image = destination.ends_in(".tif", ".tiff")
    destination.write(destination.without(result, ["lag"] if is_image else []))
