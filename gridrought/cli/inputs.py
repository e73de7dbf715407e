"""What commands read: provider files and tables, or results of gridrought's own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gridrought.cli.declaring import Keywords, OptionsOf
from gridrought.cli.values import pairs, read_value
from gridrought.errors import InputError, OptionError, advice, choose, warn
from gridrought.signatures import index_names, signature_of

if TYPE_CHECKING:
    import xarray as xr

    from gridrought.io.files import Needs

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILES", help="Provider files, folders, patterns, Zarr stores or gauge tables."
    ),
]
Pet = Annotated[
    str | None,
    typer.Option(metavar="METHOD", help="Compute PET from the files, as the pet command does."),
]
Params = Annotated[str, typer.Option(metavar="FILE", help="What fit or an index command wrote.")]
StoredPeriod = Annotated[
    str | None,
    typer.Option(
        "--period", metavar="PERIOD", help="Only these steps, as 2025-03 or 1991-2020; or last."
    ),
]
StoredScale = Annotated[
    str | None, typer.Option(metavar="N", help="Only these scales of a result, as 3 or 3,12.")
]

# To go on without one of these would be to use other data than was asked for.
_SELECTING = {"product", "bbox", "period", "variables", "units", "skip_columns"}
_NO_SUCH_FILE = "none of the files is of the kind, table or grid, that it is for"
_OF_THE_FIT = ("scale", "calibration", "freq", "max_missing", "dtype")
# For commands that take any index by name.
IndexOptions = Annotated[Keywords, OptionsOf(index_names(), without=_OF_THE_FIT, panel="Index")]
CHANGEABLE = ("clip", "zeros", "weights", "extrapolate", "covariates")  # without a new fit
IndexChanges = Annotated[Keywords, OptionsOf(index_names(), only=CHANGEABLE, panel="Index")]


def _options_of(reader: str, panel: str) -> OptionsOf:
    singular = {"variables": "variable", "columns": "column"}
    return OptionsOf(
        [reader],
        renamed=singular,
        repeated=[*singular, "units", "missing", "skip_columns"],
        panel=panel,
    )


@dataclass(frozen=True)
class Reading:
    """The options of `gd.open_product` and `gd.read_gauges`."""

    of_grids: Annotated[Keywords, _options_of("open_product", "Reading")]
    of_tables: Annotated[Keywords, _options_of("read_gauges", "Gauge tables")]

    @property
    def given(self) -> Keywords:
        return self.of_tables | self.of_grids

    def only(self, *names: str) -> Keywords:
        return {name: value for name, value in self.keywords().items() if name in names}

    def changed(self, **changes: Any) -> "Reading":
        """With other options. None takes one away."""
        given = {n: value for n, value in (self.given | changes).items() if value is not None}
        return replace(self, of_grids=given, of_tables={})

    def suiting(self, files: Sequence[str]) -> "Reading":
        """Where tables and grids are read side by side: the options that bear on `files`."""
        from gridrought.io.files import options_for

        return replace(self, of_grids=options_for(files, self.given), of_tables={})

    def check_used(self, used: Collection[str], why: str = _NO_SUCH_FILE) -> None:
        """Any option beyond `used` is refused if it selects or converts data, and else named."""
        unused = {name: value for name, value in self.given.items() if name not in used}
        if refused := {name: value for name, value in unused.items() if name in _SELECTING}:
            raise OptionError(f"Leave out {advice(**refused)}: {why}.")
        if unused:
            warn(f"{advice(**unused)} is not used: {why}.")

    def check_result(self, result: Any, path: str, also_used: Collection[str] = ()) -> None:
        """Of a result, only variables and steps can be selected."""
        if (freq := self.given.get("freq")) and freq != _step_of(result):
            raise OptionError(f"{path} is a result, and keeps its own step. Leave out --freq.")
        used = {"variables", "period", "freq", *also_used}
        self.check_used(used, f"{path} is a result, which is read as it is")

    def keywords(self, needs: "Needs" = ()) -> Keywords:
        """As the readers take them. With one need, a name or unit on its own is meant for it."""
        found, only = self.given, needs[0][0] if len(needs) == 1 else None
        chosen: Keywords = {}
        if not needs and found.get("variables") and "=" not in "".join(found["variables"]):
            chosen = {"variables": dict.fromkeys(found.pop("variables"))}  # names alone select
        for name, bare in {"variables": only, "units": only or "*", "columns": None}.items():
            if name in found:
                flag = "--units" if name == "units" else f"--{name[:-1]}"
                found[name] = pairs(flag, found[name], bare)
        return found | chosen

    def open(self, files: Sequence[str], needs: "Needs" = ()) -> "xr.Dataset":
        """Each of `needs` lists the variables that could serve. With none, all are read."""
        from gridrought.io.files import open_files

        return open_files(files, needs, **self.keywords(needs))

    def open_inputs(
        self, files: Sequence[str], needs: "Needs", pet: str | None, fit: Keywords
    ) -> "xr.Dataset":
        """The inputs of an index. `fit` holds its options, or the attributes of its parameters."""
        from gridrought.indices.inputs import open_inputs

        shared = {
            name: fit[name]
            for name in ("freq", "max_missing", "calibration", "pet_method")
            if name in fit
        }
        return open_inputs(needs, files, pet=pet, **shared | self.keywords(needs))

    def open_for_parameters(
        self, files: Sequence[str], params: str, pet: str | None
    ) -> "tuple[xr.Dataset, xr.Dataset]":
        """The inputs of a fitted index, and its parameters."""
        from gridrought.indices.fitting import saved_index
        from gridrought.io.results import open_result

        saved = open_result(params)
        return self.open_inputs(files, saved_index(saved).inputs, pet, saved.attrs), saved

    def open_any(self, files: Sequence[str], scale: str | None = None) -> "xr.Dataset":
        """A result of gridrought's as it is; anything else through the readers."""
        from gridrought.io.files import is_result
        from gridrought.io.results import open_result

        if not is_result(files):
            return _selected(self.open(files), None, scale)
        stored = open_result(files[0])
        self.check_result(stored, files[0])
        names = [choose("--variable", n, stored.data_vars) for n in self.given.get("variables", ())]
        return _selected(stored[names] if names else stored, self.given.get("period"), scale)


def _step_of(result: Any) -> str | None:
    from gridrought.records.timeaxis import dated_dims, read_time

    dims = dated_dims(result)
    return read_time(result[dims[0]])[1].freq if dims else None


def _selected(result: Any, period: str | None, scale: str | None) -> Any:
    from gridrought.io.files import select_stored

    option = signature_of("spi").options["scale"]
    return select_stored(result, period, scale and read_value(option, "--scale", scale))


@dataclass(frozen=True)
class StoredIndex:
    """An index in a file that gridrought wrote."""

    index: Annotated[str, typer.Argument(metavar="INDEX", help="An index that gridrought wrote.")]
    variable: Annotated[
        str | None, typer.Option(metavar="NAME", help="The one to use, if the file holds several.")
    ] = None
    period: StoredPeriod = None
    scale: StoredScale = None

    def open(self, flag: str = "--variable") -> "xr.DataArray":
        """`flag` is the option that names the variable."""
        from gridrought.io.files import main_variable, reader_of
        from gridrought.io.results import open_result

        if reader_of(self.index) == "read_gauges":
            raise InputError(f"{self.index} lacks an index's attributes. Write it as .nc or .zarr.")
        index = main_variable(open_result(self.index), self.index, self.variable, flag)
        return _selected(index, self.period, self.scale)
