"""A command for each index, and those that fit, apply and test its parameters."""

from typing import Annotated, Any, cast

import typer

import gridrought as gd
from gridrought.cli.declaring import INDICES, Keywords, Options, command
from gridrought.cli.inputs import (
    Files,
    IndexChanges,
    IndexOptions,
    Params,
    Pet,
    Reading,
    StoredIndex,
)
from gridrought.cli.outputs import Destination
from gridrought.cli.plain import command_of_files, command_of_index
from gridrought.errors import OptionError
from gridrought.signatures import index_names, signature_of

_OF_PET = ("spei", "eddi", "petci", "rdi", "palmer")


def _fit_and_write(
    name: str,
    files: list[str],
    options: Keywords,
    destination: Destination,
    reading: Reading,
    pet: str | None,
    with_index: bool,
) -> None:
    from gridrought.indices.fitting import fit_transform
    from gridrought.indices.inputs import split_options

    index, fit = split_options(name, options)
    data = reading.open_inputs(files, index.inputs, pet, fit)
    result = fit_transform(index, data, with_index=with_index, **fit)
    if with_index and destination.is_cube:
        from gridrought.monitor.index_store import with_recipe

        table = getattr(options.get("covariates"), "attrs", {}).get("path")
        others = {"pet": pet, "covariates": table}
        result = with_recipe(result, data, reading.keywords(index.inputs) | others)
    destination.write_index(result, index.name if with_index else None)


def _index_command(name: str) -> None:
    @command(INDICES, name, without=() if name in _OF_PET else ["pet"])
    def run(
        files: Files, options: Options, destination: Destination, reading: Reading, pet: Pet = None
    ) -> None:
        _fit_and_write(name, files, options, destination, reading, pet, with_index=True)


for _name in index_names():
    _index_command(_name)
command_of_files(INDICES, "pet")
command_of_files(INDICES, "aridity", "pr", "pet")
command_of_index(INDICES, "classify")


@command(INDICES)
def fit(
    files: Files,
    options: Options,
    of_index: IndexOptions,
    destination: Destination,
    reading: Reading,
    pet: Pet = None,
) -> None:
    """Fit an index and save its parameters."""
    name = options.pop("index", "spi")
    _fit_and_write(name, files, options | of_index, destination, reading, pet, with_index=False)


@command(INDICES, without=["freq"])
def transform(
    files: Files,
    params: Params,
    options: Options,
    changes: IndexChanges,
    destination: Destination,
    reading: Reading,
    pet: Pet = None,
) -> None:
    """Apply saved parameters to data."""
    data, saved = reading.open_for_parameters(files, params, pet)
    destination.write(gd.transform(data, saved, **options | changes))


@command(INDICES, function="goodness_of_fit", without=["freq"])
def goodness(
    files: Files,
    params: Params,
    options: Options,
    destination: Destination,
    reading: Reading,
    pet: Pet = None,
) -> None:
    """Test fitted distributions against their data."""
    data, saved = reading.open_for_parameters(files, params, pet)
    destination.write(gd.goodness_of_fit(data, saved, **options))


@command(INDICES, without=["freq"])
def confidence(
    files: Files,
    params: Params,
    options: Options,
    destination: Destination,
    reading: Reading,
    pet: Pet = None,
) -> None:
    """Give each value of an index an interval."""
    data, saved = reading.open_for_parameters(files, params, pet)
    destination.write(gd.confidence(data, saved, **options))


@command(INDICES)
def blend_indices(
    indices: Annotated[
        list[str],
        typer.Argument(
            help="Stored indices as NAME=FILE, or NAME=FILE#PART for a scale or variable."
        ),
    ],
    options: Options,
    destination: Destination,
) -> None:
    from gridrought.indices.blend import blend_of
    from gridrought.indices.fitting import fit_transform

    named = {}
    for text in indices:
        name, _, source = text.partition("=")
        if not source or name in named:
            raise OptionError(f"{text!r} needs a name of its own, as in spi3=spi.nc#3.")
        path, _, part = source.partition("#")
        which: Keywords = {"scale" if part.isdecimal() else "variable": part or None}
        index = StoredIndex(path, **which).open()
        named[name] = index.squeeze("scale") if index.sizes.get("scale") == 1 else index
    defaults = signature_of("blend_indices").defaults
    weights, dry_high, clip = (options.pop(n, defaults[n]) for n in ("weights", "dry_high", "clip"))
    blend, arrays, freq = blend_of(named, weights, dry_high, clip)
    destination.write_index(
        fit_transform(blend, cast(Any, arrays), freq=freq, **options), blend.name
    )
